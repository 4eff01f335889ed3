"""The stored history of a batch of documents, for the audit trail."""

import json
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, Table, select

from pipeline.database.tables import corrections, events, publications, results, scans
from pipeline.database.uploads import split_into_batches
from pipeline.domain.fields import Json


@dataclass(frozen=True)
class History:
    """Rows by job id, oldest first."""

    events: dict[str, list[Row[Any]]]
    scans: dict[str, list[Row[Any]]]
    corrections: dict[str, list[Row[Any]]]
    # The extractor's output, for the jobs that have corrections.
    machine_values: dict[str, Json]
    # The published records, for the jobs that have more than one.
    published_records: dict[str, list[Json]]


def load_history(connection: Connection, job_ids: Collection[str]) -> History:
    corrections_by_id = _load_rows(connection, corrections, job_ids)
    republished_ids = [
        job_id
        for batch in split_into_batches(job_ids)
        for job_id in connection.scalars(
            select(publications.c.job_id).where(
                publications.c.job_id.in_(batch), publications.c.revision == 2
            )
        )
    ]
    return History(
        _load_rows(connection, events, job_ids),
        _load_rows(connection, scans, job_ids),
        corrections_by_id,
        {
            job_id: rows[0].machine
            for job_id, rows in _load_rows(connection, results, corrections_by_id).items()
        },
        {
            job_id: [json.loads(row.body) for row in rows]
            for job_id, rows in _load_rows(connection, publications, republished_ids).items()
        },
    )


def _load_rows(
    connection: Connection, table: Table, job_ids: Collection[str]
) -> dict[str, list[Row[Any]]]:
    rows_by_id = defaultdict(list)
    for batch in split_into_batches(job_ids):
        query = select(table).where(table.c.job_id.in_(batch)).order_by(*table.primary_key)
        for row in connection.execute(query):
            rows_by_id[row.job_id].append(row)
    return dict(rows_by_id)
