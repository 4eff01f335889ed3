import pickle
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.engines.classification.classifier import classify_page, find_confusable_examples
from tests.engines.classification.business_pages import (
    BLANK,
    DAMAGED,
    ITEMS,
    LETTER,
    NORTH_SENDER,
    TOTALS,
    build_invoice_page,
    build_page,
    build_test_classifier,
    split_test_pages,
    summarize_parts,
)
from tests.engines.classification.card_pages import (
    CLINIC_TEMPLATE,
    COLUMN_LINES,
    FAMILY_TEMPLATE,
    GRID_LINES,
    RULED_LINES,
    build_card,
    build_handwritten_card,
    paste_on_scanner_bed,
    rotate_thumbnail_180,
)

FAMILY_CARDS = [build_card(FAMILY_TEMPLATE, GRID_LINES, seed) for seed in range(5)]
CLINIC_CARDS = [build_card(CLINIC_TEMPLATE, COLUMN_LINES, seed) for seed in range(10, 15)]
NOTE_CARDS = [build_handwritten_card(RULED_LINES, seed) for seed in range(5)]
NEW_FAMILY, NEW_CLINIC = (
    build_card(FAMILY_TEMPLATE, GRID_LINES, 99),
    build_card(CLINIC_TEMPLATE, COLUMN_LINES, 98),
)
RETITLED_TEMPLATE = FAMILY_TEMPLATE.replace("RATION RECORD", "TRANSFER PERMIT")
TRAINED_CLASSIFIER = build_test_classifier(
    {"family": FAMILY_CARDS, "clinic": CLINIC_CARDS, "note": NOTE_CARDS}
)


def predict_type(source_page, classifier=TRAINED_CLASSIFIER):
    return classify_page(source_page, classifier).type


def test_classifies_unseen_pages_by_examples():
    pages = [NEW_FAMILY, NEW_CLINIC, build_handwritten_card(RULED_LINES, 99), build_invoice_page()]
    assert [predict_type(source_page) for source_page in pages] == [
        "family",
        "clinic",
        "note",
        "invoice",
    ]


@pytest.mark.parametrize("example_count", [1, 2, 5])
def test_rejects_pages_of_untrained_types(example_count):
    classifier = build_test_classifier(
        {"family": FAMILY_CARDS[:example_count], "note": NOTE_CARDS[:example_count]}
    )
    assert predict_type(NEW_FAMILY, classifier) == "family"
    unrelated_pages = [
        NEW_CLINIC,
        LETTER,
        build_handwritten_card(COLUMN_LINES, 1),
        build_handwritten_card(GRID_LINES, 1),
    ]
    assert [predict_type(source_page, classifier) for source_page in unrelated_pages] == [None] * 4


def build_slip(title, name, number):
    return build_page(f"# {title}\nName: {name}\nNo: {number}")


@pytest.mark.parametrize("example_count", [2, 5])
def test_classifies_sparse_digital_form_by_title(example_count):
    names = ["Ida Lund", "Omar Reyes", "Wen Zhao", "Tom Birch", "Eva Kiss"][:example_count]
    titles = {"master-card": "MASTER CARD", "pass": "LIBRARY PASS"}
    classifier = build_test_classifier(
        {
            name: [build_slip(title, holder, 410 + index) for index, holder in enumerate(names)]
            for name, title in titles.items()
        }
    )
    pages = [build_slip(title, "Noor Aziz", 977) for title in (*titles.values(), "PARKING PERMIT")]
    assert [predict_type(source_page, classifier) for source_page in pages] == [
        "master-card",
        "pass",
        None,
    ]


def test_short_letterhead_does_not_match_other_documents():
    notes = [
        build_page(f"Northmoor Joinery\n{text}") for text in ("Call Ida", "Buy glue", "Van at 9")
    ]
    classifier = build_test_classifier({"note": notes})
    letter = build_page("Northmoor Joinery\n" + " ".join(word.text for word in LETTER.words))
    pages = [
        build_page("Northmoor Joinery\nPay Tom"),
        build_invoice_page(sender="Northmoor Joinery"),
        letter,
    ]
    assert [predict_type(source_page, classifier) for source_page in pages] == [
        "note",
        "invoice",
        None,
    ]


