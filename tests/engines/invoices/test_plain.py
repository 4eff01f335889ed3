"""Extraction and validation of short plain-text invoices and receipts."""

from datetime import date
from pathlib import Path

import pytest

from pipeline.domain.validation.assessment import SupplierHistory, assess_invoice
from shared.settings import Policy
from tests.engines.invoices.text_pages import extract_from_text, get_confident_values

CASES = ("\n" + Path(__file__).with_name("plain.txt").read_text(encoding="utf-8")).split("\n@ ")[1:]
INVOICE = """\
Wexmoor Ltd
14 Kiln Road, Leeds LS2 7EY
^INVOICE
Invoice No: B3
Date: 2025-03-14
Due date: 2025-04-13
Bill to: Brandl GmbH
Net: EUR 100.00
VAT 19%: EUR 19.00
Total: EUR 119.00
"""
IBAN, INVALID_IBAN = "DE89 3704 0044 0532 0130 00", "DE89 3704 0044 0532 0130 01"
ENGINES = pytest.mark.parametrize("engine", ["text", "ocr"])


def validate_extraction(extraction, document_type="invoice", **history):
    return assess_invoice(
        document_type, extraction, 1.0, SupplierHistory(**history), Policy(), date(2025, 6, 1)
    )


def get_findings(text, engine="text", **history):
    return [
        (finding.code, finding.kind)
        for finding in validate_extraction(
            extract_from_text(text, engine=engine), **history
        ).findings
    ]


@ENGINES
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.partition(" | ")[0])
def test_plain_document_has_no_findings(case, engine):
    header, _, text = case.partition("\n")
    title, *values = header.split(" | ")
    expected = dict(value.split("=") for value in values)
    document_type = "receipt" if title.startswith("receipt") else "invoice"

    extraction = extract_from_text(text, document_type, engine)

    assert validate_extraction(extraction, document_type).findings == ()
    assert {name: extraction.get_value(name) or "" for name in expected} == expected


@ENGINES
@pytest.mark.parametrize(
    ("original_text", "replacement_text", "code"),
    [
        ("Brandl GmbH", "Wexmoor Ltd", "supplier-is-buyer"),
        ("2025-04-13", "2025-02-13", "due-before-issue"),
        ("2025-0", "2026-0", "future-date"),
        ("119.00", "129.00", "total-mismatch"),
        ("19.00\nTotal: EUR 119", "25.00\nTotal: EUR 125", "rate-mismatch"),
        ("19.00\nTotal: EUR 119", "15.00\nTotal: EUR 115", "rate-mismatch"),
        ("19.00\nTotal: EUR 119.00", "19.90\nTotal: EUR 119.90", "rate-mismatch"),
    ],
)
def test_supplier_error_is_business_finding(original_text, replacement_text, code, engine):
    assert get_findings(INVOICE.replace(original_text, replacement_text), engine) == [
        (code, "business")
    ]


@ENGINES
@pytest.mark.parametrize(
    "parties",
    [
        "Wexmoor Ltd\nBill to: Wexmoor Ltd",
        "Wexmoor Ltd\n14 Kiln Road\nBill to:\nWEXMOOR LIMITED\n14 Kiln Road",
        "Supplier: Blue Heron\nCustomer: Blue Heron",
        "From: Imogen Clarke\nTo: Imogen Clarke",
        "Imogen Clarke\nBill to: Imogen Clarke",
    ],
)
def test_rejects_self_billing_with_due_date_before_issue_date(parties, engine):
    text = f"{parties}\nInvoice No: 7\nDate: 2025-03-14\nDue: 2025-02-01\nTotal: EUR 119.00"

    assert validate_extraction(extract_from_text(text, engine=engine)).should_reject


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (f"IBAN: {INVALID_IBAN}", "bad-iban"),
        (f"IBAN: {INVALID_IBAN.lower()}", "bad-iban"),
        (f"Please pay to {INVALID_IBAN}", "bad-iban"),
        (f"IBAN: {IBAN}\nIBAN: {INVALID_IBAN}", "bad-iban"),
        ("IBAN: DE89 3704 0044 05", "bad-iban"),
        ("VAT No: DE123456789", "bad-vat-number"),
        ("^CANCELLED", "marked-void"),
        ("*** VOID ***", "marked-void"),
        ("V O I D", "marked-void"),
        ("Status: Cancelled", "marked-void"),
        ("This invoice has been cancelled.", "marked-void"),
        ("FACTURE ANNULÉE", "marked-void"),
        ("^DRAFT", "marked-draft"),
        ("DRAFT - DO NOT PAY", "marked-draft"),
        ("This is not a tax invoice", "marked-draft"),
        ("Entwurf", "marked-draft"),
        ("Pro forma invoice", "marked-draft"),
    ],
)
def test_reports_invalid_identifier_or_watermark_below_totals(line, code):
    assert get_findings(INVOICE + line) == [(code, "business")]


def test_detects_storno_stamp_on_invoice():
    assert ("marked-void", "business") in get_findings(INVOICE + "^STORNO")


@pytest.mark.parametrize(
    "line",
    [
        "Void where prohibited",
        "Payment by bank draft",
        "Orders may be cancelled within 14 days",
        "Draft      0.00",
        "Reference: DE12 3456 7890 1234 5678 90",
    ],
)
def test_ignores_text_resembling_watermark_or_iban(line):
    assert get_findings(INVOICE + line) == []


@pytest.mark.parametrize(
    "text",
    [
        f"{INVOICE}IBAN: {IBAN}",
        f"{INVOICE}Please pay your invoice to {IBAN}",
        INVOICE.replace("Net:", f"IBAN: {IBAN}\nNet:"),
    ],
)
def test_assigns_iban_near_buyer_to_supplier(text):
    assert extract_from_text(text).get_value("iban") == IBAN.replace(" ", "")


def test_assigns_direct_debit_iban_to_buyer():
    values = get_confident_values(
        extract_from_text(INVOICE.replace("Net:", f"IBAN: {IBAN}\nNet:") + "Paid by direct debit")
    )

    assert (values.get("iban"), values["buyer_iban"]) == (None, IBAN.replace(" ", ""))


def test_assigns_vat_number_below_totals_to_supplier():
    assert (
        get_confident_values(extract_from_text(INVOICE + "VAT No: DE136695976"))[
            "supplier_vat_number"
        ]
        == "DE136695976"
    )


def test_derives_unprinted_total_with_low_confidence():
    extraction = extract_from_text(
        INVOICE.replace("Net", "Total excl. VAT").replace("Total: EUR 119.00", "")
    )

    amounts = [extraction.get_value(f"{name}_amount") for name in ("net", "tax", "total")]
    assert amounts == ["100.00", "19.00", "119.00"]
    assert "total_amount" not in get_confident_values(extraction)


@pytest.mark.parametrize("number", ["TBD", "N/A", "DRAFT", "PENDING"])
def test_placeholder_is_not_invoice_number(number):
    assert extract_from_text(INVOICE.replace("B3", number)).get_value("invoice_number") is None
