"""The checks of `mailroom doctor`. They do not create a data directory, container or table."""

import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from sqlalchemy import URL, exc

from pipeline.cli.unknown_settings import describe_unknown_settings, get_configured_names
from pipeline.database.jobs import check_write_permission
from pipeline.database.migrate import get_current_revision, list_revisions
from pipeline.domain.pages import deserialize_page
from pipeline.engines import sandbox_api
from pipeline.hosts.data_directory import DataDirectory
from pipeline.use_cases.health import get_stage_health
from pipeline.web.authorization import load_access_settings
from shared.clamd import ClamdClient
from shared.errors import MailroomError
from shared.sandbox.pool import Sandbox
from shared.saved_settings import read_saved_values
from shared.settings import MEGABYTE, Settings, load_settings
from shared.sql_connection import Database, get_utc_now
from shared.storage.names import CONTAINERS, QUEUES, UNPROCESSED

_OCR_TEST_TEXT = "Mailroom reads 2468"
_MAX_SIGNATURE_AGE = timedelta(days=7)
_DEPLOYMENT_GUIDE = "docs/deployment.md"
_SIGN_IN_HINT = "On your own machine, run `az login` as an operator, from one of officeAddresses."


@dataclass(frozen=True)
class CheckResult:
    status: Literal["ok", "skipped", "warning", "problem"]
    detail: str
    fix: str | None = None


def run_all_checks(data_directory: DataDirectory | None) -> Iterator[tuple[str, CheckResult]]:
    """Yield (name, result) for each check of `data_directory`, or of the configured deployment if
    it is None.
    """
    result = _run_check(
        lambda: _check_settings(data_directory), "Correct it. The other checks need valid settings."
    )
    yield "settings", result
    if result.status == "problem":
        return
    settings = data_directory.load_settings() if data_directory else load_settings()
    if data_directory:
        yield (
            "storage",
            _run_check(
                lambda: _check_data_directory(settings, data_directory), "Give another --data."
            ),
        )
    else:
        yield (
            "storage",
            _run_check(
                lambda: _check_storage_account(settings), f"Check the endpoints. {_SIGN_IN_HINT}"
            ),
        )
    yield from _run_sql_checks(settings, data_directory)
    scanner_fix = "Start clamd, or correct MAILROOM_CLAMD. It can take minutes to load signatures."
    yield (
        "scanner",
        _run_check(lambda: _check_scanner(settings, data_directory is None), scanner_fix),
    )
    yield (
        "OCR",
        _run_check(lambda: _check_ocr(settings), "Run `pip install -r requirements.txt` again."),
    )
    intelligence_fix = (
        "Correct the MAILROOM_DI_ settings, or unset MAILROOM_DI_ENDPOINT to go without."
    )
    yield (
        "Document Intelligence",
        _run_check(lambda: _check_document_intelligence(settings), intelligence_fix),
    )


def _run_check(check: Callable[[], CheckResult], fix: str) -> CheckResult:
    try:
        return check()
    except (MailroomError, OSError) as error:
        return CheckResult("problem", str(error), fix)


def _check_settings(data_directory: DataDirectory | None) -> CheckResult:
    load_access_settings()
    saved_text = ""
    if data_directory:
        data_directory.load_settings()
        if saved_names := read_saved_values(data_directory.root).keys() - get_configured_names():
            saved_text = f" Saved in the data directory: {', '.join(sorted(saved_names))}."
    if unknown_settings := describe_unknown_settings():
        return CheckResult("warning", *unknown_settings)
    configured_names = ", ".join(sorted(get_configured_names())) or "none"
    return CheckResult("ok", f"Set: {configured_names}.{saved_text} The rest are defaults.")


def _check_data_directory(settings: Settings, data_directory: DataDirectory) -> CheckResult:
    existing_directory = next(
        path for path in (data_directory.root, *data_directory.root.parents) if path.exists()
    )
    try:
        tempfile.TemporaryFile(dir=existing_directory).close()
    except OSError as error:
        raise OSError(
            f"Nothing can be written in {existing_directory}: {error.strerror}."
        ) from error
    if data_directory.is_azurite_backed(is_requested=False) and not shutil.which("node"):
        detail = f"{data_directory.root} keeps its files in Azurite, and `node` is not on the PATH."
        return CheckResult("problem", detail, "Install Node.js 26 or later.")
    free_megabytes = shutil.disk_usage(existing_directory).free // MEGABYTE
    detail = f"{data_directory.root} can be written, and has {free_megabytes:,} MB free."
    # A file is stored up to four times: incoming, scanned, original and split into parts.
    if free_megabytes < 4 * settings.limits.file_megabytes:
        return CheckResult("warning", detail, "Free some space: the largest files would not fit.")
    return CheckResult("ok", detail)


