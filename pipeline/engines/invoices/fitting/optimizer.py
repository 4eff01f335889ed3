"""Fit an L2-regularized conditional logit with L-BFGS."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.engines.invoices.ranking.model import Features

type Vector = NDArray[np.float64]

_MAX_ITERATIONS, _HISTORY_LENGTH, _TOLERANCE = 300, 12, 1e-6
# The sign constraints are enforced by this one-sided L2 penalty, and then by clipping.
_SIGN_PENALTY = 100


class Choice(NamedTuple):
    """The outcomes of one decision, of which at least one is correct."""

    outcomes: Sequence[Features]
    is_correct: Sequence[bool]


class ChoiceMatrix:
    """The features of `choices` as a sparse matrix with one row for each outcome."""

    def __init__(self, choices: Sequence[Choice], feature_names: Sequence[str]) -> None:
        self.feature_names = feature_names
        columns = {name: index for index, name in enumerate(feature_names)}
        outcomes = [outcome for choice in choices for outcome in choice.outcomes]
        entries = np.array(
            [
                (row, columns[name], value)
                for row, outcome in enumerate(outcomes)
                for name, value in outcome.items()
                if name in columns
            ],
            dtype=np.float64,
        ).reshape(-1, 3)
        self._rows, self._columns = entries[:, 0].astype(np.intp), entries[:, 1].astype(np.intp)
        self._values = entries[:, 2].copy()
        self._sizes = np.array([len(choice.outcomes) for choice in choices])
        self._starts = np.cumsum(self._sizes) - self._sizes
        self._is_correct = np.array([flag for choice in choices for flag in choice.is_correct])

    def fit_weights(
        self,
        choice_weights: Sequence[float],
        penalties: Sequence[float],
        prior: Mapping[str, float],
        signs: Mapping[str, int],
    ) -> dict[str, float]:
        """Maximize the weighted likelihood of the correct outcomes.

        `penalties` holds the L2 penalty of each feature's distance from its weight in `prior`.
        `signs` maps a feature to 1 or -1, the sign that its weight is constrained to.
        """
        sample_weights, penalty = np.array(choice_weights), np.array(penalties)
        prior_weights = np.array([prior.get(name, 0.0) for name in self.feature_names])
        sign_vector = np.array([signs.get(name, 0) for name in self.feature_names])
        row_weights = np.repeat(sample_weights, self._sizes)

        def compute_loss(weights: Vector) -> tuple[float, Vector]:
            products = self._values * weights[self._columns]
            scores = np.bincount(self._rows, products, len(self._is_correct)).astype(np.float64)
            log_total, probabilities = self._compute_softmax(scores)
            log_correct, targets = self._compute_softmax(
                np.where(self._is_correct, scores, -np.inf)
            )
            residuals = (probabilities - targets) * row_weights
            offset = weights - prior_weights
            gradient = np.bincount(
                self._columns, self._values * residuals[self._rows], len(weights)
            )
            loss = sample_weights @ (log_total - log_correct) + penalty @ offset**2 / 2
            violations = weights * (weights * sign_vector < 0)
            loss += _SIGN_PENALTY * (violations @ violations) / 2
            return float(loss), gradient + penalty * offset + _SIGN_PENALTY * violations

        weights = _minimize(compute_loss, prior_weights)
        weights *= weights * sign_vector >= 0
        return dict(zip(self.feature_names, weights.tolist(), strict=True))

    def _compute_softmax(self, scores: Vector) -> tuple[Vector, Vector]:
        """Return the log-sum-exp of each choice, and the probability of each outcome."""
        maxima = np.maximum.reduceat(scores, self._starts)
        exponentials = np.exp(scores - np.repeat(maxima, self._sizes))
        totals = np.add.reduceat(exponentials, self._starts)
        return maxima + np.log(totals), exponentials / np.repeat(totals, self._sizes)


def _minimize(compute_loss: Callable[[Vector], tuple[float, Vector]], weights: Vector) -> Vector:
    history: deque[tuple[Vector, Vector]] = deque(maxlen=_HISTORY_LENGTH)
    loss, gradient = compute_loss(weights)
    for _ in range(_MAX_ITERATIONS):
        step = -_apply_inverse_hessian(gradient, history)
        # Backtracking line search with the Armijo condition.
        for _ in range(40):
            new_loss, new_gradient = compute_loss(weights + step)
            if new_loss <= loss + 1e-4 * (gradient @ step):
                break
            step /= 2
        if step @ (gradient_change := new_gradient - gradient) > 1e-12:
            history.append((step, gradient_change))
        improvement = loss - new_loss
        weights, loss, gradient = weights + step, new_loss, new_gradient
        if improvement <= _TOLERANCE * max(loss, 1):
            break
    return weights


def _apply_inverse_hessian(gradient: Vector, history: Sequence[tuple[Vector, Vector]]) -> Vector:
    """Run the two-loop recursion over the (step, gradient change) pairs in `history`."""
    if not history:
        return gradient / max(float(np.linalg.norm(gradient)), 1.0)
    direction, coefficients = gradient.copy(), []
    for step, change in reversed(history):
        coefficients.append(step @ direction / (step @ change))
        direction -= coefficients[-1] * change
    step, change = history[-1]
    direction *= step @ change / (change @ change)
    for (step, change), coefficient in zip(history, reversed(coefficients), strict=True):
        direction += (coefficient - change @ direction / (step @ change)) * step
    return direction
