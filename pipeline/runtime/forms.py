"""The parts of the extraction and validation steps that are specific to cards and forms."""

from collections.abc import Sequence

from sqlalchemy import Connection

from pipeline.database import form_approvals
from pipeline.domain.fields import Extraction, Json, serialize_extraction
from pipeline.domain.findings import Finding
from pipeline.domain.jobs import Job
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.engines import form_sandbox_api
from pipeline.engines.sandbox_api import PageFile
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.form_learning import get_evidence_path
from pipeline.runtime.services import Services


def extract_form_document(
    services: Services, job: Job, serialized_pages: Sequence[bytes], page_file: PageFile | None
) -> Json:
    snapshot = get_catalog_snapshot(services, require_complete=True)
    if job.type is None or job.type not in snapshot.catalog.types:
        finding = Finding("unknown-type", "reading", f"{job.type} is no longer a known type.")
        return serialize_extraction(Extraction(findings=(finding,)))
    return services.sandbox.call_function(
        form_sandbox_api.extract_custom_form,
        serialized_pages,
        job.type,
        page_file,
        snapshot.path,
        get_evidence_path(services, snapshot, job.type),
    )


def collect_form_findings(
    services: Services, type_name: str, extraction: Extraction
) -> tuple[Finding, ...]:
    """Return the findings of `extraction`, and one for each required value that it lacks."""
    # An unreadable form needs one finding, not one per required field.
    if not extraction.fields and any(finding.is_blocking for finding in extraction.findings):
        return extraction.findings
    definition = get_catalog_snapshot(services).catalog.types.get(type_name)
    return extraction.findings + tuple(
        Finding("missing-field", "reading", f"Nothing was found for {name}.", name)
        for name in (definition.required if definition else ())
        if not (extraction.get_value(name) or extraction.tables.get(name))
    )


def record_form_approval(
    connection: Connection, job: Job, extraction: Extraction, predecessors: Sequence[Job] = ()
) -> None:
    """Make `job` evidence for its type. Call this only when a person has verified `extraction`."""
    if job.type not in FINANCIAL_TYPES and (extraction.fields or any(extraction.tables.values())):
        form_approvals.add_approval(connection, job, predecessors)
