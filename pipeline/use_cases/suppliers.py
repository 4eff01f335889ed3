"""Listing, describing, merging and forgetting suppliers."""

import re

from sqlalchemy import Connection

from pipeline.database import master_data, supplier_index, suppliers
from pipeline.database.suppliers import DocumentCounts, SupplierRow
from pipeline.domain.fields import Json
from pipeline.domain.identifiers import ID_LENGTH
from pipeline.domain.suppliers.identity import KnownSupplier
from pipeline.domain.suppliers.names import normalize_name
from pipeline.domain.suppliers.terms import TermKind
from pipeline.runtime.supplier_profiles import load_samples
from shared.errors import NotFoundError, RefusedError
from shared.logs import log_event
from shared.sql_connection import Database

_RECENT_DOCUMENT_COUNT, _SUGGESTION_COUNT = 50, 10
# Names and VAT numbers remain, so that the supplier's next invoice is not taken for a new
# supplier's, whose account would be accepted unchecked.
_FORGOTTEN_KINDS = (
    *(TermKind.ACCOUNT, TermKind.ACCEPTED_FINDING, TermKind.SUPPLIER_ID, TermKind.REGISTRATION),
    *(TermKind.DOMAIN, TermKind.PHONE, TermKind.ADDRESS, TermKind.LETTERHEAD),
)


def list_suppliers(connection: Connection, query: str, offset: int, limit: int) -> list[Json]:
    rows = suppliers.find_suppliers(connection, query, offset, limit)
    return _summarize_suppliers(connection, rows)


def describe_supplier(connection: Connection, id_prefix: str) -> Json:
    """Return the summary of a supplier with its profile and its recent documents."""
    row = _find_supplier(connection, id_prefix)
    samples = load_samples(connection, row.key)
    recent_jobs = suppliers.list_recent_jobs(connection, row.key, _RECENT_DOCUMENT_COUNT)
    return _summarize_suppliers(connection, [row])[0] | {
        "profile": {
            "approval_count": len(samples),
            "fields": sorted({name for sample in samples for name in sample.fields}),
        },
        "documents": [
            {
                "id": job.id,
                "title": job.title,
                "state": job.state.value,
                "superseded_by": job.superseded_by,
                "issue_date": job.issue_date and job.issue_date.isoformat(),
                "amount": job.amount,
                "currency": job.currency,
                "grade": job.grade,
                "approved_by": job.approval["by"] if job.approval else None,
            }
            for job in recent_jobs
        ],
    }


def suggest_suppliers(connection: Connection, query: str) -> list[Json]:
    """Return listed suppliers, then others from history, whose names contain `query`."""
    suggestions: list[Json] = [
        {"name": record.names[0], "supplier_id": record.supplier_id}
        for record in master_data.search_suppliers(connection, query, _SUGGESTION_COUNT)
    ]
    listed_names = {normalize_name(suggestion["name"]) for suggestion in suggestions}
    suggestions += [
        {"name": row.name, "supplier_id": None}
        for row in suppliers.find_suppliers(connection, query, 0, _SUGGESTION_COUNT)
        if normalize_name(row.name) not in listed_names
    ]
    return suggestions[:_SUGGESTION_COUNT]


def merge_suppliers(database: Database, source_id: str, target_id: str, actor: str) -> Json:
    """Give the documents, accounts and profile of `source_id` to `target_id`, and describe it."""
    with database.begin_transaction() as connection:
        source, target = (_find_supplier(connection, prefix) for prefix in (source_id, target_id))
        if source.key == target.key:
            raise RefusedError(f"“{source.name}” cannot be merged with itself.")
        if not suppliers.merge_suppliers(connection, source.key, target.key):
            raise RefusedError("One of the suppliers has just been merged. Look at them again.")
        description = describe_supplier(connection, target.key)
    database.flush_to_disk()
    log_event("suppliers-merged", supplier=source.key, target=target.key, actor=actor)
    return description


def forget_supplier(database: Database, supplier_id: str, actor: str) -> Json:
    """Delete the profile, accounts and accepted findings of `supplier_id`, and describe it."""
    with database.begin_transaction() as connection:
        row = _find_supplier(connection, supplier_id)
        suppliers.delete_profile(connection, row.key, _FORGOTTEN_KINDS)
        description = describe_supplier(connection, row.key)
    database.flush_to_disk()
    log_event("supplier-forgotten", supplier=row.key, actor=actor)
    return description


def _find_supplier(connection: Connection, id_prefix: str) -> SupplierRow:
    prefix = id_prefix.strip().lower()
    is_valid = re.fullmatch("[0-9a-f]{4,64}", prefix)
    keys = suppliers.find_keys_by_prefix(connection, prefix) if is_valid else []
    if len(keys) > 1:
        raise RefusedError(f"Several suppliers have an id that starts with {prefix}.")
    if not (keys and (row := suppliers.get_supplier(connection, keys[0]))):
        raise NotFoundError(f"No supplier has an id that starts with {id_prefix[:64]!r}.")
    return row


def _summarize_suppliers(connection: Connection, rows: list[SupplierRow]) -> list[Json]:
    keys = [row.key for row in rows]
    known_suppliers = supplier_index.get_known_suppliers(connection, keys)
    counts = suppliers.count_documents(connection, keys)
    return [
        _build_summary(row, known_suppliers[row.key], counts.get(row.key, DocumentCounts()))
        for row in rows
    ]


def _build_summary(row: SupplierRow, known: KnownSupplier, counts: DocumentCounts) -> Json:
    share = counts.published_without_review / counts.published if counts.published else None
    return {
        "id": row.key[:ID_LENGTH],
        "name": row.name,
        "names": known.names,
        "supplier_ids": known.supplier_ids,
        "vat_numbers": known.vat_numbers,
        "accounts": known.accounts,
        **counts._asdict(),
        "share_without_review": None if share is None else round(share, 3),
    }
