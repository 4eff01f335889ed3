"""Initial schema."""

import sqlalchemy as sa
from alembic import op

from pipeline.database.column_types import (
    JsonText,
    LongBytes,
    LongText,
    MicrosecondDateTime,
    Serial,
)

revision = "0001"
down_revision = None

CREATE_DOCUMENTS_VIEW = """
CREATE VIEW documents AS
SELECT id, upload_id, source, first_page, page_count, created_at AS split_at, type, state, reason,
       location, sha256, issue_date, amount, currency, grade, supersedes, superseded_by
FROM jobs
WHERE kind = 'document' AND state <> 'REPLACED'
"""
CREATE_DOCUMENT_VALUES_VIEW = """
CREATE VIEW document_values AS
SELECT d.id AS document_id, d.source, d.type, d.state, v.page, v.table_name, v.row_no, v.name,
       v.value, v.text, v.confidence, v.origin
FROM documents d JOIN field_values v ON v.job_id = d.id
"""


def upgrade() -> None:
    op.create_table(
        "deletions",
        sa.Column("id", sa.String(length=24), nullable=False),
        sa.Column("location", JsonText(), nullable=False),
        sa.Column("etag", sa.Unicode(length=200), nullable=True),
        sa.Column("at", MicrosecondDateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_deletions"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "hints",
        sa.Column("hint_key", sa.String(length=64), nullable=False),
        sa.Column("hint", JsonText(), nullable=False),
        sa.PrimaryKeyConstraint("hint_key", name="pk_hints"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "marks",
        sa.Column("name", sa.String(length=100), nullable=False),
        sa.Column("value", JsonText(), nullable=True),
        sa.Column("at", MicrosecondDateTime(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_marks"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "notices",
        sa.Column("id", sa.String(length=24), nullable=False),
        sa.Column("place", sa.String(length=80), nullable=False),
        sa.Column("subject", LongText, nullable=False),
        sa.Column("code", sa.String(length=40), nullable=False),
        sa.Column("message", LongText, nullable=False),
        sa.Column("first_seen_at", MicrosecondDateTime(), nullable=False),
        sa.Column("last_seen_at", MicrosecondDateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_notices"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "search_terms",
        sa.Column("term", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("job_serial", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("term", "job_serial", name="pk_search_terms"),
        mysql_charset="utf8mb4",
        sqlite_with_rowid=False,
    )
    op.create_table(
        "uploads",
        sa.Column("id", sa.String(length=24), nullable=False),
        sa.Column("dropped_at", JsonText(), nullable=False),
        sa.Column("etag", sa.Unicode(length=200), nullable=True),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("stored_at", JsonText(), nullable=True),
        sa.Column("sha256", sa.String(length=64), nullable=True),
        sa.Column("content_type", sa.Unicode(length=200), nullable=True),
        sa.Column("extension", sa.String(length=40), nullable=True),
        sa.Column("page_count", sa.Integer(), nullable=True),
        sa.Column("has_invoice_xml", sa.Boolean(), nullable=True),
        sa.Column("content", LongBytes, nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_uploads"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "jobs",
        sa.Column("serial", Serial, nullable=False),
        sa.Column("id", sa.String(length=24), nullable=False),
        sa.Column("kind", sa.String(length=40), nullable=False),
        sa.Column("upload_id", sa.String(length=24), nullable=False),
        sa.Column("state", sa.String(length=40), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("waits", sa.Integer(), nullable=False),
        sa.Column("due_at", MicrosecondDateTime(), nullable=True),
        sa.Column("notified_at", MicrosecondDateTime(), nullable=True),
        sa.Column("claimed_by", sa.String(length=40), nullable=True),
        sa.Column("error", LongText, nullable=True),
        sa.Column("resume_at", sa.String(length=40), nullable=True),
        sa.Column("created_at", MicrosecondDateTime(), nullable=False),
        sa.Column("changed_at", MicrosecondDateTime(), nullable=False),
        sa.Column("source", LongText, nullable=False),
        sa.Column("first_page", sa.Integer(), nullable=False),
        sa.Column("page_count", sa.Integer(), nullable=False),
        sa.Column("type", sa.Unicode(length=200), nullable=True),
        sa.Column("confidence", sa.Double(), nullable=True),
        sa.Column("best_guess", sa.Unicode(length=200), nullable=True),
        sa.Column("reason", sa.String(length=40), nullable=True),
        sa.Column("findings", JsonText(), nullable=False),
        sa.Column("location", LongText, nullable=True),
        sa.Column("routings", sa.Integer(), nullable=False),
        sa.Column("sha256", sa.String(length=64), nullable=True),
        sa.Column("needs_approval", sa.Boolean(), nullable=False),
        sa.Column("approval", JsonText(), nullable=True),
        sa.Column("supersedes", sa.String(length=24), nullable=True),
        sa.Column("superseded_by", sa.String(length=24), nullable=True),
        sa.Column("issue_date", sa.Date(), nullable=True),
        sa.Column("amount", sa.Double(), nullable=True),
        sa.Column("currency", sa.String(length=3), nullable=True),
        sa.Column("supplier_key", sa.String(length=64), nullable=True),
        sa.Column("iban", sa.String(length=34), nullable=True),
        sa.Column("grade", sa.String(length=1), nullable=True),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"], name="fk_jobs_upload_id"),
        sa.PrimaryKeyConstraint("serial", name="pk_jobs"),
        sa.UniqueConstraint("id", name="uq_jobs_id"),
        mysql_charset="utf8mb4",
    )
    op.create_index("ix_jobs_kind_state_type_reason", "jobs", ["kind", "state", "type", "reason"])
    op.create_index("ix_jobs_sha256", "jobs", ["sha256"])
    op.create_index("ix_jobs_state_notified_at", "jobs", ["state", "notified_at"])
    op.create_index("ix_jobs_state_serial", "jobs", ["state", "serial"])
    op.create_index("ix_jobs_supplier_key_serial", "jobs", ["supplier_key", "serial"])
    op.create_index("ix_jobs_upload_id", "jobs", ["upload_id"])
    op.create_table(
        "pages",
        sa.Column("upload_id", sa.String(length=24), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("engine", sa.String(length=40), nullable=False),
        sa.Column("reading", LongBytes, nullable=False),
        sa.ForeignKeyConstraint(["upload_id"], ["uploads.id"], name="fk_pages_upload_id"),
        sa.PrimaryKeyConstraint("upload_id", "number", name="pk_pages"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "analyses",
        sa.Column("id", sa.String(length=24), nullable=False),
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.Column("starts", sa.Integer(), nullable=False),
        sa.Column("started_at", MicrosecondDateTime(), nullable=True),
        sa.Column("token", LongText, nullable=True),
        sa.Column("result", JsonText(), nullable=True),
        sa.Column("refusal", LongText, nullable=True),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_analyses_job_id"),
        sa.PrimaryKeyConstraint("id", name="pk_analyses"),
        mysql_charset="utf8mb4",
    )
    op.create_index("ix_analyses_job_id", "analyses", ["job_id"])
    op.create_table(
        "corrections",
        sa.Column("serial", Serial, nullable=False),
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.Column("at", MicrosecondDateTime(), nullable=False),
        sa.Column("actor", sa.Unicode(length=200), nullable=False),
        sa.Column("type", sa.Unicode(length=200), nullable=False),
        sa.Column("changes", JsonText(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_corrections_job_id"),
        sa.PrimaryKeyConstraint("serial", name="pk_corrections"),
        mysql_charset="utf8mb4",
    )
    op.create_index("ix_corrections_job_id", "corrections", ["job_id"])
    op.create_table(
        "events",
        sa.Column("serial", Serial, nullable=False),
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.Column("at", MicrosecondDateTime(), nullable=False),
        sa.Column("state", sa.String(length=40), nullable=False),
        sa.Column("actor", sa.Unicode(length=200), nullable=True),
        sa.Column("note", LongText, nullable=True),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_events_job_id"),
        sa.PrimaryKeyConstraint("serial", name="pk_events"),
        mysql_charset="utf8mb4",
    )
    op.create_index("ix_events_job_id", "events", ["job_id"])
    op.create_table(
        "field_values",
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("table_name", sa.Unicode(length=200), nullable=True),
        sa.Column("row_no", sa.Integer(), nullable=True),
        sa.Column("name", sa.Unicode(length=200), nullable=False),
        sa.Column("value", LongText, nullable=False),
        sa.Column("text", LongText, nullable=False),
        sa.Column("confidence", sa.Double(), nullable=False),
        sa.Column("page", sa.Integer(), nullable=True),
        sa.Column("origin", sa.String(length=40), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_field_values_job_id"),
        sa.PrimaryKeyConstraint("job_id", "position", name="pk_field_values"),
        mysql_charset="utf8mb4",
        sqlite_with_rowid=False,
    )
    op.create_table(
        "fingerprints",
        sa.Column("digest", sa.String(length=64), nullable=False),
        sa.Column("place", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_fingerprints_job_id"),
        sa.PrimaryKeyConstraint("digest", "place", name="pk_fingerprints"),
        mysql_charset="utf8mb4",
        sqlite_with_rowid=False,
    )
    op.create_index("ix_fingerprints_job_id", "fingerprints", ["job_id"])
    op.create_table(
        "publications",
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.Column("revision", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("content_digest", sa.String(length=64), nullable=False),
        sa.Column("body", LongBytes, nullable=False),
        sa.Column("frozen_at", MicrosecondDateTime(), nullable=False),
        sa.Column("delivered_at", MicrosecondDateTime(), nullable=True),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_publications_job_id"),
        sa.PrimaryKeyConstraint("job_id", "revision", name="pk_publications"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "results",
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.Column("machine", JsonText(), nullable=False),
        sa.Column("corrected", JsonText(), nullable=True),
        sa.Column("scores", JsonText(), nullable=True),
        sa.Column("hint_key", sa.String(length=64), nullable=True),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_results_job_id"),
        sa.PrimaryKeyConstraint("job_id", name="pk_results"),
        mysql_charset="utf8mb4",
    )
    op.create_table(
        "scans",
        sa.Column("serial", Serial, nullable=False),
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.Column("at", MicrosecondDateTime(), nullable=False),
        sa.Column("sha256", sa.String(length=64), nullable=False),
        sa.Column("result", sa.String(length=40), nullable=False),
        sa.Column("signature", LongText, nullable=True),
        sa.Column("engine_version", sa.Unicode(length=200), nullable=True),
        sa.Column("database_version", sa.Unicode(length=200), nullable=True),
        sa.Column("detail", LongText, nullable=True),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_scans_job_id"),
        sa.PrimaryKeyConstraint("serial", name="pk_scans"),
        mysql_charset="utf8mb4",
    )
    op.create_index("ix_scans_job_id", "scans", ["job_id"])
    op.create_table(
        "service_usage",
        sa.Column("serial", Serial, nullable=False),
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.Column("at", MicrosecondDateTime(), nullable=False),
        sa.Column("purpose", sa.String(length=40), nullable=False),
        sa.Column("sent", sa.Integer(), nullable=False),
        sa.Column("spared", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_service_usage_job_id"),
        sa.PrimaryKeyConstraint("serial", name="pk_service_usage"),
        mysql_charset="utf8mb4",
    )
    op.execute(CREATE_DOCUMENTS_VIEW)
    op.execute(CREATE_DOCUMENT_VALUES_VIEW)
