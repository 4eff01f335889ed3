"""Add a document's payment status, and the findings about its pages, to its extraction."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation

from pipeline.domain.fields import Extraction, Field, Row
from pipeline.domain.pages import Page
from pipeline.engines.invoices.status.clauses import Clause, find_clauses
from pipeline.engines.invoices.status.page_checks import (
    check_cropped_amounts,
    check_hidden_text,
    check_struck_values,
    replace_struck_total,
)
from pipeline.engines.invoices.status.payability import (
    find_other_title,
    find_paid_clause,
    find_status_findings,
)

_PAID_CONFIDENCE = 0.9


def add_document_status(
    extraction: Extraction,
    pages: Sequence[Page],
    document_type: str,
    extract_values: Callable[[Sequence[Page]], Extraction],
) -> Extraction:
    """Return `extraction` with the field `paid` and the reasons not to pay `pages`.

    `extract_values` is applied to hidden text, to compare its values with the visible ones.
    """
    fields = replace_struck_total(pages, extraction.fields)
    own_number = extraction.get_value("invoice_number")
    clauses = [clause for page in pages for clause in find_clauses(page, own_number)]
    is_credit = extraction.get_value("credit_note") == "true"
    paid = None if is_credit else _select_paid_field(clauses, fields, document_type)
    findings = [
        *find_status_findings(clauses, is_credit, paid is not None),
        *check_hidden_text(pages, fields, lambda hidden_pages: extract_values(hidden_pages).fields),
        *check_struck_values(pages, extraction.fields),
        *check_cropped_amounts(pages, fields),
    ]
    # A receipt often has a large order number.
    if (
        clauses
        and document_type == "invoice"
        and (finding := find_other_title(clauses, pages[0].number))
    ):
        findings.append(finding)
    return replace(
        extraction,
        fields={**fields, "paid": paid} if paid else fields,
        findings=(*extraction.findings, *findings),
    )


def _select_paid_field(clauses: list[Clause], fields: Row, document_type: str) -> Field | None:
    total, amount_due, prepaid_amount = (
        _get_amount(fields, name) for name in ("total_amount", "amount_due", "prepaid_amount")
    )
    # A smaller balance shows that the payment was partial.
    if total and amount_due and amount_due != total:
        return None
    if clause := find_paid_clause(clauses):
        line = clause.line
        return Field(
            "true", line.text, min(_PAID_CONFIDENCE, line.confidence), clause.page_number, line.box
        )
    is_settled = prepaid_amount == total if amount_due is None else amount_due == 0
    if total and is_settled and document_type == "invoice":
        return Field("true", "", _PAID_CONFIDENCE, origin="derived")
    return None


def _get_amount(fields: Row, name: str) -> Decimal | None:
    try:
        return Decimal(fields[name].value)
    except KeyError, InvalidOperation:
        return None
