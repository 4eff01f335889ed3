from unittest.mock import ANY

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shared.errors import UnusableInputError
from tests.engines.einvoices.documents import (
    FIELDS,
    build_cii,
    build_ubl,
    build_zugferd_1,
    extract_xml,
    get_row_values,
)

TABLES = {
    "line_items": [
        {
            "description": "Folder",
            "quantity": "400",
            "unit_price": "2.50",
            "amount": "1000.00",
            "tax_rate": "19",
        }
    ],
    "taxes": [{"rate": "19", "net_amount": "1000.00", "tax_amount": "190.00"}],
}
NEGATIVE_AMOUNTS = {
    **{name: f"-{FIELDS[name]}" for name in FIELDS if "amount" in name},
    "quantity": "-400",
}


def wrap_in_envelope(*documents):
    body = "".join(xml.partition("?>")[2] for xml in documents or [build_ubl()])
    return f"<StandardBusinessDocument><Header/>{body}</StandardBusinessDocument>"


def get_table_values(extraction):
    return {name: list(map(get_row_values, rows)) for name, rows in extraction.tables.items()}


def get_finding_codes(xml):
    return [(finding.code, finding.kind, finding.field) for finding in extract_xml(xml).findings]


@pytest.mark.parametrize("build_xml", [build_cii, build_zugferd_1, build_ubl, wrap_in_envelope])
def test_all_syntaxes_yield_same_extraction(build_xml):
    extraction = extract_xml(build_xml())
    assert get_row_values(extraction.fields) == FIELDS
    assert get_table_values(extraction) == TABLES
    assert extraction.findings == ()
    assert {
        (field.origin, field.confidence, field.page) for field in extraction.fields.values()
    } == {("xml", 1.0, 1)}


@pytest.mark.parametrize(
    "xml",
    [
        build_cii(code="381"),
        build_cii(code="502"),
        build_ubl(code="381"),
        build_ubl("CreditNote"),
        build_cii(**NEGATIVE_AMOUNTS),
        build_ubl(**NEGATIVE_AMOUNTS),
    ],
    ids=["cii code", "code 502", "ubl code", "ubl root", "negative cii", "negative ubl"],
)
def test_credit_note_has_flag_and_positive_amounts(xml):
    extraction = extract_xml(xml)
    assert get_row_values(extraction.fields) == FIELDS | {"credit_note": "true", "type_code": ANY}
    assert get_table_values(extraction) == TABLES
    assert extraction.findings == ()


def test_reports_test_pro_forma_and_negative_credit_invoices():
    indicator_xml = (
        "<ExchangedDocumentContext><TestIndicator><Indicator>true</Indicator></TestIndicator>"
    )
    test_invoice_xml = build_cii().replace(
        "<ExchangedDocument>", f"{indicator_xml}</ExchangedDocumentContext><ExchangedDocument>"
    )
    assert get_finding_codes(test_invoice_xml) == [("test-invoice", "business", None)]
    assert get_finding_codes(build_ubl(code="325")) == [("pro-forma", "business", None)]
    assert get_finding_codes(build_cii(code="381", **NEGATIVE_AMOUNTS)) == [
        ("negative-credit-note", "business", "credit_note")
    ]


@pytest.mark.parametrize(
    ("name", "raw_value", "value"),
    [
        ("total_amount", "\n  +1190.  ", "1190.00"),
        ("total_amount", "1190.125", "1190.125"),
        ("tax_amount", "-0.00", "0.00"),
        ("issue_date", "2025-06-02+02:00", "2025-06-02"),
        ("issue_date", "2025-06-02T23:30:00Z", "2025-06-02"),
        ("iban", "de89 3704 0044 0532 0130 00", FIELDS["iban"]),
        ("iban", "5320130", None),
        ("purchase_order", "n/a", None),
        ("currency", "", "EUR"),
        ("supplier_name", "<![CDATA[Quill &\n Ink]]>", "Quill & Ink"),
        ("supplier_name", "", "Paperboat"),
    ],
)
def test_normalizes_xml_values(name, raw_value, value):
    assert extract_xml(build_ubl(**{name: raw_value})).get_value(name) == value


