"""Find an equation in a tax summary, whose rows each have a base and its tax.

The rows are recognized by their arithmetic, so their headings need not be legible or known.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import combinations, permutations
from typing import NamedTuple

from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate
from pipeline.engines.invoices.amounts.amount_index import AmountIndex
from pipeline.engines.invoices.amounts.equations import (
    CENT,
    Adjustment,
    TotalEquation,
    is_tax_at_rate,
)
from pipeline.engines.invoices.amounts.line_item_rows import MAX_TAX_RATE
from pipeline.engines.invoices.invoice_text import InvoiceText

# These limits bound the search regardless of document length.
_MAX_ROWS, _MAX_COMBINED_ROWS, _MAX_ROW_AMOUNTS = 7, 4, 5
_SCORE = 0.75


class _SummaryRow(NamedTuple):
    base: AmountCandidate
    tax: AmountCandidate
    net: Decimal


def find_summary_equations(
    invoice_text: InvoiceText, amount_index: AmountIndex
) -> dict[Decimal, TotalEquation]:
    """Return an equation for each total that some rows of a tax summary add up to."""
    rows = [
        row
        for amounts in amount_index.by_row.values()
        if 1 < len(amounts) <= _MAX_ROW_AMOUNTS
        and (row := next(_parse_summary_row(invoice_text, amounts), None))
    ][-_MAX_ROWS:]
    roundings = [
        Adjustment("rounding", amount, sign * amount.magnitude)
        for amount in amount_index.find_best("rounding", 1)
        if 0 < amount.magnitude < 1
        for sign in (1, -1)
    ]
    equations: dict[Decimal, TotalEquation] = {}
    for count in range(1, _MAX_COMBINED_ROWS + 1):
        for combination in combinations(rows, count):
            if taxes := tuple(row.tax for row in combination if row.tax.magnitude):
                net = sum((row.net for row in combination), Decimal(0))
                first_base = combination[0].base
                base = replace(first_base, value=net, is_printed=net == first_base.magnitude)
                equation = TotalEquation(base, taxes, (), _SCORE)
                equations.setdefault(net + equation.tax, equation)
    rounded_equations = {
        total + rounding.signed_value: replace(equation, adjustments=(rounding,))
        for total, equation in equations.items()
        for rounding in roundings
    }
    return rounded_equations | equations


def _parse_summary_row(
    invoice_text: InvoiceText, amounts: Sequence[AmountCandidate]
) -> Iterator[_SummaryRow]:
    """Yield each pair of `amounts` whose ratio is a rate that is printed in their row."""
    rates = [
        (line, number.start, number.rate_value)
        for line in invoice_text.rows[amounts[0].row]
        for number in invoice_text.numbers.get(line, ())
        if not number.currency_symbol and 0 <= number.rate_value <= MAX_TAX_RATE
    ]
    for base, tax in permutations(amounts, 2):
        if tax.magnitude >= base.magnitude or not tax.is_money or 0 < tax.magnitude < 3 * CENT:
            continue
        for line, start, rate in rates:
            if (line, start) in (base.span[:2], tax.span[:2]):
                continue
            for net in (base.magnitude, base.magnitude - tax.magnitude):
                if is_tax_at_rate(net, tax.magnitude, rate) or not (rate or tax.magnitude):
                    yield _SummaryRow(base, replace(tax, rate=rate), net)
