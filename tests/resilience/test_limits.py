"""Tests that files at each documented limit are processed within resource limits, and larger ones
are rejected immediately.
"""

import io
import json
import re
import shutil
import sys
from contextlib import closing
from unittest.mock import Mock

import pytest
from PIL import Image, ImageDraw
from pypdf import PdfReader, PdfWriter

from pipeline.database import tables
from pipeline.database.jobs import get_job
from pipeline.database.uploads import load_job_pages
from pipeline.use_cases import decisions
from shared.sandbox.pool import Sandbox
from shared.settings import MEGABYTE, Limits
from tests.harness import MAILROOM_COMMAND, concatenate_pdfs, make_invoice_pdf, parse_json_lines
from tests.resilience import faulty_parser
from tests.resilience.invariants import assert_consistent, select_all_rows
from tests.resilience.processes import (
    open_services,
    requires_procfs,
    start_command,
    wait_for_process,
)
from tests.specimens.drawing import make_scanned_pdf

pytestmark = requires_procfs

# Runs a command with per-process CPU and memory limits, then prints its peak memory in MB to
# stderr.
RESOURCE_LIMIT_SCRIPT = """
import resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[1]),) * 2)
resource.setrlimit(resource.RLIMIT_DATA, (1400 * 2**20,) * 2)
status = subprocess.call(sys.argv[2:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024, file=sys.stderr)
sys.exit(status)
"""


def run_with_resource_limits(path, cpu_seconds, max_megabytes, **settings):
    """Process `path` within `cpu_seconds` and `max_megabytes`.

    Allow one attempt, so that exceeding a limit fails the file.
    """
    limited_command = [
        sys.executable,
        "-c",
        RESOURCE_LIMIT_SCRIPT,
        str(cpu_seconds),
        *MAILROOM_COMMAND,
    ]
    arguments = ("run", path, "--data", path.parent / "data", "--json")
    settings |= {"MAILROOM_WORKERS": 2, "MAILROOM_MAX_ATTEMPTS": 1}
    with start_command(*arguments, command=limited_command, **settings) as run:
        result = wait_for_process(run)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(result.stderr.split()[-1]) < max_megabytes
    return parse_json_lines(result)


def write_large_invoice(path, size):
    """Write an invoice of about `size` bytes to `path`, padded with a zero-filled stream in an
    incremental update.
    """
    invoice = make_invoice_pdf()
    trailer = PdfReader(io.BytesIO(invoice)).trailer
    object_number, root = trailer["/Size"], trailer.raw_get("/Root").idnum
    previous_xref_offset = int(re.findall(rb"startxref\s+(\d+)", invoice)[-1])
    with path.open("wb") as file:
        file.write(invoice + b"%d 0 obj\n<< /Length %d >>\nstream\n" % (object_number, size))
        file.seek(size, io.SEEK_CUR)
        file.write(b"\nendstream\nendobj\n")
        xref_offset = file.tell()
        file.write(b"xref\n%d 1\n%010d 00000 n \n" % (object_number, len(invoice)))
        file.write(
            b"trailer\n<< /Size %d /Root %d 0 R /Prev %d >>\n"
            % (object_number + 1, root, previous_xref_offset)
        )
        file.write(b"startxref\n%d\n%%%%EOF\n" % xref_offset)
    return path


def build_long_scan(page_count):
    """Return a PDF of `page_count` small blank scans, with an invoice on every 200th page."""
    blank_page = PdfReader(io.BytesIO(make_scanned_pdf([Image.new("L", (200, 280), 250)]))).pages[0]
    writer, buffer = PdfWriter(), io.BytesIO()
    for number in range(1, page_count + 1):
        is_invoice = number % 200 == 0
        writer.add_page(
            PdfReader(io.BytesIO(make_invoice_pdf(f"QP-{number}"))).pages[0]
            if is_invoice
            else blank_page
        )
    writer.write(buffer)
    return buffer.getvalue()


def write_huge_page(path, width, height):
    image = Image.new("1", (width, height), 1)
    ImageDraw.Draw(image).text((1000, 3000), "Orchard ledger", fill=0, font_size=500)
    image.save(path, compression="group4")
    return path


def test_500_megabyte_file_is_published_with_bounded_memory(tmp_path, clamd):
    clamd.restart_server(MaxFileSize="600M", MaxScanSize="2000M", StreamMaxLength="600M")
    path = write_large_invoice(tmp_path / "heavy.pdf", 500 * MEGABYTE)
    try:
        (line,) = run_with_resource_limits(
            path, 60, 300, MAILROOM_CLAMD="{}:{}".format(*clamd.address)
        )
        assert line["state"] == "PUBLISHED"
        assert (tmp_path / "data" / line["location"]).stat().st_size == path.stat().st_size
    finally:
        shutil.rmtree(tmp_path / "data")


