"""A valid synthetic invoice and helpers that create invalid variants of it."""

from datetime import date

from pipeline.domain.fields import Extraction, Field
from pipeline.domain.validation.assessment import SupplierHistory, assess_invoice
from shared.settings import Policy

TODAY = date(2025, 6, 15)
IBAN, OTHER_IBAN = "DE89370400440532013000", "NL91ABNA0417164300"
VALID_FIELDS = {
    "invoice_number": "R-1001",
    "issue_date": "2025-06-02",
    "due_date": "2025-07-02",
    "supplier_name": "Nordlicht Papier GmbH",
    "buyer_name": "Atelier Quenelle SARL",
    "currency": "EUR",
    "net_amount": "1000.00",
    "tax_amount": "190.00",
    "total_amount": "1190.00",
    "credit_note": "false",
}
SUPPLIER_IS_BUYER = {"buyer_name": "NORDLICHT PAPIER"}
DUE_BEFORE_ISSUE = {"due_date": "2025-05-01"}


def make_low_confidence_field(value):
    return Field(value, value, 0.5)


def make_user_field(value):
    return Field(value, value, 1.0, origin="person")


def make_xml_field(value):
    return Field(value, value, 1.0, origin="xml")


def make_row(**cells):
    return {
        name: cell if isinstance(cell, Field) else Field(cell, cell, 0.99)
        for name, cell in cells.items()
        if cell is not None
    }


def make_invoice(tables=None, findings=(), **changes):
    return Extraction(make_row(**{**VALID_FIELDS, **changes}), tables or {}, tuple(findings))


def assess_test_invoice(kind="invoice", history=None, policy=None, reading=1.0, **changes):
    history, policy = history or SupplierHistory(), policy or Policy()
    return assess_invoice(kind, make_invoice(**changes), reading, history, policy, TODAY)


def collect_findings(**arguments):
    """Assess the test invoice with `arguments` and return (code, kind, field) for each finding."""
    return [
        (finding.code, finding.kind, finding.field)
        for finding in assess_test_invoice(**arguments).findings
    ]
