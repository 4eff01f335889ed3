"""Uploads and decisions over HTTP, and the commands `verify`, `doctor` and `evaluate`."""

import json
import statistics
import time
from functools import partial

import urllib3

from benchmarks.inputs import write_digital_invoices
from benchmarks.interfaces import REVIEW_TOKEN, serve_review_app
from benchmarks.measure import measure_command, measure_run
from tests.harness import MAILROOM_COMMAND, make_invoice_pdf

_REPETITION_COUNT = 3
_POLL_SECONDS, _IDLE_TIMEOUT_SECONDS = 0.02, 300


def benchmark_review(directory, document_counts=(20, 200)):
    """Measure HTTP in wall-clock milliseconds, until the response and until the workers are idle.

    Commands are in CPU seconds, including start-up.
    """
    for document_count in document_counts:
        input_directory = directory / f"in-{document_count}"
        input_directory.mkdir()
        for index in range(document_count):
            (input_directory / f"{index}.pdf").write_bytes(_make_held_invoice(f"A-{index}"))
        for host, options in (("embedded", ()), ("Azurite", ("--azurite",))):
            data_directory = directory / f"{host}-{document_count}"
            measure_run(input_directory, *options, data_directory=data_directory)
            with serve_review_app(data_directory) as base_url:
                for label, result in _measure_requests(partial(_send_request, base_url)):
                    yield f"{host}, {document_count} documents: {label}", result
            for command in ("verify", "doctor"):
                cost = measure_command(*MAILROOM_COMMAND, command, "--data", data_directory)
                yield f"{host}, {document_count} documents: {command}", f"{cost.cpu_seconds:.1f} s"
        cost = _measure_evaluation(directory / f"labelled-{document_count}", document_count)
        yield f"evaluate, {document_count} invoices", f"{cost.cpu_seconds:.1f} s"


def _make_held_invoice(number):
    """Return an invoice that waits for review because its total is wrong."""
    return make_invoice_pdf(f"QP-{number}", total_error=1)


def _measure_requests(send_request):
    def list_references(state, limit=_REPETITION_COUNT):
        documents = send_request("GET", f"documents?state={state}&limit={limit}")["documents"]
        assert documents, f"No document has {state=}."
        return [{"id": document["id"], "version": document["version"]} for document in documents]

    uploads = [
        (f"uploads?name={index}.pdf", _make_held_invoice(f"B-{index}"))
        for index in range(_REPETITION_COUNT)
    ]
    yield "upload", _measure_posts(send_request, uploads)
    for label, state, decision, body in (
        ("correct", "waiting", "correct", {"fields": {"buyer_name": "Other Buyer Ltd"}}),
        ("approve", "waiting", "approve", {}),
        ("revise", "published", "approve", {"fields": {"buyer_name": "Third Buyer Ltd"}}),
        ("retract", "published", "reject", {}),
        ("reject", "waiting", "reject", {}),
    ):
        posts = [
            (f"documents/{item['id']}/{decision}", json.dumps({"version": item["version"]} | body))
            for item in list_references(state)
        ]
        yield label, _measure_posts(send_request, posts)
    references = list_references("waiting", 200)
    bulk_post = "decisions", json.dumps({"decision": "approve", "documents": references})
    yield f"approve {len(references)} at once", _measure_posts(send_request, [bulk_post])


def _measure_posts(send_request, posts):
    response_seconds, idle_seconds = [], []
    for path, body in posts:
        start_time = time.monotonic()
        response = send_request("POST", path, body)
        response_seconds.append(time.monotonic() - start_time)
        assert not response.get("failures"), response["failures"]
        while any(stage["backlog"] for stage in send_request("GET", "health")["stages"]):
            if time.monotonic() - start_time > _IDLE_TIMEOUT_SECONDS:
                raise TimeoutError(f"POST {path} did not finish in {_IDLE_TIMEOUT_SECONDS} s.")
            time.sleep(_POLL_SECONDS)
        idle_seconds.append(time.monotonic() - start_time)
    return ", ".join(
        f"{1000 * statistics.median(seconds):.0f}" for seconds in (response_seconds, idle_seconds)
    )


def _send_request(base_url, method, path, body=None):
    headers = {"Authorization": f"Bearer {REVIEW_TOKEN}"}
    response = urllib3.request(
        method, base_url + path, body=body, headers=headers, timeout=_IDLE_TIMEOUT_SECONDS
    )
    assert response.status < 300, f"{method} {path}: {response.status} {response.data}"
    return response.json()


def _measure_evaluation(labelled_directory, document_count):
    labelled_directory.mkdir()
    invoice_directory = write_digital_invoices(labelled_directory / "invoice", document_count)
    # The labels' values do not affect the cost.
    for path in list(invoice_directory.iterdir()):
        labels = {"fields": {"invoice_number": path.stem, "total_amount": "100.00"}}
        path.with_suffix(".json").write_text(json.dumps(labels))
    return measure_command(*MAILROOM_COMMAND, "evaluate", labelled_directory)
