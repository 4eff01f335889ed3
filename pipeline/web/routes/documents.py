"""Route handlers for document details and page images."""

from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import Connection
from werkzeug import Response

from pipeline.database import jobs, publications, reports, results, uploads, versions
from pipeline.database.transaction import Transaction
from pipeline.domain.fields import Json
from pipeline.domain.jobs import Job
from pipeline.domain.pages import Page, deserialize_page
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.states import UNLISTED_STATES, JobKind, State
from pipeline.engines import sandbox_api
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.document_files import open_pages
from pipeline.use_cases import decisions, reprocessing, revisions
from pipeline.use_cases.document_summaries import summarize_job, summarize_jobs
from pipeline.web.form_schema import build_form_schema
from pipeline.web.request_context import RequestContext, build_json_response
from pipeline.web.routing import Route
from shared.errors import NotFoundError, RefusedError

_MAX_IMAGE_SIDE = 2000
_IMAGE_CACHE_SECONDS = 600


def get_document(context: RequestContext, id_prefix: str) -> Response:
    services = context.services
    with services.database.open_connection() as connection:
        job = _find_viewable_job(connection, id_prefix)
        (record,) = reports.load_records(connection, [job])
        record |= summarize_job(job) | {
            "timeline": reports.get_timeline(connection, job),
            **_describe_versions(connection, job),
            "scans": reports.get_scan_results(connection, job),
            "pictures": [
                _describe_page_image(page)
                for page in uploads.load_job_pages(connection, job)
                if _is_renderable(page)
            ],
        }
    sides = zip(
        ("before", "after"), reprocessing.get_adjacent_documents(services, job), strict=True
    )
    with services.database.open_connection() as connection:
        record["neighbours"] = {
            side: summarize_job(neighbour)
            | {"can_merge": _can_transition_to(connection, neighbour, State.REPLACED)}
            for side, neighbour in sides
            if neighbour
        }
        has_mergeable_neighbour = any(
            neighbour["can_merge"] for neighbour in record["neighbours"].values()
        )
        record["decisions"] = list(
            _iter_available_decisions(connection, job, has_mergeable_neighbour)
        )
    record["form"] = build_form_schema(get_catalog_snapshot(services).catalog, job.type)
    return build_json_response(record)


def _describe_versions(connection: Connection, job: Job) -> Json:
    """Return the documents that `job` replaces or is replaced by, and the values it replaces."""
    predecessors = versions.get_predecessors(connection, job)
    predecessor = next(
        (version for version in predecessors if not version.is_retraction),
        predecessors[0] if predecessors else None,
    )
    pending_revision = versions.find_pending_revision(connection, job)
    is_replaced = job.state == State.REPLACED or job.superseded_by or pending_revision
    replacements = versions.find_replacements(connection, job) if is_replaced else []
    successor = jobs.get_job(connection, job.superseded_by) if job.superseded_by else None
    upload_target_id = revisions.get_upload_target(connection, job)
    upload_target = jobs.get_job(connection, upload_target_id) if upload_target_id else None
    return {
        "predecessor": predecessor
        and reports.load_records(connection, [predecessor])[0]
        | summarize_jobs(connection, [predecessor])[0],
        "replacements": summarize_jobs(connection, replacements or [*filter(None, [successor])]),
        "upload_target": upload_target and summarize_job(upload_target),
        "has_published_record": publications.has_delivered_revision(connection, job.id),
    }


def get_page_image(context: RequestContext, id_prefix: str, page_number: int) -> Response:
    """Render page `page_number` as a JPEG. Uploaded bytes are never served, and only files that
    passed the virus scan have pages.
    """
    services = context.services
    with services.database.open_connection() as connection:
        job = _find_viewable_job(connection, id_prefix)
        if page_number not in job.pages:
            raise NotFoundError(f"{job.title} has no page {page_number}.")
        (packed_page,) = uploads.get_serialized_pages(
            connection, job.upload_id, range(page_number, page_number + 1)
        )
    if not _is_renderable(deserialize_page(packed_page)):
        raise NotFoundError("An XML invoice has no page image.")
    with open_pages(services, job, for_viewing=True) as file:
        jpeg = services.sandbox.call_function(
            sandbox_api.render_page_image, file, packed_page, _MAX_IMAGE_SIDE
        )
    cache_headers = {"Cache-Control": f"private, max-age={_IMAGE_CACHE_SECONDS}"}
    return Response(jpeg, mimetype="image/jpeg", headers=cache_headers)


def _find_viewable_job(connection: Connection, id_prefix: str) -> Job:
    job = reports.find_job_by_prefix(connection, id_prefix)
    if job.kind not in (JobKind.UPLOAD, JobKind.DOCUMENT):
        raise NotFoundError(f"No document has the id {id_prefix!r}.")
    return job


def _is_renderable(page: Page) -> bool:
    return page.engine != "xml"


def _describe_page_image(page: Page) -> Json:
    return {"page": page.number, "width": page.width, "height": page.height, "damage": page.damage}


def _iter_available_decisions(
    connection: Connection, job: Job, has_mergeable_neighbour: bool
) -> Iterator[str]:
    is_published = revisions.has_published_record(connection, job)
    source = revisions.get_value_source(connection, job) if is_published else job
    can_amend = (
        job.state in decisions.AMENDABLE_STATES
        and not (job.superseded_by or versions.find_pending_revision(connection, job))
        and results.get_result(connection, source.id) is not None
    )
    if can_amend:
        yield from ("approve",) if job.is_retraction else ("approve", "correct")
    if _can_transition_to(connection, job, State.REJECTED):
        yield "reject"
    if _can_transition_to(connection, job, State.CLASSIFIED):
        yield "type"
    if _can_transition_to(connection, job, State.REPLACED):
        yield from ["merge"] * has_mergeable_neighbour + ["split"] * (job.page_count > 1)
    if decisions.can_retry(job):
        yield "retry"
    if revisions.get_upload_target(connection, job):
        yield "designate"
    if can_amend and not job.is_retraction and job.type not in FINANCIAL_TYPES:
        yield "example"
    if job.state not in (*UNLISTED_STATES, State.DUPLICATE) and not job.superseded_by:
        yield "supersede"


def _can_transition_to(connection: Connection, job: Job, target_state: State) -> bool:
    with suppress(RefusedError):
        decisions.require_modifiable(Transaction(connection), job, target_state, "changed")
        return True
    return False


ROUTES = [
    Route(
        "GET",
        "/api/documents/<id_prefix>",
        get_document,
        "Get a document",
        response_model="DocumentDetails",
    ),
    Route(
        "GET",
        "/api/documents/<id_prefix>/pages/<int:page_number>",
        get_page_image,
        "Render a page",
        response_type="image/jpeg",
    ),
]
