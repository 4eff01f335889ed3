"""The format-independent view of an open container file."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import IO

from pipeline.domain.fields import Json
from pipeline.domain.findings import Finding


@dataclass(frozen=True)
class Entry:
    # As stored, so it may be unsafe or repeated.
    name: str
    size: int = 0
    open_stream: Callable[[], IO[bytes]] = io.BytesIO
    ignore_reason: str | None = None
    finding: Finding | None = None
    # Whether a message shows the entry as part of its body.
    is_inline: bool = False


@dataclass(frozen=True)
class Container:
    entries: list[Entry]
    message: Json | None = None


def create_memory_entry(name: str, content: bytes, is_inline: bool = False) -> Entry:
    return Entry(name, len(content), partial(io.BytesIO, content), is_inline=is_inline)


def create_damage_finding() -> Finding:
    message = "This file is corrupt inside its container. Ask the sender for it again."
    return Finding("truncated", "file", message)
