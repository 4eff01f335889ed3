"""Parse amounts and dates entered by users.

Ambiguous input is rejected with both interpretations.
"""

import unicodedata
from datetime import date
from decimal import Decimal

from pipeline.domain.parsing.amounts import NumberMatch, find_numbers, format_number
from pipeline.domain.parsing.dates import find_dates
from pipeline.domain.parsing.normalization import normalize_digits
from shared.errors import RefusedError

_ASCII_PUNCTUATION = str.maketrans(
    "\N{MINUS SIGN}\N{ARABIC DECIMAL SEPARATOR}\N{ARABIC THOUSANDS SEPARATOR}", "-.'"
)


def normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def list_possible_amounts(text: str) -> list[Decimal]:
    number = _match_full_number(text)
    values = (
        {number.parse_value(separator) for separator in ".,"}
        if number and not number.is_percent
        else set()
    )
    return sorted(value for value in values if value is not None)


def list_possible_dates(text: str) -> list[date]:
    normalized = _normalize_numeric_text(text)
    full_matches = [
        match for match in find_dates(normalized) if match.end - match.start == len(normalized)
    ]
    return sorted(
        {day for match in full_matches for day in (match.day_first, match.month_first) if day}
    )


def parse_amount_input(text: str) -> Decimal:
    candidates = list_possible_amounts(text)
    if not candidates:
        raise RefusedError(f"“{text}” is not an amount. Type it like 1190.00.")
    if len(candidates) > 1:
        decimal_value, grouped_value = sorted(candidates, key=abs)
        raise RefusedError(
            f"The separator in “{text}” may indicate thousands or decimals. "
            f"Type {format_number(grouped_value)} or {decimal_value:.4f}."
        )
    return candidates[0]


def parse_rate_input(text: str) -> Decimal:
    number = _match_full_number(text)
    if (
        not number
        or number.currency_symbol
        or number.is_negative
        or sum(map(number.digits.count, ".,")) > 1
    ):
        raise RefusedError(f"“{text}” is not a rate. Type it like 7.5.")
    return number.rate_value


def parse_date_input(text: str) -> date:
    candidates = list_possible_dates(text)
    if not candidates:
        raise RefusedError(f"“{text}” is not a date. Type it like 2025-03-31.")
    if len(candidates) > 1:
        raise RefusedError(
            f"“{text}” may have the day or the month first. Type {candidates[0]} or "
            f"{candidates[1]}."
        )
    return candidates[0]


def _normalize_numeric_text(text: str) -> str:
    # Text copied from a right-to-left page contains invisible direction marks.
    visible_text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    return normalize_text(normalize_digits(visible_text).translate(_ASCII_PUNCTUATION))


def _match_full_number(text: str) -> NumberMatch | None:
    """Return the number that spans all of `text`, or None, so that the typo "l00.00" is not parsed
    as 0.00.
    """
    normalized = _normalize_numeric_text(text).removeprefix("+")
    return next(
        (
            number
            for number in find_numbers(normalized)
            if number.end - number.start == len(normalized)
        ),
        None,
    )
