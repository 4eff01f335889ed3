"""Locate labelled values among the tokens of their example page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from rapidfuzz import fuzz, process

from pipeline.domain.document_types import ExampleValues
from pipeline.engines.forms.alignment import Alignment
from pipeline.engines.forms.tokens import (
    Span,
    Token,
    TokenizedPage,
    build_match_key,
    build_successor_map,
    get_span_rect,
    group_into_runs,
    is_next_in_line,
    join_token_text,
)

_HOMOGLYPH_TABLE = str.maketrans("oli", "011")
_MIN_SIMILARITY = 0.62
_PREFIX_LENGTH = 6


class TextMatch(NamedTuple):
    score: float
    span: Span


@dataclass(frozen=True, eq=False)
class FuzzyMatcher:
    """Fuzzy text search on one page, tolerant of OCR errors."""

    tokenized_page: TokenizedPage
    _match_cache: dict[str, list[TextMatch]] = field(default_factory=dict)

    def find_matches(self, text: str) -> list[TextMatch]:
        """Return the non-overlapping matches of `text`, best first."""
        if text not in self._match_cache:
            disjoint_matches: list[TextMatch] = []
            used_tokens: set[Token] = set()
            for match in sorted(self._search_spans(text), key=lambda candidate: -candidate.score):
                if used_tokens.isdisjoint(match.span):
                    disjoint_matches.append(match)
                    used_tokens.update(match.span)
            self._match_cache[text] = disjoint_matches
        return self._match_cache[text]

    def get_best_score(self, text: str) -> float:
        return max((match.score for match in self.find_matches(text)), default=0.0)

    @cached_property
    def _successors_by_token(self) -> dict[Token, list[Token]]:
        return build_successor_map(self.tokenized_page.tokens, self.tokenized_page.text_height)

    @cached_property
    def _keys(self) -> list[str]:
        return [token.key.translate(_HOMOGLYPH_TABLE) for token in self.tokenized_page.tokens]

    @cached_property
    def _prefixes(self) -> list[list[str]]:
        """For each prefix length, the text of that length that starts at each token."""
        concatenated_keys = [
            "".join(self._keys[index : index + _PREFIX_LENGTH]) for index in range(len(self._keys))
        ]
        return [
            [text[:length] for text in concatenated_keys] for length in range(_PREFIX_LENGTH + 1)
        ]

    def _find_start_indices(self, prefix: str) -> list[int]:
        """Return the token indices matching `prefix`: the top 12 and any that score near the
        best.
        """
        matches = process.extract(
            prefix, self._prefixes[len(prefix)], scorer=fuzz.ratio, score_cutoff=45, limit=200
        )
        return [
            start_index
            for rank, (_, score, start_index) in enumerate(matches)
            if rank < 12 or score > matches[0][1] - 20
        ]

    def _search_spans(self, text: str) -> Iterator[TextMatch]:
        query_key = build_match_key(text).translate(_HOMOGLYPH_TABLE)
        if not query_key:
            return
        for start_index in self._find_start_indices(query_key[:_PREFIX_LENGTH]):
            paths: list[tuple[Span, str]] = [
                ((self.tokenized_page.tokens[start_index],), self._keys[start_index])
            ]
            while paths:
                for span, key in paths:
                    if (similarity := fuzz.ratio(query_key, key) / 100) >= _MIN_SIMILARITY:
                        yield TextMatch(similarity + self._score_isolation(text, span), span)
                extended_paths = [
                    ((*span, token), key + self._keys[token.index])
                    for span, key in paths
                    if len(key) <= 1.2 * len(query_key)
                    and fuzz.ratio(query_key[: len(key)], key) >= (50 if len(key) > 8 else 0)
                    for token in self._get_next_tokens(span[-1], query_key[len(key) :])
                    if token not in span
                ]
                extended_paths.sort(
                    key=lambda path: -fuzz.ratio(query_key[: len(path[1])], path[1])
                )
                paths = extended_paths[:3]

    def _get_next_tokens(self, token: Token, remainder: str) -> list[Token]:
        """Return the successors of `token`.

        Leave a run early only for a close match to `remainder`.
        """
        next_tokens = self._successors_by_token[token]
        if not is_next_in_line(token, self.tokenized_page.get_next_token(token)):
            return next_tokens
        return next_tokens[:1] + [
            candidate
            for candidate in next_tokens[1:]
            if len(key := self._keys[candidate.index]) > 1
            and fuzz.ratio(key, remainder[: len(key)]) > 80
        ]

    def _score_isolation(self, text: str, span: Span) -> float:
        """Penalize `span` for adjacent tokens, line breaks and punctuation that differs from
        `text`.
        """
        previous_token, next_token = (
            self.tokenized_page.get_previous_token(span[0]),
            self.tokenized_page.get_next_token(span[-1]),
        )
        neighbour_count = is_next_in_line(previous_token, span[0]) + is_next_in_line(
            span[-1], next_token
        )
        line_break_penalty = sum(
            0.01
            + 0.01
            * get_span_rect(upper_run).get_horizontal_gap(get_span_rect(lower_run))
            / self.tokenized_page.text_height
            for upper_run, lower_run in pairwise(group_into_runs(span))
        )
        return (
            0.1 * (fuzz.ratio(text, join_token_text(span)) / 100 - 1)
            - 0.04 * neighbour_count
            - min(line_break_penalty, 0.2)
        )


def distribute_values(
    values: ExampleValues, matchers: Sequence[FuzzyMatcher]
) -> list[ExampleValues]:
    """Assign each of `values` to the page that matches it best. Ties go to the first page."""
    if len(matchers) == 1:
        return [values]
    values_by_page = [ExampleValues() for _ in matchers]

    def select_page_values(texts: Sequence[str]) -> ExampleValues:
        scores = [round(sum(map(matcher.get_best_score, texts)), 1) for matcher in matchers]
        return values_by_page[scores.index(max(scores))]

    for name, text in values.fields.items():
        select_page_values([text]).fields[name] = text
    for name, rows in values.tables.items():
        for row in rows:
            select_page_values(list(row.values())).tables.setdefault(name, []).append(row)
    return values_by_page


def locate_fields(
    matcher: FuzzyMatcher,
    values: ExampleValues,
    peers: Sequence[tuple[FuzzyMatcher, ExampleValues, Alignment]],
    used_tokens: set[Token],
) -> dict[str, Span]:
    """Locate each field of `values`, resolving repeated text by `peers` and the field's name."""
    tokenized_page = matcher.tokenized_page
    candidates = []
    for name, text in values.fields.items():
        projected_rects_by_peer = [
            alignment.project_rects(
                [get_span_rect(match.span) for match in peer_matcher.find_matches(peer_text)[:6]]
            )
            for peer_matcher, peer_values, alignment in peers
            if (peer_text := peer_values.fields.get(name)) and peer_matcher.find_matches(peer_text)
        ]
        for score, span in matcher.find_matches(text)[:20]:
            rect = get_span_rect(span)
            agreement = sum(
                max(
                    1
                    / (
                        1
                        + (
                            rect.get_horizontal_gap(projected_rect) / 4
                            + abs(rect.y - projected_rect.y)
                        )
                        / tokenized_page.text_height
                    )
                    for projected_rect in rects
                )
                for rects in projected_rects_by_peer
            ) / max(len(projected_rects_by_peer), 1)
            support = 0.4 * agreement + 0.1 * _is_labelled(name, span, tokenized_page)
            # Low similarity without positional support may be a coincidence.
            if score + support >= 0.72:
                candidates.append((score + support, name, span))
    spans_by_field: dict[str, Span] = {}
    for _, name, span in sorted(candidates, key=lambda candidate: -candidate[0]):
        if name not in spans_by_field and used_tokens.isdisjoint(span):
            spans_by_field[name] = span
            used_tokens = used_tokens | set(span)
    return spans_by_field


