"""Generation of the OpenAPI document from the route declarations and their body models."""

import re
from collections.abc import Sequence

import msgspec

from pipeline.domain.fields import Json
from pipeline.web import archive_response_bodies, response_bodies, supplier_response_bodies
from pipeline.web.routing import Route

_PATH_PARAMETER = re.compile(r"<(?:(\w+):)?(\w+)>")


class ErrorResponse(msgspec.Struct):
    """The cause of a failed request. `entries` lists the invalid values of a correction."""

    error: str
    entries: list[dict[str, str | int]] = []


def get_response_model(name: str) -> type[msgspec.Struct]:
    modules = (response_bodies, archive_response_bodies, supplier_response_bodies)
    model: type[msgspec.Struct] = next(
        getattr(module, name) for module in modules if hasattr(module, name)
    )
    return model


def build_openapi_document(routes: Sequence[Route]) -> Json:
    response_types = {
        route: get_response_model(route.response_model) for route in routes if route.response_model
    }
    body_types: list[type[msgspec.Struct]] = [
        route.body_type for route in routes if route.body_type
    ]
    body_types += response_types.values()
    (error_schema, *body_schemas), components = msgspec.json.schema_components(
        [ErrorResponse, *body_types], ref_template="#/components/schemas/{name}"
    )
    schema_by_type = dict(zip(body_types, body_schemas, strict=True))
    paths: dict[str, Json] = {}
    for route in routes:
        success_content = (
            {"schema": schema_by_type[response_types[route]]} if route.response_model else {}
        )
        operation = _describe_operation(route, success_content, error_schema)
        if route.body_type:
            content = {"application/json": {"schema": schema_by_type[route.body_type]}}
            operation["requestBody"] = {"required": True, "content": content}
        elif route.raw_body_type:
            operation["requestBody"] = {"required": True, "content": {route.raw_body_type: {}}}
        path = _PATH_PARAMETER.sub(r"{\2}", route.path)
        paths.setdefault(path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Mailroom review API", "version": "1"},
        "paths": paths,
        "security": [{"bearer": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe_operation(route: Route, success_content: Json, error_schema: Json) -> Json:
    path_parameters = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "schema": {"type": "integer" if converter == "int" else "string"},
        }
        for converter, name in _PATH_PARAMETER.findall(route.path)
    ]
    query_parameters = [
        {"name": name, "in": "query", "description": description, "schema": {"type": "string"}}
        for name, description in route.query.items()
    ]
    return {
        "summary": route.summary,
        "parameters": path_parameters + query_parameters,
        "responses": {
            str(route.success_status): {
                "description": "Success",
                "content": {route.response_type: success_content},
            },
            "default": {
                "description": "Failure",
                "content": {"application/json": {"schema": error_schema}},
            },
        },
    }
