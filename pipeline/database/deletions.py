"""Blob deletions that a transaction has committed and that storage has not yet performed."""

from collections.abc import Iterable

from sqlalchemy import Connection, bindparam, select

from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import deletions
from pipeline.database.transaction import BlobDeletion

_BATCH_SIZE = 1000
_DELETE_BY_ID = PreparedStatement(
    deletions.delete().where(deletions.c.id == bindparam("deletion_id"))
)


def list_pending_deletions(connection: Connection) -> list[BlobDeletion]:
    """Return the oldest pending deletions, `_BATCH_SIZE` at most."""
    query = select(deletions).order_by(deletions.c.at).limit(_BATCH_SIZE)
    return [BlobDeletion(row.location, row.etag) for row in connection.execute(query)]


def get_pending_locations(connection: Connection) -> set[str]:
    """Return the location of every blob whose deletion is pending."""
    return set(connection.scalars(select(deletions.c.location)))


def remove_deletions(connection: Connection, deletion_ids: Iterable[str]) -> None:
    _DELETE_BY_ID.execute(
        connection, *({"deletion_id": deletion_id} for deletion_id in deletion_ids)
    )
