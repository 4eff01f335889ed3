"""Wait for jobs to finish, with a progress bar on a terminal."""

import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from pipeline.database import schedule
from pipeline.database.schedule import ALL_JOBS, JobFilter
from pipeline.database.uploads import split_into_batches
from pipeline.hosts.host import Host
from pipeline.use_cases.health import is_pipeline_running
from pipeline.worker import sweep
from pipeline.worker.regrouping import run_regrouping
from shared.errors import UnavailableError

ProgressCallback = Callable[[str, int, int], None]


@contextmanager
def open_progress_bar() -> Iterator[ProgressCallback]:
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting")
        yield lambda description, completed_count, total: bar.update(
            task, description=description, completed=completed_count, total=total
        )


def wait_until_idle(
    host: Host,
    timeout_seconds: float,
    report_progress: ProgressCallback,
    job_filter: JobFilter = ALL_JOBS,
) -> bool:
    """Wait for jobs matching `filters`. Return False after `timeout_seconds` without progress."""
    started_at = last_progress_at = time.monotonic()
    baseline_count: int | None = None
    while True:
        host.check_azurite()
        is_progressing = False
        with suppress(UnavailableError), host.services.database.open_connection() as connection:
            if not (unfinished_count := schedule.count_unfinished_jobs(connection, job_filter)):
                return True
            is_progressing = not host.services.pending_releases and schedule.has_progressing_jobs(
                connection, job_filter
            )
            is_progressing &= host.data_directory is not None or is_pipeline_running(connection)
            created_count = schedule.get_latest_serial(connection)
            baseline_count = (
                created_count - unfinished_count if baseline_count is None else baseline_count
            )
            report_progress(
                "Processing",
                created_count - baseline_count - unfinished_count,
                created_count - baseline_count,
            )
        if is_progressing:
            last_progress_at = time.monotonic()
        elif time.monotonic() - last_progress_at > timeout_seconds:
            return False
        time.sleep(min(0.01 + (time.monotonic() - started_at) / 100, 0.25))


def wait_for_completion(
    host: Host,
    timeout_seconds: float,
    report_progress: ProgressCallback,
    upload_ids: Collection[str],
) -> bool:
    """Process the files that users put in containers, and wait until no job is unfinished.

    Return False on timeout.
    """
    if host.data_directory is None:
        # A deployment may never be idle, so wait only for `upload_ids`.
        upload_filters = (JobFilter(upload_ids=batch) for batch in split_into_batches(upload_ids))
        return all(
            wait_until_idle(host, timeout_seconds, report_progress, upload_filter)
            for upload_filter in upload_filters
        )
    deadline = None
    while wait_until_idle(host, timeout_seconds, report_progress):
        unstable_count = sweep.scan_input_containers(host.services) + sweep.run_audit(host.services)
        # Examples that the scan has just found must be read before this can finish.
        unstable_count += not run_regrouping(host.services)
        with host.services.database.open_connection() as connection:
            if schedule.count_unfinished_jobs(connection):
                continue
        if not unstable_count:
            sweep.retry_pending_deletions(host.services)
            sweep.clean_up_range_files(host.services)
            return True
        deadline = deadline or time.monotonic() + timeout_seconds
        if time.monotonic() > deadline:
            break
        time.sleep(0.3)
    return False
