"""The fields and table columns of each type, so that a reviewer can add values that were not
extracted.
"""

from pipeline.domain.document_types import Catalog, TypeDefinition
from pipeline.domain.fields import Json
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.validation.key_fields import KEY_FIELDS
from pipeline.use_cases.type_definitions import add_specimen_names

_INVOICE_FIELDS = (
    *("supplier_name", "invoice_number", "issue_date", "due_date", "currency"),
    *("net_amount", "tax_amount", "total_amount", "credit_note", "amount_due"),
    *("discount_amount", "shipping_amount", "rounding_amount", "prepaid_amount"),
    *("surcharge_amount", "withholding_amount", "buyer_name", "purchase_order", "iban"),
    *("supplier_vat_number", "buyer_vat_number", "buyer_iban"),
    *("payee_name", "type_code", "preceding_invoice_number", "preceding_invoice_date"),
    *("third_party_amount", "paid", "supplier_id"),
)
_INVOICE_TABLES = {
    "line_items": ("description", "quantity", "unit_price", "tax_rate", "amount"),
    "taxes": ("rate", "net_amount", "tax_amount"),
}


def build_form_schema(catalog: Catalog, type_name: str | None) -> Json:
    """Return the review form schema for `type_name`.

    The "usual" fields are shown even when empty, and "edits" names the editable cell attribute.
    """
    if type_name in FINANCIAL_TYPES:
        default_fields = KEY_FIELDS[type_name]
        return {
            "fields": _INVOICE_FIELDS,
            "usual": default_fields,
            "tables": _INVOICE_TABLES,
            "edits": "value",
        }
    definition = add_specimen_names(catalog.types.get(type_name or "") or TypeDefinition("", ""))
    tables = {table: list(columns) for table, columns in definition.table_columns.items()}
    names = dict.fromkeys([*definition.field_names, *definition.required])
    fields = [name for name in names if name not in tables]
    return {"fields": fields, "usual": fields, "tables": tables, "edits": "text"}
