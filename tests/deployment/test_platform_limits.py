"""The template's defaults satisfy the documented constraints of the Azure services."""

import re

from pipeline.hosts.functions_emulator import load_queue_config
from shared.settings import MEGABYTE, load_settings
from shared.storage.names import QUEUES
from tests.deployment.tools import (
    ROOT,
    compile_template,
    get_limit_settings,
    get_module,
    get_single_resource,
    get_template_variable,
    iter_resources,
)

# "Max concurrent workers" in Microsoft's DTU resource limits for single databases.
SQL_WORKER_LIMITS = {"S0": 60, "S1": 90, "S2": 120, "S3": 200, "S4": 400, "S6": 800}
TIMER_COUNT = 3
FLEX_TEMP_BYTES = 800_000_000
OCR_MODELS_MB = 38
# Estimates: the Python worker, and the copies of a request body in the host and the worker.
WORKER_MB = 300
BODY_COPY_COUNT = 4
SCANNER_DISK_MB = 8192
SCANNER_SIGNATURES_MB = 1000


def get_default(parameter_name):
    return compile_template()[0]["parameters"][parameter_name]["defaultValue"]


def read_guide():
    return (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8")


def list_identity_names(template, name_expression=None):
    """Return the name expression of each managed identity, with module parameters substituted."""
    declared = template["resources"]
    for resource in declared.values() if isinstance(declared, dict) else declared:
        if resource["type"] == "Microsoft.Resources/deployments":
            properties = resource["properties"]
            argument = properties["parameters"]["name"]["value"][1:-1]
            argument = argument.replace("parameters('name')", name_expression or "")
            yield from list_identity_names(properties["template"], argument)
        elif resource["type"].endswith("/userAssignedIdentities") or (
            "SystemAssigned" in resource.get("identity", {}).get("type", "")
        ):
            yield resource["name"].replace("parameters('name')", name_expression or "")


def test_managed_identities_have_distinct_names():
    """CREATE USER ... FROM EXTERNAL PROVIDER fails with error 33131 on a duplicate name."""
    identity_names = list(list_identity_names(compile_template()[0]))
    assert "[variables('name')]" in identity_names
    assert len(set(identity_names)) == len(identity_names) >= 2


def test_failed_sql_grant_fails_the_documented_command():
    assert re.search(r"^ *sqlcmd -b ", read_guide(), re.MULTILINE)


def test_guide_registers_every_resource_provider_of_the_template():
    expected = {
        resource["type"].partition("/")[0] for resource in iter_resources(compile_template()[0])
    }
    # Every subscription has this provider registered.
    expected.remove("Microsoft.Authorization")
    loop = re.search(r"for provider in (.+?); do", read_guide(), re.DOTALL)[1]
    assert {f"Microsoft.{name}" for name in re.findall(r"\w+", loop)} == expected


def test_default_storage_sku_requires_no_availability_zones():
    assert get_default("storageSku") == "Standard_LRS"
    assert get_module("storage")["parameters"]["sku"]["value"] == "[parameters('storageSku')]"
    assert get_single_resource("Storage/storageAccounts")["sku"]["name"] == "[parameters('sku')]"


def test_default_scale_fits_the_worker_limit_of_the_default_database():
    rules = load_queue_config()
    scale = get_single_resource("Web/sites")["properties"]["functionAppConfig"][
        "scaleAndConcurrency"
    ]
    request_count = len(QUEUES) * (rules.batch_size + rules.new_batch_threshold)
    request_count += scale["triggers"]["http"]["perInstanceConcurrency"]
    peak_count = request_count * get_default("maxInstances") + TIMER_COUNT
    assert peak_count <= SQL_WORKER_LIMITS[get_default("sqlSku")]
    assert f"`{request_count} * maxInstances + {TIMER_COUNT}`" in read_guide()


def test_deployed_limits_fit_the_temporary_disk():
    limits = load_settings(get_limit_settings()).limits
    assert 2 * limits.file_megabytes <= limits.temp_megabytes
    assert (limits.temp_megabytes + OCR_MODELS_MB) * MEGABYTE < FLEX_TEMP_BYTES


def test_deployed_limits_fit_the_instance_memory():
    limits = load_settings(get_limit_settings()).limits
    scale = get_single_resource("Web/sites")["properties"]["functionAppConfig"][
        "scaleAndConcurrency"
    ]
    request_count = scale["triggers"]["http"]["perInstanceConcurrency"]
    bodies_mb = request_count * BODY_COPY_COUNT * limits.request_body_bytes / MEGABYTE
    assert limits.parser_megabytes + WORKER_MB + bodies_mb <= scale["instanceMemoryMB"]


def test_guide_states_the_deployed_limits():
    for name, value in get_limit_settings().items():
        assert f"| `{name}` | {value} |" in read_guide()


def test_scanner_image_tag_is_a_parameter():
    assert (
        get_module("scanner")["parameters"]["imageTag"]["value"] == "[parameters('clamavVersion')]"
    )
    (container,) = get_single_resource("App/containerApps")["properties"]["template"]["containers"]
    assert "parameters('imageTag')" in container["image"]


def test_one_scanner_replica_has_disk_space_for_every_stream_at_the_default_scale():
    """clamd spools a whole stream before it assigns a thread, so MaxThreads does not bound it."""
    options = get_template_variable("scanner", "clamdConf")
    temp_mb = int(get_limit_settings()["MAILROOM_TEMP_MB"])
    spool_mb = get_default("maxInstances") * temp_mb
    extraction_mb = int(options["MaxThreads"]) * int(options["MaxScanSize"].removesuffix("M"))
    assert spool_mb + extraction_mb + SCANNER_SIGNATURES_MB <= SCANNER_DISK_MB
