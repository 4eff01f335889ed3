"""Describe how an approved document prints each field, for its supplier's profile."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from pipeline.domain.fields import Extraction
from pipeline.domain.pages import Page
from pipeline.domain.parsing.amounts import parse_amount
from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.domain.suppliers.evidence import collect_evidence
from pipeline.domain.suppliers.knowledge import (
    FieldSample,
    ProfileSample,
    extract_heading_words,
    extract_layout_words,
)
from pipeline.domain.suppliers.retrieval import select_registration_numbers
from pipeline.engines.invoices.header.date_candidates import find_date_candidates
from pipeline.engines.invoices.header.reference_candidates import expand_code_span, find_codes
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.name_search import find_name
from pipeline.engines.invoices.profiles.cash_rounding import find_counterparts, learn_rounding
from pipeline.engines.invoices.profiles.date_order import apply_year_first, parse_year_first
from pipeline.engines.invoices.profiles.occurrences import (
    build_label_key,
    build_pattern,
    describe_spans,
    find_code_spans,
    index_amounts,
)
from pipeline.engines.invoices.text_layout import Span, TextLayout

_LOCATED_FIELDS = (
    *("invoice_number", "purchase_order", "issue_date", "due_date"),
    *("net_amount", "tax_amount", "total_amount", "amount_due"),
)
_FIELDS_WITH_REJECTIONS = ("invoice_number", "issue_date", "due_date", "total_amount")
_CONCEPTS = {
    "total_amount": ("total", "due"),
    "amount_due": ("due",),
    "net_amount": ("net",),
    "tax_amount": ("tax",),
}
_PAYMENT_CONCEPTS = ("paid", "tender", "change")
_SUM_CONCEPTS = ("total", "due", "net", "subtotal", "gross", "grand")
_MAX_OCCURRENCE_COUNT, _MAX_REJECTED_COUNT, _MAX_LATER_PAGE_COUNT = 6, 12, 4
# These limits bound the time for a long document.
_MAX_EXAMINED_COUNT, _MAX_EXAMINED_LINE_COUNT = 60, 150
# One edit turns a shorter value into too many others to suggest an OCR error.
_MIN_MISREAD_LENGTH = 3


class _Spans(NamedTuple):
    """The occurrences of a field's approved value, and of other values of its kind."""

    approved: list[Span]
    rejected: list[Span]


def learn_sample(
    pages: Sequence[Page],
    document_type: str,
    values: Mapping[str, str],
    removed_fields: Sequence[str] = (),
) -> ProfileSample:
    """Return the sample for `pages`. `values` maps field names to approved, normalized values."""
    invoice_text = InvoiceText(pages)
    if year_first := _learn_year_order(invoice_text, values.get("issue_date", "")):
        apply_year_first(invoice_text)
    fields, rejected_fields = {}, {}
    for name in filter(values.get, _LOCATED_FIELDS):
        approved_spans, rejected_spans = _locate_value(invoice_text, name, values[name])
        if approved_spans:
            spans = approved_spans[:_MAX_OCCURRENCE_COUNT]
            fields[name] = _describe_field(invoice_text, name, values[name], spans)
        is_misprint = name == "total_amount" and not approved_spans and _is_net_plus_tax(values)
        if rejected_spans and name in _FIELDS_WITH_REJECTIONS and not is_misprint:
            spans = rejected_spans[:_MAX_REJECTED_COUNT]
            rejected_fields[name] = describe_spans(invoice_text, spans)
    supplier_name = values.get("supplier_name") or None
    name_match = find_name(invoice_text, supplier_name) if supplier_name else None
    later_pages = [page for page in pages[1:] if page.words]
    total = parse_amount(values.get("total_amount", ""), ".")
    return ProfileSample(
        supplier_name,
        name_match.span.text if name_match else None,
        values.get("buyer_name") or None,
        fields,
        list(removed_fields),
        rejected_fields=rejected_fields,
        day_first=_learn_date_order(invoice_text, values),
        year_first=year_first,
        decimal_mark=_learn_decimal_separator(invoice_text, values),
        is_total_rounded=learn_rounding(invoice_text, abs(total)) if total else None,
        currency=values.get("currency") or None,
        document_type=document_type,
        page_count=len(pages),
        first_page_words=extract_layout_words(pages[0]),
        later_page_words=[
            extract_layout_words(page)
            for page in later_pages[:-1][: _MAX_LATER_PAGE_COUNT - 1] + later_pages[-1:]
        ],
        heading_words=extract_heading_words(pages[0]),
        registration_numbers=select_registration_numbers(
            collect_evidence(pages, Extraction()).contact_terms
        ),
    )


def _is_net_plus_tax(values: Mapping[str, str]) -> bool:
    """Return whether the total in `values` is the sum of the net amount and the tax."""
    net, tax, total = (
        parse_amount(values.get(f"{role}_amount", ""), ".") for role in ("net", "tax", "total")
    )
    return net is not None and tax is not None and net + tax == total


def _describe_field(
    layout: TextLayout, field_name: str, value: str, spans: Sequence[Span]
) -> FieldSample:
    sample = describe_spans(layout, spans)
    if field_name.endswith("_date") or "amount" in field_name:
        return replace(sample, patterns=[build_pattern(span.text) for span in spans])
    return replace(
        sample, patterns=[build_pattern(value)], prefix=re.sub(r"\d{1,4}\D*$", "", value)
    )


def _locate_value(invoice_text: InvoiceText, field_name: str, value: str) -> _Spans:
    if field_name.endswith("_date"):
        return _locate_date(invoice_text, value)
    if "amount" not in field_name:
        return _locate_code(invoice_text, value)
    amount = parse_amount(value, ".")
    if amount is None:
        return _Spans([], [])
    return _locate_amount(invoice_text, field_name, abs(amount))


