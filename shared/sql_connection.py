"""Connections to SQLite, Azure SQL or any SQLAlchemy URL, with error translation."""

import os
import re
import sqlite3
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from shared import credentials
from shared.errors import MisconfiguredError, UnavailableError

_BUSY_TIMEOUT_SECONDS = 30
# A document changes about 300 index pages. A checkpoint copies each page once, however many
# documents changed it, so a 32 MB write-ahead log is cheaper than the default of 4 MB.
_CHECKPOINT_PAGE_COUNT = 8000
_PAGE_CACHE_KILOBYTES = 16_000
# Azure SQL reports these server-side conditions as statement errors.
_TRANSIENT_ERROR_NUMBERS = (
    *(615, 926, 4060, 4221, 40197, 40501, 40613, 49918, 49919, 49920),  # failover, throttling
    *(1205, 10928, 10929),  # deadlock, no free worker or session
    *(1105, 3906, 9002, 40544),  # full or read-only
    229,  # permission denied
)
_TRANSIENT_ERROR_PATTERN = re.compile(rf"\(({'|'.join(map(str, _TRANSIENT_ERROR_NUMBERS))})\)")
_SQL_COPT_SS_ACCESS_TOKEN = 1256
_DATABASE_ERRORS = (exc.TimeoutError, exc.DBAPIError, sqlite3.DatabaseError)


def get_utc_now() -> datetime:
    """Return the current UTC time as a naive datetime, the format of all stored timestamps."""
    return datetime.now(UTC).replace(tzinfo=None)


class Database:
    def __init__(self, url: str | URL, client_id: str | None = None) -> None:
        try:
            self.engine = _create_engine(make_url(url), client_id)
        except exc.ArgumentError, ValueError:
            raise MisconfiguredError("MAILROOM_DATABASE_URL is not a SQLAlchemy URL.") from None
        except ImportError as error:
            raise MisconfiguredError(
                f"The driver for MAILROOM_DATABASE_URL cannot be loaded ({error}). "
                "pyodbc needs unixODBC and the database's own ODBC driver. "
                "mssql+mssqlpython needs the package mssql-python."
            ) from None
        self._is_sqlite = self.engine.dialect.name == "sqlite"
        # SQLite allows one writer. Waiting on an in-process lock is faster than its busy handler.
        self._write_lock: AbstractContextManager[Any] = (
            threading.Lock() if self._is_sqlite else nullcontext()
        )
        # SQLite connections stay checked out, because the pool costs more than a small query. One
        # discards its page cache after another one writes, so the writer has its own list, in
        # which the lock keeps a single connection.
        self._idle_readers: list[Connection] = []
        self._idle_writers: list[Connection] = []

    def open_connection(self) -> AbstractContextManager[Connection]:
        return self._connect(self._idle_readers)

    @contextmanager
    def begin_transaction(self) -> Iterator[Connection]:
        """Open a write transaction.

        Commit it if the block succeeds, and roll it back if the block raises.
        """
        with self._write_lock, self._connect(self._idle_writers) as connection, connection.begin():
            if self._is_sqlite:
                # The driver is called directly, to avoid the overhead of a SQLAlchemy statement.
                connection.connection.cursor().execute("BEGIN IMMEDIATE")
            yield connection

    def flush_to_disk(self) -> None:
        """Fsync SQLite's write-ahead log so that all commits survive a power failure.

        Database servers do this on commit.
        """
        if self._is_sqlite:
            wal_path = Path(f"{self.engine.url.database}-wal")
            with suppress(FileNotFoundError), wal_path.open("r+b") as file:
                os.fsync(file.fileno())

    def close(self) -> None:
        for idle_connections in (self._idle_readers, self._idle_writers):
            while connection := _pop_connection(idle_connections):
                connection.close()
        self.engine.dispose()

    @contextmanager
    def _connect(self, idle_connections: list[Connection]) -> Iterator[Connection]:
        try:
            connection = _pop_connection(idle_connections) or self.engine.connect()
            is_reusable = False
            try:
                yield connection
                if self._is_sqlite:
                    connection.rollback()
                    is_reusable = True
            finally:
                if is_reusable:
                    idle_connections.append(connection)
                else:
                    connection.close()
        except _DATABASE_ERRORS as error:
            _raise_translated_error(error)


def _pop_connection(connections: list[Connection]) -> Connection | None:
    # Another thread could empty the list after a check of its length.
    try:
        return connections.pop()
    except IndexError:
        return None


