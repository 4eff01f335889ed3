"""`mailroom retry`: resume jobs from the step that failed or was refused."""

from argparse import Namespace
from contextlib import suppress

from pipeline.cli.batch_run import get_operator_name, run_and_report
from pipeline.cli.terminal import print_warning
from pipeline.cli.unknown_settings import warn_about_unknown_settings
from pipeline.database import job_queries, reports
from pipeline.hosts.host import open_host
from pipeline.use_cases import decisions
from shared.errors import ConflictError


def main(options: Namespace) -> int:
    warn_about_unknown_settings()
    with open_host(options) as host:
        database = host.services.database
        with database.open_connection() as connection:
            selected_jobs = [
                reports.find_job_by_prefix(connection, id_prefix) for id_prefix in options.ids
            ]

        def retry_jobs(_: object) -> list[str]:
            jobs = selected_jobs or [
                job for batch in job_queries.iterate_retryable_jobs(database) for job in batch
            ]
            for job in jobs:
                with suppress(ConflictError):
                    decisions.retry_job(host.services, job, get_operator_name())
            print_warning(f"Retrying {len(jobs):,}.")
            return [] if host.data_directory else [job.upload_id for job in jobs]

        return run_and_report(host, options, retry_jobs)
