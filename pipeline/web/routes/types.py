"""Route handlers for teaching: type definitions, and the words of a page."""

from typing import Annotated

import msgspec
from werkzeug import Response

from pipeline.database import reports, uploads
from pipeline.domain.document_types import Catalog, FieldRule, ValueKind
from pipeline.domain.fields import Json
from pipeline.domain.jobs import Job
from pipeline.domain.pages import deserialize_page
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.states import STAGE_BY_STATE
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.use_cases import type_definitions
from pipeline.use_cases.type_definitions import FormDefinition
from pipeline.web.form_schema import build_form_schema
from pipeline.web.request_bodies import RequestBody
from pipeline.web.request_context import RequestContext, build_json_response
from pipeline.web.routing import Route
from shared.errors import NotFoundError

_Names = Annotated[list[str], msgspec.Meta(max_length=500)]
_Tables = Annotated[dict[str, _Names], msgspec.Meta(max_length=20)]


class FormBody(RequestBody, frozen=True, kw_only=True):
    """A type's field names, the column names of each table, and the kind of each name."""

    fields: _Names = msgspec.field(default_factory=list)
    tables: _Tables = msgspec.field(default_factory=dict)
    kinds: dict[str, ValueKind] = msgspec.field(default_factory=dict)

    def build_definition(self) -> FormDefinition:
        return FormDefinition(self.fields, self.tables, self.kinds)


class NewTypeBody(FormBody, frozen=True, kw_only=True):
    """A new type."""

    name: str


class TypeUpdateBody(FormBody, frozen=True, kw_only=True):
    """All names of an existing type. `version` is the one that the client last read."""

    version: str


def list_types(context: RequestContext) -> Response:
    # In this order, a saved definition is never reported with the previous catalog.
    definition_jobs = type_definitions.find_definition_jobs(context.services)
    catalog = get_catalog_snapshot(context.services).catalog
    descriptions = [
        _describe_type(catalog, name, definition_jobs.get(name))
        for name in catalog.types
        if name not in FINANCIAL_TYPES
    ]
    saving_names = [name for name, job in definition_jobs.items() if job.state in STAGE_BY_STATE]
    return build_json_response({"types": descriptions, "saving": saving_names})


def _describe_type(catalog: Catalog, name: str, definition_job: Job | None) -> Json:
    schema, rules = build_form_schema(catalog, name), catalog.types[name].rules
    examples = [example for example in catalog.examples if example.type == name]
    example_names = type_definitions.get_example_names(catalog, name)
    value_names = [*schema["fields"], *(x for names in schema["tables"].values() for x in names)]
    return {
        "name": name,
        "version": definition_job.id if definition_job else "",
        "fields": schema["fields"],
        "tables": schema["tables"],
        "kinds": {key: rules.get(key, FieldRule()).kind for key in value_names},
        "examples": len({example.name for example in examples}),
        "examples_with_values": len({example.name for example in examples if example.values}),
        "in_examples": {"fields": example_names.field_names, "tables": example_names.table_columns},
    }


def create_type(context: RequestContext, body: NewTypeBody) -> Response:
    name = type_definitions.parse_type_name(body.name)
    type_definitions.save_definition(context.services, name, body.build_definition(), None)
    return build_json_response({"name": name}, 202)


def update_type(context: RequestContext, name: str, body: TypeUpdateBody) -> Response:
    if name not in get_catalog_snapshot(context.services).catalog.types:
        raise NotFoundError(f"{name[:100]} is not a known type.")
    type_definitions.save_definition(context.services, name, body.build_definition(), body.version)
    return build_json_response({"name": name}, 202)


def list_words(context: RequestContext, id_prefix: str, page_number: int) -> Response:
    with context.services.database.open_connection() as connection:
        job = reports.find_listed_job(connection, id_prefix)
        if page_number not in job.pages:
            raise NotFoundError(f"{job.title} has no page {page_number}.")
        page_numbers = range(page_number, page_number + 1)
        (serialized_page,) = uploads.get_serialized_pages(connection, job.upload_id, page_numbers)
    words = deserialize_page(serialized_page).words
    return build_json_response({"words": [{"text": word.text, "box": word.box} for word in words]})


ROUTES = [
    Route(
        "GET",
        "/api/types",
        list_types,
        "List the types of cards and forms, with their fields",
        response_model="TypeList",
    ),
    Route(
        "POST",
        "/api/types",
        create_type,
        "Create a type",
        NewTypeBody,
        success_status=202,
        response_model="SavedType",
    ),
    Route(
        "POST",
        "/api/types/<name>",
        update_type,
        "Replace a type's fields, tables and columns",
        TypeUpdateBody,
        success_status=202,
        response_model="SavedType",
    ),
    Route(
        "GET",
        "/api/documents/<id_prefix>/pages/<int:page_number>/words",
        list_words,
        "List a page's words in reading order, with their boxes",
        response_model="WordList",
    ),
]
