"""A strip that the scanning bureau adds to every image is no evidence of a type."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from pipeline.domain.pages import Box, Word
from pipeline.engines.classification.classifier import classify_page
from pipeline.engines.classification.paper_frame import detect_paper_frame
from tests.engines.classification.business_pages import build_test_classifier
from tests.engines.classification.card_pages import (
    COLUMN_LINES,
    RULED_LINES,
    build_handwritten_card,
)

CAPTION = ("PROVINCIAL RECORD OFFICE IMAGING UNIT", "Reproduction requires written permission")


def add_caption_strip(page, tone, is_at_top):
    card = Image.open(io.BytesIO(page.thumbnail))
    width, height = card.width, card.height + 40
    scan = Image.new("L", (width, height), tone)
    scan.paste(card, (0, 40 * is_at_top))
    words = []
    for line_index, line in enumerate(CAPTION):
        x, y = 20, (0 if is_at_top else card.height) + 7 + 16 * line_index
        for text in line.split():
            right = x + 8 * len(text)
            ImageDraw.Draw(scan).rectangle((x, y, right, y + 9), fill=abs(tone - 130))
            box = Box(x / width, y / height, right / width, (y + 9) / height)
            words.append(Word(text, box, 0.99, line_index))
            x = right + 8
    scan.save(buffer := io.BytesIO(), "JPEG")
    return replace(page, words=tuple(words), thumbnail=buffer.getvalue())


@pytest.mark.parametrize(("tone", "is_at_top"), [(190, False), (235, False), (20, True)])
def test_shared_strip_does_not_match_other_series(tone, is_at_top):
    def scan_card(ruled_lines, seed):
        return add_caption_strip(build_handwritten_card(ruled_lines, seed), tone, is_at_top)

    classifier = build_test_classifier(
        {"note": [scan_card(RULED_LINES, seed) for seed in range(5)]}
    )
    pages = [scan_card(lines, 99) for lines in (RULED_LINES, COLUMN_LINES, [])]
    assert [classify_page(page, classifier).type for page in pages] == ["note", None, None]


def test_dense_text_at_top_of_page_is_not_a_strip():
    grayscale = np.full((384, 280), 240, np.float32)
    grayscale[20:80, 12:268] = np.random.default_rng(0).uniform(120, 240, (60, 256))
    assert detect_paper_frame(grayscale)[0, 1] < 0.03
