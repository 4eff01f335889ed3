"""Search page text for a known value in any of its formats."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import accumulate

from pipeline.domain.fields import Field
from pipeline.domain.pages import Page, compute_bounding_box
from pipeline.domain.parsing.dates import parse_date
from pipeline.domain.parsing.normalization import fold_text
from pipeline.domain.validation.typed_values import is_amount_field

_SEPARATOR = r"[\W_]{0,3}"
_GROUP_SEPARATOR = r"[.,'’ ]?"
# Digit counts from the decimal point: thousands, and Indian lakhs and crores.
_GROUP_BOUNDARIES = (3, 5, 6, 7, 9, 12)
_ANY_AMOUNT = re.compile(r"\d[.,]\d\d(?![.,]?\d)")
_ALPHANUMERIC_RUN = re.compile(r"\d+|[^\W\d_]+")
_MAX_VALUE_LENGTH = 200


class PageTextIndex:
    """The normalized text of all pages, with offsets that map a match to its words."""

    def __init__(self, pages: Sequence[Page]) -> None:
        self._words = []
        fragments = []
        for page in pages:
            for line in page.lines:
                self._words += [(page.number, word) for word in line]
                fragments += [fold_text(word.text) + (" ", "\n")[word is line[-1]] for word in line]
        self._word_offsets = [0, *accumulate(map(len, fragments))]
        self._text = "".join(fragments)

    @property
    def has_amounts(self) -> bool:
        return bool(_ANY_AMOUNT.search(self._text))

    def has_text(self, text: str) -> bool:
        return bool(self._find_matches("text", text))

    def locate_field(self, name: str, xml_field: Field) -> Field | None:
        """Return `xml_field` with the text, page and box of its match, or None if there is
        none.
        """
        matches = self._find_matches(name, xml_field.value)
        if not matches:
            return None
        # Use the last match for money: totals follow line items that may have the same amount.
        match = matches[-1 if is_amount_field(name) else 0]
        first_index = bisect_right(self._word_offsets, match.start()) - 1
        last_index = bisect_right(self._word_offsets, match.end() - 1) - 1
        page_number = self._words[first_index][0]
        words = [
            word
            for word_page_number, word in self._words[first_index : last_index + 1]
            if word_page_number == page_number
        ]
        text = " ".join(word.text for word in words)
        return replace(
            xml_field,
            text=text,
            page=page_number,
            box=compute_bounding_box([word.box for word in words]),
        )

    def _find_matches(self, name: str, value: str) -> list[re.Match[str]]:
        if len(value) > _MAX_VALUE_LENGTH or not _ALPHANUMERIC_RUN.search(fold_text(value)):
            return []
        matches = re.finditer(_build_value_pattern(name, value), self._text)
        if name.endswith("_date"):
            return [match for match in matches if not _is_different_date(match[0], value)]
        return list(matches)


def _build_value_pattern(name: str, value: str) -> str:
    if is_amount_field(name):
        return _build_amount_pattern(abs(Decimal(value)))
    if name.endswith("_date"):
        return _build_date_pattern(date.fromisoformat(value))
    return _build_text_pattern(value)


def _build_amount_pattern(amount: Decimal) -> str:
    integer_part, _, fraction = f"{amount.normalize():f}".partition(".")
    digits = "".join(
        _GROUP_SEPARATOR * (index > 0 and len(integer_part) - index in _GROUP_BOUNDARIES) + digit
        for index, digit in enumerate(integer_part)
    )
    # Three zeros after an integer amount would be a thousands group.
    fraction_pattern = f"[.,€] ?{fraction}0*" if fraction else "(?:[.,](?:00?|0000))?"
    return rf"(?<!\d)(?<!\d[.,'’]){digits}{fraction_pattern}(?![.,'’]?\d)"


def _build_date_pattern(target_date: date) -> str:
    year = f"(?:{target_date.year // 100})?{target_date.year % 100:02}"
    # Any word matches as the month name, to support every language.
    month = rf"(?:0?{target_date.month}|[^\W\d]{{3,12}})"
    day = f"0?{target_date.day}(?:st|nd|rd|th|er|o)?"
    orders = ((day, month, year), (month, day, year), (year, month, day))
    separator = r"(?:[\W年月]{1,3}(?:(?:del?|of) )?|(?<=[a-z])|(?=[a-z]))"
    alternatives = "|".join(separator.join(order) for order in orders)
    return rf"(?<!\d)(?:{target_date:%Y%m%d}|{alternatives})(?!\d)"


def _is_different_date(text: str, value: str) -> bool:
    """Return whether `text` has a recognized month name and parses to a date other than
    `value`.
    """
    return any(map(str.isalpha, text)) and str(parse_date(text) or value) != value


def _build_text_pattern(value: str) -> str:
    """Build a regex for `value` that ignores spacing, punctuation and leading zeros.

    It does not match inside a longer run of digits or letters.
    """
    runs = _ALPHANUMERIC_RUN.findall(fold_text(value))
    parts = (
        f"0*{_allow_separators(run.lstrip('0') or '0')}"
        if run.isdecimal()
        else _allow_separators(run)
        for run in runs
    )
    leading_class, trailing_class = (
        r"\d" if run.isdecimal() else r"[^\W\d_]" for run in (runs[0], runs[-1])
    )
    return f"(?<!{leading_class}){_SEPARATOR.join(parts)}(?!{trailing_class})"


def _allow_separators(run: str) -> str:
    return _SEPARATOR.join(run)
