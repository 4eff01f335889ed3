"""Named queries that select jobs. Jobs are returned oldest first.

A listed job is a document, or an upload that has produced no document.
"""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, exists, select

from pipeline.database import jobs as job_store
from pipeline.database import reports
from pipeline.database.containers import build_upload_filter
from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import jobs
from pipeline.database.uploads import split_into_batches
from pipeline.domain.jobs import Job
from pipeline.domain.states import UNLISTED_STATES, JobKind, State
from shared.sql_connection import Database

_PREFIXES_PER_QUERY = 100
_IS_ACTIVE_EXAMPLE = (jobs.c.kind == JobKind.EXAMPLE, jobs.c.state != State.WITHDRAWN)
_SUCCESSORS = jobs.alias("successors")
# The pages of a revised document are reported once, with its current version.
_IS_NOT_REVISED = ~exists().where(
    _SUCCESSORS.c.id == jobs.c.superseded_by,
    _SUCCESSORS.c.upload_id == jobs.c.upload_id,
    jobs.c.state.in_([State.PUBLISHED, State.REJECTED]),
)
_EXAMPLE_STATUSES = PreparedStatement(
    select(jobs.c.id, jobs.c.state, jobs.c.source)
    .where(*_IS_ACTIVE_EXAMPLE)
    .order_by(jobs.c.serial)
)


class ExampleStatus(NamedTuple):
    id: str
    state: str
    source: str


def find_listed_jobs(
    connection: Connection,
    *,
    upload_id: str | None = None,
    states: Collection[State] | None = None,
    limit: int | None = None,
) -> list[Job]:
    """Return the listed jobs of `upload_id` that are in `states`. None disables a filter."""
    conditions = [reports.LISTED_JOBS_FILTER]
    if upload_id is not None:
        conditions.append(jobs.c.upload_id == upload_id)
    if states is not None:
        conditions.append(jobs.c.state.in_(states))
    return job_store.find_jobs(connection, *conditions, limit=limit)


def find_jobs_by_id_prefixes(connection: Connection, id_prefixes: Collection[str]) -> list[Job]:
    """Return the jobs whose id starts with one of `id_prefixes`, ordered within each query."""
    return [
        job
        for prefix_batch in split_into_batches(id_prefixes, _PREFIXES_PER_QUERY)
        for job in job_store.find_jobs(connection, reports.build_id_prefix_filter(*prefix_batch))
    ]


def find_jobs_by_checksum(connection: Connection, sha256: str) -> list[Job]:
    """Return the listed jobs whose file has the checksum `sha256`, except duplicates."""
    return job_store.find_jobs(
        connection,
        jobs.c.sha256 == sha256,
        jobs.c.kind.in_([JobKind.UPLOAD, JobKind.DOCUMENT]),
        jobs.c.state.not_in([*UNLISTED_STATES, State.DUPLICATE]),
    )


def find_adjacent_documents(connection: Connection, document: Job) -> tuple[Job | None, Job | None]:
    """Return the documents that directly precede and follow `document` in its upload."""
    in_upload = (
        jobs.c.upload_id == document.upload_id,
        jobs.c.kind == JobKind.DOCUMENT,
        jobs.c.state != State.REPLACED,
        jobs.c.superseded_by.is_(None),
    )
    ends_before = jobs.c.first_page + jobs.c.page_count == document.first_page
    preceding = job_store.find_jobs(connection, *in_upload, ends_before)
    following = job_store.find_jobs(
        connection, *in_upload, jobs.c.first_page == document.pages.stop
    )
    # A revision has the pages of a published document, and is the newer of the two.
    return next(reversed(preceding), None), next(reversed(following), None)


def find_member_jobs(connection: Connection, container: Job) -> list[Job]:
    """Return the listed jobs of the members of `container`, at every depth."""
    tree_jobs = job_store.find_jobs(
        connection,
        reports.LISTED_JOBS_FILTER,
        jobs.c.root_id == (container.root_id or container.id),
    )
    return [job for job in tree_jobs if job.source.startswith(f"{container.source}/")]


def find_failed_ranges(connection: Connection, upload_id: str) -> list[Job]:
    """Return the page-range jobs of `upload_id` that are FAILED."""
    return job_store.find_jobs(
        connection,
        jobs.c.upload_id == upload_id,
        jobs.c.kind == JobKind.RANGE,
        jobs.c.state == State.FAILED,
    )


def find_unclassified_or_blank_jobs(connection: Connection, upload_id: str) -> list[Job]:
    """Return the jobs of `upload_id` that are UNCLASSIFIED or BLANK."""
    return job_store.find_jobs(
        connection,
        jobs.c.upload_id == upload_id,
        jobs.c.state.in_([State.UNCLASSIFIED, State.BLANK]),
    )


def list_unclassified_upload_ids(connection: Connection) -> list[str]:
    """Return the id of each upload that has an UNCLASSIFIED job, in no defined order."""
    query = select(jobs.c.upload_id).where(jobs.c.state == State.UNCLASSIFIED).distinct()
    return list(connection.scalars(query))


def list_examples(connection: Connection) -> list[Job]:
    """Return the example jobs that are not WITHDRAWN."""
    return job_store.find_jobs(connection, *_IS_ACTIVE_EXAMPLE)


def list_example_statuses(connection: Connection) -> list[ExampleStatus]:
    """Return three columns of `list_examples`. Every catalog lookup runs this cheaper query."""
    return [ExampleStatus(*row) for row in _EXAMPLE_STATUSES.fetch_all(connection, {})]


def iterate_jobs_of_kind(database: Database, kind: JobKind) -> Iterator[list[Job]]:
    """Yield batches of the jobs of `kind`."""
    return reports.iterate_job_batches(database, jobs.c.kind == kind)


def iterate_current_documents(
    database: Database, type_name: str, states: Collection[State]
) -> Iterator[list[Job]]:
    """Yield batches of the documents of `type_name` that are in `states` and not superseded."""
    return reports.iterate_job_batches(
        database,
        jobs.c.type == type_name,
        jobs.c.state.in_(states),
        jobs.c.superseded_by.is_(None),
    )


def iterate_retryable_jobs(database: Database) -> Iterator[list[Job]]:
    """Yield batches of the FAILED and NEEDS_REVIEW jobs that have a state to resume at.

    Page ranges are excluded, because a failed range is retried with its upload.
    """
    return reports.iterate_job_batches(
        database,
        jobs.c.state.in_([State.FAILED, State.NEEDS_REVIEW]),
        jobs.c.resume_at.is_not(None),
        jobs.c.kind != JobKind.RANGE,
    )


def iterate_jobs_of_uploads(database: Database, upload_ids: Collection[str]) -> Iterator[list[Job]]:
    """Yield batches of the listed jobs of `upload_ids` (at most 1,000) and of their members."""
    return reports.iterate_job_batches(
        database, reports.LISTED_JOBS_FILTER, _IS_NOT_REVISED, build_upload_filter(upload_ids)
    )


def iterate_changed_jobs(database: Database, since: datetime | None) -> Iterator[list[Job]]:
    """Yield batches of the listed jobs that are scheduled, or changed at or after `since`.

    If `since` is None, yield every listed job.
    """
    if since is None:
        return reports.iterate_job_batches(database, reports.LISTED_JOBS_FILTER, _IS_NOT_REVISED)
    is_changed = (jobs.c.changed_at >= since) | jobs.c.due_at.is_not(None)
    return reports.iterate_job_batches(
        database, reports.LISTED_JOBS_FILTER, _IS_NOT_REVISED, is_changed
    )
