"""Helpers to run the command in a subprocess and inspect its data directory."""

import os
import subprocess
import sys
from argparse import Namespace
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from pipeline.hosts.host import open_host
from tests.harness import MAILROOM_COMMAND, make_invoice_pdf
from tests.resilience.invariants import assert_consistent, list_blob_locations
from tests.servers import require_executable

requires_procfs = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's /proc")


def get_host_options(host):
    if host == "embedded":
        return []
    require_executable("node", "nodejs")
    return ["--azurite"]


@contextmanager
def start_command(*arguments, command=MAILROOM_COMMAND, **settings):
    """Start `command` with `arguments` and the environment variables `settings`.

    Kill it when the block exits.
    """
    with subprocess.Popen(
        [*command, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        cwd=Path(__file__).parents[2],
        env={**os.environ, **{name: str(value) for name, value in settings.items()}},
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_process(process):
    stdout, stderr = process.communicate(timeout=600)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def find_parser_pids(parent_pid):
    parser_pids = []
    for process_directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            is_child = (
                f"\nPPid:\t{parent_pid}\n".encode() in (process_directory / "status").read_bytes()
            )
            if is_child and b"shared.sandbox.child" in (process_directory / "cmdline").read_bytes():
                parser_pids.append(int(process_directory.name))
    return parser_pids


def write_invoices(directory, count):
    directory.mkdir()
    for number in range(count):
        (directory / f"{number:02}.pdf").write_bytes(make_invoice_pdf(f"QP-{3000 + number}"))
    return directory


@contextmanager
def open_services(data_directory):
    """Open the services of `data_directory` without starting workers."""
    with open_host(Namespace(data=data_directory)) as host:
        yield host.services


def assert_data_directory_consistent(data_directory):
    with open_services(data_directory) as services:
        assert_consistent(services)
        assert list_blob_locations(services, "incoming-files") == []
