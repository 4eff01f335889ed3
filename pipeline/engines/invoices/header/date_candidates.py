"""Find the dates that the parser misses: those that wrap, and those that OCR has damaged."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.domain.parsing.dates import DateMatch, find_dates
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Line, Span

# The second line of a wrapped date: "2026", "March 2026" or "17, 2026".
_DATE_END = re.compile(r"(?:\S{1,10} ){0,3}\S{0,4}(?:19|20)\d\d\.?")
# Each pattern matches a damaged date, and its template expands to the intended one.
_REPAIRS = [
    (re.compile(pattern), template)
    for pattern, template in (
        # A wrong separator, or a time that follows without a space: "18.01,2019".
        (r"(?<![\d.,])([0-3]?\d) ?[./,:-] ?([01]?\d) ?[./,:-] ?(20[0-3]\d)", r"\1/\2/\3"),
        # A lost separator, or a slash read as a digit: "1202/2018", "23705/2018".
        (r"(?<![\w./-])([0-3]\d)[71 ]?([01]\d)[./](20[0-3]\d)(?!\d)", r"\1/\2/\3"),
        (r"(?<![\w./-])([0-3]\d)[./:] ?([01]\d)[71 ]?(20[0-3]\d)(?!\d)", r"\1/\2/\3"),
        (r"(?<![\w./-])(20[0-3]\d)([01]\d)([0-3]\d)(?=[ /T-][0-2]\d:?[0-5]\d)", r"\1-\2-\3"),
        # A digit in a month name: "26-0kt-18", "0ct 3, 2015", "19 Ma1 '19".
        (r"(\d\d?[ -]?|\b)0([ckCK][tT][ .-]{1,2}(?:\d\d?,? )?(?:20)?\d\d)", r"\1O\2"),
        (r"(\d\d?[ -]?)(Ma|Ju)[1I]([ '-]{1,2}(?:20)?\d\d)", r"\1\2@\3"),
    )
]


class DateCandidate(NamedTuple):
    span: Span
    date_match: DateMatch
    # The part in the first line, which the label refers to.
    anchor: Span
    is_repaired: bool = False


def find_date_candidates(invoice_text: InvoiceText) -> Iterator[DateCandidate]:
    for span, date_match in invoice_text.dates:
        yield DateCandidate(span, date_match, span)
    for line in invoice_text.lines:
        if line.has_digit and line not in invoice_text.dates_by_line:
            if _DATE_END.fullmatch(line.text):
                yield from _find_wrapped_date(invoice_text, line)
            if line.is_scanned and len(line.text) > 7:
                yield from _find_damaged_date(line)


def _find_wrapped_date(invoice_text: InvoiceText, lower_line: Line) -> Iterator[DateCandidate]:
    line = next(invoice_text.iter_column(lower_line.to_span(), -1, 0.8), None)
    if line is None:
        return
    joined_line = line.join_line(lower_line)
    for date_match in find_dates(joined_line.text):
        if date_match.start < len(line.text) < date_match.end:
            span = Span(joined_line, date_match.start, date_match.end)
            yield DateCandidate(span, date_match, Span(line, date_match.start, len(line.text)))


def _find_damaged_date(line: Line) -> Iterator[DateCandidate]:
    for pattern, template in _REPAIRS:
        if match := pattern.search(line.text):
            text = match.expand(template).replace("Ma@", "Mai").replace("Ju@", "Jul")
            for date_match in find_dates(text):
                span = Span(line, *match.span())
                yield DateCandidate(span, date_match, span, is_repaired=True)
                return
