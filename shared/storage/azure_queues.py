"""Queues implementation for Azure Storage and Azurite."""

import base64
from collections.abc import Callable
from contextlib import suppress

from azure.core.exceptions import ResourceExistsError, ResourceNotFoundError
from azure.storage.queue import QueueClient, QueueServiceClient

from shared.settings import StorageSettings
from shared.storage.azure_client import create_storage_client, translate_storage_errors

NEVER_EXPIRES = -1
_MAX_BATCH_SIZE = 32
_VISIBILITY_SECONDS_PER_BATCH = 2


class AzureQueues:
    def __init__(self, storage: StorageSettings) -> None:
        self._service = create_storage_client(QueueServiceClient, storage, storage.queue_endpoint)
        self._clients: dict[str, QueueClient] = {}

    def get_client(self, queue: str) -> QueueClient:
        if queue not in self._clients:
            self._clients[queue] = self._service.get_queue_client(queue)
        return self._clients[queue]

    def create_queue(self, queue: str) -> None:
        with translate_storage_errors(), suppress(ResourceExistsError):
            self.get_client(queue).create_queue()

    def send_message(self, queue: str, body: str, delay_seconds: int = 0) -> None:
        # The Functions host expects base64, but the SDK does not encode messages.
        self.send_raw_message(queue, base64.b64encode(body.encode()).decode(), delay_seconds)

    def send_raw_message(self, queue: str, content: str, delay_seconds: int = 0) -> None:
        """Send `content` without encoding it, creating `queue` if it does not exist."""

        def send_content() -> None:
            self.get_client(queue).send_message(
                content, visibility_timeout=delay_seconds, time_to_live=NEVER_EXPIRES
            )

        with translate_storage_errors():
            try:
                send_content()
            except ResourceNotFoundError:
                self.create_queue(queue)
                send_content()

    def is_empty(self, queue: str) -> bool:
        with translate_storage_errors(), suppress(ResourceNotFoundError):
            return not self.get_client(queue).peek_messages(1)
        return True

    def count_messages(self, queue: str) -> int:
        with translate_storage_errors(), suppress(ResourceNotFoundError):
            return self.get_client(queue).get_queue_properties().approximate_message_count or 0
        return 0

    def filter_messages(self, queue: str, should_keep: Callable[[str, bytes], bool]) -> None:
        message_count, client = self.count_messages(queue), self.get_client(queue)
        with translate_storage_errors():
            if message_count > _MAX_BATCH_SIZE:
                messages = client.receive_messages(
                    messages_per_page=_MAX_BATCH_SIZE,
                    max_messages=message_count,
                    visibility_timeout=_VISIBILITY_SECONDS_PER_BATCH
                    * message_count
                    // _MAX_BATCH_SIZE,
                )
            # Peek first: receiving would hide the messages from an operator who is inspecting the
            # queue.
            elif message_count and not all(
                should_keep(message.id, _decode_message_or_raw(message.content))
                for message in client.peek_messages(_MAX_BATCH_SIZE)
            ):
                messages = client.receive_messages(
                    messages_per_page=message_count,
                    max_messages=message_count,
                    visibility_timeout=1,
                )
            else:
                return
            for message in messages:
                if not should_keep(message.id, _decode_message_or_raw(message.content)):
                    client.delete_message(message)


def decode_message(content: str | None) -> bytes:
    """Decode base64 `content`. Raise ValueError if the Functions host could not decode it."""
    return base64.b64decode(content or "", validate=True)


def _decode_message_or_raw(content: str | None) -> bytes:
    """Decode base64 `content`, or return its raw bytes if it is not valid base64."""
    try:
        return decode_message(content)
    except ValueError:
        return (content or "").encode()
