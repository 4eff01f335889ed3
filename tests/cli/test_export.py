import csv
import hashlib
import io
import json
import tracemalloc
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.large_store import populate_database
from pipeline.cli.commands import export
from pipeline.cli.main import build_parser
from pipeline.database.search import SearchCriteria
from pipeline.use_cases.export.csv_writer import escape_cell
from pipeline.use_cases.export.rows import build_document_row
from pipeline.use_cases.export.writer import write_export
from shared.errors import RefusedError
from tests.harness import (
    PipelineHarness,
    concatenate_pdfs,
    make_invoice_pdf,
    make_letter_pdf,
    run_mailroom,
)
from tests.web.documents import build_card_pdf


@pytest.fixture
def exporter(harness, tmp_path):
    output_directory = tmp_path / "out"

    def run_export(*options):
        return run_mailroom("export", output_directory, "--data", harness.root, *options)

    run_export.output_directory = output_directory
    return run_export


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_writes_csv_and_json_lines(harness, exporter):
    invoice, card = harness.process_file(
        "=بريد.pdf", concatenate_pdfs(make_invoice_pdf(), build_card_pdf("1933"))
    )
    assert exporter().returncode == 0
    output_directory = exporter.output_directory
    assert (output_directory / "documents.csv").read_bytes().startswith(b"\xef\xbb\xbfid,source,")
    assert [
        (row["source"], row["first_page"], row["total_amount"], row["origin"])
        for row in read_csv(output_directory / "documents.csv")
    ] == [("'=بريد.pdf", "1", "300.00", ""), ("'=بريد.pdf", "2", "", "PAL")]
    assert read_json_lines(output_directory / "documents.jsonl") == [
        harness.get_record(invoice),
        harness.get_record(card),
    ]
    (item,) = read_csv(output_directory / "line_items.csv")
    assert (item["document_id"], item["amount"]) == (invoice.id, "250.00")
    assert [row["born"] for row in read_csv(output_directory / "card_rows.csv")] == [
        "'1902-06",
        "1933",
    ]
    assert [row["born"] for row in read_json_lines(output_directory / "card_rows.jsonl")] == [
        "1902-06",
        "1933",
    ]


def test_manifest_lists_each_original_part_and_record_once(harness, exporter):
    invoice, card = harness.process_file(
        "post.pdf", concatenate_pdfs(make_invoice_pdf(), build_card_pdf())
    )
    exporter()
    manifest_lines = (exporter.output_directory / "manifest.sha256").read_text("utf-8").splitlines()
    checksums = [line.split("  ", 1) for line in manifest_lines]
    expected_names = [invoice.location, card.location, *harness.list_blobs("original-files")]
    expected_names.append(f"published-documents/invoice/{invoice.id}.json")
    assert [name for _, name in checksums] == expected_names
    for sha256, name in checksums:
        assert hashlib.sha256((harness.root / name).read_bytes()).hexdigest() == sha256


def test_overwrites_only_unmodified_export(harness, exporter):
    harness.process_file("post.pdf", concatenate_pdfs(make_invoice_pdf(), build_card_pdf()))
    documents_path = exporter.output_directory / "documents.csv"
    exporter()
    assert exporter("--state", "published").returncode == 0
    assert [row["type"] for row in read_csv(documents_path)] == ["invoice"]
    documents_path.write_text("my own notes")
    result = exporter()
    assert result.returncode == 1 and "documents.csv is not from an earlier" in result.stderr
    assert documents_path.read_text() == "my own notes"


@pytest.mark.parametrize("name", ["card_rows.csv", "export.sha256"])
def test_preserves_user_file_with_same_name(exporter, name):
    exporter.output_directory.mkdir()
    (exporter.output_directory / name).write_text("mine")
    assert exporter().returncode == 1
    assert [(path.name, path.read_text()) for path in exporter.output_directory.iterdir()] == [
        (name, "mine")
    ]


@pytest.mark.parametrize(
    "text",
    [
        "=1+1",
        "+1",
        "-1+2",
        "@SUM(A1)",
        "\t=1",
        " =1",
        "＝1",
        "0042",
        "3/1921",
        "12e3",
        "1" * 12,
        "MAR-26",
        "3 Sept",
    ],
)
def test_escapes_cells_that_excel_would_convert(text):
    assert escape_cell(text) == f"'{text}"


