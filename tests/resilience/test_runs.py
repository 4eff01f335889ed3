"""Tests for interrupted runs, concurrent runs and recovery after Azurite is killed."""

import os
import signal
import threading
from contextlib import ExitStack

import pytest

from pipeline.hosts.azurite_recovery import recover_blobs
from pipeline.use_cases import decisions
from shared.settings import ScannerSettings
from tests.harness import (
    concatenate_pdfs,
    make_invoice_pdf,
    make_letter_pdf,
    parse_json_lines,
    run_mailroom,
    wait_until,
)
from tests.resilience.invariants import assert_consistent, assert_one_body_per_key, list_all_jobs
from tests.resilience.processes import (
    assert_data_directory_consistent,
    find_parser_pids,
    get_host_options,
    open_services,
    requires_procfs,
    start_command,
    wait_for_process,
    write_invoices,
)
from tests.servers import FAKE_VIRUS


@pytest.fixture
def webhook_release(webhook):
    """An event that blocks every webhook response until it is set."""
    release_event = threading.Event()
    webhook.default_response = lambda _: release_event.wait(300) and 200
    yield release_event
    release_event.set()


def assert_all_published(result, count):
    assert result.returncode == 0, result.stderr
    assert [line["state"] for line in parse_json_lines(result)] == ["PUBLISHED"] * count


@requires_procfs
def test_sigint_consumes_no_attempt_and_next_run_resumes(tmp_path, webhook):
    data_directory = tmp_path / "data"
    arguments = ("run", write_invoices(tmp_path / "post", 12), "--data", data_directory, "--json")
    settings = {"MAILROOM_WEBHOOK_URL": webhook.url, "MAILROOM_MAX_ATTEMPTS": 1}
    webhook.default_response = 503
    with start_command(*arguments, **settings) as first_run:
        wait_until(lambda: webhook.posts)
        parser_pids = find_parser_pids(first_run.pid)
        first_run.send_signal(signal.SIGINT)
        interrupted_result = wait_for_process(first_run)

    assert (interrupted_result.returncode, interrupted_result.stderr.count("\n")) == (130, 1)
    assert parser_pids and not any(os.path.lexists(f"/proc/{pid}") for pid in parser_pids)
    with open_services(data_directory) as services:
        assert {(job.attempts, job.claimed_by) for job in list_all_jobs(services.database)} == {
            (0, None)
        }
    webhook.default_response = 200
    assert_all_published(run_mailroom(*arguments, **settings), 12)
    assert_data_directory_consistent(data_directory)


@pytest.mark.parametrize("host", ["embedded", "azurite"])
def test_concurrent_runs_share_data_directory(tmp_path, webhook, host):
    data_directory = tmp_path / "data"
    arguments = ("run", write_invoices(tmp_path / "post", 12), "--data", data_directory, "--json")
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                start_command(*arguments, *get_host_options(host), MAILROOM_WEBHOOK_URL=webhook.url)
            )
            for _ in range(2)
        ]
        first_result, second_result = map(wait_for_process, processes)

    assert_all_published(first_result, 12)
    assert (second_result.returncode, parse_json_lines(second_result)) == (
        0,
        parse_json_lines(first_result),
    )
    # Neither run took over a claim of the other.
    assert len(webhook.posts) == len(assert_one_body_per_key(webhook.posts)) == 12
    assert_data_directory_consistent(data_directory)


@pytest.mark.parametrize("host", ["embedded", "azurite"])
def test_live_run_reclaims_jobs_of_killed_run(tmp_path, webhook, webhook_release, host):
    data_directory = tmp_path / "data"
    arguments = ("run", write_invoices(tmp_path / "post", 1), "--data", data_directory, "--json")
    arguments += tuple(get_host_options(host))
    with start_command(*arguments, MAILROOM_WEBHOOK_URL=webhook.url) as first_run:
        wait_until(lambda: webhook.posts)
        (tmp_path / "post/letter.pdf").write_bytes(make_letter_pdf())
        with start_command(*arguments, MAILROOM_WEBHOOK_URL=webhook.url) as second_run:
            wait_until(lambda: '"UNCLASSIFIED"' in (data_directory / "mailroom.log").read_text())
            assert len(webhook.posts) == 1
            first_run.kill()
            first_run.wait()
            webhook_release.set()
            result = wait_for_process(second_run)

    assert [line["state"] for line in parse_json_lines(result)] == ["PUBLISHED", "UNCLASSIFIED"]
    assert (len(webhook.posts), len(assert_one_body_per_key(webhook.posts))) == (2, 1)


