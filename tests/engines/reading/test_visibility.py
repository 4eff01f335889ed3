"""Only text that a viewer shows is read from a PDF."""

import json
import random
import zlib

import pytest
from PIL import Image
from pypdf.annotations import Rectangle
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, TextStringObject
from reportlab.lib.utils import ImageReader

from pipeline.domain.pages import deserialize_page, serialize_page
from tests.engines.reading.file_builders import (
    TEXT,
    combine_drawers,
    edit_pdf,
    make_pdf,
    make_text_drawer,
    read_content,
    render_scan,
)

WORD = "BT /F1 12 Tf 40 100 Td (Account 9977) Tj ET"
BOX = "35 95 120 20 re f"


def make_page_pdf(operators, **options):
    return make_pdf(
        combine_drawers(make_text_drawer(), lambda canvas: canvas.addLiteral(f"q {operators} Q")),
        **options,
    )


def read_page(directory, content):
    return read_content(directory, content)[0]


def get_texts(words):
    return [word.text for word in words]


def add_layer(writer, state):
    layer = writer._add_object(
        DictionaryObject(
            {
                NameObject("/Type"): NameObject("/OCG"),
                NameObject("/Name"): TextStringObject("Layer"),
            }
        )
    )
    layers = ArrayObject([layer])
    writer.root_object[NameObject("/OCProperties")] = DictionaryObject(
        {
            NameObject("/OCGs"): layers,
            NameObject("/D"): DictionaryObject({NameObject(state): layers}),
        }
    )
    resources = writer.pages[0]["/Resources"]
    resources[NameObject("/Properties")] = DictionaryObject({NameObject("/L"): layer})
    for form in resources.get("/XObject", {}).values():
        form.get_object()[NameObject("/OC")] = layer


@pytest.mark.parametrize("rotation", [0, 90])
@pytest.mark.parametrize(
    "operators",
    [
        f"1 g {WORD}",
        f"0.98 g {WORD}",
        f"0 0 0 0 k {WORD}",
        f"0 0 0.5 rg {BOX} {WORD}",
        f"3 Tr {WORD}",
        f"7 Tr {WORD}",
        f"0 0 10 10 re W n {WORD}",
        f"{WORD} 1 g {BOX}",
        f"{WORD} 0 g {BOX}",
        f"{WORD} 1 G 20 w 35 104 m 160 104 l S",
        WORD.replace("12 Tf", "0.5 Tf"),
    ],
)
def test_excludes_invisible_text(tmp_path, operators, rotation):
    content = edit_pdf(make_page_pdf(operators), lambda writer: writer.pages[0].rotate(rotation))
    page = read_page(tmp_path, content)
    assert (page.text, page.engine) == (TEXT, "text")
    assert get_texts(page.hidden) == ["Account", "9977"]


@pytest.mark.parametrize(
    "operators",
    [
        f"0 0 0.4 rg {BOX} 1 g {WORD}",
        f"0 g 30 90 m 200 90 l 210 105 l 200 120 l 30 120 l 20 105 l f 1 g {WORD}",
        f"0.7 g {WORD}",
        f"0.9 g {BOX} 0 g {WORD}",
        f"35 95 120 20 re W n {WORD}",
        f"{WORD} 35 95 120 20 re S",
        f"1 g {WORD} 0 g {WORD}",
        f"{WORD} 1 g {BOX} 0 g {WORD}",
        f"1 g 1 Tr {WORD}",
    ],
)
def test_reads_text_that_only_resembles_invisible_text(tmp_path, operators):
    assert read_page(tmp_path, make_page_pdf(operators)).text == f"{TEXT}\nAccount 9977"


# Each template has a word at the origin, and whether a viewer shows that word.
WORD_TEMPLATES = {
    "{word}": True,
    "0.6 g {word}": True,
    "0 0 0.4 rg {box} 1 g {word}": True,
    "0.9 g {box} 0 g {word}": True,
    "1 g {word}": False,
    "3 Tr {word}": False,
    "{word} 1 g {box}": False,
    "0.2 g {box} {word}": False,
    "-9 -9 2 2 re W n {word}": False,
}