def _check_storage_account(settings: Settings) -> CheckResult:
    from azure.storage.blob import BlobServiceClient
    from azure.storage.queue import QueueServiceClient

    from shared.storage.azure_client import create_storage_client, translate_storage_errors

    if (storage := settings.storage) is None:
        fix = (
            f"Set AzureWebJobsStorage__blobServiceUri and __queueServiceUri ({_DEPLOYMENT_GUIDE})."
        )
        return CheckResult("problem", "AzureWebJobsStorage is not set.", fix)
    blobs = create_storage_client(BlobServiceClient, storage, storage.blob_endpoint)
    queues = create_storage_client(QueueServiceClient, storage, storage.queue_endpoint)
    with translate_storage_errors():
        existing_names = {container.name for container in blobs.list_containers()}
        existing_names |= {queue.name for queue in queues.list_queues()}
        if missing_names := [name for name in (*CONTAINERS, *QUEUES) if name not in existing_names]:
            fix = "Deploy infra/main.bicep. On Azurite, start the app once."
            return CheckResult("problem", f"These are missing: {', '.join(missing_names)}.", fix)
        probe_blob = blobs.get_blob_client(UNPROCESSED, f".doctor-{uuid.uuid4().hex}")
        probe_blob.upload_blob(b"")
        probe_blob.delete_blob()
    return CheckResult(
        "ok", f"{blobs.account_name} has its containers and queues, and can be written."
    )


def _run_sql_checks(
    settings: Settings, data_directory: DataDirectory | None
) -> Iterator[tuple[str, CheckResult]]:
    url = settings.database_url or (
        data_directory and URL.create("sqlite", database=str(data_directory.database_path))
    )
    if not url:
        fix = f"Set it to the URL among the template's outputs ({_DEPLOYMENT_GUIDE})."
        yield "SQL", CheckResult("problem", "MAILROOM_DATABASE_URL is not set.", fix)
        return
    try:
        database = Database(url, settings.client_id)
    except MailroomError as error:
        fix = "Correct the URL, or install its driver (Debian: unixodbc and msodbcsql18)."
        yield "SQL driver", CheckResult("problem", str(error), fix)
        return
    with closing(database):
        yield "SQL driver", (driver_result := _check_sql_driver(database))
        if driver_result.status == "problem":
            return
        fix = "Check that the database is up and that the URL is right."
        if database.engine.dialect.name == "mssql":
            fix += f" {_SIGN_IN_HINT}"
        yield (
            "SQL",
            (result := _run_check(lambda: _check_database(database, data_directory is None), fix)),
        )
        if data_directory is None and result.status == "ok":
            yield "app", _run_check(lambda: _check_deployed_app(database), fix)


def _check_sql_driver(database: Database) -> CheckResult:
    dialect = database.engine.dialect
    if dialect.driver != "pyodbc":
        return CheckResult("ok", f"{dialect.name} through {dialect.driver}.")
    (connection_string, *_), _ = dialect.create_connect_args(database.engine.url)
    driver_match = re.search(r"(?i)(?:^|;)\s*driver=\{?([^;}]+)", connection_string)
    installed_drivers = dialect.loaded_dbapi.drivers()
    if driver_match is None:
        return CheckResult("skipped", "The URL names no ODBC driver, so it has to name a DSN.")
    if (
        driver_match[1].lower() in map(str.lower, installed_drivers)
        or Path(driver_match[1]).is_file()
    ):
        return CheckResult("ok", f"{driver_match[1]} is installed.")
    return CheckResult(
        "problem",
        f"{driver_match[1]} is not installed. Installed: {', '.join(installed_drivers) or 'none'}.",
        "Install it (Microsoft's package is msodbcsql18), or name another in the URL.",
    )


def _check_database(database: Database, is_deployed: bool) -> CheckResult:
    url, revision = database.engine.url, None
    # Connecting to SQLite would create its file.
    if url.get_backend_name() != "sqlite" or Path(url.database or "").exists():
        try:
            with database.open_connection() as connection:
                revision = get_current_revision(connection)
            if revision == list_revisions()[-1]:
                with database.begin_transaction() as connection:
                    check_write_permission(connection)
                return CheckResult(
                    "ok", f"It can be read and written, and is at revision {revision}."
                )
        except exc.DBAPIError as error:
            return CheckResult("problem", f"It refused: {error.orig}", "Check this login's roles.")
    if revision and revision not in list_revisions():
        return CheckResult("problem", "A newer Mailroom wrote it.", "Upgrade this Mailroom.")
    state = f"It is at the older revision {revision}" if revision else "It has no tables yet"
    if is_deployed:
        fix = "Run infra/grant.sql and publish the app, which migrates it within a minute."
        return CheckResult("problem", f"{state}.", fix)
    return CheckResult("ok", f"{state}. The next run brings it up to date.")


