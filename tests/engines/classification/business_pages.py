"""Synthetic pages of business documents, in the format that the reading stage returns."""

from dataclasses import replace

from pipeline.domain.document_types import Catalog, Example, TypeDefinition
from pipeline.domain.pages import Box, Page, Word
from pipeline.engines.classification.classifier import build_classifier
from pipeline.engines.splitting.splitter import split_pages

BLANK = Page(1, 595, 842, blank=True)
SEPARATOR = Page(1, 595, 842, separator=True)
DAMAGED = Page(1, 595, 842, damage="The image data is cut short.")
NORTH_SENDER = "Northmoor Joinery Ltd, 4 Quay Lane, Whitby"
SOUTH_SENDER = "Southfield Paper Company, 19 Mill Road, Lewes"


def build_page(text, footer="", engine="text", confidence=1.0):
    """Build a page with one row per line of `text` and `footer` at the bottom.

    "|" separates columns, and a "# " prefix selects a large font.
    """
    rows = [(0.04 + 0.028 * index, row) for index, row in enumerate(text.strip("\n").split("\n"))]
    words, line_index = [], 0
    for top, row in [*rows, (0.95, footer)]:
        font_scale = 1.8 if row.strip().startswith("# ") else 1.0
        left = 0.06
        for column, cell in enumerate(row.strip().removeprefix("# ").split("|")):
            left = max(left + 0.02, 0.08 + 0.24 * column)
            for word in cell.split():
                right = left + 0.008 * font_scale * len(word)
                words.append(
                    Word(
                        word,
                        Box(left, top, right, top + 0.012 * font_scale),
                        confidence,
                        line_index,
                    )
                )
                left = right + 0.008 * font_scale
            line_index += 1
    return Page(1, 595, 842, tuple(words), engine)


ITEMS = """Description | Quantity | Unit price | Amount
Oak shelf | 2 | 40.00 | 80.00
Brass hinge | 8 | 2.50 | 20.00"""
MORE_ITEMS = """Pine batten | 5 | 6.00 | 30.00
Wood glue | 1 | 7.15 | 7.15"""
TOTALS = """| | Subtotal | 100.00
| | VAT 20% | 20.00
| | Total | 120.00"""


def build_invoice_header(number="A-1041", sender=NORTH_SENDER, title="Invoice"):
    label = f"{title} number: {number}" if number else ""
    return f"{sender}\n\n\n\n# {title}\n{label} | | Date: 14/03/2025\nHarbour Cafe, Whitby"


def build_invoice_page(
    number="A-1041", sender=NORTH_SENDER, title="Invoice", body=f"{ITEMS}\n{TOTALS}", footer=""
):
    return build_page(f"{build_invoice_header(number, sender, title)}\n{body}", footer)


LETTER = build_page("""
Moorland Walking Society
| | | 2 May 2025
Dear Ms Harrow,
We are glad to tell you that the spring walk will set out from the old bridge this year.
Please bring strong boots and something to eat, as the inn is closed until the summer.
Yours sincerely
""")


def build_test_classifier(examples=None, reverse_types=None):
    examples, reverse_types = examples or {}, reverse_types or {}
    names = ["master-card", "index-card", "red-cross-card", "invoice", "receipt", *examples]
    types = {name: TypeDefinition(name, f"{name}s", reverse_types.get(name)) for name in names}
    catalog_examples = [
        Example(name, f"{name}/{index}.png", example_page)
        for name, pages in examples.items()
        for index, example_page in enumerate(pages)
    ]
    return build_classifier(Catalog(types, tuple(catalog_examples)))


def split_test_pages(*pages, classifier=None):
    numbered_pages = (
        replace(source_page, number=index) for index, source_page in enumerate(pages, 1)
    )
    return split_pages(numbered_pages, classifier or build_test_classifier())


def summarize_parts(parts):
    return [
        (part.first_page, part.last_page, part.classification.type or part.classification.reason)
        for part in parts
    ]
