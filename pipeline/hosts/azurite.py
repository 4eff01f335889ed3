"""Install the pinned Azurite, run it on loopback, and shut it down without data loss."""

import base64
import hashlib
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from select import select

from filelock import FileLock

from pipeline.hosts.packaged_files import find_packaged_file
from shared.cache_directory import get_cached_directory
from shared.errors import MisconfiguredError
from shared.private_files import write_private_file

# Azurite's default development account. Its key is public.
_ACCOUNT_NAME = "devstoreaccount1"
_ACCOUNT_KEY = (
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)
_SERVICES = ("blob", "queue", "table")
_LISTENING_PATTERN = re.compile(r"Azurite (\w+) service is successfully listening at \S+:(\d+)")
_LOG_FILE = "azurite.log"
# Exists if the running instance has a generated key instead of the public one.
_KEY_FILE = "account-key"
_START_TIMEOUT_SECONDS = 60
_STOP_TIMEOUT_SECONDS = 30
EPHEMERAL_PORTS = (0, 0, 0)
MIN_NODE_VERSION = 26


@dataclass(frozen=True)
class AzuriteInstance:
    ports: dict[str, int]
    # This file exists from the detection of an unclean Azurite shutdown until recovery completes.
    recovery_marker: Path
    # Azurite keeps running while any Mailroom process holds such a connection.
    keepalive_socket: socket.socket | None = None
    account_key: str = field(default=_ACCOUNT_KEY, repr=False)

    def has_stopped(self) -> bool:
        return self.keepalive_socket is not None and bool(
            select([self.keepalive_socket], [], [], 0)[0]
        )

    @property
    def connection_string(self) -> str:
        endpoints = "".join(
            f"{name.title()}Endpoint=http://127.0.0.1:{port}/{_ACCOUNT_NAME};"
            for name, port in self.ports.items()
        )
        return (
            f"DefaultEndpointsProtocol=http;AccountName={_ACCOUNT_NAME};"
            f"AccountKey={self.account_key};{endpoints}"
        )


