"""Access to a job's files: its original upload or its routed part."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from pipeline.database import uploads
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.parts import FileInfo
from pipeline.engines import sandbox_api
from pipeline.engines.sandbox_api import PageFile
from pipeline.runtime import range_files
from pipeline.runtime.services import Services
from shared.errors import NotFoundError
from shared.storage.blobs import split_location
from shared.storage.names import ORIGINALS, QUARANTINED, UNPROCESSED


def load_upload(services: Services, job: Job) -> Upload:
    with services.database.open_connection() as connection:
        return uploads.get_upload(connection, job.upload_id)


def load_serialized_pages(services: Services, job: Job) -> list[bytes]:
    with services.database.open_connection() as connection:
        return uploads.get_serialized_pages(connection, job.upload_id, job.pages)


def open_upload(services: Services, upload: Upload) -> AbstractContextManager[Path]:
    """Open the stored copy of `upload`. Only files that passed the virus scan have one."""
    return services.files.open_verified(*range_files.get_stored_blob(upload))


def inspect_in_sandbox(services: Services, path: Path) -> FileInfo:
    limits = services.settings.limits
    return services.sandbox.call_function(
        sandbox_api.inspect_upload, path, limits.pages, limits.megapixels
    )


def get_routed_location(job: Job) -> str | None:
    """Return the location of the routed blob of `job`.

    Return None for blank pages, separators and rejected documents, which have only the original.
    """
    container, _ = split_location(job.location or "")
    return None if container in (UNPROCESSED, ORIGINALS, QUARANTINED) else job.location


@contextmanager
def _open_with_fallback[File](
    preferred_file: AbstractContextManager[File],
    fallback_file: AbstractContextManager[File],
    errors: tuple[type[Exception], ...] = range_files.UNUSABLE_FILE_ERRORS,
) -> Iterator[File]:
    """Enter `preferred_file`, or `fallback_file` if that raises one of `errors`.

    Errors from the caller's block do not cause a fallback.
    """
    with ExitStack() as stack:
        try:
            file = stack.enter_context(preferred_file)
        except errors:
            file = stack.enter_context(fallback_file)
        yield file


def open_pages(
    services: Services, job: Job, for_viewing: bool = False
) -> AbstractContextManager[PageFile]:
    """Open the routed part of `job`, or the larger original if the part was moved.

    A modified part raises InternalError. With `for_viewing`, fall back to the original instead, so
    that reviewers can still see the pages.
    """
    # An XML invoice cannot be split, so each of its parts is the entire file.
    is_entire_file = (job.location or "").endswith((".xml", ".p7m"))
    return _open_with_fallback(
        _open_page_file(_open_routed_part(services, job), 1 if is_entire_file else job.first_page),
        _open_unrouted_pages(services, job),
        range_files.UNUSABLE_FILE_ERRORS if for_viewing else (NotFoundError,),
    )


def open_range_job_pages(
    services: Services, upload: Upload, job: Job
) -> AbstractContextManager[PageFile]:
    """Open the range file of the range job `job`, or the original if there is none."""
    return _open_with_fallback(
        _open_page_file(range_files.open_range_file(services, job), job.first_page),
        _open_page_file(open_upload(services, upload)),
    )


def open_job_part(services: Services, upload: Upload, job: Job) -> AbstractContextManager[Path]:
    """Open the part of `job`. Reuse its routed part, if that is intact."""
    new_part = open_part_file(services, upload, job.pages)
    return (
        _open_with_fallback(_open_routed_part(services, job), new_part)
        if job.routings
        else new_part
    )


@contextmanager
def open_part_file(services: Services, upload: Upload, pages: range) -> Iterator[Path]:
    """Yield the path of a file that contains only `pages` of `upload`."""
    if len(pages) == upload.page_count:
        with open_upload(services, upload) as original_path:
            yield original_path
    elif range_jobs := range_files.find_range_jobs(services, upload, pages):
        with _open_with_fallback(
            range_files.open_part(services, range_jobs, pages),
            range_files.open_rebuilt_part(services, upload, range_jobs, pages),
        ) as part_path:
            yield part_path
    else:
        blob = range_files.get_stored_blob(upload)
        with services.files.open_with_output_directory(*blob) as (original_path, output_directory):
            yield services.sandbox.call_function(
                sandbox_api.write_part_file, original_path, pages, output_directory
            )


@contextmanager
def _open_routed_part(services: Services, job: Job) -> Iterator[Path]:
    if not ((location := get_routed_location(job)) and job.sha256):
        raise NotFoundError(f"Job {job.id} has no routed part.")
    with services.files.open_verified(location, job.sha256) as part_path:
        yield part_path


@contextmanager
def _open_unrouted_pages(services: Services, job: Job) -> Iterator[PageFile]:
    upload = load_upload(services, job)
    range_jobs = range_files.find_range_jobs(services, upload, job.pages)
    with _open_with_fallback(
        _open_page_file(range_files.open_part(services, range_jobs, job.pages), job.first_page),
        _open_page_file(open_upload(services, upload)),
    ) as page_file:
        yield page_file


@contextmanager
def _open_page_file(file: AbstractContextManager[Path], first_page: int = 1) -> Iterator[PageFile]:
    with file as path:
        yield PageFile(path, first_page)
