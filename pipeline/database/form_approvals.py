"""The cards and forms that a person approved, indexed by type so that extraction learns from them.

Queries join `jobs`, so a revised, retracted or retyped document stops counting immediately.
"""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Select, select

from pipeline.database.history import ACCEPTED_STATES
from pipeline.database.tables import form_approvals, jobs, results
from pipeline.domain.fields import deserialize_extraction
from pipeline.domain.form_evidence import READINGS_KEY, ApprovedCard, Reading, get_source_values
from pipeline.domain.jobs import Job


def add_approval(connection: Connection, job: Job, predecessors: Sequence[Job] = ()) -> None:
    """Record that a person verified all values of `job`.

    A revision that was not extracted again is compared with the readings of its `predecessors`.
    """
    readings = None
    for version in (job, *predecessors):
        if (version.upload_id, version.pages, version.type) == (job.upload_id, job.pages, job.type):
            machine = connection.scalar(
                select(results.c.machine).where(results.c.job_id == version.id)
            )
            if readings := (machine or {}).get(READINGS_KEY):
                break
    connection.execute(form_approvals.delete().where(form_approvals.c.job_id == job.id))
    connection.execute(
        form_approvals.insert(), {"job_id": job.id, "type": job.type, "readings": readings}
    )


def list_approval_keys(connection: Connection, type_name: str, limit: int) -> list[tuple[int, str]]:
    """Return (serial, job id) for the `limit` latest valid approvals of `type_name`."""
    statement = _select_valid(type_name, form_approvals.c.serial, form_approvals.c.job_id)
    return [(row.serial, row.job_id) for row in connection.execute(statement.limit(limit))]


def list_approved_cards(connection: Connection, type_name: str, limit: int) -> list[ApprovedCard]:
    """Return the `limit` latest cards of `type_name` and all its templates, newest first."""
    statement = _select_valid(type_name, form_approvals, results.c.corrected).join(
        results, results.c.job_id == form_approvals.c.job_id
    )
    rows = [
        *connection.execute(statement.limit(limit)),
        *connection.execute(statement.where(form_approvals.c.is_template == True)),  # noqa: E712
    ]
    return [
        ApprovedCard(
            row.job_id,
            get_source_values(deserialize_extraction(row.corrected)),
            tuple(Reading(*reading) for reading in row.readings or ()),
            row.is_template,
        )
        for row in {row.job_id: row for row in rows if row.corrected}.values()
    ]


def mark_templates(connection: Connection, job_ids: Collection[str], is_template: bool) -> None:
    if job_ids:
        statement = form_approvals.update().where(form_approvals.c.job_id.in_(sorted(job_ids)))
        connection.execute(statement, {"is_template": is_template})


def _select_valid(type_name: str, *columns: Any) -> Select[Any]:
    return (
        select(*columns)
        .join_from(form_approvals, jobs, jobs.c.id == form_approvals.c.job_id)
        .where(form_approvals.c.type == type_name, jobs.c.superseded_by.is_(None))
        # Concatenation prevents the use of a `jobs` index, which would scan every published card.
        .where(jobs.c.type + "" == type_name, (jobs.c.state + "").in_(ACCEPTED_STATES))
        .order_by(form_approvals.c.serial.desc())
    )
