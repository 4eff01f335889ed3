"""Open the host selected by a command's options: embedded, Azurite or a remote deployment."""

import logging
import shutil
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import URL

from pipeline.database import key_values, migrate, schedule
from pipeline.engines import sandbox_api
from pipeline.hosts.data_directory import RUN_PREFIX, DataDirectory
from pipeline.hosts.embedded import MemoryQueues, start_workers
from pipeline.hosts.thread_group import ThreadGroup
from pipeline.runtime.services import Services, connect_to_deployment, open_database
from pipeline.runtime.settings_watcher import SettingsWatcher
from pipeline.runtime.unit_of_work import suppress_post_commit_errors
from pipeline.use_cases.health import SHUTDOWN_MARKER
from pipeline.worker import sweep, triggers
from shared.errors import UnavailableError
from shared.gc_control import freeze_allocations
from shared.logs import add_log_handler, logger
from shared.private_files import load_review_token
from shared.sandbox.pool import Sandbox
from shared.saved_settings import save_settings
from shared.settings import Settings, StorageSettings, load_settings
from shared.sql_connection import Database
from shared.storage.blobs import BlobStore
from shared.storage.local_blobs import LocalBlobStore
from shared.storage.names import CONTAINERS, QUEUES, get_poison_queue_name
from shared.storage.queues import Queues

if TYPE_CHECKING:
    from pipeline.hosts.azurite import AzuriteInstance
    from pipeline.hosts.functions_emulator import QueueListener

_MAX_LOG_BYTES = 20_000_000


@dataclass
class Host:
    services: Services
    # None for a remote deployment, which has its own workers.
    data_directory: DataDirectory | None = None
    azurite: AzuriteInstance | None = None
    threads: ThreadGroup = field(default_factory=ThreadGroup)
    listeners: list[QueueListener] = field(default_factory=list)
    is_started: bool = False
    refresh_settings: Callable[[], None] = lambda: None

    def start_workers(self, input_files: Mapping[str, Path] | None = None) -> None:
        """Start the workers. `input_files` maps upload ids to local files, for restoring blobs that
        Azurite lost.
        """
        if self.data_directory is None or self.is_started:
            return
        self.is_started = True
        self._release_orphaned_claims()
        if self.azurite and self.azurite.recovery_marker.exists():
            from pipeline.hosts.azurite_recovery import recover_blobs

            if recover_blobs(self.services, input_files or {}):
                self.azurite.recovery_marker.unlink(missing_ok=True)
        with self.services.database.begin_transaction() as connection:
            schedule.reset_schedule(connection)
        correct_future_times = partial(schedule.correct_future_times, self.services.database)
        correct_future_times()
        self.threads.start_periodic_task(5, correct_future_times)
        sweep.retry_pending_deletions(self.services)
        sweep.enqueue_due_jobs(self.services)
        self.threads.start_periodic_task(2, self._release_orphaned_claims)
        if isinstance(self.services.queues, MemoryQueues):
            start_workers(self.threads, self.services, self.services.queues, self.refresh_settings)
            self.threads.start_periodic_task(0.5, lambda: sweep.enqueue_due_jobs(self.services))
        else:
            from pipeline.hosts.functions_emulator import NotifyingQueues, start_triggers

            assert isinstance(self.services.queues, NotifyingQueues)
            self.listeners = start_triggers(self.threads, self.services.queues)

    def check_azurite(self) -> None:
        if self.azurite and self.azurite.has_stopped():
            raise UnavailableError("Azurite has stopped. Run the command again to resume.")

    def stop_workers(self) -> None:
        """Stop the workers and release their claims without consuming an attempt."""
        self.threads.stop_event.set()
        self.services.sandbox.close()
        for listener in self.listeners:
            listener.interrupt_wait()
        self.threads.join_threads()
        for listener in self.listeners:
            listener.wait_for_invocations(0, 5)
        if self.is_started:
            with suppress_post_commit_errors():
                with self.services.database.begin_transaction() as connection:
                    schedule.release_claims(connection, [self.services.worker_id])
                if self.data_directory and self.data_directory.list_live_runs() <= {
                    self.services.worker_id
                }:
                    key_values.set_value(self.services.database, "heartbeat:sweep", SHUTDOWN_MARKER)

    def _release_orphaned_claims(self) -> None:
        assert self.data_directory
        # Read claims before live runs, so that a run that starts between the two reads is not
        # treated as terminated.
        with self.services.database.open_connection() as connection:
            claimants = {
                name
                for name in schedule.get_claiming_workers(connection)
                if name.startswith(RUN_PREFIX)
            }
        if terminated_runs := claimants - self.data_directory.list_live_runs():
            with self.services.database.begin_transaction() as connection:
                schedule.release_claims(connection, terminated_runs)


