"""Keeps a long-running process in step with the settings that later commands save."""

import threading
from pathlib import Path

from pipeline.runtime.services import Services
from shared.saved_settings import SavedValues, read_saved_values, reload_safeguards


class SettingsWatcher:
    """All processes on one data directory share its jobs, so they must share its safeguards."""

    def __init__(self, directory: Path, services: Services) -> None:
        self._directory, self._services = directory, services
        self._lock = threading.Lock()
        self._saved_values: SavedValues = read_saved_values(directory)

    def refresh_settings(self) -> None:
        with self._lock:
            if (saved_values := read_saved_values(self._directory)) != self._saved_values:
                services = self._services
                services.settings = reload_safeguards(self._directory, services.settings)
                # Discard the cached client of the previous scanner.
                vars(services).pop("scanner", None)
                self._saved_values = saved_values
