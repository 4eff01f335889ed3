"""Master data in indexed tables, so that a document's cost is independent of a list's size."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, select

from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import master_files, master_records, master_terms
from pipeline.database.transaction import upsert_row
from pipeline.database.uploads import split_into_batches
from pipeline.domain.fields import Json
from pipeline.domain.suppliers.master_data import IndexedRecord, MasterList, MasterRecord
from pipeline.domain.suppliers.names import build_search_text
from pipeline.domain.suppliers.terms import Term

_SELECT_FILES = PreparedStatement(select(master_files))
_SELECT_BY_TERMS = PreparedStatement(
    select(master_records.c.content)
    .where(
        master_records.c.id.in_(
            select(master_terms.c.record_id).where(
                master_terms.c.term.in_(bindparam("term_ids", expanding=True))
            )
        )
    )
    .order_by(master_records.c.id),
    list_name="term_ids",
)


class MasterFile(NamedTuple):
    """The file that is in force. All are None if no version of it has been valid yet."""

    etag: str | None = None
    sha256: str | None = None
    record_count: int | None = None


def get_files(connection: Connection) -> dict[MasterList, MasterFile]:
    return {
        MasterList(row.name): MasterFile(row.etag, row.sha256, row.record_count)
        for row in _SELECT_FILES.fetch_all(connection, {})
    }


def find_records(connection: Connection, terms: Iterable[Term]) -> list[MasterRecord]:
    return [
        _deserialize_record(content)
        for batch in split_into_batches({term.id for term in terms})
        for (content,) in _SELECT_BY_TERMS.fetch_all(connection, {"term_ids": batch})
    ]


def search_suppliers(connection: Connection, query: str, limit: int) -> list[MasterRecord]:
    """Return up to `limit` listed suppliers whose names and id contain every word of `query`."""
    statement = (
        select(master_records.c.content)
        .where(master_records.c.list_name == MasterList.SUPPLIERS.value)
        .where(*map(master_records.c.search_text.contains, build_search_text([query]).split()))
        .order_by(master_records.c.search_text)
    )
    return list(map(_deserialize_record, connection.scalars(statement.limit(limit))))


def add_placeholder(connection: Connection, list_name: MasterList) -> None:
    """Make `list_name` present and empty. Raise IntegrityError if it is already present."""
    connection.execute(master_files.insert(), {"name": list_name.value})


def save_file(connection: Connection, list_name: MasterList, file: MasterFile) -> None:
    upsert_row(connection, master_files, {"name": list_name.value}, file._asdict())


def replace_list(
    connection: Connection,
    list_name: MasterList,
    file: MasterFile | None,
    records: Sequence[IndexedRecord],
) -> None:
    """Replace the records of `list_name`, writing only differences. A `file` of None removes it."""
    # The file's row is written first, so that its lock serializes concurrent loads.
    if file:
        save_file(connection, list_name, file)
    else:
        connection.execute(master_files.delete().where(master_files.c.name == list_name.value))
    stored_ids = set(
        connection.scalars(
            select(master_records.c.id).where(master_records.c.list_name == list_name.value)
        )
    )
    for ids in split_into_batches(stored_ids - {record.id for record in records}):
        connection.execute(master_terms.delete().where(master_terms.c.record_id.in_(ids)))
        connection.execute(master_records.delete().where(master_records.c.id.in_(ids)))
    new_records = sorted(record for record in records if record.id not in stored_ids)
    for batch in split_into_batches(new_records, 5000):
        record_rows = [
            {"id": record_id, "list_name": list_name.value, "search_text": text, "content": content}
            for record_id, content, text, _ in batch
        ]
        connection.execute(master_records.insert(), record_rows)
        term_rows = [
            {"term": term_id, "record_id": record.id}
            for record in batch
            for term_id in record.term_ids
        ]
        if term_rows:
            connection.execute(master_terms.insert(), term_rows)


def _deserialize_record(content: Json) -> MasterRecord:
    return MasterRecord(**{**content, "list_name": MasterList(content["list_name"])})
