"""Synthetic benchmark inputs: born-digital and scanned invoices in varied layouts, and cards."""

import io
import random
from itertools import count, cycle, islice

import pypdfium2
from pypdf import PdfReader, PdfWriter

from tests.engines.invoices.generated import SCENARIOS, GeneratedInvoice
from tests.engines.invoices.translations import LANGUAGE_DATA
from tests.harness import concatenate_pdfs
from tests.specimens.cards import CARD_DRAWERS, make_family_values
from tests.specimens.drawing import make_scanned_pdf, simulate_scan
from tests.specimens.forms import generate_person_name

# The tests use small seeds, so the extraction rules were not tuned on these layouts.
_FIRST_SEED = 50_000
_ONE_PAGE_SCENARIOS = [
    scenario
    for scenario in SCENARIOS
    if scenario not in ("totals on a later page", "carried forward")
]


def _generate_invoice_pdfs(directory, languages, scenarios):
    for seed, language, scenario in zip(count(_FIRST_SEED), cycle(languages), cycle(scenarios)):
        invoice = GeneratedInvoice(seed, language, scenario)
        invoice.fields["supplier_name"] = _derive_distinct_name(invoice)
        invoice.write_pdf(path := directory / "draft.pdf")
        content = path.read_bytes()
        path.unlink()
        yield content


def _derive_distinct_name(invoice):
    """Return a supplier name that no other language uses: similar names are held for review."""
    rng = random.Random(invoice.fields["supplier_name"])
    syllables = (rng.choice("bdfghklmnprstvw") + rng.choice("aeiou") for _ in range(4))
    return f"{''.join(syllables).title()} {invoice.language_data.legal_form}"


def _extract_page(content, index):
    writer, buffer = PdfWriter(), io.BytesIO()
    writer.append(io.BytesIO(content), pages=[index])
    writer.write(buffer)
    return buffer.getvalue()


def write_digital_invoices(directory, file_count):
    """Write `file_count` one-page invoices in all six languages to `directory`, and return it."""
    directory.mkdir()
    for index, content in enumerate(
        islice(_generate_invoice_pdfs(directory, LANGUAGE_DATA, _ONE_PAGE_SCENARIOS), file_count)
    ):
        (directory / f"{index}.pdf").write_bytes(content)
    return directory


def write_digital_pdf(path, page_count):
    path.write_bytes(
        concatenate_pdfs(
            *islice(
                _generate_invoice_pdfs(path.parent, LANGUAGE_DATA, _ONE_PAGE_SCENARIOS), page_count
            )
        )
    )
    return path


def write_scanned_invoices(path, page_count):
    """Write `page_count` scanned English invoice pages to `path`, and return the text of each.

    The pages are 200 dpi and mix short invoices with full pages.
    """
    scenarios = [
        scenario
        for short_scenario in _ONE_PAGE_SCENARIOS
        for scenario in (short_scenario, "carried forward")
    ]
    pages = (
        _extract_page(content, index)
        for content in _generate_invoice_pdfs(path.parent, ["en"], scenarios)
        for index in range(len(PdfReader(io.BytesIO(content)).pages))
    )
    selected_pages, rng = list(islice(pages, page_count)), random.Random(0)
    path.write_bytes(
        make_scanned_pdf(simulate_scan(page, rng.uniform(-1.5, 1.5)) for page in selected_pages)
    )
    return [
        pypdfium2.PdfDocument(page)[0].get_textpage().get_text_range() for page in selected_pages
    ]


def write_scanned_cards(path, card_count):
    """Write a 200 dpi PDF of `card_count` built-in cards, with two to six members each, to
    `path`.
    """
    rng = random.Random(0)

    def generate_card_scan(draw_card):
        randint = rng.randint
        relations = ["Head", "Wife", *rng.choices(("Son", "Daughter"), k=randint(0, 4))]
        values = make_family_values(
            f"{randint(10, 99)}-{randint(0, 9999):04}",
            f"{randint(1, 5)}/{randint(0, 9999):04}/{randint(0, 9999):04}",
            rng.choice(("P", "LEB", "JOR")),
            *(
                (generate_person_name(rng), relation, f"{randint(1, 12)}/{randint(1890, 1948)}")
                for relation in relations
            ),
        )
        return simulate_scan(
            draw_card(values), rng.uniform(-1.5, 1.5), (randint(-9, 9), randint(-9, 9))
        )

    path.write_bytes(
        make_scanned_pdf(map(generate_card_scan, islice(cycle(CARD_DRAWERS.values()), card_count)))
    )
    return path
