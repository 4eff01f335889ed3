"""Find the labels of a reference number, and describe what they say that it is."""

import re
from typing import NamedTuple

from pipeline.engines.invoices.header.reference_candidates import expand_code_span, is_date
from pipeline.engines.invoices.header.titles import DOCUMENT_CONCEPTS, is_title
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Label, Line, Span

# With one of these concepts, a "number" label is not the document number.
_OTHER_NUMBER_CONCEPTS = (
    *("other", "previous", "not_invoice", "order", "purchase_order", "buyer", "supplier", "tax"),
    *("contact", "bank", "registration", "street", "address", "code", "description", "tender"),
    *("total", "grand", "amount", "due", "terms", "paid", "consignee", "quantity", "net", "gross"),
    *("register", "country", "guest", "unit", "price"),
)
_OTHER_DOCUMENT_CONCEPTS = (
    *("previous", "not_invoice", "other", "tender", "order", "total", "amount", "address"),
)
_LABEL_WITH_VALUE = re.compile(r"[^:]+: ?[^:]+")
_PERIOD = re.compile(r"(?:[01]?\d/)?20[0-4]\d")


class CodeLabel(NamedTuple):
    label: Label
    is_above: bool = False
    # Whether a label beside the code takes precedence over this one.
    is_overridden: bool = False


def find_code_labels(invoice_text: InvoiceText, span: Span) -> list[CodeLabel]:
    """Return the labels beside and above the code at `span`. Some may be empty."""
    line, side_label, prefix = span.line, invoice_text.find_side_label(span), span.prefix.terms
    if len(prefix) == 1 and len(prefix[0].key) < 5 and not any(map(str.isdigit, span.prefix.text)):
        # A symbol or series prefix precedes the digits, and the actual label is further away.
        outer_label = invoice_text.find_side_label(line.to_span())
        upper_label = invoice_text.find_upper_label(line.to_span())
        extended_labels = [
            CodeLabel(Label(label.terms + prefix, label.line), label is upper_label)
            for label in (outer_label, upper_label)
            if label
        ]
        if invoice_text.is_label_of(outer_label, line.to_span()):
            return extended_labels[:1]
        return [CodeLabel(side_label), *extended_labels]
    if span.start > 2 and (side_label.line is line or prefix):
        code = expand_code_span(invoice_text, span)
        if code.start < span.start and Label(code.prefix.terms[-1:]).has_concept("invoice"):
            # The letters of a series may also be a word of the vocabulary.
            return [CodeLabel(invoice_text.find_side_label(code))]
        return [CodeLabel(side_label)]
    # Digit groups form one value if they share a short heading.
    upper_label = invoice_text.find_upper_label(expand_code_span(invoice_text, span))
    if span.start or not upper_label.line or len(upper_label.line.terms) > 2:
        upper_label = invoice_text.find_upper_label(span)
    is_overridden = invoice_text.is_label_of(side_label, span)
    return [CodeLabel(side_label), CodeLabel(upper_label, True, is_overridden)]


def classify_label(full_label: Label) -> str:
    """Return what `full_label` names, such as "invoice", "number", "other" or "unknown"."""
    label, qualifier = _split_label(full_label)
    order_label = full_label.take_last(3)
    if (
        order_label.has_concept("purchase_order", "order")
        and not order_label.has_concept("total", "amount", "street", *DOCUMENT_CONCEPTS)
        and order_label.take_last(2).has_concept("purchase_order", "order", "number")
    ):
        return "purchase_order" if order_label.has_concept("purchase_order") else "order"
    if label.has_concept(*_OTHER_NUMBER_CONCEPTS) or qualifier.has_concept(
        *_OTHER_DOCUMENT_CONCEPTS
    ):
        return "other"
    words = Label(qualifier.terms + label.terms)
    if not words.has_concept("number", "reference") and (
        words.has_concept("date", "issued") or qualifier.has_concept("supplier", "buyer")
    ):
        return "other"
    kinds = ("credit_note", "invoice", "receipt", "document", "number", "reference")
    return next(filter(label.has_concept, kinds), "unknown")


