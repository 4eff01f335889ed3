"""Timer tasks that recover from lost messages and crashes, and detect manual file changes."""

import logging
import math
import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from pipeline.database import deletions, key_values, notices, schedule
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.range_files import delete_unused_range_files
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import delete_blobs, enqueue_job
from pipeline.use_cases.health import get_stage_health
from pipeline.use_cases.intake import is_dropped_file, register_dropped_blobs
from pipeline.use_cases.master_data import sync_master_data
from pipeline.use_cases.moved_files import process_moved_blobs
from pipeline.use_cases.type_examples import sync_examples
from pipeline.worker.poison_messages import record_poison_messages
from pipeline.worker.runner import record_heartbeat, release_pending_claims
from shared.logs import log_event
from shared.sql_connection import get_utc_now
from shared.storage.blobs import Blob
from shared.storage.names import INCOMING, RANGE_FILES, REVIEWED, STAGE_QUEUES

# Time limit for listing per timer run. A longer listing resumes in the next run.
LISTING_TIMEOUT_SECONDS = 20


def run_sweep(services: Services) -> None:
    enqueue_due_jobs(services)
    retry_pending_deletions(services)
    scan_input_containers(services, LISTING_TIMEOUT_SECONDS)
    clean_up_range_files(services, LISTING_TIMEOUT_SECONDS / 2)
    with services.database.open_connection() as connection:
        for stage in get_stage_health(connection):
            if stage["stalled"]:
                log_event("stalled", logging.ERROR, stage=stage["stage"], backlog=stage["backlog"])
    log_event("swept", logging.DEBUG if services.blobs.is_local else logging.INFO)


def enqueue_due_jobs(services: Services) -> None:
    """Enqueue due jobs that were never enqueued, or whose message is missing from an empty
    queue.
    """
    record_heartbeat(services, "sweep")
    release_pending_claims(services)
    # Allow for a message that a host has just dequeued but whose job is not yet claimed.
    cutoff_time = get_utc_now() - timedelta(seconds=1 if services.blobs.is_local else 60)
    for stage, queue in STAGE_QUEUES.items():
        with services.database.open_connection() as connection:
            due_job_ids = schedule.find_unenqueued_job_ids(connection, stage)
            stale_job_ids = schedule.find_job_ids_enqueued_before(connection, stage, cutoff_time)
        if stale_job_ids and services.queues.is_empty(queue):
            due_job_ids += stale_job_ids
        if due_job_ids:
            with services.database.begin_transaction() as connection:
                schedule.mark_jobs_enqueued(connection, due_job_ids)
        for job_id in due_job_ids:
            enqueue_job(services, stage, job_id)


def retry_pending_deletions(services: Services) -> None:
    with services.database.open_connection() as connection:
        pending_deletions = deletions.list_pending_deletions(connection)
    delete_blobs(services, pending_deletions)


def clean_up_range_files(services: Services, timeout_seconds: float = math.inf) -> None:
    for page in _iterate_blob_pages(services, RANGE_FILES, timeout_seconds):
        delete_unused_range_files(services, page)


def scan_input_containers(services: Services, timeout_seconds: float = math.inf) -> int:
    """Process examples, master data, reviewed files and incoming files.

    Return the number that are not ready yet.
    """
    sync_examples(services)
    deferred_count = sync_master_data(services)
    deferred_count += sum(
        process_moved_blobs(services, page)
        for page in _iterate_blob_pages(services, REVIEWED, timeout_seconds / 2)
    )
    for page in _iterate_blob_pages(services, INCOMING, timeout_seconds / 2):
        dropped_blobs = [blob for blob in page if is_dropped_file(blob.location)]
        register_dropped_blobs(services, [blob for blob in dropped_blobs if blob.is_stable])
        deferred_count += sum(not blob.is_stable for blob in dropped_blobs)
    return deferred_count


def run_audit(services: Services, timeout_seconds: float = math.inf) -> int:
    """Record poison messages and process files moved directly into a type's container."""
    record_poison_messages(services)
    containers = [
        definition.container for definition in get_catalog_snapshot(services).catalog.types.values()
    ]
    return sum(
        process_moved_blobs(services, page)
        for container in containers
        for page in _iterate_blob_pages(services, container, timeout_seconds / len(containers))
    )


def _iterate_blob_pages(
    services: Services, container: str, timeout_seconds: float
) -> Iterator[list[Blob]]:
    """Yield listing pages of `container` for up to `timeout_seconds`, then save the cursor.

    A complete pass deletes the notices that it did not renew.
    """
    cursor_key, deadline = f"cursor:{container}", time.monotonic() + timeout_seconds
    with services.database.open_connection() as connection:
        saved_cursor = key_values.get_value(connection, cursor_key)
    resume_state = saved_cursor if math.isfinite(timeout_seconds) else None
    started_at = datetime.fromisoformat(resume_state["started"]) if resume_state else get_utc_now()
    for page, cursor in services.blobs.list_blob_pages(
        container, resume_state and resume_state["cursor"]
    ):
        yield page
        if cursor and time.monotonic() > deadline:
            key_values.set_value(
                services.database, cursor_key, {"cursor": cursor, "started": started_at.isoformat()}
            )
            return
    if saved_cursor:
        key_values.set_value(services.database, cursor_key)
    notices.delete_stale_notices(services.database, container, started_at)
