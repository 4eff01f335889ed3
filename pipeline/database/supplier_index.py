"""The index from terms to suppliers, and the samples that make up their profiles.

A row counts only while its document is accepted and current, so a revision or a retraction takes
effect without a deletion.
"""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, Table, and_, bindparam, or_, select

from pipeline.database import jobs as job_store
from pipeline.database.bulk_insert import insert_tuples
from pipeline.database.history import ACCEPTED_STATES
from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import (
    jobs,
    pending_supplier_terms,
    supplier_samples,
    supplier_terms,
)
from pipeline.database.uploads import split_into_batches
from pipeline.domain.fields import Json
from pipeline.domain.jobs import Job
from pipeline.domain.states import State
from pipeline.domain.suppliers.identity import KnownSupplier
from pipeline.domain.suppliers.terms import Posting, Term, TermKind

PROFILE_SAMPLE_COUNT = 5


def _is_active_row(table: Table) -> ColumnElement[bool]:
    is_accepted = or_(*(jobs.c.state == state.value for state in ACCEPTED_STATES))
    return or_(table.c.job_id.is_(None), and_(is_accepted, jobs.c.superseded_by.is_(None)))


# Faster than calling the enum for each row.
_KIND_BY_VALUE = {kind.value: kind for kind in TermKind}
_TERMS_WITH_JOBS = supplier_terms.outerjoin(jobs, jobs.c.id == supplier_terms.c.job_id)
_SELECT_POSTINGS = PreparedStatement(
    select(supplier_terms, jobs.c.state, jobs.c.superseded_by, jobs.c.issue_date)
    .select_from(_TERMS_WITH_JOBS)
    .where(supplier_terms.c.term.in_(bindparam("term_ids", expanding=True)))
    .order_by(supplier_terms.c.term, supplier_terms.c.place),
    list_name="term_ids",
)
_ATTRIBUTE_BY_KIND = {
    TermKind.NAME: "names",
    TermKind.VAT_NUMBER: "vat_numbers",
    TermKind.ACCOUNT: "accounts",
    TermKind.SUPPLIER_ID: "supplier_ids",
}
_SELECT_KNOWN_VALUES = PreparedStatement(
    select(supplier_terms.c.supplier_key, supplier_terms.c.kind, supplier_terms.c.value)
    .select_from(_TERMS_WITH_JOBS)
    .where(supplier_terms.c.supplier_key.in_(bindparam("keys", expanding=True)))
    .where(supplier_terms.c.kind.in_([kind.value for kind in _ATTRIBUTE_BY_KIND]))
    .where(_is_active_row(supplier_terms))
    .order_by(jobs.c.serial),
    list_name="keys",
)
_SELECT_SAMPLES = PreparedStatement(
    select(supplier_samples.c.sample)
    .select_from(supplier_samples.outerjoin(jobs, jobs.c.id == supplier_samples.c.job_id))
    .where(supplier_samples.c.supplier_key == bindparam("key"), _is_active_row(supplier_samples))
    .order_by(supplier_samples.c.serial.desc())
    .limit(PROFILE_SAMPLE_COUNT)
)
_SELECT_ANY_SAMPLE = PreparedStatement(select(supplier_samples.c.serial).limit(1))
_DELETE_JOB_ROWS = [
    PreparedStatement(table.delete().where(table.c.job_id == bindparam("id")))
    for table in (supplier_terms, supplier_samples, pending_supplier_terms)
]


def find_postings(connection: Connection, terms: Iterable[Term]) -> list[Posting]:
    """Return the active and inactive postings of `terms`."""
    return [
        Posting(
            Term(row.term, _KIND_BY_VALUE[row.kind], row.value),
            row.place,
            row.supplier_key,
            row.job_id,
            row.job_id is None or (row.state in ACCEPTED_STATES and not row.superseded_by),
            row.issue_date,
        )
        for batch in split_into_batches({term.id for term in terms})
        for row in _SELECT_POSTINGS.fetch_all(connection, {"term_ids": batch})
    ]


def get_known_suppliers(connection: Connection, keys: Sequence[str]) -> dict[str, KnownSupplier]:
    suppliers = {key: KnownSupplier(key) for key in keys}
    for row in _SELECT_KNOWN_VALUES.fetch_all(connection, {"keys": keys}) if keys else ():
        values = getattr(suppliers[row.supplier_key], _ATTRIBUTE_BY_KIND[_KIND_BY_VALUE[row.kind]])
        if row.value not in values:
            values.append(row.value)
    return suppliers


def add_postings(
    connection: Connection, job_id: str, supplier_key: str, ranked_terms: Sequence[tuple[Term, int]]
) -> None:
    """Store `ranked_terms`. Raise IntegrityError if another job has taken one of the ranks."""
    rows = [
        (term.id, rank, term.kind.value, term.value, supplier_key, job_id)
        for term, rank in ranked_terms
    ]
    insert_tuples(connection, supplier_terms, rows)


def delete_job_rows(connection: Connection, job_id: str) -> None:
    for statement in _DELETE_JOB_ROWS:
        statement.execute(connection, {"id": job_id})


def add_sample(connection: Connection, job_id: str, supplier_key: str, sample: Json) -> None:
    row = {"job_id": job_id, "supplier_key": supplier_key, "sample": sample}
    connection.execute(supplier_samples.insert(), row)


def has_samples(connection: Connection) -> bool:
    return _SELECT_ANY_SAMPLE.fetch_first(connection, {}) is not None


def get_samples(connection: Connection, supplier_key: str) -> list[Json]:
    """Return the latest active samples of `supplier_key`, newest first."""
    return [row.sample for row in _SELECT_SAMPLES.fetch_all(connection, {"key": supplier_key})]


def add_pending_terms(connection: Connection, job_id: str, term_ids: Collection[int]) -> None:
    """Store the terms of the waiting document `job_id`, by which an approval finds it."""
    if term_ids:
        rows = [{"term": term_id, "job_id": job_id} for term_id in term_ids]
        connection.execute(pending_supplier_terms.insert(), rows)


def find_waiting_jobs(connection: Connection, term_ids: Collection[int], limit: int) -> list[Job]:
    """Return up to `limit` waiting documents that have one of `term_ids`, oldest first."""
    job_ids = select(pending_supplier_terms.c.job_id).where(
        pending_supplier_terms.c.term.in_(term_ids)
    )
    return job_store.find_jobs(
        connection, jobs.c.id.in_(job_ids), jobs.c.state == State.NEEDS_REVIEW, limit=limit
    )
