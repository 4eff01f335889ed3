"""Marginal storage and SQL usage per document, through Azurite and the real triggers."""

import json
import sys

from benchmarks.inputs import write_digital_invoices, write_scanned_cards
from benchmarks.measure import measure_command


def benchmark_resource_usage(directory, document_count=200):
    """Measure usage per document, including polls and the upload, after subtracting a run of 5."""
    for label, write_input in (
        ("A born-digital invoice in a file of its own", write_digital_invoices),
        ("A scanned card in a long PDF", write_scanned_cards),
    ):
        yield label, ""
        small_run, large_run = (
            _measure_resource_usage(
                write_input(directory / f"{write_input.__name__}-{count}", count)
            )
            for count in (5, 5 + document_count)
        )
        for name in large_run:
            yield f"  {name}", f"{(large_run[name] - small_run[name]) / document_count:.1f}"


def _measure_resource_usage(input_path):
    data_directory = input_path.with_suffix(".data")
    command = ("run", input_path, "--azurite", "--data", data_directory, "--json")
    measurement = measure_command(sys.executable, "-m", "benchmarks.counting", *command)
    counts = json.loads(measurement.output.splitlines()[-1])
    return {
        **dict(sorted(counts.items(), key=lambda item: (item[0].startswith("SQL"), -item[1]))),
        "Kilobytes of SQL": (data_directory / "mailroom.db").stat().st_size / 1000,
        "CPU ms, with Azurite's own": 1000 * measurement.cpu_seconds,
    }
