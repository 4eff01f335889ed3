"""End-to-end tests of the command line."""

import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest
from pypdf import PdfReader

from tests.harness import (
    MAILROOM_COMMAND,
    make_invoice_pdf,
    make_letter_pdf,
    parse_json_lines,
    run_mailroom,
)

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("first") / "data"
    return data_directory, run_mailroom("run", SAMPLES, "--data", data_directory, "--json")


def test_samples_are_routed_as_documented(first_run):
    data_directory, result = first_run
    records = parse_json_lines(result)

    assert result.returncode == 0
    assert [
        (record["source"], record["pages"], record["type"], record["state"]) for record in records
    ] == [
        ("family-file.pdf", [1], "master-card", "PUBLISHED"),
        ("family-file.pdf", [2], "index-card", "PUBLISHED"),
        ("family-file.pdf", [3], "red-cross-card", "PUBLISHED"),
        ("family-file.pdf", [4], None, "UNCLASSIFIED"),
        ("invoice-digital.pdf", [1], "invoice", "PUBLISHED"),
        ("invoice-scanned.pdf", [1], "invoice", "PUBLISHED"),
        ("invoice-wrong-total.pdf", [1], "invoice", "NEEDS_REVIEW"),
    ]
    assert all(len(PdfReader(data_directory / record["location"]).pages) == 1 for record in records)
    origin = records[0]["fields"]["origin"]
    assert (origin["text"], origin["value"], origin["page"]) == ("P", "PAL", 1)
    assert [len(record["tables"]["members"]) for record in records[:3]] == [5, 3, 3]
    assert records[5]["fields"]["total_amount"]["value"] == "367.20"
    assert "Nothing was scanned" in result.stderr


def test_second_run_is_idempotent(first_run):
    data_directory, result = first_run
    log = (data_directory / "mailroom.log").read_text()
    second_result = run_mailroom("run", SAMPLES, "--data", data_directory, "--json")

    assert (second_result.returncode, second_result.stdout) == (0, result.stdout)
    assert (data_directory / "mailroom.log").read_text() == log


def test_run_without_paths_reports_all_documents(first_run):
    data_directory, result = first_run
    second_result = run_mailroom("run", "--data", data_directory, "--json")

    assert sorted(second_result.stdout.splitlines()) == sorted(result.stdout.splitlines())


def test_warns_about_ineffective_webhook_settings(first_run, webhook):
    arguments = ("run", "--data", first_run[0])
    misspelt_result = run_mailroom(*arguments, MAILROOM_WEBHOOK=webhook.url)
    assert "Is MAILROOM_WEBHOOK meant to be MAILROOM_WEBHOOK_URL?" in misspelt_result.stderr

    webhook_settings = {
        "MAILROOM_WEBHOOK_URL": webhook.url,
        "MAILROOM_WEBHOOK_TYPES": "Receipts,bill",
    }
    (warning,) = [
        stderr_line
        for stderr_line in run_mailroom(*arguments, **webhook_settings).stderr.split("\n")
        if "TYPES" in stderr_line
    ]
    assert "'bill'" in warning


def test_unset_webhook_url_blocks_publication(tmp_path, webhook):
    (tmp_path / "a.pdf").write_bytes(make_invoice_pdf())
    arguments = ("run", tmp_path / "a.pdf", "--data", tmp_path / "data", "--json", "--wait", 0)
    webhook.default_response = 503
    run_mailroom(*arguments, MAILROOM_WEBHOOK_URL=webhook.url)

    result_without_url = run_mailroom(*arguments)
    assert (result_without_url.returncode, parse_json_lines(result_without_url)[0]["state"]) == (
        1,
        "APPROVED",
    )
    assert "Set MAILROOM_WEBHOOK_URL again" in result_without_url.stderr
    assert (
        parse_json_lines(run_mailroom(*arguments, MAILROOM_WEBHOOK_URL="off"))[0]["state"]
        == "PUBLISHED"
    )


def test_show_lists_documents_of_upload(first_run):
    data_directory, result = first_run
    records = parse_json_lines(result)
    output = run_mailroom("show", records[0]["upload_id"], "--data", data_directory).stdout

    assert [record["id"][:8] in output for record in records] == [True] * 4 + [False] * 3


def test_status_lists_review_queue_with_reasons(first_run):
    data_directory, _ = first_run
    output = run_mailroom("status", "--data", data_directory).stdout

    assert "invoice-wrong-total.pdf, page 1" in output
    assert "but the total is 444.00" in output
    assert f"`mailroom review --data {data_directory}`" in output
    (status,) = parse_json_lines(run_mailroom("status", "--data", data_directory, "--json"))
    assert sum(group["count"] for group in status["documents"]) == 7
    assert {(stage["status"], stage["backlog"]) for stage in status["stages"]} == {("stopped", 0)}


def test_show_prints_details_for_id_prefix(first_run):
    data_directory, result = first_run
    output = run_mailroom(
        "show", parse_json_lines(result)[4]["id"][:8].upper(), "--data", data_directory
    ).stdout

    for expected in (
        "QP-2026-0142",
        "Acid-free archive box",
        "rule-based",
        "not scanned",
        "SCORED",
    ):
        assert expected in output


def test_run_processes_recently_moved_files(tmp_path):
    (tmp_path / "letter.pdf").write_bytes(make_letter_pdf())
    arguments = ("run", tmp_path / "letter.pdf", "--data", tmp_path / "data", "--json")
    (unclassified_record,) = parse_json_lines(run_mailroom(*arguments))
    (target_directory := tmp_path / "data/reviewed-files/index-card").mkdir()
    shutil.copy(
        tmp_path / "data" / unclassified_record["location"], target_directory / "renamed.pdf"
    )
    (tmp_path / "data/incoming-files/dropped.pdf").write_bytes(make_invoice_pdf())

    records = parse_json_lines(run_mailroom(*arguments))
    assert [(record["source"], record["type"]) for record in records] == [
        ("letter.pdf", "index-card"),
        ("dropped.pdf", "invoice"),
    ]


