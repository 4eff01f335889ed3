"""Publications. The body and key are committed before sending, so every retry is identical."""

import json
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, bindparam, select

from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import publications
from pipeline.domain.fields import Json
from pipeline.domain.records import format_timestamp
from shared.sql_connection import get_utc_now

_SELECT_LATEST = PreparedStatement(
    select(publications)
    .where(publications.c.job_id == bindparam("id"))
    .order_by(publications.c.revision.desc())
    .limit(1)
)
_UPDATE_REVISION = PreparedStatement(
    publications.update().where(
        publications.c.job_id == bindparam("id"), publications.c.revision == bindparam("number")
    )
)
_INSERT_PUBLICATION = PreparedStatement(publications.insert())


@dataclass(frozen=True)
class Publication:
    job_id: str
    revision: int
    content_digest: str
    body: bytes
    frozen_at: datetime
    delivered_at: datetime | None = None

    @property
    def key(self) -> str:
        return _build_idempotency_key(self.job_id, self.revision)


def _build_idempotency_key(job_id: str, revision: int) -> str:
    return job_id if revision == 1 else f"{job_id}-{revision}"


def get_latest_publication(connection: Connection, job_id: str) -> Publication | None:
    row = _SELECT_LATEST.fetch_first(connection, {"id": job_id})
    return Publication(**row._asdict()) if row else None


def add_revision(connection: Connection, record: Json, content_hash: str) -> None:
    """Store `record` as a new revision, unless the latest revision has the same `content_hash`."""
    job_id, previous_publication = record["id"], get_latest_publication(connection, record["id"])
    if previous_publication and previous_publication.content_digest == content_hash:
        return
    revision, current_time = (
        previous_publication.revision + 1 if previous_publication else 1,
        get_utc_now(),
    )
    body = {**record, "key": _build_idempotency_key(job_id, revision), "revision": revision}
    encoded_body = json.dumps(
        {**body, "approved_at": format_timestamp(current_time)}, ensure_ascii=False
    ).encode()
    _INSERT_PUBLICATION.execute(
        connection,
        vars(Publication(job_id, revision, content_hash, encoded_body, current_time)),
    )


def mark_delivered(connection: Connection, publication: Publication) -> None:
    primary_key = {"id": publication.job_id, "number": publication.revision}
    _UPDATE_REVISION.execute(connection, {**primary_key, "delivered_at": get_utc_now()})


def has_delivered_revision(connection: Connection, job_id: str) -> bool:
    query = select(publications.c.delivered_at).where(publications.c.job_id == job_id)
    return any(connection.scalars(query).all())
