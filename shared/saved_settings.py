"""The safeguard settings that a data directory saves, so that a later shell cannot drop them.

A saved value applies while its variable is unset. For a secret, only null is saved, to record that
the variable is required.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import msgspec
from filelock import FileLock
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from shared.errors import MisconfiguredError
from shared.private_files import write_private_file
from shared.setting_types import Environment, is_off
from shared.settings import Settings, load_settings, load_webhook_settings

SavedValues = dict[str, str | None]

FILE_NAME = ".settings.json"
DATABASE_URL = "MAILROOM_DATABASE_URL"
_WEBHOOK_URL = "MAILROOM_WEBHOOK_URL"
# The path or query of a webhook URL is often its credential.
_WEBHOOK_SECRET_NAMES = (_WEBHOOK_URL, "MAILROOM_WEBHOOK_SECRET")
SAVED_NAMES = (
    "MAILROOM_MIN_CONFIDENCE",
    "MAILROOM_REJECT_SCORE",
    "MAILROOM_APPROVE_ALWAYS",
    "MAILROOM_APPROVE_ABOVE",
    "MAILROOM_APPROVE_BELOW_GRADE",
    "MAILROOM_CLAMD",
    "MAILROOM_CLAMD_MAX_MB",
    DATABASE_URL,
    *_WEBHOOK_SECRET_NAMES,
    "MAILROOM_WEBHOOK_TYPES",
    "MAILROOM_WEBHOOK_SECONDS",
)
# Any other query parameter of a database URL, such as odbc_connect, may contain a password.
_PUBLIC_URL_PARAMETERS = {"driver", "encrypt", "trustservercertificate", "charset", "timeout"}
# Written by earlier releases: the webhook's types, one per line.
_LEGACY_FILE_NAME = ".webhook-types"


def load_directory_settings(directory: Path, env: Environment = os.environ) -> Settings:
    """Return the settings of `env`, with the values saved in `directory` for unset variables."""
    saved_values = {
        name: value
        for name, value in read_saved_values(directory).items()
        if not env.get(name, "").strip()
    }
    if DATABASE_URL in saved_values:
        saved_values[DATABASE_URL] = _resolve_database_url(directory, saved_values[DATABASE_URL])
    env = {**env, **{name: value for name, value in saved_values.items() if value}}
    settings = load_settings(env)
    missing_names = tuple(
        name for name in _WEBHOOK_SECRET_NAMES if name in saved_values and not saved_values[name]
    )
    if _WEBHOOK_URL in missing_names or (missing_names and settings.webhook):
        webhook = settings.webhook or load_webhook_settings(env, None)
        return replace(settings, webhook=replace(webhook, missing_names=missing_names))
    return settings


def reload_safeguards(directory: Path, settings: Settings) -> Settings:
    """Return `settings` with the changes that another process has saved in `directory`."""
    saved_names = {name for name, value in read_saved_values(directory).items() if value}
    env = {name: value for name, value in os.environ.items() if name not in saved_names}
    # The open database is not affected.
    current = load_directory_settings(directory, env | {DATABASE_URL: "off"})
    return replace(
        settings, policy=current.policy, scanning=current.scanning, webhook=current.webhook
    )


def save_settings(directory: Path, env: Environment = os.environ) -> None:
    """Save the variables of SAVED_NAMES that are set in `env`, which must be valid."""
    new_values = {
        name: "off" if is_off(env, name) else _remove_secret(directory, name, value)
        for name in SAVED_NAMES
        if (value := env.get(name, "").strip())
    }
    if not new_values:
        return
    with FileLock(directory / ".settings.lock"):
        saved_values = read_saved_values(directory)
        if saved_values | new_values != saved_values:
            text = json.dumps(saved_values | new_values, indent=2, sort_keys=True)
            write_private_file(directory / FILE_NAME, f"{text}\n")
            (directory / _LEGACY_FILE_NAME).unlink(missing_ok=True)


def read_saved_values(directory: Path) -> SavedValues:
    path, legacy_path = directory / FILE_NAME, directory / _LEGACY_FILE_NAME
    if not path.exists():
        type_names = legacy_path.read_text("utf-8").splitlines() if legacy_path.exists() else []
        if type_names:
            return {_WEBHOOK_URL: None, "MAILROOM_WEBHOOK_TYPES": ",".join(type_names)}
        return {}
    try:
        values = msgspec.json.decode(path.read_text("utf-8-sig"), type=SavedValues)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise MisconfiguredError(
            f"{path} is invalid ({error}). Restore it, or delete it and set the approval, scanner, "
            "database and webhook variables again."
        ) from None
    return {name: values[name] for name in SAVED_NAMES if name in values}


def get_sqlite_path(database_url: str | None) -> Path | None:
    try:
        url = make_url(database_url or "")
    except ArgumentError, ValueError:
        return None
    is_file = url.get_backend_name() == "sqlite" and url.database != ":memory:"
    return Path(url.database) if is_file and url.database else None


def _remove_secret(directory: Path, name: str, value: str) -> str | None:
    """Return the form of `value` to save in `directory`, or None if it may contain a secret."""
    if name != DATABASE_URL:
        return None if name in _WEBHOOK_SECRET_NAMES else value
    url = make_url(value)
    if url.password or not {key.lower() for key in url.query} <= _PUBLIC_URL_PARAMETERS:
        return None
    if path := get_sqlite_path(value):
        # A path inside the data directory is saved as relative, so that a copy uses its own file.
        path, root = path.resolve(), directory.resolve()
        url = url.set(database=str(path.relative_to(root) if path.is_relative_to(root) else path))
    return url.render_as_string()


def _resolve_database_url(directory: Path, saved_url: str | None) -> str:
    if saved_url is None:
        raise MisconfiguredError(
            f"{DATABASE_URL} is not set, but {directory} uses a database whose URL was not saved "
            "because it may contain a password. Set it again."
        )
    if not (path := get_sqlite_path(saved_url)):
        return saved_url
    if not (path := directory / path).exists():
        raise MisconfiguredError(
            f"The database of {directory}, {path}, is missing. Restore it, or set {DATABASE_URL} "
            "to its new location."
        )
    return make_url(saved_url).set(database=str(path)).render_as_string()
