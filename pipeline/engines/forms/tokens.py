"""Tokenize a page by splitting its words at every possible value boundary."""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple
from unicodedata import bidirectional

from pipeline.domain.pages import Box, Page, Word, compute_bounding_box
from pipeline.domain.parsing.normalization import split_folded_words

# Typed text overlaps labels and column rules, so a boundary may have no space: "Born:1921",
# "40.-Jan".
_TOKEN_BOUNDARY = re.compile(
    r"(?<=[.,:;)\-–—，：；）、。،])(?=[^\W_]|[(+])|(?<=[^\W_])(?=[(+（])"
    r"|(?<=\d\d)(?=[^\W\d_]{3})|(?<=[^\W\d_]{3})(?=\d\d)"
    r"|(?<=[!-ɏ])(?=[一-鿿])|(?<=[一-鿿])(?=[0-9A-Za-z])"
)
_SINGLE_LETTER = re.compile(r"\W?[^\W2-9_],?")
# Dotted lines, blanks and column rules that OCR returns as characters.
_RULED_LINE_CHARACTERS = re.compile(r"([_|…]+|\.{2,})")


class Rect(NamedTuple):
    """A rectangle in page widths on both axes, so that distances and angles are undistorted."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    def get_horizontal_gap(self, other: Rect) -> float:
        """Return the horizontal gap to `other`, or zero if the two overlap horizontally."""
        return max(self.left - other.right, other.left - self.right, 0.0)

    def get_vertical_gap(self, other: Rect) -> float:
        return max(self.top - other.bottom, other.top - self.bottom, 0.0)

    def contains_point(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.top <= y <= self.bottom

    def add_padding(self, padding_x: float, padding_y: float) -> Rect:
        return Rect(
            self.left - padding_x,
            self.top - padding_y,
            self.right + padding_x,
            self.bottom + padding_y,
        )


@dataclass(frozen=True, eq=False)
class Token:
    # Position in reading order.
    index: int
    text: str
    # Normalized letters and digits. Empty for punctuation.
    key: str
    rect: Rect
    confidence: float
    line: int
    # True if no space separates it from the previous token.
    is_attached: bool

    @cached_property
    def centre(self) -> complex:
        return complex(self.rect.x, self.rect.y)


Span = tuple[Token, ...]


@dataclass(frozen=True, eq=False)
class TokenizedPage:
    page: Page
    tokens: Span

    @cached_property
    def text_height(self) -> float:
        """The median token height, which is the unit of all tolerances."""
        heights = [token.rect.bottom - token.rect.top for token in self.tokens if token.key]
        return max(median(heights), 0.002) if heights else 0.02

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(token.key for token in self.tokens if len(token.key) > 2)

    @cached_property
    def row_indices(self) -> list[int]:
        """For each token, the index of its row of text, counted from the top."""
        indices, row_index, row_y = [0] * len(self.tokens), 0, -1.0
        for token in sorted(self.tokens, key=lambda token: token.rect.y):
            # A speck does not start a row.
            if len(token.key) > 1 and token.rect.y - row_y > 0.6 * self.text_height:
                row_index, row_y = row_index + 1, token.rect.y
            indices[token.index] = row_index
        return indices

    @cached_property
    def row_count(self) -> int:
        return max(self.row_indices, default=0)

    @property
    def height(self) -> float:
        return _get_aspect_ratio(self.page)

    def rect_to_box(self, rect: Rect) -> Box:
        coordinates = (rect.left, rect.top / self.height, rect.right, rect.bottom / self.height)
        return Box(*(min(max(coordinate, 0.0), 1.0) for coordinate in coordinates))

    def box_to_rect(self, box: Box) -> Rect:
        return Rect(box.left, box.top * self.height, box.right, box.bottom * self.height)

    def get_previous_token(self, token: Token) -> Token | None:
        return self.tokens[token.index - 1] if token.index else None

    def get_next_token(self, token: Token) -> Token | None:
        return self.tokens[token.index + 1] if token.index + 1 < len(self.tokens) else None


def tokenize_page(page: Page, words: Iterable[Word] | None = None) -> TokenizedPage:
    """Tokenize the words of `page`, or `words` from an OCR retry of one of its regions."""
    tokens: list[Token] = []
    aspect_ratio = _get_aspect_ratio(page)
    for line_index, line in enumerate(
        _group_words_into_lines(page.words if words is None else words, aspect_ratio)
    ):
        for word in _merge_spaced_letters(line):
            for text, left, right, is_attached in _split_word(word):
                rect = Rect(
                    left, word.box.top * aspect_ratio, right, word.box.bottom * aspect_ratio
                )
                tokens.append(
                    Token(
                        len(tokens),
                        text,
                        build_match_key(text),
                        rect,
                        word.confidence,
                        line_index,
                        is_attached,
                    )
                )
    return TokenizedPage(page, tuple(tokens))


def split_tokens(tokenized_page: TokenizedPage, split_offsets: dict[Token, int]) -> TokenizedPage:
    """Return `tokenized_page` with each token in `split_offsets` split at its character offset."""
    tokens: list[Token] = []
    for token in tokenized_page.tokens:
        offset, rect = split_offsets.get(token, len(token.text)), token.rect
        split_x = rect.left + (rect.right - rect.left) * offset / len(token.text)
        for text, part_rect in (
            (token.text[:offset], rect._replace(right=split_x)),
            (token.text[offset:], rect._replace(left=split_x)),
        ):
            if text:
                tokens.append(
                    replace(
                        token,
                        index=len(tokens),
                        text=text,
                        key=build_match_key(text),
                        rect=part_rect,
                    )
                )
    return TokenizedPage(tokenized_page.page, tuple(tokens))


def build_match_key(text: str) -> str:
    return "".join(split_folded_words(text))


def build_comparison_key(text: str) -> tuple[str, ...]:
    """Return what two readings of `text` must share: letters, digits and marks between digits."""
    return tuple(map(build_match_key, re.split(r"(?<=\d)\s*[^\w\s]\W*(?=\d)", text)))


def join_token_text(span: Sequence[Token]) -> str:
    return "".join(
        token.text
        if token.is_attached and previous_token and previous_token.index + 1 == token.index
        else f" {token.text}"
        for previous_token, token in zip((None, *span), span, strict=False)
    ).strip()


def get_span_rect(span: Iterable[Token]) -> Rect:
    return enclose_rects(token.rect for token in span)


def enclose_rects(rects: Iterable[Rect]) -> Rect:
    lefts, tops, rights, bottoms = zip(*rects, strict=True)
    return Rect(min(lefts), min(tops), max(rights), max(bottoms))


def group_into_runs(tokens: Iterable[Token]) -> list[Span]:
    """Group `tokens` into runs of consecutive tokens on one line."""
    runs: list[list[Token]] = []
    for token in tokens:
        if runs and is_next_in_line(runs[-1][-1], token):
            runs[-1].append(token)
        else:
            runs.append([token])
    return [tuple(run) for run in runs]


def is_next_in_line(previous_token: Token | None, token: Token | None) -> bool:
    if previous_token is None or token is None:
        return False
    return (previous_token.line, previous_token.index + 1) == (token.line, token.index)


def is_right_to_left(texts: Iterable[str]) -> bool:
    """Return whether any of `texts` contains a right-to-left script."""
    text = "".join(texts)
    return not text.isascii() and any(bidirectional(char) in ("R", "AL") for char in text)


def has_wide_gap(first_token: Token, second_token: Token) -> bool:
    """Return whether the gap between `first_token` and `second_token` exceeds the text height."""
    return first_token.rect.get_horizontal_gap(second_token.rect) > min(
        token.rect.bottom - token.rect.top for token in (first_token, second_token)
    )


def build_successor_map(tokens: Sequence[Token], text_height: float) -> dict[Token, list[Token]]:
    """Map each token to the tokens that can follow it: in its run, across a gap or on a lower
    line.
    """
    runs = sorted(
        ((get_span_rect(run), run) for run in group_into_runs(tokens)),
        key=lambda run_entry: run_entry[0].y,
    )
    run_positions = [rect.y for rect, _ in runs]
    successors_by_token: dict[Token, list[Token]] = {}
    for rect, run in runs:
        row_start, row_end, below_end = (
            bisect(run_positions, rect.y + offset * text_height) for offset in (-0.5, 0.5, 3.5)
        )
        direction = -1 if is_right_to_left(token.text for token in run) else 1
        same_row_runs = [
            run_entry
            for run_entry in runs[row_start:row_end]
            if (run_entry[0].x - rect.x) * direction > 0
        ]
        same_row_runs.sort(key=lambda run_entry: rect.get_horizontal_gap(run_entry[0]))
        lower_runs = sorted(
            runs[row_end:below_end],
            key=lambda run_entry: run_entry[0].y + rect.get_horizontal_gap(run_entry[0]) / 8,
        )
        # Adjacent values may share a run, so a value can wrap before its run ends.
        wrap_targets = [
            token for _, next_run in lower_runs[:3] for token in _find_phrase_starts(next_run)
        ]
        successors_by_token |= {
            token: [next_token, *wrap_targets] for token, next_token in pairwise(run)
        }
        successors_by_token[run[-1]] = [
            next_run[0] for _, next_run in same_row_runs[:1]
        ] + wrap_targets
    return successors_by_token


def _find_phrase_starts(run: Span) -> list[Token]:
    return [
        run[0],
        *(token for previous_token, token in pairwise(run) if has_wide_gap(previous_token, token)),
    ]


def _get_aspect_ratio(page: Page) -> float:
    return page.height / page.width if page.width > 0 and page.height > 0 else 1.0


def _group_words_into_lines(words: Iterable[Word], aspect_ratio: float) -> list[list[Word]]:
    """Group `words` into lines, rejoining left-to-right segments split by a double space."""
    segments = [list(line) for _, line in groupby(words, key=lambda word: word.line)]
    lines: dict[int, list[Word]] = {}
    for index, segment in sorted(
        enumerate(segments), key=lambda indexed_segment: indexed_segment[1][0].box.left
    ):
        candidate_lines = () if is_right_to_left(word.text for word in segment) else lines.values()
        line = next(
            (
                candidate_line
                for candidate_line in candidate_lines
                if _is_near(candidate_line[-1].box, segment[0].box, aspect_ratio)
            ),
            None,
        )
        if line and not is_right_to_left(word.text for word in line):
            line += segment
        else:
            lines[index] = segment
    return [lines[index] for index in sorted(lines)]


def _is_near(previous_box: Box, box: Box, aspect_ratio: float) -> bool:
    text_height = min(previous_box.bottom - previous_box.top, box.bottom - box.top)
    is_same_row = (
        abs(previous_box.top + previous_box.bottom - box.top - box.bottom) < 0.6 * text_height
    )
    return is_same_row and 0 < box.left - previous_box.right < 2 * text_height * aspect_ratio


def _merge_spaced_letters(line: list[Word]) -> Iterator[Word]:
    """Yield the words of `line`, merging letter-spaced (emphasized) words."""
    for is_single_letter, group in groupby(
        line, key=lambda word: bool(_SINGLE_LETTER.fullmatch(word.text))
    ):
        words = list(group)
        text = "".join(word.text for word in words)
        if is_single_letter and len(words) >= 3 and sum(map(str.isalpha, text)) > 0.6 * len(words):
            # Digits among lowercase letters are misread. Among capitals they may be part of a code.
            if not text.isupper():
                text = re.sub("^0", "O", text).replace("0", "o").replace("1", "l")
            yield from _join_at_regular_pitch(words, text)
        else:
            yield from words


def _join_at_regular_pitch(words: list[Word], text: str) -> Iterator[Word]:
    """Merge `words`, which together spell `text`, except across an empty position."""
    centres = [(word.box.left + word.box.right) / 2 for word in words]
    offsets = [abs(right - left) for left, right in pairwise(centres)]
    starts = [index for index, offset in enumerate(offsets, 1) if offset > 1.7 * median(offsets)]
    for start, end in pairwise([0, *starts, len(words)]):
        part = words[start:end]
        length = sum(len(word.text) for word in part)
        box = compute_bounding_box([word.box for word in part])
        yield Word(text[:length], box, min(word.confidence for word in part), part[0].line)
        text = text[length:]


def _split_word(word: Word) -> Iterator[tuple[str, float, float, bool]]:
    character_width = (word.box.right - word.box.left) / max(len(word.text), 1)
    left = word.box.left
    for index, part in enumerate(_RULED_LINE_CHARACTERS.split(word.text)):
        for fragment_index, fragment in enumerate(_TOKEN_BOUNDARY.split(part)):
            right = left + character_width * len(fragment)
            if fragment and index % 2 == 0:
                yield fragment, left, right, fragment_index > 0
            left = right
