"""Composition root: the stores and engines of a host."""

import tempfile
import uuid
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL

from pipeline.database.migrate import upgrade_database
from pipeline.domain.jobs import Job
from shared.errors import MisconfiguredError
from shared.sandbox.pool import Sandbox
from shared.settings import MEGABYTE, Settings
from shared.sql_connection import Database
from shared.storage.blob_cache import BlobCache
from shared.storage.blobs import BlobStore
from shared.storage.names import CONTAINERS, INCOMING, QUEUES, get_poison_queue_name
from shared.storage.queues import Queues

if TYPE_CHECKING:
    from pipeline.runtime.catalog_snapshot import CatalogSnapshot
    from shared.clamd import ClamdClient


@dataclass
class Services:
    settings: Settings
    database: Database
    blobs: BlobStore
    queues: Queues
    sandbox: Sandbox
    # This process's private temporary directory, and the id under which it claims jobs.
    temp_directory: Path
    worker_id: str

    # Per-process state cached between jobs.
    catalog_snapshot: CatalogSnapshot | None = None
    heartbeats: dict[str, float] = field(default_factory=dict)
    # Claims not yet released because SQL was unavailable, with the column changes that release
    # them.
    pending_releases: deque[tuple[Job, dict[str, Any]]] = field(default_factory=deque)

    def __post_init__(self) -> None:
        temp_megabytes = self.settings.limits.temp_megabytes
        budget_bytes = temp_megabytes * MEGABYTE if temp_megabytes else None
        self.files = BlobCache(self.blobs, self.temp_directory, budget_bytes)

    @cached_property
    def scanner(self) -> ClamdClient | None:
        from shared.clamd import ClamdClient

        scanning = self.settings.scanning
        return ClamdClient(scanning.address, scanning.megabytes) if scanning.address else None

    def close(self) -> None:
        self.sandbox.close()
        self.database.close()


def open_database(settings: Settings, default_url: URL | None = None) -> Database:
    url = settings.database_url or default_url
    if url is None:
        raise MisconfiguredError("MAILROOM_DATABASE_URL is not set.")
    database = Database(url, settings.client_id)
    upgrade_database(database)
    return database


def open_azure_storage(settings: Settings) -> tuple[BlobStore, Queues]:
    from shared.storage.azure_blobs import AzureBlobStore
    from shared.storage.azure_queues import AzureQueues

    if settings.storage is None:
        raise MisconfiguredError(
            "Neither AzureWebJobsStorage nor AzureWebJobsStorage__accountName is set."
        )
    blobs, queues = AzureBlobStore(settings.storage), AzureQueues(settings.storage)
    # On Azure the deployment template creates these. A new Azurite instance is empty.
    if blobs.is_local:
        for container in CONTAINERS:
            blobs.create_container(container)
        for queue in (*QUEUES, *map(get_poison_queue_name, QUEUES)):
            queues.create_queue(queue)
    return blobs, queues


def _prepare_sqlite_directory(database: Database) -> None:
    url = database.engine.url
    if url.get_backend_name() == "sqlite" and url.database:
        directory = Path(url.database).parent
        if (directory / INCOMING).is_dir():
            raise MisconfiguredError(
                f"{url.database} belongs to a local data directory, not to Azure Storage. "
                "Set MAILROOM_DATABASE_URL to a separate database."
            )
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)


def connect_to_deployment(settings: Settings) -> Services:
    """Create the services from `settings` alone, as under the Functions host."""
    stores = open_azure_storage(settings)
    if settings.database_url:
        _prepare_sqlite_directory(Database(settings.database_url))
    return Services(
        settings,
        open_database(settings),
        *stores,
        Sandbox(settings.workers, settings.limits),
        Path(tempfile.mkdtemp(prefix="mailroom-")),
        f"instance-{uuid.uuid4().hex[:16]}",
    )
