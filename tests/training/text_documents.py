"""Build training documents from the plain-text pages that the tests use."""

from dataclasses import replace

from pipeline.engines.invoices.fitting.documents import LabelledDocument
from tests.engines.invoices.text_pages import build_pages


def build_text_documents(group, text, labels, document_type="invoice", weight=1.0):
    """Return `text` as a born-digital document and as a scan. A label of "" means absent."""
    return [
        LabelledDocument(
            f"text/{group} ({engine})",
            build_pages(text, engine),
            document_type,
            {name: [value] for name, value in labels.items()},
            f"text/{group}",
            is_generated=True,
            weight=weight,
        )
        for engine in ("text", "ocr")
    ]


def degrade_scan(document, rng):
    """Return `document` with a low OCR confidence, and some of its labelled values misread.

    Real scans have too few misread values to fit their rate. The assumed rate, 1.5 times the
    missing confidence, is conservative.
    """
    confidence = 1 - rng.random() ** 2 / 2
    pages = [
        replace(page, words=tuple(word._replace(confidence=confidence) for word in page.words))
        for page in document.pages
    ]
    labels = {
        name: [""] if rng.random() < 1.5 * (1 - confidence) else values
        for name, values in document.labels.items()
    }
    return replace(document, pages=pages, labels=labels, weight=2 * document.weight)
