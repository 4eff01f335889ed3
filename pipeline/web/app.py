"""The review web app: routes, authorization and error responses."""

import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from wsgiref.types import WSGIApplication

from werkzeug import Request, Response
from werkzeug.exceptions import HTTPException, LengthRequired, NotFound
from werkzeug.routing import Map, Rule

from pipeline.runtime.services import Services
from pipeline.web import authorization
from pipeline.web.correction_parser import EntryError
from pipeline.web.request_bodies import decode_body
from pipeline.web.request_context import RequestContext, build_json_response
from pipeline.web.routes import load_api_routes, status
from pipeline.web.routing import Route
from pipeline.web.token_authentication import authenticate_request
from pipeline.worker.runner import DISK_FULL_MESSAGE
from shared import errors
from shared.logs import format_traceback, log_event

_STATIC_DIRECTORY = Path(__file__).with_name("static")
# Hard-coded because the Windows registry sometimes maps .js to text/plain.
_CONTENT_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_STATUS_BY_ERROR = {
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.RefusedError: 422,
    errors.UnusableInputError: 422,
    errors.UnavailableError: 503,
    errors.MisconfiguredError: 503,
}
_HEALTH_PATH = "/api/health"
# A WSGI environ key. True if the host discarded the request body.
BODY_DROPPED_KEY = "mailroom.body_dropped"


def create_app(services: Services) -> WSGIApplication:
    return Request.application(lambda request: handle_request(request, lambda: services))


def handle_request(request: Request, get_services: Callable[[], Services]) -> Response:
    """Return the response to `request`, with security headers.

    Convert exceptions to JSON errors.
    """
    try:
        response = _dispatch_request(request, get_services)
    except Exception as error:
        response = _build_error_response(error)
    response.headers.update(_SECURITY_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _dispatch_request(request: Request, get_services: Callable[[], Services]) -> Response:
    access_settings = authorization.load_access_settings()
    authorization.require_same_origin(request, access_settings)
    try:
        services = get_services()
    except errors.MailroomError as error:
        return status.build_unavailable_response(error)
    is_local = services.blobs.is_local and not access_settings.is_on_azure
    if is_local:
        authorization.require_loopback(request)
    if request.path == _HEALTH_PATH and request.method in ("GET", "HEAD"):
        return status.get_health(services)
    actor = (
        authenticate_request(request, services.settings.review_token)
        if is_local
        else authorization.get_authenticated_user(request, access_settings)
    )
    if isinstance(actor, Response):
        return actor
    route, path_arguments = _URL_MAP.bind("").match(request.path, request.method)
    if request.method in ("POST", "PUT") and request.environ.get(BODY_DROPPED_KEY):
        raise LengthRequired("The Functions host drops chunked bodies. Send a Content-Length.")
    body_argument = {"body": decode_body(request, route.body_type)} if route.body_type else {}
    context = RequestContext(services, request, actor)
    response: Response = route.handler(context, **path_arguments, **body_argument)
    return response


def _build_error_response(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return build_json_response({"error": error.description}, error.code or 500)
    if isinstance(error, EntryError):
        return build_json_response({"error": str(error), "entries": error.problems}, 422)
    for error_type, status_code in _STATUS_BY_ERROR.items():
        if isinstance(error, error_type):
            return build_json_response({"error": str(error)}, status_code)
    if errors.is_disk_full(error):
        return build_json_response({"error": DISK_FULL_MESSAGE}, 507)
    log_event("review-error", logging.ERROR, trace=format_traceback(error))
    has_known_cause = isinstance(error, errors.InternalError)
    return build_json_response(
        {"error": str(error) if has_known_cause else "Mailroom failed. See its log."}, 500
    )


def _serve_static_file(context: RequestContext, name: str = "index.html") -> Response:
    if (path := _index_static_files().get(name)) is None:
        raise NotFound
    response = Response(path.read_bytes(), mimetype=_CONTENT_TYPES[path.suffix])
    response.cache_control.no_cache = True
    response.add_etag()
    return response.make_conditional(context.request)


@cache
def _index_static_files() -> dict[str, Path]:
    return {
        path.name: path for path in _STATIC_DIRECTORY.iterdir() if path.suffix in _CONTENT_TYPES
    }


def _get_openapi_document(context: RequestContext) -> Response:
    from pipeline.web.openapi import build_openapi_document

    return build_json_response(build_openapi_document(_API_ROUTES))


_API_ROUTES = [
    *load_api_routes(),
    Route("GET", "/api/openapi.json", _get_openapi_document, "Get this OpenAPI document"),
]
_STATIC_ROUTES = [
    Route("GET", path, _serve_static_file, "Get a file of the app")
    for path in ("/", "/static/<name>")
]
_URL_MAP = Map(
    [
        Rule(route.path, methods=[route.method], endpoint=route)
        for route in (*_STATIC_ROUTES, *_API_ROUTES)
    ],
    merge_slashes=False,
)
