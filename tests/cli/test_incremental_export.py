"""Export cursors, column positions, the audit trail and signed amounts."""

import random
from contextlib import closing

import pytest
from sqlalchemy import text

from benchmarks.large_store import populate_database
from pipeline.database import export_log, jobs
from pipeline.database.search import SearchCriteria
from pipeline.database.transaction import Transaction
from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.domain.states import State
from pipeline.use_cases import decisions
from pipeline.use_cases.export.rows import FIXED_COLUMNS
from pipeline.use_cases.export.writer import write_export
from pipeline.use_cases.search_criteria import parse_criteria
from shared.errors import RefusedError
from tests.cli.test_export import read_csv, read_json_lines
from tests.harness import PipelineHarness, make_invoice_pdf, run_mailroom
from tests.web.documents import build_card_pdf


class Reader:
    """A program that follows one filter with a cursor."""

    def __init__(self, harness, directory, cursor=None, **filters):
        self.database, self.directory, self.cursor = harness.services.database, directory, cursor
        self.criteria = parse_criteria("", filters)

    def read_records(self):
        _, self.cursor = write_export(self.database, self.criteria, self.directory, self.cursor)
        return read_json_lines(self.directory / "documents.jsonl")

    def read_ids(self):
        return [record["id"] for record in self.read_records()]


@pytest.fixture
def database_harness(tmp_path, sandbox, database_url):
    harness = PipelineHarness(tmp_path / "data", sandbox, database_url)
    with closing(harness.services.database):
        yield harness


def correct_fields(harness, job, actor="rana", approve=True, **values):
    cells = {
        name: value and Field(value, value, 1.0, origin="person") for name, value in values.items()
    }
    result = decisions.amend_document(
        harness.services, harness.get_job(job), Correction(cells), actor, approve=approve
    )
    harness.drain_queues()
    return harness.get_job(result)


def test_cursor_follows_publications_revisions_and_retractions(database_harness, tmp_path):
    harness = database_harness
    reader = Reader(harness, tmp_path, state="published", min_amount="1")
    (first,) = harness.process_file("first.pdf", make_invoice_pdf("QP-1"))
    (held,) = harness.process_file("held.pdf", make_invoice_pdf("QP-2", total_error=9, price="7"))
    assert reader.read_ids() == [first.id]
    assert reader.read_ids() == []

    correct_fields(harness, held)
    second = correct_fields(harness, first, purchase_order="PO-1")
    third = correct_fields(harness, second, purchase_order="PO-2")
    assert [(record["id"], record["supersedes"]) for record in reader.read_records()] == [
        (held.id, None),
        (second.id, first.id),
        (third.id, second.id),
    ]

    decisions.reject_document(harness.services, third, "rana", "Sent in error")
    harness.drain_queues()
    (retraction,) = reader.read_records()
    assert (retraction["supersedes"], retraction["retracted"]) == (third.id, True)
    assert [row["retracted"] for row in read_csv(tmp_path / "documents.csv")] == ["true"]
    assert reader.read_ids() == []

    new_reader = Reader(harness, tmp_path, state="published")
    assert (new_reader.read_ids(), new_reader.read_ids()) == ([held.id], [])


def test_cursor_misses_no_transaction_that_commits_late(database_harness, tmp_path):
    database = database_harness.services.database
    if database.engine.dialect.name == "sqlite":
        pytest.skip("SQLite has one writer, so its transactions commit in order.")
    populate_database(database, 2)
    early_job, late_job = database_harness.list_jobs()
    reader = Reader(database_harness, tmp_path)
    reader.read_ids()
    with database.begin_transaction() as slow_connection:
        jobs.update_job(Transaction(slow_connection), early_job, state=State.REJECTED)
        with database.begin_transaction() as connection:
            jobs.update_job(Transaction(connection), late_job, state=State.REJECTED)
        assert reader.read_ids() == [late_job.id]
    assert (reader.read_ids(), reader.read_ids()) == ([early_job.id], [])


@pytest.mark.parametrize("seed", range(3))
def test_interleaved_readers_receive_each_publication_once(harness, monkeypatch, seed):
    """Exports overlap or are abandoned, while documents are published between their batches."""
    monkeypatch.setattr(export_log, "_BATCH_SIZE", 3)
    database, rng = harness.services.database, random.Random(seed)
    populate_database(database, 24)
    pending_jobs = harness.list_jobs()
    with database.begin_transaction() as connection:
        pending_jobs = [
            jobs.update_job(Transaction(connection), job, state=State.APPROVED)
            for job in pending_jobs
        ]
    expected_ids = sorted(job.id for job in pending_jobs)
    rng.shuffle(pending_jobs)
    criteria = SearchCriteria(states=(State.PUBLISHED,))

    def follow_exports(received_ids):
        cursor = "0"
        while True:
            run, ids = export_log.start_export(database, cursor), []
            for batch in export_log.iterate_export_batches(database, criteria, run):
                ids += [job.id for job, _ in batch]
                yield False
            if rng.random() < 0.8 or not pending_jobs:
                cursor = run.cursor
                received_ids += ids
            yield True

    ids_by_reader = [[], [], []]
    readers = list(map(follow_exports, ids_by_reader))
    while pending_jobs:
        if rng.random() < 0.3:
            with database.begin_transaction() as connection:
                jobs.update_job(Transaction(connection), pending_jobs.pop(), state=State.PUBLISHED)
        next(rng.choice(readers))
    for reader in readers * 2:
        next(filter(None, reader))

    assert list(map(sorted, ids_by_reader)) == [expected_ids] * 3


