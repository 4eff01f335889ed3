"""BlobStore implementation for Azure Storage and Azurite."""

import string
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from azure.core import MatchConditions
from azure.core.exceptions import (
    HttpResponseError,
    ResourceExistsError,
    ResourceModifiedError,
    ResourceNotFoundError,
)
from azure.storage.blob import BlobClient, BlobProperties, BlobServiceClient, ContentSettings

from shared.errors import NotFoundError, UnavailableError
from shared.setting_types import LOOPBACK_HOSTS
from shared.settings import StorageSettings
from shared.storage.azure_client import create_storage_client, translate_storage_errors
from shared.storage.blobs import (
    LISTING_PAGE_SIZE,
    MIN_STABLE_SECONDS,
    Blob,
    open_content,
    split_location,
)

# Metadata is sent in HTTP headers, so characters other than printable ASCII are percent-encoded.
_HEADER_SAFE_CHARACTERS = string.punctuation.replace("%", "") + " "
_MAX_METADATA_VALUE_LENGTH = 1500


class AzureBlobStore:
    def __init__(self, storage: StorageSettings) -> None:
        self._service = create_storage_client(BlobServiceClient, storage, storage.blob_endpoint)
        self.is_local = urlsplit(self._service.url).hostname in LOOPBACK_HOSTS

    def create_container(self, container: str) -> None:
        with translate_storage_errors(), suppress(ResourceExistsError):
            self._service.create_container(container)

    def put_blob(
        self,
        location: str,
        content: Path | bytes,
        content_type: str = "application/octet-stream",
        metadata: Mapping[str, str] | None = None,
        overwrite: bool = False,
    ) -> None:
        size = len(content) if isinstance(content, bytes) else content.stat().st_size

        def upload_content() -> None:
            with open_content(content) as data:
                self._get_blob_client(location).upload_blob(
                    data,
                    length=size,
                    metadata=_encode_metadata(metadata or {}),
                    overwrite=overwrite,
                    content_settings=ContentSettings(content_type),
                )

        with translate_storage_errors():
            try:
                try:
                    upload_content()
                except ResourceNotFoundError:
                    self.create_container(split_location(location)[0])
                    upload_content()
            except ResourceExistsError as error:
                # The SDK raises ResourceExistsError for every 409, including ContainerBeingDeleted.
                if (error_code := getattr(error, "error_code", None)) != "BlobAlreadyExists":
                    raise UnavailableError(
                        f"Storage refused a write (error_code={error_code})."
                    ) from error

    def set_metadata(self, location: str, metadata: Mapping[str, str]) -> None:
        with translate_storage_errors():
            try:
                self._get_blob_client(location).set_blob_metadata(_encode_metadata(metadata))
            except HttpResponseError as error:
                # The blob is missing (404), immutable (409) or leased (412).
                if error.status_code not in (404, 409, 412):
                    raise

    def download_blob(self, location: str, target_path: Path, etag: str | None = None) -> None:
        with translate_storage_errors(), target_path.open("wb") as file:
            try:
                self._get_blob_client(location).download_blob(
                    **_build_etag_condition(etag)
                ).readinto(file)
            except ResourceNotFoundError, ResourceModifiedError:
                raise NotFoundError(f"{location} is missing or was replaced.") from None

    def find_blob(self, location: str) -> Blob | None:
        with translate_storage_errors(), suppress(ResourceNotFoundError):
            properties = self._get_blob_client(location).get_blob_properties()
            return _build_blob(location, properties) if _is_visible(properties) else None
        return None

    def delete_blob(self, location: str, etag: str | None = None) -> None:
        with translate_storage_errors(), suppress(ResourceNotFoundError, ResourceModifiedError):
            self._get_blob_client(location).delete_blob(
                delete_snapshots="include", **_build_etag_condition(etag)
            )

    def list_blob_pages(
        self, container: str, cursor: str | None = None
    ) -> Iterator[tuple[list[Blob], str | None]]:
        client = self._service.get_container_client(container)
        blob_listing = client.list_blobs(
            include=["metadata", "copy"], results_per_page=LISTING_PAGE_SIZE
        )
        pages: Any = blob_listing.by_page(cursor)
        with translate_storage_errors():
            try:
                for page in pages:
                    blobs = [
                        _build_blob(f"{container}/{properties.name}", properties)
                        for properties in page
                        if _is_visible(properties)
                    ]
                    yield blobs, pages.continuation_token or None
            except ResourceNotFoundError:
                yield [], None

    def _get_blob_client(self, location: str) -> BlobClient:
        return self._service.get_blob_client(*split_location(location))


def _encode_metadata(metadata: Mapping[str, str]) -> dict[str, str]:
    return {
        key: quote(value, _HEADER_SAFE_CHARACTERS)[:_MAX_METADATA_VALUE_LENGTH].strip()
        for key, value in metadata.items()
    }


def _build_etag_condition(etag: str | None) -> dict[str, Any]:
    """Return the SDK keyword arguments that make a request conditional on `etag`, if it is set."""
    return {"etag": f'"{etag}"', "match_condition": MatchConditions.IfNotModified} if etag else {}


def _is_visible(properties: BlobProperties) -> bool:
    # The destination of an asynchronous Copy Blob exists, without its content, while it is pending.
    return not _is_directory(properties) and properties.copy.status != "pending"


def _is_directory(properties: BlobProperties) -> bool:
    return "hdi_isfolder" in (properties.metadata or {})


def _build_blob(location: str, properties: BlobProperties) -> Blob:
    # Block blobs are committed atomically, but some tools create an empty one first. Other blob
    # types grow incrementally.
    is_complete = properties.size > 0 and properties.blob_type == "BlockBlob"
    # An age far below zero means that the clock was set back.
    age_seconds = time.time() - properties.last_modified.timestamp()
    is_unchanged = not -60 < age_seconds < MIN_STABLE_SECONDS
    return Blob(location, properties.etag.strip('"'), properties.size, is_complete or is_unchanged)
