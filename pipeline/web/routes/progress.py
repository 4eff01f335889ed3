"""Route handlers for page progress and quality samples."""

from typing import Literal

from werkzeug import Response

from pipeline.database import quality_samples, reports
from pipeline.use_cases import sampling
from pipeline.use_cases.document_summaries import summarize_job, summarize_jobs
from pipeline.use_cases.progress import DEFAULT_FILE_COUNT, build_progress_report
from pipeline.web.request_bodies import RequestBody
from pipeline.web.request_context import (
    RequestContext,
    build_json_response,
    parse_integer_parameter,
)
from pipeline.web.routing import Route
from shared.errors import ConflictError

_MAX_LISTED_SAMPLE_COUNT = 50


class SampleBody(RequestBody, frozen=True, kw_only=True):
    """The number of documents to draw, optionally of one `type`."""

    count: int
    type: str = ""


class VerdictBody(RequestBody, frozen=True, kw_only=True):
    """The verdict on the document at `version`. A wrong one gets a revision that needs review."""

    version: int
    verdict: Literal["right", "wrong"]


def get_progress(context: RequestContext) -> Response:
    cursor = parse_integer_parameter(context.request, "after")
    with context.services.database.open_connection() as connection:
        return build_json_response(build_progress_report(connection, DEFAULT_FILE_COUNT, cursor))


def list_samples(context: RequestContext) -> Response:
    report = sampling.build_quality_report(context.services.database)
    with context.services.database.open_connection() as connection:
        jobs = quality_samples.list_pending_documents(connection, _MAX_LISTED_SAMPLE_COUNT)
        return build_json_response({"types": report, "documents": summarize_jobs(connection, jobs)})


def draw_sample(context: RequestContext, body: SampleBody) -> Response:
    type_name = sampling.parse_type_filter(context.services.database, body.type)
    drawn_ids = sampling.draw_sample(context.services.database, body.count, type_name)
    return build_json_response({"document_ids": drawn_ids})


def record_verdict(context: RequestContext, id_prefix: str, body: VerdictBody) -> Response:
    with context.services.database.open_connection() as connection:
        job = reports.find_job_by_prefix(connection, id_prefix)
    if job.version != body.version:
        raise ConflictError(f"{job.title} has changed since you opened it.")
    resulting_job = sampling.record_verdict(context.services, job, body.verdict, context.actor)
    return build_json_response({"documents": [summarize_job(resulting_job)]})


ROUTES = [
    Route(
        "GET",
        "/api/progress",
        get_progress,
        "Get page counts, the rate and the time left, overall and for the newest uploads",
        query={"after": "The next cursor of the previous response"},
        response_model="ProgressReport",
    ),
    Route(
        "GET",
        "/api/samples",
        list_samples,
        "Get error rates, and sampled documents to check",
        response_model="QualityReport",
    ),
    Route(
        "POST",
        "/api/samples",
        draw_sample,
        "Draw a quality sample",
        SampleBody,
        response_model="DrawnSample",
    ),
    Route(
        "POST",
        "/api/samples/<id_prefix>",
        record_verdict,
        "Record a verdict",
        VerdictBody,
        response_model="DecisionResult",
    ),
]
