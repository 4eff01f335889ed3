"""Responses without optional members, and analysis storage on every database."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.database import analyses
from pipeline.document_intelligence.form_mapper import map_form
from pipeline.document_intelligence.invoice_mapper import map_invoice
from pipeline.document_intelligence.page_mapper import map_page
from pipeline.domain.document_types import Catalog, TypeDefinition
from pipeline.domain.fields import Extraction
from pipeline.domain.pages import Page
from pipeline.domain.validation.typed_values import TypedValues
from shared.settings import DocumentIntelligenceSettings
from tests.document_intelligence.mock_service import API_KEY, MockText
from tests.document_intelligence.responses import (
    INVOICE_MODEL_ID,
    make_invoice_model,
    make_response,
)
from tests.harness import PipelineHarness, make_invoice_pdf

OPTIONAL_KEYS = [
    *("angle", "words", "documents", "fields", "confidence", "boundingRegions", "polygon"),
    *("spans", "valueString", "valueArray", "valueObject"),
]
PRINTED_TEXT = st.text("0123456789 .,-/()%€$#EURé٣", min_size=1, max_size=14)


def remove_keys(member, keys):
    if isinstance(member, dict):
        return {key: remove_keys(child, keys) for key, child in member.items() if key not in keys}
    return [remove_keys(child, keys) for child in member] if isinstance(member, list) else member


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sets(st.sampled_from(OPTIONAL_KEYS), max_size=3), PRINTED_TEXT)
def test_sparse_or_malformed_response_yields_only_source_text(missing_keys, text):
    cell, pages = MockText(text, box=(-0.1, 0.9, 0.4, 1.2)), [Page(7, 595, 842)]
    row = dict.fromkeys(("Amount", "Quantity", "TaxRate"), cell)
    fields = dict.fromkeys(("InvoiceId", "InvoiceDate", "InvoiceTotal"), cell) | {"Items": [row]}
    response = make_response(pages, fields)
    response = replace(response, result=remove_keys(response.result, missing_keys))
    catalog = Catalog({"slip": TypeDefinition("slip", "slips")})

    invoice = map_invoice([response], pages, "invoice", TypedValues(Extraction()))
    card = map_form([response], catalog, "slip", Extraction(), 0.8)
    page = map_page(pages[0], response.result["pages"][0])

    for field in (*invoice.fields.values(), *card.fields.values()):
        assert field.text in " ".join(text.split())
        assert field.page in (7, None)
        assert all(0 <= number <= 1 for number in (field.confidence, *(field.box or ())))
    assert {word.text for word in page.words} <= set(text.split())


def test_resumes_analysis_and_records_usage_on_every_database(
    tmp_path, sandbox, database_url, service
):
    harness = PipelineHarness(tmp_path / "data", sandbox, database_url)
    harness.override_settings(
        intelligence=DocumentIntelligenceSettings(service.endpoint, API_KEY, always=True)
    )
    service.models[INVOICE_MODEL_ID] = make_invoice_model(CustomerName="أرشيف الميناء")
    service.on_poll.append((503, None, {}))
    (job,) = harness.process_file("invoice.pdf", make_invoice_pdf())
    harness.expire_delays()

    assert harness.get_field_values(job)["buyer_name"] == "أرشيف الميناء"
    with harness.services.database.open_connection() as connection:
        assert analyses.get_usage_totals(connection) == [
            {"purpose": "extract", "pages_sent": 1, "pages_spared": 0},
            {"purpose": "read", "pages_sent": 0, "pages_spared": 1},
        ]
    harness.services.database.close()
