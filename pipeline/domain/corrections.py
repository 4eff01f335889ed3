"""Application of user corrections to an extraction."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from pipeline.domain.fields import Extraction, Field, Json, Row, deserialize_row, serialize_row


@dataclass(frozen=True)
class Correction:
    # None removes a field. Tables are replaced entirely, so corrections survive re-extraction.
    fields: dict[str, Field | None] = field(default_factory=dict)
    tables: dict[str, list[Row]] = field(default_factory=dict)


def apply_corrections(extraction: Extraction, corrections: Iterable[Correction]) -> Extraction:
    """Return `extraction` with `corrections` applied and resolved reading findings removed."""
    fields: dict[str, Field | None] = dict(extraction.fields)
    tables, corrected_names = dict(extraction.tables), set[str]()
    for correction in corrections:
        fields |= correction.fields
        tables |= correction.tables
        corrected_names.update(correction.fields, correction.tables)
    return Extraction(
        {name: cell for name, cell in fields.items() if cell},
        tables,
        tuple(
            finding
            for finding in extraction.findings
            if not (finding.kind == "reading" and finding.field in corrected_names)
        ),
    )


def serialize_correction(correction: Correction) -> Json:
    return {
        "fields": serialize_row({name: cell for name, cell in correction.fields.items() if cell}),
        "removed": [name for name, cell in correction.fields.items() if not cell],
        "tables": {
            name: list(map(serialize_row, rows)) for name, rows in correction.tables.items()
        },
    }


def deserialize_correction(record: Json) -> Correction:
    return Correction(
        {**deserialize_row(record["fields"]), **dict.fromkeys(record["removed"])},
        {name: list(map(deserialize_row, rows)) for name, rows in record["tables"].items()},
    )
