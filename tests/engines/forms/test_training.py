"""Built-in cards, reverse sides, and invalid or incomplete examples."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from pipeline.domain.fields import Extraction
from pipeline.domain.pages import Page
from pipeline.engines.forms.extract import extract_form, find_unlocated_values
from pipeline.engines.reading.api import read_pages, reread_region
from tests.engines.forms.pages import (
    build_typed_page,
    get_expected_texts,
    get_extracted_texts,
    get_finding_keys,
    inject_ocr_error,
)
from tests.specimens.cards import CARD_DRAWERS, draw_master_card, make_family_values
from tests.specimens.forms import generate_certificate, generate_crew_list, generate_permit

FAMILY_FILE = Path(__file__).parents[3] / "samples" / "family-file.pdf"


@pytest.mark.parametrize(
    ("page_number", "type_name", "expected_fields", "row_count", "expected_last_row"),
    [
        (1, "master-card", ["120735", "103520046", "PAL"], 5, ["Nabil Darwish", "1946-01-15"]),
        (2, "index-card", ["452268", "309810214", "LEB"], 3, ["Rima Nassar", "1931-05-28"]),
        (3, "red-cross-card", ["269043", "506270381", "JOR"], 3, ["Suad Taha", "1935-08"]),
    ],
)
def test_extracts_sample_cards_without_user_examples(
    form_trainer, page_number, type_name, expected_fields, row_count, expected_last_row
):
    pages = read_pages(FAMILY_FILE, [page_number])
    extraction = extract_form(
        pages, type_name, form_trainer({}), partial(reread_region, FAMILY_FILE)
    )
    assert [
        extraction.get_value(field_name)
        for field_name in ("ex_code", "registration_code", "origin")
    ] == expected_fields
    assert len(extraction.tables["members"]) == row_count
    assert [
        extraction.tables["members"][-1][field_name].value for field_name in ("name", "born")
    ] == expected_last_row
    assert extraction.findings == ()


@pytest.mark.parametrize("name", CARD_DRAWERS)
def test_specimen_does_not_match_other_card_with_same_labels(name, form_trainer):
    page = build_typed_page(
        (24, 26, name.replace("-", " ").upper()),
        (24, 70, "Ex-code 12-0735"),
        (24, 95, "Registration code 1/0352/0046"),
        (24, 120, "Origin P"),
        (24, 150, "Name of member   Relationship   Date of birth"),
        (24, 175, "Ada Ito Head 1905"),
    )
    extraction = extract_form([page], name, form_trainer({}))
    assert (get_extracted_texts(extraction), get_finding_keys(extraction)) == (
        ({}, {}),
        [("teach-look", None)],
    )


def test_user_examples_replace_specimens(form_trainer, pdf_reader):
    forms = form_trainer({"Master Card": [generate_permit(0), generate_permit(2)]})
    specimen = pdf_reader(
        draw_master_card(make_family_values("1", "2", "P", ("Ada Ito", "Head", "1900")))
    )
    assert get_finding_keys(extract_form([specimen], "master-card", forms)) == [
        ("teach-look", None)
    ]
    assert get_extracted_texts(
        extract_form([pdf_reader(generate_permit(3)[0])], "master-card", forms)
    ) == get_expected_texts(generate_permit(3)[1])


def test_type_without_labelled_values_yields_empty_extraction(form_trainer, pdf_reader):
    forms = form_trainer({"index-card": [(generate_permit(0)[0], None)]})
    assert extract_form([pdf_reader(generate_permit(1)[0])], "index-card", forms) == Extraction()


def test_layout_without_labelled_values_requires_review(form_trainer, pdf_reader):
    forms = form_trainer(
        {"pass": [generate_permit(0), generate_permit(2), (generate_certificate(0)[0], None)]}
    )
    assert get_finding_keys(
        extract_form([pdf_reader(generate_certificate(1)[0])], "pass", forms)
    ) == [("teach-look", None)]


def test_invalid_definition_requires_review(form_trainer, pdf_reader):
    forms = form_trainer({"pass": [generate_permit(0)]}, {"pass/type.toml": b"[fields.number"})
    assert get_finding_keys(extract_form([pdf_reader(generate_permit(1)[0])], "pass", forms)) == [
        ("teaching-file", None)
    ]


def build_two_sided_example(read, seed):
    (front, front_values), (back, back_values) = generate_permit(seed), generate_crew_list(seed)
    return [read(front), read(back, 2)], back_values | {
        "fields": front_values["fields"] | back_values["fields"]
    }


@pytest.mark.parametrize("is_single_file", [True, False])
def test_extracts_back_with_reverse_type_examples(form_trainer, pdf_reader, is_single_file):
    if is_single_file:
        examples = {"pass": [build_two_sided_example(pdf_reader, seed) for seed in range(3)]}
    else:
        examples = {
            "pass": map(generate_permit, range(3)),
            "crew": map(generate_crew_list, range(3)),
        }
    forms = form_trainer(examples, {"pass/type.toml": b'reverse = "crew"'})
    pages, values = build_two_sided_example(pdf_reader, 8)
    extraction = extract_form(pages, "pass", forms)
    assert (
        get_extracted_texts(extraction),
        get_finding_keys(extraction),
        find_unlocated_values(forms),
    ) == (get_expected_texts(values), [], [])
    assert (extraction.fields["holder"].page, extraction.fields["vessel"].page) == (1, 2)
    blank_back = extract_form([pages[0], Page(2, 1, 1, blank=True)], "pass", forms)
    assert (get_extracted_texts(blank_back), get_finding_keys(blank_back)) == (
        get_expected_texts(generate_permit(8)[1]),
        [],
    )


def test_locates_labelled_values_despite_ocr_errors(form_trainer, pdf_reader):
    pdf, values = generate_certificate(7)
    forms = form_trainer(
        {"pass": [([inject_ocr_error(pdf_reader(pdf), "Grewal", "Grcwa1", 0.5)], values)]}
    )
    assert find_unlocated_values(forms) == []
    assert get_extracted_texts(
        extract_form([pdf_reader(generate_certificate(8)[0])], "pass", forms)
    ) == get_expected_texts(generate_certificate(8)[1])


def test_unlocated_values_are_reported_and_require_review(form_trainer, pdf_reader):
    pdf, values = generate_crew_list(1)
    values["fields"]["flag"] = "Zanzibar"
    values["tables"]["crew"][1]["name"] = "Quincy Pym"
    forms = form_trainer({"crew": [(pdf, values), generate_crew_list(2)]})
    assert find_unlocated_values(forms) == [
        ("crew/0.pdf", 'flag: "Zanzibar" was not found on the page'),
        ("crew/0.pdf", 'name in row 2 of crew: "Quincy Pym" was not found on the page'),
    ]
    assert get_finding_keys(
        extract_form([pdf_reader(generate_crew_list(6)[0])], "crew", forms)
    ) == [("teach-value", "flag")]


def test_example_without_words_matches_no_page(form_trainer, pdf_reader):
    pdf, values = generate_crew_list(1)
    forms = form_trainer({"crew": [([replace(pdf_reader(pdf), words=())], values)]})
    assert ("crew/0.pdf", 'vessel: "Castellan" was not found on the page') in find_unlocated_values(
        forms
    )
    assert get_finding_keys(extract_form([pdf_reader(pdf)], "crew", forms)) == [
        ("teach-look", None)
    ]
