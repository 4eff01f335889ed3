"""Handling of files that users move manually to `reviewed-files` or to a type's container.

A moved file is only hashed, to identify its document. The routed part is regenerated from the
virus-scanned original.
"""

from collections.abc import Sequence

from pipeline.database import deletions, job_queries, jobs, notices, versions
from pipeline.domain.document_types import REJECTED_DIRECTORY, normalize_type_name
from pipeline.domain.identifiers import is_ignored_file, parse_short_id, repair_name_encoding
from pipeline.domain.jobs import Job
from pipeline.domain.states import MANUAL_ACTION_STATES, STAGE_BY_STATE, State
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.document_files import get_routed_location
from pipeline.runtime.services import Services
from pipeline.use_cases import decisions, revisions
from pipeline.use_cases.intake import derive_blob_upload_id
from shared.errors import ConflictError, NotFoundError, RefusedError
from shared.settings import MEGABYTE
from shared.storage.blobs import Blob
from shared.storage.names import INCOMING, REVIEWED

_ACTOR = "staff, by moving a file"
_UNKNOWN_FILE_MESSAGE = (
    f"It is not a document that Mailroom filed. To have it processed, put it in {INCOMING}."
)


def process_moved_blobs(services: Services, blobs: Sequence[Blob]) -> int:
    """Apply or report each of `blobs`. Return the number that must be checked again shortly."""
    blobs_by_notice_id = {
        derive_blob_upload_id(blob): blob for blob in _filter_external_blobs(services, blobs)
    }
    notice_codes = notices.renew_notices(services.database, blobs_by_notice_id)
    deferred_count = 0
    for notice_id, blob in blobs_by_notice_id.items():
        try:
            requested_type = _get_requested_type(services, blob)
        except RefusedError as error:
            deferred_count += _report_misplaced_blob(
                services, blob, "unknown-folder", error, notice_codes
            )
            continue
        try:
            # An unknown directory may since have become a type. Other notices remain valid.
            if notice_codes.get(notice_id, "unknown-folder") == "unknown-folder":
                _process_moved_blob(services, blob, requested_type)
        except ConflictError, NotFoundError:
            deferred_count += 1
        except RefusedError as error:
            deferred_count += _report_misplaced_blob(
                services, blob, "misplaced-file", error, notice_codes
            )
    return deferred_count


def delete_resolved_notices(services: Services, limit: int) -> None:
    """Check the oldest `limit` notices about misplaced files, and delete those whose file is gone.

    The timers do this too, but a pass over a large container takes hours.
    """
    with services.database.open_connection() as connection:
        subject_by_id = notices.get_subjects_by_id(
            connection, ("unknown-folder", "misplaced-file"), limit
        )
    for notice_id, location in subject_by_id.items():
        # A non-ASCII name may have been re-encoded for display, so only a listing can check it.
        if location.isascii() and not services.blobs.find_blob(location):
            notices.delete_notice(services.database, notice_id)


def _report_misplaced_blob(
    services: Services, blob: Blob, code: str, error: RefusedError, notice_codes: dict[str, str]
) -> bool:
    """Create a notice for `blob` without modifying it.

    Return True instead if it may be partly written.
    """
    if blob.is_stable and notice_codes.get(derive_blob_upload_id(blob)) != code:
        subject = repair_name_encoding(blob.location)
        notices.save_notice(
            services.database,
            derive_blob_upload_id(blob),
            blob.container,
            subject,
            code,
            str(error),
        )
    return not blob.is_stable


def _filter_external_blobs(services: Services, blobs: Sequence[Blob]) -> list[Blob]:
    """Return `blobs` without ignored files and parts that are routed, being routed or pending
    deletion.
    """
    blobs = [blob for blob in blobs if not is_ignored_file(blob.name)]
    if not blobs:
        return []
    with services.database.open_connection() as connection:
        short_ids = {parse_short_id(blob.name) for blob in blobs if blob.container != REVIEWED}
        jobs_matching_name = job_queries.find_jobs_by_id_prefixes(
            connection, {short_id for short_id in short_ids if short_id}
        )
        managed_locations = {
            job.location for job in jobs_matching_name
        } | deletions.get_pending_locations(connection)
    routing_job_ids = tuple(job.id for job in jobs_matching_name if job.state == State.CLASSIFIED)
    return [
        blob
        for blob in blobs
        if blob.location not in managed_locations
        if not any(
            job_id.startswith(parse_short_id(blob.name) or "-") for job_id in routing_job_ids
        )
    ]


