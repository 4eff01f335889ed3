"""Group words into lines in reading order, for both text layers and OCR output."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from pipeline.domain.pages import Box, Word

# Minimum column gap, in word heights. A typewriter space is about 0.6.
_COLUMN_GAP_RATIO = 1.0
RIGHT_TO_LEFT = re.compile("[\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_LEFT_TO_RIGHT = re.compile("[A-Za-z\u00c0-\u052f]")
_LATIN_LABEL = re.compile(r"[A-Za-z.]+:")
_ARABIC_LABEL = re.compile(f"{RIGHT_TO_LEFT.pattern}:|:{RIGHT_TO_LEFT.pattern}")
_LETTER = re.compile(f"({RIGHT_TO_LEFT.pattern})|{_LEFT_TO_RIGHT.pattern}")


class PositionedWord(NamedTuple):
    """A word with coordinates in points or pixels, from the top left corner of the upright
    page.
    """

    text: str
    left: float
    top: float
    right: float
    bottom: float
    confidence: float

    def scale_by(self, factor: float) -> PositionedWord:
        text, left, top, right, bottom, confidence = self
        return PositionedWord(
            text, left * factor, top * factor, right * factor, bottom * factor, confidence
        )

    def translate_by(self, dx: float, dy: float) -> PositionedWord:
        text, left, top, right, bottom, confidence = self
        return PositionedWord(text, left + dx, top + dy, right + dx, bottom + dy, confidence)


def arrange_words(words: Iterable[PositionedWord], width: float, height: float) -> tuple[Word, ...]:
    """Group `words` into lines, top to bottom, with boxes normalized to `width` and `height`.

    Words that were drawn or recognized together should be consecutive in `words`.
    """
    lines = [line for row in _group_into_rows(_group_into_runs(words)) for line in _merge_runs(row)]
    return tuple(
        Word(word.text, normalize_box(word[1:5], width, height), word.confidence, line_index)
        for line_index, line in enumerate(lines)
        for word in _sort_in_logical_order(line, width)
    )


def join_words(words: list[PositionedWord]) -> PositionedWord:
    """Return `words` as one phrase, with their bounding box and their lowest confidence."""
    texts, lefts, tops, rights, bottoms, confidences = zip(*words, strict=True)
    return PositionedWord(
        " ".join(texts), min(lefts), min(tops), max(rights), max(bottoms), min(confidences)
    )


def normalize_box(edges: Iterable[float], width: float, height: float) -> Box:
    left, top, right, bottom = edges
    if not (left >= 0 and right <= width and top >= 0 and bottom <= height):
        left, right = (min(max(edge, 0), width) for edge in (left, right))
        top, bottom = (min(max(edge, 0), height) for edge in (top, bottom))
    return Box(left / width, top / height, right / width, bottom / height)


def _is_adjacent(previous: PositionedWord, word: PositionedWord) -> bool:
    previous_height, word_height = previous.bottom - previous.top, word.bottom - word.top
    min_height, max_height = (
        (previous_height, word_height)
        if previous_height < word_height
        else (word_height, previous_height)
    )
    overlap = min(previous.bottom, word.bottom) - max(previous.top, word.top)
    gap = word.left - previous.right
    return (
        overlap > 0.55 * min_height
        and max_height < 2.5 * min_height
        and -min_height < gap < _COLUMN_GAP_RATIO * (min_height + max_height) / 2
    )


def _group_into_runs(words: Iterable[PositionedWord]) -> list[list[PositionedWord]]:
    runs: list[list[PositionedWord]] = []
    for word in words:
        if runs and _is_adjacent(runs[-1][-1], word):
            runs[-1].append(word)
        else:
            runs.append([word])
    return runs


def _group_into_rows(runs: list[list[PositionedWord]]) -> list[list[list[PositionedWord]]]:
    rows: list[list[list[PositionedWord]]] = []
    row_center_y = row_height = 0.0
    for run in sorted(runs, key=_get_center_y):
        center_y, height = _get_center_y(run), run[0].bottom - run[0].top
        if rows and center_y - row_center_y < 0.5 * min(height, row_height):
            rows[-1].append(run)
        else:
            rows.append([run])
            row_center_y, row_height = center_y, height
    return rows


def _get_center_y(run: list[PositionedWord]) -> float:
    return (run[0].top + run[0].bottom + run[-1].top + run[-1].bottom) / 4


def _merge_runs(row: list[list[PositionedWord]]) -> list[list[PositionedWord]]:
    lines: list[list[PositionedWord]] = []
    for run in sorted(row, key=lambda run: run[0].left):
        if lines and _is_adjacent(lines[-1][-1], run[0]):
            lines[-1].extend(run)
        else:
            lines.append(run)
    return lines


def _is_right_to_left_line(line: list[PositionedWord], text: str, width: float) -> bool:
    rtl_flags = [bool(rtl_letter) for rtl_letter in _LETTER.findall(text)]
    if rtl_flags[0] == rtl_flags[-1]:
        return rtl_flags[0]
    # The ends differ in script: decide by a label, then by the margin, then by the majority script.
    if _LATIN_LABEL.match(text):
        return False
    if _ARABIC_LABEL.search(text):
        return True
    at_left_margin = line[0].left < 0.15 * width and line[-1].right < 0.75 * width
    return not at_left_margin and 2 * sum(rtl_flags) > len(rtl_flags)


def _sort_in_logical_order(line: list[PositionedWord], width: float) -> list[PositionedWord]:
    """Reverse the right-to-left words of `line`, preserving the order of embedded Latin
    phrases.
    """
    text = "".join([word.text for word in line])
    if text.isascii() or not RIGHT_TO_LEFT.search(text):
        return line
    is_rtl_line = _is_right_to_left_line(line, text, width)

    def is_rtl_word(word: PositionedWord) -> bool:
        if RIGHT_TO_LEFT.search(word.text):
            return True
        return is_rtl_line and not _LEFT_TO_RIGHT.search(word.text)

    phrases = [
        list(words)[::-1] if is_rtl_phrase else list(words)
        for is_rtl_phrase, words in groupby(line, is_rtl_word)
    ]
    return [word for phrase in (phrases[::-1] if is_rtl_line else phrases) for word in phrase]
