"""Queries about the uploads that still need their range files."""

from collections.abc import Collection

from sqlalchemy import Connection, select

from pipeline.database.tables import jobs
from pipeline.database.uploads import split_into_batches
from pipeline.domain.states import State

_UNROUTED_STATES = (State.FILE_PREPROCESSED, State.READING, State.OCR_DONE, State.CLASSIFIED)


def find_unrouted_upload_ids(connection: Connection, upload_ids: Collection[str]) -> set[str]:
    """Return those of `upload_ids` that have a page that is not yet read or routed."""
    query = select(jobs.c.upload_id).distinct().where(jobs.c.state.in_(_UNROUTED_STATES))
    return {
        upload_id
        for batch in split_into_batches(upload_ids)
        for upload_id in connection.scalars(query.where(jobs.c.upload_id.in_(batch)))
    }
