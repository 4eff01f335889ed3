"""Find the paths of a PDF page that may be strike-through lines or checkboxes."""

from itertools import pairwise

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from pipeline.engines.reading.marks import Marks, Segment, Square
from pipeline.engines.reading.pdf.content import PageContent, PageObject, get_draw_mode, get_paint
from pipeline.engines.reading.pdf.geometry import (
    Edges,
    get_object_matrix,
    get_path_points,
    transform_edges,
)

# In points. The bounds of a stroked path include twice its line width.
_MAX_LINE_THICKNESS, _MAX_STRIKE_HEIGHT = 3.0, 24.0
_MIN_SQUARE_SIDE, _MAX_SQUARE_SIDE = 6.0, 26.0
_MAX_INK_LUMINANCE = 0.85
_MAX_SQUARE_COUNT = 300


def find_vector_marks(page: pdfium.PdfPage, content: PageContent, rotation: int) -> Marks:
    """Return the marks of `page`, positioned on the displayed page rotated by `rotation`."""
    bounds, rotation = page.get_bbox(), (rotation + page.get_rotation()) % 360
    marks, outlines, small_graphics = Marks(), [], []
    for graphic in content.graphics:
        left, top, right, bottom = edges = transform_edges(graphic.edges, bounds, rotation)
        width, height = right - left, bottom - top
        is_path = graphic.object_type == raw.FPDF_PAGEOBJ_PATH
        if is_path and height < _MAX_STRIKE_HEIGHT and width > max(1.5 * height, _MIN_SQUARE_SIDE):
            if segment := _get_segment(graphic, edges, bounds, rotation):
                marks.segments.append(segment)
        elif max(width, height) < 1.6 * _MAX_SQUARE_SIDE and min(width, height) > 1.5:
            is_square = (
                _MIN_SQUARE_SIDE < height < _MAX_SQUARE_SIDE and abs(width - height) < 0.15 * height
            )
            if is_path and is_square and _is_outline(graphic):
                outlines.append(edges)
            else:
                small_graphics.append((graphic, edges))
    for left, top, right, bottom in outlines[:_MAX_SQUARE_COUNT]:
        margin = 0.2 * (right - left)
        is_checked = any(
            left + margin < (edges[0] + edges[2]) / 2 < right - margin
            and top < (edges[1] + edges[3]) / 2 < bottom
            and _is_check_mark(graphic, edges[2] - edges[0], right - left)
            for graphic, edges in small_graphics
        )
        marks.squares.append(Square(left, top, right, bottom, is_checked))
    return marks


def _has_ink(path: PageObject, is_stroke: bool) -> bool:
    luminance, opacity = get_paint(path.handle, is_stroke)
    return 1 - (1 - luminance) * opacity < _MAX_INK_LUMINANCE


def _get_points(path: PageObject) -> list[tuple[float, float]]:
    matrix = get_object_matrix(path.handle, path.form_matrix)
    segments = (
        raw.FPDFPath_GetPathSegment(path.handle, index)
        for index in range(min(raw.FPDFPath_CountSegments(path.handle), 200))
    )
    return [matrix.on_point(*point) for point in get_path_points(segments)]


def _get_segment(path: PageObject, edges: Edges, bounds: Edges, rotation: int) -> Segment | None:
    """Return the line that `path` draws, or None if it is a box, a band or white."""
    left, top, right, bottom = edges
    is_filled, is_stroked = get_draw_mode(path.handle)
    if bottom - top <= _MAX_LINE_THICKNESS:
        segment = Segment(left, (top + bottom) / 2, right, (top + bottom) / 2)
    elif is_filled or not (points := _get_points(path)):
        return None
    else:
        start, end = sorted(
            transform_edges((x, y, x, y), bounds, rotation)[:2] for x, y in (points[0], points[-1])
        )
        # A line, straight or drawn by hand, ends at the opposite side. An outline does not.
        if end[0] - start[0] < 0.7 * (right - left) or (
            len(points) in (4, 5) and _is_axis_aligned(points)
        ):
            return None
        segment = Segment(*start, *end)
    return segment if _has_ink(path, is_stroked) else None


def _is_axis_aligned(points: list[tuple[float, float]]) -> bool:
    """Return whether `points` go around a rectangle."""
    turns = [(abs(x1 - x0) < 0.1, abs(y1 - y0) < 0.1) for (x0, y0), (x1, y1) in pairwise(points)]
    return all(map(any, turns)) and (True, False) in turns and (False, True) in turns


def _is_outline(path: PageObject) -> bool:
    """Return whether `path` is an empty square, with sharp or rounded corners, or a circle."""
    is_filled, is_stroked = get_draw_mode(path.handle)
    if not is_stroked or (is_filled and _has_ink(path, False)):
        return False
    points = _get_points(path)
    return _is_axis_aligned(points) if len(points) <= 5 else points[0] == points[-1]


def _is_check_mark(graphic: PageObject, width: float, square_width: float) -> bool:
    if graphic.object_type != raw.FPDF_PAGEOBJ_PATH:
        return True
    is_filled, is_stroked = get_draw_mode(graphic.handle)
    # A form field's tinted background fills the whole square.
    if is_filled and width > 0.8 * square_width and get_paint(graphic.handle)[0] > 0.5:
        return False
    return _has_ink(graphic, is_stroked)
