"""Scaling with core count, file count and page count."""

from benchmarks.inputs import write_digital_invoices, write_digital_pdf, write_scanned_invoices
from benchmarks.measure import measure_run


def benchmark_core_scaling(directory, page_count=120):
    """Measure wall-clock seconds for one PDF of scanned pages on one and two cores."""
    write_scanned_invoices(directory / "scan.pdf", page_count)
    one_core_run, two_core_run = (
        measure_run(directory / "scan.pdf", core_count=core_count) for core_count in (1, 2)
    )
    yield (
        "One core, two cores",
        f"{one_core_run.wall_seconds:.1f}, {two_core_run.wall_seconds:.1f}: "
        f"{one_core_run.wall_seconds / two_core_run.wall_seconds:.2f}x",
    )
    yield "Largest process", f"{two_core_run.peak_megabytes:.0f} MB"


def benchmark_file_scaling(directory, file_count=2000):
    """Compare a run of `file_count` one-page files, 2,000 by default, with a tenth of it."""
    return _report_growth(
        *(
            measure_run(write_digital_invoices(directory / str(count), count))
            for count in (file_count // 10, file_count)
        )
    )


def benchmark_page_scaling(directory, page_count=2000):
    """Compare a file of `page_count` born-digital pages, 2,000 by default, with a tenth of it."""
    return _report_growth(
        *(
            measure_run(write_digital_pdf(directory / f"{count}.pdf", count))
            for count in (page_count // 10, page_count)
        )
    )


def _report_growth(small_run, large_run):
    for label, attribute in (
        ("Seconds", "wall_seconds"),
        ("CPU seconds", "cpu_seconds"),
        ("Largest process, MB", "peak_megabytes"),
    ):
        small_value, large_value = getattr(small_run, attribute), getattr(large_run, attribute)
        yield label, f"{small_value:.1f}, {large_value:.1f}: {large_value / small_value:.1f}x"
