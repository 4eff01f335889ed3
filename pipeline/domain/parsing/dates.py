"""Find and parse dates in a line of text."""

import re
from collections.abc import Iterator
from datetime import date
from functools import cache, lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from pipeline.domain.parsing.normalization import DIGIT_PATTERN, fold_text, normalize_digits

# In lookup order. A locale is loaded only if no earlier one matches the word.
_MONTH_LOCALES = ("en", "de", "fr", "nl", "es", "it", "pt", "de_AT")
_ARABIC_MONTH_LOCALES = ("ar", "ar_JO")
_DATE_TOKEN_PATTERN = re.compile(r"([0-9]+)(?:st|nd|rd|th|er)?|([^\W\d_]+)")
# A time may follow the date without a space.
_END = r"(?:(?![\d]|[.,/-]\d)|(?=\d\d:\d\d)|(?=[-/,]\d\d?[:./]\d\d))"
# A superscript ordinal suffix is often a separate word.
_ORDINAL = r"(?i:ste| ?(?:st|nd|rd|th|er)|e|º|°)?"
_OF = r"(?i:del? |of |day of )?"
_MONTH_NAME = r"(?P<month>[^\W\d_]{3,10})\.?"
_DAY, _MONTH, _SEPARATOR = r"(?P<day>\d\d?)", r"(?P<month>\d\d?)", r" ?(?P<mark>[./\\-]) ?"
_FULL_YEAR, _YEAR = r"(?P<year>(?:19|20)\d\d)", r"(?P<year>(?:19|20)\d\d|\d\d(?!:))"
_DATE_PATTERNS = [
    re.compile(pattern + _END)
    for pattern in (
        # 2024-03-09, 9/3/24, 2024-Mar-09, 9 de marzo de 2024, and March 9th, 2024.
        rf"(?<!\d)(?<!\d[./-]){_FULL_YEAR}{_SEPARATOR}{_MONTH} ?(?P=mark) ?{_DAY}",
        rf"(?<!\d)(?<!\d[./:]){_DAY}{_SEPARATOR}{_MONTH} ?(?P=mark) ?{_YEAR}",
        rf"(?<!\d){_FULL_YEAR}[/-]{_MONTH_NAME}[/-]{_DAY}",
        rf"(?<!\d){_FULL_YEAR} ?年 ?{_MONTH} ?月 ?{_DAY} ?日",
        rf"(?<!\d)(?<!\d:){_DAY}{_ORDINAL}[ ./-]{{0,3}}{_OF}{_MONTH_NAME}"
        rf"[ ,/'’-]{{0,3}}{_OF}{_YEAR}",
        rf"(?<![^\W\d_]){_MONTH_NAME}[ /-]?{_DAY}{_ORDINAL}(?:[ ,./'’-]{{1,3}}|(?=\d{{4}})){_YEAR}",
    )
]
_DATE_PREFILTER = re.compile(
    r"\d ?[./\\年-] ?\d\d? ?[./\\月-] ?\d|[^\W\d_]{3}[ .,/'’-]{0,3}(?i:del? )?\d\d?\D{0,5}\d"
)
# Two-digit years from this value up are in the 1900s.
_PIVOT_YEAR = 70


class DateParseError(ValueError):
    """The text is not a date, or needs the setting `missing_setting` to be unambiguous."""

    def __init__(self, missing_setting: Literal["century", "date_order"] | None = None) -> None:
        super().__init__(missing_setting)
        self.missing_setting = missing_setting


class DateMatch(NamedTuple):
    start: int
    end: int
    # The date under each order. Both are equal if the month is a name or the year comes first.
    day_first: date | None
    month_first: date | None
    # The separator between day and month, or None if their order does not depend on the locale.
    separator: str | None

    @property
    def is_ambiguous(self) -> bool:
        return None not in (self.day_first, self.month_first) and self.day_first != self.month_first

    def resolve_date(self, day_first: bool | None) -> date | None:
        if not self.is_ambiguous:
            return self.day_first or self.month_first
        if day_first is None:
            return None
        return self.day_first if day_first else self.month_first


def parse_date(text: str, day_first: bool | None = None) -> date | None:
    """Parse the single date in `text`, such as "3. März 2024" or "03/04/24".

    Return None if `text` has no date or several, or if the date is ambiguous and `day_first` is
    None.
    """
    date_matches = find_dates(" ".join(normalize_digits(text).split()))
    return date_matches[0].resolve_date(day_first) if len(date_matches) == 1 else None


