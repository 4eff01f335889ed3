"""A SQL transaction with post-commit actions: queue messages and blob deletions."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Table

from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import deletions
from pipeline.domain.identifiers import derive_id
from shared.sql_connection import get_utc_now

_INSERT_DELETION = PreparedStatement(deletions.insert())


@dataclass(frozen=True)
class BlobDeletion:
    location: str
    # Set if users can overwrite the location, so that only this version of the blob is deleted.
    etag: str | None = None

    @property
    def id(self) -> str:
        return derive_id(self.location, self.etag)


@dataclass(frozen=True)
class Transaction:
    connection: Connection
    # Maps each job id to the stage whose queue receives a message after commit.
    pending_messages: dict[str, str] = field(default_factory=dict)
    pending_deletions: list[BlobDeletion] = field(default_factory=list)

    def schedule_blob_deletion(self, location: str, etag: str | None = None) -> None:
        """Delete the blob at `location` after commit, which completes a blob move.

        The inserted row lets the sweep retry the deletion after a crash.
        """
        deletion = BlobDeletion(location, etag)
        _INSERT_DELETION.execute(
            self.connection, {"id": deletion.id, "at": get_utc_now(), **vars(deletion)}
        )
        self.pending_deletions.append(deletion)


def upsert_row(
    connection: Connection, table: Table, key: dict[str, Any], values: dict[str, Any]
) -> None:
    key_conditions = [table.c[name] == value for name, value in key.items()]
    if not connection.execute(table.update().where(*key_conditions), values).rowcount:
        connection.execute(table.insert(), {**key, **values})
