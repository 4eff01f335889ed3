"""Parse a query and filters into search criteria, for both the web app and the command line."""

from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection

from pipeline.database import job_queries
from pipeline.database.search import NO_TYPE, SearchCriteria, count_matches
from pipeline.domain.document_types import BUILT_IN_TYPES, normalize_type_name
from pipeline.domain.identifiers import repair_name_encoding
from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.domain.parsing.user_input import (
    parse_amount_input,
    parse_date_input,
)
from pipeline.domain.search.query import validate_query
from pipeline.domain.states import MANUAL_ACTION_STATES, UNLISTED_STATES, State
from shared.errors import RefusedError

_MAX_FILTER_LENGTH = 200
_WAITING_ALIAS = "WAITING"
_SUPERSEDED_ALIAS = "superseded"


def parse_criteria(query: str, filters: Mapping[str, Any]) -> SearchCriteria:
    """Parse `query` and `filters` into search criteria. Empty filters are ignored."""

    def get_filter(name: str) -> str:
        text = repair_name_encoding(filters.get(name) or "").strip()
        if len(text) > _MAX_FILTER_LENGTH:
            raise RefusedError(f"The filter {name} exceeds {_MAX_FILTER_LENGTH} characters.")
        return text

    def get_list_filter(name: str) -> list[str]:
        return [item.strip() for item in get_filter(name).split(",") if item.strip()]

    def parse_range[Bound: (date, Decimal)](
        parse: Callable[[str], Bound], *names: str
    ) -> tuple[Bound | None, Bound | None]:
        low, high = (parse(get_filter(name)) if get_filter(name) else None for name in names)
        if low is not None and high is not None and low > high:
            raise RefusedError(f"The range from {low} to {high} is empty. Swap its limits.")
        return low, high

    is_superseded = get_filter("state").lower() == _SUPERSEDED_ALIAS
    state_names = [] if is_superseded else get_list_filter("state")
    return SearchCriteria(
        validate_query(repair_name_encoding(query)),
        tuple(state for name in state_names for state in _parse_states(name)),
        tuple(normalize_type_name(name) or name for name in get_list_filter("type")),
        get_filter("reason") or None,
        get_filter("upload_id") or None,
        *parse_range(parse_date_input, "date_from", "date_to"),
        *parse_range(parse_amount_input, "min_amount", "max_amount"),
        is_superseded=is_superseded,
    )


def require_known_types(connection: Connection, criteria: SearchCriteria) -> None:
    """Raise RefusedError for a type that is not defined and that no document has."""
    example_names = (example.source for example in job_queries.list_example_statuses(connection))
    known_types = {normalize_type_name(name.partition("/")[0]) for name in example_names}
    known_types |= {*BUILT_IN_TYPES}
    for name in criteria.types:
        is_known = name == NO_TYPE or name in known_types
        if not (is_known or count_matches(connection, SearchCriteria(types=(name,)), 1)):
            raise RefusedError(
                f"{name!r} is not a known type. The types are {', '.join(sorted(known_types))}, "
                f"and {NO_TYPE} selects documents without one."
            )


def _parse_states(raw_state: str) -> tuple[State, ...]:
    name = "_".join(split_folded_words(raw_state)).upper()
    if name == _WAITING_ALIAS:
        return MANUAL_ACTION_STATES
    if name.lower() == _SUPERSEDED_ALIAS:
        raise RefusedError("The state superseded cannot be combined with other states.")
    if name not in State.__members__ or name in UNLISTED_STATES:
        raise RefusedError(
            f"No document has the state {raw_state!r}. Try published, needs-review, unclassified, "
            "rejected, failed, superseded, or waiting for all that need a person."
        )
    return (State[name],)
