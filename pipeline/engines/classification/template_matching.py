"""Match a page against the templates of trained types."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from pipeline.domain.parts import Classification
from pipeline.engines.classification.layout_vector import (
    Layout,
    compute_layout,
    compute_layout_similarity,
)
from pipeline.engines.classification.rule_classifier import build_doubtful_classification
from pipeline.engines.classification.templates import (
    MIN_STATIC_NGRAMS,
    PageTemplate,
    ScoreThresholds,
    TemplateFeatures,
    TrainedType,
    compute_layout_score,
    count_shared_ngrams,
    select_top_indices,
)
from pipeline.engines.classification.text_ngrams import (
    FloatArray,
    IndexArray,
    NgramAlignment,
    PositionedNgrams,
    align_ngrams,
    is_heading_replaced,
)

# With this many static n-grams matched by position, the layout check is skipped.
_SUFFICIENT_STATIC_NGRAMS = 150
# Matches at or below this score are discarded rather than reported as doubtful.
_MIN_DOUBTFUL_SCORE = -1.0


class MatchBasis(IntEnum):
    """The evidence for a match. A higher basis outranks any score on a lower one."""

    LAYOUT = 1
    ONE_EXAMPLE = 2
    RECURRING_TEXT = 3


@dataclass(frozen=True)
class TypeMatch:
    type: str
    basis: MatchBasis
    # 1 is typical for the type, and 0 is the acceptance threshold.
    match_score: float
    # The explanation to report if `match_score` is negative.
    mismatch_reason: str
    # The weight of the matched static n-grams minus that of the missing ones.
    support: float = 0.0


def match_types(features: TemplateFeatures, trained_types: list[TrainedType]) -> list[TypeMatch]:
    """Return the best match of each of `trained_types` above _MIN_DOUBTFUL_SCORE, best first."""
    best_matches, rotated_layouts = [], _compute_rotated_layouts(features)
    for trained_type in trained_types:
        cropped_features = features
        if trained_type.max_bottom < 1:
            layout = compute_layout(features.thumbnail, max_bottom=trained_type.max_bottom)
            cropped_features = replace(features, layout=layout)
        matches = [
            *_match_text(cropped_features, trained_type),
            *_match_layout(cropped_features, rotated_layouts, trained_type),
        ]
        if near_matches := [match for match in matches if match.match_score > _MIN_DOUBTFUL_SCORE]:
            best_matches.append(max(near_matches, key=_get_sort_key))
    return sorted(best_matches, key=_get_sort_key, reverse=True)


def classify_from_matches(matches: list[TypeMatch]) -> Classification | None:
    if not matches:
        return None
    best_match = matches[0]
    if best_match.match_score < 0:
        explanation = (
            f"It resembles the examples of {best_match.type}, but {best_match.mismatch_reason}."
        )
        return build_doubtful_classification(
            best_match.type, 0.5 + 0.4 * best_match.match_score, explanation
        )
    for runner_up in matches[1:]:
        if (
            runner_up.match_score >= 0
            and runner_up.basis == best_match.basis
            and not _has_clear_margin(best_match, runner_up)
        ):
            explanation = f"It matches the examples of both {best_match.type} and {runner_up.type}."
            return Classification(None, 0.5, best_match.type, "ambiguous", explanation)
    return Classification(best_match.type, round(0.75 + 0.24 * min(best_match.match_score, 1), 3))


def _get_sort_key(match: TypeMatch) -> tuple[float, ...]:
    return (
        (1, match.basis, match.support, match.match_score)
        if match.match_score >= 0
        else (0, match.match_score)
    )


def _has_clear_margin(best_match: TypeMatch, runner_up: TypeMatch) -> bool:
    if best_match.basis == MatchBasis.LAYOUT:
        return best_match.match_score - runner_up.match_score > 0.5
    return best_match.support - runner_up.support > 6 + 0.01 * best_match.support


def _match_text(features: TemplateFeatures, trained_type: TrainedType) -> list[TypeMatch]:
    shared_counts = count_shared_ngrams(features, trained_type.sketches)
    # Normalize by size so that templates with little text are not outranked by dense ones.
    normalized_counts = shared_counts / np.sqrt(
        [1 + template.features.ngrams.keys.size for template in trained_type.templates]
    )
    has_static_text = np.array(
        [template.text_thresholds is not None for template in trained_type.templates]
    )
    return [
        _match_template(features, trained_type, template, template.text_thresholds)
        for template in (
            trained_type.templates[index]
            for index in select_top_indices(normalized_counts * has_static_text, 3)
        )
        if template.text_thresholds
    ]


def _match_template(
    features: TemplateFeatures,
    trained_type: TrainedType,
    template: PageTemplate,
    thresholds: ScoreThresholds,
) -> TypeMatch:
    alignment = align_ngrams(template.features.ngrams, features.ngrams)
    matched_weight, total_weight = (
        float(alignment.example_match_mask @ template.weights),
        float(template.weights.sum()),
    )
    # Text in a caption strip is no evidence. If there is little else, the layout must match too.
    weights = template.weights if template.is_marginal else template.content_weights
    matched_ratio = float(alignment.example_match_mask @ weights / weights.sum())
    match_score = thresholds.normalize_score(matched_ratio)
    mismatch_reason = "some of their printed words are missing"
    if (
        match_score < 0
        and matched_ratio > 0.4
        and _is_only_faded(features, trained_type, template, alignment)
    ):
        match_score = 0.0
    if match_score > _MIN_DOUBTFUL_SCORE and any(
        is_heading_replaced(heading, template.features.ngrams, features.ngrams, alignment)
        for heading in template.headings
    ):
        match_score, mismatch_reason = min(match_score, -0.1), "its heading is different"
    support = 2 * matched_weight - total_weight
    if template.is_marginal and features.layout:
        layout_score = template.layout_thresholds.normalize_score(
            compute_layout_score(features.layout, trained_type.layouts)
        )
        if layout_score < match_score:
            match_score, mismatch_reason = layout_score, "only in the margin"
        return TypeMatch(
            trained_type.name, MatchBasis.LAYOUT, match_score, mismatch_reason, support
        )
    if match_score >= 0 and not (
        template.is_corroborated and matched_ratio * weights.sum() >= _SUFFICIENT_STATIC_NGRAMS
    ):
        layout_similarity = _compute_aligned_layout_score(
            features, trained_type, template, alignment
        )
        min_similarity = 0.55 * template.layout_thresholds.typical
        if (
            layout_similarity is not None
            and layout_similarity < min_similarity
            and (template.is_corroborated or match_score < 1)
        ):
            match_score, mismatch_reason = (
                layout_similarity / min_similarity - 1,
                "it is laid out differently",
            )
    basis = MatchBasis.RECURRING_TEXT if template.is_corroborated else MatchBasis.ONE_EXAMPLE
    if total_weight < MIN_STATIC_NGRAMS and not template.features.thumbnail:
        # This little text may be only a letterhead, which any document type can have.
        basis = MatchBasis.LAYOUT
        if _has_excess_text(features, [template]):
            match_score = _MIN_DOUBTFUL_SCORE
    return TypeMatch(trained_type.name, basis, match_score, mismatch_reason, support)


def _is_only_faded(
    features: TemplateFeatures,
    trained_type: TrainedType,
    template: PageTemplate,
    alignment: NgramAlignment,
) -> bool:
    """Return whether the layout matches and no other text replaces the missing words of
    `template`.
    """
    layout_similarity = _compute_aligned_layout_score(features, trained_type, template, alignment)
    if (
        not template.is_corroborated
        or layout_similarity is None
        or layout_similarity < 0.85 * template.layout_thresholds.typical
    ):
        return False
    unmatched_positions = (
        features.ngrams.positions[features.ngrams.is_confident_text & ~alignment.page_match_mask]
        * alignment.scale
        + alignment.shift
    )
    missing_weights = template.weights * ~alignment.example_match_mask
    is_replaced = np.isin(
        _quantize_positions(template.features.ngrams.positions),
        _quantize_positions(unmatched_positions),
    )
    return bool(missing_weights @ is_replaced < 0.2 * missing_weights.sum())


def _quantize_positions(positions: FloatArray) -> IndexArray:
    """Return a grid cell id for each of `positions`. A cell is about the size of one word."""
    return np.asarray(np.floor(positions * (10, 30)) @ (1000, 1), np.intp)


def _compute_aligned_layout_score(
    features: TemplateFeatures,
    trained_type: TrainedType,
    template: PageTemplate,
    alignment: NgramAlignment,
) -> float | None:
    if not (features.layout and template.features.layout):
        return None
    layout_similarity = compute_layout_score(features.layout, trained_type.layouts)
    if layout_similarity >= template.layout_thresholds.minimum:
        return layout_similarity
    # Use the text alignment to locate the paper when the background hides its edges.
    reframed_layout = compute_layout(
        features.thumbnail, (template.features.layout.frame - alignment.shift) / alignment.scale
    )
    return (
        max(layout_similarity, compute_layout_score(reframed_layout, trained_type.layouts))
        if reframed_layout
        else layout_similarity
    )


def _match_layout(
    features: TemplateFeatures, rotated_layouts: list[Layout], trained_type: TrainedType
) -> list[TypeMatch]:
    free_form_indices = np.flatnonzero(
        [template.is_free_form for template in trained_type.templates]
    )
    if not (features.layout and len(free_form_indices)):
        return []
    if _has_excess_text(features, [trained_type.templates[index] for index in free_form_indices]):
        return []
    # Each extra rotation increases the risk of a false match, so penalize rotated layouts.
    rotated_scores = [
        _compute_free_form_score(features.ngrams, layout, trained_type, free_form_indices) - 0.5
        for layout in rotated_layouts
    ]
    match_score = max(
        [
            _compute_free_form_score(
                features.ngrams, features.layout, trained_type, free_form_indices
            ),
            *rotated_scores,
        ]
    )
    return [TypeMatch(trained_type.name, MatchBasis.LAYOUT, match_score, "not closely enough")]


def _has_excess_text(features: TemplateFeatures, templates: list[PageTemplate]) -> bool:
    max_ngram_count = max(
        template.features.ngrams.is_confident_text.sum() for template in templates
    )
    return bool(features.ngrams.is_confident_text.sum() > 3 * max_ngram_count + 100)


def _compute_free_form_score(
    ngrams: PositionedNgrams,
    layout: Layout,
    trained_type: TrainedType,
    free_form_indices: IndexArray,
) -> float:
    """Score `layout` against the free-form templates, adjusted slightly by recurring `ngrams`."""
    layouts = trained_type.layouts[free_form_indices]
    templates = [
        trained_type.templates[index]
        for index in free_form_indices[
            select_top_indices(compute_layout_similarity(layout, layouts), 4)
        ]
    ]
    if not templates:
        return _MIN_DOUBTFUL_SCORE
    layout_similarity = compute_layout_score(layout, layouts)
    compared_templates = [
        template
        for template in templates
        if template.is_corroborated or not template.text_thresholds
    ]
    total_weight = sum(template.content_weights.sum() for template in compared_templates)
    if total_weight >= 0.5 * len(templates):
        matched_weight = sum(
            align_ngrams(template.features.ngrams, ngrams).example_match_mask
            @ template.content_weights
            for template in compared_templates
        )
        layout_similarity += np.interp(
            matched_weight / total_weight, (0, 0.3, 0.6), (-0.07, 0.04, 0.09)
        )
    thresholds = ScoreThresholds(
        *np.median(
            [
                (template.layout_thresholds.typical, template.layout_thresholds.minimum)
                for template in templates
            ],
            0,
        )
    )
    return float(thresholds.normalize_score(layout_similarity))


def _compute_rotated_layouts(features: TemplateFeatures) -> list[Layout]:
    """Return the three rotated layouts if `features` has too little text to show its
    orientation.
    """
    if features.ngrams.is_confident_text.sum() >= 10:
        return []
    return [
        layout
        for quarter_turns in (1, 2, 3)
        if (layout := compute_layout(features.thumbnail, quarter_turns=quarter_turns))
    ]
