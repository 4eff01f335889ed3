"""Select the text objects that may be invisible, and those that are watermarks, without
rendering.
"""

import ctypes
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from pipeline.engines.reading.pdf.content import (
    Form,
    PageContent,
    PageObject,
    get_draw_mode,
    get_paint,
)
from pipeline.engines.reading.pdf.geometry import (
    Edges,
    get_path_points,
    has_overlap,
    is_inside,
)

# Luminance differences between text and its backdrop.
_MIN_CLEAR_CONTRAST, _MAX_PALE_CONTRAST = 0.15, 0.45
# In points. A thinner graphic is a rule, which cannot hide a glyph.
_MIN_FILL_SIDE = 3.0
_BAND_HEIGHT, _MAX_BAND_COUNT = 16, 1000
# Comparing text with more fills than this is slower than rendering it.
_MAX_FILLS_PER_BAND = 200
_MIN_SLANT_DEGREES = 10
# In points. A glyph such as "l" or "-" is a plain rectangle.
_MAX_GLYPH_HEIGHT, _MAX_STEM_WIDTH = 60, 6
_OPTIONAL_CONTENT_TAG = "OC\0".encode("utf-16-le")


class _Fill(NamedTuple):
    order: int
    edges: Edges
    luminance: float
    # An opaque rectangle, which hides everything that was drawn under it.
    is_solid: bool


@dataclass
class TextStyles:
    # Possibly covered, clipped, transparent or in the colour of the backdrop.
    suspects: list[PageObject] = field(default_factory=list)
    # The members of each form XObject or optional content group, which can be hidden as a whole.
    groups: dict[Hashable, list[PageObject]] = field(default_factory=lambda: defaultdict(list))
    # For unpainted suspects by drawing order: a path that may draw their glyphs as outlines.
    outlines: dict[int, PageObject] = field(default_factory=dict)
    slanted: list[PageObject] = field(default_factory=list)
    pale: list[PageObject] = field(default_factory=list)


