"""Race condition tests on SQLite and MariaDB, using a second worker with its own connections."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from unittest.mock import Mock, patch

import pytest

from pipeline.database import history, jobs, tables
from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.use_cases import decisions
from pipeline.worker import sweep
from pipeline.worker.runner import STEP_BY_STATE, run_job
from shared.errors import ConflictError
from shared.settings import WebhookSettings
from shared.sql_connection import get_utc_now
from tests.harness import SUPPLIER, concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.resilience.fault_injection import (
    advance_to_state,
    exhaust_attempts,
    inject_step_error,
    interleave_action,
    run_before_next_call,
)
from tests.resilience.invariants import (
    assert_consistent,
    assert_one_body_per_key,
    list_all_jobs,
    select_all_rows,
)


@pytest.fixture
def worker_factory(harness_factory, exit_stack, tmp_path, database_url):
    return lambda: harness_factory(exit_stack, tmp_path / "data", database_url)


@pytest.fixture
def harness(worker_factory):
    return worker_factory()


@pytest.fixture
def second_worker(worker_factory):
    return worker_factory()


def run_concurrently(*actions):
    with ThreadPoolExecutor(len(actions)) as pool:
        return [future.result() for future in [pool.submit(action) for action in actions]]


def run_with_commit_barrier(new_worker, state, racing_jobs):
    """Run each of `racing_jobs` in its own worker.

    No worker commits the step from `state` until all have computed it.
    """
    barrier, step = threading.Barrier(len(racing_jobs), timeout=120), STEP_BY_STATE[state]

    def run_step_with_barrier(services, job):
        if services.worker_id not in started_workers:
            started_workers.add(services.worker_id)
            run_before_next_call(services.database, "begin_transaction", barrier.wait)
        return step(services, job)

    started_workers, workers = set(), [new_worker().services for _ in racing_jobs]
    with patch.dict(STEP_BY_STATE, {state: run_step_with_barrier}):
        run_concurrently(
            *map(
                partial,
                [run_job] * len(racing_jobs),
                workers,
                [job.id for job in racing_jobs],
                strict=False,
            )
        )
    assert len(started_workers) == len(racing_jobs)


def list_jobs_in_state(harness, state):
    return [job for job in list_all_jobs(harness.services.database) if job.state == state]


def approve_job(harness, job):
    return decisions.amend_document(
        harness.services, harness.get_job(job), Correction(), "a reviewer", approve=True
    )


def test_only_one_concurrent_claim_succeeds(harness, worker_factory):
    upload_id, barrier = harness.submit_file("a.pdf", make_invoice_pdf()), threading.Barrier(6)

    def claim_job(services):
        barrier.wait()
        with open_transaction(services) as transaction:
            return jobs.claim_job(transaction, upload_id, services.worker_id)

    claims = run_concurrently(*(partial(claim_job, worker_factory().services) for _ in range(6)))
    (winner,) = filter(None, claims)
    assert (harness.get_job(upload_id), winner.attempts) == (winner, 1)


@pytest.mark.parametrize("state", [state for state in STEP_BY_STATE if state != "PAGES_QUEUED"])
def test_worker_with_expired_lease_cannot_commit(harness, second_worker, webhook, state):
    for worker in (harness, second_worker):
        worker.override_settings(webhook=WebhookSettings(webhook.url))
    harness.submit_file("a.pdf", make_invoice_pdf())
    with interleave_action(
        state, harness.services.database, "begin_transaction", second_worker.expire_delays
    ):
        harness.drain_queues()

    (job,) = harness.list_jobs()
    assert job.state == "PUBLISHED"
    assert len(harness.get_state_history(job)) == len(set(harness.get_state_history(job)))
    assert list(assert_one_body_per_key(webhook.posts)) == [job.id]
    assert_consistent(harness.services)


def test_slow_worker_cannot_overwrite_later_decision(harness, second_worker):
    def route_and_correct():
        second_worker.expire_delays()
        decisions.set_document_type(
            second_worker.services, *second_worker.list_jobs(), "receipt", "a reviewer"
        )
        second_worker.drain_queues()

    harness.submit_file("a.pdf", make_invoice_pdf(total_error=90))
    with interleave_action("CLASSIFIED", harness.services.blobs, "put_blob", route_and_correct):
        harness.drain_queues()
    harness.run_timers()

    assert [job.type for job in harness.list_jobs()] == ["receipt"]
    assert_consistent(harness.services)


def test_concurrent_sweeps_create_one_upload(harness, second_worker):
    harness.drop_file("incoming-files/a.pdf", make_invoice_pdf())
    run_before_next_call(harness.services.database, "begin_transaction", second_worker.run_timers)
    sweep.scan_input_containers(harness.services)
    harness.drain_queues()

    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"]
    assert_consistent(harness.services)


def test_concurrent_submissions_create_one_upload(harness, second_worker):
    run_before_next_call(
        harness.services.blobs,
        "put_blob",
        lambda: second_worker.process_file("a.pdf", make_invoice_pdf()),
    )

    assert [job.state for job in harness.process_file("a.pdf", make_invoice_pdf())] == ["PUBLISHED"]
    assert harness.list_blobs("incoming-files") == []


@pytest.mark.parametrize(
    ("method_name", "expected_numbers"),
    [("download_blob", ["QP-22"]), ("delete_blob", ["QP-1", "QP-22"])],
)
def test_file_overwritten_during_ingestion_is_not_lost(harness, method_name, expected_numbers):
    harness.drop_file("incoming-files/scan.pdf", make_invoice_pdf("QP-1"))
    overwrite = partial(harness.drop_file, "incoming-files/scan.pdf", make_invoice_pdf("QP-22"))
    with interleave_action("UPLOADED", harness.services.blobs, method_name, overwrite):
        harness.run_timers()
    harness.run_timers()

    assert (
        sorted(harness.get_field_values(job)["invoice_number"] for job in harness.list_jobs())
        == expected_numbers
    )
    assert_consistent(harness.services)


def test_concurrent_identical_files_yield_one_duplicate(harness, second_worker):
    harness.submit_file("first.pdf", make_invoice_pdf())
    with interleave_action(
        "UPLOADED",
        harness.services.blobs,
        "put_blob",
        lambda: second_worker.process_file("second.pdf", make_invoice_pdf()),
    ):
        harness.drain_queues()

    assert [job.state for job in harness.list_jobs()] == ["DUPLICATE", "PUBLISHED"]
    assert_consistent(harness.services)


def test_concurrent_page_ranges_complete_upload_once(harness, worker_factory):
    upload_id = harness.submit_file("long.pdf", concatenate_pdfs(*[make_letter_pdf()] * 9))
    advance_to_state(harness, "PAGES_QUEUED")
    run_with_commit_barrier(
        worker_factory, "PAGES_QUEUED", list_jobs_in_state(harness, "PAGES_QUEUED")
    )

    assert harness.get_state_history(harness.get_job(upload_id))[-2:] == ["READING", "OCR_DONE"]


@pytest.mark.parametrize(
    ("other_pdf", "code"),
    [
        (concatenate_pdfs(make_invoice_pdf()), "duplicate-invoice"),
        (make_invoice_pdf("QP-2", replace(SUPPLIER, account="51288326"), price="7.00"), "bank"),
    ],
    ids=["the same invoice", "a new supplier with two accounts"],
)
def test_one_of_two_conflicting_invoices_needs_review(harness, worker_factory, other_pdf, code):
    harness.submit_file("one.pdf", make_invoice_pdf())
    harness.submit_file("other.pdf", other_pdf)
    advance_to_state(harness, "FIELDS_EXTRACTED")
    run_with_commit_barrier(worker_factory, "FIELDS_EXTRACTED", harness.list_jobs())
    harness.expire_delays()

    loser, winner = sorted(harness.list_jobs(), key=lambda job: job.state)
    assert (loser.state, winner.state) == ("NEEDS_REVIEW", "PUBLISHED")
    assert code in loser.reason


def test_first_invoice_of_supplier_committing_during_validation_holds_nothing(
    harness, worker_factory, monkeypatch
):
    harness.submit_file("one.pdf", make_invoice_pdf("QP-1"))
    harness.submit_file("other.pdf", make_invoice_pdf("QP-2", price="7.00"))
    advance_to_state(harness, "FIELDS_EXTRACTED")
    job, other_job = harness.list_jobs()
    other_services = worker_factory().services
    # Registered so that the original function is restored if the test fails.
    monkeypatch.setattr(history, "get_recent_totals", history.get_recent_totals)
    run_before_next_call(
        history, "get_recent_totals", lambda: run_job(other_services, other_job.id)
    )
    run_job(harness.services, job.id)
    harness.expire_delays()

    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"] * 2


def test_concurrently_approved_versions_form_one_chain(harness, worker_factory):
    (original_job,) = harness.process_file("first.pdf", make_invoice_pdf())
    for price in ("6.50", "6.75"):
        (version,) = harness.process_file(
            f"{price}.pdf", make_invoice_pdf(price=price), supersedes=original_job.id
        )
    for version in list_jobs_in_state(harness, "NEEDS_REVIEW"):
        approve_job(harness, version)
    run_with_commit_barrier(
        worker_factory, "FIELDS_EXTRACTED", list_jobs_in_state(harness, "FIELDS_EXTRACTED")
    )

    # The losing job's claim is released immediately.
    assert [job.claimed_by for job in harness.list_jobs()] == [None] * 3
    harness.expire_delays()
    predecessors = [job.supersedes for job in list_jobs_in_state(harness, "PUBLISHED")]
    assert len(predecessors) == len(set(predecessors)) >= 2


def test_only_one_concurrent_decision_succeeds(harness, worker_factory):
    (job,) = harness.process_file("wrong.pdf", make_invoice_pdf(total_error=90))
    barrier = threading.Barrier(3)
    actions = (
        lambda services: decisions.reject_document(services, job, "one"),
        lambda services: decisions.amend_document(
            services, job, Correction(), "another", approve=True
        ),
        lambda services: decisions.set_document_type(services, job, "receipt", "a third"),
    )

    def apply_decision(action, services):
        run_before_next_call(services.database, "begin_transaction", barrier.wait)
        with suppress(ConflictError):
            return action(services)

    outcomes = run_concurrently(
        *(partial(apply_decision, decision, worker_factory().services) for decision in actions)
    )
    (winner,) = filter(None, outcomes)
    assert harness.get_job(job).state == winner.state
    harness.expire_delays()
    assert_consistent(harness.services)


def test_decision_concurrent_with_retry_raises_conflict(harness, second_worker):
    with inject_step_error("ROUTED", RuntimeError()):
        harness.process_file("a.pdf", make_invoice_pdf())
        exhaust_attempts(harness)
    (failed_job,) = harness.list_jobs()
    run_before_next_call(
        harness.services.database,
        "begin_transaction",
        lambda: decisions.retry_job(second_worker.services, failed_job, "one"),
    )

    with pytest.raises(ConflictError):
        decisions.reject_document(harness.services, failed_job, "another")
    second_worker.drain_queues()
    assert harness.get_job(failed_job).state == "PUBLISHED"


def test_conflicting_correction_is_rolled_back(harness, second_worker):
    (job,) = harness.process_file("wrong.pdf", make_invoice_pdf(total_error=90))
    correction = Correction({"total_amount": Field("300.00", "300.00", 1, origin="person")})
    run_before_next_call(
        harness.services.database,
        "begin_transaction",
        lambda: decisions.reject_document(second_worker.services, job, "one"),
    )

    with pytest.raises(ConflictError):
        decisions.amend_document(harness.services, job, correction, "another")
    assert select_all_rows(harness.services.database, tables.corrections) == []


def test_early_delayed_message_does_not_orphan_job(harness):
    with inject_step_error("UPLOADED", RuntimeError()):
        (job,) = harness.process_file("a.pdf", make_invoice_pdf())
    with patch(
        "pipeline.database.jobs.get_utc_now", return_value=job.due_at - timedelta(seconds=1)
    ):
        run_job(harness.services, job.id)
    assert (harness.get_job(job), job.notified_at) == (job, None)

    with harness.services.database.begin_transaction() as connection:
        connection.execute(tables.jobs.update(), {"due_at": get_utc_now()})
    harness.run_timers()
    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"]


def test_backlog_is_reenqueued_only_when_queue_is_empty(harness):
    for number in range(3):
        harness.submit_file(f"{number}.txt", b"%d" % number)
    with harness.services.database.begin_transaction() as connection:
        connection.execute(
            tables.jobs.update(), {"notified_at": get_utc_now() - timedelta(hours=1)}
        )
    harness.services.queues.send_message = send_mock = Mock()

    sweep.enqueue_due_jobs(harness.services)
    assert send_mock.call_count == 0
    while harness.services.queues.receive_message(0):
        pass
    sweep.enqueue_due_jobs(harness.services)
    assert send_mock.call_count == 3
