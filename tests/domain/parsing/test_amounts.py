import re
from decimal import Decimal

import pytest
from babel import Locale
from babel.numbers import format_currency, format_decimal
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pipeline.domain.parsing.amounts import format_amount, parse_amount

LOCALES = ["en_US", "en_GB", "en_IN", "de_DE", "de_AT", "de_CH", "fr_FR", "fr_CA", "fr_CH"]
LOCALES += ["nl_NL", "nl_BE", "es_ES", "es_MX", "it_IT", "it_CH", "pt_BR", "pl_PL", "sv_SE"]
locales = st.sampled_from(LOCALES)
deterministic_settings = settings(derandomize=True, deadline=None, max_examples=300)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3 038,14", "3038.14"),
        ("3\u202f038,14\xa0€", "3038.14"),
        ("8'390.40", "8390.40"),
        ("CHF 8’390.–", "8390.00"),
        ("12,00,000.00", "1200000.00"),
        ("Rs. 1,500/-", "1500.00"),
        ("12.100,-", "12100.00"),
        ("1.250.000", "1250000.00"),
        ("(76.50)", "-76.50"),
        ("($76.50)", "-76.50"),
        ("€ -9,32", "-9.32"),
        ("- 9,32 €", "-9.32"),
        ("11.60-", "-11.60"),
        ("40.00 CR", "-40.00"),
        ("0,025", "0.025"),
        (".50", "0.50"),
        ("RM8.60", "8.60"),
        ("١٢٣.٤٥", "123.45"),
    ],
)
def test_parses_unambiguous_amount_without_decimal_separator(text, value):
    assert format_amount(parse_amount(text)) == value


def test_ambiguous_amount_requires_decimal_separator():
    assert parse_amount("1,250") is None
    assert parse_amount("1,250", ".") == 1250
    assert parse_amount("1,250", ",") == Decimal("1.25")


@pytest.mark.parametrize(
    "text", ["", "€", "twelve", "12.50 and 3.00", "1,2,3", "1.23.456", "9" * 99]
)
def test_returns_none_unless_text_has_one_amount(text):
    assert parse_amount(text, ".") is None


@deterministic_settings
@given(
    st.decimals(-99_999_999, 99_999_999, places=2),
    locales,
    st.sampled_from(["EUR", "USD", "GBP", "CHF", "INR"]),
    st.sampled_from(["standard", "accounting"]),
)
def test_currency_amount_round_trips_in_every_locale(amount, locale, currency, style):
    assert (
        parse_amount(format_currency(amount, currency, locale=locale, format_type=style)) == amount
    )


@deterministic_settings
@given(st.decimals(0, 99_999_999, places=3), locales)
def test_number_round_trips_with_decimal_separator(number, locale):
    separator = Locale.parse(locale).number_symbols["latn"]["decimal"]

    assert parse_amount(format_decimal(number, locale=locale), separator) == number


@deterministic_settings
@given(st.text("0123456789.,' -()€$%/=CR", max_size=30), st.sampled_from([".", ",", None]))
@example("1190", None)
@example("(76) €", ",")
@example("$ 42 CR", ".")
def test_malformed_text_yields_only_input_digits(text, separator):
    amount = parse_amount(text, separator)

    # An undamaged integer must be parsed, whatever sign or currency symbol surrounds it.
    if match := re.fullmatch(r"[ ($€-]*([1-9]\d{0,8})[ )$€CR]*", text):
        assert amount is not None
        assert abs(amount) == int(match[1])
    if amount:
        assert "".join(map(str, amount.as_tuple().digits)) in "".join(filter(str.isdigit, text))
