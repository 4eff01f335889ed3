"""Score page tokens by their distance from the positions of fields and background text."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.engines.forms.templates import AlignedTemplate
from pipeline.engines.forms.tokens import (
    Rect,
    Token,
    TokenizedPage,
    get_span_rect,
    group_into_runs,
)
from pipeline.engines.forms.value_patterns import ValuePattern

Scores = NDArray[np.float64]

# The distance cost is capped at this value.
_MAX_DISTANCE_COST = 3.5
# Maximum cost of a token at another position under the correct label.
_MAX_SAME_LABEL_COST = 0.7


class TokenScores(NamedTuple):
    """The scores of all tokens of a page for one field. They are zero for static tokens."""

    position: Scores
    # As the field's first token.
    start: Scores
    # As a table cell or unlabelled text.
    background: Scores
    word: Scores
    # 1 for a token under one of the field's labels, and -1 under another label.
    label: Scores


@dataclass(frozen=True, eq=False)
class PositionScorer:
    """Position scores for `candidate_tokens`: at most zero, decreasing with distance."""

    tokenized_page: TokenizedPage
    aligned_templates: Sequence[AlignedTemplate]
    # The tokens that are not static.
    candidate_tokens: list[Token]

    def score_field(self, name: str, value_pattern: ValuePattern) -> TokenScores:
        spans = [
            (aligned_template, aligned_template.template.fields.get(name))
            for aligned_template in self.aligned_templates
        ]
        rects = [
            [aligned_template.project_token(token) for token in span]
            for aligned_template, span in spans
            if span
        ]
        lines = [aligned_template.project_lines(span) for aligned_template, span in spans if span]
        position_scores = self._score_proximity(lines, self._label_rects)
        # Only first lines count, because a longer example may reach this page's next label.
        field_label_indices = self._find_label_indices(
            [
                rect
                for span_rects in rects
                for rect in span_rects
                if abs(rect.y - span_rects[0].y) < self.tokenized_page.text_height / 2
            ]
        )
        label_scores = np.zeros(len(self.candidate_tokens))
        if (field_label_indices >= 0).any():
            is_under_label = self._is_under_labels(field_label_indices[field_label_indices >= 0])
            label_scores = np.where(is_under_label, 1.0, -1.0)
            position_scores = np.where(
                is_under_label,
                np.maximum(position_scores, -_MAX_SAME_LABEL_COST),
                position_scores - 1,
            )
        start_scores = np.maximum(
            self._score_proximity([span_rects[:1] for span_rects in rects], []),
            -2 * _MAX_DISTANCE_COST,
        )
        scores = np.zeros((len(TokenScores._fields), len(self.tokenized_page.tokens)))
        scores[:, [token.index for token in self.candidate_tokens]] = [
            np.maximum(position_scores, -_MAX_DISTANCE_COST - 1),
            np.maximum(0.8 * position_scores + 0.2 * start_scores, -2 * _MAX_DISTANCE_COST),
            self._background_scores,
            np.array(
                [value_pattern.score_word(token.key, token.text) for token in self.candidate_tokens]
            ),
            label_scores,
        ]
        return TokenScores(*scores)

    @cached_property
    def _background_scores(self) -> Scores:
        """Each token's score as a table cell or as unlabelled text."""
        rects_by_template = []
        word_counts: Counter[str] = Counter()
        for aligned_template in self.aligned_templates:
            labels = (
                set(aligned_template.template.labels)
                if aligned_template.is_label_aligned
                else set()
            )
            background_tokens = [
                token for token in aligned_template.template.non_value_tokens if token not in labels
            ]
            rects_by_template.append(
                [
                    aligned_template.project_token(token)
                    for token in (*background_tokens, *aligned_template.template.cell_tokens)
                ]
            )
            word_counts.update(
                {
                    token.key
                    for token in background_tokens
                    if len(token.key) > 1 and token.key.isalpha()
                }
            )
        background_frequencies = np.array(
            [max(word_counts[token.key] - 0.5, 0) for token in self.candidate_tokens]
        )
        position_scores = np.maximum(
            self._score_proximity(rects_by_template, []), -_MAX_DISTANCE_COST
        )
        if self._label_rects:
            position_scores -= ~self._is_under_labels(
                self._find_label_indices(
                    [rect for template_rects in rects_by_template for rect in template_rects]
                )
            )
        return np.asarray(
            position_scores + 3 * background_frequencies / len(self.aligned_templates)
        )

    def _is_under_labels(self, label_indices: NDArray[np.intp]) -> NDArray[np.bool_]:
        return np.isin(self._candidate_label_indices, label_indices)

    @cached_property
    def _label_rects(self) -> list[Rect]:
        candidates = set(self.candidate_tokens)
        runs = group_into_runs(
            token for token in self.tokenized_page.tokens if token not in candidates
        )
        return [get_span_rect(run) for run in runs if sum(len(token.key) for token in run) > 1]

    @cached_property
    def _candidate_label_indices(self) -> NDArray[np.intp]:
        return self._find_label_indices([token.rect for token in self.candidate_tokens])

    def _find_label_indices(self, rects: Sequence[Rect]) -> NDArray[np.intp]:
        """Return the index of the label before or above each of `rects`, or -1 if there is
        none.
        """
        if not (rects and self._label_rects):
            return np.full(len(rects), -1)
        text_height = self.tokenized_page.text_height
        x, y = np.array([(rect.x, rect.y) for rect in rects]).T[:, :, None]
        left, top, right, bottom = np.array(self._label_rects).T
        vertical_offset = y - (top + bottom) / 2
        is_candidate_label = (
            (left < x + text_height)
            & (-0.6 * text_height < vertical_offset)
            & (vertical_offset < 12 * text_height)
        )
        cost = np.where(
            is_candidate_label,
            np.maximum(vertical_offset, 0) + np.maximum(x - right, 0) / 8,
            np.inf,
        )
        return np.asarray(np.where(is_candidate_label.any(axis=1), cost.argmin(axis=1), -1))

    def _score_proximity(
        self, rects_by_template: Sequence[Sequence[Rect]], label_rects: Sequence[Rect]
    ) -> Scores:
        """Score each token by how close it is to `rects_by_template`, and in how many
        templates.
        """
        text_height = self.tokenized_page.text_height
        vertical_tolerance = 0.45 if self.aligned_templates[0].is_label_aligned else 1.0
        x, y = np.array([(token.rect.x, token.rect.y) for token in self.candidate_tokens]).T[
            :, :, None
        ]
        scores = []
        for rects in filter(None, rects_by_template):
            left, top, right, bottom = np.array(rects).T
            nearest_x, centre_y = np.clip(x, left, right), (top + bottom) / 2
            vertical_distance = np.maximum(abs(y - centre_y) / text_height - 0.3, 0)
            cost = np.hypot(
                (x - nearest_x) / text_height / 4, vertical_distance / vertical_tolerance
            )
            cost += _MAX_DISTANCE_COST * _is_separated_by_label(
                x, y, nearest_x, centre_y, label_rects, text_height
            )
            scores.append(-cost.min(axis=1))
        if not scores:
            return np.full(len(self.candidate_tokens), -np.inf)
        mean = np.logaddexp.reduce(scores, axis=0) - math.log(len(rects_by_template))
        return np.asarray((np.max(scores, axis=0) + mean) / 2)


def _is_separated_by_label(
    x: Scores,
    y: Scores,
    target_x: Scores,
    target_y: Scores,
    label_rects: Sequence[Rect],
    text_height: float,
) -> NDArray[np.bool_]:
    """Return whether any of `label_rects` lies between (`x`, `y`) and (`target_x`, `target_y`)."""
    if not label_rects:
        return np.zeros(target_x.shape, dtype=bool)
    left, top, right, bottom = np.array(label_rects).T[:, :, None, None]
    centre_y = (top + bottom) / 2
    is_between_horizontally = (np.minimum(x, target_x) < left) & (right < np.maximum(x, target_x))
    is_between_horizontally &= (abs(centre_y - y) < 0.5 * text_height) & (
        abs(centre_y - target_y) < 0.5 * text_height
    )
    is_between_vertically = (np.minimum(y, target_y) + 0.5 * text_height < centre_y) & (
        centre_y < np.maximum(y, target_y) - 0.5 * text_height
    )
    is_between_vertically &= (left - 2 * text_height < np.maximum(x, target_x)) & (
        np.minimum(x, target_x) < right + 2 * text_height
    )
    return np.asarray((is_between_horizontally | is_between_vertically).any(axis=0))
