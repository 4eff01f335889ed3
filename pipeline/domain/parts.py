"""File metadata, page classifications and the parts that a file is split into."""

from dataclasses import dataclass
from typing import Literal

from pipeline.domain.findings import Finding

FINANCIAL_TYPES = ("invoice", "receipt")


@dataclass(frozen=True)
class FileInfo:
    """Properties of an upload, detected from its content."""

    content_type: str
    # Includes the leading dot. Parts share the file's content type and extension.
    extension: str
    page_count: int
    # The file content if it is XML, or the e-invoice attached to a PDF.
    invoice_xml: bytes | None = None
    # Set if a PDF has attached XML, but none that can be used.
    attachment_finding: Finding | None = None
    # Whether the file has members instead of pages.
    is_container: bool = False


@dataclass(frozen=True)
class Classification:
    """A document type, or the reason that none was assigned."""

    type: str | None
    confidence: float
    best_guess: str | None = None
    # If `type` is None: a code such as "unknown-type", "doubtful" or "damaged", and its
    # description.
    reason: str | None = None
    explanation: str | None = None


@dataclass(frozen=True)
class Part:
    """Consecutive pages that form one document, or a blank or separator range."""

    first_page: int
    last_page: int
    classification: Classification
    role: Literal["document", "blank", "separator"] = "document"
    # Reason that a reviewer should check the part's boundaries.
    review_reason: str | None = None
