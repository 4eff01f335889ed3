"""Validation against earlier documents: duplicates, changed bank accounts and approval rules."""

from dataclasses import replace
from decimal import Decimal

from pipeline.domain.corrections import Correction
from pipeline.use_cases import decisions
from shared.settings import Policy
from tests.harness import SUPPLIER, concatenate_pdfs, make_invoice_pdf
from tests.specimens.drawing import make_scanned_pdf, simulate_scan


def get_blocking_codes(job):
    return [finding.code for finding in job.findings if finding.is_blocking]


def test_rescan_with_same_supplier_and_number_needs_review(harness):
    (first_job,) = harness.process_file("mail.pdf", make_invoice_pdf())
    (rescan_job,) = harness.process_file(
        "paper.pdf", make_scanned_pdf([simulate_scan(make_invoice_pdf())])
    )

    assert (first_job.state, rescan_job.state) == ("PUBLISHED", "NEEDS_REVIEW")
    assert get_blocking_codes(rescan_job) == ["duplicate-invoice"]
    assert "mail.pdf, page 1" in rescan_job.findings[0].message


def test_same_number_from_different_supplier_is_published(harness):
    other_supplier = replace(
        SUPPLIER, name="Oakhollow Couriers Ltd", vat_stem="9990782", account="73019428"
    )
    harness.process_file("one.pdf", make_invoice_pdf())

    assert (
        harness.process_file("other.pdf", make_invoice_pdf(supplier=other_supplier))[0].state
        == "PUBLISHED"
    )


def test_copy_of_rejected_invoice_is_not_duplicate(harness):
    (invalid_job,) = harness.process_file("wrong.pdf", make_invoice_pdf(total_error=90))
    decisions.reject_document(harness.services, invalid_job, "ann")

    assert harness.process_file("right.pdf", make_invoice_pdf())[0].state == "PUBLISHED"


def test_earlier_duplicate_is_blocked_after_later_one_is_published(harness):
    (first_job,) = harness.process_file("first.pdf", make_invoice_pdf(total_error=90))
    (second_job,) = harness.process_file("second.pdf", make_invoice_pdf())
    for job in (second_job, first_job):
        decisions.amend_document(harness.services, job, Correction(), "ann", approve=True)
        harness.drain_queues()

    assert harness.get_job(second_job).state == "PUBLISHED"
    assert harness.get_job(first_job).state == "NEEDS_REVIEW"
    assert "duplicate-invoice" in get_blocking_codes(harness.get_job(first_job))


def test_changed_bank_account_needs_review_until_approved(harness):
    changed_supplier = replace(SUPPLIER, account="11223344")
    harness.process_file("january.pdf", make_invoice_pdf("QP-1001"))
    (changed_account_job,) = harness.process_file(
        "february.pdf", make_invoice_pdf("QP-1002", changed_supplier)
    )
    (repeated_account_job,) = harness.process_file(
        "march.pdf", make_invoice_pdf("QP-1003", changed_supplier)
    )
    assert changed_account_job.state == repeated_account_job.state == "NEEDS_REVIEW"
    assert [finding.field for finding in changed_account_job.findings if finding.is_blocking] == [
        "iban"
    ]

    decisions.amend_document(
        harness.services, changed_account_job, Correction(), "ann", approve=True
    )
    harness.drain_queues()
    later_jobs = harness.process_file(
        "april.pdf",
        concatenate_pdfs(
            make_invoice_pdf("QP-1004", changed_supplier), make_invoice_pdf("QP-1005")
        ),
    )
    assert [job.state for job in later_jobs] == ["PUBLISHED", "PUBLISHED"]


def test_stores_scores_and_applies_approval_threshold(harness):
    harness.override_settings(policy=Policy(approve_above=Decimal(250)))
    (job,) = harness.process_file("large.pdf", make_invoice_pdf())

    assert (job.state, get_blocking_codes(job)) == ("NEEDS_REVIEW", ["approval-amount"])
    assert job.grade == harness.get_record(job)["scores"]["risk"]["grade"] == "E"
    assert (job.amount, job.currency, str(job.issue_date)) == (300, "GBP", "2026-03-16")