def parse_partial_date(text: str, day_first: bool | None, century: int | None) -> str:
    """Parse all of `text` as an ISO date at its written precision: 1921, 1921-03 or 1921-03-04.

    A two-digit year requires `century`, because an archive spans more than one.
    """
    tokens = _DATE_TOKEN_PATTERN.findall(fold_text(text))
    numbers = [number for number, _ in tokens if number]
    month_name = " ".join(word for _, word in tokens if word)
    if not numbers or len(numbers) + bool(month_name) > 3 or max(map(len, numbers)) > 4:
        raise DateParseError
    is_year_first = len(numbers[0]) == 4
    year_digits = numbers.pop(0 if is_year_first else -1)
    if len(year_digits) == 2 and not century:
        raise DateParseError("century")
    if len(year_digits) not in (2, 4):
        raise DateParseError
    year = int(year_digits) + ((century or 0) if len(year_digits) == 2 else 0)
    month_and_day = [_parse_month_name(month_name)] * bool(month_name) + list(map(int, numbers))
    if len(month_and_day) == 2 and not (month_name or is_year_first):
        if day_first is None and len(set(month_and_day)) == 2 and max(month_and_day) <= 12:
            raise DateParseError("date_order")
        if month_and_day[0] > 12 if day_first is None else day_first:
            month_and_day.reverse()
    month, day = [*month_and_day, 1, 1][:2]
    if not (parsed_date := _build_date(year, month, day)):
        raise DateParseError
    return parsed_date.isoformat()[: 4 + 3 * len(month_and_day)]


def find_dates(text: str) -> list[DateMatch]:
    if not (DIGIT_PATTERN.search(text) and _DATE_PREFILTER.search(text)):
        return []
    date_matches = []
    for pattern in _DATE_PATTERNS:
        for date_match in _iter_date_matches(pattern, text):
            date_matches.append(date_match)
            # Mask the match so that no later pattern overlaps it.
            text = text[: date_match.start].ljust(date_match.end, "|") + text[date_match.end :]
    date_matches.sort(key=lambda date_match: date_match.start)
    times = {
        second_match
        for first_match, second_match in pairwise(date_matches)
        if _is_trailing_time(first_match, second_match)
    }
    return [date_match for date_match in date_matches if date_match not in times]


def _is_trailing_time(first_match: DateMatch, second_match: DateMatch) -> bool:
    """Return whether `second_match` is a time following `first_match`, as in "17/01/2018
    8.08.53".
    """
    is_short = second_match.end - second_match.start <= len("08.08.53")
    return (
        is_short
        and second_match.separator == "." != first_match.separator
        and second_match.start - first_match.end == 1
    )


def _iter_date_matches(pattern: re.Pattern[str], text: str) -> Iterator[DateMatch]:
    for match in pattern.finditer(text):
        year, day, has_month_name = (
            int(match["year"]),
            int(match["day"]),
            not match["month"].isdecimal(),
        )
        month = (
            _parse_month_name(fold_text(match["month"])) if has_month_name else int(match["month"])
        )
        if year < 100:
            year += 2000 if year < _PIVOT_YEAR else 1900
        has_fixed_order = has_month_name or match.start("year") < match.start("day")
        unswapped_date = _build_date(year, month, day)
        swapped_date = unswapped_date if has_fixed_order else _build_date(year, day, month)
        if unswapped_date or swapped_date:
            yield DateMatch(
                *match.span(),
                unswapped_date,
                swapped_date,
                None if has_fixed_order else match["mark"],
            )


def _build_date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None


@lru_cache(maxsize=4096)
def _parse_month_name(word: str) -> int:
    """Return the month number of `word`, or 0 if it is no month or an ambiguous prefix (French
    "jui").
    """
    for locale in _MONTH_LOCALES if word.isascii() else _ARABIC_MONTH_LOCALES:
        months = {
            number
            for name, number in _load_month_names(locale)
            if name == word or (len(word) > 2 and name.startswith(word))
        }
        if len(months) == 1:
            return months.pop()
    return 0


@cache
def _load_month_names(locale: str) -> list[tuple[str, int]]:
    from babel import Locale

    widths = Locale.parse(locale).months["format"]
    names = [
        (name, month) for width in ("wide", "abbreviated") for month, name in widths[width].items()
    ]
    spellings = [
        (fold_text(name.replace("ä", umlaut)), month)
        for name, month in names
        for umlaut in ("a", "ae", "")
    ]
    return [(name.rstrip("."), month) for name, month in spellings]
