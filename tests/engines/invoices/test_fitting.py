"""Fitting, calibration and cross-validation on synthetic samples with a known distribution."""

import math
import random
from statistics import fmean

import pytest

from pipeline.engines.invoices.fitting.documents import LabelledDocument, Sample
from pipeline.engines.invoices.fitting.training import fit_field
from pipeline.engines.invoices.ranking.matching import is_same_value
from pipeline.engines.invoices.ranking.model import Layout, Model, RankingInput

TRUE_WEIGHTS = {"labelled": 3.0, "in_footer": -2.0, "noise": 0.0}


def generate_samples(sample_count, seed=1, field_name="unconstrained"):
    rng, samples = random.Random(seed), []
    for index in range(sample_count):
        features = [{name: 1.0 for name in TRUE_WEIGHTS if rng.random() < 0.4} for _ in range(3)]
        odds = [math.exp(sum(TRUE_WEIGHTS[name] for name in row)) for row in features]
        (correct_index,) = rng.choices(range(4), [*odds, math.exp(1)])
        is_correct = [position == correct_index for position in range(3)]
        if correct_index < 3:
            features[correct_index][f"supplier {index % 50}"] = 1.0
        ranking_input = RankingInput(field_name, Layout(), "ABC", features, {"absent:bias": 1})
        document = LabelledDocument(f"{index}", [], "invoice", {}, group=f"{index % 50}")
        samples.append(Sample(document, ranking_input, is_correct, 1.0))
    return samples


@pytest.fixture(scope="module")
def fitted_field():
    return fit_field(generate_samples(2000), Model())


def test_fit_recovers_true_weights_and_drops_features_of_one_group(fitted_field):
    weights = fitted_field.model.get_weights(Layout())

    assert weights == pytest.approx(TRUE_WEIGHTS | {"absent:bias": 1}, abs=0.25)


def test_unseen_feature_with_known_sign_keeps_its_prior():
    weights = fit_field(generate_samples(50, field_name="invoice_number"), Model()).model.weights

    assert weights["number_term"] > 0 > weights["placeholder"]


@pytest.mark.parametrize(
    ("low", "high", "expected_margin"), [(0, 0.5, 0), (0.5, 0.8, 0.06), (0.8, 1, 0.04)]
)
def test_held_out_accuracy_exceeds_confidence_by_margin(fitted_field, low, high, expected_margin):
    outcomes = [outcome for outcome in fitted_field.outcomes if low <= outcome.confidence < high]

    accuracy = fmean(outcome.is_correct for outcome in outcomes)
    mean_confidence = fmean(outcome.confidence for outcome in outcomes)

    assert accuracy - mean_confidence == pytest.approx(expected_margin, abs=0.03)


def test_fit_is_deterministic():
    first_fit, second_fit = (fit_field(generate_samples(100), Model()) for _ in range(2))

    assert first_fit.model == second_fit.model


def test_fit_keeps_prior_weight_of_unseen_feature():
    fitted_field = fit_field(generate_samples(100), Model({"unseen": 1.5}))

    assert fitted_field.model.weights["unseen"] == 1.5


@pytest.mark.parametrize(
    ("field_name", "first_value", "second_value", "expected"),
    [
        ("supplier_name", "Wexmoor Trading Ltd.", "WEXMOOR TRADING", True),
        ("supplier_name", "Wexmoor Trading", "Wexmo0r Trading", True),
        ("supplier_name", "Wexmoor Trading", "Wexmoor", False),
        ("invoice_number", "INV-2024-0017", "INV-2024-0018", False),
        ("total_amount", "119.00", "119", True),
        ("total_amount", "119.00", "11.90", False),
    ],
)
def test_value_matching(field_name, first_value, second_value, expected):
    assert is_same_value(field_name, first_value, second_value) is expected
