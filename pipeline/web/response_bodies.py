"""The models of successful responses, which the OpenAPI document describes.

Handlers build plain dictionaries. A test checks real responses against these models.
"""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from pipeline.domain.fields import Origin
from pipeline.domain.findings import Finding
from pipeline.domain.states import State


class Cell(Struct, kw_only=True):
    """A field or table cell. `box` is left, top, right and bottom, as fractions of the page."""

    value: str
    text: str
    confidence: float
    page: int | None
    box: list[float] | None
    origin: Origin
    alternatives: list[Cell] | UnsetType = UNSET
    reasons: list[str] | UnsetType = UNSET


class DocumentSummary(Struct, kw_only=True):
    """A decision must send `version`. `working` is true while a step is pending."""

    id: str
    version: int
    position: int
    title: str
    source: str
    pages: list[int]
    type: str | None
    state: State
    working: bool
    reason: str | None
    superseded_by: str | None
    retracted: bool
    findings: list[Finding]
    arrived_at: str


class SearchMatch(Struct, kw_only=True):
    near: bool
    text: str
    words: list[str]
    page: int | None
    field: str | None


class ListedDocument(DocumentSummary, kw_only=True):
    gist: str
    match: SearchMatch | UnsetType = UNSET


class DocumentList(Struct, kw_only=True):
    """`next` is the cursor of the next page, or null on the last one."""

    documents: list[ListedDocument]
    next: int | None
    total: int | UnsetType = UNSET
    is_total_exact: bool | UnsetType = UNSET
    is_truncated: bool | UnsetType = UNSET


class MatchBox(Struct, kw_only=True):
    page: int
    box: list[float]


class MatchPositions(Struct, kw_only=True):
    """`position` is the document's cursor in the results of the query."""

    boxes: list[MatchBox]
    position: int


class DocumentRecord(DocumentSummary, kw_only=True):
    location: str | None
    fields: dict[str, Cell]
    tables: dict[str, list[dict[str, Cell]]]
    confidence: float | None
    best_guess: str | None
    scores: dict[str, Any]
    sha256: str | None
    upload_id: str
    container_id: str | None
    message: dict[str, str | None] | None
    split_at: str | None
    approved_by: str | None
    supersedes: str | None
    error: str | None


class Predecessor(DocumentRecord, kw_only=True):
    gist: str


class Neighbour(DocumentSummary, kw_only=True):
    can_merge: bool


class TimelineEvent(Struct, kw_only=True):
    at: str
    state: State
    actor: str | None
    note: str | None


class PageImage(Struct, kw_only=True):
    page: int
    width: float
    height: float
    damage: str | None


class DocumentDetails(DocumentRecord, kw_only=True):
    """`decisions` names the decisions that are currently allowed."""

    decisions: list[str]
    form: dict[str, Any]
    pictures: list[PageImage]
    neighbours: dict[Literal["before", "after"], Neighbour]
    predecessor: Predecessor | None
    replacements: list[ListedDocument]
    upload_target: DocumentSummary | None
    has_published_record: bool
    timeline: list[TimelineEvent]
    scans: list[dict[str, str | None]]


class DecisionResult(Struct, kw_only=True):
    documents: list[DocumentSummary]


class DecisionFailure(Struct, kw_only=True):
    id: str
    error: str


class BulkDecisionResult(DecisionResult, kw_only=True):
    failures: list[DecisionFailure]


class UploadResult(Struct, kw_only=True):
    """`upload_id` is null for an ignored file, such as Thumbs.db."""

    upload_id: str | None
    is_new: bool | UnsetType = UNSET


class HealthProblem(Struct, kw_only=True):
    code: str
    message: str
    count: int | UnsetType = UNSET


class StageStatus(Struct, kw_only=True):
    """`waiting_for` is given only to authenticated users."""

    stage: str
    status: Literal["idle", "working", "waiting", "stopped"]
    stalled: bool
    backlog: int
    oldest_due_at: str | None
    oldest_since: str | None
    heartbeat_at: str | None
    waiting_for: str | UnsetType | None = UNSET


class Health(Struct, kw_only=True):
    healthy: bool
    problems: list[HealthProblem]
    stages: list[StageStatus]


class DocumentCount(Struct, kw_only=True):
    kind: Literal["upload", "document"]
    state: State
    type: str | None
    reason: str | None
    reasons: list[str]
    count: int


class Overview(Struct, kw_only=True):
    user: str
    types: list[str]
    counts: list[DocumentCount]
    oldest: dict[State, str]
    stages: list[StageStatus]
    problems: list[HealthProblem]
    notices: int
    scanning: bool
    max_file_megabytes: float


class Notice(Struct, kw_only=True):
    place: str
    subject: str
    code: str
    message: str
    since: str


class ExampleWarning(Struct, kw_only=True):
    example: str
    message: str


class NoticeList(Struct, kw_only=True):
    notices: list[Notice]
    example_warnings: list[ExampleWarning]
