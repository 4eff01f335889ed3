"""Split a PDF into parts, preserving image data and copying only the resources each part uses."""

import io
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from pypdf import PageObject, PdfReader, PdfWriter
from pypdf.errors import PyPdfError
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, StreamObject

from pipeline.engines.reading.formats import A4_POINTS
from pipeline.engines.reading.pdf import document

# pypdf raises built-in exceptions as well as its own on corrupt objects.
_PARSING_ERRORS = (
    *(PyPdfError, ValueError, LookupError, TypeError),
    *(AttributeError, AssertionError, RuntimeError),
)
_NAMED_RESOURCES = ("/XObject", "/Font", "/Pattern", "/Shading", "/ExtGState", "/Properties")
_NAME = re.compile(rb"/[^\s/\[\]()<>{}%]*")
_PAGE_KEYS = (
    *("/Type", "/Contents", "/Resources", "/Group", "/Rotate", "/UserUnit"),
    *("/MediaBox", "/CropBox", "/BleedBox", "/TrimBox", "/ArtBox"),
)
# Keys that a widget inherits from its field, and annotation keys that can reference other pages.
_FIELD_KEYS = ("/FT", "/Ff", "/V", "/DV", "/DA", "/Q", "/Opt", "/MaxLen")
_LINKING_KEYS = ("/P", "/Parent", "/Kids", "/Dest", "/A", "/AA", "/Popup", "/IRT", "/StructParent")
_FORM_KEYS = ("/DA", "/DR", "/NeedAppearances")
_MAX_DEPTH = 12
# Catalog entries that change how a page is read, and that a part does not fully preserve.
_DOCUMENT_LEVEL_KEYS = ("/OCProperties", "/AcroForm")

# pypdf's warnings can include document content.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


def write_parts(path: Path, paths_by_span: dict[tuple[int, int], Path]) -> None:
    """Write each (first page, last page) span of `path` to its path in `paths_by_span`."""
    reader = _load_cached_reader(path)
    with path.open("rb") as file:
        if reader:
            reader.stream = file
        # Page numbers come from PDFium, which repairs more corruption than pypdf.
        has_same_page_count = reader is not None and len(reader.pages) == document.count_pages(path)
        for (first_page, last_page), output_path in paths_by_span.items():
            page_numbers = range(first_page, last_page + 1)
            if not (
                reader
                and has_same_page_count
                and _try_write_part(reader, page_numbers, output_path)
            ):
                _write_repaired_part(path, page_numbers, output_path)


@contextmanager
def open_exact_copier(path: Path) -> Iterator[Callable[[range, Path], bool]]:
    """Yield a function that copies pages of `path` to a file and returns whether it succeeded.

    It fails if the copy could be read differently from `path`: if the PDF has layers or form
    fields, or needs repair.
    """
    with path.open("rb") as file:
        reader = _open_reader(file, strict=True)
        if (
            reader
            and len(reader.pages) == document.count_pages(path)
            and not any(key in reader.root_object for key in _DOCUMENT_LEVEL_KEYS)
        ):
            yield partial(_try_write_part, reader)
        else:
            yield lambda page_numbers, output_path: False


def write_joined_part(sources: Sequence[tuple[Path, range]], output_path: Path) -> None:
    """Write the pages of `sources`, files that `open_exact_copier` wrote, as one PDF."""
    readers = [(PdfReader(path), page_numbers) for path, page_numbers in sources]
    _build_part(readers).write(output_path)


def has_missing_content(path: Path, page_number: int) -> bool:
    """Return whether page `page_number`, which renders empty, refers to missing or corrupt
    content.
    """
    reader = _load_cached_reader(path)
    if reader is None:
        return False
    with path.open("rb") as reader.stream:
        try:
            page = reader.pages[page_number - 1]
            contents: Any = page.raw_get("/Contents").get_object() if "/Contents" in page else []
            streams = (
                [reference.get_object() for reference in contents]
                if isinstance(contents, list)
                else [contents]
            )
            if any(not stream.get_data() and len(stream._data) > 32 for stream in streams):
                return True
            xobject_names = re.findall(rb"(/\S+)\s+Do\b", _get_content_bytes(page))
            return not all(
                _get_resources(page, "/XObject")[name.decode()]["/Subtype"] == "/Form"
                for name in xobject_names
            )
        except _PARSING_ERRORS:
            return True


@lru_cache(maxsize=1)
def _load_cached_reader(path: Path) -> PdfReader | None:
    """Parse `path` once for all its parts and blank pages. The reader's stream is left closed."""
    with path.open("rb") as file:
        return _open_reader(file)


def _open_reader(file: BinaryIO, strict: bool = False) -> PdfReader | None:
    with suppress(*_PARSING_ERRORS):
        reader = PdfReader(file, strict=strict)
        if len(reader.pages):
            return reader
    return None


