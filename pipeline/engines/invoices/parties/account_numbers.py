"""Select the supplier's IBAN and each party's VAT number."""

import re
from collections.abc import Collection, Iterator
from itertools import islice

from pipeline.domain.suppliers.accounts import find_valid_iban_variant
from pipeline.domain.validation.check_digits import is_invalid_vat_number
from pipeline.engines.invoices.field_selection import (
    CONFIDENCE_HIGH,
    CONFIDENCE_VERY_HIGH,
    FieldSelection,
)
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Label, Line, Span

_IBAN = re.compile(r"(?:(?<![A-Za-z\d])|(?<=IBAN))[A-Z]{2} ?[\dO]{2}(?:[ .-]?[A-Z\d]){8,34}")
_LOWERCASE_IBAN = re.compile(r"\b[A-Za-z][a-z]\d\d ?[A-Za-z\d]{4}(?: ?\d){7}", re.ASCII)
_GROUP_END = re.compile(r"[A-Z\d](?![A-Z\d])|\d(?=BIC|SWIFT)")
_NEXT_LABEL = re.compile(r" ?(?:BIC|SWIFT)| [A-Z]{1,}(?![A-Z\d])(?! \d)| [A-Z]{5}")
_VAT = re.compile(
    r"""(?<![A-Z\d])(?:
        CHE[ -]?\d{3}[ .]?\d{3}[ .]?\d{3}
      | NL\ ?(?:\d[ .]?){9}B[ .]?\d\d
      | FR\ ?[A-Z\d]{2}(?:\ ?\d){9}
      | AT\ ?U(?:\ ?\d){8}
      | ES[ -]?[A-Z\d]-?\d{7}-?[A-Z\d]
      | IE\ ?\d[A-Z\d]\d{5}[A-Z]{1,2}
      | CY\ ?\d{8}[A-Z]
      | (?:BE|BG|CZ|DE|DK|EE|EL|FI|GB|HR|HU|IT|LT|LU|LV|MT|NO|PL|PT|RO|SE|SI|SK|XI)
        [ -]{0,2}\d(?:[ .-]?\d){7,11}
    )(?![A-Za-z\d]|[ .]\d{2,4}\ \d)""",
    re.VERBOSE,
)
# A VAT number without a country prefix is accepted only with a label.
_UNPREFIXED_VAT = re.compile(r"(?<![\w/.,-])(?:[A-Z]-?)?\d(?:[.-]?[A-Z\d]| \d){7,16}(?![\w/,%])")
_MIN_IBAN_LENGTH = 15


def select_account_numbers(
    invoice_text: InvoiceText, buyer_lines: Collection[Line]
) -> dict[str, FieldSelection]:
    selections: dict[str, FieldSelection] = {}
    for line in invoice_text.lines:
        if not line.has_digit or len(line.text) < 8:
            continue
        for name, selection in _find_account_numbers(invoice_text, line, buyer_lines):
            if name not in selections or _rank_selection(name, selection) > _rank_selection(
                name, selections[name]
            ):
                selections[name] = selection
    return selections


def _rank_selection(field_name: str, selection: FieldSelection) -> tuple[bool, float]:
    """Return the sort key of `selection`.

    An invalid IBAN in a text layer ranks first, so that a valid one cannot hide it.
    """
    is_text_layer = selection.span is not None and not selection.span.line.is_scanned
    return (
        field_name == "iban" and is_text_layer and not selection.is_confirmed,
        selection.confidence,
    )


def _find_account_numbers(
    invoice_text: InvoiceText, line: Line, buyer_lines: Collection[Line]
) -> Iterator[tuple[str, FieldSelection]]:
    used_spans: list[Span] = []
    for match in _IBAN.finditer(_uppercase_iban(line)):
        span = Span(line, *match.span())
        if iban := _parse_iban(invoice_text, span):
            used_spans.append(iban.span or span)
            yield (
                "buyer_iban" if _is_debited_account(invoice_text, span, buyer_lines) else "iban",
                iban,
            )
    for span, has_country_prefix in _find_vat_numbers(invoice_text, line):
        if any(span.has_overlap(used_span) for used_span in used_spans):
            continue
        used_spans.append(span)
        number, is_labelled = (
            _normalize_identifier(span.text),
            _is_vat_label(_find_label(invoice_text, span)),
        )
        is_valid = has_country_prefix and not is_invalid_vat_number(number)
        if is_valid or is_labelled:
            party = "buyer" if _is_buyer_identifier(invoice_text, span, buyer_lines) else "supplier"
            confidence = (
                CONFIDENCE_VERY_HIGH
                if is_valid and is_labelled
                else CONFIDENCE_HIGH - 0.02 * (not has_country_prefix)
            )
            yield (
                f"{party}_vat_number",
                FieldSelection(number, span, confidence, is_confirmed=is_valid),
            )


