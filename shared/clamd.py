"""Client for clamd, the ClamAV daemon."""

import io
import socket
import struct
import time
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from shared.errors import UnavailableError
from shared.settings import MEGABYTE

_CHUNK_BYTES = 256 * 1024
_CONNECT_TIMEOUT_SECONDS = 10
# The timeouts of a version request, a scan and a probe must total less than a job's lease.
_VERSION_TIMEOUT_SECONDS = 30
_SCAN_TIMEOUT_SECONDS = 300
_MAX_RESPONSE_BYTES = 4096
_MAX_VERSION_LENGTH = 100
# Files up to this size share a cached probe result. Each larger file is probed separately.
_SMALL_FILE_BYTES = MEGABYTE
_PROBE_CACHE_SECONDS = 60
_TOO_LARGE_MESSAGE = (
    "The file exceeds the virus scanner's size limits. "
    "Raise MaxFileSize, MaxScanSize and StreamMaxLength in clamd.conf, then retry."
)
_UNKNOWN_LIMIT_MESSAGE = (
    "The virus scanner may have skipped the file for its size, and does not detect the size probe. "
    "Set MAILROOM_CLAMD_MAX_MB to its MaxFileSize, then retry."
)


@dataclass(frozen=True)
class ScanResult:
    result: Literal["clean", "infected", "not scanned"]
    signature: str | None = None
    engine_version: str | None = None
    database_version: str | None = None
    # The reason for a "not scanned" result.
    detail: str | None = None


class ClamdClient:
    def __init__(self, address: tuple[str, int], megabytes: int | None = None) -> None:
        self._address = address
        self._configured_limit_bytes = megabytes and megabytes * MEGABYTE
        self._small_probe_expires_at = 0.0

    def get_versions(self) -> tuple[str, str | None]:
        """Return the engine and signature database versions.

        A custom signature file has no version.
        """
        engine_version, _, database_version = self._send_command(
            b"zVERSION\0", (), _VERSION_TIMEOUT_SECONDS
        ).partition("/")
        return engine_version[:_MAX_VERSION_LENGTH], database_version[:_MAX_VERSION_LENGTH] or None

    def scan_file(self, path: Path) -> ScanResult:
        engine_version, database_version = self.get_versions()
        build_result = partial(
            ScanResult, engine_version=engine_version, database_version=database_version
        )
        with path.open("rb") as file:
            response = self._scan_stream(iter(partial(file.read, _CHUNK_BYTES), b""))
        if _is_limit_exceeded(response):
            return build_result("not scanned", detail=_TOO_LARGE_MESSAGE)
        if response.endswith(" FOUND"):
            return build_result("infected", signature=response.removesuffix(" FOUND"))
        if response != "OK":
            raise UnavailableError(f"Unexpected virus scanner response: {response[:200]}")
        if skip_reason := self.check_size_limit(path.stat().st_size):
            return build_result("not scanned", detail=skip_reason)
        return build_result("clean")

    def can_scan_size(self, size: int) -> bool:
        return self.check_size_limit(size) is None

    def check_size_limit(self, size: int) -> str | None:
        """Return the reason why clamd may skip a file of `size` bytes, or None if it scans such a
        file.

        clamd responds OK for files above MaxFileSize without scanning them, so OK alone is
        insufficient.
        """
        if self._configured_limit_bytes:
            return _TOO_LARGE_MESSAGE if size > self._configured_limit_bytes else None
        if size <= _SMALL_FILE_BYTES:
            if time.monotonic() < self._small_probe_expires_at:
                return None
            if self._is_probe_detected(_SMALL_FILE_BYTES):
                self._small_probe_expires_at = time.monotonic() + _PROBE_CACHE_SECONDS
                return None
        if self._is_probe_detected(size):
            return None
        if self._is_probe_detected(0):
            return _TOO_LARGE_MESSAGE
        # Archive scanning or heuristics are disabled. Assume that any usable limit is at least
        # _SMALL_FILE_BYTES.
        return _UNKNOWN_LIMIT_MESSAGE if size > _SMALL_FILE_BYTES else None

    def _is_probe_detected(self, size: int) -> bool:
        response = self._scan_stream(_generate_probe_archive(size))
        return response.endswith(" FOUND") and not _is_limit_exceeded(response)

    def _scan_stream(self, chunks: Iterable[bytes]) -> str:
        return self._send_command(
            b"zINSTREAM\0", _frame_chunks(chunks), _SCAN_TIMEOUT_SECONDS
        ).removeprefix("stream: ")

    def _send_command(self, command: bytes, body: Iterable[bytes], timeout_seconds: int) -> str:
        try:
            with socket.create_connection(self._address, _CONNECT_TIMEOUT_SECONDS) as connection:
                connection.settimeout(timeout_seconds)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.sendall(command)
                # Above StreamMaxLength, clamd responds and closes the connection before the request
                # is complete.
                with suppress(BrokenPipeError, ConnectionResetError):
                    for frame in body:
                        connection.sendall(frame)
                response = b""
                while not response.endswith(b"\0"):
                    if len(response) > _MAX_RESPONSE_BYTES or not (chunk := connection.recv(1024)):
                        raise ConnectionResetError
                    response += chunk
        except OSError as error:
            host, port = self._address
            raise UnavailableError(
                f"The virus scanner at {host}:{port} does not respond."
            ) from error
        return response[:-1].decode(errors="replace").strip()


def _is_limit_exceeded(response: str) -> bool:
    return response.startswith(("INSTREAM size limit exceeded", "Heuristics.Limits.Exceeded"))


def _frame_chunks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        yield struct.pack(">I", len(chunk)) + chunk
    yield struct.pack(">I", 0)


def _generate_probe_archive(size: int) -> Iterator[bytes]:
    """Yield a harmless ZIP archive of `size` bytes that ClamAV flags with any signature database.

    Each member declares a size larger than its content, which triggers the overlapping-files
    heuristic unless the scan is skipped.
    """
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for index in range(12):
            archive.writestr(f"probe-{index}", "mailroom size probe")
        for member in archive.filelist:
            member.compress_size = member.file_size = member.file_size + 60
            buffer.seek(member.header_offset)
            buffer.write(member.FileHeader())
    archive_bytes = buffer.getvalue()
    end_of_central_directory = archive_bytes[-22:]
    padding_size = size - len(archive_bytes) - len(end_of_central_directory)
    yield archive_bytes
    for offset in range(0, padding_size, _CHUNK_BYTES):
        yield bytes(min(_CHUNK_BYTES, padding_size - offset))
    yield end_of_central_directory
