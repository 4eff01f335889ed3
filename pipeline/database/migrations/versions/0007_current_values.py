"""Leave superseded documents out of `document_values`, and index the lookup of revisions."""

from alembic import op

revision = "0007"
down_revision = "0006"

CREATE_DOCUMENT_VALUES_VIEW = """
CREATE VIEW document_values AS
SELECT d.id AS document_id, d.source, d.type, d.state, v.page, v.table_name, v.row_no, v.name,
       v.value, v.text, v.confidence, v.origin
FROM documents d JOIN field_values v ON v.job_id = d.id
WHERE d.superseded_by IS NULL
"""


def upgrade() -> None:
    op.execute("DROP VIEW document_values")
    op.execute(CREATE_DOCUMENT_VALUES_VIEW)
    op.create_index("ix_jobs_upload_id_supersedes", "jobs", ["upload_id", "supersedes"])
