"""Describe the candidates of a number, date or amount by how approved documents printed it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from pipeline.domain.suppliers.knowledge import FieldSample, ProfileSample
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.profiles.cash_rounding import find_counterparts, get_rounding_state
from pipeline.engines.invoices.profiles.occurrences import (
    Occurrence,
    Similarity,
    build_pattern,
    compare_occurrence,
    describe_occurrence,
    index_amounts,
)
from pipeline.engines.invoices.text_layout import Span

type Features = dict[str, float]
# By value: 1 if a sample selects it, -1 if it rejects it, and 0 if it accepts it among others.
type Votes = dict[str, int]

# An occurrence of this similarity is the same item of the layout.
MIN_SIMILARITY = 0.4
# The lead in similarity by which one of several accepted values is selected.
_MIN_LEAD = 0.15
# Each older sample has this fraction of the weight of the next.
_DECAY = 0.7
# The similarity from which a value is rejected even if the approved item is not found.
_MIN_SOLE_REJECTION_SIMILARITY = 0.7
# These limits bound the time for a long document. The first and last occurrences are kept.
_MAX_OCCURRENCE_COUNT, _MAX_VALUE_COUNT = 8, 200


def describe_values(
    field_name: str,
    candidates: Sequence[tuple[str, Span | None]],
    invoice_text: InvoiceText,
    profile: Sequence[ProfileSample],
) -> list[Features]:
    """Return the features of each (value, span) in `candidates`."""
    samples = [
        sample
        for sample in profile
        if field_name in sample.fields or field_name in sample.rejected_fields
    ]
    is_amount = "amount" in field_name
    occurrences = _collect_occurrences(candidates, invoice_text, is_amount) if samples else {}
    approved_samples = [item.fields[field_name] for item in samples if field_name in item.fields]
    votes = [_collect_votes(occurrences, sample, field_name) for sample in samples]
    accepted_values = {value for item in votes for value, vote in item.items() if vote >= 0}
    for sample, sample_votes in zip(samples, votes, strict=True):
        # OCR may have garbled a value that was not found, whose item then counts as rejected.
        for value in accepted_values if field_name not in sample.fields else ():
            sample_votes.pop(value, None)
    vote_features = {value: _summarize_votes(value, votes) for value in occurrences}
    # A migrated hint does not record the other values.
    has_rejections = any(sample.positions for sample in approved_samples)
    is_removed = any(field_name in sample.removed_fields for sample in profile)
    feature_sets = []
    for value, span in candidates:
        features = {"removed": float(is_removed), **vote_features.get(value, {})}
        features["migrated"] = bool(approved_samples) and not has_rejections
        features["unseen"] = has_rejections and not any(value in item for item in votes)
        if span and approved_samples and (own_occurrences := occurrences.get(value)):
            # An amount has one candidate for all its occurrences.
            own_spans = list(own_occurrences) if is_amount else [span]
            features |= _describe_similarity(
                [own_occurrences[item] for item in own_spans if item in own_occurrences],
                approved_samples,
            )
            if not is_amount:
                text = span.text if field_name.endswith("_date") else value
                features |= _describe_pattern(text, approved_samples, features["similarity"])
        feature_sets.append(features)
    if field_name == "total_amount":
        return _apply_rounding_convention(feature_sets, candidates, invoice_text, profile)
    return feature_sets


def _collect_occurrences(
    candidates: Sequence[tuple[str, Span | None]], invoice_text: InvoiceText, is_amount: bool
) -> dict[str, dict[Span, Occurrence]]:
    spans: dict[str, list[Span]] = defaultdict(list)
    for value, span in candidates:
        if span:
            other_spans = index_amounts(invoice_text).get(Decimal(value), ()) if is_amount else ()
            spans[value] += other_spans or [span]
    return {
        value: {
            span: describe_occurrence(span, invoice_text)
            for span in _take_ends(list(dict.fromkeys(spans[value])), _MAX_OCCURRENCE_COUNT)
        }
        for value in _take_ends(list(spans), _MAX_VALUE_COUNT)
    }


def _take_ends[Item](items: list[Item], count: int) -> list[Item]:
    return items[: count // 2] + items[count // 2 :][-(count // 2) :]


def _collect_votes(
    occurrences: Mapping[str, Mapping[Span, Occurrence]], sample: ProfileSample, field_name: str
) -> Votes:
    """Match each occurrence to the most similar approved or rejected one in `sample`."""
    scores: dict[str, float] = {}
    rejected_scores: dict[str, float] = {}
    for value, value_occurrences in occurrences.items():
        for occurrence in value_occurrences.values():
            approved_score, rejected_score = (
                compare_occurrence(occurrence, fields.get(field_name)).score
                for fields in (sample.fields, sample.rejected_fields)
            )
            if approved_score >= max(MIN_SIMILARITY, rejected_score):
                scores[value] = max(approved_score, scores.get(value, 0))
            else:
                rejected_scores[value] = max(rejected_score, rejected_scores.get(value, 0))
    min_score = MIN_SIMILARITY if scores else _MIN_SOLE_REJECTION_SIMILARITY
    votes = {value: -1 for value, score in rejected_scores.items() if score >= min_score}
    votes |= dict.fromkeys(scores, 0)
    max_score = max(scores.values(), default=0.0)
    best_values = [value for value, score in scores.items() if score > max_score - _MIN_LEAD]
    return votes | dict.fromkeys(best_values, 1) if len(best_values) == 1 else votes


def _summarize_votes(value: str, votes: Sequence[Votes]) -> Features:
    """Return the weighted shares of the decisive `votes` that select and reject `value`."""
    selected_weight, rejected_weight = (
        sum(_DECAY**age for age, item in enumerate(votes) if item.get(value) == vote)
        for vote in (1, -1)
    )
    total_weight = selected_weight + rejected_weight or 1
    return {
        "selected": selected_weight / total_weight,
        "rejected": rejected_weight / total_weight,
    }


def _apply_rounding_convention(
    feature_sets: Sequence[Features],
    candidates: Sequence[tuple[str, Span | None]],
    invoice_text: InvoiceText,
    profile: Sequence[ProfileSample],
) -> list[Features]:
    """Return `feature_sets` with equal features for a total before and after cash rounding.

    They then differ only by which of the two the approved documents had.
    """
    conventions = [item.is_total_rounded for item in profile if item.is_total_rounded is not None]
    features_by_amount = {
        Decimal(value): features
        for (value, span), features in zip(candidates, feature_sets, strict=True)
        if span
    }
    new_feature_sets = []
    for (value, span), own_features in zip(candidates, feature_sets, strict=True):
        counterparts = find_counterparts(invoice_text, Decimal(value)) if span else []
        features = max(
            (own_features, *filter(None, map(features_by_amount.get, counterparts))),
            key=lambda item: (-item.get("rejected", 0), item.get("similarity", 0)),
        )
        state = get_rounding_state(invoice_text, Decimal(value)) if conventions else None
        if state is not None and not features.get("rejected"):
            votes = [{value: 1 if item == state else -1} for item in conventions]
            if rejected_share := _summarize_votes(value, votes)["rejected"]:
                features = features | {"rejected": rejected_share, "selected": 0, "unseen": 0}
            elif counterparts:
                features = features | {"approved_rounding": 1.0, "unseen": 0}
        new_feature_sets.append(features)
    return new_feature_sets


def _describe_similarity(
    occurrences: Sequence[Occurrence], samples: Sequence[FieldSample]
) -> Features:
    similarity = max(_iterate_similarities(occurrences, samples), default=Similarity())
    return {
        "similarity": similarity.score,
        "label": similarity.label,
        "position": similarity.position,
        "context": similarity.context,
    }


def _iterate_similarities(
    occurrences: Sequence[Occurrence], samples: Sequence[FieldSample]
) -> Iterator[Similarity]:
    return (compare_occurrence(item, sample) for item in occurrences for sample in samples)


def _describe_pattern(text: str, samples: Sequence[FieldSample], similarity: float) -> Features:
    patterns = [pattern for sample in samples for pattern in set(sample.patterns)]
    has_pattern = build_pattern(text) in patterns
    return {
        "pattern": has_pattern,
        "pattern_in_context": has_pattern * similarity,
        "other_pattern": bool(patterns) and not has_pattern,
        "breaks_pattern": len(patterns) > 1 and len(set(patterns)) == 1 and not has_pattern,
        "prefix": any(len(item.prefix) > 2 and text.startswith(item.prefix) for item in samples),
    }
