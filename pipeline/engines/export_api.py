"""Export entry points that run in the sandbox. Imports are local, as in `sandbox_api`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.domain.pages import deserialize_page


def write_searchable_file(
    path: Path, first_page: int, serialized_pages: Sequence[bytes], output_path: Path
) -> None:
    """`first_page` is the page number, within the upload, of the first page of `path`."""
    from pipeline.engines.reading.searchable.writer import write_searchable_pdf

    pages = [
        replace(page, number=page.number - first_page + 1)
        for page in map(deserialize_page, serialized_pages)
    ]
    write_searchable_pdf(path, pages, output_path)
