"""Separate the text layer into visible words, invisible words, and stamps and watermarks."""

from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from pipeline.engines.reading.pdf.content import PageContent, PageObject, isolate_text, set_active
from pipeline.engines.reading.pdf.geometry import Edges, merge_edges
from pipeline.engines.reading.pdf.text_layer import (
    TextLayer,
    extract_text,
    normalize_word,
    read_text_layer,
)
from pipeline.engines.reading.pdf.text_styles import TextStyles, inspect_text_styles
from pipeline.engines.reading.pdf.visibility import deactivate_invisible_text
from pipeline.engines.reading.reading_order import PositionedWord

# Relative to the median word height. Smaller text looks like a speck or a line.
_MIN_LEGIBLE_HEIGHT_RATIO = 0.2
# In points.
_MAX_TINY_HEIGHT = 2.5
_MIN_TILE_COUNT = 6
_OFF_PAGE_DISTANCE = 16384
# Relative to the shorter side of the page.
_MIN_WATERMARK_HEIGHT_RATIO = 0.035


class Stamp(NamedTuple):
    text: str
    # In PDF space.
    edges: Edges
    confidence: float = 1.0


class VisibleText(NamedTuple):
    layer: TextLayer
    hidden_words: list[PositionedWord]
    stamps: list[Stamp]


def read_visible_text(page: pdfium.PdfPage, content: PageContent) -> VisibleText:
    styles = inspect_text_styles(content, page.get_bbox())
    invisible_text = deactivate_invisible_text(page, content, styles)
    invisible_orders = {text.order for text in invisible_text.objects}
    watermarks = [
        text
        for text in _select_watermarks(styles, content, page.get_bbox())
        if text.order not in invisible_orders
    ]
    set_active(watermarks, False)
    hidden_edges = invisible_text.character_edges
    # PDFium skips an object that repeats a recent one in the same position, even an inactive one.
    _translate_objects(invisible_text.objects, _OFF_PAGE_DISTANCE)
    layer = read_text_layer(
        page, (lambda edges: edges not in hidden_edges) if hidden_edges else None
    )
    _translate_objects(invisible_text.objects, -_OFF_PAGE_DISTANCE)
    layer, hidden_words = _remove_tiny_words(layer)
    if invisible_text.objects:
        with isolate_text(content, invisible_text.objects):
            hidden_words += read_text_layer(page, main_layer=layer).words
    if invisible_text.partial_objects:
        with isolate_text(content, invisible_text.partial_objects):
            hidden_words += read_text_layer(page, hidden_edges.__contains__, layer).words
    return VisibleText(layer, hidden_words, _read_stamps(page, content, watermarks))


def _translate_objects(texts: list[PageObject], distance: float) -> None:
    for text in texts:
        raw.FPDFPageObj_Transform(text.handle, 1, 0, 0, 1, 0, distance)


def _remove_tiny_words(layer: TextLayer) -> tuple[TextLayer, list[PositionedWord]]:
    heights = [word.bottom - word.top for word in layer.words]
    if not heights or min(heights) >= _MAX_TINY_HEIGHT:
        return layer, []
    min_size = _MIN_LEGIBLE_HEIGHT_RATIO * median(heights)
    legible_words: list[PositionedWord] = []
    tiny_words: list[PositionedWord] = []
    for word in layer.words:
        is_tiny = word.bottom - word.top < min(min_size, _MAX_TINY_HEIGHT) and (
            word.right - word.left < min_size * len(word.text)
        )
        (tiny_words if is_tiny else legible_words).append(word)
    return replace(layer, words=legible_words), tiny_words


def _select_watermarks(styles: TextStyles, content: PageContent, bounds: Edges) -> list[PageObject]:
    """Return the text that is slanted, or pale and either tiled or large in the page's centre."""
    # If all text is slanted, it is the page's content.
    watermarks = list(styles.slanted) if len(styles.slanted) < len(content.texts) else []
    width, height = bounds[2] - bounds[0], bounds[3] - bounds[1]
    texts_by_size = defaultdict(list)
    for text in styles.pale:
        left, bottom, right, top = text.edges
        is_large = min(right - left, top - bottom) > _MIN_WATERMARK_HEIGHT_RATIO * min(
            width, height
        )
        if is_large and 0.2 < ((bottom + top) / 2 - bounds[1]) / height < 0.7:
            watermarks.append(text)
        elif max(right - left, top - bottom) > 3 * min(right - left, top - bottom):
            texts_by_size[round(right - left, 1), round(top - bottom, 1)].append(text)
    for tiles in texts_by_size.values():
        left, bottom, right, top = merge_edges(tile.edges for tile in tiles)
        if len(tiles) >= _MIN_TILE_COUNT and right - left > width / 2 and top - bottom > height / 2:
            watermarks += tiles
    return watermarks


def _read_stamps(
    page: pdfium.PdfPage, content: PageContent, texts: list[PageObject]
) -> list[Stamp]:
    """Return each distinct phrase of `texts` once, with the bounds of all of them."""
    if not texts:
        return []
    with isolate_text(content, texts), closing(page.get_textpage()) as text_page:
        lines = [line.strip() for line in extract_text(text_page).splitlines() if line.strip()]
    # PDFium may break the line after each glyph of slanted text.
    if lines and median(map(len, lines)) == 1:
        lines = ["".join(lines)]
    edges = merge_edges(text.edges for text in texts)
    return [Stamp(normalize_word(line), edges) for line in dict.fromkeys(lines)]
