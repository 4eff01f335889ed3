"""The PDF that is embedded in an XML invoice, whose pages are shown as the invoice's pages."""

import base64
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from xml.etree.ElementTree import Element

import pypdfium2 as pdfium

from pipeline.engines.reading.invoice_xml import load_content, parse_invoice
from shared.bounded_xml import is_attachment

# Every syntax has this word in its tags. The optional null bytes match UTF-16.
_ATTACHMENT_TAG = re.compile(rb"\0?".join(bytes([letter]) for letter in b"Attachment"))
_MAX_CANDIDATE_COUNT = 20
_MAX_COMPARED_VALUE_COUNT = 500


def _select_embedded_pdf(invoice: Element) -> bytes | None:
    """Return the readable PDF in `invoice` whose first page prints most of the XML's values.

    The others are annexes. `invoice` must have been parsed with `keep_attachments`.
    """
    attachments = [element for element in invoice.iter() if is_attachment(element) and element.text]
    text_by_pdf = {}
    for attachment in attachments[:_MAX_CANDIDATE_COUNT]:
        with suppress(ValueError, pdfium.PdfiumError):
            content = base64.b64decode(attachment.text or "")
            if content.startswith(b"%PDF-") and b"%%EOF" in content[-1024:]:
                with pdfium.PdfDocument(content) as document:
                    text_by_pdf[content] = document[0].get_textpage().get_text_bounded()
    if not text_by_pdf:
        return None
    texts = ((element.text or "").strip() for element in invoice.iter())
    values = list(dict.fromkeys(text for text in texts if 3 < len(text) < 100))
    del values[_MAX_COMPARED_VALUE_COUNT:]
    return max(text_by_pdf, key=lambda pdf: sum(value in text_by_pdf[pdf] for value in values))


@contextmanager
def open_page_source(path: Path) -> Iterator[Path]:
    """Yield the file with the pages of the e-invoice at `path`: its PDF, or else `path` itself."""
    if not (content := _load_embedded_pdf(path)):
        yield path
        return
    pdf_path = path.with_name(uuid.uuid4().hex)
    try:
        pdf_path.write_bytes(content)
        yield pdf_path
    finally:
        # PDFium keeps the last document open, so unlinking alone would free no blocks.
        with suppress(OSError):
            os.truncate(pdf_path, 0)
            pdf_path.unlink()


def _load_embedded_pdf(path: Path) -> bytes | None:
    content = load_content(path)
    if not _ATTACHMENT_TAG.search(content):
        return None
    return _select_embedded_pdf(parse_invoice(content, keep_attachments=True))
