"""The `--master-data` option: copy a directory's lists and wait until they are in force."""

import time
from argparse import Namespace
from pathlib import Path

from pipeline.cli.terminal import print_warning
from pipeline.database import master_data, notices
from pipeline.domain.identifiers import is_ignored_file
from pipeline.domain.suppliers.master_data import MasterList
from pipeline.hosts.host import Host
from pipeline.use_cases.master_data import (
    EXPECTED_FILE_NAMES,
    derive_notice_id,
    parse_list_name,
    sync_master_data,
    upload_master_data,
)
from shared.errors import RefusedError, UnavailableError
from shared.storage.blobs import Blob

# A deployment finds a file in its next sweep, and then loads it.
_REMOTE_TIMEOUT_SECONDS, _LOCAL_TIMEOUT_SECONDS, _POLL_INTERVAL_SECONDS = 300, 5, 0.3


def load_master_data(host: Host, options: Namespace) -> None:
    files = _find_files(getattr(options, "master_data", None))
    blobs = upload_master_data(host.services, files.items()) if files else []
    if host.data_directory is None:
        _wait_for_deployment(host, blobs)
        return
    # A file that was dropped a moment ago must be in force before the documents are validated.
    deadline = time.monotonic() + _LOCAL_TIMEOUT_SECONDS
    while sync_master_data(host.services, blobs) and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)


def _find_files(directory: Path | None) -> dict[MasterList, Path]:
    if directory is None:
        return {}
    paths_by_list: dict[MasterList, Path] = {}
    for path in sorted(directory.iterdir()) if directory.is_dir() else ():
        if (list_name := parse_list_name(path.name)) in paths_by_list:
            raise RefusedError(f"--master-data: {directory} has two files for {list_name}.csv.")
        if list_name:
            paths_by_list[list_name] = path
        elif not is_ignored_file(path.name):
            print_warning(f"mailroom: {path} was skipped: it is none of {EXPECTED_FILE_NAMES}.")
    if not paths_by_list:
        raise RefusedError(
            f"--master-data must be a directory with one of {EXPECTED_FILE_NAMES}, not {directory}."
        )
    return paths_by_list


def _wait_for_deployment(host: Host, blobs: list[Blob]) -> None:
    """Wait until the deployment has loaded each of `blobs`, or has saved a notice about it."""
    database, deadline = host.services.database, time.monotonic() + _REMOTE_TIMEOUT_SECONDS
    for blob in blobs:
        while not notices.renew_notices(database, [derive_notice_id(blob)]):
            with database.open_connection() as connection:
                if any(
                    item.etag == blob.etag for item in master_data.get_files(connection).values()
                ):
                    break
            if time.monotonic() > deadline:
                raise UnavailableError(
                    f"The deployment did not load {blob.location}. See `mailroom doctor --remote`."
                )
            time.sleep(_POLL_INTERVAL_SECONDS)
