"""Extraction ignores unrelated dates, numbers, amounts and names near the expected values."""

import pytest

from tests.engines.invoices.test_plain import validate_extraction
from tests.engines.invoices.text_pages import (
    extract_from_text,
    get_confident_values,
    get_finding_keys,
)

HEADER = "Wexmoor Ltd\n14 Kiln Road, Leeds LS2 7EY\n^INVOICE\nBill to: Brandl GmbH\n"
DATED_HEADER = f"{HEADER}Invoice No: B3\nDate: 2025-03-14\n"
TOTALS = "Net: EUR 100.00\nVAT 19%: EUR 19.00\nTotal: EUR 119.00\n"
MERCHANT_HEADER = "Green Pantry\n3 Quay Street\nPoole BH15 1HJ\n"
RECEIPT_ITEMS = "Bread      £4.00\nCheese     £6.00\nTotal      £10.00\n"


def test_dotted_time_is_not_parsed_as_date():
    extraction = extract_from_text(
        f"{MERCHANT_HEADER}17/01/2018 8.08.53\n{RECEIPT_ITEMS}", "receipt", "ocr"
    )

    assert (get_confident_values(extraction).get("issue_date"), get_finding_keys(extraction)) == (
        "2018-01-17",
        set(),
    )


def test_sort_code_is_not_parsed_as_date():
    extraction = extract_from_text(f"{HEADER}Invoice No: B3\n{TOTALS}Sort code: 20-11-24")

    assert extraction.get_value("issue_date") is None


def test_order_date_is_not_confident_issue_date():
    text = f"{HEADER}Invoice No: B3\nOrder No      Date\n4471          2025-03-02\n{TOTALS}"

    assert "issue_date" not in get_confident_values(extract_from_text(text))


def test_date_with_unknown_label_has_low_confidence():
    assert "issue_date" not in get_confident_values(
        extract_from_text(f"{HEADER}Invoice No: B3\nHarvested:   2025-03-02\n{TOTALS}")
    )


def test_selects_full_payment_deadline_as_due_date():
    terms = "Zahlbar bis 21.03.2025 mit 2% Skonto\nbis 13.04.2025 ohne Abzug"

    assert (
        get_confident_values(extract_from_text(f"{DATED_HEADER}{TOTALS}{terms}")).get("due_date")
        == "2025-04-13"
    )


def test_scanned_year_split_by_space_has_low_confidence():
    extraction = extract_from_text(
        f"{MERCHANT_HEADER}Date: 17/01/20 18\n{RECEIPT_ITEMS}", "receipt", "ocr"
    )

    assert "issue_date" not in get_confident_values(extraction)


def test_reports_ambiguous_short_date_in_year_first_country():
    text = "Lotus Trading Co Ltd\n8 Harbour Road, Taipei, Taiwan\nDate: 18/09/25\nTotal  NT$ 420.00"

    assert ("ambiguous-date", "issue_date") in get_finding_keys(extract_from_text(text, "receipt"))


def test_ignores_number_and_date_of_deducted_invoice():
    deduction_text = "Less invoice No. A1 dated 2025-01-10      EUR -50.00\nAmount due: EUR 69.00"

    values = get_confident_values(extract_from_text(f"{DATED_HEADER}{TOTALS}{deduction_text}"))

    assert (values.get("invoice_number"), values.get("issue_date")) == ("B3", "2025-03-14")


@pytest.mark.parametrize("label", ["Total miles", "Sum insured", "Contract total"])
def test_ignores_unrelated_total(label):
    extraction = extract_from_text(f"{DATED_HEADER}{label}      9,000.50\nAmount      £300.00")

    assert extraction.get_value("total_amount") == "300.00"


def test_dash_after_label_colon_is_not_minus_sign():
    values = get_confident_values(extract_from_text(f"{DATED_HEADER}Total:-300.00 GBP"))

    assert (values.get("total_amount"), values.get("credit_note")) == ("300.00", "false")


@pytest.mark.parametrize("label", ["Total credit", "Total to be refunded"])
def test_refund_total_lowers_credit_note_confidence(label):
    assert "credit_note" not in get_confident_values(
        extract_from_text(f"{DATED_HEADER}{label}      £300.00")
    )


def test_ignores_suggested_tip_totals():
    tips = "Suggested tip\n15%  Total £11.50\n20%  Total £12.00"

    assert (
        get_confident_values(
            extract_from_text(f"{MERCHANT_HEADER}14/03/2025\n{RECEIPT_ITEMS}{tips}", "receipt")
        ).get("total_amount")
        == "10.00"
    )


def test_total_equal_to_tax_base_has_low_confidence():
    extraction = extract_from_text(f"{DATED_HEADER}VAT 19%: EUR 19.00\nTotal: EUR 100.00")

    assert "total_amount" not in get_confident_values(extraction)


def test_extracts_tax_with_trailing_label():
    extraction = extract_from_text(f"{DATED_HEADER}Total: EUR 119.00\nIncludes 19.00 VAT")

    assert (
        get_confident_values(extraction).get("total_amount"),
        extraction.get_value("tax_amount"),
    ) == ("119.00", "19.00")


def test_uses_net_amount_as_total_of_untaxed_invoice():
    extraction = extract_from_text(f"{DATED_HEADER}Net amount: EUR 100.00\nReverse charge")

    assert get_confident_values(extraction).get("total_amount") == "100.00"


