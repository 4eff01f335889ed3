"""Members of container files (messages, archives, portfolios), their names and their limits."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from pipeline.domain.fields import Json
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import repair_name_encoding
from shared.errors import UnusableInputError

# Each limit applies to an outermost container file together with the containers inside it.
MAX_MEMBER_COUNT = 20_000
MAX_UNPACKED_BYTES = 10_000_000_000
MAX_NESTING_DEPTH = 8

_MAX_NAME_LENGTH = 400
_DRIVE_PREFIX = re.compile(r"^[A-Za-z]:(?=/)")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


@dataclass(frozen=True)
class Member:
    # The position in the container, which identifies the member on every attempt.
    index: int
    # A relative path that is unique within the container.
    name: str
    size: int
    # Set if the member is not a document, such as a signature logo.
    ignore_reason: str | None = None
    # Set if the member cannot be unpacked.
    finding: Finding | None = None

    @property
    def is_unpackable(self) -> bool:
        return not (self.ignore_reason or self.finding)


@dataclass(frozen=True)
class ContainerListing:
    members: list[Member]
    # The sender, subject and date, if the container is a message.
    message: Json | None = None


def check_member_count(member_count: int) -> None:
    if member_count > MAX_MEMBER_COUNT:
        raise _make_limit_error(f"more than {MAX_MEMBER_COUNT:,} files")


def check_unpacked_size(size_bytes: int) -> None:
    if size_bytes > MAX_UNPACKED_BYTES:
        raise _make_limit_error(f"more than {MAX_UNPACKED_BYTES // 10**9} GB when unpacked")


def check_nesting_depth(depth: int) -> None:
    if depth > MAX_NESTING_DEPTH:
        raise _make_limit_error(f"more than {MAX_NESTING_DEPTH} levels of messages and archives")


def _make_limit_error(excess: str) -> UnusableInputError:
    message = f"The upload contains {excess}. Unpack it and upload the files in smaller groups."
    return UnusableInputError("too-large", message)


def normalize_member_name(name: str) -> str:
    """Return `name` as a printable relative path that cannot escape its container's prefix."""
    # macOS stores decomposed characters, and some Windows archivers store backslashes.
    path = unicodedata.normalize("NFC", repair_name_encoding(name)).replace("\\", "/")
    path = _CONTROL_CHARACTER.sub("_", _DRIVE_PREFIX.sub("", path))[-_MAX_NAME_LENGTH:]
    return "/".join(part.strip() for part in path.split("/") if part.strip().strip(".")) or "file"


def make_names_unique(names: Iterable[str]) -> list[str]:
    """Return `names` with a counter added to repeats: "a.pdf", "a (2).pdf"."""
    counts: dict[str, int] = {}
    for name in names:
        unique_name, suffix = name, PurePosixPath(name).suffix
        while unique_name in counts:
            counts[name] += 1
            unique_name = f"{name.removesuffix(suffix)} ({counts[name]}){suffix}"
        counts[unique_name] = 1
    return list(counts)
