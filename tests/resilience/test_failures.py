"""Tests for internal errors: retries, FAILED state, poison messages, health and logging."""

import json
import logging
from datetime import timedelta
from unittest.mock import Mock, patch

import pytest

from pipeline.database import jobs, tables
from pipeline.domain.states import STAGE_BY_STATE
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.use_cases import decisions
from pipeline.use_cases.health import get_stage_health
from pipeline.worker import sweep
from pipeline.worker.runner import STEP_BY_STATE
from shared.errors import RefusedError
from shared.logs import logger
from shared.settings import Limits, ScannerSettings, WebhookSettings
from shared.sql_connection import get_utc_now
from shared.storage.names import STAGE_QUEUES
from tests.harness import (
    SUPPLIER,
    concatenate_pdfs,
    make_invoice_pdf,
    make_letter_pdf,
    parse_json_lines,
    run_mailroom,
)
from tests.resilience.fault_injection import exhaust_attempts, inject_step_error
from tests.resilience.invariants import assert_consistent, list_all_jobs
from tests.resilience.processes import assert_data_directory_consistent, write_invoices
from tests.servers import FAKE_VIRUS

INJECTED_ERROR = RuntimeError("A bug.")


def test_retries_back_off_until_attempt_limit(harness):
    with inject_step_error("UPLOADED", INJECTED_ERROR):
        upload_id, delay_bounds = harness.submit_file("a.pdf", make_invoice_pdf()), []
        for attempt in (1, 2, 3):
            started_at = get_utc_now()
            harness.expire_delays()
            job = harness.get_job(upload_id)
            assert (job.state, job.attempts, job.error) == (
                "UPLOADED",
                attempt,
                "RuntimeError: A bug.",
            )
            delay_bounds.append((job.due_at - get_utc_now(), job.due_at - started_at))
        harness.expire_delays()

    for (min_delay, max_delay), seconds in zip(delay_bounds, (2, 4, 8), strict=True):
        assert min_delay <= timedelta(seconds=seconds) <= max_delay
    assert harness.get_job(upload_id).state == "FAILED"


@pytest.mark.parametrize("state", STEP_BY_STATE)
def test_failed_step_is_poisoned_and_retry_resumes_from_it(harness, state):
    harness.override_settings(limits=Limits(attempts=1))
    harness.services.queues.send_message = send_mock = Mock(
        wraps=harness.services.queues.send_message
    )
    page_count = 5 if state == "PAGES_QUEUED" else 1
    with inject_step_error(state, INJECTED_ERROR):
        (job,) = harness.process_file(
            "a.pdf",
            concatenate_pdfs(*(make_invoice_pdf(f"QP-{index + 1}") for index in range(page_count))),
        )

    assert (job.state, job.error) == ("FAILED", "RuntimeError: A bug.")
    queue, body = send_mock.call_args.args
    assert queue == f"{STAGE_QUEUES[STAGE_BY_STATE[state]]}-poison"
    assert harness.get_job(json.loads(body)["id"]).state == "FAILED"

    decisions.retry_job(harness.services, job, "an operator")
    harness.drain_queues()
    assert [(job.state, job.error) for job in harness.list_jobs()] == [
        ("PUBLISHED", None)
    ] * page_count
    history = harness.get_state_history(harness.list_jobs()[0])
    failed_index = history.index("FAILED")
    assert history[failed_index + 1] == history[failed_index - 1]
    assert len(history) == len(set(history)) + 1
    assert_consistent(harness.services)


def test_rejects_retry_of_page_range(harness):
    harness.override_settings(limits=Limits(attempts=1))
    with inject_step_error("PAGES_QUEUED", INJECTED_ERROR):
        (upload,) = harness.process_file("a.pdf", concatenate_pdfs(*[make_letter_pdf()] * 5))

    with pytest.raises(RefusedError, match=upload.id):
        decisions.retry_job(
            harness.services, list_all_jobs(harness.services.database)[-1], "an operator"
        )


def test_job_fails_after_repeated_worker_crashes(harness):
    upload_id = harness.submit_file("a.pdf", make_invoice_pdf())
    for _ in range(Limits.attempts):
        with open_transaction(harness.services) as transaction:
            transaction.connection.execute(tables.jobs.update(), {"due_at": get_utc_now()})
            assert jobs.claim_job(transaction, upload_id, "doomed")
    harness.expire_delays()

    assert harness.get_job(upload_id).state == "FAILED"
    assert "exited without a result" in harness.get_job(upload_id).error


