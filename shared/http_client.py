"""An HTTP POST with a deadline for the whole call. urllib3's timeouts apply to each read."""

import socket
import threading
from contextlib import suppress
from functools import cache
from typing import Any

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection


def post_with_deadline(
    url: str, body: bytes, headers: dict[str, str], timeout_seconds: float, max_response_bytes: int
) -> tuple[urllib3.BaseHTTPResponse, bytes]:
    """Return the response and up to `max_response_bytes` of its body, if that arrives in time.

    Raise TimeoutError if the response headers take longer than `timeout_seconds`.
    """
    options = {"body": body, "headers": headers, "timeout": timeout_seconds}
    thread = _RequestThread(url, options, max_response_bytes)
    thread.start()
    thread.join(timeout_seconds)
    # Read these before the shutdown, which makes truncated headers appear complete.
    response, error = thread.response, thread.error
    thread.abort_request()
    if response is not None:
        return response, thread.response_body
    raise error or TimeoutError(f"No response within timeout_seconds={timeout_seconds}.")


class _RequestThread(threading.Thread):
    """The caller waits for this thread, so the deadline also covers name resolution."""

    def __init__(self, url: str, options: dict[str, Any], max_response_bytes: int) -> None:
        super().__init__(daemon=True)
        self._url, self._options, self._max_response_bytes = url, options, max_response_bytes
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._is_aborted = False
        self.response: urllib3.BaseHTTPResponse | None = None
        self.response_body = b""
        self.error: Exception | None = None

    def run(self) -> None:
        try:
            # Redirects are not followed: they would send the body to an unconfigured address.
            self.response = _get_connection_pool().request(
                "POST",
                self._url,
                retries=False,
                redirect=False,
                preload_content=False,
                **self._options,
            )
            self.response_body = self.response.read(self._max_response_bytes)
            self.track_socket(None)
            if len(self.response_body) == self._max_response_bytes:
                self.response.close()
            self.response.release_conn()
        except Exception as error:
            self.error = error

    def track_socket(self, connection_socket: socket.socket | None) -> None:
        with self._lock:
            self._socket = connection_socket
        if self._is_aborted:
            self.abort_request()

    def abort_request(self) -> None:
        """Unblock this thread if it is still reading the response."""
        with self._lock, suppress(OSError):
            self._is_aborted = True
            if self._socket:
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class _TrackedConnection(HTTPConnection):
    def getresponse(self) -> urllib3.HTTPResponse:  # type: ignore[override]
        if isinstance(thread := threading.current_thread(), _RequestThread):
            thread.track_socket(self.sock)
        return super().getresponse()


class _TrackedSecureConnection(_TrackedConnection, HTTPSConnection):
    pass


class _TrackedPool(urllib3.HTTPConnectionPool):
    ConnectionCls = _TrackedConnection


class _TrackedSecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _TrackedSecureConnection


@cache
def _get_connection_pool() -> urllib3.PoolManager:
    pool = urllib3.PoolManager(maxsize=8)
    pool.pool_classes_by_scheme = {"http": _TrackedPool, "https": _TrackedSecurePool}
    return pool
