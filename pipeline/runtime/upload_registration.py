"""Insert the rows of a new upload."""

from pipeline.database import jobs, search_index, uploads
from pipeline.database.transaction import Transaction
from pipeline.domain.findings import Finding
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.states import State
from shared.storage.names import INCOMING

# Submitted files and unpacked members are staged under this prefix, named by upload id.
SUBMITTED_PREFIX = f"{INCOMING}/.submitted/"


def register_upload(
    transaction: Transaction,
    upload: Upload,
    job: Job,
    actor: str | None = None,
    note: str | None = None,
    blocking_finding: Finding | None = None,
) -> None:
    """Insert `upload` and `job`. With `blocking_finding`, hold the job for review."""
    connection = transaction.connection
    uploads.create_upload(connection, upload)
    jobs.create_jobs(transaction, [job], actor, note)
    # Index the name, so that a file that produces no document is still searchable.
    if stored_job := jobs.get_job(connection, job.id):
        search_index.add_terms(
            connection, stored_job, search_index.extract_source_terms(stored_job, ())
        )
    if blocking_finding:
        jobs.transition_job(
            transaction,
            job,
            State.NEEDS_REVIEW,
            note=blocking_finding.message,
            findings=(blocking_finding,),
        )
