"""Run the recognizer on one known line of a scan, keeping all of its alternatives."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from pipeline.domain.pages import Page
from pipeline.engines.reading.ocr.binarization import make_kernel
from pipeline.engines.reading.ocr.lattices import Lattice, LineRequest
from pipeline.engines.reading.ocr.line_images import (
    LineBox,
    LineImage,
    crop_line_image,
    remove_ruled_lines,
)
from pipeline.engines.reading.ocr.recognition import (
    ACCURATE_OPTIONS,
    RETRY_OPTIONS_BY_HEIGHT,
    recognize_lattice,
)
from pipeline.engines.reading.ocr.recognizer_input import trim_to_ink
from pipeline.engines.reading.scanned_pages import load_unstruck_pixels

_STROKE_CHARACTERS = ("1", "l", "I", "i")
_INK_THRESHOLD = 150
# The ink below a raised mark, such as a dotted rule, is at most this dark relative to the mark.
_MAX_DARKNESS_RATIO = 0.3
# The factor by which a raised mark increases the odds of an apostrophe against a stroke character.
_ODDS_FACTOR = 2000


def read_line_lattice(path: Path, page: Page, request: LineRequest) -> Lattice:
    grayscale = load_unstruck_pixels(path, page)
    height, width = grayscale.shape
    left, top, right, bottom = request.box
    line_box = LineBox(
        (left + right) / 2 * width,
        (top + bottom) / 2 * height,
        (right - left) * width,
        (bottom - top) * height,
        request.angle,
    )
    line_image = crop_line_image(grayscale, line_box)
    if request.has_borders:
        line_image = remove_ruled_lines(line_image)
    options = ACCURATE_OPTIONS if request.is_accurate else RETRY_OPTIONS_BY_HEIGHT[24]
    columns = trim_to_ink(line_image, 0, len(line_image.ink_columns))
    return correct_raised_marks(recognize_lattice(line_image, options), line_image, *columns)


def correct_raised_marks(lattice: Lattice, line_image: LineImage, start: int, end: int) -> Lattice:
    """Favour an apostrophe where `lattice` has a "1" whose ink does not reach the baseline.

    The steps of `lattice` cover the columns from `start` to `end`.
    """
    strokes = [i for i, char in enumerate(lattice.characters) if char in _STROKE_CHARACTERS]
    if "'" not in lattice.characters or not strokes:
        return lattice
    probabilities, apostrophe = lattice.probabilities.copy(), lattice.characters.index("'")
    step_columns = start + (np.arange(len(probabilities)) + 0.5) * (end - start) / len(
        probabilities
    )
    cap_height = line_image.baseline - line_image.top
    for column in _find_raised_marks(line_image):
        steps = np.flatnonzero(abs(step_columns - column) < 0.4 * cap_height)
        stroke_probabilities = probabilities[np.ix_(steps, strokes)]
        weights = _ODDS_FACTOR * probabilities[steps, apostrophe]
        moved = (
            stroke_probabilities * (weights / (weights + stroke_probabilities.sum(axis=1)))[:, None]
        )
        probabilities[np.ix_(steps, strokes)] -= moved
        probabilities[steps, apostrophe] += moved.sum(axis=1)
    return replace(lattice, probabilities=probabilities)


def _find_raised_marks(line_image: LineImage) -> list[float]:
    """Return the centre column of each narrow stroke that has blank paper below it."""
    top, baseline = line_image.top, line_image.baseline
    height = baseline - top
    pixels = line_image.pixels[max(top - height // 4, 0) : baseline]
    # The opening separates a mark from a thin rule that it touches.
    ink = cv2.morphologyEx(
        (pixels < _INK_THRESHOLD).view(np.uint8), cv2.MORPH_OPEN, make_kernel(2, 2)
    )
    darkness, columns = 255.0 - pixels, []
    for left, y, width, length, _ in cv2.connectedComponentsWithStats(ink)[2][1:].tolist():
        is_narrow = width < 0.35 * height and length > max(width, 0.2 * height)
        if is_narrow and len(pixels) - y - length > max(0.25 * height, 3):
            mark_darkness = darkness[y : y + length, left : left + width].mean()
            below = darkness[y + length + 1 :, left : left + width]
            if below.mean() < _MAX_DARKNESS_RATIO * mark_darkness:
                columns.append(left + width / 2)
    return columns
