"""Detection of number format, day-month order and currency, and findings when they are
ambiguous.
"""

import pytest

from pipeline.engines.invoices.locale_detection import LocaleConventions, detect_locale_conventions
from tests.engines.invoices.text_pages import (
    build_pages,
    extract_from_text,
    get_confident_values,
    get_finding_keys,
)


def build_invoice_text(address="", date="3 April 2024", total="€120.00", note="", buyer=""):
    return f"""
        ^Wexmoor Tools
        {address}

        Bill to:                            Invoice no.   4471
        Imogen Clarke                       Date          {date}
        {buyer}

        Total                               {total}
        {note}
        """


@pytest.mark.parametrize(
    ("overrides", "expected_date"),
    [
        ({"address": "5 Mill St, Erie, PA 16501", "total": "$120.00"}, "2024-03-04"),
        ({"address": "3 Quay Street, Poole BH15 1HJ", "total": "£120.00"}, "2024-04-03"),
        ({"address": "Tel. +31 20 000 0000"}, "2024-04-03"),
        ({"note": "Due date 04/18/2024"}, "2024-03-04"),
        ({"note": "Net 30, due 03/05/2024"}, "2024-04-03"),
        ({"note": "Delivered on March 4, 2024"}, "2024-03-04"),
    ],
)
def test_infers_date_order_from_page_content(overrides, expected_date):
    extraction = extract_from_text(build_invoice_text(date="03/04/2024", **overrides))

    assert get_confident_values(extraction)["issue_date"] == expected_date
    assert get_finding_keys(extraction) == set()


def test_infers_date_order_from_language():
    extraction = extract_from_text(
        "Facture n° 12\nDate de facture : 03/04/2024\nMontant à payer    120,00 €"
    )

    assert get_confident_values(extraction)["issue_date"] == "2024-04-03"


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"address": "Toronto, ON M5V 2T6", "total": "$120.00"},
        {"address": "3 Quay Street, Poole BH15 1HJ", "total": "USD 120.00"},
    ],
)
def test_reports_ambiguous_date_order(overrides):
    extraction = extract_from_text(build_invoice_text(date="03/04/2024", **overrides))

    assert get_finding_keys(extraction) == {("ambiguous-date", "issue_date")}
    assert "issue_date" not in get_confident_values(extraction)
    assert "2024-04-03 or 2024-03-04" in extraction.findings[0].message


@pytest.mark.parametrize(
    ("overrides", "code"),
    [
        ({"total": "$120.00", "note": "All amounts in SGD"}, "SGD"),
        ({"total": "$120.00", "note": "Prices are in Canadian dollars"}, "CAD"),
        ({"total": "$120.00", "address": "Hobart TAS 7000", "buyer": "Erie, PA 16501"}, "AUD"),
        ({"total": "$120.00", "address": "9 Ontario Street, Erie, PA 16501"}, "USD"),
        ({"total": "$120.00", "address": "Taos, New Mexico, NM 87571"}, "USD"),
        ({"total": "$120.00", "address": "Erie, PA 16501", "note": "Job WX/AUD/17"}, "USD"),
        ({"total": "NZ$120.00"}, "NZD"),
        ({"total": "120.00", "address": "3011 Bern, Switzerland"}, "CHF"),
        ({"total": "120.00", "note": "Currency: GEL"}, "GEL"),
        ({"total": "£120.00", "note": "We also take EUR"}, "GBP"),
    ],
)
def test_infers_currency_from_page_content(overrides, code):
    assert (
        get_confident_values(extract_from_text(build_invoice_text(**overrides)))["currency"] == code
    )


def test_reports_ambiguous_dollar_sign():
    extraction = extract_from_text(build_invoice_text(total="$120.00"))

    assert get_finding_keys(extraction) == {("ambiguous-currency", "currency")}
    assert "currency" not in get_confident_values(extraction)


def test_omits_currency_without_evidence():
    assert extract_from_text(build_invoice_text(total="120.00")).get_value("currency") is None


@pytest.mark.parametrize(
    ("overrides", "total"),
    [
        ({"total": "€1.250", "note": "Includes a fee of €2,50"}, "1250.00"),
        ({"total": "£1,250", "address": "Poole BH15 1HJ"}, "1250.00"),
    ],
)
def test_infers_number_format_from_page_content(overrides, total):
    assert (
        get_confident_values(extract_from_text(build_invoice_text(**overrides)))["total_amount"]
        == total
    )


def test_reports_ambiguous_number_format():
    extraction = extract_from_text(build_invoice_text(total="€1.250"))

    assert get_finding_keys(extraction) == {("ambiguous-number-format", "total_amount")}
    assert "total_amount" not in get_confident_values(extraction)


def test_detects_locale_conventions_from_pages():
    us_pages = build_pages(build_invoice_text("Erie, PA 16501", "03/04/2024", "$1,200.00"))

    assert detect_locale_conventions(us_pages) == LocaleConventions(".", False, "USD")
    assert detect_locale_conventions([]) == LocaleConventions(None, None, None)


US_BUYER, AUSTRALIAN_BUYER = "Erie, PA 16501", "Hobart TAS 7000"


@pytest.mark.parametrize(
    ("address", "buyer"),
    [
        ("Wexmoor Tools Pty Ltd", US_BUYER),
        ("Prices include GST", US_BUYER),
        ("Prices include VAT", US_BUYER),
        ("Wexmoor Tools LLC", AUSTRALIAN_BUYER),
        ("Prices include sales tax", AUSTRALIAN_BUYER),
    ],
)
def test_buyer_address_does_not_override_supplier_evidence(address, buyer):
    extraction = extract_from_text(build_invoice_text(address, "03/04/2024", "$9.00", buyer=buyer))

    assert {("ambiguous-date", "issue_date"), ("ambiguous-currency", "currency")} <= (
        get_finding_keys(extraction)
    )


@pytest.mark.parametrize(
    ("address", "buyer", "total", "expected"),
    [
        ("Wexmoor Tools LLC", US_BUYER, "$9.00", ("2024-03-04", "USD")),
        ("Wexmoor Tools Pty Ltd", AUSTRALIAN_BUYER, "$9.00", ("2024-04-03", "AUD")),
        ("Prices inc GST", AUSTRALIAN_BUYER, "$9.00", ("2024-04-03", "AUD")),
        ("Wexmoor Tools GmbH", "Poole BH15 1HJ", "€9.00", ("2024-04-03", "EUR")),
        ("Prices include VAT", US_BUYER, "£9.00", ("2024-04-03", "GBP")),
        ("(814) 555-0142", AUSTRALIAN_BUYER, "$9.00", ("2024-03-04", "USD")),
    ],
)
def test_infers_locale_that_supplier_evidence_allows(address, buyer, total, expected):
    values = get_confident_values(
        extract_from_text(build_invoice_text(address, "03/04/2024", total, buyer=buyer))
    )

    assert (values["issue_date"], values["currency"]) == expected


@pytest.mark.parametrize(
    ("phone", "currency"),
    [("416-555-0142", "CAD"), ("814.555.0142", "USD"), ("800-555-0142", None)],
)
def test_area_code_resolves_dollar_sign(phone, currency):
    extraction = extract_from_text(build_invoice_text(phone, total="$9.00"))

    assert get_confident_values(extraction).get("currency") == currency
