"""Statements that run for every document, with a faster path for SQLite.

SQLite executes a small statement in a fraction of the time that SQLAlchemy spends around it. There,
the SQL and the type conversions are obtained from SQLAlchemy once, and the driver is called
directly. Other databases use `Connection.execute`.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Connection, Delete, Dialect, Insert, Select, Update, exc

type Parameters = Mapping[str, Any]
# The index of a value, and the function that converts it.
type _Conversions = Sequence[tuple[int, Callable[[Any], Any]]]


class _Placeholder(NamedTuple):
    """Stands for the parameter `name`, or for the item `item_index` of that list."""

    name: str
    item_index: int | None = None


@dataclass(frozen=True)
class _SqlitePlan:
    sql: str
    # One for each question mark. A constant of the statement has a name in `constants`.
    placeholders: list[_Placeholder]
    constants: dict[str, Any]
    parameter_conversions: _Conversions
    result_conversions: _Conversions
    row_type: type[tuple[Any, ...]]

    def bind_parameters(self, parameters: Parameters) -> list[Any]:
        if self.constants:
            parameters = {**parameters, **self.constants}
        values = [
            parameters[name] if index is None else parameters[name][index]
            for name, index in self.placeholders
        ]
        for index, convert in self.parameter_conversions:
            if values[index] is not None:
                values[index] = convert(values[index])
        return values

    def convert_row(self, row: Sequence[Any]) -> tuple[Any, ...]:
        if self.result_conversions:
            row = list(row)
            for index, convert in self.result_conversions:
                if row[index] is not None:
                    row[index] = convert(row[index])
        return tuple.__new__(self.row_type, row)


class PreparedStatement:
    """Create one at module level. Its column types must map None to NULL and back."""

    def __init__(
        self, statement: Select[*tuple[Any, ...]] | Insert | Update | Delete, list_name: str = ""
    ) -> None:
        """`list_name` is the statement's expanding parameter, which must be used with IN."""
        self.statement = statement
        self._list_name = list_name
        self._plans: dict[tuple[object, ...], _SqlitePlan] = {}

    def execute(self, connection: Connection, *parameter_sets: Parameters) -> int:
        """Run once for each of `parameter_sets`, which have equal keys. Return the row count."""
        if not parameter_sets:
            return 0
        if connection.dialect.name != "sqlite":
            return connection.execute(self.statement, parameter_sets).rowcount
        return self._execute_on_sqlite(connection, parameter_sets)[0]

    def fetch_all(self, connection: Connection, parameters: Parameters) -> Sequence[Any]:
        """Return the rows of the query as named tuples."""
        if connection.dialect.name != "sqlite":
            return connection.execute(self.statement, parameters).all()
        return self._execute_on_sqlite(connection, [parameters])[1]

    def fetch_first(self, connection: Connection, parameters: Parameters) -> Any:
        """Return the first row of a query with few rows, or None."""
        return next(iter(self.fetch_all(connection, parameters)), None)

    def _execute_on_sqlite(
        self, connection: Connection, parameter_sets: Sequence[Parameters]
    ) -> tuple[int, Sequence[Any]]:
        parameters, list_length = parameter_sets[0], 0
        if self._list_name and (items := list(parameters[self._list_name])):
            # Repeating an item does not affect IN, and few distinct lengths need few plans.
            list_length = 1 << (len(items) - 1).bit_length()
            items += items[-1:] * (list_length - len(items))
            parameters = {**parameters, self._list_name: items}
        if (plan := self._plans.get(key := (list_length, *parameters))) is None:
            plan = self._plans[key] = self._build_plan(connection.dialect, parameters, list_length)
        driver_connection: Any = connection.connection.dbapi_connection
        try:
            if len(parameter_sets) > 1:
                rows = list(map(plan.bind_parameters, parameter_sets))
                return driver_connection.executemany(plan.sql, rows).rowcount, ()
            cursor = driver_connection.execute(plan.sql, plan.bind_parameters(parameters))
            return cursor.rowcount, list(map(plan.convert_row, cursor.fetchall()))
        except sqlite3.Error as error:
            raise exc.DBAPIError.instance(plan.sql, None, error, sqlite3.Error) from error

    def _build_plan(
        self, dialect: Dialect, parameters: Parameters, list_length: int
    ) -> _SqlitePlan:
        compiled = self.statement.compile(dialect=dialect, column_keys=list(parameters))
        arguments: dict[str, Any] = {name: _Placeholder(name) for name in parameters}
        if self._list_name:
            arguments[self._list_name] = [
                _Placeholder(self._list_name, index) for index in range(list_length)
            ]
        expanded = compiled.construct_expanded_state(arguments)
        bind_names = {
            item_name: name
            for name, item_names in expanded.parameter_expansion.items()
            for item_name in item_names
        }
        placeholders, constants, parameter_conversions = [], {}, []
        for index, name in enumerate(expanded.positiontup or ()):
            if not isinstance(value := expanded.parameters[name], _Placeholder):
                constants[name], value = value, _Placeholder(name)
            placeholders.append(value)
            column_type = compiled.binds[bind_names.get(name, name)].type.dialect_impl(dialect)
            if convert := column_type.bind_processor(dialect):
                parameter_conversions.append((index, convert))
        columns = self.statement.exported_columns
        result_conversions = [
            (index, convert)
            for index, column in enumerate(columns)
            if (convert := column.type.dialect_impl(dialect).result_processor(dialect, None))
        ]
        row_type = namedtuple("Row", map(str, columns.keys()), rename=True)  # type: ignore[misc]
        return _SqlitePlan(
            expanded.statement,
            placeholders,
            constants,
            parameter_conversions,
            result_conversions,
            row_type,
        )
