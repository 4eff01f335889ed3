"""Line recognition: a fast first pass, then a retry of low-confidence phrases."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from pipeline.engines.reading.images import Pixels
from pipeline.engines.reading.ocr.ctc_decoding import Token
from pipeline.engines.reading.ocr.line_images import LineBox, LineImage, Span, crop_line_image
from pipeline.engines.reading.ocr.recognition import LineSegment, recognize_segments
from pipeline.engines.reading.ocr.recognizer_input import RecognitionOptions
from pipeline.engines.reading.reading_order import PositionedWord

HIGH_CONFIDENCE = 0.8
# A retry costs three times the first pass, and corrects little on a page that is poor throughout.
_MAX_RETRY_CHARACTERS = 100


@dataclass(eq=False)
class RecognizedLine:
    box: LineBox
    image: LineImage
    tokens: list[Token]
    unrecognized_columns: Pixels

    @property
    def confidence(self) -> float:
        return _compute_mean_confidence(self.tokens)

    @property
    def uncertain_columns(self) -> Pixels:
        """Mask of the ink columns that no confident token covers."""
        return self._find_uncovered_columns(filter(_is_confident, self.tokens))

    @cached_property
    def has_unsupported_script(self) -> bool:
        """Whether at least one word's width of the line is in a script that the model lacks."""
        uncertain_character_count = sum(
            len(token.text) for token in self.tokens if not _is_confident(token)
        )
        # Such words lower the confidence of adjacent Latin words, whose characters would mask them.
        return self._is_unrecognized_text(self.uncertain_columns, uncertain_character_count) or (
            uncertain_character_count > 0
            and self._is_unrecognized_text(self._find_uncovered_columns(self.tokens), 0)
        )

    def _find_uncovered_columns(self, tokens: Iterable[Token]) -> Pixels:
        columns = self.image.ink_columns.copy()
        for token in tokens:
            columns[token.left : token.right] = False
        return columns

    def _is_unrecognized_text(self, columns: Pixels, uncertain_character_count: int) -> bool:
        line_image = self.image
        width = np.count_nonzero(columns)
        if width < 0.7 * line_image.text_height:
            return False
        # Dashes and dots leave most rows empty, and a barcode's rows are identical.
        ink_per_row = np.count_nonzero(
            line_image.pixels[line_image.top : line_image.bottom, columns] < 128, axis=1
        )
        if np.mean(ink_per_row > 0.04 * width) < 0.42 or ink_per_row.max() < 1.2 * np.median(
            ink_per_row
        ):
            return False
        # This little ink is a bullet or an icon, unless it is joined along one row like Arabic.
        if width < 1.2 * line_image.text_height and ink_per_row.max() < 2 * ink_per_row.mean():
            return False
        is_skipped = uncertain_character_count < 0.5 * width / line_image.text_height
        return bool(
            is_skipped or np.count_nonzero(self.unrecognized_columns & columns) > 0.3 * width
        )

    def get_phrase_columns(self, start_index: int, end_index: int) -> Span:
        """Return the columns between the neighbours of `tokens[start_index:end_index]`."""
        start = self.tokens[start_index - 1].right if start_index else 0
        is_last = end_index == len(self.tokens)
        return start, len(self.image.ink_columns) if is_last else self.tokens[end_index].left

    def get_words(self) -> list[PositionedWord]:
        """Return the words in image coordinates, each with the full line height, as in a text
        layer.
        """
        line_image = self.image
        cap_height = line_image.baseline - line_image.top
        center_row, half_height = line_image.baseline - 0.47 * cap_height, 0.75 * cap_height
        words = []
        for text, left, right, confidence, *_ in self.tokens:
            x, y = (
                coordinate + 0.5
                for coordinate in line_image.to_page_point((left + right) / 2, center_row)
            )
            half_width = (right - left) / 2
            words.append(
                PositionedWord(
                    text,
                    x - half_width,
                    y - half_height,
                    x + half_width,
                    y + half_height,
                    confidence,
                )
            )
        return words


def read_lines(
    grayscale: Pixels, line_boxes: list[LineBox], options: RecognitionOptions
) -> list[RecognizedLine]:
    line_images = [crop_line_image(grayscale, line_box) for line_box in line_boxes]
    results = recognize_segments(
        [LineSegment(line_image, 0, len(line_image.ink_columns)) for line_image in line_images],
        options,
    )
    return [
        RecognizedLine(line_box, line_image, *result)
        for line_box, line_image, result in zip(line_boxes, line_images, results, strict=True)
    ]


def read_line(grayscale: Pixels, line_box: LineBox, options: RecognitionOptions) -> RecognizedLine:
    return read_lines(grayscale, [line_box], options)[0]


def retry_low_confidence_phrases(lines: list[RecognizedLine], options: RecognitionOptions) -> None:
    """Rerun OCR at a larger size, digits first.

    Update `lines` in place where confidence improves.
    """
    phrases = [
        (line, list(tokens))
        for line in lines
        if not line.has_unsupported_script
        for needs_retry, tokens in groupby(line.tokens, _is_retry_candidate)
        if needs_retry
    ]
    phrases.sort(
        key=lambda phrase: (not any(map(str.isdigit, _join_text(phrase[1]))), -phrase[0].confidence)
    )
    remaining_characters = _MAX_RETRY_CHARACTERS
    for line, tokens in phrases:
        if len(_join_text(tokens)) <= remaining_characters:
            remaining_characters -= len(_join_text(tokens)) + 1
            _retry_phrase(line, tokens, options)


def _retry_phrase(line: RecognizedLine, tokens: list[Token], options: RecognitionOptions) -> None:
    start_index = line.tokens.index(tokens[0])
    end_index = start_index + len(tokens)
    start, end = line.get_phrase_columns(start_index, end_index)
    retried_tokens = recognize_segments([LineSegment(line.image, start, end)], options)[0].tokens
    min_confidence = _compute_mean_confidence(tokens)
    if len(_join_text(retried_tokens)) > len(_join_text(tokens)):
        min_confidence = min(min_confidence, 0.5)
    if _compute_mean_confidence(retried_tokens) > min_confidence:
        line.tokens[start_index:end_index] = retried_tokens


def _is_confident(token: Token) -> bool:
    return token.confidence >= HIGH_CONFIDENCE and (len(token.text) > 1 or token.text.isalnum())


def _is_retry_candidate(token: Token) -> bool:
    return token.confidence < HIGH_CONFIDENCE or token.is_incomplete


def _join_text(tokens: list[Token]) -> str:
    return "".join(token.text for token in tokens)


def _compute_mean_confidence(tokens: list[Token]) -> float:
    return sum(len(token.text) * token.confidence for token in tokens) / max(
        1, len(_join_text(tokens))
    )
