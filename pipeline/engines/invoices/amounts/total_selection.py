"""Select a document's total with the fitted ranker."""

from dataclasses import dataclass
from decimal import Decimal

from pipeline.domain.parsing.amounts import format_amount
from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate
from pipeline.engines.invoices.amounts.amount_index import AmountIndex
from pipeline.engines.invoices.amounts.column_equations import find_column_equation
from pipeline.engines.invoices.amounts.equations import EquationSolver, TotalEquation
from pipeline.engines.invoices.amounts.label_scores import CONFIDENT_SCORE
from pipeline.engines.invoices.amounts.tax_summary import find_summary_equations
from pipeline.engines.invoices.amounts.total_candidates import collect_possible_totals
from pipeline.engines.invoices.amounts.total_checks import has_plus_tax_suffix, is_fragment
from pipeline.engines.invoices.amounts.total_features import (
    PossibleTotal,
    build_possible_total,
    compute_total_features,
)
from pipeline.engines.invoices.field_selection import FieldSelection
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.ranking.ranker import Candidate, Ranker
from pipeline.engines.invoices.supplier_hints import SupplierHint

# Rounding the tax of each row changes their sum by less than this.
_MAX_TAX_ROUNDING = Decimal("0.04")
_RANKER = Ranker(
    "total_amount",
    reasons={
        "unprinted": "It is not printed, but calculated from other amounts.",
        "unlabelled": "It has no label that means a total.",
        "net_label": "It is labelled as a net amount or a subtotal.",
        "later_charge": "A tax or a charge follows it.",
        "tax_base": "A tax is calculated on it, so it may be the net amount.",
        "cash_mismatch": "It differs from the cash tendered minus the change.",
        "rounded_later": "A rounded amount follows it.",
        "one_digit_from_items": "It differs from the sum of the line items in one digit.",
        "adjusted_balance": "It may include a payment or a previous balance.",
        "missing_cents": "It has no decimals, unlike the other amounts.",
        "larger_amount": "The page has a larger amount that is not explained.",
        "competing_total": "Another amount is also labelled as a total.",
    },
)


@dataclass(frozen=True)
class TotalSelection:
    amount: AmountCandidate
    equation: TotalEquation | None
    selection: FieldSelection


def select_total(
    invoice_text: InvoiceText,
    amount_index: AmountIndex,
    solver: EquationSolver,
    document_type: str,
    items_sum: Decimal,
    hint: SupplierHint,
) -> TotalSelection | None:
    summary_equations = find_summary_equations(invoice_text, amount_index)
    totals = [
        build_possible_total(
            amount_index,
            amount,
            _find_equation(amount_index, solver, amount, summary_equations.get(amount.magnitude)),
            items_sum,
        )
        for amount in collect_possible_totals(amount_index)
    ]
    totals = [
        total for total in totals if total.amount.is_printed or total.is_reconciled or total.is_paid
    ]
    candidates = [
        Candidate(
            format_amount(total.amount.magnitude),
            total.amount.span if total.amount.is_printed else None,
            features,
            total,
            total.is_confirmed,
        )
        for total, features in zip(
            totals, compute_total_features(amount_index, totals, items_sum), strict=True
        )
    ]
    ranking = _RANKER.rank(candidates, invoice_text, document_type, hint)
    if not ranking:
        return None
    total, selection = ranking.best.source, ranking.selection
    # On a scan, an unlabelled rounded amount may be the total or the cash tendered.
    is_rounding_unresolved = ranking.best.features["rounded_later"] or (
        not (total.label_score or total.is_paid)
        and any(candidate.features["rounded_later"] for candidate in candidates)
    )
    # A payment may cover only a part of the larger amount, or be a misreading of it.
    is_payment_unresolved = ranking.best.features.get("larger_amount") and (
        total.amount.get_role_score("tender") and not total.is_paid
    )
    if (
        (is_rounding_unresolved and "profile_approved_rounding" not in ranking.features)
        or (is_payment_unresolved and "profile_selected" not in ranking.features)
        or _requires_review(total)
    ):
        selection = selection.cap_confidence()
    return TotalSelection(
        _resolve_total_sign(amount_index, total.amount), total.equation, selection
    )


def _find_equation(
    amount_index: AmountIndex,
    solver: EquationSolver,
    total: AmountCandidate,
    summary_equation: TotalEquation | None,
) -> TotalEquation | None:
    labelled_equation = solver.find_equation(total)
    if labelled_equation and labelled_equation.is_conclusive:
        # Rates verify the summary, so a labelled equation with another tax is a coincidence.
        tax_difference = abs((summary_equation or labelled_equation).tax - labelled_equation.tax)
        if tax_difference < _MAX_TAX_ROUNDING:
            return labelled_equation
    if summary_equation:
        return summary_equation
    equations = filter(None, (labelled_equation, find_column_equation(amount_index, total)))
    return max(equations, key=lambda equation: equation.score, default=None)


def _requires_review(total: PossibleTotal) -> bool:
    """Return whether the page does not state `total` in full."""
    if not total.amount.is_printed:
        # Unless an amount due confirms it, a missing page may state a different total.
        return not total.amount.roles
    return not total.is_reconciled and (
        is_fragment(total.amount) or has_plus_tax_suffix(total.amount)
    )


def _resolve_total_sign(amount_index: AmountIndex, total: AmountCandidate) -> AmountCandidate:
    """Return a positive occurrence of `total` if it is only a negative payment or balance, which
    does not imply a credit note.
    """
    if total.value >= 0 or any(
        amount.value < 0 for amount in amount_index.find_best("net", 1, min_score=CONFIDENT_SCORE)
    ):
        return total
    positive_totals = (
        amount
        for amount in amount_index.find_by_magnitude(total.magnitude)
        if amount.value > 0 and amount.get_role_score("total") >= 0.5
    )
    return (
        next(positive_totals, total)
        if total.get_role_score("due")
        or total.get_role_score("paid")
        or total.get_role_score("tender")
        else total
    )
