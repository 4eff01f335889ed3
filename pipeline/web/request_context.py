"""Request context, parameter validation and JSON responses for route handlers."""

import json
from dataclasses import dataclass

from werkzeug import Request, Response
from werkzeug.exceptions import BadRequest

from pipeline.domain.fields import Json
from pipeline.runtime.services import Services


@dataclass(frozen=True)
class RequestContext:
    services: Services
    request: Request
    actor: str


def build_json_response(body: Json, status: int = 200) -> Response:
    return Response(json.dumps(body), status, mimetype="application/json")


def parse_integer_parameter(request: Request, name: str) -> int | None:
    raw_value = request.args.get(name)
    if raw_value and not (raw_value.isascii() and raw_value.isdecimal() and len(raw_value) < 19):
        raise BadRequest(f"{name} must be a non-negative integer, not {raw_value[:40]!r}.")
    return int(raw_value) if raw_value else None
