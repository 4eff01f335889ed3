"""The checks that depend on the identity of a document's supplier."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from pipeline.database import history, master_data, supplier_index, suppliers
from pipeline.domain.fields import Extraction
from pipeline.domain.findings import Finding
from pipeline.domain.jobs import Job
from pipeline.domain.pages import Page
from pipeline.domain.suppliers import checks, orders
from pipeline.domain.suppliers.accounts import has_account
from pipeline.domain.suppliers.evidence import SupplierEvidence, collect_evidence
from pipeline.domain.suppliers.identity import count_shared_terms, find_contact_owner
from pipeline.domain.suppliers.master_data import (
    MasterDataMatches,
    MasterList,
    create_supplier_id_term,
)
from pipeline.domain.suppliers.sales import create_sale, find_same_sale
from pipeline.domain.suppliers.terms import Posting, Term, TermKind, create_vat_term
from pipeline.domain.validation.business_rules import SupplierHistory
from pipeline.domain.validation.typed_values import TypedValues
from pipeline.runtime import master_data_checks
from pipeline.runtime.supplier_identity import SupplierMatch, identify_supplier


@dataclass(frozen=True)
class SupplierCheck:
    supplier: SupplierMatch
    # The extraction with the values that master data settles.
    extraction: Extraction
    history: SupplierHistory
    # The job id of an accepted document that bills the same sale.
    same_sale_job_id: str | None
    # The terms to store if the document is accepted, and the postings that they had.
    terms: Sequence[Term]
    acceptance_terms: dict[tuple[str, str], Term]
    postings: Sequence[Posting]
    replaced_job_ids: Collection[str]


def check_supplier(
    connection: Connection,
    job: Job,
    values: TypedValues,
    pages: Sequence[Page],
    predecessor_ids: Collection[str],
) -> SupplierCheck:
    is_invoice, replaced_job_ids = job.type == "invoice", {job.id, *predecessor_ids}
    evidence = collect_evidence(pages, values.extraction)
    matches = master_data_checks.find_master_data(connection, values, evidence)
    if corrected_values := master_data_checks.reassign_own_vat_number(values, matches):
        values, evidence = corrected_values, collect_evidence(pages, corrected_values.extraction)
    listed_records = master_data_checks.match_listed_suppliers(values, evidence, matches)
    sale = create_sale(values, evidence) if is_invoice else None
    # Charges are recorded without a list too, so that a list that is added later includes them.
    has_order = is_invoice and values.get_text("purchase_order")
    charge_terms = [orders.create_charge_term(values)] if has_order else []
    acceptance_terms = checks.create_acceptance_terms(values)

    # Postings are read before everything that is derived from them. A document that commits in
    # between then causes a key conflict, and is seen by the retry.
    postings = supplier_index.find_postings(
        connection,
        [
            *evidence.list_terms(max_length_difference=2),
            *(create_supplier_id_term(record.supplier_id) for record in listed_records),
            *(sale.list_terms() + sale.list_query_terms() if sale else ()),
            *charge_terms,
            *acceptance_terms.values(),
        ],
    )
    supplier = identify_supplier(connection, evidence, matches, listed_records, postings)
    is_unmatched = not listed_records and values.get_origin("supplier_id") != "person"
    if is_unmatched and supplier.known.supplier_ids and MasterList.SUPPLIERS in matches.lists:
        # An earlier document has linked this supplier to an entry of the list.
        id_term = create_supplier_id_term(supplier.known.supplier_ids[-1])
        supplier = replace(supplier, listed_records=master_data.find_records(connection, [id_term]))
        postings += supplier_index.find_postings(connection, [id_term])
    extraction = master_data_checks.apply_matches(
        values, supplier.listed, master_data_checks.match_buyer(values, matches)
    )
    terms = replace(evidence, name=extraction.get_value("supplier_name") or "").list_terms()
    if extraction.get_value("supplier_name") != values.extraction.get_value("supplier_name"):
        postings += supplier_index.find_postings(connection, terms)
    terms += charge_terms + (sale.list_terms() if sale else [])
    terms += [create_supplier_id_term(supplier.listed.supplier_id)] if supplier.listed else []

    other_postings = [
        posting
        for posting in postings
        if posting.is_active and posting.job_id not in replaced_job_ids
    ]
    recent_totals = history.get_recent_totals(connection, job, supplier.known.key)
    is_new_supplier = supplier.stored_name is None
    if is_new_supplier and recent_totals and suppliers.get_supplier(connection, supplier.known.key):
        # Its first document committed after the lookup, so `supplier` lacks that one's accounts.
        return check_supplier(connection, job, values, pages, predecessor_ids)
    has_history = bool(recent_totals or supplier.known.names)
    findings = [
        *_check_account_owners(connection, evidence, supplier, matches, other_postings),
        *_check_vat_number_owner(connection, evidence, supplier, other_postings),
        *_check_new_accounts(evidence, supplier, has_history and is_invoice),
        *(_check_name(evidence, supplier, matches, other_postings) if is_invoice else ()),
        *master_data_checks.check_companies(
            connection, values, evidence, pages, matches, is_invoice
        ),
    ]
    if is_invoice and not (has_history or findings):
        findings += _check_contact_owner(connection, evidence, supplier, other_postings)
    if MasterList.SUPPLIERS in matches.lists:
        findings += checks.check_listed_supplier(evidence, supplier.listed_records, is_invoice)
    if charge_terms and MasterList.PURCHASE_ORDERS in matches.lists:
        supplier_id = supplier.listed.supplier_id if supplier.listed else None
        records = matches.select_records(MasterList.PURCHASE_ORDERS)
        order = orders.match_order(values.get_text("purchase_order"), supplier_id, records)
        findings += orders.check_order(values, order, supplier_id, other_postings)

    own_term_ids = {
        posting.term.id
        for posting in postings
        if posting.is_active and posting.supplier_key == supplier.known.key
    }
    currency, known_accounts = values.get_text("currency"), _get_known_accounts(supplier)
    supplier_history = SupplierHistory(
        document_count=len(recent_totals),
        totals=tuple(total for code, total in recent_totals if code == currency and total),
        findings=tuple(findings),
        accepted_findings=frozenset(
            finding for finding, term in acceptance_terms.items() if term.id in own_term_ids
        ),
        accounts=evidence.accounts,
        has_verified_accounts=all(has_account(known_accounts, item) for item in evidence.accounts),
        has_registration_number=any(term.kind == TermKind.REGISTRATION for term in terms),
    )
    return SupplierCheck(
        supplier,
        extraction,
        supplier_history,
        find_same_sale(sale, supplier.known.key, other_postings) if sale else None,
        terms,
        acceptance_terms,
        postings,
        replaced_job_ids,
    )


def _get_known_accounts(supplier: SupplierMatch) -> list[str]:
    """Return the listed accounts of `supplier`, or if it has none, those of its history."""
    return (supplier.listed and supplier.listed.accounts) or supplier.known.accounts


def _check_new_accounts(
    evidence: SupplierEvidence, supplier: SupplierMatch, is_first_account_new: bool
) -> Iterator[Finding]:
    if (known_accounts := _get_known_accounts(supplier)) or is_first_account_new:
        is_listed = bool(supplier.listed and supplier.listed.accounts)
        yield from checks.check_accounts(evidence.accounts, known_accounts, is_listed)


def _check_account_owners(
    connection: Connection,
    evidence: SupplierEvidence,
    supplier: SupplierMatch,
    matches: MasterDataMatches,
    postings: Sequence[Posting],
) -> Iterator[Finding]:
    """Yield a finding for each account that is new to `supplier` and known for another."""
    known_accounts = _get_known_accounts(supplier)
    accounts = [item for item in evidence.accounts if not has_account(known_accounts, item)]
    if not accounts:
        return
    owners = [
        (account, record.names[0])
        for record in matches.select_records(MasterList.SUPPLIERS)
        if record not in supplier.listed_records
        for account in record.accounts
    ]
    owners += [
        (posting.term.value, row.name)
        for posting in postings
        if posting.term.kind == TermKind.ACCOUNT and posting.supplier_key != supplier.known.key
        if (row := suppliers.get_supplier(connection, posting.supplier_key))
    ]
    yield from checks.check_account_owners(accounts, owners)


def _check_vat_number_owner(
    connection: Connection,
    evidence: SupplierEvidence,
    supplier: SupplierMatch,
    postings: Sequence[Posting],
) -> Iterator[Finding]:
    term_id = create_vat_term(evidence.vat_number).id
    owner_keys = {posting.supplier_key for posting in postings if posting.term.id == term_id}
    is_listed = supplier.listed and supplier.listed.has_vat_number(evidence.vat_number)
    is_foreign = owner_keys and supplier.known.key not in owner_keys and not is_listed
    if is_foreign and (owner := suppliers.get_supplier(connection, min(owner_keys))):
        yield checks.report_vat_number_owner(evidence.vat_number, owner.name)


def _check_contact_owner(
    connection: Connection,
    evidence: SupplierEvidence,
    supplier: SupplierMatch,
    postings: Sequence[Posting],
) -> Iterator[Finding]:
    """Yield a finding if an unlisted new `supplier` with an account has another one's contacts."""
    if not evidence.accounts or supplier.listed:
        return
    owner_key = find_contact_owner(count_shared_terms(evidence.contact_terms, postings))
    if owner_key and (owner := suppliers.get_supplier(connection, owner_key)):
        yield checks.report_contact_owner(owner.name)


def _check_name(
    evidence: SupplierEvidence,
    supplier: SupplierMatch,
    matches: MasterDataMatches,
    postings: Sequence[Posting],
) -> Iterator[Finding]:
    own_names = [name for record in supplier.listed_records for name in record.names]
    other_names = [
        *(name for record in matches.select_records(MasterList.SUPPLIERS) for name in record.names),
        *(item.term.value for item in postings if item.term.kind == TermKind.NAME_FRAGMENT),
    ]
    return checks.check_similar_names(evidence, own_names + supplier.known.names, other_names)
