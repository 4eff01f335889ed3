"""Classify what the words around a date say that it is."""

from pipeline.engines.invoices.header.titles import DOCUMENT_CONCEPTS
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.ranking.model import Features
from pipeline.engines.invoices.text_layout import Label, Span

_OTHER_EVENT_CONCEPTS = (
    *("other", "order", "purchase_order", "previous", "not_invoice", "paid", "registration"),
)
_MAX_LABEL_TERMS, _MAX_SENTENCE_TERMS = 3, 10
_MIN_WRAPPED_SENTENCE_TERMS = 7
_DEADLINE_CONCEPTS = frozenset(
    ("until", "due", "terms", "days", "in_full", "discount", "paid", "direct_debit", "amount")
)


def classify_date(invoice_text: InvoiceText, span: Span, side_label: Label) -> str | None:
    """Return the kind of label that the date at `span` has, such as "due", or None."""
    kind = _classify_label(_extend_wrapped_label(invoice_text, side_label))
    if side_label.has_concept("on", "date") and (kind is None or len(side_label.terms) == 1):
        kind = _classify_preceding_reference(invoice_text, span, side_label) or kind
    if side_label.line is not span.line or not side_label:
        upper_label = invoice_text.find_upper_label(span)
        if kind is None or (
            not invoice_text.is_label_of(side_label, span)
            and _is_column_heading(invoice_text, upper_label)
        ):
            kind = _classify_heading(invoice_text, span, upper_label) or kind
    prefix = span.prefix
    if kind is None and prefix.text.rstrip().endswith(":") and len(prefix.terms) > 3:
        # In a long label, the first terms identify the date.
        return _classify_label(Label(prefix.terms[:3]))
    return kind


def describe_context(invoice_text: InvoiceText, span: Span, side_label: Label) -> Features:
    """Return a feature for each payment concept in the label of `span`, and in its sentence."""
    terms = span.prefix.terms
    upper_line = None if side_label.terms[2:] else next(invoice_text.iter_column(span, -1, 1), None)
    if upper_line and len(upper_line.terms) >= _MIN_WRAPPED_SENTENCE_TERMS:
        terms = upper_line.terms + terms
        side_label = Label(terms)
    label = (side_label or invoice_text.find_upper_label(span)).take_last(_MAX_LABEL_TERMS)
    following_terms = Span(span.line, span.end, len(span.line.text)).terms
    sentence = Label(terms[-_MAX_SENTENCE_TERMS:] + following_terms[:4])
    return {
        **{f"near:{concept}": 1.0 for concept in label.concepts & _DEADLINE_CONCEPTS},
        **{f"sentence:{concept}": 1.0 for concept in sentence.concepts & _DEADLINE_CONCEPTS},
    }


def _classify_label(label: Label) -> str | None:
    last_five, last_three = label.take_last(5), label.take_last(3)
    if last_five.has_concept("due", "terms") and not last_three.has_concept("issued"):
        if label.has_concept("discount", "previous") or label.take_last(1).has_concept("other"):
            return "other_deadline"
        return "due" if last_five.has_concept("due") else "terms"
    if last_three.has_concept("number") and not last_five.has_concept("date", "issued", "on"):
        return "number"
    if last_three.has_concept("issued") or (
        last_five.has_concept("date") and last_five.has_concept(*DOCUMENT_CONCEPTS)
    ):
        return _classify_issue_label(last_five)
    has_time = last_three.has_concept("date") and label.take_last(1).has_concept("time")
    if last_three.has_concept("paid") and last_three.has_concept("date", "on"):
        return "other_event" if last_three.has_concept("previous") else "paid"
    if label.take_last(4).has_concept(*_OTHER_EVENT_CONCEPTS) and not has_time:
        return "order" if last_five.has_concept("order") else "other_event"
    if not last_three.has_concept("date"):
        return None
    is_qualified = last_three.has_concept("number") or (
        last_three.unknown_count and last_three.find_concept("date") > 0
    )
    return "qualified_date" if is_qualified else "date"


