"""List the files of a PDF portfolio."""

import io
import re
from pathlib import Path

from pypdf import PdfReader, PdfWriter
from pypdf.errors import LimitReachedError, PyPdfError
from pypdf.generic import EmbeddedFile

from pipeline.domain.findings import Finding
from pipeline.domain.members import check_member_count
from pipeline.engines.containers.entries import (
    Container,
    Entry,
    create_damage_finding,
    create_memory_entry,
)
from pipeline.engines.reading.formats import check_file_size

# Files in a portfolio's folders have the folder's id as a prefix.
_FOLDER_PREFIX = re.compile(r"^<\d+>")
_VIEWER_ADVICE = re.compile(r"(?i)portfolio|porte-documents|cartera|acrobat|adobe reader")
_AMOUNT = re.compile(r"\d[.,]\d\d\b")
_MAX_COVER_TEXT_LENGTH = 600
# All files are held in memory, because a stream's decoded size is not known in advance.
MAX_PORTFOLIO_BYTES = 400_000_000


def open_portfolio(path: Path) -> Container:
    with path.open("rb") as file:
        reader = PdfReader(file)
        attachments = list(reader.attachment_list)
        check_member_count(len(attachments))
        entries = [_create_cover_entry(reader)]
        size_bytes = 0
        for attachment in attachments:
            entries.append(_create_entry(attachment))
            size_bytes += entries[-1].size
            advice = "Extract its files and upload those."
            check_file_size(size_bytes, MAX_PORTFOLIO_BYTES, "unpacked portfolio", advice)
    return Container(entries)


def _create_entry(attachment: EmbeddedFile) -> Entry:
    name = _FOLDER_PREFIX.sub("", attachment.alternative_name or attachment.name)
    try:
        return create_memory_entry(name, attachment.content)
    except LimitReachedError:
        message = "This file is too large to unpack from a portfolio. Extract it and upload that."
        return Entry(name, finding=Finding("too-large", "file", message))
    except PyPdfError, KeyError:
        return Entry(name, finding=create_damage_finding())


def _create_cover_entry(reader: PdfReader) -> Entry:
    """Return the portfolio's own pages, which are usually a notice for viewers that ignore it."""
    if len(reader.pages) == 1:
        page = reader.pages[0]
        text = page.extract_text()
        is_notice = len(text) < _MAX_COVER_TEXT_LENGTH and _VIEWER_ADVICE.search(text)
        # A short invoice can mention a portfolio too.
        if (is_notice and not _AMOUNT.search(text)) or not page.get("/Contents"):
            return Entry("cover.pdf", ignore_reason="The portfolio's cover sheet")
    writer, output = PdfWriter(), io.BytesIO()
    for page in reader.pages:
        writer.add_page(page)
    writer.write(output)
    return create_memory_entry("cover.pdf", output.getvalue())
