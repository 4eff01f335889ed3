"""Find strike-through lines, checkboxes and cropped numbers in the pixels of a scan."""

import math
import re
from statistics import median

import cv2
import numpy as np

from pipeline.engines.reading.images import Pixels, get_deskew_matrix, rotate_image
from pipeline.engines.reading.marks import STRIKE_BAND, Marks, Segment, Square
from pipeline.engines.reading.ocr.binarization import InkMap, find_components, make_kernel
from pipeline.engines.reading.ocr.engine import transform_word
from pipeline.engines.reading.reading_order import PositionedWord

_MIN_INK_CONTRAST = 45
# In other scripts, a horizontal stroke through a word is part of its letters.
_LATIN_CHARACTER = re.compile(r"[0-9A-Za-zÀ-ɏ]")
# The number of heights tried for each end of a strike.
_END_POINT_COUNT = 21
# In pixels of the ink map. Smaller glyphs merge.
_MIN_WORD_HEIGHT = 14
# The ratio of a strike's faintest point to its typical contrast.
_MIN_STRIKE_EVENNESS = 0.72
# In word heights.
_MIN_OVERHANG = 0.15
# As above, along an exactly straight line. Digits touch less often than letters.
_MIN_STRAIGHTNESS, _MIN_NUMBER_STRAIGHTNESS = 0.55, 0.3
# In smaller or denser print, glyphs can merge into a straight line.
_MIN_SEPARATE_LETTER_HEIGHT, _MAX_INK_DENSITY = 20, 0.47
# What OCR reads a checkbox as, if anything.
_CHECKBOX_READING = re.compile(r"[^ -ɏ]|[XxVvO0D]$|\[.?\]")
# In median word heights.
_MIN_SQUARE_SIDE, _MAX_SQUARE_SIDE = 0.55, 2.2
_INCOMPLETE_AMOUNT = re.compile(r"\d[.,]\d?$")


def find_scanned_marks(
    ink: InkMap, words: list[PositionedWord], rotation: int, skew: float, width: float
) -> Marks:
    """Return the marks in `ink`, in the coordinates of `words` on an upright page of `width`."""
    if not words:
        return Marks()
    contrast = ink.get_upright_contrast(rotation, skew)
    scale = contrast.shape[1] / width
    scaled_words = [word.scale_by(scale) for word in words]
    segments = [_find_strike(contrast, word) for word in scaled_words]
    squares = _find_squares(contrast, median(word.bottom - word.top for word in scaled_words))
    squares = [square for square in squares if not _is_glyph(square, squares, scaled_words)]
    return Marks(
        [Segment(*(value / scale for value in segment)) for segment in segments if segment],
        [
            Square(left / scale, top / scale, right / scale, bottom / scale, is_checked)
            for left, top, right, bottom, is_checked in squares
        ],
    )


def find_cropped_numbers(
    grayscale: Pixels, words: list[PositionedWord], rotation: int, skew: float
) -> list[PositionedWord]:
    """Return the numbers in `words` that continue beyond the left or right edge of `grayscale`."""
    width = grayscale.shape[0 if rotation % 180 else 1]
    numbers = [
        word
        for word in words
        if min(word.left, width - word.right) < 0.1 * width and any(map(str.isdigit, word.text))
    ]
    if not numbers:
        return []
    pixels = rotate_image(grayscale, rotation)
    inverse_matrix = get_deskew_matrix(pixels, -skew)
    return [word for word in numbers if _is_cropped(pixels, transform_word(word, inverse_matrix))]


