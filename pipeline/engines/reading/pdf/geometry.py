"""Rectangles and matrices in PDF space."""

import ctypes
from collections.abc import Iterable
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

# (left, bottom, right, top) in PDF space, or (left, top, right, bottom) on a displayed page.
Edges = tuple[float, float, float, float]

_LEFT, _BOTTOM, _RIGHT, _TOP = (ctypes.c_float() for _ in range(4))


def get_object_edges(handle: Any, matrix: pdfium.PdfMatrix | None) -> Edges:
    """Return the bounds of the page object `handle`. `matrix` maps its form to the page."""
    raw.FPDFPageObj_GetBounds(handle, _LEFT, _BOTTOM, _RIGHT, _TOP)
    edges = _LEFT.value, _BOTTOM.value, _RIGHT.value, _TOP.value
    return matrix.on_rect(*edges) if matrix else edges


def get_object_matrix(handle: Any, matrix: pdfium.PdfMatrix | None) -> pdfium.PdfMatrix:
    """Return the matrix of the page object `handle`, followed by `matrix`."""
    raw_matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(handle, raw_matrix)
    object_matrix = pdfium.PdfMatrix.from_raw(raw_matrix)
    return object_matrix.multiply(matrix) if matrix else object_matrix


def get_path_points(segments: Iterable[Any]) -> list[tuple[float, float]]:
    x, y = ctypes.c_float(), ctypes.c_float()
    return [
        (x.value, y.value) for segment in segments if raw.FPDFPathSegment_GetPoint(segment, x, y)
    ]


def merge_edges(rectangles: Iterable[Edges]) -> Edges:
    lefts, bottoms, rights, tops = zip(*rectangles, strict=True)
    return min(lefts), min(bottoms), max(rights), max(tops)


def has_overlap(first: Edges, second: Edges) -> bool:
    return (
        first[0] < second[2]
        and second[0] < first[2]
        and first[1] < second[3]
        and second[1] < first[3]
    )


def is_inside(inner: Edges, outer: Edges) -> bool:
    return (
        outer[0] <= inner[0]
        and outer[1] <= inner[1]
        and inner[2] <= outer[2]
        and inner[3] <= outer[3]
    )


def transform_edges(edges: Edges, bounds: Edges, rotation: int) -> Edges:
    """Convert `edges` from PDF space (left, bottom, right, top) to (left, top, right, bottom) on
    the page rotated by `rotation`.
    """
    left, bottom, right, top = edges
    page_left, page_bottom, page_right, page_top = bounds
    if rotation == 0:
        return left - page_left, page_top - top, right - page_left, page_top - bottom
    if rotation == 90:
        return bottom - page_bottom, left - page_left, top - page_bottom, right - page_left
    if rotation == 180:
        return page_right - right, bottom - page_bottom, page_right - left, top - page_bottom
    return page_top - top, page_right - right, page_top - bottom, page_right - left
