from datetime import date

import pytest
from babel.dates import format_date
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.parsing.dates import parse_date

LOCALES = ["en_US", "en_GB", "en_IN", "en_CA", "de_DE", "de_AT", "de_CH", "fr_FR", "fr_CA"]
LOCALES += ["nl_NL", "nl_BE", "es_ES", "es_MX", "it_IT"]
dates, locales = st.dates(date(1970, 1, 1), date(2069, 12, 31)), st.sampled_from(LOCALES)
deterministic_settings = settings(derandomize=True, deadline=None, max_examples=400)


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-01", "2024/3/1", "2024-03-01T09:30:00", "2024-Mar-01", "01-Mar-24", "01MAR2024"),
        *("March 1st, 2024", "MARCH 1ST 2024", "March 1 , 2024", "1st of March 2024"),
        *("1. März 2024", "1. Maerz 2024", "1er mars 2024", "1 mrt. '24", "1 de marzo de 2024"),
        *("1° marzo 2024", "Datum:1 maart 2024"),
    ],
)
def test_parses_unambiguous_date_without_day_first(text):
    assert parse_date(text) == date(2024, 3, 1)


def test_only_ambiguous_date_requires_day_first():
    assert parse_date("03/04/2024") is None
    assert parse_date("03/04/2024", day_first=True) == date(2024, 4, 3)
    assert parse_date("03/04/2024", day_first=False) == date(2024, 3, 4)
    assert parse_date("04/04/2024") == date(2024, 4, 4)
    assert parse_date("04/26/24", day_first=True) == date(2024, 4, 26)


def test_two_digit_years_pivot_at_70():
    assert parse_date("31.12.69") == date(2069, 12, 31)
    assert parse_date("31.12.70") == date(1970, 12, 31)


def test_ignores_time_joined_to_date():
    assert parse_date("24/03/201812:30") == date(2018, 3, 24)


@pytest.mark.parametrize(
    "text",
    ["", "31.02.2024", "13/13/2024", "March 2024", "5 Stück 2024", "1.2.3.4", "1.1.24 - 2.1.24"],
)
def test_returns_none_unless_text_has_one_date(text):
    assert parse_date(text, day_first=True) is None


@deterministic_settings
@given(dates, locales, st.sampled_from(["short", "medium", "long", "full"]))
def test_date_round_trips_in_every_locale(day, locale, style):
    assert parse_date(format_date(day, style, locale=locale), locale != "en_US") == day


@deterministic_settings
@given(dates, locales)
def test_returns_correct_date_or_none_without_day_first(day, locale):
    assert parse_date(format_date(day, "short", locale=locale)) in (day, None)


@deterministic_settings
@given(st.text("0123456789./-: ,'marchTde", max_size=24))
def test_malformed_text_yields_only_input_year(text):
    day = parse_date(text, day_first=True)

    assert day is None or f"{day:%y}" in text
