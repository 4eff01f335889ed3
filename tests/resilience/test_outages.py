"""Tests that an outage consumes no attempt, fails no document and is followed by automatic
recovery.
"""

import errno
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import pytest
from sqlalchemy import event

from pipeline.database import tables
from pipeline.hosts import azurite
from pipeline.use_cases.health import get_stage_health
from pipeline.worker import sweep
from pipeline.worker.runner import run_job
from shared.errors import UnavailableError
from shared.settings import Limits, ScannerSettings, StorageSettings, WebhookSettings
from shared.storage.azure_blobs import AzureBlobStore
from tests.harness import make_invoice_pdf, parse_json_lines, run_mailroom, wait_until
from tests.resilience.fault_injection import advance_to_state, interleave_action
from tests.resilience.invariants import assert_consistent, assert_one_body_per_key
from tests.resilience.processes import start_command, wait_for_process, write_invoices
from tests.servers import LOOPBACK, require_executable, serve_in_background

# With a single attempt, an outage that consumed it would fail the document.
ONE_ATTEMPT = Limits(attempts=1)
BLOB_WRITING_STATES = ["UPLOADED", "OCR_DONE", "CLASSIFIED", "APPROVED"]
ALL_STEP_STATES = [*BLOB_WRITING_STATES, "FILE_PREPROCESSED", "ROUTED", "FIELDS_EXTRACTED"]


@pytest.fixture
def harness(harness):
    harness.override_settings(limits=ONE_ATTEMPT)
    return harness


def assert_job_waits(harness, state, cause):
    for _ in range(3):
        (job,) = harness.list_jobs()
        with harness.services.database.begin_transaction() as connection:
            connection.execute(
                tables.jobs.update().filter_by(id=job.id), {"due_at": job.created_at}
            )
        run_job(harness.services, job.id)
    (job,) = harness.list_jobs()
    assert (job.state, job.attempts, job.claimed_by) == (state, 0, None)
    with harness.services.database.open_connection() as connection:
        (stage,) = (
            stage_status for stage_status in get_stage_health(connection) if stage_status["backlog"]
        )
    assert cause in stage["waiting_for"]


def assert_recovers(harness):
    harness.expire_delays()
    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"]
    assert_consistent(harness.services)


def test_recovers_from_scanner_outage(harness, clamd):
    harness.override_settings(scanning=ScannerSettings(clamd.address))
    clamd.close()
    harness.process_file("a.pdf", make_invoice_pdf())

    assert_job_waits(harness, "UPLOADED", "virus scanner")
    clamd.start_server()
    assert_recovers(harness)


@pytest.mark.parametrize("response", [503, 429, b""], ids=str)
def test_recovers_from_webhook_outage(harness, webhook, response):
    harness.override_settings(webhook=WebhookSettings(webhook.url))
    webhook.default_response = response
    harness.process_file("a.pdf", make_invoice_pdf())

    assert_job_waits(harness, "APPROVED", "webhook")
    assert harness.list_blobs("published-documents") == []
    webhook.default_response = 200
    assert_recovers(harness)
    assert (len(webhook.posts), len(assert_one_body_per_key(webhook.posts))) == (5, 1)


@pytest.mark.parametrize("state", ALL_STEP_STATES)
def test_recovers_from_sql_outage_during_step(
    harness_factory, exit_stack, tmp_path, mariadb, proxy_factory, state
):
    proxy = proxy_factory(mariadb.address)
    harness = harness_factory(
        exit_stack, tmp_path, mariadb.create_database(proxy.address), limits=ONE_ATTEMPT
    )
    harness.submit_file("a.pdf", make_invoice_pdf())
    with interleave_action(
        state,
        harness.services.database,
        "begin_transaction",
        lambda: setattr(proxy, "is_up", False),
    ):
        harness.drain_queues()
    with pytest.raises(UnavailableError):
        sweep.enqueue_due_jobs(harness.services)

    proxy.is_up = True
    sweep.enqueue_due_jobs(harness.services)
    # The claim is released immediately, without waiting for the lease to expire.
    assert [(job.state, job.attempts, job.claimed_by) for job in harness.list_jobs()] == [
        (state, 0, None)
    ]
    assert_recovers(harness)


def test_recovers_from_storage_outage_before_each_write(harness, tmp_path, proxy_factory):
    require_executable("node", "nodejs")
    with azurite.run_azurite(tmp_path / "azurite") as azurite_instance:
        proxy = proxy_factory((LOOPBACK, azurite_instance.ports["blob"]))
        proxied_instance = replace(azurite_instance, ports={"blob": proxy.address[1]})
        harness.services = replace(
            harness.services,
            blobs=AzureBlobStore(StorageSettings(proxied_instance.connection_string)),
        )
        harness.submit_file("a.pdf", make_invoice_pdf())
        # Skip the SDK's backoff before its single retry.
        with patch("azure.core.pipeline.transport.HttpTransport.sleep"):
            for state in BLOB_WRITING_STATES:
                advance_to_state(harness, state)
                proxy.is_up = False
                assert_job_waits(harness, state, "Storage cannot be reached")
                proxy.is_up = True
                with harness.services.database.begin_transaction() as connection:
                    update_statement = tables.jobs.update().filter_by(state=state)
                    connection.execute(update_statement.values(due_at=tables.jobs.c.created_at))
                sweep.enqueue_due_jobs(harness.services)
        assert_recovers(harness)


