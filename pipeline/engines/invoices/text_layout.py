"""Group a document's lines into rows, and look up the neighbours and labels of a span."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from statistics import fmean, median
from typing import NamedTuple

from pipeline.domain.pages import Box, Page, Word, compute_bounding_box
from pipeline.domain.parsing.normalization import DIGIT_PATTERN
from pipeline.engines.invoices.vocabulary import Term, find_terms

# One-to-one replacements, so that offsets into a line stay valid.
_ASCII_TRANSLATION = str.maketrans(
    "\u00a0\u202f\u2009\u2007−‐‑：，．（）＃％０１２３４５６７８９", "    ---:,.()#%0123456789"
)
# The maximum text width of a receipt roll, in characters or, for condensed fonts, in line heights.
_MAX_RECEIPT_COLUMNS, _MAX_RECEIPT_WIDTH_IN_LINE_HEIGHTS = 60, 28
_MAX_SHORT_DOCUMENT_ROWS = 20
_PARENTHETICAL = re.compile(r"(?<=.)\([^()]*\)")
# If every word has this OCR confidence, an unknown word is a name or rare word and not a misread
# label.
_RELIABLE_OCR_CONFIDENCE = 0.995
# In characters and in words. These limits keep processing time linear on very long lines.
_MAX_LABEL_LENGTH, _MAX_LINE_WORDS = 120, 80


class Line:
    """A sequence of words. Coordinates are in page heights, so both axes have the same scale."""

    def __init__(self, page: Page, words: Sequence[Word]) -> None:
        self.page = page
        self.words = words
        self.is_scanned = page.engine != "text"
        text = " ".join([word.text for word in words])
        self.text = text if text.isascii() else text.translate(_ASCII_TRANSLATION)
        self.word_offsets = list(accumulate([len(word.text) + 1 for word in words], initial=0))
        self.terms = find_terms(
            self.text,
            self.is_scanned and any(word.confidence < _RELIABLE_OCR_CONFIDENCE for word in words),
        )
        self.concepts = frozenset().union(*[term.concepts for term in self.terms])
        self.has_digit = DIGIT_PATTERN.search(self.text) is not None
        self.aspect_ratio = page.width / page.height if page.height else 1.0
        first_box, last_box = words[0].box, words[-1].box
        self.left = min(first_box.left, last_box.left) * self.aspect_ratio
        self.right = max(first_box.right, last_box.right) * self.aspect_ratio
        self.top, self.bottom = (
            (first_box.top + last_box.top) / 2,
            (first_box.bottom + last_box.bottom) / 2,
        )
        self.height = max(self.bottom - self.top, 1e-4)
        self.middle = (self.top + self.bottom) / 2
        # The index in `TextLayout.rows`.
        self.row = 0

    def get_word_index(self, offset: int) -> int:
        return min(bisect_right(self.word_offsets, offset), len(self.words)) - 1

    def get_x_position(self, offset: int) -> float:
        if offset == 0:
            return self.left
        if offset == len(self.text):
            return self.right
        index = self.get_word_index(offset)
        word = self.words[index]
        fraction = min(1.0, (offset - self.word_offsets[index]) / max(len(word.text), 1))
        return (word.box.left + fraction * (word.box.right - word.box.left)) * self.aspect_ratio

    def to_span(self) -> Span:
        return Span(self, 0, len(self.text))

    def join_line(self, other: Line) -> Line:
        """Return this line concatenated with `other`. The result is not a member of any row."""
        line = Line(self.page, [*self.words, *other.words])
        line.row, line.height = self.row, self.height
        return line


class Span(NamedTuple):
    """A character range in one line's text."""

    line: Line
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.line.text[self.start : self.end]

    @property
    def words(self) -> Sequence[Word]:
        if len(self.line.words) == 1:
            return self.line.words
        return self.line.words[
            self.line.get_word_index(self.start) : self.line.get_word_index(self.end - 1) + 1
        ]

    @property
    def terms(self) -> list[Term]:
        line, start, end = self
        return [term for term in line.terms if start <= term.start < end]

    @property
    def prefix(self) -> Span:
        return Span(self.line, 0, self.start)

    @property
    def box(self) -> Box:
        words = self.words
        return (
            words[0].box if len(words) == 1 else compute_bounding_box([word.box for word in words])
        )

    @property
    def left(self) -> float:
        return self.line.get_x_position(self.start)

    @property
    def right(self) -> float:
        return self.line.get_x_position(self.end)

    @property
    def ocr_confidence(self) -> float:
        return min(word.confidence for word in self.words)

    @property
    def mean_ocr_confidence(self) -> float:
        return fmean(word.confidence for word in self.words)

    def has_overlap(self, other: Span) -> bool:
        return self.line is other.line and self.start < other.end and other.start < self.end