@pytest.mark.parametrize(
    ("name", "raw_value"),
    [
        ("total_amount", "1.190,00"),
        ("net_amount", "1e3"),
        ("issue_date", "02/06/2025"),
        ("due_date", "2025-02-30"),
    ],
)
def test_reports_and_omits_malformed_value(name, raw_value):
    extraction = extract_xml(build_ubl(**{name: raw_value}))
    assert extraction.get_value(name) is None
    finding = extraction.findings[0]
    assert (finding.code, finding.kind, finding.field) == ("bad-xml-value", "reading", name)
    assert raw_value in finding.message


def test_rejects_amount_in_different_currency():
    assert get_finding_codes(build_ubl(currency="USD")) == [
        ("bad-xml-value", "reading", "amount_due")
    ]


def test_derives_missing_total_from_amount_due():
    xml = build_ubl(
        total_amount="", amount_due="1000.00", totals="<PrepaidAmount>190</PrepaidAmount>"
    )
    total = extract_xml(xml).fields["total_amount"]
    assert (total.value, total.origin) == ("1190.00", "derived")


def test_omits_zero_adjustments():
    totals = "<ChargeTotalAmount>9.9</ChargeTotalAmount><RoundingAmount>0.00</RoundingAmount>"
    assert get_row_values(extract_xml(build_cii(totals=totals)).fields) == FIELDS | {
        "shipping_amount": "9.90"
    }


def test_omits_group_lines():
    role = "<LineStatusReasonCode>GROUP</LineStatusReasonCode>"
    line = f"<AssociatedDocumentLineDocument>{role}</AssociatedDocumentLineDocument>"
    xml = build_cii().replace("<SpecifiedTradeProduct>", f"{line}<SpecifiedTradeProduct>")
    assert list(extract_xml(xml).tables) == ["taxes"]


@pytest.mark.parametrize(
    ("declared_encoding", "codec", "name"),
    [
        ("UTF-8", "utf-8-sig", "Bürobedarf"),
        ("UTF-16", "utf-16", "Bürobedarf"),
        ("ISO-8859-1", "latin-1", "Bürobedarf"),
        ("windows-1252", "cp1252", "Cœur €"),
        ("Shift_JIS", "shift_jis", "北光文具"),
    ],
)
def test_decodes_declared_encoding(declared_encoding, codec, name):
    xml = build_cii(supplier_name=name).replace("UTF-8", declared_encoding).encode(codec)
    assert extract_xml(xml).get_value("supplier_name") == name


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        (build_ubl(invoice_number="A & B"), "line 3"),
        (build_ubl().encode("latin-1"), "line 11 is not in the encoding"),
        (build_ubl().replace("UTF-8", "runic"), "line 1 declares an encoding"),
        (wrap_in_envelope(build_ubl(), build_ubl()), "holds 2 invoices"),
    ],
    ids=["bare ampersand", "wrong encoding", "unknown encoding", "two"],
)
def test_rejects_invalid_xml_with_cause(xml, cause):
    with pytest.raises(UnusableInputError, match=cause) as error:
        extract_xml(xml)
    assert error.value.code == "bad-xml"


def test_rejects_entity_declarations(tmp_path):
    (tmp_path / "name.txt").write_text("from a file")
    for entity in (f'SYSTEM "{(tmp_path / "name.txt").as_uri()}"', '"inline"'):
        xml = build_ubl(supplier_name="&e;").replace("?>", f"?><!DOCTYPE d [<!ENTITY e {entity}>]>")
        with pytest.raises(UnusableInputError, match="declares entities"):
            extract_xml(xml)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from([build_cii, build_ubl]),
    st.floats(0, 1),
    st.integers(0, 40),
    st.binary(max_size=4),
)
def test_corrupt_xml_parses_or_raises_bad_xml(
    build_xml, relative_offset, deleted_count, inserted_bytes
):
    xml = build_xml().encode()
    start = int(relative_offset * len(xml))
    try:
        extraction = extract_xml(xml[:start] + inserted_bytes + xml[start + deleted_count :])
    except UnusableInputError as error:
        assert error.code in ("bad-xml", "truncated", "unsupported")
    else:
        assert extraction.get_value("credit_note") in ("true", "false")
