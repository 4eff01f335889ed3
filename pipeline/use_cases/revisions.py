"""Revisions: new versions of a published document, made from the same pages.

The published version stays current until its revision is approved, and has at most one revision.
"""

import json
from typing import Any

from sqlalchemy import Connection

from pipeline.database import jobs, publications, results, search_index, uploads, versions
from pipeline.database.transaction import Transaction
from pipeline.domain.findings import RETRACTION_CODE, Finding
from pipeline.domain.jobs import Job
from pipeline.domain.states import STAGE_BY_STATE, State
from pipeline.runtime import supersession
from pipeline.runtime.document_files import get_routed_location, load_upload, open_part_file
from pipeline.runtime.original_files import DEFAULT_CONTENT_TYPE
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.stages.revision import insert_revision
from shared.errors import RefusedError
from shared.storage.blobs import compute_sha256


def has_published_record(connection: Connection, job: Job) -> bool:
    """Return whether `job` is idle and its record is out, so that a change needs a revision."""
    is_idle = job.state not in STAGE_BY_STATE and job.resume_at != State.APPROVED
    return is_idle and publications.has_delivered_revision(connection, job.id)


def require_current_version(connection: Connection, job: Job) -> None:
    if job.superseded_by:
        raise RefusedError(f"{job.title} was replaced by a corrected version: {job.superseded_by}.")
    if revision := versions.find_pending_revision(connection, job):
        raise RefusedError(
            f"{job.title} has a new version that is not published yet: {revision.id}. "
            "Decide that one."
        )


def get_revised_document(connection: Connection, job: Job) -> Job | None:
    """Return the published document from whose pages the revision `job` was made, if any."""
    predecessor = jobs.get_job(connection, job.supersedes) if job.supersedes else None
    return predecessor if predecessor and predecessor.upload_id == job.upload_id else None


def get_value_source(connection: Connection, job: Job) -> Job:
    """Return `job`, or for a retraction, the version whose values it retracted."""
    return (get_revised_document(connection, job) if job.is_retraction else None) or job


def create_revision(
    transaction: Transaction, job: Job, actor: str, note: str | None, **columns: Any
) -> Job:
    """Like `insert_revision`, but raise RefusedError unless `job` is the current version."""
    require_current_version(transaction.connection, job)
    return insert_revision(transaction, job, actor, note, **columns)


def copy_published_values(connection: Connection, job: Job, revision: Job) -> None:
    source = get_value_source(connection, job)
    if results.get_result(connection, source.id):
        versions.copy_extraction(connection, source.id, revision.id)
    versions.copy_corrections(connection, source, revision.id, revision.type)


def create_retraction(
    transaction: Transaction, job: Job, actor: str, comment: str, replacement: Job | None = None
) -> Job:
    """Retract the published `job`. `replacement` is the document that now has its pages, if any."""
    finding = Finding(RETRACTION_CODE, "business", f"Retracted by {actor}. {comment}".strip())
    retraction = create_revision(
        transaction,
        job,
        actor,
        finding.message,
        state=State.FIELDS_EXTRACTED,
        findings=(finding,),
        approval={"by": actor, "content": "", "findings": []},
        superseded_by=replacement and replacement.id,
        # A retraction is never routed, so its search terms are added here instead.
        routings=1,
    )
    pages = uploads.load_job_pages(transaction.connection, job)
    terms = search_index.extract_source_terms(retraction, pages)
    search_index.add_terms(transaction.connection, retraction, terms)
    supersession.remove_routed_part(transaction, job.id)
    return retraction


def withdraw_revision(transaction: Transaction, rejected_job: Job, actor: str) -> Job:
    """Detach `rejected_job` from the published document that it revises, if there is one.

    That document stays current, unless a merge or split has regrouped its pages.
    """
    published_job = get_revised_document(transaction.connection, rejected_job)
    if published_job is None:
        return rejected_job
    is_regrouped = published_job.pages != rejected_job.pages
    updated_job = jobs.update_job(
        transaction,
        rejected_job,
        supersedes=None,
        superseded_by=rejected_job.superseded_by or (None if is_regrouped else published_job.id),
        findings=tuple(
            finding for finding in rejected_job.findings if finding.code != RETRACTION_CODE
        ),
    )
    if not is_regrouped:
        note = f"Its new version, {rejected_job.id}, was discarded."
        jobs.record_event(transaction, published_job, note, actor)
    else:
        retract_regrouped_document(transaction, published_job.id, updated_job, actor)
    return updated_job


