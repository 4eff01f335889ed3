from decimal import Decimal

import pytest

from pipeline.domain.findings import Finding
from pipeline.domain.validation.assessment import SupplierHistory
from tests.domain.validation.invoices import (
    DUE_BEFORE_ISSUE,
    SUPPLIER_IS_BUYER,
    VALID_FIELDS,
    assess_test_invoice,
    collect_findings,
    make_low_confidence_field,
    make_row,
    make_user_field,
    make_xml_field,
)

KEY_FIELD_NAMES = [
    "invoice_number",
    "issue_date",
    "supplier_name",
    "currency",
    "total_amount",
    "credit_note",
]


@pytest.mark.parametrize("name", KEY_FIELD_NAMES)
def test_missing_or_low_confidence_key_field_is_reading_finding(name):
    assert collect_findings(**{name: None}) == [("missing-field", "reading", name)]
    assert collect_findings(**{name: make_user_field(" ")}) == [("missing-field", "reading", name)]
    assert collect_findings(**{name: make_low_confidence_field(VALID_FIELDS[name])}) == [
        ("doubtful-field", "reading", name)
    ]


def test_optional_fields_may_be_missing_or_low_confidence():
    assert (
        collect_findings(
            buyer_name=None, tax_amount=None, due_date=make_low_confidence_field("2025-07-02")
        )
        == []
    )


def test_receipt_requires_only_supplier_date_and_total():
    missing_fields = [
        name for _, _, name in collect_findings(kind="receipt", **dict.fromkeys(VALID_FIELDS))
    ]
    assert missing_fields == ["supplier_name", "issue_date", "total_amount"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("total_amount", "1.190,00"),
        ("total_amount", "NaN"),
        ("net_amount", "1e999999"),
        ("amount_due", "soon"),
        ("issue_date", "02/06/2025"),
        ("due_date", "2025-02-30"),
        ("currency", "€"),
        ("credit_note", "maybe"),
    ],
)
def test_malformed_correction_blocks_invoice(name, value):
    assert collect_findings(**{name: make_user_field(value)}) == [
        ("malformed-field", "reading", name)
    ]


@pytest.mark.parametrize(
    ("changes", "code", "name"),
    [
        (SUPPLIER_IS_BUYER, "supplier-is-buyer", "supplier_name"),
        (DUE_BEFORE_ISSUE, "due-before-issue", "due_date"),
        ({"issue_date": "2025-06-17"}, "future-date", "issue_date"),
        ({"total_amount": "1190.03"}, "total-mismatch", "total_amount"),
        ({"total_amount": "1290.00", "shipping_amount": "10.00"}, "total-mismatch", "total_amount"),
        ({"net_amount": "1000.40"}, "total-mismatch", "total_amount"),
        ({"total_amount": "1000.00"}, "total-mismatch", "total_amount"),
        ({"amount_due": make_xml_field("2190.00")}, "amount-due-mismatch", "amount_due"),
        (
            {"amount_due": make_xml_field("900.00"), "prepaid_amount": make_xml_field("190.00")},
            "amount-due-mismatch",
            "amount_due",
        ),
        ({"iban": "DE88370400440532013000"}, "bad-iban", "iban"),
        ({"iban": "DE8937040044"}, "bad-iban", "iban"),
        ({"supplier_vat_number": "DE811111111"}, "bad-vat-number", "supplier_vat_number"),
        ({"supplier_vat_number": "DE8111"}, "bad-vat-number", "supplier_vat_number"),
        ({"buyer_vat_number": "CHE-100.155.213 MWST"}, "bad-vat-number", "buyer_vat_number"),
        ({"buyer_vat_number": "NO995525829MVA"}, "bad-vat-number", "buyer_vat_number"),
        (
            {"supplier_vat_number": "FR40303265045", "buyer_vat_number": "FR 40 303265045"},
            "same-vat-number",
            "supplier_vat_number",
        ),
    ],
)
def test_high_confidence_violation_is_business_finding(changes, code, name):
    assert collect_findings(**changes) == [(code, "business", name)]


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("buyer_name", VALID_FIELDS["supplier_name"], "supplier-is-buyer"),
        ("due_date", "2025-05-01", "due-before-issue"),
        ("tax_amount", "790.00", "total-mismatch"),
        ("iban", "DE88370400440532013000", "bad-iban"),
        ("supplier_vat_number", "DE811111111", "bad-vat-number"),
    ],
)
def test_low_confidence_violation_is_reading_finding_with_zero_fraud_score(name, value, code):
    assert collect_findings(**{name: make_low_confidence_field(value)}) == [(code, "reading", name)]
    assert assess_test_invoice(**{name: make_low_confidence_field(value)}).scores["fraud"] == {
        "score": 0,
        "signals": [],
    }