def test_type_supports_multiple_layouts():
    classifier = build_test_classifier(
        {"record": [*FAMILY_CARDS[:2], CLINIC_CARDS[0], *NOTE_CARDS[:2]]}
    )
    pages = [NEW_FAMILY, NEW_CLINIC, build_handwritten_card(RULED_LINES, 99)]
    assert [predict_type(source_page, classifier) for source_page in pages] == ["record"] * 3


def test_rejects_similar_form_with_different_heading():
    classification = classify_page(
        build_card(RETITLED_TEMPLATE, GRID_LINES, 99), TRAINED_CLASSIFIER
    )
    assert (classification.type, classification.reason, classification.best_guess) == (
        None,
        "doubtful",
        "family",
    )
    assert "heading is different" in classification.explanation


def test_rejects_similar_form_with_different_labels():
    text_template = FAMILY_TEMPLATE.replace("Head of household", "Deceased person").replace(
        "Member's name", "Witness"
    )
    text_template = text_template.replace("Present address", "Burial ground").replace(
        "Year of birth", "Occupation"
    )
    assert predict_type(build_card(text_template, GRID_LINES, 99)) is None


def test_distinguishes_similar_trained_forms():
    permits = [build_card(RETITLED_TEMPLATE, GRID_LINES, seed) for seed in range(20, 25)]
    classifier = build_test_classifier({"family": FAMILY_CARDS, "permit": permits})
    assert [
        predict_type(source_page, classifier)
        for source_page in (NEW_FAMILY, build_card(RETITLED_TEMPLATE, GRID_LINES, 99))
    ] == [
        "family",
        "permit",
    ]
    assert find_confusable_examples(classifier) == []


def test_does_not_require_value_shared_by_all_examples():
    fixed_origin_template = FAMILY_TEMPLATE.replace("origin | {}", "origin | Hillside")
    classifier = build_test_classifier(
        {"family": [build_card(fixed_origin_template, GRID_LINES, seed) for seed in range(5)]}
    )
    assert predict_type(NEW_FAMILY, classifier) == "family"


def test_tolerates_ocr_errors():
    misread_template = (
        FAMILY_TEMPLATE.replace("RATION", "RAT1ON")
        .replace("Relief", "Rellef")
        .replace("of b", "ofb")
    )
    assert (
        predict_type(build_card(misread_template.replace("address", "addness"), GRID_LINES, 99))
        == "family"
    )


def test_classifies_faded_card_by_remaining_text_and_layout():
    words = tuple(word for word in NEW_FAMILY.words if word.box.top > 0.2)
    assert predict_type(replace(NEW_FAMILY, words=words)) == "family"


@pytest.mark.parametrize("background_level", [0, 235])
def test_classification_is_invariant_to_scale_and_offset(background_level):
    assert predict_type(paste_on_scanner_bed(NEW_CLINIC, background_level)) == "clinic"


def test_classifies_rotated_card_without_text():
    assert predict_type(rotate_thumbnail_180(build_handwritten_card(RULED_LINES, 99))) == "note"


def test_digital_and_scanned_examples_are_interchangeable():
    digital_pages = [
        replace(source_page, thumbnail=b"", engine="text")
        for source_page in [NEW_FAMILY, *FAMILY_CARDS]
    ]
    assert predict_type(digital_pages[0]) == "family"
    assert (
        predict_type(NEW_FAMILY, build_test_classifier({"family": digital_pages[1:]})) == "family"
    )


def test_title_alone_is_insufficient_for_trained_card_type():
    titled_page = build_page("# MASTER CARD\nOrigin | Hill Village")
    classifier = build_test_classifier({"master-card": FAMILY_CARDS})
    classification = classify_page(titled_page, classifier)
    assert (classification.type, classification.reason, classification.best_guess) == (
        None,
        "doubtful",
        "master-card",
    )
    assert predict_type(NEW_FAMILY, classifier) == "master-card"
    assert (
        predict_type(build_page("# INDEX CARD\nOrigin | Hill Village"), classifier) == "index-card"
    )


def test_trains_invoices_in_unsupported_language():
    text_template = (
        f"{NORTH_SENDER}\n# Anfoneb\nRhif yr anfoneb | {{}}\nDisgrifiad | Nifer | "
        f"Pris\n{{}}\nCyfanswm"
    )
    invoice_pages = [build_card(text_template, GRID_LINES, seed) for seed in range(4)]
    assert predict_type(invoice_pages[0], build_test_classifier()) is None
    assert (
        predict_type(invoice_pages[0], build_test_classifier({"invoice": invoice_pages[1:]}))
        == "invoice"
    )