def retract_regrouped_document(
    transaction: Transaction, job_id: str, replacement: Job, actor: str
) -> None:
    """Retract `job_id`, whose pages are now in `replacement`, which does not supersede it."""
    job = jobs.get_job(transaction.connection, job_id)
    if job and job.is_retraction:
        supersession.supersede_versions(transaction, [job], replacement)
    elif job and not job.superseded_by:
        comment = f"Its pages were regrouped as {replacement.id}."
        create_retraction(transaction, job, actor, comment, replacement)


def restore_routed_part(services: Services, job_id: str) -> None:
    """Write the part of `job_id` to the location in its record, if a discarded revision had
    removed it.
    """
    with services.database.open_connection() as connection:
        job = jobs.get_job(connection, job_id)
        publication = publications.get_latest_publication(connection, job_id)
        if not (job and publication) or job.is_retraction or job.superseded_by:
            return
        if versions.find_pending_revision(connection, job):
            return
    location = get_routed_location(job) or json.loads(publication.body)["location"]
    if services.blobs.find_blob(location) and location == job.location:
        return
    upload = load_upload(services, job)
    with open_part_file(services, upload, job.pages) as part_path:
        # Commit first, so that the audit never takes the blob for a file that a user moved.
        with open_transaction(services) as transaction:
            jobs.update_job(transaction, job, location=location, sha256=compute_sha256(part_path))
        services.blobs.put_blob(location, part_path, upload.content_type or DEFAULT_CONTENT_TYPE)


def designate_version(services: Services, job: Job, is_new_version: bool, actor: str) -> Job:
    """Choose whether `job` is the one document of its file that supersedes the upload's target."""
    with open_transaction(services) as transaction:
        predecessor_id = get_upload_target(transaction.connection, job)
        if predecessor_id is None:
            raise RefusedError(f"{job.title} is not waiting as part of an uploaded new version.")
        # Serialize concurrent choices within the upload or its outermost container file.
        upload_id = job.root_id or job.upload_id
        jobs.lock_job(transaction, upload_id)
        successors = versions.find_successors(
            transaction.connection, upload_id, predecessor_id, is_container=bool(job.root_id)
        )
        for other_job in successors if is_new_version else ():
            if other_job.id != job.id:
                _set_predecessor(transaction, other_job, None, actor)
        return _set_predecessor(transaction, job, predecessor_id if is_new_version else None, actor)


def get_upload_target(connection: Connection, job: Job) -> str | None:
    """Return the id that the file of `job` was uploaded to supersede, while that can change."""
    upload_job = jobs.get_job(connection, job.upload_id)
    is_waiting = job.pages and job.state in (State.NEEDS_REVIEW, State.UNCLASSIFIED)
    if not (is_waiting and upload_job and upload_job.supersedes):
        return None
    if job.supersedes not in (None, upload_job.supersedes):
        return None
    predecessor = jobs.get_job(connection, upload_job.supersedes)
    if predecessor and predecessor.superseded_by and not job.supersedes:
        return None
    return None if supersession.is_possibly_delivered(connection, job) else upload_job.supersedes


def _set_predecessor(
    transaction: Transaction, job: Job, predecessor_id: str | None, actor: str
) -> Job:
    if job.state in STAGE_BY_STATE or supersession.is_possibly_delivered(
        transaction.connection, job
    ):
        raise RefusedError(f"{job.title} is already being processed as the new version.")
    note = f"It supersedes {predecessor_id or 'no document'}."
    if job.state != State.NEEDS_REVIEW:
        jobs.record_event(transaction, job, note, actor)
        return jobs.update_job(transaction, job, supersedes=predecessor_id)
    return jobs.transition_job(
        transaction,
        job,
        State.FIELDS_EXTRACTED,
        actor=actor,
        note=note,
        supersedes=predecessor_id,
        approval=None,
    )
