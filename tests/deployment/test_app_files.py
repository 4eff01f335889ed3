"""Tests for host.json, .funcignore and the example local settings."""

import json
import pickle
import sqlite3
from contextlib import closing

import jsonschema
import pytest
from azure.storage.blob import BlobServiceClient
from azure.storage.blob._shared import parser as blob_parser
from azure.storage.queue import QueueServiceClient
from azure.storage.queue._shared import parser as queue_parser

from pipeline.database.jobs import LEASE_DURATION
from pipeline.hosts.data_directory import DataDirectory
from pipeline.hosts.functions_emulator import load_queue_config
from pipeline.runtime.services import connect_to_deployment
from shared.errors import MisconfiguredError
from shared.settings import Limits, load_settings
from shared.storage.names import CONTAINERS, INCOMING, QUEUES, get_poison_queue_name
from tests.deployment.tools import (
    ROOT,
    find_tool,
    get_module,
    get_single_resource,
    is_published,
    list_published_files,
)

HOST_JSON = json.loads((ROOT / "host.json").read_text())


def load_host_schema():
    """Load the host.json schema from the package's HTTP response cache.

    Its public API would use the network.
    """
    cache_path = find_tool("schemas") / "schemastore" / "cache.sqlite"
    with closing(sqlite3.connect(f"file:{cache_path}?immutable=1", uri=True)) as connection:
        responses = [
            pickle.loads(value) for (value,) in connection.execute("SELECT value FROM responses")
        ]
    (schema_response,) = [
        response for response in responses if response["url"].endswith("schemastore.org/host.json")
    ]
    return json.loads(schema_response["_content"])


def test_host_json_matches_schema():
    validator = jsonschema.Draft7Validator(load_host_schema())
    validator.validate(HOST_JSON)
    assert not validator.is_valid({**HOST_JSON, "extensions": {"queues": {"batchSise": 4}}})


def test_concurrency_fits_thread_memory_and_lease_limits():
    queue_config, settings = (
        load_queue_config(),
        get_module("app")["parameters"]["settings"]["value"],
    )
    max_concurrent_messages, parser_count = (
        queue_config.batch_size + queue_config.new_batch_threshold,
        int(settings["MAILROOM_WORKERS"]),
    )
    scale = get_single_resource("Web/sites")["properties"]["functionAppConfig"][
        "scaleAndConcurrency"
    ]
    max_concurrent_requests = scale["triggers"]["http"]["perInstanceConcurrency"]
    assert max(max_concurrent_messages, max_concurrent_requests) <= int(
        settings["PYTHON_THREADPOOL_THREAD_COUNT"]
    )
    assert parser_count * int(settings["MAILROOM_PARSER_MB"]) + 512 <= scale["instanceMemoryMB"]
    # The last message's lease must outlast a parser timeout on every message before it.
    assert (
        max_concurrent_messages * Limits.parser_seconds / parser_count
        < LEASE_DURATION.total_seconds()
    )


def test_alert_log_entries_are_not_filtered_or_sampled():
    logging = HOST_JSON["logging"]
    assert logging["logLevel"]["Function.sweep.User"] == "Information"
    assert "Trace" in logging["applicationInsights"]["samplingSettings"]["excludedTypes"].split(";")


def test_publishes_only_app_files():
    top_level_names = {path.partition("/")[0] for path in list_published_files()}
    assert top_level_names == {
        "function_app.py",
        "host.json",
        "requirements.txt",
        "pipeline",
        "shared",
    }
    private_paths = [
        "mailroom-data/mailroom.db",
        "بطاقات/١.pdf",
        "shared drive/a.pdf",
        ".venv/bin/pip",
    ]
    assert not list(filter(is_published, private_paths))


@pytest.fixture
def example_settings(empty_azurite, tmp_path, monkeypatch):
    """The unmodified example settings, with the SDK's default Azurite ports patched."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for sdk, name, default_port in ((blob_parser, "blob", 10000), (queue_parser, "queue", 10001)):
        assert sdk.DEVSTORE_PORTS[name] == default_port
        monkeypatch.setitem(sdk.DEVSTORE_PORTS, name, empty_azurite.ports[name])
    return load_settings(json.loads((ROOT / "local.settings.json.example").read_text())["Values"])


def test_example_settings_work_on_empty_azurite(example_settings, empty_azurite, tmp_path):
    for _ in range(2):
        connect_to_deployment(example_settings).close()
    blobs = BlobServiceClient.from_connection_string(empty_azurite.connection_string)
    queues = QueueServiceClient.from_connection_string(empty_azurite.connection_string)
    assert {container.name for container in blobs.list_containers()} == set(CONTAINERS)
    assert {queue.name for queue in queues.list_queues()} == {
        *QUEUES,
        *map(get_poison_queue_name, QUEUES),
    }
    assert DataDirectory(tmp_path / "mailroom-data").database_path.is_file()


def test_rejects_embedded_database_with_azurite(example_settings, tmp_path):
    (tmp_path / "mailroom-data" / INCOMING).mkdir(parents=True)
    with pytest.raises(MisconfiguredError, match="a separate database"):
        connect_to_deployment(example_settings)
