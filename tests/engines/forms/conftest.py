import json
from dataclasses import replace
from itertools import count

import pytest

from pipeline.domain.document_types import ExampleFiles
from pipeline.engines.catalog.builder import build_catalog
from pipeline.engines.forms.registry import build_form_registry
from pipeline.engines.reading.api import read_pages


@pytest.fixture(scope="session")
def pdf_reader(tmp_path_factory):
    """A function that reads the first page of a born-digital PDF."""
    directory, file_numbers = tmp_path_factory.mktemp("forms"), count()

    def read_first_page(pdf, page_number=1):
        path = directory / f"{next(file_numbers)}.pdf"
        path.write_bytes(pdf)
        return replace(read_pages(path, [1])[0], number=page_number)

    return read_first_page


@pytest.fixture(scope="session")
def form_trainer(pdf_reader):
    """A function that trains forms from (PDF or pages, values) pairs keyed by type name."""

    def train_forms(examples, files=None):
        example_files = ExampleFiles(files=dict(files or {}))
        for name, pairs in examples.items():
            for index, (content, values) in enumerate(pairs):
                pages = [pdf_reader(content)] if isinstance(content, bytes) else content
                example_files.pages[f"{name}/{index}.pdf"] = pages
                if values:
                    example_files.files[f"{name}/{index}.json"] = json.dumps(values).encode()
        return build_form_registry(build_catalog(example_files))

    return train_forms
