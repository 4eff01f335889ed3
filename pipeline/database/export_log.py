"""Export cursors.

Serials and timestamps are assigned before commit, so a cursor over them would miss a transaction
that commits late. Instead, each export takes a number, and stores it in the entry of each document
that it sees changed. A cursor is that number: it covers exactly the changes that were observed.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    and_,
    bindparam,
    case,
    exists,
    or_,
    select,
    true,
)
from sqlalchemy.sql.util import ClauseAdapter

from pipeline.database import jobs as job_store
from pipeline.database import reports
from pipeline.database.search import IS_LISTED, SearchCriteria, build_column_filters
from pipeline.database.tables import export_entries, export_state, jobs
from pipeline.domain.fields import Json
from pipeline.domain.identifiers import derive_id
from pipeline.domain.jobs import Job
from pipeline.domain.states import STAGE_BY_STATE, State
from shared.errors import RefusedError
from shared.sql_connection import Database

_BATCH_SIZE = 200
# The cursor that precedes every change.
INITIAL_CURSOR = "0"
_UPDATE_ENTRY = export_entries.update().where(export_entries.c.job_serial == bindparam("serial"))


@dataclass(frozen=True)
class ExportRun:
    store_id: str
    number: int
    # The number of the export that this one continues. None for a full export.
    previous_number: int | None

    @property
    def cursor(self) -> str:
        return f"{self.number}-{self.store_id}"


def start_export(database: Database, after_cursor: str | None) -> ExportRun:
    """Take the next export number. Raise RefusedError if `after_cursor` is from no export here."""
    with database.begin_transaction() as connection:
        connection.execute(
            export_state.update().values(export_number=export_state.c.export_number + 1)
        )
        state = connection.execute(select(export_state)).one()
        run = ExportRun(state.store_id, state.export_number, None)
        if after_cursor is None:
            return run
        return replace(run, previous_number=_parse_cursor(after_cursor, run))


def _parse_cursor(cursor: str, run: ExportRun) -> int:
    # Some Windows programs add a byte order mark when they save the cursor.
    cursor = cursor.removeprefix("\N{BYTE ORDER MARK}").strip().lower()
    if cursor == INITIAL_CURSOR:
        return 0
    if not (match := re.fullmatch(r"([0-9]{1,9})-([0-9a-f]+)", cursor)):
        raise RefusedError(
            f"{cursor[:40]!r} is not a cursor. Use the one that the last export printed, or "
            f"{INITIAL_CURSOR} to start from the beginning."
        )
    if match[2] != run.store_id or int(match[1]) >= run.number:
        raise RefusedError(
            f"The cursor {cursor[:40]} is from another database, or is newer than this database's "
            "backup. Export without --after."
        )
    return int(match[1])


def iterate_export_batches(
    database: Database, criteria: SearchCriteria, run: ExportRun
) -> Iterator[list[tuple[Job, Json]]]:
    """Yield the jobs and records that `run` exports, oldest first, and log their changes."""
    follows_changes = _build_change_filter(criteria)
    is_selected = (
        and_(IS_LISTED, *build_column_filters(criteria))
        if run.previous_number is None
        else follows_changes
    )
    entry = export_entries.c
    is_modified = entry.job_version != jobs.c.version
    is_unexported = entry.export_number > (run.previous_number or 0)
    is_candidate = or_(
        and_(follows_changes, or_(entry.job_serial.is_(None), is_modified, is_unexported)),
        # An unexported change must be carried forward even if the filters now exclude the job.
        and_(is_unexported, is_modified),
    )
    source = jobs.outerjoin(export_entries, entry.job_serial == jobs.c.serial)
    query = (
        select(jobs, case((is_selected, 1), else_=0).label("is_selected"))
        .select_from(source)
        .where(is_candidate, jobs.c.serial > bindparam("last_serial"))
        .order_by(jobs.c.serial)
        .limit(_BATCH_SIZE)
    )
    last_serial = 0
    while True:
        with database.open_connection() as connection:
            rows: list[Any] = list(
                map(dict, connection.execute(query, {"last_serial": last_serial}).mappings())
            )
            selected_flags = [row.pop("is_selected") for row in rows]
            batch = list(map(job_store.deserialize_job, rows))
            records = reports.load_records(connection, batch)
        if not batch:
            return
        last_serial = batch[-1].serial
        with database.begin_transaction() as connection:
            due_serials = _log_changes(connection, batch, records, run)
        yield [
            (job, record)
            for job, record, is_job_selected in zip(batch, records, selected_flags, strict=True)
            if is_job_selected and (run.previous_number is None or job.serial in due_serials)
        ]


def _build_change_filter(criteria: SearchCriteria) -> ColumnElement[bool]:
    """Return the condition for the jobs whose changes concern a reader of `criteria`."""
    # Superseded versions are included, because each version names only its direct predecessor.
    matches = and_(true(), *build_column_filters(replace(criteria, is_superseded=None)))
    if criteria.is_superseded:
        matches = and_(*build_column_filters(criteria))
    # A retraction or revision concerns whoever received its predecessor, whatever its own values.
    predecessor = jobs.alias("predecessor")
    replaces_match = exists().where(
        predecessor.c.id == jobs.c.supersedes,
        predecessor.c.superseded_by == jobs.c.id,
        ClauseAdapter(predecessor).traverse(matches),
    )
    # A job with an entry stays included after it is merged or split, so that readers learn of it.
    is_visible = or_(IS_LISTED, export_entries.c.job_serial.is_not(None))
    is_delivered = jobs.c.state.in_([State.PUBLISHED, State.REJECTED])
    return and_(is_visible, or_(matches, and_(is_delivered, replaces_match)))


def _log_changes(
    connection: Connection, batch: Sequence[Job], records: Sequence[Json], run: ExportRun
) -> set[int]:
    """Update the entries of `batch`, and return the serials whose last change `run` covers."""
    latest_number = _lock_export_state(connection).export_number
    # A later export may already have passed these jobs, so leave their changes to the next one.
    change_number = run.number if latest_number == run.number else latest_number + 1
    query = (
        select(jobs.c.serial, jobs.c.version, export_entries)
        .outerjoin(export_entries, export_entries.c.job_serial == jobs.c.serial)
        .where(jobs.c.serial.in_([job.serial for job in batch]))
    )
    entries = {row.serial: row for row in connection.execute(query)}
    new_rows, changed_rows, due_serials = [], [], set()
    for job, record in zip(batch, records, strict=True):
        entry = entries[job.serial]
        if entry.version != job.version or job.state in (*STAGE_BY_STATE, State.READING):
            # The job may settle with the same content, so its unexported change is deferred.
            if (run.previous_number or 0) < (entry.export_number or 0) <= run.number:
                deferral = {"serial": job.serial, "export_number": latest_number + 1}
                connection.execute(_UPDATE_ENTRY, deferral)
            continue
        digest, is_superseded = _compute_record_digest(record), job.superseded_by is not None
        # Being superseded is reported by the successor. Being reinstated is a change.
        is_changed = digest != entry.digest or (entry.is_superseded and not is_superseded)
        number = change_number if is_changed else entry.export_number
        values = {"job_version": job.version, "digest": digest, "is_superseded": is_superseded}
        if entry.job_serial is None:
            new_rows.append({"job_serial": job.serial, "export_number": number, **values})
        elif is_changed or entry.job_version != job.version:
            changed_rows.append({"serial": job.serial, "export_number": number, **values})
        if (run.previous_number or 0) < number <= run.number:
            due_serials.add(job.serial)
    for statement, rows in ((export_entries.insert(), new_rows), (_UPDATE_ENTRY, changed_rows)):
        if rows:
            connection.execute(statement, rows)
    return due_serials


def _compute_record_digest(record: Json) -> str:
    """Hash what a reader acts on, so that a re-extraction with the same values is no change."""
    rows = [
        record["fields"],
        *(row for _, rows in sorted(record["tables"].items()) for row in rows),
    ]
    values = [sorted((name, cell["value"]) for name, cell in row.items()) for row in rows]
    return derive_id(*(record[key] for key in ("state", "type", "reason", "supersedes")), values)


def _lock_export_state(connection: Connection) -> Row[Any]:
    # A no-op UPDATE, because SQL Server has no FOR UPDATE.
    connection.execute(export_state.update().values(export_number=export_state.c.export_number))
    return connection.execute(select(export_state)).one()


def register_columns(
    database: Database, names_by_table: Mapping[str, Collection[str]]
) -> dict[str, list[str]]:
    """Append the new `names_by_table` to the stored column lists, and return those lists.

    A column therefore keeps its position in every later export.
    """
    with database.begin_transaction() as connection:
        columns_by_table = _lock_export_state(connection).added_columns or {}
        for table, names in names_by_table.items():
            columns = columns_by_table.setdefault(table, [])
            columns += sorted(set(names) - set(columns))
        connection.execute(export_state.update().values(added_columns=columns_by_table))
    return columns_by_table
