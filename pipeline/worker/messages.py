"""Queue message handling. A message is a job id or an Event Grid blob-created event."""

import json
import logging
import re
from typing import Any
from urllib.parse import unquote, urlsplit

from pipeline.domain.identifiers import ID_LENGTH, repair_name_encoding
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import suppress_post_commit_errors
from pipeline.use_cases.intake import derive_blob_upload_id, is_dropped_file, register_dropped_blobs
from pipeline.use_cases.master_data import sync_master_data
from pipeline.use_cases.moved_files import process_moved_blobs
from pipeline.use_cases.type_examples import sync_examples
from pipeline.worker.runner import run_job
from shared.logs import log_event
from shared.storage.blobs import split_location
from shared.storage.names import (
    EXAMPLES,
    INCOMING,
    INPUT_CONTAINERS,
    MASTER_DATA,
    get_poison_queue_name,
)

_SUBJECT_PATTERN = re.compile(r"/blobServices/default/containers/([^/]+)/blobs/(.+)", re.DOTALL)


def handle_message(services: Services, queue: str, body: bytes) -> None:
    """Process the message `body` from `queue`.

    During an outage, discard the message instead of poisoning it. The sweep recovers its job or
    file.
    """
    with suppress_post_commit_errors():
        if job_id := parse_job_id(body):
            run_job(services, job_id)
        elif (locations := parse_blob_locations(body)) is not None:
            for location in locations:
                _handle_blob_event(services, location)
        else:
            log_event("poison", logging.ERROR, queue=queue)
            services.queues.send_message(
                get_poison_queue_name(queue), body.decode(errors="replace")
            )


def parse_job_id(body: bytes) -> str | None:
    message = _parse_json(body)
    job_id = message.get("id") if isinstance(message, dict) and len(message) == 1 else None
    is_valid_id = isinstance(job_id, str) and re.fullmatch(rf"[0-9a-f]{{{ID_LENGTH}}}", job_id)
    return job_id if is_valid_id else None


def parse_blob_locations(body: bytes) -> list[str] | None:
    """Return the blob locations in `body`: one event or an array, in Event Grid or CloudEvents
    schema.
    """
    message = _parse_json(body)
    locations = [
        _parse_event_location(event)
        for event in (message if isinstance(message, list) else [message])
    ]
    return [location for location in locations if location] if all(locations) else None


def _parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError, RecursionError:
        return None


def _parse_event_location(event: Any) -> str | None:
    if not isinstance(event, dict):
        return None
    # The subject contains the raw blob name. In the URL it is percent-encoded.
    if subject_match := _SUBJECT_PATTERN.fullmatch(str(event.get("subject"))):
        return f"{subject_match[1]}/{subject_match[2]}"
    data = event.get("data")
    try:
        path = unquote(urlsplit(str(data["url"])).path) if isinstance(data, dict) else ""
    except KeyError, ValueError:
        return None
    # Azurite URLs have the account name before the container name.
    return path.removeprefix("/devstoreaccount1").removeprefix("/") or None


def _handle_blob_event(services: Services, location: str) -> None:
    container, name = split_location(location)
    if container not in INPUT_CONTAINERS or not is_dropped_file(location):
        return
    # In a URL such a name could traverse to another container. If the blob exists, the sweep lists
    # it.
    if repair_name_encoding(name) != name or {"", ".", ".."} & set(name.split("/")):
        return
    if container == EXAMPLES:
        sync_examples(services)
    elif container == MASTER_DATA:
        sync_master_data(services)
    # Events can be delayed or repeated, so use only the blob's current state.
    elif blob := services.blobs.find_blob(location):
        if container != INCOMING:
            process_moved_blobs(services, [blob])
        elif blob.is_stable:
            register_dropped_blobs(services, [blob], enqueue=False)
            run_job(services, derive_blob_upload_id(blob))
