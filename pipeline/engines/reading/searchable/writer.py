"""Assemble a searchable PDF from a stored file and the words that were read from it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pypdf import PdfWriter

from pipeline.domain.pages import Page
from pipeline.engines.reading.api import open_page_file
from pipeline.engines.reading.formats import DamagedPageError, Format, detect_format
from pipeline.engines.reading.pdf import document
from pipeline.engines.reading.pdf.parts import write_parts
from pipeline.engines.reading.searchable.text_overlay import add_text_overlay, build_page_matrix


def write_searchable_pdf(path: Path, pages: Sequence[Page], output_path: Path) -> None:
    """Write the consecutive `pages` of the file at `path` to `output_path`, without OCR."""
    with open_page_file(path) as source_path:
        if (file_format := detect_format(source_path)) is Format.PDF:
            # A part has no scripts, actions or attachments.
            write_parts(source_path, {(pages[0].number, pages[-1].number): output_path})
            pages = [_drop_existing_words(source_path, page) for page in pages]
            if not any(page.words for page in pages):
                return
            writer = PdfWriter(clone_from=output_path)
        else:
            from pipeline.engines.reading.searchable.image_pages import add_image_page

            writer = PdfWriter()
            for page in pages:
                add_image_page(writer, source_path, file_format, page)
    for pdf_page, page in zip(writer.pages, pages, strict=True):
        if page.words:
            add_text_overlay(writer, pdf_page, page)
    writer.write(output_path)


def _drop_existing_words(path: Path, page: Page) -> Page:
    """Return `page` without the words that the PDF's own text layer has at the same position."""
    if page.engine == "text" and not page.thumbnail:
        return replace(page, words=())
    with suppress(DamagedPageError), document.open_page(path, page.number) as pdf_page:
        text_page = pdf_page.get_textpage()
        if text_page.count_chars():
            matrix, width, height = build_page_matrix(
                pdf_page.get_bbox(), pdf_page.get_rotation(), page
            )
            missing_words = []
            for word in page.words:
                left, top, right, bottom = word.box
                edges = matrix.on_rect(
                    left * width, (1 - bottom) * height, right * width, (1 - top) * height
                )
                if word.text not in text_page.get_text_bounded(*edges):
                    missing_words.append(word)
            return replace(page, words=tuple(missing_words))
    return page
