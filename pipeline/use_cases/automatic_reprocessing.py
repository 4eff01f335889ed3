"""Classify and extract waiting documents again after teaching.

Each pass walks the documents that were processed before a cutoff time. Its cursor is stored in SQL,
so it resumes on any instance.
"""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from pipeline.database import clusters, form_approvals, key_values, stale_documents
from pipeline.domain.document_types import Catalog, normalize_type_name
from pipeline.domain.identifiers import derive_id
from pipeline.domain.jobs import Job
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.states import STAGE_BY_STATE, State
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.form_learning import MAX_APPROVAL_COUNT
from pipeline.runtime.services import Services
from pipeline.use_cases.reclassification import reclassify_upload
from pipeline.use_cases.reprocessing import schedule_reextraction
from shared.errors import InternalError
from shared.logs import format_traceback, log_event
from shared.sql_connection import get_utc_now

# Each pass changes the documents that reviewers have open, so approvals start one after a delay.
APPROVAL_DELAY = timedelta(minutes=2)
_ACTOR = "Mailroom, after teaching"


@dataclass(frozen=True)
class _Pass:
    # When the examples last changed. Times are in ISO format.
    taught_at: str = ""
    # The bit length of the number of approvals, which increases each time that number doubles.
    approval_level: int = 0
    cutoff_time: str = ""
    # The serial of the last job that was handled, or None if the pass is complete.
    cursor: int | None = None


def reprocess_waiting_documents(services: Services, deadline: float = math.inf) -> bool:
    """Continue the passes until `deadline`, a value of time.monotonic().

    Return False if work is left, because of `deadline` or of jobs that are still in progress.
    """
    with services.database.open_connection() as connection:
        changes = stale_documents.list_example_changes(connection)
        assigned_upload_ids = clusters.list_assigned_upload_ids(connection)
    if any(state in (*STAGE_BY_STATE, State.READING) for _, state, _ in changes):
        return False
    for upload_id in assigned_upload_ids:
        _try_reclassification(services, upload_id)
        if time.monotonic() > deadline:
            return False
    taught_times = {
        normalize_type_name(path.partition("/")[0]): changed_at
        for path, _, changed_at in sorted(changes, key=lambda change: change[2])
    }
    if not taught_times:
        return True
    catalog = get_catalog_snapshot(services).catalog
    results = [_reclassify(services, max(taught_times.values()), deadline)]
    for name, definition in catalog.types.items():
        times = [taught_times[side] for side in (name, definition.reverse) if side in taught_times]
        if times and name not in FINANCIAL_TYPES:
            results.append(_reextract(services, catalog, name, max(times), deadline))
    return all(results)


def _reclassify(services: Services, taught_at: datetime, deadline: float) -> bool:
    key = "reclassification"
    if (state := _load_pass(services, key)).taught_at != taught_at.isoformat():
        state = _Pass(taught_at.isoformat(), 0, taught_at.isoformat(), 0)
    handled_upload_ids = set()

    def handle_job(job: Job) -> None:
        if job.upload_id not in handled_upload_ids:
            handled_upload_ids.add(job.upload_id)
            _try_reclassification(services, job.upload_id)

    find_jobs = stale_documents.find_stale_classifications
    return _run_pass(services, key, state, find_jobs, handle_job, deadline)


def _try_reclassification(services: Services, upload_id: str) -> None:
    """Reclassify `upload_id`. If the parser fails, its pages return to their clusters."""
    try:
        reclassify_upload(services, upload_id, _ACTOR)
    except InternalError as error:
        log_event("error", logging.ERROR, document=upload_id, trace=format_traceback(error))
        with services.database.begin_transaction() as connection:
            choices = clusters.get_type_choices(connection, upload_id)
            job_ids = [job_id for job_id, choice in choices.items() if choice.assigned_type]
            clusters.save_type_choice(connection, job_ids, clusters.TypeChoice())


def _reextract(
    services: Services, catalog: Catalog, type_name: str, taught_at: datetime, deadline: float
) -> bool:
    key = f"reextraction:{derive_id(type_name)}"
    state = _load_pass(services, key)
    is_taught = state.taught_at != taught_at.isoformat()
    # Approvals must not postpone a pass that is in progress.
    if is_taught or state.cursor is None:
        with services.database.open_connection() as connection:
            keys = form_approvals.list_approval_keys(connection, type_name, MAX_APPROVAL_COUNT)
        level = len(keys).bit_length()
        if level > state.approval_level or (is_taught and state.cursor is not None):
            # Without example values nothing has been extracted, so the first approval is urgent.
            is_urgent = not state.approval_level and not any(
                example.type == type_name and example.values for example in catalog.examples
            )
            has_delay = math.isfinite(deadline) and not (is_taught or is_urgent)
            start_time = get_utc_now() + APPROVAL_DELAY * has_delay
            state = _Pass(taught_at.isoformat(), level, start_time.isoformat(), 0)
            _save_pass(services, key, state)
        elif is_taught:
            state = _Pass(taught_at.isoformat(), level, taught_at.isoformat(), 0)
    return _run_pass(
        services,
        key,
        state,
        lambda connection, cutoff_time, cursor: stale_documents.find_stale_extractions(
            connection, type_name, cutoff_time, cursor
        ),
        partial(schedule_reextraction, services, actor=_ACTOR),
        deadline,
    )


def _run_pass(
    services: Services,
    key: str,
    state: _Pass,
    find_jobs: Callable[[Connection, datetime, int], list[Job]],
    handle_job: Callable[[Job], object],
    deadline: float,
) -> bool:
    if (cursor := state.cursor) is None:
        return True
    cutoff_time = datetime.fromisoformat(state.cutoff_time)
    if cutoff_time > get_utc_now():
        if math.isfinite(deadline) and cutoff_time <= get_utc_now() + APPROVAL_DELAY:
            return True
        cutoff_time = get_utc_now()
        state = replace(state, cutoff_time=cutoff_time.isoformat())
    is_blocked = False
    while True:
        with services.database.open_connection() as connection:
            batch = find_jobs(connection, cutoff_time, cursor)
        if not batch:
            _save_pass(services, key, replace(state, cursor=None))
            return True
        # An upload is reclassified as a whole, so none of its jobs may be in progress.
        busy_upload_ids = {job.upload_id for job in batch if job.state in STAGE_BY_STATE}
        for job in batch:
            if is_blocked := job.upload_id in busy_upload_ids:
                break
            handle_job(job)
            cursor = job.serial
            if is_blocked := time.monotonic() > deadline:
                break
        _save_pass(services, key, replace(state, cursor=cursor))
        if is_blocked:
            return False


def _load_pass(services: Services, key: str) -> _Pass:
    with services.database.open_connection() as connection:
        return _Pass(**key_values.get_value(connection, key) or {})


def _save_pass(services: Services, key: str, state: _Pass) -> None:
    key_values.set_value(services.database, key, asdict(state))
