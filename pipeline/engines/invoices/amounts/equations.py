"""Find equations in which a document's amounts add up to a candidate total."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import combinations, product
from typing import NamedTuple

from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate
from pipeline.engines.invoices.amounts.amount_index import AmountIndex
from pipeline.engines.invoices.amounts.label_scores import CONFIDENT_SCORE

CENT = Decimal("0.01")
# An agency deducts its commission, whereas a broker adds it.
SIGNS_BY_ROLE = {
    "discount": (-1,),
    "commission": (-1, 1),
    "shipping": (1,),
    "fee": (1,),
    "tip": (1,),
    "withholding": (-1,),
    "rounding": (1, -1),
}
_AFTER_TAX_ROLES = ("rounding", "withholding", "tip")
# These limits bound the search regardless of document length.
_MAX_ADJUSTMENTS, _MAX_TAXES, _MAX_RATES = 5, 6, 8


class Adjustment(NamedTuple):
    role: str
    amount: AmountCandidate
    signed_value: Decimal


@dataclass(frozen=True)
class TotalEquation:
    """An equation of the form base + taxes + adjustments = total."""

    base: AmountCandidate | None
    taxes: tuple[AmountCandidate, ...]
    adjustments: tuple[Adjustment, ...]
    # How strongly the equation supports the total. About 1 if every term is labelled.
    score: float
    has_unknown_terms: bool = False

    @property
    def is_conclusive(self) -> bool:
        return self.score >= CONFIDENT_SCORE

    @property
    def tax(self) -> Decimal:
        return _sum_magnitudes(self.taxes)

    def is_after_tax(self, adjustment: Adjustment) -> bool:
        """Return whether `adjustment` applies after tax, and so is not part of the net amount."""
        return adjustment.role in _AFTER_TAX_ROLES or (
            adjustment.role in ("fee", "commission")
            and any(tax.row < adjustment.amount.row for tax in self.taxes)
        )

    def compute_net(self, total: Decimal) -> Decimal:
        after_tax_adjustments = filter(self.is_after_tax, self.adjustments)
        return total - self.tax - sum(term.signed_value for term in after_tax_adjustments)

    def get_intermediate_values(self, total: Decimal) -> set[Decimal]:
        """Return the terms and partial sums that lead to `total`."""
        parts = {
            self.tax,
            self.compute_net(total),
            *(adjustment.amount.magnitude for adjustment in self.adjustments),
        }
        return parts | {amount.magnitude for amount in (self.base, *self.taxes) if amount}


class EquationSolver:
    def __init__(self, amount_index: AmountIndex, items_sum: Decimal) -> None:
        self._items_sum = abs(items_sum)
        self._amount_index = amount_index
        self._rates = sorted({amount.rate for amount in amount_index.candidates if amount.rate})[
            :_MAX_RATES
        ]
        self._taxes = [
            (combination, _sum_magnitudes(combination))
            for combination in self._iter_tax_combinations()
        ]
        self._adjustments = [
            (combination, sum(adjustment.signed_value for adjustment in combination))
            for combination in self._iter_adjustment_combinations()
        ]

    def find_equation(self, total: AmountCandidate) -> TotalEquation | None:
        equations = (*self._iter_labelled_equations(total), *self._iter_unlabelled_equations(total))
        return max(equations, key=lambda equation: equation.score, default=None)

    def find_adjustments(self, difference: Decimal) -> tuple[Adjustment, ...]:
        """Return the smallest set of adjustments that sums to `difference`."""
        return next(
            (
                combination
                for combination, adjustment_sum in self._adjustments
                if adjustment_sum == difference
            ),
            (),
        )

    def _iter_tax_combinations(self) -> Iterator[tuple[AmountCandidate, ...]]:
        taxes = self._amount_index.find_best("tax", _MAX_TAXES)
        yield ()
        yield from ((amount,) for amount in taxes)
        # Two taxes can be equal, as state and national taxes often are.
        equal_taxes = [
            equal_tax
            for amount in taxes[:2]
            for equal_tax in self._amount_index.find_by_magnitude(amount.magnitude)[-8:]
            if equal_tax is not amount
            and equal_tax.get_role_score("tax") == amount.get_role_score("tax")
            and abs(equal_tax.row - amount.row) < 2
        ]
        nonzero_taxes = [amount for amount in (*taxes, *equal_taxes[:2]) if amount.magnitude]
        for count in (2, 3, 4):
            yield from combinations(nonzero_taxes, count)

    def _iter_adjustment_combinations(self) -> Iterator[tuple[Adjustment, ...]]:
        candidates = [
            (role, amount)
            for role in SIGNS_BY_ROLE
            for amount in self._amount_index.find_best(role, 3)
            if amount.magnitude and (role != "rounding" or amount.magnitude <= 1)
        ]
        candidates.sort(key=lambda entry: -entry[1].get_role_score(entry[0]))
        signed_options = [
            [Adjustment(role, amount, sign * amount.magnitude) for sign in SIGNS_BY_ROLE[role]]
            for role, amount in candidates[:_MAX_ADJUSTMENTS]
        ]
        for count in range(5):
            for combination in combinations(signed_options, count):
                yield from product(*combination)

    def _iter_labelled_equations(self, total: AmountCandidate) -> Iterator[TotalEquation]:
        last_row = max(
            amount.row
            for amount in (total, *self._amount_index.find_by_magnitude(total.magnitude)[-1:])
        )
        # On a long document, better-labelled taxes elsewhere may have displaced the nearest one.
        nearest_tax = self._amount_index.find_nearest("tax", total)
        for taxes, tax in (
            *self._taxes,
            *([((nearest_tax,), nearest_tax.magnitude)] if nearest_tax else []),
        ):
            if 2 * tax > total.magnitude:
                continue
            for adjustments, adjustment_sum in (
                self._adjustments if len(taxes) < 3 else self._adjustments[:8]
            ):
                # Rounding tax per line can change the sum by one cent.
                for rounding_error in (0, CENT, -CENT) if tax else (0,):
                    base = self._find_base(
                        total.magnitude - tax - adjustment_sum + rounding_error, total, taxes
                    )
                    if base and adjustments and not tax and base.row > last_row:
                        continue
                    if base and (
                        score := _score_equation(base, taxes, adjustments, bool(rounding_error))
                    ):
                        yield TotalEquation(base, taxes, adjustments, score)
            if tax and (score := self._score_without_net(total.magnitude, taxes, tax)):
                yield TotalEquation(
                    None,
                    taxes,
                    (),
                    score + 0.1 * min(amount.get_role_score("tax") for amount in taxes),
                )

    def _find_base(
        self, magnitude: Decimal, total: AmountCandidate, taxes: tuple[AmountCandidate, ...]
    ) -> AmountCandidate | None:
        occurrences = self._amount_index.find_by_magnitude(magnitude)
        if not magnitude or (not occurrences and magnitude != self._items_sum):
            return None
        candidates = [
            amount
            for amount in occurrences[-20:]
            if amount.span != total.span and amount not in taxes
        ]
        base = max(
            candidates,
            key=lambda amount: (amount.get_role_score("net"), amount.get_role_score("subtotal")),
            default=None,
        )
        if (
            magnitude == self._items_sum
            and magnitude != total.magnitude
            and not (base and base.roles)
        ):
            # Use the sum of the items in place of an unprinted subtotal.
            return replace(
                base or total, value=magnitude, roles={"net": 0.5}, is_printed=base is not None
            )
        return base

    def _score_without_net(
        self, total: Decimal, taxes: tuple[AmountCandidate, ...], tax: Decimal
    ) -> float:
        """Score an equation with no printed net amount, where each of `taxes` has its own base or
        matches a printed rate.
        """
        if len(taxes) > 1:
            bases_per_tax = [
                [
                    amount
                    for amount in self._amount_index.by_row[tax_part.row]
                    if amount.magnitude > tax_part.magnitude
                ][:3]
                for tax_part in taxes
            ]
            if any(
                abs(_sum_magnitudes(bases) + tax - total) <= CENT
                for bases in product(*bases_per_tax)
            ):
                return 0.7
            if all(tax_part.rate for tax_part in taxes):
                gross = sum(
                    tax_part.magnitude * (100 + tax_part.rate) / tax_part.rate
                    for tax_part in taxes
                    if tax_part.rate
                )
                if abs(gross - total) <= sum(
                    1 / tax_part.rate for tax_part in taxes if tax_part.rate
                ):
                    return 0.55
        rates = {sum((amount.rate for amount in taxes if amount.rate), Decimal(0)), *self._rates}
        return 0.45 if any(is_tax_at_rate(total - tax, tax, rate) for rate in rates) else 0.0

    def _iter_unlabelled_equations(self, total: AmountCandidate) -> Iterator[TotalEquation]:
        """Yield equations for `total` whose tax has an unknown label and is identified by its rate
        or row position.
        """
        amount_index = self._amount_index
        taxes = [
            amount
            for rate in self._rates
            for rounding_error in (0, CENT, -CENT)
            for amount in amount_index.find_by_magnitude(
                round(total.magnitude * rate / (100 + rate), 2) + rounding_error
            )[-1:]
        ]
        for occurrence in amount_index.find_by_magnitude(total.magnitude)[-4:]:
            row = amount_index.by_row[occurrence.row]
            index = row.index(occurrence)
            taxes += (
                [row[index - 1]]
                if index > 1
                and row[index - 2].magnitude + row[index - 1].magnitude == total.magnitude
                else []
            )
        for tax in taxes:
            has_no_other_role = tax.roles.keys().isdisjoint({*SIGNS_BY_ROLE, "paid", "previous"})
            base = self._find_base(total.magnitude - tax.magnitude, total, (tax,))
            if base and has_no_other_role and 0 < 4 * tax.magnitude < total.magnitude:
                yield TotalEquation(base, (tax,), (), 0.6)


def is_tax_at_rate(net: Decimal, tax: Decimal, rate: Decimal) -> bool:
    return rate > 0 and abs(net * rate / 100 - tax) <= CENT * Decimal("1.5")


def _sum_magnitudes(amounts: tuple[AmountCandidate, ...]) -> Decimal:
    return sum((amount.magnitude for amount in amounts), Decimal(0))


def _score_equation(
    base: AmountCandidate,
    taxes: tuple[AmountCandidate, ...],
    adjustments: tuple[Adjustment, ...],
    has_rounding_error: bool,
) -> float:
    """Return an equation's score. More terms and weaker labels make a coincidence more likely."""
    base_score = min(1.0, max(base.get_role_score("net"), base.get_role_score("subtotal")))
    tax_score = min((amount.get_role_score("tax") for amount in taxes), default=0.0)
    coincidence_penalty = 0.03 * len(adjustments) + 0.02 * len(taxes) + 0.15 * has_rounding_error
    if any(amount.magnitude for amount in taxes):
        if (
            len(taxes) == 1
            and taxes[0].rate
            and is_tax_at_rate(base.magnitude, taxes[0].magnitude, taxes[0].rate)
        ):
            coincidence_penalty -= 0.1
        return (
            0.45 + 0.35 * base_score + 0.2 * tax_score - coincidence_penalty
            if base_score or not (adjustments or has_rounding_error)
            else 0.0
        )
    if not base_score or not (taxes or adjustments):
        return 0.0
    return (
        0.2
        + 0.35 * base_score
        + 0.25 * max(tax_score, base_score * bool(adjustments))
        + 0.06 * bool(taxes)
        - coincidence_penalty
    )
