"""Strike-through lines, checkboxes and cropped numbers, in text layers and in scans."""

import pytest
from pypdf.generic import ArrayObject, FloatObject

from pipeline.domain.pages import Box, drop_unchecked_options
from pipeline.engines.reading.api import read_pages, reread_region
from tests.engines.reading.file_builders import (
    edit_pdf,
    encode_image,
    make_pdf,
    read_content,
    render_scan,
    save_file,
)

SOURCES = pytest.mark.parametrize("is_scanned", [False, True])


def read_drawing(directory, draw, is_scanned):
    content = make_pdf(draw)
    if is_scanned:
        content = encode_image(render_scan(content, 2.5).rotate(0.8, resample=3, fillcolor=255))
    return read_content(directory, content)[0]


def draw_row(canvas, y, old_value, new_value=""):
    canvas.drawString(40, y, "Entry")
    canvas.drawString(140, y, old_value)
    canvas.drawString(230, y, new_value)
    return 140 + canvas.stringWidth(old_value)


@SOURCES
def test_struck_values_give_way_to_replacements(tmp_path, is_scanned):
    def draw(canvas):
        canvas.line(139, 234, draw_row(canvas, 230, "480.50", "455.00") + 1, 234)
        canvas.line(137, 192, draw_row(canvas, 190, "Marta Olsen", "Ida Brand") + 3, 195)
        canvas.rect(140, 153.5, draw_row(canvas, 150, "1987", "1978") - 140, 0.9, 0, 1)

    page = read_drawing(tmp_path, draw, is_scanned)
    assert " ".join(page.text.split()) == "Entry 455.00 Entry Ida Brand Entry 1978"
    assert "480.50" in [word.text for word in page.struck]


@SOURCES
def test_underlines_rules_and_dotted_lines_strike_nothing(tmp_path, is_scanned):
    def draw(canvas):
        canvas.line(140, 228.5, draw_row(canvas, 230, "480.50"), 228.5)
        canvas.rect(137, 186, draw_row(canvas, 190, "7215") - 134, 16)
        draw_row(canvas, 150, "1987")
        canvas.line(10, 153, 390, 153)
        draw_row(canvas, 110, "3364")
        canvas.setDash(1, 2)
        canvas.line(120, 110, 300, 110)

    page = read_drawing(tmp_path, draw, is_scanned)
    assert page.struck == ()
    assert all(value in page.text for value in ("480.50", "7215", "1987", "3364"))


def test_applies_strike_out_annotation(tmp_path):
    corners = ArrayObject(map(FloatObject, (140, 241, 177, 241, 140, 227, 177, 227)))
    annotation = {"/Subtype": "/StrikeOut", "/Rect": [140, 227, 177, 241], "/QuadPoints": corners}
    content = edit_pdf(
        make_pdf(lambda canvas: draw_row(canvas, 230, "480.50", "455.00")),
        lambda writer: writer.add_annotation(0, annotation),
    )
    assert read_content(tmp_path, content)[0].text.split() == ["Entry", "455.00"]


@SOURCES
@pytest.mark.parametrize("mark", ["cross", "tick", "letter"])
def test_checked_box_selects_its_option(tmp_path, is_scanned, mark):
    def draw(canvas):
        for x, label in ((40, "Invoice"), (160, "Credit note")):
            canvas.rect(x, 200, 12, 12)
            canvas.drawString(x + 18, 201, label)
        if mark == "cross":
            canvas.lines([(160, 200, 172, 212), (160, 212, 172, 200)])
        elif mark == "tick":
            canvas.lines([(162, 206, 165, 202), (165, 202, 174, 215)])
        else:
            canvas.drawString(162, 202, "X")

    page = read_drawing(tmp_path, draw, is_scanned)
    assert sorted((checkbox.label, checkbox.is_checked) for checkbox in page.checkboxes) == [
        ("Credit note", True),
        ("Invoice", False),
    ]
    assert drop_unchecked_options(page).text == "Credit note"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[ ] Invoice   [x] Credit note", "Credit note"),
        ("Invoice [X]   Credit note [ ]", "Invoice"),
        ("[ ] Invoice   [ ] Credit note", "Invoice Credit note"),
    ],
)
def test_reads_typed_checkboxes(tmp_path, text, expected):
    page = read_drawing(tmp_path, lambda canvas: canvas.drawString(40, 200, text), False)
    assert " ".join(drop_unchecked_options(page).text.split()) == expected


@SOURCES
@pytest.mark.parametrize(("right", "is_cropped"), [(404, True), (394, False)])
def test_records_numbers_cut_by_the_edge(tmp_path, is_scanned, right, is_cropped):
    def draw(canvas):
        canvas.drawString(40, 140, "Total due")
        canvas.drawRightString(right, 140, "1,480.56")

    assert bool(read_drawing(tmp_path, draw, is_scanned).cropped) == is_cropped


def draw_stamped_page(canvas, gray, font_size, positions, text):
    canvas.saveState()
    canvas.setFillGray(gray)
    canvas.setFont("Helvetica-Bold", font_size)
    canvas.rotate(30)
    for x, y in positions:
        canvas.drawString(x, y, text)
    canvas.restoreState()
    for index in range(16):
        canvas.drawString(60, 780 - 30 * index, f"Parcel weight {410 + index}")


@pytest.mark.parametrize(
    ("gray", "font_size", "positions", "text"),
    [
        (0.3, 40, [(350, 50)], "CANCELLED"),
        (0.8, 110, [(330, 250)], "DRAFT"),
        (0.8, 11, [(x, y) for x in (200, 400, 600) for y in range(100, 600, 90)], "Client 50412"),
    ],
)
def test_separates_stamp_from_words_of_scan(tmp_path, gray, font_size, positions, text):
    content = make_pdf(
        lambda canvas: draw_stamped_page(canvas, gray, font_size, positions, text), size=(595, 842)
    )
    page = read_content(tmp_path, encode_image(render_scan(content, 2)))[0]
    assert text in [stamp.text for stamp in page.stamps]
    assert page.text.splitlines() == [f"Parcel weight {410 + index}" for index in range(16)]


def test_rereading_a_region_does_not_restore_struck_value(tmp_path):
    def draw(canvas):
        canvas.line(139, 234, draw_row(canvas, 230, "480.50", "455.00") + 1, 234)

    path = save_file(tmp_path, encode_image(render_scan(make_pdf(draw), 2.5)))
    (page,) = read_pages(path, [1])
    assert [word.text for word in reread_region(path, page, Box(0.3, 0.13, 0.8, 0.2))] == ["455.00"]
