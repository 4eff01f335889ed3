"""Find the line items of an invoice across its pages."""

from itertools import groupby, pairwise

from pipeline.engines.invoices.amounts.amount_candidates import find_row_label
from pipeline.engines.invoices.amounts.label_scores import SUM_CONCEPTS, score_label_roles
from pipeline.engines.invoices.amounts.line_item_rows import (
    LineItem,
    NumericCell,
    parse_headerless_item,
    parse_item_by_columns,
    parse_numeric_cells,
)
from pipeline.engines.invoices.amounts.table_columns import (
    Column,
    detect_columns,
    is_header_continuation,
)
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Line

_MAX_DESCRIPTION_LINES = 12
# Distances between line centres, in line heights: within a paragraph, and the maximum.
_PARAGRAPH_LINE_SPACING, _MAX_LINE_SPACING = 1.9, 2.6
_UNRELATED_LINE_SPACING = 99.0


def find_line_items(invoice_text: InvoiceText, decimal_separator: str | None) -> list[LineItem]:
    return _find_items_under_header(invoice_text, decimal_separator) or _find_headerless_items(
        invoice_text, decimal_separator
    )


def drop_duplicate_page_items(invoice_text: InvoiceText, items: list[LineItem]) -> list[LineItem]:
    """Return `items` without those repeated on a page marked as a copy of the original."""
    copy_page_numbers = {line.page.number for line in invoice_text.lines if "copy" in line.concepts}
    unique_items, seen_amounts = [], set()
    for page_number, group in groupby(
        items, key=lambda item: invoice_text.rows[item.row][0].page.number
    ):
        page_items = list(group)
        amounts = tuple(item.amount for item in page_items)
        if amounts not in seen_amounts or page_number not in copy_page_numbers:
            unique_items += page_items
        seen_amounts.add(amounts)
    return unique_items


def _find_items_under_header(
    invoice_text: InvoiceText, decimal_separator: str | None
) -> list[LineItem]:
    items: list[LineItem] = []
    columns: list[Column] = []
    header_row: list[Line] = []
    # The item that the next rows may continue, and the rows without an amount since that item.
    previous_item: LineItem | None = None
    pending_rows: list[LineItem] = []
    # After a summary row, only a reconciled row continues the table.
    is_after_summary = False
    for index, row in enumerate(invoice_text.rows):
        if (
            header_row
            and index == header_row[0].row + 1
            and is_header_continuation(header_row, row)
        ):
            continue
        if detected_columns := detect_columns(invoice_text, index):
            _attach_continuation_rows(invoice_text, previous_item, pending_rows, None)
            columns, header_row, previous_item, pending_rows, is_after_summary = (
                detected_columns,
                row,
                None,
                [],
                False,
            )
        elif columns:
            cells = parse_numeric_cells(invoice_text, row, decimal_separator)
            if is_after_summary and len(cells) < 3:
                continue
            item = parse_item_by_columns(columns, row, cells)
            summary_role = (
                None
                if item.is_reconciled
                else _classify_summary_row(invoice_text, row, cells, item)
            )
            if summary_role or (is_after_summary and not item.is_reconciled):
                _attach_continuation_rows(invoice_text, previous_item, pending_rows, None)
                previous_item, pending_rows, is_after_summary = None, [], summary_role != "carried"
            elif _is_item(item, pending_rows, row[0].page is header_row[0].page):
                _attach_continuation_rows(invoice_text, previous_item, pending_rows, item)
                items.append(item)
                previous_item, pending_rows, is_after_summary = item, [], False
            else:
                pending_rows.append(item)
    _attach_continuation_rows(invoice_text, previous_item, pending_rows, None)
    return items


def _is_item(item: LineItem, pending_rows: list[LineItem], is_on_header_page: bool) -> bool:
    if item.is_reconciled or "amount" not in item.cells:
        return item.is_reconciled
    has_amount, has_other_cells = item.cells["amount"].number.is_money, len(item.cells) > 1
    has_description = bool(item.description or pending_rows)
    if is_on_header_page and len(pending_rows) <= _MAX_DESCRIPTION_LINES:
        return has_description and (has_amount or has_other_cells)
    return has_amount and (has_other_cells or bool(item.description))


