"""Find a document's amounts and score each for its possible roles in the totals."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple

from pipeline.domain.parsing.amounts import NumberMatch, format_amount
from pipeline.engines.invoices.amounts.label_scores import (
    SUM_CONCEPTS,
    RoleScores,
    score_label_roles,
)
from pipeline.engines.invoices.currency import get_decimal_count, select_currency
from pipeline.engines.invoices.field_selection import FieldSelection
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.supplier_hints import SupplierHint
from pipeline.engines.invoices.text_layout import Label, Line, Span
from pipeline.engines.invoices.vocabulary import Term

# The fields that have no ranker, for which an approved label counts as a label of this role.
_ROLE_BY_FIELD = {"net_amount": "net", "tax_amount": "tax", "amount_due": "due"}
_MAX_INTEGER_DIGITS = 7
_MAX_TIP_ROWS = 7


@dataclass(frozen=True, eq=False)
class AmountCandidate:
    span: Span
    value: Decimal
    roles: RoleScores
    # The percentage printed with the amount.
    rate: Decimal | None = None
    # Whether the text is also valid with the other decimal separator.
    is_ambiguous: bool = False
    # False for a value derived from the amount at `span`.
    is_printed: bool = True
    # Whether the amount has cents or a currency.
    is_money: bool = True
    # Whether an approved document of the supplier had its total at this label.
    has_approved_label: bool = False

    @cached_property
    def magnitude(self) -> Decimal:
        return abs(self.value)

    @property
    def is_integer(self) -> bool:
        """Whether the amount is printed without cents."""
        return self.value.as_tuple().exponent == 0 and not self.span.text.rstrip("€$£ ").endswith(
            ("-", "=")
        )

    @cached_property
    def row(self) -> int:
        return self.span.line.row

    def get_role_score(self, role: str) -> float:
        return self.roles.get(role, 0.0)

    def to_selection(self, confidence: float, is_confirmed: bool = False) -> FieldSelection:
        """Return a selection of the absolute value, because credit note amounts are output as
        positive.
        """
        return FieldSelection(
            format_amount(self.magnitude),
            self.span if self.is_printed else None,
            confidence,
            is_confirmed,
        )


class RowLabel(NamedTuple):
    label: Label
    rate: Decimal | None
    # Whether other amounts are between the label and this amount.
    is_distant: bool


def find_amount_candidates(
    invoice_text: InvoiceText,
    decimal_separator: str | None,
    item_rows: Collection[int],
    hint: SupplierHint,
) -> list[AmountCandidate]:
    candidates = []
    tip_rows = _find_suggested_tip_rows(invoice_text)
    for line, numbers in invoice_text.numbers.items():
        for number in numbers if line.row not in tip_rows else ():
            value = (
                number.parse_likely_value(decimal_separator)
                if _can_be_amount(invoice_text, number, line)
                else None
            )
            if value is None:
                continue
            span = Span(line, number.start, number.end)
            roles, rate = (
                ({}, None) if line.row in item_rows else _score_amount_roles(invoice_text, span)
            )
            if number.digits.isdecimal() and not number.currency_symbol:
                roles = {role: 0.7 * role_score for role, role_score in roles.items()}
            field_names = hint.find_amount_fields(span, invoice_text)
            has_approved_label = "total_amount" in field_names
            for name in () if has_approved_label else sorted(field_names):
                roles = {**roles, _ROLE_BY_FIELD[name]: max(roles.get(_ROLE_BY_FIELD[name], 0), 1)}
            if roles or field_names or number.currency_symbol or not number.digits.isdecimal():
                # Amounts rarely have three decimals, so the locale alone does not confirm them.
                is_ambiguous = number.parse_value(None) is None and (
                    not decimal_separator or decimal_separator in number.digits
                )
                candidates.append(
                    AmountCandidate(
                        *(span, value, roles, rate, is_ambiguous),
                        is_money=number.is_money,
                        has_approved_label=has_approved_label,
                    )
                )
    if (
        decimal_separator
        and any(candidate.is_ambiguous for candidate in candidates)
        and (currency := select_currency(invoice_text, [], None, None))
        and get_decimal_count(currency.value) == 3
    ):
        return [replace(candidate, is_ambiguous=False) for candidate in candidates]
    return candidates


def _find_suggested_tip_rows(invoice_text: InvoiceText) -> set[int]:
    """Return the indexes of rows that show the total with a suggested tip percentage."""
    rows: set[int] = set()
    for heading in (line for line in invoice_text.lines if "suggestion" in line.concepts):
        for row in invoice_text.rows[heading.row : heading.row + _MAX_TIP_ROWS]:
            has_tax = any("tax" in line.concepts for line in row)
            if not has_tax and any(_find_rate(invoice_text, line) for line in row):
                rows.add(row[0].row)
    # Without a heading, consecutive rows each have a tip and the total with it.
    option_rows = {line.row for line in invoice_text.numbers if {"tip", "total"} <= line.concepts}
    return rows | {row for row in option_rows if option_rows & {row - 1, row + 1}}


def find_row_label(invoice_text: InvoiceText, span: Span) -> RowLabel:
    """Return the nearest label to the left of `span`."""
    rate, is_distant = None, False
    for line in (span.line, *invoice_text.get_left_lines(span.line)):
        end = span.start if line is span.line else len(line.text)
        rate = rate if rate is not None else _find_rate(invoice_text, line, end)
        for number in (*reversed(invoice_text.find_amounts(line, 0, end)), None):
            terms = [
                term for term in line.terms if (number.end if number else 0) <= term.start < end
            ]
            words = list(filter(_is_word, terms))
            # "20% of 150.00" and "Tax (on 150.00)" are only connectors, so keep searching for the
            # label.
            if words and not (number and all(term.concepts & {"filler", "on"} for term in words)):
                return RowLabel(Label(terms, line), rate, is_distant)
            if number:
                is_inside_line = line is not span.line and number.start > 0
                is_distant, end = is_distant or not (words or is_inside_line), number.start
    return RowLabel(Label(), rate, is_distant)


def _is_word(term: Term) -> bool:
    return len(term.key) > 1 and term.concepts.isdisjoint(("money", "unit"))


def _can_be_amount(invoice_text: InvoiceText, number: NumberMatch, line: Line) -> bool:
    if number.is_percent or number.is_money:
        return number.is_money
    if number.digits.isdecimal() and (
        len(number.digits) > _MAX_INTEGER_DIGITS or number.digits[:-1].startswith("0")
    ):
        return False
    # Accept an integer only at the end of its line, and not as the quantity next to an amount.
    if number.digits.isdecimal() and any(
        map(invoice_text.find_amounts, takewhile(_has_no_words, invoice_text.get_right_lines(line)))
    ):
        return False
    return number.end >= len(line.text) - 2


def _has_no_words(line: Line) -> bool:
    return not any(map(_is_word, line.terms))


def _score_amount_roles(invoice_text: InvoiceText, span: Span) -> tuple[RoleScores, Decimal | None]:
    label, rate, is_distant = find_row_label(invoice_text, span)
    if label.take_last(1).has_concept("thereof", "including") and _has_trailing_tax_name(
        invoice_text, span
    ):
        return {"tax": 1.0, "included": 1.0}, rate
    is_followed = _has_following_amount(invoice_text, span)
    if not is_distant and not is_followed:
        label = _extend_wrapped_label(invoice_text, label, span)
    roles = score_label_roles(label, rate is not None)
    if not is_distant and not is_followed and (roles or (label and label.line is span.line)):
        return roles, rate
    heading, depth = _find_column_heading(invoice_text, span)
    if heading.has_concept("price", "quantity") or (
        heading.has_concept("rate") and not heading.has_concept("amount", "total", "tax")
    ):
        return (roles if roles and not is_followed else {}), rate
    column_roles = score_label_roles(heading, False)
    if column_roles and (not roles or label.has_concept(*SUM_CONCEPTS, "tax")):
        # A single value under its heading, or a table's summary row, scores like a labelled value.
        is_summary_value = label.has_concept(*SUM_CONCEPTS) or (
            not depth and not _has_amount_below(invoice_text, span)
        )
        weight = (0.95 if is_summary_value else 0.75) * (
            0.5 if label.unknown_count and depth else 1
        )
        rate = rate if rate is not None else _find_rate(invoice_text, heading.line)
        return {role: weight * role_score for role, role_score in column_roles.items()}, rate
    if is_followed and "tax" in roles:
        return {"net": 0.5, "tax": 0.5}, rate
    if (
        not roles
        and not is_distant
        and (misaligned_line := invoice_text.find_misaligned_label(span.line, 2.2))
        and not invoice_text.find_amounts(misaligned_line)
    ):
        return score_label_roles(Label(misaligned_line.terms, misaligned_line), False), _find_rate(
            invoice_text, misaligned_line
        )
    return {
        role: role_score * (0.6 if is_followed else 0.85) for role, role_score in roles.items()
    }, rate


def _has_trailing_tax_name(invoice_text: InvoiceText, span: Span) -> bool:
    """Return whether a tax name follows `span`, as in "includes 6.50 VAT", or wraps below it."""
    words = list(filter(_is_word, Span(span.line, span.end, len(span.line.text)).terms))
    if not words and "(" in span.prefix.text:
        lower_line = next(invoice_text.iter_column(span.line.to_span(), 1, 0.8), None)
        words = lower_line.terms if lower_line and lower_line.text.endswith(")") else []
    return Label(words[:1]).has_concept("tax")


def _has_following_amount(invoice_text: InvoiceText, span: Span) -> bool:
    """Return whether another amount follows `span` in its row with no label in between."""
    later_amounts = invoice_text.find_amounts(span.line, span.end)
    if later_amounts or Span(span.line, span.end, len(span.line.text)).terms[1:]:
        return bool(later_amounts) and not any(
            map(_is_word, Span(span.line, span.end, later_amounts[0].start).terms)
        )
    numeric_lines = takewhile(_has_no_words, invoice_text.get_right_lines(span.line))
    return any(
        (not number.is_percent and not number.digits.isdecimal()) or number.currency_symbol
        for line in numeric_lines
        for number in invoice_text.numbers.get(line, ())
    )


def _extend_wrapped_label(invoice_text: InvoiceText, label: Label, span: Span) -> Label:
    """Return `label` joined with the line above or below if it wraps in a narrow cell."""
    line = label.line
    if not line or line is span.line or line.has_digit:
        return label
    for direction in (-1, 1):
        adjacent_line = next(invoice_text.iter_column(line.to_span(), direction, 0.5), None)
        if (
            not adjacent_line
            or any(row_line.has_digit for row_line in invoice_text.rows[adjacent_line.row])
            or len(adjacent_line.terms) > 3
        ):
            continue
        upper_line, lower_line = (adjacent_line, line) if direction < 0 else (line, adjacent_line)
        if upper_line.terms and (
            upper_line.terms[-1].concepts & {"including", "excluding"}
            or upper_line.text.lower().rstrip("-") == "sub"
        ):
            return Label(upper_line.join_line(lower_line).terms, line)
    return label


def _find_rate(
    invoice_text: InvoiceText, line: Line | None, end: int | None = None
) -> Decimal | None:
    numbers = invoice_text.numbers.get(line, ()) if line else ()
    rates = [
        number for number in numbers if number.is_percent and (end is None or number.end <= end)
    ]
    return rates[-1].rate_value if rates else None


def _find_column_heading(invoice_text: InvoiceText, span: Span) -> tuple[Label, int]:
    """Return the column heading of `span` and the number of amounts between the two."""
    depth = 0
    for line in islice(invoice_text.iter_column(span, -1, max_gap=3), 8):
        if invoice_text.find_amounts(line):
            depth += 1
        elif not _has_no_words(line):
            heading = invoice_text.slice_heading(span, line)
            upper_line = next(invoice_text.iter_column(line.to_span(), -1, 0.5), None)
            if (
                upper_line
                and not upper_line.has_digit
                and len(heading.terms) == 1
                and heading.has_concept("amount", "total")
            ):
                heading = Label(
                    invoice_text.slice_heading(line.to_span(), upper_line).terms + heading.terms,
                    line,
                )
            return heading, depth
    return Label(), depth


def _has_amount_below(invoice_text: InvoiceText, span: Span) -> bool:
    lower_line = next(invoice_text.iter_column(span, 1, max_gap=1), None)
    return lower_line is not None and bool(invoice_text.find_amounts(lower_line))
