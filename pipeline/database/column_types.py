"""Column types with identical behaviour on SQLite, MariaDB and SQL Server."""

import json
from typing import Any

from sqlalchemy import BigInteger, DateTime, Dialect, Integer, LargeBinary, TypeDecorator, Unicode
from sqlalchemy.types import VARBINARY, TypeEngine, UnicodeText


class MicrosecondDateTime(TypeDecorator[Any]):
    """A datetime with microsecond precision."""

    impl = DateTime
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        if dialect.name == "mssql":
            from sqlalchemy.dialects.mssql import DATETIME2

            return DATETIME2()  # type: ignore[no-untyped-call]
        if dialect.name in ("mysql", "mariadb"):
            from sqlalchemy.dialects.mysql import DATETIME

            return DATETIME(fsp=6)
        return DateTime()

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        # With the MariaDB driver, pyodbc would truncate the value to seconds.
        return str(value) if value and dialect.name in ("mysql", "mariadb") else value


# MariaDB needs an explicit length to exceed 64 kB. SQL Server uses (max) when the length is
# omitted.
_MAX_COLUMN_LENGTH = 2**30
LongText = (
    UnicodeText()
    .with_variant(UnicodeText(_MAX_COLUMN_LENGTH), "mysql", "mariadb")
    .with_variant(Unicode(), "mssql")
)
LongBytes = (
    LargeBinary()
    .with_variant(LargeBinary(_MAX_COLUMN_LENGTH), "mysql", "mariadb")
    .with_variant(VARBINARY(), "mssql")
)
_JSON_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)
Serial = BigInteger().with_variant(Integer(), "sqlite")


class JsonText(TypeDecorator[Any]):
    """JSON stored as ASCII text, which also preserves file names that are not valid Unicode."""

    impl = UnicodeText
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return LongText.dialect_impl(dialect)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else _JSON_ENCODER.encode(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)
