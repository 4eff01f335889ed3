"""Build the type catalog from the contents of `type-examples`."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from pipeline.domain.document_types import (
    BUILT_IN_TYPES,
    REJECTED_DIRECTORY,
    Catalog,
    Example,
    ExampleFiles,
    ExampleValues,
    TypeDefinition,
    normalize_type_name,
)
from pipeline.domain.pages import Page
from pipeline.domain.parsing.normalization import fold_text
from pipeline.engines.catalog.built_in_types import load_built_in_types
from pipeline.engines.catalog.definition_parser import (
    TeachingFileError,
    parse_definition,
    parse_values,
)
from shared.storage.names import CONTAINERS

Problems = list[tuple[str, str]]

_CONTAINER_NAME_PATTERN = re.compile(r"(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*")
_IGNORED_NAMES = ("thumbs.db", "desktop.ini", "__macosx")
_MAX_NAME_LENGTH = 100


def build_catalog(example_files: ExampleFiles) -> Catalog:
    """Build the catalog from `example_files`.

    Report invalid files in `Catalog.problems`; never raise.
    """
    problems: Problems = []
    paths_by_type = _group_paths_by_type([*example_files.pages, *example_files.files], problems)
    types = load_built_in_types()
    # Reserve each type's default container first, so adding a type never changes another's.
    used_containers = set(CONTAINERS)
    for name in sorted(paths_by_type.keys() - types.keys()):
        types[name] = TypeDefinition(name, _allocate_container_name(name, used_containers))
        used_containers.add(types[name].container)

    examples: list[Example] = []
    for name, paths in paths_by_type.items():
        pages = {path: example_files.pages[path] for path in paths if path in example_files.pages}
        files = {path: example_files.files[path] for path in paths if path not in pages}
        types[name], values = _parse_type_directory(
            types[name], pages, files, used_containers, problems
        )
        used_containers.add(types[name].container)
        for path in pages:
            examples += _build_examples(types[name], path, pages[path], values.get(path), problems)

    example_types = {example.type for example in examples}
    for name in sorted(example_types - types.keys()):
        types[name] = TypeDefinition(name, _allocate_container_name(name, used_containers))
        used_containers.add(types[name].container)
    for path in filter(_is_definition_path, example_files.files):
        if (name := normalize_type_name(path.split("/")[0])) in types:
            problems += [
                (path, message) for message in _iter_unknown_name_errors(types[name], examples)
            ]
    for example in examples:
        if example.values:
            types[example.type] = add_value_names(types[example.type], example.values)
    reverse_definitions = {name: types[name] for name in example_types}
    return Catalog(
        {
            name: _resolve_reverse_type(definition, reverse_definitions)
            for name, definition in types.items()
        },
        tuple(examples),
        tuple(sorted(problems)),
    )


def add_value_names(definition: TypeDefinition, values: ExampleValues) -> TypeDefinition:
    """Return `definition` with the field, table and column names of `values` appended."""
    table_columns = dict(definition.table_columns)
    for table, columns in values.columns.items():
        table_columns[table] = tuple(dict.fromkeys([*table_columns.get(table, ()), *columns]))
    field_names = tuple(dict.fromkeys([*definition.field_names, *values.fields]))
    return replace(definition, field_names=field_names, table_columns=table_columns)


def _group_paths_by_type(paths: Iterable[str], problems: Problems) -> dict[str, list[str]]:
    paths_by_type: dict[str, list[str]] = {}
    for path in sorted(set(paths)):
        parts = path.split("/")
        if any(part.startswith(".") or part.lower() in _IGNORED_NAMES for part in parts):
            continue
        name = normalize_type_name(parts[0])
        if len(parts) == 1:
            problems.append((path, "move it into a directory named after its type"))
        elif name == REJECTED_DIRECTORY:
            problems.append((path, f'"{REJECTED_DIRECTORY}" is reserved; rename the directory'))
        elif not 0 < len(name) <= _MAX_NAME_LENGTH:
            problems.append((path, f"type name length {len(name)} is not 1 to {_MAX_NAME_LENGTH}"))
        else:
            paths_by_type.setdefault(name, []).append(path)
    return paths_by_type


def _allocate_container_name(name: str, used_containers: set[str]) -> str:
    if _CONTAINER_NAME_PATTERN.fullmatch(name) and name not in used_containers:
        return name
    slug = "-".join(re.findall("[a-z0-9]+", fold_text(name)))[:54].strip("-") or "type"
    digest = name
    while True:
        digest = hashlib.sha256(digest.encode()).hexdigest()[:8]
        if f"{slug}-{digest}" not in used_containers:
            return f"{slug}-{digest}"


def _parse_type_directory(
    definition: TypeDefinition,
    pages: dict[str, list[Page]],
    files: dict[str, bytes],
    used_containers: set[str],
    problems: Problems,
) -> tuple[TypeDefinition, dict[str, ExampleValues]]:
    """Return one type's definition and its example values, keyed by page file path."""
    values: dict[str, ExampleValues] = {}
    invalid_path = None
    for path, content in files.items():
        try:
            if _get_suffix(path) == ".json":
                values[find_page_file(path, pages)] = parse_values(content)
            elif _get_suffix(path) != ".toml":
                problems.append((path, "not a page, an example's .json values or type.toml"))
        except TeachingFileError as error:
            problems.append((path, str(error)))
            invalid_path = path
    if pages:
        definition = replace(definition, required=_infer_required_fields(list(values.values())))
    if invalid_path and not values:
        definition = replace(definition, broken_file=invalid_path)

    for path in (path for path in files if _get_suffix(path) == ".toml"):
        try:
            if not _is_definition_path(path):
                raise TeachingFileError("a definition is named type.toml, in the type's directory")
            parsed_definition = parse_definition(files[path], definition)
        except TeachingFileError as error:
            problems.append((path, str(error)))
            definition = replace(definition, broken_file=path)
            continue
        if error_message := _validate_container_name(
            definition, parsed_definition.container, used_containers
        ):
            problems.append((path, f"{error_message}, so {definition.container} is used"))
            parsed_definition = replace(parsed_definition, container=definition.container)
        definition = parsed_definition
    return definition, values


