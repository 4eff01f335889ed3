"""Notices: problems that need a user but are not documents.

A notice lasts while its cause is observed.
"""

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

from sqlalchemy import Connection, func, select
from sqlalchemy.exc import IntegrityError

from pipeline.database.tables import notices
from pipeline.database.uploads import split_into_batches
from pipeline.domain.fields import Json
from pipeline.domain.records import format_timestamp
from shared.sql_connection import Database, get_utc_now


def save_notice(
    database: Database, notice_id: str, origin: str, subject: str, code: str, message: str
) -> None:
    row = {"id": notice_id, "place": origin, "subject": subject, "code": code, "message": message}
    with suppress(IntegrityError), database.begin_transaction() as connection:
        connection.execute(notices.delete().where(notices.c.id == notice_id))
        connection.execute(
            notices.insert(), {**row, "first_seen_at": get_utc_now(), "last_seen_at": get_utc_now()}
        )


def renew_notices(database: Database, notice_ids: Collection[str]) -> dict[str, str]:
    """Update `last_seen_at` for `notice_ids`. Return the codes of the existing notices by id."""
    code_by_id: dict[str, str] = {}
    for batch in split_into_batches(notice_ids):
        with database.begin_transaction() as connection:
            connection.execute(
                notices.update().where(notices.c.id.in_(batch)), {"last_seen_at": get_utc_now()}
            )
            rows = connection.execute(
                select(notices.c.id, notices.c.code).where(notices.c.id.in_(batch))
            )
            code_by_id |= {row.id: row.code for row in rows}
    return code_by_id


def delete_stale_notices(database: Database, origin: str, cutoff_time: datetime) -> None:
    """Delete the notices of the container or queue `origin` last seen before `cutoff_time`."""
    stale_conditions = (notices.c.place == origin, notices.c.last_seen_at < cutoff_time)
    with database.open_connection() as connection:
        if connection.scalar(select(notices.c.id).where(*stale_conditions).limit(1)) is None:
            return
    with database.begin_transaction() as connection:
        connection.execute(notices.delete().where(*stale_conditions))


def find_notice_ids(connection: Connection, origin: str, notice_ids: Collection[str]) -> set[str]:
    """Return those of `notice_ids` that exist with `origin`."""
    query = select(notices.c.id).where(notices.c.place == origin)
    return {
        notice_id
        for batch in split_into_batches(notice_ids)
        for notice_id in connection.scalars(query.where(notices.c.id.in_(batch)))
    }


def delete_notice(database: Database, notice_id: str) -> None:
    with database.begin_transaction() as connection:
        connection.execute(notices.delete().where(notices.c.id == notice_id))


def get_subjects_by_id(
    connection: Connection, codes: Collection[str], limit: int
) -> dict[str, str]:
    """Return the subjects of the oldest `limit` notices that have one of `codes`."""
    query = select(notices.c.id, notices.c.subject).where(notices.c.code.in_(codes))
    rows = connection.execute(query.order_by(notices.c.first_seen_at).limit(limit))
    return {row.id: row.subject for row in rows}


def count_notices(connection: Connection) -> int:
    return connection.scalar(select(func.count()).select_from(notices)) or 0


def get_oldest_notices(connection: Connection, limit: int) -> list[Json]:
    return [
        {
            "place": row.place,
            "subject": row.subject,
            "code": row.code,
            "message": row.message,
            "since": format_timestamp(row.first_seen_at),
        }
        for row in connection.execute(
            select(notices).order_by(notices.c.first_seen_at).limit(limit)
        )
    ]
