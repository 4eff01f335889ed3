"""Synchronization of example jobs with `type-examples`, and reporting of their problems."""

import mimetypes
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pipeline.database import job_queries, jobs
from pipeline.domain.identifiers import SHORT_ID_LENGTH, repair_name_encoding, sanitize_blob_name
from pipeline.domain.jobs import Job
from pipeline.domain.states import State, can_transition
from pipeline.engines import sandbox_api
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.document_files import load_upload, open_part_file
from pipeline.runtime.original_files import DEFAULT_CONTENT_TYPE
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.use_cases.intake import derive_blob_upload_id, is_dropped_file, register_dropped_blobs
from shared.errors import ConflictError
from shared.storage.blobs import compute_sha256
from shared.storage.names import EXAMPLES


def sync_examples(services: Services) -> None:
    # Query before listing, so that an example added concurrently is not treated as removed.
    example_jobs = _get_example_jobs(services)
    listed_blobs = [blob for page, _ in services.blobs.list_blob_pages(EXAMPLES) for blob in page]
    blobs_by_upload_id = {
        derive_blob_upload_id(blob): blob for blob in listed_blobs if is_dropped_file(blob.location)
    }
    register_dropped_blobs(services, list(blobs_by_upload_id.values()))
    for job in example_jobs:
        if job.id not in blobs_by_upload_id and can_transition(job.state, State.WITHDRAWN):
            with suppress(ConflictError), open_transaction(services) as transaction:
                jobs.transition_job(transaction, job, State.WITHDRAWN, note="Removed or replaced")


def add_examples(services: Services, files: Iterable[tuple[str, Path | bytes]]) -> None:
    """Upload `files`, as (relative path, content), to `type-examples`.

    Skip those that are unchanged.
    """
    # Withdraw deleted examples first, or they would be skipped as already present.
    sync_examples(services)
    existing_examples = {(job.source, job.sha256) for job in _get_example_jobs(services)}
    for raw_name, content in files:
        name = sanitize_blob_name(repair_name_encoding(raw_name))
        if (name, compute_sha256(content)) not in existing_examples:
            content_type = mimetypes.guess_type(name)[0] or DEFAULT_CONTENT_TYPE
            services.blobs.put_blob(f"{EXAMPLES}/{name}", content, content_type, overwrite=True)
    sync_examples(services)


def add_document_examples(services: Services, type_name: str, documents: Iterable[Job]) -> None:
    """Add the pages of `documents`, without values, as examples of `type_name`."""
    files = []
    for job in documents:
        upload = load_upload(services, job)
        name = f"{type_name}/reviewed-{job.id[:SHORT_ID_LENGTH]}{upload.extension}"
        with open_part_file(services, upload, job.pages) as part_path:
            files.append((name, part_path.read_bytes()))
    add_examples(services, files)


def list_example_problems(services: Services) -> list[tuple[str, str]]:
    """Return (path relative to `type-examples`, message) for unusable or misleading examples."""
    snapshot = get_catalog_snapshot(services)
    problems = [
        (job.source, finding.message)
        for job in _get_example_jobs(services)
        for finding in job.findings
    ]
    problems += snapshot.catalog.problems
    if snapshot.catalog.examples:
        problems += services.sandbox.call_function(
            sandbox_api.collect_example_warnings, snapshot.path
        )
    return sorted(problems)


def _get_example_jobs(services: Services) -> list[Job]:
    with services.database.open_connection() as connection:
        return job_queries.list_examples(connection)
