"""Aggregate queries that count pages, for progress reports.

A file is an upload that is not a member of another. Its pages include those of its members.
"""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from pipeline.database import jobs as job_store
from pipeline.database.containers import build_upload_filter
from pipeline.database.reports import LISTED_JOBS_FILTER
from pipeline.database.tables import events, jobs, pages, uploads
from pipeline.domain.jobs import Job
from pipeline.domain.states import JobKind, State

_FILE_ID = func.coalesce(jobs.c.root_id, jobs.c.upload_id)
# An upload whose pages have not been counted yet, or cannot be, counts as one page.
_PAGE_COUNT = case(
    (jobs.c.kind.in_([JobKind.DOCUMENT, JobKind.RANGE]), jobs.c.page_count),
    else_=func.coalesce(
        select(uploads.c.page_count).where(uploads.c.id == jobs.c.id).scalar_subquery(), 1
    ),
)


class PageGroup(NamedTuple):
    # A file id or an interval index.
    key: Any
    state: str
    is_approved: int
    page_count: int
    # The number of those pages that an upload has read so far.
    read_count: int


class RecentEvent(NamedTuple):
    at: datetime
    state: str
    kind: str
    file_id: str
    page_count: int


def count_pages_by_file(connection: Connection, file_ids: Collection[str]) -> list[PageGroup]:
    # Without the subquery, SQLite prefers the index of states and scans every job.
    serials = select(jobs.c.serial).where(build_upload_filter(file_ids)).correlate(None)
    return _count_pages(connection, _FILE_ID, jobs.c.serial.in_(serials))


def count_pages_by_interval(
    connection: Connection, start_times: Sequence[datetime]
) -> list[PageGroup]:
    """Count all pages by the index of the last of `start_times` that precedes their job."""
    cases = [(jobs.c.created_at >= time, index) for index, time in enumerate(start_times)]
    return _count_pages(connection, case(*reversed(cases), else_=0))


def get_creation_times(connection: Connection) -> list[datetime]:
    """Return the creation times of the first and the last upload or document, if any."""
    is_reported = (jobs.c.kind + "").in_([JobKind.UPLOAD, JobKind.DOCUMENT])
    query = select(jobs.c.created_at).where(is_reported)
    return sorted(
        time
        for order in (jobs.c.serial, jobs.c.serial.desc())
        for time in connection.scalars(query.order_by(order).limit(1))
    )


def list_recent_events(connection: Connection, limit: int) -> list[RecentEvent]:
    """Return the `limit` latest events, newest first."""
    query = select(events.c.at, events.c.state, jobs.c.kind, _FILE_ID, _PAGE_COUNT).join_from(
        events, jobs
    )
    rows = connection.execute(query.order_by(events.c.serial.desc()).limit(limit))
    return [RecentEvent(*row) for row in rows]


def list_files(connection: Connection, limit: int, before_serial: int | None = None) -> list[Job]:
    """Return the jobs of up to `limit` files, newest first."""
    query = select(jobs).where(
        # Concatenation makes the query follow the primary key and stop after `limit` rows.
        jobs.c.kind + "" == JobKind.UPLOAD,
        jobs.c.state != State.WITHDRAWN,
        jobs.c.container_id.is_(None),
        *([] if before_serial is None else [jobs.c.serial < before_serial]),
    )
    rows = connection.execute(query.order_by(jobs.c.serial.desc()).limit(limit)).mappings()
    return [job_store.deserialize_job(row) for row in rows]


def _count_pages(
    connection: Connection, key: ColumnElement[Any], *conditions: ColumnElement[bool]
) -> list[PageGroup]:
    """Count each page once: among the versions made from it, under the one that is current."""
    versions = jobs.alias("versions")
    has_version = exists().where(versions.c.upload_id + "" == jobs.c.upload_id)
    is_revised = has_version.where(versions.c.id == jobs.c.superseded_by)
    is_pending_revision = has_version.where(
        versions.c.id == jobs.c.supersedes, versions.c.superseded_by.is_(None)
    )
    read_count = select(func.count()).where(pages.c.upload_id == jobs.c.id).scalar_subquery()
    # SQL Server cannot group by an expression that has parameters, hence the subquery.
    rows = (
        select(
            key.label("group_key"),
            jobs.c.state,
            case((jobs.c.approval.is_(None), 0), else_=1).label("is_approved"),
            _PAGE_COUNT.label("page_count"),
            case((jobs.c.state == State.READING, read_count), else_=0).label("read_count"),
        )
        .where(LISTED_JOBS_FILTER, *conditions)
        .where(jobs.c.superseded_by.is_(None) | ~is_revised)
        .where(jobs.c.supersedes.is_(None) | ~is_pending_revision)
        .subquery()
    )
    columns = (rows.c.group_key, rows.c.state, rows.c.is_approved)
    query = select(*columns, func.sum(rows.c.page_count), func.sum(rows.c.read_count))
    return [
        PageGroup(row[0], row[1], row[2], int(row[3]), int(row[4]))
        for row in connection.execute(query.group_by(*columns))
    ]