def _check_deployed_app(database: Database) -> CheckResult:
    """Check the stage health that the deployed app records in `database`.

    This covers services that only the app can reach.
    """
    with database.open_connection() as connection:
        stages = get_stage_health(connection)
    if stopped_stages := [stage["stage"] for stage in stages if stage["status"] == "stopped"]:
        fix = "Start or publish the app, run infra/grant.sql, and read its exceptions in the log."
        return CheckResult(
            "problem", f"These stages are not running: {', '.join(stopped_stages)}.", fix
        )
    if causes := sorted({stage["waiting_for"] for stage in stages} - {None}):
        fix = "Fix the cause in the deployed app. Jobs then resume automatically."
        return CheckResult("problem", f"Work is waiting. {' '.join(causes)}", fix)
    return CheckResult("ok", "It is running, and no job is blocked.")


def _check_scanner(settings: Settings, is_deployed: bool) -> CheckResult:
    scanning, max_file_megabytes = settings.scanning, settings.limits.file_megabytes
    if scanning.address is None:
        if is_deployed and not scanning.switched_off:
            return CheckResult("skipped", "Only the app can reach it. If it fails, `app` says so.")
        fix = "Set MAILROOM_CLAMD to clamd's host:port."
        return CheckResult("warning", "Nothing is scanned for viruses.", fix)
    # Omit the configured limit, so that the client probes the actual one.
    clamd, configured_megabytes = ClamdClient(scanning.address), scanning.megabytes
    engine_version, signature_version = clamd.get_versions()
    with suppress(ValueError):
        built_at = datetime.strptime(
            (signature_version or "").partition("/")[2], "%a %b %d %H:%M:%S %Y"
        )
        if get_utc_now() - built_at > _MAX_SIGNATURE_AGE:
            return CheckResult(
                "warning", f"Signatures date from {built_at:%Y-%m-%d}.", "Run freshclam."
            )
    limits_fix = (
        "In clamd.conf, set MaxFileSize, MaxScanSize and StreamMaxLength to "
        f"{max_file_megabytes}M or more, "
        "and AlertExceedsMax to yes."
    )
    if configured_megabytes and not clamd.can_scan_size(
        min(configured_megabytes, max_file_megabytes) * MEGABYTE
    ):
        detail = (
            f"MAILROOM_CLAMD_MAX_MB says {configured_megabytes}, but a test file shows that it "
            "covers less."
        )
        return CheckResult("problem", detail, f"Unset it. {limits_fix}")
    if (
        configured_megabytes < max_file_megabytes
        if configured_megabytes
        else not clamd.can_scan_size(max_file_megabytes * MEGABYTE)
    ):
        detail = (
            f"{engine_version} does not cover {max_file_megabytes} MB, so the largest files will "
            "wait in review."
        )
        return CheckResult("warning", detail, limits_fix)
    return CheckResult("ok", f"{engine_version} covers files of {max_file_megabytes} MB.")


def _check_ocr(settings: Settings) -> CheckResult:
    from PIL import Image, ImageDraw

    image = Image.new("L", (900, 300), 255)
    ImageDraw.Draw(image).text((60, 110), _OCR_TEST_TEXT, 0, font_size=64)
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        closing(Sandbox(1, settings.limits)) as sandbox,
    ):
        scan_path = Path(temp_directory) / "scan.pdf"
        image.save(scan_path, resolution=200)
        ((*_, packed_page),) = sandbox.call_function(
            sandbox_api.read_serialized_pages, scan_path, range(1, 2)
        )
    recognized_text = " ".join(word.text for word in deserialize_page(packed_page).words)
    if recognized_text != _OCR_TEST_TEXT:
        fix = "Delete the cache directory (MAILROOM_CACHE or ~/.cache/mailroom) to rebuild models."
        return CheckResult("problem", f"OCR read {_OCR_TEST_TEXT!r} as {recognized_text!r}.", fix)
    return CheckResult("ok", "A scanned test page was read correctly on this machine.")


def _check_document_intelligence(settings: Settings) -> CheckResult:
    if settings.intelligence is None:
        return CheckResult("skipped", "MAILROOM_DI_ENDPOINT is not set here.")
    from pipeline.document_intelligence.client import check_service

    return CheckResult("ok", check_service(settings))
