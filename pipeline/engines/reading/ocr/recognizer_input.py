"""Scale a line image to a recognizer's input. Training and inference share this code."""

from typing import NamedTuple

import cv2
import numpy as np

from pipeline.engines.reading.images import Pixels, resize_image
from pipeline.engines.reading.ocr.line_images import LineImage


class RecognitionOptions(NamedTuple):
    """The model and input scaling for recognition.

    Cost grows with the input's height and width.
    """

    network: str
    input_height: int
    # Fraction of `input_height` that the text occupies.
    text_height_ratio: float
    # Target width per stroke: wide fonts are compressed towards it, and narrow fonts stretched.
    columns_per_stroke: float


COMPACT_OPTIONS = RecognitionOptions("compact", 32, 0.8, 8)

# PP-OCR emits one time step per eight columns, and the compact model two.
_COLUMNS_PER_STEP = 8
_MAX_INPUT_WIDTH = 6000


def trim_to_ink(line_image: LineImage, start: int, end: int) -> tuple[int, int]:
    ink_indices = np.flatnonzero(
        line_image.pixels[line_image.top : line_image.bottom, start:end].min(axis=0) < 200
    )
    if not ink_indices.size:
        return start, end
    margin = round(0.25 * line_image.text_height) + 1
    return start + max(0, int(ink_indices[0]) - margin), min(
        end, start + int(ink_indices[-1]) + margin + 1
    )


def prepare_input(
    line_image: LineImage, options: RecognitionOptions, start: int, end: int
) -> Pixels:
    text_height = line_image.descender_bottom - line_image.accent_top
    window_height = max(round(line_image.text_height / options.text_height_ratio), text_height + 1)
    top = line_image.accent_top - (window_height - text_height + 1) // 2
    top_padding, bottom_padding = max(0, -top), max(0, top + window_height - len(line_image.pixels))
    window = line_image.pixels[top + top_padding : top + window_height, start:end]
    window = cv2.copyMakeBorder(window, top_padding, bottom_padding, 0, 0, cv2.BORDER_REPLICATE)
    proportional_image = resize_image(
        window,
        min((end - start) * options.input_height / window_height, _MAX_INPUT_WIDTH),
        options.input_height,
    )
    target_width = (_count_strokes(proportional_image) + 1.3) * options.columns_per_stroke
    input_width = min(
        max(target_width, 0.7 * proportional_image.shape[1]), 1.2 * proportional_image.shape[1]
    )
    return resize_image(
        window,
        max(round(input_width / _COLUMNS_PER_STEP), 3) * _COLUMNS_PER_STEP,
        options.input_height,
    )


def _count_strokes(image: Pixels) -> float:
    """Return the mean count of brightness minima in the central rows of `image`.

    Blur merges the strokes of small print, but preserves these minima.
    """
    rows = image[len(image) * 3 // 8 : len(image) * 6 // 8 : 2]
    slopes = np.sign(np.diff((rows >> 4).view(np.int8))).ravel()
    return int(np.count_nonzero(np.diff(slopes[slopes != 0]) > 0)) / len(rows)
