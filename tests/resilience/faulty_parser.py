"""A sandboxed file inspection that hangs, exhausts memory or crashes, depending on the file's
content.
"""

import ctypes

from pipeline.engines.sandbox_api import inspect_upload as original_inspect


def inspect_or_fail(path, *limits):
    failure_mode = path.read_bytes()
    if failure_mode == b"hang":
        # Hang in native code while holding the GIL.
        ctypes.PyDLL(None).sleep(3600)
    if failure_mode == b"exhaust":
        bytearray(2**31)
    if failure_mode == b"crash":
        ctypes.string_at(0)
    return original_inspect(path, *limits)
