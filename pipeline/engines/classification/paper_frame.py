"""Find the paper in a scan, without the scanner bed, caption strips, rulers and colour targets."""

import numpy as np

from pipeline.engines.classification.text_ngrams import BoolArray, FloatArray

# The fraction cropped from each side, where the scanner bed is often visible.
_CROP_MARGIN = 0.016
# The range of depths, as fractions of the scan, at which a strip can end.
_STRIP_DEPTH_RANGE = (0.04, 0.24)
_MIN_EDGE_CONTRAST = 10
_MIN_TONE_DIFFERENCE = 12


def detect_paper_frame(grayscale: FloatArray) -> FloatArray:
    """Return the top-left and bottom-right corners of the paper, as fractions of `grayscale`."""
    height, width = grayscale.shape
    # A line across the top is usually the card's own heading rule.
    top = _measure_strip(grayscale, accept_line=False)
    bottom = height - _measure_strip(grayscale[::-1], accept_line=True)
    left = _measure_strip(grayscale[top:bottom].T, accept_line=False)
    right = width - _measure_strip(grayscale[top:bottom].T[::-1], accept_line=False)
    inner = grayscale[top:bottom, left:right]
    is_bright = inner > 0.5 * np.percentile(inner[::4, ::4], 80)
    frame = np.array([_find_bright_range(is_bright.mean(axis) > 0.5) for axis in (0, 1)]).T
    return np.asarray((frame * inner.shape[::-1] + (left, top)) / (width, height), np.float32)


def _measure_strip(grayscale: FloatArray, accept_line: bool) -> int:
    """Return the number of rows at the start of `grayscale` that are not part of the paper.

    A strip ends at a straight edge across the entire scan, where the background tone changes or,
    with `accept_line`, a line separates equal tones.
    """
    first_row, last_row = (round(depth * len(grayscale)) for depth in _STRIP_DEPTH_RANGE)
    if first_row < 5 or not grayscale.size:
        return 0
    rows = grayscale[: last_row + 12]
    # Dense text darkens the median of its rows, but the paper still shows between its words.
    tones, backgrounds = np.percentile(rows, (50, 92), axis=1)
    tone_rows, line_rows = [], []
    for row in range(first_row, last_row):
        coverage = (np.ptp(rows[row - 2 : row + 3], axis=0) > _MIN_EDGE_CONTRAST).mean()
        if coverage <= 0.9:
            continue
        outer_rows, inner_rows = slice(max(row - 10, 0), row - 2), slice(row + 3, row + 11)
        inner_tone = np.median(tones[inner_rows])
        if all(
            abs(np.median(values[outer_rows]) - np.median(values[inner_rows]))
            > _MIN_TONE_DIFFERENCE
            for values in (tones, backgrounds)
        ):
            tone_rows.append(row)
        elif accept_line and coverage > 0.99 and tones[row] < 0.5 * inner_tone:
            line_rows.append(row + 1)
    return max(tone_rows) if tone_rows else min(line_rows, default=0)


def _find_bright_range(is_bright: BoolArray) -> tuple[float, float]:
    if is_bright.mean() < 1 / 8:
        return _CROP_MARGIN, 1 - _CROP_MARGIN
    return _measure_dark_border(is_bright) + _CROP_MARGIN, 1 - _measure_dark_border(
        is_bright[::-1]
    ) - _CROP_MARGIN


def _measure_dark_border(is_bright: BoolArray) -> float:
    """Return the relative depth of the dark scanner border, including any white strip
    outside it.
    """
    is_dark_margin = ~is_bright[: len(is_bright) // 7]
    # Five pixels is thicker than any ruled line.
    thick_run_ends = np.flatnonzero(
        np.convolve(is_dark_margin, np.ones(5))[: len(is_dark_margin)] == 5
    )
    start = int(thick_run_ends[-1]) if len(thick_run_ends) else 0
    return (start + int(is_bright[start:].argmax())) / len(is_bright)
