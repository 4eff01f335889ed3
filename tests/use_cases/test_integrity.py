"""`mailroom verify` and the audit timer's verification of stored blobs."""

import io
import math
import zipfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from pipeline.use_cases import decisions
from pipeline.use_cases.integrity import verify_jobs
from pipeline.worker import integrity_audit, triggers
from tests.harness import (
    PipelineHarness,
    concatenate_pdfs,
    make_invoice_pdf,
    make_letter_pdf,
    parse_json_lines,
    run_mailroom,
)


@pytest.fixture
def store(harness, monkeypatch):
    """One file with a published invoice and an unclassified letter."""
    monkeypatch.setattr(triggers, "_services", harness.services)
    monkeypatch.setattr(integrity_audit, "_PAUSE_FACTOR", 0)
    content = concatenate_pdfs(make_invoice_pdf(), make_letter_pdf())
    invoice, letter = harness.process_file("post.pdf", content)
    return SimpleNamespace(
        content=content,
        letter=letter,
        original=harness.root / harness.list_blobs("original-files")[0],
        part=harness.root / invoice.location,
        unclassified_part=harness.root / letter.location,
        record=harness.root / f"published-documents/invoice/{invoice.id}.json",
    )


def list_notice_codes(harness):
    return [notice["code"] for notice in harness.list_notices()]


def test_verify_restores_parts_and_records(harness, store):
    paths = (store.part, store.record, store.unclassified_part)
    expected_contents = [path.read_bytes() for path in paths]
    store.part.write_bytes(b"annotated")
    store.record.write_bytes(expected_contents[1].replace(b"300.00", b"900.00"))
    store.unclassified_part.unlink()

    result = run_mailroom("verify", "--data", harness.root, "--json")

    assert result.returncode == 1
    assert [(row["kind"], row["problem"], row["restored"]) for row in parse_json_lines(result)] == [
        ("part", "altered", True),
        ("record", "altered", True),
        ("part", "missing", True),
    ]
    assert [path.read_bytes() for path in paths] == expected_contents
    backup_locations = harness.list_blobs("quarantined-files")
    assert (harness.root / backup_locations[0]).read_bytes() == b"annotated"
    assert list_notice_codes(harness) == ["restored-file"] * 3
    assert run_mailroom("verify", "--data", harness.root).returncode == 0


def test_notice_of_altered_original_lasts_until_it_is_restored(harness, store):
    store.original.write_bytes(b"edited")
    triggers.handle_audit_timer()
    triggers.handle_audit_timer()
    assert list_notice_codes(harness) == ["altered-file"]

    store.original.unlink()
    harness.process_file("again.pdf", store.content)
    triggers.handle_audit_timer()
    assert list_notice_codes(harness) == []


def test_restores_original_from_identical_part(harness, store):
    content = make_invoice_pdf("QP-1002")
    harness.process_file("single.pdf", content)
    (original_path,) = (harness.root / "original-files").glob("single-*")
    original_path.unlink()
    triggers.handle_audit_timer()
    assert original_path.read_bytes() == content


def test_audit_resumes_where_it_stopped(harness, store):
    store.unclassified_part.unlink()
    restoration_states = []
    for _ in ("upload", "invoice", "letter"):
        integrity_audit.run_integrity_audit(harness.services, 0)
        restoration_states.append(store.unclassified_part.exists())
    assert restoration_states == [False, False, True]


def test_part_moved_for_review_is_not_damage(harness, store):
    content = store.unclassified_part.read_bytes()
    store.unclassified_part.unlink()
    harness.drop_file(f"reviewed-files/rejected/{store.unclassified_part.name}", content)
    triggers.handle_audit_timer()
    assert (list_notice_codes(harness), store.unclassified_part.exists()) == ([], False)


def test_part_deleted_by_concurrent_decision_is_not_damage(harness, store):
    decisions.reject_document(harness.services, store.letter, "rana")
    assert list(verify_jobs(harness.services, [store.letter])) == [(store.letter, [])]
    assert not store.unclassified_part.exists()


def test_verifies_archive_and_members_on_each_database(tmp_path, sandbox, database_url):
    harness, buffer = PipelineHarness(tmp_path / "data", sandbox, database_url), io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("march/a.pdf", make_invoice_pdf())
    with closing(harness.services.database):
        harness.process_file("batch.zip", buffer.getvalue())
        for location in harness.list_blobs("original-files"):
            (harness.root / location).unlink()
        integrity_audit.run_integrity_audit(harness.services, math.inf)
        codes = {Path(row["subject"]).suffix: row["code"] for row in harness.list_notices()}
    assert codes == {".zip": "missing-file", ".pdf": "restored-file"}
