"""Find and parse amounts in a line of text."""

import re
import tomllib
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.domain.parsing.normalization import DIGIT_PATTERN, normalize_digits


@cache
def load_currency_data() -> dict[str, Any]:
    """Return the parsed contents of `currencies.toml`, which is in this module's directory."""
    return tomllib.loads(Path(__file__).with_name("currencies.toml").read_text(encoding="utf-8"))


_CURRENCY_DATA = load_currency_data()
# Maps each currency symbol or alternative spelling to its space-separated ISO codes.
CURRENCY_CODES_BY_SYMBOL: dict[str, str] = _CURRENCY_DATA["signs"] | {
    spelling: code
    for code in _CURRENCY_DATA["any_case"].split()
    for spelling in (code.lower(), code.title())
}
_THREE_DECIMAL_SYMBOLS = frozenset(_CURRENCY_DATA["three_decimal_signs"].split())
_SYMBOL_ALTERNATION = "|".join(
    map(
        re.escape,
        sorted(
            [*_CURRENCY_DATA["codes"].split(), *CURRENCY_CODES_BY_SYMBOL], key=len, reverse=True
        ),
    )
)
_SYMBOL_BEFORE = re.compile(rf"(?<![^\W\d])({_SYMBOL_ALTERNATION})\.?:? ?\$? ?[-–(]? ?$")
_SYMBOL_AFTER = re.compile(rf"\)? ?({_SYMBOL_ALTERNATION})(?![^\W\d])")
CURRENCY_SYMBOL = re.compile(rf"(?<![^\W\d])(?:{_SYMBOL_ALTERNATION})(?![^\W\d])|[€£$¥₹]")

_SPACED_SEPARATOR = re.compile(r" ?([.,'’]) ?")
# Manual typing and OCR insert spaces around separators: "36, 663.89". Without cents, such a number
# must end its line or precede a currency, which excludes "Suite 12, 500 Main Street".
_NUMBER = re.compile(
    r"""(?<!\d)(?<!\d[.,'’/:])
    (?: (?<![^\W\d])[1-9]\d{0,2}(?:\ \d{3}){1,4}(?:[.,]\d{1,4})?(?![\d.,]?\d)
      | [1-9]\d{0,2}\ ?(?P<group>[.,'’])\ ?(?:\d{2,3}\ ?(?P=group)\ ?){0,3}\d{3}
        (?: \ ?(?!(?P=group))[.,]\ ?\d\d(?![.,]?\d|\ ?%)
          | (?=$|[.,/][-–—=]|\ ?(?:CURRENCY)(?![^\W\d]|\ ?\d)) )
      | \d+(?:[.,'’]\d+)*
      | (?<![\w.,])\.\d\d(?!\d)
    )(?:[.,][-–—=]{1,2}|/[-=])?""".replace("CURRENCY", _SYMBOL_ALTERNATION),
    re.VERBOSE,
)
# OCR may also insert a space next to the decimal separator.
_SCANNED_NUMBER = re.compile(
    rf"(?<![\d.,/:])\d+(?:[.,]\d{{3}})*(?:[.,]\ |\ [.,])\d\d(?![\d.,/:])|{_NUMBER.pattern}",
    re.VERBOSE,
)
_NO_CENTS = re.compile(r"[.,/][-–—=]+$")
# The usual case: no digit grouping, and too few decimals to be a group.
_PLAIN_NUMBER = re.compile(r"(\d+)(?:([.,])(\d\d?))?")
_GROUPED_INTEGER = re.compile(r"[1-9]\d{0,2}([.,' ])(?:\d{3}\1)*\d{3}|[1-9]\d?,(?:\d\d,)+\d{3}|\d*")
_MINUS_BEFORE = re.compile(r"(?:(?<![\w.:-])[-–]|^[-–] |(?<=: )[-–] |\(-\) ?)$")
_MINUS_AFTER = re.compile(r"-(?![\w-])| -$")
# "CR" followed by digits is a reference, such as a commercial registration number.
_CREDIT_AFTER = re.compile(
    r" ?(?:\(cr\.?\)|cr\b(?![-/#:.]\w| ?[#:]| \d{4}|\.? no\b)\.?)", re.IGNORECASE
)
_CREDIT_BEFORE = re.compile(r"(?<![\w/])(?<!\d )cr\.? ?$", re.IGNORECASE)
_PERCENT = re.compile(r" ?%")
_MAX_NUMBER_LENGTH = 24


