"""The SQLite path of PreparedStatement must be indistinguishable from `Connection.execute`."""

import random
from contextlib import closing
from datetime import date, datetime

import pytest
from sqlalchemy import Boolean, Column, Date, Double, Integer, MetaData, Table, bindparam, select
from sqlalchemy.exc import IntegrityError

from pipeline.database.column_types import JsonText, LongBytes, LongText, MicrosecondDateTime
from pipeline.database.prepared import PreparedStatement
from shared.sql_connection import Database

VALUES_BY_COLUMN = {
    "text": (LongText, ["", "Müller's ? :name"]),
    "json": (JsonText, [[], {"name": "\udc80"}, False]),
    "bytes": (LongBytes, [b"", b"\x00\xff"]),
    "flag": (Boolean, [False, True]),
    "amount": (Double, [0, 12.5]),
    "day": (Date, [date(1948, 5, 14)]),
    "time": (MicrosecondDateTime, [datetime(2026, 3, 16), datetime(2026, 3, 16, 1, 2, 3, 4)]),
}
TABLE = Table(
    "samples",
    MetaData(),
    Column("id", Integer, primary_key=True),
    *(Column(name, column_type) for name, (column_type, _) in VALUES_BY_COLUMN.items()),
)
INSERT = PreparedStatement(TABLE.insert())


def generate_rows():
    rng = random.Random(0)
    return [
        {"id": row_id}
        | {name: rng.choice([None, *values]) for name, (_, values) in VALUES_BY_COLUMN.items()}
        for row_id in range(40)
    ]


@pytest.fixture
def connection(tmp_path):
    database = Database(f"sqlite:///{tmp_path / 'test.db'}")
    with closing(database), database.begin_transaction() as connection:
        TABLE.create(connection)
        assert INSERT.execute(connection, *generate_rows()) == 40
        yield connection


def test_stores_same_values_as_sqlalchemy(connection):
    stored_rows = connection.exec_driver_sql("SELECT * FROM samples").all()
    connection.execute(TABLE.delete())
    connection.execute(TABLE.insert(), generate_rows())

    assert stored_rows == connection.exec_driver_sql("SELECT * FROM samples").all()


@pytest.mark.parametrize("list_length", [0, 1, 2, 3, 5, 33])
def test_returns_same_rows_as_sqlalchemy(connection, list_length):
    query = (
        select(TABLE)
        .where(TABLE.c.id.in_(bindparam("ids", expanding=True)), TABLE.c.id.not_in([2, 7]))
        .where(TABLE.c.time.is_(None) | (TABLE.c.time > bindparam("since")))
        .limit(20)
    )
    parameters = {"ids": list(range(list_length)), "since": datetime(2026, 3, 16)}

    rows = PreparedStatement(query, list_name="ids").fetch_all(connection, parameters)

    expected_rows = connection.execute(query, parameters).all()
    assert repr([row._asdict() for row in rows]) == repr([row._asdict() for row in expected_rows])
    assert rows or list_length < 33


def test_update_sets_only_given_columns(connection):
    update = PreparedStatement(TABLE.update().where(TABLE.c.id == bindparam("row_id")))

    assert update.execute(connection, {"row_id": 1, "text": "changed"}) == 1
    assert update.execute(connection, {"row_id": 1, "flag": True}) == 1
    assert update.execute(connection, {"row_id": 99, "flag": True}) == 0

    row = connection.execute(select(TABLE).where(TABLE.c.id == 1)).one()
    assert row._asdict() == generate_rows()[1] | {"text": "changed", "flag": True}


def test_key_conflict_raises_integrity_error_without_values(connection):
    with pytest.raises(IntegrityError) as error:
        INSERT.execute(connection, {"id": 1, "text": "confidential"})

    assert "confidential" not in str(error.value)
