import pytest

from pipeline.domain.validation.arithmetic import run_arithmetic_checks
from pipeline.domain.validation.typed_values import TypedValues
from tests.engines.invoices.text_pages import (
    extract_from_text,
    get_confident_values,
    get_finding_keys,
    get_table_values,
)


def extract_confident_amounts(text, document_type="invoice"):
    values = get_confident_values(extract_from_text(text, document_type))
    return {name.removesuffix("_amount"): values[name] for name in values if "amount" in name}


def test_preserves_inconsistent_printed_totals():
    text = "Net total    100.00\nVAT 20%       20.00\nTotal        130.00"

    assert extract_confident_amounts(text) == {"net": "100.00", "tax": "20.00", "total": "130.00"}


def test_unknown_amount_lowers_net_and_tax_confidence():
    text = "Net total    100.00\nZorbage       10.00\nVAT 20%       20.00\nTotal        130.00"

    assert extract_confident_amounts(text) == {"total": "130.00"}


def test_derives_unprinted_total_before_deposit():
    extraction = extract_from_text(
        "Subtotal     100.00\nVAT 20%       20.00\nDeposit      -50.00\nTo pay        70.00"
    )

    assert get_confident_values(extraction)["total_amount"] == "120.00"
    assert extraction.fields["total_amount"].origin == "derived"
    assert (extraction.get_value("prepaid_amount"), extraction.get_value("amount_due")) == (
        "50.00",
        "70.00",
    )


@pytest.mark.parametrize(
    "text",
    [
        "Previous balance    40.00\nAmount due         126.40",
        "Total       100.00\nVAT 20%      20.00",
        "Total         6.83\nRounding      0.02",
        "Subtotal     80.00",
        "Total        80.00\nContinued on next page",
        "Carried forward     80.00",
    ],
)
def test_uncertain_total_has_low_confidence(text):
    assert "total" not in extract_confident_amounts(text)


def test_competing_totals_have_low_confidence():
    extraction = extract_from_text("Total      €120.00\n\nTotal      €135.00")

    assert extraction.get_value("total_amount") in ("120.00", "135.00")
    assert "total_amount" not in get_confident_values(extraction)


def test_derives_net_amount_from_included_tax():
    text = "Gesamtbetrag             119,00 €\nenthaltene MwSt. 19%      19,00 €"

    assert extract_confident_amounts(text) == {"net": "100.00", "tax": "19.00", "total": "119.00"}


def test_identifies_unlabelled_total_from_change():
    text = (
        "Total      60.31\nRounding   -0.01\n           60.30\nCash       70.30\nChange     10.00"
    )

    assert extract_confident_amounts(text, "receipt")["total"] == "60.30"


def test_cash_tendered_is_not_total():
    text = "Total       7.50\nTotal paid 10.00\nChange      2.50"

    assert extract_confident_amounts(text, "receipt") == {"total": "7.50"}


@pytest.mark.parametrize("total", ["-120.00", "(120.00)", "120.00-"])
def test_negative_total_yields_credit_note_with_positive_amounts(total):
    values = get_confident_values(
        extract_from_text(
            f"^Invoice\nNet total   -100.00\nVAT 20%      -20.00\nTotal       {total}"
        )
    )

    assert (values["credit_note"], values["total_amount"], values["net_amount"]) == (
        "true",
        "120.00",
        "100.00",
    )


def test_credit_line_does_not_imply_credit_note():
    text = "^Invoice\nTotal             120.00\nCredit note       -20.00\nBalance due       100.00"

    assert get_confident_values(extract_from_text(text))["credit_note"] == "false"


def test_correction_with_positive_total_is_ambiguous():
    assert "credit_note" not in get_confident_values(
        extract_from_text("^Rechnungskorrektur\nGesamtbetrag    119,00 €")
    )


def test_extracts_taxes_by_rate():
    extraction = extract_from_text(
        """
        Taux      Base HT      Montant TVA
        5,5        200,00            11,00
        20         100,00            20,00

        Total HT      300,00
        Total TVA      31,00
        Total TTC     331,00
        """
    )

    assert get_table_values(extraction, "taxes") == [
        {"rate": "5.5", "net_amount": "200.00", "tax_amount": "11.00"},
        {"rate": "20", "net_amount": "100.00", "tax_amount": "20.00"},
    ]


