"""Choose between the text layer and OCR for each PDF page."""

import math
from dataclasses import replace
from pathlib import Path

import pypdfium2 as pdfium

from pipeline.domain.pages import Page, Word
from pipeline.engines.reading.formats import DamagedPageError
from pipeline.engines.reading.marks import normalize_words, select_struck_words, set_page_words
from pipeline.engines.reading.pdf import document
from pipeline.engines.reading.pdf.content import PageContent, collect_page_content, set_active
from pipeline.engines.reading.pdf.geometry import transform_edges
from pipeline.engines.reading.pdf.graphic_text import (
    has_image_over_hidden_text,
    read_graphic_stamps,
)
from pipeline.engines.reading.pdf.text_layer import TextLayer, read_text_layer, rotate_words
from pipeline.engines.reading.pdf.text_quality import is_garbled
from pipeline.engines.reading.pdf.vector_marks import find_vector_marks
from pipeline.engines.reading.pdf.visible_text import VisibleText, read_visible_text
from pipeline.engines.reading.reading_order import PositionedWord, arrange_words

# Images covering more of the page may be a scan whose text layer is only a stamp or form values.
_MIN_SCAN_AREA_RATIO = 0.25
_MAX_SPARSE_WORD_COUNT = 60


def read_pdf_page(path: Path, page_number: int, ocr: bool) -> Page:
    with document.open_page(path, page_number) as page:
        content = collect_page_content(page)
        if not (content.texts or content.graphics or read_text_layer(page).words):
            return _read_empty_page(path, page, page_number)
        # A scanner's OCR layer has no confidences, so its errors would be treated as exact text.
        if content.images and len(content.hidden_text) > len(content.visible_text):
            return _read_rasterized_page(page, page_number, content, ocr)
        text = read_visible_text(page, content)
        layer = text.layer
        annotations = document.get_stamp_annotations(page_number)
        if not layer.words or is_garbled(layer.words):
            set_active(content.texts, True)
            return _read_rasterized_page(page, page_number, content, ocr)
        if _can_contain_graphic_text(content, len(layer.words)) or has_image_over_hidden_text(
            page, content, text
        ):
            return _read_mixed_page(page, page_number, content, text, ocr)
        set_active(content.texts, True)
        result = _read_digital_page(page, page_number, layer, content)
        stamps = text.stamps + read_graphic_stamps(page, content, annotations, layer.rotation)
        return _add_excluded_text(result, page, text._replace(stamps=stamps), [])


def _read_mixed_page(
    page: pdfium.PdfPage, page_number: int, content: PageContent, text: VisibleText, ocr: bool
) -> Page:
    """Combine the text layer of `page` with OCR of its graphics."""
    layer = text.layer
    segments = find_vector_marks(page, content, layer.rotation).segments
    struck_words = select_struck_words(layer.words, segments)
    kept_layer = replace(layer, words=[word for word in layer.words if word not in struck_words])
    set_active(content.texts, False)
    result = _read_rasterized_page(page, page_number, content, ocr, kept_layer)
    return _add_excluded_text(
        result, page, text, [word for word in layer.words if word in struck_words]
    )


def _read_rasterized_page(
    page: pdfium.PdfPage,
    page_number: int,
    content: PageContent,
    ocr: bool,
    layer: TextLayer | None = None,
) -> Page:
    from pipeline.engines.reading import scanned_pages
    from pipeline.engines.reading.pdf import rasterization

    return scanned_pages.read_scan(
        rasterization.rasterize_page(page, content), page_number, ocr, layer
    )


def _add_excluded_text(
    result: Page, page: pdfium.PdfPage, text: VisibleText, struck_words: list[PositionedWord]
) -> Page:
    """Return `result` with `struck_words`, and with the hidden words and the stamps of `text`."""
    if not (text.hidden_words or text.stamps or struck_words):
        return result
    bounds, rotation = page.get_bbox(), (result.rotation + page.get_rotation()) % 360
    _, _, width, height = transform_edges(bounds, bounds, rotation)

    def arrange_layer_words(words: list[PositionedWord]) -> tuple[Word, ...]:
        layer = replace(text.layer, words=words)
        return arrange_words(
            rotate_words(layer, (result.rotation - layer.rotation) % 360), width, height
        )

    stamps = [
        PositionedWord(
            stamp.text, *transform_edges(stamp.edges, bounds, rotation), stamp.confidence
        )
        for stamp in text.stamps
    ]
    return replace(
        result,
        hidden=arrange_layer_words(text.hidden_words),
        struck=result.struck + arrange_layer_words(struck_words),
        stamps=result.stamps + normalize_words(stamps, width, height),
    )


def _can_contain_graphic_text(content: PageContent, word_count: int) -> bool:
    min_area_ratio = _MIN_SCAN_AREA_RATIO if word_count > 10 else _MIN_SCAN_AREA_RATIO / 5
    return content.image_area_ratio > min_area_ratio or (
        word_count < _MAX_SPARSE_WORD_COUNT and content.has_outlined_text(word_count)
    )


def _read_digital_page(
    page: pdfium.PdfPage, page_number: int, layer: TextLayer, content: PageContent
) -> Page:
    is_separator = len(layer.words) <= _MAX_SPARSE_WORD_COUNT and _has_separator_code(
        page, layer, content
    )
    cropped_words = [word for word in layer.words if word.left < -1 or word.right > layer.width + 1]
    result = Page(
        page_number,
        layer.width,
        layer.height,
        engine="text",
        rotation=layer.rotation,
        separator=is_separator,
        cropped=normalize_words(cropped_words, layer.width, layer.height),
    )
    return set_page_words(result, layer.words, find_vector_marks(page, content, layer.rotation))


def _has_separator_code(page: pdfium.PdfPage, layer: TextLayer, content: PageContent) -> bool:
    """Return whether `page` has a separator barcode.

    The page is rendered only if it could contain bars: as paths, an image or a barcode font.
    """
    has_patch_text = any("PATCH" in word.text.upper() for word in layer.words)
    if not (content.segment_count > 100 or content.images or has_patch_text):
        return False
    from pipeline.engines.reading import separators

    scale = math.sqrt(separators.RENDER_PIXEL_COUNT / (layer.width * layer.height))
    bitmap = page.render(scale=scale, grayscale=True)
    grayscale = memoryview(bitmap.buffer).cast("B").cast("B", (bitmap.height, bitmap.stride))
    return separators.has_separator_code(grayscale)


def _read_empty_page(path: Path, page: pdfium.PdfPage, page_number: int) -> Page:
    """Return a blank page, or raise DamagedPageError if `page` is empty because its content is
    missing.
    """
    from pipeline.engines.reading.pdf.parts import has_missing_content

    if has_missing_content(path, page_number):
        raise DamagedPageError("The page's content is missing from the PDF, or damaged.")
    width, height = page.get_size()
    return Page(page_number, width, height, engine="text", blank=True)
