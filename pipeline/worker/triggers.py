"""Handlers for the Functions triggers.

The first call in a process connects using the app settings.
"""

import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pipeline.database import schedule
from pipeline.runtime.services import Services, connect_to_deployment
from pipeline.runtime.settings_watcher import SettingsWatcher
from pipeline.runtime.unit_of_work import suppress_post_commit_errors
from pipeline.worker import sweep
from pipeline.worker.messages import handle_message
from shared.private_files import create_private_directory, load_review_token
from shared.saved_settings import get_sqlite_path, load_directory_settings, save_settings
from shared.settings import is_on_azure, load_settings

_lock = threading.Lock()
_services: Services | None = None
_refresh_settings: Callable[[], None] | None = None


def get_services() -> Services:
    with _lock:
        if _services is None:
            _connect_services()
        elif _refresh_settings:
            _refresh_settings()
        assert _services
        return _services


def _connect_services() -> None:
    settings = load_settings()
    services = connect_to_deployment(settings)
    if is_on_azure() or not services.blobs.is_local:
        set_services(services)
        return
    # Under `func start`, the data directory is the one that contains the SQLite file.
    sqlite_path = get_sqlite_path(settings.database_url)
    directory = sqlite_path.parent if sqlite_path else Path("mailroom-data")
    try:
        create_private_directory(directory)
        save_settings(directory)
        review_token = settings.review_token or load_review_token(directory)
        services.settings = replace(load_directory_settings(directory), review_token=review_token)
    except BaseException:
        services.close()
        raise
    set_services(services, SettingsWatcher(directory, services).refresh_settings)


def set_services(
    services: Services | None, refresh_settings: Callable[[], None] | None = None
) -> None:
    """Set the process-wide `services`. `refresh_settings` is called before each invocation."""
    global _services, _refresh_settings
    _services, _refresh_settings = services, refresh_settings


def handle_queue_trigger(queue: str, body: bytes) -> None:
    with suppress_post_commit_errors():
        handle_message(get_services(), queue, body)


def handle_sweep_timer() -> None:
    services = get_services()
    schedule.correct_future_times(services.database)
    sweep.run_sweep(services)


def handle_regroup_timer() -> None:
    from pipeline.worker.regrouping import TIMEOUT_SECONDS, run_regrouping

    run_regrouping(get_services(), TIMEOUT_SECONDS)


def handle_audit_timer() -> None:
    from pipeline.worker.integrity_audit import run_integrity_audit

    services = get_services()
    sweep.run_audit(services, sweep.LISTING_TIMEOUT_SECONDS)
    run_integrity_audit(services, sweep.LISTING_TIMEOUT_SECONDS)
