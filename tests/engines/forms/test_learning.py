"""Calibration on approved cards, and the selection of approved cards as templates."""

from dataclasses import replace

import pytest

from pipeline.domain.document_types import ExampleValues
from pipeline.domain.form_evidence import ApprovedCard, Reading
from pipeline.engines.forms.extract import extract_form, read_form
from pipeline.engines.forms.registry import build_form_registry
from pipeline.engines.forms.risks import (
    Calibration,
    Outcome,
    iter_card_outcomes,
    select_doubtful_indices,
)
from pipeline.engines.forms.template_selection import select_templates
from tests.engines.forms.pages import (
    build_typed_page,
    get_expected_texts,
    get_extracted_texts,
    get_finding_keys,
    inject_ocr_error,
)
from tests.specimens.forms import generate_certificate, generate_permit


@pytest.fixture(scope="module")
def forms(form_trainer):
    return form_trainer({"permit": [generate_permit(seed) for seed in range(3)]})


def extract_after_approvals(forms, page, verdicts):
    """Extract `page` after one approval per verdict, which says whether `holder` was correct."""
    extraction, readings = read_form([page], "permit", forms)
    texts = get_extracted_texts(extraction)[0]
    cards = [
        ApprovedCard(
            str(index), ExampleValues(texts | ({} if is_correct else {"holder": "X"})), readings
        )
        for index, is_correct in enumerate(verdicts)
    ]
    return extract_form([page], "permit", build_form_registry(forms.catalog, "permit", cards))


def read_permit(pdf_reader, confidence):
    pdf, values = generate_permit(8)
    word = values["fields"]["holder"].split()[0]
    return inject_ocr_error(pdf_reader(pdf), word, "Quentin", confidence)


@pytest.mark.parametrize(
    ("verdicts", "is_held"),
    [([], True), ([True], True), ([True] * 20, False), ([True, True, False] * 7, True)],
)
def test_doubt_is_dropped_only_if_it_was_usually_unfounded(forms, pdf_reader, verdicts, is_held):
    extraction = extract_after_approvals(forms, read_permit(pdf_reader, 0.6), verdicts)
    assert get_finding_keys(extraction) == [("doubtful-value", "holder")] * is_held


def test_confident_field_that_was_often_wrong_is_held(forms, pdf_reader):
    page = read_permit(pdf_reader, 0.99)
    assert get_finding_keys(extract_after_approvals(forms, page, [True] * 4)) == []
    extraction = extract_after_approvals(forms, page, [False, True] * 2)
    assert get_finding_keys(extraction) == [("doubtful-value", "holder")]


def calibrate_location_risk(risk, verdicts):
    """Calibrate `risk` on one card for each (risk, is_correct) pair in `verdicts`."""
    calibration = Calibration()
    for card_risk, is_correct in verdicts:
        reading = Reading(None, "holder", "Ada", {"location": card_risk})
        calibration.add_outcomes([Outcome(reading, is_correct)])
    return calibration.calibrate_risks(Reading(None, "holder", "Bo", {"location": risk}))[
        "location"
    ]


def test_calibrated_risk_converges_to_error_rate():
    verdicts = [(0.4, index % 10 > 0) for index in range(200)]
    assert calibrate_location_risk(0.4, verdicts) == pytest.approx(0.1, abs=0.02)


def test_expected_errors_at_high_risk_do_not_inflate_low_risk():
    verdicts = [(0.3, index % 10 > 2) for index in range(30)]
    assert calibrate_location_risk(0.08, verdicts) < 0.08


def test_undefined_risk_requires_review():
    assert 0 in select_doubtful_indices([float("nan"), 0.01])


def test_cells_are_compared_regardless_of_inserted_rows():
    rows = [{"name": "Ada"}, {"name": "Bo"}, {"name": "Cy"}]
    readings = [Reading("kin", "name", text, {}) for text in ("Bo", "Bo", "Cy")]
    card = ApprovedCard(
        "1", ExampleValues({}, {"kin": rows}), (*readings, Reading("kin", None, "2", {}))
    )
    assert [outcome.is_correct for outcome in iter_card_outcomes(card)] == [
        True,
        False,
        True,
        False,
    ]


def build_card(pdf_reader, draw_form, seed):
    pdf, values = draw_form(seed)
    return ApprovedCard(str(seed), ExampleValues(values["fields"]), pages=(pdf_reader(pdf),))


def test_approved_cards_teach_new_layout(forms, pdf_reader):
    cards = [build_card(pdf_reader, generate_certificate, seed) for seed in (10, 11)]
    assert select_templates(forms.catalog, "permit", cards) == {"10", "11"}
    pdf, values = generate_certificate(12)
    extraction = extract_form(
        [pdf_reader(pdf)], "permit", build_form_registry(forms.catalog, "permit", cards)
    )
    assert get_extracted_texts(extraction) == get_expected_texts(values)


