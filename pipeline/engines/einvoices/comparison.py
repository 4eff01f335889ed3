"""Compare an e-invoice's XML with its PDF pages, which are what a reviewer approves.

Page extraction can be wrong, so a different value alone produces no finding. In general, the XML
value must also be absent from the page text.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from string import ascii_letters

from pipeline.domain.fields import Extraction, Field, Row
from pipeline.domain.findings import Finding
from pipeline.domain.pages import Page
from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.domain.validation.check_digits import is_invalid_iban
from pipeline.domain.validation.key_fields import get_field_label
from pipeline.domain.validation.typed_values import (
    TypedValues,
    is_amount_field,
    normalize_identifier,
    parse_cell_amount,
)
from pipeline.engines.einvoices.field_mapper import get_payee_ibans
from pipeline.engines.einvoices.page_search import PageTextIndex
from pipeline.engines.einvoices.xml_parser import InvoiceTree
from pipeline.engines.invoices.extract import extract_invoice

_COMMERCIAL_INVOICE = "380"
_UNPRINTED_FIELDS = ("credit_note", "paid", "type_code")


@dataclass(frozen=True)
class _ComparisonContext:
    tree: InvoiceTree
    xml_values: TypedValues
    # The searchable page text, and the values extracted from the pages without the XML.
    page_index: PageTextIndex
    page_values: TypedValues
    # The XML fields that were located on the pages.
    located_fields: Row


def compare_with_pages(
    tree: InvoiceTree, xml_extraction: Extraction, pages: Sequence[Page], may_be_annex: bool = False
) -> Extraction:
    """Return `xml_extraction` with locations on `pages` and a finding for each mismatch.

    With `may_be_annex`, pages that do not look like an invoice are not compared.
    """
    page_index, page_values = PageTextIndex(pages), TypedValues(extract_invoice(pages, "invoice"))
    fields = dict(xml_extraction.fields)
    if printed_accounts := [
        account for account in get_payee_ibans(tree) if page_index.locate_field("iban", account)
    ]:
        fields["iban"] = printed_accounts[0]
    located_fields = {
        name: located_field
        for name in fields
        if (located_field := _locate_field(name, fields[name], page_index, page_values))
    }
    context = _ComparisonContext(
        tree, TypedValues(Extraction(fields)), page_index, page_values, located_fields
    )

    if may_be_annex and not _is_invoice_rendition(context):
        note = Finding("print-unchecked", "note", "The embedded PDF is an annex, not the invoice.")
        return replace(xml_extraction, findings=(*xml_extraction.findings, note))

    # Absence is inconclusive for OCR text and for a cover sheet without amounts.
    has_exact_text = page_index.has_amounts and all(page.engine == "text" for page in pages)
    findings = []
    for name, xml_field in fields.items():
        if _is_contradicted(name, context):
            findings.append(
                _build_mismatch_finding(name, xml_field, f"says {page_values.get_text(name)}")
            )
        elif has_exact_text and _is_required_value_missing(name, context):
            findings.append(_build_mismatch_finding(name, xml_field, "does not show it"))
    if not (findings or has_exact_text or "total_amount" in located_fields):
        message = "The printed pages could not be checked against the XML."
        findings.append(Finding("print-unchecked", "note", message))
    # A stamp such as "cancelled" or "paid" is added to the pages, never to the XML.
    xml_codes = {finding.code for finding in xml_extraction.findings}
    findings += [
        finding
        for finding in page_values.extraction.findings
        if finding.kind == "business" and finding.code not in xml_codes
    ]
    if (paid := page_values.extraction.fields.get("paid")) and paid.origin != "derived":
        fields.setdefault("paid", paid)
    tables = {
        name: _locate_rows(rows, page_values.extraction.tables.get(name, []))
        for name, rows in xml_extraction.tables.items()
    }
    return Extraction(fields | located_fields, tables, (*xml_extraction.findings, *findings))


def _is_invoice_rendition(context: _ComparisonContext) -> bool:
    """Return whether the pages show the XML's total, or an invoice with a total of its own."""
    page_values, located_fields = context.page_values, context.located_fields
    has_number = "invoice_number" in located_fields or page_values.get_text("invoice_number")
    return "total_amount" in located_fields or bool(
        has_number and page_values.get_text("total_amount")
    )


def _build_mismatch_finding(name: str, xml_field: Field, page_description: str) -> Finding:
    message = (
        f"The XML gives the {get_field_label(name)} as {xml_field.value}, but the printed page "
        f"{page_description}."
    )
    return Finding("print-differs", "business", message, name)


