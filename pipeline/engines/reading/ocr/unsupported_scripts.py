"""Handle lines in scripts that the recognizer lacks: read Arabic, and report the rest as
unread.
"""

from dataclasses import dataclass, field

import numpy as np

from pipeline.engines.reading.images import Pixels
from pipeline.engines.reading.ocr import tesseract_arabic
from pipeline.engines.reading.ocr.ctc_decoding import Token
from pipeline.engines.reading.ocr.line_images import (
    LineBox,
    LineImage,
    crop_line_image,
    remove_ruled_lines,
)
from pipeline.engines.reading.ocr.line_reader import HIGH_CONFIDENCE, RecognizedLine
from pipeline.engines.reading.ocr.script_segmentation import segment_by_script

_SAMPLE_LINE_COUNT = 4
# In text heights: the maximum width of a sample, and the minimum gap between its words.
_MAX_SAMPLE_WIDTH, _WORD_GAP = 8, 0.3
_MAX_UNREAD_CONFIDENCE = 0.4


@dataclass
class _NonLatinPhrase:
    """A segment of a row that is not clearly Latin, isolated in its own image."""

    image: LineImage
    has_arabic_shape: bool
    fallback_tokens: list[Token]
    arabic_tokens: list[Token] = field(default_factory=list)

    @property
    def is_unread(self) -> bool:
        is_low_confidence = not self.fallback_tokens or any(
            token.confidence < HIGH_CONFIDENCE for token in self.fallback_tokens
        )
        return (
            not self.arabic_tokens
            and (is_low_confidence or self.has_arabic_shape)
            and self._has_enough_ink
        )

    @property
    def _has_enough_ink(self) -> bool:
        return bool(np.count_nonzero(self.image.ink_columns) > 0.4 * self.image.text_height)

    @property
    def tokens(self) -> list[Token]:
        max_confidence = _MAX_UNREAD_CONFIDENCE if self.is_unread else 1.0
        return self.arabic_tokens or [
            token._replace(confidence=min(token.confidence, max_confidence))
            for token in self.fallback_tokens
        ]


@dataclass
class _SegmentedRow:
    """Horizontally adjacent lines, merged into one image and segmented by script."""

    lines: list[RecognizedLine]
    box: LineBox
    image: LineImage
    latin_tokens: list[Token]
    phrases: list[_NonLatinPhrase]


def read_unsupported_scripts(
    grayscale: Pixels, lines: list[RecognizedLine]
) -> tuple[list[RecognizedLine], list[LineBox]]:
    """Return `lines` with Arabic text recognized, and the boxes that no engine could read."""
    unread_boxes: list[LineBox] = []
    for row in _find_arabic_rows(grayscale, lines):
        lines = [line for line in lines if line not in row.lines]
        tokens = row.latin_tokens + [token for phrase in row.phrases for token in phrase.tokens]
        tokens.sort(key=lambda token: token.left)
        lines.append(
            _SegmentedLine(row.box, row.image, tokens, np.zeros_like(row.image.ink_columns))
        )
        unread_boxes += [_get_phrase_box(row, phrase) for phrase in row.phrases if phrase.is_unread]
    return lines, unread_boxes + [line.box for line in lines if line.has_unsupported_script]


class _SegmentedLine(RecognizedLine):
    has_unsupported_script = False


def _find_arabic_rows(grayscale: Pixels, lines: list[RecognizedLine]) -> list[_SegmentedRow]:
    arabic_rows: list[_SegmentedRow] = []
    groups = _select_rows_to_segment(lines)
    # Try the best candidates first, so that a page of Latin handwriting exits early.
    for batch in (groups[:_SAMPLE_LINE_COUNT], groups[_SAMPLE_LINE_COUNT:]):
        rows = [_segment_row(grayscale, group) for group in batch]
        phrases = [phrase for row in rows for phrase in row.phrases]
        readings = tesseract_arabic.read_arabic(
            [phrase.image for phrase in phrases],
            [phrase.has_arabic_shape for phrase in phrases],
            bool(arabic_rows),
        )
        for phrase, tokens in zip(phrases, readings, strict=True):
            phrase.arabic_tokens = tokens
        arabic_rows += filter(_has_arabic, rows)
        if not arabic_rows:
            break
    return arabic_rows


def _select_rows_to_segment(lines: list[RecognizedLine]) -> list[list[RecognizedLine]]:
    """Group the `lines` that may contain Arabic into rows.

    Segmenting a row costs three OCR passes, and many Latin cards have a false candidate.
    """
    candidates = sorted(
        filter(_is_arabic_candidate, lines), key=_measure_uncertain_width, reverse=True
    )
    if not tesseract_arabic.is_available():
        # Without Tesseract, segmenting can only recover a Latin label garbled by its value.
        return _group_into_rows([line for line in candidates if _has_leading_label(line)], lines)
    if not tesseract_arabic.has_arabic_word(
        [_crop_sample(line) for line in candidates[:_SAMPLE_LINE_COUNT]]
    ):
        return []
    # The detector fragments Arabic, and Tesseract is most accurate on complete phrases.
    return _group_into_rows([*candidates, *filter(_is_low_confidence, lines)], lines)


