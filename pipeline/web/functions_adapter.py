"""Adapter between the Functions HTTP trigger and the review app."""

from urllib.parse import urlsplit

import azure.functions as func
from werkzeug.test import EnvironBuilder

from pipeline.web.app import BODY_DROPPED_KEY, handle_request
from pipeline.worker.triggers import get_services


def handle_http_trigger(function_request: func.HttpRequest) -> func.HttpResponse:
    # The library's WsgiMiddleware raises for any status of 500 or above, but the health route must
    # return 503.
    url = urlsplit(function_request.url)
    request = EnvironBuilder(
        url.path,
        f"{url.scheme}://{url.netloc}",
        url.query,
        function_request.method,
        # The host has already buffered the request body.
        headers=[
            header
            for header in function_request.headers.items()
            if header[0].lower() != "transfer-encoding"
        ],
        data=function_request.get_body() or b"",
    ).get_request()
    # The host forwards a body only if the request has a Content-Length.
    is_chunked = any(name.lower() == "transfer-encoding" for name in function_request.headers)
    request.environ[BODY_DROPPED_KEY] = is_chunked and not function_request.get_body()
    body, status, headers = handle_request(request, get_services).get_wsgi_response(request.environ)
    return func.HttpResponse(b"".join(body), status_code=int(status[:3]), headers=dict(headers))
