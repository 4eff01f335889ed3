"""Findings about text that is hidden, struck through or cut off."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from pipeline.domain.fields import Field, Row
from pipeline.domain.findings import Finding
from pipeline.domain.pages import Box, Page, Word
from pipeline.domain.validation.key_fields import get_field_label

FieldExtractor = Callable[[Sequence[Page]], Row]

_PROTECTED_FIELDS = (
    "iban",
    "total_amount",
    "amount_due",
    "invoice_number",
    "issue_date",
)
# Hidden text has little context, so even a labelled value in it has modest confidence.
_MIN_HIDDEN_CONFIDENCE = 0.55
# In page widths: about one character.
_ADJACENCY_MARGIN = 0.008
# The other amounts sum to the struck total, so a person confirms its replacement.
_REPLACEMENT_CONFIDENCE = 0.6
_CENT_AMOUNT = re.compile(r"^\D{0,3}[\d.,']*\d[.,]\d\d\D{0,3}$")
_AMOUNT = re.compile(r"\d[.,]\d")
_ACCOUNT = re.compile(
    r"\b(?:iban|account|acct|a/c|sort code|routing|konto|compte|cuenta|conto|rekening)"
    r"\D{0,16}\d(?:[ -]?\d){5,}",
    re.IGNORECASE,
)


def check_hidden_text(
    pages: Sequence[Page], fields: Row, extract_fields: FieldExtractor
) -> Iterator[Finding]:
    """Yield a finding if hidden text gives another value for a key field or an account."""
    hidden_pages = [
        replace(page, words=page.hidden)
        for page in pages
        if any(_get_digits(word.text) for word in page.hidden)
    ]
    if not hidden_pages:
        return
    hidden_fields = extract_fields(hidden_pages)
    visible_digits = _get_digits("".join(page.text for page in pages))
    for name in _PROTECTED_FIELDS:
        if not (field := fields.get(name)):
            continue
        hidden_text = " ".join(word.text for word in _find_words_at(field, hidden_pages))
        if _get_digits(hidden_text) in _get_digits(field.text):
            hidden_text = ""
        hidden_field = hidden_fields.get(name)
        if (
            hidden_field
            and hidden_field.value != field.value
            and hidden_field.confidence > _MIN_HIDDEN_CONFIDENCE
            and _get_digits(hidden_field.text) not in visible_digits
        ):
            hidden_text = hidden_field.text
        if hidden_text:
            message = (
                f"The page shows the {get_field_label(name)} “{field.text or field.value}”, "
                f"but the file also has the hidden text “{hidden_text}”."
            )
            yield Finding("hidden-text-differs", "business", message, name)
            return
    # The extractor selects one IBAN, and no domestic account.
    visible_text = "\n".join(page.text for page in pages)
    for match in _ACCOUNT.finditer("\n".join(page.text for page in hidden_pages)):
        if _get_digits(match[0]) not in visible_digits and _ACCOUNT.search(visible_text):
            message = f"The file has the hidden account “{match[0]}”, which the page does not show."
            yield Finding("hidden-text-differs", "business", message)
            return


def check_struck_values(pages: Sequence[Page], fields: Row) -> Iterator[Finding]:
    """Yield a finding for each key field whose value is one that was struck through.

    A total can be derived again from its parts, and a number can be repeated elsewhere.
    """
    struck_digits = {
        _get_digits(text)
        for page in pages
        if page.struck
        for text in (
            *(word.text for word in page.struck),
            *replace(page, words=page.struck).text.splitlines(),
        )
    }
    for name in _PROTECTED_FIELDS:
        field = fields.get(name)
        digits = _get_digits(field.text or field.value) if field else ""
        if len(digits) > 2 and digits in struck_digits:
            message = (
                f"The {get_field_label(name)} “{fields[name].value}” is struck through on the page."
            )
            yield Finding("struck-value", "reading", message, name)


def replace_struck_total(pages: Sequence[Page], fields: Row) -> Row:
    """Return `fields` with a total that is struck through replaced by the amount next to it."""
    total = fields.get("total_amount")
    if not total or not _CENT_AMOUNT.search(total.value):
        return fields
    for page in pages:
        for struck_word in page.struck:
            if _get_digits(struck_word.text) != _get_digits(total.value):
                continue
            distances = {
                word: _measure_gap(word.box, struck_word.box, page.width / page.height)
                for word in page.words
                # The amount above a total is usually its tax.
                if _CENT_AMOUNT.search(word.text) and word.box.bottom > struck_word.box.top + 0.002
            }
            word = min(distances, key=distances.__getitem__, default=None)
            if word and distances[word] < 2 * (struck_word.box.bottom - struck_word.box.top):
                value = Decimal(_get_digits(word.text)).scaleb(-2).copy_sign(Decimal(total.value))
                field = Field(str(value), word.text, _REPLACEMENT_CONFIDENCE, page.number, word.box)
                return {**fields, "total_amount": field}
    return fields


def _measure_gap(box: Box, other: Box, aspect_ratio: float) -> float:
    """Return the distance between `box` and `other`, in page heights."""
    horizontal_gap = max(box.left - other.right, other.left - box.right) * aspect_ratio
    return max(horizontal_gap, box.top - other.bottom, other.top - box.bottom)


def check_cropped_amounts(pages: Sequence[Page], fields: Row) -> Iterator[Finding]:
    """Yield a finding if the edge of a page cuts through the total or through several amounts."""
    for page in pages:
        amounts = [word for word in page.cropped if _AMOUNT.search(word.text)]
        total = fields.get("total_amount")
        if len(amounts) > 1 or (
            total and _find_words_at(total, [replace(page, words=page.cropped)])
        ):
            message = f"Amounts are cut off at the edge of page {page.number}. Check the total."
            yield Finding("cut-off", "reading", message, "total_amount")
            return


def _get_digits(text: str) -> str:
    return re.sub(r"\D", "", text)


def _find_words_at(field: Field, pages: Sequence[Page]) -> list[Word]:
    """Return the words of `pages` that overlap or touch `field`."""
    if not (box := field.box):
        return []
    return [
        word
        for page in pages
        if page.number == field.page
        for word in page.words
        if _is_adjacent(word.box, box)
    ]


def _is_adjacent(box: Box, other: Box) -> bool:
    return (
        other.top < (box.top + box.bottom) / 2 < other.bottom
        and box.left - _ADJACENCY_MARGIN < other.right
        and other.left < box.right + _ADJACENCY_MARGIN
    )