def _is_labelled(name: str, span: Span, tokenized_page: TokenizedPage) -> bool:
    first_rect, name_key = span[0].rect, build_match_key(name)
    return any(
        len(token.key) > 2
        and token.key[:5] in name_key
        and -0.5 < (first_rect.y - token.rect.y) / tokenized_page.text_height < 2.5
        and first_rect.get_horizontal_gap(token.rect) < 8 * tokenized_page.text_height
        for token in tokenized_page.tokens[: span[0].index]
    )


def locate_rows(matcher: FuzzyMatcher, rows: Sequence[dict[str, str]]) -> list[dict[str, Span]]:
    """Return the located cells of each of `rows`, enforcing row order and column alignment."""
    text_height = matcher.tokenized_page.text_height
    row_positions = _find_row_positions(matcher, rows)
    matches_by_row = [
        {name: _find_matches_at_y(matcher, text, row_y) for name, text in row.items()}
        if row_y is not None
        else {}
        for row, row_y in zip(rows, row_positions, strict=True)
    ]
    column_ranges = {}
    for name in {name for row in matches_by_row for name in row}:
        if best_rects := [
            get_span_rect(row[name][0].span) for row in matches_by_row if row.get(name)
        ]:
            column_ranges[name] = (
                median(rect.left for rect in best_rects),
                median(rect.right for rect in best_rects),
            )

    def score_cell_match(name: str, match: TextMatch) -> float:
        rect, (left, right) = get_span_rect(match.span), column_ranges[name]
        return match.score - 0.1 * max(rect.left - right, left - rect.right, 0) / text_height

    located_rows: list[dict[str, Span]] = []
    used_tokens: set[Token] = set()
    for row in matches_by_row:
        candidates = [
            (score_cell_match(name, match), name, match.span) for name in row for match in row[name]
        ]
        located_rows.append({})
        for score, name, span in sorted(candidates, key=lambda candidate: -candidate[0]):
            if score > 0.5 and name not in located_rows[-1] and used_tokens.isdisjoint(span):
                located_rows[-1][name] = span
                used_tokens.update(span)
    return located_rows