class Label:
    """The terms that may label a value."""

    __slots__ = ("concepts", "line", "terms", "unknown_count")

    def __init__(self, terms: Iterable[Term] = (), line: Line | None = None) -> None:
        self.terms = list(terms)
        self.line = line
        self.concepts: set[str] = set()
        self.unknown_count = 0
        for _, concepts, start, end in self.terms:
            if concepts:
                self.concepts |= concepts
            elif end - start > 1:
                self.unknown_count += 1

    def __bool__(self) -> bool:
        return bool(self.terms)

    def has_concept(self, *concepts: str) -> bool:
        return not self.concepts.isdisjoint(concepts)

    def find_concept(self, *concepts: str) -> int:
        """Return the index of the first term with any of `concepts`, or the term count if there is
        none.
        """
        indexes = (
            index for index, term in enumerate(self.terms) if not term.concepts.isdisjoint(concepts)
        )
        return next(indexes, len(self.terms))

    def take_last(self, count: int) -> Label:
        return self if len(self.terms) <= count else Label(self.terms[-count:], self.line)


class TextLayout:
    def __init__(self, pages: Sequence[Page]) -> None:
        self.rows = [row for page in pages for row in _group_rows(page)]
        for index, row in enumerate(self.rows):
            for line in row:
                line.row = index
        self.lines = [line for row in self.rows for line in row]
        self.first_page_lines = [line for line in self.lines if line.page is self.lines[0].page]

    @cached_property
    def median_line_height(self) -> float:
        return median(line.height for line in self.first_page_lines)

    @property
    def is_receipt_roll(self) -> bool:
        """Whether the text is as narrow as a point-of-sale receipt."""
        lines = self.first_page_lines
        character_width = median((line.right - line.left) / len(line.text) for line in lines)
        left_edges, right_edges = (
            sorted(line.left for line in lines),
            sorted(line.right for line in lines),
        )
        # Ignore outliers such as noise and handwriting in the margins.
        outlier_count = len(lines) // 20
        height = self.median_line_height * lines[0].is_scanned
        max_width = max(
            _MAX_RECEIPT_COLUMNS * character_width, _MAX_RECEIPT_WIDTH_IN_LINE_HEIGHTS * height
        )
        return right_edges[-1 - outlier_count] - left_edges[outlier_count] < max_width

    @property
    def is_short_document(self) -> bool:
        """Whether the document has only a few lines, and so no form or letterhead."""
        return (
            len(self.rows) <= _MAX_SHORT_DOCUMENT_ROWS
            and len(self.lines) <= 2 * _MAX_SHORT_DOCUMENT_ROWS
        )

    def get_left_lines(self, line: Line) -> list[Line]:
        """Return the lines to the left of `line` in its row, nearest first."""
        return [
            other_line
            for other_line in reversed(self.rows[line.row])
            if other_line.left < line.left
        ]

    def get_right_lines(self, line: Line) -> list[Line]:
        return [other_line for other_line in self.rows[line.row] if other_line.left > line.left]

    def iter_column(self, span: Span, direction: int, max_gap: float = 2.5) -> Iterator[Line]:
        """Yield the lines above (`direction` -1) or below (1) `span`, until a gap exceeds `max_gap`
        line heights.
        """
        line, left, right = span.line, span.left, span.right
        previous_line, index = line, line.row + direction
        while 0 <= index < len(self.rows) and self.rows[index][0].page is line.page:
            row = self.rows[index]
            gap = (
                abs(row[0].middle - previous_line.middle)
                - (row[0].height + previous_line.height) / 2
            )
            if gap > max_gap * max(
                previous_line.height, min(row[0].height, 1.5 * previous_line.height)
            ):
                return
            tolerance = line.height / 2
            overlapping_lines = [
                other_line
                for other_line in row
                if other_line.left < right + tolerance and other_line.right > left - tolerance
            ]
            if overlapping_lines:
                previous_line = max(
                    overlapping_lines,
                    key=lambda other_line: (
                        min(other_line.right, right) - max(other_line.left, left)
                    ),
                )
                yield previous_line
            index += direction

    def find_side_label(self, span: Span) -> Label:
        """Return the terms between `span` and the previous value, or else those of the line to its
        left.
        """
        if label := _extract_trailing_label(span.line, span.start):
            return label
        if any(map(str.isalnum, span.line.text[: span.start])):
            return Label()
        for line in self.get_left_lines(span.line):
            if line.terms or line.has_digit:
                if label := _extract_trailing_label(line, len(line.text)):
                    return label
                break
        misaligned_line = self.find_misaligned_label(span.line, 0.9)
        return (
            _extract_trailing_label(misaligned_line, len(misaligned_line.text))
            if misaligned_line
            else Label()
        )

    def find_misaligned_label(self, line: Line, max_offset: float) -> Line | None:
        """Return a label line left of `line` that has no value and is within `max_offset` line
        heights vertically.
        """
        row_ends = [row[-1] for row in self.rows[max(0, line.row - 1) : line.row + 2]]
        candidates = [
            other_line
            for other_line in row_ends
            if other_line.page is line.page
            and other_line.right < line.left
            and other_line.concepts
            and len(other_line.terms) < 6
            and -min(max_offset, 1.2) < (line.middle - other_line.middle) / line.height < max_offset
        ]
        return min(
            candidates, key=lambda other_line: abs(other_line.middle - line.middle), default=None
        )

    def is_label_of(self, label: Label, span: Span) -> bool:
        """Return whether `label` is attached to `span`, by sharing its line or by a colon."""
        if not label or not label.line:
            return False
        is_near = span.line.left - label.line.right < 15 * span.line.height
        return label.line is span.line or (is_near and label.line.text.endswith(":"))

    def find_upper_label(self, span: Span) -> Label:
        """Return the heading above `span`, a value at the start of its line."""
        heading = next(self.iter_column(span, -1), None)
        return self.slice_heading(span, heading) if heading and not heading.has_digit else Label()

    def slice_heading(self, span: Span, heading: Line) -> Label:
        """Return the terms of `heading` that are nearer to `span` than to the neighbouring
        values.
        """
        value_line = span.line
        neighbour_ranges = [
            (line.left, line.right) for line in self.rows[value_line.row] if line is not value_line
        ]
        # Closely spaced values are read as one line.
        if any(map(str.isdigit, span.prefix.text)):
            neighbour_ranges.append((value_line.left, value_line.get_x_position(span.start - 1)))
        if any(map(str.isdigit, value_line.text[span.end :])):
            neighbour_ranges.append((value_line.get_x_position(span.end + 1), value_line.right))
        neighbour_ranges = [
            (left, right)
            for left, right in neighbour_ranges
            if left < heading.right and right > heading.left
        ]
        left, right = span.left, span.right

        def is_nearest(term: Term) -> bool:
            x = heading.get_x_position((term.start + term.end) // 2)
            distance = max(left - x, x - right)
            return all(distance <= max(start - x, x - end) for start, end in neighbour_ranges)

        return Label(
            filter(is_nearest, heading.terms) if neighbour_ranges else heading.terms, heading
        )


def _extract_trailing_label(line: Line, end: int) -> Label:
    """Return the terms of `line` between the last digit and offset `end`, skipping
    parentheticals.
    """
    offset = max(0, end - _MAX_LABEL_LENGTH)
    text = line.text[offset:end]
    if "(" in text:
        text = _PARENTHETICAL.sub(lambda match: "|" * len(match[0]), text)
    start = len(text)
    if line.is_scanned and line.has_digit:
        # A digit inside a known word is a misread letter, as in "INV0ICE".
        for term in line.terms:
            first, last = term.start - offset, term.end - offset
            if term.concepts and first >= 0 and last <= len(text) and "|" not in text[first:last]:
                text = text[:first] + "x" * (last - first) + text[last:]
    while start and not text[start - 1].isdigit():
        start -= 1
    terms = [
        term
        for term in line.terms
        if offset + start <= term.start < end and text[term.start - offset] != "|"
    ]
    return Label(terms, line)


def _group_rows(page: Page) -> list[list[Line]]:
    lines = [
        Line(page, words[start : start + _MAX_LINE_WORDS])
        for words in page.lines
        for start in range(0, len(words), _MAX_LINE_WORDS)
    ]
    rows: list[list[Line]] = []
    for line in sorted(lines, key=lambda line: line.middle):
        if rows and _is_in_row(line, rows[-1]):
            rows[-1].append(line)
        else:
            rows.append([line])
    return [sorted(row, key=lambda line: line.left) for row in rows]


def _is_in_row(line: Line, row: list[Line]) -> bool:
    first_line = row[0]
    max_offset = (
        0.35 * (line.height + first_line.height) if line.is_scanned else 0.5 * first_line.height
    )
    if line.middle - first_line.middle > max(max_offset, 0.35 * line.height):
        return False
    tolerance = line.height
    return not any(
        min(other_line.right, line.right) - max(other_line.left, line.left) > tolerance
        for other_line in row[-12:]
    )
