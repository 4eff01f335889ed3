"""Tests for `mailroom serve` and `run --azurite`, using the real triggers, Azurite and the Azure
SDKs.
"""

import base64
import json
import re
import signal
import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import unquote

import azure.functions as func
import pytest
import urllib3
from azure.core.exceptions import HttpResponseError
from azure.storage.blob import BlobServiceClient
from azure.storage.queue import QueueServiceClient

from pipeline.hosts.azurite import AzuriteInstance, run_azurite
from pipeline.web.functions_adapter import handle_http_trigger
from pipeline.worker import triggers
from shared.saved_settings import save_settings
from shared.storage.names import CONTAINERS, INGESTION_QUEUE, QUEUES
from tests.cli.test_commands import SAMPLES
from tests.engines.containers.builders import HEADERS, make_eml, make_zip
from tests.harness import (
    MAILROOM_COMMAND,
    make_invoice_pdf,
    make_letter_pdf,
    parse_json_lines,
    run_mailroom,
    wait_until,
)
from tests.use_cases.card_boxes import make_box_pdf, make_key_card_pdf

EPHEMERAL_PORT_OPTIONS = [
    f"--{name}=0" for name in ("port", "blob-port", "queue-port", "table-port")
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("served") / "data"
    command = [*MAILROOM_COMMAND, "serve", "--data", data_directory, *EPHEMERAL_PORT_OPTIONS]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        banner = next(line for line in process.stderr if line.startswith("Azurite is on"))
        ports = dict(re.findall(r"(blob|queue|table) (\d+)", banner))
        connection_string = AzuriteInstance(ports, data_directory).connection_string
        link = next(filter(None, (re.search(r"http://\S+", line) for line in process.stderr)))[0]
        yield SimpleNamespace(
            sign_in_link=link,
            connection_string=connection_string,
            data=data_directory,
            blobs=BlobServiceClient.from_connection_string(connection_string),
            queues=QueueServiceClient.from_connection_string(connection_string),
        )
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert not (data_directory / "azurite/running").exists()


def wait_for_documents(server, source, expected_count, *states):
    """Wait until `source` has `expected_count` documents, all in `states`, and return their
    rows.
    """

    def query_documents():
        with closing(sqlite3.connect(server.data / "mailroom.db")) as connection:
            connection.row_factory = sqlite3.Row
            query = "SELECT * FROM documents WHERE source = ? ORDER BY first_page"
            rows = connection.execute(query, [source]).fetchall()
        return len(rows) == expected_count and all(row["state"] in states for row in rows) and rows

    return wait_until(query_documents)


def get_blob_client(server, location):
    return server.blobs.get_blob_client(*location.split("/", 1))


def list_blob_names(server, container):
    return list(server.blobs.get_container_client(container).list_blob_names())


def get_queue_depth(server, queue):
    return server.queues.get_queue_client(queue).get_queue_properties().approximate_message_count


def test_incoming_scan_is_split_routed_and_published(server):
    source, content = "صندوق #7/family 100%+.pdf", (SAMPLES / "family-file.pdf").read_bytes()
    assert {container.name for container in server.blobs.list_containers()} >= set(CONTAINERS)
    get_blob_client(server, f"incoming-files/{source}").upload_blob(content)
    rows = wait_for_documents(server, source, 4, "PUBLISHED", "UNCLASSIFIED")

    containers = ["master-cards", "index-cards", "red-cross-cards", "unclassified-files"]
    assert [row["location"].partition("/")[0] for row in rows] == containers
    assert [(row["first_page"], row["page_count"]) for row in rows] == [
        (page_number, 1) for page_number in (1, 2, 3, 4)
    ]
    unclassified_properties = get_blob_client(server, rows[3]["location"]).get_blob_properties()
    assert unclassified_properties.content_settings.content_type == "application/pdf"
    assert unclassified_properties.metadata["reason"] == rows[3]["reason"]
    assert (
        unquote(unclassified_properties.metadata["source"]),
        unclassified_properties.metadata["pages"],
    ) == (source, "4")
    record = get_blob_client(
        server, f"published-documents/master-card/{rows[0]['id']}.json"
    ).download_blob()
    assert json.loads(record.readall())["fields"]["origin"]["value"] == "PAL"
    (original,) = (name for name in list_blob_names(server, "original-files") if "family" in name)
    assert (
        get_blob_client(server, f"original-files/{original}").download_blob().readall() == content
    )
    wait_until(lambda: not any(get_queue_depth(server, queue) for queue in QUEUES))
    assert (
        list_blob_names(server, "incoming-files")
        == list_blob_names(server, "unprocessed-files")
        == []
    )


def test_incoming_message_is_unpacked_and_published(server):
    invoice = make_invoice_pdf("QP-7007", price="7.50")
    message = make_eml({"März.zip": make_zip({"../a #1.pdf": invoice})})
    get_blob_client(server, "incoming-files/mail.eml").upload_blob(message)
    (row,) = wait_for_documents(server, "mail.eml/März.zip/a #1.pdf", 1, "PUBLISHED")

    assert get_blob_client(server, row["location"]).download_blob().readall() == invoice
    record = get_blob_client(server, f"published-documents/invoice/{row['id']}.json")
    assert json.loads(record.download_blob().readall())["message"] == HEADERS
    assert list_blob_names(server, "incoming-files") == []


def test_timer_names_cluster_in_metadata_and_reclassifies_after_teaching(server):
    get_blob_client(server, "incoming-files/keys.pdf").upload_blob(make_box_pdf(0, key_count=3))
    rows = wait_for_documents(server, "keys.pdf", 3, "UNCLASSIFIED")

    def get_metadata(row):
        return get_blob_client(server, row["location"]).get_blob_properties().metadata

    wait_until(lambda: all("cluster" in get_metadata(row) for row in rows))
    assert len({get_metadata(row)["cluster"] for row in rows}) == 1
    assert get_metadata(rows[0])["document_id"] == rows[0]["id"]

    get_blob_client(server, "type-examples/key-card/1.pdf").upload_blob(make_key_card_pdf(9))
    rows = wait_for_documents(server, "keys.pdf", 3, "PUBLISHED")
    assert {row["type"] for row in rows} == {"key-card"}


def test_manual_blob_moves_apply_review_decisions(server):
    for subject in ("Keep", "Bin", "Drag"):
        get_blob_client(server, f"incoming-files/{subject}.pdf").upload_blob(
            make_letter_pdf(subject)
        )
    for subject, target in (
        ("Keep", "reviewed-files/index-card/renamed.pdf"),
        ("Bin", "reviewed-files/rejected/bin.pdf"),
        ("Drag", "master-cards/dragged.pdf"),
    ):
        (row,) = wait_for_documents(server, f"{subject}.pdf", 1, "UNCLASSIFIED")
        get_blob_client(server, target).start_copy_from_url(
            get_blob_client(server, row["location"]).url
        )
        get_blob_client(server, row["location"]).delete_blob()
    get_blob_client(server, "reviewed-files/invoice/foreign.pdf").upload_blob(
        make_letter_pdf("Foreign")
    )

    assert wait_for_documents(server, "Keep.pdf", 1, "NEEDS_REVIEW")[0]["type"] == "index-card"
    assert wait_for_documents(server, "Bin.pdf", 1, "REJECTED")[0]["type"] is None
    assert wait_for_documents(server, "Drag.pdf", 1, "NEEDS_REVIEW")[0]["type"] == "master-card"
    wait_until(lambda: "foreign.pdf" in run_mailroom("status", "--data", server.data).stdout)
    assert list_blob_names(server, "reviewed-files") == ["invoice/foreign.pdf"]
    assert "dragged.pdf" not in list_blob_names(server, "master-cards")


def test_moving_published_parts_retypes_and_retracts(server):
    for number, target in (("QP-71", "receipts/a.pdf"), ("QP-72", "reviewed-files/rejected/b.pdf")):
        get_blob_client(server, f"incoming-files/{number}.pdf").upload_blob(
            make_invoice_pdf(number)
        )
        (row,) = wait_for_documents(server, f"{number}.pdf", 1, "PUBLISHED")
        part = get_blob_client(server, row["location"])
        get_blob_client(server, target).start_copy_from_url(part.url)
        part.delete_blob()

    def read_new_record(source, state):
        rows = wait_for_documents(server, source, 2, "PUBLISHED", state)
        old_row, new_row = sorted(rows, key=lambda row: row["split_at"])
        location = f"published-documents/{new_row['type']}/{new_row['id']}.json"
        record = json.loads(get_blob_client(server, location).download_blob().readall())
        assert (record["supersedes"], record["source"]) == (old_row["id"], source)
        return record

    receipt = read_new_record("QP-71.pdf", "PUBLISHED")
    assert receipt["fields"]["invoice_number"]["value"] == "QP-71"
    assert [f"receipts/{name}" for name in list_blob_names(server, "receipts")] == [
        receipt["location"]
    ]
    assert read_new_record("QP-72.pdf", "REJECTED")["retracted"] is True
    assert not any("QP-7" in name for name in list_blob_names(server, "invoices"))


def test_invalid_messages_are_poisoned_and_reported(server):
    ingestion = server.queues.get_queue_client(INGESTION_QUEUE)
    ingestion.send_message("not base64!")
    ingestion.send_message(base64.b64encode(b"not ours").decode())

    def get_poison_notices():
        (status,) = parse_json_lines(run_mailroom("status", "--data", server.data, "--json"))
        messages = [
            notice["message"] for notice in status["notices"] if notice["code"] == "poison-message"
        ]
        return len(messages) == 2 and messages

    assert sorted(message.rpartition(": ")[2] for message in wait_until(get_poison_notices)) == [
        "not base64!",
        "not ours",
    ]
    assert get_queue_depth(server, f"{INGESTION_QUEUE}-poison") == 2


def test_run_attaches_to_running_azurite(server, tmp_path):
    (tmp_path / "joined.pdf").write_bytes(make_invoice_pdf())
    (line,) = parse_json_lines(
        run_mailroom("run", tmp_path / "joined.pdf", "--data", server.data, "--json")
    )

    assert line["state"] == "PUBLISHED"
    assert get_blob_client(server, line["location"]).download_blob().readall() == make_invoice_pdf()


def test_embedded_and_azurite_results_match(tmp_path):
    def process_samples(*options):
        result = run_mailroom("run", SAMPLES, "--json", "--data", *options)
        return [{**line, "split_at": None} for line in parse_json_lines(result)]

    embedded_records = process_samples(tmp_path / "embedded")
    assert len(embedded_records) == 7
    assert process_samples(tmp_path / "azurite", "--azurite") == embedded_records
    rejected_run = run_mailroom("run", "--azurite", "--data", tmp_path / "embedded")
    assert "stores blobs as local files" in rejected_run.stderr


def test_serve_prints_link_that_signs_in(server):
    overview_url = f"{server.sign_in_link.partition('?')[0]}api/overview"
    assert urllib3.request("GET", overview_url).status == 401
    response = urllib3.request("GET", server.sign_in_link, redirect=False)
    headers = {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}
    assert urllib3.request("GET", overview_url, headers=headers).status == 200


def test_functions_host_uses_token_and_settings_of_data_directory(server, monkeypatch, tmp_path):
    def get_status(headers):
        request = func.HttpRequest(
            "GET", "http://localhost:7071/api/overview", headers=headers, body=b""
        )
        return handle_http_trigger(request).status_code

    monkeypatch.setenv("AzureWebJobsStorage", server.connection_string)
    monkeypatch.setenv("MAILROOM_DATABASE_URL", f"sqlite:///{tmp_path}/mailroom.db")
    monkeypatch.setattr(triggers, "_services", None)
    monkeypatch.setattr(triggers, "_refresh_settings", None)
    save_settings(tmp_path, {"MAILROOM_APPROVE_ALWAYS": "true"})

    with closing(triggers.get_services()) as services:
        token = (tmp_path / ".review-token").read_text().strip()
        assert [get_status({}), get_status({"Authorization": f"Bearer {token}"})] == [401, 200]
        assert services.settings.policy.approve_always


def test_private_azurite_rejects_public_key(tmp_path):
    def create_container(instance):
        BlobServiceClient.from_connection_string(instance.connection_string).create_container("abc")

    with run_azurite(tmp_path, is_private=True) as instance:
        with pytest.raises(HttpResponseError) as error:
            create_container(AzuriteInstance(instance.ports, tmp_path))
        assert error.value.status_code == 403
        create_container(instance)
