from datetime import date

import pytest
from babel.dates import format_date
from babel.numbers import format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.fields import Field
from pipeline.domain.pages import Box, Page, Word
from pipeline.engines.einvoices.page_search import PageTextIndex
from tests.engines.einvoices.documents import FIELDS, build_cii, extract_xml, get_row_values

OTHER_IBAN = "NL91ABNA0417164300"
PAGE_TEXT = """\
Nordlicht Bürobedarf GmbH
Hafenweg 3, 24103 Kiel
USt-IdNr.: DE 811 111 113

Rechnung
Rechnungsnummer: NP-2025-0417
Rechnungsdatum: 2. Juni 2025
Fällig am: 02.07.2025

Beschreibung|Menge|Einzelpreis|Betrag
Folder|400|2,50|1.000,00

||Nettobetrag|1.000,00 €
||MwSt. 19 %|190,00 €
||Gesamtbetrag|1.190,00 €

IBAN: DE89 3704 0044 0532 0130 00"""
LOCALES = st.sampled_from(["en_US", "en_GB", "en_IN", "de_DE", "de_CH", "fr_FR", "es_ES", "nl_NL"])


def build_page(text, engine="text"):
    """Build a page from `text`, with one row per line and "|" between columns."""
    words = []
    for row, line in enumerate(text.split("\n")):
        for column, cell_text in enumerate(line.split("|")):
            left, top = 0.08 + 0.22 * column, 0.05 + 0.02 * row
            for word in cell_text.split():
                box = Box(left, top, left + 0.009 * len(word), top + 0.012)
                words.append(Word(word, box, 1.0, 4 * row + column))
                left = box.right + 0.005
    return Page(1, 595, 842, tuple(words), engine)


def find_mismatched_fields(xml, page_text=PAGE_TEXT):
    findings = extract_xml(xml, [build_page(page_text)]).findings
    assert {(finding.code, finding.kind) for finding in findings} <= {("print-differs", "business")}
    return {finding.field for finding in findings}


def test_located_values_have_text_page_and_box():
    page = build_page(PAGE_TEXT)
    extraction = extract_xml(build_cii(), [page])
    assert (get_row_values(extraction.fields), extraction.findings) == (FIELDS, ())
    total = extraction.fields["total_amount"]
    assert (total.page, total.origin) == (1, "xml")
    assert total.text.startswith("1.190,00")
    assert total.box.top == next(word.box.top for word in page.words if word.text == "1.190,00")
    assert extraction.tables["line_items"][0]["unit_price"].text == "2,50"
    assert extraction.fields["purchase_order"].box is None


@pytest.mark.parametrize(
    "overrides",
    [
        {"total_amount": "2190.00", "amount_due": "2190.00"},
        {"total_amount": "190.00", "amount_due": "190.00"},
        {"invoice_number": "NP-2025-0418"},
        {"invoice_number": "NP-2025-041"},
        {"issue_date": "2025-05-02"},
        {"due_date": "2025-06-12"},
        {"currency": "GBP"},
        {"iban": OTHER_IBAN},
        {"supplier_vat_number": "DE822222226"},
        {"net_amount": "1112.15", "tax_amount": "77.85"},
    ],
)
def test_mismatch_adds_business_finding_and_keeps_xml_value(overrides):
    assert find_mismatched_fields(build_cii(**overrides)) - {"amount_due"} == overrides.keys() - {
        "amount_due"
    }
    assert (
        get_row_values(extract_xml(build_cii(**overrides), [build_page(PAGE_TEXT)]).fields)
        == FIELDS | overrides
    )


def test_mismatch_message_contains_both_values():
    (finding,) = extract_xml(build_cii(iban=OTHER_IBAN), [build_page(PAGE_TEXT)]).findings
    assert OTHER_IBAN in finding.message
    assert FIELDS["iban"] in finding.message


def test_flags_different_supplier_but_not_brand_name():
    assert find_mismatched_fields(build_cii(supplier_name="Paperboat AG")) == set()
    other_supplier_xml = build_cii(supplier_name="Paperboat AG", supplier_vat_number="", iban="")
    assert find_mismatched_fields(other_supplier_xml) == {"supplier_name"}


