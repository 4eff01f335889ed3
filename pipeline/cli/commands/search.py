"""`mailroom search`: find documents by text and fields. Exact matches come first, newest first."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import islice

from pipeline.cli.terminal import print_json, print_message, print_table, print_warning
from pipeline.database import reports, search
from pipeline.domain.fields import Json
from pipeline.domain.identifiers import SHORT_ID_LENGTH
from pipeline.hosts.host import open_database_only
from pipeline.use_cases.document_summaries import describe_match, summarize_matches
from pipeline.use_cases.search_criteria import parse_criteria, require_known_types
from shared.errors import RefusedError
from shared.sql_connection import Database

_DEFAULT_ROW_LIMIT, _MAX_BATCH_SIZE = 50, 200
_NO_MATCH_MESSAGE = (
    "Nothing matches. Try fewer words or filters: every word must match, and there are no "
    "operators such as OR. A field filter needs the full name, as in supplier_name:acme."
)
_TRUNCATION_WARNING = (
    "A query word is part of too many others, so near matches may be missing. Type more of it."
)


def main(options: Namespace) -> int:
    if options.limit is not None and options.limit < 1:
        raise RefusedError(f"--limit must be 1 or more, not {options.limit}.")
    criteria = parse_criteria(" ".join(options.query), vars(options))
    limit = options.limit or (None if options.json else _DEFAULT_ROW_LIMIT)
    batch_size = min(limit + 1, _MAX_BATCH_SIZE) if limit else _MAX_BATCH_SIZE
    with open_database_only(options) as database:
        with database.open_connection() as connection:
            require_known_types(connection, criteria)
        matches = _iter_matches(database, criteria, batch_size, options.json)
        if options.json:
            for record in islice(matches, limit):
                print_json(record)
        else:
            _print_matches(matches, limit or _DEFAULT_ROW_LIMIT, bool(criteria.query))
    return 0


def _iter_matches(
    database: Database, criteria: search.SearchCriteria, batch_size: int, full_records: bool
) -> Iterator[Json]:
    has_warned = False
    for matches, query in search.iterate_match_batches(database, criteria, True, batch_size):
        if query.is_truncated and not has_warned:
            print_warning(_TRUNCATION_WARNING)
            has_warned = True
        with database.open_connection() as connection:
            if full_records:
                records = reports.load_records(connection, [match.job for match in matches])
                documents = [
                    record | describe_match(connection, match, query)
                    for record, match in zip(records, matches, strict=True)
                ]
            else:
                documents = summarize_matches(connection, matches, query)
        yield from documents


def _print_matches(matches: Iterator[Json], limit: int, has_query: bool) -> None:
    rows_by_title: dict[str, list[tuple[str, ...]]] = {"Matches": [], "Near matches": []}
    for summary in islice(matches, limit):
        row = (
            summary["id"][:SHORT_ID_LENGTH],
            *(summary[key] for key in ("title", "type", "state", "gist")),
        )
        match = summary.get("match")
        title = "Near matches" if match and match["near"] else "Matches"
        rows_by_title[title].append((*row, match["text"]) if match else row)
    headings = ("Id", "Document", "Type", "State", "About", *["Matching text"] * has_query)
    for title, rows in rows_by_title.items():
        print_table(title, headings, rows)
    if not any(rows_by_title.values()):
        print_message(_NO_MATCH_MESSAGE)
    elif next(matches, None):
        print_message(f"These are the first {limit:,}. Add words or filters, or raise --limit.")
