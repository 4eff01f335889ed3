"""Reviewer decisions on one document. Each decision is one transaction.

Each function takes the job version that the reviewer saw and raises ConflictError if it has
changed. A decision on a published document applies to a new version of it, which is returned.
"""

import json
from typing import Any

from sqlalchemy import Connection

from pipeline.database import (
    fingerprints,
    job_queries,
    jobs,
    reports,
    results,
    search_index,
    uploads,
    versions,
)
from pipeline.database.transaction import Transaction
from pipeline.domain.approval import create_approval
from pipeline.domain.corrections import Correction, apply_corrections
from pipeline.domain.fields import Extraction, Row
from pipeline.domain.findings import FAILURE_CODE, Finding
from pipeline.domain.identifiers import SHORT_ID_LENGTH
from pipeline.domain.jobs import Job
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.regrouping import has_same_fields
from pipeline.domain.states import STAGE_BY_STATE, JobKind, State, can_transition
from pipeline.runtime import supersession
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.document_files import (
    get_routed_location,
    load_upload,
    open_part_file,
)
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.use_cases import revisions
from pipeline.use_cases.type_examples import add_examples
from shared.errors import RefusedError
from shared.storage.blobs import Blob

AMENDABLE_STATES = (State.NEEDS_REVIEW, State.REJECTED, State.PUBLISHED)
_REJECTED_CODE = "rejected"
_STATE_DESCRIPTIONS = {
    State.NEEDS_REVIEW: "waits for a decision",
    State.FAILED: "has failed",
    State.DUPLICATE: "is a duplicate",
    State.SEPARATOR: "is a separator sheet",
}
_CLEARED_VALIDATION_COLUMNS: dict[str, Any] = dict.fromkeys(
    ("approval", "resume_at", "issue_date", "amount", "currency", "supplier_key", "iban", "grade")
)


def set_document_type(
    services: Services,
    job: Job,
    type_name: str,
    actor: str,
    moved_blob: Blob | None = None,
    correction: Correction | None = None,
) -> Job:
    """Reroute `job` as `type_name`. A `correction` is saved first, and needs approval.

    `moved_blob` is the file that a user moved to request this. It is deleted after the commit.
    """
    if type_name not in get_catalog_snapshot(services).catalog.types:
        raise RefusedError(f"{type_name} is not a known type.")
    columns: dict[str, Any] = {"type": type_name, "confidence": 1.0, "findings": ()}
    keeps_values = has_same_fields(job.type, type_name)
    with open_transaction(services) as transaction:
        connection = transaction.connection
        if revisions.has_published_record(connection, job):
            is_unchanged = type_name == job.type and not job.is_retraction
            needs_approval = bool(correction) or is_unchanged
            updated_job = revisions.create_revision(
                transaction, job, actor, None, needs_approval=needs_approval, **columns
            )
            if keeps_values:
                revisions.copy_published_values(connection, job, updated_job)
            if moved_blob or not is_unchanged:
                supersession.remove_routed_part(transaction, job.id)
        else:
            needs_approval = bool(correction) or job.needs_approval
            updated_job = reroute_document(
                transaction, job, actor, needs_approval=needs_approval, **columns
            )
            if keeps_values and type_name != job.type:
                versions.copy_corrections(connection, job, job.id, type_name)
        if correction and job.type:
            corrected_type = type_name if keeps_values else job.type
            results.add_correction(connection, updated_job.id, corrected_type, correction, actor)
        if moved_blob:
            transaction.schedule_blob_deletion(moved_blob.location, moved_blob.etag)
    return updated_job


def reject_document(
    services: Services, job: Job, actor: str, comment: str = "", moved_blob: Blob | None = None
) -> Job:
    """Reject `job`. This retracts a published document, and discards an unpublished revision."""
    with open_transaction(services) as transaction:
        require_modifiable(transaction, job, State.REJECTED, "rejected")
        revised_job = None
        if revisions.has_published_record(transaction.connection, job):
            updated_job = revisions.create_retraction(transaction, job, actor, comment)
        else:
            revised_job = revisions.get_revised_document(transaction.connection, job)
            finding = Finding(_REJECTED_CODE, "business", f"Rejected by {actor}. {comment}".strip())
            updated_job = supersession.reject_job(transaction, job, finding, actor)
            updated_job = revisions.withdraw_revision(transaction, updated_job, actor)
        if moved_blob:
            transaction.schedule_blob_deletion(moved_blob.location, moved_blob.etag)
    if revised_job:
        revisions.restore_routed_part(services, revised_job.id)
    return updated_job


