import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.engines.classification.business_pages import (
    BLANK,
    DAMAGED,
    ITEMS,
    LETTER,
    MORE_ITEMS,
    NORTH_SENDER,
    SEPARATOR,
    SOUTH_SENDER,
    TOTALS,
    build_invoice_header,
    build_invoice_page,
    build_page,
    build_test_classifier,
    split_test_pages,
    summarize_parts,
)

INVOICE_WITHOUT_TOTAL = build_invoice_page(body=ITEMS)
TOTALS_PAGE = build_page(f"{MORE_ITEMS}\n{TOTALS}")
TERMS_TEXT = "The goods remain ours until they have been paid for in full by the buyer.\n" * 5
TERMS = build_page(f"# Terms and Conditions\n{TERMS_TEXT}")
REMARKS = "Care of oak\nOil the wood twice a year\nKeep it away from the stove"
CARD = build_page("# MASTER CARD\nOrigin | Hill Village")
RECEIPT = build_page(
    "CORNER SHOP WHITBY\n14/03/2025\nTEA | 6.00\nTOTAL | 6.00\nCASH | 9.00\nCHANGE | 3.00"
)


def assert_confident_split(parts, expected):
    assert summarize_parts(parts) == expected
    assert [part.review_reason for part in parts] == [None] * len(parts)


@pytest.mark.parametrize(
    ("first_footer", "second_footer"),
    [
        ("Page 1 of 2", "Page 2 of 2"),
        ("Seite | 1 | von | 2", "Seite | 2 | von | 2"),
        ("Pagina 1 van 2", "Pagina 2 van 2"),
        ("Pág. 1/2", "Pág. 2/2"),
        ("1 / 2", "2 / 2"),
        ("", "Page 2"),
    ],
)
def test_joins_pages_by_page_number(first_footer, second_footer):
    assert_confident_split(
        split_test_pages(
            build_invoice_page(footer=first_footer), build_page(REMARKS, second_footer)
        ),
        [(1, 2, "invoice")],
    )


@pytest.mark.parametrize(
    "pages",
    [
        [build_invoice_page(), build_page(f"Our ref. A-1041\n{REMARKS}")],
        [build_invoice_page(), build_page(f"{NORTH_SENDER}\n{REMARKS}")],
        [INVOICE_WITHOUT_TOTAL, build_page(MORE_ITEMS), TOTALS_PAGE],
        [
            build_invoice_page(body=f"{ITEMS}\n| | Total | 100.00"),
            build_page(f"Brought forward | 100.00\n{TOTALS}"),
        ],
        [
            build_invoice_page(),
            TERMS,
            build_page(TERMS_TEXT),
            build_page(TERMS_TEXT.replace("goods", "tools")),
        ],
        [
            INVOICE_WITHOUT_TOTAL,
            build_invoice_page(body=MORE_ITEMS),
            build_invoice_page(body=f"Wax | 1 | 3.00 | 3.00\n{TOTALS}"),
        ],
        [
            build_invoice_page(None, body=ITEMS),
            build_invoice_page(None, body=f"{MORE_ITEMS}\n{TOTALS}"),
        ],
        [
            build_invoice_page("B-5081", body=ITEMS),
            build_invoice_page("8-5O8l", body=f"{MORE_ITEMS}\n{TOTALS}"),
        ],
        [INVOICE_WITHOUT_TOTAL, build_page(f"Delivery note 5512\n{MORE_ITEMS}\n{TOTALS}")],
        [build_page(build_invoice_header()), build_page(f"{ITEMS}\n{TOTALS}")],
        [
            build_invoice_page(footer="Original"),
            build_invoice_page(footer="Duplicate"),
            build_invoice_page(footer="Triplicate"),
        ],
        [
            build_invoice_page(),
            build_page(f"Invoice details\nPayable by its due date\n{MORE_ITEMS}\n{TOTALS}"),
        ],
        [INVOICE_WITHOUT_TOTAL, BLANK, build_page(MORE_ITEMS), BLANK, TOTALS_PAGE],
    ],
    ids=[
        "its number",
        "its supplier",
        "a table that runs on",
        "a sum carried forward",
        "terms and conditions",
        "a repeated header",
        "a repeated header with no number",
        "a misread number",
        "lines grouped by delivery note",
        "a first page with no amounts",
        "marked copies",
        "details that repeat the total",
        "blank backs",
    ],
)
def test_keeps_multi_page_invoice_in_one_part(pages):
    assert_confident_split(split_test_pages(*pages), [(1, len(pages), "invoice")])


