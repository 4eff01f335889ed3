"""Store the codes of all blocking findings of a job, so that filters and counts include each."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_BATCH_SIZE = 1000
_JOBS = sa.table("jobs", *map(sa.column, ("serial", "reason", "reasons", "findings", "due_at")))


def upgrade() -> None:
    op.add_column("jobs", sa.Column("reasons", sa.String(400)))
    if not op.get_context().as_sql:
        _fill_reasons(op.get_bind())
    op.drop_index("ix_jobs_kind_state_type_reason", "jobs")
    op.create_index(
        "ix_jobs_kind_state_type_reasons_superseded_by",
        "jobs",
        ["kind", "state", "type", "reasons", "superseded_by"],
    )


def _fill_reasons(connection: sa.Connection) -> None:
    query = (
        sa.select(_JOBS.c.serial, _JOBS.c.findings)
        .where(_JOBS.c.reason.is_not(None), _JOBS.c.due_at.is_(None))
        .order_by(_JOBS.c.serial)
        .limit(_BATCH_SIZE)
    )
    update = _JOBS.update().where(_JOBS.c.serial == sa.bindparam("job_serial"))
    last_serial = 0
    while rows := connection.execute(query.where(_JOBS.c.serial > last_serial)).all():
        connection.execute(
            update,
            [{"job_serial": row.serial, "reasons": _get_reasons(row.findings)} for row in rows],
        )
        last_serial = rows[-1].serial


def _get_reasons(findings_json: str) -> str | None:
    findings = json.loads(findings_json)
    codes = dict.fromkeys(finding["code"] for finding in findings if finding["kind"] != "note")
    return f" {' '.join(codes)} "[:400] if codes else None
