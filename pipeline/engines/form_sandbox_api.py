"""Entry points for cards and forms that run in the sandbox.

Imports are local, so only the child process loads the engines.
"""

import pickle
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.domain.fields import Json, serialize_extraction
from pipeline.domain.form_evidence import READINGS_KEY, ApprovedCard
from pipeline.domain.pages import Page, deserialize_page
from pipeline.engines.sandbox_api import PageFile, create_ocr_retry_callback, load_form_models

if TYPE_CHECKING:
    from pipeline.engines.forms.registry import FormRegistry
    from pipeline.engines.reading.ocr.lattices import Lattice, LineRequest

# By type name, with the evidence file that each was built from.
_registries: dict[str, tuple[Path, FormRegistry]] = {}


def extract_custom_form(
    serialized_pages: Sequence[bytes],
    type_name: str,
    page_file: PageFile | None,
    catalog_path: Path,
    evidence_path: Path | None,
) -> Json:
    """Return the serialized extraction, with the readings that an approval is compared with."""
    from pipeline.engines.forms.extract import read_form

    extraction, readings = read_form(
        list(map(deserialize_page, serialized_pages)),
        type_name,
        _load_registry(catalog_path, type_name, evidence_path),
        create_ocr_retry_callback(page_file),
        partial(_read_lattice, page_file) if page_file else None,
    )
    return serialize_extraction(extraction) | {READINGS_KEY: list(map(list, readings))}


def select_form_templates(
    type_name: str, cards: Sequence[ApprovedCard], catalog_path: Path
) -> set[str]:
    """Return the ids of the `cards` to use as templates of `type_name`."""
    from pipeline.engines.forms.template_selection import select_templates

    return select_templates(load_form_models(catalog_path).catalog, type_name, cards)


def _read_lattice(page_file: PageFile, page: Page, request: LineRequest) -> Lattice:
    from pipeline.engines.reading.line_lattices import read_line_lattice

    return read_line_lattice(page_file.path, page_file.renumber_page(page), request)


def _load_registry(catalog_path: Path, type_name: str, evidence_path: Path | None) -> FormRegistry:
    """Return the registry for `type_name`, keeping only the latest one of each type."""
    from pipeline.engines.forms.registry import build_form_registry

    registry = load_form_models(catalog_path)
    if evidence_path is None:
        return registry
    if type_name not in _registries or _registries[type_name][0] != evidence_path:
        cards = pickle.loads(evidence_path.read_bytes())
        _registries[type_name] = (
            evidence_path,
            build_form_registry(registry.catalog, type_name, cards),
        )
    return _registries[type_name][1]
