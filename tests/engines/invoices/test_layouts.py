"""Extraction from complete documents in common office and invoicing software layouts."""

from pathlib import Path

import pytest

from tests.engines.invoices.text_pages import extract_from_text, get_confident_values

LAYOUTS = sorted((Path(__file__).parent / "layouts").glob("*.txt"))


@pytest.mark.parametrize("engine", ["text", "ocr"])
@pytest.mark.parametrize("path", LAYOUTS, ids=lambda path: path.stem)
def test_extracts_expected_values_with_high_confidence(path, engine):
    values, _, text = path.read_text(encoding="utf-8").partition("\n---\n")
    expected = {"credit_note": "false"} | dict(line.split(": ") for line in values.splitlines())

    extraction = extract_from_text(
        text, "receipt" if path.stem.startswith("receipt") else "invoice", engine
    )

    assert {name: get_confident_values(extraction).get(name) for name in expected} == expected
    assert extraction.findings == ()
