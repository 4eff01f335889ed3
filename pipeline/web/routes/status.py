"""Route handlers for review queue counts, notices and health monitoring."""

import logging
from contextlib import suppress

from werkzeug import Response

from pipeline.database import job_statistics, notices, search
from pipeline.domain.fields import Json
from pipeline.domain.records import format_timestamp
from pipeline.domain.states import MANUAL_ACTION_STATES
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.runtime.services import Services
from pipeline.stages.ingest import NO_SCANNER_MESSAGE, is_scanner_missing
from pipeline.stages.publish import DESTINATION_REFUSED
from pipeline.use_cases.health import count_jobs_by_status, get_stage_health
from pipeline.use_cases.moved_files import delete_resolved_notices
from pipeline.use_cases.type_examples import list_example_problems
from pipeline.web.request_context import RequestContext, build_json_response
from pipeline.web.routing import Route
from shared.errors import MailroomError, MisconfiguredError, UnavailableError
from shared.logs import format_traceback, log_event
from shared.settings import MEGABYTE

_MAX_NOTICES = 200
_MAX_CHECKED_NOTICES = 50


def get_overview(context: RequestContext) -> Response:
    services = context.services
    with services.database.open_connection() as connection:
        stages, counts, notice_count = (
            get_stage_health(connection),
            count_jobs_by_status(connection),
            notices.count_notices(connection),
        )
        oldest_by_state = {
            state: format_timestamp(job.created_at)
            for state in MANUAL_ACTION_STATES
            for job in search.search_jobs(
                connection, search.SearchCriteria(states=(state,)), 1, newest_first=False
            )
        }
    return build_json_response(
        {
            "user": context.actor,
            "types": list(get_catalog_snapshot(services).catalog.types),
            "counts": counts,
            "oldest": oldest_by_state,
            "stages": stages,
            "problems": _list_health_problems(services, stages),
            "notices": notice_count,
            "scanning": services.settings.scanning.address is not None,
            "max_file_megabytes": services.settings.limits.upload_bytes / MEGABYTE,
        }
    )


def list_notices(context: RequestContext) -> Response:
    # Status must still load while storage is down.
    with suppress(MailroomError):
        delete_resolved_notices(context.services, _MAX_CHECKED_NOTICES)
    with context.services.database.open_connection() as connection:
        oldest_notices = notices.get_oldest_notices(connection, _MAX_NOTICES)
    warnings = [
        {"example": name, "message": problem}
        for name, problem in list_example_problems(context.services)
    ]
    return build_json_response({"notices": oldest_notices, "example_warnings": warnings})


def get_health(services: Services) -> Response:
    """Return the health response.

    It needs no authentication, so it omits error texts, which can contain file names.
    """
    try:
        with services.database.open_connection() as connection:
            stages = get_stage_health(connection)
    except UnavailableError as error:
        return build_unavailable_response(error)
    public_stages = [
        {key: value for key, value in stage.items() if key != "waiting_for"} for stage in stages
    ]
    return _build_health_response(_list_health_problems(services, stages), public_stages)


def build_unavailable_response(error: MailroomError) -> Response:
    log_event("out-of-service", logging.ERROR, trace=format_traceback(error))
    code, cause = (
        ("misconfigured", "A setting is wrong or missing")
        if isinstance(error, MisconfiguredError)
        else ("database", "The database cannot be reached")
    )
    message = f"{cause}. `mailroom doctor` says more."
    return _build_health_response([{"code": code, "message": message}], [])


def _list_health_problems(services: Services, stages: list[Json]) -> list[Json]:
    problems: list[Json] = (
        [{"code": "no-scanner", "message": NO_SCANNER_MESSAGE}]
        if is_scanner_missing(services)
        else []
    )
    with services.database.open_connection() as connection:
        refused_count = job_statistics.count_waiting_documents(connection, DESTINATION_REFUSED)
    if refused_count:
        message = f"The destination refused {refused_count:,} document{'s' * (refused_count > 1)}."
        problems.append({"code": DESTINATION_REFUSED, "message": message, "count": refused_count})
    if all(stage["status"] == "stopped" for stage in stages):
        message = "No worker has sent a recent heartbeat, so no job is being processed."
        return [*problems, {"code": "stopped", "message": message}]
    return problems + [
        {"code": "stalled", "message": f"The {stage['stage']} stage is stalled."}
        for stage in stages
        if stage["stalled"]
    ]


def _build_health_response(problems: list[Json], stages: list[Json]) -> Response:
    body: Json = {"healthy": not problems, "problems": problems, "stages": stages}
    if problems:
        return build_json_response({**body, "error": problems[0]["message"]}, 503)
    return build_json_response(body)


ROUTES = [
    Route(
        "GET",
        "/api/health",
        lambda context: get_health(context.services),
        "Check health. Requires no authentication",
        response_model="Health",
    ),
    Route(
        "GET",
        "/api/overview",
        get_overview,
        "Get document counts and the status of each stage",
        response_model="Overview",
    ),
    Route(
        "GET",
        "/api/notices",
        list_notices,
        "List notices and warnings about examples",
        response_model="NoticeList",
    ),
]
