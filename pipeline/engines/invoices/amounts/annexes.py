"""Exclude the tables that follow an invoice's totals, such as usage details and timesheets."""

from collections import defaultdict
from decimal import Decimal

from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate
from pipeline.engines.invoices.amounts.label_scores import CONFIDENT_SCORE
from pipeline.engines.invoices.amounts.line_item_rows import LineItem
from pipeline.engines.invoices.invoice_text import InvoiceText

_SUM_ROLES = frozenset({"net", "subtotal", "total"})
_MAX_HEADING_TERMS = 8


def drop_annex(
    invoice_text: InvoiceText, items: list[LineItem], candidates: list[AmountCandidate]
) -> tuple[list[LineItem], list[AmountCandidate]]:
    """Return `items` and `candidates` without those of an annex.

    An annex follows a total and is not part of any printed sum of all items. Either it has a
    heading, or the totals before it are complete and account for the preceding items.
    """
    sum_magnitudes = {amount.magnitude for amount in candidates if _SUM_ROLES & amount.roles.keys()}
    items_sum, leading_sum = sum((item.amount for item in items), Decimal(0)), Decimal(0)
    if abs(items_sum) in sum_magnitudes:
        return items, candidates
    candidates_by_row = defaultdict(list)
    for candidate in candidates:
        candidates_by_row[candidate.row].append(candidate)
    for index, item in enumerate(items):
        gap_rows = range(items[index - 1].row + 1 if index else 0, item.row)
        amounts = [amount for row in gap_rows for amount in candidates_by_row[row]]
        totals = [amount for amount in amounts if amount.get_role_score("total") >= CONFIDENT_SCORE]
        if totals:
            has_heading = any(
                "annex" in line.concepts and len(line.terms) <= _MAX_HEADING_TERMS
                for row in invoice_text.rows[totals[0].row + 1 : item.row]
                for line in row
            )
            is_summed = bool(index) and any(
                amount.magnitude == abs(leading_sum) for amount in amounts
            )
            if has_heading and (is_summed or _has_final_total(amounts)):
                # The annex's own sum must not compete with the invoice's total.
                annex_sum = abs(items_sum - leading_sum)
                return items[:index], [
                    amount
                    for amount in candidates
                    if amount.row < item.row
                    or (amount.roles and amount.magnitude != annex_sum)
                    or amount.get_role_score("due")
                ]
            is_new_page = item.cells["amount"].span.line.page is not totals[-1].span.line.page
            if is_summed and (is_new_page or _has_final_total(amounts)):
                return items[:index], candidates
        leading_sum += item.amount
    return items, candidates


def _has_final_total(amounts: list[AmountCandidate]) -> bool:
    """Return whether `amounts` include a tax or an amount due, unlike the sum of one section."""
    return any(amount.roles.keys() & {"tax", "due"} for amount in amounts)