def _is_cropped(pixels: Pixels, word: PositionedWord) -> bool:
    height, right_gap = word.bottom - word.top, pixels.shape[1] - word.right
    if min(word.left, right_gap) > 0.45 * height:
        return False
    is_at_right_edge = right_gap < word.left
    # The edge may fall between two digits, so that no ink touches it.
    if is_at_right_edge and _INCOMPLETE_AMOUNT.search(word.text):
        return True
    rows = pixels[max(0, round(word.top)) : max(0, round(word.bottom))]
    glyphs = rows[:, max(0, round(word.left)) : max(0, round(word.right))]
    if not glyphs.size:
        return False
    edge_ink = rows[:, -1 if is_at_right_edge else 0] < (int(glyphs.min()) + int(glyphs.max())) / 2
    # A dark border fills the whole edge.
    return bool(0.08 < edge_ink.mean() < 0.8)


def _find_strike(contrast: Pixels, word: PositionedWord) -> Segment | None:
    """Return a line that runs through all of `word`, including the gaps between its glyphs."""
    left, top = max(0, math.ceil(word.left) + 1), max(0, round(word.top))
    region = contrast[top : max(0, round(word.bottom)), left : max(0, int(word.right) - 1)]
    height, width = region.shape
    if height < _MIN_WORD_HEIGHT or width < 0.8 * height:
        return None
    first_row, last_row = (round(ratio * height) for ratio in STRIKE_BAND)
    threshold = max(_MIN_INK_CONTRAST, 0.35 * int(region.max()))
    if region[max(0, first_row - 2) : last_row + 3].max(axis=0).min() < threshold:
        return None
    if len(_LATIN_CHARACTER.findall(word.text)) < 2:
        return None
    # A line drawn by hand wavers.
    thick_region = cv2.dilate(region, make_kernel(1, 2 * (height // 20) + 1))
    end_rows = np.linspace(0.15 * height, 0.85 * height, _END_POINT_COUNT)
    start_rows, stop_rows = (grid.ravel() for grid in np.meshgrid(end_rows, end_rows))
    is_central = abs((start_rows + stop_rows) / 2 - height / 2) <= (last_row - first_row) / 2
    lines = np.linspace(start_rows[is_central], stop_rows[is_central], width, axis=1)
    lines, columns = np.rint(lines).astype(int), np.arange(width)
    scores = thick_region[lines, columns].min(axis=1) + region[lines, columns].mean(axis=1)
    line = lines[np.argmax(scores)]
    if not _is_strike(region, line, threshold):
        return None
    slope = (line[-1] - line[0]) / width
    start = _trace_line(contrast, left, top + line[0], -1, -slope, threshold)
    end = _trace_line(contrast, left + width - 1, top + line[-1], 1, slope, threshold)
    # Touching letters can form a wavering line, but not one that extends beyond the word.
    is_number = sum(map(str.isdigit, word.text)) >= 3
    if max(word.left - start[0], end[0] - word.right) < _MIN_OVERHANG * height:
        straightness = region[lines, columns].min(axis=1).max() / np.median(region[line, columns])
        min_straightness = _MIN_NUMBER_STRAIGHTNESS if is_number else _MIN_STRAIGHTNESS
        if straightness < min_straightness or width < 1.2 * height:
            return None
        is_small_word = not is_number and height < _MIN_SEPARATE_LETTER_HEIGHT
        if is_small_word or (region > threshold).mean() > _MAX_INK_DENSITY:
            return None
    return Segment(*start, *end)


def _is_strike(region: Pixels, line: Pixels, threshold: float) -> bool:
    """Return whether the ink along `line` is a stroke of its own through the middle of the glyphs.

    In bold or blurred print, glyphs touch too, but with joints that vary in strength and height.
    """
    height = len(region)
    offsets = np.arange(height)[:, None] - line
    core = np.where(abs(offsets) <= max(1, height // 16), region, 0)
    strengths = core.max(axis=0)
    if strengths.min() < threshold:
        return False
    margin, reach = 0.11 * height + 0.5, 0.4 * height
    is_ink = region > 0.5 * np.median(strengths)
    has_ink_above = (is_ink & (offsets < -margin) & (offsets > -reach)).any(axis=0)
    has_ink_below = (is_ink & (offsets > margin) & (offsets < reach)).any(axis=0)
    is_bare = ~(has_ink_above | has_ink_below)
    section_count = np.count_nonzero(is_bare[1:] & ~is_bare[:-1]) + is_bare[0]
    if section_count < max(2, 0.7 * len(line) / height) or is_bare.mean() < 0.1:
        return False
    if min(has_ink_above.mean(), has_ink_below.mean()) < 0.2:
        return False
    return bool(strengths.min() > _MIN_STRIKE_EVENNESS * np.median(strengths[is_bare]))


def _trace_line(
    contrast: Pixels, x: int, y: float, step: int, slope: float, threshold: float
) -> tuple[float, float]:
    """Follow the ink from (`x`, `y`) in the direction `step`, and return its end point."""
    gap_length, end = 0, (float(x), float(y))
    while gap_length < 3 and 0 <= (x := x + step) < contrast.shape[1]:
        y += slope
        row = round(y)
        if not 1 <= row < len(contrast) - 1:
            break
        above, center, below = contrast[row - 1 : row + 2, x].tolist()
        if max(above, center, below) < threshold:
            gap_length += 1
            continue
        if center < threshold:
            y += 1 if below > above else -1
        gap_length, end = 0, (x, y)
    return end


def _find_squares(contrast: Pixels, word_height: float) -> list[Square]:
    mask = (contrast > _MIN_INK_CONTRAST).view(np.uint8)
    # An odd length keeps the opening centred.
    length = max(9, round(_MIN_SQUARE_SIDE * word_height)) | 1
    strokes = cv2.morphologyEx(mask, cv2.MORPH_OPEN, make_kernel(length, 1)) | cv2.morphologyEx(
        mask, cv2.MORPH_OPEN, make_kernel(1, length)
    )
    squares = []
    for left, top, width, height in find_components(strokes).tolist():
        if not length <= min(width, height) <= max(width, height) <= _MAX_SQUARE_SIDE * word_height:
            continue
        # A check mark may extend beyond the sides.
        component = strokes[top : top + height, left : left + width]
        rows = top + np.flatnonzero(component.mean(axis=1) > 0.7)
        columns = left + np.flatnonzero(component.mean(axis=0) > 0.7)
        if not (rows.size and columns.size):
            continue
        left, top, right, bottom = map(int, (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1))
        side, region = bottom - top, mask[top:bottom, left:right]
        is_square = side >= length and abs(right - left - side) <= 0.12 * side + 1
        # The letters of a word are closer together than a box and its label.
        gap = mask[top:bottom, right + 1 : right + 1 + math.ceil(0.15 * side)]
        if is_square and gap.sum() <= 0.2 * gap.size and _is_square_outline(region):
            inset = math.ceil(0.22 * side)
            is_checked = bool(region[inset:-inset, inset:-inset].mean() > 0.1)
            squares.append(Square(left, top, right, bottom, is_checked))
    return squares


def _is_glyph(square: Square, squares: list[Square], words: list[PositionedWord]) -> bool:
    """Return whether `square` is a letter or a digit of one of `words`."""
    side = square.bottom - square.top
    for word in words:
        if (
            word.left < (square.left + square.right) / 2 < word.right
            and word.top < (square.top + square.bottom) / 2 < word.bottom
        ):
            # The box of a label often includes a checkbox that OCR did not read as a character.
            is_label = (
                word.left > square.left - side / 2
                and word.right > square.right + side
                and side > 0.55 * (word.bottom - word.top)
                and any(
                    other != square and abs(other.bottom - other.top - side) <= 2
                    for other in squares
                )
            )
            return not (is_label or _CHECKBOX_READING.match(word.text))
    return False


def _is_square_outline(region: Pixels) -> bool:
    """Return whether `region` has four thin, complete sides, unlike a bold letter."""
    inset = math.ceil(0.22 * len(region))
    for sides in (region, region.T):
        for side in (sides, sides[::-1]):
            if side[:2].max(axis=0).mean() < 0.94 or side[inset].mean() > 0.85:
                return False
    return True
