"""Detect the header of a line-item table and the field of each column."""

from typing import NamedTuple

from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Label, Line
from pipeline.engines.invoices.vocabulary import Term

_AMOUNT_CONCEPTS = ("amount", "total", "grand", "subtotal", "net", "gross")
_HEADING_CONCEPTS = (
    "quantity",
    "price",
    "description",
    "discount",
    "tax",
    "code",
    "date",
    *_AMOUNT_CONCEPTS,
)
_ITEM_HEADING_CONCEPTS = frozenset({"quantity", "price", "description"})


class Column(NamedTuple):
    # A field of `line_items`, or "other".
    field_name: str
    left: float
    right: float
    heading: Label


class _HeaderCell(NamedTuple):
    terms: list[Term]
    left: float
    right: float


def detect_columns(invoice_text: InvoiceText, row_index: int) -> list[Column]:
    """Return the columns if row `row_index` is a line-item table header, including wrapped header
    rows.
    """
    row = invoice_text.rows[row_index]
    if all(
        line.concepts.isdisjoint(_ITEM_HEADING_CONCEPTS) for line in row
    ) or not _is_text_only_row(invoice_text, row):
        return []
    cells = [cell for line in row for cell in _split_header_cells(line)]
    if len(cells) < 2:
        return []
    for direction in (-1, 1):
        for other_row in invoice_text.rows[
            max(0, row_index + direction) : row_index + direction + 1
        ]:
            for line in other_row if is_header_continuation(row, other_row) else ():
                for cell in _split_header_cells(line):
                    _merge_cell(cells, cell, direction)
    columns = _assign_column_fields(sorted(cells, key=lambda cell: cell.left))
    field_names = {column.field_name for column in columns}
    unknown_count = sum(column.heading.unknown_count for column in columns)
    return (
        columns
        if "amount" in field_names
        and field_names - {"amount", "other", "tax_rate"}
        and unknown_count <= 2 * len(columns)
        else []
    )


def is_header_continuation(row: list[Line], other_row: list[Line]) -> bool:
    is_near = abs(other_row[0].middle - row[0].middle) < 1.6 * row[0].height
    has_known_terms = any(line.concepts - {"filler"} for line in other_row)
    is_short = all(len(line.words) < 5 and not line.has_digit for line in other_row)
    return is_near and other_row[0].page is row[0].page and has_known_terms and is_short


def _is_text_only_row(invoice_text: InvoiceText, row: list[Line]) -> bool:
    is_label_row = len(row) < 3 and any(line.text.endswith(":") for line in row)
    return not is_label_row and not any(map(invoice_text.find_amounts, row))


def _split_header_cells(line: Line) -> list[_HeaderCell]:
    """Split `line` into header cells. Closely spaced headings are read as one line."""
    groups: list[list[Term]] = []
    for term in line.terms:
        if groups and not _is_heading_start(line, Label(groups[-1]), term):
            groups[-1].append(term)
        else:
            groups.append([term])
    return [
        _HeaderCell(terms, line.get_x_position(terms[0].start), line.get_x_position(terms[-1].end))
        for terms in groups
    ]


def _is_heading_start(line: Line, current_heading: Label, term: Term) -> bool:
    if "rate" in term.concepts and current_heading.take_last(1).has_concept(
        "price", "code", "quantity", "amount"
    ):
        return not current_heading.has_concept("code") or current_heading.has_concept("price")
    if term.concepts.isdisjoint(_HEADING_CONCEPTS) or line.text[term.start].islower():
        return False
    if not current_heading.has_concept(
        *_HEADING_CONCEPTS, "number", "rate"
    ) or current_heading.take_last(1).has_concept("including", "excluding"):
        return False
    if line.text[: term.start].rstrip()[-1:] in "(/&-":
        return False
    if "quantity" in term.concepts or "discount" in term.concepts:
        return True
    if "price" in term.concepts:
        return current_heading.has_concept("quantity", "description", "price")
    if "description" in term.concepts:
        return not current_heading.has_concept("description")
    if not term.concepts.isdisjoint(("amount", "total")):
        return current_heading.has_concept(
            "quantity", "description", "rate"
        ) or current_heading.take_last(1).has_concept("price")
    return (
        "tax" in term.concepts
        and not current_heading.take_last(1).has_concept("rate")
        and current_heading.has_concept("quantity", "price", "description")
    )


