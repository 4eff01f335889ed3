"""Irregularly formatted values are either parsed completely or given low confidence."""

import pytest

from tests.engines.invoices.text_pages import extract_from_text, get_confident_values

pytestmark = pytest.mark.parametrize("engine", ["text", "ocr"])


def extract_confident_values(engine, number="B3", date="2025-03-14", total="£150.00"):
    header = "Wexmoor Ltd\n14 Kiln Road, Leeds LS2 7EY\n^INVOICE\n"
    return get_confident_values(
        extract_from_text(
            f"{header}Invoice No: {number}\nDate: {date}\nTotal: {total}", engine=engine
        )
    )


@pytest.mark.parametrize(
    ("source_text", "value"),
    [
        ("EUR 36, 663.89", "36663.89"),
        ("EUR 36. 663,89", "36663.89"),
        ("EUR 36 ,663. 89", "36663.89"),
        ("EUR 1, 236, 663. 89", "1236663.89"),
        ("INR 12, 36, 663.89", "1236663.89"),
        ("CHF 1' 500.00", "1500.00"),
        ("CHF 1´500.00", "1500.00"),
        ("CHF 1‘500.00", "1500.00"),
        ("EUR 1. 500,-", "1500.00"),
        ("EUR 1, 500.00.", "1500.00"),
        ("1, 250, 000 JPY", "1250000.00"),
        ("1250€50", "1250.50"),
        ("£1250·50", "1250.50"),
        ("£１，２５０．５０", "1250.50"),
        ("£150.00 incl. VAT", "150.00"),
    ],
)
def test_parses_complete_amount(engine, source_text, value):
    assert extract_confident_values(engine, total=source_text).get("total_amount") == value


@pytest.mark.parametrize(
    "source_text",
    [
        "£12-50",
        "£125:50",
        "£1250..50",
        "£1,,250.50",
        "1 250 € 50",
        "£ 1 2 5 . 5 0",
        "£l,250.50",
        "£1,O50.50",
        "£1.2k",
        "£1.5 million",
        "£150 + VAT",
        "150,00 € zzgl. MwSt.",
    ],
)
def test_partial_amount_has_low_confidence(engine, source_text):
    assert "total_amount" not in extract_confident_values(engine, total=source_text)


@pytest.mark.parametrize(
    "source_text",
    ["14 th March 2025", "the 14th day of March 2025", "14\\03\\2025", "2025年3月14日"],
)
def test_parses_complete_date(engine, source_text):
    assert extract_confident_values(engine, date=source_text).get("issue_date") == "2025-03-14"


@pytest.mark.parametrize("source_text", ["1 4/03/2025", "l4/03/2025", "14/03/20 25"])
def test_partial_date_has_low_confidence(engine, source_text):
    assert "issue_date" not in extract_confident_values(engine, date=source_text)


@pytest.mark.parametrize(
    "source_text", ["1,024", "123(A)", "123 bis", "123 - A", "INV -001", "WX/INV/ 2025 /17"]
)
def test_parses_complete_invoice_number(engine, source_text):
    assert extract_confident_values(engine, number=source_text).get("invoice_number") == source_text


@pytest.mark.parametrize("source_text", ["1 of 3", "[0000]"])
def test_count_or_placeholder_is_not_confident_invoice_number(engine, source_text):
    assert "invoice_number" not in extract_confident_values(engine, number=source_text)


@pytest.mark.parametrize(
    ("source_text", "code"),
    [("300.00 usd", "USD"), ("Chf 300.00", "CHF"), ("E£300.00", "EGP"), ("$300.00 CDN", "CAD")],
)
def test_printed_currency_overrides_country(engine, source_text, code):
    assert extract_confident_values(engine, total=source_text).get("currency") == code


@pytest.mark.parametrize("source_text", ["£300-", "three hundred pounds (£300.00)"])
def test_punctuation_does_not_imply_credit_note(engine, source_text):
    assert extract_confident_values(engine, total=source_text).get("credit_note") != "true"
