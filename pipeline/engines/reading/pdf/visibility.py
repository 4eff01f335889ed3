"""Find invisible text by rendering its region with and without it.

Bitmaps are compared as bytes, because born-digital pages load no image library.
"""

import ctypes
import math
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from operator import sub

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from pipeline.engines.reading.pdf.content import (
    PageContent,
    PageObject,
    get_paint,
    isolate_text,
    set_active,
)
from pipeline.engines.reading.pdf.geometry import Edges, has_overlap, merge_edges, transform_edges
from pipeline.engines.reading.pdf.text_layer import extract_text
from pipeline.engines.reading.pdf.text_styles import TextStyles

_RENDER_SCALE, _MAX_RENDER_PIXELS = 2.0, 2_100_000
# The smallest change in a colour channel, out of 255, that a reader notices.
_MIN_VISIBLE_DIFFERENCE = 16
# Glyphs painted over their own outlines differ by less than this, because of antialiasing.
_MAX_OUTLINE_DIFFERENCE = 225
_CHANNEL_COUNT = 3
# Up to this many objects are rendered one at a time, which is faster than rendering the page.
_MAX_SINGLE_RENDER_COUNT = 12
_MAX_BATCH_COUNT = 6
_BAND_HEIGHT = 16


@dataclass
class InvisibleText:
    objects: list[PageObject] = field(default_factory=list)
    # Objects of which only some characters are invisible, and the boxes of those characters.
    partial_objects: list[PageObject] = field(default_factory=list)
    character_edges: set[Edges] = field(default_factory=set)


class _RenderDifference:
    """The region of `texts`, rendered with and without them."""

    def __init__(self, page: pdfium.PdfPage, texts: list[PageObject]) -> None:
        self._bounds, self._rotation = page.get_bbox(), page.get_rotation()
        page_width, page_height = page.get_size()
        left, top, right, bottom = transform_edges(
            merge_edges(text.edges for text in texts), self._bounds, self._rotation
        )
        self._left, self._top = max(0, left - 1), max(0, top - 1)
        width = max(1, min(page_width, right + 1) - self._left)
        height = max(1, min(page_height, bottom + 1) - self._top)
        self._scale = min(_RENDER_SCALE, math.sqrt(_MAX_RENDER_PIXELS / (width * height)))
        self._width, self._height = math.ceil(width * self._scale), math.ceil(height * self._scale)
        self._with_text = self._render_region(page)
        set_active(texts, False)
        self._without_text = self._render_region(page)
        set_active(texts, True)

    def _render_region(self, page: pdfium.PdfPage) -> bytes:
        bitmap = pdfium.PdfBitmap.new_native(self._width, self._height, raw.FPDFBitmap_BGR)
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, self._width, self._height)
        scale = self._scale
        matrix = raw.FS_MATRIX(scale, 0, 0, scale, -self._left * scale, -self._top * scale)
        clip = raw.FS_RECTF(0, 0, self._width, self._height)
        raw.FPDF_RenderPageBitmapWithMatrix(bitmap, page, matrix, clip, 0)
        pixels = bytes(bitmap.buffer)
        bitmap.close()
        return pixels

    def is_visible(
        self, edges: Edges, margin_ratio: float = 0.0, threshold: int = _MIN_VISIBLE_DIFFERENCE
    ) -> bool:
        """Return whether the text changes a pixel by more than `threshold` in `edges`, less
        `margin_ratio` on each side.
        """
        left, top, right, bottom = transform_edges(edges, self._bounds, self._rotation)
        columns = self._get_pixel_range(left - self._left, right - left, margin_ratio, self._width)
        rows = self._get_pixel_range(top - self._top, bottom - top, margin_ratio, self._height)
        for row in rows:
            start = (row * self._width + columns.start) * _CHANNEL_COUNT
            end = start + len(columns) * _CHANNEL_COUNT
            first, second = self._with_text[start:end], self._without_text[start:end]
            if first != second and max(map(abs, map(sub, first, second, strict=True))) > threshold:
                return True
        return False

    def _get_pixel_range(
        self, start: float, length: float, margin_ratio: float, size: int
    ) -> range:
        first = math.floor((start + margin_ratio * length) * self._scale)
        last = math.ceil((start + (1 - margin_ratio) * length) * self._scale)
        return range(max(0, first), min(size, last))