def _uppercase_iban(line: Line) -> str:
    return _LOWERCASE_IBAN.sub(lambda match: match[0].upper(), line.text)


def _normalize_identifier(text: str) -> str:
    return "".join(filter(str.isalnum, text)).upper()


def _find_label(invoice_text: InvoiceText, span: Span) -> Label:
    return (invoice_text.find_side_label(span) or invoice_text.find_upper_label(span)).take_last(6)


def _parse_iban(invoice_text: InvoiceText, span: Span) -> FieldSelection | None:
    """Return the prefix of `span` with valid check digits, or else the text after an "IBAN"
    label.
    """
    line, start, _ = span
    if sum(map(str.isdigit, span.text)) < 8:
        return None
    candidate_spans = [
        Span(line, start, group.end()) for group in _GROUP_END.finditer(line.text, start, span.end)
    ]
    for candidate_span in reversed(candidate_spans):
        if number := find_valid_iban_variant(
            _normalize_identifier(candidate_span.text), line.is_scanned
        ):
            return FieldSelection(number, candidate_span, CONFIDENCE_VERY_HIGH, is_confirmed=True)
    label = _find_label(invoice_text, span)
    has_iban_label = any(term.key == "iban" for term in label.terms)
    if not has_iban_label and not _has_iban_format(span, label):
        return None
    # The IBAN may wrap onto the next line or contain column-wide gaps.
    for continuation_lines in (
        invoice_text.get_right_lines(line),
        islice(invoice_text.iter_column(span, 1, 1), 1),
    ):
        number = _normalize_identifier(span.text)
        for word in islice(
            (word for continuation_line in continuation_lines for word in continuation_line.words),
            6,
        ):
            number += _normalize_identifier(word.text)
            if full_iban := find_valid_iban_variant(number, line.is_scanned):
                return FieldSelection(full_iban, span, CONFIDENCE_VERY_HIGH, is_confirmed=True)
    next_label_match = _NEXT_LABEL.search(line.text, start + _MIN_IBAN_LENGTH, span.end + 1)
    source_span = Span(line, start, next_label_match.start() if next_label_match else span.end)
    number = _normalize_identifier(source_span.text)
    is_masked = "XXX" in number or line.text[span.end :].lstrip()[:1] in ("*", "x", "•")
    return None if is_masked else FieldSelection(number, source_span, CONFIDENCE_HIGH)


def _has_iban_format(span: Span, label: Label) -> bool:
    """Return whether `span` has its country's IBAN format and `label` indicates no other kind of
    reference.
    """
    from stdnum import iban

    if label.has_concept("reference", "order", "invoice", "code", "direct_debit", "tax", "other"):
        return False
    number = _normalize_identifier(span.text)
    return number.isascii() and any(
        iban.is_valid(
            number[:2] + iban.calc_check_digits(number[:end]) + number[4:end], check_country=False
        )
        for end in range(_MIN_IBAN_LENGTH, len(number) + 1)
    )


def _find_vat_numbers(invoice_text: InvoiceText, line: Line) -> Iterator[tuple[Span, bool]]:
    for match in _VAT.finditer(line.text):
        yield Span(line, *match.span()), True
    if any(
        not row_line.concepts.isdisjoint({"tax", "registration"})
        for row_line in (line, *invoice_text.get_left_lines(line)[:1])
    ):
        for match in _UNPREFIXED_VAT.finditer(line.text):
            if 8 <= len(_normalize_identifier(match[0])) <= 15 and not invoice_text.find_amounts(
                line
            ):
                yield Span(line, *match.span()), False


def _is_vat_label(label: Label) -> bool:
    trailing_label = label.take_last(4)
    return trailing_label.has_concept("vat_number") or (
        trailing_label.has_concept("tax")
        and not trailing_label.has_concept("invoice", "amount", "total", "contact", "bank")
    )


def _is_debited_account(
    invoice_text: InvoiceText, span: Span, buyer_lines: Collection[Line]
) -> bool:
    """Return whether the account at `span` is the buyer's.

    An ambiguous account counts as the supplier's, so that it is validated.
    """
    label = _find_label(invoice_text, span)
    if label.has_concept("supplier", "ours", "payee"):
        return False
    if label.take_last(3).has_concept("buyer", "yours") and label.take_last(2).has_concept("bank"):
        return True
    return _is_buyer_identifier(invoice_text, span, buyer_lines) and any(
        "direct_debit" in line.concepts for line in invoice_text.lines
    )


def _is_buyer_identifier(
    invoice_text: InvoiceText, span: Span, buyer_lines: Collection[Line]
) -> bool:
    label = _find_label(invoice_text, span)
    if label.has_concept("supplier", "ours"):
        return False
    return (
        label.has_concept("buyer", "yours") or span.line in buyer_lines or label.line in buyer_lines
    )
