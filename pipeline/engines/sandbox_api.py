"""Entry points that run in the sandbox.

Imports are local, so only the child process loads the engines.
"""

import importlib
import pickle
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.domain.document_types import Catalog
from pipeline.domain.fields import Extraction, Json, serialize_extraction
from pipeline.domain.pages import Box, Page, Word, deserialize_page, serialize_page
from pipeline.domain.parts import FileInfo, Part
from shared.gc_control import freeze_allocations

if TYPE_CHECKING:
    from pipeline.domain.suppliers.knowledge import ProfileSample
    from pipeline.domain.suppliers.master_data import IndexedRecord, MasterList
    from pipeline.engines.classification.classifier import Classifier
    from pipeline.engines.forms.registry import FormRegistry


@dataclass(frozen=True)
class PageFile:
    """A local file that contains consecutive pages of an upload."""

    path: Path
    # The page number, within the upload, of this file's first page.
    first_page: int = 1

    def renumber_page(self, page: Page) -> Page:
        """Return `page` with its number relative to this file instead of the upload."""
        return replace(page, number=page.number - self.first_page + 1)


def preload_modules() -> None:
    """Import the modules needed for born-digital invoices.

    OCR and its models load on the first scan.
    """
    with freeze_allocations():
        for module in ("reading.api", "splitting.splitter", "invoices.extract"):
            importlib.import_module(f"pipeline.engines.{module}")
        for package in ("classification", "invoices"):
            importlib.import_module(f"pipeline.engines.{package}.vocabulary").load_vocabulary()


def inspect_upload(path: Path, max_pages: int, max_megapixels: int) -> FileInfo:
    from pipeline.engines.reading.api import inspect_file

    return inspect_file(path, max_pages, max_megapixels)


def read_serialized_pages(
    path: Path, page_numbers: range, ocr: bool = True
) -> list[tuple[int, str, bytes]]:
    from pipeline.engines.reading.api import read_pages

    return [
        (page.number, page.engine, serialize_page(page))
        for page in read_pages(path, page_numbers, ocr)
    ]


def split_serialized_pages(serialized_pages: Sequence[bytes], catalog_path: Path) -> list[Part]:
    from pipeline.engines.splitting.splitter import split_pages

    return split_pages(map(deserialize_page, serialized_pages), _load_classifier(catalog_path))


def write_part_file(path: Path, pages: range, output_directory: Path) -> Path:
    from pipeline.engines.reading.api import split_file

    return split_file(path, [(pages[0], pages[-1])], output_directory)[0]


def extract_printed_invoice(
    serialized_pages: Sequence[bytes],
    document_type: str,
    page_file: PageFile | None,
    knowledge: Json | None = None,
) -> Json:
    from pipeline.engines.invoices.extract import extract_invoice

    extraction = extract_invoice(
        _deserialize_pages(serialized_pages),
        document_type,
        knowledge,
        create_ocr_retry_callback(page_file),
    )
    return serialize_extraction(extraction)


def extract_xml_invoice(
    serialized_pages: Sequence[bytes], xml: bytes, is_standalone: bool
) -> Extraction:
    from pipeline.engines.einvoices.extract import extract_einvoice

    return extract_einvoice(xml, _deserialize_pages(serialized_pages), is_standalone)


def learn_profile_sample(
    serialized_pages: Sequence[bytes],
    document_type: str,
    values: dict[str, str],
    removed_fields: list[str],
    following_pages: Sequence[bytes],
) -> Json:
    from pipeline.engines.invoices.supplier_learning import learn_sample
    from pipeline.engines.splitting.supplier_profiles import (
        compute_rule_verdict,
        learn_following_page,
    )

    pages = _deserialize_pages(serialized_pages)
    sample = learn_sample(pages, document_type, values, removed_fields)
    for page in _deserialize_pages(following_pages):
        sample = replace(sample, following_page_words=learn_following_page(pages, page))
    return asdict(replace(sample, rule_verdict=compute_rule_verdict(pages[0])))


def apply_profiles_to_parts(
    serialized_pages: Sequence[bytes],
    parts: list[Part],
    profiles: dict[int, Sequence[ProfileSample]],
    catalog_path: Path,
) -> list[Part]:
    from pipeline.engines.splitting.supplier_profiles import apply_profiles

    pages = {page.number: page for page in _deserialize_pages(serialized_pages)}
    return apply_profiles(pages, parts, profiles, _load_classifier(catalog_path))


def parse_master_data_file(path: Path, list_name: MasterList) -> list[IndexedRecord]:
    from pipeline.engines.master_data_parser import parse_master_data

    return parse_master_data(path.read_bytes(), list_name)


def collect_example_warnings(catalog_path: Path) -> list[tuple[str, str]]:
    """Return (example name, warning) pairs for the active examples in `catalog_path`."""
    from pipeline.engines.classification.classifier import find_confusable_examples
    from pipeline.engines.forms.extract import find_unlocated_values

    confusable_pairs = find_confusable_examples(_load_classifier(catalog_path))
    warnings = [(name, f"it looks like {other_type}") for name, other_type in confusable_pairs]
    return warnings + find_unlocated_values(load_form_models(catalog_path))


def render_page_image(page_file: PageFile, serialized_page: bytes, max_side_pixels: int) -> bytes:
    from pipeline.engines.reading.api import render_page

    return render_page(
        page_file.path, page_file.renumber_page(deserialize_page(serialized_page)), max_side_pixels
    )


def _deserialize_pages(serialized_pages: Sequence[bytes]) -> list[Page]:
    return [deserialize_page(serialized_page) for serialized_page in serialized_pages]


def create_ocr_retry_callback(
    page_file: PageFile | None,
) -> Callable[[Page, Box], list[Word]] | None:
    return partial(_retry_region_ocr, page_file) if page_file else None


def _retry_region_ocr(page_file: PageFile, page: Page, box: Box) -> list[Word]:
    from pipeline.engines.reading.api import reread_region

    return reread_region(page_file.path, page_file.renumber_page(page), box)


@lru_cache(maxsize=1)
def _load_catalog(path: Path) -> Catalog:
    catalog: Catalog = pickle.loads(path.read_bytes())
    return catalog


@lru_cache(maxsize=1)
def _load_classifier(catalog_path: Path) -> Classifier:
    from pipeline.engines.classification.classifier import build_classifier

    return build_classifier(_load_catalog(catalog_path))


@lru_cache(maxsize=1)
def load_form_models(catalog_path: Path) -> FormRegistry:
    from pipeline.engines.forms.registry import build_form_registry

    return build_form_registry(_load_catalog(catalog_path))
