"""Find the images and annotations of a born-digital page that may show text."""

import re

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from pipeline.engines.reading.pdf.content import PageContent, PageObject, set_active
from pipeline.engines.reading.pdf.document import StampAnnotation
from pipeline.engines.reading.pdf.geometry import (
    Edges,
    get_object_matrix,
    has_overlap,
    is_inside,
    transform_edges,
)
from pipeline.engines.reading.pdf.visible_text import Stamp, VisibleText

# In points.
_MIN_STAMP_WIDTH, _MIN_STAMP_HEIGHT = 50, 16
# The body of a page, in fractions of its height. Images above and below it are usually logos.
_BODY_TOP, _BODY_BOTTOM = 0.2, 0.88
# An image that is drawn after all text may be a stamp anywhere but in the corners above this.
_MARGIN_BOTTOM = 0.08
_MAX_STAMP_COUNT = 4
_WORD_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")


def has_image_over_hidden_text(
    page: pdfium.PdfPage, content: PageContent, text: VisibleText
) -> bool:
    """Return whether an image takes the place of a hidden number, so that it may show another."""
    if not text.hidden_words:
        return False
    bounds, rotation = page.get_bbox(), (text.layer.rotation + page.get_rotation()) % 360
    image_edges = [transform_edges(image.edges, bounds, rotation) for image in _get_images(content)]
    return any(
        has_overlap(word[1:5], edges)
        for word in text.hidden_words
        if any(map(str.isdigit, word.text))
        for edges in image_edges
    )


def read_graphic_stamps(
    page: pdfium.PdfPage, content: PageContent, annotations: list[StampAnnotation], rotation: int
) -> list[Stamp]:
    """Read the stamps of `page` that are not text objects. `rotation` makes the page upright."""
    stamps = [
        Stamp(_WORD_BOUNDARY.sub(" ", annotation.icon_name), annotation.edges)
        for annotation in annotations
        if annotation.icon_name
    ]
    regions = [
        annotation.edges
        for annotation in annotations
        if not annotation.icon_name
        and not any(is_inside(text.edges, annotation.edges) and text.form for text in content.texts)
    ]
    regions += [
        image.edges
        for image in _get_images(content)
        if _can_be_stamp(page, content, image, rotation)
        and not any(has_overlap(image.edges, region) for region in regions)
    ]
    if not regions:
        return stamps
    from pipeline.engines.reading.pdf.rasterization import render_region
    from pipeline.engines.reading.stamps import read_stamp

    set_active(content.texts, False)
    for edges in sorted(regions, key=_get_area, reverse=True)[:_MAX_STAMP_COUNT]:
        phrases = read_stamp(render_region(page, edges, rotation))
        stamps += [Stamp(phrase, edges, confidence) for phrase, confidence in phrases]
    return stamps


def _get_images(content: PageContent) -> list[PageObject]:
    return [
        graphic for graphic in content.graphics if graphic.object_type == raw.FPDF_PAGEOBJ_IMAGE
    ]


def _get_area(edges: Edges) -> float:
    return (edges[2] - edges[0]) * (edges[3] - edges[1])


def _can_be_stamp(
    page: pdfium.PdfPage, content: PageContent, image: PageObject, rotation: int
) -> bool:
    """Return whether `image` is in the body of `page`, slanted, or was added over its content."""
    bounds, rotation = page.get_bbox(), (rotation + page.get_rotation()) % 360
    left, top, right, bottom = transform_edges(image.edges, bounds, rotation)
    if right - left < _MIN_STAMP_WIDTH or bottom - top < _MIN_STAMP_HEIGHT:
        return False
    if not has_overlap(image.edges, bounds):
        return False
    matrix = get_object_matrix(image.handle, image.form_matrix)
    if min(abs(matrix.a), abs(matrix.b)) > 0.05 * max(abs(matrix.a), abs(matrix.b)):
        return True
    _, _, page_width, page_height = transform_edges(bounds, bounds, rotation)
    position = (top + bottom) / 2 / page_height
    is_drawn_last = bool(content.texts) and image.order > content.texts[-1].order
    if is_drawn_last and abs(left + right - page_width) < 0.4 * page_width and position < _BODY_TOP:
        return True
    return (_MARGIN_BOTTOM if is_drawn_last else _BODY_TOP) < position < _BODY_BOTTOM