def deactivate_invisible_text(
    page: pdfium.PdfPage, content: PageContent, styles: TextStyles
) -> InvisibleText:
    """Find the text of `page` that changes no pixel, and deactivate wholly invisible objects."""
    outlined_orders = _find_outlined_text(page, styles)
    suspects = [text for text in styles.suspects if text.order not in outlined_orders]
    groups_by_sample = {members[0].order: members for members in styles.groups.values()}
    for batch in _split_into_batches([members[0] for members in groups_by_sample.values()]):
        difference = _RenderDifference(page, batch)
        for sample in batch:
            if not difference.is_visible(sample.edges):
                suspects += groups_by_sample[sample.order]
    invisible_text = InvisibleText()
    remaining_texts: dict[int, tuple[PageObject, _RenderDifference]] = {}
    for batch in _split_into_batches(suspects):
        difference = _RenderDifference(page, batch)
        for text in batch:
            if difference.is_visible(text.edges):
                remaining_texts[ctypes.addressof(text.handle.contents)] = text, difference
            else:
                # At once, so that an identical copy in a later batch is found to be visible.
                set_active([text], False)
                invisible_text.objects.append(text)
    if remaining_texts:
        with isolate_text(content, [text for text, _ in remaining_texts.values()]):
            _find_invisible_characters(page, remaining_texts, invisible_text)
        set_active(invisible_text.objects, False)
    return invisible_text


def _find_outlined_text(page: pdfium.PdfPage, styles: TextStyles) -> set[int]:
    """Return the drawing orders of the unpainted texts whose glyphs are shown by paths.

    Painting such text in the colour of the paths changes little, if the paths are visible.
    """
    texts = [text for text in styles.suspects if text.order in styles.outlines]
    outlined_orders = set()
    for batch in _split_into_batches(texts):
        outlines = [styles.outlines[text.order] for text in batch]
        outline_difference = _RenderDifference(page, outlines)
        for text, outline in zip(batch, outlines, strict=True):
            level = round(255 * get_paint(outline.handle)[0])
            raw.FPDFTextObj_SetTextRenderMode(text.handle, raw.FPDF_TEXTRENDERMODE_FILL)
            raw.FPDFPageObj_SetFillColor(text.handle, level, level, level, 255)
        difference = _RenderDifference(page, batch)
        for text in batch:
            raw.FPDFTextObj_SetTextRenderMode(text.handle, raw.FPDF_TEXTRENDERMODE_INVISIBLE)
            if outline_difference.is_visible(text.edges) and not difference.is_visible(
                text.edges, threshold=_MAX_OUTLINE_DIFFERENCE
            ):
                outlined_orders.add(text.order)
    return outlined_orders


def _find_invisible_characters(
    page: pdfium.PdfPage,
    texts_by_address: dict[int, tuple[PageObject, _RenderDifference]],
    invisible_text: InvisibleText,
) -> None:
    invisible_characters: dict[int, tuple[PageObject, Edges]] = {}
    with closing(page.get_textpage()) as text_page:
        characters = extract_text(text_page)
        for index, character in enumerate(characters):
            handle = raw.FPDFText_GetTextObject(text_page, index)
            if character.isspace() or not handle:
                continue
            if not (entry := texts_by_address.get(ctypes.addressof(handle.contents))):
                continue
            (text, difference), edges = entry, text_page.get_charbox(index)
            # A letter is unreadable if only its tip shows. Punctuation may have an empty centre.
            if not difference.is_visible(edges, 0.15 if character.isalnum() else 0.0):
                invisible_characters[index] = text, edges
    partial_objects = {}
    for index, (text, edges) in invisible_characters.items():
        # A reader infers one obscured letter inside a word.
        is_isolated = not (index - 1 in invisible_characters or index + 1 in invisible_characters)
        if not (is_isolated and index and characters[index - 1 : index + 2].isalpha()):
            invisible_text.character_edges.add(edges)
            partial_objects[text.order] = text
    invisible_text.partial_objects += partial_objects.values()


def _split_into_batches(texts: list[PageObject]) -> list[list[PageObject]]:
    """Group `texts` so that those in one batch do not overlap, and each pixel change has one
    cause.
    """
    if len(texts) <= _MAX_SINGLE_RENDER_COUNT:
        return [[text] for text in texts]
    batches: list[list[PageObject]] = [[] for _ in range(_MAX_BATCH_COUNT)]
    neighbors_by_band: dict[int, list[tuple[Edges, int]]] = defaultdict(list)
    for text in texts:
        left, bottom, right, top = text.edges
        core = left + 1, bottom + 1, right - 1, top - 1
        band = int((bottom + top) / 2 // _BAND_HEIGHT)
        used_indices = {
            index
            for nearby_band in (band - 1, band, band + 1)
            for edges, index in neighbors_by_band[nearby_band][-200:]
            if has_overlap(edges, core)
        }
        index = min(set(range(_MAX_BATCH_COUNT)) - used_indices, default=_MAX_BATCH_COUNT - 1)
        batches[index].append(text)
        neighbors_by_band[band].append((core, index))
    return [batch for batch in batches if batch]
