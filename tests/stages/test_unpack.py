import struct
from unittest.mock import Mock, patch

import pytest

from pipeline.database.tables import jobs
from pipeline.domain import members
from pipeline.domain.states import State
from pipeline.hosts.azurite_recovery import recover_blobs
from pipeline.stages import unpack
from pipeline.use_cases import decisions
from pipeline.worker.runner import run_job
from shared.errors import UnusableInputError
from shared.settings import MEGABYTE, Limits, ScannerSettings
from tests.engines.containers.builders import (
    HEADERS,
    attach_to_pdf,
    make_eml,
    make_logo,
    make_message,
    make_msg,
    make_zip,
    patch_zip_directory,
)
from tests.harness import (
    PipelineHarness,
    make_invoice_pdf,
    make_letter_pdf,
    parse_json_lines,
    run_mailroom,
)
from tests.resilience.fault_injection import interleave_action
from tests.resilience.invariants import assert_consistent
from tests.servers import FAKE_VIRUS
from tests.web.conftest import api  # noqa: F401


def process_container(harness, source, content):
    """Process `content`, and map the source of every listed job to its state and reason."""
    harness.process_file(source, content)
    assert_consistent(harness.services)
    assert harness.list_blobs("incoming-files") == []
    return {job.source: (job.state, job.reason) for job in harness.list_jobs()}


def make_invoice_zip(*numbers):
    return make_zip({f"{number}.pdf": make_invoice_pdf(f"QP-{number}") for number in numbers})


def test_members_of_forwarded_mail_are_published(tmp_path, sandbox, database_url):
    harness = PipelineHarness(tmp_path / "data", sandbox, database_url)
    archive = make_zip({"march/a.pdf": make_invoice_pdf(), "__MACOSX/march/._a.pdf": b"\0\5"})
    original = make_message({"batch.zip": archive}, {"image001.png": make_logo((200, 60))})
    content = make_eml({"Fw": original, "notes.txt": b"Call me."}, subject="Forwarded")

    assert process_container(harness, "mail.eml", content) == {
        "mail.eml/Fw.eml/batch.zip/march/a.pdf": ("PUBLISHED", None),
        "mail.eml/Fw.eml/batch.zip/__MACOSX/march/._a.pdf": ("IGNORED", None),
        "mail.eml/Fw.eml/image001.png": ("IGNORED", None),
        "mail.eml/notes.txt": ("NEEDS_REVIEW", "unsupported"),
    }
    record = harness.get_record(*harness.list_jobs(jobs.c.state == "PUBLISHED"))
    container = harness.get_job(record["container_id"])
    assert (record["message"], record["fields"]["total_amount"]["value"]) == (HEADERS, "300.00")
    assert (container.source, container.state) == ("mail.eml/Fw.eml/batch.zip", "UNPACKED")
    assert (harness.root / container.location).read_bytes() == archive
    harness.services.database.close()


def test_command_reports_members_again_without_reprocessing(tmp_path):
    cover = make_letter_pdf("Open this portfolio in Acrobat")
    portfolio = attach_to_pdf(cover, {"a.pdf": make_invoice_pdf()}, is_portfolio=True)
    (tmp_path / "mail.msg").write_bytes(make_msg({"all.pdf": portfolio}))
    data_options = ("--data", tmp_path / "data")
    first_run, second_run = (
        parse_json_lines(run_mailroom("run", tmp_path / "mail.msg", *data_options, "--json"))
        for _ in range(2)
    )

    assert [(record["source"], record["state"]) for record in first_run] == [
        ("mail.msg/all.pdf/a.pdf", "PUBLISHED"),
        ("mail.msg/all.pdf/cover.pdf", "IGNORED"),
    ]
    assert second_run == first_run
    output = run_mailroom("show", first_run[0]["container_id"], *data_options).stdout
    assert "billing@quillfeather.example" in output and first_run[0]["id"][:8] in output


