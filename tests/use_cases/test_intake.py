"""Intake of dropped files: unusual names, partial writes and Event Grid events."""

import json
import os
import sys
import time

import pytest

from pipeline.use_cases import intake
from pipeline.worker import sweep
from pipeline.worker.messages import handle_message
from shared.settings import Limits
from shared.storage.names import INGESTION_QUEUE
from tests.harness import make_invoice_pdf

FILE_NAMES = [
    "a#1 100%+.pdf",
    "été/reçu n°2.PDF",
    "عائلة/بطاقة ١.pdf",
    "no extension",
    "a?b:c*.pdf",
]


@pytest.mark.parametrize("name", [*FILE_NAMES, f"{'x' * 200}/{'é' * 120}.pdf", "%2F%41.pdf"])
def test_publishes_file_with_unusual_name_and_preserves_source(harness, name):
    harness.drop_file(f"incoming-files/{name}", make_invoice_pdf())
    harness.run_timers()

    (job,) = harness.list_jobs()
    assert (job.source, job.state) == (name, "PUBLISHED")
    assert (harness.root / job.location).read_bytes() == make_invoice_pdf()
    assert harness.list_blobs("incoming-files") == []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_ingests_file_name_in_legacy_encoding(harness):
    harness.drop_file(os.fsdecode(b"incoming-files/re\xe7u.pdf"), make_invoice_pdf())
    harness.run_timers()

    assert [(job.source, job.state) for job in harness.list_jobs()] == [("reçu.pdf", "PUBLISHED")]
    assert harness.list_blobs("incoming-files") == []


def test_ignores_system_files(harness):
    for name in (".DS_Store", "a/Thumbs.db", "a/._scan.pdf", "b/.keep", "c.pdf.crdownload"):
        harness.drop_file(f"incoming-files/{name}", b"")
    harness.run_timers()

    assert harness.list_jobs() == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who has a file open")
def test_skips_file_open_for_writing(harness):
    content, path = make_invoice_pdf(), harness.root / "incoming-files/slow.pdf"
    with path.open("wb", buffering=0) as writer:
        writer.write(content[:500])
        os.utime(path, (time.time() - 60,) * 2)
        assert sweep.scan_input_containers(harness.services) == 1
        writer.write(content[500:])
    assert harness.list_jobs() == []

    os.utime(path, (time.time() - 60,) * 2)
    harness.run_timers()
    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"]


def test_file_overwritten_before_ingestion_is_processed_once(harness):
    harness.drop_file("incoming-files/scan.pdf", make_invoice_pdf()[:500])
    sweep.scan_input_containers(harness.services)
    harness.drop_file("incoming-files/scan.pdf", make_invoice_pdf())
    harness.drain_queues()
    harness.run_timers()

    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"]


SUBJECT_EVENT = {"subject": "/blobServices/default/containers/incoming-files/blobs/a b/50%.pdf"}
URL_EVENT = {"data": {"url": "https://account.example/incoming-files/a%20b/50%25.pdf"}}


@pytest.mark.parametrize(
    "event", [SUBJECT_EVENT | URL_EVENT, [SUBJECT_EVENT], URL_EVENT], ids=["one", "array", "url"]
)
def test_repeated_event_grid_message_creates_one_job(harness, event):
    harness.drop_file("incoming-files/a b/50%.pdf", make_invoice_pdf())
    for _ in range(2):
        handle_message(harness.services, INGESTION_QUEUE, json.dumps(event).encode())
        harness.drain_queues()

    assert [(job.source, job.state) for job in harness.list_jobs()] == [
        ("a b/50%.pdf", "PUBLISHED")
    ]


def test_next_sweep_resumes_listing_from_cursor(harness, monkeypatch):
    monkeypatch.setattr("shared.storage.local_blobs.LISTING_PAGE_SIZE", 2)
    names = ["a/1", "a/2", "a/3", "b", "c/d/4"]
    for name in names:
        harness.drop_file(f"incoming-files/{name}", name.encode())

    for expected_count in (2, 4, 5):
        sweep.scan_input_containers(harness.services, timeout_seconds=0)
        assert [job.source for job in harness.list_jobs()] == names[:expected_count]


def test_resubmission_under_higher_limit_withdraws_oversized_upload(harness, tmp_path):
    (path := tmp_path / "large.txt").write_bytes(b"words " * 200_000)
    for megabytes, reason in ((1, "too-large"), (2, "unsupported")):
        harness.override_settings(limits=Limits(file_megabytes=megabytes))
        intake.submit_file(harness.services, path, path.name)
        harness.drain_queues()
        assert [job.reason for job in harness.list_jobs()] == [reason]
