"""Add suppliers and master data, index the accepted invoices, and convert hints to profiles."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

from pipeline.database.column_types import JsonText, Serial

revision = "0005"
down_revision = "0004"

_BATCH_SIZE = 500
_JOBS = sa.table(
    "jobs", *map(sa.column, ("serial", "id", "type", "state", "supplier_key", "superseded_by"))
)
_RESULTS = sa.table("results", sa.column("job_id"), sa.column("corrected", JsonText()))
_HINTS = sa.table("hints", sa.column("hint_key"), sa.column("hint", JsonText()))


def upgrade() -> None:
    suppliers = _create_table(
        "suppliers",
        ["supplier_key"],
        _define_column("supplier_key", sa.String(64)),
        _define_column("name", sa.Unicode(200)),
        _define_column("search_text", sa.Unicode(200), index=True),
        sa.Column("merged_into", sa.String(64)),
    )
    terms = _create_table(
        "supplier_terms",
        ["term", "place"],
        _define_column("term", sa.BigInteger()),
        _define_column("place", sa.Integer()),
        _define_column("kind", sa.String(40)),
        _define_column("value", sa.Unicode(200)),
        _define_column("supplier_key", sa.String(64)),
        _define_job_id_column("supplier_terms", nullable=True),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "ix_supplier_terms_supplier_key_kind", "supplier_terms", ["supplier_key", "kind"]
    )
    samples = _create_table(
        "supplier_samples",
        ["serial"],
        sa.Column("serial", Serial, nullable=False),
        _define_column("supplier_key", sa.String(64), index=True),
        _define_job_id_column("supplier_samples", nullable=True),
        _define_column("sample", JsonText()),
    )
    _create_table(
        "pending_supplier_terms",
        ["term", "job_id"],
        _define_column("term", sa.BigInteger()),
        _define_job_id_column("pending_supplier_terms", nullable=False),
        sqlite_with_rowid=False,
    )
    _create_master_data_tables()
    if not op.get_context().as_sql:
        _convert_history(suppliers, terms, samples)
    op.drop_table("hints")
    op.drop_column("results", "hint_key")


def _create_master_data_tables() -> None:
    _create_table(
        "master_files",
        ["name"],
        _define_column("name", sa.String(40)),
        sa.Column("etag", sa.Unicode(200)),
        sa.Column("sha256", sa.String(64)),
        sa.Column("record_count", sa.Integer()),
    )
    _create_table(
        "master_records",
        ["id"],
        _define_column("id", sa.BigInteger()),
        _define_column("list_name", sa.String(40)),
        _define_column("search_text", sa.Unicode(200)),
        _define_column("content", JsonText()),
    )
    _create_table(
        "master_terms",
        ["term", "record_id"],
        _define_column("term", sa.BigInteger()),
        _define_column("record_id", sa.BigInteger(), index=True),
        sqlite_with_rowid=False,
    )


def _create_table(name: str, key: list[str], *columns: sa.Column[Any], **options: Any) -> sa.Table:
    primary_key = sa.PrimaryKeyConstraint(*key, name=f"pk_{name}")
    return op.create_table(name, *columns, primary_key, mysql_charset="utf8mb4", **options)


def _define_column(name: str, column_type: Any, index: bool = False) -> sa.Column[Any]:
    return sa.Column(name, column_type, nullable=False, autoincrement=False, index=index)


def _define_job_id_column(table_name: str, nullable: bool) -> sa.Column[str]:
    foreign_key = sa.ForeignKey("jobs.id", name=f"fk_{table_name}_job_id")
    return sa.Column("job_id", sa.String(24), foreign_key, nullable=nullable, index=True)


def _convert_history(suppliers: sa.Table, terms: sa.Table, samples: sa.Table) -> None:
    # Term ids must equal those that validation computes, so the domain code computes them.
    from pipeline.domain.suppliers.names import build_search_text
    from pipeline.domain.suppliers.postings import rank_new_terms
    from pipeline.domain.suppliers.terms import Posting

    name_by_key: dict[str, str] = {}
    postings: dict[int, list[Posting]] = defaultdict(list)
    for key, job_id, name, new_terms in (*_convert_hints(samples), *_iterate_accepted_jobs()):
        name_by_key[key] = name or name_by_key.get(key, "")
        last_postings = [item for term in new_terms for item in postings[term.id][-20:]]
        for term, rank in rank_new_terms(new_terms, key, last_postings, ()):
            postings[term.id].append(Posting(term, rank, key, job_id, True, None))
    op.bulk_insert(
        suppliers,
        [
            {"supplier_key": key, "name": name[:100], "search_text": build_search_text([name])}
            for key, name in name_by_key.items()
        ],
    )
    op.bulk_insert(
        terms,
        [
            {"term": item.term.id, "kind": item.term.kind.value, "value": item.term.value}
            | {"place": item.rank, "supplier_key": item.supplier_key, "job_id": item.job_id}
            for term_postings in postings.values()
            for item in term_postings
        ],
    )


def _convert_hints(samples: sa.Table) -> Iterator[tuple[str, None, str, list[Any]]]:
    """Store each hint as a sample, and yield its (supplier key, None, name, terms)."""
    from pipeline.domain.suppliers.names import hash_key_parts, normalize_name
    from pipeline.domain.suppliers.terms import create_name_terms

    for hint_key, hint in op.get_bind().execute(sa.select(_HINTS)).all():
        name = hint.get("supplier_name") or ""
        # A hint's key is that of the name as read, which the reviewer may have corrected.
        key = hash_key_parts(normalize_name(name)) if normalize_name(name) else hint_key
        fields = {field: {"labels": labels} for field, labels in hint.pop("labels", {}).items()}
        op.bulk_insert(samples, [{"supplier_key": key, "sample": hint | {"fields": fields}}])
        if name:
            yield key, None, name, create_name_terms(name)


def _iterate_accepted_jobs() -> Iterator[tuple[str, str, str, list[Any]]]:
    """Yield the (supplier key, job id, supplier name, terms) of each accepted document."""
    from pipeline.domain.fields import deserialize_extraction
    from pipeline.domain.suppliers.evidence import collect_evidence
    from pipeline.domain.suppliers.orders import create_charge_term
    from pipeline.domain.suppliers.sales import create_sale
    from pipeline.domain.validation.typed_values import TypedValues

    query = (
        sa.select(_JOBS, _RESULTS.c.corrected)
        .join_from(_JOBS, _RESULTS, _JOBS.c.id == _RESULTS.c.job_id)
        .where(_JOBS.c.supplier_key.is_not(None), _JOBS.c.superseded_by.is_(None))
        .where(_JOBS.c.state.in_(["APPROVED", "PUBLISHED"]))
        .order_by(_JOBS.c.serial)
        .limit(_BATCH_SIZE)
    )
    last_serial = 0
    while rows := op.get_bind().execute(query.where(_JOBS.c.serial > last_serial)).all():
        last_serial = rows[-1].serial
        for row in rows:
            values = TypedValues(deserialize_extraction(row.corrected))
            # Pages are left out: an account that was never checked must not become known.
            evidence = collect_evidence((), values.extraction)
            terms = evidence.list_terms()
            if row.type == "invoice" and (sale := create_sale(values, evidence)):
                terms += sale.list_terms()
            if row.type == "invoice" and values.get_text("purchase_order"):
                terms.append(create_charge_term(values))
            yield row.supplier_key, row.id, evidence.name, terms
