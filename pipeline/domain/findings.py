"""Findings: errors and warnings about a document, with messages for reviewers."""

from dataclasses import dataclass
from typing import Literal

FindingKind = Literal["reading", "business", "file", "note"]

# The code of the finding that records a failed stage.
FAILURE_CODE = "failed"
# The code of the finding that marks a version as the retraction of its predecessor.
RETRACTION_CODE = "retracted"


@dataclass(frozen=True)
class Finding:
    code: str
    kind: FindingKind
    message: str
    # The affected field or table. A user correction of it resolves a reading finding.
    field: str | None = None

    @property
    def is_blocking(self) -> bool:
        """Whether this finding blocks publication until a reviewer decides."""
        return self.kind != "note"
