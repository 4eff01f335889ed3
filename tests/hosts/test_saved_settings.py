"""The safeguards that a data directory keeps for later shells."""

import shutil
from decimal import Decimal

import pytest

from pipeline.hosts.data_directory import DataDirectory
from pipeline.runtime.settings_watcher import SettingsWatcher
from shared.errors import MisconfiguredError
from shared.private_files import create_private_directory, load_review_token
from shared.saved_settings import load_directory_settings, save_settings
from shared.settings import load_settings
from tests.harness import make_invoice_pdf, parse_json_lines, run_mailroom

SAFEGUARDS = {
    "MAILROOM_MIN_CONFIDENCE": "0.9",
    "MAILROOM_APPROVE_ALWAYS": "yes",
    "MAILROOM_APPROVE_ABOVE": "100",
    "MAILROOM_APPROVE_BELOW_GRADE": "b",
    "MAILROOM_CLAMD": "127.0.0.1:3310",
    "MAILROOM_DATABASE_URL": "mssql+pyodbc://sql.invalid/mailroom?Encrypt=yes",
}


def test_later_shell_keeps_approval_limit_and_database(tmp_path):
    data_directory = tmp_path / "data"
    data_directory.mkdir()
    data_directory.chmod(0o755)
    for name in ("first", "second", "second.part"):
        (tmp_path / name).write_bytes(make_invoice_pdf(name))
    options = ("--data", data_directory, "--json")
    database_url = f"sqlite:///{tmp_path}/books.db"
    run_mailroom(
        "run",
        *(tmp_path / "first", *options),
        MAILROOM_APPROVE_ABOVE=100,
        MAILROOM_DATABASE_URL=database_url,
    )
    (tmp_path / "second").write_bytes(make_invoice_pdf("QP-2002", price="7.00"))

    result = run_mailroom("run", tmp_path / "second", tmp_path / "second.part", *options)

    (record,) = parse_json_lines(result)
    assert record["state"] == "NEEDS_REVIEW"
    assert any("100" in finding["message"] for finding in record["findings"])
    assert "second.part was skipped" in result.stderr
    assert not (data_directory / "mailroom.db").exists()
    assert data_directory.stat().st_mode & 0o777 == 0o700


def test_saved_value_lasts_until_it_is_changed(tmp_path):
    save_settings(tmp_path, SAFEGUARDS)
    save_settings(tmp_path, {"MAILROOM_APPROVE_ABOVE": " "})
    assert load_directory_settings(tmp_path, {}) == load_settings(SAFEGUARDS)

    save_settings(tmp_path, {"MAILROOM_APPROVE_ABOVE": "Off", "MAILROOM_DATABASE_URL": "off"})
    settings = load_directory_settings(tmp_path, {})
    assert (settings.policy.approve_above, settings.database_url) == (None, None)
    assert settings.policy.approve_always


@pytest.mark.parametrize(
    "url",
    [
        "mariadb+pyodbc://rana:hunter2@sql.invalid/mailroom",
        "mssql+pyodbc:///?odbc_connect=PWD%3Dhunter2",
    ],
)
def test_database_password_is_required_instead_of_saved(tmp_path, url):
    save_settings(tmp_path, {"MAILROOM_DATABASE_URL": url})
    assert "hunter2" not in (tmp_path / ".settings.json").read_text()
    with pytest.raises(MisconfiguredError, match="MAILROOM_DATABASE_URL is not set"):
        load_directory_settings(tmp_path, {})
    assert load_directory_settings(tmp_path, {"MAILROOM_DATABASE_URL": url}).database_url == url


def test_publication_waits_for_webhook_secret(harness, webhook):
    url = {"MAILROOM_WEBHOOK_URL": f"{webhook.url}?sig=hunter2"}
    secret = {"MAILROOM_WEBHOOK_SECRET": "hunter2"}
    save_settings(harness.root, url | secret | {"MAILROOM_WEBHOOK_TYPES": "invoice,index-card"})
    assert "hunter2" not in (harness.root / ".settings.json").read_text()

    harness.override_settings(webhook=load_directory_settings(harness.root, url).webhook)
    (job,) = harness.process_file("a.pdf", make_invoice_pdf())
    assert (job.state, webhook.posts) == ("APPROVED", [])
    assert "Set MAILROOM_WEBHOOK_SECRET again" in job.error

    harness.override_settings(webhook=load_directory_settings(harness.root, url | secret).webhook)
    harness.expire_delays()
    assert harness.services.settings.webhook.types == ("invoice", "index-card")
    assert "Mailroom-Signature" in webhook.posts[0].headers


def test_keeps_webhook_types_of_earlier_release(tmp_path):
    (tmp_path / ".webhook-types").write_text("invoice\nindex-card")
    save_settings(tmp_path, {"MAILROOM_APPROVE_ABOVE": "100"})
    webhook = load_directory_settings(tmp_path, {}).webhook
    assert webhook.types == ("invoice", "index-card")
    assert webhook.missing_names == ("MAILROOM_WEBHOOK_URL",)


def test_copied_directory_uses_its_own_database(tmp_path):
    database_path = tmp_path / "data/books.db"
    database_path.parent.mkdir()
    database_path.touch()
    save_settings(database_path.parent, {"MAILROOM_DATABASE_URL": f"sqlite:///{database_path}"})
    copy = shutil.copytree(database_path.parent, tmp_path / "copy")
    assert load_directory_settings(copy, {}).database_url == f"sqlite:///{copy}/books.db"
    (copy / "books.db").unlink()
    with pytest.raises(MisconfiguredError, match=r"books\.db, is missing"):
        load_directory_settings(copy, {})


def test_does_not_start_empty_database_for_stored_files(tmp_path):
    (tmp_path / ".runs").mkdir()
    (tmp_path / "original-files/march").mkdir(parents=True)
    with pytest.raises(MisconfiguredError, match="set MAILROOM_DATABASE_URL"):
        DataDirectory(tmp_path).load_settings()


def test_running_process_adopts_later_change(harness, monkeypatch):
    monkeypatch.setenv("MAILROOM_APPROVE_ABOVE", "5000")
    save_settings(harness.root)
    watcher = SettingsWatcher(harness.root, harness.services)
    save_settings(harness.root, {"MAILROOM_APPROVE_ABOVE": "100"})
    watcher.refresh_settings()
    assert harness.services.settings.policy.approve_above == Decimal(100)


def test_generated_token_is_stable_and_private(tmp_path):
    token = load_review_token(tmp_path)
    assert len(token) >= 43 and load_review_token(tmp_path) == token
    assert [path.stat().st_mode & 0o777 for path in tmp_path.iterdir()] == [0o600]


def test_refuses_shared_temporary_directory(tmp_path):
    tmp_path.chmod(0o1777)
    with pytest.raises(MisconfiguredError, match="shared with other accounts"):
        create_private_directory(tmp_path)
    assert tmp_path.stat().st_mode & 0o7777 == 0o1777
