from tests.engines.invoices.text_pages import extract_from_text, get_table_values


def extract_item_values(text, document_type="invoice"):
    return [
        tuple(row.values())
        for row in get_table_values(extract_from_text(text, document_type), "line_items")
    ]


def test_attaches_wrapped_description_to_nearest_item():
    text = """
        Description                 Qty     Price     Amount
        Oak shelf, oiled,
        with brackets                 2     40.00      80.00

        Fitting on site,
        second floor                  1     25.00      25.00
        Total                                         105.00
        """

    assert extract_item_values(text) == [
        ("Oak shelf, oiled, with brackets", "2", "40.00", "80.00"),
        ("Fitting on site, second floor", "1", "25.00", "25.00"),
    ]


def test_table_continues_after_section_subtotal():
    text = """
        Description        Qty     Price     Amount
        Shelf                2     40.00      80.00
        Subtotal                              80.00
        Fitting              1     25.00      25.00
        Total                                105.00
        """

    assert [row[0] for row in extract_item_values(text)] == ["Shelf", "Fitting"]


def test_identifies_unknown_columns_by_arithmetic():
    text = (
        "Description      Zorbs     Quint     Amount\nShelf                2     40.00      80.00"
    )

    assert extract_item_values(text) == [("Shelf", "2", "40.00", "80.00")]


def test_extracts_receipt_items_without_header():
    text = "Milk             1.19\nRolls\n4 x 0.50         2.00\nTOTAL            3.19"

    assert extract_item_values(text, "receipt") == [
        ("Milk", "1.19"),
        ("Rolls", "4", "0.50", "2.00"),
    ]


def test_deduplicates_items_on_copy_page():
    template = """
        Invoice - {}
        Item      Qty     Price     Amount
        Shelf       2     40.00      80.00
        Total                        80.00
        """

    assert (
        len(extract_item_values(template.format("Original") + "===" + template.format("Duplicate")))
        == 1
    )


def test_skipped_amount_lowers_confidence_of_unreconciled_items():
    template = """
        Item      Qty     Price     Amount
        Shelf       2     40.00      80.00
        Subtotal                     90.00
        {}
        Total                        90.00
        """

    def get_item_confidence(extra_line):
        return (
            extract_from_text(template.format(extra_line))
            .tables["line_items"][0]["amount"]
            .confidence
        )

    assert (
        get_item_confidence("") >= 0.8 > get_item_confidence("Zorbage                      10.00")
    )
