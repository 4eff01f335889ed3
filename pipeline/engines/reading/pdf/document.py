"""Open PDF documents and pages with PDFium."""

import atexit
import ctypes
import io
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from pipeline.engines.reading.formats import DamagedPageError, Format, make_truncated_error
from pipeline.engines.reading.pdf.geometry import Edges
from shared.errors import UnusableInputError

# PDFium caches every parsed stream until the document is closed.
_MAX_PAGES_BEFORE_REOPEN = 16
_CHUNK_BYTES = 8_000_000
_LARGE_WIDTH = re.compile(rb"/Width\s+\d{4}")
_DIMENSION = re.compile(rb"/(Width|Height)\s+(\d{1,9})\s*[/>]")
_TEXT_ANNOTATION_TYPES = {raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP}
# Annotations that can cover text, strike it through or check a box.
_DRAWN_ANNOTATION_TYPES = {
    raw.FPDF_ANNOT_SQUARE,
    raw.FPDF_ANNOT_CIRCLE,
    raw.FPDF_ANNOT_POLYGON,
    raw.FPDF_ANNOT_POLYLINE,
    raw.FPDF_ANNOT_LINE,
    raw.FPDF_ANNOT_INK,
    raw.FPDF_ANNOT_STRIKEOUT,
    raw.FPDF_ANNOT_REDACT,
    raw.FPDF_ANNOT_WATERMARK,
}


class StampAnnotation(NamedTuple):
    edges: Edges
    # The icon that a viewer draws, such as "Draft". Empty if the stamp has an appearance stream.
    icon_name: str


@dataclass
class _CachedDocument:
    path: Path
    document: pdfium.PdfDocument
    pages_loaded: int = 0
    # By page number. Flattening removes the annotations from `document`.
    stamps: dict[int, list[StampAnnotation]] = field(default_factory=dict)


_cached_document: _CachedDocument | None = None


def count_pages(path: Path) -> int:
    _check_not_truncated(path)
    return len(_open_document(path).document)


def find_large_image_sizes(path: Path) -> Iterator[tuple[int, int]]:
    """Yield (width, height) of each very large image in `path`, without parsing any page.

    Stream dictionaries are never compressed or encrypted, so the raw bytes can be searched.
    """
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            for match in _LARGE_WIDTH.finditer(chunk):
                context = chunk[max(0, match.start() - 400) : match.end() + 400]
                dimensions = dict(_DIMENSION.findall(context))
                if len(dimensions) == 2:
                    yield int(dimensions[b"Width"]), int(dimensions[b"Height"])


def copy_pages(path: Path, page_numbers: range) -> bytes:
    """Return a new PDF with `page_numbers` from `path`, or empty bytes if they cannot be
    loaded.
    """
    cached_document, output = _open_document(path), io.BytesIO()
    cached_document.pages_loaded += len(page_numbers)
    with suppress(pdfium.PdfiumError), pdfium.PdfDocument.new() as new_document:
        new_document.import_pages(
            cached_document.document, [page_number - 1 for page_number in page_numbers]
        )
        new_document.save(output)
    return output.getvalue()


@contextmanager
def open_page(path: Path, page_number: int) -> Iterator[pdfium.PdfPage]:
    """Open page `page_number` of `path`, with form values and annotations flattened into it."""
    cached_document = _open_document(path)
    cached_document.pages_loaded += 1
    try:
        page = cached_document.document[page_number - 1]
        if page_number not in cached_document.stamps:
            cached_document.stamps[page_number] = _find_stamp_annotations(page)
        if _has_visible_annotations(page):
            # Rendering generates the appearance streams that markup annotations may omit.
            page.render(scale=1 / max(page.get_size()), may_draw_forms=False).close()
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
            page.close()
            page = cached_document.document[page_number - 1]
        try:
            yield page
        finally:
            page.close()
    except pdfium.PdfiumError:
        raise DamagedPageError("The page's data in the PDF is damaged.") from None


