"""Index approved cards and forms by type, including those approved before this revision."""

import sqlalchemy as sa
from alembic import op

from pipeline.database.column_types import JsonText, Serial

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "form_approvals",
        sa.Column("serial", Serial, nullable=False),
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.Column("type", sa.Unicode(length=200), nullable=False),
        sa.Column("readings", JsonText()),
        sa.Column("is_template", sa.Boolean()),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_form_approvals_job_id"),
        sa.PrimaryKeyConstraint("serial", name="pk_form_approvals"),
        mysql_charset="utf8mb4",
    )
    op.create_index("ix_form_approvals_job_id", "form_approvals", ["job_id"])
    op.create_index("ix_form_approvals_type_serial", "form_approvals", ["type", "serial"])
    op.create_index("ix_form_approvals_type_is_template", "form_approvals", ["type", "is_template"])
    op.execute(
        "INSERT INTO form_approvals (job_id, type) SELECT id, type FROM jobs "
        "WHERE kind = 'document' AND state IN ('APPROVED', 'PUBLISHED') AND approval IS NOT NULL "
        "AND type NOT IN ('invoice', 'receipt') ORDER BY changed_at"
    )
