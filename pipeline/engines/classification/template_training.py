"""Train page templates: a type's static content and its score thresholds.

Each example becomes one template, calibrated against its most similar peers. A type can therefore
have any number of layouts without the examples being grouped by layout.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from pipeline.domain.document_types import Example
from pipeline.engines.classification.layout_vector import (
    ZERO_LAYOUT_VECTOR,
    compute_layout_similarity,
)
from pipeline.engines.classification.templates import (
    FOOTER_TOP,
    MIN_STATIC_NGRAMS,
    PageTemplate,
    ScoreThresholds,
    TemplateFeatures,
    TrainedType,
    compute_layout_score,
    count_shared_ngrams,
    extract_template_features,
    is_near_edge,
    select_top_indices,
)
from pipeline.engines.classification.text_ngrams import (
    BoolArray,
    FloatArray,
    IndexArray,
    PositionedNgrams,
    align_ngrams,
)

_PEER_COUNT = 4
# A born-digital page has no layout fallback, but its text is exact, so a title suffices.
_MIN_DIGITAL_STATIC_NGRAMS = 6
# A single example with fewer high-confidence n-grams is matched by layout.
_SPARSE_NGRAM_THRESHOLD = 60
# Examples below this similarity have different layouts.
_MIN_LAYOUT_SIMILARITY = 0.3
# With one example, static text cannot be distinguished from values.
_SINGLE_EXAMPLE_TEXT_THRESHOLDS = ScoreThresholds(0.85, 0.6)
_SINGLE_EXAMPLE_LAYOUT_THRESHOLDS = ScoreThresholds(0.85, 0.7)
# Two examples may share a few values.
_TWO_EXAMPLE_TEXT_THRESHOLDS = ScoreThresholds(0.9, 0.7)


def train_type(name: str, examples: list[Example]) -> TrainedType:
    trained_type = _train_cropped_type(name, examples, 1.0)
    # A caption without a visible edge is found by its text, and then excluded from the layouts.
    caption_tops = [
        float((ngrams.positions[:, 1] - ngrams.heights)[is_caption].min())
        for template in trained_type.templates
        if template.is_marginal and template.features.layout
        for ngrams in [template.features.ngrams]
        for is_caption in [(template.weights > 0.3) & (ngrams.positions[:, 1] > FOOTER_TOP)]
        if (ngrams.positions[is_caption, 1] < template.features.layout.frame[1, 1]).any()
    ]
    if 2 * len(caption_tops) > len(trained_type.templates):
        return _train_cropped_type(name, examples, float(np.median(caption_tops)))
    return trained_type


def _train_cropped_type(name: str, examples: list[Example], max_bottom: float) -> TrainedType:
    # Deduplicate: a repeated page would make its values appear static.
    distinct_examples = list(
        {(example.page.words, example.page.thumbnail): example for example in examples}.values()
    )
    example_features = [
        extract_template_features(example.page, max_bottom) for example in distinct_examples
    ]
    sketches = np.array([features.sketch for features in example_features])
    layouts = np.array(
        [
            features.layout.vector if features.layout else ZERO_LAYOUT_VECTOR
            for features in example_features
        ]
    )
    templates = [
        _train_template(example.name, index, example_features, sketches, layouts)
        for index, example in enumerate(distinct_examples)
    ]
    return TrainedType(name, _mark_outliers_free_form(templates), sketches, layouts, max_bottom)


def mark_shared_text(trained_types: dict[str, TrainedType]) -> dict[str, TrainedType]:
    """Return `trained_types` with the static text marked that several have near an edge."""
    keys_by_type = {
        name: {
            key
            for template in trained_type.templates
            for ngrams in [template.features.ngrams]
            for key in ngrams.keys[(template.weights > 0.3) & is_near_edge(ngrams)].tolist()
        }
        for name, trained_type in trained_types.items()
    }
    type_counts = Counter(key for keys in keys_by_type.values() for key in keys)
    shared_keys = frozenset(key for key, count in type_counts.items() if count > 1)
    return {
        name: replace(
            trained_type,
            templates=tuple(
                replace(template, shared_keys=shared_keys) for template in trained_type.templates
            ),
        )
        for name, trained_type in trained_types.items()
    }


def _mark_outliers_free_form(templates: list[PageTemplate]) -> tuple[PageTemplate, ...]:
    """If most `templates` are free-form, mark the uncorroborated ones as free-form too."""
    if sum(template.is_free_form for template in templates) <= len(templates) / 2:
        return tuple(templates)
    thresholds = min(
        (template.layout_thresholds for template in templates),
        key=lambda thresholds: thresholds.minimum,
    )
    return tuple(
        replace(
            template,
            is_free_form=True,
            layout_thresholds=thresholds,
            text_thresholds=None,
            weights=0 * template.weights,
        )
        if template.features.layout and not (template.is_free_form or template.is_corroborated)
        else template
        for template in templates
    )


def _train_template(
    name: str,
    index: int,
    example_features: list[TemplateFeatures],
    sketches: BoolArray,
    layouts: FloatArray,
) -> PageTemplate:
    features, is_other_example = example_features[index], np.arange(len(example_features)) != index
    ngrams = features.ngrams
    layout_peers: list[int] = []
    layout_thresholds = _SINGLE_EXAMPLE_LAYOUT_THRESHOLDS
    if features.layout:
        scores = compute_layout_similarity(features.layout, layouts) * is_other_example
        layout_peers = select_top_indices(scores, _PEER_COUNT, _MIN_LAYOUT_SIMILARITY).tolist()
        if layout_peers:
            layout_thresholds = _estimate_layout_thresholds(
                compute_layout_score(features.layout, layouts[is_other_example]), len(layout_peers)
            )
    text_peers = select_top_indices(
        count_shared_ngrams(features, sketches) * is_other_example, _PEER_COUNT
    ).tolist()
    match_masks = {
        peer_index: align_ngrams(ngrams, example_features[peer_index].ngrams).example_match_mask
        for peer_index in {*layout_peers, *text_peers}
    }
    static_text_peers = {
        peer_index
        for peer_index in match_masks
        if _has_shared_static_text(
            features, example_features[peer_index].ngrams, match_masks[peer_index]
        )
    }
    is_free_form = len(static_text_peers.intersection(layout_peers)) < len(layout_peers) / 2

    peer_match_masks = np.array(
        [match_masks[peer_index] for peer_index in text_peers if peer_index in static_text_peers]
    )
    if len(peer_match_masks) and (
        text_thresholds := _estimate_text_thresholds(ngrams, peer_match_masks)
    ):
        weights, headings = (
            _compute_ngram_weights(ngrams, peer_match_masks),
            _find_static_headings(ngrams, peer_match_masks),
        )
        return PageTemplate(
            name,
            features,
            weights,
            headings,
            True,
            text_thresholds,
            layout_thresholds,
            is_free_form,
        )
    if layout_peers and (is_free_form or len(peer_match_masks)):
        weights = _compute_ngram_weights(
            ngrams, np.array([match_masks[peer_index] for peer_index in layout_peers])
        )
        return PageTemplate(name, features, weights, (), False, None, layout_thresholds, True)
    self_match_mask, confident_count = (
        ngrams.is_confident_text[None],
        ngrams.is_confident_text.sum(),
    )
    weights, headings = (
        _compute_ngram_weights(ngrams, self_match_mask),
        _find_static_headings(ngrams, self_match_mask),
    )
    text_thresholds = (
        _SINGLE_EXAMPLE_TEXT_THRESHOLDS
        if confident_count >= _get_min_static_ngrams(features)
        else None
    )
    is_sparse = bool(features.layout and confident_count < _SPARSE_NGRAM_THRESHOLD)
    return PageTemplate(
        name, features, weights, headings, False, text_thresholds, layout_thresholds, is_sparse
    )


def _get_min_static_ngrams(features: TemplateFeatures) -> float:
    if features.thumbnail:
        return MIN_STATIC_NGRAMS
    return float(
        np.clip(
            features.ngrams.is_confident_text.sum() / 4,
            _MIN_DIGITAL_STATIC_NGRAMS,
            MIN_STATIC_NGRAMS,
        )
    )


def _has_shared_static_text(
    features: TemplateFeatures, peer_ngrams: PositionedNgrams, match_mask: BoolArray
) -> bool:
    ngrams = features.ngrams
    # Any two dense pages in one language share many n-grams.
    coincidence_count = min(
        ngrams.is_confident_text.sum() * peer_ngrams.is_confident_text.sum() / 8000,
        ngrams.is_confident_text.sum() / 3,
    )
    return bool(
        (match_mask & ngrams.is_confident_text) @ (1 / ngrams.repeat_counts)
        >= _get_min_static_ngrams(features) + coincidence_count
    )


def _compute_ngram_weights(ngrams: PositionedNgrams, peer_match_masks: BoolArray) -> FloatArray:
    recurrence = peer_match_masks.mean(0) ** 2
    base_weights = np.where(ngrams.has_digit, 0.5, 1) / np.sqrt(ngrams.repeat_counts)
    return np.asarray(recurrence * base_weights, np.float32)


def _estimate_text_thresholds(
    ngrams: PositionedNgrams, peer_match_masks: BoolArray
) -> ScoreThresholds | None:
    """Estimate thresholds by leave-one-out scoring.

    Return None if the peers share different text.
    """
    if len(peer_match_masks) == 1:
        return _TWO_EXAMPLE_TEXT_THRESHOLDS
    scores = []
    for peer_index, match_mask in enumerate(peer_match_masks):
        weights = _compute_ngram_weights(ngrams, np.delete(peer_match_masks, peer_index, 0))
        scores.append(float(match_mask @ weights / weights.sum()))
    typical_score = float(np.median(scores))
    min_score = float(np.clip(min(scores) - 0.15, 0.72 * typical_score, 0.8 * typical_score))
    return ScoreThresholds(typical_score, min_score) if typical_score >= 0.6 else None


def _estimate_layout_thresholds(typical_score: float, peer_count: int) -> ScoreThresholds:
    """Derive thresholds from `typical_score`.

    The minimum exceeds 0.4, which unrelated pages reach.
    """
    min_score = max(0.47, 0.75 * typical_score) + 0.06 * (peer_count == 1)
    return ScoreThresholds(max(typical_score, min_score + 0.1), min_score)


def _find_static_headings(
    ngrams: PositionedNgrams, peer_match_masks: BoolArray
) -> tuple[IndexArray, ...]:
    """Return the n-gram indices of large static lines and, given several peers, of the top
    lines.
    """
    is_static = ngrams.is_confident_text & peer_match_masks.all(0)
    if not is_static.any():
        return ()
    is_large = ngrams.heights > 1.35 * np.median(ngrams.heights[is_static])
    vertical_offsets = ngrams.positions[:, 1] - ngrams.positions[is_static, 1].min()
    is_heading = is_static & (
        is_large | (vertical_offsets < 0.05) if len(peer_match_masks) > 1 else is_large
    )
    is_heading &= vertical_offsets < 0.25
    line_masks = [ngrams.lines == line for line in np.unique(ngrams.lines[is_heading])]
    # A partly static line is a value that the examples share by coincidence.
    return tuple(
        np.flatnonzero(is_heading & line) for line in line_masks if is_heading[line].mean() > 0.6
    )
