"""Schema migration that is safe when several instances start concurrently."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, inspect, text

from pipeline.database.schema_snapshot import apply_snapshot
from shared.errors import MisconfiguredError, UnavailableError
from shared.sql_connection import Database

MIGRATIONS_DIRECTORY = Path(__file__).parent / "migrations"


def list_revisions() -> list[str]:
    """Return the sorted revision ids.

    They come from file names, so startup need not import Alembic.
    """
    return sorted(path.name[:4] for path in (MIGRATIONS_DIRECTORY / "versions").glob("[0-9]*.py"))


def get_current_revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def require_same_version(connection: Connection) -> None:
    if get_current_revision(connection) not in (None, list_revisions()[-1]):
        raise MisconfiguredError(
            "The deployment runs another version of Mailroom "
            f"(schema revision {get_current_revision(connection)}, expected "
            f"{list_revisions()[-1]}). "
            "Use that version, or deploy this one."
        )


def upgrade_database(database: Database) -> None:
    with database.open_connection() as connection:
        revision = get_current_revision(connection)
    if revision == list_revisions()[-1]:
        return
    if revision is not None and revision not in list_revisions():
        raise MisconfiguredError(
            f"This database was written by a newer Mailroom (schema revision {revision}). "
            "Upgrade Mailroom."
        )

    with database.begin_transaction() as connection, _lock_schema(connection):
        if connection.dialect.name == "sqlite" and get_current_revision(connection) is None:
            apply_snapshot(connection)
            if get_current_revision(connection) == list_revisions()[-1]:
                return
        run_migrations(connection)


def run_migrations(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))
    command.upgrade(config, "head")


_MSSQL_LOCK_STATEMENT = (
    "SET NOCOUNT ON; DECLARE @result int; "
    "IF @@TRANCOUNT = 0 SELECT TOP 0 @result = 0 FROM sys.objects; "
    "EXEC @result = sp_getapplock @Resource = 'mailroom-schema', @LockMode = 'Exclusive', "
    "@LockOwner = 'Transaction', @LockTimeout = 120000; "
    "SET NOCOUNT OFF; IF @result < 0 THROW 50000, 'Another instance is migrating (1205).', 1"
)


@contextmanager
def _lock_schema(connection: Connection) -> Iterator[None]:
    """Hold an exclusive migration lock until commit. On SQLite the write lock is sufficient."""
    if connection.dialect.name not in ("mysql", "mariadb"):
        if connection.dialect.name == "mssql":
            connection.exec_driver_sql(_MSSQL_LOCK_STATEMENT)
        yield
        return
    if not connection.scalar(text("SELECT GET_LOCK('mailroom-schema', 120)")):
        raise UnavailableError("Another instance is still migrating the database.")
    try:
        yield
        # The lock is session-scoped, so commit the new revision before releasing it.
        connection.exec_driver_sql("COMMIT")
    finally:
        connection.execute(text("SELECT RELEASE_LOCK('mailroom-schema')"))
