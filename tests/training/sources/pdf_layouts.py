"""Random PDF layouts in every language and scenario, with seeds that the tests do not use."""

import tempfile
from itertools import product
from pathlib import Path

from pipeline.engines.invoices.fitting.documents import LabelledDocument
from pipeline.engines.reading.api import read_pages
from tests.engines.invoices.generated import SCENARIOS, GeneratedInvoice
from tests.engines.invoices.translations import LANGUAGE_DATA

SEEDS = (1, 2, 3)


def generate_documents():
    with tempfile.TemporaryDirectory() as output_directory:
        for index, case in enumerate(product(SEEDS, LANGUAGE_DATA, SCENARIOS)):
            invoice, path = GeneratedInvoice(*case), Path(output_directory, f"{index}.pdf")
            invoice.write_pdf(path)
            yield LabelledDocument(
                "pdf/{} {} {}".format(*case),
                read_pages(path, range(1, invoice.canvas.getPageNumber())),
                "invoice",
                {name: [value] for name, value in invoice.fields.items()},
                f"pdf/{invoice.scenario}",
                is_generated=True,
            )