def test_flags_credit_note_title_unless_self_billed():
    page_text = PAGE_TEXT.replace("Rechnung\n", "Gutschrift\n").replace("Rechnungs", "Gutschrifts")
    assert find_mismatched_fields(build_cii(), page_text) == {"credit_note"}
    assert find_mismatched_fields(build_cii(code="389"), page_text) == set()


def test_requires_total_and_number_on_page_in_unsupported_language():
    assert find_mismatched_fields(build_cii(), "Lasku NP-2025-0417\nYhteensä 1 190,00") == set()
    assert find_mismatched_fields(build_cii(), "Lasku 5120\nYhteensä 90,00") == {
        "invoice_number",
        "total_amount",
    }


@pytest.mark.parametrize(
    ("original_text", "replacement_text"),
    [
        ("NP-2025-0417", "NP 2025/417"),
        ("IBAN: DE89 3704 0044 0532 0130 00", ""),
        ("IBAN:", f"IBAN: {OTHER_IBAN}\nIBAN:"),
        ("IBAN:", "||Offener Saldo|310,00 €\n||Zu zahlen|1.500,00 €\nIBAN:"),
        ("Fällig am: 02.07.2025", "Zahlbar innerhalb von 14 Tagen"),
        ("||Nettobetrag|1.000,00 €\n||MwSt. 19 %|190,00 €", "inkl. MwSt."),
    ],
)
def test_consistent_page_has_no_findings(original_text, replacement_text):
    assert (
        find_mismatched_fields(build_cii(), PAGE_TEXT.replace(original_text, replacement_text))
        == set()
    )


def test_ignores_buyer_iban_for_direct_debit():
    account = f"<IBANID>{FIELDS['iban']}</IBANID>"
    debtor = f"<PayerPartyDebtorFinancialAccount>{account}</PayerPartyDebtorFinancialAccount>"
    assert (
        find_mismatched_fields(
            build_cii(iban=OTHER_IBAN, payment=f"<TypeCode>59</TypeCode>{debtor}")
        )
        == set()
    )
    assert find_mismatched_fields(build_cii(iban=OTHER_IBAN, payment=debtor)) == {"iban"}


def test_prefers_iban_present_on_page():
    account = f"<IBANID>{OTHER_IBAN}</IBANID>"
    first_account_xml = (
        f"<PayeePartyCreditorFinancialAccount>{account}</PayeePartyCreditorFinancialAccount>"
    )
    extraction = extract_xml(build_cii(payment=first_account_xml), [build_page(PAGE_TEXT)])
    assert (extraction.get_value("iban"), extraction.findings) == (FIELDS["iban"], ())


@pytest.mark.parametrize(
    "page", [build_page("Your invoice is attached."), build_page("l.l90,00", "ocr")]
)
def test_cover_sheet_or_low_quality_scan_adds_only_note(page):
    findings = extract_xml(build_cii(), [page]).findings
    assert [(finding.code, finding.kind) for finding in findings] == [("print-unchecked", "note")]


def can_locate_value(name, value, page_text):
    return bool(
        PageTextIndex([build_page(f"Ref {page_text} ok")]).locate_field(
            name, Field(str(value), "", 1.0)
        )
    )


@settings(derandomize=True, deadline=None)
@given(st.decimals("0.01", "99999999", places=2), LOCALES)
def test_locates_only_matching_amount_in_any_locale(amount, locale):
    page_text = format_decimal(amount, "#,##,##0.00" if locale == "en_IN" else "#,##0.00", locale)
    assert can_locate_value("total_amount", amount, page_text)
    assert not can_locate_value("total_amount", amount * 10, page_text)
    assert not can_locate_value("total_amount", amount + 1, page_text)


@settings(derandomize=True, deadline=None)
@given(
    st.dates(date(2000, 1, 1), date(2030, 1, 1)),
    st.sampled_from(["short", "medium", "long"]),
    LOCALES,
)
def test_locates_only_matching_date_in_any_locale(issue_date, style, locale):
    page_text = format_date(issue_date, style, locale)
    assert can_locate_value("issue_date", issue_date, page_text)
    assert not can_locate_value(
        "issue_date", issue_date.replace(year=issue_date.year + 40), page_text
    )
