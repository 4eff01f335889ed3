"""Reading step: read each page once. Long files are read in concurrent page ranges."""

from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from pipeline.database import jobs, search_index, uploads
from pipeline.database.transaction import Transaction
from pipeline.document_intelligence.analysis_session import AnalysisSession
from pipeline.document_intelligence.ocr import read_pages
from pipeline.domain.fields import Json
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import build_upload_blob_name
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.parts import FileInfo
from pipeline.domain.states import JobKind, State
from pipeline.engines.sandbox_api import PageFile
from pipeline.runtime.document_files import (
    inspect_in_sandbox,
    load_upload,
    open_range_job_pages,
    open_upload,
)
from pipeline.runtime.original_files import commit_original, write_original
from pipeline.runtime.range_files import (
    PAGES_PER_RANGE,
    derive_range_job_id,
    list_page_ranges,
    store_range_files,
)
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.stages.route import build_unclassified_metadata
from pipeline.stages.unpack import list_container, unpack_container
from shared.errors import UnusableInputError
from shared.sql_connection import get_utc_now
from shared.storage.names import UNCLASSIFIED


def read_upload(services: Services, job: Job) -> Job:
    """Read the pages of the upload `job`, or create range jobs if it exceeds PAGES_PER_RANGE.

    A container file is unpacked instead.
    """
    upload, analysis_session = load_upload(services, job), AnalysisSession(services, job)
    with open_upload(services, upload) as path:
        try:
            file_info = inspect_in_sandbox(services, path)
            page_numbers = range(1, file_info.page_count + 1)
            serialized_pages = (
                read_pages(analysis_session, PageFile(path), page_numbers)
                if 0 < len(page_numbers) <= PAGES_PER_RANGE
                else None
            )
        except UnusableInputError as error:
            return _hold_unusable_file(services, job, upload, path, error)
    if file_info.is_container:
        return _read_container(services, job, replace(upload, content_type=file_info.content_type))
    range_jobs = [] if serialized_pages else _create_range_jobs(services, job, upload, file_info)
    with open_transaction(services) as transaction:
        if serialized_pages is None:
            updated_job = jobs.transition_job(transaction, job, State.READING)
            jobs.create_jobs(transaction, range_jobs)
        else:
            updated_job = jobs.transition_job(transaction, job, State.OCR_DONE, keep_claim=True)
            uploads.add_pages(transaction.connection, job.id, serialized_pages)
        _save_file_info(transaction, job, file_info)
        analysis_session.finalize_usage(transaction)
    return updated_job


def _read_container(services: Services, job: Job, upload: Upload) -> Job:
    message = None
    try:
        if job.kind == JobKind.EXAMPLE:
            raise UnusableInputError("unsupported", "An example must be a PDF or an image.")
        listing = list_container(services, job, upload)
        message = listing.message
        return unpack_container(services, job, upload, listing)
    except UnusableInputError as error:
        with open_upload(services, upload) as path:
            return _hold_unusable_file(services, job, upload, path, error, message)


def read_page_range(services: Services, job: Job) -> Job:
    upload, analysis_session = load_upload(services, job), AnalysisSession(services, job)
    with open_range_job_pages(services, upload, job) as page_file:
        serialized_pages = read_pages(analysis_session, page_file, job.pages)
    with open_transaction(services) as transaction:
        # The lock serializes range commits, so exactly one range detects that it is the last.
        upload_job = jobs.lock_job(transaction, job.upload_id)
        updated_job = jobs.transition_job(transaction, job, State.PAGES_READ)
        uploads.add_pages(transaction.connection, job.upload_id, serialized_pages)
        analysis_session.finalize_usage(transaction)
        is_complete = (
            uploads.count_pages(transaction.connection, job.upload_id) == upload.page_count
        )
        if is_complete and upload_job and upload_job.state == State.READING:
            jobs.transition_job(transaction, upload_job, State.OCR_DONE)
    return updated_job


def _save_file_info(transaction: Transaction, job: Job, file_info: FileInfo) -> None:
    uploads.update_upload(
        transaction.connection,
        job.id,
        content_type=file_info.content_type,
        extension=file_info.extension,
        page_count=file_info.page_count,
        has_invoice_xml=file_info.invoice_xml is not None,
        attachment_finding=vars(finding) if (finding := file_info.attachment_finding) else None,
    )


def _create_range_jobs(
    services: Services, job: Job, upload: Upload, file_info: FileInfo
) -> list[Job]:
    page_ranges = list_page_ranges(file_info.page_count)
    digests = store_range_files(services, upload, file_info)
    current_time = get_utc_now()
    return [
        Job(
            id=derive_range_job_id(job.id, page_range),
            kind=JobKind.RANGE,
            upload_id=job.id,
            state=State.PAGES_QUEUED,
            source=job.source,
            created_at=current_time,
            changed_at=current_time,
            root_id=job.root_id,
            first_page=page_range.start,
            page_count=len(page_range),
            sha256=sha256,
        )
        for page_range, sha256 in zip_longest(page_ranges, digests)
    ]


def _hold_unusable_file(
    services: Services,
    job: Job,
    upload: Upload,
    path: Path,
    error: UnusableInputError,
    message: Json | None = None,
) -> Job:
    """Store `upload` as an original, copy it to `unclassified-files` and hold `job` for review.

    `message` has the headers of an upload that is a message.
    """
    finding = Finding(error.code, "file", error.message)
    original_location, location = None, job.location
    if job.kind == JobKind.UPLOAD:
        original_location = write_original(services, job, upload)
        location = f"{UNCLASSIFIED}/{build_upload_blob_name(job.source, job.id)}"
        services.blobs.put_blob(
            location, path, metadata=build_unclassified_metadata(job, finding), overwrite=True
        )
    with open_transaction(services) as transaction:
        updated_job = jobs.transition_job(
            transaction,
            job,
            State.NEEDS_REVIEW,
            note=finding.message,
            findings=(finding,),
            location=location,
            resume_at=State.FILE_PREPROCESSED,
            message=message or job.message,
        )
        if message:
            search_index.replace_terms(
                transaction.connection,
                job,
                search_index.extract_source_terms(job, ()),
                search_index.extract_source_terms(updated_job, ()),
            )
        if original_location:
            commit_original(transaction, upload, original_location)
    return updated_job
