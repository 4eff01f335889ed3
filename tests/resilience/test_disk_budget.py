"""MAILROOM_TEMP_MB, from the environment to the outcome of a job."""

from dataclasses import replace

import pytest

from pipeline.use_cases import decisions
from shared.errors import DiskBudgetExceededError, MisconfiguredError
from shared.settings import load_settings
from shared.storage.blob_cache import BlobCache
from tests.harness import concatenate_pdfs, make_invoice_pdf


def set_budget(harness, budget_bytes):
    harness.services.files = BlobCache(
        harness.services.blobs, harness.services.temp_directory, budget_bytes
    )


def test_there_is_no_budget_by_default():
    limits = load_settings({}).limits
    assert (limits.temp_megabytes, limits.file_megabytes) == (None, 600)


def test_the_budget_must_hold_the_largest_file_twice():
    with pytest.raises(MisconfiguredError, match=r"MAILROOM_TEMP_MB .* twice"):
        load_settings({"MAILROOM_TEMP_MB": "639", "MAILROOM_MAX_FILE_MB": "320"})


def test_the_budget_lowers_the_default_file_limit(harness):
    harness.services = replace(harness.services, settings=load_settings({"MAILROOM_TEMP_MB": "2"}))
    (job,) = harness.process_file("large.pdf", bytes(2**20 + 1))

    assert (job.state, job.reason) == ("NEEDS_REVIEW", "too-large")
    with (
        pytest.raises(DiskBudgetExceededError, match="MAILROOM_TEMP_MB is 2"),
        harness.services.files.reserve_directory(2 * 2**20 + 1),
    ):
        pass


def test_a_job_that_cannot_fit_fails_at_once_and_succeeds_with_twice_the_file_size(harness):
    content = concatenate_pdfs(make_invoice_pdf("QP-1"), make_invoice_pdf("QP-2"))
    set_budget(harness, 2 * len(content) - 1)
    jobs = harness.process_file("two.pdf", content)
    assert [job.state for job in jobs] == ["FAILED"] * 2
    assert "MAILROOM_TEMP_MB" in jobs[0].error

    set_budget(harness, 2 * len(content))
    for job in jobs:
        decisions.retry_job(harness.services, job, "an operator")
    harness.drain_queues()
    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"] * 2
