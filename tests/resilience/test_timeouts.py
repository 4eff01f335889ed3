"""A stopped parser, a slow webhook and a clock that is set back strand no job."""

import signal
import socketserver
import threading
import time
from contextlib import closing
from datetime import timedelta

import pytest

from pipeline.database import jobs, schedule
from pipeline.worker import triggers
from shared.errors import InternalError, RefusedError, UnavailableError
from shared.sandbox import pool
from shared.settings import Limits, WebhookSettings
from shared.sql_connection import get_utc_now
from shared.webhook import post_publication
from tests.harness import make_invoice_pdf
from tests.servers import serve_in_background


def test_parent_kills_stopped_parser(monkeypatch):
    monkeypatch.setattr(pool, "_GRACE_SECONDS", 0)
    with (
        closing(pool.Sandbox(1, Limits(parser_seconds=1))) as sandbox,
        pytest.raises(InternalError, match="MAILROOM_PARSER_SECONDS"),
    ):
        sandbox.call_function(signal.raise_signal, signal.SIGSTOP)


def post_to_slow_server(response_start):
    """Post to a server that sends `response_start`, then single bytes until it is disconnected."""
    disconnected = threading.Event()

    class SlowHandler(socketserver.BaseRequestHandler):
        def handle(self):
            try:
                self.request.sendall(response_start)
                while True:
                    self.request.sendall(b"a")
                    time.sleep(0.1)
            except OSError:
                disconnected.set()

    with serve_in_background(socketserver.TCPServer(("127.0.0.1", 0), SlowHandler)) as server:
        url = f"http://127.0.0.1:{server.server_address[1]}/"
        try:
            post_publication(WebhookSettings(url, timeout_seconds=1), "key", b"{}")
        finally:
            assert disconnected.wait(30)


def test_webhook_timeout_covers_slow_headers():
    with pytest.raises(UnavailableError, match="MAILROOM_WEBHOOK_SECONDS"):
        post_to_slow_server(b"HTTP/1.1 200 OK\r\nX-Slow: ")


def test_webhook_status_counts_despite_slow_body():
    with pytest.raises(RefusedError, match="422"):
        post_to_slow_server(b"HTTP/1.1 422 No\r\nContent-Length: 900\r\n\r\n")


def test_webhook_refusal_has_no_control_characters(webhook):
    webhook.default_response = (422, {}, b"\x1b[2Jno\x07\nsuch order")
    with pytest.raises(RefusedError, match=r"422: \[2Jno such order$"):
        post_publication(WebhookSettings(webhook.url), "key", b"{}")


@pytest.mark.parametrize("clock_error", [timedelta(seconds=30), timedelta(days=400)])
def test_job_runs_after_clock_is_set_back(
    harness_factory, exit_stack, tmp_path, database_url, monkeypatch, clock_error
):
    harness = harness_factory(exit_stack, tmp_path / "data", database_url)
    monkeypatch.setattr(triggers, "_services", harness.services)
    with monkeypatch.context() as patch:
        patch.setattr(jobs, "get_utc_now", lambda: get_utc_now() + clock_error)
        harness.submit_file("a.pdf", make_invoice_pdf())
    harness.drain_queues()
    assert [job.state for job in harness.list_jobs()] == ["UPLOADED"]

    triggers.handle_sweep_timer()
    harness.drain_queues()
    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"]


def test_valid_retry_after_delay_is_kept(harness, webhook):
    harness.override_settings(webhook=WebhookSettings(webhook.url))
    webhook.default_response = (429, {"Retry-After": "3600"}, b"")
    (job,) = harness.process_file("a.pdf", make_invoice_pdf())
    schedule.correct_future_times(harness.services.database)
    assert harness.get_job(job).due_at == job.due_at > get_utc_now() + timedelta(minutes=50)
