"""Storage of uploads, their virus scans and their pages."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import pages, scans, uploads
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.pages import Page, deserialize_page
from shared.sql_connection import get_utc_now

# (page number, engine name, serialized page).
SerializedPage = tuple[int, str, bytes]

_SELECT_BY_ID = PreparedStatement(select(uploads).where(uploads.c.id == bindparam("upload_id")))
_UPDATE_BY_ID = PreparedStatement(uploads.update().where(uploads.c.id == bindparam("upload_id")))
_SELECT_PAGE_RANGE = PreparedStatement(
    select(pages.c.reading)
    .where(
        pages.c.upload_id == bindparam("upload_id"),
        pages.c.number.between(bindparam("first"), bindparam("last")),
    )
    .order_by(pages.c.number)
)
_INSERT_UPLOAD = PreparedStatement(uploads.insert())
_INSERT_SCAN = PreparedStatement(scans.insert())
_INSERT_PAGE = PreparedStatement(pages.insert())


def split_into_batches[Item](
    items: Collection[Item], batch_size: int = 1000
) -> Iterator[list[Item]]:
    """Yield `items` in lists of `batch_size` for IN clauses.

    SQL Server allows 2,100 parameters.
    """
    iterator = iter(items)
    while batch := list(islice(iterator, batch_size)):
        yield batch


def create_upload(connection: Connection, upload: Upload) -> None:
    _INSERT_UPLOAD.execute(connection, vars(upload))


def get_upload(connection: Connection, upload_id: str) -> Upload:
    (row,) = _SELECT_BY_ID.fetch_all(connection, {"upload_id": upload_id})
    return Upload(**row._asdict())


def update_upload(connection: Connection, upload_id: str, **changes: Any) -> None:
    _UPDATE_BY_ID.execute(connection, {"upload_id": upload_id, **changes})


def find_existing_ids(connection: Connection, upload_ids: Collection[str]) -> set[str]:
    return {
        upload_id
        for batch in split_into_batches(upload_ids)
        for upload_id in connection.scalars(select(uploads.c.id).where(uploads.c.id.in_(batch)))
    }


def list_original_files(
    connection: Connection, upload_ids: Collection[str]
) -> list[tuple[str | None, str | None]]:
    """Return (stored_at, sha256) for each of `upload_ids`, which must fit in one IN clause."""
    query = select(uploads.c.stored_at, uploads.c.sha256).where(uploads.c.id.in_(upload_ids))
    return [(row.stored_at, row.sha256) for row in connection.execute(query)]


def add_scan(connection: Connection, upload_id: str, **scan_result: str | None) -> None:
    _INSERT_SCAN.execute(connection, {"job_id": upload_id, "at": get_utc_now(), **scan_result})


def add_pages(
    connection: Connection, upload_id: str, serialized_pages: Sequence[SerializedPage]
) -> None:
    rows = [
        {"upload_id": upload_id, "number": page_number, "engine": engine, "reading": page_data}
        for page_number, engine, page_data in serialized_pages
    ]
    _INSERT_PAGE.execute(connection, *rows)


def count_pages(connection: Connection, upload_id: str) -> int:
    return connection.scalar(select(func.count()).where(pages.c.upload_id == upload_id)) or 0


def get_serialized_pages(
    connection: Connection, upload_id: str, page_numbers: range
) -> list[bytes]:
    parameters = {
        "upload_id": upload_id,
        "first": page_numbers.start,
        "last": page_numbers.stop - 1,
    }
    return [row.reading for row in _SELECT_PAGE_RANGE.fetch_all(connection, parameters)]


def load_job_pages(connection: Connection, job: Job) -> list[Page]:
    return [
        deserialize_page(serialized_page)
        for serialized_page in get_serialized_pages(connection, job.upload_id, job.pages)
    ]
