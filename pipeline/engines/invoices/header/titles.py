"""Detect document titles and credit notes."""

from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate, find_row_label
from pipeline.engines.invoices.field_selection import (
    CONFIDENCE_HIGH,
    CONFIDENCE_LOW,
    CONFIDENCE_VERY_HIGH,
    FieldSelection,
)
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Label, Line

DOCUMENT_CONCEPTS = ("invoice", "credit_note", "receipt", "document")
_TITLE_CONCEPTS = {*DOCUMENT_CONCEPTS, "copy", "number", "date", "on", "filler", "tax"}
# Minimum height ratios of a title to a competing title, and of a headline to the median line.
_TITLE_HEIGHT_RATIO, _HEADLINE_HEIGHT_RATIO = 1.15, 1.4


def detect_credit_note(invoice_text: InvoiceText, total: AmountCandidate | None) -> FieldSelection:
    title_selection = _detect_credit_note_by_title(
        invoice_text, total is not None and total.value < 0
    )
    if title_selection.value == "true" or total is None:
        return title_selection
    if total.value >= 0:
        is_refund = (
            find_row_label(invoice_text, total.span).label.take_last(1).has_concept("refund")
        )
        return title_selection.cap_confidence() if is_refund else title_selection
    # A stray dash or parenthesis can resemble a minus sign, but rarely on a second amount as well.
    negative_amounts = {
        number.digits
        for numbers in invoice_text.numbers.values()
        for number in numbers
        if number.is_negative and number.is_money
    }
    span = total.span
    has_clear_minus = "-" in span.text and not span.line.is_scanned and "- " not in span.text
    # After an integer, a dash may mean zero cents.
    has_clear_minus = has_clear_minus and not (
        span.text.endswith("-") and total.value.as_tuple().exponent == 0
    )
    # Parentheses may also enclose a remark on another amount, or repeat an amount written in words.
    has_negative_parentheses = (
        "(" in span.text
        and Label(span.prefix.terms).unknown_count < 2
        and all(
            number.is_negative
            for line in invoice_text.numbers
            for number in invoice_text.find_amounts(line)
        )
    )
    is_confident = has_clear_minus or has_negative_parentheses or len(negative_amounts) > 1
    return FieldSelection(
        "true", span, CONFIDENCE_HIGH if is_confident else CONFIDENCE_LOW, is_confirmed=True
    )


def is_title(line: Line, *concepts: str) -> bool:
    """Return whether `line` starts with a document name in `concepts` and is not a sentence."""
    if line.concepts.isdisjoint(concepts) or len(line.terms) > 11:
        return False
    words = Label(line.terms)
    name_index = words.find_concept(*concepts)
    name, terms_before, terms_after = (
        line.terms[name_index],
        line.terms[:name_index],
        line.terms[name_index + 1 :],
    )
    if len(name.key) < 3 and not words.has_concept("number"):
        return False
    is_sentence = line.text[name.start].islower() or (
        len(terms_after) > 3 and not terms_after[0].concepts
    )
    if terms_after and is_sentence and not line.has_digit:
        return False
    return all(term.concepts & _TITLE_CONCEPTS for term in terms_before) or (
        name_index == 1 and not terms_after
    )


def _detect_credit_note_by_title(
    invoice_text: InvoiceText, has_negative_total: bool
) -> FieldSelection:
    credit_titles = [
        line
        for line in invoice_text.first_page_lines
        if (is_title(line, "credit_note") or _is_headline(invoice_text, line, "refund"))
        and not _is_amount_label(invoice_text, line)
    ]
    if not credit_titles:
        return FieldSelection("false", None, CONFIDENCE_VERY_HIGH)
    credit_title = max(credit_titles, key=lambda line: line.height)
    invoice_titles = [
        line
        for line in invoice_text.first_page_lines
        if is_title(line, "invoice") and "credit_note" not in line.concepts
    ]
    if taller_titles := [
        line for line in invoice_titles if line.height > _TITLE_HEIGHT_RATIO * credit_title.height
    ]:
        is_far_below = credit_title.row > taller_titles[0].row + 12
        return FieldSelection("false", None, CONFIDENCE_HIGH if is_far_below else CONFIDENCE_LOW)
    # A form titled "Invoice / Credit note" is ambiguous.
    has_both_titles = (
        "invoice" in credit_title.concepts
        and "/" in credit_title.text
        and not credit_title.has_digit
    )
    follows_invoice_title = any(
        line.row < credit_title.row and _TITLE_HEIGHT_RATIO * line.height > credit_title.height
        for line in invoice_titles
    )
    # A correction may also replace an invoice or add to it.
    credit_note_lines = (line for line in invoice_text.lines if "credit_note" in line.concepts)
    is_correction = "correction" in credit_title.concepts and not has_negative_total
    is_correction = is_correction and all(
        "correction" in line.concepts for line in credit_note_lines
    )
    is_ambiguous = has_both_titles or follows_invoice_title or is_correction
    return FieldSelection(
        "true",
        credit_title.to_span(),
        CONFIDENCE_LOW if is_ambiguous else CONFIDENCE_VERY_HIGH,
        is_confirmed=True,
    )


def _is_headline(invoice_text: InvoiceText, line: Line, concept: str) -> bool:
    """Return whether `line` is a single large word for `concept`. At normal size it is a label."""
    if len(line.terms) != 1 or concept not in line.concepts:
        return False
    return line.height > _HEADLINE_HEIGHT_RATIO * invoice_text.median_line_height


def _is_amount_label(invoice_text: InvoiceText, line: Line) -> bool:
    """Return whether `line` labels an amount or a column of amounts on a regular invoice."""
    left_lines = invoice_text.get_left_lines(line)
    if len(left_lines) > 1 and any("description" in row_line.concepts for row_line in left_lines):
        return True
    return any(
        invoice_text.find_amounts(row_line)
        for row_line in (line, *invoice_text.get_right_lines(line))
    )
