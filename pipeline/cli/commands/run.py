"""`mailroom run`: submit files and directories, and return when all jobs are finished."""

import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from pipeline.cli.batch_run import get_operator_name, run_and_report
from pipeline.cli.input_files import IGNORED_NAME_REASON, find_examples, find_files
from pipeline.cli.progress import ProgressCallback
from pipeline.cli.terminal import print_warning
from pipeline.cli.unknown_settings import warn_about_unknown_settings
from pipeline.domain.identifiers import is_ignored_file
from pipeline.hosts.host import Host, open_host
from pipeline.use_cases.decisions import find_predecessor
from pipeline.use_cases.intake import derive_submission_id, submit_file
from shared.errors import RefusedError, UnavailableError, is_disk_full
from shared.storage.local_blobs import is_open_for_writing
from shared.storage.names import INCOMING

NOT_SCANNED_WARNING = "Nothing was scanned for viruses. Set MAILROOM_CLAMD to scan with ClamAV."


def main(options: Namespace) -> int:
    files = find_files(options.paths, options.data, _warn_about_skipped_file)
    find_examples(options.examples)
    if options.supersedes and len(files) != 1:
        raise RefusedError("--supersedes takes exactly one file.")
    if options.remote and options.azurite:
        raise RefusedError("Give --remote or --azurite, not both.")
    if options.paths and not files:
        print_warning(
            f"mailroom: There is no file to process in {', '.join(map(str, options.paths))}."
        )
    skipped_paths: list[Path] = []

    warn_about_unknown_settings()
    with open_host(options, create=True) as host:
        supersedes = _resolve_predecessor_id(host, options.supersedes)

        def submit_files(report_progress: ProgressCallback) -> list[str]:
            upload_ids, deadline = [], time.monotonic() + options.wait
            for index, (source, path) in enumerate(files):
                report_progress("Submitting files", index, len(files))
                try:
                    _wait_for_writer(path, deadline)
                    upload_ids.append(
                        submit_file(host.services, path, source, get_operator_name(), supersedes)
                    )
                except OSError as error:
                    if is_disk_full(error):
                        raise
                    _warn_about_skipped_file(path, error.strerror or str(error))
                    skipped_paths.append(path)
            return upload_ids

        needs_recovery = host.azurite and host.azurite.recovery_marker.exists()
        input_files = _index_by_upload_id(files) if needs_recovery else {}
        exit_code = run_and_report(
            host, options, submit_files, input_files, should_report_all=not options.paths
        )
        if host.data_directory:
            _warn_about_ignored_blobs(host)
        if host.data_directory and not host.services.scanner:
            print_warning(NOT_SCANNED_WARNING)
    return 1 if skipped_paths else exit_code


def _warn_about_skipped_file(path: Path | str, reason: str) -> None:
    print_warning(f"mailroom: {path} was skipped: {reason}")


def _warn_about_ignored_blobs(host: Host) -> None:
    # The run has already reported a storage outage.
    with suppress(UnavailableError):
        for page, _ in host.services.blobs.list_blob_pages(INCOMING):
            for blob in page:
                if blob.size and is_ignored_file(blob.name):
                    _warn_about_skipped_file(blob.location, IGNORED_NAME_REASON)


def _resolve_predecessor_id(host: Host, id_prefix: str | None) -> str | None:
    with host.services.database.open_connection() as connection:
        return find_predecessor(connection, id_prefix).id if id_prefix else None


def _index_by_upload_id(files: list[tuple[str, Path]]) -> dict[str, Path]:
    paths_by_upload_id = {}
    for source, path in files:
        # An unreadable file is reported later, when it is submitted.
        with suppress(OSError):
            paths_by_upload_id[derive_submission_id(path, source)] = path
    return paths_by_upload_id


def _wait_for_writer(path: Path, deadline: float) -> None:
    """Wait until no process has `path` open for writing. Raise OSError after `deadline`."""
    while is_open_for_writing(path):
        if time.monotonic() > deadline:
            raise OSError("Another program is still writing it.")
        time.sleep(0.1)
