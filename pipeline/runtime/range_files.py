"""Range files: temporary copies of a long upload's page ranges, so that no job downloads it all.

The `sha256` of a range job is that of its range file, or None if the upload has no range files.
They are only a cache: one that is missing or altered is replaced by the original.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pipeline.database import jobs, range_jobs
from pipeline.domain.identifiers import derive_id
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.parts import FileInfo
from pipeline.engines import range_file_api, sandbox_api
from pipeline.runtime.services import Services
from shared.errors import InternalError, NotFoundError
from shared.settings import MEGABYTE
from shared.storage.blobs import Blob, compute_sha256
from shared.storage.local_blobs import LocalBlobStore
from shared.storage.names import RANGE_FILES

# Small enough to balance the load across workers and to lose little work in a crash.
PAGES_PER_RANGE = 4
# Raised for a blob that is missing, and for one whose digest differs.
UNUSABLE_FILE_ERRORS = (NotFoundError, InternalError)

# For a file below either limit, repeated downloads cost less than the extra storage calls.
_MIN_PAGE_COUNT = 17
_MIN_UPLOAD_BYTES = 2 * MEGABYTE
# Each range file repeats the fonts and images that pages share. This limits their total size.
_MAX_GROWTH_FACTOR = 2
# Keeps one sandbox call far below the parser timeout.
_MAX_RANGES_PER_CALL = 100
# A part with at least this fraction of the pages is copied from the original.
_LARGE_PART_FRACTION = 0.25


def list_page_ranges(page_count: int) -> list[range]:
    return [
        range(first_page, min(first_page + PAGES_PER_RANGE, page_count + 1))
        for first_page in range(1, page_count + 1, PAGES_PER_RANGE)
    ]


def derive_range_job_id(upload_id: str, page_range: range) -> str:
    return derive_id(upload_id, "range", page_range.start)


def get_stored_blob(upload: Upload) -> tuple[str, str, int]:
    """Return the location, SHA-256 and size in bytes of the upload's stored blob."""
    if upload.stored_at is None or upload.sha256 is None:
        raise NotFoundError(f"Upload {upload.id} has not passed the virus scan.")
    return upload.stored_at, upload.sha256, upload.size


def store_range_files(services: Services, upload: Upload, file_info: FileInfo) -> list[str]:
    """Store a file for each page range of `upload` and return their digests.

    Return an empty list if range files would save nothing, or cannot be written exactly.
    """
    if (
        isinstance(services.blobs, LocalBlobStore)
        or file_info.invoice_xml is not None
        or not _is_long_file(upload, file_info.page_count)
    ):
        return []
    page_ranges, remaining_bytes = (
        list_page_ranges(file_info.page_count),
        _MAX_GROWTH_FACTOR * upload.size,
    )
    digests: list[str] = []
    while batch := page_ranges[len(digests) : len(digests) + _MAX_RANGES_PER_CALL]:
        with services.files.open_with_output_directory(*get_stored_blob(upload)) as (
            original_path,
            output_directory,
        ):
            paths = services.sandbox.call_function(
                range_file_api.write_range_files,
                *(original_path, batch, output_directory, min(upload.size, remaining_bytes)),
            )
            if not paths:
                return []
            for page_range, path in zip(batch, paths, strict=False):
                location = _build_location(upload.id, page_range)
                services.blobs.put_blob(location, path, overwrite=True)
                digests.append(compute_sha256(path))
                remaining_bytes -= path.stat().st_size
    return digests


def _is_long_file(upload: Upload, page_count: int) -> bool:
    return page_count >= _MIN_PAGE_COUNT and upload.size >= _MIN_UPLOAD_BYTES


def _build_location(upload_id: str, page_range: range) -> str:
    return f"{RANGE_FILES}/{upload_id}/{page_range.start}"