@pytest.mark.parametrize(
    ("first_page", "second_page"),
    [
        (build_invoice_page(), build_invoice_page("A-1042")),
        (build_invoice_page(), build_invoice_page("7730", SOUTH_SENDER)),
        (
            build_invoice_page("1"),
            build_invoice_page("1", SOUTH_SENDER, body=f"{MORE_ITEMS}\n| | Total | 37.15"),
        ),
        (
            build_invoice_page(None),
            build_invoice_page(None, body=f"Due 14/04/2025\n{MORE_ITEMS}\n| | Total | 37.15"),
        ),
        (build_invoice_page(), build_invoice_page()),
        (
            build_invoice_page(),
            build_invoice_page(None, title="Credit note", body=f"For invoice A-1041\n{TOTALS}"),
        ),
        (
            build_invoice_page(footer="Page 1 of 2"),
            build_invoice_page("A-1042", footer="Page 2 of 2"),
        ),
        (INVOICE_WITHOUT_TOTAL, build_invoice_page("7730", SOUTH_SENDER)),
    ],
    ids=[
        "one supplier",
        "two suppliers",
        "two suppliers with one number",
        "no numbers",
        "the same invoice twice",
        "its credit note",
        "a print run numbered throughout",
        "no total on the first",
    ],
)
def test_splits_consecutive_invoices(first_page, second_page):
    assert_confident_split(
        split_test_pages(first_page, second_page), [(1, 1, "invoice"), (2, 2, "invoice")]
    )


@pytest.mark.parametrize(
    ("unrelated_page", "expected"),
    [
        (LETTER, "unknown-type"),
        (build_page(REMARKS), "unknown-type"),
        (
            build_page(f"{NORTH_SENDER}\nDear customer,\nWe are moving house.\nKind regards"),
            "unknown-type",
        ),
        (
            build_page(f"{NORTH_SENDER}\n# Delivery note\nInvoice no. A-1041\nOak shelf | 2"),
            "unknown-type",
        ),
        (build_invoice_page("Q-88", title="Quotation"), "unknown-type"),
        (CARD, "master-card"),
        (RECEIPT, "receipt"),
    ],
)
def test_unrelated_page_forms_separate_part(unrelated_page, expected):
    parts = split_test_pages(build_invoice_page(), unrelated_page, build_invoice_page("A-1042"))
    assert_confident_split(parts, [(1, 1, "invoice"), (2, 2, expected), (3, 3, "invoice")])


def test_does_not_join_receipt_to_invoice_without_total():
    assert summarize_parts(split_test_pages(INVOICE_WITHOUT_TOTAL, RECEIPT)) == [
        (1, 1, "invoice"),
        (2, 2, "receipt"),
    ]


def test_does_not_classify_last_quote_page_as_invoice():
    quote = build_invoice_page("Q-88", title="Quotation", body=ITEMS)
    totals_page = build_page(
        f"{MORE_ITEMS}\n{TOTALS}\nPayment terms: payable by the due date on our invoice"
    )
    assert summarize_parts(split_test_pages(totals_page)) == [(1, 1, "invoice")]
    assert summarize_parts(split_test_pages(quote, totals_page, build_invoice_page())) == [
        (1, 2, "unknown-type"),
        (3, 3, "invoice"),
    ]


def test_joins_unknown_pages_only_by_page_number():
    numbered_pages = [build_page(REMARKS, f"Page {number} of 2") for number in (1, 2)]
    assert [
        part[:2] for part in summarize_parts(split_test_pages(LETTER, LETTER, *numbered_pages))
    ] == [
        (1, 1),
        (2, 2),
        (3, 4),
    ]


def test_splits_receipts_from_same_merchant():
    second_receipt = build_page(
        "CORNER SHOP WHITBY\n15/03/2025\nJAM | 2.00\nTOTAL | 2.00\nCASH | 9.00\nCHANGE | 7.00"
    )
    assert_confident_split(
        split_test_pages(RECEIPT, second_receipt), [(1, 1, "receipt"), (2, 2, "receipt")]
    )


def test_separators_split_without_creating_empty_documents():
    parts = split_test_pages(SEPARATOR, build_invoice_page(), SEPARATOR, SEPARATOR, TERMS, BLANK)
    roles = ["separator", "document", "separator", "separator", "document", "blank"]
    assert [(part.first_page, part.role) for part in parts] == list(enumerate(roles, 1))


