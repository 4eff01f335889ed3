"""Detection of unused MAILROOM_ variables, such as a misspelt webhook URL or approval limit."""

import difflib
import os
from typing import Any

from pipeline.cli.terminal import print_warning
from shared.settings import load_settings

_MIN_SIMILARITY = 0.85


class _RecordingEnvironment(dict[str, str]):
    def __init__(self) -> None:
        super().__init__(os.environ)
        # These are read at their point of use, not by `load_settings`.
        self.accessed_names = {
            "MAILROOM_CACHE",
            "MAILROOM_WEIGHTS",
            "MAILROOM_REVIEW_ROLE",
            "MAILROOM_REVIEW_ORIGINS",
        }

    def get(self, name: str, default: Any = None) -> Any:
        self.accessed_names.add(name)
        return super().get(name, default)


def get_configured_names() -> set[str]:
    nonempty_names = (name for name, value in os.environ.items() if value)
    return {name for name in nonempty_names if name.upper().startswith("MAILROOM_")}


def describe_unknown_settings() -> tuple[str, str] | None:
    """Return (problem, fix) for MAILROOM_ variables that have no effect, or None if there are
    none.
    """
    env, configured_names = _RecordingEnvironment(), get_configured_names()
    load_settings(env)
    if not (unknown_names := sorted(configured_names - env.accessed_names)):
        return None
    suggestions = [
        f"Is {name} meant to be {suggested_name}?"
        for name in unknown_names
        for suggested_name in difflib.get_close_matches(
            name.upper(), env.accessed_names - configured_names, 1, _MIN_SIMILARITY
        )
    ]
    fix = " ".join(suggestions) or "Check the spelling, and the setting that each depends on."
    return f"These have no effect: {', '.join(unknown_names)}.", fix


def warn_about_unknown_settings() -> None:
    """Print a warning to stderr if a MAILROOM_ environment variable has no effect."""
    if description := describe_unknown_settings():
        print_warning(f"mailroom: {' '.join(description)}")
