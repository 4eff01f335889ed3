"""Merging, splitting and reprocessing of documents.

Old documents are replaced, so each page is in one.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pipeline.database import job_queries, jobs, results, uploads, versions
from pipeline.database.transaction import Transaction
from pipeline.domain.corrections import Correction
from pipeline.domain.identifiers import derive_id
from pipeline.domain.jobs import Job
from pipeline.domain.parts import FINANCIAL_TYPES, Classification, Part
from pipeline.domain.regrouping import combine_corrections, has_same_fields, restrict_correction
from pipeline.domain.states import JobKind, State
from pipeline.runtime import supersession
from pipeline.runtime.document_files import get_routed_location
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.stages.split import (
    classify_pages,
    create_document_job,
)
from pipeline.use_cases import revisions
from pipeline.use_cases.decisions import (
    delete_extracted_values,
    require_modifiable,
)
from shared.errors import ConflictError, RefusedError


def get_adjacent_documents(services: Services, job: Job) -> tuple[Job | None, Job | None]:
    """Return the documents immediately before and after `job` in its upload."""
    if job.kind != JobKind.DOCUMENT:
        return None, None
    with services.database.open_connection() as connection:
        return job_queries.find_adjacent_documents(connection, job)


def merge_documents(
    services: Services,
    document: Job,
    adjacent_document: Job,
    actor: str,
    correction: Correction | None = None,
) -> Job:
    """Merge two documents and keep their corrections. `correction` is saved on `document`."""
    first_job, second_job = sorted((document, adjacent_document), key=lambda job: job.first_page)
    if first_job.upload_id != second_job.upload_id or first_job.pages.stop != second_job.first_page:
        raise RefusedError(
            f"Cannot merge {first_job.title} and {second_job.title}: they are not adjacent in "
            "one file."
        )
    pages = range(first_job.first_page, second_job.pages.stop)
    part = _build_single_part(services, first_job, pages, first_job.type or second_job.type)
    return replace_documents(
        services, [first_job, second_job], [part], actor, True, (document, correction)
    )[0]


def split_document(
    services: Services, job: Job, page_number: int, actor: str, correction: Correction | None = None
) -> list[Job]:
    """Split `job` in two. `page_number`, relative to the upload, starts the second document."""
    if page_number not in job.pages[1:]:
        raise RefusedError(f"Page {page_number} does not follow another page of {job.title}.")
    parts = [
        _build_single_part(services, job, range(job.first_page, page_number), job.type),
        _build_single_part(services, job, range(page_number, job.pages.stop), None),
    ]
    return replace_documents(services, [job], parts, actor, True, (job, correction))


def reextract_documents(services: Services, type_name: str, actor: str) -> int:
    """Schedule documents of `type_name` for re-extraction and return their count.

    Published invoices and receipts are skipped, because they have already been booked. So are
    documents that a reviewer approved or is revising, because new values would undo that.
    """
    states = [State.NEEDS_REVIEW] + [State.PUBLISHED] * (type_name not in FINANCIAL_TYPES)
    return sum(
        schedule_reextraction(services, job, actor)
        for batch in job_queries.iterate_current_documents(services.database, type_name, states)
        for job in batch
    )


def schedule_reextraction(services: Services, job: Job, actor: str) -> bool:
    """Schedule `job` for extraction. Return False if a reviewer has approved or is revising it."""
    with suppress(ConflictError), open_transaction(services) as transaction:
        connection = transaction.connection
        is_revision = job.needs_approval and revisions.get_revised_document(connection, job)
        if not (job.approval or is_revision or versions.find_pending_revision(connection, job)):
            jobs.transition_job(
                transaction, job, State.ROUTED, actor=actor, note="To be extracted again"
            )
            return True
    return False


def _build_single_part(services: Services, job: Job, pages: range, type_name: str | None) -> Part:
    if type_name:
        return Part(pages[0], pages[-1], Classification(type_name, 1.0))
    parts = classify_pages(services, job.upload_id, pages)
    leading_part = next((part for part in parts if part.role == "document"), parts[0])
    return Part(pages[0], pages[-1], leading_part.classification, leading_part.role)


def replace_documents(
    services: Services,
    old_jobs: Sequence[Job],
    parts: Sequence[Part],
    actor: str,
    needs_approval: bool,
    unsaved_correction: tuple[Job, Correction | None] | None = None,
) -> list[Job]:
    """Replace `old_jobs` with one job for each of `parts`.

    The first new document supersedes one published document. Any other is retracted.
    """
    with open_transaction(services) as transaction:
        connection = transaction.connection
        for job in old_jobs:
            require_modifiable(transaction, job, State.REPLACED, "merged or split")
        published_ids = {
            job.id for job in old_jobs if revisions.has_published_record(connection, job)
        }
        predecessors = _list_predecessors(transaction, old_jobs, published_ids)
        parent = old_jobs[0]
        original_location = uploads.get_upload(connection, parent.upload_id).stored_at
        # A published document is not replaced, so its pages can be regrouped more than once.
        if parent.id in published_ids:
            parent = replace(parent, id=derive_id(parent.id, parent.version))
        successor_part = next((part for part in parts if part.role == "document"), parts[0])
        new_jobs = [
            replace(
                create_document_job(parent, part, original_location),
                supersedes=predecessors[0].id if predecessors and part is successor_part else None,
                needs_approval=needs_approval or bool(predecessors),
            )
            for part in parts
        ]
        old_ids = ", ".join(job.id for job in old_jobs)
        jobs.create_jobs(transaction, new_jobs, actor, f"From the pages of {old_ids}")
        _transfer_corrections(transaction, old_jobs, new_jobs, actor, unsaved_correction)
        note = f"Its pages are now in {', '.join(new_job.id for new_job in new_jobs)}"
        for job in old_jobs:
            if job.id in published_ids:
                jobs.record_event(transaction, jobs.update_job(transaction, job), note, actor)
                supersession.remove_routed_part(transaction, job.id)
                continue
            jobs.transition_job(
                transaction, job, State.REPLACED, actor=actor, note=note, location=original_location
            )
            delete_extracted_values(transaction, job)
            if part_location := get_routed_location(job):
                transaction.schedule_blob_deletion(part_location)
        for predecessor in predecessors[1:]:
            revisions.retract_regrouped_document(transaction, predecessor.id, new_jobs[0], actor)
    return new_jobs


def _list_predecessors(
    transaction: Transaction, old_jobs: Sequence[Job], published_ids: set[str]
) -> list[Job]:
    """Return the published `old_jobs`, and the documents that the others were to supersede.

    One from another upload comes first, because only pages of this upload can be retracted.
    """
    predecessor_ids = [job.id if job.id in published_ids else job.supersedes for job in old_jobs]
    predecessors = [
        predecessor
        for job_id in dict.fromkeys(predecessor_ids)
        if job_id and (predecessor := jobs.get_job(transaction.connection, job_id))
    ]
    return sorted(predecessors, key=lambda job: job.upload_id == old_jobs[0].upload_id)


def _transfer_corrections(
    transaction: Transaction,
    old_jobs: Sequence[Job],
    new_jobs: Sequence[Job],
    actor: str,
    unsaved_correction: tuple[Job, Correction | None] | None,
) -> None:
    connection = transaction.connection
    edited_job, correction = unsaved_correction or (None, None)
    sources = [
        (
            result.machine,
            results.get_corrections(connection, job.id, job.type or "")
            + ([correction] if correction and job is edited_job else []),
        )
        for job in old_jobs
        if has_same_fields(job.type, new_jobs[0].type)
        and (result := results.get_result(connection, job.id))
    ]
    combined_correction = combine_corrections(sources)
    for job in new_jobs:
        job_correction = restrict_correction(combined_correction, job.pages, new_jobs[0].first_page)
        # Under the old type, the correction applies again if a reviewer assigns that type.
        type_name = job.type if has_same_fields(job.type, new_jobs[0].type) else new_jobs[0].type
        if type_name and (job_correction.fields or job_correction.tables):
            results.add_correction(connection, job.id, type_name, job_correction, actor)
