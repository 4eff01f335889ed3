"""Crop a text line from its page as a deskewed image of dark ink on white."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from pipeline.engines.reading.images import Pixels
from pipeline.engines.reading.ocr.binarization import make_kernel

# A half-open column range: (start, end).
Span = tuple[int, int]


class LineBox(NamedTuple):
    """A rotated rectangle around a text line, in pixels. (`x`, `y`) is its centre."""

    x: float
    y: float
    width: float
    height: float
    # Clockwise degrees from horizontal.
    angle: float

    def to_page_point(self, dx: float, dy: float) -> tuple[float, float]:
        """Convert the offset (`dx`, `dy`) from the centre, along the box's axes, to page
        coordinates.
        """
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        return self.x + dx * cos - dy * sin, self.y + dx * sin + dy * cos

    def to_local_offset(self, x: float, y: float) -> tuple[float, float]:
        """Convert the page coordinates (`x`, `y`) to an offset from the centre, along the box's
        axes.
        """
        return LineBox(0, 0, 0, 0, -self.angle).to_page_point(x - self.x, y - self.y)

    def has_center_of(self, other: LineBox) -> bool:
        """Return whether the centre of `other` is on this line."""
        dx, dy = self.to_local_offset(other.x, other.y)
        return abs(dx) < self.width / 2 and abs(dy) < 0.4 * self.height

    def get_corners(self) -> Pixels:
        return cv2.boxPoints(((self.x, self.y), (self.width, self.height), self.angle))


@dataclass(frozen=True)
class LineImage:
    # Position of `pixels` on the page, including padding above and below the text.
    box: LineBox
    pixels: Pixels
    # Row range of the text, and a mask of the columns that have ink in that range.
    top: int
    bottom: int
    ink_columns: Pixels
    # Number of strokes that each text row crosses.
    stroke_counts: Pixels
    # Mask of the columns where a ruled line crossed the image.
    rule_columns: Pixels

    @property
    def text_height(self) -> int:
        return self.bottom - self.top

    @cached_property
    def baseline(self) -> int:
        """The row below the last one that crosses many strokes. Only descenders extend further."""
        dense_rows = np.flatnonzero(self.stroke_counts >= 0.4 * self.stroke_counts.max())
        return self.top + max(int(dense_rows[-1]) + 1, round(0.7 * self.text_height))

    @cached_property
    def accent_top(self) -> int:
        """The top row of the text, including accents on capitals."""
        search_height = round(0.35 * self.text_height)
        has_ink = (
            self.pixels[max(0, self.top - search_height) : self.top].min(axis=1) < _INK_THRESHOLD
        ).tolist()
        # Ink that continues upwards belongs to the previous line.
        if True not in has_ink or has_ink[0]:
            return self.top
        return self.top - len(has_ink) + int(has_ink.index(True))

    @cached_property
    def descender_bottom(self) -> int:
        """The bottom row, including faint descenders, which distinguish commas from periods."""
        cap_height = self.baseline - self.top
        rows = self.pixels[self.bottom : self.baseline + round(0.35 * cap_height)]
        has_ink = (rows.min(axis=1) < _DESCENDER_THRESHOLD).tolist()
        bottom_row = self.bottom + (has_ink.index(False) if False in has_ink else 0)
        has_descenders = bottom_row > self.baseline + 0.08 * cap_height
        return (
            max(bottom_row, self.baseline + round(0.25 * cap_height))
            if has_descenders
            else bottom_row
        )

    @cached_property
    def blot_spans(self) -> list[tuple[int, int]]:
        """Column ranges of solid ink too wide to be a stroke."""
        ink = self.pixels[self.top : self.baseline] < _INK_THRESHOLD
        solid_columns = ink.sum(axis=0) > 0.7 * len(ink)
        return [
            (start, end)
            for start, end in find_runs(solid_columns)
            if end - start > 0.6 * len(ink) and ink[:, start:end].mean() > 0.9
        ]

    def find_ink_spans(self, gap_ratio: float, bounds: Span) -> list[Span]:
        """Return the ink spans that start in `bounds`, split at gaps of `gap_ratio` text
        heights.
        """
        spans: list[Span] = []
        for start, end in find_runs(self.ink_columns):
            if bounds[0] <= start < bounds[1]:
                is_continuation = spans and start - spans[-1][1] < gap_ratio * self.text_height
                spans.append((spans.pop()[0] if is_continuation else start, end))
        return spans

    def isolate_span(self, span: Span) -> LineImage:
        """Return a copy in which the columns outside `span` are white."""
        pixels, column_slice = (
            np.full_like(self.pixels, 255),
            slice(max(0, span[0] - 1), span[1] + 1),
        )
        pixels[:, column_slice] = self.pixels[:, column_slice]
        # A period or single letter is identified by its size and position relative to the line.
        if span[1] - span[0] > self.text_height:
            return _measure_line_image(self.box, pixels, self.rule_columns)
        ink_columns = np.asarray((pixels[self.top : self.bottom] < _INK_THRESHOLD).any(axis=0))
        return replace(self, pixels=pixels, ink_columns=ink_columns)

    @cached_property
    def text_pixels(self) -> Pixels:
        """The pixels cropped to the glyphs, with diacritics and descenders but without other
        lines.
        """
        _, labels, components, _ = cv2.connectedComponentsWithStats(
            (self.pixels < _FAINT_INK_THRESHOLD).view(np.uint8)
        )
        _, top, width, height, _ = components.T
        distance = np.maximum(self.top - top - height, top - self.bottom)
        is_unclipped = (top > 0) & (top + height < len(self.pixels))
        is_in_line = (distance < 0) | (
            is_unclipped & (distance < 0.4 * self.text_height) & (width < self.text_height)
        )
        is_in_line[0] = False
        keep_mask = cv2.dilate(is_in_line[labels].view(np.uint8), make_kernel(3, 3))
        x, y, columns, rows = cv2.boundingRect(keep_mask)
        pixels = np.where(keep_mask, self.pixels, 255).astype(np.uint8)
        return pixels[y : y + max(1, rows), x : x + max(1, columns)]

    def to_page_point(self, column: float, row: float) -> tuple[float, float]:
        return self.box.to_page_point(column - self.box.width / 2, row - self.box.height / 2)


_PADDED_HEIGHT_RATIO = 1.5
_INK_THRESHOLD, _FAINT_INK_THRESHOLD = 140, 170
_MIN_RULE_DARKNESS, _DESCENDER_THRESHOLD = 40, 205
_TRUE_BYTES = re.compile(b"\x01+")


def crop_line_image(grayscale: Pixels, line_box: LineBox) -> LineImage:
    columns, rows = (
        max(2, round(line_box.width)),
        max(6, round(line_box.height * _PADDED_HEIGHT_RATIO)),
    )
    line_box = line_box._replace(width=columns, height=rows)
    cos, sin = math.cos(math.radians(line_box.angle)), math.sin(math.radians(line_box.angle))
    x, y = line_box.to_page_point((1 - columns) / 2, (1 - rows) / 2)
    pixels = cv2.warpAffine(
        grayscale,
        np.array([[cos, -sin, x], [sin, cos, y]]),
        (columns, rows),
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderValue=(estimate_background_level(grayscale, line_box),),
    )
    padding_rows = _count_padding_rows(rows)
    pixels = _normalize_contrast(pixels, pixels[padding_rows : rows - padding_rows])
    return _measure_line_image(line_box, *_remove_vertical_rules(pixels))


def remove_ruled_lines(line_image: LineImage) -> LineImage:
    """Return `line_image` without cell borders.

    `crop_line_image` keeps those that end inside it.
    """
    rows, columns = line_image.pixels.shape
    ink = (line_image.pixels < _FAINT_INK_THRESHOLD).view(np.uint8)
    vertical_mask = _find_straight_lines(ink, 1, round(0.95 * rows / _PADDED_HEIGHT_RATIO))
    horizontal_mask = _find_straight_lines(ink, min(round(0.95 * columns), 3 * rows), 1)
    pixels = np.where(vertical_mask | horizontal_mask, 255, line_image.pixels).astype(np.uint8)
    return _measure_line_image(
        line_image.box, pixels, line_image.rule_columns | vertical_mask.any(axis=0)
    )


def _find_straight_lines(ink: Pixels, columns: int, rows: int) -> Pixels:
    eroded_mask = cv2.erode(ink, make_kernel(columns | 1, rows | 1), borderValue=(0,))
    return cv2.dilate(eroded_mask, make_kernel((columns | 1) + 2, (rows | 1) + 2))


def _measure_line_image(line_box: LineBox, pixels: Pixels, rule_columns: Pixels) -> LineImage:
    ink = pixels < _INK_THRESHOLD
    stroke_counts = np.count_nonzero(ink[:, 1:] & ~ink[:, :-1], axis=1)
    top, bottom = _find_text_rows(stroke_counts, _count_padding_rows(len(pixels)))
    ink_columns = np.asarray(ink[top:bottom].any(axis=0))
    return LineImage(
        line_box, pixels, top, bottom, ink_columns, stroke_counts[top:bottom], rule_columns
    )


def _count_padding_rows(rows: int) -> int:
    return round(rows * (1 - 1 / _PADDED_HEIGHT_RATIO) / 2)


def estimate_background_level(grayscale: Pixels, line_box: LineBox) -> int:
    left, top, columns, rows = cv2.boundingRect(line_box.get_corners())
    sample = np.sort(
        grayscale[max(0, top) : top + rows : 3, max(0, left) : left + columns : 11].ravel()
    )
    return int(sample[2 * len(sample) // 3]) if sample.size else 255


def _normalize_contrast(pixels: Pixels, sample: Pixels) -> Pixels:
    cumulative_histogram = np.cumsum(np.bincount(sample.ravel(), minlength=256)) / sample.size
    dark_level, background_level, light_level = np.searchsorted(
        cumulative_histogram, (0.01, 0.5, 0.99)
    ).tolist()
    if light_level - background_level > 1.5 * (background_level - dark_level) + 10:
        dark_level, background_level = 255 - light_level, 255 - background_level
        pixels = 255 - pixels
    else:
        background_level = int(np.searchsorted(cumulative_histogram, 0.7))
    lookup_table = (np.arange(256) - dark_level) * (255 / max(background_level - dark_level, 40))
    lookup_table += 255 - lookup_table[background_level]
    return cv2.LUT(pixels, lookup_table.clip(0, 255).astype(np.uint8))


def _remove_vertical_rules(pixels: Pixels) -> tuple[Pixels, Pixels]:
    """Remove full-height vertical rules, which OCR reads as 1 or l.

    Return `pixels` and their mask.
    """
    darkness = 255 - pixels.max(axis=0)
    rule_columns = darkness > _MIN_RULE_DARKNESS
    for start, end in find_runs(rule_columns):
        # Removing a rule that a letter overlaps would also remove the letter's stem.
        adjacent_ink = (
            pixels[:, [max(0, start - 3), min(end + 2, len(rule_columns) - 1)]] < _INK_THRESHOLD
        )
        if (
            adjacent_ink.mean(axis=0).max() < 0.12
            or darkness[start:end].max() < 255 - _INK_THRESHOLD
        ):
            pixels[:, start:end] += darkness[start:end]
    return pixels, rule_columns


def find_runs(mask: Pixels) -> list[tuple[int, int]]:
    """Return (start, end) for each run of True values in `mask`."""
    # A regular expression is several times faster than NumPy on such short arrays.
    return [match.span() for match in _TRUE_BYTES.finditer(mask.tobytes())]


def _find_text_rows(stroke_counts: Pixels, padding_rows: int) -> tuple[int, int]:
    """Return the text's row range, expanding from the centre while `stroke_counts` are significant.

    A horizontal rule counts as one stroke.
    """
    rows = len(stroke_counts)
    quarter = (rows - 2 * padding_rows) // 4
    center_row = (
        padding_rows
        + quarter
        + int(np.argmax(stroke_counts[padding_rows + quarter : rows - padding_rows - quarter]))
    )
    min_stroke_count = 0.04 * stroke_counts[center_row]

    def measure_extent(outward_counts: Pixels) -> int:
        (empty_rows,) = np.nonzero(outward_counts <= min_stroke_count)
        if empty_rows.size:
            return int(empty_rows[0])
        # The line touches an adjacent one, so end it at the row with the fewest strokes.
        return int(np.argmin(outward_counts[: max(1, len(outward_counts) - padding_rows + 1)]))

    top, bottom = (
        center_row + 1 - measure_extent(stroke_counts[center_row::-1]),
        center_row + measure_extent(stroke_counts[center_row:]),
    )
    if bottom - top < 0.35 * (rows - 2 * padding_rows):
        return padding_rows + quarter // 2, rows - padding_rows - quarter // 2
    return top, bottom
