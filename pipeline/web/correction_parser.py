"""Parse a reviewer's form entries into a correction or a list of validation errors."""

from dataclasses import dataclass, field, replace

from werkzeug.exceptions import BadRequest

from pipeline.domain.corrections import Correction
from pipeline.domain.document_types import TypeDefinition
from pipeline.domain.fields import Extraction, Field, Json, Row
from pipeline.domain.parsing.cleansing import cleanse_extraction, is_ditto
from pipeline.domain.parsing.user_input import normalize_text
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.web.decision_bodies import CorrectionBody, RowEntry
from pipeline.web.value_parser import parse_form_value, parse_invoice_value
from shared.errors import RefusedError

_MAX_NAME_LENGTH = 100
_MAX_ENTRY_LENGTH = 2000


class EntryError(RefusedError):
    def __init__(self, problems: list[Json]) -> None:
        super().__init__(problems[0]["message"])
        self.problems = problems


def parse_correction(
    body: CorrectionBody, saved_extraction: Extraction, definition: TypeDefinition, form: Json
) -> Correction:
    """Parse `body` into a correction of `saved_extraction`.

    Raise EntryError with all invalid entries at once.
    """
    parser = _EntryParser(definition, body.as_typed)
    fields = {}
    for name, entry in body.fields.items():
        # Users may add arbitrary fields to a custom type.
        if not (
            parser.is_form
            and _is_valid_new_field_name(name, *form["tables"], *saved_extraction.tables)
        ):
            _require_known_name(name, *form["fields"], *saved_extraction.fields)
        fields[name] = parser.parse_cell(entry, saved_extraction.fields.get(name), {"name": name})
    tables = {}
    for name, rows in body.tables.items():
        _require_known_name(name, *form["tables"], *saved_extraction.tables)
        saved_rows = saved_extraction.tables.get(name, [])
        columns = dict.fromkeys(
            [*form["tables"].get(name, ()), *(column for row in saved_rows for column in row)]
        )
        tables[name] = parser.parse_table(name, rows, saved_rows, list(columns))
    if parser.problems:
        raise EntryError(parser.problems)
    return Correction(fields, tables)


def _is_valid_new_field_name(name: str, *table_names: str) -> bool:
    is_well_formed = (
        name == normalize_text(name) and name.isprintable() and 0 < len(name) <= _MAX_NAME_LENGTH
    )
    return is_well_formed and name not in table_names


def _require_known_name(name: str, *known_names: str) -> None:
    if name not in known_names:
        raise RefusedError(f"{name!r} is not one of: {', '.join(dict.fromkeys(known_names))}.")


@dataclass
class _EntryParser:
    definition: TypeDefinition
    as_typed: bool
    problems: list[Json] = field(default_factory=list)

    @property
    def is_form(self) -> bool:
        return self.definition.name not in FINANCIAL_TYPES

    def parse_cell(
        self, entry: str | None, saved_field: Field | None, cell_path: Json
    ) -> Field | None:
        """Parse `entry` into a field.

        Return None if it is empty, which removes the value, or invalid, which records a problem at
        `cell_path`.
        """
        text = normalize_text(entry or "")
        if not text:
            return None
        # The value is confirmed unchanged. Do not parse it again: 1.250 would be ambiguous.
        if saved_field and text == normalize_text(
            saved_field.text if self.is_form else saved_field.value
        ):
            return replace(saved_field, confidence=1.0, origin="person")
        try:
            value = self._parse_value(cell_path["name"], text)
        except RefusedError as error:
            self.problems.append({**cell_path, "message": str(error)})
            return None
        entered_field = Field(value, text, 1.0, origin="person")
        # A misread form value keeps its bounding box. A wrong invoice value usually came from
        # another position.
        if saved_field and (self.is_form or saved_field.value == value):
            source_text = text if self.is_form else saved_field.text
            return replace(
                entered_field, text=source_text, page=saved_field.page, box=saved_field.box
            )
        return entered_field

    def parse_table(
        self, name: str, raw_rows: list[RowEntry], saved_rows: list[Row], columns: list[str]
    ) -> list[Row]:
        rows = []
        for row_number, entry in enumerate(raw_rows, 1):
            saved_row = _get_saved_row(entry.row, saved_rows)
            cells: dict[str, Field | None] = dict(saved_row)
            for column, text in entry.values.items():
                _require_known_name(column, *columns)
                cell_path = {"table": name, "row": row_number, "name": column}
                cells[column] = self.parse_cell(text, saved_row.get(column), cell_path)
            rows.append({column: cell for column in columns if (cell := cells.get(column))})
        if self.is_form:
            rows = self._resolve_ditto_marks(name, rows)
        return [row for row in rows if row]

    def _resolve_ditto_marks(self, name: str, rows: list[Row]) -> list[Row]:
        """Resolve the ditto marks in `rows` again, because the rows above them may have been edited
        or removed.
        """
        rows = cleanse_extraction(self.definition, Extraction(tables={name: rows})).tables[name]
        message = "This is a ditto mark with nothing above it. Type the value."
        self.problems += [
            {"table": name, "row": row_number, "name": column, "message": message}
            for row_number, row in enumerate(rows, 1)
            for column, cell in row.items()
            if is_ditto(cell.text) and not cell.value and not self.as_typed
        ]
        return rows

    def _parse_value(self, name: str, text: str) -> str:
        if len(text) > _MAX_ENTRY_LENGTH:
            raise RefusedError(f"A value may have {_MAX_ENTRY_LENGTH:,} characters at most.")
        if self.is_form:
            return parse_form_value(self.definition, name, text, self.as_typed)
        return parse_invoice_value(name, text)


def _get_saved_row(row_number: int | None, saved_rows: list[Row]) -> Row:
    if row_number is None:
        return {}
    if not 1 <= row_number <= len(saved_rows):
        raise BadRequest(f"The table has no row {row_number}.")
    return saved_rows[row_number - 1]
