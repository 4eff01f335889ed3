"""Categorical properties of a span, which are compared with those of the field's examples."""

import re
from itertools import pairwise
from typing import NamedTuple

from pipeline.engines.forms.page_layout import PageLayout
from pipeline.engines.forms.tokens import Span, Token, join_token_text
from pipeline.engines.forms.value_kinds import classify_value
from pipeline.engines.forms.value_patterns import build_coarse_mask, classify_word

# A comma or period before a word. One before a digit may be a decimal mark.
_INTERIOR_COMMA = re.compile(r"[,،]\s*[^\W\d_]")
_INTERIOR_STOP = re.compile(r"\w{3}[.:;]\s*[^\W\d_]|[(\[/]| - ")


class SpanTraits(NamedTuple):
    start: str
    end: str
    previous_key: str | None
    next_key: str | None
    previous_class: str | None
    next_class: str | None
    previous_mark: str
    next_mark: str
    last_mark: str
    first_key: str
    last_key: str
    first_class: str
    last_class: str
    mask: str
    kind: str
    has_digits: bool
    line_count: int
    token_count: int
    comma_count: int
    stop_count: int
    row_from_top: int
    row_from_bottom: int
    above_key: str | None
    below_key: str | None
    above_class: str | None
    below_class: str | None
    starts_row: bool
    ends_row: bool


class SpanView(NamedTuple):
    """A span with its lines and its surroundings."""

    span: Span
    text: str
    lines: list[Span]
    # The adjacent tokens in the same row.
    previous_token: Token | None
    next_token: Token | None
    line_above: Span
    line_below: Span

    @property
    def neighbours(self) -> tuple[Token | None, ...]:
        above, below = self.line_above, self.line_below
        return (
            self.previous_token,
            self.next_token,
            above[-1] if above else None,
            below[0] if below else None,
        )


def build_span_view(span: Span, layout: PageLayout) -> SpanView:
    starts = [
        index
        for index, (previous_token, token) in enumerate(pairwise(span), 1)
        if token.rect.y - previous_token.rect.y > 0.5 * layout.page.text_height
    ]
    lines = [span[start:end] for start, end in pairwise([0, *starts, len(span)])]
    return SpanView(
        span,
        join_token_text(span),
        lines,
        layout.find_row_neighbour(span[0], -1),
        layout.find_row_neighbour(span[-1], 1),
        layout.find_adjacent_line(lines[0], -1),
        layout.find_adjacent_line(lines[-1], 1),
    )


def compute_traits(view: SpanView, layout: PageLayout) -> SpanTraits:
    span, text, lines, previous_token, next_token, above, below = view
    first, last, rows = span[0], span[-1], layout.page.row_indices

    def classify_token(token: Token | None) -> str | None:
        if token is None:
            return None
        return "static" if token in layout.static_tokens else classify_word(token.text)

    return SpanTraits(
        layout.boundaries[first.index],
        layout.boundaries[last.index + 1],
        previous_token.key if previous_token else None,
        next_token.key if next_token else None,
        classify_token(previous_token),
        classify_token(next_token),
        _get_last_mark(previous_token.text if previous_token else "") + _get_last_mark(text[0]),
        _get_last_mark(next_token.text[0] if next_token else ""),
        _get_last_mark(text),
        first.key,
        last.key,
        classify_word(first.text),
        classify_word(last.text),
        build_coarse_mask(text).strip(".,"),
        classify_value(text),
        any(map(str.isdigit, text)),
        len(lines),
        len(span) if len(span) < 4 else 2 + len(span).bit_length(),
        count_interior_commas(text),
        len(_INTERIOR_STOP.findall(text)),
        rows[first.index],
        layout.page.row_count - rows[last.index],
        above[0].key if above else None,
        below[0].key if below else None,
        classify_token(above[0] if above else None),
        classify_token(below[0] if below else None),
        previous_token is None or previous_token in layout.static_tokens,
        next_token is None or next_token in layout.static_tokens,
    )


def count_interior_commas(text: str) -> int:
    return len(_INTERIOR_COMMA.findall(text))


def _get_last_mark(text: str) -> str:
    return "" if text[-1:].isalnum() else text[-1:]
