"""Select each field's tokens: search for candidates, rank them, and resolve their overlaps."""

import heapq
import math
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from pipeline.engines.forms.field_profiles import KnownValues, build_field_profile
from pipeline.engines.forms.page_layout import PageLayout
from pipeline.engines.forms.position_scores import PositionScorer
from pipeline.engines.forms.span_context import SpanContext
from pipeline.engines.forms.span_features import FieldCandidates, Matrix
from pipeline.engines.forms.span_ranker import rank_spans
from pipeline.engines.forms.span_search import SpanSearch
from pipeline.engines.forms.templates import AlignedTemplate
from pipeline.engines.forms.tokens import Span, Token, build_successor_map
from pipeline.engines.forms.value_patterns import is_dash

_MAX_NET_GAIN = 1.2
_BEAM_WIDTH = 8
_UNUSUAL_BLANK_COST = 2.0


class SpanSelection(NamedTuple):
    # Empty if the field is classified as blank.
    span: Span
    # The probability that the field has the letters and digits of `span`.
    certainty: float


def select_fields(
    layout: PageLayout, aligned_templates: Sequence[AlignedTemplate], known_values: KnownValues
) -> dict[str, SpanSelection]:
    if not (fields := find_field_candidates(layout, aligned_templates, known_values)):
        return dict.fromkeys(_get_field_names(aligned_templates), SpanSelection((), 1.0))
    context = SpanContext(fields)
    probabilities = rank_spans(build_page_features(fields), context)
    return _resolve_overlaps(fields, np.split(probabilities, context.starts[1:]))


def find_field_candidates(
    layout: PageLayout, aligned_templates: Sequence[AlignedTemplate], known_values: KnownValues
) -> list[FieldCandidates]:
    """Return the candidates of each field, or nothing if the page has only static text."""
    tokens = [token for token in layout.page.tokens if token not in layout.static_tokens]
    profiles = [
        build_field_profile(name, aligned_templates, known_values[name])
        for name in _get_field_names(aligned_templates)
    ]
    if not (tokens and profiles):
        return []
    scorer = PositionScorer(layout.page, aligned_templates, tokens)
    token_scores = [scorer.score_field(p.name, p.value_pattern) for p in profiles]
    has_key = np.array([bool(token.key) for token in layout.page.tokens])
    gains = has_key * np.array(
        [0.7 * (scores.position - scores.background) + scores.word for scores in token_scores]
    )
    # Any token near a field outscores the background, so a plain search finds only spans that run
    # into the neighbouring value. Each token therefore costs most of its best field's gain.
    gains -= np.maximum(gains.max(axis=0) - _MAX_NET_GAIN, 0)
    successors = build_successor_map(tokens, layout.page.text_height)

    def index_by_token(scores: Matrix) -> dict[Token, float]:
        values = scores.tolist()
        return {token: values[token.index] for token in tokens}

    return [
        FieldCandidates(layout, profile, scores, search.find_candidates(successors))
        for profile, scores, field_gains in zip(profiles, token_scores, gains, strict=True)
        for search in [
            SpanSearch(layout, profile, index_by_token(field_gains), index_by_token(scores.start))
        ]
    ]


def build_page_features(fields: Sequence[FieldCandidates]) -> Matrix:
    profiles = [field.profile for field in fields]
    return np.vstack([field.build_features(profiles) for field in fields])


def _get_field_names(aligned_templates: Sequence[AlignedTemplate]) -> list[str]:
    templates = [aligned.template for aligned in aligned_templates]
    names = dict.fromkeys(name for template in templates for name in template.fields)
    return [name for name in names if not any(name in other.choices for other in templates)]


def _resolve_overlaps(
    fields: Sequence[FieldCandidates], probabilities: Sequence[Matrix]
) -> dict[str, SpanSelection]:
    """Select the most probable combination of spans that share no token, by beam search."""
    beam: list[tuple[float, dict[str, SpanSelection], frozenset[Token]]] = [(0.0, {}, frozenset())]
    for index in sorted(range(len(fields)), key=lambda index: -probabilities[index].max()):
        name, options = (
            fields[index].profile.name,
            _pool_equal_texts(fields[index], probabilities[index]),
        )
        extensions = [
            (cost + _compute_cost(option, fields[index]), selections, used_tokens, option)
            for cost, selections, used_tokens in beam
            for option in options
            if used_tokens.isdisjoint(option.span)
        ]
        beam = [
            (cost, selections | {name: option}, used_tokens.union(option.span))
            for cost, selections, used_tokens, option in heapq.nsmallest(
                _BEAM_WIDTH, extensions, itemgetter(0)
            )
        ]
    return {field.profile.name: beam[0][1][field.profile.name] for field in fields}


def _compute_cost(selection: SpanSelection, field: FieldCandidates) -> float:
    # A blank overlaps nothing, so it would otherwise win most conflicts between two fields.
    is_unusual = not selection.span and not field.profile.blank_count
    return _UNUSUAL_BLANK_COST * is_unusual - math.log(selection.certainty + 1e-9)


def _pool_equal_texts(field: FieldCandidates, probabilities: Matrix) -> list[SpanSelection]:
    """Return the spans of `field`, best first, each with the probability of its text."""
    # Punctuation alone is no value, unless it is a dash.
    spans = [
        span if any(token.key or is_dash(token.text) for token in span) else ()
        for span in field.spans[:-1]
    ]
    probabilities = probabilities[:-1]
    keys = np.array(["".join(token.key for token in span) for span in spans])
    pooled = (keys[:, None] == keys) @ probabilities
    return [SpanSelection(spans[row], float(pooled[row])) for row in np.argsort(-probabilities)]
