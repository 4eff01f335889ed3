"""Run the benchmarks: python -m benchmarks [--quick] [--directory DIR] [SECTION...]"""

import argparse
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path

from benchmarks import (
    clusters,
    containers,
    digital,
    interfaces,
    large_store,
    real_files,
    resources,
    review,
    scaling,
    scans,
    search_and_export,
    suppliers,
)

# Each section's function, and the arguments that replace its default sizes with `--quick`.
SECTIONS = {
    "scans": (scans.benchmark_scanned_invoices, {"page_counts": (5, 30)}),
    "cards": (scans.benchmark_scanned_cards, {"card_count": 40}),
    "digital": (digital.benchmark_throughput, {"file_counts": (50, 500)}),
    "cold": (digital.benchmark_cold_start, {}),
    "azurite": (resources.benchmark_resource_usage, {"document_count": 15}),
    "cores": (scaling.benchmark_core_scaling, {"page_count": 16}),
    "files": (scaling.benchmark_file_scaling, {"file_count": 200}),
    "pages": (scaling.benchmark_page_scaling, {"page_count": 200}),
    "store": (large_store.benchmark_queries, {"document_count": 5000}),
    "containers": (containers.benchmark_containers, {"invoice_count": 20, "megabytes": 10}),
    "clusters": (clusters.benchmark_clustering, {"page_counts": (2000,)}),
    "suppliers": (
        suppliers.benchmark_supplier_list,
        {"supplier_count": 10_000, "document_count": 50},
    ),
    "search": (
        search_and_export.benchmark_search_and_export,
        {"document_counts": (2000,), "card_counts": (2,)},
    ),
    "interfaces": (interfaces.benchmark_interfaces, {"invoice_count": 20, "repetition_count": 1}),
    "review": (review.benchmark_review, {"document_counts": (20,)}),
}
# Run only when named.
OPTIONAL_SECTIONS = {"million": (large_store.benchmark_million_documents, {})}


def parse_options():
    section_names = [*SECTIONS, *OPTIONAL_SECTIONS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("sections", nargs="*", choices=section_names, help="default: all")
    parser.add_argument("--quick", action="store_true", help="use small inputs")
    parser.add_argument(
        "--directory",
        type=Path,
        action="append",
        default=[],
        help="measure the files in this directory, and only the named sections",
    )
    options = parser.parse_args()
    for directory in options.directory:
        if not directory.is_dir():
            parser.error(f"--directory {directory} is not a directory")
    return options


def run_section(title, benchmark):
    """Print the results of `benchmark` and return whether it succeeded."""
    print(f"\n{title}", flush=True)
    start_time = time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as directory:
            for label, result in benchmark(Path(directory)):
                print(f"  {label:58} {result}", flush=True)
    except Exception:
        traceback.print_exc()
        return False
    print(f"  ({time.monotonic() - start_time:.0f} s)", flush=True)
    return True


def main():
    options, benchmarks = parse_options(), {}
    for directory in options.directory:
        title = f"{directory}: {real_files.benchmark_directory.__doc__}"
        benchmarks[title] = partial(real_files.benchmark_directory, input_directory=directory)
    for name in options.sections or ([] if options.directory else SECTIONS):
        function, quick_sizes = (SECTIONS | OPTIONAL_SECTIONS)[name]
        sizes = quick_sizes if options.quick else {}
        benchmarks[f"{name} {sizes or ''}\n{function.__doc__}"] = partial(function, **sizes)
    results = [run_section(title, benchmark) for title, benchmark in benchmarks.items()]
    return 0 if all(results) else 1


sys.exit(main())
