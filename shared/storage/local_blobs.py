"""BlobStore implementation for the embedded host, with one directory per container."""

import errno
import json
import os
import shutil
import signal
import stat
import sys
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from shared.errors import NotFoundError, UnavailableError
from shared.storage.blobs import (
    LISTING_PAGE_SIZE,
    MIN_STABLE_SECONDS,
    Blob,
    open_content,
    split_location,
)

# Mirrors the container tree, with one JSON file per blob that has metadata.
METADATA_DIRECTORY = ".metadata"


class LocalBlobStore:
    is_local = True

    def __init__(self, root: Path, temp_directory: Path) -> None:
        """`temp_directory` must be on the same file system as `root`, so that renames are
        atomic.
        """
        self._root = root
        self._temp_directory = temp_directory

    def create_container(self, container: str) -> None:
        (self._root / container).mkdir(parents=True, exist_ok=True)

    def put_blob(
        self,
        location: str,
        content: Path | bytes,
        content_type: str = "application/octet-stream",
        metadata: Mapping[str, str] | None = None,
        overwrite: bool = False,
    ) -> None:
        path = self._get_blob_path(location)
        # Concurrent writers of a location write identical bytes, so the race after this check is
        # harmless.
        if not overwrite and path.exists():
            return
        if metadata:
            self._write_metadata(location, metadata)
        self._write_atomically(path, content)

    def set_metadata(self, location: str, metadata: Mapping[str, str]) -> None:
        if self._get_blob_path(location).is_file():
            self._write_metadata(location, metadata)

    def download_blob(self, location: str, target_path: Path, etag: str | None = None) -> None:
        path = self._get_blob_path(location)
        try:
            shutil.copyfile(path, target_path)
            is_modified = etag is not None and _compute_etag(path.stat()) != etag
        except FileNotFoundError:
            if not path.parents[location.count("/") - 1].is_dir():
                raise UnavailableError("A container's directory is missing from disk.") from None
            is_modified = True
        if is_modified:
            raise NotFoundError(f"{location} is missing or was replaced.")

    def find_blob(self, location: str) -> Blob | None:
        try:
            return _build_blob(location, self._get_blob_path(location))
        except FileNotFoundError, NotADirectoryError:
            return None

    def delete_blob(self, location: str, etag: str | None = None) -> None:
        path = self._get_blob_path(location)
        with suppress(FileNotFoundError):
            if etag is not None and _compute_etag(path.stat()) != etag:
                return
            path.unlink()
        metadata_path = self._get_metadata_path(location)
        metadata_path.unlink(missing_ok=True)
        if etag is None:
            # Without an ETag, Mailroom created the blob and its directories. Directories created by
            # users are kept.
            _remove_empty_parents(path, location.count("/") - 1)

    def list_blob_pages(
        self, container: str, cursor: str | None = None
    ) -> Iterator[tuple[list[Blob], str | None]]:
        blobs = _walk_blobs(
            self._root / container, container, cursor.split("/")[1:] if cursor else []
        )
        while len(page := list(islice(blobs, LISTING_PAGE_SIZE))) == LISTING_PAGE_SIZE:
            yield page, page[-1].location
        yield page, None

    def _get_blob_path(self, location: str) -> Path:
        container, name = split_location(location)
        segments = (container, *name.split("/"))
        # `parts` omits empty and "." segments, and also splits at the platform's own separator.
        if ".." in segments or Path(location).parts != segments:
            raise ValueError("location cannot leave its container: a path segment is invalid.")
        return self._root / location

    def _get_metadata_path(self, location: str) -> Path:
        return self._root / f"{METADATA_DIRECTORY}/{location}.json"

    def _write_metadata(self, location: str, metadata: Mapping[str, str]) -> None:
        metadata_json = json.dumps(dict(metadata), ensure_ascii=False, indent=2).encode()
        self._write_atomically(self._get_metadata_path(location), metadata_json)

    def _write_atomically(self, path: Path, content: Path | bytes) -> None:
        temp_path = self._temp_directory / uuid.uuid4().hex
        try:
            with open_content(content) as source, temp_path.open("wb") as file:
                shutil.copyfileobj(source, file)
                file.flush()
                os.fsync(file.fileno())
            while not _try_move_file(temp_path, path):
                pass
        except BaseException:
            temp_path.unlink(missing_ok=True)
            raise


def _try_move_file(temp_path: Path, path: Path) -> bool:
    """Move `temp_path` to `path`.

    Return False if a concurrent delete removed the empty parent directory.
    """
    try:
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
        temp_path.replace(path)
    except FileNotFoundError:
        temp_path.stat()
        return False
    except FileExistsError as error:
        # mkdir found the directory, which was then removed before it checked the file type.
        with suppress(FileNotFoundError):
            if not stat.S_ISDIR(os.lstat(error.filename).st_mode):
                raise
        return False
    return True


def _remove_empty_parents(path: Path, depth: int) -> None:
    with suppress(OSError):
        for directory in path.parents[:depth]:
            directory.rmdir()


def _compute_etag(file_stat: os.stat_result) -> str:
    # Including ctime gives a file a new ETag when it is moved in a second time.
    return f"{file_stat.st_size:x}-{file_stat.st_mtime_ns:x}-{file_stat.st_ctime_ns:x}"


def _build_blob(location: str, path: Path) -> Blob:
    file_stat = path.stat()
    return Blob(
        location, _compute_etag(file_stat), file_stat.st_size, is_file_stable(path, file_stat)
    )


def _walk_blobs(directory: Path, prefix: str, cursor_segments: list[str]) -> Iterator[Blob]:
    """Yield the blobs under `directory` in name order, starting after the path
    `cursor_segments`.
    """
    try:
        with os.scandir(directory) as directory_entries:
            entries = sorted(directory_entries, key=lambda entry: entry.name)
    except FileNotFoundError:
        return
    for entry in entries:
        if cursor_segments and entry.name < cursor_segments[0]:
            continue
        is_at_cursor = bool(cursor_segments) and entry.name == cursor_segments[0]
        location = f"{prefix}/{entry.name}"
        if entry.is_dir(follow_symlinks=False):
            yield from _walk_blobs(
                Path(entry.path), location, cursor_segments[1:] if is_at_cursor else []
            )
        elif entry.is_file(follow_symlinks=False) and not is_at_cursor:
            with suppress(FileNotFoundError):
                yield _build_blob(location, Path(entry.path))


def is_file_stable(path: Path, file_stat: os.stat_result) -> bool:
    """Return whether `path` has been unmodified for MIN_STABLE_SECONDS and is not open for
    writing.
    """
    return (
        not 0 <= time.time() - file_stat.st_mtime < MIN_STABLE_SECONDS
        and not is_open_for_writing(path)
    )


def is_open_for_writing(path: Path) -> bool:
    """Return whether a process has `path` open for writing, by requesting a Linux read lease.

    Return False on other platforms.
    """
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with path.open("rb") as file:
            # A writer that opens the file during the lease raises a signal. SIGURG is ignored by
            # default, whereas SIGIO terminates the process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN
    return False