def test_records_blank_page_between_invoices():
    parts = split_test_pages(build_invoice_page(), BLANK, build_invoice_page("A-1042"))
    assert_confident_split(parts, [(1, 1, "invoice"), (2, 2, "blank"), (3, 3, "invoice")])


def test_each_card_page_forms_separate_part():
    assert summarize_parts(split_test_pages(CARD, CARD, BLANK)) == [
        (1, 1, "master-card"),
        (2, 2, "master-card"),
        (3, 3, "blank"),
    ]


def test_joins_one_reverse_or_blank_page_to_front():
    back = build_page("# INDEX CARD\nRemarks")
    classifier = build_test_classifier(reverse_types={"master-card": "index-card"})
    assert summarize_parts(
        split_test_pages(
            back, CARD, back, back, CARD, BLANK, BLANK, CARD, CARD, classifier=classifier
        )
    ) == [
        (1, 1, "index-card"),
        (2, 3, "master-card"),
        (4, 4, "index-card"),
        (5, 6, "master-card"),
        (7, 7, "blank"),
        (8, 8, "master-card"),
        (9, 9, "master-card"),
    ]


def test_damaged_page_forms_part_and_flags_adjacent_parts():
    last_page = build_invoice_page(body=f"{MORE_ITEMS}\n{TOTALS}", footer="Page 3 of 3")
    parts = split_test_pages(
        build_invoice_page(body=ITEMS, footer="Page 1 of 3"), DAMAGED, last_page
    )
    assert summarize_parts(parts) == [(1, 1, "invoice"), (2, 2, "damaged"), (3, 3, "invoice")]
    assert (
        parts[0].review_reason
        == parts[2].review_reason
        == "Check whether page 3 belongs with page 1."
    )


def test_damaged_page_flags_only_incomplete_invoice():
    assert split_test_pages(build_invoice_page(), DAMAGED)[0].review_reason is None
    assert (
        "page 2, which could not be read"
        in split_test_pages(INVOICE_WITHOUT_TOTAL, DAMAGED)[0].review_reason
    )


def test_reports_missing_pages():
    assert (
        "last pages are missing"
        in split_test_pages(build_invoice_page(body=ITEMS, footer="Page 1 of 2"))[0].review_reason
    )
    assert (
        "first pages are missing"
        in split_test_pages(build_invoice_page(None, footer="Page 2 of 2"))[0].review_reason
    )


def test_new_number_before_total_splits_and_requires_review():
    parts = split_test_pages(
        INVOICE_WITHOUT_TOTAL, build_invoice_page("A-1047", body=f"{MORE_ITEMS}\n{TOTALS}")
    )
    assert [part.review_reason for part in parts] == [
        "Check whether page 2 belongs with page 1."
    ] * 2


def test_second_total_without_number_splits_and_requires_review():
    parts = split_test_pages(
        build_invoice_page(None), build_invoice_page(None, body=f"{MORE_ITEMS}\n| | Total | 37.15")
    )
    assert [part.review_reason for part in parts] == [
        "Check whether page 2 belongs with page 1."
    ] * 2


def test_keeps_2002_page_invoice_in_one_part():
    middle_pages = [build_page(f"{MORE_ITEMS}\nPlank | {number}.00") for number in range(2000)]
    assert_confident_split(
        split_test_pages(INVOICE_WITHOUT_TOTAL, *middle_pages, TOTALS_PAGE), [(1, 2002, "invoice")]
    )


SAMPLE_PAGES = [
    build_invoice_page(),
    INVOICE_WITHOUT_TOTAL,
    TOTALS_PAGE,
    TERMS,
    LETTER,
    CARD,
    RECEIPT,
    BLANK,
    SEPARATOR,
    DAMAGED,
]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(SAMPLE_PAGES), max_size=10))
def test_assigns_every_page_to_exactly_one_part(pages):
    parts = split_test_pages(
        *pages, classifier=build_test_classifier(reverse_types={"master-card": "index-card"})
    )
    spans = [list(range(part.first_page, part.last_page + 1)) for part in parts]
    assert [number for span in spans for number in span] == list(range(1, len(pages) + 1))
    for number, source_page in enumerate(pages, 1):
        if source_page.damage or source_page.separator:
            assert [number] in spans
