"""The data directory layout, and liveness tracking of the runs that use it."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from shared.errors import MisconfiguredError
from shared.private_files import create_private_directory
from shared.saved_settings import DATABASE_URL, load_directory_settings
from shared.setting_types import is_off
from shared.settings import Settings
from shared.storage.names import CONTAINERS, INCOMING, INPUT_CONTAINERS, ORIGINALS

RUN_PREFIX = "run-"


@dataclass(frozen=True)
class DataDirectory:
    root: Path

    @property
    def database_path(self) -> Path:
        return self.root / "mailroom.db"

    @property
    def log_path(self) -> Path:
        return self.root / "mailroom.log"

    @property
    def azurite_directory(self) -> Path:
        return self.root / "azurite"

    @property
    def _runs_directory(self) -> Path:
        return self.root / ".runs"

    def is_in_use(self) -> bool:
        return self._runs_directory.is_dir() or self.database_path.exists()

    def require_existing(self) -> None:
        if not self.is_in_use():
            raise MisconfiguredError(
                f"There is no data in {self.root}. Start with `mailroom run`, or give --data."
            )
        create_private_directory(self.root)

    def is_azurite_backed(self, is_requested: bool) -> bool:
        """Return whether blobs are stored in Azurite, either already or because of `is_requested`.

        A data directory cannot change its blob store, because SQL references the existing blobs.
        """
        if is_requested and not self.azurite_directory.is_dir() and (self.root / INCOMING).is_dir():
            raise MisconfiguredError(
                f"{self.root} stores blobs as local files. Use another --data for --azurite."
            )
        return is_requested or self.azurite_directory.is_dir()

    def load_settings(self) -> Settings:
        """Return the settings of the environment, completed with those saved in this directory."""
        settings = load_directory_settings(self.root)
        is_sqlite_requested = is_off(os.environ, DATABASE_URL)
        if not (settings.database_url or is_sqlite_requested or self.database_path.exists()):
            self._require_no_stored_files()
        return settings

    def _require_no_stored_files(self) -> None:
        """Raise MisconfiguredError if a new database would lose track of stored originals."""
        originals_directory = self.root / ORIGINALS
        has_originals = originals_directory.is_dir() and any(originals_directory.iterdir())
        if self.is_in_use() and (has_originals or self.azurite_directory.is_dir()):
            raise MisconfiguredError(
                f"{self.root} has stored files but no {self.database_path.name}. Restore that "
                f"file, or set {DATABASE_URL} to its database, or to `off` to start an empty one."
            )

    def _require_no_unrelated_files(self) -> None:
        """Raise MisconfiguredError if an existing user directory, such as `invoices`, would become
        a container.
        """
        for path in (self.root / name for name in CONTAINERS if name not in INPUT_CONTAINERS):
            if path.is_dir() and any(path.iterdir()) and not self.is_in_use():
                raise MisconfiguredError(
                    f"Mailroom would write to {path}, which contains other files. "
                    "Pass a new or empty directory as --data."
                )

    @contextmanager
    def register_run(self) -> Iterator[tuple[str, Path]]:
        """Yield a new worker name and temporary directory.

        A file lock, released on process exit, marks the run as live.
        """
        if self.root.exists() and not self.root.is_dir():
            raise MisconfiguredError(f"--data must be a directory, but {self.root} is a file.")
        self._require_no_unrelated_files()
        create_private_directory(self.root)
        self._runs_directory.mkdir(exist_ok=True)
        run_name = f"{RUN_PREFIX}{uuid.uuid4().hex[:16]}"
        liveness_lock = FileLock(self._runs_directory / f"{run_name}.lock")
        with self._create_registry_lock():
            liveness_lock.acquire()
            (self._runs_directory / run_name).mkdir()
        try:
            yield run_name, self._runs_directory / run_name
        finally:
            liveness_lock.release()
            self.list_live_runs()

    def list_live_runs(self) -> set[str]:
        """Return the names of live runs, and delete the temporary files of terminated ones."""
        live_run_names = set()
        with self._create_registry_lock():
            for temp_directory in self._runs_directory.glob(f"{RUN_PREFIX}*/"):
                lock_path = temp_directory.with_suffix(".lock")
                try:
                    with FileLock(lock_path, blocking=False):
                        shutil.rmtree(temp_directory, ignore_errors=True)
                    lock_path.unlink(missing_ok=True)
                except Timeout:
                    live_run_names.add(temp_directory.name)
        return live_run_names

    def _create_registry_lock(self) -> FileLock:
        return FileLock(self._runs_directory / "guard.lock")
