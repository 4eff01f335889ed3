import pytest

from tests.engines.classification.business_pages import build_page
from tests.engines.classification.test_rule_classifier import classify_with_defaults


def classify_roll(rows):
    return classify_with_defaults(
        build_page(f"Corner Kiosk\n04/02/2026 09:15\n{rows}", engine="ocr")
    ).type


@pytest.mark.parametrize(
    "rows",
    [
        "Noodles | 27.000\nTea | 6.500\nTotal | Rp 33.500",
        "Wrap | 1.750\nJuice | 0.625\nTotal | KD 2.375",
        "Rice | 480\nTea | 150\nTotal | 630",
        "Soup | 1 200\nTotal | 1 200 Ft\nCash | 2 000\nChange | 800",
        "".join(f"Item | {price}.49\n" for price in range(1, 31)) + "Total | 479.00",
    ],
)
def test_classifies_receipt_with_any_number_of_decimals(rows):
    assert classify_roll(rows) == "receipt"


def test_narrow_list_of_counts_is_not_a_receipt():
    assert (
        classify_with_defaults(build_page("Visitors\nAdults | 48\nChildren | 15\nTotal | 63")).type
        is None
    )