# More than 12 suspect objects are rendered in batches.
@pytest.mark.parametrize(("seed", "word_count"), [(0, 6), (1, 24), (2, 48), (3, 48)])
def test_partitions_random_words_by_visibility(tmp_path, seed, word_count):
    rng = random.Random(seed)
    operators, expected_words = [], {True: set(TEXT.split()), False: set()}
    for index in rng.sample(range(48), word_count):
        template, text = rng.choice(list(WORD_TEMPLATES)), f"W{100 + index}"
        word = f"BT /F1 {rng.randint(8, 12)} Tf 0 0 Td ({text}) Tj ET"
        x, y = 20 + 60 * (index % 6), 15 + 20 * (index // 6)
        drawing = template.format(word=word, box="-3 -4 50 17 re f")
        operators.append(f"q 1 0 0 1 {x} {y} cm {drawing} Q")
        expected_words[WORD_TEMPLATES[template]].add(text)

    page = read_page(tmp_path, make_page_pdf(" ".join(operators)))
    assert set(get_texts(page.words)) == expected_words[True]
    assert set(get_texts(page.hidden)) == expected_words[False]


@pytest.mark.parametrize(("text_alpha", "box_alpha", "is_read"), [(0, 0, False), (1, 0.3, True)])
def test_applies_transparency(tmp_path, text_alpha, box_alpha, is_read):
    def draw(canvas):
        canvas.setFillAlpha(text_alpha)
        canvas.addLiteral(WORD)
        canvas.setFillColorRGB(1, 1, 0, box_alpha)
        canvas.addLiteral(BOX)

    page = read_page(tmp_path, make_pdf(combine_drawers(make_text_drawer(), draw)))
    assert ("9977" in page.text) == is_read


def test_excludes_only_the_covered_characters(tmp_path):
    page = read_page(tmp_path, make_page_pdf(f"{WORD} 1 g 100 95 40 20 re f"))
    assert (page.text, get_texts(page.hidden)) == (f"{TEXT}\nAccount 99", ["77"])


@pytest.mark.parametrize("state", ["/ON", "/OFF"])
@pytest.mark.parametrize("is_form", [False, True])
def test_reads_layer_only_when_it_is_on(tmp_path, state, is_form):
    def draw_form(canvas):
        canvas.beginForm("layer")
        canvas.drawString(40, 100, "Account 9977")
        canvas.endForm()
        canvas.doForm("layer")

    content = (
        make_pdf(combine_drawers(make_text_drawer(), draw_form))
        if is_form
        else make_page_pdf(f"/OC /L BDC {WORD} EMC")
    )
    page = read_page(tmp_path, edit_pdf(content, lambda writer: add_layer(writer, state)))
    assert ("9977" in page.text) == (state == "/ON")


def test_excludes_text_under_annotation_without_appearance(tmp_path):
    annotation = Rectangle((35, 95, 160, 115), interior_color="ffffff")
    content = edit_pdf(make_page_pdf(WORD), lambda writer: writer.add_annotation(0, annotation))
    assert read_page(tmp_path, content).text == TEXT


def make_label_image(text):
    return render_scan(make_pdf(lambda canvas: canvas.drawString(5, 6, text), size=(90, 20)), 4)


def test_reads_image_that_covers_a_number(tmp_path):
    def draw(canvas):
        canvas.addLiteral(WORD)
        canvas.drawImage(ImageReader(make_label_image("Account 1234")), 35, 94, 90, 20)

    page = read_page(tmp_path, make_pdf(combine_drawers(make_text_drawer(), draw)))
    assert page.text == f"{TEXT}\nAccount 1234"


@pytest.mark.parametrize("angle", [0, 25])
def test_reads_image_stamp_apart_from_words(tmp_path, angle):
    image = make_label_image("CANCELLED").rotate(angle, Image.BICUBIC, True, fillcolor=255)

    def draw(canvas):
        canvas.drawImage(ImageReader(image), 220, 60, image.width / 4, image.height / 4)

    page = read_page(tmp_path, make_pdf(combine_drawers(make_text_drawer(), draw)))
    assert (page.text, get_texts(page.stamps)) == (TEXT, ["CANCELLED"])


def test_reads_stamp_annotation_by_icon_name(tmp_path):
    annotation = {"/Subtype": "/Stamp", "/Name": "/NotApproved", "/Rect": [200, 50, 300, 90]}
    content = edit_pdf(make_page_pdf(""), lambda writer: writer.add_annotation(0, annotation))
    assert get_texts(read_page(tmp_path, content).stamps) == ["Not Approved"]


@pytest.mark.parametrize("angle", [0, 30, 60])
def test_tiled_watermark_supplies_no_words(tmp_path, angle):
    def draw(canvas):
        canvas.saveState()
        canvas.setFillGray(0.8)
        canvas.rotate(angle)
        for x in range(0, 500, 130):
            for y in range(-300, 300, 35):
                canvas.drawString(x, y, "Client 50412")
        canvas.restoreState()

    page = read_page(tmp_path, make_pdf(combine_drawers(draw, make_text_drawer())))
    assert page.text == TEXT
    assert "Client 50412" in page.stamps[0].text


def test_stored_page_keeps_excluded_text_and_opens_without_it(tmp_path):
    page = read_page(tmp_path, make_page_pdf(f"1 g {WORD}"))
    serialized_page = serialize_page(page)
    assert get_texts(deserialize_page(serialized_page).hidden) == ["Account", "9977"]
    record = json.loads(zlib.decompress(serialized_page))
    for name in ("hidden", "struck", "stamps", "cropped", "checkboxes"):
        del record[name]
    assert deserialize_page(zlib.compress(json.dumps(record).encode())).text == TEXT