def _try_write_part(reader: PdfReader, page_numbers: range, output_path: Path) -> bool:
    initial_object_count = len(reader.resolved_objects)
    try:
        _build_part([(reader, page_numbers)]).write(output_path)
    except _PARSING_ERRORS:
        return False
    finally:
        # Evict streams, or the reader would cache every image it has resolved.
        for key in list(
            islice(
                reversed(reader.resolved_objects),
                len(reader.resolved_objects) - initial_object_count,
            )
        ):
            if isinstance(reader.resolved_objects[key], StreamObject):
                del reader.resolved_objects[key]
    return True


def _write_repaired_part(path: Path, page_numbers: range, output_path: Path) -> None:
    """Write `page_numbers` from PDFium's repaired copy, or as blank pages if that also fails."""
    reader = _open_reader(io.BytesIO(document.copy_pages(path, page_numbers)))
    if not (reader and _try_write_part(reader, range(1, len(page_numbers) + 1), output_path)):
        writer = PdfWriter()
        for _ in page_numbers:
            writer.add_blank_page(*A4_POINTS)
        writer.write(output_path)


def _build_part(sources: Sequence[tuple[PdfReader, range]]) -> PdfWriter:
    writer, first_reader = PdfWriter(), sources[0][0]
    writer.pdf_header = first_reader.pdf_header
    widgets = ArrayObject()
    for reader, page_number in (
        (reader, page_number) for reader, page_numbers in sources for page_number in page_numbers
    ):
        source_page = reader.pages[page_number - 1]
        page = PageObject(reader)
        page.update(_select_keys(source_page, _PAGE_KEYS))
        with suppress(*_PARSING_ERRORS):
            _prune_resources(page, _get_content_bytes(source_page), {})
        added_page = writer.add_page(page)
        for annotation in _detach_annotations(source_page):
            reference = writer._add_object(annotation.clone(writer))
            added_page.setdefault(NameObject("/Annots"), ArrayObject()).append(reference)
            if annotation.get("/Subtype") == "/Widget":
                widgets.append(reference)
    if widgets:
        source_form = _get_dictionary(first_reader.root_object, "/AcroForm")
        form = _select_keys(source_form, _FORM_KEYS).clone(writer)
        form[NameObject("/Fields")] = widgets
        writer.root_object[NameObject("/AcroForm")] = form
    return writer


def _select_keys(source: DictionaryObject, keys: tuple[str, ...]) -> DictionaryObject:
    return DictionaryObject({key: value for key, value in source.items() if key in keys})


def _get_dictionary(container: DictionaryObject, key: str) -> DictionaryObject:
    value = container.raw_get(key).get_object() if key in container else None
    return value if isinstance(value, DictionaryObject) else DictionaryObject()


def _get_resources(container: DictionaryObject, resource_type: str) -> Any:
    return _get_dictionary(_get_dictionary(container, "/Resources"), resource_type)


def _get_content_bytes(page: PageObject) -> bytes:
    contents = page.get_contents()
    return contents.get_data() if contents is not None else b""


def _prune_resources(
    container: DictionaryObject, content: bytes, names_by_form: dict[int, set[str]]
) -> set[str]:
    """Restrict the resources of the page or form `container` to those that `content` names.

    Return those names.
    """
    names = {_decode_name(name) for name in set(_NAME.findall(content))}
    xobjects = _get_resources(container, "/XObject")
    for form in [_get_dictionary(xobjects, name) for name in names]:
        if isinstance(form, StreamObject) and form.get("/Subtype") == "/Form":
            if id(form) not in names_by_form:
                names_by_form[id(form)] = set()
                # Use a copy: a stream caches its decoded version, whose resources would also be
                # written.
                names_by_form[id(form)] = _prune_resources(
                    form, copy(form).get_data(), names_by_form
                )
            # A form without resources inherits those of its container.
            if "/Resources" not in form:
                names |= names_by_form[id(form)]
    if "/Resources" in container:
        resources = DictionaryObject(_get_dictionary(container, "/Resources"))
        for resource_type in filter(resources.__contains__, _NAMED_RESOURCES):
            entries = _get_dictionary(resources, resource_type)
            used_entries = {
                NameObject(name): entries.raw_get(name) for name in sorted(names) if name in entries
            }
            resources[NameObject(resource_type)] = DictionaryObject(used_entries)
        container[NameObject("/Resources")] = resources
    return names


def _decode_name(name: bytes) -> str:
    return str(NameObject.read_from_stream(io.BytesIO(name + b" "), None))


def _detach_annotations(page: PageObject) -> list[DictionaryObject]:
    """Return self-contained copies of the annotations of `page`.

    Widgets inherit their field's keys.
    """
    annotations = []
    for reference in page.annotations or ():
        source = reference.get_object()
        if not isinstance(source, DictionaryObject) or source.get("/Subtype") == "/Popup":
            continue
        annotation = _select_keys(source, tuple(key for key in source if key not in _LINKING_KEYS))
        field = source
        for _ in range(_MAX_DEPTH):
            field = _get_dictionary(field, "/Parent")
            annotation = DictionaryObject(
                {**_select_keys(field, (*_FIELD_KEYS, "/T")), **annotation}
            )
        annotations.append(annotation)
    return annotations
