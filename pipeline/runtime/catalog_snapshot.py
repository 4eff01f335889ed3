"""The catalog of document types and the approved cards that a process caches between jobs."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from threading import Lock

from pipeline.domain.document_types import Catalog


@dataclass(frozen=True)
class EvidenceSnapshot:
    # The (serial, job id) of each approval that the file at `path` was built from.
    keys: frozenset[tuple[int, str]]
    path: Path
    previous_path: Path | None

    @cached_property
    def latest_key(self) -> tuple[int, str]:
        return max(self.keys)


@dataclass(frozen=True)
class CatalogSnapshot:
    # The (id, name) of each example that `catalog` was built from.
    examples: tuple[tuple[str, str], ...]
    catalog: Catalog
    # The pickled `catalog`, which each sandbox process loads once.
    path: Path
    # Keyed by type name.
    evidence: dict[str, EvidenceSnapshot] = field(default_factory=dict)
    evidence_lock: Lock = field(default_factory=Lock)