def inspect_text_styles(content: PageContent, page_bounds: Edges) -> TextStyles:
    styles, matrix = TextStyles(), raw.FS_MATRIX()
    fills_by_band = _index_fills(content.graphics, page_bounds)
    clip_cache: dict[int, Edges] = {}
    for text in content.texts:
        left, bottom, right, top = text.edges
        raw.FPDFPageObj_GetMatrix(text.handle, matrix)
        if is_slanted := (matrix.b or text.form) and _is_slanted(matrix, text.form_matrix):
            styles.slanted.append(text)
        if left >= right or bottom >= top or not has_overlap(text.edges, page_bounds):
            continue
        # The margins of a text object may be covered or clipped without hiding a glyph.
        x_margin, y_margin = min(1.0, (right - left) / 3), 0.4 * (top - bottom)
        core = left + x_margin, bottom + y_margin, right - x_margin, top - y_margin
        fills = fills_by_band.get(int((bottom + top) / 2 // _BAND_HEIGHT), [])
        contrast = _estimate_contrast(text, core, fills)
        if contrast < _MIN_CLEAR_CONTRAST or _is_clipped(text, core, clip_cache):
            styles.suspects.append(text)
        elif group := _get_optional_content_key(text.handle) or text.form:
            styles.groups[group].append(text)
        if not is_slanted and 0 < contrast < _MAX_PALE_CONTRAST:
            styles.pale.append(text)
    _match_outlines(content, styles)
    return styles


def _match_outlines(content: PageContent, styles: TextStyles) -> None:
    """Set `styles.outlines`. Browsers print some fonts as paths, under transparent text."""
    unpainted_texts = [
        text
        for text in styles.suspects
        if get_paint(text.handle)[1] == 0
        or raw.FPDFTextObj_GetTextRenderMode(text.handle) == raw.FPDF_TEXTRENDERMODE_INVISIBLE
    ]
    if not unpainted_texts:
        return
    paths_by_band = defaultdict(list)
    for path in content.graphics:
        left, bottom, right, top = path.edges
        if top - bottom < _MAX_GLYPH_HEIGHT and (
            raw.FPDFPath_CountSegments(path.handle) > 5
            or (path.object_type == raw.FPDF_PAGEOBJ_PATH and right - left < _MAX_STEM_WIDTH)
        ):
            for band in range(int(bottom // _BAND_HEIGHT), int(top // _BAND_HEIGHT) + 1):
                paths_by_band[band].append(path)
    for text in unpainted_texts:
        paths = paths_by_band[int((text.edges[1] + text.edges[3]) / 2 // _BAND_HEIGHT)]
        if outline := next(
            (path for path in reversed(paths) if has_overlap(path.edges, text.edges)), None
        ):
            styles.outlines[text.order] = outline


def _index_fills(graphics: list[PageObject], page_bounds: Edges) -> dict[int, list[_Fill]]:
    """Return the painted areas in each horizontal band of the page, topmost first."""
    fills_by_band = defaultdict(list)
    for graphic in reversed(graphics):
        left, bottom, right, top = graphic.edges
        if min(right - left, top - bottom) > _MIN_FILL_SIDE and (fill := _get_fill(graphic)):
            first_band = int(max(bottom, page_bounds[1]) // _BAND_HEIGHT)
            last_band = int(min(top, page_bounds[3]) // _BAND_HEIGHT)
            for band in range(first_band, last_band + 1)[:_MAX_BAND_COUNT]:
                fills_by_band[band].append(fill)
    return fills_by_band


def _get_fill(graphic: PageObject) -> _Fill | None:
    if graphic.object_type != raw.FPDF_PAGEOBJ_PATH:
        # The colour of an image is unknown, so light text on it must be rendered.
        return _Fill(graphic.order, graphic.edges, 1.0, False)
    is_filled, _ = get_draw_mode(graphic.handle)
    if not is_filled:
        stroke_width = ctypes.c_float()
        raw.FPDFPageObj_GetStrokeWidth(graphic.handle, stroke_width)
        if stroke_width.value <= _MIN_FILL_SIDE:
            return None
    luminance, opacity = get_paint(graphic.handle, is_stroke=not is_filled)
    is_solid = is_filled and opacity == 1 and raw.FPDFPath_CountSegments(graphic.handle) <= 5
    return _Fill(graphic.order, graphic.edges, luminance, is_solid)


def _estimate_contrast(text: PageObject, core: Edges, fills: list[_Fill]) -> float:
    """Return the lowest contrast that `text` can have with its backdrop, or 0 if it may be
    covered or unpainted.
    """
    render_mode = raw.FPDFTextObj_GetTextRenderMode(text.handle)
    if render_mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE or len(fills) > _MAX_FILLS_PER_BAND:
        return 0.0
    if render_mode == raw.FPDF_TEXTRENDERMODE_CLIP:
        # Such text is visible only as the outline of a later fill.
        return float(
            any(fill.order > text.order and has_overlap(fill.edges, core) for fill in fills)
        )
    luminance, opacity = get_paint(text.handle, render_mode == raw.FPDF_TEXTRENDERMODE_STROKE)
    contrast = 1.0
    for fill in fills:
        if has_overlap(fill.edges, core):
            if fill.order > text.order:
                return 0.0
            contrast = min(contrast, abs(luminance - fill.luminance))
            if fill.is_solid and is_inside(core, fill.edges):
                return contrast * opacity
    return min(contrast, 1 - luminance) * opacity


def _is_clipped(text: PageObject, core: Edges, clip_cache: dict[int, Edges]) -> bool:
    """Return whether a clipping path of `text` or of an enclosing form may exclude `core`."""
    owner: PageObject | Form | None = text
    form = text.form
    while owner:
        for clip_edges in _iter_clip_edges(owner.handle, form, clip_cache):
            if not is_inside(core, clip_edges):
                return True
        owner, form = form, form.parent if form else None
    return False


def _iter_clip_edges(
    handle: Any, form: Form | None, clip_cache: dict[int, Edges]
) -> Iterator[Edges]:
    clip = raw.FPDFPageObj_GetClipPath(handle)
    for path_index in range(raw.FPDFClipPath_CountPaths(clip)):
        if not (first_segment := raw.FPDFClipPath_GetPathSegment(clip, path_index, 0)):
            continue
        # Objects under one clipping path share its segments.
        key = ctypes.addressof(first_segment.contents)
        if key not in clip_cache:
            points = get_path_points(
                raw.FPDFClipPath_GetPathSegment(clip, path_index, index)
                for index in range(raw.FPDFClipPath_CountPathSegments(clip, path_index))
            )
            xs, ys = zip(*points, strict=True)
            edges = min(xs), min(ys), max(xs), max(ys)
            clip_cache[key] = form.matrix.on_rect(*edges) if form else edges
        yield clip_cache[key]


def _get_optional_content_key(handle: Any) -> int | None:
    """Return an identifier of the innermost optional content section around `handle`."""
    for index in reversed(range(raw.FPDFPageObj_CountMarks(handle))):
        mark, tag, length = (
            raw.FPDFPageObj_GetMark(handle, index),
            (ctypes.c_ushort * 3)(),
            ctypes.c_ulong(),
        )
        raw.FPDFPageObjMark_GetName(mark, tag, len(_OPTIONAL_CONTENT_TAG), length)
        if bytes(tag) == _OPTIONAL_CONTENT_TAG:
            return ctypes.addressof(mark.contents)
    return None


def _is_slanted(matrix: Any, form_matrix: pdfium.PdfMatrix | None) -> bool:
    x, y = matrix.a, matrix.b
    if form_matrix:
        x, y = x * form_matrix.a + y * form_matrix.c, x * form_matrix.b + y * form_matrix.d
    return _MIN_SLANT_DEGREES < math.degrees(math.atan2(y, x)) % 90 < 90 - _MIN_SLANT_DEGREES
