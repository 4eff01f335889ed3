import io

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from pypdf import PdfWriter

from pipeline.engines.reading.api import inspect_file, read_pages, split_file
from shared.errors import UnusableInputError
from tests.engines.reading.file_builders import (
    edit_pdf,
    encode_image,
    inspect_with_defaults,
    make_image_drawer,
    make_pdf,
    make_text_drawer,
    make_tiff,
    read_content,
    save_file,
)

UBL = (
    b'<Invoice xmlns="urn:oasis:names:specification:ubl:schema:xsd:Invoice-2">'
    b'<ID>A-17</ID><Name>Harbour Supplies</Name><File mimeCode="a/b">QUJD</File></Invoice>'
)
CII = b'<r:CrossIndustryInvoice xmlns:r="urn:x"><r:ID>A-17</r:ID></r:CrossIndustryInvoice>'
NOISE = Image.effect_noise((64, 48), 60)
VALID_FILES = {
    ".pdf": make_pdf(make_text_drawer(), make_text_drawer(), make_text_drawer()),
    ".tif": make_tiff(NOISE, NOISE, NOISE, compression="tiff_lzw"),
    ".jpg": encode_image(NOISE, "JPEG"),
    ".png": encode_image(NOISE),
    ".webp": encode_image(NOISE, "WEBP"),
    ".xml": UBL,
}


def get_inspection_error(directory, content, max_pages=5000, max_megapixels=250):
    with pytest.raises(UnusableInputError) as exc_info:
        inspect_file(save_file(directory, content), max_pages, max_megapixels)
    return exc_info.value


@pytest.mark.parametrize("extension", VALID_FILES)
def test_detects_format_from_content(tmp_path, extension):
    info = inspect_with_defaults(save_file(tmp_path, VALID_FILES[extension]))
    assert (info.extension, info.page_count) == (extension, 3 if extension in ".pdf.tif" else 1)


@pytest.mark.parametrize("extension", VALID_FILES)
@pytest.mark.parametrize("kept_fraction", [0.3, 0.7, 0.95])
def test_rejects_truncated_file(tmp_path, extension, kept_fraction):
    full_content = VALID_FILES[extension]
    assert (
        get_inspection_error(tmp_path, full_content[: int(len(full_content) * kept_fraction)]).code
        == "truncated"
    )


def test_rejects_pdf_truncated_in_incremental_update(tmp_path):
    writer, output = (
        PdfWriter(io.BytesIO(make_pdf(make_text_drawer())), incremental=True),
        io.BytesIO(),
    )
    writer.add_blank_page()
    writer.write(output)
    assert get_inspection_error(tmp_path, output.getvalue()[:-60]).code == "truncated"


def test_ignores_leading_and_trailing_bytes_in_pdf(tmp_path):
    content = b"\r\n\r\n" + VALID_FILES[".pdf"] + b"<html>sent</html>" + b"\0" * 5000
    assert inspect_with_defaults(save_file(tmp_path, content)).page_count == 3


@pytest.mark.parametrize(
    "content",
    [b"", b" \r\n", edit_pdf(make_pdf(make_text_drawer()), lambda writer: writer.remove_page(0))],
)
def test_rejects_empty_file(tmp_path, content):
    assert get_inspection_error(tmp_path, content).code == "empty"


def test_empty_pdf_does_not_report_previous_pdfium_error(tmp_path):
    get_inspection_error(
        tmp_path, edit_pdf(make_pdf(make_text_drawer()), lambda writer: writer.encrypt("secret"))
    )
    assert (
        get_inspection_error(
            tmp_path, edit_pdf(make_pdf(make_text_drawer()), lambda writer: writer.remove_page(0))
        ).code
        == "empty"
    )


def test_rejects_encrypted_pdf(tmp_path):
    error = get_inspection_error(
        tmp_path, edit_pdf(make_pdf(make_text_drawer()), lambda writer: writer.encrypt("secret"))
    )
    assert error.code == "locked"
    assert "password" in error.message


@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        (b"<!DOCTYPE html><p>Sign in", "web page"),
        (b"<order><line/></order>", "XML other than"),
        (b"<Invoice><ID>1</ID></Invoice>", "XML other than"),
        (b"date,amount\n", "plain text"),
        (encode_image(NOISE, "GIF"), "GIF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_names_unsupported_format(tmp_path, content, format_name):
    error = get_inspection_error(tmp_path, content)
    assert error.code == "unsupported"
    assert format_name in error.message


@pytest.mark.parametrize("extension", [".pdf", ".tif"])
def test_page_limit_is_inclusive(tmp_path, extension):
    assert inspect_file(save_file(tmp_path, VALID_FILES[extension]), 3, 1).page_count == 3
    assert get_inspection_error(tmp_path, VALID_FILES[extension], max_pages=2).code == "too-large"


@pytest.mark.parametrize(
    "make_file", [encode_image, make_tiff, lambda image: make_pdf(make_image_drawer(image))]
)
def test_rejects_image_over_pixel_limit(tmp_path, make_file):
    error = get_inspection_error(
        tmp_path, make_file(Image.new("L", (1500, 1000))), max_megapixels=1
    )
    assert error.code == "too-large"
    assert "1,500 by 1,000" in error.message


@pytest.mark.parametrize("xml", [UBL, CII, b"\xef\xbb\xbf" + CII, CII.decode().encode("utf-16")])
def test_detects_standalone_or_attached_einvoice(tmp_path, xml):
    def add_attachments(writer):
        writer.add_attachment("factur-x.xml", b"<notes/>")
        writer.add_attachment("other.bin", xml)

    assert inspect_with_defaults(save_file(tmp_path, xml)).invoice_xml == xml
    assert (
        inspect_with_defaults(
            save_file(tmp_path, edit_pdf(make_pdf(make_text_drawer()), add_attachments))
        ).invoice_xml
        == xml
    )


def test_reads_xml_invoice_as_one_page_without_attachments(tmp_path):
    (page,) = read_content(tmp_path, UBL)
    assert (page.engine, page.text) == ("xml", "A-17\nHarbour Supplies")


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    extension=st.sampled_from(sorted(VALID_FILES)),
    changes=st.lists(st.tuples(st.integers(-400, 400), st.integers(0, 255)), max_size=4),
)
@example(extension=".pdf", changes=[])
@example(extension=".tif", changes=[])
@example(extension=".jpg", changes=[])
@example(extension=".png", changes=[])
@example(extension=".webp", changes=[])
@example(extension=".xml", changes=[])
def test_corrupt_file_is_rejected_or_yields_every_page(tmp_path_factory, extension, changes):
    content, directory = bytearray(VALID_FILES[extension]), tmp_path_factory.mktemp("damaged")
    for offset, value in changes:
        content[offset % len(content)] = value
    path = save_file(directory, content)
    try:
        page_numbers = range(1, inspect_file(path, 10, 1).page_count + 1)
        assert [page.number for page in read_pages(path, page_numbers, ocr=False)] == list(
            page_numbers
        )
        parts = split_file(
            path, [(page_number, page_number) for page_number in page_numbers], directory
        )
        assert len(parts) == len(page_numbers) > 0
        assert all(part.stat().st_size for part in parts)
    except UnusableInputError:
        # Only a file that was modified may be rejected.
        if content == VALID_FILES[extension]:
            raise
