"""Validation step: score a document and decide whether to approve, hold or reject it."""

from dataclasses import replace

from pipeline.database import (
    fingerprints,
    jobs,
    publications,
    results,
    search_index,
    uploads,
    versions,
)
from pipeline.domain.approval import apply_approval, compute_content_digest, get_valid_approval
from pipeline.domain.corrections import apply_corrections
from pipeline.domain.identifiers import compute_digest
from pipeline.domain.jobs import Job
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.records import build_record
from pipeline.domain.states import STAGE_BY_STATE, State
from pipeline.runtime.forms import collect_form_findings, record_form_approval
from pipeline.runtime.invoice_validation import ValidationResult, validate_invoice
from pipeline.runtime.services import Services
from pipeline.runtime.supersession import select_versions_to_supersede, supersede_versions
from pipeline.runtime.supplier_profiles import learn_sample, record_supplier
from pipeline.runtime.unit_of_work import open_transaction, retry_on_conflict
from pipeline.runtime.uploaded_versions import compare_with_predecessor
from pipeline.stages.invoice_corrections import check_correction
from pipeline.stages.publish import is_webhook_enabled_for
from pipeline.stages.retract import approve_retraction
from pipeline.stages.revision import defer_reextraction
from pipeline.stages.route import can_run_inline
from shared.errors import UnavailableError


def validate_document(services: Services, job: Job) -> Job:
    """Validate `job`, retrying if a concurrent document takes the same fingerprint or term rank."""
    if job.is_retraction:
        return approve_retraction(services, job)
    return retry_on_conflict(lambda: _attempt_validation(services, job))


def _attempt_validation(services: Services, job: Job) -> Job:
    with services.database.open_connection() as connection:
        result, pages = (
            results.get_result(connection, job.id),
            uploads.load_job_pages(connection, job),
        )
        assert result and job.type
        extraction = apply_corrections(
            result.machine, results.get_corrections(connection, job.id, job.type)
        )
        predecessors = versions.get_predecessors(connection, job)
        upload_job = jobs.get_job(connection, job.upload_id) if job.needs_approval else None
        is_in_corrected_file = bool(upload_job and upload_job.supersedes)
        version_findings = compare_with_predecessor(connection, job, extraction, predecessors)
        superseded_versions, superseded_id = select_versions_to_supersede(connection, predecessors)
        if job.type in FINANCIAL_TYPES:
            policy = services.settings.policy
            validation_result = validate_invoice(
                connection, job, extraction, pages, predecessors, policy
            )
            findings, ranks = check_correction(connection, job, extraction, predecessors)
            validation_result = replace(
                validation_result,
                findings=(*findings, *validation_result.findings),
                rank_by_digest=ranks | validation_result.rank_by_digest,
            )
        else:
            findings = collect_form_findings(services, job.type, extraction)
            validation_result = ValidationResult(findings)

    validation_result = replace(
        validation_result,
        findings=(*version_findings, *validation_result.findings),
        # A revision always waits for a reviewer, because its predecessor is still published.
        should_reject=validation_result.should_reject
        and not any(version.upload_id == job.upload_id for version in predecessors),
    )
    approval = get_valid_approval(job, extraction)
    findings = apply_approval(job, validation_result.findings, approval, is_in_corrected_file)
    blocking_findings = [finding for finding in findings if finding.is_blocking]
    is_rejected = validation_result.should_reject and not approval
    state = (
        State.REJECTED
        if is_rejected
        else State.NEEDS_REVIEW
        if blocking_findings
        else State.APPROVED
    )
    if state == State.NEEDS_REVIEW and (published_job := defer_reextraction(services, job)):
        return published_job
    is_accepted = state == State.APPROVED
    if is_accepted and any(version.state in STAGE_BY_STATE for version in superseded_versions):
        raise UnavailableError(f"A predecessor of document {job.id} is still being processed.")
    sample = None
    if supplier_check := validation_result.supplier_check:
        # Master data adds values after the approval has been matched to what the reviewer saw.
        extraction = supplier_check.extraction
        if is_accepted and approval:
            sample = learn_sample(services, job, result.machine, extraction)

    with open_transaction(services) as transaction:
        updated_job = jobs.transition_job(
            transaction,
            job,
            *(State.VALIDATED, State.SCORED, state),
            note=" ".join(finding.message for finding in blocking_findings) or None,
            keep_claim=can_run_inline(pages) and not is_webhook_enabled_for(services, job),
            findings=findings
            if is_accepted
            else apply_approval(job, validation_result.findings, None, is_in_corrected_file),
            approval=approval if is_accepted else None,
            supersedes=superseded_id if is_accepted else job.supersedes,
            resume_at=None,
            **validation_result.columns,
        )
        rank_by_digest = {} if is_rejected else validation_result.rank_by_digest
        fingerprints.replace_fingerprints(transaction.connection, job.id, rank_by_digest)
        extraction_json = results.save_validated_result(
            transaction.connection, job.id, extraction, validation_result.scores
        )
        search_index.replace_value_terms(
            transaction.connection, job, pages, result.corrected, extraction
        )
        if is_accepted:
            record = build_record(updated_job, extraction_json, validation_result.scores)
            record["state"] = State.PUBLISHED.value
            content_hash = compute_content_digest(job.type, extraction)
            # Include the superseded id in the digest: it may have changed since the destination
            # refused the record.
            publications.add_revision(
                transaction.connection,
                record,
                compute_digest(content_hash, superseded_id) if superseded_id else content_hash,
            )
            supersede_versions(transaction, superseded_versions, job)
            if approval:
                record_form_approval(transaction.connection, job, extraction, predecessors)
        if supplier_check:
            record_supplier(
                transaction, updated_job, supplier_check, validation_result.findings, sample
            )
    return updated_job
