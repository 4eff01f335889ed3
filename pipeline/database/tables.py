"""Table definitions. Every change requires a migration in `migrations/versions`."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Unicode,
)

from pipeline.database.column_types import (
    JsonText,
    LongBytes,
    LongText,
    MicrosecondDateTime,
    Serial,
)
from pipeline.domain.identifiers import ID_LENGTH

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)

IdString = String(ID_LENGTH)
DigestString = String(64)
CodeString = String(40)
NameString = Unicode(200)


def _define_table(name: str, *columns: Any, **options: Any) -> Table:
    # Only the migrations set `mysql_charset`: here it would import that dialect at startup.
    return Table(name, metadata, *columns, **options)


def _define_job_id_column(**options: Any) -> Column[str]:
    return Column("job_id", IdString, ForeignKey("jobs.id"), nullable=False, **options)


# One row per job: an upload, an example, a page range or a document.
jobs = _define_table(
    "jobs",
    Column("serial", Serial, primary_key=True),
    Column("id", IdString, nullable=False, unique=True),
    Column("kind", CodeString, nullable=False),
    Column("upload_id", IdString, ForeignKey("uploads.id"), nullable=False, index=True),
    Column("state", CodeString, nullable=False),
    Column("version", Integer, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("waits", Integer, nullable=False),
    Column("due_at", MicrosecondDateTime),
    Column("notified_at", MicrosecondDateTime),
    Column("claimed_by", CodeString),
    Column("error", LongText),
    Column("resume_at", CodeString),
    Column("created_at", MicrosecondDateTime, nullable=False),
    Column("changed_at", MicrosecondDateTime, nullable=False),
    Column("source", LongText, nullable=False),
    Column("first_page", Integer, nullable=False),
    Column("page_count", Integer, nullable=False),
    Column("type", NameString),
    Column("confidence", Double),
    Column("best_guess", NameString),
    Column("reason", CodeString),
    Column("reasons", String(400)),
    Column("findings", JsonText, nullable=False),
    Column("location", LongText),
    Column("routings", Integer, nullable=False),
    Column("sha256", DigestString, index=True),
    Column("needs_approval", Boolean, nullable=False),
    Column("approval", JsonText),
    Column("supersedes", IdString),
    Column("superseded_by", IdString),
    Column("issue_date", Date),
    Column("amount", Double),
    Column("currency", String(3)),
    Column("supplier_key", DigestString),
    Column("iban", String(34)),
    Column("grade", String(1)),
    Column("container_id", IdString),
    Column("root_id", IdString, index=True),
    Column("message", JsonText),
    Index(None, "state", "notified_at"),
    Index(None, "kind", "state", "type", "reasons", "superseded_by"),
    Index(None, "state", "serial"),
    Index(None, "upload_id", "supersedes"),
    Index(None, "supplier_key", "serial"),
)

uploads = _define_table(
    "uploads",
    Column("id", IdString, primary_key=True),
    # The original blob location, and the current location of the checksummed copy.
    Column("dropped_at", JsonText, nullable=False),
    Column("etag", NameString),
    Column("size", BigInteger, nullable=False),
    Column("stored_at", JsonText),
    Column("sha256", DigestString),
    Column("content_type", NameString),
    Column("extension", CodeString),
    Column("page_count", Integer),
    Column("has_invoice_xml", Boolean),
    Column("attachment_finding", JsonText),
    Column("member_count", Integer),
    Column("unpacked_bytes", BigInteger),
    # The content of a JSON or TOML file from `type-examples`, which is small enough to store
    # inline.
    Column("content", LongBytes),
)

events = _define_table(
    "events",
    Column("serial", Serial, primary_key=True),
    _define_job_id_column(index=True),
    Column("at", MicrosecondDateTime, nullable=False),
    Column("state", CodeString, nullable=False),
    Column("actor", NameString),
    Column("note", LongText),
)

scans = _define_table(
    "scans",
    Column("serial", Serial, primary_key=True),
    _define_job_id_column(index=True),
    Column("at", MicrosecondDateTime, nullable=False),
    Column("sha256", DigestString, nullable=False),
    Column("result", CodeString, nullable=False),
    Column("signature", LongText),
    Column("engine_version", NameString),
    Column("database_version", NameString),
    Column("detail", LongText),
)

pages = _define_table(
    "pages",
    Column("upload_id", IdString, ForeignKey("uploads.id"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("engine", CodeString, nullable=False),
    Column("reading", LongBytes, nullable=False),
)

results = _define_table(
    "results",
    _define_job_id_column(primary_key=True),
    # The extractor's output, and the same with user corrections applied.
    Column("machine", JsonText, nullable=False),
    Column("corrected", JsonText),
    Column("scores", JsonText),
)

corrections = _define_table(
    "corrections",
    Column("serial", Serial, primary_key=True),
    _define_job_id_column(index=True),
    Column("at", MicrosecondDateTime, nullable=False),
    Column("actor", NameString, nullable=False),
    Column("type", NameString, nullable=False),
    Column("changes", JsonText, nullable=False),
)

field_values = _define_table(
    "field_values",
    _define_job_id_column(primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    # Both are null for a header field.
    Column("table_name", NameString),
    Column("row_no", Integer),
    Column("name", NameString, nullable=False),
    Column("value", LongText, nullable=False),
    Column("text", LongText, nullable=False),
    Column("confidence", Double, nullable=False),
    Column("page", Integer),
    Column("origin", CodeString, nullable=False),
    sqlite_with_rowid=False,
)

# Jobs that share a digest are duplicates. The primary key resolves races for the next rank
# (`place`).
fingerprints = _define_table(
    "fingerprints",
    Column("digest", DigestString, primary_key=True),
    Column("place", Integer, primary_key=True, autoincrement=False),
    _define_job_id_column(index=True),
    sqlite_with_rowid=False,
)

suppliers = _define_table(
    "suppliers",
    Column("supplier_key", DigestString, primary_key=True),
    Column("name", NameString, nullable=False),
    Column("search_text", NameString, nullable=False, index=True),
    Column("merged_into", DigestString),
)

# The identifiers, accounts, numbers and order charges of accepted documents. The primary key
# resolves races for a term's next rank (`place`). A migrated hint has no job.
supplier_terms = _define_table(
    "supplier_terms",
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    Column("place", Integer, primary_key=True, autoincrement=False),
    Column("kind", CodeString, nullable=False),
    Column("value", NameString, nullable=False),
    Column("supplier_key", DigestString, nullable=False),
    Column("job_id", IdString, ForeignKey("jobs.id"), index=True),
    Index(None, "supplier_key", "kind"),
    sqlite_with_rowid=False,
)

# What each approval adds to its supplier's profile.
supplier_samples = _define_table(
    "supplier_samples",
    Column("serial", Serial, primary_key=True),
    Column("supplier_key", DigestString, nullable=False, index=True),
    Column("job_id", IdString, ForeignKey("jobs.id"), index=True),
    Column("sample", JsonText, nullable=False),
)

# The terms of waiting documents, by which an approval finds those of its supplier.
pending_supplier_terms = _define_table(
    "pending_supplier_terms",
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    _define_job_id_column(primary_key=True, index=True),
    sqlite_with_rowid=False,
)

# The last valid version of each file in `master-data`, its records, and their index.
master_files = _define_table(
    "master_files",
    Column("name", CodeString, primary_key=True),
    Column("etag", NameString),
    Column("sha256", DigestString),
    Column("record_count", Integer),
)

master_records = _define_table(
    "master_records",
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("list_name", CodeString, nullable=False),
    Column("search_text", NameString, nullable=False),
    Column("content", JsonText, nullable=False),
)

master_terms = _define_table(
    "master_terms",
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    Column("record_id", BigInteger, primary_key=True, autoincrement=False, index=True),
    sqlite_with_rowid=False,
)

# Cards and forms that a person verified. Extraction learns from them.
form_approvals = _define_table(
    "form_approvals",
    Column("serial", Serial, primary_key=True),
    _define_job_id_column(index=True),
    Column("type", NameString, nullable=False),
    Column("readings", JsonText),
    # Null until the card has been evaluated as a template.
    Column("is_template", Boolean),
    Index(None, "type", "serial"),
    Index(None, "type", "is_template"),
)

# Unclassified documents, with the signature of their first page and their cluster, if any.
cluster_members = _define_table(
    "cluster_members",
    _define_job_id_column(primary_key=True),
    Column("cluster_id", IdString),
    # 0 is the most typical member.
    Column("position", Integer),
    # The cluster in the blob's metadata, and the job's `routings` when that was written.
    Column("tagged_cluster_id", IdString),
    Column("tagged_routings", Integer),
    # Set when a reviewer names the cluster.
    Column("assigned_type", NameString, index=True),
    Column("assigned_by", NameString),
    Column("excluded_type", NameString),
    Column("signature", LongBytes, nullable=False),
    Index(None, "cluster_id", "position"),
)

# Documents that were published without review and then drawn for a quality check.
quality_samples = _define_table(
    "quality_samples",
    Column("serial", Serial, primary_key=True),
    _define_job_id_column(unique=True),
    Column("type", NameString, nullable=False),
    Column("drawn_at", MicrosecondDateTime, nullable=False),
    Column("verdict", CodeString),
    Column("decided_at", MicrosecondDateTime),
    Column("decided_by", NameString),
)

publications = _define_table(
    "publications",
    _define_job_id_column(primary_key=True),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("content_digest", DigestString, nullable=False),
    Column("body", LongBytes, nullable=False),
    Column("frozen_at", MicrosecondDateTime, nullable=False),
    Column("delivered_at", MicrosecondDateTime),
)

search_terms = _define_table(
    "search_terms",
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    Column("job_serial", BigInteger, primary_key=True, autoincrement=False),
    # A Bloom filter of the terms that directly follow this one in the document.
    Column("successors", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# The vocabulary of the search index. `job_serial` is the job that added the word.
search_words = _define_table(
    "search_words",
    Column("lookup_key", String(100), primary_key=True),
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    Column("job_serial", BigInteger, primary_key=True, autoincrement=False),
    Column("word", Unicode(100)),
    sqlite_with_rowid=False,
)

# Each job's content as an export last saw it, and the export that covers that change.
export_entries = _define_table(
    "export_entries",
    Column("job_serial", BigInteger, primary_key=True, autoincrement=False),
    Column("job_version", Integer, nullable=False),
    Column("digest", IdString, nullable=False),
    Column("is_superseded", Boolean, nullable=False),
    Column("export_number", Integer, nullable=False),
    sqlite_with_rowid=False,
)

# A single row: the number of the latest export, and the CSV columns of custom fields.
export_state = _define_table(
    "export_state",
    Column("store_id", IdString, primary_key=True),
    Column("export_number", Integer, nullable=False),
    Column("added_columns", JsonText),
)

# Document Intelligence analyses, retained until the requesting step has committed.
analyses = _define_table(
    "analyses",
    Column("id", IdString, primary_key=True),
    _define_job_id_column(index=True),
    Column("starts", Integer, nullable=False),
    Column("started_at", MicrosecondDateTime),
    Column("token", LongText),
    Column("result", JsonText),
    Column("refusal", LongText),
)

service_usage = _define_table(
    "service_usage",
    Column("serial", Serial, primary_key=True),
    _define_job_id_column(),
    Column("at", MicrosecondDateTime, nullable=False),
    Column("purpose", CodeString, nullable=False),
    Column("sent", Integer, nullable=False),
    Column("spared", Integer, nullable=False),
)

# Blobs pending deletion, whose content is already stored elsewhere.
deletions = _define_table(
    "deletions",
    Column("id", IdString, primary_key=True),
    Column("location", JsonText, nullable=False),
    Column("etag", NameString),
    Column("at", MicrosecondDateTime, nullable=False),
)

# Problems that need a user but are not documents: misplaced files and poison messages.
notices = _define_table(
    "notices",
    Column("id", IdString, primary_key=True),
    Column("place", String(80), nullable=False),
    Column("subject", LongText, nullable=False),
    Column("code", CodeString, nullable=False),
    Column("message", LongText, nullable=False),
    Column("first_seen_at", MicrosecondDateTime, nullable=False),
    Column("last_seen_at", MicrosecondDateTime, nullable=False),
)

# Heartbeats and listing cursors.
marks = _define_table(
    "marks",
    Column("name", String(100), primary_key=True),
    Column("value", JsonText),
    Column("at", MicrosecondDateTime, nullable=False),
)
