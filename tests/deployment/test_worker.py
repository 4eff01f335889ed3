"""Tests that run the files published by `func` in Microsoft's Python worker."""

import base64
import json

import pytest

from shared.storage.names import (
    INCOMING,
    INGESTION_QUEUE,
    PUBLISHED,
    QUEUES,
    SPLIT_QUEUE,
    get_poison_queue_name,
)
from tests.deployment.tools import ROOT
from tests.harness import make_invoice_pdf, wait_until

CLAIMS = {"auth_typ": "aad", "claims": [{"typ": "preferred_username", "val": "ada@example.org"}]}
AUTH_HEADERS = {"x-ms-client-principal": base64.b64encode(json.dumps(CLAIMS).encode()).decode()}


def upload_incoming_blob(deployment, name, content):
    deployment.blobs.get_blob_client(INCOMING, name).upload_blob(content)


def wait_for_published_record(deployment, source):
    container = deployment.blobs.get_container_client(PUBLISHED)

    def find_records():
        records = (container.download_blob(name).readall() for name in container.list_blob_names())
        return [record for record in map(json.loads, records) if record["source"] == source]

    (record,) = wait_until(find_records)
    return record


def send_get_request(deployment, path, headers=AUTH_HEADERS):
    url = f"https://mailroom.example.org{path}"
    request = {"method": "GET", "url": url, "headers": headers, "query": {}, "params": {}}
    response = deployment.worker.invoke_function("review", {**request, "body": ""})
    return int(response["status_code"]), response["body"]


def test_worker_indexes_all_triggers_without_heavy_imports(deployment):
    index_result = deployment.worker.index_result
    assert index_result["python"] == [3, 14]
    triggers = index_result["triggers"].values()
    assert [trigger["queueName"] for trigger in triggers if "queueName" in trigger] == list(QUEUES)
    assert sorted(trigger["type"] for trigger in triggers if "queueName" not in trigger) == [
        "httpTrigger",
        *["timerTrigger"] * 3,
    ]
    heavy_modules = {
        "pipeline",
        "numpy",
        "cv2",
        "onnxruntime",
        "PIL",
        "sqlalchemy",
        "azure.storage",
    }
    assert "function_app" in index_result["modules"]
    assert not heavy_modules.intersection(index_result["modules"])


def test_event_grid_message_publishes_file(deployment):
    source = "März/invoice #1.pdf"
    upload_incoming_blob(deployment, source, make_invoice_pdf("QP-3001"))
    subject = f"/blobServices/default/containers/{INCOMING}/blobs/{source}"
    event = {"eventType": "Microsoft.Storage.BlobCreated", "subject": subject, "data": {}}
    deployment.queues.send_message(INGESTION_QUEUE, json.dumps(event))

    fields = wait_for_published_record(deployment, source)["fields"]
    assert fields["invoice_number"]["value"] == "QP-3001"
    assert fields["total_amount"]["value"] == "300.00"
    assert not deployment.blobs.get_blob_client(INCOMING, source).exists()
    assert not [line for line in deployment.worker.logs if "rz/invoice" in line or "QP-" in line]


def test_sweep_timer_publishes_scan_and_serves_page_image(deployment):
    upload_incoming_blob(
        deployment, "scan.pdf", (ROOT / "samples" / "invoice-scanned.pdf").read_bytes()
    )
    deployment.worker.invoke_function("sweep")

    record = wait_for_published_record(deployment, "scan.pdf")
    assert (record["type"], record["fields"]["total_amount"]["value"]) == ("invoice", "367.20")
    status, image = send_get_request(deployment, f"/api/documents/{record['id']}/pages/1")
    assert (status, image[:2]) == (200, "\xff\xd8")
    # No bytecode cache confirms that the app directory is read-only.
    assert not list(deployment.worker.app_directory.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("path", "headers", "status", "content"),
    [
        ("/", AUTH_HEADERS, 200, "<html"),
        ("/api/documents", {}, 401, "Sign in"),
        ("/api/health", {}, 200, "publication"),
    ],
)
def test_worker_serves_review_app(deployment, path, headers, status, content):
    actual_status, body = send_get_request(deployment, path, headers)
    assert actual_status == status
    assert content in body


def test_poison_message_is_logged_once_in_alert_format(deployment):
    deployment.queues.send_raw_message(SPLIT_QUEUE, "not base64!")
    wait_until(lambda: deployment.queues.count_messages(get_poison_queue_name(SPLIT_QUEUE)))
    deployment.worker.logs.clear()
    for _ in range(2):
        deployment.worker.invoke_function("audit")
    assert sum(line.startswith('{"event": "poison"') for line in deployment.worker.logs) == 1