def find_range_jobs(services: Services, upload: Upload, pages: range) -> list[Job]:
    """Return the range jobs whose files make up the part `pages`, or [] to use the original.

    The result never changes for a part, so the part can be rebuilt with the same digest.
    """
    page_count = upload.page_count or 0
    if not (
        _is_long_file(upload, page_count) and 0 < len(pages) < _LARGE_PART_FRACTION * page_count
    ):
        return []
    first_index, last_index = ((number - 1) // PAGES_PER_RANGE for number in (pages[0], pages[-1]))
    found_jobs = []
    with services.database.open_connection() as connection:
        for page_range in list_page_ranges(page_count)[first_index : last_index + 1]:
            job = jobs.get_job(connection, derive_range_job_id(upload.id, page_range))
            if not (job and job.sha256):
                return []
            found_jobs.append(job)
    return found_jobs


@contextmanager
def open_range_file(services: Services, job: Job) -> Iterator[Path]:
    """Open the file of the range job `job`. Raise one of UNUSABLE_FILE_ERRORS if it has none."""
    if job.sha256 is None:
        raise NotFoundError(f"Job {job.id} has no range file.")
    with services.files.open_verified(
        _build_location(job.upload_id, job.pages), job.sha256
    ) as path:
        yield path


@contextmanager
def open_part(services: Services, source_jobs: Sequence[Job], pages: range) -> Iterator[Path]:
    """Yield the part `pages`, built from the stored range files of `source_jobs`."""
    if not source_jobs:
        raise NotFoundError(f"No range file contains the pages {pages}.")
    blobs = []
    for job in source_jobs:
        location = _build_location(job.upload_id, job.pages)
        if not (blob := services.blobs.find_blob(location)):
            raise NotFoundError(f"{location} is missing.")
        blobs.append((location, job.sha256 or "", blob.size))
    with ExitStack() as stack:
        first_path, output_directory = stack.enter_context(
            services.files.open_with_output_directory(*blobs[0], sum(blob[2] for blob in blobs))
        )
        paths = [stack.enter_context(services.files.open_verified(*blob)) for blob in blobs[1:]]
        yield _join_pages(services, source_jobs, [first_path, *paths], pages, output_directory)


@contextmanager
def open_rebuilt_part(
    services: Services, upload: Upload, source_jobs: Sequence[Job], pages: range
) -> Iterator[Path]:
    """Yield the same bytes as `open_part`, after rewriting the range files from the original."""
    with services.files.open_with_output_directory(*get_stored_blob(upload)) as (
        original_path,
        output_directory,
    ):
        paths = services.sandbox.call_function(
            range_file_api.write_range_files,
            original_path,
            [job.pages for job in source_jobs],
            output_directory,
            _MAX_GROWTH_FACTOR * upload.size,
        )
        if len(paths) < len(source_jobs):
            yield services.sandbox.call_function(
                sandbox_api.write_part_file, original_path, pages, output_directory
            )
        else:
            yield _join_pages(services, source_jobs, paths, pages, output_directory)


def _join_pages(
    services: Services,
    source_jobs: Sequence[Job],
    paths: Sequence[Path],
    pages: range,
    output_directory: Path,
) -> Path:
    sources = []
    for job, path in zip(source_jobs, paths, strict=True):
        start, stop = max(pages.start, job.pages.start), min(pages.stop, job.pages.stop)
        sources.append((path, range(start - job.first_page + 1, stop - job.first_page + 1)))
    services.sandbox.call_function(range_file_api.join_pages, sources, output_directory / "part")
    return output_directory / "part"


def delete_unused_range_files(services: Services, blobs: Sequence[Blob]) -> None:
    """Delete those of `blobs` whose upload has no page left to read or route."""
    upload_ids = {blob.location: blob.name.partition("/")[0] for blob in blobs}
    with services.database.open_connection() as connection:
        active_ids = range_jobs.find_unrouted_upload_ids(connection, set(upload_ids.values()))
    for location, upload_id in upload_ids.items():
        if upload_id not in active_ids:
            services.blobs.delete_blob(location)
