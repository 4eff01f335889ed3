"""Export writer. JSON Lines files are written first, to determine the columns of each CSV file."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from pipeline.database import export_log, search, stored_blobs, uploads
from pipeline.database.checksum_index import ChecksumIndex
from pipeline.database.document_texts import iterate_pages
from pipeline.domain.fields import Json
from pipeline.domain.jobs import Job
from pipeline.runtime.document_files import get_routed_location
from pipeline.use_cases.export.audit_trail import iterate_audit_rows
from pipeline.use_cases.export.csv_writer import write_csv
from pipeline.use_cases.export.rows import (
    AUDIT_TABLE,
    DOCUMENTS_TABLE,
    FIXED_COLUMNS,
    build_document_row,
    iter_table_rows,
)
from shared.sql_connection import Database
from shared.storage.blobs import compute_sha256

MANIFEST_FILE, CURSOR_FILE, PAGES_TABLE = "manifest.sha256", "cursor.txt", "pages"
EXPORT_FILES = (
    *(f"{name}.{extension}" for name in FIXED_COLUMNS for extension in ("csv", "jsonl")),
    *(f"{PAGES_TABLE}.jsonl", MANIFEST_FILE, CURSOR_FILE),
)
_encode_json = json.JSONEncoder(ensure_ascii=False).encode


class ExportSummary(NamedTuple):
    row_counts: Counter[str]
    cursor: str


def write_export(
    database: Database,
    criteria: search.SearchCriteria,
    output_directory: Path,
    after_cursor: str | None = None,
    on_batch: Callable[[Sequence[Job]], None] | None = None,
) -> ExportSummary:
    """Write `EXPORT_FILES` to `output_directory` for documents matching `criteria`.

    With `after_cursor`, include only those that changed after it. `on_batch` receives the jobs.
    """
    run = export_log.start_export(database, after_cursor)
    row_counts: Counter[str] = Counter()
    column_names = {name: set[str]() for name in FIXED_COLUMNS}
    with ExitStack() as stack:
        jsonl_files = {
            name: stack.enter_context((output_directory / f"{name}.jsonl").open("wb"))
            for name in (*FIXED_COLUMNS, PAGES_TABLE)
        }
        # An archive can have millions of originals, so manifest entries are collected in a
        # temporary on-disk database.
        checksum_index = stack.enter_context(closing(ChecksumIndex()))
        for batch in export_log.iterate_export_batches(database, criteria, run):
            batch_jobs = [job for job, _ in batch]
            with database.open_connection() as connection:
                checksum_index.add_checksums(_list_blob_checksums(connection, batch_jobs))
                for name, line in _iterate_lines(connection, batch):
                    jsonl_files[name].write(f"{_encode_json(line)}\n".encode(errors="replace"))
                    row_counts[name] += 1
                    if name in column_names:
                        column_names[name].update(_build_csv_row(name, line))
            if on_batch:
                on_batch(batch_jobs)
        write_checksums(output_directory / MANIFEST_FILE, checksum_index.iterate_checksums())
    added_columns = export_log.register_columns(
        database, {name: names - {*FIXED_COLUMNS[name]} for name, names in column_names.items()}
    )
    for name, fixed_columns in FIXED_COLUMNS.items():
        with (output_directory / f"{name}.jsonl").open("rb") as jsonl_file:
            rows = (_build_csv_row(name, json.loads(line)) for line in jsonl_file)
            write_csv(
                output_directory / f"{name}.csv", [*fixed_columns, *added_columns[name]], rows
            )
    # The cursor must not outlive its entries after a power failure.
    database.flush_to_disk()
    (output_directory / CURSOR_FILE).write_text(f"{run.cursor}\n", "utf-8")
    return ExportSummary(row_counts, run.cursor)


def _iterate_lines(
    connection: Connection, batch: Sequence[tuple[Job, Json]]
) -> Iterator[tuple[str, Json]]:
    """Yield (table name, JSON line) for the jobs and records in `batch`."""
    for job, record in batch:
        yield DOCUMENTS_TABLE, record
        yield from iter_table_rows(record)
        for page in () if job.is_retraction else iterate_pages(connection, job):
            identity = {"document_id": job.id, "source": job.source, "page": page.number}
            yield PAGES_TABLE, {**identity, "engine": page.engine, "text": page.text}
    for row in iterate_audit_rows(connection, [job for job, _ in batch]):
        yield AUDIT_TABLE, row


def write_checksums(path: Path, checksums: Iterable[tuple[str, str]]) -> None:
    """Write the (name, SHA-256) pairs in `checksums` to `path`, in `sha256sum --check` format."""
    with path.open("w", encoding="utf-8", newline="\n") as checksum_file:
        checksum_file.writelines(f"{sha256}  {name}\n" for name, sha256 in checksums)


def _build_csv_row(table: str, line: Json) -> Json:
    return build_document_row(line) if table == DOCUMENTS_TABLE else line


def _list_blob_checksums(connection: Connection, batch: Sequence[Job]) -> Iterator[tuple[str, str]]:
    originals = uploads.list_original_files(connection, {job.upload_id for job in batch})
    files = [*originals, *((get_routed_location(job), job.sha256) for job in batch)]
    for delivered, *_ in stored_blobs.get_current_publications(connection, batch).values():
        files.append((stored_blobs.get_record_location(delivered), compute_sha256(delivered.body)))
    return ((location, sha256) for location, sha256 in files if location and sha256)
