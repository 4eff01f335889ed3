"""Simulate scanner and OCR distortions, and compare extractions with labelled values."""

import cmath
import math
from dataclasses import replace

from pipeline.domain.pages import Page
from pipeline.engines.reading.reading_order import PositionedWord, arrange_words


def get_extracted_texts(extraction):
    def get_cell_texts(cells):
        return {name: cell.text for name, cell in cells.items()}

    tables = {
        name: [get_cell_texts(row) for row in rows] for name, rows in extraction.tables.items()
    }
    return get_cell_texts(extraction.fields), tables


def get_expected_texts(values):
    def get_cell_texts(cells):
        return {name: " ".join(text.split()) for name, text in cells.items() if text}

    tables = {
        name: list(map(get_cell_texts, rows)) for name, rows in values.get("tables", {}).items()
    }
    return get_cell_texts(values["fields"]), tables


def get_finding_keys(extraction):
    return [(finding.code, finding.field) for finding in extraction.findings]


def transform_page(page, scale, degrees, shift):
    rotation = cmath.rect(scale, math.radians(degrees))
    words = []
    for text, box, confidence, _ in page.words:
        width, height = (box.right - box.left) * page.width, (box.bottom - box.top) * page.height
        centre = complex(box.left * page.width + width / 2, box.top * page.height + height / 2)
        new_centre, half_size = centre * rotation + shift, complex(width, height) * scale / 2
        top_left, bottom_right = new_centre - half_size, new_centre + half_size
        words.append(
            PositionedWord(
                text, top_left.real, top_left.imag, bottom_right.real, bottom_right.imag, confidence
            )
        )
    return replace(page, words=arrange_words(words, page.width, page.height))


def inject_ocr_error(page, original_text, replacement_text, confidence):
    """Return `page` as OCR output with `original_text` replaced by `replacement_text`."""
    assert any(word.text == original_text for word in page.words)
    words = tuple(
        word._replace(text=replacement_text, confidence=confidence)
        if word.text == original_text
        else word
        for word in page.words
    )
    return replace(page, words=words, engine="ocr")


def build_typed_page(*phrases):
    """Build a page from (x, y, text) `phrases`, set left to right in a 12-point monospace font."""
    words = []
    for x, y, phrase in phrases:
        for text in phrase.split():
            words.append(PositionedWord(text, x, y, x + 7 * len(text), y + 12, 1.0))
            x += 7 * (len(text) + 1)
    return Page(1, 500, 300, arrange_words(words, 500, 300), "text")
