"""An LRU cache of blobs on local disk, and the byte budget that all temporary files share."""

import os
import tempfile
import threading
import uuid
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from shared.errors import (
    DiskBudgetExceededError,
    InternalError,
    NotFoundError,
    UnavailableError,
    is_disk_full,
)
from shared.settings import MEGABYTE
from shared.storage.blobs import BlobStore, compute_sha256

# Unreferenced entries stay cached up to these limits, so that the jobs of a file share a download.
_MAX_CACHED_BYTES = 200 * MEGABYTE
_MAX_CACHED_FILES = 64
# The most recently used entry above this size is exempt, or its own parts would evict it.
_LARGE_FILE_BYTES = 100 * MEGABYTE
# Must be well below the duration of a job's lease.
_RESERVATION_TIMEOUT_SECONDS = 60


@dataclass(eq=False)
class _CacheEntry:
    # Unique per entry: parser processes cache open files by path.
    path: Path
    # Counts against the budget from the entry's creation, before the download starts.
    size_bytes: int
    reference_count: int = 0
    is_downloaded: bool = False
    download_lock: threading.Lock = field(default_factory=threading.Lock)


class BlobCache:
    """Thread-safe. With `budget_bytes=None`, only the file system limits disk usage.

    A caller reserves all its space in one atomic step, in FIFO order. A thread that already holds
    a reservation never blocks for another, so reservations cannot deadlock.
    """

    def __init__(self, blobs: BlobStore, directory: Path, budget_bytes: int | None = None) -> None:
        self._blobs = blobs
        self._directory = directory
        self._budget_bytes = budget_bytes
        self._condition = threading.Condition()
        # Keyed by SHA-256, or by a random key while that is unknown. Least recently used first.
        self._entries: dict[str, _CacheEntry] = {}
        self._output_bytes = 0
        self._waiting_threads: deque[int] = deque()
        self._reservation_counts: Counter[int] = Counter()

    @contextmanager
    def open_verified(
        self, location: str, sha256: str, size_bytes: int | None = None
    ) -> Iterator[Path]:
        """Yield a local copy. Raises FaultError if the blob's digest is not `sha256`."""
        with self._reserve(sha256, self._resolve_size(location, size_bytes, sha256)) as entry:
            yield self._ensure_downloaded(entry, location, sha256)

    @contextmanager
    def open_with_output_directory(
        self, location: str, sha256: str, size_bytes: int, output_bytes: int | None = None
    ) -> Iterator[tuple[Path, Path]]:
        """Yield a verified local copy, and a temporary directory for `output_bytes` of output.

        `output_bytes` defaults to `size_bytes`.
        """
        output_bytes = size_bytes if output_bytes is None else output_bytes
        with self._reserve(sha256, size_bytes, output_bytes) as entry:
            path = self._ensure_downloaded(entry, location, sha256)
            with tempfile.TemporaryDirectory(dir=self._directory) as output_directory:
                yield path, Path(output_directory)

    @contextmanager
    def open_and_hash(
        self, location: str, etag: str | None, size_bytes: int | None = None
    ) -> Iterator[tuple[Path, str]]:
        """Download a blob whose digest is unknown. Yield the local copy and its SHA-256."""
        key = uuid.uuid4().hex
        with self._reserve(key, self._resolve_size(location, size_bytes)) as entry:
            assert entry
            sha256 = self._download(entry, location, etag)
            with self._condition:
                # A duplicate stays under its random key, and is deleted on release.
                if sha256 not in self._entries:
                    self._entries[sha256] = self._entries.pop(key)
                    entry.is_downloaded = True
            yield entry.path, sha256

    @contextmanager
    def reserve_directory(self, size_bytes: int) -> Iterator[Path]:
        """Yield a temporary directory to which the caller may write `size_bytes`."""
        with (
            self._reserve(None, 0, output_bytes=size_bytes),
            tempfile.TemporaryDirectory(dir=self._directory) as directory,
        ):
            yield Path(directory)

    def evict_unreferenced(self) -> bool:
        """Delete every cached file that is not in use. Return whether there was one."""
        with self._condition:
            keys = [key for key, entry in self._entries.items() if not entry.reference_count]
            for key in keys:
                self._evict_entry(key)
            return bool(keys)

    def _resolve_size(self, location: str, size_bytes: int | None, key: str = "") -> int:
        if size_bytes is not None or self._budget_bytes is None:
            return size_bytes or 0
        if entry := self._entries.get(key):
            return entry.size_bytes
        if blob := self._blobs.find_blob(location):
            return blob.size
        raise NotFoundError(f"{location} is missing or was replaced.")

    def _ensure_downloaded(self, entry: _CacheEntry | None, location: str, sha256: str) -> Path:
        assert entry
        with entry.download_lock:
            if not entry.is_downloaded:
                self._download(entry, location, None, sha256)
                entry.is_downloaded = True
        return entry.path

    def _download(
        self, entry: _CacheEntry, location: str, etag: str | None, expected_sha256: str = ""
    ) -> str:
        try:
            try:
                self._blobs.download_blob(location, entry.path, etag)
            except OSError as error:
                if not (is_disk_full(error) and self.evict_unreferenced()):
                    raise
                self._blobs.download_blob(location, entry.path, etag)
            sha256 = compute_sha256(entry.path)
            if expected_sha256 and sha256 != expected_sha256:
                raise InternalError(f"{location} was altered: its SHA-256 differs.")
        except BaseException:
            entry.path.unlink(missing_ok=True)
            raise
        with self._condition:
            entry.size_bytes = entry.path.stat().st_size
        return sha256

    @contextmanager
    def _reserve(
        self, key: str | None, size_bytes: int, output_bytes: int = 0
    ) -> Iterator[_CacheEntry | None]:
        """Reference the entry `key`, which is created if absent, and reserve `output_bytes`."""
        thread_id = threading.get_ident()
        with self._condition:
            self._wait_for_space(thread_id, key, size_bytes, output_bytes)
            entry = None
            if key is not None:
                entry = self._entries.pop(key, None)
                if entry is None and size_bytes > _LARGE_FILE_BYTES:
                    self._trim_cache(exempt_large_file=False)
                entry = entry or _CacheEntry(self._directory / uuid.uuid4().hex, size_bytes)
                entry.reference_count += 1
                self._entries[key] = entry
            self._output_bytes += output_bytes
            self._reservation_counts[thread_id] += 1
        disk_full = False
        try:
            yield entry
        except OSError as error:
            disk_full = is_disk_full(error)
            raise
        finally:
            with self._condition:
                self._reservation_counts -= Counter([thread_id])
                self._output_bytes -= output_bytes
                if entry:
                    entry.reference_count -= 1
                if disk_full:
                    self.evict_unreferenced()
                self._trim_cache(exempt_large_file=True)
                self._condition.notify_all()

    def _wait_for_space(
        self, thread_id: int, key: str | None, size_bytes: int, output_bytes: int
    ) -> None:
        if (budget_bytes := self._budget_bytes) is None:
            return
        required_bytes = size_bytes + output_bytes
        if required_bytes > budget_bytes:
            raise DiskBudgetExceededError(
                f"The file needs {required_bytes / MEGABYTE:,.1f} MB of temporary disk, and "
                f"MAILROOM_TEMP_MB is {budget_bytes // MEGABYTE:,}. Raise it, then retry."
            )
        is_nested = thread_id in self._reservation_counts
        self._waiting_threads.append(thread_id)
        try:
            has_space = self._condition.wait_for(
                lambda: (
                    (is_nested or self._waiting_threads[0] == thread_id)
                    and self._evict_to_fit(key, budget_bytes - required_bytes)
                ),
                timeout=0 if is_nested else _RESERVATION_TIMEOUT_SECONDS,
            )
        finally:
            self._waiting_threads.remove(thread_id)
            self._condition.notify_all()
        if not has_space:
            raise UnavailableError("Other files are using the disk budget (MAILROOM_TEMP_MB).")

    def _evict_to_fit(self, key: str | None, max_bytes: int) -> bool:
        """Reduce usage, excluding entry `key`, to `max_bytes`. If impossible, evict nothing."""
        others = {other: entry for other, entry in self._entries.items() if other != key}
        used_bytes = self._output_bytes + sum(entry.size_bytes for entry in others.values())
        evictable = {other: entry for other, entry in others.items() if not entry.reference_count}
        if used_bytes - sum(entry.size_bytes for entry in evictable.values()) > max_bytes:
            return False
        for other, entry in evictable.items():
            if used_bytes > max_bytes:
                used_bytes -= entry.size_bytes
                self._evict_entry(other)
        return True

    def _trim_cache(self, exempt_large_file: bool) -> None:
        for key, entry in list(self._entries.items()):
            if not (entry.is_downloaded or entry.reference_count):
                self._evict_entry(key)
        entries = dict(self._entries)
        large_keys = [key for key, entry in entries.items() if entry.size_bytes > _LARGE_FILE_BYTES]
        if large_keys and exempt_large_file:
            del entries[large_keys[-1]]
        cached_bytes = sum(entry.size_bytes for entry in entries.values())
        for key, entry in entries.items():
            if cached_bytes <= _MAX_CACHED_BYTES and len(self._entries) <= _MAX_CACHED_FILES:
                return
            if not entry.reference_count:
                cached_bytes -= entry.size_bytes
                self._evict_entry(key)

    def _evict_entry(self, key: str) -> None:
        path = self._entries.pop(key).path
        # An idle parser process may have the file open, so unlinking alone would free no blocks.
        with suppress(OSError):
            os.truncate(path, 0)
        with suppress(OSError):
            path.unlink()
