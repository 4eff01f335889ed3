"""The fitted ranker of candidate spans: a cascade of small neural networks.

Each stage scores the candidates of all fields, given the probabilities from the previous stage.
`python -m tests.card_training` fits the weights.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.engines.forms.span_context import SpanContext
from pipeline.engines.forms.span_features import Matrix

WEIGHTS_PATH = Path(__file__).with_name("span_ranker.npz")
# Features are clipped to this magnitude, so that no outlier decides alone.
MAX_FEATURE = 4.0


class Network(NamedTuple):
    """One hidden ReLU layer, and a linear term."""

    hidden_weights: Matrix
    hidden_biases: Matrix
    output_weights: Matrix
    linear_weights: Matrix

    def compute_activations(self, features: Matrix) -> Matrix:
        return np.asarray(np.maximum(features @ self.hidden_weights + self.hidden_biases, 0))

    def compute_scores(self, features: Matrix) -> Matrix:
        activations = self.compute_activations(features)
        return np.asarray(activations @ self.output_weights + features @ self.linear_weights)


def compute_softmax(scores: Matrix, starts: NDArray[np.intp]) -> Matrix:
    """Normalize `scores` within each group. A group begins at each of `starts`."""
    sizes = np.diff(starts, append=len(scores))
    weights = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
    return np.asarray(weights / np.repeat(np.add.reduceat(weights, starts), sizes))


def build_stage_input(
    features: Matrix, context: SpanContext, probabilities: Matrix | None
) -> Matrix:
    """Add the context features to `features`, unless this is the first stage."""
    if probabilities is not None:
        features = np.column_stack([features, context.build_features(probabilities)])
    return np.clip(features, -MAX_FEATURE, MAX_FEATURE)


def rank_spans(features: Matrix, context: SpanContext) -> Matrix:
    """Return the probability of each candidate. Those of one field add up to 1."""
    probabilities = None
    for network in load_networks():
        scores = network.compute_scores(build_stage_input(features, context, probabilities))
        probabilities = compute_softmax(scores, context.starts)
    assert probabilities is not None
    return probabilities


@cache
def load_networks() -> list[Network]:
    with np.load(WEIGHTS_PATH) as arrays:
        stage_count = len(arrays) // len(Network._fields)
        return [
            Network(*(arrays[f"{name}_{stage}"].astype(np.float64) for name in Network._fields))
            for stage in range(stage_count)
        ]
