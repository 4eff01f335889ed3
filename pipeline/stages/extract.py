"""Extraction step: extract a routed document's fields from XML, invoice text or a form
template.
"""

from collections.abc import Sequence
from contextlib import nullcontext

from pipeline.database import jobs, results, uploads
from pipeline.document_intelligence.analysis_session import AnalysisSession
from pipeline.document_intelligence.extraction import SERVICE_REFUSED_CODE, extract_remotely
from pipeline.domain.fields import Extraction, Json, serialize_extraction
from pipeline.domain.findings import Finding
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.pages import Page, deserialize_page
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.states import State
from pipeline.engines import sandbox_api
from pipeline.runtime.document_files import inspect_in_sandbox, open_pages, open_upload
from pipeline.runtime.forms import extract_form_document
from pipeline.runtime.services import Services
from pipeline.runtime.supplier_profiles import load_knowledge
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.stages.route import can_run_inline
from pipeline.stages.split import DOUBTFUL_SPLIT
from shared.errors import UnusableInputError


def extract_document(services: Services, job: Job) -> Job:
    """Extract and store the fields of `job`, and transition it to FIELDS_EXTRACTED."""
    with services.database.open_connection() as connection:
        upload = uploads.get_upload(connection, job.upload_id)
        serialized_pages = uploads.get_serialized_pages(connection, job.upload_id, job.pages)
    pages, analysis_session = (
        [deserialize_page(serialized_page) for serialized_page in serialized_pages],
        AnalysisSession(services, job),
    )
    is_inline = can_run_inline(pages)

    if job.type in FINANCIAL_TYPES and upload.has_invoice_xml and job.first_page == 1:
        extraction = _extract_from_xml(services, upload, serialized_pages)
    else:
        # Only scans can be re-read at a higher resolution, so only their files are downloaded.
        with nullcontext() if is_inline else open_pages(services, job) as page_file:
            if job.type in FINANCIAL_TYPES:
                extraction = services.sandbox.call_function(
                    sandbox_api.extract_printed_invoice,
                    serialized_pages,
                    job.type,
                    page_file,
                    load_knowledge(services, pages),
                )
            else:
                extraction = extract_form_document(services, job, serialized_pages, page_file)
        # Outside the `with` block: a nested disk reservation cannot wait for space.
        extraction = extract_remotely(analysis_session, pages, extraction)
    extraction["findings"] += map(vars, _collect_upstream_findings(job, pages))
    if upload.attachment_finding and job.type in FINANCIAL_TYPES:
        extraction["findings"].append(upload.attachment_finding)

    with open_transaction(services) as transaction:
        updated_job = jobs.transition_job(
            transaction, job, State.FIELDS_EXTRACTED, keep_claim=is_inline
        )
        results.save_extraction(transaction.connection, job.id, extraction)
        analysis_session.finalize_usage(transaction)
    return updated_job


def _collect_upstream_findings(job: Job, pages: Sequence[Page]) -> list[Finding]:
    """Return the findings from reading `pages` and splitting `job` that still block the
    document.
    """
    page_findings = [
        Finding(SERVICE_REFUSED_CODE, "reading", page.doubt) for page in pages if page.doubt
    ]
    return page_findings + [finding for finding in job.findings if finding.code == DOUBTFUL_SPLIT]


def _extract_from_xml(
    services: Services, upload: Upload, serialized_pages: Sequence[bytes]
) -> Json:
    try:
        with open_upload(services, upload) as path:
            xml = inspect_in_sandbox(services, path).invoice_xml or b""
        extraction = services.sandbox.call_function(
            sandbox_api.extract_xml_invoice, serialized_pages, xml, upload.extension != ".pdf"
        )
    except UnusableInputError as error:
        extraction = Extraction(findings=(Finding(error.code, "file", error.message),))
    return serialize_extraction(extraction)
