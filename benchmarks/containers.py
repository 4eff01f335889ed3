"""Cost of mail and archives through the command and the API."""

import random
import time

import urllib3

from benchmarks.inputs import write_digital_invoices
from benchmarks.interfaces import REVIEW_TOKEN, serve_review_app
from benchmarks.measure import measure_run, parse_records
from tests.engines.containers.builders import make_eml, make_msg, make_zip

_MAX_LISTED_DOCUMENTS = 200
_IDLE_TIMEOUT_SECONDS = 600


def benchmark_containers(directory, invoice_count=200, megabytes=100):
    """Measure containers through publication or refusal. Commands include start-up."""
    input_directory = write_digital_invoices(directory / "in", invoice_count)
    invoices = {path.name: path.read_bytes() for path in sorted(input_directory.iterdir())}
    one_invoice = dict([invoices.popitem()])
    yield f"run: {invoice_count} invoices in a directory", _describe_run(input_directory)
    containers = {
        "message with 1 invoice": make_eml(one_invoice),
        f"zip of {invoice_count} invoices": make_zip(invoices | one_invoice),
        "Outlook message with 1 invoice": make_msg(one_invoice),
        f"message with a {megabytes} MB attachment": make_eml(
            {"a.bin": random.Random(1).randbytes(megabytes * 10**6)}
        ),
        "zip of 200,000 files, refused": make_zip(dict.fromkeys(map(str, range(200_000)), b"")),
    }
    for label, content in containers.items():
        (directory / "container").write_bytes(content)
        yield f"run: {label}", _describe_run(directory / "container")
    for index, label in enumerate(list(containers)[:2]):
        (empty_directory := directory / f"empty-{index}").mkdir()
        measure_run(empty_directory, data_directory=directory / f"data-{index}")
        with serve_review_app(directory / f"data-{index}") as base_url:
            yield f"POST uploads: {label}", _describe_upload(base_url, containers[label])


def _describe_run(path):
    cost = measure_run(path)
    return (
        f"{cost.cpu_seconds:.1f} CPU s, {cost.wall_seconds:.1f} s, {cost.peak_megabytes:.0f} MB, "
        f"records: {len(parse_records(cost))}"
    )


def _describe_upload(base_url, content):
    def send_request(method, path, body=None):
        headers = {"Authorization": f"Bearer {REVIEW_TOKEN}"}
        return urllib3.request(method, base_url + path, body=body, headers=headers).json()

    start_time = time.monotonic()
    upload_id = send_request("POST", "uploads?name=container", content)["upload_id"]
    response_seconds = time.monotonic() - start_time
    while time.monotonic() - start_time < _IDLE_TIMEOUT_SECONDS:
        path = f"documents?upload_id={upload_id}&limit={_MAX_LISTED_DOCUMENTS}"
        if not any(document["working"] for document in send_request("GET", path)["documents"]):
            total_seconds = time.monotonic() - start_time
            return f"response in {1000 * response_seconds:.0f} ms, done in {total_seconds:.1f} s"
        time.sleep(0.25)
    raise TimeoutError(f"Upload {upload_id} did not finish in {_IDLE_TIMEOUT_SECONDS} seconds.")
