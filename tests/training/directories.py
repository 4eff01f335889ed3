"""Load labelled invoices and receipts from a directory in the format of `mailroom evaluate`."""

import hashlib
import os
import pickle
from dataclasses import replace
from functools import partial

from pipeline.domain.pages import deserialize_page, serialize_page
from pipeline.engines.catalog.definition_parser import parse_values
from pipeline.engines.invoices.fitting.documents import create_labelled_document
from pipeline.engines.reading.api import inspect_file, read_pages, reread_region


def load_directory(directory, cache_directory):
    """Yield the documents in `directory`, as <type>/<file> or <type>/<group>/<file>."""
    for document_type in ("invoice", "receipt"):
        for path in sorted((directory / document_type).rglob("*")):
            if path.is_dir() or path.suffix == ".json" or not path.with_suffix(".json").exists():
                continue
            values = parse_values(path.with_suffix(".json").read_bytes()).fields
            cache_stem = cache_directory / hashlib.sha256(path.read_bytes()).hexdigest()
            pages = read_cached(cache_stem.with_suffix(".pickle"), partial(_read_file, path))
            document = create_labelled_document(
                path.relative_to(directory).as_posix(),
                [deserialize_page(page) for page in pages],
                document_type,
                values,
            )
            yield replace(
                document,
                name=f"{directory.name}/{document.name}",
                rerun_ocr=partial(_reread_cached_region, path, cache_stem),
            )


def read_cached(cache_path, compute_value):
    if not cache_path.exists():
        temporary_path = cache_path.with_suffix(f".{os.getpid()}")
        temporary_path.write_bytes(pickle.dumps(compute_value()))
        temporary_path.replace(cache_path)
    return pickle.loads(cache_path.read_bytes())


def _read_file(path):
    page_count = inspect_file(path, 1000, 200).page_count
    return [serialize_page(page) for page in read_pages(path, range(1, page_count + 1))]


def _reread_cached_region(path, cache_stem, page, box):
    region = "-".join(str(round(10_000 * number)) for number in (page.number, *box))
    cache_path = cache_stem.with_name(f"{cache_stem.name}-{region}.pickle")
    return read_cached(cache_path, partial(reread_region, path, page, box))
