"""Dataclasses for the rows of the `jobs` and `uploads` tables."""

from dataclasses import dataclass
from datetime import date, datetime

from pipeline.domain.fields import Json
from pipeline.domain.findings import RETRACTION_CODE, Finding
from pipeline.domain.identifiers import format_page_range
from pipeline.domain.states import JobKind, State


@dataclass(frozen=True)
class Job:
    id: str
    kind: JobKind
    upload_id: str
    state: State
    source: str
    # For a document, the time it was split from its upload.
    created_at: datetime
    changed_at: datetime
    # Assigned by the database in creation order.
    serial: int = 0
    version: int = 1
    # Attempts at the current step. Waits for a dependency are counted separately and have no limit.
    attempts: int = 0
    waits: int = 0
    # The earliest start time, or the lease expiry of a claimed job. None if no step is pending.
    due_at: datetime | None = None
    notified_at: datetime | None = None
    claimed_by: str | None = None
    error: str | None = None
    # The state from which a retry resumes.
    resume_at: State | None = None
    first_page: int = 1
    page_count: int = 0
    type: str | None = None
    confidence: float | None = None
    best_guess: str | None = None
    # The code of the blocking finding, used to sort the review queue.
    reason: str | None = None
    # The codes of all blocking findings, each between spaces, for filters and counts.
    reasons: str | None = None
    findings: tuple[Finding, ...] = ()
    location: str | None = None
    routings: int = 0
    sha256: str | None = None
    needs_approval: bool = False
    # The approver and the findings that they accepted.
    approval: Json | None = None
    supersedes: str | None = None
    superseded_by: str | None = None
    issue_date: date | None = None
    amount: float | None = None
    currency: str | None = None
    supplier_key: str | None = None
    iban: str | None = None
    grade: str | None = None
    # For a member of a message or archive, and for its documents: the upload ids of the direct and
    # of the outermost container file.
    container_id: str | None = None
    root_id: str | None = None
    # The sender, subject and date of the innermost enclosing message.
    message: Json | None = None

    @property
    def pages(self) -> range:
        return range(self.first_page, self.first_page + self.page_count)

    @property
    def is_retraction(self) -> bool:
        return any(finding.code == RETRACTION_CODE for finding in self.findings)

    @property
    def title(self) -> str:
        """The display name used in messages: the source file and page range."""
        if not self.pages:
            return self.source
        return f"{self.source}, page{'s' * (self.page_count > 1)} {format_page_range(self.pages)}"


@dataclass(frozen=True)
class Upload:
    id: str
    dropped_at: str
    # None for a file submitted through Mailroom, whose blob name is derived from its content.
    etag: str | None
    size: int
    stored_at: str | None = None
    sha256: str | None = None
    content_type: str | None = None
    extension: str | None = None
    page_count: int | None = None
    has_invoice_xml: bool | None = None
    # A serialized Finding about attached XML that cannot be used.
    attachment_finding: Json | None = None
    # For an outermost container file: the totals of its members at every depth.
    member_count: int | None = None
    unpacked_bytes: int | None = None
    content: bytes | None = None