def describe_label(
    invoice_text: InvoiceText, code_label: CodeLabel, kind: str, span: Span
) -> dict[str, float]:
    """Return the features of `code_label`, which `classify_label` classified as `kind`."""
    full_label, line = code_label.label, span.line
    label, qualifier = _split_label(full_label)
    label_line, words = full_label.line or line, Label(qualifier.terms + label.terms)
    has_number_term, has_prefix = (
        words.has_concept("number", "reference"),
        _has_series_prefix(label, span),
    )
    is_below_label, remainder = line.row != label_line.row, Span(line, span.end, len(line.text))
    is_date_like = is_date(invoice_text, span) and not has_prefix
    features: dict[str, float] = {
        f"label:{kind}": True,
        "number_term": has_number_term,
        "label_above": code_label.is_above,
        "label_overridden": code_label.is_overridden,
        "label_in_prose": len(label_line.terms) > 9 and label_line.terms[0] not in label.terms,
        "unknown_words": min(label.unknown_count - has_prefix, 2),
        "unknown_qualifier": qualifier.unknown_count > 0,
        "date_like": is_date_like,
        "labelled_date": is_date_like
        and (words.has_concept("date") or not has_number_term or "on" in label.terms[-1].concepts),
        "street_line": Label(span.prefix.terms[:-1] + remainder.terms).has_concept("street"),
        "heading_has_value": is_below_label and bool(_LABEL_WITH_VALUE.fullmatch(label_line.text)),
        "starts_sentence": not span.start and remainder.text[:2].strip().isalpha(),
        "in_phrase_below": is_below_label and len(line.words) > 2,
    }
    if kind in DOCUMENT_CONCEPTS:
        features["weakly_attached"] = not has_number_term and _is_weakly_attached(
            invoice_text, full_label, span
        )
        features["with_reference"] = label.has_concept("reference")
    elif kind in ("number", "reference"):
        features |= {
            "generic+unknown_words": label.unknown_count > has_prefix,
            "generic+after_digits": any(map(str.isdigit, span.prefix.text)),
            "generic+below_title": _is_below_title(invoice_text, label_line),
            "generic+next_to_date": _is_next_to_date(invoice_text, span),
        }
    return features


def _split_label(full_label: Label) -> tuple[Label, Label]:
    """Split `full_label` at the document name into (label, qualifier). "Numéro de la" is a
    qualifier.
    """
    trailing_label = full_label.take_last(7)
    if not trailing_label.has_concept(*DOCUMENT_CONCEPTS):
        return full_label.take_last(4), Label()
    name_index = start = trailing_label.find_concept(*DOCUMENT_CONCEPTS)
    while start > 1 and "filler" in trailing_label.terms[start - 1].concepts:
        start -= 1
    qualifier_terms = trailing_label.terms[max(0, start - 1) : name_index]
    # Text before a colon, such as "Subject:", is not a qualifier.
    is_separated = (
        bool(qualifier_terms)
        and trailing_label.line is not None
        and ":"
        in trailing_label.line.text[qualifier_terms[0].end : trailing_label.terms[name_index].start]
    )
    return Label(trailing_label.terms[name_index:], trailing_label.line), Label(
        () if is_separated else qualifier_terms
    )


def _has_series_prefix(label: Label, span: Span) -> bool:
    """Return whether the last term of `label` starts the code at `span`, as in "No. FA 17"."""
    last_term = label.terms[-1]
    return (
        not last_term.concepts
        and 1 < len(last_term.key) < 5
        and last_term in span.prefix.terms
        and span.line.text[last_term.start : last_term.end].isupper()
    )


def _is_weakly_attached(invoice_text: InvoiceText, label: Label, span: Span) -> bool:
    """Return whether `span` is only near the title `label`, as a year or phone number may be."""
    if _PERIOD.fullmatch(span.text):
        return True
    if not label.line or invoice_text.is_label_of(label, span) or any(map(str.isalpha, span.text)):
        return False
    if label.line.row == span.line.row:
        return span.line.left - label.line.right > 15 * span.line.height
    is_under_title = label.line.height > 1.4 * span.line.height
    return is_under_title and (span.text != span.line.text or sum(map(str.isdigit, span.text)) > 9)


def _is_next_to_date(invoice_text: InvoiceText, span: Span) -> bool:
    """Return whether `span` is next to a generic "Date" label, which makes a generic "No." the
    document number.
    """
    for row in invoice_text.rows[max(0, span.line.row - 1) : span.line.row + 2]:
        for line in row:
            for date_match in invoice_text.dates_by_line.get(line, ())[:1]:
                label = invoice_text.find_side_label(Span(line, date_match.start, date_match.end))
                if (
                    len(label.terms) == 1
                    and label.has_concept("date")
                    and abs(line.left - span.line.left) < 4 * line.height
                ):
                    return True
    return False


def _is_below_title(invoice_text: InvoiceText, line: Line) -> bool:
    nearby_lines = (
        nearby_line
        for row in invoice_text.rows[max(0, line.row - 3) : line.row + 1]
        for nearby_line in row
    )
    return any(
        is_title(nearby_line, *DOCUMENT_CONCEPTS)
        and not nearby_line.has_digit
        and len(nearby_line.terms) < 4
        for nearby_line in nearby_lines
    )