def test_reextraction_is_exported_only_if_unseen_or_changed(harness, tmp_path):
    database = harness.services.database
    (job,) = harness.process_file("invoice.pdf", make_invoice_pdf())

    def set_state(state):
        with database.begin_transaction() as connection:
            jobs.update_job(Transaction(connection), jobs.get_job(connection, job.id), state=state)

    reader, late_reader = (Reader(harness, tmp_path, "0", state="published") for _ in range(2))
    assert reader.read_ids() == [job.id]
    set_state(State.ROUTED)
    assert reader.read_ids() == []
    set_state(State.PUBLISHED)
    assert reader.read_ids() == []
    set_state(State.ROUTED)
    assert late_reader.read_ids() == []
    set_state(State.PUBLISHED)
    assert late_reader.read_ids() == [job.id]


@pytest.mark.parametrize(
    ("cursor", "expected_message"),
    [("", "not a cursor"), ("yesterday", "not a cursor"), ("1-abcdef", "another database")],
)
def test_rejects_unknown_cursor(harness, tmp_path, cursor, expected_message):
    with pytest.raises(RefusedError, match=expected_message):
        Reader(harness, tmp_path, cursor).read_ids()


def test_command_prints_cursor_for_next_export(harness, tmp_path):
    def run_export(*options):
        result = run_mailroom("export", tmp_path / "out", "--data", harness.root, *options)
        sources = [row["source"] for row in read_csv(tmp_path / "out" / "documents.csv")]
        return result.stdout.split()[-1], sources

    harness.process_file("first.pdf", make_invoice_pdf("QP-1"))
    cursor, _ = run_export()
    assert (tmp_path / "out" / "cursor.txt").read_text().strip() == cursor
    harness.process_file("second.pdf", make_invoice_pdf("QP-2", price="7"))
    assert run_export("--after", cursor)[1] == ["second.pdf"]
    (page,) = read_json_lines(tmp_path / "out" / "pages.jsonl")
    assert (page["source"], page["page"], "QP-2" in page["text"]) == ("second.pdf", 1, True)


def test_columns_keep_their_positions(harness, tmp_path):
    def export_columns(**filters):
        Reader(harness, tmp_path, **filters).read_ids()
        return (tmp_path / "documents.csv").read_text("utf-8-sig").splitlines()[0].split(",")

    fixed_columns = list(FIXED_COLUMNS["documents"])
    assert export_columns() == fixed_columns
    (card,) = harness.process_file("card.pdf", build_card_pdf())
    harness.process_file("invoice.pdf", make_invoice_pdf())
    assert export_columns() == fixed_columns
    card = correct_fields(harness, card, approve=False, village="Ijzim")
    assert export_columns() == [*fixed_columns, "village"]
    correct_fields(harness, card, approve=False, district="Haifa")
    assert export_columns() == export_columns(type="invoice")
    assert export_columns() == [*fixed_columns, "village", "district"]


def test_credit_note_has_negative_signed_amount(database_harness, tmp_path):
    harness = database_harness
    harness.process_file("invoice.pdf", make_invoice_pdf("QP-1"))
    (job,) = harness.process_file("credit.pdf", make_invoice_pdf("QP-2", price="7"))
    correct_fields(harness, job, credit_note="true")
    query = "SELECT amount, signed_amount FROM documents WHERE superseded_by IS NULL ORDER BY 1"
    with harness.services.database.open_connection() as connection:
        assert list(map(tuple, connection.execute(text(query)))) == [(300, 300), (336, -336)]
    Reader(harness, tmp_path).read_ids()
    rows = read_csv(tmp_path / "documents.csv")
    assert [row["signed_amount"] for row in rows] == ["300.00", "-336.00"]


def test_audit_trail_has_scans_decisions_and_values_of_all_versions(harness, tmp_path):
    (job,) = harness.process_file("invoice.pdf", make_invoice_pdf(total_error=9))
    job = correct_fields(harness, job, "rana", total_amount="300.00", purchase_order="=PO1")
    revision = correct_fields(harness, job, "omar", purchase_order=None)
    assert Reader(harness, tmp_path).read_ids() == [revision.id]

    rows = read_json_lines(tmp_path / "audit.jsonl")
    assert {row["document_id"] for row in rows} == {revision.id}
    assert [row["at"] for row in rows] == sorted(row["at"] for row in rows)
    assert [
        tuple(row[key] for key in ("subject_id", "actor", "field", "before", "after"))
        for row in rows
        if row["kind"] == "correction"
    ] == [
        (job.id, "rana", "total_amount", "309.00", "300.00"),
        (job.id, "rana", "purchase_order", None, "=PO1"),
        (revision.id, "omar", "purchase_order", "=PO1", None),
    ]
    assert [row["subject_id"] for row in rows if row["kind"] == "scan"] == [job.upload_id]
    events = [(row["state"], row["actor"]) for row in rows if row["kind"] == "event"]
    assert (events[0][0], events[-1][0]) == ("UPLOADED", "PUBLISHED")
    assert {"rana", "omar"} <= {actor for _, actor in events}
    assert "'=PO1" in [row["after"] for row in read_csv(tmp_path / "audit.csv")]
