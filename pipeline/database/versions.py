"""Queries over the versions of a document, and copying of values to a new version."""

from sqlalchemy import Connection, select

from pipeline.database import jobs as job_store
from pipeline.database.tables import corrections, jobs, results
from pipeline.domain.jobs import Job
from pipeline.domain.states import JobKind, State


def get_predecessors(connection: Connection, job: Job) -> list[Job]:
    """Return the earlier versions of `job`, newest first."""
    predecessors: list[Job] = []
    visited_ids, predecessor_id = {job.id}, job.supersedes
    while predecessor_id and (version := job_store.get_job(connection, predecessor_id)):
        # Another version may have been approved since `job` was created.
        while version.superseded_by and version.superseded_by not in visited_ids:
            successor = job_store.get_job(connection, version.superseded_by)
            assert successor
            # Several documents of one file can name the same predecessor.
            if _is_sibling(successor, job):
                return predecessors
            version = successor
        if version.id in visited_ids:
            break
        visited_ids.add(version.id)
        predecessors.append(version)
        predecessor_id = version.supersedes
    return predecessors


def _is_sibling(job: Job, other_job: Job) -> bool:
    """Return whether the jobs have different pages of one upload, or of one container file."""
    if job.upload_id != other_job.upload_id:
        return job.root_id is not None and job.root_id == other_job.root_id
    return job.first_page >= other_job.pages.stop or other_job.first_page >= job.pages.stop


def find_successors(
    connection: Connection, upload_id: str, predecessor_id: str, is_container: bool = False
) -> list[Job]:
    """Return the documents of `upload_id` whose `supersedes` is `predecessor_id`.

    With `is_container`, return those of its members.
    """
    return job_store.find_jobs(
        connection,
        (jobs.c.root_id if is_container else jobs.c.upload_id) == upload_id,
        jobs.c.supersedes == predecessor_id,
        jobs.c.kind == JobKind.DOCUMENT,
        jobs.c.state != State.REPLACED,
    )


def find_pending_revision(connection: Connection, job: Job) -> Job | None:
    """Return the new version made from the pages of `job` that has not superseded it yet."""
    if job.superseded_by:
        return None
    return next(iter(find_successors(connection, job.upload_id, job.id)), None)


def find_replacements(connection: Connection, job: Job) -> list[Job]:
    """Return the later documents that contain pages of `job` and are not superseded."""
    return job_store.find_jobs(
        connection,
        jobs.c.upload_id == job.upload_id,
        jobs.c.kind == JobKind.DOCUMENT,
        jobs.c.serial > job.serial,
        jobs.c.first_page < job.pages.stop,
        jobs.c.first_page + jobs.c.page_count > job.first_page,
        jobs.c.state != State.REPLACED,
        jobs.c.superseded_by.is_(None),
    )


def copy_extraction(connection: Connection, source_id: str, target_id: str) -> None:
    """Copy the extractor's output. Validation fills in the other columns of the result."""
    row = connection.execute(select(results).where(results.c.job_id == source_id)).mappings().one()
    connection.execute(
        results.insert(), {**row, "job_id": target_id, "corrected": None, "scores": None}
    )


def copy_corrections(
    connection: Connection, source: Job, target_id: str, target_type: str | None
) -> None:
    """Copy the corrections of `source`, with their authors and times, as those of `target_type`."""
    query = select(corrections.c.at, corrections.c.actor, corrections.c.changes).where(
        corrections.c.job_id == source.id, corrections.c.type == source.type
    )
    rows = connection.execute(query.order_by(corrections.c.serial)).mappings().all()
    for row in rows:
        connection.execute(corrections.insert(), {**row, "job_id": target_id, "type": target_type})