def test_cards_that_make_extraction_worse_are_not_adopted(form_trainer):
    def build_slip(index, is_swapped=False):
        dates = [f"{index + 1}.3.19{index}1", f"{index + 11}.7.19{index}8"]
        page = build_typed_page(
            (20, 20, "Register of the harbour pilots"),
            (20, 70, "Entered"), (150, 70, dates[0]), (20, 130, "Retired"), (150, 130, dates[1]),
        )  # fmt: skip
        return page, dict(
            zip(("entered", "retired"), dates[:: -1 if is_swapped else 1], strict=True)
        )

    examples = [([page], {"fields": fields}) for page, fields in map(build_slip, range(3))]
    catalog = form_trainer({"slip": examples}).catalog
    cards = [
        ApprovedCard(str(index), ExampleValues(fields), pages=(page,))
        for index in range(3, 9)
        for page, fields in [build_slip(index, is_swapped=True)]
    ]

    def extract_with_templates(template_ids):
        evidence = [card if card.id in template_ids else replace(card, pages=()) for card in cards]
        forms = build_form_registry(catalog, "slip", evidence)
        return get_extracted_texts(extract_form([build_slip(9)[0]], "slip", forms))[0]

    assert extract_with_templates({card.id for card in cards}) == build_slip(9, True)[1]
    assert extract_with_templates(select_templates(catalog, "slip", cards)) == build_slip(9)[1]


def test_short_value_after_long_neighbour_keeps_its_own_line(form_trainer):
    def build_record(address_lines, trade):
        y = 84 + 14 * len(address_lines)
        page = build_typed_page(
            (20, 15, "Central register of former employees"),
            (20, 70, "Address:"),
            *((120, 70 + 14 * index, line) for index, line in enumerate(address_lines)),
            (20, y, "Occupation:"), (120, y, trade), (20, y + 30, "Countersigned:"),
        )  # fmt: skip
        return [page], {"fields": {"address": " ".join(address_lines), "trade": trade}}

    examples = [
        build_record(["Mill lane"], "Keeper of lights at Tarn"),
        build_record(["Old quay beside ropewalk", "Norhaven"], "Maker of nets and sails"),
        build_record(["Chapel row"], "Driver with the coastal railway"),
    ]
    pages, values = build_record(
        ["Second house behind the well", "over by the salt pans", "near Upper Saltcote"], "Baker"
    )
    extraction = extract_form(pages, "record", form_trainer({"record": examples}))
    assert get_extracted_texts(extraction) == get_expected_texts(values)


def test_free_form_value_with_extra_comma_segment_is_held(form_trainer):
    def build_slip(first_line, name, number):
        page = build_typed_page((20, 30, first_line), (20, 120, f"K-{number}"))
        return [page], {"fields": {"name": name, "code": f"K-{number}"}}

    examples = [
        build_slip("Alder Ruth,", "Alder Ruth", 4471),
        build_slip("Brandvold and Sons of Tarn,", "Brandvold and Sons of Tarn", 2093),
        build_slip("Northern rope works Cole,", "Northern rope works Cole", 1180),
        build_slip("Dunmere Otto,", "Dunmere Otto", 5526),
    ]
    forms = form_trainer({"slip": examples})
    assert extract_form(build_slip("Ewart Lena,", "", 3318)[0], "slip", forms).findings == ()
    extraction = extract_form(build_slip("Ewart Lena, Mill lane,", "", 3318)[0], "slip", forms)
    assert [finding.message for finding in extraction.findings] == [
        "name may end at one of its commas."
    ]


def test_misread_ditto_marks_on_templates_do_not_become_labels(form_trainer):
    def build_roll(rank, year, second_rank):
        page = build_typed_page(
            (20, 20, "Service roll of the harbour pilots"), (20, 45, "Kept by the clerk"),
            (20, 80, "Rank"), (200, 80, "Appointed"),
            (20, 110, rank), (200, 110, f"3.4.{year}"),
            (30, 135, second_rank), (200, 135, f"9.8.{year + 2}"),
            (20, 250, "Countersigned by the master"),
        )  # fmt: skip
        rows = [{"rank": rank, "date": f"3.4.{year}"}, {"rank": '"', "date": f"9.8.{year + 2}"}]
        return [page], {"tables": {"posts": rows}}

    ranks = {"Boatman": 1911, "Coxswain": 1924, "Steward": 1937}
    forms = form_trainer({"roll": [build_roll(*item, "11") for item in ranks.items()]})
    pages, _ = build_roll("Lookout", 1942, "11")
    assert "rank" in extract_form(pages, "roll", forms).tables["posts"][1]
