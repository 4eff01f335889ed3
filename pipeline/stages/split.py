"""Splitting step: convert a file's pages to classified documents in one transaction."""

from dataclasses import replace
from typing import Any

from pipeline.database import jobs, uploads
from pipeline.document_intelligence.analysis_session import AnalysisSession
from pipeline.document_intelligence.classification import classify_remotely
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import derive_id
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.parts import Classification, Part
from pipeline.domain.states import JobKind, State
from pipeline.engines import sandbox_api
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.document_files import get_routed_location, load_upload
from pipeline.runtime.original_files import commit_original, write_original
from pipeline.runtime.services import Services
from pipeline.runtime.supplier_parts import apply_supplier_profiles
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.runtime.uploaded_versions import select_successor
from shared.sql_connection import get_utc_now

DOUBTFUL_SPLIT = "doubtful-split"
_INITIAL_STATE_BY_ROLE = {
    "document": State.CLASSIFIED,
    "blank": State.BLANK,
    "separator": State.SEPARATOR,
}


def split_upload(services: Services, job: Job) -> Job | None:
    if job.kind == JobKind.EXAMPLE:
        with open_transaction(services) as transaction:
            return jobs.transition_job(transaction, job, State.LEARNED)
    upload, analysis_session = load_upload(services, job), AnalysisSession(services, job)
    parts = _find_parts(services, upload, analysis_session)
    original_location = write_original(services, job, upload)
    documents = [create_document_job(job, part, original_location) for part in parts]
    documents = select_successor(services, job, documents)
    with open_transaction(services) as transaction:
        jobs.transition_job(transaction, job, State.SPLIT, location=original_location)
        jobs.create_jobs(transaction, documents)
        commit_original(transaction, upload, original_location)
        analysis_session.finalize_usage(transaction)
        # The upload was previously held as unusable under different limits.
        if routed_location := get_routed_location(job):
            transaction.schedule_blob_deletion(routed_location)
        # A single document needs no distribution across workers, so claim it for routing here.
        return (
            jobs.claim_job(transaction, documents[0].id, services.worker_id)
            if len(documents) == 1
            else None
        )


def classify_pages(
    services: Services,
    upload_id: str,
    page_numbers: range,
    analysis_session: AnalysisSession | None = None,
) -> list[Part]:
    snapshot = get_catalog_snapshot(services, require_complete=True)
    with services.database.open_connection() as connection:
        serialized_pages = uploads.get_serialized_pages(connection, upload_id, page_numbers)
    parts = services.sandbox.call_function(
        sandbox_api.split_serialized_pages, serialized_pages, snapshot.path
    )
    parts = apply_supplier_profiles(services, serialized_pages, parts, snapshot.path)
    if analysis_session:
        parts = classify_remotely(analysis_session, serialized_pages, parts, snapshot.catalog)
    covered_pages = [
        page_number for part in parts for page_number in range(part.first_page, part.last_page + 1)
    ]
    if covered_pages != list(page_numbers):
        raise AssertionError(
            f"The parts cover pages {covered_pages}, expected each of {page_numbers} once."
        )
    return parts


def _find_parts(
    services: Services, upload: Upload, analysis_session: AnalysisSession
) -> list[Part]:
    page_count = upload.page_count or 0
    if not upload.has_invoice_xml:
        return classify_pages(services, upload.id, range(1, page_count + 1), analysis_session)
    parts = classify_pages(services, upload.id, range(1, page_count + 1))
    # An e-invoice is one document including its attachments, but its XML describes only one
    # invoice.
    single_part = Part(1, page_count, Classification("invoice", 1.0))
    if sum(part.classification.type == "invoice" and not part.review_reason for part in parts) > 1:
        return [
            replace(
                single_part,
                review_reason="It has the XML of one invoice, and seems to print several.",
            )
        ]
    return [single_part]


def create_document_job(parent: Job, part: Part, original_location: str | None) -> Job:
    """Return a document job for `part`.

    `parent` is the upload, or the document being regrouped.
    """
    current_time = get_utc_now()
    return Job(
        id=derive_id(parent.id, part.first_page, part.last_page),
        kind=JobKind.DOCUMENT,
        upload_id=parent.upload_id,
        state=_INITIAL_STATE_BY_ROLE[part.role],
        source=parent.source,
        created_at=current_time,
        changed_at=current_time,
        first_page=part.first_page,
        page_count=part.last_page - part.first_page + 1,
        location=original_location,
        container_id=parent.container_id,
        root_id=parent.root_id,
        message=parent.message,
        supersedes=parent.supersedes,
        needs_approval=parent.supersedes is not None,
        **(build_classification_columns(part) if part.role == "document" else {}),
    )


def build_classification_columns(part: Part) -> dict[str, Any]:
    """Return the classification of `part` as job column values."""
    part_classification, findings = part.classification, []
    if part_classification.type is None:
        explanation = part_classification.explanation or "It is of no known type."
        findings.append(
            Finding(part_classification.reason or "unknown-type", "reading", explanation)
        )
    if part.review_reason:
        findings.append(Finding(DOUBTFUL_SPLIT, "reading", part.review_reason))
    return {
        "type": part_classification.type,
        "confidence": round(float(part_classification.confidence), 3),
        "best_guess": part_classification.best_guess,
        "findings": tuple(findings),
    }
