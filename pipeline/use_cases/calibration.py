"""Compare confidences with correctness: calibration, and the error rate at each threshold."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from pipeline.domain.fields import Json
from pipeline.domain.validation.key_fields import KEY_FIELDS, LOW_CONFIDENCE_CODES

_BIN_EDGES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0)
_THRESHOLDS = (0.7, 0.8, 0.85, 0.9, 0.95, 0.98)


class Outcome(NamedTuple):
    confidence: float
    is_correct: bool


def compute_trust_limit(record: Json) -> float:
    """Return the highest threshold at which the invoice or receipt `record` is trusted.

    It is 0 if the record has a finding that does not depend on the threshold.
    """
    if any(
        finding["kind"] in ("reading", "file") and finding["code"] not in LOW_CONFIDENCE_CODES
        for finding in record["findings"]
    ):
        return 0.0
    cells = (record["fields"].get(name) for name in KEY_FIELDS[record["type"]])
    return min(float(cell["confidence"]) if cell else 0.0 for cell in cells)


def compute_calibration(outcomes: Sequence[Outcome]) -> list[Json]:
    """Return the mean confidence and the accuracy of `outcomes` in each nonempty bin."""
    rows = []
    for low, high in pairwise(_BIN_EDGES):
        members = [item for item in outcomes if low <= min(item.confidence, 0.999) < high]
        if members:
            rows.append(
                {
                    "from": low,
                    "to": high,
                    "mean_confidence": round(fmean(item.confidence for item in members), 3),
                    "right": sum(item.is_correct for item in members),
                    "of": len(members),
                }
            )
    return rows


def compute_threshold_curve(outcomes: Sequence[Outcome]) -> list[Json]:
    """Return the trusted and wrong counts at each threshold, for one outcome per document."""
    return [
        {
            "threshold": threshold,
            "trusted": sum(item.confidence >= threshold for item in outcomes),
            "trusted_but_wrong": sum(
                item.confidence >= threshold and not item.is_correct for item in outcomes
            ),
            "of": len(outcomes),
        }
        for threshold in (_THRESHOLDS if outcomes else ())
    ]
