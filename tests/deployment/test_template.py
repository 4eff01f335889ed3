"""Tests that the Bicep template compiles without warnings and is consistent with the code."""

import json
import logging
import re
from contextlib import closing

import pytest

from pipeline.use_cases import health
from pipeline.use_cases.intake import SUBMITTED_PREFIX
from pipeline.worker import sweep
from pipeline.worker.messages import handle_message, parse_blob_locations
from shared.clamd import ClamdClient
from shared.settings import MEGABYTE, Limits, ScannerSettings, StorageSettings, load_settings
from shared.storage import names
from tests import servers
from tests.deployment.tools import (
    ROOT,
    compile_template,
    format_database_url,
    get_module,
    get_single_resource,
    get_template_variable,
    iter_resources,
)
from tests.harness import make_invoice_pdf


def get_app_settings():
    return get_module("app")["parameters"]["settings"]["value"]


def test_template_compiles_without_warnings():
    assert compile_template()[1] == ""


def test_template_containers_and_queues_match_code():
    template_names = get_template_variable("storage", "names")
    assert template_names["containers"] == list(names.CONTAINERS)
    assert template_names["queues"] == names.STAGE_QUEUES
    queues = get_single_resource("Storage/storageAccounts/queueServices/queues")
    assert f"'{names.get_poison_queue_name('{0}')}'" in queues["name"]


def test_event_grid_covers_input_containers_except_submitted_files():
    template_names, subject_prefix = (
        get_template_variable("events", "names"),
        get_template_variable("events", "containers"),
    )
    assert template_names["dropBoxes"] == list(names.INPUT_CONTAINERS)
    event = json.dumps({"subject": f"{subject_prefix}/{template_names['submitted']}file"})
    assert parse_blob_locations(event.encode()) == [f"{SUBMITTED_PREFIX}file"]
    subscription = get_single_resource("EventGrid/systemTopics/eventSubscriptions")["properties"]
    queue = subscription["deliveryWithResourceIdentity"]["destination"]["properties"]["queueName"]
    assert queue == "[variables('names').queues.ingestion]"


def test_load_settings_reads_all_template_settings():
    resolved_values = {
        "AzureWebJobsStorage__blobServiceUri": "https://blob.example.org/",
        "AzureWebJobsStorage__queueServiceUri": "https://queue.example.org/",
        "AzureWebJobsStorage__clientId": "identity",
        "AZURE_CLIENT_ID": "identity",
        "MAILROOM_DATABASE_URL": format_database_url("sql.example.org"),
        "MAILROOM_CLAMD": "10.60.1.4:3310",
        "MAILROOM_CLAMD_MAX_MB": str(get_template_variable("scanner", "megabytes")),
        "MAILROOM_DI_ENDPOINT": "https://intelligence.example.org/",
        "MAILROOM_MAX_FILE_MB": compile_template()[0]["variables"]["maxFileMegabytes"],
    }
    environment = {
        name: resolved_values.get(name, value) for name, value in get_app_settings().items()
    }
    assert {
        name for name in environment if name.startswith("MAILROOM_")
    } - resolved_values.keys() == {
        "MAILROOM_WORKERS",
        "MAILROOM_TEMP_MB",
        "MAILROOM_PARSER_MB",
        "MAILROOM_MAX_MEGAPIXELS",
    }
    settings = load_settings(environment)
    assert settings.storage == StorageSettings(None, *list(resolved_values.values())[:3])
    assert settings.database_url == resolved_values["MAILROOM_DATABASE_URL"]
    assert settings.scanning == ScannerSettings(
        ("10.60.1.4", 3310), get_template_variable("scanner", "megabytes")
    )
    assert (settings.client_id, settings.workers) == ("identity", 1)
    assert settings.intelligence.key is None
    assert load_settings(environment | {"MAILROOM_DI_ENDPOINT": ""}).intelligence is None


