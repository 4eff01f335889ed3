"""Map an e-invoice's XML tree to fields and tables."""

import re
from dataclasses import replace
from decimal import Decimal
from xml.etree.ElementTree import Element

from pipeline.domain.fields import Extraction, Field, Row
from pipeline.domain.findings import Finding
from pipeline.domain.validation.key_fields import get_field_label
from pipeline.domain.validation.typed_values import (
    is_amount_field,
    normalize_identifier,
    parse_cell_amount,
)
from pipeline.engines.einvoices import document_status
from pipeline.engines.einvoices.payment_terms import find_early_payment_dates
from pipeline.engines.einvoices.xml_parser import InvoiceTree
from pipeline.engines.einvoices.xml_values import (
    get_element_text,
    parse_decimal,
    parse_xml_date,
    sum_elements,
)

_EXCLUDED_LINE_ROLES = {"GROUP", "INFORMATION"}
_NUMERIC_FIELDS = ("quantity", "price_quantity", "rate", "tax_rate")
_OMITTED_IF_ZERO = (
    "discount_amount",
    "shipping_amount",
    "rounding_amount",
    "withholding_amount",
    "third_party_amount",
)
# Peppol requires an order reference even on some invoices without an order.
_ORDER_PLACEHOLDERS = {"NA", ""}

_IBAN = re.compile(r"[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}")


def map_xml_fields(tree: InvoiceTree) -> Extraction:
    currency = _get_currency(tree)
    for element in find_early_payment_dates(tree):
        element.text = None
    fields, findings = _read_row(tree, "fields", tree.root, currency)
    if "type_code" in fields:
        fields["type_code"] = document_status.normalize_type_code(tree, fields["type_code"])
    if currency:
        fields["currency"] = _build_xml_field(currency, currency)
    if accounts := get_payee_ibans(tree):
        fields["iban"] = accounts[0]
    # Validation treats every other IBAN in the file as the supplier's.
    if debited_account := next(iter(tree.get_context_values("debited")), None):
        fields["buyer_iban"] = _build_xml_field(
            normalize_identifier(debited_account), debited_account
        )
    fields = _remove_placeholders(fields)
    if "total_amount" not in fields and "amount_due" in fields and not findings:
        fields["total_amount"] = _derive_total_from_amount_due(fields)
    if "third_party_amount" in fields and not _is_third_party_amount_due(fields):
        # Outside XRechnung, UBL's PrepaidPayment only itemizes the prepaid amount.
        del fields["third_party_amount"]

    tables: dict[str, list[Row]] = {}
    for name in tree.get_field_names("rows"):
        for element in tree.find_elements("rows", name):
            row, row_findings = _read_row(tree, name, element, currency)
            findings += row_findings
            is_included = _EXCLUDED_LINE_ROLES.isdisjoint(
                tree.get_context_values("line_role", element)
            )
            if is_included and row.keys() - {"rate"}:
                tables.setdefault(name, []).append(_normalize_unit_price(row))

    is_declared_credit = document_status.is_declared_credit_note(tree, fields)
    is_negative = _get_amount(fields, "total_amount") < 0
    if is_negative:
        fields = _negate_amounts(fields)
        tables = {name: [_negate_amounts(row) for row in rows] for name, rows in tables.items()}
    fields["credit_note"] = _build_xml_field(str(is_declared_credit or is_negative).lower(), "")
    if not (is_declared_credit or is_negative) and document_status.is_paid(tree, fields):
        fields["paid"] = _build_xml_field("true", "")
    findings += document_status.iter_status_findings(
        tree, fields, is_negative_credit=is_declared_credit and is_negative
    )
    return Extraction(fields, tables, tuple(dict.fromkeys(findings)))


def get_payee_ibans(tree: InvoiceTree) -> list[Field]:
    """Return the payee IBANs in `tree`, excluding national account numbers in the same element."""
    accounts = (
        _build_xml_field(normalize_identifier(text), text)
        for text in tree.get_context_values("accounts")
    )
    return [account for account in accounts if _IBAN.fullmatch(account.value)]


def _build_xml_field(value: str, text: str) -> Field:
    return Field(value, text, 1.0, origin="xml")


def _get_currency(tree: InvoiceTree) -> str:
    document_currencies = (
        get_element_text(element) for element in tree.find_elements("fields", "currency")
    )
    total_currencies = (
        element.get("currencyID", "") for element in tree.find_elements("context", "total")
    )
    return (next(document_currencies, "") or next(total_currencies, "")).strip().upper()


