"""The results of each user's latest decisions, so that a client can recover a lost response."""

from pipeline.database import jobs, key_values
from pipeline.domain.identifiers import derive_id
from pipeline.domain.jobs import Job
from pipeline.web.request_context import RequestContext

_MAX_RESULTS_PER_USER = 20


def find_result(context: RequestContext, request_id: str) -> list[Job]:
    """Return the jobs that resulted from the user's decision `request_id`, if it is known."""
    job_ids = _load_job_ids_by_request(context).get(request_id, []) if request_id else []
    with context.services.database.open_connection() as connection:
        return [job for job_id in job_ids if (job := jobs.get_job(connection, job_id))]


def save_result(context: RequestContext, request_id: str, resulting_jobs: list[Job]) -> None:
    if request_id:
        results = _load_job_ids_by_request(context)
        results[request_id] = [job.id for job in resulting_jobs]
        latest_results = dict(list(results.items())[-_MAX_RESULTS_PER_USER:])
        key_values.set_value(context.services.database, _get_key(context), latest_results)


def _load_job_ids_by_request(context: RequestContext) -> dict[str, list[str]]:
    with context.services.database.open_connection() as connection:
        return key_values.get_value(connection, _get_key(context)) or {}


def _get_key(context: RequestContext) -> str:
    return f"decisions:{derive_id(context.actor)}"
