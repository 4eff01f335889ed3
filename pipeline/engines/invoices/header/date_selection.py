"""Select the issue date and due date among a document's dates."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice
from statistics import median_low

from pipeline.engines.invoices.field_selection import FieldSelection
from pipeline.engines.invoices.header.date_candidates import DateCandidate, find_date_candidates
from pipeline.engines.invoices.header.date_labels import classify_date, describe_context
from pipeline.engines.invoices.header.titles import DOCUMENT_CONCEPTS, is_title
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.locale_detection import find_payment_term_days
from pipeline.engines.invoices.ranking.model import Features
from pipeline.engines.invoices.ranking.ranker import Candidate, Ranker
from pipeline.engines.invoices.supplier_hints import SupplierHint
from pipeline.engines.invoices.text_layout import Label, Span

_REASONS = {
    "label:other_event": "Its label names another event, such as a delivery.",
    "label:order": "It may be the date of an order.",
    "unknown_label": "Its label is not known.",
    "truncated": "A digit may be cut off.",
    "repaired": "Its characters were not all read correctly.",
}
_ISSUE_RANKER = Ranker(
    "issue_date", reasons=_REASONS | {"label:due": "It may be the due date."}, defects=["truncated"]
)
_DUE_RANKER = Ranker("due_date", min_confidence=0.3, reasons=_REASONS)
_MAX_PAYMENT_DAYS, _USUAL_TERM_DAYS = 92, (7, 10, 14, 15, 21, 30, 31, 45, 60)
_DEADLINE_FEATURES = ("label:due", "label:terms", "payment_line", "before:in_full")
_CENTURY_ONLY = re.compile(r"\D20$")
_DETACHED_DIGITS = re.compile(r" \d\d?(?![\d:.h])")
_DETACHED_TENS_DIGIT = re.compile(r"(?<![^\s:])(?:[123] |[lI])\d\D$")
_CLAUSE_END = re.compile(r"[,;.] ")
_TIME = re.compile(r"\d[:h] ?[0-5]\d")
# Fractions of the page.
_RIGHT_PAGE_EDGE, _HEADER_BOTTOM, _FOOTER_TOP = 0.985, 0.35, 0.8


@dataclass(frozen=True)
class DateSelection:
    selections: dict[str, FieldSelection]
    # The selected date of each field in `selections`.
    candidates: dict[str, DateCandidate]


def select_dates(
    invoice_text: InvoiceText,
    document_type: str,
    day_first: bool,
    is_credit: bool,
    item_rows: Collection[int],
    hint: SupplierHint,
) -> DateSelection:
    days = dict(_resolve_dates(invoice_text, day_first))
    day_counts = Counter(days.values())
    median_day = median_low(days.values()) if days else date.min
    min_day = min((day for day in days.values() if day.year >= 2000), default=date.max)
    first_amount_row = next(
        (line.row for line in invoice_text.numbers if invoice_text.find_amounts(line)),
        len(invoice_text.rows),
    )
    title_rows = {
        line.row
        for line in invoice_text.first_page_lines
        if is_title(line, *DOCUMENT_CONCEPTS) and "date" not in line.concepts
    }
    candidates = []
    for index, (source, day) in enumerate(days.items()):
        row, is_repeated = source.anchor.line.row, day_counts[day] > 1
        features = {
            **_describe_label(invoice_text, source.anchor, is_credit),
            **_describe_position(invoice_text, source.anchor),
            "in_item_row": row in item_rows,
            "below_amounts": row > first_amount_row,
            "first_date": index == 0,
            "below_title": not title_rows.isdisjoint(range(row - 2, row + 1)),
            "only_day": len(day_counts) == 1,
            "repeated": is_repeated,
            "outlier": abs((day - median_day).days) > 366,
            "latest_by_years": (day - min_day).days > 3 * 366,
            "repaired": source.is_repaired,
            "truncated": not is_repeated and _is_possibly_truncated(source.span),
        }
        candidates.append(Candidate(day.isoformat(), source.span, features, source, is_repeated))
    rankings = {"issue_date": _ISSUE_RANKER.rank(candidates, invoice_text, document_type, hint)}
    if document_type == "invoice":
        issue_date = rankings["issue_date"].best if rankings["issue_date"] else None
        rankings["due_date"] = _DUE_RANKER.rank(
            _relate_to_issue_date(candidates, issue_date, find_payment_term_days(invoice_text)),
            invoice_text,
            document_type,
            hint,
        )
    return DateSelection(
        {name: ranking.selection for name, ranking in rankings.items() if ranking},
        {name: ranking.best.source for name, ranking in rankings.items() if ranking},
    )


def _resolve_dates(
    invoice_text: InvoiceText, day_first: bool
) -> Iterator[tuple[DateCandidate, date]]:
    # Card terminals print "24/03/09" for a date that also appears as 9 March 2024.
    days_by_yymmdd = {
        f"{day:%y%m%d}": day
        for _, date_match in invoice_text.dates
        if (day := date_match.day_first) and not date_match.separator
    }
    for candidate in find_date_candidates(invoice_text):
        span, date_match = candidate.span, candidate.date_match
        if date_match.separator == "-" and (
            invoice_text.find_side_label(span).take_last(1).has_concept("bank", "contact")
        ):
            continue  # A sort code or a telephone number.
        if day := date_match.resolve_date(day_first):
            digits = "".join(filter(str.isdigit, span.text)) if date_match.separator else ""
            yield candidate, days_by_yymmdd.get(digits, day)


def _relate_to_issue_date(
    candidates: Sequence[Candidate[DateCandidate]],
    issue_date: Candidate[DateCandidate] | None,
    term_days: Collection[int],
) -> list[Candidate[DateCandidate]]:
    if issue_date is None:
        return list(candidates)
    last_deadline = max((item.value for item in candidates if _is_deadline(item)), default=None)
    last_day = max(item.value for item in candidates)
    related_candidates = []
    for candidate in candidates:
        day_count = (
            date.fromisoformat(candidate.value) - date.fromisoformat(issue_date.value)
        ).days
        features = {
            **candidate.features,
            "is_issue_date": candidate is issue_date,
            "on_issue_day": day_count == 0,
            "before_issue": day_count < 0,
            "within_term": 0 < day_count <= _MAX_PAYMENT_DAYS,
            "matches_terms": day_count in term_days,
            "matches_longest_term": day_count == max(term_days, default=None),
            "usual_term": day_count in _USUAL_TERM_DAYS and not candidate.features["in_range"],
            "latest": day_count > 0 and candidate.value == last_day,
            "last_deadline": _is_deadline(candidate) and candidate.value == last_deadline,
        }
        related_candidates.append(replace(candidate, features=features))
    return related_candidates


def _is_deadline(candidate: Candidate[DateCandidate]) -> bool:
    return any(map(candidate.features.get, _DEADLINE_FEATURES))


def _describe_label(invoice_text: InvoiceText, span: Span, is_credit: bool) -> Features:
    line, side_label = span.line, invoice_text.find_side_label(span)
    kind = classify_date(invoice_text, span, side_label)
    clause_end = span.end + len(_CLAUSE_END.split(line.text[span.end :], maxsplit=1)[0])
    following_words = Label(Span(line, span.end, clause_end).terms[:4])
    is_attached = invoice_text.is_label_of(side_label, span)
    features = {
        f"label:{kind or 'none'}": True,
        "invoice_label_on_credit_note": kind == "invoice" and is_credit,
        **describe_context(invoice_text, span, side_label),
        "before:in_full": Label(following_words.terms[:1]).has_concept("in_full"),
        "before:discount": following_words.has_concept("discount"),
        "deduction": not is_credit and invoice_text.is_deduction(line),
    }
    if kind:
        unknown_count = side_label.take_last(3).unknown_count if is_attached else 0
        return {**features, "unknown_words": unknown_count / 2}
    is_dateline = _is_dateline(span, side_label)
    return features | {
        "dateline": is_dateline,
        "unknown_label": is_attached and side_label.unknown_count > 0 and not is_dateline,
        "payment_line": not line.concepts.isdisjoint({"due", "terms", "paid"}),
        "title_line": "invoice" in line.concepts and len(line.terms) < 6,
        "in_prose": not is_dateline and len(line.terms) - len(span.terms) > 3,
        "alone_in_line": span.text == line.text,
        "alone_in_row": span.text == line.text and len(invoice_text.rows[line.row]) == 1,
    }


def _describe_position(invoice_text: InvoiceText, span: Span) -> Features:
    line, row = span.line, invoice_text.rows[span.line.row]
    has_amount = any(map(invoice_text.find_amounts, row))
    return {
        "later_page": line.page is not invoice_text.lines[0].page,
        "header": line.top < _HEADER_BOTTOM,
        "footer": line.top > _FOOTER_TOP,
        "with_time": any(_TIME.search(row_line.text) for row_line in row),
        "with_amount": has_amount,
        "in_range": _is_in_range(invoice_text, span),
        "in_date_column": has_amount
        and any(
            lower_line in invoice_text.dates_by_line
            for lower_line in islice(invoice_text.iter_column(span, 1), 2)
        ),
    }


def _is_dateline(span: Span, side_label: Label) -> bool:
    """Return whether `span` ends a letter's dateline, such as "Lyon, le 3 mai 2024"."""
    line = span.line
    if not side_label.line or not 0 < len(side_label.terms) <= 5 or span.end < len(line.text) - 1:
        return False
    words = side_label.line.text[: span.start if side_label.line is line else None].rstrip()
    return words.endswith(",") or (
        side_label.take_last(1).has_concept("on") and ("," in words or len(side_label.terms) < 5)
    )


def _is_possibly_truncated(span: Span) -> bool:
    """Return whether the day or year in `span` may be truncated by a space or the page edge."""
    if _DETACHED_TENS_DIGIT.search(span.line.text, 0, span.start + 2):
        return True
    is_at_edge = span.line.is_scanned and span.box.right > _RIGHT_PAGE_EDGE
    detached_digits = _DETACHED_DIGITS.match(span.line.text, span.end)
    return bool(_CENTURY_ONLY.search(span.text) and (is_at_edge or detached_digits))


def _is_in_range(invoice_text: InvoiceText, span: Span) -> bool:
    """Return whether `span` starts or ends a date range such as "01.03.2024 - 31.03.2024"."""
    for other_date in invoice_text.dates_by_line.get(span.line, ())[:8]:
        gap = span.line.text[min(span.end, other_date.end) : max(span.start, other_date.start)]
        if other_date.start != span.start and 0 < len(gap.strip()) <= 3 and gap.strip() not in "/|":
            return True
    return False