def test_next_run_restores_blobs_after_azurite_is_killed(tmp_path, webhook):
    data_directory, input_directory = tmp_path / "data", write_invoices(tmp_path / "post", 4)
    (input_directory / "two.pdf").write_bytes(
        concatenate_pdfs(make_invoice_pdf("QP-1"), make_invoice_pdf("QP-2"))
    )
    arguments = (
        "run",
        input_directory,
        "--data",
        data_directory,
        "--json",
        *get_host_options("azurite"),
    )

    def kill_azurite(_):
        os.kill(int((data_directory / "azurite/running").read_text()), signal.SIGKILL)
        return 200

    webhook.queued_responses += [200, 200, 200, kill_azurite]
    failed_result = run_mailroom(*arguments, MAILROOM_WEBHOOK_URL=webhook.url)
    assert (failed_result.returncode, failed_result.stderr.count("\n")) == (1, 1)
    # Azurite persists every five seconds. Delete its files to simulate the worst case
    # deterministically.
    for database_path in (data_directory / "azurite").glob("__azurite_db_*"):
        database_path.unlink()

    assert_all_published(run_mailroom(*arguments, MAILROOM_WEBHOOK_URL=webhook.url), 6)
    assert len(assert_one_body_per_key(webhook.posts)) == 6
    assert_data_directory_consistent(data_directory)
    assert not (data_directory / "azurite/needs-repair").exists()


def snapshot_blobs(harness):
    files = (path for path in harness.root.glob("[a-z]*/**/*") if path.is_file())
    return {path: path.read_bytes() for path in files}


def test_recovery_replays_lost_writes_and_deletes(harness, clamd):
    harness.override_settings(scanning=ScannerSettings(clamd.address))
    (letter,) = harness.process_file("letter.pdf", make_letter_pdf())
    decisions.set_document_type(harness.services, letter, "index-card", "a reviewer")
    harness.drain_queues()
    for source, content in {
        "a.pdf": make_invoice_pdf(),
        "b.pdf": FAKE_VIRUS,
        "c.txt": b"A note.",
    }.items():
        harness.submit_file(source, content)
    stale_snapshot = snapshot_blobs(harness)
    decisions.set_document_type(
        harness.services, harness.get_job(letter), "master-card", "a reviewer"
    )
    harness.drain_queues()
    expected_snapshot = snapshot_blobs(harness)
    for path in expected_snapshot:
        path.unlink()
    for path, content in stale_snapshot.items():
        harness.drop_file(path, content)

    assert recover_blobs(harness.services, {})
    assert snapshot_blobs(harness) == expected_snapshot


def test_unrecoverable_file_is_reported_until_resubmitted(harness, tmp_path):
    upload_id = harness.submit_file("a.pdf", make_invoice_pdf())
    harness.services.blobs.delete_blob(*harness.list_blobs("incoming-files"))

    assert not recover_blobs(harness.services, {})
    assert harness.get_job(upload_id).state == "FAILED"
    assert [(notice["subject"], notice["code"]) for notice in harness.list_notices()] == [
        ("a.pdf", "lost-file")
    ]

    (tmp_path / "a.pdf").write_bytes(make_invoice_pdf())
    assert recover_blobs(harness.services, {upload_id: tmp_path / "a.pdf"})
    decisions.retry_job(harness.services, harness.get_job(upload_id), "an operator")
    harness.drain_queues()
    assert ([job.state for job in harness.list_jobs()], harness.list_notices()) == (
        ["PUBLISHED"],
        [],
    )
    assert_consistent(harness.services)