@pytest.mark.parametrize(
    "changes",
    [
        {"buyer_name": "Nordlicht Papier Ltd"},
        {"due_date": VALID_FIELDS["issue_date"]},
        {"issue_date": "2025-06-16"},
        {"total_amount": "1190.02"},
        {"total_amount": "1200.00", "shipping_amount": "10.00"},
        {"shipping_amount": "10.00", "discount_amount": "25.00"},
        {"total_amount": "1165.00", "discount_amount": "-25.00"},
        {"total_amount": "1040.00", "withholding_amount": "150.00"},
        {"net_amount": "1000.40", "rounding_amount": "-0.40"},
        {"net_amount": "1000.40", "currency": "INR"},
        {"kind": "receipt", "total_amount": "1000.00"},
        {"amount_due": "2190.00"},
        {"amount_due": make_xml_field("0.00")},
        {"amount_due": make_xml_field("1000.00"), "prepaid_amount": make_xml_field("190.00")},
        {"iban": "de89 3704 0044 0532 0130 00"},
        {"supplier_vat_number": "CHE-100.155.212"},
        {"supplier_vat_number": "NO995525828"},
        {"supplier_vat_number": "US12-3456789"},
        {"supplier_vat_number": "29ABCDE1234F1Z0"},
        {"supplier_vat_number": "DEL010101AB1"},
        {"supplier_vat_number": "201/555/01234"},
    ],
)
def test_valid_variation_has_no_findings(changes):
    assert collect_findings(**changes) == []


def make_line_items(*amounts, cell=str):
    rows = [
        make_row(quantity=cell("1"), unit_price=cell(amount), amount=cell(amount))
        for amount in amounts
    ]
    return {"line_items": rows}


def test_line_items_may_sum_to_net_or_total():
    assert collect_findings(tables=make_line_items("600.00", "400.00")) == []
    assert collect_findings(tables=make_line_items("714.00", "476.00")) == []
    assert (
        collect_findings(tables=make_line_items("600.00", "450.00"), discount_amount="50.00") == []
    )
    assert collect_findings(tables=make_line_items("-600.00", "-400.00"), credit_note="true") == []


@pytest.mark.parametrize("cell", [str, make_xml_field])
def test_high_confidence_line_item_mismatch_is_business_finding(cell):
    assert collect_findings(tables=make_line_items("600.00", "300.00", cell=cell)) == [
        ("lines-mismatch", "business", "net_amount")
    ]


@pytest.mark.parametrize(
    "changes",
    [
        {"tables": make_line_items("600.00", cell=make_low_confidence_field)},
        {"tables": {"line_items": [make_row(amount="600.00")]}},
        {"tables": make_line_items("600.00"), "tax_amount": None},
        {"tables": make_line_items("600.00"), "kind": "receipt"},
    ],
)
def test_inconclusive_line_item_mismatch_is_note(changes):
    assert collect_findings(**changes) == [("lines-mismatch", "note", "line_items")]


def test_tax_rows_must_sum_to_tax_amount():
    def make_tax_table(*cells):
        return {"taxes": [make_row(tax_amount=cell) for cell in cells]}

    assert (
        collect_findings(tables=make_tax_table(make_xml_field("120.00"), make_xml_field("70.00")))
        == []
    )
    assert collect_findings(tables=make_tax_table(make_xml_field("120.00"))) == [
        ("taxes-mismatch", "business", "tax_amount")
    ]
    assert collect_findings(tables=make_tax_table("120.00")) == [
        ("taxes-mismatch", "note", "taxes")
    ]


def test_tax_amount_must_match_rate():
    def make_tax_table(rate):
        cells = {"rate": rate, "net_amount": "1000.00", "tax_amount": "190.00"}
        return {"taxes": [{name: make_xml_field(value) for name, value in cells.items()}]}

    assert collect_findings(tables=make_tax_table("19")) == []
    assert collect_findings(tables=make_tax_table("7")) == [
        ("rate-mismatch", "business", "tax_amount")
    ]


def test_duplicate_finding_names_earlier_document_at_low_confidence():
    history = SupplierHistory(duplicate_of="may/scan 7.pdf")
    assert assess_test_invoice(
        history=history, invoice_number=make_low_confidence_field("R-1001")
    ).findings[-1] == Finding(
        "duplicate-invoice", "business", "Same supplier and number as may/scan 7.pdf."
    )


@pytest.mark.parametrize(
    ("totals", "is_outlier"),
    [
        ((90, 100, 120), True),
        ((9000, 10000, 12000), True),
        ((900, 1000, 1500), False),
        ((90, 100, 120, 130, 1500), False),
        ((90, 100), False),
    ],
)
def test_amount_outlier_in_supplier_history_is_note(totals, is_outlier):
    history = SupplierHistory(totals=tuple(map(Decimal, totals)))
    assert (
        collect_findings(history=history)
        == [("unusual-amount", "note", "total_amount")] * is_outlier
    )
