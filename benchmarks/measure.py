"""Measure the time and memory of a command, including its child processes."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass

from tests.harness import MAILROOM_COMMAND

# A child inherits its parent's peak memory, so a small intermediate process spawns the command.
_MEASUREMENT_SCRIPT = """
import os, sys, time
started = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Measurement:
    cpu_seconds: float
    wall_seconds: float
    # Peak resident memory of the largest process.
    peak_megabytes: float
    output: str


def measure_command(*command, core_count=None):
    process = subprocess.run(
        [sys.executable, "-S", "-c", _MEASUREMENT_SCRIPT, *map(str, command)],
        capture_output=True,
        encoding="utf-8",
        # Extra Tesseract threads would only increase its CPU time. An installation has bytecode.
        env={**os.environ, "OMP_THREAD_LIMIT": "1", "PYTHONDONTWRITEBYTECODE": ""},
        preexec_fn=core_count and (lambda: os.sched_setaffinity(0, _get_first_cores(core_count))),
    )
    if process.returncode:
        raise RuntimeError(f"{command} failed:\n{process.stdout[-1000:]}{process.stderr[-2000:]}")
    output, _, metrics = process.stdout.rstrip().rpartition("\n")
    return Measurement(*map(float, metrics.split()), output)


def _get_first_cores(core_count):
    return sorted(os.sched_getaffinity(0))[:core_count]


def measure_run(path, *options, data_directory=None, core_count=None):
    """Measure `mailroom run` on `path` through publication, by default in a new data directory."""
    with tempfile.TemporaryDirectory() as temp_directory:
        command = (
            *MAILROOM_COMMAND,
            "run",
            path,
            "--data",
            data_directory or temp_directory,
            "--json",
            *options,
        )
        return measure_command(*command, core_count=core_count)


def parse_records(measurement):
    return [json.loads(line) for line in measurement.output.splitlines()]


def select_median(measurements):
    sorted_measurements = sorted(measurements, key=lambda measurement: measurement.wall_seconds)
    return sorted_measurements[len(sorted_measurements) // 2]
