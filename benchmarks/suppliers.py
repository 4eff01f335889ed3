"""Benchmark of the cost that a long supplier list adds to a document."""

import csv
import random

from stdnum import iban

from benchmarks.inputs import write_digital_invoices
from benchmarks.measure import measure_command, measure_run, parse_records
from tests.harness import MAILROOM_COMMAND

_SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvw" for vowel in "aeiou"]
_TRADES = ("Trading", "Logistics", "Consulting", "Paper", "Software", "International", "")


def _write_supplier_list(path, real_names, supplier_count):
    rng = random.Random(1)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("supplier_id", "name", "vat_number", "iban"))
        writer.writerows((f"R{index}", name, "", "") for index, name in enumerate(real_names))
        for index in range(supplier_count - len(real_names)):
            word = "".join(rng.choices(_SYLLABLES, k=rng.randint(2, 5))).title()
            account = f"{rng.randrange(10**18):018}"
            check_digits = iban.calc_check_digits(f"DE00{account}")
            writer.writerow(
                (
                    *(index, f"{word} {rng.choice(_TRADES)} GmbH"),
                    *(f"DE{rng.randrange(10**8, 10**9)}", f"DE{check_digits}{account}"),
                )
            )


def benchmark_supplier_list(directory, supplier_count=100_000, document_count=300):
    """Measure CPU time with and without a long supplier list that includes the real ones."""
    input_directory = write_digital_invoices(directory / "in", document_count)
    baseline_cost = measure_run(input_directory)
    names = {
        record["fields"]["supplier_name"]["value"]
        for record in parse_records(baseline_cost)
        if "supplier_name" in record["fields"]
    }
    (list_directory := directory / "lists").mkdir()
    _write_supplier_list(list_directory / "suppliers.csv", sorted(names), supplier_count)
    data_directory = directory / "data"
    load_cost = measure_command(
        *MAILROOM_COMMAND, "suppliers", "--data", data_directory, "--master-data", list_directory
    )
    yield (
        "Loading the list, once",
        f"{load_cost.cpu_seconds:.1f} s, {load_cost.peak_megabytes:.0f} MB",
    )

    # Creating the database is part of the baseline only, so measure the baseline again without it.
    measure_command(*MAILROOM_COMMAND, "run", "--data", directory / "empty")
    baseline_cost = measure_run(input_directory, data_directory=directory / "empty")
    listed_cost = measure_run(input_directory, data_directory=data_directory)
    matched_count = sum("supplier_id" in record["fields"] for record in parse_records(listed_cost))
    baseline_ms, listed_ms = (
        1000 * cost.cpu_seconds / document_count for cost in (baseline_cost, listed_cost)
    )
    yield "Per document, without the list", f"{baseline_ms:.1f} ms"
    yield f"Added by the list ({matched_count} matched)", f"{listed_ms - baseline_ms:.1f} ms"
