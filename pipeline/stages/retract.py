"""The validation step of a retraction, which has no values to validate."""

from pipeline.database import jobs, publications, versions
from pipeline.domain.findings import RETRACTION_CODE
from pipeline.domain.identifiers import compute_digest
from pipeline.domain.jobs import Job
from pipeline.domain.records import build_record
from pipeline.domain.states import STAGE_BY_STATE, State
from pipeline.runtime.services import Services
from pipeline.runtime.supersession import select_versions_to_supersede, supersede_versions
from pipeline.runtime.unit_of_work import open_transaction
from shared.errors import UnavailableError


def approve_retraction(services: Services, job: Job) -> Job:
    """Store the record of the retraction `job`, and supersede the version that it retracts."""
    with services.database.open_connection() as connection:
        superseded_versions, superseded_id = select_versions_to_supersede(
            connection, versions.get_predecessors(connection, job)
        )
    if any(version.state in STAGE_BY_STATE for version in superseded_versions):
        raise UnavailableError(f"A predecessor of document {job.id} is still being processed.")
    with open_transaction(services) as transaction:
        updated_job = jobs.transition_job(
            transaction,
            job,
            State.APPROVED,
            findings=tuple(finding for finding in job.findings if finding.code == RETRACTION_CODE),
            supersedes=superseded_id,
            resume_at=None,
        )
        record = build_record(updated_job, None, None) | {"state": State.PUBLISHED.value}
        publications.add_revision(
            transaction.connection, record, compute_digest(RETRACTION_CODE, superseded_id)
        )
        supersede_versions(transaction, superseded_versions, job)
    return updated_job
