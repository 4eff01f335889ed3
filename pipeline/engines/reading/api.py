"""Public API of the reading engine: inspect, read, render and split a file.

Image libraries are imported lazily, because born-digital PDFs do not need them.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path

from pipeline.domain.pages import Box, Page, Word
from pipeline.domain.parts import FileInfo
from pipeline.engines.reading import attached_invoices, tiff
from pipeline.engines.reading.formats import (
    A4_POINTS,
    DamagedPageError,
    Format,
    check_page_count,
    check_pixel_count,
    detect_format,
)
from pipeline.engines.reading.pdf import document
from pipeline.engines.reading.pdf.pages import read_pdf_page
from shared.errors import RefusedError

# Formats that hold an e-invoice, unless they are containers.
_EINVOICE_FORMATS = (Format.XML, Format.P7M)


def inspect_file(path: Path, max_pages: int, max_megapixels: int) -> FileInfo:
    """Return the format, page count and embedded e-invoice of the file at `path`.

    Raise UnusableInputError if it is encrypted, empty, truncated or unsupported, or exceeds
    `max_pages` or `max_megapixels`.
    """
    file_format = detect_format(path)
    content_type, extension = file_format.value
    if file_format in (Format.ZIP, Format.EML, Format.MSG):
        return FileInfo(content_type, extension, 0, is_container=True)
    if file_format in _EINVOICE_FORMATS:
        return _inspect_einvoice(path, file_format, max_pages, max_megapixels)
    if file_format is Format.PDF:
        page_count = _inspect_pdf_pages(path, max_pages, max_megapixels)
        return attached_invoices.inspect_attachments(
            path, FileInfo(content_type, extension, page_count)
        )
    if file_format is Format.TIFF:
        sizes = list(islice(tiff.iter_page_sizes(path), max_pages + 1))
        check_page_count(len(sizes), max_pages)
        for size in sizes:
            check_pixel_count(*size, max_megapixels)
        return FileInfo(content_type, extension, len(sizes))
    from pipeline.engines.reading.images import check_image

    check_image(path, file_format, max_megapixels)
    return FileInfo(content_type, extension, 1)


def _inspect_pdf_pages(path: Path, max_pages: int, max_megapixels: int) -> int:
    page_count = document.count_pages(path)
    check_page_count(page_count, max_pages)
    for size in document.find_large_image_sizes(path):
        check_pixel_count(*size, max_megapixels)
    return page_count


def _inspect_einvoice(
    path: Path, file_format: Format, max_pages: int, max_megapixels: int
) -> FileInfo:
    from pipeline.engines.reading import invoice_xml

    content_type, extension = file_format.value
    content = invoice_xml.load_content(path)
    if invoice_xml.is_container_content(content):
        return FileInfo(content_type, extension, 0, is_container=True)
    with open_page_file(path) as source_path:
        is_pdf = source_path != path
        page_count = _inspect_pdf_pages(source_path, max_pages, max_megapixels) if is_pdf else 1
    return FileInfo(content_type, extension, page_count, content)


def open_page_file(path: Path) -> AbstractContextManager[Path]:
    """Open the PDF that is embedded in the e-invoice at `path`, or else `path` itself."""
    if detect_format(path) not in _EINVOICE_FORMATS:
        return nullcontext(path)
    from pipeline.engines.reading.embedded_pdfs import open_page_source

    return open_page_source(path)


def read_pages(path: Path, page_numbers: Sequence[int], ocr: bool = True) -> list[Page]:
    """Read the 1-based `page_numbers` from `path`.

    If `ocr` is False, pages that need OCR are returned with engine "ocr" and no words.
    """
    with open_page_file(path) as source_path:
        file_format = detect_format(source_path)
        return [_read_page(source_path, file_format, number, ocr) for number in page_numbers]


def _read_page(path: Path, file_format: Format, page_number: int, ocr: bool) -> Page:
    if file_format in _EINVOICE_FORMATS:
        from pipeline.engines.reading.invoice_xml import read_invoice_page

        return read_invoice_page(path)
    try:
        if file_format is Format.PDF:
            return read_pdf_page(path, page_number, ocr)
        from pipeline.engines.reading import scanned_pages

        return scanned_pages.read_scan(
            scanned_pages.load_pixels(path, page_number), page_number, ocr
        )
    except DamagedPageError as error:
        return Page(page_number, *A4_POINTS, damage=str(error))


def render_page(path: Path, page: Page, max_side_pixels: int) -> bytes:
    """Render `page` as an upright, deskewed JPEG in the coordinate system of its word boxes."""
    from pipeline.engines.reading import scanned_pages

    if page.engine == "xml":
        raise RefusedError("An XML invoice has no page image to render.")
    try:
        with open_page_file(path) as source_path:
            return scanned_pages.render_jpeg(source_path, page, max_side_pixels)
    except DamagedPageError as error:
        raise RefusedError(str(error)) from None


def reread_region(path: Path, page: Page, box: Box) -> list[Word]:
    """Rerun OCR on `box` at full quality and return the words whose centres are inside it."""
    from pipeline.engines.reading import scanned_pages

    if page.damage or page.engine == "xml":
        return []
    with open_page_file(path) as source_path:
        return scanned_pages.reread_box(source_path, page, box)


def split_file(path: Path, spans: Sequence[tuple[int, int]], output_directory: Path) -> list[Path]:
    """Write one file per (first page, last page) in `spans` and return the paths.

    A span that covers the entire file maps to `path` itself.
    """
    file_format = detect_format(path)
    if file_format not in (Format.PDF, Format.TIFF):
        return [path for _ in spans]
    page_count = document.count_pages(path) if file_format is Format.PDF else tiff.count_pages(path)
    paths_by_span = {
        (first_page, last_page): output_directory / f"{path.name}-{first_page}-{last_page}"
        for first_page, last_page in spans
        if (first_page, last_page) != (1, page_count)
    }
    if file_format is Format.TIFF:
        for (first_page, last_page), output_path in paths_by_span.items():
            with output_path.open("wb") as file:
                tiff.copy_pages(path, range(first_page, last_page + 1), file)
    elif paths_by_span:
        from pipeline.engines.reading.pdf.parts import write_parts

        write_parts(path, paths_by_span)
    return [paths_by_span.get((first_page, last_page), path) for first_page, last_page in spans]


def create_separator_sheet() -> bytes:
    """Return a printable one-page PDF that marks a boundary between documents."""
    from pipeline.engines.reading.separators import draw_separator_sheet

    return draw_separator_sheet()
