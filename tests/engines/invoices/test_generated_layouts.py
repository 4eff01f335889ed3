"""Extraction from generated PDFs with seeded random layouts, in every language and scenario."""

from decimal import Decimal
from itertools import product

import pytest

from pipeline.engines.invoices.extract import extract_invoice
from pipeline.engines.reading.api import read_pages
from tests.engines.invoices.generated import SCENARIOS, GeneratedInvoice
from tests.engines.invoices.text_pages import get_confident_values, get_table_values
from tests.engines.invoices.translations import LANGUAGE_DATA

SEEDS = (20, 21, 22)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    output_directory, extractions = tmp_path_factory.mktemp("generated"), []
    for index, case in enumerate(product(SEEDS, LANGUAGE_DATA, SCENARIOS)):
        invoice, path = GeneratedInvoice(*case), output_directory / f"{index}.pdf"
        invoice.write_pdf(path)
        pages = read_pages(path, range(1, invoice.canvas.getPageNumber()))
        extractions.append((invoice, extract_invoice(pages, "invoice")))
    return extractions


def is_same_item(invoice, item, row):
    numeric_fields = ["quantity", "unit_price", "amount"] + ["tax_rate"] * invoice.has_rate_column
    has_same_numbers = all(
        name in row and Decimal(row[name]) == item[name] for name in numeric_fields
    )
    return has_same_numbers and row.get("description") == item["description"]


@pytest.mark.parametrize("language", LANGUAGE_DATA)
def test_line_item_accuracy_is_at_least_90_percent(results, language):
    correct_count = row_count = 0
    for invoice, extraction in results:
        if invoice.language_data is LANGUAGE_DATA[language]:
            extracted_rows = get_table_values(extraction, "line_items")
            row_count += max(len(extracted_rows), len(invoice.items))
            pairs = zip(invoice.items, extracted_rows, strict=False)
            correct_count += sum(is_same_item(invoice, item, row) for item, row in pairs)

    assert correct_count >= 0.9 * row_count > 0


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_confident_field_recall_is_at_least_97_percent(results, scenario):
    outcomes = [
        get_confident_values(extraction).get(name) == value
        for invoice, extraction in results
        if invoice.scenario == scenario
        for name, value in invoice.fields.items()
    ]

    assert sum(outcomes) >= 0.97 * len(outcomes) > 0


def test_no_confident_value_is_incorrect(results):
    mismatches = [
        (invoice.scenario, name, expected, actual)
        for invoice, extraction in results
        for name, expected in invoice.fields.items()
        if (actual := get_confident_values(extraction).get(name, expected)) != expected
    ]

    assert mismatches == []