def test_field_retains_text_page_and_box():
    total = extract_from_text("^Rechnung\n===\nGesamtbetrag    1.190,00 €").fields["total_amount"]

    assert (total.value, total.text, total.page) == ("1190.00", "1.190,00 €", 2)
    assert (total.box.left, total.box.right) == pytest.approx((0.184, 0.274))


@pytest.mark.parametrize(
    "template", ["£{} cr", "£{} Cr.", "£{}CR", "£{} (cr)", "CR £{}", "£{}    Cr"]
)
def test_credit_marker_yields_credit_note(template):
    net, tax, total = map(template.format, ("100.00", "20.00", "120.00"))

    values = get_confident_values(
        extract_from_text(f"^Invoice\nSubtotal    {net}\nVAT 20%     {tax}\nTotal       {total}")
    )

    assert (values["credit_note"], values["total_amount"]) == ("true", "120.00")


@pytest.mark.parametrize(
    "text",
    [
        "Total       £120.00\nPayment received     £20.00 cr\nBalance due     £100.00",
        "Total       £120.00 credit card",
        "Total       £120.00 CR-20417",
        "Total       £120.00 CR No. 20417",
    ],
)
def test_unrelated_credit_marker_does_not_yield_credit_note(text):
    values = get_confident_values(extract_from_text(f"^Invoice\n{text}"))

    assert (values["credit_note"], values["total_amount"]) == ("false", "120.00")


@pytest.mark.parametrize(
    ("symbol", "separator", "currency", "total"),
    [
        ("Rp", ".", "IDR", "12750.00"),
        ("Rp", ",", "IDR", "12750.00"),
        ("₩", ",", "KRW", "12750.00"),
        ("CLP", ".", "CLP", "12750.00"),
        ("KD", ".", "KWD", "12.75"),
        ("OMR", ".", "OMR", "12.75"),
        ("DT", ",", "TND", "12.75"),
    ],
)
def test_currency_determines_number_of_decimals(symbol, separator, currency, total):
    text = f"""
        Soup          4.500
        Noodles       8.250
        TOTAL     {symbol} 12.750
        CASH      {symbol} 20.000
        CHANGE    {symbol} 7.250
        """
    extraction = extract_from_text(text.replace(".", separator), "receipt")

    values = get_confident_values(extraction)
    assert (values["currency"], values["total_amount"]) == (currency, total)
    assert get_finding_keys(extraction) == set()


@pytest.mark.parametrize(
    ("text", "rates"),
    [
        ("Total     £120.00\nincludes VAT     £20.00" + "\nNote" * 4 + "\nRate 20%", ["20"]),
        (
            "Prices plus 20%" + "\nNote" * 14 + "\nNet   100.00\nVAT    20.00\nTotal   120.00",
            ["20"],
        ),
        ("Deposit of 50% on order\nNet   100.00\nVAT    20.00\nTotal   120.00", []),
    ],
)
def test_builds_tax_row_from_single_matching_rate(text, rates):
    assert get_table_values(extract_from_text(text), "taxes") == [
        {"rate": rate, "net_amount": "100.00", "tax_amount": "20.00"} for rate in rates
    ]


def validate_amounts(text, document_type="invoice"):
    """Return the amount fields of `text`, and the codes of the arithmetic checks that fail."""
    extraction = extract_from_text(text, document_type)
    checks = run_arithmetic_checks(document_type, TypedValues(extraction, 0.8))
    amounts = {
        name.removesuffix("_amount"): field.value
        for name, field in extraction.fields.items()
        if name.endswith("_amount")
    }
    assert "total_amount" in get_confident_values(extraction)
    return amounts, [check.code for check in checks if not check.is_satisfied]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Gross total    900.00\nCommission     90.00\nNet amount due    810.00",
            {"total": "810.00", "discount": "90.00"},
        ),
        (
            "Gross amount   900.00\nLess venue share     90.00\nNet total    810.00",
            {"total": "810.00", "discount": "90.00"},
        ),
        (
            "Subtotal    900.00\nBrokerage    100.00\nVAT 20%    200.00\nTotal    1,200.00",
            {"total": "1200.00", "net": "1000.00", "tax": "200.00", "surcharge": "100.00"},
        ),
        (
            "Subtotal    900.00\nVAT 20%    180.00\nLevy    9.00\nTotal    1,089.00",
            {"total": "1089.00", "net": "900.00", "tax": "180.00", "surcharge": "9.00"},
        ),
        (
            "Subtotal    900.00\nVAT 20%    180.00\nZorbage    9.00\nTotal    1,089.00",
            {"total": "1089.00", "net": "900.00", "tax": "180.00", "surcharge": "9.00"},
        ),
        (
            "Subtotal    30.00\nTip    5.00\nTax    2.40\nTotal    37.40",
            {"total": "37.40", "net": "30.00", "tax": "2.40", "surcharge": "5.00"},
        ),
        (
            "Subtotal    900.00\nVAT 20%    180.00\nRetention    45.00\nTotal    1,035.00",
            {"total": "1035.00", "net": "900.00", "tax": "180.00", "withholding": "45.00"},
        ),
    ],
)
def test_deductions_and_charges_reconcile_total(text, expected):
    assert validate_amounts(text) == (expected, [])


