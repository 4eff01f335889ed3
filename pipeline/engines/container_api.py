"""Sandbox entry points for container files. Imports are local, so only the child loads parsers."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.domain.findings import Finding
from pipeline.domain.members import ContainerListing


def list_members(path: Path, file_name: str) -> ContainerListing:
    from pipeline.engines.containers import api

    return api.list_members(path, file_name)


def write_members(path: Path, indexes: Sequence[int], output_directory: Path) -> dict[int, Finding]:
    from pipeline.engines.containers import api

    return api.write_members(path, indexes, output_directory)
