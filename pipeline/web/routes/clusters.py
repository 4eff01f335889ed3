"""Route handlers for clusters of unclassified documents, and for their thumbnails."""

import msgspec
from werkzeug import Response

from pipeline.database import clusters, reports, uploads
from pipeline.use_cases import cluster_naming
from pipeline.use_cases.document_summaries import summarize_job
from pipeline.web.request_bodies import RequestBody
from pipeline.web.request_context import (
    RequestContext,
    build_json_response,
    parse_integer_parameter,
)
from pipeline.web.routes.documents import get_page_image
from pipeline.web.routes.types import FormBody
from pipeline.web.routing import Route
from shared.errors import NotFoundError

_MAX_CLUSTER_COUNT = 100
_PREVIEW_SIZE = 6
_SHEET_SIZE = 60


class ClusterTypeBody(RequestBody, frozen=True, kw_only=True):
    """The cluster's type. With `form`, the type must be new. `excluded_ids` stay unclassified."""

    type: str
    form: FormBody | None = None
    excluded_ids: list[str] = msgspec.field(default_factory=list)


def list_clusters(context: RequestContext) -> Response:
    with context.services.database.open_connection() as connection:
        sizes = clusters.count_cluster_sizes(connection)
        body = {
            "clusters": [
                {
                    "id": cluster_id,
                    "size": size,
                    "preview_ids": clusters.list_member_ids(connection, cluster_id, _PREVIEW_SIZE),
                }
                for cluster_id, size in list(sizes.items())[:_MAX_CLUSTER_COUNT]
            ],
            "cluster_count": len(sizes),
            "clustered": sum(sizes.values()),
            "being_filed": clusters.count_assigned_members(connection),
            "unclassified": clusters.count_unclassified(connection),
        }
    return build_json_response(body)


def get_cluster(context: RequestContext, cluster_id: str) -> Response:
    """Return one sheet of the members, least typical first, because those may not belong."""
    member_ids = cluster_naming.get_member_ids(context.services, cluster_id)[::-1]
    start = parse_integer_parameter(context.request, "after") or 0
    end = start + _SHEET_SIZE
    with context.services.database.open_connection() as connection:
        jobs = clusters.get_jobs(connection, member_ids[start:end])
    return build_json_response(
        {
            "id": cluster_id,
            "size": len(member_ids),
            "documents": [summarize_job(job) for job in jobs],
            "next": end if end < len(member_ids) else None,
        }
    )


def name_cluster(context: RequestContext, cluster_id: str, body: ClusterTypeBody) -> Response:
    form = body.form.build_definition() if body.form else None
    type_name, count = cluster_naming.name_cluster(
        context.services, cluster_id, body.type, context.actor, form, body.excluded_ids
    )
    return build_json_response({"type": type_name, "count": count}, 202)


def get_thumbnail(context: RequestContext, id_prefix: str) -> Response:
    """Return the stored thumbnail of the first page, or render a born-digital page."""
    with context.services.database.open_connection() as connection:
        job = reports.find_listed_job(connection, id_prefix)
        pages = uploads.load_job_pages(connection, job)
    if not pages:
        raise NotFoundError(f"{job.title} has no pages.")
    if not pages[0].thumbnail:
        return get_page_image(context, job.id, job.first_page)
    headers = {"Cache-Control": "private, max-age=600"}
    return Response(pages[0].thumbnail, mimetype="image/jpeg", headers=headers)


ROUTES = [
    Route(
        "GET",
        "/api/clusters",
        list_clusters,
        "List the largest clusters of unclassified pages",
        response_model="ClusterList",
    ),
    Route(
        "GET",
        "/api/clusters/<cluster_id>",
        get_cluster,
        "List a cluster's documents, least typical first",
        query={"after": "The next cursor of the previous response"},
        response_model="ClusterDetails",
    ),
    Route(
        "POST",
        "/api/clusters/<cluster_id>/type",
        name_cluster,
        "Teach a type from a cluster, and file its documents",
        ClusterTypeBody,
        success_status=202,
        response_model="ClusterTypeResult",
    ),
    Route(
        "GET",
        "/api/documents/<id_prefix>/thumbnail",
        get_thumbnail,
        "Get a small image of the first page",
        response_type="image/jpeg",
    ),
]
