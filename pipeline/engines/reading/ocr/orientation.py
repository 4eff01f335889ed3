"""Detect page orientation by recognizing sample lines at 0 and 180 degrees."""

from pipeline.engines.reading.images import Pixels
from pipeline.engines.reading.ocr import tesseract_arabic
from pipeline.engines.reading.ocr.line_images import LineBox
from pipeline.engines.reading.ocr.line_reader import HIGH_CONFIDENCE, RecognizedLine, read_line
from pipeline.engines.reading.ocr.recognizer_input import COMPACT_OPTIONS, RecognitionOptions

_MAX_SAMPLE_COUNT = 10
_MAX_SAMPLE_ASPECT_RATIO = 7
_DECISIVE_MARGIN = 10


def is_sideways(line_boxes: list[LineBox]) -> bool:
    horizontal_length = sum(
        line_box.width for line_box in line_boxes if line_box.width > 1.5 * line_box.height
    )
    return (
        sum(line_box.height for line_box in line_boxes if line_box.height > 1.5 * line_box.width)
        > horizontal_length
    )


def is_upside_down(
    grayscale: Pixels, line_boxes: list[LineBox], options: RecognitionOptions
) -> bool:
    longest_boxes = sorted(line_boxes, key=lambda line_box: -line_box.width / line_box.height)[
        :_MAX_SAMPLE_COUNT
    ]
    samples = [
        line_box._replace(width=min(line_box.width, _MAX_SAMPLE_ASPECT_RATIO * line_box.height))
        for line_box in longest_boxes
    ]
    if _is_upright_print(grayscale, samples):
        return False
    margin, arabic_boxes = 0.0, []
    for line_box, sample in zip(longest_boxes, samples, strict=True):
        upright_line = read_line(grayscale, sample, options)
        margin += _score_orientation(upright_line)
        if upright_line.confidence < 0.97:
            rotated_line = read_line(
                grayscale, sample._replace(angle=line_box.angle + 180), options
            )
            margin -= _score_orientation(rotated_line)
            if max(
                upright_line.confidence, rotated_line.confidence
            ) < HIGH_CONFIDENCE and tesseract_arabic.has_arabic_shape(upright_line.image):
                arabic_boxes.append(line_box)
        if abs(margin) > _DECISIVE_MARGIN:
            return margin < 0
    if len(arabic_boxes) > len(longest_boxes) / 3:
        return tesseract_arabic.is_upside_down(grayscale, arabic_boxes[:3])
    return margin < -2


def _is_upright_print(grayscale: Pixels, samples: list[LineBox]) -> bool:
    """Return whether the compact model, which rejects inverted text, reads enough of `samples`."""
    margin = 0.0
    for sample in samples:
        margin += _score_orientation(read_line(grayscale, sample, COMPACT_OPTIONS))
        rotated_sample = sample._replace(angle=sample.angle + 180)
        margin -= _score_orientation(read_line(grayscale, rotated_sample, COMPACT_OPTIONS))
        if abs(margin) > _DECISIVE_MARGIN:
            return margin > 0
    return False


def _score_orientation(line: RecognizedLine) -> float:
    """Score the confident characters of `line`, discounting those that are also valid upside
    down.
    """
    return sum(
        token.confidence**2 * (0.2 if character in "0689oOsSxXzZlIHN" else 1)
        for token in line.tokens
        if token.confidence > 0.5 and len(token.text) > 1
        for character in token.text
        if character.isalnum()
    )
