"""Model-written, model-labelled invoices and receipts that imitate the layouts in common use."""

from pathlib import Path

from pipeline.engines.invoices.fitting.documents import LabelledDocument
from tests.engines.invoices.text_pages import build_pages

DOCUMENTS_DIRECTORY = Path(__file__).parents[1] / "documents"


def generate_documents():
    for path in sorted(DOCUMENTS_DIRECTORY.glob("*.txt")):
        document_type = "receipt" if path.stem.startswith("receipts") else "invoice"
        entries = f"\n{path.read_text(encoding='utf-8')}".split("\n### ")[1:]
        for index, entry in enumerate(entries):
            header, _, text = entry.partition("\n---\n")
            title, *label_lines = header.splitlines()
            labels = {
                name: [value.strip() for value in values.split(" | ")]
                for name, _, values in (line.partition(":") for line in label_lines)
            }
            engine = "ocr" if document_type == "receipt" or index % 4 == 3 else "text"
            name = f"written/{path.stem}/{title}"
            # A leading row with no words keeps the blank rows that stand for a logo.
            pages = build_pages(f"^\n{text}", engine)
            yield LabelledDocument(name, pages, document_type, labels, name, is_generated=True)
