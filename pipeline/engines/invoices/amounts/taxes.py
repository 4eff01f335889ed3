"""Build the table of tax charged at each rate."""

from collections.abc import Iterator
from decimal import Decimal
from itertools import combinations

from pipeline.domain.fields import Row
from pipeline.domain.parsing.amounts import format_number
from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate
from pipeline.engines.invoices.amounts.amount_index import AmountIndex
from pipeline.engines.invoices.amounts.equations import is_tax_at_rate
from pipeline.engines.invoices.amounts.line_item_rows import MAX_TAX_RATE, LineItem
from pipeline.engines.invoices.amounts.total_selection import TotalSelection
from pipeline.engines.invoices.field_selection import (
    CONFIDENCE_HIGH,
    CONFIDENCE_LOW,
    CONFIDENCE_VERY_HIGH,
    FieldSelection,
)
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Span

# All subsets of the items are enumerated up to this item count.
_MAX_SUBSET_ITEMS = 10


def build_tax_rows(
    invoice_text: InvoiceText,
    amount_index: AmountIndex,
    total: TotalSelection,
    selections: dict[str, FieldSelection],
    items: list[LineItem],
) -> list[Row]:
    """Return the tax breakdown, or an empty list if none sums to the selected tax amount."""
    if "tax_amount" not in selections:
        return []
    tax = Decimal(selections["tax_amount"].value)
    partial_taxes = [
        amount for amount in amount_index.find_best("tax", 12) if 0 < amount.magnitude < tax
    ]
    splits = [
        split
        for count in (2, 3, 4)
        for split in combinations(partial_taxes, count)
        if sum(amount.magnitude for amount in split) == tax
    ]
    equation_taxes = (
        total.equation.taxes
        if total.equation
        else [
            amount for amount in amount_index.find_by_magnitude(tax) if amount.get_role_score("tax")
        ][-1:]
    )
    for split in (*splits[:3], equation_taxes):
        sorted_taxes = sorted(split, key=lambda amount: (amount.row, amount.span.left))
        rows = [
            _build_tax_row(invoice_text, amount_index, amount, selections.get("net_amount"))
            for amount in sorted_taxes
        ]
        if rows and all(rows):
            if len(rows) == 1 and "net_amount" not in rows[0]:
                item_amounts = [item.amount for item in items]
                rows[0] |= _find_mismatched_base(invoice_text, amount_index, total, item_amounts)
            return rows
    return _build_single_rate_rows(invoice_text, selections, items)


def _build_single_rate_rows(
    invoice_text: InvoiceText, selections: dict[str, FieldSelection], items: list[LineItem]
) -> list[Row]:
    """Return one row if exactly one rate, printed anywhere, takes the net amount to the tax."""
    net, tax = selections.get("net_amount"), selections["tax_amount"]
    if not net:
        return []
    spans_by_rate = {
        number.rate_value: Span(line, number.start, number.end)
        for line, numbers in invoice_text.numbers.items()
        for number in numbers
        if number.is_percent and (number.rate_value or "tax" in line.concepts)
    } | {cell.value: cell.span for item in items if (cell := item.cells.get("tax_rate"))}
    net_value, tax_value = Decimal(net.value), Decimal(tax.value)
    rates = [
        FieldSelection(format_number(rate), span, CONFIDENCE_HIGH, is_confirmed=True)
        for rate, span in spans_by_rate.items()
        if (is_tax_at_rate(net_value, tax_value, rate) if tax_value else not rate)
    ]
    if len(rates) != 1:
        return []
    return [
        {"rate": rates[0].to_field(), "net_amount": net.to_field(), "tax_amount": tax.to_field()}
    ]


