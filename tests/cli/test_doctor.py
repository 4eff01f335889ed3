"""Tests that `mailroom doctor` reports each problem with a fix and modifies nothing."""

import json
import socketserver
import sqlite3
from contextlib import closing

import pytest

from pipeline.cli import diagnostics
from pipeline.cli.commands.doctor import main
from pipeline.cli.main import build_parser
from pipeline.hosts import azurite
from shared.settings import ScannerSettings
from tests.harness import make_invoice_pdf, run_mailroom
from tests.servers import LOOPBACK, find_free_port, serve_in_background


@pytest.fixture
def doctor(tmp_path, monkeypatch, capsys):
    """A function that runs the checks and returns their results by name.

    Keyword arguments are environment variables. The slow OCR check runs only if `ocr` is set.
    """

    def run_doctor(*arguments, ocr=False, **settings):
        with monkeypatch.context() as patch:
            for name, value in settings.items():
                patch.setenv(name, str(value))
            if not ocr:
                patch.setattr(
                    diagnostics, "_check_ocr", lambda _: diagnostics.CheckResult("skipped", "")
                )
            command_arguments = ["doctor", "--json", "--data", str(tmp_path / "data"), *arguments]
            exit_code = main(build_parser().parse_args(command_arguments))
        lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        assert exit_code == any(line["status"] == "problem" for line in lines)
        assert all(line["fix"] for line in lines if line["status"] in ("warning", "problem"))
        return {
            line["check"]: f"{line['status']}: {line['detail']} {line['fix']}" for line in lines
        }

    return run_doctor


def test_fresh_install_warns_only_about_scanner_and_creates_nothing(tmp_path):
    result = run_mailroom("doctor", "--data", tmp_path / "data")
    assert result.returncode == 0, result.stdout + result.stderr
    assert [line.split(":")[0].split(maxsplit=1) for line in result.stdout.splitlines()] == [
        ["ok", "settings"],
        ["ok", "storage"],
        ["ok", "SQL driver"],
        ["ok", "SQL"],
        ["warning", "scanner"],
        ["Fix"],
        ["ok", "OCR"],
        ["skipped", "Document Intelligence"],
    ]
    assert list(tmp_path.iterdir()) == []


def test_invalid_setting_skips_remaining_checks(doctor):
    (check_result,) = doctor(MAILROOM_WORKERS="many").values()
    assert check_result.startswith("problem: MAILROOM_WORKERS must be a whole number")


def test_reports_unknown_settings_without_values(doctor):
    check_results = doctor(
        MAILROOM_MAX_PAGE=3, MAILROOM_DI_KEY="s3cret", MAILROOM_REVIEW_ROLE="Review"
    )
    assert check_results["settings"] == (
        "warning: These have no effect: MAILROOM_DI_KEY, MAILROOM_MAX_PAGE. "
        "Is MAILROOM_MAX_PAGE meant to be MAILROOM_MAX_PAGES?"
    )
    assert "s3cret" not in str(check_results)


def test_reports_data_path_that_is_a_file(doctor, tmp_path):
    (tmp_path / "data").touch()
    assert doctor()["storage"].startswith(f"problem: Nothing can be written in {tmp_path}")


def test_warns_about_low_disk_space(doctor):
    assert doctor(MAILROOM_MAX_FILE_MB=999_999_999)["storage"].startswith("warning")


def test_azurite_data_directory_requires_node(doctor, tmp_path):
    (tmp_path / "data" / "azurite").mkdir(parents=True)
    assert "Install Node.js" in doctor(PATH="")["storage"]


def test_reports_missing_remote_settings(doctor):
    check_results = doctor("--remote")
    assert "Set AzureWebJobsStorage__blobServiceUri" in check_results["storage"]
    assert check_results["SQL"].startswith("problem: MAILROOM_DATABASE_URL is not set")


def test_reports_empty_account_and_database_without_initializing(doctor, database_url, tmp_path):
    with azurite.run_azurite(tmp_path / "azurite") as azurite_instance:
        settings = {"AzureWebJobsStorage": azurite_instance.connection_string}
        for _ in range(2):
            check_results = doctor("--remote", MAILROOM_DATABASE_URL=database_url, **settings)
            assert check_results["storage"].startswith(
                "problem: These are missing: incoming-files, "
            )
            assert "document-publication-queue" in check_results["storage"]
            assert check_results["SQL driver"].startswith("ok")
            assert check_results["SQL"].startswith("problem: It has no tables yet")


