"""`mailroom suppliers`: list suppliers, describe one, merge two, or forget what was learned."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import count

from sqlalchemy import Connection

from pipeline.cli.batch_run import get_operator_name
from pipeline.cli.master_data_option import load_master_data
from pipeline.cli.terminal import print_json, print_message, print_table, print_warning
from pipeline.database import master_data, notices
from pipeline.domain.fields import Json
from pipeline.domain.identifiers import SHORT_ID_LENGTH
from pipeline.hosts.host import open_database_only, open_host
from pipeline.use_cases import suppliers
from shared.sql_connection import Database
from shared.storage.names import MASTER_DATA

_BATCH_SIZE = 500
_HEADINGS = ("Id", "Names", "Listed as", "VAT", "Accounts", "Published", "Unreviewed", "Waiting")


def main(options: Namespace) -> int:
    if not options.master_data:
        with open_database_only(options) as database:
            _run_action(database, options)
        return 0
    with open_host(options, create=True) as host:
        load_master_data(host, options)
        _run_action(host.services.database, options)
        with host.services.database.open_connection() as connection:
            all_notices = notices.get_oldest_notices(connection, 1000)
    problems = [notice for notice in all_notices if notice["place"] == MASTER_DATA]
    for notice in problems:
        print_warning(f"mailroom: {notice['subject']}: {notice['message']}")
    return 1 if problems else 0


def _run_action(database: Database, options: Namespace) -> None:
    if options.merge:
        source_id, target_id = options.merge
        supplier = suppliers.merge_suppliers(database, source_id, target_id, get_operator_name())
    elif options.forget:
        supplier = suppliers.forget_supplier(database, options.forget, get_operator_name())
    else:
        with database.open_connection() as connection:
            if not options.show:
                _print_list(connection, options)
                return
            supplier = suppliers.describe_supplier(connection, options.show)
    if options.json:
        print_json(supplier)
    else:
        _print_details(supplier)


def _iterate_suppliers(connection: Connection, query: str) -> Iterator[Json]:
    for offset in count(0, _BATCH_SIZE):
        yield from (batch := suppliers.list_suppliers(connection, query, offset, _BATCH_SIZE))
        if len(batch) < _BATCH_SIZE:
            return


def _print_list(connection: Connection, options: Namespace) -> None:
    summaries = _iterate_suppliers(connection, " ".join(options.query))
    if options.json:
        for summary in summaries:
            print_json(summary)
        return
    if rows := list(map(_format_summary, summaries)):
        print_table("Suppliers", _HEADINGS, rows)
    else:
        print_message("No supplier with an accepted document was found.")
    files = master_data.get_files(connection).items()
    print_table(
        "Master data in force",
        ("File", "Records"),
        ((f"{list_name}.csv", file.record_count or 0) for list_name, file in files),
    )


def _format_summary(summary: Json) -> list[object]:
    share = summary["share_without_review"]
    return [
        summary["id"][:SHORT_ID_LENGTH],
        "; ".join(dict.fromkeys([summary["name"], *summary["names"]])),
        *(", ".join(summary[key]) for key in ("supplier_ids", "vat_numbers", "accounts")),
        summary["published"],
        None if share is None else f"{share:.0%}",
        summary["waiting"],
    ]


def _print_details(supplier: Json) -> None:
    print_table("Supplier", _HEADINGS, [_format_summary(supplier)])
    keys = ("title", "state", "issue_date", "amount", "currency", "grade", "approved_by")
    print_table(
        "Recent documents",
        ("Id", "Document", "State", "Date", "Total", "Currency", "Grade", "Approved by"),
        (
            [document["id"][:SHORT_ID_LENGTH], *(document[key] for key in keys)]
            for document in supplier["documents"]
        ),
    )
    print_message(f"Approvals in its profile: {supplier['profile']['approval_count']}")
