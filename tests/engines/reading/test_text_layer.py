import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypdf.annotations import FreeText
from pypdf.generic import NameObject, StreamObject

from pipeline.engines.reading.pdf.text_quality import is_garbled
from pipeline.engines.reading.reading_order import PositionedWord, arrange_words
from tests.engines.reading.file_builders import (
    LINES,
    PROSE,
    TEXT,
    combine_drawers,
    edit_pdf,
    find_word,
    make_image_drawer,
    make_pdf,
    make_text_drawer,
    read_content,
    render_scan,
    save_file,
)


def draw_form_field(canvas):
    canvas.acroForm.textfield(name="amount", value="742.50", x=200, y=60, width=100, height=22)


def test_extracts_word_text_and_position(tmp_path):
    (page,) = read_content(tmp_path, make_pdf(make_text_drawer()))
    assert (page.text, page.engine, page.thumbnail) == (TEXT, "text", b"")
    assert find_word(page, "Harbour").box == pytest.approx((0.1, 0.13, 0.226, 0.19), abs=0.01)


def test_column_gap_ends_line_regardless_of_drawing_order(tmp_path):
    def draw_words(canvas):
        for x, y, text in [
            (300, 200, "9.50"),
            (40, 100, "End"),
            (70, 200, "due"),
            (40, 200, "Total"),
        ]:
            canvas.drawString(x, y, text)

    assert read_content(tmp_path, make_pdf(draw_words))[0].text == "Total due\n9.50\nEnd"


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotated_page_matches_upright_page(tmp_path, degrees):
    (upright_page,) = read_content(tmp_path, make_pdf(make_text_drawer()))
    (page,) = read_content(
        tmp_path,
        edit_pdf(make_pdf(make_text_drawer()), lambda writer: writer.pages[0].rotate(degrees)),
    )
    assert (page.words, page.rotation) == (upright_page.words, 360 - degrees)


def test_rotates_sideways_text_upright(tmp_path):
    draw_sideways = combine_drawers(
        lambda canvas: canvas.transform(0, 1, -1, 0, 280, 0), make_text_drawer()
    )
    (page,) = read_content(tmp_path, make_pdf(draw_sideways, size=(280, 400)))
    assert (page.text, page.rotation, page.width) == (TEXT, 90, 400)
    assert find_word(page, "Harbour").box.left == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize("has_appearance", [True, False])
def test_reads_form_values_with_position(tmp_path, has_appearance):
    def drop_appearance(writer):
        del writer.pages[0]["/Annots"][0].get_object()["/AP"]

    content = make_pdf(combine_drawers(make_text_drawer(), draw_form_field))
    (page,) = read_content(
        tmp_path, content if has_appearance else edit_pdf(content, drop_appearance)
    )
    assert page.text == f"{TEXT}\n742.50"
    assert find_word(page, "742.50").box.left == pytest.approx(0.5, abs=0.02)


def test_reads_free_text_annotation(tmp_path):
    annotation = FreeText(text="Paid in cash", rect=(200, 40, 320, 70))
    content = edit_pdf(
        make_pdf(make_text_drawer()), lambda writer: writer.add_annotation(0, annotation)
    )
    assert read_content(tmp_path, content)[0].text == f"{TEXT}\nPaid in cash"


def test_merges_scan_ocr_with_text_stamp(tmp_path):
    draw_stamp = make_text_drawer(["Scanned with a pocket scanner"], font_size=8, top=20)
    (page,) = read_content(
        tmp_path, make_pdf(combine_drawers(make_image_drawer(render_scan()), draw_stamp))
    )
    assert (page.engine, page.text) == ("ocr", f"{TEXT}\nScanned with a pocket scanner")
    assert page.thumbnail


@pytest.mark.parametrize("is_invisible", [True, False])
def test_ignores_embedded_ocr_layer(tmp_path, is_invisible):
    draw_incorrect_text = make_text_drawer(
        [line.replace("48213", "48218") for line in LINES], render_mode=3 * is_invisible
    )
    drawers = [make_image_drawer(render_scan()), draw_incorrect_text][:: 1 if is_invisible else -1]
    assert read_content(tmp_path, make_pdf(combine_drawers(*drawers)))[0].text == TEXT


@pytest.mark.parametrize("shift", [3, 0xE000])
def test_uses_ocr_for_invalid_character_map(tmp_path, shift):
    def replace_character_map(writer):
        mapping = StreamObject()
        mapping.set_data(b"1 beginbfrange <21> <7a> <%04x> endbfrange" % (0x21 + shift))
        for font in writer.pages[0]["/Resources"]["/Font"].values():
            font.get_object()[NameObject("/ToUnicode")] = writer._add_object(mapping)

    (page,) = read_content(tmp_path, edit_pdf(make_pdf(make_text_drawer()), replace_character_map))
    assert (page.engine, page.text) == ("ocr", TEXT)


@pytest.mark.parametrize(
    "text",
    [
        " ".join(PROSE),
        "Rechnungsnummer Zahlungsziel Mehrwertsteuer Gesamtbetrag Geschäftsführer Lieferschein",
        "Faktura sprzedawca nabywca wartość płatności przelew brutto ilość podatek zapłaty",
        "Счёт на оплату поставщик покупатель итого",
        "Total ********************** 12.00 \uf0b7 (net) 19% ==========",
    ],
)
def test_valid_text_is_not_garbled(text):
    assert not is_garbled([PositionedWord(token, 0, 0, 50, 10, 1) for token in text.split()])


def test_selects_engine_per_page(tmp_path):
    pages = read_content(
        tmp_path,
        make_pdf(make_text_drawer(), make_image_drawer(render_scan()), combine_drawers()),
        ocr=False,
    )
    assert [(page.engine, page.text, page.blank) for page in pages] == [
        ("text", TEXT, False),
        ("ocr", "", False),
        ("text", "", True),
    ]
    assert pages[1].thumbnail


def test_orders_arabic_logically_around_latin_phrase():
    visual_order = ["رقم", "New", "Street", "12", "شارع"]
    words = [
        PositionedWord(text, 40 * index, 0, 40 * index + 36, 10, 1)
        for index, text in enumerate(visual_order)
    ]
    assert [page_word.text for page_word in arrange_words(words, 200, 10)] == [
        "شارع",
        "12",
        "New",
        "Street",
        "رقم",
    ]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.integers(0, 99)] * 2, *[st.integers(0, 30)] * 2), max_size=30))
def test_arrange_words_keeps_each_word_once_and_in_bounds(rectangles):
    positioned_words = [
        PositionedWord(str(index), x, y, x + width, y + height, 1)
        for index, (x, y, width, height) in enumerate(rectangles)
    ]
    words = arrange_words(positioned_words, 100, 100)
    assert sorted(int(page_word.text) for page_word in words) == list(range(len(rectangles)))
    assert [page_word.line for page_word in words] == sorted(page_word.line for page_word in words)
    assert all(0 <= edge <= 1 for page_word in words for edge in page_word.box)


def test_digital_page_imports_no_image_library(tmp_path):
    script = (
        "import sys, pathlib; from pipeline.engines.reading import api;"
        "path = pathlib.Path(sys.argv[1]); api.inspect_file(path, 9, 9);"
        "api.read_pages(path, [1]); api.split_file(path, [(1, 1)], path.parent);"
        "print({'numpy', 'cv2', 'PIL', 'onnxruntime', 'pypdf'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, save_file(tmp_path, make_pdf(make_text_drawer()))]
    assert subprocess.check_output(command, text=True) == "set()\n"
