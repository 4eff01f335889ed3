"""Build pages from plain text, so that each test shows its layout.

Two spaces make a column gap, a "^" or "^^" prefix makes a segment large or very large, a "~~~" line
skips to the page footer, and a "===" line starts a new page.
"""

import re
from textwrap import dedent

from pipeline.domain.pages import Box, Page, Word
from pipeline.engines.invoices.extract import extract_invoice

CHARACTER_WIDTH, LINE_HEIGHT, LINE_SPACING = 0.009, 0.012, 0.015


def build_pages(text, engine="text"):
    page_texts = re.split(r"(?m)^===\n", dedent(text).strip("\n") + "\n")
    return [
        _build_page(number, page_text, engine) for number, page_text in enumerate(page_texts, 1)
    ]


def _build_page(page_number, text, engine):
    words, top, line_number = [], 0.04, 0
    for row in text.splitlines():
        padding = 0.006 * ("^^" in row)
        top = 0.88 if row == "~~~" else top + LINE_SPACING + padding
        for segment in re.finditer(r"\S+(?: \S+)*", "" if row == "~~~" else row):
            line_number += 1
            extra_height = 0.004 * segment[0].startswith("^") + 0.006 * segment[0].startswith("^^")
            for word in re.finditer(r"[^\s^]+", segment[0]):
                left = 0.04 + (segment.start() + word.start()) * CHARACTER_WIDTH
                box = Box(
                    left,
                    top - extra_height,
                    left + len(word[0]) * CHARACTER_WIDTH,
                    top + LINE_HEIGHT + extra_height,
                )
                words.append(Word(word[0], box, 1.0 if engine == "text" else 0.99, line_number))
        top += padding
    # The scale keeps a long text, such as a till roll, on its page.
    scale = max(1, top + 2 * LINE_SPACING)
    words = [
        word._replace(
            box=word.box._replace(top=word.box.top / scale, bottom=word.box.bottom / scale)
        )
        for word in words
    ]
    return Page(page_number, 595, 842 * scale, tuple(words), engine)


def extract_from_text(text, document_type="invoice", engine="text", hint=None):
    return extract_invoice(build_pages(text, engine), document_type, hint)


def get_confident_values(extraction):
    """Return the values of `extraction` that would be published without review, by field name."""
    return {
        name: field.value for name, field in extraction.fields.items() if field.confidence >= 0.8
    }


def get_table_values(extraction, name):
    rows = extraction.tables.get(name, [])
    return [{column: field.value for column, field in row.items()} for row in rows]


def get_finding_keys(extraction):
    return {(finding.code, finding.field) for finding in extraction.findings}
