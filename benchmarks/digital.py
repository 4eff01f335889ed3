"""Benchmarks of born-digital invoices: throughput and cold start."""

import shutil

from benchmarks.inputs import write_digital_invoices
from benchmarks.measure import measure_command, measure_run, parse_records, select_median
from tests.harness import MAILROOM_COMMAND


def benchmark_throughput(directory, file_counts=(50, 2000)):
    """Measure one-page invoices per CPU second, including start-up."""
    for file_count in file_counts:
        input_directory = write_digital_invoices(directory / str(file_count), file_count)
        mailroom_cost = measure_run(input_directory)
        published_count = sum(
            record["state"] == "PUBLISHED" for record in parse_records(mailroom_cost)
        )
        yield (
            f"{file_count} files ({published_count} published)",
            f"{file_count / mailroom_cost.cpu_seconds:.1f}",
        )
        if shutil.which("invoice2data"):
            # invoice2data has no template for these suppliers, so it reads the text but extracts no
            # field.
            baseline_cost = measure_command("invoice2data", *sorted(input_directory.iterdir()))
            yield (
                "  invoice2data, which finds no fields",
                f"{file_count / baseline_cost.cpu_seconds:.1f}: Mailroom is "
                f"{baseline_cost.cpu_seconds / mailroom_cost.cpu_seconds:.2f}x",
            )


def benchmark_cold_start(directory):
    """Measure cold start in wall-clock seconds, as the median of five runs."""
    input_directory = write_digital_invoices(directory / "in", 1)
    yield (
        "One invoice, new data directory",
        f"{select_median(measure_run(input_directory) for _ in range(5)).wall_seconds:.2f}",
    )
    yield (
        "--help",
        format(
            select_median(
                measure_command(*MAILROOM_COMMAND, "--help") for _ in range(5)
            ).wall_seconds,
            ".2f",
        ),
    )