def _raise_translated_error(error: Exception) -> NoReturn:
    """Raise UnavailableError for outages and transient errors, and re-raise statement errors."""
    if isinstance(error, exc.TimeoutError):
        raise UnavailableError("The database has no free connection.") from error
    if not isinstance(error, exc.DBAPIError):
        raise UnavailableError(f"The database cannot be used: {error}") from error
    is_statement_error = isinstance(error, exc.DataError | exc.ProgrammingError)
    is_connection_error = error.statement is None
    if isinstance(error, exc.IntegrityError) or (
        is_statement_error and not is_connection_error and not _is_transient(error.orig)
    ):
        raise error
    raise UnavailableError(f"The database cannot be used: {error.orig}"[:400]) from error


def _is_transient(driver_error: BaseException | None) -> bool:
    # pyodbc puts the error number in the message, and mssql-python in `native_error`.
    error_number = getattr(driver_error, "native_error", None)
    return error_number in _TRANSIENT_ERROR_NUMBERS or bool(
        _TRANSIENT_ERROR_PATTERN.search(str(driver_error))
    )


def _create_engine(url: URL, client_id: str | None) -> Engine:
    backend = url.get_backend_name()
    if backend == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise MisconfiguredError("MAILROOM_DATABASE_URL must name a file for SQLite.")
        connect_arguments = {"timeout": _BUSY_TIMEOUT_SECONDS, "isolation_level": None}
        engine = create_engine(
            url,
            connect_args=connect_arguments,
            hide_parameters=True,
            max_overflow=-1,
            # The most recently used connection is the most likely to have a valid page cache.
            pool_use_lifo=True,
        )
        event.listen(engine, "connect", _configure_sqlite_connection)
        return engine
    if url.get_driver_name() == "mssqlpython" and "driver" in map(str.lower, url.query):
        raise MisconfiguredError(
            "Remove `driver=` from MAILROOM_DATABASE_URL: mssql-python includes its own driver."
        )
    engine = create_engine(
        url, isolation_level="READ COMMITTED", pool_pre_ping=True, hide_parameters=True
    )
    if url.get_driver_name() == "pyodbc":
        # Disable pyodbc's pool: stacked with SQLAlchemy's, it would return connections with expired
        # tokens.
        engine.dialect.loaded_dbapi.pooling = False  # type: ignore[attr-defined]
        # pyodbc sends each row of an INSERT separately. SQLAlchemy combines them by default only
        # for SQL Server.
        engine.dialect.use_insertmanyvalues_wo_returning = True
    # SQLAlchemy's dialect for mssql-python disables that driver's pool itself.
    accepts_token = backend == "mssql" and url.get_driver_name() in ("pyodbc", "mssqlpython")
    if accepts_token and not _has_credentials(url):
        _enable_entra_authentication(engine, client_id)
    return engine


def _configure_sqlite_connection(connection: sqlite3.Connection, _: object) -> None:
    deadline = time.monotonic() + _BUSY_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # The busy timeout does not apply when two processes create a database concurrently.
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    connection.execute("PRAGMA foreign_keys = ON")
    # A power failure may roll back the latest steps, which then run again. Call `flush_to_disk`
    # before any irreversible action.
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute(f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGE_COUNT}")
    connection.execute(f"PRAGMA cache_size = -{_PAGE_CACHE_KILOBYTES}")


def _has_credentials(url: URL) -> bool:
    options = " ".join(f"{key}={value}" for key, value in url.query.items())
    return bool(
        url.username or re.search(r"(?i)\b(uid|authentication|trusted_connection)=", options)
    )


def _enable_entra_authentication(engine: Engine, client_id: str | None) -> None:
    @event.listens_for(engine, "do_connect")
    def add_token(_: object, __: object, arguments: list[str], options: dict[str, Any]) -> None:
        from azure.core.exceptions import AzureError

        scope = "https://database.windows.net/.default"
        try:
            token = credentials.get_credential(client_id).get_token(scope).token.encode("utf-16-le")
        except AzureError as error:
            raise UnavailableError(
                "No Entra token for SQL. Check the managed identity, or run `az login`."
            ) from error
        arguments[0] = arguments[0].replace(";Trusted_Connection=Yes", "")
        options["attrs_before"] = {_SQL_COPT_SS_ACCESS_TOKEN: struct.pack("<I", len(token)) + token}
        options["timeout"] = 30
