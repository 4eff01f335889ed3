"""A text layout with all dates and numbers parsed once."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from pipeline.domain.pages import Page
from pipeline.domain.parsing.amounts import NumberMatch, find_numbers
from pipeline.domain.parsing.dates import DateMatch, find_dates
from pipeline.engines.invoices.text_layout import Line, Span, TextLayout

# Context that makes digits part of a code, a time or a range.
_CODE_BEFORE = re.compile(r"(?:[^\W\d][/_-]?|\d[/-]|#)$")
_CODE_AFTER = re.compile(r"[/:_-]\d|[^\W\d]{1,3}\d|[^\W\d]{4}")

# Amounts with typical OCR errors: "1.250.00", "12.5O", and "7 00" alone in its column.
_OCR_DAMAGED_AMOUNT = re.compile(
    r"(?<![\w.,/-])\d{1,3}(?:[.,]\d\d){0,2}(?:[.,] ?\d{3})+([.,])\d\d(?![\d.,/-])"
    r"|(?<=\d[.,])(?:\d[OoC]|[Oo][\dOo])\b"
    r"|(?:^|(?<=[$£€])|(?<=[$£€] )|(?<=RM )|(?<=RM))\d{1,4} \d\d(?=$| ?(?:€|[Kk][nr]|EUR|Euro)$)"
)
# Nonstandard separators, as in "1´250", "12·50" and "12€50".
_NONSTANDARD_SEPARATOR = re.compile(r"(?<=\d)(?:[`´‘ʼ′](?=\d{3})|[·€](?=\d\d(?![.,]?\d)))")

_DETACHED_CENTS = re.compile(r"[.,]? ?(\d\d)(?: ?(?:€|EUR|Euro))?")
_DETACHED_CREDIT_MARKER = re.compile(r"\(?cr\.?\)?", re.IGNORECASE)
_TOTALS_CONCEPTS = frozenset({"total", "grand", "subtotal", "due", "tender", "change"})
# In line heights. A decimal separator in double-width print takes up to two characters.
_MAX_DETACHED_CENTS_GAP = 2.5


class LocatedDate(NamedTuple):
    span: Span
    date_match: DateMatch


class InvoiceText(TextLayout):
    def __init__(self, pages: Sequence[Page]) -> None:
        super().__init__(pages)
        self.dates: list[LocatedDate] = []
        self.dates_by_line: dict[Line, list[DateMatch]] = {}
        self.numbers: dict[Line, list[NumberMatch]] = {}
        for line in self.lines:
            if not line.has_digit:
                continue
            text = line.text
            for date_match in find_dates(text):
                self.dates.append(
                    LocatedDate(Span(line, date_match.start, date_match.end), date_match)
                )
                self.dates_by_line.setdefault(line, []).append(date_match)
                text = text[: date_match.start].ljust(date_match.end, "|") + text[date_match.end :]
            text = _NONSTANDARD_SEPARATOR.sub(
                lambda match: {"·": ".", "€": ","}.get(match[0], "'"), text
            )
            if line.is_scanned:
                text = _OCR_DAMAGED_AMOUNT.sub(_correct_ocr_error, text)
            numbers = [
                number
                for number in find_numbers(text, line.is_scanned)
                if _is_standalone_number(number, text)
            ]
            if numbers:
                self.numbers[line] = numbers
        for row in self.rows:
            for line, next_line in pairwise(row):
                self._attach_suffix(line, next_line)

    def _attach_suffix(self, line: Line, next_line: Line) -> None:
        """Join the number that ends `line` with `next_line` if that is a credit marker in its own
        column, or the cents of a total whose decimal separator OCR missed.
        """
        numbers = self.numbers.get(line)
        if not numbers or numbers[-1].end < len(line.text.rstrip(".,")):
            return
        number, row = numbers[-1], self.rows[line.row]
        if number.is_money and _DETACHED_CREDIT_MARKER.fullmatch(next_line.text):
            numbers[-1] = number._replace(is_negative=True)
        elif (
            line.is_scanned
            and next_line is row[-1]
            and number.digits.isdecimal()
            and (match := _DETACHED_CENTS.fullmatch(next_line.text))
            and next_line.left - line.right < _MAX_DETACHED_CENTS_GAP * line.height
            and any(not other.concepts.isdisjoint(_TOTALS_CONCEPTS) for other in row)
        ):
            numbers[-1] = number._replace(digits=f"{number.digits}.{match[1]}")
            self.numbers.pop(next_line, None)

    def is_deduction(self, line: Line) -> bool:
        """Return whether the row of `line` ends in a negative amount, as a deducted earlier invoice
        does.
        """
        amounts = self.find_amounts(self.rows[line.row][-1])
        return bool(amounts) and amounts[-1].is_negative and len(line.terms) > 2

    def find_amounts(self, line: Line, start: int = 0, end: int | None = None) -> list[NumberMatch]:
        """Return the numbers in `line` between `start` and `end` that have cents or a currency."""
        return [
            number
            for number in self.numbers.get(line, ())
            if number.is_money and start <= number.start and (end is None or number.end <= end)
        ]


def _correct_ocr_error(match: re.Match[str]) -> str:
    """Return the corrected text of `match`.

    Its length is unchanged, so line offsets stay valid.
    """
    text, separator = match[0], match[1]
    if separator:
        return text[:-3].replace(separator, "," if separator == "." else ".") + text[-3:]
    return text.translate(str.maketrans("OoC ", "000."))


def _is_standalone_number(number: NumberMatch, text: str) -> bool:
    if number.is_percent or (
        number.currency_symbol
        and (
            number.has_cents
            or not text[number.start : number.end].isalnum()
            or len(number.currency_symbol) < 3
        )
    ):
        return True
    if number.currency_symbol:
        # A token such as "EUR100" is as often a product code as an amount.
        return False
    if _CODE_AFTER.match(text, number.end):
        return False
    if number.has_cents:
        return True
    return not _CODE_BEFORE.search(text, max(0, number.start - 2), number.start)
