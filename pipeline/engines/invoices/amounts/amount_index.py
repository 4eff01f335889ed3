"""An index of a document's amount candidates by magnitude, row and role."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from statistics import median

from pipeline.engines.invoices.amounts.amount_candidates import AmountCandidate
from pipeline.engines.invoices.amounts.label_scores import CONFIDENT_SCORE

# The maximum number of rows that a totals block spans.
_MAX_TOTALS_BLOCK_ROWS = 6


class AmountIndex:
    def __init__(self, candidates: Sequence[AmountCandidate]) -> None:
        self.candidates = candidates
        self.by_row: dict[int, list[AmountCandidate]] = defaultdict(list)
        self._by_magnitude: dict[Decimal, list[AmountCandidate]] = defaultdict(list)
        self._by_role: dict[str, list[AmountCandidate]] = defaultdict(list)
        self._distinct_by_role: dict[str, list[AmountCandidate]] = {}
        for candidate in candidates:
            self.by_row[candidate.row].append(candidate)
            self._by_magnitude[candidate.magnitude].append(candidate)
            for role in candidate.roles:
                self._by_role[role].append(candidate)
        for role, role_candidates in self._by_role.items():
            role_candidates.sort(
                key=lambda candidate: (-candidate.get_role_score(role), -candidate.row)
            )
            best_by_magnitude: dict[Decimal, AmountCandidate] = {}
            for candidate in role_candidates:
                best_by_magnitude.setdefault(candidate.magnitude, candidate)
            self._distinct_by_role[role] = list(best_by_magnitude.values())

    def find_by_magnitude(self, magnitude: Decimal) -> list[AmountCandidate]:
        return self._by_magnitude.get(magnitude, [])

    def find_best(self, role: str, limit: int, min_score: float = 0.25) -> list[AmountCandidate]:
        """Return up to `limit` candidates that score at least `min_score` for `role`, best first
        and one per magnitude. Later rows win ties.
        """
        candidates = self._distinct_by_role.get(role)
        if not candidates:
            return []
        return [candidate for candidate in candidates[:limit] if candidate.roles[role] >= min_score]

    def get_max_role_score(self, magnitude: Decimal, *roles: str) -> float:
        return max(
            (
                candidate.get_role_score(role)
                for candidate in self.find_by_magnitude(magnitude)
                for role in roles
            ),
            default=0.0,
        )

    def find_nearest(self, role: str, total: AmountCandidate) -> AmountCandidate | None:
        """Return the best candidate for `role` in the same block as `total`, or None."""
        return max(
            (
                candidate
                for candidate in self._by_role.get(role, ())
                if candidate.get_role_score(role) >= 0.55 and candidate.span != total.span
            ),
            key=lambda candidate: (
                candidate.get_role_score(role) - min(0.4, 0.03 * abs(candidate.row - total.row))
            ),
            default=None,
        )

    def is_only_amount(self, candidate: AmountCandidate) -> bool:
        """Return whether no monetary amount differs from `candidate`.

        Plain digits, as in a reference, do not count.
        """
        amounts = (amount for amount in self.candidates if amount.is_money)
        return candidate.is_money and all(
            amount.magnitude == candidate.magnitude for amount in amounts
        )

    def is_column_sum(self, total: AmountCandidate) -> bool:
        """Return whether `total` is the sum of two or more amounts that end the rows above it."""
        values_above = [
            row[-1].value
            for index, row in self.by_row.items()
            if row and index < total.row and not row[-1].roles
        ]
        return len(values_above) > 1 and sum(values_above) == total.value

    def has_explicit_totals_block(self, total: AmountCandidate) -> bool:
        """Return whether net, tax and `total` are clearly labelled with no other amount between
        them.

        If such a block does not reconcile, the error is in the invoice and not in the extraction.
        """
        net, tax = self.find_nearest("net", total), self.find_nearest("tax", total)
        if (
            not net
            or not tax
            or min(
                net.get_role_score("net"), tax.get_role_score("tax"), total.get_role_score("total")
            )
            < CONFIDENT_SCORE
        ):
            return False
        if (
            total.span.line.is_scanned
            and len({net.is_integer, tax.is_integer, total.is_integer}) > 1
        ):
            return False
        # A subtotal that equals the total already includes tax.
        if net.magnitude == total.magnitude and tax.magnitude and net.get_role_score("subtotal"):
            return False
        first_row, _, last_row = sorted(candidate.row for candidate in (net, tax, total))
        block_magnitudes = {
            candidate.magnitude
            for row in range(first_row, min(last_row, first_row + _MAX_TOTALS_BLOCK_ROWS) + 1)
            for candidate in self.by_row[row]
        }
        is_total_last = total.row == last_row and last_row - first_row <= _MAX_TOTALS_BLOCK_ROWS
        return is_total_last and block_magnitudes <= {
            net.magnitude,
            tax.magnitude,
            total.magnitude,
            0,
        }

    @cached_property
    def median_height(self) -> float:
        return median(candidate.span.line.height for candidate in self.candidates)

    @cached_property
    def payment_offsets(self) -> set[Decimal]:
        """The possible differences between total and amount due, given payments and previous
        balances.
        """
        paid_amounts = [candidate.magnitude for candidate in self.find_best("paid", 4)]
        previous_balances = [candidate.magnitude for candidate in self.find_best("previous", 2)]
        payments = {Decimal(0), *paid_amounts, sum(paid_amounts, Decimal(0))}
        return {
            payment - balance
            for payment in payments
            for balance in (Decimal(0), *previous_balances)
        } - {Decimal(0)}
