"""Apply strike-through lines and checkboxes to words, for both text layers and OCR output."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pipeline.domain.pages import Checkbox, Page, Word
from pipeline.engines.reading.reading_order import PositionedWord, arrange_words, normalize_box

# The part of a word's height, from its top, in which a line is a strike and not an underline.
STRIKE_BAND = (0.3, 0.7)
# In word heights. A line that extends further beyond the words it crosses is a rule.
_MAX_STRIKE_OVERHANG = 1.5
# In word heights: between a checkbox and its label, and between the words of a label.
_MAX_LABEL_GAP, _MAX_WORD_GAP = 2.0, 0.9
# Unicode ballot boxes, and the private-use code points of Wingdings.
_CHECKED_GLYPHS, _UNCHECKED_GLYPHS = "☑☒⊠🗹🗷\uf0fe\uf0fd\uf078", "☐□❏❑◻\uf0a8\uf06f"
_CHECKBOX_TEXT = re.compile(rf"[{_CHECKED_GLYPHS}{_UNCHECKED_GLYPHS}]|\[ ?[xX✓✔_]? ?\]")
_CHECK_MARK = re.compile(f"[xX✓✔{_CHECKED_GLYPHS}]")
_MISREAD_CHECKBOX = re.compile(r"^(?:[^0-9A-Za-zÀ-ɏ]|[XxVvO0D](?=[A-Z][a-z]))")
# Bounds the label search on a page that is a grid of squares.
_MAX_CHECKBOX_COUNT = 300


class Segment(NamedTuple):
    """A straight line from left to right."""

    left: float
    left_y: float
    right: float
    right_y: float

    def get_y(self, x: float) -> float:
        return self.left_y + (self.right_y - self.left_y) * (x - self.left) / (
            self.right - self.left
        )


class Square(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float
    is_checked: bool


@dataclass
class Marks:
    """The graphics that change the meaning of words, in the coordinates of those words."""

    segments: list[Segment] = field(default_factory=list)
    squares: list[Square] = field(default_factory=list)


class _RowIndex:
    """Words, searchable by their vertical centre."""

    def __init__(self, words: Iterable[PositionedWord]) -> None:
        self._words = sorted(words, key=lambda word: word.top + word.bottom)
        self._centers = [(word.top + word.bottom) / 2 for word in self._words]

    def find_words(self, top: float, bottom: float) -> list[PositionedWord]:
        """Return the words with a centre between `top` and `bottom`, from left to right."""
        words = self._words[bisect_left(self._centers, top) : bisect_right(self._centers, bottom)]
        return sorted(words, key=lambda word: word.left)


def set_page_words(page: Page, words: list[PositionedWord], marks: Marks) -> Page:
    """Return `page` with `words` in reading order, less those that `marks` strike through."""
    struck_words = select_struck_words(words, marks.segments)
    if struck_words:
        words = [word for word in words if word not in struck_words]
    words, glyph_squares = _split_checkbox_glyphs(words)
    checkboxes: list[Checkbox] = []
    if squares := (glyph_squares + marks.squares)[:_MAX_CHECKBOX_COUNT]:
        words, checkboxes = _label_squares(words, squares, page)
    return replace(
        page,
        words=arrange_words(words, page.width, page.height),
        struck=arrange_words(
            sorted(struck_words, key=lambda word: word.left), page.width, page.height
        ),
        checkboxes=tuple(checkboxes),
        unlabelled_checkboxes=_find_unlabelled_checkboxes(squares, checkboxes, words, page),
    )


def _find_unlabelled_checkboxes(
    squares: list[Square], checkboxes: list[Checkbox], words: list[PositionedWord], page: Page
) -> tuple[Checkbox, ...]:
    typed_marks = [
        word
        for word in words
        if squares and page.engine == "text" and _CHECK_MARK.fullmatch(word.text)
    ]
    unlabelled: list[Checkbox] = []
    for square in squares:
        box = normalize_box(square[:4], page.width, page.height)
        if not any(other.box.has_center_of(box) for other in (*checkboxes, *unlabelled)):
            is_checked = square.is_checked or any(_has_center(square, mark) for mark in typed_marks)
            unlabelled.append(Checkbox(box, is_checked, "", box))
    return tuple(unlabelled)


def normalize_words(
    words: Iterable[PositionedWord], width: float, height: float
) -> tuple[Word, ...]:
    """Return `words` with boxes normalized to `width` and `height`, each on a line of its own."""
    return tuple(
        Word(word.text, normalize_box(word[1:5], width, height), word.confidence, index)
        for index, word in enumerate(words)
    )


def select_struck_words(
    words: list[PositionedWord], segments: list[Segment]
) -> set[PositionedWord]:
    if not segments:
        return set()
    row_index, struck_words = _RowIndex(words), set[PositionedWord]()
    reach = 0.2 * max((word.bottom - word.top for word in words), default=0)
    for segment in segments:
        top, bottom = sorted((segment.left_y, segment.right_y))
        crossed_words = [
            word
            for word in row_index.find_words(top - reach, bottom + reach)
            if _is_crossed(word, segment)
        ]
        if not any(character.isalnum() for word in crossed_words for character in word.text):
            continue
        first_word, last_word = crossed_words[0], crossed_words[-1]
        overhang = max(first_word.left - segment.left, segment.right - last_word.right)
        if overhang < _MAX_STRIKE_OVERHANG * (first_word.bottom - first_word.top):
            struck_words.update(crossed_words)
    return struck_words


def _is_crossed(word: PositionedWord, segment: Segment) -> bool:
    overlap = min(word.right, segment.right) - max(word.left, segment.left)
    height = word.bottom - word.top
    offset = segment.get_y((word.left + word.right) / 2) - word.top
    return (
        overlap > 0.7 * (word.right - word.left)
        and STRIKE_BAND[0] * height < offset < STRIKE_BAND[1] * height
    )


def _split_checkbox_glyphs(
    words: list[PositionedWord],
) -> tuple[list[PositionedWord], list[Square]]:
    """Return `words` without the checkboxes that are typed as characters, and those checkboxes."""
    if not _CHECKBOX_TEXT.search(" ".join([word.text for word in words])):
        return words, []
    remaining_words, squares, index = [], [], 0
    while index < len(words):
        word, token_count = words[index], 1
        if word.text == "[":
            # "[ ]" and "[ x ]" are several words.
            for count in (2, 3):
                tokens = words[index : index + count]
                if _CHECKBOX_TEXT.fullmatch(text := "".join(token.text for token in tokens)):
                    word, token_count = (
                        word._replace(text=text, right=tokens[-1].right),
                        len(tokens),
                    )
        index += token_count
        if not (match := _CHECKBOX_TEXT.match(word.text)):
            remaining_words.append(word)
            continue
        label = word.text[match.end() :]
        right = min(word.right, word.left + 0.8 * (word.bottom - word.top)) if label else word.right
        squares.append(
            Square(word.left, word.top, right, word.bottom, bool(_CHECK_MARK.search(match[0])))
        )
        if label:
            remaining_words.append(word._replace(text=label, left=right))
    return remaining_words, squares


def _label_squares(
    words: list[PositionedWord], squares: list[Square], page: Page
) -> tuple[list[PositionedWord], list[Checkbox]]:
    """Return `words` without check marks, and a checkbox for each of `squares` that has a label."""
    row_index, checkboxes = _RowIndex(words), []
    replacements: dict[PositionedWord, PositionedWord | None] = {}
    labelled_squares: list[Square] = []
    for square in squares:
        if any(_has_center(other, square) for other in labelled_squares):
            continue
        row = row_index.find_words(square.top, square.bottom)
        row_squares = sorted(
            other
            for other in squares
            if square.top < (other.top + other.bottom) / 2 < square.bottom
        )
        marks = [word for word in row if _has_center(square, word)]
        option_words = [
            word for word in row if not any(_has_center(other, word) for other in row_squares)
        ]
        # Labels follow their boxes, unless the last box beside a word has it on its left only.
        direction = next(
            (
                step
                for other in reversed(row_squares)
                for step in (1, -1)
                if _find_label(other, option_words, row_squares, step)
            ),
            1,
        )
        label_words = _find_label(square, option_words, row_squares, direction)
        if not label_words or any(len(mark.text) > 2 for mark in marks):
            continue
        replacements |= dict.fromkeys(marks)
        first_word = label_words[0]
        if (
            direction == 1
            and first_word.left < (square.left + square.right) / 2
            and len(first_word.text) > 2
            and page.engine != "text"
        ):
            text = _MISREAD_CHECKBOX.sub("", first_word.text)
            label_words[0] = replacements[first_word] = first_word._replace(
                text=text, left=square.right
            )
        label_edges = label_words[0].left, first_word.top, label_words[-1].right, first_word.bottom
        labelled_squares.append(square)
        checkboxes.append(
            Checkbox(
                normalize_box(square[:4], page.width, page.height),
                # OCR reads an empty box as a character, so only its pixels count.
                square.is_checked
                or any(mark.confidence == 1 and page.engine == "text" for mark in marks),
                " ".join(word.text for word in label_words),
                normalize_box(label_edges, page.width, page.height),
            )
        )
    return [kept_word for word in words if (kept_word := replacements.get(word, word))], checkboxes


def _has_center(square: Square, other: Square | PositionedWord) -> bool:
    return (
        square.left < (other.left + other.right) / 2 < square.right
        and square.top < (other.top + other.bottom) / 2 < square.bottom
    )


def _find_label(
    square: Square, row: list[PositionedWord], row_squares: Sequence[Square], direction: int
) -> list[PositionedWord]:
    """Return the phrase in `row` to the right of `square`, or to its left if `direction` is -1."""
    label_words: list[PositionedWord] = []
    previous: Square | PositionedWord = square
    others = [other for other in row_squares if not _has_center(square, other)]
    items: list[Square | PositionedWord] = [*row, *others]
    for item in sorted(items, key=lambda item: direction * (item.left + item.right)):
        if direction * (item.left + item.right - square.left - square.right) <= 0:
            continue
        gap = item.left - previous.right if direction == 1 else previous.left - item.right
        max_gap = (_MAX_WORD_GAP if label_words else _MAX_LABEL_GAP) * (item.bottom - item.top)
        if isinstance(item, Square) or gap > max_gap:
            break
        label_words.append(previous := item)
    has_letter = any(character.isalpha() for word in label_words for character in word.text)
    return label_words[::direction] if has_letter else []
