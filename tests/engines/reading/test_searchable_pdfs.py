"""Searchable PDFs, as Poppler and PDFium read and render them."""

import io
import re
import subprocess
from dataclasses import replace

import numpy as np
import pypdfium2 as pdfium
import pytest
from PIL import Image, ImageDraw, ImageOps
from pypdf import PdfReader, PdfWriter

from pipeline.domain.pages import Box, Page, Word, deserialize_page
from pipeline.engines.reading.api import render_page
from pipeline.engines.reading.searchable.writer import write_searchable_pdf
from pipeline.runtime.document_files import load_serialized_pages
from tests.harness import run_mailroom
from tests.servers import require_executable
from tests.specimens.drawing import make_scanned_pdf, simulate_scan
from tests.web.documents import build_card_pdf

WIDTH, HEIGHT = 600, 400
MARK_BOX = Box(0.1, 0.2, 0.3, 0.25)


def draw_marked_image():
    image = Image.new("L", (WIDTH, HEIGHT), 255)
    ImageDraw.Draw(image).rectangle((60, 80, 180, 100), fill=0)
    return image


def encode_image(image, image_format, **options):
    output = io.BytesIO()
    image.save(output, image_format, **options)
    return output.getvalue()


def write_pdf(tmp_path, content, page):
    (tmp_path / "source").write_bytes(content)
    write_searchable_pdf(tmp_path / "source", [page], tmp_path / "searchable.pdf")
    return tmp_path / "searchable.pdf"


def run_pdftotext(path, *options):
    command = [require_executable("pdftotext", "poppler-utils"), *options, path, "-"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    return re.sub("[\u202a-\u202e]", "", result.stdout)


def find_ink_box(image):
    left, top, right, bottom = (
        ImageOps.invert(image.convert("L")).point(lambda v: v > 128).getbbox()
    )
    return left / image.width, top / image.height, right / image.width, bottom / image.height


def assert_text_covers_ink(path):
    with pdfium.PdfDocument(path) as document:
        left, top, right, bottom = find_ink_box(document[0].render(scale=2).to_pil())
        width, height = document[0].get_size()
    (edges,) = re.findall(
        r'<word xMin="(.*?)" yMin="(.*?)" xMax="(.*?)" yMax="(.*?)"',
        run_pdftotext(path, "-bbox", "-cropbox"),
    )
    text_left, text_top, text_right, text_bottom = map(float, edges)
    assert ((text_left + text_right) / 2 / width, (text_top + text_bottom) / 2 / height) == (
        pytest.approx(((left + right) / 2, (top + bottom) / 2), abs=0.012)
    )
    assert (text_right - text_left) / width == pytest.approx(right - left, abs=0.015)


@pytest.mark.parametrize(
    ("image_format", "mode", "options"),
    [
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {"dpi": (300, 300)}),
        ("PNG", "RGBA", {}),
        ("PNG", "P", {}),
        ("PNG", "1", {}),
        ("WEBP", "RGB", {"lossless": True}),
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "1", {"compression": "group4", "tiffinfo": {262: 0}}),
        ("TIFF", "1", {"compression": "group4", "strip_size": 750}),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}),
    ],
)
def test_text_covers_its_ink_in_each_format(tmp_path, image_format, mode, options):
    content = encode_image(draw_marked_image().convert(mode), image_format, **options)
    path = write_pdf(tmp_path, content, Page(1, WIDTH, HEIGHT, (Word("Mark", MARK_BOX, 1, 0),)))

    assert_text_covers_ink(path)
    stream = PdfReader(path).pages[0]["/Resources"]["/XObject"]["/Scan"]
    if image_format == "JPEG" or options == {"compression": "group4"}:
        assert stream._data in content
    elif mode == "RGB":
        assert stream.get_data() == draw_marked_image().convert(mode).tobytes()


