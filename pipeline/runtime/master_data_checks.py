"""Comparison of a document with the user's lists of suppliers, companies and purchase orders."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from pipeline.database import master_data
from pipeline.domain.fields import Extraction, Field
from pipeline.domain.findings import Finding
from pipeline.domain.pages import Page
from pipeline.domain.suppliers.checks import report_own_company, report_wrong_buyer
from pipeline.domain.suppliers.evidence import SupplierEvidence, find_name_terms
from pipeline.domain.suppliers.master_data import (
    MasterDataMatches,
    MasterList,
    MasterRecord,
    create_order_term,
    create_supplier_id_term,
    match_company,
    match_suppliers,
)
from pipeline.domain.suppliers.terms import create_name_terms, create_vat_term
from pipeline.domain.validation.typed_values import TypedValues, normalize_identifier

_SETTLED_CONFIDENCE = 0.99


def find_master_data(
    connection: Connection, values: TypedValues, evidence: SupplierEvidence
) -> MasterDataMatches:
    if not (lists := frozenset(master_data.get_files(connection))):
        return MasterDataMatches()
    terms = [
        *evidence.list_terms(max_length_difference=2),
        *create_name_terms(values.get_text("buyer_name")),
        create_vat_term(values.get_text("buyer_vat_number")),
        create_order_term(values.get_text("purchase_order")),
        create_supplier_id_term(values.get_text("supplier_id")),
    ]
    return MasterDataMatches(lists, master_data.find_records(connection, terms))


def match_listed_suppliers(
    values: TypedValues, evidence: SupplierEvidence, matches: MasterDataMatches
) -> list[MasterRecord]:
    """Return the best matches in suppliers.csv. An id that a reviewer entered takes precedence."""
    records = matches.select_records(MasterList.SUPPLIERS)
    if values.get_origin("supplier_id") == "person":
        return [item for item in records if item.supplier_id == values.get_text("supplier_id")]
    return match_suppliers(evidence, records)


def reassign_own_vat_number(values: TypedValues, matches: MasterDataMatches) -> TypedValues | None:
    """Return `values` with an own company's VAT number moved from the supplier to the buyer.

    Return None if no such number was read from the page as the supplier's.
    """
    companies = matches.select_records(MasterList.COMPANIES)
    company = match_company("", values.get_text("supplier_vat_number"), companies)
    is_read = values.get_origin("supplier_vat_number") in ("page", "service")
    if not (company and is_read) or company.has_name(values.get_text("supplier_name")):
        return None
    fields = dict(values.extraction.fields)
    own_number = fields.pop("supplier_vat_number")
    # The two numbers may have been swapped.
    other_number = fields.get("buyer_vat_number")
    if other_number and not company.has_vat_number(other_number.value):
        fields["supplier_vat_number"] = other_number
    fields["buyer_vat_number"] = own_number
    return replace(values, extraction=replace(values.extraction, fields=fields))


def match_buyer(values: TypedValues, matches: MasterDataMatches) -> MasterRecord | None:
    vat_number = normalize_identifier(values.get_text("buyer_vat_number"))
    companies = matches.select_records(MasterList.COMPANIES)
    return match_company(values.get_text("buyer_name"), vat_number, companies)


def check_companies(
    connection: Connection,
    values: TypedValues,
    evidence: SupplierEvidence,
    pages: Sequence[Page],
    matches: MasterDataMatches,
    is_invoice: bool,
) -> Iterator[Finding]:
    if MasterList.COMPANIES not in matches.lists:
        return
    companies = matches.select_records(MasterList.COMPANIES)
    if company := match_company(evidence.name, evidence.vat_number, companies):
        yield report_own_company(company)
    if not is_invoice or match_buyer(values, matches):
        return
    # If no buyer was extracted, one of the companies may still be printed in the header.
    if values.get_text("buyer_name") or not any(
        record.list_name == MasterList.COMPANIES
        for record in master_data.find_records(connection, find_name_terms(pages, False))
    ):
        yield report_wrong_buyer(values)


def apply_matches(
    values: TypedValues, supplier: MasterRecord | None, buyer: MasterRecord | None
) -> Extraction:
    """Return the extraction with `supplier_id`. A matched VAT number settles a doubtful name."""
    fields, findings = dict(values.extraction.fields), values.extraction.findings
    if supplier and values.get_origin("supplier_id") != "person":
        fields["supplier_id"] = Field(
            supplier.supplier_id, "", _SETTLED_CONFIDENCE, origin="derived"
        )
    for party, record in (("supplier", supplier), ("buyer", buyer)):
        name = f"{party}_name"
        is_doubtful = not values.get_text(name) or values.find_low_confidence_field(name)
        vat_number = normalize_identifier(values.get_text(f"{party}_vat_number"))
        if record and is_doubtful and record.has_vat_number(vat_number):
            fields[name] = Field(record.names[0], "", _SETTLED_CONFIDENCE, origin="derived")
            findings = tuple(
                finding
                for finding in findings
                if not (finding.kind == "reading" and finding.field == name)
            )
    return replace(values.extraction, fields=fields, findings=findings)