def _merge_cell(cells: list[_HeaderCell], cell: _HeaderCell, direction: int) -> None:
    for index, existing_cell in enumerate(cells):
        if cell.left < existing_cell.right and existing_cell.left < cell.right:
            terms = (
                existing_cell.terms + cell.terms
                if direction > 0
                else cell.terms + existing_cell.terms
            )
            cells[index] = _HeaderCell(
                terms, min(existing_cell.left, cell.left), max(existing_cell.right, cell.right)
            )
            return
    cells.append(cell)


def _assign_column_fields(cells: list[_HeaderCell]) -> list[Column]:
    columns = [
        Column(_classify_heading(heading := Label(terms)), left, right, heading)
        for terms, left, right in cells
    ]
    for field_name in ("amount", "unit_price", "quantity", "tax_rate", "description"):
        candidates = [column for column in columns if column.field_name == field_name]
        if (
            field_name == "unit_price"
            and candidates
            and not any(column.field_name == "amount" for column in columns)
        ):
            columns[columns.index(candidates[-1])] = candidates[-1]._replace(field_name="amount")
            candidates.pop()
        elif field_name == "amount" and len(candidates) > 1:
            candidates = _reassign_quantity_column(columns, candidates)
        if candidates:
            best_column = max(candidates, key=lambda column: _rank_column(column, field_name))
            columns = [
                column._replace(field_name="other")
                if column in candidates and column is not best_column
                else column
                for column in columns
            ]
    return columns


def _reassign_quantity_column(columns: list[Column], candidates: list[Column]) -> list[Column]:
    """Reassign an "Amount" column that precedes the description or price to quantity in `columns`,
    and return the remaining `candidates`.
    """
    later_columns = [column for column in columns if column.left > candidates[0].left]
    has_quantity_column = any(column.field_name == "quantity" for column in columns)
    if not has_quantity_column and any(
        column.field_name in ("description", "unit_price") for column in later_columns
    ):
        columns[columns.index(candidates[0])] = candidates[0]._replace(field_name="quantity")
        return candidates[1:]
    return candidates


def _rank_column(column: Column, field_name: str) -> tuple[float, ...]:
    heading = column.heading
    if field_name == "description":
        is_generic = all(term.key.startswith(("item", "arti", "produ")) for term in heading.terms)
        return not is_generic, column.right - column.left
    if field_name == "tax_rate":
        return (heading.has_concept("rate"),)
    # Prefer the net column, so that the line items sum to the net amount.
    net_score = heading.has_concept("net", "excluding", "base", "subtotal") - heading.has_concept(
        "gross", "including"
    )
    return net_score, column.left if field_name == "amount" else -column.left


def _classify_heading(heading: Label) -> str:
    has_tax_qualifier = heading.has_concept("including", "excluding", "net", "gross", "base")
    if heading.has_concept("discount", "date", "not_money") and not heading.has_concept(
        "quantity", "price"
    ):
        return "other"
    if heading.has_concept("tax") and not has_tax_qualifier and not heading.has_concept("price"):
        return "other" if heading.has_concept("amount", "total", "code") else "tax_rate"
    if heading.has_concept("quantity") and not heading.has_concept("price", "rate"):
        return "quantity"
    if heading.has_concept("price"):
        return (
            "amount"
            if heading.has_concept("total", "amount")
            and not heading.has_concept("code")
            and not any("unit" in term.key for term in heading.terms)
            else "unit_price"
        )
    if heading.has_concept("rate") and not heading.has_concept(*_AMOUNT_CONCEPTS):
        return (
            "tax_rate"
            if any(term.key in ("%", "taux", "tipo", "aliquota") for term in heading.terms)
            else "unit_price"
        )
    if heading.has_concept(*_AMOUNT_CONCEPTS):
        return "unit_price" if heading.has_concept("code") else "amount"
    return (
        "description"
        if heading.has_concept("description") and not heading.has_concept("number", "code")
        else "other"
    )
