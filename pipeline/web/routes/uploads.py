"""Route handler for browser uploads. They are scanned and processed like any other file."""

import shutil

from werkzeug import Response
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge

from pipeline.database import jobs
from pipeline.domain.identifiers import is_ignored_file
from pipeline.use_cases import decisions, intake
from pipeline.web.request_context import RequestContext, build_json_response
from pipeline.web.routing import Route
from shared.settings import MEGABYTE
from shared.sql_connection import get_utc_now

_MAX_NAME_LENGTH = 1024


def handle_upload(context: RequestContext) -> Response:
    services, request = context.services, context.request
    name = request.args.get("name", "").strip()
    if not 0 < len(name) <= _MAX_NAME_LENGTH:
        raise BadRequest(f"name must be the file's name, of {_MAX_NAME_LENGTH} characters at most.")
    if request.mimetype.startswith("multipart/"):
        raise BadRequest("Send the file itself as the body, not a form.")
    if is_ignored_file(name):
        # A dropped directory includes system files such as Thumbs.db.
        return build_json_response({"upload_id": None})
    supersedes = request.args.get("supersedes")
    if supersedes:
        with services.database.open_connection() as connection:
            supersedes = decisions.find_predecessor(connection, supersedes).id

    max_bytes = request.max_content_length = services.settings.limits.upload_bytes
    size_bytes = max_bytes if request.content_length is None else request.content_length
    # A Content-Length above `max_bytes` is rejected before anything is written.
    reserved_bytes = size_bytes if size_bytes <= max_bytes else 0
    with services.files.reserve_directory(reserved_bytes) as directory:
        path = directory / "upload"
        try:
            with path.open("wb") as file:
                shutil.copyfileobj(request.stream, file)
        except RequestEntityTooLarge:
            message = f"A file may have {max_bytes / MEGABYTE:,g} MB at most."
            raise RequestEntityTooLarge(message) from None
        submitted_at = get_utc_now()
        upload_id = intake.submit_file(services, path, name, context.actor, supersedes or None)
    with services.database.open_connection() as connection:
        job = jobs.get_job(connection, upload_id)
    is_new = job is not None and job.created_at >= submitted_at
    return build_json_response({"upload_id": upload_id, "is_new": is_new}, 202)


ROUTES = [
    Route(
        "POST",
        "/api/uploads",
        handle_upload,
        "Upload a file",
        query={
            "name": "The file's name or relative path. Required",
            "supersedes": "The id of the document that the file corrects",
        },
        raw_body_type="application/octet-stream",
        response_model="UploadResult",
        success_status=202,
    )
]
