"""Mock responses shared by several test modules."""

from pipeline.document_intelligence.analysis_session import AnalysisResponse
from tests.document_intelligence.mock_service import (
    ResultBuilder,
    make_currency_field,
    make_date_field,
)

INVOICE_MODEL_ID = "prebuilt-invoice"


def make_invoice_model(**overrides):
    """Return a mock model that extracts the harness's invoice correctly, except for
    `overrides`.
    """
    fields = {
        "InvoiceId": "QP-1001",
        "InvoiceDate": make_date_field("16 March 2026", "2026-03-16"),
        "VendorName": "Quillfeather Paper Ltd",
        "InvoiceTotal": make_currency_field("£300.00", 300, "GBP"),
    }
    return lambda result: result.add_document("invoice", fields | overrides)


def make_response(pages, fields, confidence=1):
    result = ResultBuilder([(1700, 2200, "pixel")] * len(pages))
    return AnalysisResponse(
        pages, result.add_document("any", fields, confidence=confidence).to_json()
    )


def get_blocking_findings(findings):
    return [(finding.code, finding.field) for finding in findings if finding.is_blocking]
