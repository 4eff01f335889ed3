"""Build a Page from pixels, and reload the pixels of a page for rendering or an OCR retry."""

import math
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from statistics import median

import numpy as np

from pipeline.domain.pages import Box, Page, Word
from pipeline.engines.reading import separators
from pipeline.engines.reading.formats import Format, detect_format
from pipeline.engines.reading.images import (
    Pixels,
    decode_page,
    deskew_image,
    encode_jpeg,
    get_deskew_matrix,
    rotate_image,
)
from pipeline.engines.reading.marks import normalize_words, set_page_words
from pipeline.engines.reading.ocr.binarization import (
    InkMap,
    compute_ink_map,
    count_components,
    is_blank,
)
from pipeline.engines.reading.ocr.engine import OcrResult, read_image, read_region, transform_word
from pipeline.engines.reading.ocr.line_images import LineBox
from pipeline.engines.reading.pdf import document, rasterization
from pipeline.engines.reading.pdf.content import collect_page_content
from pipeline.engines.reading.pdf.text_layer import TextLayer, rotate_words
from pipeline.engines.reading.reading_order import (
    PositionedWord,
    arrange_words,
    join_words,
    normalize_box,
)
from pipeline.engines.reading.scanned_marks import find_cropped_numbers, find_scanned_marks
from pipeline.engines.reading.stamps import erase_tiled_watermark, read_large_lettering

# Cards and receipt rolls are not searched for watermarks.
_MIN_WATERMARKED_WORD_COUNT = 30
_THUMBNAIL_SIDE, _THUMBNAIL_QUALITY, _REVIEW_QUALITY = 384, 70, 85
# Upper bound on the components from the words and bars of a separator sheet.
_MAX_SEPARATOR_COMPONENTS = 800


def read_scan(
    grayscale: Pixels, page_number: int, ocr: bool, layer: TextLayer | None = None
) -> Page:
    """Build page `page_number` from `grayscale`, recognizing its text if `ocr` is set.

    `layer` is reliable text that is drawn over the image and was excluded from `grayscale`.
    """
    ink = original_ink = compute_ink_map(grayscale)
    ocr_result = OcrResult([], [], 0, 0.0)
    component_count = count_components(ink)
    # Only OCR can distinguish a lone page number from dust.
    if ocr and (component_count or not is_blank(ink)):
        ocr_result = read_image(grayscale, ink)
        # A watermark's characters merge with the words that they touch.
        if (cleaned_pixels := erase_tiled_watermark(grayscale, ocr_result)) is not None:
            ink = compute_ink_map(cleaned_pixels)
            ocr_result = replace(read_image(cleaned_pixels, ink), stamps=ocr_result.stamps)
    has_clear_word = any(word.confidence > 0.9 and word.text.isalnum() for word in ocr_result.words)
    appears_blank = not has_clear_word and is_blank(original_ink)
    if appears_blank:
        ocr_result = OcrResult([], [], 0, 0.0)
    layer_words = layer.words if layer else []
    is_scan = (
        len(ocr_result.words) >= len(layer_words) if ocr else not (appears_blank and layer_words)
    )
    if layer and (ocr or not is_scan):
        ocr_result = _merge_text_layer(ocr_result, layer, grayscale, is_scan)
    width, height = grayscale.shape if ocr_result.rotation % 180 else grayscale.shape[::-1]
    words, rotation, skew = ocr_result.words, ocr_result.rotation, ocr_result.skew
    stamps = ocr_result.stamps
    if ocr and len(words) >= _MIN_WATERMARKED_WORD_COUNT and not stamps and width > 0.6 * height:
        stamps = read_large_lettering(grayscale, rotation, skew)
    page = Page(
        page_number,
        width,
        height,
        engine="ocr" if is_scan else "text",
        rotation=rotation,
        skew=skew,
        blank=appears_blank and not ocr_result.words,
        separator=not appears_blank and _is_separator(ink, component_count, ocr_result),
        unread=tuple(normalize_box(region[1:5], width, height) for region in ocr_result.unread),
        thumbnail=encode_jpeg(grayscale, rotation, skew, _THUMBNAIL_SIDE, _THUMBNAIL_QUALITY),
        stamps=normalize_words(stamps, width, height),
        cropped=normalize_words(
            find_cropped_numbers(grayscale, words, rotation, skew), width, height
        ),
    )
    return set_page_words(page, words, find_scanned_marks(ink, words, rotation, skew, width))


def _is_separator(ink: InkMap, component_count: int, ocr_result: OcrResult) -> bool:
    if (
        len(ocr_result.words) > separators.MAX_WORD_COUNT
        or component_count > _MAX_SEPARATOR_COMPONENTS
    ):
        return False
    return separators.has_separator_code((ink.background - ink.contrast).data)


