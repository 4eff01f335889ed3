"""Publication step: send the stored record to the webhook, then write it to
`published-documents`.
"""

import json

from pipeline.database import jobs, publications, stored_blobs
from pipeline.database.publications import Publication
from pipeline.domain.document_types import normalize_type_name
from pipeline.domain.findings import Finding
from pipeline.domain.jobs import Job
from pipeline.domain.states import State
from pipeline.runtime.services import Services
from pipeline.runtime.supersession import (
    is_possibly_delivered,
    reinstate_predecessors,
    retire_predecessors,
)
from pipeline.runtime.unit_of_work import open_transaction
from shared.errors import RefusedError

DESTINATION_REFUSED = "destination-refused"


def is_webhook_enabled_for(services: Services, job: Job) -> bool:
    webhook = services.settings.webhook
    return webhook is not None and job.type in {
        normalize_type_name(configured_type) for configured_type in webhook.types
    }


def publish_document(services: Services, job: Job) -> Job:
    with services.database.open_connection() as connection:
        publication = publications.get_latest_publication(connection, job.id)
    assert publication
    if publication.delivered_at is None:
        services.database.flush_to_disk()
        try:
            _send_to_webhook(services, job, publication)
        except RefusedError as error:
            return _hold_refused_document(services, job, str(error))
        write_record(services, publication)
    with open_transaction(services) as transaction:
        # After a retraction, no published document has these pages.
        state = State.REJECTED if job.is_retraction else State.PUBLISHED
        note = f"With the key {publication.key}"
        updated_job = jobs.transition_job(transaction, job, state, note=note)
        retire_predecessors(transaction, job)
        if publication.delivered_at is None:
            publications.mark_delivered(transaction.connection, publication)
    return updated_job


def write_record(services: Services, publication: Publication) -> None:
    # A re-extracted document keeps a single record blob, which holds its latest revision.
    location = stored_blobs.get_record_location(publication)
    is_later_revision = publication.revision > 1
    services.blobs.put_blob(
        location, publication.body, "application/json", overwrite=is_later_revision
    )


def _send_to_webhook(services: Services, job: Job, publication: Publication) -> None:
    body = publication.body if is_webhook_enabled_for(services, job) else None
    if services.settings.webhook and not body and job.supersedes:
        body = _build_retraction_body(services, job.supersedes, publication)
    if services.settings.webhook and body:
        from shared.webhook import post_publication

        post_publication(services.settings.webhook, publication.key, body)


def _build_retraction_body(
    services: Services, predecessor_id: str, publication: Publication
) -> bytes | None:
    """Return `publication`, whose type is not posted, as a retraction of `predecessor_id`.

    Return None unless the webhook received that predecessor. No value of the new type is included.
    """
    with services.database.open_connection() as connection:
        predecessor = jobs.get_job(connection, predecessor_id)
        is_delivered = predecessor and is_possibly_delivered(connection, predecessor)
    if not (predecessor and is_delivered and is_webhook_enabled_for(services, predecessor)):
        return None
    record = json.loads(publication.body) | {"type": predecessor.type, "retracted": True}
    record |= {"fields": {}, "tables": {}, "scores": {}, "findings": [], "location": None}
    return json.dumps(record, ensure_ascii=False).encode()


def _hold_refused_document(services: Services, job: Job, error_message: str) -> Job:
    with open_transaction(services) as transaction:
        predecessor_id = reinstate_predecessors(transaction, job)
        return jobs.transition_job(
            transaction,
            job,
            State.NEEDS_REVIEW,
            note=error_message,
            findings=(Finding(DESTINATION_REFUSED, "business", error_message), *job.findings),
            resume_at=State.FIELDS_EXTRACTED,
            supersedes=predecessor_id,
        )
