"""Create and edit a type's fields, tables and columns, by rewriting its `type.toml`."""

import unicodedata
from dataclasses import dataclass, field
from typing import Any

from pipeline.database import job_queries, uploads
from pipeline.domain.document_types import (
    BUILT_IN_TYPES,
    REJECTED_DIRECTORY,
    Catalog,
    TypeDefinition,
    ValueKind,
    normalize_type_name,
)
from pipeline.domain.jobs import Job
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.states import STAGE_BY_STATE
from pipeline.engines.catalog.builder import add_value_names
from pipeline.engines.catalog.built_in_types import SPECIMENS_DIRECTORY
from pipeline.engines.catalog.definition_parser import (
    TeachingFileError,
    parse_definition,
    parse_values,
)
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.services import Services
from pipeline.use_cases.type_examples import add_examples, sync_examples
from shared.errors import ConflictError, RefusedError

_MAX_NAME_LENGTH = 100


@dataclass(frozen=True)
class FormDefinition:
    fields: list[str] = field(default_factory=list)
    # The column names of each table.
    tables: dict[str, list[str]] = field(default_factory=dict)
    # Keyed by field or column name. Other names keep their kind.
    kinds: dict[str, ValueKind] = field(default_factory=dict)


def parse_type_name(raw_name: str) -> str:
    name = normalize_type_name(raw_name)
    if not 0 < len(name) <= _MAX_NAME_LENGTH:
        raise RefusedError(f"A type name needs 1 to {_MAX_NAME_LENGTH} letters or digits.")
    if name == REJECTED_DIRECTORY:
        raise RefusedError(f'"{name}" is reserved. Choose another type name.')
    return name


def find_definition_jobs(services: Services) -> dict[str, Job]:
    """Return the newest job of each type's `type.toml`, keyed by type name."""
    with services.database.open_connection() as connection:
        example_jobs = job_queries.list_examples(connection)
    return {
        normalize_type_name(directory): job
        for job in example_jobs
        for directory, _, file_name in [job.source.partition("/")]
        if file_name.lower() == "type.toml"
    }


def get_example_names(catalog: Catalog, type_name: str) -> TypeDefinition:
    """Return a definition with only the names that the examples of `type_name` have."""
    definition = TypeDefinition(type_name, "")
    for example in catalog.examples:
        if example.type == type_name and example.values:
            definition = add_value_names(definition, example.values)
    return definition


def add_specimen_names(definition: TypeDefinition) -> TypeDefinition:
    """Return `definition` with its specimens' names, if it is a built-in card without any."""
    has_names = definition.field_names or definition.table_columns
    if definition.name in BUILT_IN_TYPES and not has_names:
        for path in sorted(SPECIMENS_DIRECTORY.glob(f"{definition.name}/*.json")):
            definition = add_value_names(definition, parse_values(path.read_bytes()))
    return definition


def declare_specimen_names(services: Services, type_name: str) -> None:
    """Declare the names of a built-in card, which it would lose with its specimens."""
    definition = get_catalog_snapshot(services).catalog.types.get(type_name)
    if definition and (declared := add_specimen_names(definition)) != definition:
        tables = {name: list(columns) for name, columns in declared.table_columns.items()}
        job = find_definition_jobs(services).get(type_name)
        form = FormDefinition(list(declared.field_names), tables)
        save_definition(services, type_name, form, job.id if job else "")


