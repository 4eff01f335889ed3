"""Background loops that continue after errors and stop together."""

import logging
import threading
import time
from collections.abc import Callable

from shared.logs import format_traceback, log_event

_JOIN_TIMEOUT_SECONDS = 5


class ThreadGroup:
    def __init__(self) -> None:
        self.stop_event = threading.Event()
        self._threads: list[threading.Thread] = []

    def start_loop(self, task: Callable[[], float], initial_delay: float = 0) -> None:
        """Call `task` repeatedly in a new thread, after `initial_delay`.

        `task` returns the seconds until its next call.
        """

        def run_loop(delay_seconds: float) -> None:
            while not (
                self.stop_event.wait(delay_seconds) if delay_seconds else self.stop_event.is_set()
            ):
                try:
                    delay_seconds = task()
                except Exception as error:
                    log_event("host-error", logging.ERROR, trace=format_traceback(error))
                    delay_seconds = 1

        self._threads.append(threading.Thread(target=run_loop, args=(initial_delay,), daemon=True))
        self._threads[-1].start()

    def start_periodic_task(self, interval_seconds: float, task: Callable[[], object]) -> None:
        def run_task() -> float:
            started_at = time.monotonic()
            task()
            # Lengthen the interval for a slow task, so that it runs less than 10% of the time.
            return max(interval_seconds, 10 * (time.monotonic() - started_at))

        self.start_loop(run_task, initial_delay=interval_seconds)

    def join_threads(self) -> None:
        """Wait up to _JOIN_TIMEOUT_SECONDS for the threads.

        A thread blocked on a slow service is abandoned; its claim is still released.
        """
        deadline = time.monotonic() + _JOIN_TIMEOUT_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
