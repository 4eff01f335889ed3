"""Extraction terminates on corrupted pages and returns only printed values."""

import random
from dataclasses import replace

import pytest

from pipeline.domain.fields import Extraction
from pipeline.domain.pages import Box, Page
from pipeline.engines.invoices.extract import extract_invoice
from pipeline.engines.invoices.fitting.profiles import SimulatedStore
from tests.engines.invoices.test_layouts import LAYOUTS
from tests.engines.invoices.text_pages import (
    build_pages,
    extract_from_text,
    get_confident_values,
    get_table_values,
)

NOISE_TOKENS = [
    "(",
    ")",
    ":",
    "-",
    "#",
    "%",
    "€",
    "$",
    "0",
    "1,",
    "²",
    "½",
    "٣",
    "ﬁ",
    "İ",
    "No.",
    "Mr",
    "To",
]


def corrupt_page(page, rng):
    words = []
    for word in page.words:
        split_index = rng.randrange(len(word.text))
        texts = [
            word.text[split_index:],
            word.text[: split_index + 1],
            rng.choice(NOISE_TOKENS),
            rng.choice(page.words).text,
        ]
        random_value = rng.random()
        if random_value < 0.2:
            words.append(word._replace(text=rng.choice(texts)))
        elif random_value < 0.22:
            words.append(word._replace(box=Box(0, 0, 0, 0)))
        elif random_value > 0.3:
            words.append(word)
    return replace(page, words=tuple(words), engine=rng.choice(["text", "ocr"]))


@pytest.mark.parametrize("path", LAYOUTS, ids=lambda path: path.stem)
def test_corrupted_page_yields_only_printed_values(path):
    rng = random.Random(path.stem)
    original_pages = build_pages(path.read_text(encoding="utf-8").partition("\n---\n")[2])
    for document_type in ("invoice", "receipt") * 8:
        pages = [corrupt_page(page, rng) for page in original_pages]
        values = {
            name: field.value
            for name, field in extract_invoice(pages, document_type).fields.items()
        }

        store = SimulatedStore()
        store.approve_document(pages, document_type, values)

        extraction = extract_invoice(pages, document_type, store.load_knowledge(pages))

        for field in extraction.fields.values():
            assert 0 <= field.confidence <= 1
            assert all(part in pages[field.page - 1].text for part in field.text.split())


def test_empty_pages_yield_empty_extraction():
    assert extract_invoice([], "invoice") == Extraction()
    assert extract_invoice([Page(1, 0, 0)], "receipt") == Extraction()


def test_extracts_all_items_of_long_invoice():
    page_text = (
        "Item        Qty     Price     Amount\n" + "Shelf         2     40.00      80.00\n" * 40
    )

    extraction = extract_from_text(
        (page_text + "===\n") * 50 + "Total                     160,000.00"
    )

    assert get_confident_values(extraction)["total_amount"] == "160000.00"
    assert len(get_table_values(extraction, "line_items")) == 2000
