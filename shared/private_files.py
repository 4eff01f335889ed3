"""Files and directories that only their owner can access."""

import os
import secrets
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from shared.errors import MisconfiguredError

_GROUP_AND_OTHER_BITS = 0o077


def create_private_directory(directory: Path) -> None:
    """Create `directory` with mode 700, or remove group and other access if it exists."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    # Windows has access control lists instead of modes.
    if os.name != "posix" or not status.st_mode & _GROUP_AND_OTHER_BITS:
        return
    # The sticky bit marks a directory that other accounts depend on, such as /tmp.
    if not status.st_mode & stat.S_ISVTX:
        with suppress(PermissionError):
            directory.chmod(stat.S_IMODE(status.st_mode) & ~_GROUP_AND_OTHER_BITS)
            return
    raise MisconfiguredError(
        f"{directory} is shared with other accounts and cannot be made private. "
        "Use a new directory inside it."
    )


def write_private_file(path: Path, text: str, overwrite: bool = True) -> None:
    """Write `text` to `path` atomically, with mode 600."""
    descriptor, temp_name = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.")
    temp_path = Path(temp_name)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        if not overwrite:
            # Unlike a rename, a link fails if `path` exists. Some file systems have no links.
            with suppress(OSError):
                path.hardlink_to(temp_path)
        if overwrite or not path.exists():
            temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


def load_review_token(data_directory: Path) -> str:
    """Return the token stored in `data_directory`, which the first call generates."""
    path = data_directory / ".review-token"
    if not path.exists():
        write_private_file(path, f"{secrets.token_urlsafe(32)}\n", overwrite=False)
    if not (token := path.read_text("utf-8-sig", errors="replace").strip()):
        raise MisconfiguredError(f"{path} is empty. Delete it to generate a new token.")
    return token
