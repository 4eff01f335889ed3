"""Rebuild the search index with a vocabulary, add export cursors, and add signed amounts."""

import secrets

import sqlalchemy as sa
from alembic import op

from pipeline.database import search_vocabulary, uploads
from pipeline.database.bulk_insert import insert_tuples
from pipeline.database.column_types import JsonText
from pipeline.domain.fields import deserialize_extraction
from pipeline.domain.pages import deserialize_page
from pipeline.domain.search.terms import add_value_terms, collect_source_terms, list_name_texts

revision = "0008"
down_revision = "0007"

_BATCH_SIZE = 500
_JOBS = sa.table(
    "jobs",
    *map(sa.column, ("serial", "id", "kind", "upload_id", "state", "source")),
    *map(sa.column, ("first_page", "page_count", "routings")),
    sa.column("message", JsonText),
)
_RESULTS = sa.table("results", sa.column("job_id"), sa.column("corrected", JsonText))
_IS_CREDIT_NOTE = """EXISTS (
    SELECT 1 FROM field_values v
    WHERE v.job_id = jobs.id AND v.table_name IS NULL AND v.name = 'credit_note'
      AND LOWER(v.value) = 'true'
)"""
_CREATE_DOCUMENTS_VIEW = f"""
CREATE VIEW documents AS
SELECT id, upload_id, source, first_page, page_count, created_at AS split_at, type, state, reason,
       location, sha256, issue_date, amount, currency, grade, supersedes, superseded_by,
       CASE WHEN {_IS_CREDIT_NOTE} THEN -ABS(amount) ELSE amount END AS signed_amount
FROM jobs
WHERE kind = 'document' AND state <> 'REPLACED'
"""


def upgrade() -> None:
    if not op.get_context().as_sql:
        # MariaDB commits DDL at once, so an interrupted rebuild leaves these tables behind.
        for name in ("export_entries", "export_state", "search_words"):
            if sa.inspect(op.get_bind()).has_table(name):
                op.drop_table(name)
    op.execute("DROP VIEW documents")
    op.execute(_CREATE_DOCUMENTS_VIEW)
    _create_export_tables()
    op.drop_table("search_terms")
    search_terms = op.create_table(
        "search_terms",
        sa.Column("term", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("job_serial", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("successors", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("term", "job_serial", name="pk_search_terms"),
        mysql_charset="utf8mb4",
        sqlite_with_rowid=False,
    )
    op.create_table(
        "search_words",
        sa.Column("lookup_key", sa.String(100), nullable=False),
        sa.Column("term", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("job_serial", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("word", sa.Unicode(100)),
        sa.PrimaryKeyConstraint("lookup_key", "term", "job_serial", name="pk_search_words"),
        mysql_charset="utf8mb4",
        sqlite_with_rowid=False,
    )
    if not op.get_context().as_sql:
        _rebuild_index(op.get_bind(), search_terms)


def _create_export_tables() -> None:
    op.create_table(
        "export_entries",
        sa.Column("job_serial", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("job_version", sa.Integer(), nullable=False),
        sa.Column("digest", sa.String(24), nullable=False),
        sa.Column("is_superseded", sa.Boolean(), nullable=False),
        sa.Column("export_number", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("job_serial", name="pk_export_entries"),
        mysql_charset="utf8mb4",
        sqlite_with_rowid=False,
    )
    export_state = op.create_table(
        "export_state",
        sa.Column("store_id", sa.String(24), nullable=False),
        sa.Column("export_number", sa.Integer(), nullable=False),
        sa.Column("added_columns", JsonText()),
        sa.PrimaryKeyConstraint("store_id", name="pk_export_state"),
        mysql_charset="utf8mb4",
    )
    op.execute(export_state.insert().values(store_id=secrets.token_hex(4), export_number=0))


def _rebuild_index(connection: sa.Connection, search_terms: sa.Table) -> None:
    # A document is indexed when it is first routed. Search never lists a split upload.
    is_indexed = sa.or_(
        sa.and_(_JOBS.c.kind == "document", _JOBS.c.routings > 0),
        sa.and_(_JOBS.c.kind == "upload", _JOBS.c.state.not_in(["SPLIT", "UNPACKED"])),
    )
    query = (
        sa.select(_JOBS, _RESULTS.c.corrected)
        .outerjoin(_RESULTS, _RESULTS.c.job_id == _JOBS.c.id)
        .where(is_indexed)
        .order_by(_JOBS.c.serial)
        .limit(_BATCH_SIZE)
    )
    last_serial = 0
    while rows := connection.execute(query.where(_JOBS.c.serial > last_serial)).all():
        postings, words, field_names = [], set[str](), set[str]()
        for row in rows:
            page_numbers = range(row.first_page, row.first_page + row.page_count)
            serialized_pages = uploads.get_serialized_pages(connection, row.upload_id, page_numbers)
            source_terms = collect_source_terms(
                row.id,
                list_name_texts(row.source, row.message),
                list(map(deserialize_page, serialized_pages)),
            )
            extraction = deserialize_extraction(row.corrected) if row.corrected else None
            terms = add_value_terms(source_terms, extraction)
            postings += [(term, row.serial, mask) for term, mask in terms.successor_masks.items()]
            words |= terms.words
            field_names |= terms.field_names
        last_serial = rows[-1].serial
        insert_tuples(connection, search_terms, sorted(postings))
        search_vocabulary.add_words(connection, last_serial, words, field_names)