def _classify_summary_row(
    invoice_text: InvoiceText, row: list[Line], cells: list[NumericCell], item: LineItem
) -> str | None:
    """Return the role of `row` if it is a sum, tax or charge below the table, or their header.

    Return None for an item.
    """
    labels = [line for line in row if line.terms and all(term.concepts for term in line.terms)]
    heading_count = sum(
        not line.concepts.isdisjoint({*SUM_CONCEPTS, "tax", "net", "base", "due"})
        for line in labels
    )
    if heading_count > 1 and not invoice_text.find_amounts(row[-1]):
        return "total"
    numbers = [cell for cell in cells if not cell.number.is_percent]
    if not numbers:
        return (
            "total"
            if heading_count and not row[-1].concepts.isdisjoint((*SUM_CONCEPTS, "due"))
            else None
        )
    label = find_row_label(invoice_text, numbers[-1].span).label
    has_quantity = "quantity" in item.cells
    if label.has_concept("carried") or (
        label.has_concept("shipping") and _is_at_page_break(invoice_text, row)
    ):
        return "carried"
    if label.has_concept(*SUM_CONCEPTS) and label.unknown_count < (1 if has_quantity else 3):
        return "total"
    if any(not line.concepts.isdisjoint(SUM_CONCEPTS) for line in labels):
        return "total"
    roles = score_label_roles(label, False)
    if has_quantity or "unit_price" in item.cells or not roles or not numbers[-1].number.is_money:
        return None
    role = max(roles, key=roles.__getitem__)
    return (
        role
        if roles[role] >= 0.8
        and (role not in ("fee", "tip", "commission", "tender") or not label.unknown_count)
        else None
    )


def _is_at_page_break(invoice_text: InvoiceText, row: list[Line]) -> bool:
    """Return whether `row` is at a page break, where Dutch "transport" means carried forward and
    not freight.
    """
    page, index = row[0].page, row[0].row
    for direction, outermost_page in (
        (1, invoice_text.lines[-1].page),
        (-1, invoice_text.lines[0].page),
    ):
        rows = (
            invoice_text.rows[index + 1 : index + 4]
            if direction > 0
            else invoice_text.rows[max(0, index - 3) : index]
        )
        if page is not outermost_page and not any(
            invoice_text.find_amounts(line)
            for nearby_row in rows
            for line in nearby_row
            if line.page is page
        ):
            return True
    return False


def _attach_continuation_rows(
    invoice_text: InvoiceText,
    previous_item: LineItem | None,
    pending_rows: list[LineItem],
    next_item: LineItem | None,
) -> None:
    """Attach `pending_rows` to `previous_item` or `next_item`, splitting them at the widest
    gap.
    """
    if not pending_rows:
        return
    lines = [
        invoice_text.rows[item.row][0] for item in (previous_item, *pending_rows, next_item) if item
    ]
    gaps = (
        [_UNRELATED_LINE_SPACING] * (previous_item is None)
        + [_measure_line_spacing(*pair) for pair in pairwise(lines)]
        + [_UNRELATED_LINE_SPACING] * (next_item is None)
    )
    wide_gap_indexes = [index for index, gap in enumerate(gaps) if gap > 1.15 * gaps[-1]]
    split_index = max(
        wide_gap_indexes, key=lambda index: (gaps[index], index), default=len(pending_rows)
    )
    if next_item and not next_item.description:
        split_index = min(split_index, len(pending_rows) - 1)
    if previous_item:
        for item, gap in zip(
            pending_rows[: min(split_index, _MAX_DESCRIPTION_LINES)], gaps, strict=False
        ):
            if gap > _PARAGRAPH_LINE_SPACING:
                break
            previous_item.description += item.description
    if next_item:
        for item, gap in zip(reversed(pending_rows[split_index:]), reversed(gaps), strict=False):
            if gap > (_PARAGRAPH_LINE_SPACING if next_item.description else _MAX_LINE_SPACING):
                break
            next_item.description[:0] = item.description
            next_item.cells = item.cells | next_item.cells


def _measure_line_spacing(upper_line: Line, lower_line: Line) -> float:
    if upper_line.page is not lower_line.page:
        return _UNRELATED_LINE_SPACING
    return (lower_line.middle - upper_line.middle) / min(upper_line.height, lower_line.height)


def _find_headerless_items(
    invoice_text: InvoiceText, decimal_separator: str | None
) -> list[LineItem]:
    """Return the items of a headerless table, as on a receipt: the rows above the first sum, if
    they add up to it.
    """
    items: list[LineItem] = []
    for index, row in enumerate(invoice_text.rows):
        cells = parse_numeric_cells(invoice_text, row, decimal_separator)
        amount_cells = [cell for cell in cells if cell.number.is_money]
        if not amount_cells:
            continue
        item = parse_headerless_item(row, cells, amount_cells[-1])
        if not item.is_reconciled and _classify_summary_row(invoice_text, row, cells, item):
            if not items:
                continue
            later_values = {
                cell.value
                for later_row in invoice_text.rows[index : index + 8]
                for cell in parse_numeric_cells(invoice_text, later_row, decimal_separator)
            }
            if sum(listed_item.amount for listed_item in items) in later_values and all(
                listed_item.description for listed_item in items
            ):
                return items
            break
        previous_row = invoice_text.rows[index - 1]
        if not item.description and index and not any(map(invoice_text.find_amounts, previous_row)):
            item.description = [max(previous_row, key=lambda line: len(line.text)).to_span()]
        items.append(item)
    return [item for item in items if item.is_reconciled]
