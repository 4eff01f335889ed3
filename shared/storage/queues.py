"""The queue interface. A message only identifies a job row; the state is in SQL."""

from collections.abc import Callable
from typing import Protocol


class Queues(Protocol):
    def send_message(self, queue: str, body: str, delay_seconds: int = 0) -> None: ...

    def is_empty(self, queue: str) -> bool:
        """Return whether `queue` has no visible messages."""

    def filter_messages(self, queue: str, should_keep: Callable[[str, bytes], bool]) -> None:
        """Delete each message in `queue` for which `should_keep(message_id, body)` returns
        False.
        """