def save_definition(
    services: Services, type_name: str, form: FormDefinition, expected_version: str | None
) -> None:
    """Write `form` to the `type.toml` of `type_name`, keeping its other settings and comments.

    `expected_version` is the id of the file's job, "" if the type has no file, or None if the type
    must be new.
    """
    if type_name in FINANCIAL_TYPES:
        raise RefusedError(f"The fields of {type_name} cannot be changed.")
    form = _normalize_form(form)
    sync_examples(services)
    job = find_definition_jobs(services).get(type_name)
    catalog = get_catalog_snapshot(services).catalog
    if expected_version is None and (job or type_name in catalog.types):
        raise RefusedError(f"The type {type_name} already exists.")
    if (job.id if job else "") != (expected_version or "") or (job and job.state in STAGE_BY_STATE):
        raise ConflictError(f"The type {type_name} has changed since you opened it.")
    _require_example_names(form, get_example_names(catalog, type_name))
    content = _update_toml(_read_definition(services, job) if job else "", form).encode()
    try:
        parse_definition(content, TypeDefinition(type_name, ""))
    except TeachingFileError as error:
        raise RefusedError(f"The definition of {type_name} would be invalid: {error}.") from None
    add_examples(services, [(job.source if job else f"{type_name}/type.toml", content)])


def _read_definition(services: Services, job: Job) -> str:
    with services.database.open_connection() as connection:
        content = uploads.get_upload(connection, job.id).content or b""
    try:
        parse_definition(content, TypeDefinition("", ""))
    except TeachingFileError as error:
        raise RefusedError(f"Fix {job.source} in type-examples first: {error}.") from None
    return content.decode("utf-8-sig")


def _normalize_form(form: FormDefinition) -> FormDefinition:
    _normalize_names([*form.fields, *form.tables], "Field or table")
    tables = {}
    for name, columns in form.tables.items():
        if not columns:
            raise RefusedError(f'The table "{name}" needs at least one column.')
        tables[_normalize_name(name)] = _normalize_names(columns, "Column")
    fields = list(map(_normalize_name, form.fields))
    kinds = {_normalize_name(name): kind for name, kind in form.kinds.items()}
    if unknown_names := kinds.keys() - set(fields).union(*tables.values()):
        raise RefusedError(f'kinds has "{min(unknown_names)[:40]}", which is no field or column.')
    return FormDefinition(fields, tables, kinds)


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def _normalize_names(raw_names: list[str], subject: str) -> list[str]:
    names: dict[str, None] = {}
    for name in map(_normalize_name, raw_names):
        has_control_character = any(unicodedata.category(char) == "Cc" for char in name)
        if has_control_character or not 0 < len(name) <= _MAX_NAME_LENGTH:
            raise RefusedError(
                f"{subject} name {name[:40]!r} is not 1 to {_MAX_NAME_LENGTH} printable characters."
            )
        if name in names:
            raise RefusedError(f'{subject} name "{name}" is given twice.')
        names[name] = None
    return list(names)


def _require_example_names(form: FormDefinition, example_names: TypeDefinition) -> None:
    missing_names = [name for name in example_names.field_names if name not in form.fields] + [
        column
        for table, columns in example_names.table_columns.items()
        for column in columns
        if column not in form.tables.get(table, ())
    ]
    if missing_names:
        raise RefusedError(f'"{missing_names[0]}" cannot be removed, because an example has it.')


def _update_toml(source: str, form: FormDefinition) -> str:
    import tomlkit

    document: Any = tomlkit.parse(source)
    previous_form = document.unwrap().get("form", {})
    removed_names = _collect_names(
        previous_form.get("fields", []), previous_form.get("tables", {})
    ) - _collect_names(form.fields, form.tables)
    if removed_names.intersection(document.get("required", ())):
        document["required"] = [name for name in document["required"] if name not in removed_names]
    for name in removed_names.intersection(document.get("fields", ())):
        del document["fields"][name]
    document["form"] = {"fields": form.fields} | ({"tables": form.tables} if form.tables else {})
    for name, kind in form.kinds.items():
        if name in document.get("fields", ()):
            document["fields"][name]["kind"] = kind
        elif kind != "text":
            document.setdefault("fields", tomlkit.table(is_super_table=True))[name] = {"kind": kind}
    return tomlkit.dumps(document)


def _collect_names(fields: list[str], tables: dict[str, list[str]]) -> set[str]:
    return {*fields, *tables}.union(*tables.values())
