"""Move a completed export into the output directory, overwriting only an unmodified earlier
export.
"""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.domain.identifiers import ID_LENGTH
from pipeline.use_cases.export.writer import CURSOR_FILE, EXPORT_FILES, write_checksums
from shared.errors import RefusedError
from shared.private_files import create_private_directory
from shared.storage.blobs import compute_sha256

# Checksums of the export's own files, used to verify that Mailroom wrote them and that they are
# unmodified.
EXPORT_CHECKSUMS_FILE = "export.sha256"
PDF_DIRECTORY = "searchable"
_PDF_NAME_PATTERN = re.compile(rf"{PDF_DIRECTORY}/[0-9a-f]{{{ID_LENGTH}}}\.pdf")
_CHECKSUM_LINE_PATTERN = re.compile(
    rf"([0-9a-f]{{64}})  ({'|'.join(map(re.escape, EXPORT_FILES))}|{_PDF_NAME_PATTERN.pattern})"
)


@contextmanager
def stage_export(output_directory: Path) -> Iterator[Path]:
    """Yield a staging directory for `EXPORT_FILES` and `PDF_DIRECTORY`, and move them to
    `output_directory` if the block succeeds.
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise RefusedError(f"{output_directory} is a file. The export path must be a directory.")
    previous_names = _list_replaceable_files(output_directory)
    create_private_directory(output_directory)
    with tempfile.TemporaryDirectory(dir=output_directory, prefix=".export-") as staging_name:
        staging_directory = Path(staging_name)
        yield staging_directory
        pdf_names = _list_pdf_names(staging_directory)
        write_checksums(
            staging_directory / EXPORT_CHECKSUMS_FILE,
            (
                (file_name, compute_sha256(staging_directory / file_name))
                for file_name in (*EXPORT_FILES, *pdf_names)
            ),
        )
        # In this order, an interruption leaves only files that match the checksums file, so the
        # next export can replace them. CURSOR_FILE exists only next to a complete export.
        for file_name in (CURSOR_FILE, *previous_names):
            (output_directory / file_name).unlink(missing_ok=True)
        if pdf_names:
            create_private_directory(output_directory / PDF_DIRECTORY)
        elif previous_names - {*EXPORT_FILES}:
            with suppress(OSError):
                (output_directory / PDF_DIRECTORY).rmdir()
        data_names = (name for name in (*pdf_names, *EXPORT_FILES) if name != CURSOR_FILE)
        for file_name in (EXPORT_CHECKSUMS_FILE, *data_names, CURSOR_FILE):
            (staging_directory / file_name).chmod(0o600)
            (staging_directory / file_name).replace(output_directory / file_name)


def _list_pdf_names(directory: Path) -> list[str]:
    names = (f"{PDF_DIRECTORY}/{path.name}" for path in directory.glob(f"{PDF_DIRECTORY}/*.pdf"))
    return sorted(filter(_PDF_NAME_PATTERN.fullmatch, names))


def _list_replaceable_files(output_directory: Path) -> set[str]:
    """Return the names of the export files in `output_directory`.

    Raise RefusedError unless they all match their recorded checksums.
    """
    checksums_path = output_directory / EXPORT_CHECKSUMS_FILE
    lines = (
        checksums_path.read_text("utf-8", "replace").splitlines() if checksums_path.exists() else []
    )
    checksums_by_name = {
        match[2]: match[1] for line in lines if (match := _CHECKSUM_LINE_PATTERN.fullmatch(line))
    }
    existing_names = [name for name in EXPORT_FILES if (output_directory / name).exists()]
    existing_names += _list_pdf_names(output_directory)
    conflicting_paths = [
        output_directory / name
        for name in existing_names
        if compute_sha256(output_directory / name) != checksums_by_name.get(name)
    ]
    if len(checksums_by_name) < len(lines):
        conflicting_paths.append(checksums_path)
    if conflicting_paths:
        raise RefusedError(
            f"{conflicting_paths[0]} is not from an earlier export, or has been edited since. "
            "Move it, or export to another directory."
        )
    return set(existing_names)
