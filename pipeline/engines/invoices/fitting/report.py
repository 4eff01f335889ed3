"""Summarize held-out predictions for real documents that have no supplier profile."""

import math
from collections.abc import Sequence

from pipeline.domain.fields import Json
from pipeline.engines.invoices.fitting.training import SEED, Outcome


def build_provenance(command: str, outcomes: Sequence[Outcome], min_confidence: float) -> Json:
    real_outcomes = [
        outcome
        for outcome in outcomes
        if not outcome.sample.document.is_generated and not outcome.sample.document.hint
    ]
    return {
        "command": command,
        "seed": SEED,
        "real_documents": len(real_outcomes),
        "generated_documents": sum(outcome.sample.document.is_generated for outcome in outcomes),
        "threshold": min_confidence,
        "cross_validation": summarize_outcomes(real_outcomes, min_confidence),
    }


def summarize_outcomes(outcomes: Sequence[Outcome], min_confidence: float) -> Json:
    """Return counts over the `outcomes` whose value is on the page, and the log loss of all."""
    present_outcomes = [outcome for outcome in outcomes if _is_on_page(outcome)]
    confident_outcomes = [outcome for outcome in outcomes if outcome.confidence >= min_confidence]
    losses = [
        -math.log(max(outcome.confidence if outcome.is_correct else 1 - outcome.confidence, 1e-6))
        for outcome in outcomes
    ]
    return {
        "labelled": len(present_outcomes),
        "among_candidates": sum(any(outcome.sample.is_correct) for outcome in outcomes),
        "correct": sum(outcome.is_correct for outcome in outcomes),
        "confident": len(confident_outcomes),
        "confident_but_wrong": sum(not outcome.is_correct for outcome in confident_outcomes),
        "log_loss": round(sum(losses) / max(len(losses), 1), 3),
    }


def _is_on_page(outcome: Outcome) -> bool:
    return any(outcome.sample.document.labels[outcome.sample.ranking_input.field_name])