def _locate_date(invoice_text: InvoiceText, value: str) -> _Spans:
    spans, misread_spans = _Spans([], []), []
    for candidate in find_date_candidates(invoice_text):
        readings = (str(candidate.date_match.day_first), str(candidate.date_match.month_first))
        if value in readings:
            spans.approved.append(candidate.span)
        elif any(_is_misreading(candidate.span, reading, value) for reading in readings):
            misread_spans.append(candidate.span)
        else:
            spans.rejected.append(candidate.span)
    # A due date or a delivery date often differs from the issue date in one digit.
    if spans.approved or len(misread_spans) > 1:
        return _Spans(spans.approved, misread_spans * bool(spans.approved) + spans.rejected)
    return _Spans(misread_spans, spans.rejected)


def _locate_code(invoice_text: InvoiceText, value: str) -> _Spans:
    lines = [line for line in invoice_text.first_page_lines if line.has_digit]
    codes = [
        expand_code_span(invoice_text, span)
        for span in find_codes(invoice_text, lines[:_MAX_EXAMINED_LINE_COUNT])
    ]
    approved_spans = list(find_code_spans(invoice_text, value)) or [
        span for span in codes if _is_misreading(span, span.text, value)
    ]
    approved_spans = approved_spans[:_MAX_EXAMINED_COUNT]
    other_spans = [
        span
        for span in list(dict.fromkeys(codes))[:_MAX_EXAMINED_COUNT]
        if not any(map(span.has_overlap, approved_spans)) and build_label_key(span, invoice_text)
    ]
    other_spans.sort(key=lambda span: not invoice_text.find_side_label(span).concepts)
    return _Spans(approved_spans, other_spans)


def _locate_amount(invoice_text: InvoiceText, field_name: str, amount: Decimal) -> _Spans:
    spans_by_amount = index_amounts(invoice_text)
    approved_spans, other_spans = list(spans_by_amount.get(amount, ())), []
    is_printed, counterparts = bool(approved_spans), find_counterparts(invoice_text, amount)
    # A much smaller or larger amount does not compete with this one.
    for other_amount in [item for item in spans_by_amount if amount < 2 * item < 8 * amount]:
        for span in spans_by_amount[other_amount] if other_amount != amount else ():
            if span in approved_spans[-_MAX_EXAMINED_COUNT:]:
                continue
            if other_amount in counterparts and field_name == "total_amount":
                # Both are the total, and the rounding convention decides between them.
                approved_spans.append(span)
            elif not _is_misreading(span, f"{other_amount:.2f}", f"{amount:.2f}"):
                other_spans.append(span)
            elif not is_printed:
                approved_spans.append(span)
    other_spans.sort(key=lambda span: -span.line.row)
    labelled_spans = [
        (span, invoice_text.find_side_label(span) or invoice_text.find_upper_label(span))
        for span in other_spans[:_MAX_EXAMINED_COUNT]
    ]
    labelled_spans.sort(key=lambda item: not item[1].has_concept(*_SUM_CONCEPTS))
    return _Spans(
        _select_amount_spans(invoice_text, field_name, approved_spans[-_MAX_EXAMINED_COUNT:]),
        [
            span
            for span, label in labelled_spans
            if label and not label.has_concept(*_PAYMENT_CONCEPTS)
        ],
    )


def _select_amount_spans(layout: TextLayout, field_name: str, spans: list[Span]) -> list[Span]:
    """Return the `spans` that state the amount `field_name`, last first.

    The same amount is often printed as a line item or a payment too, whose label must not be
    learned.
    """
    labelled_spans = [(span, layout.find_side_label(span)) for span in reversed(spans)]
    stated_spans = [item for item in labelled_spans if not item[1].has_concept(*_PAYMENT_CONCEPTS)]
    named_spans = [item for item in stated_spans if item[1].has_concept(*_CONCEPTS[field_name])]
    return [span for span, _ in named_spans or stated_spans[:2] or labelled_spans]


def _is_misreading(span: Span, text: str, value: str) -> bool:
    """Return whether `text`, which was read at `span`, is `value` with one OCR error."""
    if not span.line.is_scanned:
        return False
    from rapidfuzz.distance import Levenshtein

    key, value_key = ("".join(split_folded_words(item)) for item in (text, value))
    return len(value_key) >= _MIN_MISREAD_LENGTH and Levenshtein.distance(key, value_key) <= 1


def _learn_year_order(invoice_text: InvoiceText, issue_date: str) -> bool | None:
    for span, date_match in invoice_text.dates:
        day = parse_year_first(span)
        is_year_last = issue_date in (str(date_match.day_first), str(date_match.month_first))
        if day and (str(day) == issue_date) != is_year_last:
            return not is_year_last
    return None


def _learn_date_order(invoice_text: InvoiceText, values: Mapping[str, str]) -> bool | None:
    for value in filter(None, map(values.get, ("issue_date", "due_date"))):
        for _, date_match in invoice_text.dates:
            readings = (str(date_match.day_first), str(date_match.month_first))
            if readings.count(value) == 1:
                return readings[0] == value
    return None


def _learn_decimal_separator(invoice_text: InvoiceText, values: Mapping[str, str]) -> str | None:
    for name in _CONCEPTS:
        amount = abs(parse_amount(values.get(name, ""), ".") or Decimal(0))
        for span in index_amounts(invoice_text).get(amount, ())[:_MAX_EXAMINED_COUNT]:
            number = next(item for item in invoice_text.numbers[span.line] if item.end == span.end)
            separators = [mark for mark in ".," if abs(number.parse_value(mark) or 0) == amount]
            if amount and len(separators) == 1:
                return separators[0]
    return None
