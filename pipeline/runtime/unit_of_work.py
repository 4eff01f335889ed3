"""Unit of work: commit, then delete blobs and send messages.

The sweep retries post-commit failures.
"""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy.exc import IntegrityError

from pipeline.database import deletions
from pipeline.database.transaction import BlobDeletion, Transaction
from pipeline.runtime.services import Services
from shared.errors import MailroomError
from shared.logs import format_traceback, log_event
from shared.storage.names import STAGE_QUEUES

MAX_CONFLICT_RETRIES = 50


@contextmanager
def open_transaction(services: Services) -> Iterator[Transaction]:
    """Yield a transaction. After it commits, run its blob deletions and send its messages."""
    with services.database.begin_transaction() as connection:
        transaction = Transaction(connection)
        yield transaction
    with suppress_post_commit_errors():
        delete_blobs(services, transaction.pending_deletions)
    with suppress_post_commit_errors():
        for job_id, stage in transaction.pending_messages.items():
            enqueue_job(services, stage, job_id)


@contextmanager
def suppress_post_commit_errors() -> Iterator[None]:
    """Log and suppress MailroomError and OSError. The next sweep repeats the failed work."""
    try:
        yield
    except (MailroomError, OSError) as error:
        log_event("left-for-the-sweep", logging.WARNING, trace=format_traceback(error))


def build_job_message(job_id: str) -> str:
    return json.dumps({"id": job_id})


def enqueue_job(services: Services, stage: str, job_id: str, delay_seconds: int = 0) -> None:
    services.queues.send_message(STAGE_QUEUES[stage], build_job_message(job_id), delay_seconds)


def delete_blobs(services: Services, pending_deletions: Sequence[BlobDeletion]) -> None:
    if pending_deletions:
        services.database.flush_to_disk()
    completed_deletions = []
    for deletion in pending_deletions:
        try:
            services.blobs.delete_blob(deletion.location, deletion.etag)
            completed_deletions.append(deletion.id)
        except MailroomError:
            raise
        except Exception as error:
            # One leased or write-protected blob must not block the other deletions.
            log_event(
                "not-deleted", logging.WARNING, deletion=deletion.id, trace=format_traceback(error)
            )
    if completed_deletions:
        with services.database.begin_transaction() as connection:
            deletions.remove_deletions(connection, completed_deletions)


def retry_on_conflict[Result](operation: Callable[[], Result]) -> Result:
    """Call `operation`, retrying on IntegrityError up to MAX_CONFLICT_RETRIES times.

    The error means that a duplicate inserted the unique key first. The retry sees that row.
    """
    for _ in range(MAX_CONFLICT_RETRIES):
        try:
            return operation()
        except IntegrityError:
            continue
    return operation()
