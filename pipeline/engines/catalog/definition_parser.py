"""Parse the user-written files: an example's values (JSON) and a type's definition (TOML)."""

import json
import re
import tomllib
import unicodedata
from dataclasses import replace
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec import inspect as type_info

from pipeline.domain.document_types import (
    ExampleValues,
    FieldRule,
    TypeDefinition,
    normalize_type_name,
)

_MAX_FILE_BYTES = 1_000_000
_VALUES_FORMAT_EXAMPLE = '{"fields": {"origin": "Jaffa"}, "tables": {"members": [{"name": "…"}]}}'
# The offending key in the message of a msgspec.ValidationError.
_ERROR_KEY_PATTERN = re.compile(r"unknown field `(?P<unknown>.*)`|at `\$\.(?P<invalid>\w+)", re.S)

# A description completes the error message "KEY must be ...".
_String = Annotated[str, Meta(description="a string in quotes")]
_Name = Annotated[str, Meta(pattern=r"\S", max_length=100)]
_Names = Annotated[list[_Name], Meta(description='a list of names, such as ["origin"]')]
_Section = Annotated[dict[str, Any], Meta(description="a section, such as [fields.NAME]")]
_JsonObject = Annotated[dict[str, Any], Meta(description=f"as in {_VALUES_FORMAT_EXAMPLE}")]


class _ValuesFile(Struct, forbid_unknown_fields=True):
    fields: _JsonObject = {}
    tables: _JsonObject = {}


class _FormSection(Struct, forbid_unknown_fields=True):
    fields: _Names = []
    tables: Annotated[
        dict[_Name, Annotated[list[_Name], Meta(min_length=1)]],
        Meta(description='a map to column names, as in { members = ["name", "born"] }'),
    ] = {}


class _DefinitionFile(Struct, forbid_unknown_fields=True):
    container: _String | UnsetType = UNSET
    reverse: _String | UnsetType = UNSET
    required: _Names | UnsetType = UNSET
    fields: _Section = {}
    form: Annotated[dict[str, Any], Meta(description="a section: [form]")] = {}


class TeachingFileError(ValueError):
    """An invalid values or definition file. The message starts with the line number if known."""


def parse_values(content: bytes) -> ExampleValues:
    source = _decode_content(content)

    def reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for key, value in pairs:
            if _normalize_text(key) in record:
                raise _build_key_error(source, key, "is given twice")
            record[_normalize_text(key)] = value
        return record

    try:
        # Keep numbers as strings, so that 190.50 does not become 190.5.
        record = json.loads(
            source,
            strict=False,
            parse_int=str,
            parse_float=str,
            object_pairs_hook=reject_duplicate_keys,
        )
    except json.JSONDecodeError as error:
        raise TeachingFileError(
            f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})"
        ) from error
    except RecursionError as error:
        raise TeachingFileError(
            f"line 1: nested too deeply; write {_VALUES_FORMAT_EXAMPLE}"
        ) from error
    if not isinstance(record, dict):
        raise TeachingFileError(f"line 1: write one object, such as {_VALUES_FORMAT_EXAMPLE}")
    # Any empty JSON value is accepted for an empty section or table.
    sections = {key: section or {} for key, section in record.items()}
    values_file = _convert_section(source, sections, _ValuesFile)
    field_values, tables, columns = _parse_text_values(source, values_file.fields), {}, {}
    for name, raw_rows in values_file.tables.items():
        description = 'a list of rows, such as [{"name": "…"}]'
        rows = [
            _parse_text_values(source, row)
            for row in _convert_value(
                source, name, raw_rows or [], list[dict[str, Any]], description
            )
        ]
        if name in field_values:
            raise _build_key_error(source, name, "is both a field and a table")
        tables[name] = [row for row in rows if any(row.values())]
        columns[name] = tuple(dict.fromkeys(column for row in rows for column in row))
    return ExampleValues(field_values, tables, columns)


