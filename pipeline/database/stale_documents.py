"""Queries for waiting documents that were processed before their type was last taught."""

from datetime import datetime

from sqlalchemy import Connection, exists, select

from pipeline.database import jobs as job_store
from pipeline.database.tables import events, jobs
from pipeline.domain.jobs import Job
from pipeline.domain.states import JobKind, State

_BATCH_SIZE = 200


def list_example_changes(connection: Connection) -> list[tuple[str, State, datetime]]:
    """Return (path, state, time of the last change) for every example, including removed ones."""
    query = select(jobs.c.source, jobs.c.state, jobs.c.changed_at)
    rows = connection.execute(query.where(jobs.c.kind == JobKind.EXAMPLE))
    return [(row.source, State(row.state), row.changed_at) for row in rows]


def find_stale_classifications(
    connection: Connection, cutoff_time: datetime, after_serial: int
) -> list[Job]:
    """Return the next jobs without a type whose upload arrived before `cutoff_time`.

    They include jobs in progress, which may be using the earlier examples.
    """
    upload_jobs = jobs.alias("upload_jobs")
    return job_store.find_jobs(
        connection,
        jobs.c.serial > after_serial,
        jobs.c.state.in_([State.UNCLASSIFIED, State.CLASSIFIED, State.OCR_DONE]),
        (jobs.c.state != State.OCR_DONE) | jobs.c.claimed_by.is_not(None),
        jobs.c.type.is_(None),
        exists().where(
            upload_jobs.c.id == jobs.c.upload_id, upload_jobs.c.created_at < cutoff_time
        ),
        limit=_BATCH_SIZE,
    )


def find_stale_extractions(
    connection: Connection, type_name: str, cutoff_time: datetime, after_serial: int
) -> list[Job]:
    """Return the next unpublished documents of `type_name` routed before `cutoff_time`.

    They include jobs in progress, which may be using the earlier examples.
    """
    return job_store.find_jobs(
        connection,
        jobs.c.serial > after_serial,
        jobs.c.state.in_([State.NEEDS_REVIEW, State.FIELDS_EXTRACTED, State.ROUTED]),
        (jobs.c.state != State.ROUTED) | jobs.c.claimed_by.is_not(None),
        jobs.c.type == type_name,
        jobs.c.superseded_by.is_(None),
        ~exists().where(
            events.c.job_id == jobs.c.id, events.c.state == State.ROUTED, events.c.at >= cutoff_time
        ),
        limit=_BATCH_SIZE,
    )
