"""The blobs that SQL says are stored: originals, parts and published records."""

import json
from collections.abc import Collection, Sequence

from sqlalchemy import Connection, select

from pipeline.database import jobs as job_store
from pipeline.database.publications import Publication
from pipeline.database.tables import jobs, publications, uploads
from pipeline.domain.identifiers import sanitize_blob_name
from pipeline.domain.jobs import Job
from pipeline.domain.states import JobKind
from shared.storage.names import PUBLISHED

_BATCH_SIZE = 200


def find_jobs_after(connection: Connection, serial: int) -> list[Job]:
    """Return the next batch of uploads and documents whose serial is above `serial`."""
    # An inequality keeps the query on the primary key, instead of the index on `kind`.
    conditions = (jobs.c.serial > serial, jobs.c.kind.not_in([JobKind.EXAMPLE, JobKind.RANGE]))
    return job_store.find_jobs(connection, *conditions, limit=_BATCH_SIZE)


def get_originals(
    connection: Connection, upload_ids: Collection[str]
) -> dict[str, tuple[str, str]]:
    """Return (location, SHA-256) by upload id, for each of `upload_ids` that has a stored copy."""
    query = select(uploads.c.id, uploads.c.stored_at, uploads.c.sha256)
    return {
        row.id: (row.stored_at, row.sha256)
        for row in connection.execute(query.where(uploads.c.id.in_(upload_ids)))
        if row.stored_at and row.sha256
    }


def get_current_publications(
    connection: Connection, batch: Sequence[Job]
) -> dict[str, list[Publication]]:
    """Return by job id the last delivered revision of each job in `batch`, then any later ones."""
    query = select(publications).where(publications.c.job_id.in_([job.id for job in batch]))
    revisions_by_job_id: dict[str, list[Publication]] = {}
    for row in connection.execute(query.order_by(publications.c.job_id, publications.c.revision)):
        if row.delivered_at:
            revisions_by_job_id[row.job_id] = []
        if row.job_id in revisions_by_job_id:
            revisions_by_job_id[row.job_id].append(Publication(**row._asdict()))
    return revisions_by_job_id


def get_record_location(publication: Publication) -> str:
    type_name = json.loads(publication.body)["type"] or ""
    return f"{PUBLISHED}/{sanitize_blob_name(type_name)}/{publication.job_id}.json"
