"""Ingestion step: checksum an incoming file, scan it for viruses and move it out of
`incoming-files`.
"""

from pathlib import Path

from pipeline.database import fingerprints, job_queries, jobs, uploads
from pipeline.database.transaction import Transaction
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import build_upload_blob_name
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.states import STAGE_BY_STATE, JobKind, State
from pipeline.runtime.document_files import load_upload
from pipeline.runtime.original_files import DEFAULT_CONTENT_TYPE
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction, retry_on_conflict
from shared.errors import ConflictError, InternalError, MisconfiguredError, NotFoundError
from shared.settings import MEGABYTE
from shared.storage.names import ORIGINALS, QUARANTINED, UNPROCESSED

NO_SCANNER_MESSAGE = (
    "No virus scanner is set, so files wait. Set MAILROOM_CLAMD to clamd's host:port, "
    "or to `off` to go without."
)
_MISSING_SUBMISSION_MESSAGE = (
    "The submitted copy was deleted from incoming-files. Submit the file again, then retry."
)
_DEFINITION_FILE_EXTENSIONS = (".json", ".toml")
# Users resubmit a file in order to retry it, but duplicates are not processed. Explain the
# alternative.
_RECOVERY_ADVICE = {
    State.REJECTED: "was rejected, which a reviewer can overrule",
    State.FAILED: "has failed, and can be retried",
}


def is_scanner_missing(services: Services) -> bool:
    scanning = services.settings.scanning
    return not (scanning.address or scanning.switched_off or services.blobs.is_local)


def ingest_upload(services: Services, job: Job) -> Job:
    """Check the size of the upload of `job`, scan it, then accept, hold or quarantine it."""
    if is_scanner_missing(services):
        raise MisconfiguredError(NO_SCANNER_MESSAGE)
    upload = load_upload(services, job)
    limit_megabytes = 1 if _is_definition_file(job) else services.settings.limits.file_megabytes
    if upload.size > limit_megabytes * MEGABYTE:
        return _hold_for_review(
            services, job, create_size_limit_finding(upload.size, limit_megabytes)
        )
    try:
        with services.files.open_and_hash(upload.dropped_at, upload.etag, upload.size) as (
            path,
            sha256,
        ):
            scan_finding = _scan_for_viruses(services, job, path, sha256)
            if scan_finding and scan_finding.code == "infected":
                return _quarantine_upload(services, job, upload, path, sha256, scan_finding)
            if scan_finding:
                return _hold_for_review(services, job, scan_finding)
            if job.kind == JobKind.EXAMPLE:
                return _accept_example(services, job, upload, path, sha256)
            return retry_on_conflict(lambda: _accept_upload(services, job, upload, path, sha256))
    except ConflictError:
        # Another worker won the claim. If it has already moved the file, the copy written here is
        # an orphan.
        if load_upload(services, job).stored_at not in (None, get_unprocessed_location(job)):
            services.blobs.delete_blob(get_unprocessed_location(job))
        raise
    except NotFoundError:
        if upload.etag is None:
            raise InternalError(_MISSING_SUBMISSION_MESSAGE) from None
        # A replacement blob has a different ETag, so it is a separate upload.
        with open_transaction(services) as transaction:
            updated_job = jobs.transition_job(
                transaction, job, State.WITHDRAWN, note="Removed or replaced before it was read"
            )
            _discard_unprocessed_copy(transaction, job)
        return updated_job


def create_size_limit_finding(size_bytes: int, limit_megabytes: int) -> Finding:
    return Finding(
        "too-large",
        "file",
        f"It has {size_bytes / MEGABYTE:,.1f} MB, and the limit is {limit_megabytes:,} MB. "
        "Split it into smaller files, or raise MAILROOM_MAX_FILE_MB.",
    )


def _is_definition_file(job: Job) -> bool:
    return job.kind == JobKind.EXAMPLE and job.source.lower().endswith(_DEFINITION_FILE_EXTENSIONS)


def _scan_for_viruses(services: Services, job: Job, path: Path, sha256: str) -> Finding | None:
    """Scan `path` and commit the result immediately. Return a finding if it blocks the file."""
    scan = services.scanner.scan_file(path) if services.scanner else None
    scan_result = vars(scan) if scan else {"result": "not scanned", "detail": "No scanner is set."}
    with services.database.begin_transaction() as connection:
        uploads.add_scan(connection, job.id, sha256=sha256, **scan_result)
    if scan is None or scan.result == "clean":
        return None
    if scan.result == "infected":
        return Finding("infected", "file", f"The virus scanner found {scan.signature}.")
    return Finding("not-scanned", "file", scan.detail or "")


