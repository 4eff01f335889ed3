"""Discovery of input files under command-line paths."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pipeline.domain.identifiers import is_ignored_file
from pipeline.hosts.data_directory import DataDirectory
from shared.errors import RefusedError
from shared.storage.names import CONTAINERS

IGNORED_NAME_REASON = (
    "Its name marks it as temporary or as system metadata. If it is a document, rename it."
)
# Receives a path that is not submitted, and the reason.
SkipCallback = Callable[[Path, str], None]


def find_files(
    paths: Sequence[Path],
    data_directory: Path | None,
    report_skip: SkipCallback = lambda path, reason: None,
) -> list[tuple[str, Path]]:
    """Return (source name, path) for each file under `paths`, excluding `data_directory`.

    The source name is relative to the input directory, or is the name of a file passed directly.
    Broken symlinks and unreadable directories are included, so that opening them reports the error.
    """
    input_files: list[tuple[str, Path]] = []
    data_directories = {data_directory.expanduser().resolve()} if data_directory else set()
    for path in paths:
        if path.is_dir():
            _require_outside_containers(path, data_directories)
            # The data directory may be inside the input directory.
            input_files += _walk_files(path, "", data_directories, report_skip)
        elif path.is_file() and is_ignored_file(path.name):
            report_skip(path, IGNORED_NAME_REASON)
        elif path.is_file():
            input_files.append((path.name, path))
        else:
            problem = "is not a file or a directory" if path.exists() else "does not exist"
            raise RefusedError(f"{path} {problem}.")
    return input_files


def find_examples(directory: Path | None) -> list[tuple[str, Path]]:
    if directory and not directory.is_dir():
        raise RefusedError(
            f"--examples must be a directory of <type>/<page> files, not {directory}."
        )
    return find_files([directory], None) if directory else []


def _require_outside_containers(directory: Path, data_directories: set[Path]) -> None:
    """Raise RefusedError if `directory` is a data directory or is inside a container, where
    Mailroom modifies files.
    """
    resolved_path = directory.resolve()
    if resolved_path in data_directories:
        raise RefusedError(f"{directory} is also the data directory. Pass another --data.")
    if any(
        resolved_path.is_relative_to(data_directory / name)
        for data_directory in data_directories
        for name in CONTAINERS
    ):
        raise RefusedError(
            f"{directory} is inside a container of the data directory. Pass another --data, "
            "or omit PATH to process its incoming-files container."
        )


def _walk_files(
    directory: Path, prefix: str, excluded_directories: set[Path], report_skip: SkipCallback
) -> Iterator[tuple[str, Path]]:
    """Yield (source name, path) for each file under `directory`, following symlinks but not
    cycles.
    """
    if (resolved_path := directory.resolve()) in excluded_directories:
        return
    if prefix and is_ignored_file(f"{prefix}any"):
        report_skip(directory, IGNORED_NAME_REASON)
        return
    try:
        # Skip other data directories: their parts and records are not input documents.
        if prefix and DataDirectory(directory).is_in_use():
            report_skip(directory, "It is a Mailroom data directory.")
            return
        with os.scandir(directory) as directory_entries:
            entries = sorted(directory_entries, key=lambda entry: entry.name)
    except PermissionError:
        yield prefix, directory
        return
    for entry in entries:
        source = prefix + entry.name
        if os.path.isdir(entry):  # noqa: PTH112 - the others raise for a link that cannot be followed
            yield from _walk_files(
                Path(entry), f"{source}/", excluded_directories | {resolved_path}, report_skip
            )
        elif is_ignored_file(source):
            report_skip(Path(entry), IGNORED_NAME_REASON)
        elif entry.is_symlink() or entry.is_file():
            yield source, Path(entry)
        else:
            report_skip(Path(entry), "It is not a regular file.")
