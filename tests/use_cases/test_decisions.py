"""Reviewer decisions and their effects on the pipeline."""

import json
from datetime import date

import pytest
from sqlalchemy import text

from pipeline.database import results
from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.use_cases import decisions, reprocessing
from shared.errors import ConflictError, RefusedError
from tests.harness import SUPPLIER, concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.specimens.drawing import PdfPageBuilder


def make_correction(**values):
    return Correction(
        {name: Field(value, value, 1.0, origin="person") for name, value in values.items()}
    )


def read_published_records(harness):
    return [
        json.loads((harness.root / location).read_bytes())
        for location in harness.list_blobs("published-documents")
    ]


@pytest.fixture
def held_job(harness):
    return harness.process_file("wrong.pdf", make_invoice_pdf(total_error=90))[0]


def test_correction_is_revalidated_and_needs_approval(harness, held_job):
    decisions.amend_document(
        harness.services, held_job, make_correction(total_amount="300.00"), "ann"
    )
    harness.drain_queues()

    assert [finding.code for finding in harness.get_job(held_job).findings] == ["needs-approval"]
    assert harness.get_field_values(held_job)["total_amount"] == "300.00"
    with harness.services.database.open_connection() as connection:
        assert (
            results.get_result(connection, held_job.id).machine.get_value("total_amount")
            == "390.00"
        )
        assert connection.execute(text("SELECT actor FROM corrections WHERE at > '2'")).all() == [
            ("ann",)
        ]


def test_approval_with_correction_publishes_corrected_value(harness, held_job):
    decisions.amend_document(
        harness.services, held_job, make_correction(total_amount="300.00"), "ann", approve=True
    )
    harness.drain_queues()

    (record,) = read_published_records(harness)
    total = record["fields"]["total_amount"]
    assert (total["value"], total["origin"], record["approved_by"]) == ("300.00", "person", "ann")
    assert record["findings"] == []


def test_approval_downgrades_existing_findings_to_notes(harness, held_job):
    decisions.amend_document(harness.services, held_job, Correction(), "ann", approve=True)
    harness.drain_queues()

    (finding,) = read_published_records(harness)[0]["findings"]
    assert finding["kind"] == "note"
    assert finding["message"].endswith("Accepted by ann.")


def test_approval_excludes_findings_introduced_by_correction(harness, held_job):
    decisions.amend_document(
        harness.services, held_job, make_correction(total_amount="3000.00"), "ann", approve=True
    )
    harness.drain_queues()

    assert harness.get_job(held_job).state == "NEEDS_REVIEW"
    assert read_published_records(harness) == []


def test_decision_on_stale_version_raises_conflict(harness, held_job):
    decisions.reject_document(harness.services, held_job, "ann", "Not ours.")

    with pytest.raises(ConflictError):
        decisions.amend_document(
            harness.services, held_job, make_correction(total_amount="300.00"), "ben", approve=True
        )
    assert harness.get_job(held_job).state == "REJECTED"
    with harness.services.database.open_connection() as connection:
        assert results.get_corrections(connection, held_job.id, "invoice") == []


def test_rejection_deletes_routed_blob_and_can_be_overridden(harness, held_job):
    rejected_job = decisions.reject_document(harness.services, held_job, "ann")
    assert harness.list_blobs("invoices") == []
    assert (harness.root / rejected_job.location).read_bytes() == make_invoice_pdf(total_error=90)

    decisions.amend_document(harness.services, rejected_job, Correction(), "ben", approve=True)
    harness.drain_queues()
    assert harness.get_job(held_job).state == "PUBLISHED"
    assert harness.list_blobs("invoices") == [harness.get_job(held_job).location]


def test_fraud_rejection_can_be_overridden(harness):
    sheet = PdfPageBuilder(595, 842)
    sheet.draw_bold_text(56, 76, SUPPLIER.name, 16)
    sheet.draw_bold_text(539, 76, "INVOICE", 20, align_right=True)
    sheet.draw_text(56, 96, SUPPLIER.address, 10)
    sheet.draw_text(56, 180, f"Bill to\n{SUPPLIER.name}\n{SUPPLIER.address}", 10)
    dates = "Invoice date: 16 March 2026\nDue date: 14 February 2026"
    sheet.draw_text(350, 180, f"Invoice number: QP-9\n{dates}", 10)
    sheet.draw_text(350, 400, "Subtotal £100.00\nVAT 20% £20.00\nTotal £120.00", 10)
    (job,) = harness.process_file("odd.pdf", sheet.to_pdf())
    assert (job.state, job.issue_date) == ("REJECTED", date(2026, 3, 16))

    decisions.amend_document(harness.services, job, Correction(), "ann", approve=True)
    harness.drain_queues()
    assert harness.get_job(job).state == "PUBLISHED"


