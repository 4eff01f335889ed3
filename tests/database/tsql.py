"""SQL Server compatibility checks on every application statement that a test executes.

SQL Server cannot run here, and SQLAlchemy compiles several constructs to invalid T-SQL without an
error.
"""

import re
import sys
from unittest.mock import patch

import pytest
from sqlalchemy import Engine, event
from sqlalchemy.dialects.mssql import pyodbc
from sqlalchemy.exc import CompileError
from sqlalchemy.sql import elements, functions, operators, selectable, visitors

from pipeline.database.prepared import PreparedStatement

# The limit of 2,100, minus the two parameters that the driver's own call uses.
MAX_PARAMETERS = 2098
_SUPPORTED_FUNCTIONS = {
    "count",
    "min",
    "max",
    "sum",
    "avg",
    "abs",
    "coalesce",
    "lower",
    "upper",
    "random",
}
_UNSUPPORTED_PATTERNS = {
    "IS with a value": r"\bIS (NOT )?[01]\b",
    "NULLS FIRST or LAST": r"\bNULLS (FIRST|LAST)\b",
    "FILTER": r"\bFILTER \(WHERE\b",
    "LIMIT": r"\bLIMIT\b",
    "|| for joining text": r"\|\|",
}


def create_mssql_dialect():
    """Return the pyodbc dialect as configured after connecting to Azure SQL."""
    mssql_dialect = pyodbc.dialect(paramstyle="qmark")
    mssql_dialect.server_version_info = (12, 0)
    mssql_dialect._setup_version_attributes()
    return mssql_dialect


_DIALECT = create_mssql_dialect()


def find_incompatibilities(statement, parameters=None):
    try:
        compiled_statement = statement.compile(dialect=_DIALECT, column_keys=list(parameters or ()))
    except CompileError as error:
        return [str(error)]
    incompatibilities = [
        name
        for name, pattern in _UNSUPPORTED_PATTERNS.items()
        if re.search(pattern, str(compiled_statement))
    ]
    for element in visitors.iterate(statement):
        if isinstance(element, elements.Tuple):
            incompatibilities.append("a tuple")
        if (
            isinstance(element, functions.Function)
            and element.name.lower() not in _SUPPORTED_FUNCTIONS
        ):
            incompatibilities.append(f"the function {element.name}")
        if isinstance(element, selectable.Select):
            incompatibilities += _find_select_incompatibilities(element)
    values = compiled_statement.construct_params(parameters, escape_names=False, _check=False)
    positional_values = [values[name] for name in compiled_statement.positiontup or ()]
    if (
        sum(len(value) if isinstance(value, list | tuple) else 1 for value in positional_values)
        > MAX_PARAMETERS
    ):
        incompatibilities.append("too many parameters")
    return incompatibilities


def _find_select_incompatibilities(query):
    if query._for_update_arg is not None:
        yield "FOR UPDATE, which locks nothing"
    if any(map(_is_condition, (*query.selected_columns, *query._order_by_clauses))):
        yield "a condition as a value"
    group_by_elements = (
        element for clause in query._group_by_clauses for element in visitors.iterate(clause)
    )
    if any(isinstance(element, elements.BindParameter) for element in group_by_elements):
        yield "a parameter in GROUP BY"


def _is_condition(element):
    while not isinstance(element, selectable.Exists) and isinstance(
        element, elements.Label | elements.Grouping | elements.UnaryExpression
    ):
        element = element.element
    is_comparison = operators.is_comparison(getattr(element, "operator", None))
    return is_comparison or isinstance(element, selectable.Exists | elements.BooleanClauseList)


def _is_called_from_application():
    frame = sys._getframe(2)
    while frame.f_globals.get("__name__", "").startswith("sqlalchemy"):
        frame = frame.f_back
    return frame.f_globals.get("__name__", "").startswith(("pipeline.", "shared."))


_checked_statement_keys = set()


@pytest.fixture(autouse=True)
def sql_server_incompatibilities():
    """The incompatibilities detected so far. The test fails if any remain at teardown."""
    error_messages, execute_on_sqlite = [], PreparedStatement._execute_on_sqlite

    def check_statement(connection, statement, multi_parameters, single_parameters, options):
        if isinstance(statement, elements.ClauseElement) and _is_called_from_application():
            record_errors(statement, multi_parameters[0] if multi_parameters else single_parameters)

    def check_and_execute(prepared, connection, parameter_sets):
        record_errors(prepared.statement, parameter_sets[0])
        return execute_on_sqlite(prepared, connection, parameter_sets)

    def record_errors(statement, parameters):
        cache_key = statement._generate_cache_key()
        values = [
            *parameters.values(),
            *(
                bind_parameter.value
                for bind_parameter in (cache_key.bindparams if cache_key else ())
            ),
        ]
        has_long_list = sum(len(value) for value in values if isinstance(value, list | tuple)) > 500
        key = (cache_key and cache_key.key, *parameters)
        if has_long_list or cache_key is None or key not in _checked_statement_keys:
            if incompatibilities := find_incompatibilities(statement, parameters):
                error_messages.append(f"{', '.join(incompatibilities)} in: {statement}")
            else:
                _checked_statement_keys.add(key)

    event.listen(Engine, "before_execute", check_statement)
    with patch.object(PreparedStatement, "_execute_on_sqlite", check_and_execute):
        yield error_messages
    event.remove(Engine, "before_execute", check_statement)
    assert not error_messages, f"Incompatible with SQL Server: {error_messages[0]}"
