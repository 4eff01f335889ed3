"""Route handlers for reviewer decisions.

Each takes the document's version and returns the resulting documents.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from werkzeug import Response
from werkzeug.exceptions import BadRequest

from pipeline.database import jobs, reports, results
from pipeline.domain.corrections import Correction
from pipeline.domain.document_types import TypeDefinition
from pipeline.domain.fields import Json
from pipeline.domain.jobs import Job
from pipeline.domain.parsing.user_input import normalize_text
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.states import State
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.use_cases import decisions, reprocessing, revisions
from pipeline.use_cases.document_summaries import summarize_job
from pipeline.web import recent_decisions
from pipeline.web.correction_parser import parse_correction
from pipeline.web.decision_bodies import (
    BulkDecisionBody,
    CorrectionBody,
    DecisionBody,
    DesignationBody,
    MergeBody,
    SplitBody,
    TypeBody,
)
from pipeline.web.form_schema import build_form_schema
from pipeline.web.request_context import RequestContext, build_json_response
from pipeline.web.routing import Route
from shared.errors import ConflictError, NotFoundError, RefusedError

_MAX_COMMENT_LENGTH = 1000


type _DecisionHandler = Callable[[RequestContext, Job, Any], list[Job]]


def _handle_decision(
    handler: _DecisionHandler, context: RequestContext, id_prefix: str, body: DecisionBody
) -> Response:
    resulting_jobs = recent_decisions.find_result(context, body.request_id)
    if not resulting_jobs:
        job = _get_job_at_version(context, id_prefix, body.version)
        resulting_jobs = _apply_decision(handler, context, job, body)
        recent_decisions.save_result(context, body.request_id, resulting_jobs)
    return _build_result_response(resulting_jobs)


def _build_result_response(resulting_jobs: list[Job]) -> Response:
    return build_json_response({"documents": [summarize_job(job) for job in resulting_jobs]})


def _get_decision_result(context: RequestContext, request_id: str) -> Response:
    return _build_result_response(recent_decisions.find_result(context, request_id))


def _handle_bulk_decision(context: RequestContext, body: BulkDecisionBody) -> Response:
    """Decide each document in its own transaction, and report those that were refused."""
    if (body.decision == "type") != bool(body.type):
        raise BadRequest("type must be given for the decision type, and for no other.")
    handler = next(handler for name, handler, *_ in _DECISIONS if name == body.decision)
    documents: list[Json] = []
    failures = []
    for reference in body.documents:
        decision_body = TypeBody(version=reference.version, type=body.type, comment=body.comment)
        try:
            job = _get_job_at_version(context, reference.id, reference.version)
            # Without edits, these would only publish the same values again.
            is_unchanged = body.decision == "approve" or body.type == job.type
            if is_unchanged and job.state == State.PUBLISHED:
                raise RefusedError(f"{job.title} is already published as {job.type}.")
            documents += map(summarize_job, _apply_decision(handler, context, job, decision_body))
        except (ConflictError, NotFoundError, RefusedError) as error:
            failures.append({"id": reference.id, "error": str(error)})
    return build_json_response({"documents": documents, "failures": failures})


def _apply_decision(
    handler: _DecisionHandler, context: RequestContext, job: Job, body: DecisionBody
) -> list[Job]:
    comment = _get_comment(body)
    resulting_jobs = handler(context, job, body)
    if comment and handler not in (_approve_document, _correct_document, _reject_document):
        with open_transaction(context.services) as transaction:
            # The lock keeps the event's state in step with a worker that has claimed the job.
            if locked_job := jobs.lock_job(transaction, resulting_jobs[0].id):
                jobs.record_event(transaction, locked_job, comment, context.actor)
    return resulting_jobs


def _get_comment(body: DecisionBody) -> str:
    comment = normalize_text(f"{body.reason} {body.comment}")
    if len(comment) > _MAX_COMMENT_LENGTH:
        raise RefusedError(
            f"The comment has {len(comment):,} characters; the limit is {_MAX_COMMENT_LENGTH:,}."
        )
    return comment


def _get_job_at_version(context: RequestContext, id_prefix: str, version: int) -> Job:
    """Return the job for `id_prefix`. Raise ConflictError unless it is at `version`."""
    with context.services.database.open_connection() as connection:
        job = reports.find_job_by_prefix(connection, id_prefix)
    if job.version != version:
        raise ConflictError(f"{job.title} has changed since you opened it.")
    return job


def _amend_document(
    context: RequestContext, job: Job, body: CorrectionBody, approve: bool
) -> list[Job]:
    correction = _build_correction(context, job, body)
    services, comment = context.services, _get_comment(body)
    return [decisions.amend_document(services, job, correction, context.actor, approve, comment)]


_approve_document = partial(_amend_document, approve=True)
_correct_document = partial(_amend_document, approve=False)


def _build_optional_correction(
    context: RequestContext, job: Job, body: CorrectionBody
) -> Correction | None:
    return _build_correction(context, job, body) if body.fields or body.tables else None


def _build_correction(context: RequestContext, job: Job, body: CorrectionBody) -> Correction:
    with context.services.database.open_connection() as connection:
        result = results.get_result(connection, revisions.get_value_source(connection, job).id)
    if not (result and job.type):
        # There is no extraction to correct. The decision handler reports the reason.
        return Correction()
    catalog = get_catalog_snapshot(context.services).catalog
    definition = catalog.types.get(job.type) or TypeDefinition(job.type, "")
    saved_extraction = result.corrected or result.machine
    return parse_correction(
        body, saved_extraction, definition, build_form_schema(catalog, job.type)
    )


def _reject_document(context: RequestContext, job: Job, body: DecisionBody) -> list[Job]:
    return [decisions.reject_document(context.services, job, context.actor, _get_comment(body))]


def _set_document_type(context: RequestContext, job: Job, body: TypeBody) -> list[Job]:
    correction = _build_optional_correction(context, job, body)
    services, actor = context.services, context.actor
    return [decisions.set_document_type(services, job, body.type, actor, correction=correction)]


def _merge_documents(context: RequestContext, job: Job, body: MergeBody) -> list[Job]:
    reference = body.adjacent_document
    other_job = _get_job_at_version(context, reference.id, reference.version)
    correction = _build_optional_correction(context, job, body)
    return [
        reprocessing.merge_documents(context.services, job, other_job, context.actor, correction)
    ]


def _split_document(context: RequestContext, job: Job, body: SplitBody) -> list[Job]:
    correction = _build_optional_correction(context, job, body)
    return reprocessing.split_document(context.services, job, body.page, context.actor, correction)


def _retry_document(context: RequestContext, job: Job, body: DecisionBody) -> list[Job]:
    return [decisions.retry_job(context.services, job, context.actor)]


def _designate_version(context: RequestContext, job: Job, body: DesignationBody) -> list[Job]:
    return [revisions.designate_version(context.services, job, body.is_new_version, context.actor)]


def _make_example(context: RequestContext, job: Job, body: CorrectionBody) -> list[Job]:
    """Add `job` as a type example.

    Example values must be verified, so an unpublished or edited form is approved first.
    """
    needs_approval = job.state != State.PUBLISHED or body.fields or body.tables
    if needs_approval and job.type not in FINANCIAL_TYPES:
        correction = _build_correction(context, job, body)
        job = decisions.amend_document(context.services, job, correction, context.actor, True)
    decisions.create_example(context.services, job, context.actor)
    return [job]


_DECISIONS: tuple[tuple[str, _DecisionHandler, type[DecisionBody], str], ...] = (
    ("approve", _approve_document, CorrectionBody, "Correct and approve"),
    ("correct", _correct_document, CorrectionBody, "Correct and revalidate"),
    ("reject", _reject_document, DecisionBody, "Reject a document, or retract a published one"),
    ("type", _set_document_type, TypeBody, "Set a document's type"),
    ("merge", _merge_documents, MergeBody, "Merge two adjacent documents"),
    ("split", _split_document, SplitBody, "Split a document in two"),
    ("retry", _retry_document, DecisionBody, "Resume from the step that failed"),
    ("designate", _designate_version, DesignationBody, "Choose the uploaded new version"),
    ("example", _make_example, CorrectionBody, "Add a document to its type's examples"),
)
ROUTES = [
    Route(
        "POST",
        f"/api/documents/<id_prefix>/{name}",
        partial(_handle_decision, handler),
        summary,
        body_type,
        response_model="DecisionResult",
    )
    for name, handler, body_type, summary in _DECISIONS
] + [
    Route(
        "POST",
        "/api/decisions",
        _handle_bulk_decision,
        "Decide many documents",
        BulkDecisionBody,
        response_model="BulkDecisionResult",
    ),
    Route(
        "GET",
        "/api/decisions/<request_id>",
        _get_decision_result,
        "Get the result of your recent decision, which is empty if it never arrived",
        response_model="DecisionResult",
    ),
]
