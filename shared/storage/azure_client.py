"""Client construction and error translation for Azure blobs and queues."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from azure.core.exceptions import AzureError, ClientAuthenticationError, HttpResponseError
from azure.storage.blob import BlobServiceClient
from azure.storage.queue import QueueServiceClient

from shared import credentials
from shared.errors import MisconfiguredError, UnavailableError
from shared.settings import MEGABYTE, StorageSettings

# The newest API version that the pinned Azurite accepts without --skipApiVersionCheck.
_API_VERSION = "2025-11-05"
# The SDK's default retries block for over a minute. Job-level retries do not block a worker.
_CLIENT_OPTIONS: dict[str, Any] = {
    "api_version": _API_VERSION,
    "retry_total": 1,
    "initial_backoff": 0,
    "increment_base": 1,
    "random_jitter_range": 1,
    "connection_timeout": 10,
    "max_single_put_size": 8 * MEGABYTE,
    "max_single_get_size": 8 * MEGABYTE,
}


def create_storage_client[Client: (BlobServiceClient, QueueServiceClient)](
    client_class: type[Client], storage: StorageSettings, endpoint: str | None
) -> Client:
    if endpoint is not None:
        return client_class(
            endpoint, credentials.get_credential(storage.client_id), **_CLIENT_OPTIONS
        )
    try:
        return client_class.from_connection_string(
            storage.connection_string or "", **_CLIENT_OPTIONS
        )
    except ValueError:
        raise MisconfiguredError("AzureWebJobsStorage is not a valid connection string.") from None


@contextmanager
def translate_storage_errors() -> Iterator[None]:
    """Translate SDK errors into Mailroom errors.

    SDK messages are omitted because they can contain blob names.
    """
    try:
        yield
    except AzureError as error:
        status_code = error.status_code if isinstance(error, HttpResponseError) else None
        if isinstance(error, ClientAuthenticationError) or status_code in (401, 403):
            raise MisconfiguredError(
                "Storage authentication failed. Check AzureWebJobsStorage and the identity's roles."
            ) from error
        if status_code is None or not 400 <= status_code < 500 or status_code in (408, 429):
            raise UnavailableError("Storage cannot be reached.") from error
        raise
