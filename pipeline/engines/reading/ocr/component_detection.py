"""Detect lines of clean print from connected components, at a tenth of the network's cost."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.engines.reading.images import (
    Pixels,
    deskew_image,
    get_deskew_matrix,
    resize_image,
    rotate_image,
)
from pipeline.engines.reading.ocr.binarization import (
    InkMap,
    binarize_strokes,
    compute_faint_threshold,
    find_components,
    make_kernel,
)
from pipeline.engines.reading.ocr.line_images import LineBox

_MIN_GLYPH_HEIGHT, _MAX_GLYPH_HEIGHT = 5, 50
_MIN_RULE_LENGTH = 51
# Approximate maximum gap between glyphs of one line, in glyph heights.
_GLYPH_GAP_RATIO = 0.7
_MAX_SKEW_DEGREES = 12
_MAX_HAIRLINE_GAP = 3


@dataclass(frozen=True)
class ComponentAnalysis:
    line_boxes: list[LineBox]
    # Boxes, in image coordinates, around possible text outside `line_boxes`.
    remaining_boxes: list[LineBox]
    # Fraction of the glyphs that are in regular lines of three or more glyphs.
    regularity: float
    # Clockwise angle of the lines in degrees, and the median glyph height in pixels.
    slope: float
    glyph_size: float
    glyph_count: int


def analyze_components(ink: InkMap, rotation: int, scale: float) -> ComponentAnalysis:
    """Group the connected components of `ink`, rotated by `rotation`, into lines.

    `scale` is image size / ink map size.
    """
    slope = _estimate_slope(rotate_image(ink.contrast, rotation))
    contrast = ink.get_upright_contrast(rotation, -slope)
    mask = binarize_strokes(contrast)
    background = rotate_image(ink.background, rotation)[::4, ::4]
    graphic_mask = _find_graphic_regions(mask, deskew_image(background, -slope))
    rule_mask = _find_ruled_lines(mask)
    components = find_components(cv2.subtract(mask, rule_mask))
    components = components[~_is_rule_end(components, rule_mask)]
    left, top, width, height = components.T
    has_glyph_size = (
        (height >= _MIN_GLYPH_HEIGHT) & (height <= _MAX_GLYPH_HEIGHT) & (width < 12 * height)
    )
    is_glyph = has_glyph_size & (
        graphic_mask[(top + height // 2) // 4, (left + width // 2) // 4] == 0
    )
    inverse_matrix = cv2.invertAffineTransform(get_deskew_matrix(mask, -slope))

    def make_line_box(
        left: float, top: float, right: float, bottom: float, margin: float
    ) -> LineBox:
        x, y = (
            inverse_matrix @ ((left + right - 1) / 2, (top + bottom - 1) / 2, 1) + 0.5
        ) * scale - 0.5
        width, height = right - left + 2 * margin, bottom - top + margin
        return LineBox(x, y, width * scale, height * scale, slope)

    glyph_size = float(np.median(height[has_glyph_size])) if has_glyph_size.any() else 0.0
    line_boxes, remaining_boxes, regular_glyph_count = [], [], 0
    clutter_mask = np.zeros(graphic_mask.shape, bool)
    for x, y, columns, rows in components[
        ~is_glyph & (height >= _MIN_GLYPH_HEIGHT) & (width > 3)
    ].tolist():
        remaining_boxes.append(make_line_box(x, y, x + columns, y + rows, margin=4))
        if max(columns, rows) < 8 * _MAX_GLYPH_HEIGHT:
            clutter_mask[y // 4 : (y + rows) // 4, x // 4 : (x + columns) // 4] = True
    faint_mask = _find_faint_text(contrast, rule_mask)
    for glyphs in _group_glyphs(components[is_glyph], mask.shape):
        x, y = glyphs[:, :2].min(axis=0).tolist()
        right, bottom = (glyphs[:, :2] + glyphs[:, 2:]).max(axis=0).tolist()
        if len(glyphs) == 1 and bottom - y <= 0.7 * glyph_size:
            x, y, right, bottom = _merge_glyph_fragments(
                glyphs[0], components[height < 0.45 * glyph_size]
            )
            glyphs = np.array([[x, y, right - x, bottom - y]])
        line_height, heights = bottom - y, sorted(glyphs[:, 3].tolist())
        is_uniform = (
            line_height <= 1.5 * heights[-1] and line_height <= 2.2 * heights[len(heights) // 2]
        )
        is_outlier = len(glyphs) <= 2 and not 0.7 * glyph_size < line_height < 1.9 * glyph_size
        neighborhood = np.s_[
            y // 4 + 1 : bottom // 4, max(0, x - line_height) // 4 : (right + line_height) // 4
        ]
        if is_uniform and not is_outlier and not clutter_mask[neighborhood].any():
            line_boxes.append(make_line_box(x, y, right, bottom, margin=0.45 * line_height))
            faint_mask[
                max(0, y - 3) // 2 : bottom // 2 + 3,
                max(0, x - line_height) // 2 : (right + line_height) // 2,
            ] = 0
            regular_glyph_count += len(glyphs) * (len(glyphs) > 2)
        elif line_height > 0.7 * glyph_size or len(glyphs) > 2:
            remaining_boxes.append(make_line_box(x, y, right, bottom, margin=4))
    for x, y, columns, rows in (2 * find_components(faint_mask)).tolist():
        if 0.6 * glyph_size < rows < _MAX_GLYPH_HEIGHT and columns > max(1.4 * glyph_size, rows):
            remaining_boxes.append(make_line_box(x, y, x + columns, y + rows, margin=4))
    glyph_count = int(is_glyph.sum())
    return ComponentAnalysis(
        _drop_nested_boxes(line_boxes),
        remaining_boxes,
        regular_glyph_count / max(1, glyph_count),
        slope,
        glyph_size * scale,
        glyph_count,
    )


def _drop_nested_boxes(line_boxes: list[LineBox]) -> list[LineBox]:
    """Drop boxes inside a wider one: broken glyphs form them, and they would be read twice."""
    if not line_boxes:
        return []
    x, y = np.array([line_boxes[0].to_local_offset(box.x, box.y) for box in line_boxes]).T
    widths, heights = np.array([(box.width, box.height) for box in line_boxes]).T
    return [
        line_box
        for line_box, box_x, box_y in zip(line_boxes, x, y, strict=True)
        if not np.any(
            (widths > line_box.width)
            & (2 * abs(x - box_x) < widths - line_box.width + 0.5 * heights)
            & (2 * abs(y - box_y) < heights - 0.6 * line_box.height)
        )
    ]


def _merge_glyph_fragments(glyph: Pixels, fragments: Pixels) -> list[int]:
    """Return the bounding box of `glyph` and adjacent `fragments`.

    A serif 2 breaks at its hairline.
    """
    min_corners, max_corners = fragments[:, :2], fragments[:, :2] + fragments[:, 2:]
    start, end = glyph[:2], glyph[:2] + glyph[2:]
    is_adjacent = (
        (min_corners < end + _MAX_HAIRLINE_GAP) & (max_corners > start - _MAX_HAIRLINE_GAP)
    ).all(axis=1)
    corners = np.vstack([start, end, min_corners[is_adjacent], max_corners[is_adjacent]])
    return [*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()]


def _estimate_slope(contrast: Pixels) -> float:
    """Return the angle in degrees that maximizes the row projection profile of `contrast`."""
    points = cv2.findNonZero((contrast[:, ::4] > 60).view(np.uint8))
    if points is None:
        return 0.0
    x, y = points.reshape(-1, 2)[:: len(points) // 12_000 + 1].T.astype(np.float32)
    x *= 4
    y += contrast.shape[1]

    def score_angle(angle: float) -> float:
        row_histogram = np.bincount(
            (y - x * np.float32(np.tan(np.radians(angle))) + 0.5).astype(np.int32)
        )
        return float(row_histogram @ row_histogram)

    best_angle = 0.0
    for radius, step in ((_MAX_SKEW_DEGREES, 0.75), (0.6, 0.15), (0.1, 0.05)):
        offsets = sorted(np.arange(-radius, radius + step / 2, step).tolist(), key=abs)
        best_angle = max((best_angle + offset for offset in offsets), key=score_angle)
    return round(best_angle, 2) if abs(best_angle) > 0.07 else 0.0


def _find_graphic_regions(mask: Pixels, background: Pixels) -> Pixels:
    """Return a quarter-size mask of dark bars, logos and barcodes, where ink may not be text."""
    density = cv2.blur(cv2.resize(mask * 255, background.shape[::-1]), (11, 4))
    dark_mask = background < 0.72 * np.median(background[::4, ::4])
    return cv2.dilate(((density > 165) | dark_mask).view(np.uint8), make_kernel(9, 5))


def _find_ruled_lines(mask: Pixels) -> Pixels:
    """Return a mask of the long, thin, straight lines in `mask`, including their ragged edges."""
    horizontal_mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, make_kernel(_MIN_RULE_LENGTH, 1))
    vertical_mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, make_kernel(1, _MIN_RULE_LENGTH))
    thick_mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, make_kernel(7, 7))
    return cv2.dilate(
        cv2.subtract(cv2.max(horizontal_mask, vertical_mask), thick_mask), make_kernel(3, 3)
    )


def _find_faint_text(contrast: Pixels, rule_mask: Pixels) -> Pixels:
    """Return a half-size mask of word-shaped ink, including faint or broken glyphs."""
    ink_mask = (
        resize_image(contrast, contrast.shape[1] / 2, len(contrast) / 2)
        > compute_faint_threshold(contrast)
    ).view(np.uint8)
    ink_mask[cv2.dilate(cv2.resize(rule_mask, ink_mask.shape[::-1]), make_kernel(3, 3)) > 0] = 0
    closed_mask = cv2.morphologyEx(ink_mask, cv2.MORPH_CLOSE, make_kernel(3, 1))
    return cv2.morphologyEx(closed_mask, cv2.MORPH_OPEN, make_kernel(3, 3))


def _is_rule_end(components: Pixels, rule_mask: Pixels) -> Pixels:
    """Flag thin vertical `components` that touch `rule_mask`: cell borders that OCR would read as
    1.
    """
    left, top, width, height = components.T
    rows_above, rows_below = np.maximum(top - 1, 0), np.minimum(top + height, len(rule_mask) - 1)
    rule_contact = (
        rule_mask[rows_above, left + width // 2] | rule_mask[rows_below, left + width // 2]
    )
    return np.asarray((rule_contact > 0) & (width <= 4) & (height > 4 * width))


def _group_glyphs(glyphs: Pixels, shape: tuple[int, ...]) -> list[Pixels]:
    """Group `glyphs` whose centre bands overlap when extended horizontally."""
    if not len(glyphs):
        return []
    left, top, width, height = glyphs.T
    radius = (np.maximum(height, min(np.median(height) * 1.2, 14)) * _GLYPH_GAP_RATIO).astype(int)
    # A quarter of the horizontal resolution is precise enough, and faster.
    canvas = np.zeros((shape[0], shape[1] // 4 + 1), np.uint8)
    bands = np.stack(
        [
            top + height // 3,
            top + height - height // 4,
            np.maximum(left - radius, 0) // 4,
            (left + width + radius) // 4 + 1,
        ]
    )
    for band_top, band_bottom, start, end in bands.T.tolist():
        canvas[band_top:band_bottom, start:end] = 1
    labels = cv2.connectedComponents(canvas, connectivity=4)[1][bands[0], left // 4]
    order = np.argsort(labels, kind="stable")
    return np.split(glyphs[order], np.flatnonzero(np.diff(labels[order])) + 1)
