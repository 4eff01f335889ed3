"""Collect the amounts that may be a document's total, printed or derived."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate
from pipeline.engines.invoices.amounts.amount_index import AmountIndex
from pipeline.engines.invoices.amounts.label_scores import CONFIDENT_SCORE

_MAX_LABELLED_TOTALS = 10
# The role score of a total that is inferred only from the amount due.
_IMPLIED_TOTAL_SCORE = 0.9


def collect_possible_totals(amount_index: AmountIndex) -> list[AmountCandidate]:
    """Return one amount for each magnitude that is labelled as a sum, derived from other amounts,
    the largest or the most repeated.
    """
    by_magnitude: dict[Decimal, AmountCandidate] = {}
    money_amounts = [amount for amount in reversed(amount_index.candidates) if amount.is_money]
    for amount in (
        *amount_index.find_best("total", _MAX_LABELLED_TOTALS, min_score=0.1),
        *[item for item in amount_index.candidates if item.has_approved_label][-4:],
        *_derive_totals_from_amount_due(amount_index),
        *_derive_totals_from_terms(amount_index),
        *sorted(amount_index.candidates, key=lambda amount: amount.magnitude)[-1:],
        *sorted(money_amounts, key=lambda amount: -amount.magnitude)[:2],
        *sorted(
            (amount for amount in money_amounts if amount.magnitude),
            key=lambda amount: -len(amount_index.find_by_magnitude(amount.magnitude)),
        )[:1],
    ):
        if not amount.magnitude and amount.get_role_score("due"):
            continue
        known_amount = by_magnitude.setdefault(amount.magnitude, amount)
        if amount.get_role_score("total") > known_amount.get_role_score("total"):
            by_magnitude[amount.magnitude] = amount
    return list(by_magnitude.values())


def _derive_totals_from_terms(amount_index: AmountIndex) -> Iterator[AmountCandidate]:
    """Yield the cash tendered minus the change, and the net amount plus the tax."""
    has_stated_total = bool(amount_index.find_best("total", 1, CONFIDENT_SCORE))
    # Each entry is (a term, the value, whether the value counts if it is not printed).
    differences = [
        (cash, cash.magnitude - change.magnitude, True)
        for cash in amount_index.find_best("tender", 1, CONFIDENT_SCORE)
        for change in amount_index.find_best("change", 1, CONFIDENT_SCORE)
        if 0 < change.magnitude < cash.magnitude
    ]
    sums = [
        (
            tax,
            (net.magnitude + tax.magnitude).copy_sign(net.value),
            tax.row >= net.row and not (index or has_stated_total),
        )
        for index, net in enumerate(amount_index.find_best("net", 3))
        for tax in amount_index.find_best("tax", 2)
        if tax.magnitude
    ]
    for term, value, may_be_unprinted in (*differences, *sums):
        if occurrences := amount_index.find_by_magnitude(abs(value)):
            yield occurrences[-1]
        elif may_be_unprinted:
            yield replace(term, value=value, roles={}, is_printed=False)


def _derive_totals_from_amount_due(amount_index: AmountIndex) -> Iterator[AmountCandidate]:
    """Yield the total before payments and previous balances, if no label identifies it."""
    due_amounts = amount_index.find_best("due", 1, min_score=CONFIDENT_SCORE)
    if any(
        not amount.get_role_score("due") and amount.get_role_score("total") >= CONFIDENT_SCORE
        for amount_due in due_amounts
        for amount in amount_index.find_by_magnitude(amount_due.magnitude)
    ):
        return
    has_stated_total = any(
        not amount.get_role_score("due")
        for amount in amount_index.find_best("total", 3, min_score=_IMPLIED_TOTAL_SCORE)
    )
    for amount_due in due_amounts:
        for magnitude in sorted(
            amount_due.magnitude + offset
            for offset in amount_index.payment_offsets
            if amount_due.magnitude + offset > 0
        ):
            charges = [
                amount
                for amount in amount_index.find_by_magnitude(magnitude)
                if not amount.get_role_score("paid") and not amount.get_role_score("previous")
            ]
            if charges:
                yield replace(charges[-1], roles={"total": _IMPLIED_TOTAL_SCORE})
            elif not has_stated_total:
                yield replace(
                    amount_due,
                    value=magnitude,
                    roles={"total": _IMPLIED_TOTAL_SCORE},
                    is_printed=False,
                )
