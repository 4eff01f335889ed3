"""Report queries: document records, timelines and virus scan results."""

import re
from collections.abc import Iterator, Sequence

from sqlalchemy import ColumnElement, Connection, and_, or_, select

from pipeline.database import jobs as job_store
from pipeline.database.tables import events, jobs, results, scans
from pipeline.database.uploads import split_into_batches
from pipeline.domain.fields import Json
from pipeline.domain.identifiers import ID_LENGTH
from pipeline.domain.jobs import Job
from pipeline.domain.records import build_record, format_timestamp
from pipeline.domain.states import UNLISTED_STATES, JobKind
from shared.errors import NotFoundError, RefusedError
from shared.sql_connection import Database

_BATCH_SIZE = 200

# All documents, plus uploads that produced none. Together they cover each page exactly once.
LISTED_JOBS_FILTER = and_(
    jobs.c.kind.in_([JobKind.UPLOAD, JobKind.DOCUMENT]), jobs.c.state.not_in(UNLISTED_STATES)
)


def build_id_prefix_filter(*prefixes: str) -> ColumnElement[bool]:
    # Unlike LIKE, a range condition uses the index on every database.
    bounds = ((prefix.ljust(ID_LENGTH, "0"), prefix.ljust(ID_LENGTH, "f")) for prefix in prefixes)
    return or_(
        *(jobs.c.id.between(lower_bound, upper_bound) for lower_bound, upper_bound in bounds)
    )


def find_job_by_prefix(connection: Connection, id_prefix: str) -> Job:
    """Return the one job whose id equals or starts with `id_prefix`."""
    prefix = id_prefix.strip().lower()
    is_valid_prefix = re.fullmatch(rf"[0-9a-f]{{4,{ID_LENGTH}}}", prefix)
    matching_jobs = (
        job_store.find_jobs(connection, build_id_prefix_filter(prefix), limit=2)
        if is_valid_prefix
        else []
    )
    if not matching_jobs:
        raise NotFoundError(f"No document has the id {id_prefix!r}.")
    if len(matching_jobs) > 1:
        raise RefusedError(f"Several ids start with {id_prefix!r}. Use a longer prefix.")
    return matching_jobs[0]


def find_listed_job(connection: Connection, id_prefix: str) -> Job:
    """Return the job for `id_prefix`, which must be a document or an upload that produced none."""
    job = find_job_by_prefix(connection, id_prefix)
    if job.kind not in (JobKind.UPLOAD, JobKind.DOCUMENT) or job.state in UNLISTED_STATES:
        raise RefusedError(
            f"{job.title} is {job.state.lower()}. Use the id of one of its documents."
        )
    return job


def load_records(connection: Connection, listed_jobs: Sequence[Job]) -> list[Json]:
    query = select(results.c.job_id, results.c.corrected, results.c.scores)
    results_by_job_id = {
        row.job_id: (row.corrected, row.scores)
        for job_ids in split_into_batches([job.id for job in listed_jobs])
        for row in connection.execute(query.where(results.c.job_id.in_(job_ids)))
    }
    return [build_record(job, *results_by_job_id.get(job.id, (None, None))) for job in listed_jobs]


def iterate_job_batches(
    database: Database, *conditions: ColumnElement[bool]
) -> Iterator[list[Job]]:
    """Yield batches of jobs matching `conditions`, oldest first.

    Keyset pagination keeps memory constant and avoids a long-lived cursor.
    """
    last_serial = 0
    while True:
        with database.open_connection() as connection:
            batch = job_store.find_jobs(
                connection, jobs.c.serial > last_serial, *conditions, limit=_BATCH_SIZE
            )
        if not batch:
            return
        last_serial = batch[-1].serial
        yield batch


def get_timeline(connection: Connection, job: Job) -> list[Json]:
    """Return the events of `job` and of its upload in chronological order."""
    query = select(events).where(events.c.job_id.in_([job.id, job.upload_id]))
    return [
        {
            "at": format_timestamp(row.at),
            "state": row.state,
            "actor": row.actor,
            "note": row.note,
        }
        for row in connection.execute(query.order_by(events.c.serial))
    ]


def get_scan_results(connection: Connection, job: Job) -> list[Json]:
    columns = [column for column in scans.c if column.name not in ("serial", "job_id")]
    query = select(*columns).where(scans.c.job_id == job.upload_id).order_by(scans.c.serial)
    return [{**row._asdict(), "at": format_timestamp(row.at)} for row in connection.execute(query)]
