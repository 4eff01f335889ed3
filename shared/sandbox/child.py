"""The sandbox child process: runs pickled calls under time and memory limits until stdin
closes.
"""

import faulthandler
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

from shared.errors import InternalError, MailroomError, is_disk_full


def serve_requests(timeout_seconds: int, max_megabytes: int) -> None:
    _limit_memory(max_megabytes)
    # Redirect stdout so that library output cannot corrupt the responses.
    response_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    request_pipe = os.fdopen(0, "rb")
    while request_pipe.peek(1):
        function, args, kwargs = pickle.load(request_pipe)
        # This watchdog does not need the GIL, so it also terminates a hang in native code.
        faulthandler.dump_traceback_later(timeout_seconds, exit=True)
        response_pipe.write(pickle.dumps(_run_function(function, args, kwargs, max_megabytes)))
        faulthandler.cancel_dump_traceback_later()
        response_pipe.flush()


def _limit_memory(max_megabytes: int) -> None:
    if sys.platform == "linux":
        import resource

        # The existing hard limit cannot be raised.
        limit_bytes, hard_limit = max_megabytes * 2**20, resource.getrlimit(resource.RLIMIT_DATA)[1]
        limit_bytes = (
            limit_bytes if hard_limit == resource.RLIM_INFINITY else min(limit_bytes, hard_limit)
        )
        resource.setrlimit(resource.RLIMIT_DATA, (limit_bytes, limit_bytes))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _run_function(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], max_megabytes: int
) -> tuple[Any, Exception | None]:
    try:
        return function(*args, **kwargs), None
    except MemoryError:
        return None, InternalError(
            f"The parser needed more than {max_megabytes} MB (MAILROOM_PARSER_MB)."
        )
    except Exception as error:
        if isinstance(error, MailroomError) or is_disk_full(error):
            return None, error
        from shared.logs import format_traceback

        return None, InternalError(
            f"{type(error).__name__}: {error}", tuple(format_traceback(error))
        )


if __name__ == "__main__":
    serve_requests(*map(int, sys.argv[1:]))