def test_submitted_file_with_deleted_blob_fails_until_resubmitted(harness):
    harness.submit_file("a.pdf", make_invoice_pdf())
    harness.services.blobs.delete_blob(*harness.list_blobs("incoming-files"))
    exhaust_attempts(harness)
    (job,) = harness.list_jobs()
    assert (job.state, "Submit the file again" in job.error) == ("FAILED", True)

    harness.submit_file("a.pdf", make_invoice_pdf())
    decisions.retry_job(harness.services, job, "an operator")
    harness.drain_queues()
    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"]


def test_run_reports_failure_and_retry_recovers(tmp_path):
    common_options = ("--data", tmp_path / "data", "--json")
    input_directory = write_invoices(tmp_path / "post", 1)
    run_result = run_mailroom(
        "run", input_directory, *common_options, MAILROOM_PARSER_MB=1, MAILROOM_MAX_ATTEMPTS=1
    )
    assert (run_result.returncode, parse_json_lines(run_result)[0]["state"]) == (1, "FAILED")

    retry_result = run_mailroom("retry", *common_options)
    assert (retry_result.returncode, parse_json_lines(retry_result)[0]["state"]) == (0, "PUBLISHED")
    assert_data_directory_consistent(tmp_path / "data")


def get_health_by_stage(harness, minutes_later=0):
    future_time = get_utc_now() + timedelta(minutes=minutes_later)
    with (
        patch("pipeline.use_cases.health.get_utc_now", lambda: future_time),
        harness.services.database.open_connection() as connection,
    ):
        return {stage["stage"]: stage for stage in get_stage_health(connection)}


def get_stage_statuses(harness, minutes_later=0):
    return {
        (stage["status"], stage["stalled"])
        for stage in get_health_by_stage(harness, minutes_later).values()
    }


def test_health_distinguishes_idle_from_stopped(harness):
    assert get_stage_statuses(harness) == {("stopped", False)}
    harness.process_file("a.pdf", make_invoice_pdf())
    harness.run_timers()

    assert get_stage_statuses(harness) == {("idle", False)}
    assert all(stage["heartbeat_at"] for stage in get_health_by_stage(harness).values())
    assert get_stage_statuses(harness, minutes_later=11) == {("stopped", False)}


def test_health_reports_stalled_backlog_without_heartbeat(harness):
    first_job, _ = (
        harness.get_job(harness.submit_file(f"{index}.txt", b"%d" % index)) for index in range(2)
    )
    sweep.enqueue_due_jobs(harness.services)
    ingestion = get_health_by_stage(harness)["ingestion"]
    assert (ingestion["status"], ingestion["backlog"]) == ("working", 2)
    assert ingestion["oldest_due_at"] == f"{first_job.due_at:%Y-%m-%dT%H:%M:%S}Z"

    with harness.services.database.begin_transaction() as connection:
        connection.execute(tables.jobs.update(), {"due_at": get_utc_now() - timedelta(minutes=11)})
    assert get_stage_statuses(harness) == {("stopped", True), ("idle", False)}


def test_logs_contain_ids_but_no_names_values_or_secrets(
    harness, clamd, webhook, caplog, monkeypatch
):
    monkeypatch.setattr(logger, "propagate", True)
    caplog.set_level(logging.DEBUG, "mailroom")
    caplog.set_level(logging.INFO)
    webhook_settings = WebhookSettings(f"{webhook.url}?code=PRIVATE", "PRIVATE")
    harness.override_settings(
        scanning=ScannerSettings(clamd.address), webhook=webhook_settings, limits=Limits(attempts=1)
    )
    webhook.queued_responses += [b"PRIVATE\r\n\r\n", (422, {}, b"PRIVATE")]
    contents = (
        make_invoice_pdf(),
        make_invoice_pdf("QP-1002"),
        make_letter_pdf("PRIVATE"),
        FAKE_VIRUS,
        b"PRIVATE",
    )
    for number, content in enumerate(contents):
        harness.drop_file(f"incoming-files/PRIVATE {number}.pdf", content)
    harness.drop_file("reviewed-files/PRIVATE/PRIVATE.pdf", b"PRIVATE")
    harness.services.queues.send_message(STAGE_QUEUES["split"], "PRIVATE")
    harness.run_timers()
    harness.expire_delays()
    with inject_step_error("ROUTED", ValueError("PRIVATE")):
        harness.process_file("PRIVATE.pdf", make_invoice_pdf("QP-1003"))

    entries = [
        json.loads(log_record.message)
        for log_record in caplog.records
        if log_record.name == "mailroom"
    ]
    assert {"step", "waiting", "error", "poison"} <= {entry["event"] for entry in entries}
    assert {job.id for job in harness.list_jobs()} <= {entry.get("document") for entry in entries}
    for sensitive_text in ("PRIVATE", "QP-100", "Quillfeather", SUPPLIER.account, "300.00"):
        assert sensitive_text not in caplog.text