def test_search_finds_members_by_headers_and_upload_id(harness, api):  # noqa: F811
    upload_id = harness.submit_file("a.eml", make_eml({"a.zip": make_invoice_zip(1)}))
    harness.process_file("b.eml", make_eml({}, subject="Portal link"))

    def search_sources(**query):
        documents = api.get("/api/documents", query_string=query).json["documents"]
        return sorted(document["source"] for document in documents)

    assert (
        search_sources(q="Überfällige")
        == search_sources(upload_id=upload_id)
        == ["a.eml/a.zip/1.pdf"]
    )
    assert search_sources(upload_id=harness.list_jobs()[0].container_id) == ["a.eml/a.zip/1.pdf"]
    assert search_sources(q="portal") == ["b.eml"]
    assert search_sources(q="billing@quillfeather.example 2026-03-17") == [
        "a.eml/a.zip/1.pdf",
        "b.eml",
    ]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (make_eml({}, {"logo.png": make_logo((200, 60))}), "no-attachment"),
        (make_zip({}), "empty"),
        (patch_zip_directory(make_zip({"a.pdf": b"secret"}), 8, b"\1"), "locked"),
        (make_zip({"word/document.xml": b""}), "unsupported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_container_waits_also_after_retry(harness, content, reason):
    outcomes = process_container(harness, "file", content)
    assert outcomes["file"] == ("NEEDS_REVIEW", reason)

    decisions.retry_job(harness.services, *harness.list_jobs(jobs.c.source == "file"), "rana")
    assert process_container(harness, "file", content) == outcomes


def test_retry_unpacks_container_that_was_refused_earlier(harness):
    error = UnusableInputError("unsupported", "A zip archive.")
    with patch("pipeline.stages.read.inspect_in_sandbox", side_effect=error):
        (job,) = harness.process_file("a.zip", archive := make_invoice_zip(1))
    decisions.retry_job(harness.services, job, "rana")

    assert process_container(harness, "a.zip", archive) == {"a.zip/1.pdf": ("PUBLISHED", None)}


def test_container_and_each_member_are_scanned_before_parsing(harness, clamd):
    harness.override_settings(scanning=ScannerSettings(clamd.address))
    sandbox = harness.services.sandbox = Mock(wraps=harness.services.sandbox)
    scanner = harness.services.scanner = Mock(wraps=harness.services.scanner)

    infected_archive = make_zip({"a.pdf": FAKE_VIRUS})
    assert process_container(harness, "a.zip", infected_archive) == {
        "a.zip": ("QUARANTINED", "infected")
    }
    assert sandbox.mock_calls == []
    process_container(harness, "b.zip", make_invoice_zip(1, 2))
    assert scanner.scan_file.call_count == 4


@pytest.mark.parametrize(
    ("limits", "setting"),
    [
        (Limits(file_megabytes=1), "MAILROOM_MAX_FILE_MB"),
        (Limits(temp_megabytes=2), "MAILROOM_TEMP_MB"),
    ],
)
def test_oversized_member_waits_without_being_unpacked(harness, limits, setting):
    harness.override_settings(limits=limits)
    archive = make_zip({"a.pdf": make_invoice_pdf(), "b.pdf": b"0"})
    archive = patch_zip_directory(archive, 24, struct.pack("<L", 2 * MEGABYTE))

    assert process_container(harness, "a.zip", archive) == {
        "a.zip/a.pdf": ("PUBLISHED", None),
        "a.zip/b.pdf": ("NEEDS_REVIEW", "too-large"),
    }
    assert setting in harness.list_jobs()[1].findings[0].message


@pytest.mark.parametrize(
    ("limit", "value"),
    [("MAX_NESTING_DEPTH", 1), ("MAX_MEMBER_COUNT", 2), ("MAX_UNPACKED_BYTES", 5100)],
)
def test_limits_span_nested_containers(harness, monkeypatch, limit, value):
    monkeypatch.setattr(members, limit, value)
    archive = make_zip({"b.zip": make_zip({"c": bytes(2500), "d": bytes(2500)})})
    assert process_container(harness, "a.zip", archive) == {
        "a.zip/b.zip": ("NEEDS_REVIEW", "too-large")
    }


def test_failed_attempt_resumes_after_committed_batch(harness, monkeypatch):
    stage_members, batches = unpack._stage_members, []

    def fail_second_batch(services, upload, batch):
        batches.append([member.name for member in batch])
        if len(batches) == 2:
            raise RuntimeError("Injected fault.")
        return stage_members(services, upload, batch)

    monkeypatch.setattr(unpack, "_MAX_BATCH_MEMBERS", 2)
    monkeypatch.setattr(unpack, "_stage_members", fail_second_batch)
    harness.process_file("a.zip", make_invoice_zip(1, 2, 3))
    harness.expire_delays()

    assert batches == [["1.pdf", "2.pdf"], ["3.pdf"], ["3.pdf"]]
    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED"] * 3


def test_lost_member_is_restored_from_its_container(harness):
    harness.process_file("a.eml", make_eml({"a.zip": make_invoice_zip(1, 2)}))
    for location in harness.list_blobs("original-files"):
        if location.startswith("original-files/a.eml/"):
            harness.services.blobs.delete_blob(location)

    assert len(harness.list_blobs("original-files")) == 1
    assert recover_blobs(harness.services, {})
    assert_consistent(harness.services)


def test_worker_that_lost_its_claim_leaves_no_staged_copy(harness):
    services = harness.services
    run_job(services, upload_id := harness.submit_file("a.zip", make_invoice_zip(1)))
    with interleave_action(
        State.FILE_PREPROCESSED, services.blobs, "put_blob", harness.expire_delays
    ):
        run_job(services, upload_id)

    assert process_container(harness, "a.zip", make_invoice_zip(1)) == {
        "a.zip/1.pdf": ("PUBLISHED", None)
    }
