"""Transfer of corrections to the documents that result from a merge or a split."""

from collections.abc import Sequence

from pipeline.domain.corrections import Correction, apply_corrections
from pipeline.domain.fields import Extraction, Field, Row
from pipeline.domain.parts import FINANCIAL_TYPES


def has_same_fields(type_name: str | None, other_type_name: str | None) -> bool:
    return type_name == other_type_name or {type_name, other_type_name} <= set(FINANCIAL_TYPES)


def combine_corrections(documents: Sequence[tuple[Extraction, Sequence[Correction]]]) -> Correction:
    """Return one correction for the pages of `documents`, which are in page order.

    For a field, the first document's correction wins. A corrected table has the rows of all.
    """
    fields: dict[str, Field | None] = {}
    for index, (_, corrections) in reversed(list(enumerate(documents))):
        cells = {name: cell for change in corrections for name, cell in change.fields.items()}
        # A value removed from later pages says nothing about the value on the first.
        fields |= {name: cell for name, cell in cells.items() if cell or index == 0}
    table_names = [name for _, changes in documents for change in changes for name in change.tables]
    extractions = [apply_corrections(*document) for document in documents]
    tables = {
        name: [row for extraction in extractions for row in extraction.tables.get(name, [])]
        for name in table_names
    }
    return Correction(fields, tables)


def restrict_correction(correction: Correction, pages: range, first_page: int) -> Correction:
    """Return the part of `correction` that lies on `pages`.

    A value without a page counts as on `first_page`, and such a row as on the previous row's page.
    """
    fields = {
        name: cell
        for name, cell in correction.fields.items()
        if ((cell and cell.page) or first_page) in pages
    }
    tables: dict[str, list[Row]] = {}
    for name, rows in correction.tables.items():
        page_number = first_page
        if page_number in pages:
            tables[name] = []
        for row in rows:
            page_number = next((cell.page for cell in row.values() if cell.page), page_number)
            if page_number in pages:
                tables.setdefault(name, []).append(row)
    return Correction(fields, tables)
