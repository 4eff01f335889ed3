"""The geometry of a page's tokens: rows, neighbours and the kinds of boundary between them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pipeline.engines.forms.tokens import (
    Span,
    Token,
    TokenizedPage,
    has_wide_gap,
    is_next_in_line,
)

BOUNDARY_KINDS = ("edge", "gap", "comma", "stop", "space", "glued")
# In text heights. A token further above or below a line is not its neighbour.
_MAX_NEIGHBOUR_DISTANCE = 4.0


@dataclass(frozen=True, eq=False)
class PageLayout:
    page: TokenizedPage
    static_tokens: frozenset[Token]
    _neighbours: dict[tuple[Token, Token, int], Span] = field(default_factory=dict)

    @cached_property
    def rects(self) -> NDArray[np.float64]:
        """The left, top, right and bottom of each token, in text heights."""
        rects = np.array([token.rect for token in self.page.tokens]).reshape(-1, 4)
        return np.asarray(rects / self.page.text_height)

    @cached_property
    def centre_ys(self) -> NDArray[np.float64]:
        return (self.rects[:, 1] + self.rects[:, 3]) / 2

    @cached_property
    def boundaries(self) -> list[str]:
        """The kind of boundary before each token, and after the last one."""
        tokens = self.page.tokens
        return [
            self._classify_boundary(previous_token, token)
            for previous_token, token in zip((None, *tokens), (*tokens, None), strict=True)
        ]

    def get_boundary(self, previous_token: Token, token: Token) -> str:
        return self.boundaries[token.index] if previous_token.index + 1 == token.index else "edge"

    def find_row_neighbour(self, token: Token, step: int) -> Token | None:
        """Return the token before (`step` is -1) or after (1) `token` in its row, at any gap."""
        index = token.index + step
        if 0 <= index < len(self.page.tokens):
            neighbour = self.page.tokens[index]
            if abs(neighbour.rect.y - token.rect.y) < 0.6 * self.page.text_height:
                return neighbour
        return None

    def find_adjacent_line(self, line: Span, step: int) -> Span:
        """Return the nearest run of tokens above (`step` is -1) or below (1) `line`."""
        key = line[0], line[-1], step
        if key not in self._neighbours:
            self._neighbours[key] = self._search_adjacent_line(*key)
        return self._neighbours[key]

    def _search_adjacent_line(self, first: Token, last: Token, step: int) -> Span:
        ends = self.rects[[first.index, last.index]]
        gaps = np.maximum(ends[:, 0].min() - self.rects[:, 2], self.rects[:, 0] - ends[:, 2].max())
        distances = step * (self.centre_ys - self.centre_ys[first.index])
        costs = np.where(distances > 0.6, distances + np.maximum(gaps, 0) / 4, np.inf)
        start = end = int(costs.argmin())
        if costs[start] > _MAX_NEIGHBOUR_DISTANCE:
            return ()
        while self.boundaries[start] != "edge":
            start -= 1
        while self.boundaries[end + 1] != "edge":
            end += 1
        return self.page.tokens[start : end + 1]

    def _classify_boundary(self, previous_token: Token | None, token: Token | None) -> str:
        if (
            not (previous_token and token and is_next_in_line(previous_token, token))
            or previous_token in self.static_tokens
            or token in self.static_tokens
        ):
            return "edge"
        if has_wide_gap(previous_token, token):
            return "gap"
        if previous_token.text[-1] in ",;:،，：；、" or token.text[0] in "([（":
            return "comma"
        if token.is_attached:
            return "glued"
        return "space" if previous_token.text[-1].isalnum() else "stop"
