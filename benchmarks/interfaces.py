"""Latency of the CLI commands and API routes."""

import json
import os
import re
import secrets
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import urllib3

from benchmarks.inputs import write_digital_invoices
from benchmarks.measure import measure_command, measure_run, parse_records, select_median
from tests.harness import MAILROOM_COMMAND

SAMPLES_DIRECTORY = Path(__file__).parents[1] / "samples"

REVIEW_TOKEN = secrets.token_urlsafe()


def benchmark_interfaces(directory, invoice_count=200, repetition_count=3):
    """Measure wall-clock milliseconds on the samples and `invoice_count` invoices.

    Commands include start-up.
    """
    input_directory = write_digital_invoices(directory / "in", invoice_count)
    for host, options in (("embedded", ()), ("Azurite", ("--azurite",))):
        data_directory = directory / host
        card_id = parse_records(
            measure_run(SAMPLES_DIRECTORY, *options, data_directory=data_directory)
        )[0]["id"]
        measure_run(input_directory, data_directory=data_directory)
        for arguments in (
            ("status",),
            ("show", card_id),
            ("search", "invoice"),
            ("types",),
            ("reclassify",),
            ("reextract", "--type", "master-card"),
            ("retry",),
            ("run", input_directory),
        ):
            cost = select_median(
                measure_command(*MAILROOM_COMMAND, *arguments, "--data", data_directory)
                for _ in range(repetition_count)
            )
            yield f"{host}: mailroom {arguments[0]}", f"{1000 * cost.wall_seconds:.0f}"
        cost = measure_command(
            *MAILROOM_COMMAND, "export", directory / f"{host}-export", "--data", data_directory
        )
        yield f"{host}: mailroom export", f"{1000 * cost.wall_seconds:.0f}"
        with serve_review_app(data_directory) as base_url:
            for path in (
                "health",
                "overview",
                "documents?q=invoice",
                f"documents/{card_id}",
                f"documents/{card_id}/pages/1",
            ):
                yield (
                    f"{host}: GET {path.replace(card_id, 'ID')}",
                    f"{measure_request_ms(base_url + path):.0f}",
                )


@contextmanager
def serve_review_app(data_directory):
    command = [*MAILROOM_COMMAND, "review", "--data", data_directory, "--port", "0"]
    environment = os.environ | {"MAILROOM_REVIEW_TOKEN": REVIEW_TOKEN}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            url_matches = (re.search(r"http://\S+/", line) for line in process.stderr)
            yield f"{next(filter(None, url_matches))[0]}api/"
        finally:
            process.terminate()


def measure_request_ms(url):
    durations_ms = []
    for _ in range(5):
        start_time = time.monotonic()
        response = urllib3.request("GET", url, headers={"Authorization": f"Bearer {REVIEW_TOKEN}"})
        durations_ms.append(1000 * (time.monotonic() - start_time))
        assert response.status == 200, json.loads(response.data)
    return sorted(durations_ms)[2]
