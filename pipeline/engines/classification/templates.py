"""Page templates: the features of an example, its static content and its score thresholds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pipeline.domain.pages import Page
from pipeline.engines.classification.layout_vector import (
    Layout,
    compute_layout,
    compute_layout_similarity,
)
from pipeline.engines.classification.text_ngrams import (
    BoolArray,
    FloatArray,
    IndexArray,
    PositionedNgrams,
    build_sketch,
    extract_ngrams,
)

# The recurring n-grams, about four words, required to identify a type by its text.
MIN_STATIC_NGRAMS = 20
# Fractions of the scan's height. A caption strip need not have a visible edge.
FOOTER_TOP = 0.85
_EDGE_DEPTH = 0.15


@dataclass(frozen=True)
class TemplateFeatures:
    ngrams: PositionedNgrams
    sketch: BoolArray
    layout: Layout | None
    thumbnail: bytes


@dataclass(frozen=True)
class ScoreThresholds:
    """The typical score of a page of the type, and the minimum accepted score."""

    typical: float
    minimum: float

    def normalize_score(self, score: float) -> float:
        """Scale `score` linearly so that `typical` maps to 1 and `minimum` to 0."""
        return (score - self.minimum) / (self.typical - self.minimum)


@dataclass(frozen=True)
class PageTemplate:
    name: str
    features: TemplateFeatures
    # The weight of each n-gram as static text of this layout.
    weights: FloatArray
    # The n-gram indices of each heading that all peers share.
    headings: tuple[IndexArray, ...]
    # Whether other examples share its static text.
    is_corroborated: bool
    # None if it has too little static text for text matching.
    text_thresholds: ScoreThresholds | None
    layout_thresholds: ScoreThresholds
    # Whether examples with this layout have different text, so that it is matched by layout.
    is_free_form: bool
    # The n-gram keys that other types also have near an edge.
    shared_keys: frozenset[int] = frozenset()

    @property
    def is_marginal(self) -> bool:
        """Whether the static text is too close to the edges to identify the type."""
        return bool(self.content_weights.sum() < min(MIN_STATIC_NGRAMS, 0.7 * self.weights.sum()))

    @cached_property
    def content_weights(self) -> FloatArray:
        """`weights` without the text that a scanning bureau may have added to any kind of page."""
        if not self.features.layout:
            return self.weights
        ngrams, (top_left, bottom_right) = self.features.ngrams, self.features.layout.frame
        is_on_paper = ((top_left < ngrams.positions) & (ngrams.positions < bottom_right)).all(1)
        is_shared = np.isin(ngrams.keys, np.array(list(self.shared_keys), np.uint64))
        is_marginal = (ngrams.positions[:, 1] > FOOTER_TOP) | (is_shared & is_near_edge(ngrams))
        return np.asarray(self.weights * (is_on_paper & ~is_marginal), np.float32)


@dataclass(frozen=True)
class TrainedType:
    name: str
    templates: tuple[PageTemplate, ...]
    # One row per template.
    sketches: BoolArray
    layouts: FloatArray
    # The fraction of a scan's height below which the examples have only a caption.
    max_bottom: float = 1.0


def extract_template_features(page: Page, max_bottom: float = 1.0) -> TemplateFeatures:
    ngrams = extract_ngrams(page)
    return TemplateFeatures(
        ngrams,
        build_sketch(ngrams),
        compute_layout(page.thumbnail, max_bottom=max_bottom),
        page.thumbnail,
    )


def select_top_indices(
    scores: NDArray[np.floating], count: int, min_score: float = 0.0
) -> IndexArray:
    """Return the indices of the top `count` scores above `min_score` and 60% of the maximum."""
    top_indices = np.argsort(-scores, kind="stable")[:count]
    return np.asarray(
        top_indices[scores[top_indices] > max(min_score, 0.6 * scores[top_indices[0]])]
    )


def count_shared_ngrams(features: TemplateFeatures, sketches: BoolArray) -> FloatArray:
    """Estimate the number of high-confidence n-grams that `features` shares with each of
    `sketches`.
    """
    return np.asarray(sketches[:, features.sketch].sum(1), np.float32)


def compute_layout_score(layout: Layout, layouts: FloatArray) -> float:
    """Return the similarity of `layout` to the mean of the nearest `layouts`.

    Averaging suppresses the values that vary between examples.
    """
    scores = compute_layout_similarity(layout, layouts)
    top_indices = np.argsort(-scores)[:6]
    mean_vector = np.maximum(scores[top_indices][None], 0) ** 2 @ layouts[top_indices]
    return float(
        compute_layout_similarity(layout, mean_vector / (np.linalg.norm(mean_vector) + 1e-6))[0]
    )


def is_near_edge(ngrams: PositionedNgrams) -> BoolArray:
    return np.asarray(abs(ngrams.positions[:, 1] - 0.5) > 0.5 - _EDGE_DEPTH)
