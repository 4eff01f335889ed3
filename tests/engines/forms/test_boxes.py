"""Comb fields, tick boxes, and fields that are empty on every example."""

import random
from functools import partial

import pytest

from pipeline.engines.forms.extract import extract_form, find_unlocated_values
from pipeline.engines.reading.api import read_pages, reread_region
from pipeline.engines.reading.line_lattices import read_line_lattice
from tests.engines.forms.pages import get_extracted_texts, get_finding_keys
from tests.specimens.drawing import PdfPageBuilder, simulate_scan


def draw_option(sheet, x, y, label, is_checked):
    sheet.draw_rectangle(x, y - 10, x + 11, y + 1)
    if is_checked:
        sheet.draw_line(x + 1, y - 9, x + 10, y)
        sheet.draw_line(x + 1, y, x + 10, y - 9)
    sheet.draw_text(x + 17, y, label, 10)


def draw_application(number, surname, sex, answers, is_member, note=""):
    """Return a form with two combs, three questions and a lone tick box, and its values."""
    sheet = PdfPageBuilder(480, 330)
    sheet.draw_bold_text(30, 36, "Application for a reader's ticket", 14)
    sheet.draw_text(30, 315, "Return this form to the librarian at the front desk")
    for y, label, text in ((70, "Ticket number", number), (105, "Family name", surname)):
        sheet.draw_text(30, y, label, 10)
        for index in range(10):
            sheet.draw_rectangle(150 + 20 * index, y - 15, 170 + 20 * index, y + 6)
            sheet.draw_typewriter_text(156 + 20 * index, y, text[index : index + 1], 13)
    questions = [
        ("Sex", ("Female", "Male", "Other"), sex),
        ("Are you a resident?", ("Yes", "No"), answers[0]),
        ("Are you a student?", ("Yes", "No"), answers[1]),
    ]
    for y, (question, options, answer) in zip((145, 175, 205), questions, strict=True):
        sheet.draw_text(30, y, question, 10)
        for index, option in enumerate(options):
            draw_option(sheet, 150 + 90 * index, y, option, option in answer.split(", "))
    draw_option(sheet, 30, 245, "Member of the society", is_member)
    sheet.draw_text(30, 280, "Remarks", 10)
    sheet.draw_typewriter_text(150, 280, note)
    fields = {"number": number, "surname": surname, "sex": sex, "member": is_member, "note": note}
    return sheet.to_pdf(), {"fields": fields | {"resident": answers[0], "student": answers[1]}}


EXAMPLES = [
    draw_application("40718253", "ASHWORTH", "Female", ("Yes", "No"), True),
    draw_application("9203586", "LA MOTTE", "Male", ("Yes", "Yes"), False),
    draw_application("573290", "GREWAL", "Female", ("No", "Yes"), False),
]


def get_expected_fields(values):
    texts = values["fields"] | {"member": str(values["fields"]["member"]).lower()}
    return {name: text for name, text in texts.items() if text}


@pytest.fixture(scope="module")
def forms(form_trainer):
    return form_trainer({"ticket": EXAMPLES})


@pytest.mark.parametrize("seed", range(6))
def test_reads_combs_and_tick_boxes(forms, pdf_reader, seed):
    rng = random.Random(seed)
    pdf, values = draw_application(
        str(rng.randrange(100, 10**9)),
        rng.choice(["ITO", "DE VRIES", "FONTAINE"]),
        ("Female", "Male", "Other")[seed % 3],
        rng.choices(["Yes", "No"], k=2),
        bool(seed % 2),
    )
    extraction = extract_form([pdf_reader(pdf)], "ticket", forms)
    assert get_extracted_texts(extraction)[0] == get_expected_fields(values)
    assert get_finding_keys(extraction) == find_unlocated_values(forms) == []


def test_reads_scanned_combs_and_tick_boxes(forms, tmp_path):
    pdf, values = draw_application("11710141", "CASTELLAN", "Male", ("No", "No"), True)
    simulate_scan(pdf).save(path := tmp_path / "scan.png")
    callbacks = partial(reread_region, path), partial(read_line_lattice, path)
    extraction = extract_form(read_pages(path, [1]), "ticket", forms, *callbacks)
    assert get_extracted_texts(extraction)[0] == get_expected_fields(values)
    assert extraction.findings == ()