def test_unknown_deduction_before_amount_due_does_not_change_total():
    text = "Net    900.00\nVAT 20%    180.00\nTotal    1,080.00\nZorbage    80.00\nDue    1,000.00"

    assert extract_from_text(text).get_value("total_amount") == "1080.00"


def test_joins_cents_that_ocr_detached_from_total():
    text = "Subtotal    $20.00\nTax    $1.65\nTOTAL    $21  65"

    assert (
        get_confident_values(extract_from_text(text, "receipt", "ocr"))["total_amount"] == "21.65"
    )


def test_charge_after_net_amount_due_is_part_of_total():
    text = "Gross total  800.00\nCommission  80.00\nNet amount due  720.00\n"
    text += "City 5%  36.00\nDue  756.00"

    assert extract_confident_amounts(text)["total"] == "756.00"


def test_repairs_indian_digit_grouping_and_rupee_sign_on_scan():
    text = "Pune, India\nTotal    ¥12.34,567.00"

    values = get_confident_values(extract_from_text(text, engine="ocr"))

    assert (values["currency"], values["total_amount"]) == ("INR", "1234567.00")


def test_tax_with_unknown_label_is_identified_by_rate_and_remainder():
    text = "Total  34.50\nNet  30.00\nFood  10.70\nVAT 19%  3.80\nZorb 7%  0.70\nCard  34.50"

    extraction = extract_from_text(text, "receipt")

    assert [extraction.get_value(name) for name in ("net_amount", "tax_amount")] == [
        "30.00",
        "4.50",
    ]


def test_currency_in_total_label_confirms_three_decimals():
    text = "Tea    0.250\nWrap    3.500\nTotal KWD    3.750"

    assert extract_confident_amounts(text, "receipt") == {"total": "3.75"}


@pytest.mark.parametrize(
    "summary",
    [
        "A 20%    10.00    2.00\nB 10%    30.00    3.00",
        "20    2.00    12.00\n10    3.00    33.00",
        "A: 20% Zorb 12.00 = 2.00\nB: 10% Zorb 33.00 = 3.00",
        "10.00    20.00    2.00\n30.00    10.00    3.00",
    ],
    ids=["net and tax", "tax and gross", "sentences", "rates with decimals"],
)
def test_reads_tax_summary_without_known_headings(summary):
    amounts = extract_confident_amounts(f"Total      45.00\nCash       45.00\n{summary}", "receipt")

    assert amounts == {"net": "40.00", "tax": "5.00", "total": "45.00"}


def test_tax_summary_includes_untaxed_row_and_precedes_rounding():
    text = """
        Total incl. GST      31.22
        Rounding             -0.02
        Total                31.20
        S    6%     20.00     1.20
        Z    0%     10.02     0.00
        """

    amounts = extract_confident_amounts(text, "receipt")

    assert (amounts["net"], amounts["tax"], amounts["total"]) == ("30.02", "1.20", "31.20")


def test_ignores_tax_summary_that_does_not_sum_to_total():
    text = "Total      45.00\nCash       45.00\nA 20%    10.00    2.00\nB 10%    20.00    2.00"

    assert extract_confident_amounts(text, "receipt") == {"total": "45.00"}


def test_ignores_totals_with_suggested_tips_that_have_no_heading():
    text = """
        Subtotal      50.00
        Tax            4.00
        Total         54.00
        18%: (Tip 9.00 Total 63.00)
        20%: (Tip 10.00 Total 64.00)
        """

    assert extract_confident_amounts(text, "receipt")["total"] == "54.00"
