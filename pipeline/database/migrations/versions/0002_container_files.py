"""Link members to their container files, and store message headers and attachment findings."""

import sqlalchemy as sa
from alembic import op

from pipeline.database.column_types import JsonText

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("container_id", sa.String(24)))
    op.add_column("jobs", sa.Column("root_id", sa.String(24)))
    op.add_column("jobs", sa.Column("message", JsonText()))
    op.create_index("ix_jobs_root_id", "jobs", ["root_id"])
    op.add_column("uploads", sa.Column("member_count", sa.Integer()))
    op.add_column("uploads", sa.Column("unpacked_bytes", sa.BigInteger()))
    op.add_column("uploads", sa.Column("attachment_finding", JsonText()))
