"""Job creation, claims and transitions, with optimistic locking on the `version` column."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, false, select

from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import events, jobs
from pipeline.database.transaction import Transaction
from pipeline.domain.findings import Finding
from pipeline.domain.jobs import Job
from pipeline.domain.states import STAGE_BY_STATE, JobKind, State, validate_transition
from shared.errors import ConflictError
from shared.sql_connection import get_utc_now

# Longer than any step, and shorter than the function timeout in host.json.
LEASE_DURATION = timedelta(minutes=15)

_SELECT_BY_ID = PreparedStatement(select(jobs).where(jobs.c.id == bindparam("job_id")))
_UPDATE_IF_VERSION_MATCHES = PreparedStatement(
    jobs.update().where(
        jobs.c.id == bindparam("job_id"), jobs.c.version == bindparam("expected_version")
    )
)
_CLAIM_IF_DUE = PreparedStatement(
    jobs.update()
    .where(jobs.c.id == bindparam("job_id"), jobs.c.due_at <= bindparam("now"))
    .values(version=jobs.c.version + 1, attempts=jobs.c.attempts + 1, notified_at=None)
)
_INSERT_EVENT = PreparedStatement(events.insert())
_INSERT_JOB = PreparedStatement(jobs.insert())
_LOCK_BY_ID = PreparedStatement(
    jobs.update().where(jobs.c.id == bindparam("job_id")).values(version=jobs.c.version)
)


def deserialize_job(row: Mapping[Any, Any]) -> Job:
    values = dict(row)
    values["kind"], values["state"] = JobKind(row["kind"]), State(row["state"])
    values["resume_at"] = row["resume_at"] and State(row["resume_at"])
    values["findings"] = tuple(Finding(**finding) for finding in row["findings"])
    return Job(**values)


def _serialize_columns(values: dict[str, Any]) -> dict[str, Any]:
    if "findings" not in values:
        return values
    return {**values, "findings": [vars(finding) for finding in values["findings"]]}


def get_job(connection: Connection, job_id: str) -> Job | None:
    row = _SELECT_BY_ID.fetch_first(connection, {"job_id": job_id})
    return deserialize_job(row._asdict()) if row else None


def find_jobs(
    connection: Connection, *conditions: ColumnElement[bool], limit: int | None = None
) -> list[Job]:
    """Return up to `limit` jobs that match `conditions`, oldest first."""
    query = select(jobs).where(*conditions).order_by(jobs.c.serial).limit(limit)
    return [deserialize_job(row) for row in connection.execute(query).mappings()]


def create_jobs(
    transaction: Transaction,
    new_jobs: Sequence[Job],
    actor: str | None = None,
    note: str | None = None,
) -> None:
    rows = []
    for job in new_jobs:
        validate_transition(None, job.state)
        row = _serialize_columns(
            {**vars(job), **_schedule_job(transaction, job.id, job.state, None)}
        )
        del row["serial"]
        rows.append(row)
    _INSERT_JOB.execute(transaction.connection, *rows)
    _INSERT_EVENT.execute(
        transaction.connection,
        *(_build_event_row(job.id, job.state, actor, note) for job in new_jobs),
    )


def claim_job(transaction: Transaction, job_id: str, worker_id: str) -> Job | None:
    """Lease the job `job_id` to `worker_id` and count the attempt.

    Return None if it is not due.
    """
    transaction.pending_messages.pop(job_id, None)
    current_time = get_utc_now()
    parameters = {
        "job_id": job_id,
        "now": current_time,
        "due_at": current_time + LEASE_DURATION,
        "claimed_by": worker_id,
    }
    return (
        get_job(transaction.connection, job_id)
        if _CLAIM_IF_DUE.execute(transaction.connection, parameters)
        else None
    )


def transition_job(
    transaction: Transaction,
    job: Job,
    *states: State,
    actor: str | None = None,
    note: str | None = None,
    keep_claim: bool = False,
    **changes: Any,
) -> Job:
    """Transition `job` through `states`, recording an event for each.

    Attach `note` to the last.
    """
    for from_state, to_state in zip((job.state, *states), states, strict=False):
        validate_transition(from_state, to_state)
    schedule_columns = _schedule_job(
        transaction, job.id, states[-1], job.claimed_by if keep_claim else None
    )
    findings = () if states[-1] in STAGE_BY_STATE else changes.get("findings", job.findings)
    blocking_codes = [finding.code for finding in findings if finding.is_blocking]
    default_columns = {
        "state": states[-1],
        "reason": next(iter(blocking_codes), None),
        "reasons": _join_reason_codes(blocking_codes),
        "changed_at": get_utc_now(),
        "waits": 0,
        "error": None,
    }
    updated_job = update_job(transaction, job, **{**default_columns, **schedule_columns, **changes})
    intermediate_events = [_build_event_row(job.id, state, actor, None) for state in states[:-1]]
    _INSERT_EVENT.execute(
        transaction.connection,
        *intermediate_events,
        _build_event_row(job.id, states[-1], actor, note),
    )
    return updated_job


def _join_reason_codes(codes: Sequence[str]) -> str | None:
    """Return the `reasons` column for `codes`, without any that exceed its 400 characters."""
    text = f" {' '.join(dict.fromkeys(codes))} "[:400]
    return text[: text.rindex(" ") + 1] if codes else None


def update_job(transaction: Transaction, job: Job, **changes: Any) -> Job:
    """Apply `changes` to `job`. Raise ConflictError if its stored version has changed."""
    changes["version"] = job.version + 1
    row_count = _UPDATE_IF_VERSION_MATCHES.execute(
        transaction.connection,
        {"job_id": job.id, "expected_version": job.version, **_serialize_columns(changes)},
    )
    if not row_count:
        raise ConflictError(
            f"Document {job.id} was modified concurrently (expected version {job.version})."
        )
    # `dataclasses.replace` would assign each of the forty frozen fields in a separate call.
    updated_job = object.__new__(Job)
    vars(updated_job).update(vars(job), **changes)
    return updated_job


def record_event(transaction: Transaction, job: Job, note: str, actor: str | None = None) -> None:
    """Add an event with `note` to the timeline of `job` without changing its state."""
    _INSERT_EVENT.execute(transaction.connection, _build_event_row(job.id, job.state, actor, note))


def lock_job(transaction: Transaction, job_id: str) -> Job | None:
    """Return the job `job_id` and lock its row until commit.

    Use a no-op UPDATE, because SQL Server has no FOR UPDATE.
    """
    _LOCK_BY_ID.execute(transaction.connection, {"job_id": job_id})
    return get_job(transaction.connection, job_id)


def check_write_permission(connection: Connection) -> None:
    """Run an UPDATE that matches no row. Raise DBAPIError if the login may not update jobs."""
    connection.execute(jobs.update().where(false()).values(attempts=0))


def _schedule_job(
    transaction: Transaction, job_id: str, state: State, worker_id: str | None
) -> dict[str, Any]:
    """Return the scheduling columns for `state`, and register a queue message if one is needed."""
    current_time = get_utc_now()
    if state not in STAGE_BY_STATE:
        transaction.pending_messages.pop(job_id, None)
        return {"due_at": None, "notified_at": None, "claimed_by": None, "attempts": 0}
    if worker_id:
        return {
            "due_at": current_time + LEASE_DURATION,
            "notified_at": None,
            "claimed_by": worker_id,
            "attempts": 1,
        }
    # Set notified_at in advance. If the message is lost, the sweep sees an empty queue and resends
    # it.
    transaction.pending_messages[job_id] = STAGE_BY_STATE[state]
    return {"due_at": current_time, "notified_at": current_time, "claimed_by": None, "attempts": 0}


def _build_event_row(
    job_id: str, state: State, actor: str | None, note: str | None
) -> dict[str, Any]:
    return {"job_id": job_id, "at": get_utc_now(), "state": state, "actor": actor, "note": note}
