"""Notices for poison messages. Each message stays in its queue until its job is retried."""

import logging
from functools import partial

from pipeline.database import jobs, notices
from pipeline.domain.identifiers import derive_id, repair_name_encoding
from pipeline.domain.states import State
from pipeline.runtime.services import Services
from pipeline.worker.messages import parse_job_id
from shared.logs import log_event
from shared.sql_connection import get_utc_now
from shared.storage.names import QUEUES, get_poison_queue_name

_EXCERPT_BYTES = 200


def record_poison_messages(services: Services) -> None:
    for queue in map(get_poison_queue_name, QUEUES):
        started_at = get_utc_now()
        services.queues.filter_messages(queue, partial(_record_poison_message, services, queue))
        notices.delete_stale_notices(services.database, queue, started_at)


def _record_poison_message(services: Services, queue: str, message_id: str, body: bytes) -> bool:
    """Create or renew the notice for `message_id`. Return False if its job is no longer failed."""
    job_id = parse_job_id(body)
    with services.database.open_connection() as connection:
        job = jobs.get_job(connection, job_id) if job_id else None
    if job and job.state != State.FAILED:
        return False
    notice_id = derive_id(queue, message_id)
    if not notices.renew_notices(services.database, [notice_id]):
        excerpt = repair_name_encoding(body[:_EXCERPT_BYTES].decode(errors="replace"))
        subject, message = (
            (job.title, f"Its job failed: {job.error}")
            if job
            else (f"Message {message_id}", f"It could not be handled. It begins: {excerpt}")
        )
        notices.save_notice(services.database, notice_id, queue, subject, "poison-message", message)
        if job is None:
            # The Functions host does not log when it poisons a message, and the alert needs a log
            # event.
            log_event("poison", logging.ERROR, queue=queue)
    return True
