"""A pool of long-lived parser processes, so that a crash or hang affects only one job."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

from shared.errors import InternalError, MailroomError, UnavailableError
from shared.sandbox.watchdog import Watchdog
from shared.settings import Limits

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
ChildProcess = subprocess.Popen[bytes]

# Added to the parser timeout in the parent, to allow for the child's startup and imports.
_GRACE_SECONDS = 5
# Each child uses one core. Additional threads would only contend for it.
_CHILD_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OMP_THREAD_LIMIT": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    # By default, glibc returns each freed page image to the kernel, and the next one page-faults.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
}
# Environment variables with these fragments are withheld, so that a compromised parser finds no
# credentials.
_SECRET_NAME_FRAGMENTS = (
    "AZURE",
    "IDENTITY_",
    "MSI_",
    "SECRET",
    "_KEY",
    "_URL",
    "TOKEN",
    "CONNECTION",
)


class Sandbox:
    def __init__(self, pool_size: int, limits: Limits) -> None:
        self._limits = limits
        self._slots = threading.Semaphore(pool_size)
        self._lock = threading.Lock()
        self._idle_children: list[ChildProcess] = []
        self._children: set[ChildProcess] = set()
        self._is_closed = False
        self._is_initialized = threading.Event()
        self._is_initialized.set()
        # A child's own watchdog cannot fire while the child is stopped or still starting.
        self._watchdog = Watchdog(limits.parser_seconds + _GRACE_SECONDS)

    def prestart_child(self, initializer: Callable[[], None]) -> None:
        """Start a child process and run `initializer` in the background, to reduce the first call's
        latency.

        Calls wait for it, because starting a second child would be no faster.
        """

        def run_initializer() -> None:
            # Any error will recur in a job, which can report it.
            try:
                with suppress(MailroomError):
                    self._send_request(pickle.dumps((initializer, (), {})))
            finally:
                self._is_initialized.set()

        self._is_initialized.clear()
        threading.Thread(target=run_initializer, daemon=True).start()

    def call_function(
        self,
        function: Callable[Arguments, Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Run `function` in a child process. Return its result or raise its error."""
        request = pickle.dumps((function, args, kwargs), pickle.HIGHEST_PROTOCOL)
        self._is_initialized.wait()
        result: Result = self._send_request(request)
        return result

    def _send_request(self, request: bytes) -> Any:
        with self._slots:
            child, started_at = self._acquire_child(), time.monotonic()
            assert child.stdin and child.stdout
            try:
                with self._watchdog.watch_process(child):
                    child.stdin.write(request)
                    child.stdin.flush()
                    result, error = pickle.load(child.stdout)
            except OSError, EOFError, ValueError, pickle.UnpicklingError:
                self._discard_child(child)
                raise self._build_exit_error(child, time.monotonic() - started_at) from None
            if isinstance(error, InternalError):
                # The child's state is unknown after an unexpected error, so the retry uses a new
                # process.
                self._discard_child(child)
            else:
                self._idle_children.append(child)
        if error:
            raise error
        return result

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for child in list(self._children):
            self._discard_child(child)

    def _acquire_child(self) -> ChildProcess:
        with self._lock:
            if self._is_closed:
                raise UnavailableError("Mailroom is stopping.")
            while self._idle_children:
                if (child := self._idle_children.pop()).poll() is None:
                    return child
                self._discard_child(child)
            child = self._spawn_child()
            self._children.add(child)
            return child

    def _spawn_child(self) -> ChildProcess:
        sanitized_environment = {
            name: value
            for name, value in os.environ.items()
            if not any(fragment in name.upper() for fragment in _SECRET_NAME_FRAGMENTS)
        }
        # The Functions worker adds the app and its packages to sys.path at run time.
        python_path = os.pathsep.join(filter(None, sys.path))
        limits = (self._limits.parser_seconds, self._limits.parser_megabytes)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "shared.sandbox.child", *map(str, limits)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**sanitized_environment, **_CHILD_ENVIRONMENT, "PYTHONPATH": python_path},
            # Only the parent receives Ctrl-C. It then shuts down its children.
            start_new_session=True,
        )

    def _discard_child(self, child: ChildProcess) -> None:
        child.kill()
        child.wait()
        self._children.discard(child)
        for pipe in filter(None, (child.stdin, child.stdout)):
            with suppress(OSError):
                pipe.close()

    def _build_exit_error(self, child: ChildProcess, elapsed_seconds: float) -> Exception:
        """Return the error for a `child` that exited after `elapsed_seconds`: shutdown, timeout or
        crash.
        """
        if self._is_closed:
            return UnavailableError("Mailroom is stopping.")
        if elapsed_seconds >= self._limits.parser_seconds:
            return InternalError(
                f"The parser took more than {self._limits.parser_seconds} seconds "
                "(MAILROOM_PARSER_SECONDS)."
            )
        return InternalError(
            f"The parser crashed (exit {child.returncode}). It may have needed more than "
            f"{self._limits.parser_megabytes} MB (MAILROOM_PARSER_MB)."
        )
