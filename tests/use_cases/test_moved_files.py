"""Review decisions made by moving files between containers."""

import pytest

from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.resilience.invariants import assert_consistent


@pytest.fixture
def unclassified_job(harness):
    return harness.process_file(
        "box 7.pdf", concatenate_pdfs(make_letter_pdf("One"), make_letter_pdf("Two"))
    )[1]


def move_part_and_sweep(harness, job, location, keep_source=False):
    harness.drop_file(location, (harness.root / job.location).read_bytes())
    if not keep_source:
        (harness.root / job.location).unlink()
    harness.run_timers()
    return harness.get_job(job)


@pytest.mark.parametrize("keep_source", [False, True], ids=["moved", "copied"])
@pytest.mark.parametrize("directory", ["index-card", "Index Card", "index-cards", "index-card/may"])
def test_renamed_file_in_type_directory_is_classified_and_extracted(
    harness, unclassified_job, directory, keep_source
):
    job = move_part_and_sweep(
        harness, unclassified_job, f"reviewed-files/{directory}/whatever.pdf", keep_source
    )

    assert job.type == "index-card"
    assert "FIELDS_EXTRACTED" in harness.get_state_history(job)
    assert harness.list_blobs("index-cards") == [job.location]
    assert harness.list_blobs("reviewed-files") == []
    assert harness.list_blobs("unclassified-files") == [harness.list_jobs()[0].location]


def test_move_to_rejected_directory_rejects_document(harness, unclassified_job):
    job = move_part_and_sweep(harness, unclassified_job, "reviewed-files/Rejected/a.pdf")

    assert job.state == "REJECTED"
    assert (harness.root / job.location).exists()
    assert harness.list_blobs("reviewed-files") == []


def test_unreadable_file_can_be_rejected_but_not_classified(harness):
    (job,) = harness.process_file("notes.txt", b"Not a document.")

    assert (
        move_part_and_sweep(
            harness, job, "reviewed-files/invoice/notes.txt", keep_source=True
        ).state
        == "NEEDS_REVIEW"
    )
    assert "could not be read" in harness.list_notices()[0]["message"]
    assert (
        move_part_and_sweep(harness, job, "reviewed-files/rejected/notes.txt").state == "REJECTED"
    )


@pytest.mark.parametrize("name", ["invioce/a.pdf", "a.pdf"])
def test_unknown_directory_has_notice_until_file_is_removed(harness, unclassified_job, name):
    assert (
        move_part_and_sweep(
            harness, unclassified_job, f"reviewed-files/{name}", keep_source=True
        ).state
        == "UNCLASSIFIED"
    )
    harness.run_timers()
    (notice,) = harness.list_notices()
    assert (notice["subject"], notice["code"]) == (f"reviewed-files/{name}", "unknown-folder")

    (harness.root / "reviewed-files" / name).unlink()
    harness.run_timers()
    assert harness.list_notices() == []


@pytest.mark.parametrize("location", ["reviewed-files/invoice/new.pdf", "invoices/new.pdf"])
def test_unknown_file_is_reported_and_not_modified(harness, location):
    harness.drop_file(location, make_invoice_pdf())
    harness.drop_file("invoices/Thumbs.db", b"clutter")
    harness.run_timers()

    (notice,) = harness.list_notices()
    assert notice["subject"] == location
    assert "incoming-files" in notice["message"]
    assert (harness.root / location).read_bytes() == make_invoice_pdf()
    assert harness.list_jobs() == []


def test_file_moved_to_type_container_is_classified(harness, unclassified_job):
    job = move_part_and_sweep(
        harness,
        unclassified_job,
        unclassified_job.location.replace("unclassified-files", "master-cards"),
    )

    assert job.type == "master-card"
    assert harness.list_blobs("master-cards") == [job.location]
    assert harness.list_notices() == []


@pytest.mark.parametrize(
    ("target_location", "expected_type", "expected_state"),
    [
        ("receipts/a.pdf", "receipt", "PUBLISHED"),
        ("reviewed-files/invoice/a.pdf", "invoice", "NEEDS_REVIEW"),
        ("reviewed-files/rejected/a.pdf", "invoice", "REJECTED"),
    ],
)
def test_moved_published_part_starts_a_new_version(
    harness, target_location, expected_type, expected_state
):
    (job,) = harness.process_file("a.pdf", make_invoice_pdf())
    move_part_and_sweep(harness, job, target_location)

    (version,) = (other_job for other_job in harness.list_jobs() if other_job.supersedes == job.id)
    assert (version.type, version.state) == (expected_type, expected_state)
    assert harness.list_notices() == harness.list_blobs("reviewed-files") == []
    assert_consistent(harness.services)


def test_rejecting_the_part_of_a_pending_revision_retracts_the_document(harness):
    (job,) = harness.process_file("a.pdf", make_invoice_pdf())
    move_part_and_sweep(harness, job, "reviewed-files/invoice/a.pdf")
    move_part_and_sweep(harness, harness.list_jobs()[1], "reviewed-files/rejected/a.pdf")

    assert harness.get_job(harness.get_job(job).superseded_by).is_retraction
    assert harness.list_blobs("invoices") == harness.list_blobs("reviewed-files") == []
    assert_consistent(harness.services)


def test_renamed_identical_pages_are_classified_sequentially(harness):
    page_jobs = harness.process_file(
        "twice.pdf", concatenate_pdfs(make_letter_pdf(), make_letter_pdf())
    )
    content = (harness.root / page_jobs[0].location).read_bytes()
    for name in ("a.pdf", "b.pdf"):
        harness.drop_file(f"reviewed-files/index-card/{name}", content)
        harness.run_timers()

    assert [job.type for job in harness.list_jobs()] == ["index-card", "index-card"]


def test_blob_name_disambiguates_identical_pages(harness):
    first_job, second_job = harness.process_file(
        "twins.pdf", concatenate_pdfs(make_letter_pdf(), make_letter_pdf())
    )
    move_part_and_sweep(
        harness, second_job, f"reviewed-files/rejected/{second_job.location.rpartition('/')[2]}"
    )

    assert (harness.get_job(first_job).state, harness.get_job(second_job).state) == (
        "UNCLASSIFIED",
        "REJECTED",
    )


def test_modified_part_is_reported_as_edited(harness):
    (job,) = harness.process_file("letter.pdf", make_letter_pdf())
    name = job.location.rpartition("/")[2]
    harness.drop_file(f"reviewed-files/invoice/{name}", make_letter_pdf() + b"% saved again")
    harness.run_timers()

    (notice,) = harness.list_notices()
    assert f"({job.id}), but has been edited" in notice["message"]
    assert harness.get_job(job).state == "UNCLASSIFIED"


def test_notice_for_renamed_published_part_names_expected_location(harness):
    (job,) = harness.process_file("invoice.pdf", make_invoice_pdf())
    harness.drop_file("invoices/renamed.pdf", (harness.root / job.location).read_bytes())
    (harness.root / job.location).unlink()
    harness.run_timers()

    (notice,) = harness.list_notices()
    assert notice["message"].endswith(f"It is missing from {job.location}: put it back.")