class RejectingStorageHandler(BaseHTTPRequestHandler):
    """Responds to a PUT with an Azure Storage error."""

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        status, code = self.server.error_response
        self.send_response(status)
        self.send_header("x-ms-error-code", code)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(
    ("error_response", "cause"),
    [
        ((409, "ContainerBeingDeleted"), "refused a write"),
        ((403, "AuthorizationPermissionMismatch"), "roles"),
    ],
)
def test_rejected_storage_write_is_retried(harness, tmp_path, error_response, cause):
    harness.submit_file("a.pdf", make_invoice_pdf())
    with serve_in_background(ThreadingHTTPServer((LOOPBACK, 0), RejectingStorageHandler)) as server:
        server.error_response = error_response
        connection_string = azurite.AzuriteInstance(
            {"blob": server.server_port}, tmp_path
        ).connection_string
        with patch.object(
            harness.services.blobs,
            "put_blob",
            AzureBlobStore(StorageSettings(connection_string)).put_blob,
        ):
            assert_job_waits(harness, "UPLOADED", cause)
    assert_recovers(harness)


def test_recovers_from_queue_outage(harness):
    with patch.object(
        harness.services.queues, "send_message", side_effect=UnavailableError("Down.")
    ):
        harness.process_file("a.pdf", make_invoice_pdf())

    assert [job.state for job in harness.list_jobs()] == ["UPLOADED"]
    # Only the sweep can recover: the job is marked as enqueued, but its queue is empty.
    wait_until(lambda: harness.run_timers() or harness.list_jobs()[0].state == "PUBLISHED")


def test_undeletable_blob_does_not_block_jobs(harness):
    original_delete = harness.services.blobs.delete_blob

    def delete_unless_leased(location, etag=None):
        if location == "incoming-files/leased.pdf":
            raise PermissionError
        original_delete(location, etag)

    with patch.object(harness.services.blobs, "delete_blob", delete_unless_leased):
        for number, name in enumerate(("leased", "later")):
            harness.drop_file(f"incoming-files/{name}.pdf", make_invoice_pdf(f"QP-{number + 1}"))
            harness.run_timers()
        assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"] * 2
        assert harness.list_blobs("incoming-files") == ["incoming-files/leased.pdf"]
    harness.run_timers()
    assert harness.list_blobs("incoming-files") == []


@pytest.mark.parametrize("state", BLOB_WRITING_STATES)
def test_recovers_from_full_disk_during_blob_write(harness, state):
    harness.submit_file("a.pdf", make_invoice_pdf())
    advance_to_state(harness, state)
    original_paths = sorted(harness.root.glob("[a-z]*/**/*"))
    with patch("os.fsync", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert_job_waits(harness, state, "disk is full")

    assert sorted(harness.root.glob("[a-z]*/**/*")) == original_paths
    assert_recovers(harness)


def test_recovers_from_full_database(harness):
    def forbid_growth(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    for number in range(1, 9):
        harness.submit_file(f"{number}.pdf", make_invoice_pdf(f"QP-{number}"))
    harness.services.database.close()
    event.listen(harness.services.database.engine, "checkout", forbid_growth)
    harness.drain_queues()

    assert any("disk is full" in (job.error or "") for job in harness.list_jobs())
    assert {job.attempts for job in harness.list_jobs()} == {0}
    event.remove(harness.services.database.engine, "checkout", forbid_growth)
    harness.services.database.close()
    harness.expire_delays()
    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"] * 8
    assert_consistent(harness.services)


def test_run_times_out_on_long_outage_and_survives_short_outage(tmp_path, clamd):
    data_directory = tmp_path / "data"
    arguments = ("run", write_invoices(tmp_path / "post", 2), "--data", data_directory, "--json")
    settings = {"MAILROOM_CLAMD": "{}:{}".format(*clamd.address), "MAILROOM_MAX_ATTEMPTS": 1}
    clamd.close()
    timed_out_result = run_mailroom(*arguments, "--wait", 0, **settings)

    assert timed_out_result.returncode == 1
    assert "virus scanner" in timed_out_result.stderr
    assert [line["state"] for line in parse_json_lines(timed_out_result)] == ["UPLOADED"] * 2

    (data_directory / "mailroom.log").unlink()
    with start_command(*arguments, "--wait", 300, **settings) as second_run:
        wait_until(
            lambda: any(
                "waiting" in log_path.read_text() for log_path in data_directory.glob("*.log")
            )
        )
        clamd.start_server()
        assert [line["state"] for line in parse_json_lines(wait_for_process(second_run))] == [
            "PUBLISHED"
        ] * 2
