"""The blob store interface. A location has the form "container/name"."""

import hashlib
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

LISTING_PAGE_SIZE = 1000
# A file is not processed until this many seconds after its last modification, because the write may
# be incomplete.
MIN_STABLE_SECONDS = 2


@dataclass(frozen=True)
class Blob:
    location: str
    etag: str
    size: int
    # False while a write may still be in progress.
    is_stable: bool = True

    @property
    def container(self) -> str:
        return split_location(self.location)[0]

    @property
    def name(self) -> str:
        return split_location(self.location)[1]


class BlobStore(Protocol):
    # True for a local directory or Azurite.
    is_local: bool

    def create_container(self, container: str) -> None: ...

    def put_blob(
        self,
        location: str,
        content: Path | bytes,
        content_type: str = "application/octet-stream",
        metadata: Mapping[str, str] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write `content` to `location` atomically.

        An existing blob is kept unless `overwrite` is set.
        """

    def set_metadata(self, location: str, metadata: Mapping[str, str]) -> None:
        """Replace the metadata of `location`. Do nothing if it is missing or write-protected."""

    def download_blob(self, location: str, target_path: Path, etag: str | None = None) -> None:
        """Download `location` to `target_path`.

        Raise NotFoundError if it is missing or does not match `etag`.
        """

    def find_blob(self, location: str) -> Blob | None: ...

    def delete_blob(self, location: str, etag: str | None = None) -> None:
        """Delete `location`. Do nothing if it is missing or does not match `etag`."""

    def list_blob_pages(
        self, container: str, cursor: str | None = None
    ) -> Iterator[tuple[list[Blob], str | None]]:
        """Yield (blobs, next cursor) for each page of `container` after `cursor`.

        The last page's cursor is None.
        """


def split_location(location: str) -> tuple[str, str]:
    container, _, name = location.partition("/")
    return container, name


def open_content(content: Path | bytes) -> io.BufferedIOBase:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def compute_sha256(content: Path | bytes) -> str:
    with open_content(content) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
