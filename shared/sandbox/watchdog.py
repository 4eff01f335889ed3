"""One thread that kills child processes at their deadlines. A timer per call would cost more."""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Watchdog:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._deadlines: dict[subprocess.Popen[bytes], float] = {}
        self._lock = threading.Lock()
        self._is_running = False

    @contextmanager
    def watch_process(self, process: subprocess.Popen[bytes]) -> Iterator[None]:
        """Kill `process` if the block takes longer than the timeout."""
        with self._lock:
            self._deadlines[process] = time.monotonic() + self._timeout_seconds
            if not self._is_running:
                threading.Thread(target=self._enforce_deadlines, daemon=True).start()
                self._is_running = True
        try:
            yield
        finally:
            with self._lock:
                self._deadlines.pop(process, None)

    def _enforce_deadlines(self) -> None:
        while True:
            with self._lock:
                current_time = time.monotonic()
                for process, deadline in list(self._deadlines.items()):
                    if deadline <= current_time:
                        del self._deadlines[process]
                        process.kill()
                if not self._deadlines:
                    self._is_running = False
                    return
                # All timeouts are equal, so a later call cannot have an earlier deadline.
                sleep_seconds = min(self._deadlines.values()) - current_time
            time.sleep(sleep_seconds)