@contextmanager
def open_database_only(options: Namespace) -> Iterator[Database]:
    """Open only the database, for read-only commands."""
    data_directory = None if options.remote else _get_data_directory(options)
    if data_directory:
        data_directory.require_existing()
    with closing(_open_host_database(_load_checked_settings(options), data_directory)) as database:
        yield database


def _load_checked_settings(options: Namespace) -> Settings:
    if not getattr(options, "remote", False):
        return _get_data_directory(options).load_settings()
    settings = load_settings()
    if settings.database_url:
        # Only the deployed app may migrate its database, because it rejects a schema newer than its
        # own.
        database = Database(settings.database_url, settings.client_id)
        with closing(database), database.open_connection() as connection:
            migrate.require_same_version(connection)
    return settings


@contextmanager
def open_host(
    options: Namespace, create: bool = False, settings: Settings | None = None
) -> Iterator[Host]:
    """Open the host for `options`. Explicit `settings` bypass those saved in the data directory."""
    uses_saved_settings = settings is None
    settings = settings or _load_checked_settings(options)
    with ExitStack() as stack:
        if getattr(options, "remote", False):
            host = Host(stack.enter_context(closing(connect_to_deployment(settings))))
            stack.callback(shutil.rmtree, host.services.temp_directory, ignore_errors=True)
        else:
            if not create:
                _get_data_directory(options).require_existing()
            host = _open_local_host(stack, options, settings)
            if uses_saved_settings:
                # Saved only now, so that a database URL that cannot be opened is not saved.
                root = _get_data_directory(options).root
                save_settings(root)
                host.refresh_settings = SettingsWatcher(root, host.services).refresh_settings
        triggers.set_services(host.services, host.refresh_settings)
        stack.callback(triggers.set_services, None)
        stack.callback(host.stop_workers)
        yield host


def _open_local_host(stack: ExitStack, options: Namespace, settings: Settings) -> Host:
    data_directory = _get_data_directory(options)
    is_azurite_backed = data_directory.is_azurite_backed(getattr(options, "azurite", False))
    worker, temp_directory = stack.enter_context(data_directory.register_run())
    _configure_log_file(stack, data_directory)
    review_token = settings.review_token or load_review_token(data_directory.root)
    settings = replace(settings, review_token=review_token)
    sandbox = stack.enter_context(closing(Sandbox(settings.workers, settings.limits)))
    if getattr(options, "paths", None):
        sandbox.prestart_child(sandbox_api.preload_modules)
    with freeze_allocations():
        database = stack.enter_context(closing(_open_host_database(settings, data_directory)))

    blobs: BlobStore
    queues: Queues
    if is_azurite_backed:
        from pipeline.hosts.azurite import EPHEMERAL_PORTS, run_azurite
        from pipeline.hosts.functions_emulator import NotifyingQueues
        from shared.storage.azure_blobs import AzureBlobStore

        # Only `serve` has ports. It keeps the public key, which storage tools expect.
        ports = getattr(options, "ports", None)
        azurite = stack.enter_context(
            run_azurite(data_directory.azurite_directory, ports or EPHEMERAL_PORTS, not ports)
        )
        storage = StorageSettings(azurite.connection_string)
        settings = replace(settings, storage=storage)
        blobs, queues = AzureBlobStore(storage), NotifyingQueues(storage)
        for queue in (*QUEUES, *map(get_poison_queue_name, QUEUES)):
            queues.create_queue(queue)
    else:
        azurite, blobs, queues = (
            None,
            LocalBlobStore(data_directory.root, temp_directory),
            MemoryQueues(),
        )
    for container in CONTAINERS:
        blobs.create_container(container)
    return Host(
        Services(settings, database, blobs, queues, sandbox, temp_directory, worker),
        data_directory,
        azurite,
    )


def _get_data_directory(options: Namespace) -> DataDirectory:
    return DataDirectory(options.data.expanduser().absolute())


def _open_host_database(settings: Settings, data_directory: DataDirectory | None) -> Database:
    sqlite_url = (
        URL.create("sqlite", database=str(data_directory.database_path)) if data_directory else None
    )
    return open_database(settings, sqlite_url)


def _configure_log_file(stack: ExitStack, data_directory: DataDirectory) -> None:
    if data_directory.log_path.exists() and data_directory.log_path.stat().st_size > _MAX_LOG_BYTES:
        data_directory.log_path.replace(data_directory.log_path.with_suffix(".log.1"))
    handler = logging.FileHandler(data_directory.log_path, encoding="utf-8")
    # Suppress logging errors on a full disk. Jobs report that condition themselves.
    logging.raiseExceptions = False
    add_log_handler(handler)
    stack.callback(logger.removeHandler, handler)
    stack.callback(handler.close)
