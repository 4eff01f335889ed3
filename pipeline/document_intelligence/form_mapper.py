"""Map a custom model's response to a form extraction, cleansed by the rules of its type."""

from collections.abc import Iterable, Iterator, Sequence

from pipeline.document_intelligence.analysis_session import AnalysisResponse
from pipeline.document_intelligence.field_mapper import FieldMapper, get_rows
from pipeline.document_intelligence.reconciliation import concatenate_extractions
from pipeline.domain.document_types import Catalog
from pipeline.domain.fields import Extraction, Json, Row
from pipeline.domain.findings import Finding
from pipeline.domain.parsing.cleansing import cleanse_extraction, format_cell_path
from pipeline.domain.parsing.normalization import split_folded_words

# The column for the row names of a fixed-row table.
_ROW_NAME_COLUMN = "row"


def map_form(
    responses: Sequence[AnalysisResponse],
    catalog: Catalog,
    document_type: str,
    local_result: Extraction,
    min_confidence: float,
) -> Extraction:
    """Map `responses` to a cleansed extraction of `document_type`.

    `local_result` supplies only field names, so that a label such as "Ex Code" maps to `ex_code`.
    """
    definition = catalog.types[document_type]
    columns = (name for rows in local_result.tables.values() for row in rows for name in row)
    known_names = (
        *definition.rules,
        *definition.required,
        *local_result.fields,
        *local_result.tables,
        *columns,
    )
    local_names = {_normalize_name(name): name for name in known_names}
    extractions = [
        _map_document(mapper, document, local_names, min_confidence)
        for mapper in map(FieldMapper, responses)
        for document in mapper.documents
    ]
    return cleanse_extraction(definition, concatenate_extractions(extractions, None))


def _map_document(
    mapper: FieldMapper, document: Json, local_names: dict[str, str], min_confidence: float
) -> Extraction:
    findings: list[Finding] = []

    def rename_cells(cells: Json) -> Iterator[tuple[str, Json]]:
        return (
            (local_names.get(_normalize_name(label), label), cell or {})
            for label, cell in cells.items()
        )

    def map_cells(
        cells: Iterable[tuple[str, Json]], table: str | None = None, row_number: int = 0
    ) -> Row:
        row = {}
        for name, remote_field in cells:
            if cell := mapper.map_field(remote_field):
                row[name] = cell
            confidence = cell.confidence if cell else remote_field.get("confidence")
            if confidence is not None and confidence < min_confidence:
                cell_path = format_cell_path(table, row_number, name) if table else name
                problem = "was not read with certainty" if cell else "may not be empty"
                findings.append(
                    Finding("doubtful-value", "reading", f"{cell_path} {problem}.", table or name)
                )
        return row

    remote_fields = dict(rename_cells(document.get("fields") or {}))
    tables = {}
    for table in [
        name for name in remote_fields if remote_fields[name].get("type") in ("array", "object")
    ]:
        rows = enumerate(_get_table_rows(remote_fields.pop(table)), 1)
        mapped_rows = (
            map_cells(rename_cells(cells), table, row_number) for row_number, cells in rows
        )
        tables[table] = [row for row in mapped_rows if row.keys() - {_ROW_NAME_COLUMN}]
    fields = map_cells(remote_fields.items())
    if (document.get("confidence") or 0.0) < min_confidence:
        message = "It looks unlike the pages that Document Intelligence's model was trained on."
        findings.append(Finding("unlike-model", "reading", message))
    return Extraction(fields, tables, tuple(findings))


def _get_table_rows(table: Json) -> list[Json]:
    """Return the rows of `table`: an array, or an object keyed by row name if its rows are
    fixed.
    """
    return get_rows(table) or [
        {
            _ROW_NAME_COLUMN: {"content": name, "confidence": 1.0},
            **((row or {}).get("valueObject") or {}),
        }
        for name, row in (table.get("valueObject") or {}).items()
    ]


def _normalize_name(name: str) -> str:
    return "".join(split_folded_words(name))
