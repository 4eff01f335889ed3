from contextlib import suppress
from decimal import Decimal

import pytest
from babel.numbers import format_currency
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.web.value_parser import parse_invoice_value
from shared.errors import RefusedError


@pytest.mark.parametrize(
    ("name", "user_input", "value"),
    [
        ("total_amount", "1190", "1190.00"),
        ("total_amount", "1.190,5", "1190.50"),
        ("total_amount", "EUR 1,190.00", "1190.00"),
        ("total_amount", "1'190.–", "1190.00"),
        ("total_amount", "\u200f١٬١٩٠٫٥٠", "1190.50"),
        ("total_amount", "1,250,000", "1250000.00"),
        ("amount", "−12,50", "-12.50"),
        ("unit_price", "1.2500", "1.25"),
        ("unit_price", "0.125", "0.125"),
        ("quantity", "2,5", "2.5"),
        ("tax_rate", "7,7 %", "7.7"),
        ("issue_date", "2026-04-03", "2026-04-03"),
        ("issue_date", "31.03.26", "2026-03-31"),
        ("issue_date", "3. März 2026", "2026-03-03"),
        ("currency", "€", "EUR"),
        ("currency", "chf", "CHF"),
        ("credit_note", "Yes", "true"),
        ("iban", "gb33 mlrm 0000", "GB33MLRM0000"),
        ("invoice_number", "0042/b", "0042/b"),
    ],
)
def test_input_is_normalized_like_extracted_value(name, user_input, value):
    assert parse_invoice_value(name, user_input) == value


@pytest.mark.parametrize(
    ("name", "user_input", "expected_message"),
    [
        ("total_amount", "1,250", "thousands or decimals. Type 1250 or 1.2500"),
        ("total_amount", "l00.00", "is not an amount"),
        ("total_amount", "12 or so", "is not an amount"),
        ("total_amount", "20%", "is not an amount"),
        ("total_amount", "-300", "credit note"),
        ("issue_date", "3/4/2026", "day or the month first. Type 2026-03-04 or 2026-04-03"),
        ("issue_date", "2026-02-30", "is not a date"),
        ("tax_rate", "1.2.3", "is not a rate"),
        ("currency", "$", "may be USD or CAD"),
        ("currency", "EUO", "is not a currency"),
    ],
)
def test_rejects_ambiguous_or_invalid_input_with_reason(name, user_input, expected_message):
    with pytest.raises(RefusedError, match=expected_message):
        parse_invoice_value(name, user_input)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**11), st.sampled_from(["en_GB", "de_DE", "fr_FR", "pt_BR", "en_IN"]))
def test_parses_amounts_in_each_locale_format(cents, locale):
    amount = Decimal(cents) / 100
    user_input = format_currency(amount, "EUR", locale=locale)
    assert parse_invoice_value("total_amount", user_input) == f"{amount:.2f}"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(["amount", "rate", "quantity", "due_date"]),
    st.text("019.,-/ '%€(²٣e", min_size=1),
)
def test_accepted_values_are_well_formed(name, user_input):
    with suppress(RefusedError):
        value = parse_invoice_value(name, user_input)
        assert set(value) <= set("0123456789.-") and value[-1].isdigit()