def get_stamp_annotations(page_number: int) -> list[StampAnnotation]:
    """Return the stamps of page `page_number`, which must be open through `open_page`."""
    return _cached_document.stamps[page_number] if _cached_document else []


def _open_document(path: Path) -> _CachedDocument:
    global _cached_document
    if (
        _cached_document
        and _cached_document.path == path
        and _cached_document.pages_loaded < _MAX_PAGES_BEFORE_REOPEN
    ):
        return _cached_document
    _close_document()
    # PDFium never clears its last error, so read it only if this load fails.
    if not (handle := raw.FPDF_LoadDocument(os.fsencode(path), None)):
        raise _make_load_error(raw.FPDF_GetLastError())
    document = pdfium.PdfDocument(handle)
    if not len(document):
        document.close()
        raise UnusableInputError("empty", "The PDF has no pages. Scan or export it again.")
    # Generates appearances for form fields that were saved without one.
    document.init_forms()
    _cached_document = _CachedDocument(path, document)
    return _cached_document


@atexit.register
def _close_document() -> None:
    global _cached_document
    if _cached_document:
        _cached_document.document.close()
        _cached_document = None


def _make_load_error(error_code: int) -> UnusableInputError:
    if error_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
        message = "The PDF needs a password or certificate to open. Upload a copy saved without."
        return UnusableInputError("locked", message)
    return make_truncated_error(Format.PDF)


def _check_not_truncated(path: Path) -> None:
    """Raise UnusableInputError if the PDF at `path` is truncated.

    PDFium would silently repair it and return fewer or incomplete pages.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # Mail gateways and web servers may append padding or HTML.
        tail = content[-1_000_000 if content.find(b"%%EOF", -32) < 0 else -1024 :]
    _, marker, trailer = tail.rpartition(b"startxref")
    if (
        not marker
        or not re.match(rb"\s*\d+\s*%", trailer)
        or re.search(rb"\d\s+\d+\s+obj", trailer)
    ):
        raise make_truncated_error(Format.PDF)


def iter_annotations(page: pdfium.PdfPage) -> Iterator[Any]:
    """Yield the annotation handles of `page`. Each is valid only until the next iteration."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            yield annotation
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def get_annotation_edges(annotation: Any) -> Edges:
    box = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, box)
    (left, right), (bottom, top) = sorted((box.left, box.right)), sorted((box.bottom, box.top))
    return left, bottom, right, top


def get_annotation_string(annotation: Any, key: bytes) -> str:
    byte_count = raw.FPDFAnnot_GetStringValue(annotation, key, None, 0)
    buffer = (ctypes.c_ushort * (byte_count // 2))()
    raw.FPDFAnnot_GetStringValue(annotation, key, buffer, byte_count)
    return bytes(buffer)[:-2].decode("utf-16-le", "replace")


def is_hidden_annotation(annotation: Any) -> bool:
    hidden_flags = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
    return bool(raw.FPDFAnnot_GetFlags(annotation) & hidden_flags)


def _find_stamp_annotations(page: pdfium.PdfPage) -> list[StampAnnotation]:
    return [
        StampAnnotation(
            get_annotation_edges(annotation),
            ""
            if raw.FPDFAnnot_HasKey(annotation, b"AP")
            else get_annotation_string(annotation, b"Name"),
        )
        for annotation in iter_annotations(page)
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_STAMP
        and not is_hidden_annotation(annotation)
    ]


def _has_visible_annotations(page: pdfium.PdfPage) -> bool:
    """Return whether `page` has annotations to flatten."""
    has_visible_annotations = False
    for annotation in iter_annotations(page):
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        if is_hidden_annotation(annotation):
            # Flattening ignores the NoView flag.
            raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)
        elif subtype in _DRAWN_ANNOTATION_TYPES or (
            subtype in _TEXT_ANNOTATION_TYPES and raw.FPDFAnnot_HasKey(annotation, b"AP")
        ):
            has_visible_annotations = True
    return has_visible_annotations
