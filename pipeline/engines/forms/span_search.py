"""Find the candidate spans of a field by a beam search over position and boundary scores.

Scores are approximate log odds against the tokens being background text.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from pipeline.engines.forms.field_profiles import FieldProfile
from pipeline.engines.forms.page_layout import PageLayout
from pipeline.engines.forms.tokens import Span, Token, is_next_in_line, join_token_text
from pipeline.engines.forms.value_kinds import classify_value

_BEAM_WIDTH = 12
_CANDIDATE_COUNT = 22
_PATTERN_CANDIDATE_COUNT = 6
_MAX_PHRASE_START_COUNT = 32
# A path or a candidate that scores this much less than the best one is dropped.
_MAX_SCORE_GAP = 16.0
_CONTINUATION_BONUS = 1.0
# Prior probability that a value starts or ends at each kind of token boundary.
_BOUNDARY_PRIORS = {
    "edge": 0.75,
    "gap": 0.4,
    "comma": 0.3,
    "stop": 0.15,
    "space": 0.04,
    "glued": 0.01,
}


class Candidate(NamedTuple):
    score: float
    span: Span


class SpanSearch:
    """The search for one field. `gains` and `start_scores` have every token that is not static."""

    def __init__(
        self,
        layout: PageLayout,
        profile: FieldProfile,
        gains: Mapping[Token, float],
        start_scores: Mapping[Token, float],
    ) -> None:
        self.layout, self.profile, self.gains = layout, profile, gains
        self._start_probabilities = self._estimate_boundaries(profile.trait_counts["start"])
        self._end_probabilities = self._estimate_boundaries(profile.trait_counts["end"])
        self._start_scores = {
            token: math.log(self._start_probabilities[layout.boundaries[token.index]])
            + start_scores[token]
            + gain
            for token, gain in gains.items()
        }
        self._step_scores: dict[tuple[Token, Token], float] = {}

    def find_candidates(self, successors: Mapping[Token, Sequence[Token]]) -> list[Candidate]:
        """Return the best spans overall, and the phrases that best match the value pattern."""
        spans = _select_top(list(self._iter_paths(successors)), 2 * _CANDIDATE_COUNT)
        candidates = _select_top(list(map(self._add_pattern_score, spans)), _CANDIDATE_COUNT)
        phrases = list(map(self._add_pattern_score, self._iter_phrases()))
        min_score = candidates[0].score - _MAX_SCORE_GAP
        candidates = [candidate for candidate in candidates if candidate.score > min_score]
        candidates += heapq.nlargest(_PATTERN_CANDIDATE_COUNT, phrases, self._score_format)
        if self.profile.is_comb:
            candidates = list(filter(self._is_whole_line, candidates)) or candidates
        scores = {span: score for score, span in candidates}
        return [Candidate(score, span) for span, score in scores.items()]

    def _is_whole_line(self, candidate: Candidate) -> bool:
        boundaries, span = self.layout.boundaries, candidate.span
        return boundaries[span[0].index] == boundaries[span[-1].index + 1] == "edge"

    def _score_format(self, phrase: Candidate) -> float:
        text, vocabulary = join_token_text(phrase.span), self.profile.vocabulary
        kind_ratio = vocabulary.kind_counts[classify_value(text)] / len(vocabulary.texts)
        return phrase.score + 10 * (vocabulary.value_pattern.compute_similarity(text) + kind_ratio)

    def _iter_paths(self, successors: Mapping[Token, Sequence[Token]]) -> Iterator[Candidate]:
        paths = [Candidate(score, (token,)) for token, score in self._start_scores.items()]
        best_score = -math.inf
        for _ in range(2 * self.profile.max_token_count + 20):
            paths = _select_top(paths, _BEAM_WIDTH)
            paths = [path for path in paths if path.score > best_score - _MAX_SCORE_GAP]
            for path in paths:
                yield (finished := self._finish_path(path))
                best_score = max(best_score, finished.score)
            paths = [
                Candidate(score + self._score_step(span[-1], token), (*span, token))
                for score, span in paths
                for token in successors[span[-1]]
                if token not in span
            ]

    def _iter_phrases(self) -> Iterator[Candidate]:
        """Yield the parts of a line that lie between punctuation marks or gaps."""
        boundaries, tokens = self.layout.boundaries, self.layout.page.tokens
        starts = (token for token in self.gains if boundaries[token.index] != "glued")
        for start in heapq.nlargest(
            _MAX_PHRASE_START_COUNT, starts, self._start_scores.__getitem__
        ):
            path = Candidate(self._start_scores[start], (start,))
            for end in range(start.index + 1, start.index + self.profile.max_token_count + 3):
                if boundaries[end] not in ("space", "glued"):
                    yield self._finish_path(path)
                if boundaries[end] == "edge":
                    break
                step_score = self._score_step(tokens[end - 1], tokens[end])
                path = Candidate(path.score + step_score, (*path.span, tokens[end]))

    def _estimate_boundaries(self, counts: Counter[object]) -> dict[str, float]:
        """Return the probability that a boundary of each kind delimits the value."""
        probabilities = {}
        for kind, prior in _BOUNDARY_PRIORS.items():
            # On a labelled form a value rarely shares its line with anything but labels.
            factor = 0.2 if self.profile.is_label_aligned and kind != "edge" else 1
            total = counts[kind] + self.profile.interior_counts[kind]
            probabilities[kind] = (counts[kind] + 2 * prior * factor) / (total + 2)
        return probabilities

    def _finish_path(self, path: Candidate) -> Candidate:
        end_probability = self._end_probabilities[self.layout.boundaries[path.span[-1].index + 1]]
        return Candidate(path.score + math.log(end_probability), path.span)

    def _add_pattern_score(self, path: Candidate) -> Candidate:
        text, pattern = join_token_text(path.span), self.profile.value_pattern
        score = 3 * (pattern.compute_similarity(text) - 1) - 1.5 * pattern.compute_length_cost(text)
        return Candidate(path.score + score, path.span)

    def _score_step(self, last_token: Token, token: Token) -> float:
        if (key := (last_token, token)) not in self._step_scores:
            score = math.log(1 - self._end_probabilities[self.layout.get_boundary(*key)])
            if not is_next_in_line(*key):
                score += self._score_jump(*key)
            self._step_scores[key] = score + self.gains[token]
        return self._step_scores[key]

    def _score_jump(self, last_token: Token, token: Token) -> float:
        """Score a step across a gap in the row, or to a lower line."""
        layout, text_height = self.layout, self.layout.page.text_height
        vertical_offset = (token.rect.y - last_token.rect.y) / text_height
        if vertical_offset < 0.5:
            gap = last_token.rect.get_horizontal_gap(token.rect) / text_height
            return -0.4 * max(gap - self.profile.max_gap, 0)
        # On a labelled form, the next line under the same label rarely has another meaning.
        score = _CONTINUATION_BONUS * self.profile.is_label_aligned
        if (kind := layout.boundaries[last_token.index + 1]) != "edge":
            score += math.log(_BOUNDARY_PRIORS[kind]) - 1
        score -= 1.5 * max(vertical_offset - 1.8, 0)
        # A speck or pencil mark below the value is not a second line.
        score -= 2 * (len(token.key) < 2 and layout.boundaries[token.index + 1] == "edge")
        start = last_token.index
        while layout.boundaries[start] != "edge":
            start -= 1
        gap = min(
            other.rect.get_horizontal_gap(token.rect)
            for other in layout.page.tokens[start : last_token.index + 1]
        )
        return score - 0.2 * gap / text_height


def _select_top(candidates: list[Candidate], count: int) -> list[Candidate]:
    return sorted(candidates, key=itemgetter(0), reverse=True)[:count]
