"""Classify unclassified documents again, and file those whose cluster has been named."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from pipeline.database import clusters, job_queries
from pipeline.database.clusters import TypeChoice
from pipeline.document_intelligence.analysis_session import AnalysisSession
from pipeline.domain.document_types import Catalog
from pipeline.domain.jobs import Job
from pipeline.domain.parts import Classification, Part
from pipeline.domain.states import State
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.stages.split import build_classification_columns, classify_pages
from pipeline.use_cases.decisions import reroute_document
from pipeline.use_cases.reprocessing import get_adjacent_documents, replace_documents
from shared.errors import ConflictError, RefusedError


def reclassify_documents(services: Services, actor: str) -> int:
    """Classify all unclassified pages again, and return the number that received a type."""
    with services.database.open_connection() as connection:
        upload_ids = job_queries.list_unclassified_upload_ids(connection)
    return sum(
        reclassify_upload(services, upload_id, actor, use_service=True) for upload_id in upload_ids
    )


def reclassify_upload(
    services: Services, upload_id: str, actor: str, use_service: bool = False
) -> int:
    """Classify the unclassified pages of `upload_id`, and return the number that received a type.

    Pages are sent to Document Intelligence only with `use_service`.
    """
    with services.database.open_connection() as connection:
        choices = clusters.get_type_choices(connection, upload_id)
    classified_count = 0
    for job_group in _group_unclassified_jobs(services, upload_id):
        pages = range(job_group[0].first_page, job_group[-1].pages.stop)
        session = AnalysisSession(services, job_group[0]) if use_service else None
        reclassified_parts = classify_pages(services, upload_id, pages, session)
        catalog = get_catalog_snapshot(services).catalog
        for old_jobs, parts in _align_jobs_with_parts(job_group, reclassified_parts):
            # A reviewer's concurrent decision takes precedence.
            with suppress(ConflictError, RefusedError):
                classified_count += _apply_parts(services, catalog, old_jobs, parts, choices, actor)
        if session:
            with open_transaction(services) as transaction:
                session.finalize_usage(transaction)
    return classified_count


def _apply_parts(
    services: Services,
    catalog: Catalog,
    old_jobs: list[Job],
    parts: list[Part],
    choices: dict[str, TypeChoice],
    actor: str,
) -> int:
    """Apply `parts` to `old_jobs` unless `choices` contradict them, and return the typed count."""
    new_types = [part.classification.type for part in parts if part.classification.type]
    definitions = [catalog.types[name] for name in new_types if name in catalog.types]
    side_types = {*new_types, *(definition.reverse for definition in definitions)} - {None}
    job_choices = [(job, choices.get(job.id, TypeChoice())) for job in old_jobs]
    assignments = [(job, choice) for job, choice in job_choices if choice.assigned_type]
    is_excluded = any(choice.excluded_type in side_types for _, choice in job_choices)
    if is_excluded or any(choice.assigned_type not in side_types for _, choice in assignments):
        return sum(_file_unconfirmed(services, catalog, job, choice) for job, choice in assignments)
    actor = next((choice.assigned_by for _, choice in assignments), None) or actor
    best_guess = parts[0].classification.best_guess
    if len(old_jobs) > 1 or len(parts) > 1:
        if new_types:
            # Splitting pages that a reviewer merged requires approval.
            needs_approval = any(job.needs_approval for job in old_jobs)
            replace_documents(services, old_jobs, parts, actor, needs_approval)
    elif new_types or (parts[0].role == "document" and best_guess != old_jobs[0].best_guess):
        _reroute_job(services, catalog, old_jobs[0], parts[0], actor, old_jobs[0].needs_approval)
    return len(new_types)


def _file_unconfirmed(services: Services, catalog: Catalog, job: Job, choice: TypeChoice) -> bool:
    """File a member that the examples do not match. It needs approval, as it may be misfiled."""
    if choice.assigned_type not in catalog.types:
        with services.database.begin_transaction() as connection:
            clusters.save_type_choice(connection, [job.id], TypeChoice())
        return False
    part = Part(job.first_page, job.pages[-1], Classification(choice.assigned_type, 0.5))
    _reroute_job(services, catalog, job, part, choice.assigned_by or "", needs_approval=True)
    return True


def _reroute_job(
    services: Services, catalog: Catalog, job: Job, part: Part, actor: str, needs_approval: bool
) -> None:
    """Reroute `job` as `part`. A reverse side joins its front, if that was filed earlier."""
    front_types = {
        name
        for name, definition in catalog.types.items()
        if definition.reverse and definition.reverse == part.classification.type
    }
    front_job = get_adjacent_documents(services, job)[0] if front_types else None
    if front_job and front_job.type in front_types and front_job.page_count == 1:
        classification = replace(part.classification, type=front_job.type)
        joined_part = Part(front_job.first_page, part.last_page, classification)
        with suppress(RefusedError):
            needs_approval |= front_job.needs_approval
            replace_documents(services, [front_job, job], [joined_part], actor, needs_approval)
            return
    columns = build_classification_columns(part)
    with open_transaction(services) as transaction:
        reroute_document(transaction, job, actor, needs_approval=needs_approval, **columns)


def _group_unclassified_jobs(services: Services, upload_id: str) -> list[list[Job]]:
    """Group adjacent unclassified jobs of `upload_id`, since one may be the reverse side of
    another.
    """
    with services.database.open_connection() as connection:
        unclassified_jobs = job_queries.find_unclassified_or_blank_jobs(connection, upload_id)
    job_groups: list[list[Job]] = []
    for job in sorted(unclassified_jobs, key=lambda job: job.first_page):
        if job_groups and job_groups[-1][-1].pages.stop == job.first_page:
            job_groups[-1].append(job)
        elif job.state == State.UNCLASSIFIED:
            job_groups.append([job])
    return job_groups


def _align_jobs_with_parts(
    job_group: list[Job], parts: list[Part]
) -> Iterator[tuple[list[Job], list[Part]]]:
    """Yield the jobs of `job_group` and the `parts` between each pair of boundaries that they
    share.
    """
    first_page = job_group[0].first_page
    for last_page in sorted(
        {job.pages[-1] for job in job_group} & {part.last_page for part in parts}
    ):
        yield (
            [job for job in job_group if first_page <= job.first_page <= last_page],
            [part for part in parts if first_page <= part.first_page <= last_page],
        )
        first_page = last_page + 1
