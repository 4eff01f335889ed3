"""OCR of non-Latin scripts. Requires Debian's fonts-dejavu-core and tesseract-ocr-ara."""

import pytest
from PIL import Image, ImageDraw, ImageFont

from pipeline.engines.reading.ocr import tesseract_arabic, unsupported_scripts
from tests.engines.reading.file_builders import encode_image, read_content

ARABIC = "بطاقة تسجيل العائلة من المدينة"
needs_tesseract = pytest.mark.skipif(
    not tesseract_arabic.is_available(), reason="needs Tesseract with ara"
)


def render_card(*lines):
    try:
        font = ImageFont.truetype("DejaVuSans.ttf", 32, layout_engine=ImageFont.Layout.RAQM)
    except OSError:
        pytest.skip("needs the DejaVu fonts")
    image = Image.new("L", (900, 400), 255)
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((60, 60 + 90 * row), line, font=font, fill=0)
    return image


@needs_tesseract
@pytest.mark.parametrize("latin_line", ["", "Family record 4821"])
@pytest.mark.parametrize("rotation", [0, 180])
def test_reads_arabic_in_logical_order_with_or_without_english(tmp_path, latin_line, rotation):
    (page,) = read_content(tmp_path, encode_image(render_card(latin_line, ARABIC).rotate(rotation)))
    assert (page.text, page.unread) == (f"{latin_line}\n{ARABIC}".strip(), ())


@needs_tesseract
@pytest.mark.parametrize("skew", [0, 0.7, -1.2])
def test_reads_english_label_and_arabic_value_as_one_line(tmp_path, skew):
    lines = ["Place of registration: مدينة القدس", "Origin: الناصرة", "District محمد عبد الرحمن"]
    (page,) = read_content(
        tmp_path, encode_image(render_card(*lines).rotate(skew, Image.BICUBIC, fillcolor=255))
    )
    assert (page.text.split("\n"), page.unread) == (lines, ())


@needs_tesseract
def test_skips_segmentation_for_checkboxes_and_other_scripts(tmp_path, monkeypatch):
    monkeypatch.setattr(
        unsupported_scripts,
        "segment_by_script",
        lambda line_image: pytest.fail("segment_by_script was called"),
    )
    lines = ["Married Yes ☐ No ☒", "Origin: Поставщик город", "Name: חשבונית מס"]
    (page,) = read_content(tmp_path, encode_image(render_card(*lines)))
    assert page.text.startswith("Married Yes")


def test_reads_label_and_marks_value_unread_without_tesseract(tmp_path, monkeypatch):
    monkeypatch.setattr(tesseract_arabic, "_find_tesseract", lambda: None)
    (page,) = read_content(
        tmp_path, encode_image(render_card("Name of head of family: محمد عبد الرحمن"))
    )
    confident_words = [word for word in page.words if word.confidence > 0.7]
    assert " ".join(word.text for word in confident_words) == "Name of head of family:"
    (unread_box,) = page.unread
    assert confident_words[-1].box.right < unread_box.left < unread_box.right - 0.2


def test_marks_short_arabic_value_unread_without_tesseract(tmp_path, monkeypatch):
    monkeypatch.setattr(tesseract_arabic, "_find_tesseract", lambda: None)
    (page,) = read_content(tmp_path, encode_image(render_card("Family card", "Origin: حيفا")))
    assert len(page.unread) == 1


@pytest.mark.parametrize("line", [ARABIC, "Поставщик общество сорока", "חשבונית מס לתשלום מיידי"])
def test_unsupported_script_is_unread_with_low_confidence(tmp_path, monkeypatch, line):
    if line == ARABIC:
        monkeypatch.setattr(tesseract_arabic, "_find_tesseract", lambda: None)
    (page,) = read_content(tmp_path, encode_image(render_card("Family record 4821", line)))
    confident_words = [word.text for word in page.words if word.confidence > 0.7]
    assert confident_words == ["Family", "record", "4821"]
    assert page.unread
    assert all(box.top < 170 / 400 < box.bottom for box in page.unread)
