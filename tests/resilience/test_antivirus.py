"""Tests that no file is parsed before clamd has scanned it completely."""

import hashlib
import random
from unittest.mock import Mock

import pytest

from pipeline.database import reports
from pipeline.use_cases import decisions
from pipeline.use_cases.health import get_stage_health
from pipeline.use_cases.type_examples import add_examples, list_example_problems
from shared.errors import InternalError
from shared.settings import MEGABYTE, ScannerSettings
from tests.harness import make_invoice_pdf, make_letter_pdf, parse_json_lines, run_mailroom
from tests.resilience.fault_injection import advance_to_state, exhaust_attempts
from tests.resilience.invariants import assert_consistent, list_all_jobs
from tests.servers import FAKE_VIRUS, SIGNATURE_NAME

INFECTED_PDF = make_invoice_pdf() + b"%" + FAKE_VIRUS


def pad_pdf(content, size):
    """Pad the PDF `content` to `size` bytes with one long comment."""
    padding = random.Random(1).randbytes(size).hex().encode()[: size - len(content) - 2]
    header, body = content.split(b"\n", 1)
    return b"%s\n%%%s\n%s" % (header, padding, body)


@pytest.fixture
def harness(harness, clamd):
    harness.override_settings(scanning=ScannerSettings(clamd.address))
    harness.services.sandbox = Mock(wraps=harness.services.sandbox)
    return harness


def get_scan_evidence(harness, job):
    with harness.services.database.open_connection() as connection:
        return reports.get_scan_results(connection, job)


def assert_nothing_parsed(harness):
    assert harness.services.sandbox.mock_calls == []
    assert harness.list_blobs("unprocessed-files") == harness.list_blobs("original-files") == []


def test_clean_file_is_published_with_scan_evidence(harness):
    (job,) = harness.process_file("clean.pdf", make_invoice_pdf())

    (scan,) = get_scan_evidence(harness, job)
    assert (job.state, scan["result"], scan["signature"]) == ("PUBLISHED", "clean", None)
    assert scan["sha256"] == hashlib.sha256(make_invoice_pdf()).hexdigest()
    assert scan["engine_version"].startswith("ClamAV 1.")
    assert scan["at"].endswith("Z")


@pytest.mark.parametrize("submission_method", ["dropped", "handed in", "uploaded as a correction"])
def test_infected_file_is_quarantined_without_parsing(harness, submission_method):
    if submission_method == "dropped":
        harness.drop_file("incoming-files/bad.pdf", INFECTED_PDF)
    else:
        supersedes = "0" * 24 if submission_method == "uploaded as a correction" else None
        harness.submit_file("bad.pdf", INFECTED_PDF, actor="a reviewer", supersedes=supersedes)
    harness.run_timers()

    (job,) = harness.list_jobs()
    assert (job.state, job.type, job.findings[0].kind) == ("QUARANTINED", None, "file")
    assert harness.list_blobs("quarantined-files") == [job.location]
    assert (harness.root / job.location).read_bytes() == INFECTED_PDF
    assert harness.list_blobs("incoming-files") == []
    (scan,) = get_scan_evidence(harness, job)
    assert (scan["result"], scan["signature"]) == ("infected", f"{SIGNATURE_NAME}.UNOFFICIAL")
    assert not decisions.can_retry(job)
    assert_nothing_parsed(harness)


def test_infected_examples_are_quarantined_and_excluded(harness):
    add_examples(harness.services, [("permit/1.pdf", INFECTED_PDF), ("permit/1.json", FAKE_VIRUS)])
    harness.drain_queues()

    assert [job.state for job in list_all_jobs(harness.services.database)] == ["QUARANTINED"] * 2
    assert_nothing_parsed(harness)
    assert harness.list_blobs("type-examples") == []
    assert SIGNATURE_NAME in dict(list_example_problems(harness.services))["permit/1.pdf"]


def test_file_in_reviewed_container_is_not_parsed(harness):
    harness.drop_file("reviewed-files/invoice/bad.pdf", INFECTED_PDF)
    harness.run_timers()

    assert [notice["code"] for notice in harness.list_notices()] == ["misplaced-file"]
    assert_nothing_parsed(harness)


@pytest.mark.parametrize(
    ("options", "expected_hint"),
    [
        ({"MaxFileSize": "1M"}, "Raise MaxFileSize"),
        ({"MaxFileSize": "1M", "AlertExceedsMax": "yes"}, "Raise MaxFileSize"),
        ({"MaxScanSize": "1M"}, "MaxScanSize"),
        ({"StreamMaxLength": "1M"}, "StreamMaxLength"),
        ({"MaxFileSize": "1M", "HeuristicAlerts": "no"}, "MAILROOM_CLAMD_MAX_MB"),
        ({"MaxFileSize": "1M", "ScanArchive": "no"}, "MAILROOM_CLAMD_MAX_MB"),
    ],
    ids=str,
)
def test_file_above_scanner_limit_needs_review_until_limit_is_raised(
    harness, clamd, options, expected_hint
):
    clamd.restart_server(**options)
    (job,) = harness.process_file("large.pdf", pad_pdf(INFECTED_PDF, MEGABYTE + 1))

    assert (job.state, job.reason, job.type) == ("NEEDS_REVIEW", "not-scanned", None)
    assert expected_hint in job.findings[0].message
    assert_nothing_parsed(harness)

    clamd.restart_server()
    decisions.retry_job(harness.services, job, "an operator")
    harness.drain_queues()
    assert harness.get_job(job).state == "QUARANTINED"
    assert [scan["result"] for scan in get_scan_evidence(harness, job)] == [
        "not scanned",
        "infected",
    ]


