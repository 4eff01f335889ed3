"""Backward compatibility: data directories from earlier versions load intact and their jobs
resume.
"""

import json
import shutil
from contextlib import closing

import pytest

from pipeline.database import migrate, uploads
from pipeline.domain.corrections import Correction
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.use_cases import decisions
from tests.database.stored_data import FIXTURES_DIRECTORY, make_permit_pdf
from tests.harness import PipelineHarness, make_invoice_pdf
from tests.resilience.invariants import (
    assert_blobs_match_sql,
    assert_consistent,
    assert_rows_consistent,
)


@pytest.fixture(params=sorted(FIXTURES_DIRECTORY.glob("*.zip")), ids=lambda path: path.stem)
def harness(request, tmp_path, sandbox):
    shutil.unpack_archive(request.param, tmp_path)
    fixture_harness = PipelineHarness(tmp_path / "data", sandbox)
    with closing(fixture_harness.services.database):
        yield fixture_harness


def test_current_schema_has_fixture():
    assert (FIXTURES_DIRECTORY / f"schema-{migrate.list_revisions()[-1]}.zip").is_file()


def test_preserves_records_history_pages_and_blobs(harness, tmp_path):
    expected_records = json.loads((tmp_path / "records.json").read_text())
    actual_records = [
        {**harness.get_record(job), "history": harness.get_state_history(job)}
        for job in harness.list_jobs()
    ]

    # Later versions may add keys.
    assert [
        {key: actual[key] for key in expected}
        for actual, expected in zip(actual_records, expected_records, strict=True)
    ] == expected_records
    assert {record["state"] for record in expected_records} >= {
        *("PUBLISHED", "NEEDS_REVIEW", "UNCLASSIFIED", "BLANK", "DUPLICATE", "QUARANTINED"),
        *("REJECTED", "FAILED", "APPROVED", "UPLOADED"),
    }
    with harness.services.database.open_connection() as connection:
        for job in harness.list_jobs():
            assert [page.number for page in uploads.load_job_pages(connection, job)] == list(
                job.pages
            )
    assert_rows_consistent(harness.services.database)
    assert_blobs_match_sql(harness.services)


def test_resumes_jobs_with_stored_corrections_examples_and_fingerprints(harness):
    jobs = {(job.source, job.first_page): job for job in harness.list_jobs()}
    decisions.retry_job(harness.services, jobs["failed.pdf", 1], "an operator")
    decisions.amend_document(
        harness.services, jobs["wrong.pdf", 2], Correction(), "a reviewer", approve=True
    )
    # Copied files have new ETags, so the examples are re-read first and splitting needs a second
    # sweep.
    harness.expire_delays()
    harness.expire_delays()

    states = {(job.source, job.first_page): job.state for job in harness.list_jobs()}
    resumed_keys = [("failed.pdf", 1), ("wrong.pdf", 2), ("unpublished.pdf", 1), ("unread.pdf", 1)]
    assert [states[job_key] for job_key in resumed_keys] == ["PUBLISHED"] * 4
    assert harness.get_field_values(jobs["wrong.pdf", 2])["total_amount"] == "300.00"
    assert "permit" in get_catalog_snapshot(harness.services).catalog.types
    assert [
        job.type for job in harness.process_file("new.pdf", make_permit_pdf("Ines Okafor"))
    ] == ["permit"]
    assert (
        harness.process_file("again.pdf", make_invoice_pdf("QP-1"))[0].reason == "duplicate-invoice"
    )
    assert_consistent(harness.services)
