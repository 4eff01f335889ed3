"""The fitted model of a field: a conditional logit over candidates, and its calibration."""

import math
import os
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from pipeline.engines.invoices.ranking.matching import is_same_value, is_variant
from shared.errors import MisconfiguredError

# Maps a feature name to its value. A bool counts as 0 or 1, and other values should be within ±2.
type Features = Mapping[str, float]

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
# The prefix of the features of the outcome "the value is not among the candidates".
ABSENT_PREFIX = "absent:"
_MAX_LOG_ODDS, _MIN_POOLED_PROBABILITY = 7.0, 1e-3
# Safety margins in log odds. A document is wrong if any key field is, so a confidence of 0.8
# requires a probability of 0.85, and of 0.88 for an unknown supplier. See docs/fitting.md.
_MARGIN, _SUPPLIER_MARGIN = 0.35, 0.6


class Layout(NamedTuple):
    """The kind of document, which selects the adjustments to a model's shared weights."""

    is_receipt: bool = False
    # A few lines of plain text, with no form or letterhead.
    is_short: bool = False

    @property
    def prefixes(self) -> tuple[str, ...]:
        """The prefixes of the names of the weights that apply."""
        if self.is_receipt:
            return ("", "receipt/")
        return ("", "invoice/", "short/") if self.is_short else ("", "invoice/")


class RankingInput(NamedTuple):
    """The candidates of one field in one document, as parallel sequences."""

    field_name: str
    layout: Layout
    values: Sequence[str]
    features: Sequence[Features]
    absent_features: Features


class Prediction(NamedTuple):
    # The index of the best candidate.
    best_index: int
    # The uncalibrated probability of its value, pooled over the candidates that have it.
    probability: float
    # One probability for each candidate. The remainder to 1 is the probability of "absent".
    candidate_probabilities: Sequence[float]


@dataclass(frozen=True)
class Model:
    weights: Mapping[str, float] = field(default_factory=dict)
    calibration: Mapping[str, float] = field(default_factory=lambda: {"log_odds": 1.0})
    _merged_weights: dict[Layout, Features] = field(default_factory=dict, compare=False)

    def get_weights(self, layout: Layout) -> Features:
        """Return the shared weights plus the adjustments for `layout`."""
        if layout not in self._merged_weights:
            weights: dict[str, float] = {}
            for name, weight in self.weights.items():
                prefix, separator, base_name = name.rpartition("/")
                if prefix + separator in layout.prefixes:
                    weights[base_name] = weights.get(base_name, 0.0) + weight
            self._merged_weights[layout] = weights
        return self._merged_weights[layout]

    def predict(self, ranking_input: RankingInput) -> Prediction:
        """Return the most probable value of `ranking_input`, which has at least one candidate."""
        field_name, layout, values, features, absent_features = ranking_input
        weights = self.get_weights(layout)
        scores = [_compute_score(weights, row) for row in (*features, absent_features)]
        max_score = max(scores)
        exponentials = [math.exp(score - max_score) for score in scores]
        total = sum(exponentials)
        probabilities = [exponential / total for exponential in exponentials[:-1]]
        value_probabilities: dict[str, float] = {}
        for value, probability in zip(values, probabilities, strict=True):
            value_probabilities[value] = value_probabilities.get(value, 0.0) + probability
        best_value = max(value_probabilities, key=value_probabilities.__getitem__)
        best_index = max(
            (index for index, value in enumerate(values) if value == best_value),
            key=probabilities.__getitem__,
        )
        pooled_probability = sum(
            probability
            for value, probability in value_probabilities.items()
            if value == best_value
            or (
                probability > _MIN_POOLED_PROBABILITY
                and is_same_value(field_name, value, best_value)
            )
        )
        return Prediction(best_index, pooled_probability, probabilities)

    def calibrate(self, ranking_input: RankingInput, prediction: Prediction) -> float:
        """Return the probability that the predicted value is correct, less a safety margin."""
        features = build_calibration_features(ranking_input, prediction)
        log_odds = _compute_score(self.calibration, features)
        # Probabilities up to 0.5 are unchanged, because they decide whether a value is omitted.
        log_odds -= min(_get_margin(ranking_input, features), max(log_odds, 0) / 2)
        return (1 + math.tanh(log_odds / 2)) / 2