def test_type_change_moves_part_and_deletes_old_values(harness, held_job):
    decisions.set_document_type(harness.services, held_job, "index-card", "ann")
    harness.drain_queues()

    assert harness.list_blobs("invoices") == []
    assert harness.list_blobs("index-cards") == [harness.get_job(held_job).location]
    assert harness.get_field_values(held_job) == {}
    assert harness.get_job(held_job).amount is None


def test_merge_and_split_assign_each_page_to_one_document(harness):
    first_job, second_job = harness.process_file(
        "post.pdf", concatenate_pdfs(make_invoice_pdf(total_error=90), make_letter_pdf())
    )
    assert reprocessing.get_adjacent_documents(harness.services, first_job) == (None, second_job)

    reprocessing.merge_documents(harness.services, second_job, first_job, "ann")
    harness.drain_queues()
    (merged_job,) = harness.list_jobs()
    assert (list(merged_job.pages), merged_job.type, merged_job.state) == (
        [1, 2],
        "invoice",
        "NEEDS_REVIEW",
    )
    assert (harness.list_blobs("invoices"), harness.list_blobs("unclassified-files")) == (
        [merged_job.location],
        [],
    )

    reprocessing.split_document(harness.services, merged_job, 2, "ann")
    harness.drain_queues()
    assert [(list(job.pages), job.type) for job in harness.list_jobs()] == [
        ([1], "invoice"),
        ([2], None),
    ]
    assert len(harness.list_blobs("invoices")) == len(harness.list_blobs("unclassified-files")) == 1


def test_corrected_file_needs_approval_and_references_predecessor(harness):
    (first_job,) = harness.process_file("first.pdf", make_invoice_pdf())
    (second_job,) = harness.process_file(
        "second.pdf", make_invoice_pdf(price="6.00"), supersedes=first_job.id
    )
    assert [finding.code for finding in second_job.findings] == ["needs-approval"]

    decisions.amend_document(harness.services, second_job, Correction(), "ann", approve=True)
    harness.drain_queues()
    assert {record["id"]: record["supersedes"] for record in read_published_records(harness)} == {
        first_job.id: None,
        second_job.id: first_job.id,
    }
    assert harness.get_job(first_job).superseded_by == second_job.id


def test_second_corrected_version_supersedes_first(harness):
    (first_job,) = harness.process_file("first.pdf", make_invoice_pdf())
    for price in ("6.00", "5.75"):
        (latest_job,) = harness.process_file(
            f"{price}.pdf", make_invoice_pdf(price=price), supersedes=first_job.id
        )
        decisions.amend_document(harness.services, latest_job, Correction(), "ann", approve=True)
        harness.drain_queues()

    assert harness.get_job(latest_job).state == "PUBLISHED"
    assert (
        harness.get_job(latest_job).supersedes
        == harness.get_job(first_job).superseded_by
        != latest_job.id
    )


def test_superseded_predecessor_cannot_be_published(harness, held_job):
    (corrected_job,) = harness.process_file("right.pdf", make_invoice_pdf(), supersedes=held_job.id)
    decisions.amend_document(harness.services, corrected_job, Correction(), "ann", approve=True)
    harness.drain_queues()

    assert (harness.get_job(held_job).state, harness.get_job(corrected_job).state) == (
        "REJECTED",
        "PUBLISHED",
    )
    with pytest.raises(RefusedError, match="corrected version"):
        decisions.amend_document(
            harness.services, harness.get_job(held_job), Correction(), "ben", approve=True
        )


def make_unlabelled_invoice(number):
    sheet = PdfPageBuilder(595, 842)
    sheet.draw_bold_text(56, 76, SUPPLIER.name, 16)
    sheet.draw_bold_text(539, 76, "INVOICE", 20, align_right=True)
    sheet.draw_text(56, 96, SUPPLIER.address, 10)
    sheet.draw_text(56, 180, "Bill to\nHarbour Lane Archive Ltd\n12 Harbour Lane", 10)
    sheet.draw_text(350, 240, f"Invoice date: 16 March 2026\nQuire mark: {number}", 10)
    sheet.draw_text(350, 400, "Subtotal £100.00\nVAT 20% £20.00\nTotal £120.00", 10)
    return sheet.to_pdf()


def test_correction_creates_hint_for_next_supplier_invoice(harness):
    (first_job,) = harness.process_file("first.pdf", make_unlabelled_invoice("K-5521"))
    assert first_job.state == "NEEDS_REVIEW"
    decisions.amend_document(
        harness.services, first_job, make_correction(invoice_number="K-5521"), "ann", approve=True
    )
    harness.drain_queues()

    (second_job,) = harness.process_file("second.pdf", make_unlabelled_invoice("K-5598"))
    assert (second_job.state, harness.get_field_values(second_job)["invoice_number"]) == (
        "PUBLISHED",
        "K-5598",
    )