@pytest.mark.parametrize("sex", ["", "Female, Male"])
def test_unusual_number_of_ticks_requires_review(forms, pdf_reader, sex):
    pdf, _ = draw_application("80264", "ITO", sex, ("No", "No"), True)
    extraction = extract_form([pdf_reader(pdf)], "ticket", forms)
    assert (extraction.get_value("sex") or "") == sex
    assert get_finding_keys(extraction) == [("doubtful-value", "sex")]


def test_text_in_field_that_no_example_fills_requires_review(forms, pdf_reader):
    pdf, _ = draw_application("80264", "ITO", "Male", ("No", "No"), True, "Ticket lost")
    extraction = extract_form([pdf_reader(pdf)], "ticket", forms)
    assert get_finding_keys(extraction) == [("teach-value", "note")]


def test_declared_fields_without_example_values_require_review(form_trainer, pdf_reader):
    pdf, _ = EXAMPLES[0]
    files = {"ticket/type.toml": b'[form]\nfields = ["number"]'}
    extraction = extract_form(
        [pdf_reader(pdf)], "ticket", form_trainer({"ticket": [(pdf, None)]}, files)
    )
    assert get_finding_keys(extraction) == [("teach-look", None)]


def draw_household(*members):
    """Return a form whose table has a group of boxes and two single ones in each of five rows."""
    sheet = PdfPageBuilder(520, 300)
    sheet.draw_bold_text(30, 36, "Census return for one household", 14)
    sheet.draw_text(30, 280, "Return this form to the enumerator of your district")
    for x, heading in (
        (30, "Name"),
        (150, "Sex"),
        (310, "Resident"),
        (380, "Pupil"),
        (450, "Born"),
    ):
        sheet.draw_text(x, 75, heading, 10)
    rows = [
        dict(zip(("name", "sex", "resident", "pupil", "born"), row, strict=True)) for row in members
    ]
    for index, y in enumerate(range(105, 230, 28)):
        row = rows[index] if index < len(rows) else {}
        sheet.draw_typewriter_text(30, y, row.get("name", ""))
        sheet.draw_typewriter_text(450, y, row.get("born", ""))
        for x, label in ((150, "Female"), (225, "Male")):
            draw_option(sheet, x, y, label, row.get("sex") == label)
        for x, name in ((320, "resident"), (385, "pupil")):
            draw_option(sheet, x, y, "", row.get(name) == "yes")
    return sheet.to_pdf(), {"fields": {}, "tables": {"members": rows}}


@pytest.fixture(scope="module")
def household_forms(form_trainer):
    examples = [
        draw_household(
            ("Ada Voss", "Female", "yes", "no", "1901"), ("Emil Voss", "Male", "yes", "yes", "1924")
        ),
        draw_household(("Otto Reck", "Male", "no", "no", "1888")),
        draw_household(
            ("Lena Marsh", "Female", "yes", "yes", "1930"),
            ("Ida Marsh", "Female", "no", "no", "1933"),
        ),
    ]
    return form_trainer({"census": examples})


@pytest.mark.parametrize("is_scanned", [False, True])
def test_reads_tick_boxes_in_table(household_forms, pdf_reader, tmp_path, is_scanned):
    pdf, values = draw_household(
        ("Karl Stone", "Male", "no", "yes", "1912"),
        ("Ruth Stone", "Female", "yes", "no", "1915"),
        ("Hugo Stone", "Male", "yes", "yes", "1940"),
    )
    if is_scanned:
        simulate_scan(pdf).save(tmp_path / "scan.png")
    pages = read_pages(tmp_path / "scan.png", [1]) if is_scanned else [pdf_reader(pdf)]
    extraction = extract_form(pages, "census", household_forms)
    assert get_extracted_texts(extraction)[1] == values["tables"]
    assert (extraction.findings, find_unlocated_values(household_forms)) == ((), [])


def test_ticked_box_in_row_without_text_requires_review(household_forms, pdf_reader):
    pdf, _ = draw_household(("Karl Stone", "Male", "no", "yes", "1912"), ("", "", "yes", "no", ""))
    extraction = extract_form([pdf_reader(pdf)], "census", household_forms)
    assert get_finding_keys(extraction) == [("doubtful-value", "members")]
