"""Extract line items, totals and taxes together, because they cross-check each other."""

from dataclasses import dataclass, replace
from decimal import Decimal

from pipeline.domain.fields import Row
from pipeline.engines.invoices.amounts.amount_candidates import (
    AmountCandidate,
    find_amount_candidates,
)
from pipeline.engines.invoices.amounts.amount_index import AmountIndex
from pipeline.engines.invoices.amounts.annexes import drop_annex
from pipeline.engines.invoices.amounts.breakdown import select_amount_breakdown
from pipeline.engines.invoices.amounts.equations import EquationSolver
from pipeline.engines.invoices.amounts.label_scores import CONFIDENT_SCORE
from pipeline.engines.invoices.amounts.line_item_rows import LineItem
from pipeline.engines.invoices.amounts.line_items import drop_duplicate_page_items, find_line_items
from pipeline.engines.invoices.amounts.taxes import build_tax_rows
from pipeline.engines.invoices.amounts.total_selection import select_total
from pipeline.engines.invoices.field_selection import FieldSelection
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.profiles.learned_breakdown import select_learned_breakdown
from pipeline.engines.invoices.supplier_hints import SupplierHint


@dataclass(frozen=True)
class AmountExtraction:
    total: AmountCandidate | None
    selections: dict[str, FieldSelection]
    tables: dict[str, list[Row]]
    # The indexes of line-item rows, which contain no other field.
    item_rows: frozenset[int]


def extract_amounts(
    invoice_text: InvoiceText, document_type: str, decimal_separator: str | None, hint: SupplierHint
) -> AmountExtraction:
    all_items = find_line_items(invoice_text, decimal_separator)
    item_rows = frozenset(item.row for item in all_items)
    items = drop_duplicate_page_items(invoice_text, all_items)
    candidates = find_amount_candidates(invoice_text, decimal_separator, item_rows, hint)
    items, candidates = drop_annex(invoice_text, items, candidates)
    items_sum = sum((item.amount for item in items), Decimal(0))
    is_untaxed = any("untaxed" in line.concepts for line in invoice_text.lines)
    amount_index = AmountIndex(_promote_net_to_total(candidates) if is_untaxed else candidates)
    solver = EquationSolver(amount_index, items_sum)
    total = select_total(invoice_text, amount_index, solver, document_type, items_sum, hint)
    selections = (
        select_amount_breakdown(amount_index, solver, total, document_type, items_sum, is_untaxed)
        if total
        else {}
    )
    learned_selections = (
        select_learned_breakdown(invoice_text, total.selection, hint.samples) if total else {}
    )
    if any(
        name not in selections or selections[name].value != selection.value
        for name, selection in learned_selections.items()
    ):
        selections |= learned_selections
    if total and _has_continued_notice(invoice_text, total.amount):
        selections = {name: selection.cap_confidence() for name, selection in selections.items()}
    is_table_complete = _is_table_complete(items, items_sum, amount_index, selections)
    tables = {
        "line_items": [item.to_row(is_table_complete) for item in items],
        "taxes": build_tax_rows(invoice_text, amount_index, total, selections, items)
        if total
        else [],
    }
    return AmountExtraction(total.amount if total else None, selections, tables, item_rows)


def _promote_net_to_total(candidates: list[AmountCandidate]) -> list[AmountCandidate]:
    """Give net amounts in `candidates` the total role if there is no total or tax, as on an untaxed
    invoice.
    """
    if any(
        candidate.get_role_score("total") >= CONFIDENT_SCORE
        or (candidate.magnitude and candidate.get_role_score("tax"))
        for candidate in candidates
    ):
        return candidates
    return [
        replace(candidate, roles=candidate.roles | {"total": CONFIDENT_SCORE})
        if candidate.get_role_score("net") >= 1
        else candidate
        for candidate in candidates
    ]


def _has_continued_notice(invoice_text: InvoiceText, total: AmountCandidate) -> bool:
    """Return whether the last page says "continued" below `total`, which makes it a partial
    sum.
    """
    last_page = invoice_text.lines[-1].page
    lines_below = (line for row in invoice_text.rows[total.row + 1 :] for line in row)
    return any(
        line.page is last_page and len(line.terms) < 6 and "continued" in line.concepts
        for line in lines_below
    )


def _is_table_complete(
    items: list[LineItem],
    items_sum: Decimal,
    amount_index: AmountIndex,
    selections: dict[str, FieldSelection],
) -> bool:
    """Return False if `items_sum` matches no selected amount and a skipped amount may be a missing
    item.
    """
    selected_values = {Decimal(selection.value) for selection in selections.values()}
    if (
        not items
        or abs(items_sum) in selected_values
        or amount_index.get_max_role_score(abs(items_sum), "subtotal")
    ):
        return True
    rows = {item.row for item in items}
    other_amounts = (
        candidate
        for candidate in amount_index.candidates
        if candidate.row > items[0].row and candidate.row not in rows
    )
    return all(
        candidate.magnitude in selected_values or not candidate.magnitude
        for candidate in other_amounts
    )
