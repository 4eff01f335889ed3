"""Synthetic scanned cards, each with OCR words and a thumbnail."""

import io
import random
from dataclasses import replace

from PIL import Image, ImageDraw

from pipeline.domain.pages import Box
from tests.engines.classification.business_pages import build_page

_THUMBNAIL_SIZE = (384, 272)

FAMILY_TEMPLATE = (
    "# HOUSEHOLD RATION RECORD\nDistrict Relief Committee, Northern Area\n\n\n"
    "Head of household | {}\n\n\nPlace of origin | {}\n\n\nPresent address | {}\n\n\n\n"
    "Member's name | Relationship | Year of birth\n{} | {}\n\n\n\n\n\nSignature of registrar"
)
CLINIC_TEMPLATE = (
    "# VACCINATION SLIP\n\n\n\n\n\n\n\n| | Patient | {}\n\n| | Serum batch | {}"
    "\n\n\n\n\n\n\n\n\n\n\n\n"
    "Keep this slip dry and bring it to every visit\nNurse on duty | {}"
)
GRID_LINES = [(0.05, y, 0.95, y) for y in (0.13, 0.22, 0.3, 0.4, 0.5, 0.6)] + [
    (0.3, 0.13, 0.3, 0.6)
]
COLUMN_LINES = [(x, 0.1, x, 0.95) for x in (0.5, 0.75, 0.9)]
RULED_LINES = [(0.03, y / 10, 0.6, y / 10) for y in range(5, 10)] + [(0.6, 0.05, 0.6, 0.95)]


def build_card(text_template, ruled_lines, seed):
    """Build a card from `text_template` filled with random words."""
    rng = random.Random(seed)
    values = ["".join(rng.choices("abdeiklmnorsu", k=rng.randint(5, 9))) for _ in range(9)]
    ocr_page = build_page(text_template.format(*values), engine="ocr", confidence=0.98)
    return replace(
        ocr_page, thumbnail=_render_thumbnail([word.box for word in ocr_page.words], ruled_lines)
    )


def build_handwritten_card(ruled_lines, seed):
    """Build a card with no recognized words."""
    rng = random.Random(seed)
    origins = [(rng.uniform(0.05, 0.7), rng.uniform(0.05, 0.9)) for _ in range(8)]
    handwriting_boxes = tuple(Box(x, y, x + 0.15, y + 0.02) for x, y in origins)
    return replace(
        build_page("", engine="ocr"),
        unread=handwriting_boxes,
        thumbnail=_render_thumbnail(handwriting_boxes, ruled_lines),
    )


def paste_on_scanner_bed(source_page, background_level):
    """Return `source_page` scaled down and off-centre on a background of `background_level`."""
    bed = Image.new("L", _THUMBNAIL_SIZE, background_level)
    bed.paste(Image.open(io.BytesIO(source_page.thumbnail)).resize((288, 204)), (77, 27))
    words = tuple(
        word._replace(
            box=Box(
                *(
                    0.75 * coordinate + (0.2, 0.1)[index % 2]
                    for index, coordinate in enumerate(word.box)
                )
            )
        )
        for word in source_page.words
    )
    return replace(source_page, words=words, thumbnail=_encode_jpeg(bed))


def rotate_thumbnail_180(source_page):
    return replace(
        source_page,
        thumbnail=_encode_jpeg(Image.open(io.BytesIO(source_page.thumbnail)).rotate(180)),
    )


def _render_thumbnail(boxes, ruled_lines):
    image = Image.new("L", _THUMBNAIL_SIZE, 235)
    draw = ImageDraw.Draw(image)
    for box in boxes:
        draw.rectangle(
            [coordinate * _THUMBNAIL_SIZE[index % 2] for index, coordinate in enumerate(box)],
            fill=150,
        )
    for ruled_line in ruled_lines:
        draw.line(
            [
                coordinate * _THUMBNAIL_SIZE[index % 2]
                for index, coordinate in enumerate(ruled_line)
            ],
            fill=40,
            width=2,
        )
    return _encode_jpeg(image)


def _encode_jpeg(image):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG")
    return buffer.getvalue()
