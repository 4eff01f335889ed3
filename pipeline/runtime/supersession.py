"""Rejection of documents, and supersession by corrected versions."""

from collections.abc import Sequence

from sqlalchemy import Connection

from pipeline.database import fingerprints, jobs, publications, uploads, versions
from pipeline.database.transaction import Transaction
from pipeline.domain.findings import Finding
from pipeline.domain.jobs import Job
from pipeline.domain.states import JobKind, State, can_transition
from pipeline.runtime.document_files import get_routed_location

_SUPERSEDED_CODE = "superseded"


def reject_job(
    transaction: Transaction, job: Job, finding: Finding, actor: str | None = None
) -> Job:
    """Transition `job` to REJECTED and delete its routed blob.

    Its pages remain in the original file.
    """
    routed_location = get_routed_location(job)
    updated_job = jobs.transition_job(
        transaction,
        job,
        State.REJECTED,
        actor=actor,
        note=finding.message,
        findings=(finding, *job.findings),
        location=uploads.get_upload(transaction.connection, job.upload_id).stored_at
        if routed_location
        else job.location,
        approval=None,
    )
    if routed_location:
        transaction.schedule_blob_deletion(routed_location)
    if job.kind == JobKind.DOCUMENT:
        fingerprints.delete_fingerprints(transaction.connection, job.id)
    return updated_job


def is_possibly_delivered(connection: Connection, job: Job) -> bool:
    """Return whether `job` was delivered, or may have been received during a failed attempt."""
    return job.resume_at == State.APPROVED or publications.has_delivered_revision(
        connection, job.id
    )


def select_versions_to_supersede(
    connection: Connection, predecessors: Sequence[Job]
) -> tuple[Sequence[Job], str | None]:
    """Return the `predecessors` that an approval supersedes, and the id of the delivered one."""
    for count, version in enumerate(predecessors, 1):
        if is_possibly_delivered(connection, version):
            return predecessors[:count], version.id
    return predecessors, predecessors[0].id if predecessors else None


def supersede_versions(
    transaction: Transaction, predecessors: Sequence[Job], successor: Job
) -> None:
    finding = Finding(
        _SUPERSEDED_CODE, "business", f"A corrected version replaces it: {successor.id}."
    )
    for version in (candidate for candidate in predecessors if not candidate.superseded_by):
        predecessor = jobs.update_job(transaction, version, superseded_by=successor.id)
        if can_transition(predecessor.state, State.REJECTED):
            reject_job(transaction, predecessor, finding)
        else:
            jobs.record_event(transaction, predecessor, finding.message)


def reinstate_predecessors(transaction: Transaction, refused_job: Job) -> str | None:
    """Undo the supersession of the predecessors of `refused_job`, which the destination refused.

    Return the id of the newest version that is reinstated, or else `refused_job.supersedes`.
    """
    connection, newest_id = transaction.connection, refused_job.supersedes
    if publications.has_delivered_revision(connection, refused_job.id):
        return newest_id
    note = f"The destination refused its corrected version, {refused_job.id}."
    for predecessor in versions.get_predecessors(connection, refused_job):
        if predecessor.superseded_by != refused_job.id:
            continue
        predecessor = jobs.update_job(transaction, predecessor, superseded_by=None)
        jobs.record_event(transaction, predecessor, note)
        # The approval set `supersedes` to the delivered version, skipping its pending revision.
        revision = versions.find_pending_revision(connection, predecessor)
        if revision and revision.superseded_by == refused_job.id:
            newest_id = _reinstate_revision(transaction, revision, note).id
    return newest_id


def _reinstate_revision(transaction: Transaction, revision: Job, note: str) -> Job:
    """Return the rejected `revision` to review. Its predecessor is locked until it is decided."""
    findings = tuple(finding for finding in revision.findings if finding.code != _SUPERSEDED_CODE)
    return jobs.transition_job(
        transaction,
        revision,
        # The rejection deleted the routed part. A retraction has none.
        State.NEEDS_REVIEW if revision.is_retraction else State.CLASSIFIED,
        note=note,
        findings=findings,
        needs_approval=True,
        superseded_by=None,
    )


def retire_predecessors(transaction: Transaction, published_job: Job) -> None:
    """Remove the parts and fingerprints of the versions that the revision `published_job` replaces.

    This waits for delivery, because a refusal reinstates them.
    """
    for predecessor in versions.get_predecessors(transaction.connection, published_job):
        is_revised = predecessor.upload_id == published_job.upload_id
        if is_revised and predecessor.superseded_by == published_job.id:
            remove_routed_part(transaction, predecessor.id)
            fingerprints.delete_fingerprints(transaction.connection, predecessor.id)


def remove_routed_part(transaction: Transaction, job_id: str) -> None:
    """Delete the routed blob of `job_id`, if any. Its pages remain in the original file."""
    job = jobs.get_job(transaction.connection, job_id)
    if job and (routed_location := get_routed_location(job)):
        original_location = uploads.get_upload(transaction.connection, job.upload_id).stored_at
        jobs.update_job(transaction, job, location=original_location)
        transaction.schedule_blob_deletion(routed_location)
