"""Extracted values and their JSON serialization."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pipeline.domain.findings import Finding
from pipeline.domain.pages import Box

Json = dict[str, Any]
Origin = Literal["page", "derived", "xml", "service", "person"]


@dataclass(frozen=True)
class Field:
    # Normalized: ISO dates, ISO 4217 codes, amounts with a decimal point and no grouping.
    value: str
    # The source text. Empty for a derived value.
    text: str
    confidence: float
    # 1-based page number in the uploaded file.
    page: int | None = None
    box: Box | None = None
    origin: Origin = "page"
    # Set only for a doubtful value: the next most probable values, and why it may be wrong.
    alternatives: tuple[Field, ...] = ()
    reasons: tuple[str, ...] = ()


Row = dict[str, Field]


@dataclass(frozen=True)
class Extraction:
    fields: dict[str, Field] = field(default_factory=dict)
    tables: dict[str, list[Row]] = field(default_factory=dict)
    # Findings that only the extractor can detect, such as an ambiguous date. Validation adds the
    # others.
    findings: tuple[Finding, ...] = ()

    def get_value(self, name: str) -> str | None:
        cell = self.fields.get(name)
        return cell.value if cell else None


def serialize_row(row: Row) -> Json:
    return {name: _serialize_field(cell) for name, cell in row.items()}


def deserialize_row(record: Json) -> Row:
    return {name: _deserialize_field(cell) for name, cell in record.items()}


def _serialize_field(cell: Field) -> Json:
    record = {
        **vars(cell),
        "confidence": round(float(cell.confidence), 3),
        "box": [round(float(coordinate), 4) for coordinate in cell.box] if cell.box else None,
    }
    del record["alternatives"], record["reasons"]
    if cell.alternatives:
        record["alternatives"] = list(map(_serialize_field, cell.alternatives))
    if cell.reasons:
        record["reasons"] = list(cell.reasons)
    return record


def _deserialize_field(record: Json) -> Field:
    values = {**record, "box": Box(*record["box"]) if record["box"] else None}
    if "alternatives" in record:
        values["alternatives"] = tuple(map(_deserialize_field, record["alternatives"]))
    if "reasons" in record:
        values["reasons"] = tuple(record["reasons"])
    return Field(**values)


def serialize_extraction(extraction: Extraction) -> Json:
    return {
        "fields": serialize_row(extraction.fields),
        "tables": {
            name: [serialize_row(row) for row in rows] for name, rows in extraction.tables.items()
        },
        "findings": [vars(finding) for finding in extraction.findings],
    }


def deserialize_extraction(record: Json) -> Extraction:
    return Extraction(
        deserialize_row(record["fields"]),
        {name: [deserialize_row(row) for row in rows] for name, rows in record["tables"].items()},
        tuple(Finding(**finding) for finding in record["findings"]),
    )
