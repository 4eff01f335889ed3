"""Queries for due jobs, and release of claims held by terminated workers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, func, or_, select

from pipeline.database.containers import build_upload_filter
from pipeline.database.jobs import LEASE_DURATION
from pipeline.database.tables import jobs
from pipeline.database.uploads import split_into_batches
from pipeline.domain.states import STAGE_BY_STATE, JobKind, State
from shared.sql_connection import Database, get_utc_now

_UNFINISHED_FILTER = jobs.c.state.in_(STAGE_BY_STATE)
_BATCH_SIZE = 1000
# The `reason` of a job delayed by a Retry-After header. Such a delay must not be shortened.
RETRY_AFTER_REASON = "retry-after"
# Upper bounds of the delays that the job runner sets.
_MAX_POLL_DELAY = timedelta(seconds=2)
_MAX_BACKOFF = timedelta(seconds=120)
_MAX_RETRY_AFTER = timedelta(hours=24)
# The tolerated difference between the clocks of two instances.
_CLOCK_SKEW = timedelta(seconds=5)


@dataclass(frozen=True)
class JobFilter:
    """Restricts a query to some jobs. The defaults match every job."""

    # Match only the jobs of these uploads (at most 1,000) and of their members.
    upload_ids: Collection[str] | None = None
    # Match only examples and their page ranges.
    examples_only: bool = False


ALL_JOBS = JobFilter()


def _build_conditions(job_filter: JobFilter) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = []
    if job_filter.upload_ids is not None:
        conditions.append(build_upload_filter(job_filter.upload_ids))
    if job_filter.examples_only:
        example_ids = select(jobs.c.id).where(jobs.c.kind == JobKind.EXAMPLE)
        conditions.append(jobs.c.upload_id.in_(example_ids))
    return conditions


def get_stage_states(stage: str) -> list[State]:
    return [state for state, state_stage in STAGE_BY_STATE.items() if state_stage == stage]


def find_unenqueued_job_ids(connection: Connection, stage: str) -> list[str]:
    return _find_due_job_ids(connection, stage, jobs.c.notified_at.is_(None))


def find_job_ids_enqueued_before(
    connection: Connection, stage: str, cutoff_time: datetime
) -> list[str]:
    return _find_due_job_ids(connection, stage, jobs.c.notified_at < cutoff_time)


def _find_due_job_ids(
    connection: Connection, stage: str, condition: ColumnElement[bool]
) -> list[str]:
    due_conditions = (
        jobs.c.state.in_(get_stage_states(stage)),
        jobs.c.due_at <= get_utc_now(),
        condition,
    )
    return list(connection.scalars(select(jobs.c.id).where(*due_conditions).limit(_BATCH_SIZE)))


def mark_jobs_enqueued(connection: Connection, job_ids: Sequence[str]) -> None:
    # A job that was claimed or rescheduled since it was listed must keep notified_at unset.
    for batch in split_into_batches(job_ids):
        due_conditions = (jobs.c.id.in_(batch), jobs.c.due_at <= get_utc_now())
        connection.execute(jobs.update().where(*due_conditions), {"notified_at": get_utc_now()})


def count_unfinished_jobs(connection: Connection, job_filter: JobFilter = ALL_JOBS) -> int:
    conditions = _build_conditions(job_filter)
    return connection.scalar(select(func.count()).where(_UNFINISHED_FILTER, *conditions)) or 0


def has_progressing_jobs(connection: Connection, job_filter: JobFilter = ALL_JOBS) -> bool:
    """Return whether an unfinished job matching `filters` is not waiting for a dependency."""
    conditions = _build_conditions(job_filter)
    query = select(jobs.c.serial).where(_UNFINISHED_FILTER, jobs.c.waits == 0, *conditions)
    return connection.scalar(query.limit(1)) is not None


def get_latest_serial(connection: Connection) -> int:
    return connection.scalar(select(func.max(jobs.c.serial))) or 0


def get_claiming_workers(connection: Connection) -> set[str]:
    query = select(jobs.c.claimed_by).where(_UNFINISHED_FILTER, jobs.c.claimed_by.is_not(None))
    return set(connection.scalars(query.distinct()))


def release_claims(connection: Connection, worker_ids: Collection[str]) -> None:
    """Release the claims of `worker_ids` without counting the attempt.

    Files are parsed in child processes, so a job cannot have caused its worker to terminate.
    """
    connection.execute(
        jobs.update()
        .where(_UNFINISHED_FILTER, jobs.c.claimed_by.in_(worker_ids))
        .values(version=jobs.c.version + 1, attempts=jobs.c.attempts - 1),
        {"claimed_by": None, "due_at": get_utc_now(), "notified_at": None},
    )


def reset_schedule(connection: Connection) -> None:
    """Mark all unclaimed jobs for re-enqueueing and cancel backoff delays, except Retry-After
    ones.
    """
    update_unclaimed = jobs.update().where(_UNFINISHED_FILTER, jobs.c.claimed_by.is_(None))
    connection.execute(update_unclaimed, {"notified_at": None})
    backoff_conditions = (jobs.c.waits > 0, jobs.c.reason.is_(None))
    connection.execute(
        update_unclaimed.where(*backoff_conditions), {"due_at": get_utc_now(), "waits": 0}
    )


def correct_future_times(database: Database) -> None:
    """Reschedule jobs whose times are too far ahead to be valid, because the clock was set back."""
    now = get_utc_now()
    latest_now = now + _CLOCK_SKEW
    is_unclaimed, is_backing_off = jobs.c.claimed_by.is_(None), jobs.c.error.is_not(None)
    is_retry_after = jobs.c.reason == RETRY_AFTER_REASON
    corrections = (
        (
            ~is_unclaimed & (jobs.c.due_at > latest_now + LEASE_DURATION),
            {"due_at": now + LEASE_DURATION},
        ),
        (
            is_unclaimed
            & jobs.c.reason.is_(None)
            & (
                (jobs.c.notified_at > latest_now)
                | (~is_backing_off & (jobs.c.due_at > latest_now + _MAX_POLL_DELAY))
                | (jobs.c.due_at > latest_now + _MAX_BACKOFF)
            ),
            {"due_at": now, "notified_at": None},
        ),
        # The requested delay is not stored, so the destination is asked again after a backoff.
        (
            is_unclaimed
            & is_retry_after
            & ((jobs.c.changed_at > latest_now) | (jobs.c.due_at > latest_now + _MAX_RETRY_AFTER)),
            {"due_at": now + _MAX_BACKOFF, "notified_at": None, "changed_at": now},
        ),
    )
    # Read first, so that the usual case takes no write lock.
    is_affected = or_(*(condition for condition, _ in corrections))
    with database.open_connection() as connection:
        query = select(jobs.c.serial).where(_UNFINISHED_FILTER, is_affected).limit(1)
        if connection.scalar(query) is None:
            return
    with database.begin_transaction() as connection:
        for condition, changes in corrections:
            connection.execute(jobs.update().where(_UNFINISHED_FILTER, condition), changes)
