"""Incremental verification of the store: each timer run continues the current pass."""

import logging
import time
from datetime import datetime, timedelta

from pipeline.database import key_values, notices, stored_blobs
from pipeline.runtime.services import Services
from pipeline.use_cases import integrity
from shared.logs import log_event
from shared.sql_connection import get_utc_now

_CURSOR_KEY = "cursor:integrity"
# A pass reads every blob, so the pause after it is this multiple of its processing time.
_PAUSE_FACTOR = 100
_MAX_PAUSE = timedelta(days=7)


def run_integrity_audit(services: Services, timeout_seconds: float) -> None:
    """Verify blobs for about `timeout_seconds`, then save the position in SQL."""
    integrity.expire_restoration_notices(services)
    with services.database.open_connection() as connection:
        cursor = key_values.get_value(connection, _CURSOR_KEY) or {}
    if "finished" in cursor:
        pause = min(timedelta(seconds=_PAUSE_FACTOR * cursor["seconds"]), _MAX_PAUSE)
        if timedelta() <= get_utc_now() - datetime.fromisoformat(cursor["finished"]) < pause:
            return
    if "serial" not in cursor:
        cursor = {"serial": 0, "seconds": 0, "started": get_utc_now().isoformat()}
    start_time = time.monotonic()
    serial = _verify_until(services, cursor["serial"], start_time + timeout_seconds)
    seconds = cursor["seconds"] + time.monotonic() - start_time
    if serial is None:
        # A notice that this pass did not renew is about a blob that is no longer expected.
        started_at = datetime.fromisoformat(cursor["started"])
        notices.delete_stale_notices(services.database, integrity.DAMAGED_NOTICE_ORIGIN, started_at)
        cursor = {"finished": get_utc_now().isoformat(), "seconds": seconds}
    else:
        cursor |= {"serial": serial, "seconds": seconds}
    key_values.set_value(services.database, _CURSOR_KEY, cursor)


def _verify_until(services: Services, serial: int, deadline: float) -> int | None:
    """Verify the jobs after `serial`. Return the last serial at `deadline`, or None at the end."""
    while True:
        with services.database.open_connection() as connection:
            batch = stored_blobs.find_jobs_after(connection, serial)
        if not batch:
            return None
        for job, damages in integrity.verify_jobs(services, batch):
            for damage in damages:
                level = logging.WARNING if damage.is_restored else logging.ERROR
                log_event("damaged-blob", level, document=job.id, problem=damage.problem)
            serial = job.serial
            if time.monotonic() > deadline:
                return serial