def test_template_has_no_secrets_and_disables_key_authentication():
    assert not re.search(
        r"(?i)\blist\w*\(|\"secure(string|object)\"|password\"", json.dumps(compile_template())
    )
    storage = get_single_resource("Storage/storageAccounts")["properties"]
    assert storage["allowSharedKeyAccess"] is storage["allowBlobPublicAccess"] is False
    assert get_single_resource("Sql/servers")["properties"]["administrators"][
        "azureADOnlyAuthentication"
    ]
    assert get_single_resource("CognitiveServices/accounts")["properties"]["disableLocalAuth"]
    assert get_single_resource("Insights/components")["properties"]["DisableLocalAuth"]


def test_template_enables_firewall_soft_delete_and_private_scanner():
    assert (
        get_single_resource("Storage/storageAccounts")["properties"]["networkAcls"]["defaultAction"]
        == "Deny"
    )
    assert set(get_single_resource("Storage/storageAccounts/blobServices")["properties"]) == {
        "deleteRetentionPolicy",
        "containerDeleteRetentionPolicy",
    }
    assert get_template_variable("storage", "softDelete")["enabled"]
    assert get_single_resource("App/managedEnvironments")["properties"]["vnetConfiguration"][
        "internal"
    ]


def test_role_assignments_are_resource_scoped():
    grants = [
        resource
        for resource in iter_resources(compile_template()[0])
        if resource["type"].endswith("Assignments")
    ]
    assert len(grants) == 4
    assert all("scope" in grant for grant in grants)


def test_only_listed_reviewers_are_authorized_by_default():
    auth_settings, parameters = (
        get_single_resource("Web/sites/config")["properties"],
        compile_template()[0]["parameters"],
    )
    assert (
        auth_settings["platform"]["enabled"]
        and auth_settings["globalValidation"]["requireAuthentication"]
    )
    assert auth_settings["globalValidation"]["excludedPaths"] == [
        "/api/health",
        "/admin/host/status",
    ]
    entra = auth_settings["identityProviders"]["azureActiveDirectory"]
    assert entra["registration"]["clientSecretSettingName"] in get_app_settings()
    allowed_principals = entra["validation"]["defaultAuthorizationPolicy"]["allowedPrincipals"]
    assert allowed_principals == {"identities": "[parameters('reviewerIds')]"}
    assert parameters["reviewerIds"]["minLength"] == 1
    assert parameters["reviewersAssignedInEntra"]["defaultValue"] is False


def test_template_clamd_config_detects_virus_above_default_limits(tmp_path):
    megabytes = get_template_variable("scanner", "megabytes")
    assert megabytes >= Limits.file_megabytes
    size_expression = "[format('{0}M', variables('megabytes'))]"
    options = {
        name: value.replace(size_expression, f"{megabytes}M")
        for name, value in get_template_variable("scanner", "clamdConf").items()
    }
    assert options["MaxFileSize"] == options["StreamMaxLength"] == f"{megabytes}M"
    assert options["AlertExceedsMax"] == "yes"
    with (tmp_path / "large").open("wb") as file:
        file.seek(101 * MEGABYTE)
        file.write(servers.FAKE_VIRUS)
    with closing(servers.ClamdServer(tmp_path / "clamd").start_server(**options)) as clamd:
        scan = ClamdClient(clamd.address, megabytes).scan_file(tmp_path / "large")
    assert scan.result == "infected"


@pytest.mark.parametrize("event", ["poison", "stalled", "swept"])
def test_alert_queries_match_logged_events(event, harness, caplog, monkeypatch):
    assert event in [alert["event"] for alert in get_template_variable("monitoring", "alerts")]
    query = get_single_resource("Insights/scheduledQueryRules")["properties"]["criteria"]["allOf"][
        0
    ]["query"]
    expected_prefix = re.search(r"message startswith ''(.+?)''", query)[1].format(event)

    caplog.set_level(logging.DEBUG, "mailroom")
    monkeypatch.setattr(health, "STALL_THRESHOLD", -health.STALL_THRESHOLD)
    harness.submit_file("stuck.pdf", make_invoice_pdf())
    handle_message(harness.services, names.SPLIT_QUEUE, b"garbled")
    sweep.run_sweep(harness.services)
    assert [line for line in caplog.messages if line.startswith(expected_prefix)]


def test_deployment_guide_documents_all_parameters():
    guide = (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8")
    assert [name for name in compile_template()[0]["parameters"] if f"`{name}`" not in guide] == []
