"""The cache directory for artifacts that can be rebuilt: OCR models and Azurite."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from shared.errors import MisconfiguredError


def get_cached_directory(name: str, build: Callable[[Path], None]) -> Path:
    """Return the cache subdirectory `name`, calling `build` to populate it if it is missing.

    A file lock lets only one process build it, and it is created atomically.
    """
    for cache_root in _iter_cache_roots():
        with suppress(OSError):
            if not (cache_root / name).is_dir():
                _build_directory(cache_root / name, build)
            return cache_root / name
    raise MisconfiguredError(
        "The cache cannot be written. Set MAILROOM_CACHE to a writable directory."
    )


def _iter_cache_roots() -> Iterator[Path]:
    if configured_root := os.environ.get("MAILROOM_CACHE"):
        yield Path(configured_root).absolute()
        return
    with suppress(RuntimeError):
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mailroom"
    # Any user can create a directory with this name, so use it only if the current user owns it.
    user_id = os.getuid() if hasattr(os, "getuid") else 0
    fallback_root = Path(tempfile.gettempdir()) / f"mailroom-cache-{user_id}"
    if not os.path.lexists(fallback_root) or fallback_root.lstat().st_uid == user_id:
        yield fallback_root


def _build_directory(target_directory: Path, build: Callable[[Path], None]) -> None:
    from filelock import FileLock

    target_directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(target_directory.with_suffix(".lock")):
        if not target_directory.is_dir():
            staging_directory = target_directory.with_suffix(".draft")
            staging_directory.mkdir(exist_ok=True)
            build(staging_directory)
            staging_directory.rename(target_directory)
