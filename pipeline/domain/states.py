"""Job states, the allowed transitions between them, and the stage that processes each state."""

from enum import StrEnum


class State(StrEnum):
    # Uploads
    UPLOADED = "UPLOADED"
    FILE_PREPROCESSED = "FILE_PREPROCESSED"
    READING = "READING"
    OCR_DONE = "OCR_DONE"
    SPLIT = "SPLIT"
    DUPLICATE = "DUPLICATE"
    QUARANTINED = "QUARANTINED"
    WITHDRAWN = "WITHDRAWN"
    # A message or archive, and a member of one that is not a document
    UNPACKED = "UNPACKED"
    IGNORED = "IGNORED"
    # Uploads that are type examples
    LEARNED = "LEARNED"
    # Page ranges of long uploads
    PAGES_QUEUED = "PAGES_QUEUED"
    PAGES_READ = "PAGES_READ"
    # Documents
    CLASSIFIED = "CLASSIFIED"
    ROUTED = "ROUTED"
    FIELDS_EXTRACTED = "FIELDS_EXTRACTED"
    VALIDATED = "VALIDATED"
    SCORED = "SCORED"
    APPROVED = "APPROVED"
    PUBLISHED = "PUBLISHED"
    UNCLASSIFIED = "UNCLASSIFIED"
    BLANK = "BLANK"
    SEPARATOR = "SEPARATOR"
    REPLACED = "REPLACED"
    # Uploads and documents
    NEEDS_REVIEW = "NEEDS_REVIEW"
    REJECTED = "REJECTED"
    FAILED = "FAILED"


class JobKind(StrEnum):
    UPLOAD = "upload"
    EXAMPLE = "example"
    RANGE = "range"
    DOCUMENT = "document"


S = State

# A job in one of these states has a pending step in that stage. In any other state it is idle.
STAGE_BY_STATE: dict[State, str] = {
    S.UPLOADED: "ingestion",
    S.FILE_PREPROCESSED: "split",
    S.PAGES_QUEUED: "split",
    S.OCR_DONE: "split",
    S.CLASSIFIED: "split",
    S.ROUTED: "extraction",
    S.FIELDS_EXTRACTED: "validation",
    S.APPROVED: "publication",
}
MANUAL_ACTION_STATES = (S.NEEDS_REVIEW, S.UNCLASSIFIED, S.FAILED)
# Other jobs cover the pages of jobs in these states, so reports exclude them.
UNLISTED_STATES = (S.SPLIT, S.UNPACKED, S.REPLACED, S.WITHDRAWN)

_STOPPED_STATES = {S.NEEDS_REVIEW, S.FAILED, S.WITHDRAWN}
# A reviewer may change the type of an unpublished document, or merge or split its pages.
_REPROCESSING_STATES = {S.CLASSIFIED, S.REPLACED}

# The key None holds the initial states of a new job.
TRANSITIONS: dict[State | None, set[State]] = {
    # A retraction has no part and no values: it starts at FIELDS_EXTRACTED and ends as REJECTED.
    None: {
        *(S.UPLOADED, S.IGNORED, S.PAGES_QUEUED),
        *(S.CLASSIFIED, S.BLANK, S.SEPARATOR, S.FIELDS_EXTRACTED),
    },
    S.UPLOADED: {S.FILE_PREPROCESSED, S.DUPLICATE, S.QUARANTINED, S.LEARNED, *_STOPPED_STATES},
    S.FILE_PREPROCESSED: {S.READING, S.OCR_DONE, S.UNPACKED, *_STOPPED_STATES},
    S.READING: {S.OCR_DONE, S.FAILED, S.WITHDRAWN},
    S.OCR_DONE: {S.SPLIT, S.LEARNED, *_STOPPED_STATES},
    S.LEARNED: {S.WITHDRAWN},
    S.PAGES_QUEUED: {S.PAGES_READ, S.FAILED},
    S.CLASSIFIED: {S.ROUTED, S.UNCLASSIFIED, S.FAILED},
    S.ROUTED: {S.FIELDS_EXTRACTED, S.FAILED},
    S.FIELDS_EXTRACTED: {S.VALIDATED, S.APPROVED, S.FAILED},
    S.VALIDATED: {S.SCORED},
    S.SCORED: {S.APPROVED, S.NEEDS_REVIEW, S.REJECTED},
    S.APPROVED: {S.PUBLISHED, S.REJECTED, S.NEEDS_REVIEW, S.FAILED},
    S.PUBLISHED: {S.ROUTED},
    S.UNCLASSIFIED: {S.REJECTED, *_REPROCESSING_STATES},
    S.BLANK: _REPROCESSING_STATES,
    S.SEPARATOR: _REPROCESSING_STATES,
    S.NEEDS_REVIEW: {
        *(S.UPLOADED, S.FILE_PREPROCESSED, S.WITHDRAWN),
        *(S.ROUTED, S.FIELDS_EXTRACTED, S.REJECTED, *_REPROCESSING_STATES),
    },
    S.REJECTED: {
        *(S.UPLOADED, S.FILE_PREPROCESSED, S.READING, S.OCR_DONE),
        *(S.FIELDS_EXTRACTED, S.NEEDS_REVIEW, *_REPROCESSING_STATES),
    },
    S.FAILED: {*STAGE_BY_STATE, S.READING, S.REJECTED, S.WITHDRAWN, *_REPROCESSING_STATES},
}


class InvalidTransitionError(Exception):
    pass


def can_transition(from_state: State | None, to_state: State) -> bool:
    return to_state in TRANSITIONS.get(from_state, ())


def validate_transition(from_state: State | None, to_state: State) -> None:
    if not can_transition(from_state, to_state):
        raise InvalidTransitionError(
            f"Invalid transition: from_state={from_state}, to_state={to_state}."
        )
