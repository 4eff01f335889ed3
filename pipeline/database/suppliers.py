"""The list of suppliers: display names, document counts, merging and forgetting."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, and_, bindparam, case, func, select

from pipeline.database import jobs as job_store
from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import jobs, supplier_samples, supplier_terms, suppliers
from pipeline.domain.jobs import Job
from pipeline.domain.states import State
from pipeline.domain.suppliers.names import build_search_text
from pipeline.domain.suppliers.terms import TermKind

_MAX_NAME_LENGTH = 100
_SELECT_BY_KEY = PreparedStatement(
    select(suppliers).where(suppliers.c.supplier_key == bindparam("key"))
)


class SupplierRow(NamedTuple):
    key: str
    name: str


class DocumentCounts(NamedTuple):
    published: int = 0
    published_without_review: int = 0
    waiting: int = 0


def get_supplier(connection: Connection, key: str) -> SupplierRow | None:
    """Return the supplier `key`, or the one that it was merged into."""
    row = _SELECT_BY_KEY.fetch_first(connection, {"key": key})
    if row and row.merged_into:
        return get_supplier(connection, row.merged_into)
    return SupplierRow(row.supplier_key, row.name) if row else None


def create_supplier(connection: Connection, key: str, name: str) -> None:
    """Insert the supplier `key`. Raise IntegrityError if a concurrent document has done so."""
    connection.execute(suppliers.insert(), {"supplier_key": key, **_build_name_columns(name)})


def rename_supplier(connection: Connection, key: str, name: str) -> None:
    connection.execute(
        suppliers.update().where(suppliers.c.supplier_key == key), _build_name_columns(name)
    )


def _build_name_columns(name: str) -> dict[str, str]:
    return {"name": name[:_MAX_NAME_LENGTH], "search_text": build_search_text([name])}


def find_suppliers(
    connection: Connection, query: str, offset: int, limit: int
) -> list[SupplierRow]:
    """Return a page of the suppliers whose name contains every word of `query`, by name."""
    statement = (
        select(suppliers.c.supplier_key, suppliers.c.name)
        .where(suppliers.c.merged_into.is_(None))
        .where(*map(suppliers.c.search_text.contains, build_search_text([query]).split()))
        .order_by(suppliers.c.search_text, suppliers.c.supplier_key)
    )
    return [SupplierRow(*row) for row in connection.execute(statement.offset(offset).limit(limit))]


def find_keys_by_prefix(connection: Connection, prefix: str) -> list[str]:
    """Return up to two supplier keys that start with the hexadecimal `prefix`."""
    key = suppliers.c.supplier_key
    return list(connection.scalars(select(key).where(key.between(prefix, f"{prefix}g")).limit(2)))


def count_documents(connection: Connection, keys: Collection[str]) -> dict[str, DocumentCounts]:
    is_published = jobs.c.state == State.PUBLISHED
    conditions = (
        is_published,
        and_(is_published, jobs.c.approval.is_(None)),
        jobs.c.state == State.NEEDS_REVIEW,
    )
    statement = (
        select(jobs.c.supplier_key, *(func.count(case((condition, 1))) for condition in conditions))
        .where(jobs.c.supplier_key.in_(keys), jobs.c.superseded_by.is_(None))
        .group_by(jobs.c.supplier_key)
    )
    return {row[0]: DocumentCounts(*row[1:]) for row in connection.execute(statement)}


def list_recent_jobs(connection: Connection, key: str, limit: int) -> list[Job]:
    statement = (
        select(jobs)
        .where(jobs.c.supplier_key == key, jobs.c.state != State.REPLACED)
        .order_by(jobs.c.serial.desc())
        .limit(limit)
    )
    return [job_store.deserialize_job(row) for row in connection.execute(statement).mappings()]


def merge_suppliers(connection: Connection, source_key: str, target_key: str) -> bool:
    """Move everything of `source_key` to `target_key`. Return False if either is already merged."""
    # Lock both rows in key order, so that opposite concurrent merges cannot form a cycle.
    for key in sorted((source_key, target_key)):
        statement = suppliers.update().where(
            suppliers.c.supplier_key == key, suppliers.c.merged_into.is_(None)
        )
        merged_into = target_key if key == source_key else None
        if not connection.execute(statement, {"merged_into": merged_into}).rowcount:
            return False
    for table in (jobs, supplier_terms, supplier_samples):
        connection.execute(
            table.update().where(table.c.supplier_key == source_key).values(supplier_key=target_key)
        )
    return True


def delete_profile(connection: Connection, key: str, term_kinds: Sequence[TermKind]) -> None:
    """Delete the samples of supplier `key`, and its terms of `term_kinds`."""
    connection.execute(supplier_samples.delete().where(supplier_samples.c.supplier_key == key))
    connection.execute(
        supplier_terms.delete().where(
            supplier_terms.c.supplier_key == key,
            supplier_terms.c.kind.in_([kind.value for kind in term_kinds]),
        )
    )
