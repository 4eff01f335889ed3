"""Find candidate spans for reference numbers, such as "FA 2024/017"."""

import re
from collections.abc import Iterable, Iterator

from pipeline.engines.invoices.header.titles import DOCUMENT_CONCEPTS
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Label, Line, Span
from pipeline.engines.invoices.vocabulary import Term

_WORD_WITH_DIGIT = re.compile(r"(?<![^\s:#°º(),;|])([^\s\d:#°º(),;|]*)\d[^\s:#°º(),;|]*")
_TIME_OR_ORDINAL = re.compile(r"\d\d?(?::\d\d|(?:st|nd|rd|th|er)\b)")
_CONTINUATION = re.compile(
    r" ?[/-] ?[A-Z]{0,4}\d[\w/-]*| ?/ ?[A-Z]{1,4}\b[\w/-]*| \d[\d/-]*(?![\w.,:%])"
    r"|,\d{3}(?![\w.,])|\([A-Za-z\d]{1,2}\)| (?:bis|ter|- [A-Z]|\d[A-Z])$"
)
_POSSIBLE_CONTINUATION = re.compile(r"[-/]$|,\d| (?=of \d\d?$)| [A-Z]{1,3}(?![\w.:])")
_ALPHABETIC_CODE = re.compile(
    r"(?:^|[:#.°] ?)([A-Za-z]{1,12}(?:[-/][A-Za-z]{1,12}){1,4}|[A-Z]{3,12})$"
)
_CODE_PART = re.compile(r"(?=.*\d)[A-Z\d/_-]{1,20}|[/_-][A-Z]{1,6}")
_SERIES_PREFIX = re.compile(
    r"(?<![^\s:#.])[A-Z]{1,4}(?:[/-][A-Z]{1,4}){0,2}(?:(?: ?[/-])? | [/-])$"
)


def find_codes(invoice_text: InvoiceText, lines: Iterable[Line]) -> Iterator[Span]:
    """Yield each word in `lines` that has a digit, without any label joined to its start."""
    for line in lines:
        for match in _WORD_WITH_DIGIT.finditer(line.text):
            start, end = match.start(), match.start() + len(match[0].rstrip(".-/*"))
            for term in line.terms if match[1] else ():
                if start < term.end <= match.end(1) and _is_label_prefix(line, term):
                    start = term.end
            while line.text[start] in ".-*":
                start += 1
            span = Span(line, start, end)
            if not _is_non_code_number(invoice_text, span):
                yield span


def find_alphabetic_codes(invoice_text: InvoiceText) -> Iterator[Span]:
    """Yield labelled alphabetic codes, such as "ABC-X", that end a line and are not in the
    vocabulary.
    """
    for line in invoice_text.first_page_lines:
        if match := _ALPHABETIC_CODE.search(line.text):
            span = Span(line, *match.span(1))
            is_known_word = all(term.concepts for term in span.terms) and (
                len(span.terms) == 1 or not span.text.isupper()
            )
            label = invoice_text.find_side_label(span)
            if (
                not is_known_word
                and label.take_last(1).has_concept("number")
                and label.has_concept(*DOCUMENT_CONCEPTS)
            ):
                yield span


def expand_code_span(invoice_text: InvoiceText, span: Span) -> Span:
    """Return `span` extended over the space-separated parts of the same code."""
    line, start, end = span
    date_starts = [
        date_match.start
        for date_match in invoice_text.dates_by_line.get(line, ())
        if date_match.start >= end
    ]
    while continuation := _CONTINUATION.match(
        line.text, end, min(date_starts, default=len(line.text))
    ):
        end = continuation.end()
    if series_match := _SERIES_PREFIX.search(line.text, max(0, start - 18), start):
        prefix_span = Span(line, series_match.start(), start)
        preceding_label = prefix_span.prefix.terms or invoice_text.find_side_label(prefix_span)
        is_label = Label(prefix_span.terms).has_concept(
            "number", "reference", "purchase_order", "on", "receipt"
        )
        if (
            prefix_span.terms
            and not is_label
            and (preceding_label or len(prefix_span.terms[0].key) < 4)
        ):
            start = prefix_span.start
    return Span(line, start, end)


def find_wrapped_code(invoice_text: InvoiceText, code: Span) -> Span | None:
    """Return `code` joined with the next line, if that is a part of a code with no label."""
    line = code.line
    if line.text[code.end :] not in ("", "-", "/", "_"):
        return None
    lower_line = next(invoice_text.iter_column(code, 1, 0.8), None)
    if (
        lower_line is None
        or not _CODE_PART.fullmatch(lower_line.text)
        or lower_line in invoice_text.dates_by_line
        or invoice_text.find_amounts(lower_line)
    ):
        return None
    offsets = (
        code.left - lower_line.left,
        line.left - lower_line.left,
        line.right - lower_line.right,
    )
    is_aligned = min(*map(abs, offsets), abs(offsets[0] + offsets[2]) / 2) < line.height
    label_line = next(iter(invoice_text.get_left_lines(line)), line) if not code.start else line
    has_own_label = any(
        left_line.right > label_line.left and not left_line.has_digit
        for left_line in invoice_text.get_left_lines(lower_line)
    )
    if not is_aligned or has_own_label:
        return None
    joined_line = line.join_line(lower_line)
    return Span(joined_line, code.start, len(joined_line.text))


def has_unambiguous_end(code: Span) -> bool:
    """Return False if `code` may continue with a few capital letters or on the next line."""
    continuation = _POSSIBLE_CONTINUATION.match(code.line.text, code.end)
    following_terms = Span(code.line, *continuation.span()).terms if continuation else []
    return not continuation or any(len(term.key) > 1 and term.concepts for term in following_terms)


def is_date(invoice_text: InvoiceText, span: Span) -> bool:
    return any(
        date_match.start <= span.start + 1 and span.end - 1 <= date_match.end
        for date_match in invoice_text.dates_by_line.get(span.line, ())
    )


def _is_label_prefix(line: Line, term: Term) -> bool:
    """Return whether `term` is a label joined to a code: true in "No.123" and "Invoice123", false
    in "INV123" and "N123".
    """
    next_character = line.text[term.end]
    if "number" in term.concepts:
        return (
            len(term.key) > 2
            or next_character == "."
            or (len(term.key) == 2 and term is not line.terms[0])
        )
    return (
        not term.concepts.isdisjoint(DOCUMENT_CONCEPTS)
        and len(term.key) > 5
        and next_character not in "-/_"
    )


def _is_non_code_number(invoice_text: InvoiceText, span: Span) -> bool:
    """Return whether `span` is an amount, rate, time, parenthetical or part of a spelled-out
    date.
    """
    line, start, end = span
    if _TIME_OR_ORDINAL.match(line.text, start) or line.text[start - 1 : start] == "(":
        return True
    for number in invoice_text.numbers.get(line, ()):
        if number.start < end and start < number.end:
            has_currency = number.currency_symbol and not (
                number.currency_symbol.isalpha() and number.currency_symbol in span.text
            )
            if (
                number.is_percent
                or has_currency
                or (number.has_cents and len(number.digits) >= end - start - 2)
            ):
                return True
    return any(
        date_match.start < end
        and start < date_match.end
        and " " in line.text[date_match.start : date_match.end]
        for date_match in invoice_text.dates_by_line.get(line, ())
    )