def _find_mismatched_base(
    invoice_text: InvoiceText,
    amount_index: AmountIndex,
    total: TotalSelection,
    item_amounts: list[Decimal],
) -> Row:
    """Return the net amount if the only tax does not match its rate, so that validation reports the
    mismatch.
    """
    equation = total.equation
    if not equation or not equation.base or equation.adjustments or len(equation.taxes) != 1:
        return {}
    net, tax = equation.base, equation.taxes[0]
    if (
        not tax.rate
        or not tax.magnitude
        or not amount_index.has_explicit_totals_block(total.amount)
    ):
        return {}
    effective_rate = 100 * tax.magnitude / net.magnitude
    if tax.rate % 1 and effective_rate.quantize(tax.rate) == tax.rate:
        return {}  # The rate is printed rounded.
    rates = {
        number.rate_value
        for line in invoice_text.numbers.values()
        for number in line
        if number.is_percent
    }
    if effective_rate > tax.rate:
        is_confident = all(rate < effective_rate for rate in rates)
    elif any(
        is_tax_at_rate(subset_sum, tax.magnitude, tax.rate)
        for subset_sum in _iter_subset_sums(item_amounts)
    ):
        return {}  # The other items are untaxed.
    else:
        matches_items = (
            len(item_amounts) <= _MAX_SUBSET_ITEMS and sum(item_amounts) == net.magnitude
        )
        has_no_other_amounts = {amount.magnitude for amount in amount_index.candidates} <= {
            net.magnitude,
            tax.magnitude,
            total.amount.magnitude,
        }
        is_exempt = any("untaxed" in line.concepts for line in invoice_text.lines)
        is_confident = len(rates) == 1 and not is_exempt and (matches_items or has_no_other_amounts)
    return {
        "net_amount": net.to_selection(
            CONFIDENCE_HIGH if is_confident else CONFIDENCE_LOW, is_confirmed=True
        ).to_field()
    }


def _iter_subset_sums(item_amounts: list[Decimal]) -> Iterator[Decimal]:
    for count in range(1, len(item_amounts)) if len(item_amounts) <= _MAX_SUBSET_ITEMS else ():
        yield from (sum(subset, Decimal(0)) for subset in combinations(item_amounts, count))


def _build_tax_row(
    invoice_text: InvoiceText,
    amount_index: AmountIndex,
    tax: AmountCandidate,
    net: FieldSelection | None,
) -> Row:
    """Return a row with `tax`, its rate, and its base if a matching one is printed."""
    occurrences = [
        tax,
        *[
            amount
            for amount in amount_index.find_by_magnitude(tax.magnitude)
            if amount.get_role_score("tax")
        ][-4:],
    ]
    for amount in occurrences:
        bases = [
            _build_confirmed_selection(amount)
            for amount in (*amount_index.by_row[amount.row], *amount_index.find_best("net", 6))
        ]
        for rate in _iter_rate_candidates(invoice_text, amount):
            for base in (*bases, *filter(None, [net])):
                matches_rate = is_tax_at_rate(
                    Decimal(base.value), tax.magnitude, Decimal(rate.value)
                )
                if matches_rate or (base is net and not tax.magnitude and not Decimal(rate.value)):
                    cells = {
                        "rate": rate,
                        "net_amount": base,
                        "tax_amount": _build_confirmed_selection(amount),
                    }
                    return {name: selection.to_field() for name, selection in cells.items()}
    if tax.rate is None:
        return {}
    rate = next(
        _iter_rate_candidates(invoice_text, tax),
        FieldSelection(format_number(tax.rate), None, CONFIDENCE_HIGH),
    )
    return {"rate": rate.to_field(), "tax_amount": _build_confirmed_selection(tax).to_field()}


def _build_confirmed_selection(amount: AmountCandidate) -> FieldSelection:
    return amount.to_selection(CONFIDENCE_VERY_HIGH, is_confirmed=True)


def _iter_rate_candidates(
    invoice_text: InvoiceText, tax: AmountCandidate
) -> Iterator[FieldSelection]:
    """Yield the percentages in the row of `tax`, then that row's plain numbers, then nearby
    percentages.
    """
    row_index = tax.row
    nearby_lines = [
        line for row in invoice_text.rows[max(0, row_index - 12) : row_index + 3] for line in row
    ]
    for lines, is_percent in (
        (invoice_text.rows[row_index], True),
        (invoice_text.rows[row_index], False),
        (nearby_lines, True),
    ):
        for line in lines:
            for number in invoice_text.numbers.get(line, ()):
                if (
                    number.is_percent == is_percent
                    and not number.currency_symbol
                    and Span(line, number.start, number.end) != tax.span
                    and 0 <= number.rate_value <= MAX_TAX_RATE
                ):
                    yield FieldSelection(
                        format_number(number.rate_value),
                        Span(line, number.start, number.end),
                        CONFIDENCE_HIGH,
                    )
