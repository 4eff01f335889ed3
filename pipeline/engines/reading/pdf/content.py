"""The text, image and path objects of a PDF page."""

import ctypes
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from pipeline.engines.reading.pdf.geometry import Edges, get_object_edges, get_object_matrix

_RED, _GREEN, _BLUE, _ALPHA = (ctypes.c_uint() for _ in range(4))
_FILL_MODE, _IS_STROKED = ctypes.c_int(), ctypes.c_int()


class PageObject(NamedTuple):
    handle: Any
    object_type: int
    # Index in drawing order.
    order: int
    edges: Edges
    # The form XObject that contains this object, or None at page level.
    form: Form | None

    @property
    def form_matrix(self) -> pdfium.PdfMatrix | None:
        return self.form.matrix if self.form else None


@dataclass(frozen=True, eq=False)
class Form:
    handle: Any
    # Maps the form's space to the page.
    matrix: pdfium.PdfMatrix
    parent: Form | None


class PageImage(NamedTuple):
    object: pdfium.PdfImage
    # Image area / page area.
    area_ratio: float


@dataclass
class PageContent:
    images: list[PageImage] = field(default_factory=list)
    visible_text: list[Any] = field(default_factory=list)
    # Text that is invisible or covered by a scan: the two ways to store an OCR layer.
    hidden_text: list[Any] = field(default_factory=list)
    paths: list[Any] = field(default_factory=list)
    texts: list[PageObject] = field(default_factory=list)
    # Paths, images and shadings.
    graphics: list[PageObject] = field(default_factory=list)

    @property
    def image_area_ratio(self) -> float:
        return sum(image.area_ratio for image in self.images)

    @property
    def segment_count(self) -> int:
        return sum(map(raw.FPDFPath_CountSegments, self.paths))

    def has_outlined_text(self, word_count: int) -> bool:
        """Return whether the paths have enough curves, relative to `word_count`, to be outlined
        text.
        """
        if (segment_count := self.segment_count) < 300 + 100 * word_count:
            return False
        # QR codes and grids have as many segments, but no curves.
        segment_types = [
            raw.FPDFPathSegment_GetType(raw.FPDFPath_GetPathSegment(path, index))
            for path in self.paths[:: segment_count // 5000 + 1]
            for index in range(min(raw.FPDFPath_CountSegments(path), 500))
        ]
        return segment_types.count(raw.FPDF_SEGMENT_BEZIERTO) > 0.2 * len(segment_types)


def collect_page_content(page: pdfium.PdfPage) -> PageContent:
    content, page_area = PageContent(), math.prod(page.get_size()) or 1.0
    for order, (object_type, handle, form) in enumerate(_iter_objects(page.raw, None)):
        form_matrix = form.matrix if form else None
        page_object = PageObject(
            handle, object_type, order, get_object_edges(handle, form_matrix), form
        )
        if object_type == raw.FPDF_PAGEOBJ_TEXT:
            is_invisible = (
                raw.FPDFTextObj_GetTextRenderMode(handle) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
            )
            (content.hidden_text if is_invisible else content.visible_text).append(handle)
            content.texts.append(page_object)
            continue
        content.graphics.append(page_object)
        if object_type == raw.FPDF_PAGEOBJ_IMAGE:
            image = pdfium.PdfObject(handle, page=page, pdf=page.pdf, level=int(form is not None))
            matrix = get_object_matrix(handle, form_matrix)
            area = abs(matrix.a * matrix.d - matrix.b * matrix.c)
            content.images.append(PageImage(image, area / page_area))
            if content.images[-1].area_ratio > 0.8:
                content.hidden_text += content.visible_text
                content.visible_text = []
        else:
            content.paths.append(handle)
    return content


def set_active(page_objects: Iterable[PageObject], is_active: bool) -> None:
    """Include `page_objects` in rendering and text extraction, or exclude them."""
    for page_object in page_objects:
        raw.FPDFPageObj_SetIsActive(page_object.handle, is_active)


@contextmanager
def isolate_text(content: PageContent, texts: list[PageObject]) -> Iterator[None]:
    """Activate only `texts`. On exit, all text objects of `content` are active."""
    set_active(content.texts, False)
    set_active(texts, True)
    try:
        yield
    finally:
        set_active(content.texts, True)


def get_paint(handle: Any, is_stroke: bool = False) -> tuple[float, float]:
    """Return the luminance and the opacity of the page object `handle`, each from 0 to 1."""
    get_color = raw.FPDFPageObj_GetStrokeColor if is_stroke else raw.FPDFPageObj_GetFillColor
    if not get_color(handle, _RED, _GREEN, _BLUE, _ALPHA):
        return 0.0, 1.0
    return (0.3 * _RED.value + 0.59 * _GREEN.value + 0.11 * _BLUE.value) / 255, _ALPHA.value / 255


def get_draw_mode(handle: Any) -> tuple[bool, bool]:
    """Return whether the path `handle` is filled, and whether it is stroked."""
    raw.FPDFPath_GetDrawMode(handle, _FILL_MODE, _IS_STROKED)
    return bool(_FILL_MODE.value), bool(_IS_STROKED.value)


def _iter_objects(container: Any, form: Form | None) -> Iterator[tuple[int, Any, Form | None]]:
    """Yield (type, handle, enclosing form) for each object of `container`, in drawing order."""
    count_objects = raw.FPDFFormObj_CountObjects if form else raw.FPDFPage_CountObjects
    get_object = raw.FPDFFormObj_GetObject if form else raw.FPDFPage_GetObject
    for index in range(count_objects(container)):
        handle = get_object(container, index)
        object_type = raw.FPDFPageObj_GetType(handle)
        if object_type == raw.FPDF_PAGEOBJ_FORM:
            matrix = get_object_matrix(handle, form.matrix if form else None)
            yield from _iter_objects(handle, Form(handle, matrix, form))
        else:
            yield object_type, handle, form
