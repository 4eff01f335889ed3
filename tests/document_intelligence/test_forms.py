"""Card extraction with a custom model."""

import pytest

from pipeline.document_intelligence.form_mapper import map_form
from pipeline.document_intelligence.reconciliation import merge_extractions
from pipeline.domain.document_types import Catalog, TypeDefinition
from pipeline.domain.fields import Extraction, Field
from pipeline.domain.findings import Finding
from pipeline.domain.pages import Page
from tests.document_intelligence.mock_service import MockText
from tests.document_intelligence.responses import get_blocking_findings, make_response
from tests.specimens.cards import draw_master_card, make_family_values
from tests.specimens.drawing import PdfPageBuilder

MEMBERS = [("Salim Darwish", "Head", "3/1921"), ("Huda Darwish", "Wife", "1924")]


def make_card_model(**overrides):
    rows = [
        {"Name": name, "Relation": relation, "Born": birth_date}
        for name, relation, birth_date in MEMBERS
    ]
    fields = {"Ex Code": "44-0917", "RegistrationCode": "3/0520/0011", "Origin": "P"}
    return lambda result: result.add_document(
        "cards:master", fields | {"Members": rows} | overrides
    )


def make_unknown_layout_card():
    """Return a PDF with the master card title and a layout that matches no example."""
    pdf_page = PdfPageBuilder(504, 340)
    pdf_page.draw_bold_text(180, 30, "MASTER CARD", 16)
    pdf_page.draw_text(
        30, 200, "this household came down from the hills in the autumn of that year\n" * 3
    )
    return pdf_page.to_pdf()


@pytest.fixture(autouse=True)
def master_card_model(service, service_configurator):
    service.models["masters"] = make_card_model()
    service_configurator(models={"master-cards": "masters"})


def test_extracts_and_cleanses_card_with_unknown_layout(harness, usage_reader):
    (job,) = harness.process_file("card.pdf", make_unknown_layout_card())

    assert (job.state, job.type) == ("PUBLISHED", "master-card")
    expected_values = {"ex_code": "440917", "registration_code": "305200011", "origin": "PAL"}
    assert harness.get_field_values(job) == expected_values
    birth_date_cells = [row["born"] for row in harness.get_record(job)["tables"]["members"]]
    assert [(cell["value"], cell["text"]) for cell in birth_date_cells] == [
        ("1921-03", "3/1921"),
        ("1924", "1924"),
    ]
    assert usage_reader()["extract"] == (1, 0)


def test_does_not_send_card_with_confident_local_result(harness, service, usage_reader):
    (job,) = harness.process_file(
        "card.pdf", draw_master_card(make_family_values("44-0917", "3/0520/0011", "P", *MEMBERS))
    )

    assert (job.state, service.requests, usage_reader()["extract"]) == ("PUBLISHED", [], (0, 1))


@pytest.mark.parametrize(
    ("overrides", "finding"),
    [
        ({"Origin": MockText("P", 0.4)}, ("doubtful-value", "origin")),
        ({"Origin": MockText("", 0.4)}, ("doubtful-value", "origin")),
        (
            {"Members": [{"Name": MockText("Sal", None, word_confidence=0.3)}]},
            ("doubtful-value", "members"),
        ),
        ({"Members": [{"Born": "31/2/1921"}]}, ("unclear-value", "members")),
        ({"Members": []}, ("missing-field", "members")),
    ],
)
def test_low_confidence_or_missing_value_requires_review(harness, service, overrides, finding):
    service.models["masters"] = make_card_model(**overrides)
    (job,) = harness.process_file("card.pdf", make_unknown_layout_card())

    assert (job.state, get_blocking_findings(job.findings)) == ("NEEDS_REVIEW", [finding])


def map_permit(fields, confidence=1):
    catalog = Catalog({"permit": TypeDefinition("permit", "permits")})
    response = make_response([Page(1, 500, 300)], fields, confidence)
    return map_form([response], catalog, "permit", Extraction(), 0.8)


def get_row_values(rows):
    return [{name: cell.value for name, cell in row.items()} for row in rows]


def test_maps_fixed_rows_ditto_marks_and_checkboxes():
    checkbox = MockText(
        ":selected:", json_members={"type": "selectionMark", "valueSelectionMark": "selected"}
    )
    visits = {"First": {"Town": "Tyre"}, "Second": {"Town": '"'}, "Third": {"Town": MockText("")}}
    extraction = map_permit({"Married": checkbox, "Visits": visits})

    assert extraction.get_value("Married") == "selected"
    assert get_row_values(extraction.tables["Visits"]) == [
        {"row": "First", "Town": "Tyre"},
        {"row": "Second", "Town": "Tyre"},
    ]
    assert extraction.findings == ()


def test_low_document_confidence_requires_review():
    assert get_blocking_findings(map_permit({"Town": "Tyre"}, confidence=0.2).findings) == [
        ("unlike-model", None)
    ]


def make_table_extraction(names, has_finding):
    """Build a table with one row per word of `names`.

    A trailing "?" marks a low-confidence cell.
    """
    rows = [
        {"name": Field(name, name, 0.4 if name.endswith("?") else 0.95)} for name in names.split()
    ]
    finding = Finding("doubtful-value", "reading", "A row is in doubt.", "members")
    return Extraction({}, {"members": rows}, (finding,) * has_finding)


@pytest.mark.parametrize(
    ("local_names", "has_finding", "remote_names", "expected_names", "expected_codes"),
    [
        ("Ali Hxda?", True, "Ali Huda", "Ali Huda", []),
        ("Ali", True, "Ali Huda", "Ali Huda", []),
        ("Ali Hxda?", True, "Ali", "Ali Hxda?", ["doubtful-value", "engines-disagree"]),
        ("Ali Hxda?", True, "Adi Huda", "Ali Hxda?", ["doubtful-value", "engines-disagree"]),
        ("Ali Hxda?", True, "Omar Ali Huda", "Omar Ali Huda", []),
        ("Ali Hxda?", True, "Adi Huda Omar", "Ali Hxda?", ["doubtful-value", "engines-disagree"]),
        ("Ali Huda", False, "Ali Hoda", "Ali Huda", ["engines-disagree"]),
        ("Ali", False, "Ali Huda", "Ali", ["engines-disagree"]),
    ],
)
def test_table_merge_never_silently_drops_row_or_confident_cell(
    local_names, has_finding, remote_names, expected_names, expected_codes
):
    merged_result = merge_extractions(
        "master-card",
        make_table_extraction(local_names, has_finding),
        make_table_extraction(remote_names, False),
        0.8,
        False,
    )

    assert [
        row["name"] for row in get_row_values(merged_result.tables["members"])
    ] == expected_names.split()
    assert [finding.code for finding in merged_result.findings] == expected_codes
