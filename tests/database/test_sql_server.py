"""SQL Server compatibility tests that need no server.

`tsql.py` checks the statements of all other tests.
"""

import importlib
import io
import re
import struct
from types import SimpleNamespace

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import String, Unicode, bindparam, exc, exists, func, select, tuple_

from pipeline.database import jobs as job_store
from pipeline.database import migrate, notices, schedule, uploads
from pipeline.database.tables import jobs, metadata
from shared.errors import UnavailableError
from shared.sql_connection import Database
from tests.database.tsql import create_mssql_dialect, find_incompatibilities

SELECT_JOB_IDS = select(jobs.c.id)


@pytest.mark.parametrize(
    "statement",
    [
        SELECT_JOB_IDS.where(jobs.c.needs_approval.is_(True)),
        SELECT_JOB_IDS.order_by(jobs.c.due_at.desc().nulls_last()),
        SELECT_JOB_IDS.where(tuple_(jobs.c.kind, jobs.c.state).in_([("a", "b")])),
        select(exists().where(jobs.c.id == "a")),
        select((jobs.c.amount > 1).label("large")),
        SELECT_JOB_IDS.order_by((jobs.c.state == "FAILED").desc()),
        select(func.count().filter(jobs.c.waits > 0)),
        select(func.count()).group_by(jobs.c.amount + 1),
        select(func.group_concat(jobs.c.id)),
        SELECT_JOB_IDS.with_for_update(),
        SELECT_JOB_IDS.offset(10),
        SELECT_JOB_IDS.where(jobs.c.serial.in_(range(2100))),
    ],
)
def test_detects_each_known_incompatibility(statement):
    assert len(find_incompatibilities(statement)) == 1


def test_detects_too_many_expanding_parameters():
    statement = SELECT_JOB_IDS.where(jobs.c.id.in_(bindparam("ids", expanding=True)))

    assert find_incompatibilities(statement, {"ids": ["a"] * 2000}) == []
    assert find_incompatibilities(statement, {"ids": ["a"] * 2100}) == ["too many parameters"]


def test_fixture_checks_executed_statements(harness, sql_server_incompatibilities):
    with harness.services.database.open_connection() as connection:
        job_store.find_jobs(connection, jobs.c.needs_approval.is_(True))

    assert sql_server_incompatibilities.pop().startswith("IS with a value")


def test_long_id_lists_are_batched(harness, sql_server_incompatibilities):
    ids = [f"{number:024x}" for number in range(5000)]
    with harness.services.database.begin_transaction() as connection:
        assert uploads.find_existing_ids(connection, ids) == set()
        schedule.mark_jobs_enqueued(connection, ids)

    assert notices.renew_notices(harness.services.database, ids) == {}
    assert sql_server_incompatibilities == []


@pytest.fixture(scope="module")
def migration_statements():
    """All migrations compiled to T-SQL, as a list of statements."""
    output = io.StringIO()
    options = {"as_sql": True, "output_buffer": output}
    with Operations.context(
        MigrationContext.configure(dialect=create_mssql_dialect(), opts=options)
    ):
        for path in sorted((migrate.MIGRATIONS_DIRECTORY / "versions").glob("[0-9]*.py")):
            importlib.import_module(f"pipeline.database.migrations.versions.{path.stem}").upgrade()
    return [
        statement.strip() for statement in output.getvalue().split("\nGO\n") if statement.strip()
    ]


def test_migrations_use_only_lossless_column_types(migration_statements):
    tables = [
        statement for statement in migration_statements if statement.startswith("CREATE TABLE")
    ]
    types = {
        type_name
        for statement in tables
        for type_name in re.findall(r"(?m)^\s+\[?[a-z]\S* (\S+)", statement)
    }

    drop_count = sum(statement.startswith("DROP TABLE") for statement in migration_statements)
    assert len(tables) - drop_count == len(metadata.tables)
    assert {re.sub(r"\(\d+\)", "", statement) for statement in types} <= {
        *("INTEGER", "BIGINT", "BIT", "DOUBLE", "DATE", "DATETIME2"),
        *("VARCHAR", "NVARCHAR", "NVARCHAR(max)", "VARBINARY(max)"),
    }
    assert not [statement for statement in migration_statements if "CASCADE" in statement]
    views = [statement for statement in migration_statements if "CREATE VIEW" in statement]
    assert views and all(
        statement.startswith("CREATE VIEW") and "ORDER BY" not in statement for statement in views
    )


def compute_key_bytes(columns):
    def get_type_bytes(column_type):
        if not isinstance(column_type, String):
            assert column_type.compile(create_mssql_dialect()) in (
                "INTEGER",
                "BIGINT",
                "BIT",
                "DATE",
                "DATETIME2",
            )
            return 8
        return (column_type.length or 2**31) * (2 if isinstance(column_type, Unicode) else 1)

    return sum(get_type_bytes(column.type) for column in columns)


@pytest.mark.parametrize("table", metadata.sorted_tables, ids=str)
def test_keys_are_within_sql_server_limits(table):
    assert 0 < compute_key_bytes(table.primary_key.columns) <= 900
    assert all(compute_key_bytes(index.columns) <= 1700 for index in table.indexes)
    # SQL Server allows only one NULL in a unique column.
    unique_columns = [column for index in table.indexes if index.unique for column in index.columns]
    assert not any(
        table_column.nullable
        for table_column in table.columns
        if table_column.unique or table_column in unique_columns
    )
    for key in table.foreign_keys:
        assert key.parent.type.compile(create_mssql_dialect()) == key.column.type.compile(
            create_mssql_dialect()
        )


@pytest.mark.parametrize(
    ("error_class", "message", "expected_error"),
    [
        (exc.ProgrammingError, "Database is not currently available. (40613)", UnavailableError),
        (
            exc.ProgrammingError,
            "The database has reached its size quota. (40544)",
            UnavailableError,
        ),
        (exc.DBAPIError, "Chosen as the deadlock victim. (1205)", UnavailableError),
        (exc.OperationalError, "Communication link failure (0)", UnavailableError),
        (exc.ProgrammingError, "Incorrect syntax. (102)", exc.ProgrammingError),
        (exc.IntegrityError, "The duplicate key value is (1205). (2627)", exc.IntegrityError),
    ],
)
def test_only_transient_errors_map_to_unavailable_error(
    harness, error_class, message, expected_error
):
    with pytest.raises(expected_error), harness.services.database.open_connection():
        raise error_class("SELECT 1", None, Exception(message))


@pytest.mark.parametrize(("login", "uses_token"), [("", True), ("someone:secret@", False)])
def test_uses_managed_identity_token_without_login(monkeypatch, login, uses_token):
    pyodbc = pytest.importorskip("pyodbc", exc_type=ImportError)
    identity = SimpleNamespace(get_token=lambda scope: SimpleNamespace(token="abc"))
    monkeypatch.setattr("shared.credentials.get_credential", lambda client_id: identity)
    calls = []

    def fail_connect(*args, **kwargs):
        calls.append((args[0], kwargs))
        raise pyodbc.OperationalError("HYT00", "Login timeout expired")

    monkeypatch.setattr(pyodbc, "connect", fail_connect)
    database = Database(f"mssql+pyodbc://{login}sql.invalid/mailroom?driver=ODBC+Driver+18")
    with pytest.raises(UnavailableError), database.open_connection():
        pass

    ((text, options),) = calls
    token = {1256: struct.pack("<I", 6) + "abc".encode("utf-16-le")}
    assert options.get("attrs_before") == (token if uses_token else None)
    assert "Trusted_Connection" not in text