def test_missing_odbc_driver_lists_installed_drivers(doctor, mariadb):
    check_results = doctor(
        MAILROOM_DATABASE_URL=f"mssql+pyodbc://{LOOPBACK}/x?driver=ODBC+Driver+99"
    )
    assert check_results["SQL driver"].startswith("problem: ODBC Driver 99 is not installed")
    assert mariadb.driver in check_results["SQL driver"]
    assert "SQL" not in check_results


def test_reports_unreachable_database_or_invalid_url(doctor, mariadb):
    unreachable_url = mariadb.create_database((LOOPBACK, find_free_port()))
    assert doctor(MAILROOM_DATABASE_URL=unreachable_url)["SQL"].startswith(
        "problem: The database cannot be"
    )
    assert "not a SQLAlchemy URL" in doctor(MAILROOM_DATABASE_URL="Server=x")["SQL driver"]


def test_reports_newer_schema_revision(doctor, harness):
    assert doctor()["SQL"].startswith("ok: It can be read and written")
    with closing(sqlite3.connect(harness.root / "mailroom.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    assert doctor()["SQL"].startswith("problem: A newer Mailroom wrote it")


def test_reads_deployed_app_health_from_sql(doctor, harness):
    def check_app():
        return doctor("--remote", MAILROOM_DATABASE_URL=harness.services.database.engine.url)["app"]

    assert check_app().startswith("problem: These stages are not running: ingestion, ")
    harness.run_timers()
    assert check_app().startswith("ok")
    harness.override_settings(scanning=ScannerSettings((LOOPBACK, find_free_port())))
    harness.process_file("one.pdf", make_invoice_pdf())
    assert check_app().startswith("problem: Work is waiting. The virus scanner at")


@pytest.mark.parametrize(
    ("actual_limit", "configured_limit", "expected_prefix"),
    [
        ("4M", "", "ok: ClamAV"),
        ("4M", "4", "ok: ClamAV"),
        ("2M", "", "warning: ClamAV"),
        ("2M", "2", "warning: ClamAV"),
        ("2M", "4", "problem: MAILROOM_CLAMD_MAX_MB says 4"),
    ],
)
def test_probes_actual_scanner_size_limit(
    doctor, clamd, actual_limit, configured_limit, expected_prefix
):
    address = "{}:{}".format(*clamd.restart_server(MaxFileSize=actual_limit).address)
    check_results = doctor(
        MAILROOM_CLAMD=address, MAILROOM_CLAMD_MAX_MB=configured_limit, MAILROOM_MAX_FILE_MB=3
    )
    assert check_results["scanner"].startswith(expected_prefix)


def test_reports_unreachable_scanner(doctor):
    assert (
        "does not respond. Start clamd"
        in doctor(MAILROOM_CLAMD=f"{LOOPBACK}:{find_free_port()}")["scanner"]
    )


def test_warns_about_stale_signatures(doctor):
    # A custom signature file has no date, so this test needs a fake clamd.
    class OldClamd(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(64)
            self.request.sendall(b"ClamAV 1.4.3/27100/Mon Jan  1 09:30:00 2024\0")

    with serve_in_background(socketserver.ThreadingTCPServer((LOOPBACK, 0), OldClamd)) as server:
        check_result = doctor(MAILROOM_CLAMD="{}:{}".format(*server.server_address))["scanner"]
    assert check_result == "warning: Signatures date from 2024-01-01. Run freshclam."


def test_reports_ocr_startup_failure(doctor, tmp_path):
    (tmp_path / "file").touch()
    check_result = doctor(ocr=True, MAILROOM_CACHE=tmp_path / "file" / "cache")["OCR"]
    assert check_result.startswith("problem")
    assert "Set MAILROOM_CACHE to a writable directory" in check_result


def test_checks_document_intelligence_when_configured(doctor):
    endpoint = f"http://{LOOPBACK}:{find_free_port()}"
    check_results = doctor(MAILROOM_DI_ENDPOINT=endpoint, MAILROOM_DI_KEY="key")
    assert check_results["Document Intelligence"].startswith("problem")
    assert "unset MAILROOM_DI_ENDPOINT" in check_results["Document Intelligence"]
