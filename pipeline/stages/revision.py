"""Creation of a revision: a new version of a published document, made from the same pages."""

import json
from dataclasses import replace
from typing import Any

from pipeline.database import jobs, publications, results, search_index, uploads, versions
from pipeline.database.transaction import Transaction
from pipeline.domain.fields import deserialize_extraction, serialize_extraction
from pipeline.domain.identifiers import derive_id
from pipeline.domain.jobs import Job
from pipeline.domain.parts import Classification, Part
from pipeline.domain.states import State
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.stages.split import create_document_job


def insert_revision(
    transaction: Transaction, job: Job, actor: str | None, note: str | None, **columns: Any
) -> Job:
    """Insert a job with `columns` that has the pages of `job` and will supersede it."""
    # The version check makes one of two concurrent revisions fail.
    jobs.update_job(transaction, job)
    part = Part(job.first_page, job.pages[-1], Classification(job.type, job.confidence or 1.0))
    original_location = uploads.get_upload(transaction.connection, job.upload_id).stored_at
    revision = replace(
        create_document_job(job, part, original_location),
        **{"id": derive_id(job.id, job.version), "supersedes": job.id, **columns},
    )
    jobs.create_jobs(
        transaction, [revision], actor, f"A new version of {job.id}. {note or ''}".strip()
    )
    jobs.record_event(transaction, job, f"A new version was started: {revision.id}.", actor)
    stored_revision = jobs.get_job(transaction.connection, revision.id)
    assert stored_revision
    return stored_revision


def defer_reextraction(services: Services, job: Job) -> Job | None:
    """Move the uncertain new values of the published `job` to a revision, which waits for review.

    `job` is PUBLISHED again, with the values of its record. Return None if it has no such record.
    """
    if job.needs_approval:
        return None
    with services.database.open_connection() as connection:
        publication = publications.get_latest_publication(connection, job.id)
    if not (publication and publication.delivered_at):
        return None
    record = json.loads(publication.body)
    extraction = deserialize_extraction(record)
    with open_transaction(services) as transaction:
        connection = transaction.connection
        published_job = jobs.transition_job(
            transaction,
            job,
            *(State.APPROVED, State.PUBLISHED),
            note="The new values are uncertain, so its record is unchanged.",
            findings=extraction.findings,
        )
        revision = insert_revision(
            transaction, published_job, None, "It was extracted again.", needs_approval=False
        )
        versions.copy_extraction(connection, job.id, revision.id)
        versions.copy_corrections(connection, job, revision.id, job.type)
        result, pages = (
            results.get_result(connection, job.id),
            uploads.load_job_pages(connection, job),
        )
        assert result
        search_index.replace_value_terms(connection, job, pages, result.corrected, extraction)
        results.save_extraction(connection, job.id, serialize_extraction(extraction))
        results.save_validated_result(connection, job.id, extraction, record["scores"])
    return published_job
