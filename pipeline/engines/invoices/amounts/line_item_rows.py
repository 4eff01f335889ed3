"""Parse a table row into a line item's numeric fields and description."""

from dataclasses import dataclass, field
from decimal import Decimal
from itertools import permutations
from typing import NamedTuple

from pipeline.domain.fields import Field, Row
from pipeline.domain.pages import compute_bounding_box
from pipeline.domain.parsing.amounts import NumberMatch, format_amount, format_number
from pipeline.engines.invoices.amounts.equations import CENT
from pipeline.engines.invoices.amounts.table_columns import Column
from pipeline.engines.invoices.field_selection import (
    CONFIDENCE_HIGH,
    CONFIDENCE_LOW,
    CONFIDENCE_VERY_HIGH,
    FieldSelection,
)
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Line, Span

_FORMATTER_BY_FIELD = {
    "quantity": format_number,
    "unit_price": format_amount,
    "amount": format_amount,
    "tax_rate": format_number,
}
MAX_TAX_RATE = 30


class NumericCell(NamedTuple):
    span: Span
    value: Decimal
    number: NumberMatch


@dataclass
class LineItem:
    # The index in `TextLayout.rows`.
    row: int
    cells: dict[str, NumericCell]
    description: list[Span] = field(default_factory=list)

    @property
    def amount(self) -> Decimal:
        return self.cells["amount"].value

    @property
    def is_reconciled(self) -> bool:
        """Whether quantity times unit price equals the amount."""
        cells = self.cells
        is_complete = "quantity" in cells and "unit_price" in cells and "amount" in cells
        return is_complete and _is_matching_product(
            cells["quantity"], cells["unit_price"], cells["amount"]
        )

    def to_row(self, is_table_complete: bool) -> Row:
        """Return the item as a table row.

        `is_table_complete` is whether all rows are believed to be found.
        """
        confidence = (
            CONFIDENCE_LOW
            if not is_table_complete
            else CONFIDENCE_VERY_HIGH
            if self.is_reconciled
            else CONFIDENCE_HIGH
        )
        row = (
            {"description": _build_description_field(self.description)} if self.description else {}
        )
        for name, formatter in _FORMATTER_BY_FIELD.items():
            if cell := self.cells.get(name):
                is_confirmed = self.is_reconciled and name != "tax_rate"
                row[name] = FieldSelection(
                    formatter(cell.value), cell.span, confidence, is_confirmed
                ).to_field()
        return row


def parse_numeric_cells(
    invoice_text: InvoiceText, row: list[Line], decimal_separator: str | None
) -> list[NumericCell]:
    return [
        NumericCell(Span(line, number.start, number.end), value, number)
        for line in row
        for number in invoice_text.numbers.get(line, ())
        if (
            value := number.rate_value
            if number.is_percent
            else number.parse_likely_value(decimal_separator)
        )
        is not None
    ]


def parse_item_by_columns(
    columns: list[Column], row: list[Line], cells: list[NumericCell]
) -> LineItem:
    nearest_cells: dict[str, tuple[float, NumericCell]] = {}
    assigned_cells = []
    for cell in cells:
        distance, column = _find_nearest_column(cell.span, columns)
        if _is_in_description(cell, distance, column):
            continue
        assigned_cells.append(cell)
        field_name = _classify_cell(column, cell)
        if field_name in _FORMATTER_BY_FIELD and (
            field_name not in nearest_cells or distance < nearest_cells[field_name][0]
        ):
            nearest_cells[field_name] = distance, cell
    item = LineItem(row[0].row, {name: cell for name, (_, cell) in nearest_cells.items()})
    if "amount" in item.cells and not ("quantity" in item.cells and "unit_price" in item.cells):
        # If headings are missing or unknown, identify the cells by arithmetic.
        known_cells: dict[str, NumericCell] = {
            name: item.cells[name] for name in ("quantity", "unit_price") if name in item.cells
        }
        factors = _find_quantity_and_price(
            [cell for cell in cells if cell in assigned_cells or cell.span.start == 0],
            item.cells["amount"],
            known_cells,
        )
        item.cells = {
            name: cell for name, cell in item.cells.items() if cell not in factors.values()
        } | factors
        assigned_cells += [cell for cell in factors.values() if cell not in assigned_cells]
    item.description = _select_description(
        _find_text_spans(row, assigned_cells if item.cells else []), columns
    )
    return item