def _is_contradicted(name: str, context: _ComparisonContext) -> bool:
    """Return whether the pages have a different, high-confidence value for the field `name`."""
    xml_values, page_values = context.xml_values, context.page_values
    # An IBAN's check digits validate it regardless of OCR confidence.
    if not page_values.get_text(name) or (
        page_values.find_low_confidence_field(name) and name != "iban"
    ):
        return False
    if name == "credit_note":
        # In some languages other types, such as self-billing, are also titled "credit note".
        is_commercial_invoice = xml_values.get_text("type_code") == _COMMERCIAL_INVOICE
        return (
            is_commercial_invoice and page_values.is_credit_note and not xml_values.is_credit_note
        )
    if page_values.get_origin(name) == "derived":
        return False
    if name == "total_amount":
        # An incorrect XML total can coincide with another amount on the page.
        return _is_amount_absent_from_xml(name, context) and (
            name not in context.located_fields or _is_total_reconciled(page_values)
        )
    if name in context.located_fields:
        return False
    match name:
        case "invoice_number" | "issue_date" | "due_date":
            return True
        case "amount_due":
            return _is_amount_absent_from_xml(name, context) and xml_values.get_amount(name) != 0
        case "net_amount" | "tax_amount":
            # A subtotal or one rate's tax is no mismatch; a different net/tax split is.
            return _is_total_reconciled(page_values)
        case "currency":
            # Symbols such as "$" and "kr" are ambiguous.
            text = page_values.extraction.fields[name].text
            return page_values.get_text(name) in text.upper() or "€" in text or "£" in text
        case "iban":
            debited_accounts = map(normalize_identifier, context.tree.get_context_values("debited"))
            return (
                not is_invalid_iban(page_values.get_text(name))
                and page_values.get_text(name) not in debited_accounts
            )
        case "supplier_vat_number":
            number = normalize_identifier(page_values.get_text(name))
            if number[:2] != xml_values.get_text(name)[:2] or number == xml_values.get_text(
                "buyer_vat_number"
            ):
                return False
            # Suffixes such as "MWST" and "MVA" are optional.
            return not context.page_index.has_text(xml_values.get_text(name).strip(ascii_letters))
        case "supplier_name":
            # The page may show a brand name, with the legal name only in an image.
            located_identifiers = {"supplier_vat_number", "iban"} & context.located_fields.keys()
            return not located_identifiers and not context.page_index.has_text(
                xml_values.get_text(name).split()[0]
            )
    return False


def _is_total_reconciled(page_values: TypedValues) -> bool:
    """Return whether the printed net and tax amounts in `page_values` sum to the total."""
    net, tax, total = map(page_values.get_amount, ("net_amount", "tax_amount", "total_amount"))
    is_printed = "derived" not in map(page_values.get_origin, ("net_amount", "tax_amount"))
    return is_printed and net is not None and tax is not None and net + tax == total


def _is_amount_absent_from_xml(name: str, context: _ComparisonContext) -> bool:
    """Return whether the page's amount for `name` matches no amount field in the XML."""
    xml_fields = context.xml_values.extraction.fields
    page_field = context.page_values.extraction.fields[name]
    return not any(
        _is_same_value(xml_field, page_field)
        for field_name, xml_field in xml_fields.items()
        if is_amount_field(field_name)
    )


def _is_required_value_missing(name: str, context: _ComparisonContext) -> bool:
    """Return whether `name` is the total or the invoice number and is absent from the pages."""
    xml_values, located_fields = context.xml_values, context.located_fields
    if name in located_fields:
        return False
    if name == "total_amount":
        adjustment_fields = ("prepaid_amount", "rounding_amount", "withholding_amount")
        return not (
            "amount_due" in located_fields and any(map(xml_values.get_amount, adjustment_fields))
        )
    # The page may omit a prefix such as "INV".
    digits = xml_values.get_text(name).lstrip(ascii_letters)
    return name == "invoice_number" and not context.page_index.has_text(digits)


def _locate_field(
    name: str, xml_field: Field, page_index: PageTextIndex, page_values: TypedValues
) -> Field | None:
    page_field = page_values.extraction.fields.get(name)
    if page_field and page_field.box and _is_same_value(xml_field, page_field):
        return _copy_location(xml_field, page_field)
    return page_index.locate_field(name, xml_field) if name not in _UNPRINTED_FIELDS else None


def _locate_rows(rows: list[Row], page_rows: list[Row]) -> list[Row]:
    """Copy cell locations to each of `rows` from the next of `page_rows` with the same amount."""
    unmatched_rows_by_amount: dict[Decimal, list[Row]] = {}
    for page_row in reversed(page_rows):
        unmatched_rows_by_amount.setdefault(_get_row_magnitude(page_row), []).append(page_row)
    located_rows = []
    for row in rows:
        matching_rows = unmatched_rows_by_amount.get(_get_row_magnitude(row))
        matching_row = matching_rows.pop() if matching_rows else {}
        matching_columns = [
            name
            for name in row
            if name in matching_row and _is_same_value(row[name], matching_row[name])
        ]
        located_rows.append(
            row
            | {
                name: _copy_location(row[name], matching_row[name])
                for name in matching_columns
                if matching_row[name].box
            }
        )
    return located_rows


def _get_row_magnitude(row: Row) -> Decimal:
    return abs(parse_cell_amount(row.get("amount") or row.get("tax_amount")) or Decimal(0))


def _is_same_value(xml_field: Field, page_field: Field) -> bool:
    xml_amount, page_amount = parse_cell_amount(xml_field), parse_cell_amount(page_field)
    if xml_amount is not None and page_amount is not None:
        return abs(xml_amount) == abs(page_amount)
    return split_folded_words(xml_field.value) == split_folded_words(page_field.value)


def _copy_location(xml_field: Field, page_field: Field) -> Field:
    return replace(xml_field, text=page_field.text, page=page_field.page, box=page_field.box)
