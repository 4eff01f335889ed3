"""Corrected versions and resubmitted files: no double publication and no unrecoverable state."""

import json

import pytest

from pipeline.domain.corrections import Correction
from pipeline.use_cases import decisions
from shared.errors import RefusedError
from shared.settings import Limits, WebhookSettings
from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf


@pytest.fixture
def published_job(harness, webhook):
    harness.override_settings(webhook=WebhookSettings(webhook.url))
    return harness.process_file("first.pdf", make_invoice_pdf())[0]


def submit_corrected_version(harness, predecessor, price):
    return harness.process_file(
        f"{price}.pdf", make_invoice_pdf(price=price), supersedes=predecessor.id
    )[0]


def approve_job(harness, job):
    decisions.amend_document(
        harness.services, harness.get_job(job), Correction(), "ann", approve=True
    )
    harness.drain_queues()
    return harness.get_job(job)


def get_last_delivered_ids(webhook):
    record = json.loads(webhook.posts[-1].body)
    return record["id"], record["supersedes"]


@pytest.mark.parametrize("second_version_outcome", ["waiting", "rejected", "refused"])
def test_new_version_supersedes_delivered_version(
    harness, webhook, published_job, second_version_outcome
):
    second_version = submit_corrected_version(harness, published_job, "6.00")
    if second_version_outcome == "rejected":
        decisions.reject_document(harness.services, second_version, "ann")
    if second_version_outcome == "refused":
        webhook.queued_responses.append(422)
        approve_job(harness, second_version)
    third_version = approve_job(harness, submit_corrected_version(harness, second_version, "5.75"))

    assert get_last_delivered_ids(webhook) == (third_version.id, published_job.id)
    assert [
        (job.state, job.superseded_by)
        for job in map(harness.get_job, (published_job, second_version, third_version))
    ] == [
        ("PUBLISHED", third_version.id),
        ("REJECTED", third_version.id),
        ("PUBLISHED", None),
    ]


def test_version_of_pending_version_supersedes_concurrently_published_one(
    harness, webhook, published_job
):
    late_version = submit_corrected_version(
        harness, submit_corrected_version(harness, published_job, "6.00"), "5.75"
    )
    competing_version = approve_job(
        harness, submit_corrected_version(harness, published_job, "5.50")
    )
    late_version = approve_job(harness, late_version)

    assert get_last_delivered_ids(webhook) == (late_version.id, competing_version.id)
    assert (
        harness.get_job(published_job).superseded_by,
        harness.get_job(competing_version).superseded_by,
    ) == (competing_version.id, late_version.id)


def test_refused_version_does_not_supersede_predecessor(harness, webhook, published_job):
    webhook.queued_responses.append(422)
    refused_version = approve_job(harness, submit_corrected_version(harness, published_job, "6.00"))
    assert (refused_version.state, harness.get_job(published_job).superseded_by) == (
        "NEEDS_REVIEW",
        None,
    )

    competing_version = approve_job(
        harness, submit_corrected_version(harness, published_job, "5.50")
    )
    approve_job(harness, refused_version)
    assert get_last_delivered_ids(webhook) == (refused_version.id, competing_version.id)


def test_duplicate_cannot_be_superseded(harness, published_job):
    (duplicate_job,) = harness.process_file("copy.pdf", make_invoice_pdf())
    with (
        harness.services.database.open_connection() as connection,
        pytest.raises(RefusedError, match="as first"),
    ):
        decisions.find_predecessor(connection, duplicate_job.id)


def test_resubmitted_rejected_file_reports_rejection_and_allows_retry(harness):
    content = concatenate_pdfs(make_invoice_pdf(), make_letter_pdf())
    harness.override_settings(limits=Limits(pages=1))
    (held_job,) = harness.process_file("long.pdf", content)
    rejected_job = decisions.reject_document(harness.services, held_job, "ann")
    harness.override_settings(limits=Limits())

    (resubmitted_job,) = harness.process_file("again.pdf", content)
    assert resubmitted_job.state == "DUPLICATE"
    assert f"({held_job.id}) was rejected" in resubmitted_job.findings[0].message
    decisions.retry_job(harness.services, rejected_job, "ann")
    harness.drain_queues()
    assert [job.state for job in harness.list_jobs()] == ["DUPLICATE", "PUBLISHED", "UNCLASSIFIED"]


def test_duplicate_restores_deleted_original(harness, published_job):
    (original_location,) = harness.list_blobs("original-files")
    (harness.root / original_location).unlink()
    (duplicate_job,) = harness.process_file("copy.pdf", make_invoice_pdf())

    assert (duplicate_job.state, duplicate_job.location) == ("DUPLICATE", original_location)
    assert (harness.root / original_location).read_bytes() == make_invoice_pdf()