def _get_margin(ranking_input: RankingInput, features: Features) -> float:
    layout = ranking_input.layout
    is_known_name = "profile_confirmed" in features or "profile_listed_line" in features
    if ranking_input.field_name != "supplier_name" or is_known_name:
        return _MARGIN
    if not layout.is_short:
        return _SUPPLIER_MARGIN
    return _MARGIN * (not layout.is_receipt or "may_be_continuation" in features)


def build_calibration_features(ranking_input: RankingInput, prediction: Prediction) -> Features:
    """Return the features of the best candidate, with the ranker's log odds for it.

    The odds against "absent" matter separately, because several candidates can be correct, such
    as a shop's brand and its company.
    """
    probability = prediction.probability
    log_odds = _compute_log_odds(probability, 1 - probability)
    # A short receipt has few competing names and amounts, so it is calibrated separately.
    layout = ranking_input.layout
    is_short_receipt = layout.is_receipt and layout.is_short
    prefixes = ("", "short/") if is_short_receipt else Layout(layout.is_receipt).prefixes
    absent_probability = 1 - sum(prediction.candidate_probabilities)
    field_name, best_value = ranking_input.field_name, ranking_input.values[prediction.best_index]
    with_variants = probability + sum(
        other_probability
        for value, other_probability in zip(
            ranking_input.values, prediction.candidate_probabilities, strict=True
        )
        if other_probability > _MIN_POOLED_PROBABILITY and is_variant(field_name, value, best_value)
    )
    return {
        **ranking_input.features[prediction.best_index],
        **{f"{prefix}bias": 1.0 for prefix in prefixes},
        **{f"{prefix}log_odds": log_odds for prefix in prefixes},
        "log_odds_against_absent": _compute_log_odds(probability, absent_probability) / 4,
        "variant_log_odds": _compute_log_odds(with_variants, 1 - with_variants) - log_odds,
    }


def _compute_log_odds(probability: float, other_probability: float) -> float:
    log_odds = math.log(max(probability, 1e-9) / max(other_probability, 1e-9))
    return min(max(log_odds, -_MAX_LOG_ODDS), _MAX_LOG_ODDS)


@cache
def load_model(field_name: str) -> Model:
    """Return the model of `field_name` from `MAILROOM_WEIGHTS`, or else the shipped one."""
    if not (directory := os.environ.get("MAILROOM_WEIGHTS")):
        return load_shipped_model(field_name)
    path = Path(directory, f"{field_name}.json")
    if not path.parent.is_dir():
        raise MisconfiguredError(f"MAILROOM_WEIGHTS is {directory}, which is not a directory.")
    return _read_model(path) if path.exists() else load_shipped_model(field_name)


def load_shipped_model(field_name: str) -> Model:
    """Return the shipped model of `field_name`, or an unfitted one for a new field."""
    path = WEIGHTS_DIRECTORY / f"{field_name}.json"
    return _read_model(path) if path.exists() else Model()


class _ModelFile(msgspec.Struct):
    weights: dict[str, float]
    calibration: dict[str, float]


def _read_model(path: Path) -> Model:
    try:
        content = msgspec.json.decode(path.read_bytes().removeprefix(BOM_UTF8), type=_ModelFile)
    except (OSError, msgspec.DecodeError) as error:
        raise MisconfiguredError(f"{path} is not a file from `mailroom fit`: {error}") from None
    return Model(content.weights, content.calibration)


def _compute_score(weights: Mapping[str, float], features: Features) -> float:
    return sum([weights.get(name, 0.0) * value for name, value in features.items()])