class NumberMatch(NamedTuple):
    """A number matched in a line. `start` and `end` include its sign and currency symbol."""

    digits: str
    start: int
    end: int
    is_negative: bool
    # The currency symbol or code printed with the number.
    currency_symbol: str | None
    is_percent: bool

    def parse_value(self, decimal_separator: str | None) -> Decimal | None:
        magnitude = _parse_magnitude(self.digits, decimal_separator)
        return -magnitude if magnitude and self.is_negative else magnitude

    def parse_likely_value(self, decimal_separator: str | None) -> Decimal | None:
        """Parse the value. Without `decimal_separator`, treat a single separator before three
        digits as a thousands separator, which is the more common case.
        """
        return self.parse_value(decimal_separator or ("," if "." in self.digits else "."))

    @property
    def rate_value(self) -> Decimal:
        """The value as a rate. Rates have no digit grouping, so any separator is decimal."""
        return _parse_digits(self.digits, "," if "," in self.digits else ".") or Decimal(0)

    @property
    def is_money(self) -> bool:
        return not self.is_percent and (self.currency_symbol is not None or self.has_cents)

    @property
    def has_cents(self) -> bool:
        return self.digits.replace(" ", "")[-3:-2] in (".", ",") or not self.digits[-1].isdigit()


def parse_amount(text: str, decimal_separator: str | None = None) -> Decimal | None:
    """Parse the single amount in `text`, such as "1.190,00 €" or "(76.50)".

    Return None if `text` has no amount or several, or if the amount is ambiguous ("1,250") and
    `decimal_separator` is None.
    """
    normalized = " ".join(normalize_digits(text).replace("−", "-").split())
    numbers = list(find_numbers(normalized))
    return numbers[0].parse_value(decimal_separator) if len(numbers) == 1 else None


def format_amount(amount: Decimal) -> str:
    """Format `amount` with a decimal point, no grouping and at least two decimals."""
    return f"{amount:.2f}" if amount == round(amount, 2) else f"{amount.normalize():f}"


def format_number(number: Decimal) -> str:
    """Format `number`, a quantity or rate, without trailing zeros."""
    return f"{number.normalize():f}"


def find_numbers(text: str, is_scanned: bool = False) -> Iterator[NumberMatch]:
    if not (first_digit := DIGIT_PATTERN.search(text)):
        return
    previous_end, pattern = 0, _SCANNED_NUMBER if is_scanned else _NUMBER
    # A number may start with its decimal point.
    for match in pattern.finditer(text, max(0, first_digit.start() - 1)):
        start, end = match.span()
        if end - start > _MAX_NUMBER_LENGTH:
            continue
        if _PERCENT.match(text, end):
            yield NumberMatch(match[0], start, text.index("%", end) + 1, False, None, True)
            continue
        currency_symbol = None
        if start and (
            prefix_match := _SYMBOL_BEFORE.search(text, max(previous_end, start - 10), start)
        ):
            currency_symbol, start = prefix_match[1], prefix_match.start()
        suffix_match = _SYMBOL_AFTER.match(text, end)
        # In "2 € 5,00" the currency symbol belongs to the following number.
        if (
            suffix_match
            and not text[suffix_match.end() : suffix_match.end() + 2].strip()[:1].isdigit()
        ):
            if currency_symbol is None or (currency_symbol == "$" and suffix_match[1].isupper()):
                currency_symbol, end = suffix_match[1], suffix_match.end()
        elif suffix_match and currency_symbol is None and match[0][-3:-2] in (".", ","):
            currency_symbol, end = suffix_match[1], suffix_match.end()
        if currency_symbol in _THREE_DECIMAL_SYMBOLS and match[0][-4:-3] not in (".", ","):
            currency_symbol, (start, end) = None, match.span()
        start, end, is_negative = _parse_sign(text, start, end, match.start())
        number = NumberMatch(match[0], start, end, is_negative, currency_symbol, False)
        number = _apply_credit_marker(text, number, previous_end)
        previous_end = number.end
        yield number


