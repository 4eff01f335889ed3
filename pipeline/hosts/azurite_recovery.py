"""Recovery after Azurite is killed: redo the last few seconds of blob writes and deletes recorded
in SQL.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pipeline.database import job_queries, notices, publications
from pipeline.domain.identifiers import build_part_blob_name
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.states import STAGE_BY_STATE, JobKind, State
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.document_files import (
    get_routed_location,
    load_upload,
    open_part_file,
    open_upload,
)
from pipeline.runtime.original_files import DEFAULT_CONTENT_TYPE
from pipeline.runtime.services import Services
from pipeline.stages.ingest import get_unprocessed_location
from pipeline.stages.publish import write_record
from pipeline.stages.route import build_unclassified_metadata
from pipeline.stages.unpack import restage_member
from pipeline.worker.runner import fail_job
from shared.errors import NotFoundError
from shared.sql_connection import get_utc_now
from shared.storage.names import UNCLASSIFIED

_NOTICE_SCOPE = "azurite"
_LOST_FILE_MESSAGE = (
    "Azurite was killed and lost this file. Give it to `mailroom run` again, then retry."
)


def recover_blobs(services: Services, input_files: Mapping[str, Path]) -> bool:
    """Restore lost blobs, and return whether none is still missing.

    `input_files` maps upload ids to local files.
    """
    started_at, is_complete = get_utc_now(), True
    for job in _iter_jobs(services, JobKind.UPLOAD):
        if not _restore_upload(services, job, load_upload(services, job), input_files.get(job.id)):
            is_complete = False
            notices.save_notice(
                services.database,
                job.id,
                _NOTICE_SCOPE,
                job.source,
                "lost-file",
                _LOST_FILE_MESSAGE,
            )
            if job.state in STAGE_BY_STATE:
                fail_job(services, job, _LOST_FILE_MESSAGE)
    for kind in (JobKind.UPLOAD, JobKind.DOCUMENT):
        for job in _iter_jobs(services, kind):
            # Outputs cannot be restored without the original, which already has a notice.
            with suppress(NotFoundError):
                _restore_outputs(services, job)
    notices.delete_stale_notices(services.database, _NOTICE_SCOPE, started_at)
    return is_complete


def _iter_jobs(services: Services, kind: JobKind) -> Iterator[Job]:
    for batch in job_queries.iterate_jobs_of_kind(services.database, kind):
        yield from batch


def _restore_upload(services: Services, job: Job, upload: Upload, input_path: Path | None) -> bool:
    """Restore the blob of `upload` from `input_path`, or from its previous location if a move was
    rolled back. Return whether it exists.
    """
    is_ingested = job.sha256 is not None
    expected_location = _get_expected_location(job, upload)
    previous_locations = [(get_unprocessed_location(job), None), (upload.dropped_at, upload.etag)]

    if expected_location and not services.blobs.find_blob(expected_location):
        if job.container_id:
            # A lost container has a notice of its own.
            with suppress(NotFoundError):
                restage_member(services, job)
        for location, etag in previous_locations:
            with (
                suppress(NotFoundError),
                services.files.open_and_hash(location, etag) as (path, sha256),
            ):
                if sha256 == job.sha256:
                    services.blobs.put_blob(
                        expected_location, path, upload.content_type or DEFAULT_CONTENT_TYPE
                    )
        if input_path:
            services.blobs.put_blob(
                expected_location, input_path, upload.content_type or DEFAULT_CONTENT_TYPE
            )
        if not services.blobs.find_blob(expected_location):
            return False
    for location, etag in previous_locations:
        if is_ingested and location != expected_location:
            services.blobs.delete_blob(location, etag)
    return True


def _get_expected_location(job: Job, upload: Upload) -> str | None:
    if job.state == State.QUARANTINED:
        return job.location
    return upload.dropped_at if State.UPLOADED in (job.state, job.resume_at) else upload.stored_at


def _restore_outputs(services: Services, job: Job) -> None:
    location = get_routed_location(job)
    for routing in range(1, job.routings + (location is None)):
        _delete_stale_part(services, job, routing)
    if location and job.state not in (State.CLASSIFIED, State.REPLACED):
        _restore_routed_blob(services, job, location)
    if job.state == State.PUBLISHED or (job.is_retraction and job.state == State.REJECTED):
        with services.database.open_connection() as connection:
            publication = publications.get_latest_publication(connection, job.id)
        if publication:
            write_record(services, publication)


def _delete_stale_part(services: Services, job: Job, routing: int) -> None:
    """Delete the part blob of the earlier `routing`.

    If it reappeared in a type's container, it would be treated as a manual move.
    """
    types = get_catalog_snapshot(services).catalog.types.values()
    extension = load_upload(services, job).extension or ""
    name = build_part_blob_name(job.source, job.pages, job.id, routing, extension)
    for container in (UNCLASSIFIED, *(definition.container for definition in types)):
        services.blobs.delete_blob(f"{container}/{name}")


def _restore_routed_blob(services: Services, job: Job, location: str) -> None:
    if services.blobs.find_blob(location):
        return
    upload = load_upload(services, job)
    is_unclassified = location.startswith(f"{UNCLASSIFIED}/") and job.findings
    metadata = build_unclassified_metadata(job, job.findings[0]) if is_unclassified else None
    source = (
        open_part_file(services, upload, job.pages) if job.pages else open_upload(services, upload)
    )
    with source as path:
        services.blobs.put_blob(
            location, path, upload.content_type or DEFAULT_CONTENT_TYPE, metadata
        )
