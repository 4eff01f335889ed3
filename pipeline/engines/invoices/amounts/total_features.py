"""Describe each possible total by its label, its arithmetic and its relation to the others."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from pipeline.engines.invoices.amounts import total_checks
from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate
from pipeline.engines.invoices.amounts.amount_index import AmountIndex
from pipeline.engines.invoices.amounts.equations import TotalEquation
from pipeline.engines.invoices.amounts.label_scores import CONFIDENT_SCORE
from pipeline.engines.invoices.ranking.model import Features

_OTHER_ROLES = ("net", "subtotal", "tax", "due", "paid", "tender", "change", "previous", "carried")
_MAX_OCCURRENCES, _LARGE_PRINT_RATIO = 12, 1.25


@dataclass(frozen=True, eq=False)
class PossibleTotal:
    amount: AmountCandidate
    equation: TotalEquation | None
    occurrences: Sequence[AmountCandidate]
    # Whether the amount equals a payment minus the change, and the sum of the items.
    is_paid: bool
    matches_items: bool

    @property
    def is_reconciled(self) -> bool:
        return self.equation is not None and self.equation.is_conclusive

    @property
    def is_confirmed(self) -> bool:
        """Whether another amount confirms the digits."""
        return bool(self.equation or self.is_paid or self.matches_items or self.occurrences[1:])

    @property
    def label_score(self) -> float:
        return self.amount.get_role_score("total")


def build_possible_total(
    amount_index: AmountIndex,
    amount: AmountCandidate,
    equation: TotalEquation | None,
    items_sum: Decimal,
) -> PossibleTotal:
    changes = {Decimal(0), *(change.magnitude for change in amount_index.find_best("change", 2))}
    payments = (*amount_index.find_best("tender", 3), *amount_index.find_best("paid", 2))
    roundings = amount_index.find_best("rounding", 1, CONFIDENT_SCORE)
    is_paid = any(
        (payment.span != amount.span or not amount.is_printed)
        and payment.magnitude - amount.magnitude - rounding in changes
        for payment in payments
        # A rounding below the payment applies to the change and not to the total.
        for rounding in (
            Decimal(0),
            *(other.value for other in roundings if other.row > payment.row),
        )
    )
    return PossibleTotal(
        amount,
        equation,
        amount_index.find_by_magnitude(amount.magnitude)[-_MAX_OCCURRENCES:],
        is_paid and bool(amount.magnitude),
        0 < abs(items_sum) == amount.magnitude or amount_index.is_column_sum(amount),
    )


def compute_total_features(
    amount_index: AmountIndex, totals: Sequence[PossibleTotal], items_sum: Decimal
) -> Iterator[Features]:
    """Yield the features of each of `totals`."""
    relations = [
        {
            relation: other
            for other in totals
            if other is not total and (other.label_score >= 0.45 or other.is_reconciled)
            for relation in _iter_relations(amount_index, total, other)
        }
        for total in totals
    ]
    magnitudes = sorted(
        amount.magnitude
        for amount in amount_index.candidates
        if amount.is_money and amount.roles.keys().isdisjoint(("tender", "change", "paid"))
    )
    final_totals = [total for total, found in zip(totals, relations, strict=True) if not found]
    for total, found in zip(totals, relations, strict=True):
        competitors = [other for other in final_totals if other is not total]
        doubts = _describe_doubts(amount_index, total, items_sum)
        magnitude = total.amount.magnitude
        is_contested = any(
            other.label_score >= CONFIDENT_SCORE
            and (other.amount.row > total.amount.row or other.amount.magnitude > magnitude)
            for other in competitors
        )
        is_undisputed = not (found or is_contested or any(doubts.values()))
        # Arithmetic also holds among items and tax bases, so it means less without a label.
        prefix = "" if total.label_score and not found else "weak_"
        yield {
            **_describe_label(amount_index, total),
            **{prefix + name: value for name, value in _describe_arithmetic(total).items()},
            **doubts,
            **dict.fromkeys(found, True),
            "intermediate": bool(found),
            **{
                f"resolves:{relation}": True
                for other_relations in relations
                for relation, other in other_relations.items()
                if other is total
            },
            "share_of_larger_amounts": 2
            * (len(magnitudes) - bisect_right(magnitudes, magnitude))
            / max(len(magnitudes), 4),
            "largest": all(other.amount.magnitude < magnitude for other in competitors),
            "best_label": all(other.label_score < total.label_score for other in competitors),
            "competing_total": is_contested,
            "undisputed_label": is_undisputed and total.label_score >= CONFIDENT_SCORE,
            "undisputed_equation": is_undisputed and total.is_reconciled,
            "only_final_total": is_undisputed
            and total.label_score >= 0.5
            and all(other.label_score < 0.5 for other in competitors),
        }


def _describe_label(amount_index: AmountIndex, total: PossibleTotal) -> Features:
    amount, score = total.amount, total.label_score
    return {
        "label_score": score,
        "clear_label": score >= CONFIDENT_SCORE,
        "unlabelled": not score,
        "unprinted": not amount.is_printed,
        "before_larger_amount": any(
            other.magnitude > amount.magnitude and other.span.left > amount.span.left
            for other in amount_index.by_row[amount.row]
        ),
        "large_print": amount.span.line.height > _LARGE_PRINT_RATIO * amount_index.median_height,
        "zero": not amount.magnitude,
        "not_money": not amount.is_money,
        "unprinted_before_payment": not amount.is_printed and score > 0,
        "only_labelled_amount": score > 0
        and max(amount.get_role_score("net"), amount.get_role_score("subtotal")) < CONFIDENT_SCORE
        and amount_index.is_only_amount(amount),
        "explicit_block": score >= CONFIDENT_SCORE
        and amount_index.has_explicit_totals_block(amount),
        "clear_label_in_text_layer": score >= CONFIDENT_SCORE and not amount.span.line.is_scanned,
        **{f"role:{role}": amount.get_role_score(role) >= CONFIDENT_SCORE for role in _OTHER_ROLES},
        **{
            f"repeated_as:{role}": True
            for other in total.occurrences
            for role in ("total", *_OTHER_ROLES)
            if other is not amount and other.get_role_score(role) >= CONFIDENT_SCORE
        },
    }


def _describe_arithmetic(total: PossibleTotal) -> Features:
    equation = total.equation
    return {
        "equation_score": equation.score if equation else 0,
        "equation_with_tax": bool(equation and equation.tax),
        "equation_with_adjustment": bool(equation and equation.adjustments),
        "equation_with_unknown_term": bool(equation and equation.has_unknown_terms),
        "matches_payment": total.is_paid,
        "matches_items": total.matches_items,
        "repeated": len(total.occurrences) > 1,
        "repeated_twice": len(total.occurrences) > 2,
    }


def _describe_doubts(
    amount_index: AmountIndex, total: PossibleTotal, items_sum: Decimal
) -> Features:
    amount, equation = total.amount, total.equation
    doubts = {"rounded_later": total_checks.is_rounded_later(amount_index, amount)}
    if not total.is_paid:
        doubts |= {
            "later_charge": total_checks.has_later_charge(amount_index, amount, equation),
            "tax_base": total_checks.is_tax_base(amount_index, amount, equation),
            "cash_mismatch": total_checks.has_cash_mismatch(amount_index, amount),
        }
    if not total.is_reconciled:
        doubts["adjusted_balance"] = total_checks.is_adjusted_balance(amount_index, amount)
    if not (total.is_reconciled or total.is_paid or total.matches_items):
        doubts |= {
            "net_label": amount.get_role_score("net") >= CONFIDENT_SCORE > total.label_score
            and not equation,
            "missing_cents": total_checks.is_missing_cents(amount_index, amount),
            "larger_amount": (not equation or total.label_score < CONFIDENT_SCORE)
            and total_checks.has_larger_amount(amount_index, amount),
            "one_digit_from_items": bool(items_sum)
            and not total.is_confirmed
            and not amount_index.has_explicit_totals_block(amount)
            and total_checks.is_one_digit_off(amount, items_sum),
        }
    return doubts


def _iter_relations(
    amount_index: AmountIndex, part: PossibleTotal, total: PossibleTotal
) -> Iterator[str]:
    """Yield the name of each way in which `part` is an intermediate amount of `total`."""
    amount, equation = part.amount, total.equation
    difference = total.amount.magnitude - amount.magnitude

    def has_difference(*roles: str) -> bool:
        return amount_index.get_max_role_score(abs(difference), *roles) > 0

    if (
        equation
        and equation.score > 0.5
        and (total.amount.is_printed or part.label_score < CONFIDENT_SCORE or "due" in amount.roles)
        and amount.magnitude in equation.get_intermediate_values(total.amount.magnitude)
    ):
        yield "term_of_total"
    if "due" in amount.roles:
        is_paid = difference in amount_index.payment_offsets or (
            difference > 0 and has_difference("tender")
        )
        if is_paid and (total.is_reconciled or not part.is_reconciled):
            yield "balance_after_payment"
        if (
            difference > 0
            and has_difference("withholding")
            and total.label_score >= CONFIDENT_SCORE
        ):
            yield "balance_after_withholding"
    if total.amount.row > amount.row and total.amount.is_printed:
        if has_difference("rounding") or (
            total.is_paid and total_checks.is_cash_rounding(amount, total.amount)
        ):
            yield "before_rounding"
        if difference > 0 and has_difference("shipping", "fee", "tip"):
            yield "before_charge"
        includes_tax = bool(part.equation and part.equation.tax)
        # A discount on a total that includes tax may be conditional on early payment.
        is_unconditional = total.is_paid or not (includes_tax and part.is_reconciled)
        if difference < 0 and has_difference("discount", "commission") and is_unconditional:
            yield "before_discount"
        if "gross" in amount.roles and total.amount.get_role_score("net") >= 1 and not includes_tax:
            yield "gross_before_net"
        if difference < 0 and has_difference("withholding") and "due" not in total.amount.roles:
            yield "before_withholding"
    if difference < 0 and has_difference("change") and part.label_score <= total.label_score:
        yield "cash_tendered"
