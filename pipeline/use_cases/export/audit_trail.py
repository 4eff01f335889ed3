"""The audit trail: each document's events, virus scans and value changes, in time order."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise

from sqlalchemy import Connection

from pipeline.database import versions
from pipeline.database.audit_records import History, load_history
from pipeline.domain.fields import Json
from pipeline.domain.jobs import Job
from pipeline.domain.records import format_timestamp

AUDIT_COLUMNS = (
    *("document_id", "source", "subject_id", "at", "kind", "actor", "state", "note"),
    *("table", "row", "field", "before", "after"),
    *("scan_result", "scan_engine", "scan_signatures", "sha256"),
)
# (table name, row number, field name). A header field has no table or row.
_CellKey = tuple[str | None, int | None, str]
_Entry = tuple[datetime, Json]


def iterate_audit_rows(connection: Connection, batch: Sequence[Job]) -> Iterator[Json]:
    subject_ids_by_id = {job.id: _list_subject_ids(connection, job) for job in batch}
    history = load_history(
        connection, {subject_id for ids in subject_ids_by_id.values() for subject_id in ids}
    )
    for job in batch:
        # A revision has copies of its predecessor's corrections, with their original times.
        seen_corrections: set[tuple[datetime, str]] = set()
        entries = [
            (time, {"subject_id": subject_id, **details})
            for subject_id in subject_ids_by_id[job.id]
            for time, details in (
                *_iterate_events(history, subject_id),
                *_iterate_corrections(history, subject_id, seen_corrections),
                *_iterate_republications(history, subject_id),
            )
        ]
        for time, details in sorted(entries, key=lambda entry: entry[0]):
            identity = {"document_id": job.id, "source": job.source, "at": format_timestamp(time)}
            yield dict.fromkeys(AUDIT_COLUMNS) | identity | details


def _list_subject_ids(connection: Connection, job: Job) -> list[str]:
    """Return the ids of `job`, of its earlier versions and of their files, oldest first."""
    all_versions = [*reversed(versions.get_predecessors(connection, job)), job]
    subject_ids = (
        subject_id
        for version in all_versions
        for subject_id in (version.root_id, version.container_id, version.upload_id, version.id)
    )
    return list(dict.fromkeys(filter(None, subject_ids)))


def _iterate_events(history: History, subject_id: str) -> Iterator[_Entry]:
    for event in history.events.get(subject_id, ()):
        yield (
            event.at,
            {"kind": "event", "actor": event.actor, "state": event.state, "note": event.note},
        )
    for scan in history.scans.get(subject_id, ()):
        details = {"kind": "scan", "note": scan.signature or scan.detail, "sha256": scan.sha256}
        details |= {"scan_result": scan.result, "scan_engine": scan.engine_version}
        yield scan.at, details | {"scan_signatures": scan.database_version}


def _iterate_corrections(
    history: History, subject_id: str, seen_corrections: set[tuple[datetime, str]]
) -> Iterator[_Entry]:
    current = history.machine_values.get(subject_id) or {"fields": {}, "tables": {}}
    for correction in history.corrections.get(subject_id, ()):
        changes = correction.changes
        # Corrections from older versions of Mailroom lack `previous`, so replay them instead.
        before = _flatten_values(changes.get("previous") or current)
        after = _flatten_values(changes)
        changed_names = {*changes["fields"], *changes["removed"]}
        before = {
            (table, row_number, name): value
            for (table, row_number, name), value in before.items()
            if (table in changes["tables"] if table else name in changed_names)
        }
        fields = current["fields"] | changes["fields"]
        current = {
            "fields": {
                name: cell for name, cell in fields.items() if name not in changes["removed"]
            },
            "tables": current["tables"] | changes["tables"],
        }
        if (correction.at, correction.actor) not in seen_corrections:
            for details in _iterate_differences(before, after):
                yield correction.at, {"kind": "correction", "actor": correction.actor, **details}
    seen_corrections.update((row.at, row.actor) for row in history.corrections.get(subject_id, ()))


def _iterate_republications(history: History, subject_id: str) -> Iterator[_Entry]:
    for previous_record, record in pairwise(history.published_records.get(subject_id, ())):
        time = datetime.fromisoformat(record["approved_at"].removesuffix("Z"))
        for details in _iterate_differences(*map(_flatten_values, (previous_record, record))):
            yield (
                time,
                {"kind": "republication", "note": f"With the key {record['key']}", **details},
            )


def _flatten_values(extraction: Json) -> dict[_CellKey, str]:
    rows = [(None, None, extraction["fields"])] + [
        (table, row_number, row)
        for table, table_rows in extraction["tables"].items()
        for row_number, row in enumerate(table_rows, 1)
    ]
    return {
        (table, row_number, name): cell["value"]
        for table, row_number, row in rows
        for name, cell in row.items()
    }


def _iterate_differences(before: dict[_CellKey, str], after: dict[_CellKey, str]) -> Iterator[Json]:
    for key in before | after:
        if before.get(key) != after.get(key):
            values = (*key, before.get(key), after.get(key))
            yield dict(zip(("table", "row", "field", "before", "after"), values, strict=True))
