"""Garbage collector control for objects that live until the process exits."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def freeze_allocations() -> Iterator[None]:
    """Disable garbage collection during the block, then exclude all live objects from future
    collections.

    Use it for imports and word lists, which the collector would otherwise traverse repeatedly.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
