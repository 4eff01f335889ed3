import pytest

from pipeline.domain.pages import Box, Page, Word
from pipeline.domain.validation.scores import compute_ocr_confidence
from tests.domain.validation.invoices import (
    DUE_BEFORE_ISSUE,
    assess_test_invoice,
    make_low_confidence_field,
)


def test_ocr_confidence_is_weighted_by_word_length():
    box = Box(0, 0, 1, 1)
    pages = [Page(1, 1, 1, (Word("abc", box, 1.0, 0), Word("d", box, 0.2, 0))), Page(2, 1, 1)]
    assert compute_ocr_confidence(pages) == pytest.approx(0.8)


def test_ocr_confidence_is_one_for_xml_and_zero_for_empty_page():
    assert compute_ocr_confidence([Page(1, 1, 1, engine="xml")]) == 1
    assert compute_ocr_confidence([Page(1, 1, 1)]) == 0


def test_quality_score_has_four_components():
    assessment = assess_test_invoice(
        reading=0.9,
        currency=None,
        issue_date=make_low_confidence_field("2025-06-02"),
        tax_amount="1",
    )
    assert assessment.scores["quality"] == {
        "score": 70,
        "parts": {"ocr": 90, "extraction": 89, "completeness": 83, "arithmetic": 0},
    }


def test_quality_score_excludes_uncheckable_arithmetic():
    quality = assess_test_invoice(net_amount=None).scores["quality"]
    assert (quality["score"], quality["parts"]["arithmetic"]) == (100, None)


def test_fraud_signals_are_sorted_by_points():
    fraud = assess_test_invoice(total_amount="1500.00", **DUE_BEFORE_ISSUE).scores["fraud"]
    assert fraud["score"] == 60
    assert [
        (signal["code"], signal["points"], signal["serious"]) for signal in fraud["signals"]
    ] == [
        ("due-before-issue", 40, True),
        ("total-mismatch", 20, False),
    ]
