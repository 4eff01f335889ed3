"""Generate the data directory fixture that all later versions must open: python -m
tests.database.stored_data

Run it once per released schema. It replaces only the fixture of the current schema.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from pipeline.database import migrate
from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.use_cases import decisions, reprocessing
from pipeline.use_cases.type_examples import add_examples
from shared.sandbox.pool import Sandbox
from shared.settings import Limits, ScannerSettings
from tests.harness import PipelineHarness, concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.resilience.fault_injection import advance_to_state, inject_step_error
from tests.servers import FAKE_VIRUS, ClamdServer
from tests.specimens.drawing import PdfPageBuilder

FIXTURES_DIRECTORY = Path(__file__).parent / "fixtures"
REVIEWER = "a reviewer"


def make_permit_pdf(holder_name):
    sheet = PdfPageBuilder(420, 300)
    sheet.draw_bold_text(30, 40, "MOORING PERMIT", 16)
    sheet.draw_text(30, 60, "Issued by the harbour office for one berth and one season", 9)
    sheet.draw_text(30, 110, "Permit holder:", 10)
    sheet.draw_typewriter_text(130, 110, holder_name, 12)
    sheet.draw_text(
        30, 250, "Keep this permit on board and show it to the harbour master on request", 9
    )
    return sheet.to_pdf()


def populate_fixture(harness):
    services = harness.services
    values = json.dumps({"fields": {"holder": "Odile Varga"}}).encode()
    add_examples(
        services, [("permit/1.pdf", make_permit_pdf("Odile Varga")), ("permit/1.json", values)]
    )
    harness.drain_queues()
    harness.process_file("permit.pdf", make_permit_pdf("Tomas Brandt"))
    harness.process_file(
        "März/post.pdf",
        concatenate_pdfs(
            make_invoice_pdf("QP-1"), make_letter_pdf(), PdfPageBuilder(595, 842).to_pdf()
        ),
    )
    harness.process_file("note.txt", b"Just a note.")
    harness.process_file("note again.txt", b"Just a note.")
    harness.process_file("infected.pdf", FAKE_VIRUS)

    invalid_invoices = [make_invoice_pdf(f"QP-{number}", total_error=90) for number in (2, 3, 4)]
    approved_job, corrected_job, rejected_job = harness.process_file(
        "wrong.pdf", concatenate_pdfs(*invalid_invoices)
    )
    total_correction = Correction({"total_amount": Field("300.00", "300.00", 1.0, origin="person")})
    decisions.amend_document(services, approved_job, total_correction, REVIEWER, approve=True)
    decisions.amend_document(services, corrected_job, total_correction, REVIEWER)
    decisions.reject_document(services, rejected_job, REVIEWER, "Not ours.")
    letter_jobs = harness.process_file(
        "letters.pdf", concatenate_pdfs(make_letter_pdf("One"), make_letter_pdf("Two"))
    )
    reprocessing.merge_documents(services, *letter_jobs, REVIEWER)
    harness.drain_queues()

    harness.override_settings(limits=Limits(attempts=1))
    with inject_step_error("ROUTED", RuntimeError("Broken on purpose.")):
        harness.process_file("failed.pdf", make_invoice_pdf("QP-5"))
    harness.submit_file("unpublished.pdf", make_invoice_pdf("QP-6"))
    advance_to_state(harness, "APPROVED")
    harness.submit_file("unread.pdf", make_invoice_pdf("QP-7"))


def write_fixture(archive_path):
    """Write a zip of a data directory and its expected records to `archive_path`."""
    with tempfile.TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory)
        harness = PipelineHarness(directory / "fixture/data", Sandbox(1, Limits()))
        with (
            closing(harness.services),
            closing(ClamdServer(directory / "clamd").start_server()) as clamd,
        ):
            harness.override_settings(scanning=ScannerSettings(clamd.address))
            populate_fixture(harness)
            records = [
                {**harness.get_record(job), "history": harness.get_state_history(job)}
                for job in harness.list_jobs()
            ]
        shutil.rmtree(harness.services.temp_directory)
        with closing(sqlite3.connect(harness.root / "mailroom.db")) as database:
            database.execute("VACUUM")
        (directory / "fixture/records.json").write_text(json.dumps(records, indent=1))
        return shutil.make_archive(archive_path, "zip", directory / "fixture")


if __name__ == "__main__":
    print(write_fixture(FIXTURES_DIRECTORY / f"schema-{migrate.list_revisions()[-1]}"))
