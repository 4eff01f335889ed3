"""Rasterize a PDF page: decode the image directly if it is the only content, otherwise render."""

import io
import math

import numpy as np
import pypdfium2 as pdfium
from PIL import Image

from pipeline.engines.reading.images import (
    Pixels,
    convert_to_pixels,
    rotate_image,
    translate_decoding_errors,
)
from pipeline.engines.reading.pdf.content import PageContent, PageImage
from pipeline.engines.reading.pdf.geometry import Edges, transform_edges

# A4 at 200 and 300 dpi: the rendering range, regardless of the declared page size.
_MIN_RENDER_PIXELS = 3_900_000
_MAX_RENDER_PIXELS = 9_000_000
_MIN_SCAN_AREA_RATIO = 0.2
_REGION_SIDE_PIXELS = 400


def rasterize_page(page: pdfium.PdfPage, content: PageContent) -> Pixels:
    """Return `page` in grayscale at the scan's native resolution.

    Raise DamagedPageError if corrupt.
    """
    scans = [image for image in content.images if image.area_ratio > _MIN_SCAN_AREA_RATIO]
    is_image_only = len(content.images) == 1 and not (content.visible_text or content.paths)
    for image in scans:
        # PDFium silently skips an undecodable image, which would look like a blank page.
        decoded_pixels = _decode_image(image)
        if decoded_pixels is not None and is_image_only and _is_full_page_image(page, image):
            return rotate_image(decoded_pixels, page.get_rotation())
    native_pixel_counts = [
        math.prod(image.object.get_px_size()) / image.area_ratio for image in scans
    ]
    pixel_count = min(max([_MIN_RENDER_PIXELS, *native_pixel_counts]), _MAX_RENDER_PIXELS)
    return render_pixels(page, math.sqrt(pixel_count / math.prod(page.get_size())))


def render_pixels(page: pdfium.PdfPage, scale: float, color: bool = False) -> Pixels:
    bitmap = page.render(scale=scale, grayscale=not color, rev_byteorder=color)
    return np.array(bitmap.to_pil().convert("RGB" if color else "L"))


def render_region(page: pdfium.PdfPage, edges: Edges, rotation: int) -> Pixels:
    """Render `edges` of `page` in grayscale, rotated clockwise by `rotation`."""
    left, top, right, bottom = transform_edges(edges, page.get_bbox(), page.get_rotation())
    width, height = page.get_size()
    crop = [max(0, margin) for margin in (left, height - bottom, width - right, top)]
    sides = width - crop[0] - crop[2], height - crop[1] - crop[3]
    scale = _REGION_SIDE_PIXELS / max(*sides, 1)
    if min(sides) * scale < 8:
        return np.empty((0, 0), np.uint8)
    bitmap = page.render(scale=scale, crop=crop, grayscale=True)
    return rotate_image(np.array(bitmap.to_pil().convert("L")), rotation)


def _is_full_page_image(page: pdfium.PdfPage, image: PageImage) -> bool:
    """Return whether `image` covers `page` exactly, without rotation or distortion."""
    matrix = image.object.get_matrix()
    left, bottom, right, top = page.get_bbox()
    expected_matrix = (right - left, 0, 0, top - bottom, left, bottom)
    columns, rows = image.object.get_px_size()
    return (
        image.object.level == 0
        and np.allclose(matrix.get(), expected_matrix, rtol=0, atol=0.002 * (right - left))
        and math.isclose(columns / rows, matrix.a / matrix.d, rel_tol=0.02)
    )


def _decode_image(image: PageImage) -> Pixels | None:
    """Return the pixels of `image`, or None if it is valid but must be rendered to display
    correctly.
    """
    with translate_decoding_errors():
        if image.object.get_filters(skip_simple=True) == ["DCTDecode"]:
            # Pillow can decode at a reduced size, and detects truncated data.
            jpeg = io.BytesIO(image.object.get_data(decode_simple=True))
            decoded_image: Image.Image = Image.open(jpeg, formats=["JPEG"])
        else:
            bitmap = image.object.get_bitmap()
            decoded_image = bitmap.to_pil()
        pixels = convert_to_pixels(decoded_image)
    # A dark result may be a stencil mask, or a negative that the PDF's Decode array inverts.
    return pixels if decoded_image.mode != "CMYK" and pixels[::16, ::16].mean() > 100 else None
