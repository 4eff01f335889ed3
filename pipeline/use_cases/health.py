"""Pipeline health from SQL alone: job counts and the status of each stage."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from pipeline.database import job_statistics, key_values
from pipeline.domain.fields import Json
from pipeline.domain.records import format_timestamp
from pipeline.domain.states import UNLISTED_STATES
from shared.sql_connection import get_utc_now
from shared.storage.names import STAGE_QUEUES

# A heartbeat or a delayed job older than this indicates a stall.
STALL_THRESHOLD = timedelta(minutes=10)
# The value of the sweep heartbeat after a local host has shut down cleanly.
SHUTDOWN_MARKER = "shut down"


def is_pipeline_running(connection: Connection) -> bool:
    value, swept_at = key_values.get_all_values(connection).get(
        "heartbeat:sweep", (SHUTDOWN_MARKER, datetime.min)
    )
    return value != SHUTDOWN_MARKER and get_utc_now() - swept_at < STALL_THRESHOLD


def get_stage_health(connection: Connection) -> list[Json]:
    heartbeats, has_live_host = (
        key_values.get_all_values(connection),
        is_pipeline_running(connection),
    )
    return [
        _build_stage_status(
            connection, stage, heartbeats.get(f"heartbeat:{stage}", (None, None))[1], has_live_host
        )
        for stage in STAGE_QUEUES
    ]


def _build_stage_status(
    connection: Connection, stage: str, heartbeat_at: datetime | None, has_live_host: bool
) -> Json:
    backlog, oldest_due_at, oldest_changed_at = job_statistics.get_backlog(connection, stage)
    oldest_delayed_job = (
        job_statistics.find_oldest_rescheduled_job(connection, stage) if backlog else None
    )

    is_overdue = oldest_due_at is not None and get_utc_now() - oldest_due_at > STALL_THRESHOLD
    if not has_live_host or (
        is_overdue and (heartbeat_at is None or get_utc_now() - heartbeat_at > STALL_THRESHOLD)
    ):
        status = "stopped"
    else:
        status = "waiting" if oldest_delayed_job else "working" if backlog else "idle"
    return {
        "stage": stage,
        "status": status,
        "stalled": bool(
            (backlog and status == "stopped")
            or (
                oldest_delayed_job
                and get_utc_now() - oldest_delayed_job.changed_at > STALL_THRESHOLD
            )
        ),
        "backlog": backlog,
        "oldest_due_at": oldest_due_at and format_timestamp(oldest_due_at),
        "oldest_since": oldest_changed_at and format_timestamp(oldest_changed_at),
        "heartbeat_at": heartbeat_at and format_timestamp(heartbeat_at),
        "waiting_for": oldest_delayed_job and oldest_delayed_job.error,
    }


def count_jobs_by_status(connection: Connection) -> list[Json]:
    """Count documents, and uploads that produced none, grouped by kind, state, type and reasons.

    `reasons` has the code of every blocking finding, and `reason` the first.
    """
    return [
        {
            "kind": group.kind,
            "state": group.state,
            "type": group.type_name,
            "reason": group.reasons.split()[0] if group.reasons else None,
            "reasons": group.reasons.split() if group.reasons else [],
            "count": group.job_count,
        }
        for group in job_statistics.count_jobs_by_group(connection)
        if group.state not in UNLISTED_STATES
    ]
