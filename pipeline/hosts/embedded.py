"""Queues and workers of the embedded host.

SQL is the source of truth, so the queues can be in memory.
"""

import threading
from collections import deque
from collections.abc import Callable

from pipeline.hosts.thread_group import ThreadGroup
from pipeline.runtime.services import Services
from pipeline.worker.messages import handle_message
from shared.storage.names import QUEUES


class MemoryQueues:
    def __init__(self) -> None:
        # Later stages have priority, so that documents complete while files are still being
        # submitted.
        self._messages = {queue: deque[str]() for queue in reversed(QUEUES)}
        self._message_available = threading.Condition()

    def send_message(self, queue: str, body: str, delay_seconds: int = 0) -> None:
        # Delayed and poison messages are dropped: the sweep enqueues due jobs, and FAILED rows
        # replace the poison queue.
        if queue in self._messages and not delay_seconds:
            with self._message_available:
                self._messages[queue].append(body)
                self._message_available.notify()

    def is_empty(self, queue: str) -> bool:
        return not self._messages.get(queue)

    def filter_messages(self, queue: str, should_keep: Callable[[str, bytes], bool]) -> None:
        """Do nothing: poison messages are not stored."""

    def receive_message(self, timeout_seconds: float) -> tuple[str, str] | None:
        """Return the next (queue, body), or None after `timeout_seconds`."""
        with self._message_available:
            self._message_available.wait_for(lambda: any(self._messages.values()), timeout_seconds)
            ready_queue = next((queue for queue, bodies in self._messages.items() if bodies), None)
            return (ready_queue, self._messages[ready_queue].popleft()) if ready_queue else None


def start_workers(
    threads: ThreadGroup,
    services: Services,
    queues: MemoryQueues,
    refresh_settings: Callable[[], None],
) -> None:
    def process_next_message() -> float:
        if message := queues.receive_message(0.05):
            refresh_settings()
            handle_message(services, message[0], message[1].encode())
        return 0

    # One more thread than parser processes, so that no parser is idle during a commit.
    for _ in range(services.settings.workers + 1):
        threads.start_loop(process_next_message)
