"""Job runner: claim, compute, commit and notify."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pipeline.database import jobs, key_values
from pipeline.database.schedule import RETRY_AFTER_REASON
from pipeline.domain.findings import FAILURE_CODE, Finding
from pipeline.domain.jobs import Job
from pipeline.domain.states import STAGE_BY_STATE, JobKind, State
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import (
    build_job_message,
    enqueue_job,
    open_transaction,
    suppress_post_commit_errors,
)
from pipeline.stages.extract import extract_document
from pipeline.stages.ingest import ingest_upload
from pipeline.stages.publish import publish_document
from pipeline.stages.read import read_page_range, read_upload
from pipeline.stages.route import route_document
from pipeline.stages.split import split_upload
from pipeline.stages.validate import validate_document
from shared.errors import (
    ConflictError,
    DiskBudgetExceededError,
    MailroomError,
    MisconfiguredError,
    OperationPendingError,
    UnavailableError,
    is_disk_full,
)
from shared.logs import format_traceback, log_event
from shared.sql_connection import get_utc_now
from shared.storage.names import STAGE_QUEUES, get_poison_queue_name

# A step computes outside any transaction, commits, and returns the updated job.
STEP_BY_STATE: dict[State, Callable[[Services, Job], Job | None]] = {
    State.UPLOADED: ingest_upload,
    State.FILE_PREPROCESSED: read_upload,
    State.PAGES_QUEUED: read_page_range,
    State.OCR_DONE: split_upload,
    State.CLASSIFIED: route_document,
    State.ROUTED: extract_document,
    State.FIELDS_EXTRACTED: validate_document,
    State.APPROVED: publish_document,
}
DISK_FULL_MESSAGE = "The disk is full. Processing resumes when space is available."

_MAX_BACKOFF_SECONDS = 120
_POLL_INTERVAL_SECONDS = 2
_HEARTBEAT_INTERVAL_SECONDS = 10
_MAX_ERROR_LENGTH = 1000


def run_job(services: Services, job_id: str) -> None:
    """Run the job `job_id` if it is due. Raise only if the database is unreachable."""
    release_pending_claims(services)
    with open_transaction(services) as transaction:
        job = jobs.claim_job(transaction, job_id, services.worker_id)
    try:
        while job and job.claimed_by:
            job = _run_step(services, job)
    except ConflictError:
        log_event("lost-claim", document=job_id)
        # If the conflict was on another row, this worker still has the claim and must release it.
        if job:
            _reschedule_job(services, job, 0, attempts=job.attempts - 1)


def _run_step(services: Services, job: Job) -> Job | None:
    start_time, max_attempts = time.monotonic(), services.settings.limits.attempts
    try:
        record_heartbeat(services, STAGE_BY_STATE[job.state])
        if job.attempts > max_attempts:
            return fail_job(
                services,
                job,
                f"The worker exited without a result in {max_attempts} attempts "
                f"(MAILROOM_MAX_ATTEMPTS={max_attempts}).",
            )
        updated_job = STEP_BY_STATE[job.state](services, job)
    except ConflictError:
        raise
    except Exception as error:
        _handle_step_error(services, job, error)
        return None
    elapsed_milliseconds = round(1000 * (time.monotonic() - start_time))
    log_event(
        "step",
        document=job.id,
        start=job.state,
        end=updated_job and updated_job.state,
        ms=elapsed_milliseconds,
    )
    return updated_job


def _handle_step_error(services: Services, job: Job, error: Exception) -> None:
    """Reschedule or fail `job`, depending on the class of `error`."""
    if isinstance(error, OperationPendingError):
        _reschedule_job(
            services, job, _POLL_INTERVAL_SECONDS, error=None, attempts=job.attempts - 1, waits=0
        )
        return
    if is_disk_full(error):
        services.files.evict_unreferenced()
    if isinstance(error, UnavailableError | MisconfiguredError) or is_disk_full(error):
        log_event(
            "waiting",
            logging.WARNING,
            document=job.id,
            state=job.state,
            trace=format_traceback(error),
        )
        retry_after = getattr(error, "retry_after", None)
        _reschedule_job(
            services,
            job,
            retry_after or min(2 ** min(job.waits, 10), _MAX_BACKOFF_SECONDS),
            error=DISK_FULL_MESSAGE if is_disk_full(error) else str(error),
            reason=RETRY_AFTER_REASON if retry_after else None,
            attempts=job.attempts - 1,
            waits=job.waits + 1,
        )
        return
    log_event(
        "error", logging.ERROR, document=job.id, state=job.state, trace=format_traceback(error)
    )
    description = (
        str(error) if isinstance(error, MailroomError) else f"{type(error).__name__}: {error}"
    )
    error_message = description.encode(errors="replace").decode()[:_MAX_ERROR_LENGTH]
    is_permanent = isinstance(error, DiskBudgetExceededError)
    if is_permanent or job.attempts >= services.settings.limits.attempts:
        fail_job(services, job, error_message)
    else:
        _reschedule_job(
            services, job, min(2**job.attempts, _MAX_BACKOFF_SECONDS), error=error_message, waits=0
        )


def _reschedule_job(services: Services, job: Job, delay_seconds: float, **changes: Any) -> None:
    """Release the claim on `job`, apply `changes` and enqueue it after `delay_seconds`."""
    # Leave notified_at unset, so that the sweep finds the job if the delayed message arrives early.
    due_at = get_utc_now() + timedelta(seconds=delay_seconds)
    changes |= {"due_at": due_at, "notified_at": None, "claimed_by": None}
    services.pending_releases.append((job, changes))
    release_pending_claims(services)
    with suppress_post_commit_errors():
        enqueue_job(services, STAGE_BY_STATE[job.state], job.id, math.ceil(delay_seconds))


def release_pending_claims(services: Services) -> None:
    """Release pending claims, including those retained while the database was unavailable."""
    while services.pending_releases:
        try:
            job, changes = services.pending_releases.popleft()
        except IndexError:
            return
        try:
            with suppress(ConflictError), open_transaction(services) as transaction:
                jobs.update_job(transaction, job, **changes)
        except UnavailableError:
            services.pending_releases.append((job, changes))
            raise


def fail_job(services: Services, job: Job, error_message: str) -> Job:
    """Transition `job` to FAILED with `error_message` and send its id to the poison queue."""
    stage = STAGE_BY_STATE[job.state]
    finding = Finding(FAILURE_CODE, "file", f"The {stage} stage failed: {error_message}")
    with open_transaction(services) as transaction:
        upload_job = (
            jobs.lock_job(transaction, job.upload_id) if job.kind == JobKind.RANGE else None
        )
        # A failed page range also fails its upload, which is the job that users see.
        parent_jobs = [upload_job] if upload_job and upload_job.state == State.READING else []
        for failing_job in [*parent_jobs, job]:
            failed_job = jobs.transition_job(
                transaction,
                failing_job,
                State.FAILED,
                note=error_message,
                error=error_message,
                findings=(finding, *failing_job.findings),
                resume_at=failing_job.state,
            )
    log_event("poison", logging.ERROR, document=job.id, stage=stage)
    with suppress_post_commit_errors():
        services.queues.send_message(
            get_poison_queue_name(STAGE_QUEUES[stage]), build_job_message(job.id)
        )
    return failed_job


def record_heartbeat(services: Services, name: str) -> None:
    last_heartbeat = services.heartbeats.get(name)
    if last_heartbeat is None or time.monotonic() - last_heartbeat > _HEARTBEAT_INTERVAL_SECONDS:
        services.heartbeats[name] = time.monotonic()
        key_values.set_value(services.database, f"heartbeat:{name}")
