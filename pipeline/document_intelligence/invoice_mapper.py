"""Map the service's response to an invoice, parsing every value from its source text.

The service's amounts and currency codes are never used: it is known to parse "3 038,14" as 3.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pipeline.document_intelligence.analysis_session import AnalysisResponse
from pipeline.document_intelligence.field_mapper import FieldMapper, get_rows
from pipeline.document_intelligence.reconciliation import concatenate_extractions
from pipeline.domain.fields import Extraction, Field, Json, Row
from pipeline.domain.findings import Finding
from pipeline.domain.pages import Page
from pipeline.domain.parsing.amounts import (
    CURRENCY_CODES_BY_SYMBOL,
    CURRENCY_SYMBOL,
    find_numbers,
    format_amount,
    format_number,
    parse_amount,
)
from pipeline.domain.parsing.dates import parse_date
from pipeline.domain.validation.key_fields import KEY_FIELDS, get_field_label
from pipeline.domain.validation.typed_values import (
    TypedValues,
    is_amount_field,
    normalize_identifier,
)
from pipeline.engines.invoices.locale_detection import LocaleConventions, detect_locale_conventions

# Local field names, mapped to those of prebuilt-invoice and prebuilt-receipt. A custom model may
# use any of them.
_FIELD_ALIASES = {
    "invoice_number": ("InvoiceId",),
    "issue_date": ("InvoiceDate", "TransactionDate"),
    "due_date": ("DueDate",),
    "supplier_name": ("VendorName", "MerchantName"),
    "buyer_name": ("CustomerName",),
    "supplier_vat_number": ("VendorTaxId",),
    "buyer_vat_number": ("CustomerTaxId",),
    "purchase_order": ("PurchaseOrder",),
    "net_amount": ("SubTotal", "Subtotal"),
    "discount_amount": ("TotalDiscount",),
    "tax_amount": ("TotalTax",),
    "total_amount": ("InvoiceTotal", "Total"),
    "amount_due": ("AmountDue",),
}
_COLUMN_ALIASES: dict[str, dict[str, tuple[str, ...]]] = {
    "line_items": {
        "description": ("Description",),
        "quantity": ("Quantity",),
        "unit_price": ("UnitPrice", "Price"),
        "amount": ("Amount", "TotalPrice"),
        "tax_rate": ("TaxRate",),
    },
    "taxes": {"rate": ("Rate",), "tax_amount": ("Amount",)},
}
_TABLE_ALIASES = {"line_items": "Items", "taxes": "TaxDetails"}
_MAX_MISMATCH_CONFIDENCE = 0.5


def map_invoice(
    responses: Sequence[AnalysisResponse],
    pages: Sequence[Page],
    document_type: str,
    local_values: TypedValues,
) -> Extraction:
    """Map `responses` to an invoice extraction.

    `local_values` supplies what the service cannot: a credit note's title, and which currency "$"
    means.
    """
    locale, extractions = detect_locale_conventions(pages), []
    for mapper in map(FieldMapper, responses):
        extractions += [
            _map_document(mapper, document, document_type, locale) for document in mapper.documents
        ]
    merged_invoice = _check_against_text_layer(
        concatenate_extractions(extractions, KEY_FIELDS[document_type]), pages
    )
    return _normalize_signs(
        _resolve_currency(merged_invoice, local_values.get_text("currency")),
        local_values.is_credit_note,
    )


def _map_document(
    mapper: FieldMapper, document: Json, document_type: str, locale: LocaleConventions
) -> Extraction:
    remote_fields, findings = document.get("fields") or {}, []

    def map_cells(
        cells: Json, aliases_by_name: Mapping[str, Sequence[str]], table: str | None = None
    ) -> Row:
        row = {}
        for name, aliases in aliases_by_name.items():
            candidates = (mapper.map_field(cells.get(alias)) for alias in (name, *aliases))
            if not (cell := next(filter(None, candidates), None)):
                continue
            if value := _parse_value(name, cell.text, locale):
                row[name] = replace(cell, value=value)
                continue
            message = (
                f"The {get_field_label(name)} “{cell.text}” is not valid, or could mean two things."
            )
            is_key_field = name in KEY_FIELDS[document_type]
            findings.append(
                Finding(
                    "unclear-value", "reading" if is_key_field else "note", message, table or name
                )
            )
        return row

    fields = map_cells(remote_fields, _FIELD_ALIASES)
    for account in get_rows(remote_fields.get("PaymentDetails"))[:1]:
        fields |= map_cells(account, {"iban": ("IBAN",)})
    tables = {}
    for table, columns in _COLUMN_ALIASES.items():
        rows = get_rows(remote_fields.get(table) or remote_fields.get(_TABLE_ALIASES[table]))
        if mapped_rows := [row for cells in rows if (row := map_cells(cells, columns, table))]:
            tables[table] = mapped_rows
    return Extraction(fields, tables, tuple(findings))


def _parse_value(name: str, text: str, locale: LocaleConventions) -> str | None:
    if name.endswith("_date"):
        parsed_date = parse_date(text, locale.day_first)
        return parsed_date.isoformat() if parsed_date else None
    if name.endswith("rate"):
        numbers = list(find_numbers(text))
        return format_number(numbers[0].rate_value) if len(numbers) == 1 else None
    if is_amount_field(name) or name == "quantity":
        number = parse_amount(text, locale.decimal_separator)
        formatter = format_amount if is_amount_field(name) else format_number
        return None if number is None else formatter(number)
    if name == "iban" or name.endswith("_vat_number"):
        return normalize_identifier(text)
    return text.lstrip("#: ")


def _check_against_text_layer(invoice: Extraction, pages: Sequence[Page]) -> Extraction:
    """Cap the confidence of `invoice` fields whose digits are not in the text layer of `pages`.

    The service receives only images, so a difference is an OCR error.
    """
    text_by_page = {
        page.number: normalize_identifier(page.text) for page in pages if page.engine == "text"
    }

    def check_field(cell: Field) -> Field:
        numbers = map(normalize_identifier, re.findall(r"\S*\d\S*", cell.text))
        if cell.page in text_by_page and any(
            number not in text_by_page[cell.page] for number in numbers
        ):
            return replace(cell, confidence=min(cell.confidence, _MAX_MISMATCH_CONFIDENCE))
        return cell

    return replace(
        invoice, fields={name: check_field(cell) for name, cell in invoice.fields.items()}
    )


def _resolve_currency(invoice: Extraction, local_currency: str) -> Extraction:
    """Set the currency of `invoice` from its total.

    Drop amounts in other currencies as conversions.
    """
    fields, findings = dict(invoice.fields), list(invoice.findings)
    currency_by_field = {
        name: currency
        for name, cell in fields.items()
        if is_amount_field(name) and (currency := next(_find_currencies(cell.text), None))
    }
    if not currency_by_field:
        return invoice
    reference_field = (
        "total_amount" if "total_amount" in currency_by_field else next(iter(currency_by_field))
    )
    symbol, codes = currency_by_field[reference_field]
    conflicting_fields = [
        name
        for name, (_, field_codes) in currency_by_field.items()
        if field_codes.isdisjoint(codes)
    ]
    if len(codes) == 1 and (reference_field == "total_amount" or not conflicting_fields):
        fields["currency"] = replace(fields[reference_field], value=min(codes), text=symbol)
    elif local_currency and local_currency not in codes:
        message = (
            f"The {get_field_label(reference_field)} “{fields[reference_field].text}” is not in "
            f"{local_currency}."
        )
        findings.append(Finding("mixed-currencies", "reading", message, reference_field))
    for name in conflicting_fields:
        message = f"The {get_field_label(name)} “{fields.pop(name).text}” is not in {symbol}."
        findings.append(Finding("mixed-currencies", "reading", message, name))
    return Extraction(fields, invoice.tables, tuple(findings))


def _find_currencies(text: str) -> Iterator[tuple[str, set[str]]]:
    """Yield each currency symbol or code in `text`, with the ISO codes that it can denote."""
    for symbol in CURRENCY_SYMBOL.findall(text):
        yield symbol, set(CURRENCY_CODES_BY_SYMBOL.get(symbol, symbol).split())


def _normalize_signs(invoice: Extraction, is_credit_note: bool) -> Extraction:
    """Make a credit note's amounts positive. A negative total marks `invoice` as a credit note."""
    total = invoice.fields.get("total_amount")
    is_negative = total is not None and total.value.startswith("-")
    fields = {
        name: replace(cell, value=cell.value.removeprefix("-"))
        if is_amount_field(name) and (is_negative or is_credit_note or name == "discount_amount")
        else cell
        for name, cell in invoice.fields.items()
    }
    if total and is_negative:
        fields["credit_note"] = replace(total, value="true")
    return replace(invoice, fields=fields)
