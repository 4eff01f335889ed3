"""Aggregate queries over jobs, for health checks and status reports."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from pipeline.database.schedule import get_stage_states
from pipeline.database.search import IS_SUPERSEDED, build_reason_filter
from pipeline.database.tables import jobs
from pipeline.domain.states import JobKind, State


class Backlog(NamedTuple):
    """The unfinished jobs of one stage. The timestamps are None if `job_count` is 0."""

    job_count: int
    oldest_due_at: datetime | None
    oldest_changed_at: datetime | None


class RescheduledJob(NamedTuple):
    """A job that was rescheduled because a dependency is unavailable."""

    error: str | None
    changed_at: datetime


class JobGroup(NamedTuple):
    kind: str
    state: str
    type_name: str | None
    reasons: str | None
    job_count: int


def get_backlog(connection: Connection, stage: str) -> Backlog:
    """Return the number of jobs in `stage` and their oldest timestamps."""
    query = select(func.count(), func.min(jobs.c.due_at), func.min(jobs.c.changed_at))
    return Backlog(
        *connection.execute(query.where(jobs.c.state.in_(get_stage_states(stage)))).one()
    )


def find_oldest_rescheduled_job(connection: Connection, stage: str) -> RescheduledJob | None:
    """Return the rescheduled job in `stage` with the earliest `changed_at`, or None."""
    query = (
        select(jobs.c.error, jobs.c.changed_at)
        .where(jobs.c.state.in_(get_stage_states(stage)), jobs.c.waits > 0)
        .order_by(jobs.c.changed_at)
        .limit(1)
    )
    row = connection.execute(query).first()
    return RescheduledJob(*row) if row else None


def count_jobs_by_group(connection: Connection) -> list[JobGroup]:
    """Count uploads and documents, except superseded ones, by kind, state, type and reasons."""
    columns = (jobs.c.kind, jobs.c.state, jobs.c.type, jobs.c.reasons)
    query = select(*columns, func.count()).where(
        jobs.c.kind.in_([JobKind.UPLOAD, JobKind.DOCUMENT]), ~IS_SUPERSEDED
    )
    return [JobGroup(*row) for row in connection.execute(query.group_by(*columns))]


def count_waiting_documents(connection: Connection, reason: str) -> int:
    """Count the documents in NEEDS_REVIEW that have a blocking finding with the code `reason`."""
    query = select(func.count()).where(
        jobs.c.kind == JobKind.DOCUMENT,
        jobs.c.state == State.NEEDS_REVIEW,
        build_reason_filter(reason),
    )
    return connection.scalar(query) or 0
