"""Insertion of many small rows, for which SQLAlchemy's parameter handling would dominate."""

from collections.abc import Sequence

from sqlalchemy import Connection, Table


def insert_tuples(
    connection: Connection, table: Table, rows: Sequence[tuple[float | str | None, ...]]
) -> None:
    """Insert `rows`, each with a value for every column of `table`, in column order."""
    if not rows:
        return
    names = table.columns.keys()
    if connection.dialect.name == "sqlite":
        statement = (
            f"INSERT INTO {table.name} ({', '.join(names)}) VALUES (?{', ?' * (len(names) - 1)})"
        )
        connection.exec_driver_sql(statement, rows)
    else:
        connection.execute(table.insert(), [dict(zip(names, row, strict=True)) for row in rows])
