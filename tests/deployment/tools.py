"""Access to the tools from .ci/install-deployment-tools, and to the files that `func` would
publish.
"""

import json
import os
import re
import subprocess
from functools import cache
from pathlib import Path

from tests.servers import skip_missing_dependency

ROOT = Path(__file__).parents[2]
TOOLS_DIRECTORY = Path(
    os.environ.get("DEPLOYMENT_TOOLS") or Path.home() / ".cache" / "mailroom-tools"
)


def find_tool(name):
    if not (TOOLS_DIRECTORY / name / ".recipe").exists():
        skip_missing_dependency(f"{TOOLS_DIRECTORY / name} (run .ci/install-deployment-tools)")
    return TOOLS_DIRECTORY / name


@cache
def compile_template():
    """Compile the Bicep template with the example parameters.

    Return the ARM template and the compiler's warnings.
    """
    bicep_directory = find_tool("bicep")
    dotnet_environment = {
        "CONDA_PREFIX": str(bicep_directory),
        "DOTNET_ROOT": str(bicep_directory / "lib" / "dotnet"),
        "DOTNET_ROLL_FORWARD": "Major",
        "DOTNET_CLI_TELEMETRY_OPTOUT": "true",
    }
    parameters_path = ROOT / "infra" / "main.example.bicepparam"
    command = [
        bicep_directory / "bin" / "bicep",
        "build-params",
        "--no-restore",
        "--stdout",
        parameters_path,
    ]
    result = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **dotnet_environment}
    )
    assert result.returncode == 0, result.stderr
    return json.loads(json.loads(result.stdout)["templateJson"]), result.stderr


def get_module(name):
    """Return the `parameters` and `template` of the module `name` in main.bicep."""
    return compile_template()[0]["resources"][name]["properties"]


def iter_resources(template):
    """Yield the resources of `template`, including those of nested modules."""
    declared_resources = template["resources"]
    for resource in (
        declared_resources.values() if isinstance(declared_resources, dict) else declared_resources
    ):
        if resource["type"] == "Microsoft.Resources/deployments":
            yield from iter_resources(resource["properties"]["template"])
        elif not resource.get("existing"):
            yield resource


def get_single_resource(resource_type):
    (matching_resource,) = [
        resource
        for resource in iter_resources(compile_template()[0])
        if resource["type"] == f"Microsoft.{resource_type}"
    ]
    return matching_resource


def get_template_variable(module_name, name):
    """Return the variable `name` of `module_name`, resolving the alias that Bicep generates for
    file contents.
    """
    variables = get_module(module_name)["template"]["variables"]
    alias = re.fullmatch(r"\[variables\('(.+)'\)\]", str(variables[name]))
    return variables[alias[1] if alias else name]


def get_limit_settings():
    """Return the app settings with which the template limits disk and memory use."""
    settings = get_module("app")["parameters"]["settings"]["value"]
    assert settings["MAILROOM_MAX_FILE_MB"] == "[variables('maxFileMegabytes')]"
    literal_names = (
        "MAILROOM_TEMP_MB",
        "MAILROOM_PARSER_MB",
        "MAILROOM_MAX_MEGAPIXELS",
        "FUNCTIONS_REQUEST_BODY_SIZE_LIMIT",
    )
    return {name: settings[name] for name in literal_names} | {
        "MAILROOM_MAX_FILE_MB": compile_template()[0]["variables"]["maxFileMegabytes"]
    }


def format_database_url(server):
    expression = get_module("sql")["template"]["outputs"]["url"]["value"]
    return re.match(r"\[format\('(.+?)',", expression)[1].format(server, "mailroom")


def is_published(path):
    """Return whether `func` publishes `path`.

    Unlike in .gitignore, .funcignore lines are prefixes and `!` always takes precedence.
    """
    lines = [line for line in (ROOT / ".funcignore").read_text().splitlines() if line[:1] != "#"]

    def matches_path(line):
        pattern = re.escape(line.lstrip("!/")).replace(r"\*\*", ".+").replace(r"\*", "[^/]+")
        return re.match(rf"{pattern}\b", path, re.ASCII)

    matching_lines = list(filter(matches_path, lines))
    return not matching_lines or any(line.startswith("!") for line in matching_lines)


def list_published_files():
    """Return the publishable paths among tracked files and untracked files that git does not
    ignore.
    """
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    git_output = subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout
    return [
        path for path in git_output.split("\0") if (ROOT / path).is_file() and is_published(path)
    ]
