"""Migrations and column types, on SQLite and on MariaDB through pyodbc."""

import subprocess
import sys
from contextlib import ExitStack, closing
from datetime import datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text

from pipeline.database import migrate, schema_snapshot, tables, uploads
from pipeline.domain.jobs import Upload
from shared.errors import MisconfiguredError
from shared.sql_connection import Database

# Blocks on stdin after its imports, so that all instances start migrating simultaneously.
MIGRATION_SCRIPT = """
import sys, alembic.command
from pipeline.database import migrate
from shared.sql_connection import Database
database = Database(sys.argv[1])
print(flush=True)
sys.stdin.read()
migrate.upgrade_database(database)
"""


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as migrated_database:
        migrate.upgrade_database(migrated_database)
        yield migrated_database


def test_migrations_match_table_metadata(database):
    with database.open_connection() as connection:
        # MariaDB reflects a long TEXT or BLOB column under a different type name.
        options = {"compare_type": connection.dialect.name == "sqlite"}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, tables.metadata) == []
        assert connection.execute(text("SELECT * FROM document_values")).all() == []


def test_sqlite_snapshot_matches_migrations(tmp_path):
    def describe_database(name, create_schema):
        with (
            closing(Database(f"sqlite:///{tmp_path / name}")) as database,
            database.begin_transaction() as connection,
        ):
            create_schema(connection)
            row_counts = {
                table.name: len(connection.execute(select(table)).all())
                for table in tables.metadata.sorted_tables
            }
            return schema_snapshot.build_snapshot(connection), row_counts

    assert describe_database("snapshot.db", schema_snapshot.apply_snapshot) == describe_database(
        "migrated.db", migrate.run_migrations
    ), "Run: python -m pipeline.database.schema_snapshot"


def test_concurrent_instances_migrate_once(database_url):
    command, pipe = [sys.executable, "-c", MIGRATION_SCRIPT, database_url], subprocess.PIPE
    with ExitStack() as stack:
        instances = [
            stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe))
            for _ in range(3)
        ]
        for instance in instances:
            instance.stdout.readline()
        for instance in instances:
            instance.stdin.close()

    assert [instance.returncode for instance in instances] == [0, 0, 0]
    with closing(Database(database_url)) as database, database.open_connection() as connection:
        assert (
            connection.scalars(text("SELECT * FROM alembic_version")).all()
            == migrate.list_revisions()[-1:]
        )


def test_failed_migration_rolls_back_on_sqlite(tmp_path, monkeypatch):
    with closing(Database(f"sqlite:///{tmp_path / 'new.db'}")) as database:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(migrate, "apply_snapshot", lambda connection: None)
            patch.setattr("alembic.op.execute", lambda _: 1 / 0)
            migrate.upgrade_database(database)
        with database.open_connection() as connection:
            assert connection.execute(text("SELECT name FROM sqlite_master")).all() == []


def test_rejects_newer_schema_revision(database):
    with database.begin_transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    with pytest.raises(MisconfiguredError, match="newer"):
        migrate.upgrade_database(database)


def test_long_and_non_ascii_values_round_trip(database):
    upload = Upload(
        "a" * 24, "صندوق/📦 \udce9.pdf" * 9000, "0x1", 2**40, content=bytes(range(256)) * 900
    )
    seen_at, subject = datetime(2026, 3, 16, 9, 30, 1, 123456), "Ünï 📦 'x' " * 9000
    notice = {"id": "b" * 24, "place": "p", "subject": subject, "code": "c", "message": ""}
    notice |= {"first_seen_at": seen_at, "last_seen_at": seen_at}
    with database.begin_transaction() as connection:
        uploads.create_upload(connection, upload)
        connection.execute(tables.notices.insert(), notice)

    with database.open_connection() as connection:
        assert uploads.get_upload(connection, upload.id) == upload
        assert connection.execute(select(tables.notices)).one()._asdict() == notice
