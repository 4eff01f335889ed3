"""Loading of what is known about a document's supplier, and learning from accepted documents."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial

from sqlalchemy import Connection

from pipeline.database import jobs, master_data, supplier_index, suppliers, uploads
from pipeline.database.transaction import Transaction
from pipeline.domain.fields import Extraction, Json
from pipeline.domain.findings import Finding
from pipeline.domain.jobs import Job
from pipeline.domain.pages import Page
from pipeline.domain.states import State
from pipeline.domain.suppliers import retrieval
from pipeline.domain.suppliers.checks import SUPPLIER_FINDING_CODES
from pipeline.domain.suppliers.knowledge import ProfileSample
from pipeline.domain.suppliers.master_data import MasterDataMatches
from pipeline.domain.suppliers.postings import rank_new_terms
from pipeline.domain.suppliers.terms import Term, TermKind, convert_digest_to_id
from pipeline.engines import sandbox_api
from pipeline.runtime.document_files import get_routed_location
from pipeline.runtime.services import Services
from pipeline.runtime.supplier_checks import SupplierCheck
from shared.errors import ConflictError

_MAX_RECHECKED_JOB_COUNT = 200
# The kinds of term by which an approval finds its supplier's waiting documents.
_LINKING_KINDS = frozenset(
    (
        *(TermKind.NAME_FRAGMENT, TermKind.REGISTRATION, TermKind.ACCOUNT),
        *(TermKind.DOMAIN, TermKind.PHONE, TermKind.ADDRESS),
    )
)


def load_knowledge(services: Services, pages: Sequence[Page]) -> Json | None:
    """Return the serialized `SupplierKnowledge` for `pages`, or None if nothing is stored."""
    with services.database.open_connection() as connection:
        lists = frozenset(master_data.get_files(connection))
        has_samples = supplier_index.has_samples(connection)
        if not (lists or has_samples):
            return None
        terms = retrieval.create_query_terms(pages)
        profiles = find_profiles(connection, pages, terms) if has_samples else []
        records = master_data.find_records(connection, terms) if lists else []
    knowledge = retrieval.build_knowledge(terms, profiles, MasterDataMatches(lists, records))
    return asdict(knowledge)


def find_profiles(
    connection: Connection, pages: Sequence[Page], terms: Sequence[Term]
) -> list[retrieval.ProfileMatch]:
    postings = supplier_index.find_postings(connection, terms)
    return retrieval.match_profiles(pages, terms, postings, partial(load_samples, connection))


def load_samples(connection: Connection, supplier_key: str) -> list[ProfileSample]:
    import msgspec

    return msgspec.convert(
        supplier_index.get_samples(connection, supplier_key), list[ProfileSample]
    )


def learn_sample(
    services: Services, job: Job, machine_extraction: Extraction, extraction: Extraction
) -> Json:
    """Return the profile sample for the approval of `job` with the values in `extraction`."""
    with services.database.open_connection() as connection:
        page_numbers = range(job.pages.start, job.pages.stop + 1)
        serialized_pages = uploads.get_serialized_pages(connection, job.upload_id, page_numbers)
    return services.sandbox.call_function(
        sandbox_api.learn_profile_sample,
        serialized_pages[: job.page_count],
        job.type or "",
        {name: cell.value for name, cell in extraction.fields.items()},
        sorted(machine_extraction.fields.keys() - extraction.fields.keys()),
        serialized_pages[job.page_count :],
    )


def record_supplier(
    transaction: Transaction,
    job: Job,
    check: SupplierCheck,
    findings: Sequence[Finding],
    sample: Json | None,
) -> None:
    """Index the validated `job`. `sample` is set if a reviewer has approved it.

    `findings` are those from before the approval. Raise IntegrityError if a concurrent document
    has changed the supplier's history.
    """
    connection, key = transaction.connection, check.supplier.known.key
    supplier_index.delete_job_rows(connection, job.id)
    if job.state == State.NEEDS_REVIEW:
        supplier_index.add_pending_terms(connection, job.id, _select_linking_term_ids(check))
    if job.state != State.APPROVED or not key:
        return
    name = check.extraction.get_value("supplier_name") or ""
    if check.supplier.stored_name is None:
        suppliers.create_supplier(connection, key, name)
    elif sample and name and name != check.supplier.stored_name:
        suppliers.rename_supplier(connection, key, name)
    accepted_findings = check.history.accepted_findings | {
        (finding.code, finding.field) for finding in findings if sample
    }
    terms = [
        *check.terms,
        *(term for finding, term in check.acceptance_terms.items() if finding in accepted_findings),
    ]
    supplier_index.add_postings(
        connection, job.id, key, rank_new_terms(terms, key, check.postings, check.replaced_job_ids)
    )
    if sample:
        sample_count = len(supplier_index.get_samples(connection, key))
        supplier_index.add_sample(connection, job.id, key, sample)
        if sample_count < supplier_index.PROFILE_SAMPLE_COUNT or _has_new_facts(check, findings):
            _recheck_waiting_documents(transaction, check)


def recheck_document(
    transaction: Transaction, job: Job, should_extract: bool, codes: Collection[str], note: str
) -> None:
    """Extract the waiting `job` again, or else validate it again if it has one of `codes`.

    A document that a reviewer has edited keeps its values.
    """
    if job.resume_at or job.superseded_by or not get_routed_location(job):
        return
    if should_extract and not job.needs_approval:
        state = State.ROUTED
    elif any(finding.code in codes for finding in job.findings):
        state = State.FIELDS_EXTRACTED
    else:
        return
    with suppress(ConflictError):
        jobs.transition_job(transaction, job, state, note=note)


def _has_new_facts(check: SupplierCheck, findings: Sequence[Finding]) -> bool:
    """Return whether an approval can change the result of another document with a full profile."""
    return any(cell.origin == "person" for cell in check.extraction.fields.values()) or any(
        finding.code in SUPPLIER_FINDING_CODES for finding in findings
    )


def _recheck_waiting_documents(transaction: Transaction, check: SupplierCheck) -> None:
    for job in supplier_index.find_waiting_jobs(
        transaction.connection, _select_linking_term_ids(check), _MAX_RECHECKED_JOB_COUNT
    ):
        recheck_document(
            transaction,
            job,
            any(finding.kind == "reading" for finding in job.findings),
            SUPPLIER_FINDING_CODES,
            "Checked again after an approval for its supplier",
        )


def _select_linking_term_ids(check: SupplierCheck) -> set[int]:
    key = check.supplier.known.key
    foreign_term_ids = {item.term.id for item in check.postings if item.supplier_key != key}
    term_ids = {term.id for term in check.terms if term.kind in _LINKING_KINDS} - foreign_term_ids
    return term_ids | {convert_digest_to_id(key)} if key else term_ids
