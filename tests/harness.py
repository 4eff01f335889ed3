"""Test harness that runs the pipeline in-process, one message at a time, and PDF factories."""

import io
import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from datetime import date

from pypdf import PdfWriter

from pipeline.database import jobs, migrate, notices, reports
from pipeline.database.tables import jobs as table
from pipeline.domain.states import STAGE_BY_STATE
from pipeline.hosts.embedded import MemoryQueues
from pipeline.runtime.services import Services
from pipeline.use_cases import intake
from pipeline.worker import sweep
from pipeline.worker.messages import handle_message
from shared.settings import Settings
from shared.sql_connection import Database, get_utc_now
from shared.storage.local_blobs import LocalBlobStore
from shared.storage.names import CONTAINERS
from tests.specimens.drawing import PdfPageBuilder
from tests.specimens.invoices import Supplier, draw_invoice

SUPPLIER = Supplier("Quillfeather Paper Ltd", "4 Mill Race\nLeeds LS9 8ZZ", "9990417", "40177215")
MAILROOM_COMMAND = [sys.executable, "-m", "pipeline.cli.main"]


def make_invoice_pdf(number="QP-1001", supplier=SUPPLIER, total_error=0, price="6.25"):
    """Return a born-digital invoice.

    With the defaults its total is 300.00 and it passes validation.
    """
    items = [("Acid-free archive box", 40, price)]
    return draw_invoice(supplier, number, date(2026, 3, 16), items, total_error)


def make_letter_pdf(subject="The orchard"):
    """Return a born-digital letter that matches no known document type."""
    sheet = PdfPageBuilder(595, 842)
    sheet.draw_bold_text(56, 90, subject, 14)
    body_line = (
        "Dear cousin, the plums came early this year and the well has held through summer.\n"
    )
    sheet.draw_text(56, 130, f"{body_line * 4}With love from all of us here at the farm", 10)
    return sheet.to_pdf()


def concatenate_pdfs(*pdfs):
    writer, buffer = PdfWriter(), io.BytesIO()
    for pdf in pdfs:
        writer.append(io.BytesIO(pdf))
    writer.write(buffer)
    return buffer.getvalue()


def run_mailroom(*arguments, **settings):
    """Run the CLI in a subprocess with `arguments`, and `settings` as environment variables."""
    environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
    command = [*MAILROOM_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)


def parse_json_lines(completed_process):
    return [json.loads(line) for line in completed_process.stdout.splitlines()]


def wait_until(condition, timeout_seconds=90):
    """Poll `condition` and return its first truthy result. Fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, (
            f"condition not met within timeout_seconds={timeout_seconds}"
        )
        time.sleep(0.05)
    return result


class PipelineHarness:
    """The embedded host without threads.

    Messages are processed only by calls such as `drain_queues`.
    """

    def __init__(self, root, sandbox, database_url=None, worker="test"):
        self.root, temp_directory = root, root / f".scratch-{worker}"
        temp_directory.mkdir(parents=True)
        database = Database(database_url or f"sqlite:///{root / 'mailroom.db'}")
        migrate.upgrade_database(database)
        blobs = LocalBlobStore(root, temp_directory)
        for container in CONTAINERS:
            blobs.create_container(container)
        self.services = Services(
            Settings(), database, blobs, MemoryQueues(), sandbox, temp_directory, worker
        )

    def override_settings(self, **settings):
        self.services.settings = replace(self.services.settings, **settings)
        vars(self.services).pop("scanner", None)

    def submit_file(self, source, content, **options):
        path = self.services.temp_directory / "given"
        path.write_bytes(content)
        return intake.submit_file(self.services, path, source, **options)

    def process_file(self, source, content, **options):
        """Submit `content` as `source`, drain the queues and return the upload's jobs in page
        order.
        """
        upload_id = self.submit_file(source, content, **options)
        self.drain_queues()
        return self.list_jobs(table.c.upload_id == upload_id)

    def drop_file(self, location, content):
        """Write `content` directly to `location`, with a modification time 60 seconds in the
        past.
        """
        path = self.root / location
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        os.utime(path, (time.time() - 60, time.time() - 60))

    def handle_next_message(self):
        """Handle one queue message. Return False if no message is available."""
        message = self.services.queues.receive_message(0)
        if message:
            handle_message(self.services, message[0], message[1].encode())
        return bool(message)

    def drain_queues(self):
        while self.handle_next_message():
            pass

    def run_timers(self):
        """Run the sweep and the audit, then drain the queues."""
        sweep.run_sweep(self.services)
        sweep.run_audit(self.services)
        self.drain_queues()

    def expire_delays(self):
        """Make every unfinished job due, as if all delays and leases had expired, then run the
        timers.
        """
        with self.services.database.begin_transaction() as connection:
            due_columns = {"due_at": get_utc_now(), "notified_at": None}
            connection.execute(table.update().where(table.c.state.in_(STAGE_BY_STATE)), due_columns)
        self.run_timers()

    def get_job(self, job_or_id):
        """Return the current database state of `job_or_id`."""
        with self.services.database.open_connection() as connection:
            return jobs.get_job(connection, getattr(job_or_id, "id", job_or_id))

    def list_jobs(self, *conditions):
        with self.services.database.open_connection() as connection:
            matching_jobs = jobs.find_jobs(connection, reports.LISTED_JOBS_FILTER, *conditions)
        return sorted(matching_jobs, key=lambda job: (job.source, job.first_page))

    def get_record(self, job):
        with self.services.database.open_connection() as connection:
            return reports.load_records(connection, [jobs.get_job(connection, job.id)])[0]

    def get_field_values(self, job):
        return {name: cell["value"] for name, cell in self.get_record(job)["fields"].items()}

    def get_state_history(self, job):
        with self.services.database.open_connection() as connection:
            return [event["state"] for event in reports.get_timeline(connection, job)]

    def list_notices(self):
        with self.services.database.open_connection() as connection:
            return notices.get_oldest_notices(connection, 100)

    def list_blobs(self, container):
        pages = self.services.blobs.list_blob_pages(container)
        return [blob.location for page, _ in pages for blob in page]
