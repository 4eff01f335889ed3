"""Moving an upload from `unprocessed-files` to its final location in `original-files`."""

from pipeline.database import uploads
from pipeline.database.transaction import Transaction
from pipeline.domain.identifiers import build_upload_blob_name
from pipeline.domain.jobs import Job, Upload
from pipeline.runtime.document_files import open_upload
from pipeline.runtime.services import Services
from shared.storage.names import ORIGINALS

DEFAULT_CONTENT_TYPE = "application/octet-stream"


def write_original(services: Services, job: Job, upload: Upload) -> str:
    """Copy `upload` to `original-files` unless it is already there. Return the location."""
    location = f"{ORIGINALS}/{build_upload_blob_name(job.source, job.id)}"
    if upload.stored_at != location:
        with open_upload(services, upload) as path:
            services.blobs.put_blob(location, path, upload.content_type or DEFAULT_CONTENT_TYPE)
    return location


def commit_original(transaction: Transaction, upload: Upload, location: str) -> None:
    """Record `location` as the stored copy of `upload` and schedule deletion of the previous
    one.
    """
    if upload.stored_at and upload.stored_at != location:
        uploads.update_upload(transaction.connection, upload.id, stored_at=location)
        transaction.schedule_blob_deletion(upload.stored_at)
