"""Select the amounts related to the total: net, tax, adjustments, payments and amount due."""

from collections import defaultdict
from decimal import Decimal

from pipeline.domain.parsing.amounts import format_amount
from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate
from pipeline.engines.invoices.amounts.amount_index import AmountIndex
from pipeline.engines.invoices.amounts.equations import (
    Adjustment,
    EquationSolver,
    TotalEquation,
)
from pipeline.engines.invoices.amounts.total_selection import TotalSelection
from pipeline.engines.invoices.field_selection import (
    CONFIDENCE_HIGH,
    CONFIDENCE_LOW,
    CONFIDENCE_VERY_LOW,
    FieldSelection,
)

# These roles have their own field. Any other adjustment is a discount or a surcharge by its sign.
_FIELD_ROLES = ("shipping", "rounding", "withholding")


def select_amount_breakdown(
    amount_index: AmountIndex,
    solver: EquationSolver,
    total: TotalSelection,
    document_type: str,
    items_sum: Decimal,
    is_untaxed: bool,
) -> dict[str, FieldSelection]:
    """Return the amount fields that accompany `total`, by field name.

    `is_untaxed` is whether the document states that no tax is charged, as with reverse charge.
    """
    confidence = total.selection.confidence
    if total.equation:
        may_be_coincidence = not total.equation.is_conclusive and (
            len(total.equation.taxes) > 1 or total.equation.adjustments
        )
        selections = _select_from_equation(
            total.equation,
            total.amount,
            min(confidence, CONFIDENCE_LOW)
            if may_be_coincidence and total.equation.tax
            else confidence,
        )
    else:
        selections = _select_unreconciled_amounts(amount_index, total.amount, document_type)
    net = Decimal(selections["net_amount"].value) if "net_amount" in selections else None
    if net is not None and items_sum:
        selections = (
            _select_adjustments(solver.find_adjustments(net - abs(items_sum)), confidence)
            | selections
        )
    tax = amount_index.find_nearest("included", total.amount)
    if "tax_amount" not in selections and tax and 2 * tax.magnitude < total.amount.magnitude:
        # The prices include tax, so the equation has no tax term.
        selections["tax_amount"] = tax.to_selection(min(confidence, CONFIDENCE_HIGH))
        selections["net_amount"] = _build_derived_selection(
            total.amount.magnitude - tax.magnitude, CONFIDENCE_LOW
        )
    if is_untaxed and "tax_amount" not in selections:
        confidence = confidence if net == total.amount.magnitude else CONFIDENCE_LOW
        selections["tax_amount"] = _build_derived_selection(Decimal(0), confidence)
        selections.setdefault(
            "net_amount", _build_derived_selection(total.amount.magnitude, confidence)
        )
    selections["total_amount"] = total.selection
    return selections | (
        _select_payments(amount_index, total.amount) if document_type == "invoice" else {}
    )


def _build_derived_selection(amount: Decimal, confidence: float) -> FieldSelection:
    return FieldSelection(format_amount(amount), None, min(confidence, CONFIDENCE_HIGH))


def _select_from_equation(
    equation: TotalEquation, total: AmountCandidate, confidence: float
) -> dict[str, FieldSelection]:
    selections = {}
    if equation.base and all(map(equation.is_after_tax, equation.adjustments)):
        selections["net_amount"] = equation.base.to_selection(confidence, is_confirmed=True)
    elif equation.taxes:
        selections["net_amount"] = _build_derived_selection(
            equation.compute_net(total.magnitude), confidence
        )
    if len(equation.taxes) == 1:
        selections["tax_amount"] = equation.taxes[0].to_selection(confidence, is_confirmed=True)
    elif equation.taxes:
        selections["tax_amount"] = _build_derived_selection(equation.tax, confidence)
    return selections | _select_adjustments(equation.adjustments, confidence)


def _select_adjustments(
    adjustments: tuple[Adjustment, ...], confidence: float
) -> dict[str, FieldSelection]:
    adjustments_by_name = defaultdict(list)
    for adjustment in adjustments:
        name = "surcharge" if adjustment.signed_value > 0 else "discount"
        name = adjustment.role if adjustment.role in _FIELD_ROLES else name
        adjustments_by_name[name].append(adjustment)
    selections = {}
    for name, terms in adjustments_by_name.items():
        signed_sum = sum((term.signed_value for term in terms), Decimal(0))
        selections[f"{name}_amount"] = FieldSelection(
            format_amount(signed_sum if name == "rounding" else abs(signed_sum)),
            terms[0].amount.span if len(terms) == 1 else None,
            confidence,
            is_confirmed=True,
        )
    return selections


def _select_unreconciled_amounts(
    amount_index: AmountIndex, total: AmountCandidate, document_type: str
) -> dict[str, FieldSelection]:
    """Select net and tax by label when no equation explains `total`, because of an invoice error or
    an extraction error.
    """
    net, tax = amount_index.find_nearest("net", total), amount_index.find_nearest("tax", total)
    if net and tax and amount_index.has_explicit_totals_block(total):
        return {
            "net_amount": net.to_selection(CONFIDENCE_HIGH),
            "tax_amount": tax.to_selection(CONFIDENCE_HIGH),
        }
    if net and net.get_role_score("net") >= 1 and net.magnitude < total.magnitude:
        # A printed amount that accounts for the remainder is a tax with an unknown label.
        tax_sum = total.magnitude - net.magnitude
        remainders = amount_index.find_by_magnitude(tax_sum - (tax.magnitude if tax else 0))
        if 3 * tax_sum < net.magnitude and any(
            amount.rate and not amount.roles for amount in remainders
        ):
            return {
                "net_amount": net.to_selection(CONFIDENCE_HIGH, is_confirmed=True),
                "tax_amount": _build_derived_selection(tax_sum, CONFIDENCE_LOW),
            }
    if net and tax and net.magnitude != total.magnitude and document_type == "invoice":
        return {
            "net_amount": net.to_selection(CONFIDENCE_VERY_LOW),
            "tax_amount": tax.to_selection(CONFIDENCE_VERY_LOW),
        }
    if tax and 2 * tax.magnitude <= total.magnitude:
        confidence = CONFIDENCE_LOW if tax.magnitude else CONFIDENCE_HIGH
        return {
            "net_amount": _build_derived_selection(total.magnitude - tax.magnitude, CONFIDENCE_LOW),
            "tax_amount": tax.to_selection(confidence),
        }
    return (
        {
            "net_amount": net.to_selection(
                CONFIDENCE_HIGH if net.magnitude == total.magnitude else CONFIDENCE_LOW
            )
        }
        if net
        else {}
    )


def _select_payments(
    amount_index: AmountIndex, total: AmountCandidate
) -> dict[str, FieldSelection]:
    amount_due = next(iter(amount_index.find_best("due", 1, min_score=0.6)), None)
    if not amount_due:
        return {}
    difference = total.magnitude - amount_due.magnitude
    payments = [
        amount
        for amount in amount_index.find_by_magnitude(difference)
        if difference and (amount.get_role_score("paid") or amount.get_role_score("tender"))
    ]
    is_consistent = bool(payments) or not difference or difference in amount_index.payment_offsets
    selections = {
        "amount_due": amount_due.to_selection(
            CONFIDENCE_HIGH
            if is_consistent or amount_due.get_role_score("due") >= 1
            else CONFIDENCE_LOW,
            is_consistent,
        )
    }
    if payments:
        selections["prepaid_amount"] = payments[-1].to_selection(CONFIDENCE_HIGH, is_confirmed=True)
    return selections
