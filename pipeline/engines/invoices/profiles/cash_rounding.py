"""Find totals that are printed both before and after cash rounding."""

from decimal import Decimal

from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.profiles.occurrences import index_amounts

_CENT, _UNIT = Decimal("0.01"), Decimal("0.05")
_MAX_ROW_DISTANCE = 4


def is_rounded(amount: Decimal) -> bool:
    return not (amount / _UNIT) % 1 if amount.adjusted() < 15 else True


def find_counterparts(invoice_text: InvoiceText, amount: Decimal) -> list[Decimal]:
    """Return the printed amounts that `amount` is rounded to, or that are rounded to it.

    `amount` itself need not be printed.
    """
    spans = index_amounts(invoice_text)
    own_rows = [span.line.row for span in spans.get(amount, ())][-6:]
    return [
        other_amount
        for cent_count in range(-4, 5)
        if (other_amount := amount + cent_count * _CENT) in spans
        and is_rounded(other_amount) != is_rounded(amount)
        and (
            not own_rows
            or any(
                abs(span.line.row - row) <= _MAX_ROW_DISTANCE
                for span in spans[other_amount][-6:]
                for row in own_rows
            )
        )
    ]


def has_rounding_row(invoice_text: InvoiceText) -> bool:
    """Return whether a row rounds the total. One below the payment rounds only the change."""
    spans, rows = index_amounts(invoice_text), invoice_text.rows
    return any(
        any("rounding" in line.concepts for line in rows[span.line.row])
        and not any("tender" in line.concepts for line in rows[span.line.row - 1])
        for cent_count in range(1, 5)
        for span in spans.get(cent_count * _CENT, ())[-6:]
    )


def get_rounding_state(invoice_text: InvoiceText, amount: Decimal) -> bool | None:
    """Return whether the total `amount` is after cash rounding, or None if nothing is rounded."""
    if find_counterparts(invoice_text, amount) or has_rounding_row(invoice_text):
        return is_rounded(amount)
    return None


def learn_rounding(invoice_text: InvoiceText, approved_total: Decimal) -> bool | None:
    """Return whether the reviewer prefers the rounded total, or None if there was no choice."""
    state = get_rounding_state(invoice_text, approved_total)
    return state if state or find_counterparts(invoice_text, approved_total) else None
