"""Extraction with OCR errors, missing spaces and low OCR confidence."""

from dataclasses import replace

import pytest

from pipeline.engines.invoices.extract import extract_invoice
from tests.engines.invoices.text_pages import build_pages, extract_from_text, get_confident_values

INVOICE = """
    Invoice no.    4471
    Net total      100.00
    VAT 20%        20.00
    Total          120.00
    """


def build_low_confidence_pages(text, target_word, confidence=0.7):
    (page,) = build_pages(text, "ocr")
    words = (
        word._replace(confidence=confidence) if word.text == target_word else word
        for word in page.words
    )
    return [replace(page, words=tuple(words))]


def create_ocr_stub(text, confidence, requested_boxes=None):
    def rerun_ocr(page, box):
        if requested_boxes is not None:
            requested_boxes.append(box)
        return [page.words[0]._replace(text=text, box=box, confidence=confidence)]

    return rerun_ocr


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("lnvoice Numbcr: 4471", "invoice_number", "4471"),
        ("INVOICENUMBER:4471", "invoice_number", "4471"),
        ("GRANDT0TAL       12.50", "total_amount", "12.50"),
        ("Total        1.250.00", "total_amount", "1250.00"),
        ("Total        1, 250,00", "total_amount", "1250.00"),
        ("Total        12.5O", "total_amount", "12.50"),
        ("Total        12. 50", "total_amount", "12.50"),
        ("IBAN DE89 37O4 0044 O532 0130 00", "iban", "DE89370400440532013000"),
    ],
)
def test_tolerates_ocr_errors_and_missing_spaces(text, name, value):
    assert get_confident_values(extract_from_text(text, engine="ocr"))[name] == value


def test_number_with_confusable_letter_has_low_confidence():
    assert "invoice_number" not in get_confident_values(
        extract_from_text("Invoice no. 44O1", engine="ocr")
    )


def test_low_ocr_confidence_lowers_number_confidence():
    assert "invoice_number" not in get_confident_values(
        extract_invoice(build_low_confidence_pages(INVOICE, "4471"), "invoice")
    )


def test_skips_ocr_retry_for_reconciled_total():
    requested_boxes = []

    extraction = extract_invoice(
        build_low_confidence_pages(INVOICE, "120.00"),
        "invoice",
        rerun_ocr=create_ocr_stub("", 1, requested_boxes),
    )

    assert get_confident_values(extraction)["total_amount"] == "120.00"
    assert requested_boxes == []


@pytest.mark.parametrize(
    ("first_confidence", "retry_result", "expected"),
    [(0.7, ("4471", 0.97), "4471"), (0.4, ("4477", 0.999), "4477"), (0.9, ("4477", 0.999), None)],
)
def test_ocr_retry_resolves_number_unless_confident_results_differ(
    first_confidence, retry_result, expected
):
    extraction = extract_invoice(
        build_low_confidence_pages(INVOICE, "4471", first_confidence),
        "invoice",
        rerun_ocr=create_ocr_stub(*retry_result),
    )

    assert get_confident_values(extraction).get("invoice_number") == expected


def test_empty_ocr_retry_leaves_extraction_unchanged():
    pages = build_low_confidence_pages(INVOICE, "4471")

    assert extract_invoice(pages, "invoice", rerun_ocr=lambda *_: []) == extract_invoice(
        pages, "invoice"
    )


def test_rounded_amount_with_corrupted_label_lowers_total_confidence():
    text = "Subtotal    11.63\nGST 6%       0.70\nTotal       12.33\n"

    assert "total_amount" in get_confident_values(extract_from_text(text, "receipt", "ocr"))
    assert "total_amount" not in get_confident_values(
        extract_from_text(text + "Zqx         12.35", "receipt", "ocr")
    )


def test_scanned_total_one_digit_from_item_sum_has_low_confidence():
    text = """
        Description     Qty     Price     Amount
        Ink             2       30.00      60.00
        Paper           1       43.00      43.00
        Total                             108.00
        """

    assert "total_amount" in get_confident_values(extract_from_text(text))
    assert "total_amount" not in get_confident_values(extract_from_text(text, engine="ocr"))