def amend_document(
    services: Services,
    job: Job,
    correction: Correction,
    actor: str,
    approve: bool = False,
    comment: str = "",
) -> Job:
    """Save `correction`, which may be empty, and schedule `job` for revalidation.

    With `approve`, accept the current findings. Any new finding blocks the document again.
    """
    with services.database.open_connection() as connection:
        is_published = job.state != State.NEEDS_REVIEW and revisions.has_published_record(
            connection, job
        )
        source = revisions.get_value_source(connection, job) if is_published else job
        result = results.get_result(connection, source.id)
        previous_corrections = results.get_corrections(connection, source.id, job.type or "")
        if not (result and job.type and job.state in AMENDABLE_STATES):
            raise RefusedError(_explain_refusal(job, "approved" if approve else "corrected"))
        revisions.require_current_version(connection, job)
    extraction = apply_corrections(result.machine, [*previous_corrections, correction])
    changed_names = [*correction.fields, *correction.tables]
    note = _format_amendment_note(changed_names, approve, comment)
    approval = create_approval(source, extraction, actor) if approve else None
    with open_transaction(services) as transaction:
        if is_published:
            updated_job = revisions.create_revision(
                transaction, job, actor, note, approval=approval, needs_approval=True
            )
            revisions.copy_published_values(transaction.connection, job, updated_job)
        else:
            updated_job = jobs.transition_job(
                transaction,
                job,
                # A rejected document has no routed blob, so it must be routed again.
                State.FIELDS_EXTRACTED if get_routed_location(job) else State.CLASSIFIED,
                actor=actor,
                note=note,
                approval=approval,
                needs_approval=True,
                findings=tuple(item for item in job.findings if item.code != _REJECTED_CODE),
            )
        if changed_names:
            results.add_correction(
                transaction.connection, updated_job.id, job.type, correction, actor
            )
    # Make the commit durable now, because no retry can reproduce user input.
    services.database.flush_to_disk()
    return updated_job


def can_retry(job: Job) -> bool:
    # Retry is the only way to recover a rejected file, because a resubmission would be a duplicate.
    is_rejected_file = job.state == State.REJECTED and not (job.pages or job.superseded_by)
    is_stopped = is_rejected_file or job.state in (State.FAILED, State.NEEDS_REVIEW)
    return is_stopped and job.resume_at is not None


def retry_job(services: Services, job: Job, actor: str) -> Job:
    """Resume `job` from the step that failed or was refused."""
    if job.kind == JobKind.RANGE:
        raise RefusedError(f"Pages are retried with their file. Its id is {job.upload_id}.")
    if not can_retry(job):
        raise RefusedError(_explain_refusal(job, "retried"))
    with open_transaction(services) as transaction:
        updated_job = _resume_job(transaction, job, actor)
        if job.resume_at == State.READING:
            for failed_range in job_queries.find_failed_ranges(transaction.connection, job.id):
                _resume_job(transaction, failed_range, actor)
    return updated_job


def create_example(services: Services, job: Job, actor: str) -> str:
    """Add the pages and values of `job` as an example of its type. Return the example's name."""
    if job.kind != JobKind.DOCUMENT or job.type is None or job.type in FINANCIAL_TYPES:
        raise RefusedError(
            "Only a classified card or form can become an example "
            f"(kind={job.kind}, type={job.type})."
        )
    with services.database.open_connection() as connection:
        result = results.get_result(connection, job.id)
        corrections = results.get_corrections(connection, job.id, job.type)
    extraction = apply_corrections(result.machine, corrections) if result else Extraction()
    values = {
        "fields": _get_source_texts(extraction.fields),
        "tables": {
            name: list(map(_get_source_texts, rows)) for name, rows in extraction.tables.items()
        },
    }
    upload, stem = load_upload(services, job), f"{job.type}/reviewed-{job.id[:SHORT_ID_LENGTH]}"
    with open_part_file(services, upload, job.pages) as part_path:
        name, values_json = (
            f"{stem}{upload.extension}",
            json.dumps(values, ensure_ascii=False, indent=2),
        )
        add_examples(services, [(name, part_path), (f"{stem}.json", values_json.encode())])
    with open_transaction(services) as transaction:
        jobs.record_event(transaction, job, f"Became the example {name}", actor)
    return name


