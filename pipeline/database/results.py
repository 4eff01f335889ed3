"""Storage of extraction results and user corrections."""

from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select

from pipeline.database.bulk_insert import insert_tuples
from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import corrections, field_values, results
from pipeline.domain.corrections import (
    Correction,
    apply_corrections,
    deserialize_correction,
    serialize_correction,
)
from pipeline.domain.fields import Extraction, Json, deserialize_extraction, serialize_extraction
from shared.sql_connection import get_utc_now

_MAX_NAME_LENGTH = 200
_SELECT_BY_ID = PreparedStatement(select(results).where(results.c.job_id == bindparam("id")))
_UPDATE_BY_ID = PreparedStatement(results.update().where(results.c.job_id == bindparam("id")))
_DELETE_FIELD_VALUES = PreparedStatement(
    field_values.delete().where(field_values.c.job_id == bindparam("id"))
)
_SELECT_CORRECTIONS = PreparedStatement(
    select(corrections.c.changes)
    .where(corrections.c.job_id == bindparam("id"), corrections.c.type == bindparam("type"))
    .order_by(corrections.c.serial)
)
_SELECT_ID = PreparedStatement(select(results.c.job_id).where(results.c.job_id == bindparam("id")))
_INSERT_RESULT = PreparedStatement(results.insert())


@dataclass(frozen=True)
class ExtractionResult:
    machine: Extraction
    # The last validated extraction, which reports and the search index use.
    corrected: Extraction | None


def get_result(connection: Connection, job_id: str) -> ExtractionResult | None:
    row = _SELECT_BY_ID.fetch_first(connection, {"id": job_id})
    if row is None:
        return None
    corrected_extraction = deserialize_extraction(row.corrected) if row.corrected else None
    return ExtractionResult(deserialize_extraction(row.machine), corrected_extraction)


def save_extraction(connection: Connection, job_id: str, extraction_json: Json) -> None:
    values = {"machine": extraction_json}
    # An UPDATE that matches no row would serialize the extraction a second time.
    if _SELECT_ID.fetch_first(connection, {"id": job_id}):
        _UPDATE_BY_ID.execute(connection, {"id": job_id, **values})
    else:
        _INSERT_RESULT.execute(connection, {"job_id": job_id, **values})


def save_validated_result(
    connection: Connection, job_id: str, corrected_extraction: Extraction, scores: Json
) -> Json:
    """Store `corrected_extraction` and `scores`. Return the serialized extraction."""
    extraction_json = serialize_extraction(corrected_extraction)
    _UPDATE_BY_ID.execute(
        connection, {"id": job_id, "corrected": extraction_json, "scores": scores}
    )
    table_rows = [(None, None, corrected_extraction.fields)] + [
        (table[:_MAX_NAME_LENGTH], row_number, row)
        for table, rows in corrected_extraction.tables.items()
        for row_number, row in enumerate(rows, 1)
    ]
    flattened_cells = [
        (table, row_number, *cell) for table, row_number, row in table_rows for cell in row.items()
    ]
    _DELETE_FIELD_VALUES.execute(connection, {"id": job_id})
    value_rows = [
        (
            *(job_id, position, table, row_number, name[:_MAX_NAME_LENGTH]),
            *(cell.value, cell.text, float(cell.confidence), cell.page, cell.origin),
        )
        for position, (table, row_number, name, cell) in enumerate(flattened_cells)
    ]
    insert_tuples(connection, field_values, value_rows)
    return extraction_json


def delete_result(connection: Connection, job_id: str) -> None:
    _DELETE_FIELD_VALUES.execute(connection, {"id": job_id})
    connection.execute(results.delete().where(results.c.job_id == job_id))


def add_correction(
    connection: Connection, job_id: str, type_name: str, correction: Correction, actor: str
) -> None:
    row = {"job_id": job_id, "type": type_name, "at": get_utc_now(), "actor": actor}
    changes = serialize_correction(correction)
    if result := get_result(connection, job_id):
        # Stored for the audit trail, because a re-extraction overwrites the extractor's output.
        previous = apply_corrections(result.machine, get_corrections(connection, job_id, type_name))
        replaced_values = Correction(
            {name: previous.fields.get(name) for name in correction.fields},
            {name: previous.tables.get(name, []) for name in correction.tables},
        )
        changes["previous"] = serialize_correction(replaced_values)
    connection.execute(corrections.insert(), {**row, "changes": changes})


def get_corrections(connection: Connection, job_id: str, type_name: str) -> list[Correction]:
    """Return the corrections made while `job_id` had the type `type_name`.

    Fields differ between types.
    """
    rows = _SELECT_CORRECTIONS.fetch_all(connection, {"id": job_id, "type": type_name})
    return [deserialize_correction(row.changes) for row in rows]