def parse_definition(content: bytes, defaults: TypeDefinition) -> TypeDefinition:
    """Return `defaults` overridden by the TOML settings in `content`."""
    source = _decode_content(content)
    try:
        record = tomllib.loads(source)
    except (ValueError, RecursionError) as error:
        raise TeachingFileError(f"not valid TOML: {error}") from error
    file = _convert_section(source, record, _DefinitionFile)
    form = _convert_section(source, file.form, _FormSection, "[form")
    rules = {}
    for name, settings in file.fields.items():
        description = f'a section: [fields.{name}], then kind = "…"'
        section = _convert_value(source, name, settings, dict, description)
        rules[_normalize_text(name)] = _convert_section(source, section, FieldRule, name)
    definition = replace(
        defaults,
        rules=defaults.rules | rules,
        field_names=_normalize_names(form.fields),
        table_columns={
            _normalize_text(table): _normalize_names(columns)
            for table, columns in form.tables.items()
        },
    )
    if conflicts := sorted(definition.table_columns.keys() & definition.field_names):
        raise _build_key_error(source, conflicts[0], "is both a field and a table", "[form")
    if file.container is not UNSET:
        definition = replace(definition, container=file.container.strip())
    if file.reverse is not UNSET:
        definition = replace(definition, reverse=normalize_type_name(file.reverse) or None)
    if file.required is not UNSET:
        definition = replace(definition, required=_normalize_names(file.required))
    return definition


def _convert_section[T: Struct](
    source: str, section: dict[str, Any], model: type[T], search_after: str = ""
) -> T:
    """Convert `section` to `model`, or raise an error that names the invalid key and its line."""
    try:
        return msgspec.convert(section, model)
    except msgspec.ValidationError as error:
        key_match = _ERROR_KEY_PATTERN.search(str(error))
        assert key_match
        types = {field.name: field.type for field in msgspec.structs.fields(model)}
        if key := key_match["invalid"]:
            message = f"must be {_describe_type(type_info.type_info(types[key]))}"
        else:
            key, message = key_match["unknown"], f"is not one of the keys {', '.join(types)}"
            if model is _ValuesFile:
                message = f"does not fit the schema {_VALUES_FORMAT_EXAMPLE}"
        raise _build_key_error(source, key, message, search_after) from error


def _describe_type(info: type_info.Type) -> str:
    match info:
        case type_info.Metadata(extra_json_schema={"description": description}):
            return str(description)
        case type_info.UnionType(types=(first_type, *_)):
            return _describe_type(first_type)
        case type_info.LiteralType(values=values):
            return f"one of {', '.join(map(json.dumps, values))}"
        case _:
            return "true or false"


def _convert_value(source: str, key: str, value: Any, value_type: Any, description: str) -> Any:
    """Convert the `value` of a user-named `key`, which msgspec omits from its error messages."""
    try:
        return msgspec.convert(value, value_type)
    except msgspec.ValidationError as error:
        raise _build_key_error(source, key, f"must be {description}") from error


def _parse_text_values(source: str, record: dict[str, Any]) -> dict[str, str]:
    texts = {}
    for name, value in record.items():
        if not name:
            raise _build_key_error(source, name, "cannot be a name")
        description = "the text as it is printed, in quotes"
        # A boolean is the state of a tick box.
        raw_text = json.dumps(value) if isinstance(value, bool) else value
        text = _convert_value(source, name, raw_text, str | list[str] | None, description) or ""
        texts[name] = _normalize_text(text if isinstance(text, str) else "\n".join(text))
    return texts


def _normalize_names(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_normalize_text, names)))


def _decode_content(content: bytes) -> str:
    if len(content) > _MAX_FILE_BYTES:
        raise TeachingFileError(
            f"{len(content):,} bytes, larger than the limit of {_MAX_FILE_BYTES:,}"
        )
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise TeachingFileError(f"line {line_number}: not UTF-8; save the file as UTF-8") from error


def _normalize_text(text: str) -> str:
    # JSON can encode a lone surrogate, which cannot be stored later.
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode()).strip()


def _build_key_error(
    source: str, key: str, message: str, search_after: str = ""
) -> TeachingFileError:
    """Build an error for `key`, searching `source` for its line because the parsers keep no
    positions.
    """
    start = max(source.find(search_after), 0)
    match = re.compile(rf"""(?<!\w){re.escape(key)}["']?\s*[:=\].]""").search(source, start)
    line_number = source.count("\n", 0, match.start() if match else start) + 1
    return TeachingFileError(f'line {line_number}: "{_normalize_text(key)}" {message}')
