"""Adding custom types at run time, reclassification and re-extraction."""

import json

import pytest
from sqlalchemy import text

from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.use_cases import decisions, reclassification, reprocessing
from pipeline.use_cases.type_examples import list_example_problems
from tests.harness import concatenate_pdfs
from tests.specimens.drawing import PdfPageBuilder

BORROWERS = ["Ada Quill", "Bram Osier", "Cleo Marsh", "Dov Linden", "Esme Thorn", "Finn Rowe"]


def make_loan_slip_pdf(index):
    sheet = PdfPageBuilder(420, 300)
    sheet.draw_bold_text(24, 40, "READING ROOM LOAN SLIP", 15)
    sheet.draw_text(24, 60, "Return this slip with the volume before the room closes")
    for y, label, value in ((110, "Borrower", BORROWERS[index]), (150, "Shelf", f"S{index}41")):
        sheet.draw_text(24, y, f"{label}:")
        sheet.draw_typewriter_text(120, y, value)
    sheet.draw_text(24, 260, "Signature of the attendant on duty and stamp of the library")
    return sheet.to_pdf()


def make_slip_reverse_pdf(index):
    sheet = PdfPageBuilder(420, 300)
    sheet.draw_bold_text(120, 150, "CONDITION ON RETURN", 13)
    sheet.draw_text(
        120, 170, "Binding, spine, plates and maps were checked\nagainst our catalogue entry"
    )
    sheet.draw_typewriter_text(120, 230, ["Good", "Fair", "Worn", "Foxed", "Loose", "Sound"][index])
    return sheet.to_pdf()


def add_loan_slip_examples(harness, with_values=True):
    for index in range(4):
        harness.drop_file(f"type-examples/Loan Slip/{index}.pdf", make_loan_slip_pdf(index))
        if with_values:
            fields = {"borrower": BORROWERS[index], "shelf": f"S{index}41"}
            harness.drop_file(
                f"type-examples/Loan Slip/{index}.json", json.dumps({"fields": fields}).encode()
            )
    harness.run_timers()


def test_dropped_examples_define_type_without_restart(harness):
    harness.process_file("before.pdf", make_loan_slip_pdf(4))
    add_loan_slip_examples(harness)
    (job,) = harness.process_file("after.pdf", make_loan_slip_pdf(5))

    assert (job.state, job.type) == ("PUBLISHED", "loan-slip")
    assert job.location.startswith("loan-slip/after/")
    with harness.services.database.open_connection() as connection:
        rows = connection.execute(
            text("SELECT source, page, name, value FROM document_values")
        ).all()
    assert sorted(rows) == [
        ("after.pdf", 1, "borrower", "Finn Rowe"),
        ("after.pdf", 1, "shelf", "S541"),
    ]


def test_classification_waits_for_pending_examples(harness):
    harness.submit_file("slip.pdf", make_loan_slip_pdf(5))
    add_loan_slip_examples(harness)
    harness.expire_delays()

    assert [job.type for job in harness.list_jobs()] == ["loan-slip"]


def test_deleted_examples_are_removed_from_catalog(harness):
    add_loan_slip_examples(harness)
    for location in harness.list_blobs("type-examples"):
        (harness.root / location).unlink()
    harness.run_timers()

    assert harness.process_file("slip.pdf", make_loan_slip_pdf(5))[0].state == "UNCLASSIFIED"


def test_reclassify_assigns_types_and_merges_reverse_side(harness):
    harness.process_file(
        "box.pdf",
        concatenate_pdfs(make_loan_slip_pdf(4), make_slip_reverse_pdf(4), make_loan_slip_pdf(5)),
    )
    add_loan_slip_examples(harness)
    for index in range(4):
        harness.drop_file(f"type-examples/loan-slip-back/{index}.pdf", make_slip_reverse_pdf(index))
    harness.run_timers()

    assert reclassification.reclassify_documents(harness.services, "ann") == 2
    harness.drain_queues()
    assert [(list(job.pages), job.type) for job in harness.list_jobs()] == [
        ([1, 2], "loan-slip"),
        ([3], "loan-slip"),
    ]
    assert harness.list_blobs("unclassified-files") == []


def test_reextract_adds_revision_only_when_values_change(harness):
    add_loan_slip_examples(harness, with_values=False)
    (job,) = harness.process_file("slip.pdf", make_loan_slip_pdf(5))
    assert (job.state, harness.get_field_values(job)) == ("PUBLISHED", {})

    add_loan_slip_examples(harness)
    for _ in range(2):
        assert reprocessing.reextract_documents(harness.services, "loan-slip", "ann") == 1
        harness.drain_queues()
    (location,) = harness.list_blobs("published-documents")
    record = json.loads((harness.root / location).read_bytes())
    assert (record["revision"], record["key"]) == (2, f"{job.id}-2")
    assert record["fields"]["borrower"]["value"] == "Finn Rowe"


@pytest.fixture
def corrected_job(harness):
    """A loan slip whose missing required field has been entered and approved by a reviewer."""
    add_loan_slip_examples(harness)
    harness.drop_file("type-examples/Loan Slip/type.toml", b'required = ["borrower", "desk"]')
    harness.run_timers()
    (job,) = harness.process_file("slip.pdf", make_loan_slip_pdf(5))
    assert [finding.field for finding in job.findings] == ["desk"]
    correction = Correction({"desk": Field("7", "7", 1.0, origin="person")})
    decisions.amend_document(harness.services, job, correction, "ann", approve=True)
    harness.drain_queues()
    return harness.get_job(job)


def test_reextract_preserves_corrections_and_approval(harness, corrected_job):
    reprocessing.reextract_documents(harness.services, "loan-slip", "ann")
    harness.drain_queues()

    assert harness.get_job(corrected_job).state == "PUBLISHED"
    assert harness.get_field_values(corrected_job) == {
        "borrower": "Finn Rowe",
        "shelf": "S541",
        "desk": "7",
    }


def test_creates_example_from_corrected_document(harness, corrected_job):
    name = decisions.create_example(harness.services, corrected_job, "ann")
    harness.drain_queues()

    values = json.loads((harness.root / "type-examples" / name).with_suffix(".json").read_bytes())
    assert values["fields"] == {"borrower": "Finn Rowe", "shelf": "S541", "desk": "7"}
    assert [
        example_name
        for example_name, problem in list_example_problems(harness.services)
        if "desk" in problem
    ]


def test_reports_invalid_example_files(harness):
    add_loan_slip_examples(harness)
    harness.drop_file(
        "type-examples/Loan Slip/0.json", b'{"fields":\n {"borrower": "Ada" "shelf"}}'
    )
    harness.drop_file("type-examples/Loan Slip/empty.pdf", b"")
    harness.run_timers()

    problems = dict(list_example_problems(harness.services))
    assert "line 2" in problems["Loan Slip/0.json"]
    assert "empty" in problems["Loan Slip/empty.pdf"]
    assert harness.list_jobs() == []
