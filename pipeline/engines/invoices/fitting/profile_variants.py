"""Alter labelled documents to show what a profile must overrule, and when it is wrong."""

import random
from collections import defaultdict
from dataclasses import replace

from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.domain.suppliers.names import TRAILING_FORMS, split_name_words
from pipeline.engines.invoices.fitting.documents import LabelledDocument
from pipeline.engines.invoices.header.reference_candidates import expand_code_span, find_codes
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.profiles.occurrences import build_label_key
from pipeline.engines.invoices.ranking.matching import is_same_value
from pipeline.engines.invoices.text_layout import Span

_SYLLABLES = [consonant + vowel for consonant in "BDFGKLMNPRSTVZ" for vowel in "AEIOU"]
_CONCEPTS = {
    "total_amount": ("total", "subtotal", "net", "due", "gross"),
    "issue_date": ("date", "due", "order"),
    "invoice_number": ("number", "order", "reference"),
}


def erase_name(document: LabelledDocument) -> LabelledDocument:
    """Return `document` without the scanned lines that have the supplier's name, as if unread."""
    name_words = {
        word for word in split_name_words(document.labels["supplier_name"][0]) if len(word) > 2
    }
    pages = []
    for page in document.pages:
        lines = [
            line
            for line in page.lines
            if page.engine == "text"
            or name_words.isdisjoint(split_name_words(" ".join(word.text for word in line)))
        ]
        pages.append(replace(page, words=tuple(word for line in lines for word in line)))
    # The erased lines may have other values too.
    return replace(
        document, pages=pages, labels={"supplier_name": document.labels["supplier_name"]}
    )


def drop_lines(document: LabelledDocument, rng: random.Random) -> LabelledDocument:
    """Return `document` without some of its lines, as another document of its supplier."""
    share = rng.uniform(0.1, 0.5)
    name_words = set(split_name_words(" ".join(document.labels["supplier_name"])))
    pages = [
        replace(
            page,
            words=tuple(
                word
                for line in page.lines
                if rng.random() > share
                or not name_words.isdisjoint(split_name_words(" ".join(w.text for w in line)))
                for word in line
            ),
        )
        for page in document.pages
    ]
    return replace(document, pages=pages)


def rename_supplier(document: LabelledDocument, rng: random.Random) -> LabelledDocument | None:
    """Return `document` as that of a sister company, or None if its name has no legal form."""
    name = document.labels["supplier_name"][0]
    words = split_name_words(name)
    old_words = [word for word in words if len(word) > 3 and word not in TRAILING_FORMS]
    if not old_words or words[-1] not in TRAILING_FORMS:
        return None
    old_words = [old_word := rng.choice(old_words)]
    new_word = "".join(rng.choices(_SYLLABLES, k=len(old_word) // 2 + 1))

    def rename_word(text: str) -> str:
        return new_word if split_folded_words(text) == old_words else text

    new_name = " ".join(map(rename_word, name.split()))
    if is_same_value("supplier_name", name, new_name):
        return None
    pages = [
        replace(
            page, words=tuple(word._replace(text=rename_word(word.text)) for word in page.words)
        )
        for page in document.pages
    ]
    return replace(document, pages=pages, labels={**document.labels, "supplier_name": [new_name]})


def select_other_convention(
    documents: tuple[LabelledDocument, LabelledDocument], rng: random.Random
) -> dict[str, tuple[str, str]]:
    """Return, by field, other values that have the same label in both `documents`.

    A reviewer may prefer such values, as with the amount before a commission.
    """
    texts = [InvoiceText(document.pages) for document in documents]
    values = {}
    for field_name in _CONCEPTS:
        first_values, second_values = (
            _index_other_values(text, field_name, document.labels.get(field_name, [""])[0])
            for text, document in zip(texts, documents, strict=True)
        )
        if labels := sorted(first_values.keys() & second_values.keys()):
            label = rng.choice(labels)
            values[field_name] = (first_values[label], second_values[label])
    return values


def _index_other_values(
    invoice_text: InvoiceText, field_name: str, labelled_value: str
) -> dict[str, str]:
    """Return the values that differ from `labelled_value`, by a label that only they have."""
    values_by_label: dict[str, set[str]] = defaultdict(set)
    for span, value in _list_values(invoice_text, field_name) if labelled_value else ():
        label = invoice_text.find_side_label(span) or invoice_text.find_upper_label(span)
        if label.has_concept(*_CONCEPTS[field_name]) and not label.has_concept("tax", "quantity"):
            values_by_label[build_label_key(span, invoice_text)].add(value)
    return {
        label: min(values)
        for label, values in values_by_label.items()
        if len(values) == 1 and not is_same_value(field_name, min(values), labelled_value)
    }


def _list_values(invoice_text: InvoiceText, field_name: str) -> list[tuple[Span, str]]:
    if field_name == "issue_date":
        return [
            (span, str(match.day_first or match.month_first))
            for span, match in invoice_text.dates
            if not match.is_ambiguous
        ]
    if field_name == "invoice_number":
        spans = find_codes(invoice_text, invoice_text.first_page_lines)
        return [(span, expand_code_span(invoice_text, span).text) for span in spans]
    return [
        (Span(line, number.start, number.end), f"{abs(value):.2f}")
        for line in invoice_text.numbers
        for number in invoice_text.find_amounts(line)
        if (value := number.parse_value(None))
    ]
