"""Process a directory of labelled files in a temporary data directory."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pipeline.cli.batch_run import load_examples, warn_about_examples
from pipeline.cli.input_files import find_files
from pipeline.cli.progress import open_progress_bar, wait_until_idle
from pipeline.cli.unknown_settings import warn_about_unknown_settings
from pipeline.domain.document_types import ExampleValues, normalize_type_name
from pipeline.engines.catalog.builder import find_page_file
from pipeline.engines.catalog.definition_parser import TeachingFileError, parse_values
from pipeline.hosts.host import Host, open_host
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.use_cases.intake import submit_file
from shared.errors import RefusedError, UnavailableError
from shared.settings import load_settings

# The directory of files that are expected to remain unclassified.
_UNCLASSIFIED_DIRECTORY = "unclassified"


class LabelledFile(NamedTuple):
    # Relative to the labelled directory.
    name: str
    path: Path
    expected_type: str | None
    expected_values: ExampleValues | None


def find_labelled_files(directory: Path) -> list[LabelledFile]:
    files = dict(find_files([directory], None))
    pages = {name: files[name] for name in files if not name.lower().endswith((".json", ".toml"))}
    if not pages or not all("/" in name for name in pages):
        raise RefusedError(f"{directory} must hold <type>/<file>, and nothing outside a type.")
    labels = _load_labels(files, pages)
    return [
        LabelledFile(name, path, _get_expected_type(name), labels.get(name))
        for name, path in pages.items()
    ]


@contextmanager
def process_labelled_files(
    options: Namespace, files: list[LabelledFile]
) -> Iterator[tuple[Host, list[str]]]:
    """Run the pipeline on `files`, and yield the host and the upload id of each file."""
    # Labelled files must not reach the configured database or webhook.
    settings = replace(load_settings(), database_url=None, webhook=None)
    warn_about_unknown_settings()
    with tempfile.TemporaryDirectory(prefix="mailroom-") as temp_directory:
        options.data = Path(temp_directory)
        with open_host(options, create=True, settings=settings) as host:
            yield host, _process_files(host, options, files)


def _load_labels(files: Mapping[str, Path], pages: Mapping[str, Path]) -> dict[str, ExampleValues]:
    labels = {}
    for name in (name for name in files if name.lower().endswith(".json")):
        try:
            labels[find_page_file(name, pages)] = parse_values(files[name].read_bytes())
        except TeachingFileError as error:
            raise RefusedError(f"{name}: {error}") from None
    return labels


def _get_expected_type(relative_path: str) -> str | None:
    directory_type = normalize_type_name(relative_path.partition("/")[0])
    return None if directory_type == _UNCLASSIFIED_DIRECTORY else directory_type


def _process_files(host: Host, options: Namespace, files: list[LabelledFile]) -> list[str]:
    with open_progress_bar() as report_progress:
        host.start_workers()
        examples_loaded = load_examples(host, options, report_progress)
        known_types = get_catalog_snapshot(host.services).catalog.types
        unknown_types = {file.expected_type for file in files if file.expected_type} - {
            *known_types
        }
        if examples_loaded and unknown_types:
            raise RefusedError(f"Teach {', '.join(sorted(unknown_types))} with --examples first.")
        upload_ids = [submit_file(host.services, file.path, file.name) for file in files]
        if not wait_until_idle(host, options.wait, report_progress):
            raise UnavailableError(
                "A service is down, so nothing was measured. Try `mailroom doctor`."
            )
    warn_about_examples(host)
    return upload_ids
