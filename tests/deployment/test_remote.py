"""Tests for `--remote` commands against a deployment with its own worker."""

import sqlite3
from contextlib import closing

import pytest

from pipeline.cli.main import build_parser
from pipeline.hosts.host import open_database_only, open_host
from shared.errors import MisconfiguredError
from tests.harness import make_invoice_pdf, parse_json_lines, run_mailroom


def run_remote_command(deployment, *arguments):
    result = run_mailroom(*arguments, "--remote", **deployment.settings)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_remote_run_retry_search_status_and_export(deployment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "remote.pdf").write_bytes(make_invoice_pdf("QP-4001", price="7.50"))
    deployment.clamd.restart_server(StreamMaxLength=1000)
    (unscanned_record,) = parse_json_lines(
        run_remote_command(deployment, "run", "remote.pdf", "--json")
    )
    deployment.clamd.restart_server()
    assert (unscanned_record["state"], unscanned_record["findings"][0]["code"]) == (
        "NEEDS_REVIEW",
        "not-scanned",
    )

    (retried_record,) = parse_json_lines(
        run_remote_command(deployment, "retry", unscanned_record["id"], "--json")
    )
    assert (retried_record["state"], retried_record["fields"]["total_amount"]["value"]) == (
        "PUBLISHED",
        "360.00",
    )
    (result,) = parse_json_lines(run_remote_command(deployment, "search", "QP-4001", "--json"))
    assert result.pop("match")["words"] == ["QP-4001"]
    assert result == retried_record
    (status,) = parse_json_lines(run_remote_command(deployment, "status", "--json"))
    assert {(group["state"], group["type"]) for group in status["documents"]} == {
        ("PUBLISHED", "invoice")
    }
    run_remote_command(deployment, "export", "out")
    assert "QP-4001" in (tmp_path / "out" / "documents.csv").read_text(encoding="utf-8-sig")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "remote.pdf"]


def test_doctor_passes_on_healthy_deployment(deployment):
    checks = parse_json_lines(run_remote_command(deployment, "doctor", "--json"))
    assert {check["check"]: check["status"] for check in checks} == {
        **dict.fromkeys(("settings", "storage", "SQL driver", "SQL", "app", "OCR"), "ok"),
        **dict.fromkeys(("scanner", "Document Intelligence"), "skipped"),
    }
    unprocessed_container = deployment.blobs.get_container_client("unprocessed-files")
    assert not list(unprocessed_container.list_blob_names(name_starts_with=".doctor"))


def test_run_times_out_when_app_is_stopped(empty_azurite, tmp_path):
    (tmp_path / "early.pdf").write_bytes(make_invoice_pdf())
    result = run_mailroom(
        *("run", tmp_path / "early.pdf", "--remote", "--json", "--wait", 0),
        AzureWebJobsStorage=empty_azurite.connection_string,
        MAILROOM_DATABASE_URL=f"sqlite:///{tmp_path / 'deployed.db'}",
    )
    assert (result.returncode, [line["state"] for line in parse_json_lines(result)]) == (
        1,
        ["UPLOADED"],
    )
    assert "app is not running" in result.stderr


@pytest.mark.parametrize("opener", [open_database_only, open_host])
def test_remote_command_does_not_migrate_database(opener, tmp_path, monkeypatch):
    with closing(sqlite3.connect(tmp_path / "deployed.db")) as connection:
        connection.executescript("CREATE TABLE alembic_version AS SELECT '0000' AS version_num")
    monkeypatch.setenv("MAILROOM_DATABASE_URL", f"sqlite:///{tmp_path / 'deployed.db'}")
    options = build_parser().parse_args(["status", "--remote"])
    with pytest.raises(MisconfiguredError, match="another version of Mailroom"), opener(options):
        pass