def _process_moved_blob(services: Services, blob: Blob, requested_type: str) -> None:
    job = _identify_document(services, blob)
    if job.state in STAGE_BY_STATE:
        raise ConflictError(f"Document {job.id} is still being processed (state={job.state}).")
    try:
        _apply_move_decision(services, blob, job, requested_type)
    except RefusedError as error:
        # Warn the user, or deleting the blob to clear the notice would remove the only routed copy.
        if (routed_location := get_routed_location(job)) and not services.blobs.find_blob(
            routed_location
        ):
            raise RefusedError(
                f"{error} It is missing from {routed_location}: put it back."
            ) from None
        raise


def _apply_move_decision(services: Services, blob: Blob, job: Job, requested_type: str) -> None:
    if requested_type == REJECTED_DIRECTORY:
        # Both versions have the same file, so moving it rejects the published one too.
        job = _discard_pending_revision(services, job)
        decisions.reject_document(services, job, _ACTOR, moved_blob=blob)
    elif blob.container == REVIEWED or job.type != requested_type:
        decisions.set_document_type(services, job, requested_type, _ACTOR, moved_blob=blob)
    else:
        raise RefusedError(f"It is a copy of {job.title}, which is filed as {job.location}.")


def _discard_pending_revision(services: Services, job: Job) -> Job:
    """If `job` revises a published document with the same pages, discard it and return that one.

    Otherwise return `job`.
    """
    with services.database.open_connection() as connection:
        published_job = revisions.get_revised_document(connection, job)
    if not published_job or published_job.superseded_by or published_job.pages != job.pages:
        return job
    decisions.reject_document(services, job, _ACTOR)
    with services.database.open_connection() as connection:
        return jobs.get_job(connection, published_job.id) or published_job


def _get_requested_type(services: Services, blob: Blob) -> str:
    types = get_catalog_snapshot(services).catalog.types
    type_by_container = {definition.container: name for name, definition in types.items()}
    directory, separator, _ = blob.name.partition("/")
    target_name = normalize_type_name(directory) if blob.container == REVIEWED else blob.container
    if (
        blob.container == REVIEWED
        and separator
        and (target_name == REJECTED_DIRECTORY or target_name in types)
    ):
        return target_name
    if target_name in type_by_container and (separator or blob.container != REVIEWED):
        return type_by_container[target_name]
    raise RefusedError(
        f"Move it to one of these directories: {', '.join([*types, REJECTED_DIRECTORY])}."
    )


def _identify_document(services: Services, blob: Blob) -> Job:
    """Return the job whose hash matches `blob`, which may have been renamed.

    The id in the blob name breaks ties between identical documents.
    """
    if blob.size > services.settings.limits.file_megabytes * MEGABYTE:
        raise RefusedError(_UNKNOWN_FILE_MESSAGE)
    with services.files.open_and_hash(blob.location, blob.etag, blob.size) as (_, sha256):
        pass
    with services.database.open_connection() as connection:
        jobs_matching_hash = job_queries.find_jobs_by_checksum(connection, sha256)
        short_id = parse_short_id(blob.name)
        jobs_matching_name = (
            job_queries.find_jobs_by_id_prefixes(connection, {short_id}) if short_id else []
        )
    if jobs_matching_name and not jobs_matching_hash:
        # Do not suggest `incoming-files` as for an unknown file: its pages would be ingested twice.
        raise RefusedError(
            f"It is named like {jobs_matching_name[0].title} ({jobs_matching_name[0].id}), "
            "but has been edited, or that "
            "was merged or split since. Decide it in the review app, or upload a new version there."
        )
    if not jobs_matching_hash:
        raise RefusedError(_UNKNOWN_FILE_MESSAGE)
    matching_job = max(
        jobs_matching_hash,
        key=lambda job: (
            job.superseded_by is None,
            job.id in {named_job.id for named_job in jobs_matching_name},
            job.state == State.UNCLASSIFIED,
            job.state in MANUAL_ACTION_STATES,
        ),
    )
    with services.database.open_connection() as connection:
        revision = versions.find_pending_revision(connection, matching_job)
    return revision if revision and revision.pages == matching_job.pages else matching_job