def _hold_for_review(services: Services, job: Job, finding: Finding) -> Job:
    """Transition `job` to NEEDS_REVIEW with `finding`.

    The unscanned file stays in its container.
    """
    with open_transaction(services) as transaction:
        return jobs.transition_job(
            transaction,
            job,
            State.NEEDS_REVIEW,
            note=finding.message,
            findings=(finding,),
            resume_at=State.UPLOADED,
        )


def _quarantine_upload(
    services: Services, job: Job, upload: Upload, path: Path, sha256: str, finding: Finding
) -> Job:
    # The extension prevents a double click from opening the file.
    location = f"{QUARANTINED}/{build_upload_blob_name(job.source, job.id)}.infected"
    services.blobs.put_blob(location, path, metadata={"reason": finding.message})
    with open_transaction(services) as transaction:
        updated_job = jobs.transition_job(
            transaction,
            job,
            State.QUARANTINED,
            note=finding.message,
            findings=(finding,),
            location=location,
            sha256=sha256,
        )
        _discard_unprocessed_copy(transaction, job)
        transaction.schedule_blob_deletion(upload.dropped_at, upload.etag)
    return updated_job


def _accept_example(services: Services, job: Job, upload: Upload, path: Path, sha256: str) -> Job:
    """Accept the example `upload`.

    It stays in its container and is active until removed from there.
    """
    content = path.read_bytes() if _is_definition_file(job) else None
    state = State.FILE_PREPROCESSED if content is None else State.LEARNED
    with open_transaction(services) as transaction:
        updated_job = jobs.transition_job(transaction, job, state, sha256=sha256)
        uploads.update_upload(
            transaction.connection,
            job.id,
            sha256=sha256,
            stored_at=upload.dropped_at,
            content=content,
        )
    return updated_job


def _accept_upload(services: Services, job: Job, upload: Upload, path: Path, sha256: str) -> Job:
    with services.database.open_connection() as connection:
        matches = fingerprints.find_matches(connection, job.id, [sha256])
    # A corrected version may be byte-identical to its predecessor, and each empty file represents a
    # different missing document. Neither is a duplicate.
    if matches.earlier_jobs and upload.size and not job.supersedes:
        _restore_missing_original(services, matches.earlier_jobs[0], path)
        return _mark_as_duplicate(services, job, upload, sha256, matches.earlier_jobs[0])
    location = get_unprocessed_location(job)
    services.blobs.put_blob(location, path)
    with open_transaction(services) as transaction:
        updated_job = jobs.transition_job(
            transaction, job, State.FILE_PREPROCESSED, location=location, sha256=sha256
        )
        fingerprints.replace_fingerprints(transaction.connection, job.id, matches.rank_by_digest)
        uploads.update_upload(transaction.connection, job.id, sha256=sha256, stored_at=location)
        transaction.schedule_blob_deletion(upload.dropped_at, upload.etag)
    return updated_job


def _restore_missing_original(services: Services, original_job: Job, path: Path) -> None:
    """Restore the stored blob of `original_job` from its duplicate at `path` if it was deleted."""
    # An active job's blob is about to move, so a copy at the old location would be an orphan.
    if original_job.state in STAGE_BY_STATE or original_job.state == State.READING:
        return
    original_upload = load_upload(services, original_job)
    if original_upload.stored_at and not services.blobs.find_blob(original_upload.stored_at):
        services.blobs.put_blob(
            original_upload.stored_at, path, original_upload.content_type or DEFAULT_CONTENT_TYPE
        )


def _mark_as_duplicate(
    services: Services, job: Job, upload: Upload, sha256: str, original_job: Job
) -> Job:
    with services.database.open_connection() as connection:
        stopped_jobs = job_queries.find_listed_jobs(
            connection, upload_id=original_job.id, states=_RECOVERY_ADVICE, limit=1
        )
    advice = "".join(
        f" {stopped_job.title} ({stopped_job.id}) {_RECOVERY_ADVICE[stopped_job.state]}."
        for stopped_job in stopped_jobs
    )
    message = f"The same bytes as {original_job.source} ({original_job.id}).{advice}"
    finding = Finding("duplicate-file", "note", message)
    with open_transaction(services) as transaction:
        updated_job = jobs.transition_job(
            transaction,
            job,
            State.DUPLICATE,
            note=finding.message,
            findings=(finding,),
            location=f"{ORIGINALS}/{build_upload_blob_name(original_job.source, original_job.id)}",
            sha256=sha256,
        )
        _discard_unprocessed_copy(transaction, job)
        transaction.schedule_blob_deletion(upload.dropped_at, upload.etag)
    return updated_job


def get_unprocessed_location(job: Job) -> str:
    return f"{UNPROCESSED}/{build_upload_blob_name(job.source, job.id)}"


def _discard_unprocessed_copy(transaction: Transaction, job: Job) -> None:
    """Schedule deletion of the copy that an earlier attempt at `job` may have left after a crash or
    race.
    """
    transaction.schedule_blob_deletion(get_unprocessed_location(job))
