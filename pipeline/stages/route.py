"""Routing step: copy a document's pages from its original into the container for its type."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pipeline.database import jobs, results, search_index, uploads
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import build_part_blob_name, format_page_range
from pipeline.domain.jobs import Job
from pipeline.domain.pages import Page
from pipeline.domain.states import State
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.document_files import get_routed_location, open_job_part
from pipeline.runtime.original_files import DEFAULT_CONTENT_TYPE
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction
from shared.errors import ConflictError
from shared.storage.blobs import compute_sha256
from shared.storage.names import UNCLASSIFIED


def route_document(services: Services, job: Job) -> Job:
    with services.database.open_connection() as connection:
        upload, pages = (
            uploads.get_upload(connection, job.upload_id),
            uploads.load_job_pages(connection, job),
        )
        # A revision starts from the published values, and a rejected document keeps its values.
        has_values = (job.routings or job.supersedes) and results.get_result(connection, job.id)
    definition = get_catalog_snapshot(services).catalog.types.get(job.type or "")
    findings = job.findings
    if definition is None and job.type:
        findings = (Finding("unknown-type", "reading", f"{job.type} is no longer a known type."),)

    routed_states = [State.ROUTED, State.FIELDS_EXTRACTED] if has_values else [State.ROUTED]
    states = routed_states if definition else [State.UNCLASSIFIED]
    routing_number = job.routings + 1
    name = build_part_blob_name(
        job.source, job.pages, job.id, routing_number, upload.extension or ""
    )
    location = f"{definition.container if definition else UNCLASSIFIED}/{name}"
    metadata = None if definition else build_unclassified_metadata(job, findings[0])
    with open_job_part(services, upload, job) as part_path:
        sha256 = compute_sha256(part_path)
        services.blobs.put_blob(
            location, part_path, upload.content_type or DEFAULT_CONTENT_TYPE, metadata
        )

    with (
        _delete_part_on_conflict(services, job, location),
        open_transaction(services) as transaction,
    ):
        updated_job = jobs.transition_job(
            transaction,
            job,
            *states,
            note=f"As {job.type}" if definition else findings[0].message,
            keep_claim=can_run_inline(pages),
            type=job.type if definition else None,
            findings=findings,
            location=location,
            sha256=sha256,
            routings=routing_number,
        )
        if previous_location := get_routed_location(job):
            transaction.schedule_blob_deletion(previous_location)
        if routing_number == 1:
            search_index.add_terms(
                transaction.connection, job, search_index.extract_source_terms(job, pages)
            )
    return updated_job


@contextmanager
def _delete_part_on_conflict(services: Services, job: Job, location: str) -> Iterator[None]:
    """On ConflictError, delete the part at `location` if `job` has since been routed elsewhere.

    Otherwise the sweep would interpret the orphaned blob as a manual move.
    """
    try:
        yield
    except ConflictError:
        with services.database.open_connection() as connection:
            current_job = jobs.get_job(connection, job.id)
        if current_job and current_job.routings > job.routings and current_job.location != location:
            services.blobs.delete_blob(location)
        raise


def can_run_inline(pages: Sequence[Page]) -> bool:
    """Return whether all `pages` are born-digital, so that the worker keeps its claim for later
    steps.

    Those steps cost less than a queue message. Each is still committed separately.
    """
    return all(page.engine in ("text", "xml") for page in pages)


def build_unclassified_metadata(job: Job, finding: Finding) -> dict[str, str]:
    """Return the metadata that describes `job` and `finding` on a blob in `unclassified-files`."""
    metadata = {
        "reason": finding.code,
        "explanation": finding.message,
        "best_guess": job.best_guess or "none",
        "confidence": f"{job.confidence or 0:.2f}",
        "source": job.source,
        "pages": format_page_range(job.pages),
        "document_id": job.id,
    }
    return {key: value for key, value in metadata.items() if value}