def _merge_text_layer(
    ocr_result: OcrResult, layer: TextLayer, grayscale: Pixels, is_scan: bool
) -> OcrResult:
    """Merge the words of `layer` into `ocr_result`, in the orientation of the larger set."""
    if not is_scan:
        # On a born-digital page, add only high-confidence words from its graphics.
        is_aligned = ocr_result.rotation == layer.rotation and abs(ocr_result.skew) < 1
        confident_words = [
            word for word in ocr_result.words if word.confidence > 0.9 and len(word.text) > 1
        ]
        ocr_result = OcrResult(
            confident_words if is_aligned else [],
            [],
            layer.rotation,
            ocr_result.skew * is_aligned * bool(confident_words),
            ocr_result.stamps or _get_unaligned_phrases(ocr_result, is_aligned),
        )
    upright_pixels = rotate_image(grayscale, ocr_result.rotation)
    scale = math.sqrt(grayscale.size / (layer.width * layer.height))
    matrix = get_deskew_matrix(upright_pixels, ocr_result.skew)
    layer_words = [
        transform_word(word.scale_by(scale), matrix)
        for word in rotate_words(layer, (ocr_result.rotation - layer.rotation) % 360)
    ]
    return replace(ocr_result, words=ocr_result.words + layer_words)


def _get_unaligned_phrases(ocr_result: OcrResult, is_aligned: bool) -> list[PositionedWord]:
    """Return the words of `ocr_result` as one stamp, unless `is_aligned` is set."""
    if is_aligned or not ocr_result.words:
        return []
    return [join_words(ocr_result.words)]


def render_jpeg(path: Path, page: Page, max_side_pixels: int) -> bytes:
    file_format = detect_format(path)
    if file_format is Format.PDF:
        with document.open_page(path, page.number) as pdf_page:
            pixels = rasterization.render_pixels(
                pdf_page, max_side_pixels / max(pdf_page.get_size()), color=True
            )
    else:
        pixels = decode_page(path, file_format, page.number, color=True)
    return encode_jpeg(pixels, page.rotation, page.skew, max_side_pixels, _REVIEW_QUALITY)


def reread_box(path: Path, page: Page, box: Box) -> list[Word]:
    grayscale = load_unstruck_pixels(path, page)
    height, width = grayscale.shape
    left, top, right, bottom = (
        box.left * width,
        box.top * height,
        box.right * width,
        box.bottom * height,
    )
    glyph_size = max(4.0, 0.55 * _estimate_word_height(page, box) * height)
    # The networks read line ends more accurately with a background margin.
    x, y = max(0, int(left - glyph_size)), max(0, int(top - glyph_size))
    region = grayscale[
        y : max(0, math.ceil(bottom + glyph_size)), x : max(0, math.ceil(right + glyph_size))
    ]
    if min(*region.shape, right - left, bottom - top) < 2:
        return []
    target_box = LineBox(
        (left + right) / 2 - x, (top + bottom) / 2 - y, right - left, bottom - top, 0
    )
    words = [word.translate_by(x, y) for word in read_region(region, target_box, glyph_size)]
    words_in_box = [word for word in words if left <= (word.left + word.right) / 2 <= right]
    excluded_boxes = [word.box for word in page.struck] + [
        checkbox.box for checkbox in page.checkboxes
    ]
    return [
        word
        for word in arrange_words(words_in_box, width, height)
        if not any(excluded_box.has_center_of(word.box) for excluded_box in excluded_boxes)
    ]


def _estimate_word_height(page: Page, box: Box) -> float:
    """Return the median height of the words in `box`, falling back to all words of `page`."""
    overlapping_boxes = [
        word.box
        for word in page.words
        if box.top < (word.box.top + word.box.bottom) / 2 < box.bottom
        and word.box.left < box.right
        and word.box.right > box.left
    ]
    boxes = overlapping_boxes or [word.box for word in page.words] or [box]
    return min(median(word_box.bottom - word_box.top for word_box in boxes), box.bottom - box.top)


def load_unstruck_pixels(path: Path, page: Page) -> Pixels:
    """Return the upright pixels of `page`, with its struck-through words erased."""
    grayscale = load_upright_pixels(path, page.number, page.rotation, page.skew)
    if not page.struck:
        return grayscale
    grayscale = grayscale.copy()
    height, width = grayscale.shape
    for _, (left, top, right, bottom), _, _ in page.struck:
        # A strike extends a little beyond its word.
        margin = 0.25 * (bottom - top) * height
        region = grayscale[
            int(top * height) : math.ceil(bottom * height),
            max(0, int(left * width - margin)) : math.ceil(right * width + margin),
        ]
        if region.size:
            region[:] = np.percentile(region, 80)
    return grayscale


@lru_cache(maxsize=1)
def load_upright_pixels(path: Path, page_number: int, rotation: int, skew: float) -> Pixels:
    return deskew_image(rotate_image(load_pixels(path, page_number), rotation), skew)


def load_pixels(path: Path, page_number: int) -> Pixels:
    file_format = detect_format(path)
    if file_format is not Format.PDF:
        return decode_page(path, file_format, page_number)
    with document.open_page(path, page_number) as page:
        return rasterization.rasterize_page(page, collect_page_content(page))
