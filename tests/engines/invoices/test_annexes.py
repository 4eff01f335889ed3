import pytest

from tests.engines.invoices.text_pages import (
    extract_from_text,
    get_confident_values,
    get_table_values,
)

HEADER = "Description        Qty     Unit price     Amount\n"
ITEMS = HEADER + "Hosting              2          50.00     100.00\n"
DETAILS = (
    HEADER
    + "Backup               1          12.00      12.00\n"
    + "Restore              2           9.00      18.00\n"
)


def format_totals(**amounts):
    return "".join(f"{label:>36}{amount:>12.2f}\n" for label, amount in amounts.items())


TOTALS = format_totals(Subtotal=100, VAT=20, Total=120)


def extract_items_and_total(text):
    extraction = extract_from_text(text)
    descriptions = [row["description"] for row in get_table_values(extraction, "line_items")]
    return descriptions, get_confident_values(extraction).get("total_amount")


@pytest.mark.parametrize(
    "annex",
    [
        f"===\n{DETAILS}",
        f"\n\n{DETAILS}",
        f"===\nAppendix A\n{DETAILS}{format_totals(Total=30)}",
        f"===\nAnlage 1\n{DETAILS}{format_totals(Summe=30)}",
    ],
)
def test_annex_rows_are_not_line_items(annex):
    assert extract_items_and_total(ITEMS + TOTALS + annex) == (["Hosting"], "120.00")


def test_annex_of_invoice_without_item_table_has_no_line_items():
    assert extract_items_and_total(f"{TOTALS}===\nTimesheet\n{DETAILS}") == ([], "120.00")


def test_section_after_section_total_has_line_items():
    text = (
        f"{ITEMS}{format_totals(Total=100)}===\nUsage\n{DETAILS}"
        f"{format_totals(Subtotal=130, VAT=26, Total=156)}"
    )

    assert extract_items_and_total(text) == (["Hosting", "Backup", "Restore"], "156.00")


def test_table_that_itemizes_summary_page_has_line_items():
    text = f"{format_totals(Subtotal=30, VAT=6, Total=36)}===\nBreakdown\n{DETAILS}"

    assert extract_items_and_total(text) == (["Backup", "Restore"], "36.00")
