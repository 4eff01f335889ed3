"""End-to-end processing of a file from `incoming-files` to publication."""

import hashlib
import io
import json

import pytest
from pypdf import PdfReader, PdfWriter
from sqlalchemy import text

from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.specimens.drawing import PdfPageBuilder


def test_valid_invoice_is_published_through_required_states(harness):
    (job,) = harness.process_file("march/scan 7.pdf", make_invoice_pdf())

    assert (job.state, job.type) == ("PUBLISHED", "invoice")
    required_states = ["UPLOADED", "FILE_PREPROCESSED", "OCR_DONE", "FIELDS_EXTRACTED", "VALIDATED"]
    required_states += ["SCORED", "PUBLISHED"]
    assert [
        state for state in harness.get_state_history(job) if state in required_states
    ] == required_states
    assert job.location == f"invoices/march/scan 7/p0001-0001-{job.id[:16]}.pdf"
    published_record = json.loads(
        (harness.root / f"published-documents/invoice/{job.id}.json").read_bytes()
    )
    assert published_record["fields"]["total_amount"]["value"] == "300.00"
    assert (published_record["key"], published_record["state"]) == (job.id, "PUBLISHED")


def test_preserves_original_and_deletes_intermediate_blobs(harness):
    content = concatenate_pdfs(make_invoice_pdf("QP-1001"), make_invoice_pdf("QP-1002"))
    harness.drop_file("incoming-files/two.pdf", content)
    harness.run_timers()

    (original_location,) = harness.list_blobs("original-files")
    assert (harness.root / original_location).read_bytes() == content
    assert harness.list_blobs("incoming-files") == harness.list_blobs("unprocessed-files") == []


def test_documents_view_has_location_pages_source_and_split_time(harness):
    harness.process_file(
        "post.pdf",
        concatenate_pdfs(
            make_invoice_pdf("QP-1001"), make_letter_pdf(), make_invoice_pdf("QP-1002")
        ),
    )

    with harness.services.database.open_connection() as connection:
        rows = connection.execute(text("SELECT * FROM documents ORDER BY first_page")).all()
    assert [(row.source, row.first_page, row.page_count, row.type) for row in rows] == [
        ("post.pdf", 1, 1, "invoice"),
        ("post.pdf", 2, 1, None),
        ("post.pdf", 3, 1, "invoice"),
    ]
    assert all(row.split_at for row in rows)
    assert "QP-1002" in PdfReader(harness.root / rows[2].location).pages[0].extract_text()
    assert (
        hashlib.sha256((harness.root / rows[2].location).read_bytes()).hexdigest() == rows[2].sha256
    )


def test_unclassified_page_has_reason_in_blob_metadata(harness):
    (job,) = harness.process_file("letters/é.pdf", make_letter_pdf())

    assert (job.state, job.type) == ("UNCLASSIFIED", None)
    assert job.location.startswith("unclassified-files/letters/é/p0001-0001-")
    metadata = json.loads((harness.root / f".metadata/{job.location}.json").read_bytes())
    assert metadata["reason"] == job.reason == "unknown-type"
    assert (metadata["source"], metadata["pages"]) == ("letters/é.pdf", "1")
    assert {"best_guess", "confidence"} <= metadata.keys()


def test_total_mismatch_needs_review(harness):
    (job,) = harness.process_file("wrong.pdf", make_invoice_pdf(total_error=90))

    assert job.state == "NEEDS_REVIEW"
    assert [finding.kind for finding in job.findings if finding.is_blocking] == ["business"]
    assert harness.list_blobs("published-documents") == []


def test_long_file_is_read_in_ranges_covering_each_page_once(harness):
    document_jobs = harness.process_file(
        "long.pdf",
        concatenate_pdfs(*(make_invoice_pdf(f"QP-{2000 + index}") for index in range(11))),
    )

    assert [list(job.pages) for job in document_jobs] == [[number] for number in range(1, 12)]
    assert [harness.get_field_values(job)["invoice_number"] for job in document_jobs][
        -1
    ] == "QP-2010"
    assert {job.state for job in document_jobs} == {"PUBLISHED"}
    assert harness.get_state_history(document_jobs[0]).count("OCR_DONE") == 1


def test_blank_page_is_recorded_and_retained_in_original(harness):
    _, blank_job = harness.process_file(
        "post.pdf", concatenate_pdfs(make_letter_pdf(), PdfPageBuilder(595, 842).to_pdf())
    )

    assert (blank_job.state, list(blank_job.pages)) == ("BLANK", [2])
    assert len(PdfReader(harness.root / blank_job.location).pages) == 2


def test_identical_content_with_different_name_is_duplicate(harness):
    harness.process_file("first.pdf", make_invoice_pdf())
    (duplicate_job,) = harness.process_file("second.pdf", make_invoice_pdf())

    assert (duplicate_job.state, list(duplicate_job.pages)) == ("DUPLICATE", [])
    assert "first.pdf" in duplicate_job.findings[0].message
    assert (harness.root / duplicate_job.location).read_bytes() == make_invoice_pdf()
    assert len(harness.list_blobs("published-documents")) == 1


def test_second_empty_file_needs_review(harness):
    harness.process_file("monday.pdf", b"")
    (job,) = harness.process_file("tuesday.pdf", b"")

    assert (job.state, job.findings[0].code) == ("NEEDS_REVIEW", "empty")


def test_reused_file_name_creates_new_upload(harness):
    for number in ("QP-1001", "QP-1002"):
        harness.drop_file("incoming-files/scan.pdf", make_invoice_pdf(number))
        harness.run_timers()

    assert sorted(
        harness.get_field_values(job)["invoice_number"] for job in harness.list_jobs()
    ) == ["QP-1001", "QP-1002"]
    assert len(harness.list_blobs("original-files")) == len(harness.list_blobs("invoices")) == 2


def encrypt_pdf(content):
    writer, buffer = PdfWriter(clone_from=io.BytesIO(content)), io.BytesIO()
    writer.encrypt("secret", algorithm="AES-128")
    writer.write(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "code"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(b"Just a note.\n", "unsupported", id="unsupported"),
        pytest.param(make_invoice_pdf()[:700], "truncated", id="truncated"),
        pytest.param(encrypt_pdf(make_invoice_pdf()), "locked", id="locked"),
    ],
)
def test_unusable_file_needs_review_and_is_retained(harness, content, code):
    (job,) = harness.process_file("file.pdf", content)

    assert (job.state, job.type, list(job.pages)) == ("NEEDS_REVIEW", None, [])
    assert [(finding.code, finding.kind) for finding in job.findings] == [(code, "file")]
    for location in (job.location, *harness.list_blobs("original-files")):
        assert (harness.root / location).read_bytes() == content
    assert len(harness.list_blobs("original-files")) == 1