@pytest.mark.parametrize("image_format", ["JPEG", "TIFF"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_applies_exif_orientation(tmp_path, image_format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    content = encode_image(draw_marked_image(), image_format, exif=exif)
    displayed = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    path = write_pdf(tmp_path, content, Page(1, *displayed.size))

    with pdfium.PdfDocument(path) as document:
        rendered_box = find_ink_box(document[0].render().to_pil())
    assert rendered_box == pytest.approx(find_ink_box(displayed), abs=0.015)


@pytest.mark.parametrize(
    ("rotation", "page_rotation", "skew"), [(0, 0, 4), (90, 0, -3), (180, 270, 0), (270, 90, 2)]
)
def test_text_follows_rotation_skew_and_crop_box(tmp_path, rotation, page_rotation, skew):
    scan = (
        draw_marked_image()
        .rotate(skew, fillcolor=255)
        .rotate(rotation + page_rotation, expand=True)
    )
    writer = PdfWriter(clone_from=io.BytesIO(encode_image(scan, "PDF")))
    writer.pages[0].rotation = page_rotation
    writer.pages[0].cropbox.lower_left = (20, 10)
    writer.write(tmp_path / "scan.pdf")
    page = Page(1, WIDTH, HEIGHT, rotation=rotation, skew=skew)
    # Word boxes are in the coordinates of the image that the review app shows.
    box = find_ink_box(Image.open(io.BytesIO(render_page(tmp_path / "scan.pdf", page, 600))))
    page = replace(page, words=(Word("Mark", Box(*box), 1, 0),))

    assert_text_covers_ink(write_pdf(tmp_path, (tmp_path / "scan.pdf").read_bytes(), page))


def test_arabic_is_extracted_in_logical_order(tmp_path):
    texts = ["محمود", "درويش", "البروة"]
    words = [
        Word(text, Box(0.75 - 0.2 * index, 0.1, 0.92 - 0.2 * index, 0.16), 1, 0)
        for index, text in enumerate(texts)
    ]
    many_characters = "".join(map(chr, range(0x4E00, 0x4E00 + 120)))
    words.append(Word(many_characters, Box(0.05, 0.5, 0.95, 0.52), 1, 1))
    words.append(Word("Häuselmann", Box(0.1, 0.7, 0.4, 0.76), 1, 2))
    content = encode_image(draw_marked_image(), "PNG")
    path = write_pdf(tmp_path, content, Page(1, WIDTH, HEIGHT, tuple(words)))

    with pdfium.PdfDocument(path) as document:
        pdfium_text = document[0].get_textpage().get_text_range()
    for text in (run_pdftotext(path), pdfium_text):
        assert " ".join(texts) in text and "Häuselmann" in text and many_characters in text


def test_existing_text_layer_is_not_repeated(tmp_path):
    page = Page(1, WIDTH, HEIGHT, (Word("Mark", MARK_BOX, 1, 0),))
    first_pdf = write_pdf(tmp_path, encode_image(draw_marked_image(), "PNG"), page).read_bytes()
    page = replace(page, words=(*page.words, Word("Added", Box(0.5, 0.6, 0.7, 0.65), 1, 1)))
    (tmp_path / "again").mkdir()

    path = write_pdf(tmp_path / "again", first_pdf, page)
    assert PdfReader(path).pages[0].extract_text().split() == ["Mark", "Added"]


def test_export_makes_scanned_card_searchable(harness, tmp_path):
    scan = make_scanned_pdf([simulate_scan(build_card_pdf(), skew=1.5)])
    (card,) = harness.process_file("card.pdf", scan)
    harness.process_file("empty.pdf", b"")
    command = ("export", tmp_path / "out", "--data", harness.root)
    assert run_mailroom(*command, "--searchable-pdf").returncode == 0

    (path,) = (tmp_path / "out" / "searchable").iterdir()
    assert (path.name, path.stat().st_mode & 0o777) == (f"{card.id}.pdf", 0o600)
    assert "Salim Haddad" in run_pdftotext(path)
    assert (harness.root / card.location).read_bytes() == scan
    with pdfium.PdfDocument(path) as exported, pdfium.PdfDocument(scan) as original:
        assert np.array_equal(*(pdf[0].render().to_numpy() for pdf in (exported, original)))
    # Its text layer must not pass for born-digital text if the file is uploaded again.
    (reuploaded,) = harness.process_file("again.pdf", path.read_bytes())
    assert deserialize_page(load_serialized_pages(harness.services, reuploaded)[0]).engine == "ocr"

    assert run_mailroom(*command).returncode == 0
    assert not path.parent.exists()