def reroute_document(
    transaction: Transaction, job: Job, actor: str | None, **classification_columns: Any
) -> Job:
    require_modifiable(transaction, job, State.CLASSIFIED, "given a type")
    updated_job = jobs.transition_job(
        transaction,
        job,
        State.CLASSIFIED,
        actor=actor,
        **_CLEARED_VALIDATION_COLUMNS,
        **classification_columns,
    )
    delete_extracted_values(transaction, job)
    return updated_job


def delete_extracted_values(transaction: Transaction, job: Job) -> None:
    if result := results.get_result(transaction.connection, job.id):
        pages = uploads.load_job_pages(transaction.connection, job)
        search_index.replace_value_terms(transaction.connection, job, pages, result.corrected, None)
        results.delete_result(transaction.connection, job.id)
    fingerprints.delete_fingerprints(transaction.connection, job.id)


def require_modifiable(
    transaction: Transaction, job: Job, target_state: State, action: str
) -> None:
    """Raise RefusedError unless `job`, or a revision of it, can enter `target_state`."""
    revisions.require_current_version(transaction.connection, job)
    if revisions.has_published_record(transaction.connection, job):
        if job.is_retraction and target_state == State.REJECTED:
            raise RefusedError(f"{job.title} is already retracted.")
        return
    is_supported_kind = job.kind == JobKind.DOCUMENT or (
        job.kind == JobKind.UPLOAD and target_state == State.REJECTED
    )
    if (
        not is_supported_kind
        or job.state in STAGE_BY_STATE
        or not can_transition(job.state, target_state)
    ):
        raise RefusedError(_explain_refusal(job, action))
    if supersession.is_possibly_delivered(transaction.connection, job):
        raise RefusedError(
            f"{job.title} may have been delivered, so it cannot be {action}. Retry it first."
        )


def find_predecessor(connection: Connection, id_prefix: str) -> Job:
    """Return the document with `id_prefix` that a corrected file will supersede."""
    job = reports.find_listed_job(connection, id_prefix)
    # Superseding a duplicate would leave the original document active alongside the correction.
    if job.state == State.DUPLICATE:
        duplicate_message = job.findings[0].message
        raise RefusedError(
            f"{job.title} is a duplicate. {duplicate_message} Correct that one's document."
        )
    return job


def _explain_refusal(job: Job, action: str) -> str:
    """Return the error message explaining why `action` is not allowed for `job`."""
    if job.state in STAGE_BY_STATE:
        return f"{job.title} is still being processed. Try again shortly."
    if not job.pages and job.state == State.NEEDS_REVIEW:
        return f"{job.title} could not be read, so it cannot be {action}. Upload a corrected file."
    state_description = _STATE_DESCRIPTIONS.get(
        job.state, f"is {job.state.replace('_', ' ').lower()}"
    )
    return f"{job.title} {state_description}, so it cannot be {action}."


def _resume_job(transaction: Transaction, job: Job, actor: str) -> Job:
    assert job.resume_at
    retained_findings = tuple(
        finding for finding in job.findings if job.pages and finding.code != FAILURE_CODE
    )
    return jobs.transition_job(
        transaction,
        job,
        job.resume_at,
        actor=actor,
        note="Retry",
        findings=retained_findings,
        resume_at=None,
    )


def _format_amendment_note(changed_names: list[str], approve: bool, comment: str) -> str | None:
    notes = [changed_names and f"Corrected {', '.join(changed_names)}.", approve and "Approved."]
    return " ".join(note for note in (*notes, comment) if isinstance(note, str) and note) or None


def _get_source_texts(row: Row) -> dict[str, str]:
    return {name: cell.text for name, cell in row.items()}