def test_distinguishes_invoices_and_quotes_from_same_sender():
    def build_pages(title):
        return [
            build_page(f"{NORTH_SENDER}\n{title} {number}\n14/03/2025\n{ITEMS}\n{TOTALS}")
            for number in (1, 22, 333)
        ]

    assert (
        predict_type(
            build_pages("Quote")[0], build_test_classifier({"invoice": build_pages("Invoice")})
        )
        is None
    )
    assert (
        predict_type(
            build_pages("Invoice")[0], build_test_classifier({"quote": build_pages("Quote")})
        )
        == "invoice"
    )
    assert (
        predict_type(
            build_pages("Quote")[0], build_test_classifier({"quote": build_pages("Quote")[1:]})
        )
        == "quote"
    )


def test_prose_examples_do_not_match_unrelated_prose():
    word_pool = (
        LETTER.text.lower().split()
        + FAMILY_TEMPLATE.lower().split()
        + CLINIC_TEMPLATE.lower().split()
    )

    def build_prose_page(seed):
        rng = random.Random(seed)
        words = [word[: rng.randint(2, 9)] + rng.choice("aeiost") for word in word_pool * 3]
        return build_page("\n".join(" ".join(rng.sample(words, 12)) for _ in range(28)))

    assert (
        predict_type(
            build_prose_page(9),
            build_test_classifier({"essay": [build_prose_page(seed) for seed in range(5)]}),
        )
        is None
    )


def test_reports_and_tolerates_mislabelled_example():
    classifier = build_test_classifier(
        {
            "family": FAMILY_CARDS,
            "clinic": [*CLINIC_CARDS, build_card(FAMILY_TEMPLATE, GRID_LINES, 50)],
        }
    )
    assert find_confusable_examples(classifier) == [("clinic/5.png", "family")]
    assert predict_type(NEW_FAMILY, classifier) == "family"
    assert (
        find_confusable_examples(TRAINED_CLASSIFIER)
        == find_confusable_examples(build_test_classifier())
        == []
    )


def test_form_trained_as_two_types_is_ambiguous():
    classifier = build_test_classifier({"family": FAMILY_CARDS[:3], "household": FAMILY_CARDS[3:]})
    assert classify_page(NEW_FAMILY, classifier).reason == "ambiguous"
    assert len(find_confusable_examples(classifier)) == 5


def test_deduplicates_examples():
    assert (
        predict_type(NEW_FAMILY, build_test_classifier({"family": [FAMILY_CARDS[0]] * 3}))
        == "family"
    )


def test_ignores_unusable_examples():
    corrupt_page = replace(build_page(""), thumbnail=b"not a picture")
    classifier = build_test_classifier(
        {"family": [BLANK, DAMAGED], "clinic": [corrupt_page, *CLINIC_CARDS]}
    )
    assert [
        predict_type(source_page, classifier) for source_page in (BLANK, corrupt_page, NEW_CLINIC)
    ] == [None, None, "clinic"]


def test_joins_trained_front_and_back():
    classifier = build_test_classifier(
        {"family": FAMILY_CARDS, "note": NOTE_CARDS}, reverse_types={"family": "note"}
    )
    back = build_handwritten_card(RULED_LINES, 99)
    parts = split_test_pages(
        build_invoice_page(),
        NEW_FAMILY,
        back,
        back,
        classifier=pickle.loads(pickle.dumps(classifier)),
    )
    assert summarize_parts(parts) == [(1, 1, "invoice"), (2, 3, "family"), (4, 4, "note")]


@pytest.mark.filterwarnings("error")
@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text(max_size=40), min_size=2, max_size=4), st.booleans())
def test_trains_and_classifies_arbitrary_text(texts, is_scanned):
    thumbnail = NOTE_CARDS[0].thumbnail if is_scanned else b""
    unseen_page, *examples = (replace(build_page(text), thumbnail=thumbnail) for text in texts)
    classification = classify_page(unseen_page, build_test_classifier({"odd": examples}))
    assert (classification.type is None) == (classification.reason is not None)
    assert type(classification.confidence) is float
    assert 0 <= classification.confidence <= 1