@pytest.mark.parametrize(("limit", "size"), [("2M", 2 * MEGABYTE), ("100K", 100 * 1024)])
def test_probe_detects_exact_size_limit(harness, clamd, tmp_path, limit, size):
    clamd.restart_server(MaxFileSize=limit)

    def scan_padded_file(length):
        (tmp_path / "file").write_bytes(pad_pdf(make_invoice_pdf(), length))
        return harness.services.scanner.scan_file(tmp_path / "file").result

    assert [scan_padded_file(size), scan_padded_file(size + 1)] == ["clean", "not scanned"]


def test_detects_recently_lowered_size_limit(harness, clamd, tmp_path):
    (tmp_path / "clean").write_bytes(pad_pdf(make_invoice_pdf(), 2 * MEGABYTE))
    assert harness.services.scanner.scan_file(tmp_path / "clean").result == "clean"
    clamd.restart_server(MaxFileSize="1M")

    (job,) = harness.process_file("large.pdf", pad_pdf(INFECTED_PDF, 2 * MEGABYTE))
    assert job.reason == "not-scanned"


def test_configured_limit_overrides_probe(harness, clamd, tmp_path):
    clamd.restart_server(HeuristicAlerts="no")
    harness.override_settings(scanning=ScannerSettings(clamd.address, megabytes=2))

    for size, result in ((2 * MEGABYTE, "clean"), (2 * MEGABYTE + 1, "not scanned")):
        (tmp_path / "file").write_bytes(pad_pdf(make_invoice_pdf(), size))
        assert harness.services.scanner.scan_file(tmp_path / "file").result == result


def test_scan_evidence_persists_after_step_failure(harness):
    harness.services.blobs.put_blob = Mock(side_effect=RuntimeError)
    harness.drop_file("incoming-files/clean.pdf", make_invoice_pdf())
    harness.run_timers()

    (job,) = harness.list_jobs()
    assert (job.state, [scan["result"] for scan in get_scan_evidence(harness, job)]) == (
        "UPLOADED",
        ["clean"],
    )


def test_remote_storage_requires_scanner_unless_disabled(harness):
    harness.override_settings(scanning=ScannerSettings())
    harness.services.blobs.is_local = False
    (job,) = harness.process_file("clean.pdf", make_invoice_pdf())
    exhaust_attempts(harness)

    assert (harness.get_job(job).state, harness.get_job(job).attempts) == ("UPLOADED", 0)
    with harness.services.database.open_connection() as connection:
        ingestion = get_stage_health(connection)[0]
    assert ingestion["status"] == "waiting"
    assert "MAILROOM_CLAMD" in ingestion["waiting_for"]
    assert_nothing_parsed(harness)

    harness.override_settings(scanning=ScannerSettings(switched_off=True))
    harness.expire_delays()
    (document,) = harness.list_jobs()
    assert document.state == "PUBLISHED"
    assert [scan["result"] for scan in get_scan_evidence(harness, document)] == ["not scanned"]


def test_local_run_warns_without_scanner(clamd, tmp_path):
    (tmp_path / "bad.txt").write_bytes(FAKE_VIRUS)
    arguments = ("run", tmp_path / "bad.txt", "--json", "--data")
    result_without_scanner = run_mailroom(*arguments, tmp_path / "one")
    result_with_scanner = run_mailroom(
        *arguments, tmp_path / "two", MAILROOM_CLAMD="{}:{}".format(*clamd.address)
    )

    assert "Nothing was scanned" in result_without_scanner.stderr
    assert "Nothing was scanned" not in result_with_scanner.stderr
    assert (result_with_scanner.returncode, parse_json_lines(result_with_scanner)[0]["state"]) == (
        0,
        "QUARANTINED",
    )


def test_modified_blob_fails_checksum_until_restored(harness, harness_factory, exit_stack):
    harness.submit_file("clean.pdf", make_invoice_pdf())
    advance_to_state(harness, "FILE_PREPROCESSED")
    (location,) = harness.list_blobs("unprocessed-files")
    (harness.root / location).write_bytes(INFECTED_PDF)
    # Use a second worker, because the first has a verified copy in its cache.
    second_harness = harness_factory(exit_stack, harness.root)
    second_harness.services.sandbox = harness.services.sandbox
    exhaust_attempts(second_harness)

    (job,) = second_harness.list_jobs()
    assert (job.state, harness.services.sandbox.mock_calls) == ("FAILED", [])
    assert "SHA-256" in job.error

    (harness.root / location).write_bytes(make_invoice_pdf())
    decisions.retry_job(second_harness.services, job, "an operator")
    second_harness.drain_queues()
    assert [job.state for job in second_harness.list_jobs()] == ["PUBLISHED"]
    assert_consistent(second_harness.services)


def test_modified_original_cannot_become_example(harness, harness_factory, exit_stack):
    (job,) = harness.process_file("letter.pdf", make_letter_pdf())
    decisions.set_document_type(harness.services, job, "index-card", "a reviewer")
    harness.drain_queues()
    (harness.root / harness.list_blobs("original-files")[0]).write_bytes(INFECTED_PDF)

    with pytest.raises(InternalError, match="SHA-256"):
        decisions.create_example(
            harness_factory(exit_stack, harness.root).services, harness.get_job(job), "a reviewer"
        )
    assert harness.list_blobs("type-examples") == []
