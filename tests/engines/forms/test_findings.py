"""Low-confidence values get an OCR retry and require review if they remain uncertain."""

from dataclasses import replace

import pytest

from pipeline.engines.forms.extract import extract_form
from pipeline.engines.reading.api import read_pages
from tests.engines.forms.pages import (
    get_expected_texts,
    get_extracted_texts,
    get_finding_keys,
    inject_ocr_error,
)
from tests.specimens.cards import draw_master_card, make_family_values
from tests.specimens.drawing import simulate_scan
from tests.specimens.forms import generate_permit

FAMILY = make_family_values(
    "58-2064",
    "6/0219/0875",
    "JOR",
    ("Adnan Hourani", "Head", "1904"),
    ("Salwa Hourani", "Wife", "5/1912"),
    ("Dalal Hourani", "Daughter", "9/1937"),
)


@pytest.fixture(scope="module")
def forms(form_trainer):
    return form_trainer({"permit": [generate_permit(seed) for seed in range(5)]})


@pytest.fixture(scope="module")
def card(pdf_reader):
    return pdf_reader(draw_master_card(FAMILY))


def build_ocr_stub(page, requested_boxes=None):
    """Return an OCR retry stub that returns the words of `page` and records `requested_boxes`."""

    def retry_ocr(_, box):
        if requested_boxes is not None:
            requested_boxes.append(box)
        return list(page.words)

    return retry_ocr


def test_retries_ocr_only_for_low_confidence_values(card, forms):
    requested_boxes = []
    extraction = extract_form(
        [inject_ocr_error(card, "Salwa", "Salwa", 0.6)],
        "master-card",
        forms,
        build_ocr_stub(card, requested_boxes),
    )
    assert (
        get_extracted_texts(extraction),
        get_finding_keys(extraction),
        len(requested_boxes),
    ) == (get_expected_texts(FAMILY), [], 1)


def test_conflicting_ocr_results_keep_best_and_require_review(card, forms):
    page = inject_ocr_error(card, "58-2064", "53-2064", 0.6)
    extraction = extract_form([page], "master-card", forms, build_ocr_stub(card))
    assert (extraction.get_value("ex_code"), get_finding_keys(extraction)) == (
        "582064",
        [("doubtful-value", "ex_code")],
    )
    assert extraction.fields["ex_code"].confidence < 0.8


def test_low_confidence_after_retry_requires_review(card, forms):
    page = inject_ocr_error(card, "Salwa", "Salma", 0.5)
    for retry_ocr in (None, build_ocr_stub(page)):
        extraction = extract_form([page], "master-card", forms, retry_ocr)
        assert extraction.tables["members"][1]["name"].text == "Salma Hourani"
        assert get_finding_keys(extraction) == [("doubtful-value", "members")]


def test_normalizes_letter_o_in_number_to_zero(card, forms):
    extraction = extract_form(
        [inject_ocr_error(card, "58-2064", "58-2o64", 0.99)], "master-card", forms
    )
    assert (extraction.get_value("ex_code"), get_finding_keys(extraction)) == ("582064", [])


@pytest.mark.parametrize(("ocr_text", "confidence"), [("58-2B64", 0.99), ("58-264", 0.92)])
def test_code_with_missing_digit_requires_review(card, forms, ocr_text, confidence):
    page = inject_ocr_error(card, "58-2064", ocr_text, confidence)
    extraction = extract_form([page], "master-card", forms, build_ocr_stub(page))
    assert get_finding_keys(extraction) == [("doubtful-value", "ex_code")]


def test_autocorrected_word_requires_review(card, forms):
    page = inject_ocr_error(card, "Daughter", "Daughtcr", 0.95)
    extraction = extract_form([page], "master-card", forms, build_ocr_stub(page))
    assert extraction.tables["members"][2]["relation"].text == "Daughter"
    assert get_finding_keys(extraction) == [("doubtful-value", "members")]


def remove_words(page, *removed_texts):
    return replace(page, words=tuple(word for word in page.words if word.text not in removed_texts))


@pytest.mark.parametrize(("word", "name"), [("JOR", "origin"), ("Salwa", "members")])
def test_unrecognized_region_over_value_requires_review(card, forms, word, name):
    unrecognized_boxes = tuple(page_word.box for page_word in card.words if page_word.text == word)
    page = replace(remove_words(card, word), unread=unrecognized_boxes, engine="ocr")
    assert set(get_finding_keys(extract_form([page], "master-card", forms))) == {
        ("doubtful-value", name)
    }


def scan_master_card(directory, stroke=None):
    image = simulate_scan(draw_master_card(FAMILY), skew=0)
    if stroke:
        image.paste(40, stroke)
    image.save(directory / "card.png")
    return read_pages(directory / "card.png", [1])[0]


def test_detects_row_missed_by_ocr(forms, tmp_path):
    page = scan_master_card(tmp_path)
    assert get_finding_keys(extract_form([page], "master-card", forms, build_ocr_stub(page))) == []
    row_top = next(word.box.top for word in page.words if word.text == "Dalal") - 0.02
    words = tuple(word for word in page.words if not row_top < word.box.top < 0.9)
    extraction = extract_form(
        [replace(page, words=words)], "master-card", forms, build_ocr_stub(page)
    )
    assert (len(extraction.tables["members"]), get_finding_keys(extraction)) == (
        2,
        [("doubtful-value", "members")],
    )


def test_struck_out_row_is_kept_and_requires_review(forms, tmp_path):
    extraction = extract_form(
        [scan_master_card(tmp_path, (85, 490, 1200, 493))], "master-card", forms
    )
    assert len(extraction.tables["members"]) == 3
    assert "Row 2 of members may be struck out." in [
        finding.message for finding in extraction.findings
    ]
