import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps
from pypdf.generic import NameObject, NullObject
from reportlab.graphics.barcode.code39 import Standard39

from pipeline.domain.pages import Box
from pipeline.engines.reading.api import (
    create_separator_sheet,
    read_pages,
    render_page,
    reread_region,
)
from tests.engines.reading.file_builders import (
    PAGE_SIZE,
    PROSE,
    TEXT,
    combine_drawers,
    edit_pdf,
    encode_image,
    find_word,
    make_image_drawer,
    make_pdf,
    make_text_drawer,
    make_tiff,
    read_content,
    render_scan,
    save_file,
)
from tests.specimens import drawing

CLEAN_SCAN = render_scan()


def make_transparent_png():
    image = Image.new("RGBA", CLEAN_SCAN.size, "black")
    image.putalpha(ImageOps.invert(CLEAN_SCAN))
    return encode_image(image)


def make_fax_tiff():
    half_height_image = CLEAN_SCAN.resize((CLEAN_SCAN.width, CLEAN_SCAN.height // 2)).convert(
        "1", dither=Image.Dither.NONE
    )
    return make_tiff(half_height_image, compression="group3", dpi=(204, 102))


def make_exif_rotated_image(image_format):
    exif = Image.Exif()
    exif[274] = 6
    return encode_image(CLEAN_SCAN.rotate(90, expand=True), image_format, exif=exif)


def make_blank_scan(brightness=235):
    noise = np.random.default_rng(1).normal(brightness, 4, (1100, 800))
    return Image.fromarray(noise.clip(0, 255).astype(np.uint8))


SCAN_ENCODERS = {
    "webp": lambda: encode_image(CLEAN_SCAN, "WEBP"),
    "cmyk jpeg": lambda: encode_image(CLEAN_SCAN.convert("CMYK"), "JPEG"),
    "transparent png": make_transparent_png,
    "16-bit tiff": lambda: make_tiff(
        Image.fromarray(np.asarray(CLEAN_SCAN).astype(np.uint16) * 257)
    ),
    "big tiff": lambda: make_tiff(CLEAN_SCAN, big_tiff=True),
    "fax": make_fax_tiff,
    "exif jpeg": lambda: make_exif_rotated_image("JPEG"),
    "exif tiff": lambda: make_exif_rotated_image("TIFF"),
    "metres-wide pdf": lambda: make_pdf(
        make_image_drawer(CLEAN_SCAN, (12000, 8400)), size=(12100, 8500)
    ),
    "rotated pdf": lambda: edit_pdf(
        make_pdf(
            make_image_drawer(CLEAN_SCAN.rotate(90, expand=True), PAGE_SIZE[::-1]),
            size=PAGE_SIZE[::-1],
        ),
        lambda writer: writer.pages[0].rotate(90),
    ),
}


@pytest.mark.parametrize("encoding", SCAN_ENCODERS)
def test_reads_same_text_from_every_encoding(tmp_path, encoding):
    (page,) = read_content(tmp_path, SCAN_ENCODERS[encoding]())
    assert (page.text, page.rotation) == (TEXT, 0)
    assert page.width / page.height == pytest.approx(400 / 280, rel=0.02)


def test_reads_heic_photo(tmp_path):
    heic = (Path(__file__).parent / "photo.heic").read_bytes()
    assert read_content(tmp_path, heic)[0].text == TEXT


@pytest.mark.parametrize(("rotation", "skew"), [(0, 0), (90, 0), (180, 2), (270, -1), (0, 8)])
def test_rotated_or_skewed_scan_matches_original_words_and_boxes(tmp_path, rotation, skew):
    image = CLEAN_SCAN.rotate(skew, Image.Resampling.BICUBIC, fillcolor=255).rotate(
        rotation, expand=True
    )
    (original_page,), (page,) = (
        read_content(tmp_path, make_pdf(make_text_drawer())),
        read_content(tmp_path, encode_image(image)),
    )
    assert (page.text, page.rotation) == (TEXT, rotation)
    assert page.skew == pytest.approx(skew, abs=0.4)
    for actual_word, expected_word in zip(page.words, original_page.words, strict=True):
        assert actual_word.box == pytest.approx(expected_word.box, abs=0.012)


@pytest.mark.parametrize("rotation", [0, 270])
def test_reads_inverted_and_faint_text_on_dense_page(tmp_path, rotation):
    def draw_inverted_and_faint_text(canvas):
        canvas.rect(30, 235, 200, 24, fill=True)
        canvas.setFillGray(1)
        make_text_drawer(["Delivery note"], top=242)(canvas)
        canvas.setFillGray(0.85)
        make_text_drawer(["Customer copy"], font_size=11, top=30)(canvas)

    image = render_scan(
        make_pdf(
            combine_drawers(
                make_text_drawer(PROSE, font_size=11, top=200), draw_inverted_and_faint_text
            )
        ),
        2.5,
    )
    (page,) = read_content(tmp_path, encode_image(image.rotate(rotation, expand=True)))
    assert page.text.splitlines() == ["Delivery note", *PROSE, "Customer copy"]


def test_reads_decimal_points_and_repeated_digits_in_small_print(tmp_path):
    numeric_lines = ["Fee 4.11 of 1,000,000.00", "Account 2222222222 and 1111111111"]
    image = render_scan(make_pdf(make_text_drawer([*PROSE, *numeric_lines], font_size=8)), 2.5)
    assert (
        read_content(tmp_path, encode_image(image, "JPEG"))[0].text.splitlines()[-2:]
        == numeric_lines
    )


def test_cell_borders_split_words_and_produce_no_text(tmp_path):
    def draw_table(canvas):
        canvas.grid([36, 72, 108, 144], [200, 220, 240])
        for x, text in [(41, "4820"), (77, "7350"), (113, "9064")]:
            canvas.drawString(x, 225, text)

    (page,) = read_content(tmp_path, encode_image(render_scan(make_pdf(draw_table))))
    assert [page_word.text for page_word in page.words] == ["4820", "7350", "9064"]


def test_smudged_word_has_lower_confidence(tmp_path):
    image = CLEAN_SCAN.copy()
    ImageDraw.Draw(image).ellipse((290, 128, 316, 150), fill=40)
    (page,) = read_content(tmp_path, encode_image(image))
    assert min(page_word.confidence for page_word in page.lines[1][2:]) < 0.8
    assert find_word(page, "Harbour").confidence > 0.95


@pytest.mark.parametrize("ocr", [True, False])
def test_blank_detection_ignores_artifacts_but_not_faint_stamp(tmp_path, ocr):
    noisy_page, stamped_page = make_blank_scan(), make_blank_scan()
    draw = ImageDraw.Draw(noisy_page)
    draw.rectangle((0, 0, 12, 1100), fill=20)
    draw.line((0, 370, 800, 374), fill=205)
    for spot in [(40, 300, 64, 324), (40, 700, 64, 724), (400, 500, 402, 502), (600, 90, 603, 92)]:
        draw.ellipse(spot, fill=15)
    ImageDraw.Draw(stamped_page).text((300, 500), "RECEIVED", fill=213, font_size=30)
    pages = read_content(tmp_path, make_tiff(noisy_page, stamped_page), ocr=ocr)
    assert [page.blank for page in pages] == [True, False]


def make_barcode_drawer(text):
    return lambda canvas: Standard39(text, barWidth=1.4, barHeight=50, checksum=0).drawOn(
        canvas, 60, 60
    )


def test_detects_digital_and_scanned_separator_sheet(tmp_path):
    scanned_image = render_scan(create_separator_sheet()).rotate(
        94, Image.Resampling.BICUBIC, expand=True, fillcolor=255
    )
    assert read_content(tmp_path, create_separator_sheet())[0].separator
    assert read_content(tmp_path, encode_image(scanned_image, "JPEG", quality=40))[0].separator


@pytest.mark.parametrize(("code", "is_separator"), [("PATCHT", True), ("ORDER-7", False)])
def test_only_separator_barcode_marks_separator(tmp_path, code, is_separator):
    for content in (
        make_pdf(make_barcode_drawer(code)),
        make_pdf(combine_drawers(make_text_drawer(), make_barcode_drawer(code))),
    ):
        assert read_content(tmp_path, content, ocr=False)[0].separator is is_separator
    assert (
        read_content(
            tmp_path, encode_image(render_scan(make_pdf(make_barcode_drawer(code)))), ocr=False
        )[0].separator
        is is_separator
    )


def test_text_page_with_barcode_is_not_separator(tmp_path):
    content = make_pdf(
        combine_drawers(make_text_drawer(PROSE, font_size=9), make_barcode_drawer("PATCHT"))
    )
    assert not read_content(tmp_path, content)[0].separator


def test_marks_undecodable_pdf_page_damaged_and_reads_other_pages(tmp_path):

    def corrupt_content(writer):
        (image,) = writer.pages[1]["/Resources"]["/XObject"].values()
        image.get_object()._data = image.get_object()._data[:4000] + b"~>"
        writer.pages[2][NameObject("/Contents")] = NullObject()

    content = make_pdf(
        make_text_drawer(), make_image_drawer(CLEAN_SCAN), make_text_drawer(), make_text_drawer()
    )
    content = edit_pdf(content, corrupt_content).replace(b"/Contents null", b"/Contents 99 0 R")
    pages = read_content(tmp_path, content)
    assert [page.text for page in pages] == [TEXT, "", "", TEXT]
    assert [bool(page.damage) for page in pages] == [False, True, True, False]
    assert not any(page.blank for page in pages)


def test_marks_undecodable_tiff_page_damaged(tmp_path):
    content = bytearray(make_tiff(CLEAN_SCAN, CLEAN_SCAN, compression="tiff_deflate"))
    content[8:200] = bytes(192)
    pages = read_content(tmp_path, content, ocr=False)
    assert [bool(page.damage) for page in pages] == [True, False]


def test_downscales_oversized_page(tmp_path):
    oversized_image = CLEAN_SCAN.convert("1").resize((8000, 5600))
    (page,) = read_content(tmp_path, make_tiff(oversized_image, compression="group4"), ocr=False)
    assert (page.width, page.height, page.blank) == (4000, 2800, False)
    assert Image.open(io.BytesIO(page.thumbnail)).size == (384, 269)


@pytest.fixture(scope="module")
def skewed_scan(tmp_path_factory):
    image = CLEAN_SCAN.rotate(3, Image.Resampling.BICUBIC, fillcolor=255).rotate(90, expand=True)
    path = save_file(tmp_path_factory.mktemp("askew"), encode_image(image))
    return path, read_pages(path, [1])[0]


def test_word_boxes_cover_all_rendered_ink(skewed_scan):
    image = Image.open(io.BytesIO(render_page(*skewed_scan, 600)))
    assert image.size == (600, 420)
    assert image.getextrema()[0] < 100
    for page_word in skewed_scan[1].words:
        edges = np.multiply(page_word.box, image.size * 2) + np.array([-2, -2, 2, 2])
        ImageDraw.Draw(image).rectangle(edges.tolist(), fill=255)
    assert image.getextrema()[0] > 180


def test_reread_region_returns_only_words_in_box(skewed_scan):
    original_word = find_word(skewed_scan[1], "48213")
    (retried_word,) = reread_region(*skewed_scan, original_word.box)
    assert retried_word.text == "48213"
    assert retried_word.box == pytest.approx(original_word.box, abs=0.01)
    assert reread_region(*skewed_scan, Box(0.6, 0.7, 0.9, 0.8)) == []
    assert reread_region(*skewed_scan, Box(1, 1, 1, 1)) == []


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    size=st.tuples(*[st.sampled_from([1, 3, 17, 90, 420])] * 2),
    corner=st.tuples(st.integers(0, 300), st.integers(60, 200)),
    degrees=st.integers(0, 359),
    is_inverted=st.booleans(),
)
def test_word_boxes_are_in_bounds_for_any_crop(
    tmp_path_factory, size, corner, degrees, is_inverted
):
    cropped_image = CLEAN_SCAN.rotate(degrees, center=corner).crop(
        (*corner, *np.add(corner, size).tolist())
    )
    path = save_file(
        tmp_path_factory.mktemp("scrap"),
        encode_image(ImageOps.invert(cropped_image) if is_inverted else cropped_image),
    )
    (page,) = read_pages(path, [1])
    assert sorted((page.width, page.height)) == sorted(size)
    for page_word in [*page.words, *reread_region(path, page, Box(0, 0, 1, 1))]:
        assert 0 <= page_word.box.left <= page_word.box.right <= 1
        assert 0 <= page_word.box.top <= page_word.box.bottom <= 1


def test_reads_serif_comma_with_faint_descender(tmp_path):
    amounts = [f"{1000 + row * 3917.37:,.2f}" for row in range(12)]
    lines = [f"Service of the boiler and spare parts      {amount}" for amount in amounts]
    image = drawing.simulate_scan(
        make_pdf(make_text_drawer(lines, font_size=9, font="Times-Roman")), 0
    )
    (page,) = read_content(tmp_path, drawing.make_scanned_pdf([image]))
    assert [word.text for word in page.words if word.text[0].isdigit()] == amounts
