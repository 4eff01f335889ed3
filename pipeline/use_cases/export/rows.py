"""Flatten a document record into one document row and one row per table row."""

from collections.abc import Iterator

from pipeline.domain.fields import Json
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.use_cases.export.audit_trail import AUDIT_COLUMNS

DOCUMENTS_TABLE, AUDIT_TABLE = "documents", "audit"
_DOCUMENT_COLUMNS = (
    *("id", "source", "first_page", "last_page", "type", "state", "findings", "grade"),
    *("approved_by", "supersedes", "superseded_by", "location", "sha256"),
    *("retracted", "signed_amount"),
)
_TABLE_ROW_COLUMNS = ("document_id", "source", "type", "state", "superseded_by", "table", "row")
# Importers rely on these positions, so never reorder or extend these lists: the columns for any
# other field are appended when it is first exported.
_DOCUMENT_FIELDS = (
    *("supplier_name", "invoice_number", "issue_date", "due_date", "currency", "net_amount"),
    *("tax_amount", "total_amount", "credit_note", "amount_due", "paid", "discount_amount"),
    *("shipping_amount", "rounding_amount", "prepaid_amount", "withholding_amount"),
    *("surcharge_amount", "third_party_amount"),
    *("buyer_name", "purchase_order", "iban", "buyer_iban"),
    *("supplier_vat_number", "buyer_vat_number", "supplier_id", "payee_name", "type_code"),
    *("preceding_invoice_number", "preceding_invoice_date"),
    *("registration_code", "ex_code", "origin"),
)
FIXED_COLUMNS = {
    DOCUMENTS_TABLE: (*_DOCUMENT_COLUMNS, *_DOCUMENT_FIELDS),
    "line_items": (
        *_TABLE_ROW_COLUMNS,
        *("description", "quantity", "unit_price", "tax_rate", "amount"),
    ),
    "taxes": (*_TABLE_ROW_COLUMNS, "rate", "net_amount", "tax_amount"),
    "card_rows": (*_TABLE_ROW_COLUMNS, "name", "relation", "born"),
    AUDIT_TABLE: AUDIT_COLUMNS,
}


def build_document_row(record: Json) -> Json:
    pages = record["pages"] or [None]
    attributes = record | {
        "first_page": pages[0],
        "last_page": pages[-1],
        "findings": " ".join(finding["message"] for finding in record["findings"]),
        "grade": record["scores"].get("risk", {}).get("grade"),
        "retracted": "true" if record.get("retracted") else None,
        "signed_amount": _format_signed_amount(record),
    }
    return _add_cell_values(
        {name: attributes[name] for name in _DOCUMENT_COLUMNS}, record["fields"]
    )


def _format_signed_amount(record: Json) -> str | None:
    values: dict[str, str] = {name: cell["value"] for name, cell in record["fields"].items()}
    total = values.get("total_amount") if record["type"] in FINANCIAL_TYPES else None
    if total and values.get("credit_note", "").lower() == "true" and total.strip("-0."):
        return f"-{total.removeprefix('-')}"
    return total


def iter_table_rows(record: Json) -> Iterator[tuple[str, Json]]:
    """Yield (export table name, row) for each table row in `record`."""
    for table, rows in record["tables"].items():
        invoice_table = "taxes" if table == "taxes" else "line_items"
        export_table = invoice_table if record["type"] in FINANCIAL_TYPES else "card_rows"
        for row_number, cells in enumerate(rows, 1):
            attributes = record | {"document_id": record["id"], "table": table, "row": row_number}
            yield (
                export_table,
                _add_cell_values({name: attributes[name] for name in _TABLE_ROW_COLUMNS}, cells),
            )


def _add_cell_values(fixed_values: Json, cells: Json) -> Json:
    row = dict(fixed_values)
    for name, cell in cells.items():
        # A custom type may have a field with the name of a fixed column, such as "state" or "type".
        while name in row:
            name = f"field_{name}"
        row[name] = cell["value"]
    return row