def _is_definition_path(path: str) -> bool:
    return path.lower().split("/")[1:] == ["type.toml"]


def _iter_unknown_name_errors(definition: TypeDefinition, examples: list[Example]) -> Iterator[str]:
    """Yield a message for each name in `definition` that no example has, usually a typo."""
    built_in_definition = load_built_in_types().get(definition.name, TypeDefinition("", ""))
    example_types = {example.type for example in examples}
    if definition.reverse not in (None, built_in_definition.reverse, *example_types):
        yield f'reverse "{definition.reverse}" has no examples'
    side_types = (definition.name, definition.reverse or f"{definition.name}-back")
    known_names = {*definition.field_names, *definition.table_columns}
    known_names.update(*definition.table_columns.values())
    for values in (
        example.values for example in examples if example.type in side_types and example.values
    ):
        known_names.update(values.fields, values.tables, *values.columns.values())
    for name in dict.fromkeys(
        [*definition.required, *sorted(definition.rules.keys() - built_in_definition.rules)]
    ):
        if known_names and name not in known_names:
            yield f'"{name}" is not among the names in the examples\' values'


def _get_suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def find_page_file(values_path: str, page_paths: Iterable[str]) -> str:
    """Return the one of `page_paths` that `values_path` labels, or raise if there is not exactly
    one.

    Both "card.json" and "card.jpg.json" match "card.jpg".
    """
    stem = values_path.rpartition(".")[0]
    for normalize in (str, fold_text):
        matching_paths = [
            path
            for path in page_paths
            if normalize(stem) in (normalize(path), normalize(path.rpartition(".")[0]))
        ]
        if len(matching_paths) > 1:
            raise TeachingFileError(f"it matches both {' and '.join(matching_paths)}; rename one")
        if matching_paths:
            return matching_paths[0]
    raise TeachingFileError("no readable page file beside it has the same name")


def _infer_required_fields(values: list[ExampleValues]) -> tuple[str, ...]:
    filled_name_lists = [
        example_values.non_empty_names
        for example_values in values
        if example_values.non_empty_names
    ]
    return (
        tuple(
            name
            for name in filled_name_lists[0]
            if all(name in filled_names for filled_names in filled_name_lists)
        )
        if filled_name_lists
        else ()
    )


def _validate_container_name(
    definition: TypeDefinition, requested_name: str, used_containers: set[str]
) -> str | None:
    if requested_name == definition.container:
        return None
    if definition.name in BUILT_IN_TYPES:
        return "a built-in type's container cannot be changed"
    if not _CONTAINER_NAME_PATTERN.fullmatch(requested_name):
        return (
            f'container "{requested_name}" is not 3 to 63 lowercase letters, '
            "digits and single hyphens"
        )
    return (
        f'container "{requested_name}" is already in use'
        if requested_name in used_containers
        else None
    )


def _build_examples(
    definition: TypeDefinition,
    path: str,
    pages: list[Page],
    values: ExampleValues | None,
    problems: Problems,
) -> list[Example]:
    """Build examples from `pages`, alternating front and back if `definition` has a reverse."""
    side_types = (definition.name, definition.reverse or definition.name)
    examples = [
        Example(side_types[index % 2], path, page, values)
        for index, page in enumerate(pages)
        if not (page.blank or page.damage or page.separator)
    ]
    problems += [(path, f"page {page.number}: {page.damage}") for page in pages if page.damage]
    if not examples and not any(page.damage for page in pages):
        problems.append((path, "it has only blank pages"))
    return examples


def _resolve_reverse_type(
    definition: TypeDefinition, reverse_definitions: dict[str, TypeDefinition]
) -> TypeDefinition:
    """Set the reverse of `definition` if that type has examples, and merge its rules into the
    front's.
    """
    reverse_definition = reverse_definitions.get(definition.reverse or f"{definition.name}-back")
    if reverse_definition is None or reverse_definition is definition:
        return replace(definition, reverse=None)
    reverse_names = ExampleValues(
        dict.fromkeys(reverse_definition.field_names, ""), columns=reverse_definition.table_columns
    )
    return replace(
        add_value_names(definition, reverse_names),
        reverse=reverse_definition.name,
        rules=reverse_definition.rules | definition.rules,
    )
