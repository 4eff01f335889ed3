"""Fuzz tests: each parser returns a result or raises a Mailroom error, for any input."""

import json
import re
import socketserver
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import shared.settings
from pipeline.domain.identifiers import (
    build_part_blob_name,
    build_upload_blob_name,
    derive_id,
    repair_name_encoding,
)
from pipeline.worker.messages import handle_message
from shared.clamd import ClamdClient
from shared.errors import MisconfiguredError, RefusedError, UnavailableError
from shared.settings import WebhookSettings, load_settings
from shared.storage.local_blobs import LocalBlobStore
from shared.storage.names import INGESTION_QUEUE
from shared.webhook import post_publication
from tests.harness import make_invoice_pdf
from tests.resilience.invariants import list_all_jobs
from tests.servers import LOOPBACK, serve_in_background

fuzz_settings = settings(
    derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck)
)
ANY_TEXT = st.text(st.characters(exclude_categories=()), max_size=20)
SEGMENTS = ["..", ".", "", " ", "~", "C:", "a\\..\\..", "CON", "\0", "é" * 300, "original-files"]
NAMES = st.lists(st.sampled_from(SEGMENTS) | ANY_TEXT, min_size=1, max_size=9).map("/".join)
JSON = st.recursive(
    st.none() | st.integers() | ANY_TEXT,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["id", "subject", "data", "url"]), inner)
    ),
    max_leaves=6,
)


@st.composite
def mutate_bytes(draw, *valid_inputs):
    """Draw one of `valid_inputs` with a byte range deleted or replaced."""
    content = draw(st.sampled_from(valid_inputs))
    start = draw(st.integers(0, len(content)))
    end = draw(st.integers(start, min(start + 12, len(content))) | st.just(len(content)))
    return content[:start] + draw(st.binary(max_size=6)) + content[end:]


def build_blob_event(name):
    subject = f"/blobServices/default/containers/incoming-files/blobs/{name}"
    return json.dumps({"subject": subject}).encode()


@fuzz_settings
@given(
    st.binary()
    | JSON.map(lambda value: json.dumps(value).encode())
    | NAMES.map(build_blob_event)
    | mutate_bytes(
        b'{"id": "%s"}' % (b"a" * 24), b'[{"data": {"url": "http://[::1]/incoming-files/a"}}]'
    )
)
@example(b"[" * 100_000)
@example(b'{"id": %s}' % (b"1" * 5000))
@example(b'{"data": {"url": "http://[::1]/incoming-files"}}')
@example(build_blob_event("../original-files/kept.pdf"))
def test_malformed_message_creates_no_job_and_does_not_raise(harness, body):
    harness.drop_file("original-files/kept.pdf", b"kept")
    handle_message(harness.services, INGESTION_QUEUE, body)

    assert list_all_jobs(harness.services.database) == []


@pytest.mark.parametrize("body", [b"", b"\xff\xfe", b"{}", b'{"id": "short"}', b"[1]"])
def test_unrecognized_message_is_sent_to_poison_queue(harness, body):
    harness.services.queues.send_message = send_mock = Mock()
    handle_message(harness.services, INGESTION_QUEUE, body)

    send_mock.assert_called_once_with(f"{INGESTION_QUEUE}-poison", body.decode(errors="replace"))


SETTING_NAMES = sorted(set(re.findall(r"MAILROOM_\w+", Path(shared.settings.__file__).read_text())))
VALID_VALUES = (b"https://[::1]:8/a", b"127.0.0.1:3310", b"0.85", b"2500.50", b"true", b"a=b,c=d")


@pytest.mark.parametrize("name", SETTING_NAMES)
@settings(fuzz_settings, max_examples=30)
@given(
    ANY_TEXT | mutate_bytes(*VALID_VALUES).map(lambda value: value.decode(errors="surrogateescape"))
)
@example("9" * 5000)
def test_malformed_setting_is_accepted_or_reported_in_one_line(name, value):
    # Some settings are read only when these are set.
    base_environment = dict.fromkeys(
        ("MAILROOM_WEBHOOK_URL", "MAILROOM_DI_ENDPOINT"), "https://a.invalid"
    )
    try:
        load_settings({**base_environment, "MAILROOM_CLAMD": "a.invalid:1", name: value})
    except MisconfiguredError as error:
        assert str(error).startswith(name)
        assert "\n" not in str(error)


@fuzz_settings
@given(NAMES)
def test_any_source_name_maps_to_blob_inside_container(tmp_path, source):
    (tmp_path / "scratch").mkdir(exist_ok=True)
    blobs, job_id = LocalBlobStore(tmp_path / "data", tmp_path / "scratch"), derive_id(source)
    source = repair_name_encoding(source)

    for name in (
        build_upload_blob_name(source, job_id),
        build_part_blob_name(source, range(1, 2), job_id, 1, ".pdf"),
    ):
        assert len(name) <= 1024
        assert not re.search(r"[\x00-\x1f\\]|[. ](/|$)", name)
        blobs.put_blob(f"invoices/{name}", b"part")
        path = (tmp_path / "data/invoices" / name).resolve()
        assert path.is_relative_to(tmp_path.resolve() / "data/invoices")
        assert path.read_bytes() == b"part"