@pytest.mark.parametrize(
    "text", ["-12.50", "0.5", "1190.00", "2026-03-16", "QP-1", "May", "a=b", ""]
)
def test_does_not_escape_numbers_dates_or_plain_text(text):
    assert escape_cell(text) == text


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.text(';,"\r\n\t =+-@a', max_size=6), min_size=1, max_size=3))
@example(["Paper;=1+1"])
@example(["Mill Race\n@SUM(A1)"])
def test_no_cell_is_a_formula_with_either_delimiter(values):
    buffer = io.StringIO(newline="")
    csv.writer(buffer).writerow(["id", *map(escape_cell, values)])
    for delimiter in ",;":
        rows = csv.reader(io.StringIO(buffer.getvalue(), newline=""), delimiter=delimiter)
        assert not [cell for row in rows for cell in row if cell.lstrip()[:1] in set("=+-@")]


def export_in_process(harness, output_directory, *options):
    arguments = ["export", str(output_directory), "--data", str(harness.root), *options]
    return export.main(build_parser().parse_args(arguments))


def test_repeated_filters_are_alternatives(harness, tmp_path):
    harness.process_file("post.pdf", concatenate_pdfs(make_invoice_pdf(), make_letter_pdf()))
    filters = ["--type", "invoice", "--type", "-", "--state", "published,failed", "--state"]

    export_in_process(harness, tmp_path / "out", *filters, "waiting", "--after", "\ufeff0\r\n")

    rows = read_csv(tmp_path / "out/documents.csv")
    assert [row["state"] for row in rows] == ["PUBLISHED", "UNCLASSIFIED"]


def test_refuses_unknown_type_and_container_path(harness, tmp_path):
    with pytest.raises(RefusedError, match="'invioce' is not a known type"):
        export_in_process(harness, tmp_path / "out", "--type", "invioce")
    with pytest.raises(RefusedError, match="in the container incoming-files"):
        export_in_process(harness, harness.root / "incoming-files/out")
    assert not (tmp_path / "out").exists()


def test_interrupted_export_has_no_cursor_and_is_replaced(harness, tmp_path):
    output_directory, move_file = tmp_path / "out", Path.replace
    export_in_process(harness, output_directory)
    harness.process_file("invoice.pdf", make_invoice_pdf())

    def move_or_interrupt(path, target_path):
        if path.name == "taxes.csv":
            raise KeyboardInterrupt
        return move_file(path, target_path)

    with patch.object(Path, "replace", move_or_interrupt), pytest.raises(KeyboardInterrupt):
        export_in_process(harness, output_directory)

    assert not (output_directory / "cursor.txt").exists()
    assert export_in_process(harness, output_directory) == 0


def test_existing_output_directory_becomes_private(exporter):
    exporter.output_directory.mkdir()
    exporter.output_directory.chmod(0o755)
    assert exporter().returncode == 0
    paths = [exporter.output_directory, *exporter.output_directory.iterdir()]
    assert {path.stat().st_mode & 0o777 for path in paths} == {0o700, 0o600}


def test_prefixes_field_that_collides_with_fixed_column(harness):
    (card,) = harness.process_file("card.pdf", build_card_pdf())
    row = build_document_row(harness.get_record(card) | {"fields": {"state": {"value": "Ohio"}}})
    assert (row["state"], row["field_state"]) == ("NEEDS_REVIEW", "Ohio")


def test_peak_memory_is_independent_of_document_count(tmp_path, sandbox, monkeypatch):
    monkeypatch.setattr("pipeline.database.export_log._BATCH_SIZE", 50)

    def measure_peak_memory(document_count):
        database = PipelineHarness(tmp_path / str(document_count), sandbox).services.database
        populate_database(database, document_count)
        tracemalloc.start()
        counts, _ = write_export(database, SearchCriteria(), tmp_path)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        database.close()
        assert counts["documents"] == document_count
        return peak_bytes

    assert measure_peak_memory(450) < 1.3 * measure_peak_memory(150)