def test_run_preserves_inputs_and_skips_nested_data_directory(tmp_path):
    (tmp_path / "a").mkdir()
    (input_path := tmp_path / "a/[bold]\x1b[31m one.pdf").write_bytes(
        make_invoice_pdf(total_error=1)
    )
    (tmp_path / "a/loop").symlink_to(tmp_path)
    original_stat = input_path.stat()
    for _ in range(2):
        result = run_mailroom("run", tmp_path, "--data", tmp_path / "data")

    assert result.returncode == 0
    assert "a/[bold] [31m one.pdf, page 1" in result.stdout
    assert result.stdout.count("NEEDS_REVIEW") == 1
    assert (input_path.stat().st_mtime_ns, input_path.stat().st_ino) == (
        original_stat.st_mtime_ns,
        original_stat.st_ino,
    )


def test_run_reports_unreadable_file_and_continues(tmp_path):
    (inbox := tmp_path / "in").mkdir()
    (inbox / "broken.pdf").symlink_to(tmp_path / "gone")
    (inbox / "good.pdf").write_bytes(make_invoice_pdf())
    result = run_mailroom("run", inbox, "--data", tmp_path / "data", "--json")

    assert [record["state"] for record in parse_json_lines(result)] == ["PUBLISHED"]
    assert result.returncode == 1
    assert "broken.pdf was skipped" in result.stderr


def test_progress_bar_is_written_to_terminal_stderr(tmp_path):
    (tmp_path / "a.pdf").write_bytes(make_invoice_pdf())
    master_fd, slave_fd = pty.openpty()
    command = [*MAILROOM_COMMAND, "run", tmp_path / "a.pdf", "--data", tmp_path / "data", "--json"]
    environment = {**os.environ, "TERM": "xterm"}
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=slave_fd, env=environment)

    assert "━".encode() in os.read(master_fd, 65536)
    assert result.stdout.startswith(b'{"id"')
    os.close(master_fd)
    os.close(slave_fd)


def test_rejects_data_directory_as_input(tmp_path):
    result = run_mailroom("run", tmp_path, "--data", tmp_path)

    assert result.returncode == 1
    assert "is also the data directory" in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (["run", "no-such-file"], {}, "no-such-file does not exist"),
        (["run", "a\x1b[2J\x9b\u202eb"], {}, "a [2J b does not exist"),
        (["run", "--examples", "nowhere"], {}, "--examples must be a directory"),
        (["status"], {}, "There is no data in"),
        (["run", "--azurite"], {"PATH": ""}, "Azurite needs Node.js"),
        (["run"], {"MAILROOM_CLAMD": "scanner"}, "MAILROOM_CLAMD must be host:port"),
        (["run"], {"MAILROOM_WEBHOOK_URL": "http://books.example/in"}, "must be an https"),
        (["run"], {"MAILROOM_APPROVE_ABOVE": "10,000"}, "no grouping"),
        (["run"], {"MAILROOM_DATABASE_URL": "my database"}, "not a SQLAlchemy URL"),
        (["run"], {"MAILROOM_DATABASE_URL": "sqlite://"}, "must name a file"),
        (["status", "--remote"], {}, "MAILROOM_DATABASE_URL is not set"),
    ],
)
def test_invalid_input_prints_one_line_error(tmp_path, arguments, settings, message):
    result = run_mailroom(*arguments, "--data", tmp_path / "data", **settings)

    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert message in result.stderr


def test_unknown_id_or_type_prints_error(first_run):
    data_directory, _ = first_run

    assert "No document has the id" in run_mailroom("show", "%", "--data", data_directory).stderr
    assert (
        "not one of the types"
        in run_mailroom("reextract", "--type", "x", "--data", data_directory).stderr
    )


def test_examples_option_defines_custom_type(tmp_path):
    (examples_directory := tmp_path / "examples/Letter").mkdir(parents=True)
    for subject in ("Plums", "Pears", "Quinces"):
        (examples_directory / f"{subject}.pdf").write_bytes(make_letter_pdf(subject))
    (examples_directory / "empty.pdf").write_bytes(b"")
    (tmp_path / "new.pdf").write_bytes(make_letter_pdf("Figs"))
    common_options = ("--data", tmp_path / "data", "--json")
    assert (
        parse_json_lines(run_mailroom("run", tmp_path / "new.pdf", *common_options))[0]["type"]
        is None
    )

    *types, warning = parse_json_lines(
        run_mailroom("types", "--examples", examples_directory.parent, *common_options)
    )
    assert (types[-1]["type"], types[-1]["examples"]) == ("letter", 3)
    assert warning["example"] == "Letter/empty.pdf"
    (record,) = parse_json_lines(run_mailroom("reclassify", *common_options))
    assert (record["type"], record["state"]) == ("letter", "PUBLISHED")


def test_separator_sheet_is_detected_and_never_overwrites(tmp_path):
    separator_path = tmp_path / "separator.pdf"
    assert run_mailroom("separator", separator_path).returncode == 0
    assert run_mailroom("separator", separator_path).returncode == 1

    (record,) = parse_json_lines(
        run_mailroom("run", separator_path, "--data", tmp_path / "data", "--json")
    )
    assert record["state"] == "SEPARATOR"