@pytest.mark.parametrize(
    "location", ["invoices/../../out", "../out", "/out", "invoices//out", "invoices/a/../../../out"]
)
def test_local_blob_store_rejects_path_traversal(harness, tmp_path, location):
    (tmp_path / "out").write_bytes(b"outside")
    blobs = harness.services.blobs

    for operation in (
        lambda: blobs.put_blob(location, b"inside", metadata={"a": "b"}, overwrite=True),
        lambda: blobs.download_blob(location, tmp_path / "copy"),
        lambda: blobs.delete_blob(location),
    ):
        with pytest.raises(ValueError, match="cannot leave"):
            operation()
    assert (tmp_path / "out").read_bytes() == b"outside"


def test_symlinks_in_input_container_are_not_followed(harness, tmp_path):
    (tmp_path / "outside").mkdir()
    harness.drop_file(tmp_path / "outside/a.pdf", make_invoice_pdf())
    (harness.root / "incoming-files/folder").symlink_to(tmp_path / "outside")
    (harness.root / "incoming-files/file.pdf").symlink_to(tmp_path / "outside/a.pdf")
    harness.run_timers()

    assert harness.list_jobs() == []
    assert (tmp_path / "outside/a.pdf").exists()


def test_ids_with_same_prefix_get_distinct_blob_names():
    first_id, second_id = "9f2c41d0" + "a" * 16, "9f2c41d0" + "b" * 16

    assert build_upload_blob_name("scan.pdf", first_id) != build_upload_blob_name(
        "scan.pdf", second_id
    )
    assert (
        len(
            {
                build_part_blob_name("scan.pdf", range(1, 2), job_id, 1, ".pdf")
                for job_id in (first_id, second_id)
            }
        )
        == 2
    )


class FakeClamdHandler(socketserver.StreamRequestHandler):
    """Reads a clamd request and sends the server's configured response."""

    def handle(self):
        with suppress(ConnectionError):
            if self.rfile.read(9) == b"zVERSION\0":
                self.wfile.write(self.server.version)
                return
            self.rfile.read(1)
            while length := int.from_bytes(self.rfile.read(4)):
                self.rfile.read(length)
            self.wfile.write(self.server.scan_response)


@pytest.fixture
def fake_scan(tmp_path):
    (tmp_path / "file").write_bytes(b"content")
    with serve_in_background(
        socketserver.ThreadingTCPServer((LOOPBACK, 0), FakeClamdHandler)
    ) as server:

        def scan_with_response(response, version=b"ClamAV 1.4.3/27801/Mon Mar 16 08:24:11 2026\0"):
            server.scan_response, server.version = response, version
            return ClamdClient(server.server_address, megabytes=1).scan_file(tmp_path / "file")

        yield scan_with_response


@fuzz_settings
@given(mutate_bytes(b"stream: OK\0", b"stream: Some.Name FOUND\0", b"stream: No memory ERROR\0"))
@example(b"stream: OK")
@example(b"stream: OK FOUND\0")
@example(b"x" * 100_000)
def test_only_exact_ok_response_counts_as_clean(fake_scan, response):
    try:
        result = fake_scan(response).result
    except UnavailableError:
        return
    if result == "clean":
        assert re.fullmatch(r"\s*(stream: )?OK\s*\0", response.decode())
    else:
        assert (result, b" FOUND" in response) == ("infected", True)


def test_scanner_versions_are_parsed_and_truncated(fake_scan):
    scan = fake_scan(b"stream: OK\0")
    assert scan.engine_version == "ClamAV 1.4.3"
    assert scan.database_version == "27801/Mon Mar 16 08:24:11 2026"

    scan = fake_scan(b"stream: OK\0", b"\xff" * 900 + b"/" + b"9" * 900 + b"\0")
    assert max(len(scan.engine_version), len(scan.database_version)) <= 200


@fuzz_settings
@given(
    mutate_bytes(
        b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.0 422 No\r\nContent-Encoding: gzip\r\n\r\n\xff\xfe\0",
        b"HTTP/1.1 503 No\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0",
        b"HTTP/1.0 429 Slow\r\nRetry-After: Mon, 16 Mar 2099 08:24:11 GMT\r\n\r\n",
    )
)
@example(b"HTTP/1.0 429 Slow\r\nRetry-After: %s\r\n\r\n" % (b"9" * 5000))
@example(b"HTTP/1.0 429 Slow\r\nRetry-After: Mon, 16 Mar 99999999999 08:24:11 GMT\r\n\r\n")
@example(b"HTTP/1.0 429 Slow\r\nRetry-After: -5\r\n\r\n")
def test_only_2xx_webhook_response_counts_as_delivered(webhook, response):
    webhook.default_response = response
    try:
        post_publication(WebhookSettings(webhook.url), "key", b"{}")
    except UnavailableError as error:
        assert 0 <= (error.retry_after or 0) <= 24 * 3600
    except RefusedError as error:
        assert str(error).encode()
    else:
        assert re.match(rb"HTTP/\S+\s+2\d\d", response)
