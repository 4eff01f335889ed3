"""Fit and calibrate the model of one field, with cross-validation grouped by layout."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from pipeline.domain.fields import Json
from pipeline.engines.invoices.fitting.documents import Sample
from pipeline.engines.invoices.fitting.optimizer import Choice, ChoiceMatrix
from pipeline.engines.invoices.ranking.model import (
    Features,
    Model,
    Prediction,
    build_calibration_features,
)
from pipeline.engines.invoices.vocabulary import load_data_file

SEED, FOLD_COUNT = 1, 5
# L2 penalties.
_PENALTY, _SHORT_PENALTY = 0.5, 0.15
# A fit from zero starts with this weight for each feature whose sign is known.
_SIGN_PRIOR = 0.4
# Names have many more features than other fields, and their labels depend on conventions.
_NAME_PENALTIES = {"": 1.5, "invoice": 1.0, "receipt": 8.0, "short": _SHORT_PENALTY}
_MAIN_CALIBRATION_PENALTY, _CALIBRATION_PENALTY = 2.0, 20.0
# A feature of fewer groups could identify a supplier, so it gets no weight.
_MIN_FEATURE_GROUPS = 2
# Generated documents are easier than real ones, so they would make the model overconfident.
_GENERATED_CALIBRATION_WEIGHT = 0.25
_MIN_STORED_WEIGHT = 0.005
_PROFILE_PREFIXES = ("profile_", "known_")


class Outcome(NamedTuple):
    """The prediction for a sample by a model that was fitted without the sample's group."""

    sample: Sample
    value: str
    confidence: float
    is_correct: bool


@dataclass(frozen=True)
class FittedField:
    model: Model
    outcomes: list[Outcome]


def fit_field(all_samples: Sequence[Sample], prior: Model) -> FittedField:
    """Fit a model that is regularized toward `prior`, and calibrate it on held-out predictions."""
    samples = [sample for sample in all_samples if sample.is_correct]
    outcomes = [Outcome(sample, "", 0.0, False) for sample in all_samples if not sample.is_correct]
    if not samples:
        return FittedField(prior, outcomes)
    field_name = samples[0].ranking_input.field_name
    fold_weights, weights = _fit_folds(
        samples,
        list(map(_build_choice, samples)),
        prior.weights or _build_sign_prior(field_name),
        partial(_get_ranking_penalty, field_name),
        1.0,
    )
    fold_models = list(map(Model, fold_weights))
    predictions = [
        fold_models[_assign_fold(sample)].predict(sample.ranking_input) for sample in samples
    ]
    fold_calibrations, calibration = _fit_folds(
        samples,
        list(map(_build_calibration_choice, samples, predictions, strict=True)),
        prior.calibration,
        _get_calibration_penalty,
        _GENERATED_CALIBRATION_WEIGHT,
    )
    for sample, prediction in zip(samples, predictions, strict=True):
        fold_model = Model(calibration=fold_calibrations[_assign_fold(sample)])
        confidence = fold_model.calibrate(sample.ranking_input, prediction)
        value = sample.ranking_input.values[prediction.best_index]
        outcomes.append(
            Outcome(sample, value, confidence, sample.is_correct[prediction.best_index])
        )
    return FittedField(Model(weights, calibration), outcomes)


def _fit_folds(
    samples: Sequence[Sample],
    choices: Sequence[Choice],
    prior: Features,
    get_penalty: Callable[[str], float],
    generated_weight: float,
) -> tuple[list[Features], Features]:
    """Return the weights fitted without each fold, and those fitted on all `samples`."""
    matrix = ChoiceMatrix(choices, _select_features(samples, choices, prior))
    penalties = list(map(get_penalty, matrix.feature_names))
    signs = {
        prefix + name: sign
        for table_name in ("all", samples[0].ranking_input.field_name)
        for name, sign in _load_signs(table_name).items()
        for prefix in ("", "invoice/", "receipt/", "short/")
    }

    def fit_without(excluded_fold: int | None) -> Features:
        sample_weights = [
            sample.weight
            * (_assign_fold(sample) != excluded_fold)
            * (generated_weight if sample.document.is_generated else 1)
            for sample in samples
        ]
        return matrix.fit_weights(sample_weights, penalties, prior, signs)

    return [fit_without(fold) for fold in range(FOLD_COUNT)], fit_without(None)


@cache
def _load_signs(table_name: str) -> dict[str, int]:
    return {
        feature_name: 1 if direction == "positive" else -1
        for direction, feature_names in load_data_file("fitting/signs").get(table_name, {}).items()
        for feature_name in feature_names.split()
    }


def _build_sign_prior(field_name: str) -> Features:
    return {name: _SIGN_PRIOR * sign for name, sign in _load_signs(field_name).items()}


def _get_ranking_penalty(field_name: str, feature_name: str) -> float:
    prefix, _, base_name = feature_name.rpartition("/")
    if field_name.endswith("_name") and not base_name.startswith(_PROFILE_PREFIXES):
        return _NAME_PENALTIES[prefix]
    return _SHORT_PENALTY if prefix == "short" else _PENALTY


def _get_calibration_penalty(feature_name: str) -> float:
    is_main_input = feature_name.endswith(("bias", "log_odds"))
    return _MAIN_CALIBRATION_PENALTY if is_main_input else _CALIBRATION_PENALTY


def write_model(path: Path, model: Model, provenance: Json) -> None:
    record = {
        "provenance": provenance,
        "calibration": _round_weights(model.calibration),
        "weights": _round_weights(model.weights),
    }
    path.write_text(json.dumps(record, indent=1) + "\n", encoding="utf-8")


def _round_weights(weights: Features) -> Features:
    return {
        name: round(weight, 3)
        for name, weight in sorted(weights.items())
        if abs(weight) >= _MIN_STORED_WEIGHT
    }


def _assign_fold(sample: Sample) -> int:
    return zlib.crc32(f"{SEED} {sample.document.group}".encode()) % FOLD_COUNT


def _build_choice(sample: Sample) -> Choice:
    outcomes = [*sample.ranking_input.features, sample.ranking_input.absent_features]
    prefixes = sample.ranking_input.layout.prefixes
    outcomes = [
        {prefix + name: value for prefix in prefixes for name, value in features.items()}
        for features in outcomes
    ]
    return Choice(outcomes, [*sample.is_correct, not any(sample.is_correct)])


def _build_calibration_choice(sample: Sample, prediction: Prediction) -> Choice:
    """Express a logistic regression on whether `prediction` is correct as a choice."""
    is_correct = sample.is_correct[prediction.best_index]
    features = build_calibration_features(sample.ranking_input, prediction)
    return Choice([features, {}], [is_correct, not is_correct])


def _select_features(
    samples: Sequence[Sample], choices: Sequence[Choice], prior: Features
) -> list[str]:
    groups: dict[str, set[str]] = defaultdict(set)
    for sample, choice in zip(samples, choices, strict=True):
        for name in set().union(*choice.outcomes):
            groups[name].add(sample.document.group)
    common_names = {name for name in groups if len(groups[name]) >= _MIN_FEATURE_GROUPS}
    return sorted(common_names | set(prior))