def test_2000_page_scan_is_read_in_parallel_ranges(tmp_path):
    (tmp_path / "long.pdf").write_bytes(build_long_scan(2000))
    lines = run_with_resource_limits(tmp_path / "long.pdf", 90, 1000)

    assert [page for line in lines for page in line["pages"]] == list(range(1, 2001))
    published_pages = [line["pages"][0] for line in lines if line["state"] == "PUBLISHED"]
    assert published_pages == list(range(200, 2001, 200))
    with open_services(tmp_path / "data") as services:
        jobs = select_all_rows(services.database, tables.jobs)
    ranges = [job for job in jobs if job.kind == "range"]
    assert max(job.page_count for job in ranges) <= 10
    # A single worker would have finished the ranges in queue order.
    assert ranges != sorted(ranges, key=lambda job: job.changed_at)
    log_entries = map(json.loads, (tmp_path / "data/mailroom.log").read_text().splitlines())
    assert [entry for entry in log_entries if entry["level"] != "INFO"] == []


def test_reads_200_megapixel_page(tmp_path):
    (line,) = run_with_resource_limits(
        write_huge_page(tmp_path / "huge.tif", 12_500, 16_000), 60, 1000
    )

    assert (line["pages"], line["state"]) == ([1], "UNCLASSIFIED")
    with (
        open_services(tmp_path / "data") as services,
        services.database.open_connection() as connection,
    ):
        (page,) = load_job_pages(connection, get_job(connection, line["id"]))
    assert [word.text for word in page.words] == ["Orchard", "ledger"]


def test_rejects_files_above_each_limit_and_reports_limit(tmp_path):
    (input_directory := tmp_path / "post").mkdir()
    write_large_invoice(input_directory / "heavy.pdf", Limits.file_megabytes * MEGABYTE)
    write_huge_page(input_directory / "huge.tif", 10_000, Limits.megapixels * 100 + 1)
    writer = PdfWriter()
    for _ in range(Limits.pages + 1):
        writer.add_blank_page(595, 842)
    writer.write(input_directory / "long.pdf")
    lines = run_with_resource_limits(input_directory, 10, 200)

    limits = (f"{Limits.file_megabytes} MB", f"{Limits.megapixels} mega", f"{Limits.pages:,} pages")
    for line, limit in zip(lines, limits, strict=True):
        (finding,) = line["findings"]
        assert (line["state"], line["type"], line["pages"]) == ("NEEDS_REVIEW", None, [])
        assert (finding["code"], finding["kind"]) == ("too-large", "file")
        assert limit in finding["message"]


def test_oversized_incoming_blob_is_not_downloaded(harness):
    harness.override_settings(limits=Limits(file_megabytes=1))
    harness.services.blobs.download_blob = Mock(wraps=harness.services.blobs.download_blob)
    harness.drop_file("incoming-files/at the limit.txt", b"x" * MEGABYTE)
    harness.drop_file("incoming-files/past it.txt", b"x" * (MEGABYTE + 1))
    harness.run_timers()

    assert [job.reason for job in harness.list_jobs()] == ["unsupported", "too-large"]
    assert harness.list_blobs("incoming-files") == ["incoming-files/past it.txt"]
    assert "past it" not in str(harness.services.blobs.download_blob.mock_calls)


def test_rejected_file_is_processed_after_limit_is_raised(harness):
    harness.override_settings(limits=Limits(pages=1))
    (job,) = harness.process_file(
        "two.pdf", concatenate_pdfs(make_invoice_pdf("QP-1"), make_invoice_pdf("QP-2"))
    )
    assert job.reason == "too-large"

    harness.override_settings(limits=Limits(pages=2))
    decisions.retry_job(harness.services, job, "an operator")
    harness.drain_queues()
    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"] * 2
    assert_consistent(harness.services)


@pytest.mark.parametrize(
    ("failure_mode", "limits", "cause"),
    [
        (b"hang", Limits(attempts=1, parser_seconds=5), "more than 5 seconds"),
        (b"exhaust", Limits(attempts=1), "needed more than 1536 MB"),
        (b"crash", Limits(attempts=1), "The parser crashed"),
    ],
    ids=["hang", "exhaust", "crash"],
)
def test_parser_failure_affects_only_one_file(harness, monkeypatch, failure_mode, limits, cause):
    monkeypatch.setattr(
        "pipeline.engines.sandbox_api.inspect_upload", faulty_parser.inspect_or_fail
    )
    harness.override_settings(limits=limits)
    for number, content in enumerate(
        (make_invoice_pdf("QP-1"), failure_mode, make_invoice_pdf("QP-2"))
    ):
        harness.submit_file(f"{number}.pdf", content)
    with closing(Sandbox(1, limits)) as harness.services.sandbox:
        harness.drain_queues()

    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED", "FAILED", "PUBLISHED"]
    assert cause in harness.list_jobs()[1].error
