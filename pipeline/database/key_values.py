"""Key-value store with update times, for heartbeats and listing cursors."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select
from sqlalchemy.exc import IntegrityError

from pipeline.database.tables import marks
from pipeline.database.transaction import upsert_row
from shared.sql_connection import Database, get_utc_now


def set_value(database: Database, name: str, value: Any = None) -> None:
    # If two instances insert the same key concurrently, either value is acceptable.
    with suppress(IntegrityError), database.begin_transaction() as connection:
        upsert_row(connection, marks, {"name": name}, {"value": value, "at": get_utc_now()})


def get_value(connection: Connection, name: str) -> Any:
    return connection.scalar(select(marks.c.value).where(marks.c.name == name))


def get_all_values(connection: Connection) -> dict[str, tuple[Any, datetime]]:
    return {row.name: (row.value, row.at) for row in connection.execute(select(marks))}
