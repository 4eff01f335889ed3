"""Find an equation by position: a subtotal, and every amount between it and the total.

Unlike the equations between labelled amounts, this accepts deductions and charges whose labels
are not in the vocabulary.
"""

from collections.abc import Sequence
from decimal import Decimal
from itertools import product

from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate
from pipeline.engines.invoices.amounts.amount_index import AmountIndex
from pipeline.engines.invoices.amounts.equations import SIGNS_BY_ROLE, Adjustment, TotalEquation

_MAX_TERMS, _MAX_ROWS, _MAX_OCCURRENCES = 5, 9, 3
_SUM_ROLES = frozenset({"net", "subtotal", "total"})
# These amounts change the balance, not the total.
_BALANCE_ROLES = frozenset({"paid", "tender", "change", "previous", "carried"})
# Only an equation whose terms all have labels is conclusive.
_LABELLED_SCORE, _UNLABELLED_SCORE = 0.8, 0.65


def find_column_equation(amount_index: AmountIndex, total: AmountCandidate) -> TotalEquation | None:
    """Return the shortest column of amounts that starts at a subtotal and sums to `total`."""
    for occurrence in amount_index.find_by_magnitude(total.magnitude)[:_MAX_OCCURRENCES]:
        if "total" not in occurrence.roles or not _BALANCE_ROLES.isdisjoint(occurrence.roles):
            continue
        terms: list[AmountCandidate] = []
        for row in range(occurrence.row - 1, occurrence.row - 1 - _MAX_ROWS, -1):
            amounts = [
                amount
                for amount in amount_index.by_row.get(row, ())
                if amount.is_money or not occurrence.is_money
            ]
            if not amounts or not amounts[-1].magnitude:
                continue
            amount = amounts[-1]
            if not _BALANCE_ROLES.isdisjoint(amount.roles) or len(terms) > _MAX_TERMS:
                break
            if _SUM_ROLES.isdisjoint(amount.roles) or amount.get_role_score("tax"):
                terms.insert(0, amount)
            elif terms and (equation := _solve_signs(amount_index, amount, terms, occurrence)):
                return equation
    return None


def _solve_signs(
    amount_index: AmountIndex,
    base: AmountCandidate,
    terms: Sequence[AmountCandidate],
    total: AmountCandidate,
) -> TotalEquation | None:
    if base.magnitude == total.magnitude:
        return None
    # Between a total and an amount due, a deduction reduces only the balance.
    is_untaxed = not any(tax.magnitude for tax in amount_index.find_best("tax", 2))
    can_deduct = "due" not in total.roles or (is_untaxed and "gross" in base.roles)
    is_labelled = all(term.roles for term in terms)
    has_tax = any(term.get_role_score("tax") for term in terms)
    options = [
        [
            option
            for option in _list_options(term, has_tax)
            if option.signed_value >= 0
            or option.role in ("commission", "rounding")
            or (can_deduct and (option.role != "withholding" or "due" not in total.roles))
        ]
        for term in terms
    ]
    for signed_terms in product(*options):
        if base.magnitude + sum(term.signed_value for term in signed_terms) == total.magnitude:
            return TotalEquation(
                base,
                tuple(term.amount for term in signed_terms if term.role == "tax"),
                tuple(term for term in signed_terms if term.role != "tax" and term.signed_value),
                _LABELLED_SCORE if is_labelled else _UNLABELLED_SCORE,
                has_unknown_terms=not is_labelled,
            )
    return None


def _list_options(amount: AmountCandidate, has_tax: bool) -> list[Adjustment]:
    """Return each role and sign that `amount` can have in an equation."""
    magnitude = amount.magnitude
    if amount.get_role_score("tax") or (has_tax and amount.rate and not amount.roles):
        # A tax that the prices include adds nothing.
        return [Adjustment("tax", amount, magnitude), Adjustment("included", amount, Decimal(0))]
    role = next((role for role in SIGNS_BY_ROLE if role in amount.roles), "fee")
    options = [Adjustment(role, amount, sign * magnitude) for sign in SIGNS_BY_ROLE[role]]
    if role == "fee":
        options.append(Adjustment("discount", amount, -magnitude))
    if magnitude < 1 and not amount.roles:
        options.append(Adjustment("rounding", amount, -magnitude))
    return options
