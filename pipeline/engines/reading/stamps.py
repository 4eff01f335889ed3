"""OCR of stamps and watermarks, whose lettering is too large for the OCR of a page."""

import math

import cv2
import numpy as np

from pipeline.engines.reading.images import Pixels, deskew_image, resize_image, rotate_image
from pipeline.engines.reading.ocr.binarization import make_kernel
from pipeline.engines.reading.ocr.detection import detect_lines
from pipeline.engines.reading.ocr.engine import OcrResult
from pipeline.engines.reading.ocr.line_reader import read_lines
from pipeline.engines.reading.ocr.recognition import MEDIUM_OPTIONS
from pipeline.engines.reading.reading_order import PositionedWord

# Stamp lettering is large, so a small image is enough and keeps OCR fast.
_OCR_WIDTH = 320
_MIN_CONFIDENCE = 0.7
# Watermarks are searched for at this size, at which a closing removes ordinary print.
_SEARCH_PIXEL_COUNT = 220_000
_GLYPH_SIDE_RANGE = (18, 130)
# "VOID" has three letters that are not narrow.
_MIN_GLYPH_COUNT = 3
_MIN_WATERMARK_CONTRAST = 14
_MIN_TILE_COUNT = 5
# In gray levels, relative to the text.
_MIN_TILE_PALENESS = 80


def read_large_lettering(grayscale: Pixels, rotation: int, skew: float) -> list[PositionedWord]:
    """Return the phrases in very large letters in the body of the scanned page `grayscale`."""
    scale = math.sqrt(_SEARCH_PIXEL_COUNT / grayscale.size)
    image = resize_image(grayscale, grayscale.shape[1] * scale, grayscale.shape[0] * scale)
    image = deskew_image(rotate_image(image, rotation), skew)
    strokes = cv2.morphologyEx(image, cv2.MORPH_CLOSE, make_kernel(3, 3))
    contrast = cv2.morphologyEx(strokes, cv2.MORPH_BLACKHAT, make_kernel(21, 21))
    mask = cv2.morphologyEx(
        (contrast > _MIN_WATERMARK_CONTRAST).view(np.uint8), cv2.MORPH_OPEN, make_kernel(3, 3)
    )
    min_side, max_side = _GLYPH_SIDE_RANGE
    glyphs = [
        (left, top, left + width, top + height)
        for left, top, width, height, area in cv2.connectedComponentsWithStats(mask)[2][1:].tolist()
        if min_side < height < max_side
        and 0.4 * height < width < 2 * height
        and 0.2 < area / (width * height) < 0.8
        and 0.15 < (top + height / 2) / len(mask) < 0.85
    ]
    if len(glyphs) < _MIN_GLYPH_COUNT:
        return []
    lefts, tops, rights, bottoms = zip(*glyphs, strict=True)
    left, top = max(0, min(lefts) - 2 * min_side), max(0, min(tops) - 2 * min_side)
    right, bottom = max(rights) + 2 * min_side, max(bottoms) + 2 * min_side
    region = contrast[top:bottom, left:right]
    # Clipping at the watermark's own contrast keeps remnants of black print from dominating.
    level = np.percentile(region[mask[top:bottom, left:right] > 0], 70)
    lettering = 255 - cv2.convertScaleAbs(region, alpha=255 / level)
    edges = (left / scale, top / scale, right / scale, bottom / scale)
    return [PositionedWord(text, *edges, confidence) for text, confidence in read_stamp(lettering)]


def erase_tiled_watermark(grayscale: Pixels, ocr_result: OcrResult) -> Pixels | None:
    """Return `grayscale` without a tiled watermark that is paler than its text, if it has one."""
    if len(ocr_result.stamps) < _MIN_TILE_COUNT or not ocr_result.words:
        return None
    pixels = deskew_image(rotate_image(grayscale, ocr_result.rotation), ocr_result.skew)
    tile_level, text_level = (
        np.median([_get_ink_level(pixels, word) for word in words])
        for words in (ocr_result.stamps, ocr_result.words)
    )
    if tile_level < text_level + _MIN_TILE_PALENESS:
        return None
    return cv2.convertScaleAbs(grayscale, alpha=255 / tile_level)


def _get_ink_level(pixels: Pixels, word: PositionedWord) -> int:
    left, top, right, bottom = (max(0, round(edge)) for edge in word[1:5])
    return int(pixels[top:bottom, left:right].min(initial=255))


def read_stamp(grayscale: Pixels) -> list[tuple[str, float]]:
    """Return (text, confidence) for each line of `grayscale`, at any slant."""
    if grayscale.size == 0 or int(grayscale.max()) - int(grayscale.min()) < 16:
        return []
    grayscale = cv2.normalize(grayscale, np.empty_like(grayscale), 0, 255, cv2.NORM_MINMAX)
    if _is_barcode(grayscale):
        return []
    scale = _OCR_WIDTH / max(grayscale.shape)
    image = resize_image(grayscale, grayscale.shape[1] * scale, grayscale.shape[0] * scale)
    image = np.pad(image, 16, constant_values=255)
    line_boxes = sorted(detect_lines(image, 0.6), key=lambda line_box: -line_box.height)[:4]
    return [
        (" ".join(token.text for token in line.tokens), line.confidence)
        for line in read_lines(image, line_boxes, MEDIUM_OPTIONS)
        if line.tokens and line.confidence > _MIN_CONFIDENCE
    ]


def _is_barcode(grayscale: Pixels) -> bool:
    """Return whether `grayscale` is a QR or bar code: half ink, with many edges in every row."""
    ink = grayscale < 128
    _, _, width, height = rectangle = cv2.boundingRect(ink.view(np.uint8))
    ink = ink[rectangle[1] : rectangle[1] + height, rectangle[0] : rectangle[0] + width]
    edge_counts = np.count_nonzero(ink[:, 1:] != ink[:, :-1], axis=1)
    if math.isclose(width, height, rel_tol=0.05):
        return bool(0.35 < ink.mean() < 0.65 and np.percentile(edge_counts, 10) >= 6)
    return bool(np.percentile(edge_counts, 30) >= 40 and np.mean(ink[1:] != ink[:-1]) < 0.03)