def _classify_issue_label(label: Label) -> str:
    """Classify `label`. "Invoice and delivery date" qualifies, "Invoice delivery date" does not."""
    if label.has_concept("previous", "not_invoice"):
        return "other_event"
    label = Label(term for term in label.terms if "time" not in term.concepts)
    if not label.has_concept(*DOCUMENT_CONCEPTS):
        return "other_event" if label.take_last(3).has_concept(*_OTHER_EVENT_CONCEPTS) else "issued"
    words = Label(
        term for term in label.terms if "and" in term.concepts or "filler" not in term.concepts
    )
    next_term = Label(words.terms[words.find_concept(*DOCUMENT_CONCEPTS) + 1 :][:1])
    return "other_event" if next_term.has_concept(*_OTHER_EVENT_CONCEPTS) else _name_document(label)


def _name_document(label: Label) -> str:
    is_invoice = label.has_concept("invoice") and not label.has_concept("credit_note")
    return "invoice" if is_invoice else "document"


def _extend_wrapped_label(invoice_text: InvoiceText, label: Label) -> Label:
    """Return the line above `label` if it wraps at a slash: "Invoice date", "/Delivery date"."""
    if not label.line or not label.line.text.startswith("/"):
        return label
    line = next(invoice_text.iter_column(label.line.to_span(), -1, 0.8), None)
    return Label(line.terms, line) if line and "date" in line.concepts else label


def _classify_heading(invoice_text: InvoiceText, span: Span, upper_label: Label) -> str | None:
    """Classify `upper_label`. A generic "Date" refers to the number whose label precedes it."""
    heading, reference = upper_label.line, Label()
    if heading and "/" in heading.text and any(map(str.isdigit, span.prefix.text)):
        # One heading, "Order no./Date", spans both values.
        reference, upper_label = Label(heading.terms[:-1]), Label(heading.terms[-1:])
    elif (
        heading
        and len(heading.terms) == 1
        # In a longer header row, the headings are independent.
        and (heading.terms[0].key == "dated" or not invoice_text.get_right_lines(heading))
    ):
        left_lines = invoice_text.get_left_lines(heading)[:1]
        reference = Label(term for line in left_lines for term in line.terms)
    if (
        upper_label.has_concept("date")
        and reference.has_concept("number")
        and not reference.has_concept("date")
    ):
        if reference.has_concept("order", "purchase_order", "not_invoice", "previous", "reference"):
            return "order"
        if reference.has_concept("invoice", "credit_note"):
            return _name_document(reference)
    return _classify_label(upper_label)


def _is_column_heading(invoice_text: InvoiceText, upper_label: Label) -> bool:
    """Return whether `upper_label` is a label with no value to its right."""
    return upper_label.line is not None and not any(
        line.has_digit for line in invoice_text.get_right_lines(upper_label.line)[:1]
    )


def _classify_preceding_reference(
    invoice_text: InvoiceText, span: Span, side_label: Label
) -> str | None:
    """Classify a date by the reference before it, as in "Facture n° 12 du 3 mai 2024"."""
    label = Label(span.prefix.terms)
    for line in invoice_text.get_left_lines(span.line)[:3]:
        if label.has_concept(*DOCUMENT_CONCEPTS, *_OTHER_EVENT_CONCEPTS):
            break
        label = Label(line.terms + label.terms)
    # "Date" after another label-value pair is a separate label, whereas "Dated" continues it.
    if side_label.has_concept("date") and not label.has_concept(*DOCUMENT_CONCEPTS):
        is_order = Label(span.prefix.terms).has_concept("order", "purchase_order", "not_invoice")
        return "qualified_date" if is_order else None
    if label.has_concept(*_OTHER_EVENT_CONCEPTS):
        return "other_event"
    if label.has_concept(*DOCUMENT_CONCEPTS):
        return "in_sentence" if label.unknown_count > 2 else _name_document(label)
    return "date" if label.has_concept("number") and not label.unknown_count else None
