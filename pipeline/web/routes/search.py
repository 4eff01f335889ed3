"""Route handlers for search results, the positions of matches, and searchable PDFs."""

from werkzeug import Response
from werkzeug.exceptions import BadRequest

from pipeline.database import reports, search
from pipeline.database.document_texts import iterate_passages
from pipeline.domain.fields import Json
from pipeline.domain.search.matching import list_match_boxes
from pipeline.use_cases.document_summaries import summarize_matches
from pipeline.use_cases.export.searchable_pdfs import open_searchable_pdf
from pipeline.use_cases.search_criteria import parse_criteria
from pipeline.web.request_context import (
    RequestContext,
    build_json_response,
    parse_integer_parameter,
)
from pipeline.web.routing import Route
from shared.errors import NotFoundError

_DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE = 50, 200
# Counting stops here, so that a list costs the same in an archive of any size. Each match of a
# phrase has to be checked against the document's text.
_MAX_TOTAL, _MAX_PHRASE_TOTAL = 10_000, 200
_MAX_BOX_COUNT = 1000


def list_documents(context: RequestContext) -> Response:
    parameters = context.request.args
    list_filters = {name: ",".join(parameters.getlist(name)) for name in ("type", "state")}
    criteria = parse_criteria(parameters.get("q", ""), parameters.to_dict() | list_filters)
    limit = min(
        parse_integer_parameter(context.request, "limit") or _DEFAULT_PAGE_SIZE, _MAX_PAGE_SIZE
    )
    if (order := parameters.get("order") or "newest") not in ("newest", "oldest"):
        raise BadRequest(f"order must be newest or oldest, not {order[:40]!r}.")
    cursor = parse_integer_parameter(context.request, "after")
    with context.services.database.open_connection() as connection:
        matches, query = search.find_matches(
            connection, criteria, limit + 1, cursor, order == "newest"
        )
        body: Json = {
            "documents": summarize_matches(connection, matches[:limit], query),
            "next": matches[limit - 1].position if len(matches) > limit else None,
        }
        if query.is_truncated:
            body["is_truncated"] = True
        if parameters.get("count") == "true":
            is_single_page = cursor is None and len(matches) <= limit
            max_total = _MAX_PHRASE_TOTAL if query.phrases else _MAX_TOTAL
            total = (
                len(matches)
                if is_single_page
                else search.count_matches(connection, criteria, max_total + 1)
            )
            body |= {"total": min(total, max_total), "is_total_exact": total <= max_total}
    return build_json_response(body)


def get_matches(context: RequestContext, id_prefix: str) -> Response:
    query_text = parse_criteria(context.request.args.get("q", ""), {}).query
    with context.services.database.open_connection() as connection:
        job = reports.find_job_by_prefix(connection, id_prefix)
        match, query = search.match_job(connection, job, query_text)
        boxes = list_match_boxes(iterate_passages(connection, job), query)[:_MAX_BOX_COUNT]
    return build_json_response(
        {
            "boxes": [{"page": page_number, "box": list(box)} for page_number, box in boxes],
            "position": match.position,
        }
    )


def get_searchable_pdf(context: RequestContext, id_prefix: str) -> Response:
    with context.services.database.open_connection() as connection:
        job = reports.find_listed_job(connection, id_prefix)
    with open_searchable_pdf(context.services, job) as path:
        if path is None:
            raise NotFoundError(f"{job.title} has no page image.")
        content = path.read_bytes()
    headers = {"Content-Disposition": f'attachment; filename="{job.id}.pdf"'}
    return Response(content, mimetype="application/pdf", headers=headers)


_LIST_PARAMETERS = {
    "q": 'Words, "phrases" and field:value filters, which must all match',
    "type": "Document types separated by commas, or - for none",
    "state": "States separated by commas, waiting for all that need a reviewer, or superseded",
    "reason": "The code of a finding that blocks publication",
    "upload_id": "Only documents from this upload",
    "date_from": "The earliest issue date",
    "date_to": "The latest issue date",
    "min_amount": "The lowest total",
    "max_amount": "The highest total",
    "count": f"true adds `total`, which is exact up to {_MAX_TOTAL:,}",
    "order": "newest (the default) or oldest",
    "limit": f"The page size. Default: {_DEFAULT_PAGE_SIZE}. Maximum: {_MAX_PAGE_SIZE}",
    "after": "The next cursor of the previous response",
}
ROUTES = [
    Route(
        "GET",
        "/api/documents",
        list_documents,
        "List documents",
        query=_LIST_PARAMETERS,
        response_model="DocumentList",
    ),
    Route(
        "GET",
        "/api/documents/<id_prefix>/matches",
        get_matches,
        "Locate a query's matches on the pages",
        query={"q": "The query"},
        response_model="MatchPositions",
    ),
    Route(
        "GET",
        "/api/documents/<id_prefix>/searchable.pdf",
        get_searchable_pdf,
        "Download the pages with a text layer",
        response_type="application/pdf",
    ),
]