def _read_row(
    tree: InvoiceTree, section: str, parent: Element, currency: str
) -> tuple[Row, list[Finding]]:
    row: Row = {}
    findings = []
    for name in tree.get_field_names(section):
        elements = [
            element
            for element in tree.find_elements(section, name, parent)
            if get_element_text(element)
        ]
        # Tax may be repeated in the supplier's accounting currency.
        currency_elements = [
            element
            for element in elements
            if element.get("currencyID", currency).upper() == currency
        ]
        finding_field = name if section == "fields" else section
        text = (
            sum_elements(currency_elements)
            if name == "third_party_amount"
            else get_element_text(next(iter(currency_elements), None))
        )
        if text and (value := _normalize_value(name, text)) is not None:
            row[name] = _build_xml_field(value, text)
        elif currency_elements:
            expected_format = (
                "year, month, day" if name.endswith("_date") else "a number such as 1190.00"
            )
            message = (
                f"The XML gives the {get_field_label(name)} as “{text}”, not as {expected_format}."
            )
            findings.append(Finding("bad-xml-value", "reading", message, finding_field))
        elif elements and section == "fields":
            message = (
                f"The XML gives the {get_field_label(name)} in another currency than {currency}."
            )
            findings.append(Finding("bad-xml-value", "reading", message, finding_field))
    return row, findings


def _normalize_value(name: str, text: str) -> str | None:
    """Normalize `text` for the field `name`.

    Return None for a non-standard format, such as "1.190,00" or "01/02/2025".
    """
    if name.endswith("_date"):
        parsed_date = parse_xml_date(text)
        return parsed_date.isoformat() if parsed_date else None
    if name in _NUMERIC_FIELDS or is_amount_field(name):
        number = parse_decimal(text)
        return None if number is None else _format_decimal(name, number)
    return normalize_identifier(text) if name.endswith("_vat_number") else text


def _format_decimal(name: str, number: Decimal) -> str:
    """Format `number` without trailing zeros, keeping two decimals if `name` is a money field."""
    integer_part, _, fraction = f"{number:z.10f}".partition(".")
    return f"{integer_part}.{fraction.rstrip('0').ljust(2 * is_amount_field(name), '0')}".rstrip(
        "."
    )


def _get_amount(row: Row, name: str) -> Decimal:
    return parse_cell_amount(row.get(name)) or Decimal(0)


def _remove_placeholders(fields: Row) -> Row:
    return {
        name: cell
        for name, cell in fields.items()
        if (name not in _OMITTED_IF_ZERO or parse_cell_amount(cell))
        and (
            name != "purchase_order" or normalize_identifier(cell.value) not in _ORDER_PLACEHOLDERS
        )
    }


def _derive_total_from_amount_due(fields: Row) -> Field:
    """Derive the total from `fields`. It is optional in UBL that predates EN 16931."""
    total = _get_amount(fields, "amount_due") - _get_amount(fields, "rounding_amount")
    total += _get_amount(fields, "prepaid_amount") + _get_amount(fields, "withholding_amount")
    return Field(_format_decimal("total_amount", total), "", 1.0, origin="derived")


def _is_third_party_amount_due(fields: Row) -> bool:
    """Return whether the third-party amount in `fields` is included in the amount due."""
    excess = Decimal(_derive_total_from_amount_due(fields).value) - _get_amount(
        fields, "total_amount"
    )
    return abs(excess - _get_amount(fields, "third_party_amount")) < abs(excess)


def _normalize_unit_price(row: Row) -> Row:
    """Return `row` with its unit price divided by the base quantity, such as 100 or 1000."""
    base_quantity = _get_amount(row, "price_quantity")
    normalized_row = {name: cell for name, cell in row.items() if name != "price_quantity"}
    if base_quantity and "unit_price" in row:
        price = _format_decimal("unit_price", _get_amount(row, "unit_price") / base_quantity)
        normalized_row["unit_price"] = replace(row["unit_price"], value=price)
    return normalized_row


def _negate_amounts(row: Row) -> Row:
    """Negate the amounts and quantity of `row`, or a negative unit price instead of the
    quantity.
    """
    signed_column = "unit_price" if _get_amount(row, "unit_price") < 0 else "quantity"
    return {
        name: replace(cell, value=_format_decimal(name, -Decimal(cell.value)))
        if name == signed_column or (is_amount_field(name) and name != "unit_price")
        else cell
        for name, cell in row.items()
    }
