"""Add the clusters of unclassified documents, and quality samples."""

import sqlalchemy as sa
from alembic import op

from pipeline.database.column_types import LongBytes, MicrosecondDateTime, Serial

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "cluster_members",
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.Column("cluster_id", sa.String(length=24)),
        sa.Column("position", sa.Integer()),
        sa.Column("tagged_cluster_id", sa.String(length=24)),
        sa.Column("tagged_routings", sa.Integer()),
        sa.Column("assigned_type", sa.Unicode(length=200)),
        sa.Column("assigned_by", sa.Unicode(length=200)),
        sa.Column("excluded_type", sa.Unicode(length=200)),
        sa.Column("signature", LongBytes, nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_cluster_members_job_id"),
        sa.PrimaryKeyConstraint("job_id", name="pk_cluster_members"),
        mysql_charset="utf8mb4",
    )
    op.create_index(
        "ix_cluster_members_cluster_id_position", "cluster_members", ["cluster_id", "position"]
    )
    op.create_index("ix_cluster_members_assigned_type", "cluster_members", ["assigned_type"])
    op.create_table(
        "quality_samples",
        sa.Column("serial", Serial, nullable=False),
        sa.Column("job_id", sa.String(length=24), nullable=False),
        sa.Column("type", sa.Unicode(length=200), nullable=False),
        sa.Column("drawn_at", MicrosecondDateTime, nullable=False),
        sa.Column("verdict", sa.String(length=40)),
        sa.Column("decided_at", MicrosecondDateTime),
        sa.Column("decided_by", sa.Unicode(length=200)),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_quality_samples_job_id"),
        sa.PrimaryKeyConstraint("serial", name="pk_quality_samples"),
        sa.UniqueConstraint("job_id", name="uq_quality_samples_job_id"),
        mysql_charset="utf8mb4",
    )