def _find_matches_at_y(matcher: FuzzyMatcher, text: str, row_y: float) -> list[TextMatch]:
    tolerance = 0.7 * matcher.tokenized_page.text_height
    return [
        match
        for match in matcher.find_matches(text)
        if abs(match.span[0].rect.y - row_y) < tolerance
    ]


def _find_row_positions(
    matcher: FuzzyMatcher, rows: Sequence[dict[str, str]]
) -> list[float | None]:
    """Return the increasing y coordinates that best match the text of each of `rows`."""
    # The best (score, row positions) so far, keyed by the last y coordinate used.
    chains: dict[float, tuple[float, list[float | None]]] = {-1.0: (0.0, [])}
    for row in rows:
        extended_chains = {
            last_y: (score, [*row_positions, None])
            for last_y, (score, row_positions) in chains.items()
        }
        for row_y in sorted(
            {match.span[0].rect.y for text in row.values() for match in matcher.find_matches(text)}
        ):
            gain = sum(
                matches[0].score ** 3 * min(len(text), 8) - abs(matches[0].span[0].rect.y - row_y)
                for text in row.values()
                if (matches := _find_matches_at_y(matcher, text, row_y))
            )
            preceding_chains = [
                chain
                for last_y, chain in chains.items()
                if last_y < row_y - 0.6 * matcher.tokenized_page.text_height
            ]
            score, row_positions = max(preceding_chains, key=lambda chain: chain[0])
            if row_y not in extended_chains or score + gain > extended_chains[row_y][0]:
                extended_chains[row_y] = (score + gain, [*row_positions, row_y])
        chains = extended_chains
    return max(chains.values(), key=lambda chain: chain[0])[1]
