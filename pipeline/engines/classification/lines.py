"""Normalized page lines with their vocabulary phrases, and lookups of adjacent lines."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.domain.pages import Box, Page
from pipeline.domain.parsing.normalization import fold_text, split_folded_words
from pipeline.engines.classification.vocabulary import Phrase, find_phrases, load_vocabulary

_SPACED_LETTERS = re.compile(r"\b(?:[a-z] ){3,}[a-z]\b")


class Line(NamedTuple):
    # Normalized, with punctuation kept.
    text: str
    words: list[str]
    phrases: list[Phrase]
    box: Box

    @property
    def height(self) -> float:
        return self.box.bottom - self.box.top

    def has_phrase(self, kind: str) -> bool:
        return any(phrase.kind == kind for phrase in self.phrases)


def build_lines(page: Page) -> list[Line]:
    lines = []
    for line_words in page.lines:
        text = fold_text(" ".join([word.text for word in line_words]))
        text = _SPACED_LETTERS.sub(_join_spaced_letters, text)
        words = split_folded_words(text)
        if words:
            first_box, last_box = line_words[0].box, line_words[-1].box
            box = Box(
                min(first_box.left, last_box.left),
                first_box.top,
                max(first_box.right, last_box.right),
                first_box.bottom,
            )
            lines.append(Line(text, words, list(find_phrases(words)), box))
    return lines


def _join_spaced_letters(match: re.Match[str]) -> str:
    """Join the letter-spaced text in `match`, restoring the word breaks of a known title."""
    joined_text = match[0].replace(" ", "")
    return load_vocabulary().titles.get(joined_text, joined_text)


def _iter_nearby_lines(lines: list[Line], index: int) -> Iterator[Line]:
    """Yield the lines around `index`.

    `lines` is sorted top to bottom, so they are close on the page.
    """
    yield from lines[max(0, index - 8) : index]
    yield from lines[index + 1 : index + 17]


def find_lines_to_right(lines: list[Line], index: int) -> list[Line]:
    """Return the lines to the right of `lines[index]` in the same row, nearest first."""
    box = lines[index].box
    row = [
        line
        for line in _iter_nearby_lines(lines, index)
        if line.box.left > box.left and box.top < (line.box.top + line.box.bottom) / 2 < box.bottom
    ]
    return sorted(row, key=lambda line: line.box.left)


def find_line_below(lines: list[Line], index: int) -> list[Line]:
    """Return the line directly below `lines[index]`, as a list of at most one item."""
    label = lines[index]
    return [
        line
        for line in _iter_nearby_lines(lines, index)
        if 0.6 * label.height < line.box.top - label.box.top < 3 * label.height
        and line.box.left < label.box.right
        and line.box.right > label.box.left
    ][:1]
