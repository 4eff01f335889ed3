"""The declaration of a route, from which both the URL map and the OpenAPI document are built."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from werkzeug import Response

from pipeline.web.request_bodies import RequestBody


@dataclass(frozen=True, eq=False)
class Route:
    method: Literal["GET", "POST", "PUT", "DELETE"]
    # A Werkzeug rule, such as "/api/documents/<id_prefix>/pages/<int:page_number>".
    path: str
    # Called as handler(context, **path_arguments), plus `body=` if `body_type` is set.
    handler: Callable[..., Response]
    summary: str
    body_type: type[RequestBody] | None = None
    # The description of each query parameter, by name.
    query: Mapping[str, str] = field(default_factory=dict)
    # The media type of a body that the handler reads itself, such as an uploaded file.
    raw_body_type: str | None = None
    response_type: str = "application/json"
    # The name of a model in a `*response_bodies` module. Only the OpenAPI document imports those.
    response_model: str | None = None
    success_status: int = 200
