"""Route handlers for the Suppliers page and for supplier suggestions."""

from werkzeug import Response

from pipeline.use_cases import suppliers
from pipeline.web.request_bodies import RequestBody
from pipeline.web.request_context import (
    RequestContext,
    build_json_response,
    parse_integer_parameter,
)
from pipeline.web.routing import Route

_PAGE_SIZE = 50
_QUERY_DESCRIPTION = "Text that the name must contain"


class MergeSupplierBody(RequestBody, frozen=True, kw_only=True):
    # The id of the supplier that remains.
    into: str


class ForgetSupplierBody(RequestBody, frozen=True, kw_only=True):
    pass


def handle_list(context: RequestContext) -> Response:
    query = context.request.args.get("q", "")
    offset = parse_integer_parameter(context.request, "offset") or 0
    with context.services.database.open_connection() as connection:
        summaries = suppliers.list_suppliers(connection, query, offset, _PAGE_SIZE + 1)
    next_offset = offset + _PAGE_SIZE if len(summaries) > _PAGE_SIZE else None
    return build_json_response({"suppliers": summaries[:_PAGE_SIZE], "next_offset": next_offset})


def handle_suggestions(context: RequestContext) -> Response:
    with context.services.database.open_connection() as connection:
        suggestions = suppliers.suggest_suppliers(connection, context.request.args.get("q", ""))
    return build_json_response({"suggestions": suggestions})


def handle_supplier(context: RequestContext, id_prefix: str) -> Response:
    with context.services.database.open_connection() as connection:
        return build_json_response(suppliers.describe_supplier(connection, id_prefix))


def handle_merge(context: RequestContext, id_prefix: str, body: MergeSupplierBody) -> Response:
    return build_json_response(
        suppliers.merge_suppliers(context.services.database, id_prefix, body.into, context.actor)
    )


def handle_forget(context: RequestContext, id_prefix: str, body: ForgetSupplierBody) -> Response:
    return build_json_response(
        suppliers.forget_supplier(context.services.database, id_prefix, context.actor)
    )


ROUTES = [
    Route(
        "GET",
        "/api/suppliers",
        handle_list,
        "List the suppliers of accepted documents",
        query={"q": _QUERY_DESCRIPTION, "offset": "The previous response's next_offset"},
        response_model="SupplierList",
    ),
    Route(
        "GET",
        "/api/suppliers/suggestions",
        handle_suggestions,
        "Suggest listed and known suppliers",
        query={"q": _QUERY_DESCRIPTION},
        response_model="SuggestionList",
    ),
    Route(
        "GET",
        "/api/suppliers/<id_prefix>",
        handle_supplier,
        "Describe a supplier",
        response_model="SupplierDetails",
    ),
    Route(
        "POST",
        "/api/suppliers/<id_prefix>/merge",
        handle_merge,
        "Merge a supplier into another",
        MergeSupplierBody,
        response_model="SupplierDetails",
    ),
    Route(
        "POST",
        "/api/suppliers/<id_prefix>/forget",
        handle_forget,
        "Forget what was learned about a supplier",
        ForgetSupplierBody,
        response_model="SupplierDetails",
    ),
]
