"""The sequence shared by processing commands: load examples, run an action, wait until idle, and
report.
"""

import getpass
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime
from pathlib import Path

from pipeline.cli import summary_tables
from pipeline.cli.input_files import find_examples
from pipeline.cli.master_data_option import load_master_data
from pipeline.cli.progress import (
    ProgressCallback,
    open_progress_bar,
    wait_for_completion,
    wait_until_idle,
)
from pipeline.cli.terminal import print_json, print_warning
from pipeline.database import job_queries, notices, reports, uploads
from pipeline.database.schedule import JobFilter
from pipeline.domain.document_types import normalize_type_name
from pipeline.domain.jobs import Job
from pipeline.domain.states import MANUAL_ACTION_STATES, State
from pipeline.hosts.host import Host
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.use_cases.health import get_stage_health, is_pipeline_running
from pipeline.use_cases.type_examples import add_examples, list_example_problems, sync_examples
from shared.sql_connection import get_utc_now

# Runs the command-specific work and returns the upload ids to report in addition to those that
# changed.
CommandAction = Callable[[ProgressCallback], Collection[str]]


def get_operator_name() -> str:
    try:
        return f"{getpass.getuser()}, by command"
    except OSError, KeyError:
        return "the command line"


def load_examples(host: Host, options: Namespace, report_progress: ProgressCallback) -> bool:
    """Load `--examples` and wait until all are processed. Return False on timeout."""
    if examples := find_examples(getattr(options, "examples", None)):
        add_examples(host.services, examples)
    elif host.data_directory:
        sync_examples(host.services)
    return wait_until_idle(host, options.wait, report_progress, JobFilter(examples_only=True))


def warn_about_examples(host: Host) -> None:
    for name, problem in list_example_problems(host.services):
        print_warning(f"Example {name}: {problem}")


def run_and_report(
    host: Host,
    options: Namespace,
    action: CommandAction,
    input_files: Mapping[str, Path] | None = None,
    should_report_all: bool = False,
) -> int:
    """Start `host`, run `action`, wait for its jobs and print the results.

    Return the exit code.
    """
    since = None if should_report_all else get_utc_now()
    with open_progress_bar() as report_progress:
        load_master_data(host, options)
        host.start_workers(input_files)
        examples_loaded = load_examples(host, options, report_progress)
        _warn_about_webhook_types(host)
        upload_ids = action(report_progress)
        is_finished = wait_for_completion(
            host, options.wait if examples_loaded else 0, report_progress, upload_ids
        )
    if getattr(options, "examples", None):
        warn_about_examples(host)
    has_failures = _print_report(host, options, _iter_jobs_to_report(host, upload_ids, since))
    if not is_finished:
        _warn_about_unfinished_jobs(host)
    return 0 if is_finished and not has_failures else 1


def _warn_about_webhook_types(host: Host) -> None:
    if webhook := host.services.settings.webhook:
        known_types = get_catalog_snapshot(host.services).catalog.types
        for name in (
            configured_type
            for configured_type in webhook.types
            if normalize_type_name(configured_type) not in known_types
        ):
            print_warning(
                f"mailroom: MAILROOM_WEBHOOK_TYPES names {name!r}, which is not a known type."
            )


def _iter_jobs_to_report(
    host: Host, upload_ids: Collection[str], since: datetime | None
) -> Iterator[list[Job]]:
    """Yield batches of the documents of `upload_ids`, then of other documents changed after
    `since`.
    """
    database, requested_ids = host.services.database, dict.fromkeys(upload_ids)
    for batch in uploads.split_into_batches(requested_ids, 200):
        job_batches = job_queries.iterate_jobs_of_uploads(database, batch)
        batch_jobs = [job for jobs in job_batches for job in jobs]
        yield sorted(batch_jobs, key=lambda job: (job.source, job.upload_id, job.first_page))
    if host.data_directory:
        for jobs in job_queries.iterate_changed_jobs(database, since):
            yield [job for job in jobs if (job.root_id or job.upload_id) not in requested_ids]


def _print_report(host: Host, options: Namespace, job_batches: Iterator[list[Job]]) -> bool:
    """Print the results in `job_batches`, and return whether any job failed."""
    counts: summary_tables.DocumentCounts = Counter()
    waiting_jobs: list[Job] = []
    for jobs in job_batches:
        counts.update((job.state, job.type) for job in jobs)
        waiting_jobs += [job for job in jobs if job.state in MANUAL_ACTION_STATES]
        del waiting_jobs[summary_tables.MAX_ROWS :]
        if options.json:
            with host.services.database.open_connection() as connection:
                for record in reports.load_records(connection, jobs):
                    print_json(record)
    with host.services.database.open_connection() as connection:
        if options.json:
            for notice in notices.get_oldest_notices(connection, summary_tables.MAX_ROWS):
                print_warning(f"{notice['subject']}: {notice['message']}")
        else:
            summary_tables.print_counts(counts, "No document has changed.")
            summary_tables.print_review_queue(waiting_jobs, counts, options)
            summary_tables.print_notices(connection)
    return any(state == State.FAILED for state, _ in counts)


def _warn_about_unfinished_jobs(host: Host) -> None:
    with host.services.database.open_connection() as connection:
        causes = {stage["waiting_for"] for stage in get_stage_health(connection)} - {None}
        # Database errors could not be saved in SQL, so read them from the pending releases.
        causes |= {
            pending_changes.get("error")
            for _, pending_changes in list(host.services.pending_releases)
        } - {None}
        if host.data_directory is None and not is_pipeline_running(connection):
            causes = {"The deployment's app is not running. See `mailroom doctor --remote`."}
    cause = (
        " ".join(sorted(causes)) or "A file is still being written, or is still being worked on."
    )
    print_warning(f"mailroom: Not everything could be finished. {cause} Run it again to resume.")
