"""Structured logging. Entries contain ids, states and codes, and never file names, field values or
secrets.
"""

import json
import logging
import traceback
from pathlib import Path

_JSON_ENCODER = json.JSONEncoder(default=str)

logger = logging.getLogger("mailroom")
logger.addHandler(logging.NullHandler())

# The SDKs log every URL, and URLs contain file names.
logging.getLogger("azure.core.pipeline.policies.http_logging_policy").setLevel(logging.WARNING)
logging.getLogger("urllib3").setLevel(logging.ERROR)


def log_event(event: str, level: int = logging.INFO, **attributes: object) -> None:
    if logger.isEnabledFor(level):
        message = _JSON_ENCODER.encode({"event": event, **attributes})
        # `logger.log` would inspect the stack for its caller, which is always this function.
        logger.handle(logger.makeRecord(logger.name, level, __file__, 0, message, (), None))


def format_traceback(error: BaseException) -> list[str]:
    """Return the traceback frames and type of `error`.

    Its message is omitted because it may quote a document.
    """
    frames = traceback.extract_tb(error.__traceback__)
    local_frames = [f"{Path(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames]
    return [*local_frames, *getattr(error, "frames", ()), type(error).__name__]


def add_log_handler(handler: logging.Handler) -> None:
    """Attach `handler` with JSON Lines formatting.

    On Azure the Functions host adds the time and level instead.
    """
    handler.setFormatter(_JsonLinesFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False


class _JsonLinesFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        timestamp = self.formatTime(record, "%Y-%m-%dT%H:%M:%S%z")
        return f'{{"at": "{timestamp}", "level": "{record.levelname}", {record.getMessage()[1:]}'