def _apply_credit_marker(text: str, number: NumberMatch, previous_end: int) -> NumberMatch:
    """Return `number` as negative if "CR" precedes or follows it, in any case.

    After a plain integer only "CR" counts, because "12 cr" may be a quantity with its unit.
    """
    if (match := _CREDIT_AFTER.match(text, number.end)) and (
        not number.digits.isdecimal() or number.is_money or "CR" in match[0]
    ):
        return number._replace(end=match.end(), is_negative=True)
    match = _CREDIT_BEFORE.search(text, max(previous_end, number.start - 4), number.start)
    if match and number.is_money:
        return number._replace(start=match.start(), is_negative=True)
    return number


def _parse_sign(text: str, start: int, end: int, digits_start: int) -> tuple[int, int, bool]:
    """Return (start, end, is_negative), extending the range over a minus sign or parentheses."""
    prefix = text[start:digits_start]
    if "(" in prefix or text[start - 1 : start] == "(":
        closing_index = text.find(")", digits_start, end + 1)
        if closing_index > 0:
            return start - ("(" not in prefix), max(end, closing_index + 1), True
    if "-" in prefix or "–" in prefix:
        return start, end, True
    if start and (minus_match := _MINUS_BEFORE.search(text, max(0, start - 4), start)):
        return minus_match.start(), end, True
    if minus_match := _MINUS_AFTER.match(text, end):
        return start, minus_match.end(), True
    return start, end, False


@lru_cache(maxsize=1024)
def infer_decimal_separator(digits: str) -> str | None:
    """Return the decimal separator that `digits` implies, or None if it is ambiguous.

    Both "12,50" and "1.250.000" imply a comma.
    """
    if no_cents_match := _NO_CENTS.search(digits):
        # "1,500/-" is the Indian notation for an amount without cents.
        return no_cents_match[0][0].replace("/", ".")
    valid_separators = [
        separator for separator in ".," if _parse_digits(digits, separator) is not None
    ]
    return valid_separators[0] if len(valid_separators) == 1 else None


@lru_cache(maxsize=1024)
def _parse_magnitude(digits: str, decimal_separator: str | None) -> Decimal | None:
    if digits.isdecimal():
        return Decimal(digits)
    separator = infer_decimal_separator(digits) or decimal_separator
    if separator:
        return _parse_digits(digits, separator)
    dot_value = _parse_digits(digits, ".")
    return dot_value if dot_value == _parse_digits(digits, ",") else None


def _parse_digits(digits: str, decimal_separator: str) -> Decimal | None:
    if plain_match := _PLAIN_NUMBER.fullmatch(digits):
        integer_part, separator, fraction = plain_match.groups()
        if separator is None:
            return Decimal(digits)
        return Decimal(f"{integer_part}.{fraction}") if separator == decimal_separator else None
    normalized = _SPACED_SEPARATOR.sub(r"\1", _NO_CENTS.sub("", digits)).replace("’", "'")
    integer_part, _, fraction = normalized.partition(decimal_separator)
    if not _GROUPED_INTEGER.fullmatch(integer_part) or (fraction and not fraction.isdecimal()):
        return None
    integer_part = "".join(filter(str.isdecimal, integer_part)) or "0"
    return Decimal(f"{integer_part}.{fraction}" if fraction else integer_part)