def install_azurite() -> Path:
    """Install Azurite in the cache directory if necessary, and return the path of its entry
    script.
    """
    package_directory = find_packaged_file("azurite")
    lockfile_hash = hashlib.sha256(
        (package_directory / "package-lock.json").read_bytes()
    ).hexdigest()[:16]

    def run_npm_ci(directory: Path) -> None:
        print("Installing Azurite. This happens once.", file=sys.stderr)
        for name in ("package.json", "package-lock.json"):
            shutil.copyfile(package_directory / name, directory / name)
        npm_flags = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier")
        result = subprocess.run(
            [_find_executable("npm"), "ci", *npm_flags, "--loglevel=error"],
            cwd=directory,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if result.returncode:
            raise MisconfiguredError(f"npm could not install Azurite: {result.stderr[:300]}")

    check_node_version()
    directory = get_cached_directory(f"azurite-{lockfile_hash}", run_npm_ci)
    return directory / "node_modules" / "azurite" / "dist" / "src" / "azurite.js"


def check_node_version() -> None:
    """Raise MisconfiguredError unless `node` on the PATH is MIN_NODE_VERSION or later."""
    node = _find_executable("node")
    try:
        output = subprocess.run(
            [node, "--version"], capture_output=True, text=True, errors="replace", timeout=30
        ).stdout
    except OSError, subprocess.TimeoutExpired:
        output = ""
    version = re.match(r"v(\d+)\S*", output)
    if version is None or int(version[1]) < MIN_NODE_VERSION:
        actual = f"is {version[0]}" if version else "does not report a version"
        raise MisconfiguredError(
            f"Azurite needs Node.js {MIN_NODE_VERSION} or later, and {node} {actual}. "
            "Install it from nodejs.org, or use `mailroom run` without --azurite."
        )


def _find_executable(name: str) -> str:
    if executable_path := shutil.which(name):
        return executable_path
    raise MisconfiguredError(
        f"Azurite needs Node.js {MIN_NODE_VERSION} or later, and `{name}` is not on the PATH. "
        "Install it from nodejs.org, or use `mailroom run` without --azurite."
    )


@contextmanager
def run_azurite(
    directory: Path, ports: tuple[int, int, int] = EPHEMERAL_PORTS, is_private: bool = False
) -> Iterator[AzuriteInstance]:
    """Start Azurite on `directory`, or attach to the instance running there.

    It stops when its last client detaches. If `is_private`, a new instance gets a random account
    key, so that other local accounts cannot read its blobs.
    """
    script_path = install_azurite()
    directory.mkdir(parents=True, exist_ok=True)
    pid_file, recovery_marker, process = directory / "running", directory / "needs-repair", None
    with ExitStack() as stack:
        with FileLock(directory / "start.lock"):
            if not (pid_file.exists() and (keepalive_socket := _attach_to_azurite(directory))):
                with suppress(FileNotFoundError):
                    pid_file.replace(recovery_marker)
                (directory / _KEY_FILE).unlink(missing_ok=True)
                if is_private:
                    random_key = base64.b64encode(secrets.token_bytes(64)).decode()
                    write_private_file(directory / _KEY_FILE, random_key)
                process = stack.enter_context(_start_process(script_path, directory, ports))
                if not (keepalive_socket := _attach_to_azurite(directory)):
                    raise _build_startup_error(directory)
                pid_file.write_text(str(process.pid))
            stack.callback(_detach_from_azurite, keepalive_socket)
            listening_ports = _read_listening_ports(directory)
            account_key = _read_account_key(directory)
        yield AzuriteInstance(
            {name: listening_ports[name] for name in _SERVICES},
            recovery_marker,
            keepalive_socket,
            account_key,
        )


def _read_account_key(directory: Path) -> str:
    key_path = directory / _KEY_FILE
    return key_path.read_text("ascii") if key_path.exists() else _ACCOUNT_KEY


def _attach_to_azurite(directory: Path) -> socket.socket | None:
    """Return a keepalive socket to the Azurite in `directory`, or None if it is not running.

    If it is shutting down, block until it has persisted its data.
    """
    keepalive_socket = socket.socket()
    keepalive_socket.settimeout(_STOP_TIMEOUT_SECONDS)
    with suppress(OSError, KeyError):
        keepalive_socket.connect(("127.0.0.1", _read_listening_ports(directory)["users"]))
        if keepalive_socket.recv(1) == b"+":
            return keepalive_socket
    keepalive_socket.close()
    return None


def _detach_from_azurite(keepalive_socket: socket.socket) -> None:
    """Close `keepalive_socket`. For the last client, block until Azurite exits."""
    with keepalive_socket, suppress(OSError):
        keepalive_socket.shutdown(socket.SHUT_WR)
        keepalive_socket.recv(1)


@contextmanager
def _start_process(
    script_path: Path, directory: Path, ports: tuple[int, int, int]
) -> Iterator[subprocess.Popen[bytes]]:
    command = [_find_executable("node")]
    for name in ("stop-with-parent.js", "skip-telemetry.js"):
        command += ["--require", str(find_packaged_file("azurite") / name)]
    command += [str(script_path), "--location", "."]
    command += ["--silent", "--disableTelemetry", "--skipApiVersionCheck"]
    for name, port in zip(_SERVICES, ports, strict=True):
        if port and _is_port_in_use(port):
            raise MisconfiguredError(f"Port {port} is in use. Free it, or give --{name}-port.")
        command += [f"--{name}Host", "127.0.0.1", f"--{name}Port", str(port)]
    # Create a new file: an Azurite whose parent process was killed may still write to the old one.
    (directory / _LOG_FILE).unlink(missing_ok=True)
    with (directory / _LOG_FILE).open("wb") as log_file:
        process = subprocess.Popen(
            command,
            cwd=directory,
            stdin=subprocess.PIPE,
            stdout=log_file,
            stderr=log_file,
            env={
                **os.environ,
                "MAILROOM_AZURITE_MARKER": "running",
                "AZURITE_ACCOUNTS": f"{_ACCOUNT_NAME}:{_read_account_key(directory)}",
            },
            # Azurite must stop last, so isolate it from Ctrl-C and terminal hangup.
            start_new_session=True,
        )
    assert process.stdin
    with process.stdin:
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while not _read_listening_ports(directory).keys() >= {*_SERVICES, "users"}:
            if process.poll() is not None or time.monotonic() > deadline:
                raise _build_startup_error(directory)
            time.sleep(0.03)
        # Other clients may keep the process running after this block, so reap it in the background.
        threading.Thread(target=process.wait, daemon=True).start()
        yield process


def _build_startup_error(directory: Path) -> MisconfiguredError:
    return MisconfiguredError(f"Azurite did not start. See {directory / _LOG_FILE}.")


def _read_listening_ports(directory: Path) -> dict[str, int]:
    matches = _LISTENING_PATTERN.findall(
        (directory / _LOG_FILE).read_text(encoding="utf-8", errors="replace")
    )
    return {name.lower(): int(port) for name, port in matches}


def _is_port_in_use(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
