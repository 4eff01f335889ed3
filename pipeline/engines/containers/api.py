"""List and unpack the members of a container file. Both functions run in the sandbox."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipeline.domain.findings import Finding
from pipeline.domain.members import (
    ContainerListing,
    Member,
    make_names_unique,
    normalize_member_name,
)
from pipeline.engines.containers.entries import (
    Container,
    create_damage_finding,
    create_memory_entry,
)
from pipeline.engines.containers.ignored_members import find_ignore_reason
from pipeline.engines.reading.formats import (
    XML_SIGNATURE,
    Format,
    detect_format,
    make_truncated_error,
)
from shared.errors import MailroomError, is_disk_full


def list_members(path: Path, file_name: str) -> ContainerListing:
    """Return the members of `path`. A signed file's content is named after `file_name`."""
    with _open_container(path, file_name) as container:
        entries, is_message = container.entries, container.message is not None
        names = [normalize_member_name(entry.name) for entry in entries]
        members = [
            Member(
                index,
                unique_name,
                entry.size,
                find_ignore_reason(name, entry, is_message or entry.is_inline),
                entry.finding,
            )
            for index, (entry, name, unique_name) in enumerate(
                zip(entries, names, make_names_unique(names), strict=True)
            )
        ]
    return ContainerListing(members, container.message)


def write_members(path: Path, indexes: Sequence[int], output_directory: Path) -> dict[int, Finding]:
    """Write each of `indexes` to `output_directory/<index>`. Return the findings of failures."""
    findings = {}
    with _open_container(path) as container:
        for index in indexes:
            entry = container.entries[index]
            with (output_directory / str(index)).open("wb") as output:
                try:
                    # `zipfile` stops at the declared size, so the disk reservation holds.
                    with entry.open_stream() as stream:
                        shutil.copyfileobj(stream, output)
                    is_complete = output.tell() == entry.size
                except Exception as error:
                    # Each decompressor has its own exception types.
                    if is_disk_full(error):
                        raise
                    is_complete = False
            if not is_complete:
                findings[index] = create_damage_finding()
    return findings


@contextmanager
def _open_container(path: Path, file_name: str = "") -> Iterator[Container]:
    file_format = detect_format(path)
    if file_format is Format.ZIP:
        from pipeline.engines.containers.zip_archives import open_zip_archive

        with open_zip_archive(path) as container:
            yield container
        return
    try:
        container = _load_container(path, file_format, file_name)
    except MailroomError, MemoryError, OSError, ImportError:
        raise
    except Exception:
        # The parsers raise arbitrary exceptions for malformed input.
        raise make_truncated_error(file_format) from None
    yield container


def _load_container(path: Path, file_format: Format, file_name: str) -> Container:
    if file_format is Format.EML:
        from pipeline.engines.containers.mail import open_mail

        return open_mail(path)
    if file_format is Format.MSG:
        from pipeline.engines.containers.outlook import open_outlook_message

        return open_outlook_message(path)
    if file_format is Format.PDF:
        from pipeline.engines.containers.portfolios import open_portfolio

        return open_portfolio(path)
    from pipeline.engines.containers.invoice_lots import open_invoice_lot
    from pipeline.engines.reading.invoice_xml import load_content

    content = load_content(path)
    if re.match(XML_SIGNATURE, content):
        return open_invoice_lot(content)
    return Container([create_memory_entry(re.sub(r"(?i)(\.p7m)+$", "", file_name), content)])
