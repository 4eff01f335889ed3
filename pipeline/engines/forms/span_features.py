"""The features of a field's candidate spans that do not depend on the other fields' selections."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.engines.forms.field_profiles import FieldProfile, get_symbols
from pipeline.engines.forms.page_layout import BOUNDARY_KINDS, PageLayout
from pipeline.engines.forms.position_scores import TokenScores
from pipeline.engines.forms.span_search import Candidate
from pipeline.engines.forms.span_traits import SpanTraits, SpanView, build_span_view, compute_traits
from pipeline.engines.forms.tokens import Rect, Span, get_span_rect, is_right_to_left

Matrix = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class FieldCandidates:
    """The candidates of one field.

    Every matrix has two more rows: the field is blank, or its value is no candidate.
    """

    layout: PageLayout
    profile: FieldProfile
    token_scores: TokenScores
    candidates: list[Candidate]

    @cached_property
    def views(self) -> list[SpanView]:
        return [build_span_view(span, self.layout) for _, span in self.candidates]

    @cached_property
    def spans(self) -> list[Span]:
        return [*(span for _, span in self.candidates), (), ()]

    @cached_property
    def membership(self) -> Matrix:
        """1 where a candidate (row) has a token (column). An extra column stands for no token."""
        matrix = np.zeros((len(self.spans), len(self.layout.page.tokens) + 1))
        for row, span in zip(matrix, self.spans, strict=True):
            row[[token.index for token in span]] = 1
        return matrix

    def build_features(self, profiles: Sequence[FieldProfile]) -> Matrix:
        """Return the features of each candidate. `profiles` has all fields of the form."""
        traits = [compute_traits(view, self.layout) for view in self.views]
        other_profiles = [profile for profile in profiles if profile is not self.profile]
        rows = [
            [
                *_describe_boundaries(view, self.layout),
                *_describe_surroundings(view, self.layout, self.token_scores),
                *_describe_text(view, span_traits, self.profile, other_profiles),
            ]
            for view, span_traits in zip(self.views, traits, strict=True)
        ]
        scores = np.array([score for score, _ in self.candidates])
        span_features = np.column_stack(
            [
                np.array(rows),
                (scores - scores.max()) / 4,
                self._summarize_token_scores(),
                _compare_traits(traits, self.profile),
                _compare_positions(self.views, self.profile, self.layout.page.text_height),
            ]
        )
        field_features = [*_describe_field(self.profile), scores.max() / 8]
        return np.column_stack(
            [
                np.vstack([span_features, np.zeros((2, span_features.shape[1]))]),
                np.tile(field_features, (len(self.spans), 1)),
                np.eye(len(self.spans))[:, -2:],
            ]
        )

    def _summarize_token_scores(self) -> Matrix:
        """Return the mean, minimum, first and last of each token score over each span."""
        membership = self.membership[:-2, :-1]
        heights = self.layout.rects[:, 3] - self.layout.rects[:, 1]
        usual_height = np.median([example.token_height for example in self.profile.examples])
        scores = np.column_stack(
            [
                *(scores / 2 for scores in self.token_scores),
                [4 * (token.confidence - 1) for token in self.layout.page.tokens],
                -3 * abs(np.log(np.maximum(heights, 0.01) / max(usual_height, 0.01))),
            ]
        )
        indices = [[token.index for token in view.span] for view in self.views]
        return np.column_stack(
            [
                membership @ scores / membership.sum(axis=1, keepdims=True),
                [scores[span_indices].min(axis=0) for span_indices in indices],
                scores[[span_indices[0] for span_indices in indices]],
                scores[[span_indices[-1] for span_indices in indices]],
            ]
        )


def _describe_field(profile: FieldProfile) -> list[float]:
    vocabulary = profile.vocabulary
    blank_ratio = vocabulary.texts.count("") / len(vocabulary.texts)
    return [
        profile.is_label_aligned,
        1 / len(profile.templates),
        profile.blank_count / profile.template_count,
        blank_ratio,
        blank_ratio > 0,
        math.log(len(vocabulary.texts)) / 3,
        math.log(profile.max_token_count) / 2,
        *vocabulary.novelties,
        sum(vocabulary.kind_counts[kind] for kind in ("date", "year", "number"))
        / len(vocabulary.texts),
    ]


def _describe_boundaries(view: SpanView, layout: PageLayout) -> list[float]:
    span, lines, boundaries = view.span, view.lines, layout.boundaries
    text_height = layout.page.text_height
    start, end = boundaries[span[0].index], boundaries[span[-1].index + 1]
    gaps = [
        token.rect.get_horizontal_gap(next_token.rect)
        for line in lines
        for token, next_token in pairwise(line)
    ]
    wraps = list(pairwise(lines))
    line_offsets = [lower[0].rect.y - upper[0].rect.y for upper, lower in wraps]
    indents = [abs(lower[0].rect.left - upper[0].rect.left) for upper, lower in wraps]
    first_token_width = [lower[0].rect.right - lower[0].rect.left for _, lower in wraps]
    return [
        *(start == kind for kind in BOUNDARY_KINDS),
        *(end == kind for kind in BOUNDARY_KINDS),
        math.log(len(span)),
        math.log(len(lines)),
        *(
            math.log1p(max([0, *distances]) / text_height)
            for distances in (gaps, line_offsets, indents)
        ),
        # A line wraps because it is full, or after a comma.
        min(
            (
                upper[-1].rect.right + width
                for (upper, _), width in zip(wraps, first_token_width, strict=True)
            ),
            default=0,
        ),
        any(upper[-1].text[-1] == "." for upper, _ in wraps),
        any(boundaries[upper[-1].index + 1] != "edge" for upper, _ in wraps),
        any(boundaries[lower[0].index] != "edge" for _, lower in wraps),
        any(sum(len(token.key) for token in line) < 2 for line in lines),
        *(len(token.key) < 2 for token in (span[0], span[-1])),
        *(token.text[0].islower() for token in (span[0], lines[-1][0])),
        view.text[-1] in ".,;:",
        sum(map(view.text.count, "([")) != sum(map(view.text.count, ")]")),
    ]


def _describe_surroundings(view: SpanView, layout: PageLayout, scores: TokenScores) -> list[float]:
    """Describe each neighbour of `view`, which may be a part of the value that it lacks."""
    features: list[float] = []
    first, last, text_height = view.span[0], view.span[-1], layout.page.text_height
    anchors = (first, last, first, last)
    for neighbour, anchor in zip(view.neighbours, anchors, strict=True):
        if neighbour is None or neighbour in layout.static_tokens:
            features += [0, neighbour is not None, 0, 0, 0, 0, 0]
            continue
        vertical_offset = abs(neighbour.rect.y - anchor.rect.y) / text_height
        gap = anchor.rect.get_horizontal_gap(neighbour.rect) / text_height
        features += [
            1,
            0,
            1 / (vertical_offset if vertical_offset > 0.6 else 1 + gap),
            1 + scores.position[neighbour.index] / 3,
            1 + scores.background[neighbour.index] / 3,
            neighbour.text[0].islower(),
            len(neighbour.key) < 2,
        ]
    above, below = view.line_above, view.line_below
    return [
        *features,
        last.rect.right,
        above[-1].rect.right if above else 0,
        *(
            1 / (1 + abs(line[0].rect.left - own_line[0].rect.left) / text_height) if line else 0
            for line, own_line in ((above, view.lines[0]), (below, view.lines[-1]))
        ),
    ]


def _describe_text(
    view: SpanView, traits: SpanTraits, profile: FieldProfile, others: Sequence[FieldProfile]
) -> list[float]:
    vocabulary, pattern = profile.vocabulary, profile.value_pattern
    key = "".join(token.key for token in view.span)
    words = [word for word in split_folded_words(view.text) if len(word) > 2] or [""]
    length_offset = math.log(len(key) + 1) - pattern.log_length_mean
    is_known = key in vocabulary.key_counts and len(key) > 2
    mask_count = vocabulary.mask_counts[traits.mask]
    known_word_ratio = sum(word in vocabulary.word_counts for word in words) / len(words)
    key_novelty, word_novelty, mask_novelty, kind_novelty = vocabulary.novelties
    symbols, symbol_ratios = get_symbols(view.text), vocabulary.symbol_ratios
    kind_ratio = vocabulary.kind_counts[traits.kind] / (vocabulary.kind_counts.total() + 1)
    is_formatted = traits.kind in ("date", "year", "number")
    return [
        2 * pattern.compute_similarity(view.text) - 1,
        pattern.compute_length_cost(view.text),
        length_offset,
        math.log1p(abs(length_offset) / (pattern.log_length_deviation + 0.05)),
        is_known and not key.isdigit(),
        is_known and key.isdigit(),
        (not is_known) * math.log(key_novelty),
        known_word_ratio,
        (1 - known_word_ratio) * math.log(word_novelty),
        math.log1p(mask_count),
        (not mask_count) * math.log(mask_novelty),
        kind_ratio,
        kind_ratio * is_formatted,
        is_formatted,
        (not kind_ratio) * math.log(kind_novelty),
        math.log1p(sum(symbol not in symbol_ratios for symbol in symbols)),
        sum(ratio**3 for symbol, ratio in symbol_ratios.items() if symbol not in symbols) / 2,
        any(key in other.vocabulary.key_counts for other in others),
        sum(any(word in other.vocabulary.word_counts for other in others) for word in words)
        / len(words),
        2 * pattern.compute_digit_ratio_cost(key),
        traits.has_digits,
        min(traits.comma_count, 3) / 2,
        min(traits.stop_count, 3) / 2,
    ]


def _compare_traits(traits: Sequence[SpanTraits], profile: FieldProfile) -> Matrix:
    """Return the share of examples with each trait, and the surprise if none has it."""
    count, counters = len(profile.examples), profile.trait_counts.values()
    matches = np.array(
        [[counts[value] for counts, value in zip(counters, row, strict=True)] for row in traits]
    )
    consistencies = np.array(
        [sum(n * (n - 1) for n in counts.values()) / (count * (count + 1)) for counts in counters]
    )
    return np.column_stack([np.sqrt(matches / (count + 1)), (matches == 0) * 2 * consistencies])


def _compare_positions(
    views: Sequence[SpanView], profile: FieldProfile, text_height: float
) -> Matrix:
    """Compare the start, end and centre of each span with those of the examples."""
    is_mirrored = is_right_to_left(profile.value_pattern.texts[:3])

    def get_coordinates(first: Rect, last: Rect, bounds: Rect) -> list[float]:
        start_x, end_x = (-first.right, -bounds.left) if is_mirrored else (first.left, bounds.right)
        return [start_x, end_x, -bounds.x if is_mirrored else bounds.x, first.y, last.y]

    example_rows = []
    for aligned in profile.templates:
        span = aligned.template.fields[profile.name]
        rects = aligned.project_token(span[0]), aligned.project_token(span[-1])
        example_rows.append(get_coordinates(*rects, aligned.project_span(span)))
    examples = np.array(example_rows) / text_height
    rows = [get_coordinates(span[0].rect, span[-1].rect, get_span_rect(span)) for span, *_ in views]
    coordinates = np.array(rows) / text_height
    offsets = coordinates - np.median(examples, axis=0)
    spreads = np.abs(examples - np.median(examples, axis=0)).mean(axis=0)
    distances = np.abs(coordinates[:, None] - examples)
    return np.column_stack(
        [
            np.arcsinh(offsets) / 2,
            np.log1p(np.abs(offsets) / (spreads + 0.3)),
            np.log1p(distances.min(axis=1)),
            np.log1p((distances[:, :, 0] / 3 + distances[:, :, 3]).min(axis=1)),
            np.tile(np.log1p(spreads), (len(views), 1)),
        ]
    )