def test_credit_note_column_heading_is_not_title():
    table = "Description      Quantity      Credit note\nPaper            2\n"

    assert (
        get_confident_values(extract_from_text(f"{DATED_HEADER}{table}{TOTALS}")).get("credit_note")
        == "false"
    )


def test_detects_credit_note_from_refund_headline():
    extraction = extract_from_text(f"Wexmoor Ltd\n^REFUND\nNo: B3\nDate: 2025-03-14\n{TOTALS}")

    assert extraction.get_value("credit_note") == "true"


def test_parcel_sender_is_not_supplier():
    parcel = "Parcel 1      EUR 100.00\nSender: Pellin Looms Ltd\n"

    assert (
        get_confident_values(extract_from_text(f"{DATED_HEADER}{parcel}{TOTALS}")).get(
            "supplier_name"
        )
        == "Wexmoor Ltd"
    )


def test_selects_company_below_person_name_as_buyer():
    text = DATED_HEADER.replace(
        "Bill to: Brandl GmbH", "Bill to:\nSarah Okafor\nRed Kite\n9 Mill Lane"
    )

    assert extract_from_text(text + TOTALS).get_value("buyer_name") == "Red Kite"


def test_leading_dr_is_not_street_term():
    text = f"Dr Okafor\n3 Quay Street\nPoole BH15 1HJ\n14/03/2025\n{RECEIPT_ITEMS}"

    assert (
        get_confident_values(extract_from_text(text, "receipt")).get("supplier_name") == "Dr Okafor"
    )


@pytest.mark.parametrize(
    "name", ["& Sons Ltd", "Trading Company Ltd", "Wex!moor Ltd", "North) Ltd"]
)
def test_name_fragment_has_low_confidence(name):
    text = MERCHANT_HEADER.replace("Green Pantry", name) + f"14/03/2025\n{RECEIPT_ITEMS}"

    assert "supplier_name" not in get_confident_values(extract_from_text(text, "receipt", "ocr"))


@pytest.mark.parametrize("line", ["Dine In", "Kundenbeleg", "Fresh every day"])
def test_boilerplate_or_slogan_is_not_confident_merchant(line):
    text = MERCHANT_HEADER.replace("Green Pantry", line) + f"14/03/2025\n{RECEIPT_ITEMS}"

    assert "supplier_name" not in get_confident_values(extract_from_text(text, "receipt", "ocr"))


def test_skips_boilerplate_above_merchant_name():
    extraction = extract_from_text(
        f"Take Away\n{MERCHANT_HEADER}14/03/2025\n{RECEIPT_ITEMS}", "receipt", "ocr"
    )

    assert get_confident_values(extraction).get("supplier_name") == "Green Pantry"


@pytest.mark.parametrize("line", ["Best before 30/03/2025", "Ver 2.10.15"])
def test_unrelated_receipt_date_has_low_confidence(line):
    assert "issue_date" not in get_confident_values(
        extract_from_text(f"{MERCHANT_HEADER}{RECEIPT_ITEMS}{line}", "receipt", "ocr")
    )


def test_joins_merchant_name_across_two_large_lines():
    text = (
        MERCHANT_HEADER.replace("Green Pantry", "^Green Heron\n^Pharmacy")
        + f"14/03/2025\n{RECEIPT_ITEMS}"
    )

    assert (
        extract_from_text(text, "receipt", "ocr").get_value("supplier_name")
        == "Green Heron Pharmacy"
    )


@pytest.mark.parametrize(
    ("numbers", "code"),
    [("48213\nReceipt No: 90577", "rival-values"), ("48213-7 2", "doubtful-field")],
)
def test_competing_or_garbled_receipt_number_requires_review(numbers, code):
    text = f"{MERCHANT_HEADER}14/03/2025\nReceipt No: {numbers}\n{RECEIPT_ITEMS}"

    findings = validate_extraction(extract_from_text(text, "receipt", "ocr"), "receipt").findings

    assert (code, "reading", "invoice_number") in [
        (finding.code, finding.kind, finding.field) for finding in findings
    ]


@pytest.mark.parametrize("name", ["Thai Restaurant", "STORE # SA"])
def test_generic_name_or_branch_code_is_not_confident_merchant(name):
    text = MERCHANT_HEADER.replace("Green Pantry", name) + f"14/03/2025\n{RECEIPT_ITEMS}"

    assert "supplier_name" not in get_confident_values(extract_from_text(text, "receipt", "ocr"))


def test_payment_below_unexplained_larger_amount_is_not_confident_total():
    text = f"{MERCHANT_HEADER}14/03/2025\nSubtotal   108.00\nTotal   168.00\nVisa   108.00"

    values = get_confident_values(extract_from_text(text, "receipt", "ocr"))

    assert values.get("total_amount") != "108.00"


def test_ambiguous_receipt_currency_adds_note():
    extraction = extract_from_text(
        "Receipt\nMerchant: Green Pantry\nDate: 2025-03-14\nTotal: $12.40", "receipt"
    )

    (finding,) = validate_extraction(extraction, "receipt").findings

    assert (finding.code, finding.kind, finding.field) == ("doubtful-detail", "note", "currency")