def _measure_uncertain_width(line: RecognizedLine) -> float:
    return np.count_nonzero(line.uncertain_columns) / line.image.text_height


def _has_leading_label(line: RecognizedLine) -> bool:
    return any(
        len(token.text) > 2 and token.confidence > _MAX_UNREAD_CONFIDENCE
        for token in line.tokens[:1]
    )


def _crop_sample(line: RecognizedLine) -> LineImage:
    """Crop `line` to the end of its uncertain columns, which is furthest from any label."""
    line_image, uncertain_columns = remove_ruled_lines(line.image), line.uncertain_columns
    full_span = (0, len(uncertain_columns))
    word_spans = [
        span
        for span in line_image.find_ink_spans(_WORD_GAP, full_span)
        if uncertain_columns[slice(*span)].mean() > 0.25
    ] or [full_span]
    end = word_spans[-1][1]
    starts = (
        start for start, _ in word_spans if end - start < _MAX_SAMPLE_WIDTH * line_image.text_height
    )
    return line_image.isolate_span((next(starts, word_spans[-1][0]), end))


def _has_arabic(row: _SegmentedRow) -> bool:
    if tesseract_arabic.is_available():
        return any(phrase.arabic_tokens for phrase in row.phrases)
    return any(phrase.has_arabic_shape and phrase.is_unread for phrase in row.phrases)


def _segment_row(grayscale: Pixels, lines: list[RecognizedLine]) -> _SegmentedRow:
    line_box = _compute_bounding_box(lines)
    line_image = remove_ruled_lines(crop_line_image(grayscale, line_box))
    latin_tokens, phrases = [], []
    for span, is_latin, tokens in segment_by_script(line_image):
        if is_latin:
            latin_tokens += tokens
        else:
            phrase_image = line_image.isolate_span(span)
            phrases.append(
                _NonLatinPhrase(
                    phrase_image, tesseract_arabic.has_arabic_shape(phrase_image), tokens
                )
            )
    return _SegmentedRow(lines, line_box, line_image, latin_tokens, phrases)


def _get_phrase_box(row: _SegmentedRow, phrase: _NonLatinPhrase) -> LineBox:
    first_column, last_column = np.flatnonzero(phrase.image.ink_columns)[[0, -1]].tolist()
    x, y = row.box.to_page_point(
        (first_column + last_column + 1 - len(row.image.ink_columns)) / 2, 0
    )
    return row.box._replace(x=x, y=y, width=last_column + 1 - first_column)


def _is_arabic_candidate(line: RecognizedLine) -> bool:
    if not line.has_unsupported_script:
        return False
    uncertain_columns = line.uncertain_columns
    return tesseract_arabic.has_arabic_shape(
        line.image, uncertain_columns
    ) and tesseract_arabic.has_low_connecting_stroke(line.image, uncertain_columns)


def _is_low_confidence(line: RecognizedLine) -> bool:
    return line.has_unsupported_script or any(token.confidence < 0.95 for token in line.tokens)


def _group_into_rows(
    seed_lines: list[RecognizedLine], lines: list[RecognizedLine]
) -> list[list[RecognizedLine]]:
    """Group each of `seed_lines` with the `lines` that are adjacent to it at either end."""
    rows, unassigned_lines = [], list(lines)
    for line in seed_lines:
        if line in unassigned_lines:
            unassigned_lines.remove(line)
            row = [line]
            while adjacent_lines := _find_adjacent_lines(
                _compute_bounding_box(row), unassigned_lines
            ):
                row += adjacent_lines
                unassigned_lines = [
                    other for other in unassigned_lines if other not in adjacent_lines
                ]
            rows.append(row)
    return rows


def _find_adjacent_lines(
    line_box: LineBox, candidates: list[RecognizedLine]
) -> list[RecognizedLine]:
    return [candidate for candidate in candidates if _is_adjacent(line_box, candidate.box)]


def _is_adjacent(line_box: LineBox, other_box: LineBox) -> bool:
    dx, dy = line_box.to_local_offset(other_box.x, other_box.y)
    gap = abs(dx) - (line_box.width + other_box.width) / 2
    return (
        abs(dy) < 0.35 * line_box.height
        and gap < 0.5 * line_box.height
        and other_box.height < 2 * line_box.height
    )


def _compute_bounding_box(row: list[RecognizedLine]) -> LineBox:
    first_box = row[0].box
    corners = [
        first_box.to_local_offset(x, y) for line in row for x, y in line.box.get_corners().tolist()
    ]
    min_corner, max_corner = np.min(corners, axis=0), np.max(corners, axis=0)
    width, height = (max_corner - min_corner).tolist()
    return LineBox(
        *first_box.to_page_point(*((min_corner + max_corner) / 2).tolist()),
        width,
        height,
        first_box.angle,
    )
