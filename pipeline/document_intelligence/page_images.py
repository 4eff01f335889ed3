"""Build request bodies that contain images of the selected pages and nothing else from the file.

Pages are rendered as in the review app, so the service's boxes are valid there too.
"""

import io
from collections.abc import Sequence
from pathlib import Path

from pipeline.domain.pages import Page
from pipeline.engines.sandbox_api import PageFile
from shared.errors import RefusedError

# A4 at 300 dpi, then smaller sizes until the page is within the free tier's limit.
_SCAN_SIDE_PIXELS = (3500, 2400, 1600)
# Born-digital text is equally legible at 190 dpi.
_DIGITAL_SIDE_PIXELS = (2200, 1600)
_MAX_IMAGE_BYTES = 4_000_000
_MIN_SIDE_PIXELS = 50
# The service accepts PDF pages of up to 17 inches.
_PDF_PAGE_POINTS = 842


def render_request_body(file: PageFile, pages: Sequence[Page]) -> bytes:
    """Render `pages` of `file` as a JPEG if there is one page, otherwise as a PDF."""
    from PIL import Image

    jpegs = [_render_jpeg(file.path, file.renumber_page(page)) for page in pages]
    if len(jpegs) > 1:
        return _combine_into_pdf(jpegs)
    if min(Image.open(io.BytesIO(jpegs[0])).size) < _MIN_SIDE_PIXELS:
        raise RefusedError(f"The page image is under {_MIN_SIDE_PIXELS} pixels in width or height.")
    return jpegs[0]


def _render_jpeg(path: Path, page: Page) -> bytes:
    from pipeline.engines.reading.api import render_page

    for max_side_pixels in _DIGITAL_SIDE_PIXELS if page.engine == "text" else _SCAN_SIDE_PIXELS:
        if len(jpeg := render_page(path, page, max_side_pixels)) <= _MAX_IMAGE_BYTES:
            break
    return jpeg


def _combine_into_pdf(jpegs: Sequence[bytes]) -> bytes:
    import pypdfium2 as pdfium

    output = io.BytesIO()
    with pdfium.PdfDocument.new() as document:
        for jpeg in jpegs:
            image = pdfium.PdfImage.new(document)
            image.load_jpeg(io.BytesIO(jpeg), inline=True)
            size = image.get_px_size()
            width, height = (side * _PDF_PAGE_POINTS / max(size) for side in size)
            image.set_matrix(pdfium.PdfMatrix().scale(width, height))
            pdf_page = document.new_page(width, height)
            pdf_page.insert_obj(image)
            pdf_page.gen_content()
        document.save(output)
    return output.getvalue()