def parse_headerless_item(
    row: list[Line], cells: list[NumericCell], amount: NumericCell
) -> LineItem:
    cells_by_field = {"amount": amount} | _find_quantity_and_price(cells, amount, {})
    rates = [
        cell for cell in cells if cell.number.is_percent and cell.span.text == cell.span.line.text
    ]
    if rates:
        cells_by_field["tax_rate"] = rates[-1]
    return LineItem(
        row[0].row,
        cells_by_field,
        _select_longest_span(_find_text_spans(row, list(cells_by_field.values()))),
    )


def _find_quantity_and_price(
    cells: list[NumericCell], amount: NumericCell, known_cells: dict[str, NumericCell]
) -> dict[str, NumericCell]:
    other_cells = [cell for cell in cells if cell is not amount and not cell.number.is_percent]
    for quantity, price in permutations(other_cells[-5:], 2):
        cells_by_field = {"quantity": quantity, "unit_price": price}
        if (
            price.number.is_money
            and not quantity.number.currency_symbol
            and known_cells.items() <= cells_by_field.items()
            and _is_matching_product(quantity, price, amount)
        ):
            return cells_by_field
    return {}


def _is_matching_product(quantity: NumericCell, price: NumericCell, amount: NumericCell) -> bool:
    return bool(amount.value) and abs(abs(quantity.value * price.value) - abs(amount.value)) <= CENT


def _find_nearest_column(span: Span, columns: list[Column]) -> tuple[float, Column]:
    """Return the distance from `span` to the nearest of `columns` (negative if they overlap), and
    that column.
    """
    left, right = span.left, span.right
    return min(
        ((max(column.left - right, left - column.right), column) for column in columns),
        key=lambda entry: entry[0],
    )


def _classify_cell(column: Column, cell: NumericCell) -> str:
    if cell.number.is_percent:
        return (
            "tax_rate"
            if column.field_name == "tax_rate" or column.heading.has_concept("tax")
            else "other"
        )
    if column.field_name == "tax_rate" and (
        cell.number.currency_symbol or cell.value > MAX_TAX_RATE
    ):
        return "other"
    return column.field_name


def _is_in_description(cell: NumericCell, distance: float, column: Column) -> bool:
    """Return whether `cell` is a number inside a description that extends towards `column`."""
    line, start, end = cell.span
    words = [term for term in line.terms if len(term.key) > 2 and "money" not in term.concepts]
    if not words:
        return column.field_name == "description" and not cell.number.is_money
    has_words_before = any(term.end <= start for term in words)
    has_words_after = any(term.start >= end for term in words)
    if column.field_name == "description" or (
        has_words_before and (has_words_after or distance > 0 or column.field_name == "other")
    ):
        return True
    return len(words) > 1 and distance > line.height


def _find_text_spans(row: list[Line], cells: list[NumericCell]) -> list[Span]:
    """Return the text spans of `row` between `cells`."""
    spans = []
    for line in row:
        cell_ranges = sorted(
            (cell.span.start, cell.span.end) for cell in cells if cell.span.line is line
        )
        start = 0
        for end, next_start in (*cell_ranges, (len(line.text), 0)):
            text = line.text[start:end]
            if sum(map(str.isalpha, text)) > (len(cell_ranges) > 0):
                spans.append(Span(line, end - len(text.lstrip()), start + len(text.rstrip())))
            start = next_start
    return spans


def _select_description(spans: list[Span], columns: list[Column]) -> list[Span]:
    description_column = next(
        (column for column in columns if column.field_name == "description"), None
    )
    if not description_column:
        return _select_longest_span(
            [
                span
                for span in spans
                if len(span.text) > 8
                or _find_nearest_column(span, columns)[1].field_name not in _FORMATTER_BY_FIELD
            ]
        )
    overlapping_spans = [
        span
        for span in spans
        if span.left < description_column.right and span.right > description_column.left
    ]
    return overlapping_spans or [
        span
        for span in spans
        if _find_nearest_column(span, columns)[1] is description_column
        or (
            span.line.left < description_column.left
            and span.right > _estimate_left_edge(description_column, columns)
        )
    ]


def _estimate_left_edge(description_column: Column, columns: list[Column]) -> float:
    """Return the x position where text starts if the heading of `description_column` is centred or
    indented.
    """
    return max(
        (
            column.right + (description_column.left - column.right) / 4
            for column in columns
            if column.right <= description_column.left
        ),
        default=0.0,
    )


def _select_longest_span(spans: list[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: len(span.text))[-1:]


def _build_description_field(spans: list[Span]) -> Field:
    text = " ".join(span.text for span in spans)
    parts = [
        FieldSelection(span.text, span, CONFIDENCE_HIGH, is_free_text=True).to_field()
        for span in spans
    ]
    box = compute_bounding_box([span.box for span in spans if span.line.page is spans[0].line.page])
    return Field(text, text, min(part.confidence for part in parts), parts[0].page, box)
