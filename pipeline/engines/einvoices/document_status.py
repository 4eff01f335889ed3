"""Fields and findings that say whether an e-invoice is to be paid, and to whom."""

from collections.abc import Iterator
from dataclasses import replace

from pipeline.domain.fields import Field, Row
from pipeline.domain.findings import Finding
from pipeline.domain.suppliers.names import is_same_company
from pipeline.domain.validation.typed_values import parse_cell_amount
from pipeline.engines.einvoices.xml_parser import InvoiceTree

# UNTDID 1001 document type codes. The credit notes are those of EN 16931's rule BR-CL-01.
_CREDIT_NOTE_CODES = frozenset("81 83 261 262 296 308 381 396 420 458 502 503 532".split())  # noqa: SIM905
_PRO_FORMA_CODE = "325"
_SELF_BILLED_CODE = "389"


def normalize_type_code(tree: InvoiceTree, type_code: Field) -> Field:
    """Return `type_code` with a national code replaced by its UNTDID 1001 equivalent."""
    for code, national_codes in tree.syntax.get("type_codes", {}).items():
        if type_code.value in national_codes:
            return replace(type_code, value=code)
    return type_code


def is_declared_credit_note(tree: InvoiceTree, fields: Row) -> bool:
    return tree.root.tag.endswith("CreditNote") or _get_type_code(fields) in _CREDIT_NOTE_CODES


def is_paid(tree: InvoiceTree, fields: Row) -> bool:
    """Return whether the invoice is flagged as paid, or nothing of its total remains due."""
    total, amount_due, prepaid_amount = (
        parse_cell_amount(fields.get(name))
        for name in ("total_amount", "amount_due", "prepaid_amount")
    )
    is_settled = prepaid_amount == total if amount_due is None else amount_due == 0
    return bool(tree.get_context_values("paid") or (total and is_settled))


def iter_status_findings(
    tree: InvoiceTree, fields: Row, is_negative_credit: bool
) -> Iterator[Finding]:
    if is_negative_credit:
        message = (
            "This credit note has a negative total. It was taken as a credit, "
            "but by the standard it cancels one."
        )
        yield Finding("negative-credit-note", "business", message, "credit_note")
    if _get_type_code(fields) == _PRO_FORMA_CODE:
        yield Finding("pro-forma", "business", "This is a pro forma invoice, not one to be booked.")
    if (
        _get_type_code(fields) == _SELF_BILLED_CODE
        and fields["type_code"].text != _SELF_BILLED_CODE
    ):
        message = f"Type {fields['type_code'].text} only accounts for VAT, and is not to be paid."
        yield Finding("self-invoice", "business", message, "type_code")
    if {"true", "1"} & {text.lower() for text in tree.get_context_values("test")}:
        yield Finding("test-invoice", "business", "The sender marked this invoice as a test.")
    if payee := _find_other_payee(tree):
        message = (
            f"It is payable to {payee}, not to the supplier. "
            "Confirm that with a contact you already know."
        )
        yield Finding("other-payee", "business", message, "payee_name")


def _find_other_payee(tree: InvoiceTree) -> str | None:
    supplier_names = [
        *tree.get_values("fields", "supplier_name"),
        *tree.get_context_values("supplier_names"),
    ]
    for payee in tree.get_values("fields", "payee_name"):
        if not any(is_same_company(payee, name) for name in supplier_names):
            return f"“{payee}”"
    return "a factor's account" if tree.get_context_values("factor_accounts") else None


def _get_type_code(fields: Row) -> str | None:
    return fields["type_code"].value if "type_code" in fields else None
