"""OCR of one image: detect lines, correct the orientation, and recognize the text."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from pipeline.engines.reading.images import Pixels, get_deskew_matrix, rotate_image
from pipeline.engines.reading.ocr.binarization import InkMap
from pipeline.engines.reading.ocr.component_detection import ComponentAnalysis, analyze_components
from pipeline.engines.reading.ocr.detection import detect_lines
from pipeline.engines.reading.ocr.first_pass import read_printed_lines
from pipeline.engines.reading.ocr.line_images import LineBox, estimate_background_level
from pipeline.engines.reading.ocr.line_reader import (
    RecognizedLine,
    read_lines,
    retry_low_confidence_phrases,
)
from pipeline.engines.reading.ocr.orientation import is_sideways, is_upside_down
from pipeline.engines.reading.ocr.recognition import (
    ACCURATE_OPTIONS,
    MEDIUM_OPTIONS,
    RETRY_OPTIONS_BY_HEIGHT,
    SMALL_OPTIONS,
)
from pipeline.engines.reading.ocr.recognizer_input import RecognitionOptions
from pipeline.engines.reading.ocr.unsupported_scripts import read_unsupported_scripts
from pipeline.engines.reading.reading_order import PositionedWord, join_words

# Minimum fraction of glyphs in regular lines for a page to count as clean print.
# It is higher for a sparse page, such as a card, where every glyph matters.
_MIN_DENSE_REGULARITY, _MIN_SPARSE_REGULARITY = 0.85, 0.94
_MIN_DENSE_GLYPH_COUNT, _MIN_SPARSE_GLYPH_COUNT = 250, 100
_MIN_UNROTATED_REGULARITY = 0.7
_MAX_FRAGMENT_LENGTH = 3
# The detector is most accurate at this glyph height. Its cost grows with the pixel count.
_DETECTION_GLYPH_HEIGHT = 8
_DETECTION_PIXEL_RANGE = (450_000, 1_400_000)
# In degrees, relative to the page's lines. On a sparse card, slanted text may be a value.
_STAMP_SLANT_RANGE = (12, 75)
_MIN_STAMPED_PAGE_LINE_COUNT, _MIN_LEVEL_LINE_COUNT = 15, 8


@dataclass(frozen=True)
class OcrResult:
    """OCR output, in pixel coordinates of the rotated and deskewed image."""

    words: list[PositionedWord]
    unread: list[PositionedWord]
    rotation: int
    skew: float
    # Slanted phrases, which are not in `words`.
    stamps: list[PositionedWord] = field(default_factory=list)


@dataclass(frozen=True)
class _PageLayout:
    """An image at one rotation, and the text lines detected on it."""

    grayscale: Pixels
    rotation: int
    components: ComponentAnalysis
    line_boxes: list[LineBox]
    slope: float

    @property
    def recognition_options(self) -> RecognitionOptions:
        is_dense = self.components.glyph_count > _MIN_DENSE_GLYPH_COUNT
        return SMALL_OPTIONS if is_dense and _is_clean_print(self.components) else MEDIUM_OPTIONS


def read_image(grayscale: Pixels, ink: InkMap) -> OcrResult:
    layout = _detect_upright_layout(grayscale, ink)
    lines = read_printed_lines(layout.grayscale, layout.line_boxes, layout.recognition_options)
    if _is_clean_print(layout.components):
        lines = _read_remaining_ink(layout, lines)
    retry_low_confidence_phrases(
        lines, RETRY_OPTIONS_BY_HEIGHT[layout.recognition_options.input_height]
    )
    lines, unread_boxes = read_unsupported_scripts(layout.grayscale, lines)
    skew = -round(layout.slope, 2) if abs(layout.slope) > 0.07 else 0.0
    matrix = get_deskew_matrix(layout.grayscale, skew)
    stamp_lines = _select_stamp_lines(lines, layout.slope)
    words = [
        transform_word(word, matrix)
        for line in lines
        if line not in stamp_lines
        for word in line.get_words()
    ]
    return OcrResult(
        words,
        [transform_word(_make_empty_word(line_box), matrix) for line_box in unread_boxes],
        layout.rotation,
        skew,
        [transform_word(join_words(line.get_words()), matrix) for line in stamp_lines],
    )


def _select_stamp_lines(lines: list[RecognizedLine], slope: float) -> list[RecognizedLine]:
    min_slant, max_slant = _STAMP_SLANT_RANGE
    slanted_lines = [
        line
        for line in lines
        if line.tokens
        and min_slant < abs(line.box.angle - slope) < max_slant
        and line.box.width > 2 * line.box.height
    ]
    return slanted_lines if len(lines) - len(slanted_lines) >= _MIN_STAMPED_PAGE_LINE_COUNT else []


def read_region(grayscale: Pixels, target_box: LineBox, glyph_size: float) -> list[PositionedWord]:
    """Read the lines of `target_box` in the small, upright image `grayscale` at full quality."""
    scale = min(
        1.6 * _DETECTION_GLYPH_HEIGHT / glyph_size,
        math.sqrt(_DETECTION_PIXEL_RANGE[1] / grayscale.size),
        2,
    )
    line_boxes = [
        line_box
        for line_box in _align_short_lines(detect_lines(grayscale, scale), 0)
        if abs(line_box.y - target_box.y) <= target_box.height / 2
    ]
    lines = read_lines(grayscale, line_boxes, ACCURATE_OPTIONS)
    # The detector misses isolated symbols, such as a dash or a ditto mark.
    if not lines and target_box.height < 5 * glyph_size:
        lines = [
            line
            for line in read_lines(grayscale, [target_box], ACCURATE_OPTIONS)
            if line.image.ink_columns.any()
        ]
    return [
        word for line in read_unsupported_scripts(grayscale, lines)[0] for word in line.get_words()
    ]


def _is_clean_print(components: ComponentAnalysis) -> bool:
    """Return whether `components` are regular enough to find most lines without the detector."""
    if components.glyph_count > _MIN_DENSE_GLYPH_COUNT:
        return components.regularity >= _MIN_DENSE_REGULARITY
    return (
        components.glyph_count > _MIN_SPARSE_GLYPH_COUNT
        and components.regularity >= _MIN_SPARSE_REGULARITY
    )


def _detect_upright_layout(grayscale: Pixels, ink: InkMap) -> _PageLayout:
    def analyze_rotation(rotation: int) -> ComponentAnalysis:
        return analyze_components(ink, rotation, len(grayscale) / len(ink.background))

    unrotated_components = analyze_rotation(0)
    if (
        unrotated_components.regularity < _MIN_UNROTATED_REGULARITY
        and (rotated_components := analyze_rotation(90)).regularity
        > unrotated_components.regularity + 0.2
    ):
        layout = _detect_layout(grayscale, 90, rotated_components)
    else:
        layout = _detect_layout(grayscale, 0, unrotated_components)
    if is_sideways(layout.line_boxes):
        layout = _detect_layout(
            grayscale, 90 - layout.rotation, analyze_rotation(90 - layout.rotation)
        )
    if is_upside_down(layout.grayscale, layout.line_boxes, layout.recognition_options):
        layout = _detect_layout(
            grayscale, layout.rotation + 180, analyze_rotation(layout.rotation + 180)
        )
    return layout


def _detect_layout(grayscale: Pixels, rotation: int, components: ComponentAnalysis) -> _PageLayout:
    grayscale = rotate_image(grayscale, rotation)
    if _is_clean_print(components):
        return _PageLayout(grayscale, rotation, components, components.line_boxes, components.slope)
    line_boxes = detect_lines(grayscale, _compute_detection_scale(grayscale, components))
    slope = _compute_median_slope(line_boxes)
    if abs(slope - components.slope) < 0.5:
        slope = components.slope
    return _PageLayout(
        grayscale, rotation, components, _align_short_lines(line_boxes, slope), slope
    )


def _compute_detection_scale(grayscale: Pixels, components: ComponentAnalysis) -> float:
    min_scale, max_scale = (
        math.sqrt(pixel_count / grayscale.size) for pixel_count in _DETECTION_PIXEL_RANGE
    )
    target_scale = _DETECTION_GLYPH_HEIGHT / (components.glyph_size or _DETECTION_GLYPH_HEIGHT)
    return min(max(target_scale, min(min_scale, 3 * target_scale)), max_scale, 1.5)


def _compute_median_slope(line_boxes: list[LineBox]) -> float:
    long_lines = sorted(
        (line_box.angle, line_box.width)
        for line_box in line_boxes
        if line_box.width > 3 * line_box.height
    )
    if not long_lines:
        return 0.0
    # A tiled watermark can outweigh the text.
    level_lines = [line for line in long_lines if abs(line[0]) < _STAMP_SLANT_RANGE[0] / 2]
    if len(level_lines) >= _MIN_LEVEL_LINE_COUNT:
        long_lines = [line for line in long_lines if abs(line[0]) < _STAMP_SLANT_RANGE[0]]
    weights = np.cumsum([width**2 for _, width in long_lines])
    return long_lines[int(np.searchsorted(weights, weights[-1] / 2))][0]


def _align_short_lines(line_boxes: list[LineBox], slope: float) -> list[LineBox]:
    """Set the angle of short `line_boxes` to `slope`, because their measured angle is mostly
    noise.
    """
    return [
        line_box._replace(angle=slope)
        if (line_box.width < 5 * line_box.height and abs(line_box.angle - slope) < 6)
        or line_box.width < 2 * line_box.height
        else line_box
        for line_box in line_boxes
    ]


def _read_remaining_ink(layout: _PageLayout, lines: list[RecognizedLine]) -> list[RecognizedLine]:
    """Run the detector on the ink that `lines` did not recognize well, and return all lines."""
    rejected_lines = [
        line
        for line in lines
        if line.confidence < 0.6 or line.has_unsupported_script or _is_cjk(line)
    ]
    accepted_lines = [line for line in lines if line not in rejected_lines]
    remaining_boxes = layout.components.remaining_boxes + [line.box for line in rejected_lines]
    remaining_boxes = [
        line_box
        for line_box in remaining_boxes
        if line_box.width > 0.8 * layout.components.glyph_size
    ]
    if not remaining_boxes:
        return accepted_lines
    fragments = [line for line in accepted_lines if _is_fragment(line, remaining_boxes)]
    accepted_lines = [line for line in accepted_lines if line not in fragments]
    remaining_boxes += [line.box for line in fragments]
    masked_image = layout.grayscale.copy()
    for line in accepted_lines:
        core = line.box._replace(height=0.8 * line.box.height).get_corners().astype(np.int32)
        cv2.fillConvexPoly(
            masked_image, core, (estimate_background_level(layout.grayscale, line.box),)
        )
    detected_boxes = detect_lines(
        masked_image, _compute_detection_scale(masked_image, layout.components), remaining_boxes
    )
    detected_boxes = [
        line_box
        for line_box in detected_boxes
        if not any(line.box.has_center_of(line_box) for line in accepted_lines)
    ]
    # Keep the first result for lines that the detector misses, unless they are isolated specks.
    undetected_lines = [
        line
        for line in rejected_lines + fragments
        if (
            line in fragments
            or line.has_unsupported_script
            or len(line.tokens) > 1
            or line.box.width > 3 * line.box.height
        )
        and not any(
            line_box.has_center_of(line.box) or line.box.has_center_of(line_box)
            for line_box in detected_boxes
        )
    ]
    retried_lines = read_printed_lines(
        masked_image, _align_short_lines(detected_boxes, layout.slope), MEDIUM_OPTIONS
    )
    return accepted_lines + retried_lines + undetected_lines


def _is_fragment(line: RecognizedLine, remaining_boxes: list[LineBox]) -> bool:
    """Return whether `line` is short and touches a box of similar height in `remaining_boxes`.

    It may be a comma or a few digits of a longer word, which masking it would corrupt.
    """
    return sum(len(token.text) for token in line.tokens) <= _MAX_FRAGMENT_LENGTH and any(
        line_box.height < 4 * line.box.height
        and abs(line_box.x - line.box.x) < (line_box.width + line.box.width) / 2
        and abs(line_box.y - line.box.y) < max(line_box.height, line.box.height) / 2
        for line_box in remaining_boxes
    )


def _is_cjk(line: RecognizedLine) -> bool:
    """Return whether `line` has CJK characters, which need more than 24 rows."""
    return any(max(token.text) >= "\N{CJK RADICAL REPEAT}" for token in line.tokens)


def _make_empty_word(line_box: LineBox) -> PositionedWord:
    x, y, width, height, _ = line_box
    return PositionedWord("", x - width / 2, y - height / 2, x + width / 2, y + height / 2, 0.0)


def transform_word(word: PositionedWord, matrix: Pixels) -> PositionedWord:
    x, y = (word.left + word.right) / 2, (word.top + word.bottom) / 2
    dx, dy = (matrix @ (x, y, 1) - (x, y)).tolist()
    return word.translate_by(dx, dy)
