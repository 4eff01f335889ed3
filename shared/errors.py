"""Exceptions, classified by how they are handled.

Any other exception consumes one of a job's attempts.
"""

import errno


class MailroomError(Exception):
    """An error with a user-facing, actionable message."""


class UnusableInputError(MailroomError):
    """The file cannot be processed.

    The job stops without retrying, with a reason `code` and a `message`.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class UnavailableError(MailroomError):
    """A dependency is unavailable. The job is rescheduled without consuming an attempt."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class OperationPendingError(UnavailableError):
    """A remote operation is still running.

    The job releases its claim and is not reported as stalled.
    """


class MisconfiguredError(MailroomError):
    """A setting is invalid or access is denied. Jobs wait, and no document is marked as failed."""


class ConflictError(MailroomError):
    """Another worker or a reviewer changed the row first."""


class RefusedError(MailroomError):
    """A user request is not allowed, such as approving a password-protected file."""


class NotFoundError(MailroomError):
    """The requested document or blob does not exist."""


class InternalError(MailroomError):
    """An internal error with a known cause. It consumes an attempt."""

    def __init__(self, message: str, frames: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        # Traceback frames, if the error was raised in another process.
        self.frames = frames


class DiskBudgetExceededError(InternalError):
    """A file needs more than MAILROOM_TEMP_MB. Its job fails at once: a retry cannot succeed."""


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
