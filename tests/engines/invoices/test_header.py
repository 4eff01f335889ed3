"""Selection of a document's number and dates among those of orders, deliveries and customers."""

from dataclasses import replace

import pytest

from pipeline.engines.invoices.extract import extract_invoice
from tests.engines.invoices.test_plain import validate_extraction
from tests.engines.invoices.text_pages import (
    build_pages,
    extract_from_text,
    get_confident_values,
    get_finding_keys,
)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("Kunden-Nr.: 1044\nRechnungs-Nr.: 2021/0457", "2021/0457"),
        ("Schlussrechnung SR 24-017", "SR 24-017"),
        ("Bill number      Q118 4D", "Q118 4D"),
        ("Numéro de la facture : FA 2024 / 017", "FA 2024 / 017"),
        ("Order No. 77\nInvoiceNo.A-118", "A-118"),
        ("Handelsrechnung (380) Nr. 5512 vom 15.11.2023", "5512"),
        ("Invoice no.      3/10/2023", "3/10/2023"),
        ("Factuur      Klant\n8841         5512", "8841"),
        ("^Credit note\nInvoice no. 4471\nCredit note no. 88", "88"),
    ],
)
def test_extracts_invoice_number(text, number):
    assert get_confident_values(extract_from_text(text))["invoice_number"] == number


@pytest.mark.parametrize(
    "text",
    [
        "^Invoice\nCustomer No. 1044",
        "^Rechnung\nLeasingnummer: 5512",
        "^Invoice\nNo. 12 Mill Street",
        "Invoice 2024",
        "Previous invoice no. 4470",
        "Invoice date 03.04.2024",
    ],
)
def test_unrelated_number_is_not_confident_invoice_number(text):
    assert "invoice_number" not in get_confident_values(extract_from_text(text))


def test_reports_competing_invoice_numbers():
    extraction = extract_from_text("Invoice no. 41\nInvoice no. 42")

    number = extraction.fields["invoice_number"]
    assert {number.value, *(item.value for item in number.alternatives)} == {"41", "42"}
    assert ("rival-values", "invoice_number") in get_finding_keys(validate_extraction(extraction))


@pytest.mark.parametrize("engine", ["text", "ocr"])
@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("Invoice no.     WX-2025-\n                00417", "WX-2025-00417"),
        ("Invoice no. WX/2025/\n            00417", "WX/2025/00417"),
        ("Rechnungsnummer     Datum\nRE-2025-00417       14.03.2025\n-12", "RE-2025-00417-12"),
        # The next line has its own label, or is a date, an amount or another value.
        ("Invoice no.     WX-2025-00417-12\nCustomer no.    5512", "WX-2025-00417-12"),
        ("Invoice no.\nWX-2025-00417-12\n2025-03-14", "WX-2025-00417-12"),
        ("Invoice no.     WX-2025-00417-12\n                -50.00", "WX-2025-00417-12"),
        ("Invoice no.     417\n                5512", "417"),
    ],
)
def test_joins_number_with_next_line_only_if_it_wraps(text, number, engine):
    assert get_confident_values(extract_from_text(text, engine=engine))["invoice_number"] == number


def test_offers_both_extents_of_number_that_may_wrap():
    extraction = extract_from_text("Invoice no.     WX20250041712\n                0033")

    number = extraction.fields["invoice_number"]
    assert number.confidence < 0.8
    assert {number.value, *(item.value for item in number.alternatives)} == {
        "WX20250041712",
        "WX202500417120033",
    }
    assert number.reasons == ("It may continue on the next line.",)


@pytest.mark.parametrize(
    "text",
    [
        "Invoice date    13 March\n                2024\nDue date        12 April 2024",
        "Invoice date: March 13,\n              2024\nDue date: April 12, 2024",
        "Rechnungsdatum\n13.\nMärz 2024",
        "Invoice date    13/03/\n                2024",
    ],
)
def test_reads_wrapped_date(text):
    assert get_confident_values(extract_from_text(text))["issue_date"] == "2024-03-13"


def test_does_not_join_date_with_distant_year():
    text = "Invoice date    13 March\n\n\n                2024"

    assert extract_from_text(text).get_value("issue_date") is None


@pytest.mark.parametrize(
    "text", ["13.03,2024", "1303/2024", "13703/2024", "13/03/20249:41:06", "20240313/091204"]
)
def test_repairs_damaged_date_only_on_scan(text):
    page_text = f"Green Pantry\nDate: {text}\nTotal    5.70"

    assert extract_from_text(page_text, "receipt", "ocr").get_value("issue_date") == "2024-03-13"
    assert extract_from_text(page_text, "receipt").get_value("issue_date") is None


@pytest.mark.parametrize(
    ("line", "number"),
    [
        ("INVOICE#012-000345", "012-000345"),
        ("INV0ICE#012-000345", "012-000345"),
        ("Receipt No:77120", "77120"),
        ("Table#12", None),
        ("Tel#0113-4960000", None),
    ],
)
def test_reads_labelled_receipt_number(line, number):
    (page,) = build_pages(f"Green Pantry\n{line}\n2024-03-13\nTotal    5.70", "ocr")
    words = tuple(word._replace(confidence=0.97) for word in page.words)

    extraction = extract_invoice([replace(page, words=words)], "receipt")

    assert extraction.get_value("invoice_number") == number


def test_extracts_purchase_order_number():
    assert (
        get_confident_values(extract_from_text("Our order 17\nYour order: PO-5531"))[
            "purchase_order"
        ]
        == "PO-5531"
    )


@pytest.mark.parametrize(
    "text",
    [
        "Lieferdatum 01.03.2024\nRechnungsdatum 13.03.2024",
        "Rechnungs- und Lieferdatum: 13.03.2024",
        "Commande n° 7 du 01/03/2024\nFacture n° 12 du 13/03/2024",
        "Period: 01/02/2024 - 29/02/2024\n\nLeeds, 13 March 2024",
        "Next billing date: April 13, 2024\nDate: March 13, 2024",
    ],
)
def test_selects_issue_date_among_other_dates(text):
    assert get_confident_values(extract_from_text(text))["issue_date"] == "2024-03-13"


@pytest.mark.parametrize("text", ["Delivery date 13/03/2024", "Due date 13/03/2024"])
def test_unrelated_date_is_not_confident_issue_date(text):
    assert "issue_date" not in get_confident_values(extract_from_text(text))


def test_preserves_due_date_before_issue_date():
    values = get_confident_values(
        extract_from_text("Invoice date 13 March 2024\nDue date 1 March 2024")
    )

    assert (values["issue_date"], values["due_date"]) == ("2024-03-13", "2024-03-01")


def test_parses_year_first_card_terminal_date():
    values = get_confident_values(
        extract_from_text("19 septembre 2023 15:56\nDATE/HEURE: 23/09/19 15:56", "receipt")
    )

    assert values["issue_date"] == "2023-09-19"
