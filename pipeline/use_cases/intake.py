"""Job creation for files dropped in a container or submitted directly."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sqlalchemy.exc import IntegrityError

from pipeline.database import jobs, uploads
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import derive_id, is_ignored_file, repair_name_encoding
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.states import JobKind, State
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.runtime.upload_registration import SUBMITTED_PREFIX, register_upload
from pipeline.stages.ingest import create_size_limit_finding
from shared.errors import ConflictError
from shared.settings import MEGABYTE
from shared.sql_connection import get_utc_now
from shared.storage.blobs import Blob, compute_sha256
from shared.storage.names import EXAMPLES


def is_dropped_file(location: str) -> bool:
    return not (is_ignored_file(location) or location.startswith(SUBMITTED_PREFIX))


def derive_blob_upload_id(blob: Blob) -> str:
    """Return the upload id for `blob`. It includes the ETag, because a name can be reused."""
    return derive_id(blob.location, blob.etag)


def register_dropped_blobs(services: Services, blobs: Sequence[Blob], enqueue: bool = True) -> None:
    blobs_by_upload_id = {derive_blob_upload_id(blob): blob for blob in blobs}
    with services.database.open_connection() as connection:
        existing_ids = uploads.find_existing_ids(connection, blobs_by_upload_id)
    for upload_id, blob in blobs_by_upload_id.items():
        if upload_id not in existing_ids:
            kind = JobKind.EXAMPLE if blob.container == EXAMPLES else JobKind.UPLOAD
            upload = Upload(upload_id, blob.location, blob.etag, blob.size)
            _register_upload(
                services, upload, _create_upload_job(upload_id, kind, blob.name), enqueue=enqueue
            )


def derive_submission_id(path: Path, source: str, supersedes: str | None = None) -> str:
    """Return the upload id for `path`. The same `source` and content always give the same id."""
    return derive_id(source, compute_sha256(path), supersedes)


def submit_file(
    services: Services,
    path: Path,
    source: str,
    actor: str | None = None,
    supersedes: str | None = None,
) -> str:
    """Copy the local file `path` to `incoming-files` and return its upload id."""
    file_stat, limit_megabytes = path.stat(), services.settings.limits.file_megabytes
    is_oversized = file_stat.st_size > limit_megabytes * MEGABYTE
    # An oversized file is neither read nor copied, so its id is derived from its metadata.
    oversized_upload_id = derive_id(source, file_stat.st_size, file_stat.st_mtime_ns)
    upload_id = (
        oversized_upload_id if is_oversized else derive_submission_id(path, source, supersedes)
    )
    with services.database.open_connection() as connection:
        existing_job = jobs.get_job(connection, upload_id)
    # Until ingestion completes, upload the staged copy again in case it was deleted.
    if existing_job and State.UPLOADED not in (existing_job.state, existing_job.resume_at):
        return upload_id

    upload = Upload(upload_id, SUBMITTED_PREFIX + upload_id, None, file_stat.st_size)
    job = replace(_create_upload_job(upload_id, JobKind.UPLOAD, source), supersedes=supersedes)
    if is_oversized:
        _register_upload(
            services, upload, job, actor, create_size_limit_finding(upload.size, limit_megabytes)
        )
        return upload_id
    services.blobs.put_blob(upload.dropped_at, path)
    if not _register_upload(services, upload, job, actor):
        # Another process submitted the file concurrently and may already have ingested it.
        with services.database.open_connection() as connection:
            concurrent_job = jobs.get_job(connection, upload_id)
        if concurrent_job and concurrent_job.sha256:
            services.blobs.delete_blob(upload.dropped_at)
    # The minimum size limit is 1 MB, so a smaller file cannot have been refused earlier.
    if upload.size > MEGABYTE:
        _withdraw_oversized_upload(services, oversized_upload_id)
    return upload_id


def _withdraw_oversized_upload(services: Services, oversized_upload_id: str) -> None:
    """Withdraw `oversized_upload_id`, which was held for exceeding a limit that has since been
    raised.
    """
    with services.database.open_connection() as connection:
        oversized_job = jobs.get_job(connection, oversized_upload_id)
    if oversized_job and oversized_job.state == State.NEEDS_REVIEW:
        with suppress(ConflictError), open_transaction(services) as transaction:
            jobs.transition_job(
                transaction, oversized_job, State.WITHDRAWN, note="Given again under a higher limit"
            )


def _create_upload_job(upload_id: str, kind: JobKind, source: str) -> Job:
    return Job(
        upload_id,
        kind,
        upload_id,
        State.UPLOADED,
        repair_name_encoding(source),
        get_utc_now(),
        get_utc_now(),
    )


def _register_upload(
    services: Services,
    upload: Upload,
    job: Job,
    actor: str | None = None,
    blocking_finding: Finding | None = None,
    enqueue: bool = True,
) -> bool:
    """Insert `upload` and `job`. Return False if another process registered them first."""
    try:
        with open_transaction(services) as transaction:
            register_upload(transaction, upload, job, actor, blocking_finding=blocking_finding)
            if not enqueue:
                transaction.pending_messages.clear()
    except IntegrityError:
        return False
    return True
