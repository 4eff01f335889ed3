"""The required Python and Node.js versions, and the error that another version produces."""

import json
import shutil
import subprocess
import sys
import tomllib

import pytest

from pipeline.hosts import azurite
from shared.errors import MisconfiguredError
from tests.deployment.tools import ROOT, get_single_resource

PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def write_other_python(path):
    """Write an interpreter that runs `-c` code but reports version 3.15."""
    override = "import sys; sys.version_info = (3, 15, 0)"
    write_script(path, f'code=$2; shift 2; exec "{sys.executable}" -c "{override}; $code" "$@"')


@pytest.fixture
def checkout(tmp_path):
    """The scripts under test, and a `bin` directory whose only interpreter has another version."""
    for name in (".python-version", ".ci/find-python", "tests/run"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    write_other_python(tmp_path / "bin" / "python3")
    for name in ("bash", "dirname"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    return tmp_path


def run_script(checkout, name):
    environment = {"PATH": str(checkout / "bin")}
    return subprocess.run([checkout / name], env=environment, capture_output=True, text=True)


def test_project_files_require_the_same_python_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert project["project"]["requires-python"] == f"=={PYTHON_VERSION}.*"
    assert project["tool"]["mypy"]["python_version"] == PYTHON_VERSION
    assert project["tool"]["ruff"]["target-version"] == f"py{PYTHON_VERSION.replace('.', '')}"
    assert f"python{PYTHON_VERSION} -m venv" in (ROOT / "README.md").read_text(encoding="utf-8")


def test_template_and_local_build_use_the_required_python_version():
    runtime = get_single_resource("Web/sites")["properties"]["functionAppConfig"]["runtime"]
    assert runtime == {"name": "python", "version": PYTHON_VERSION}
    guide = (ROOT / "docs" / "deployment.md").read_text(encoding="utf-8")
    assert f"--python-version {PYTHON_VERSION} " in guide


def test_missing_python_is_reported_in_one_line(checkout):
    # A pyenv shim for a version that is not installed.
    write_script(checkout / "bin" / f"python{PYTHON_VERSION}", "echo 'not found' >&2; exit 127")
    result = run_script(checkout, "tests/run")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"requires Python {PYTHON_VERSION}" in line
    assert not (checkout / ".venv").exists()


def test_required_python_is_found_when_the_default_is_another_version(checkout):
    write_script(checkout / "bin" / f"python{PYTHON_VERSION}", f'exec "{sys.executable}" "$@"')
    assert run_script(checkout, ".ci/find-python").stdout.strip() == sys.executable


def test_stale_virtual_environment_is_reported_in_one_line(checkout):
    write_other_python(checkout / ".venv" / "bin" / "python")
    result = run_script(checkout, "tests/run")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"requires Python {PYTHON_VERSION}" in line and "Delete .venv" in line


@pytest.mark.parametrize(
    ("script", "expected"),
    [("echo v24.11.0", "is v24.11.0"), ("exit 1", "does not report a version")],
)
def test_unsupported_node_is_rejected_before_installation(script, expected, tmp_path, monkeypatch):
    write_script(tmp_path / "node", script)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MisconfiguredError, match=rf"Node\.js 26 or later, and .* {expected}"):
        azurite.install_azurite()


@pytest.mark.parametrize("version", ["v26.0.0", "v100.1.0"])
def test_supported_node_is_accepted(version, tmp_path, monkeypatch):
    write_script(tmp_path / "node", f"echo {version}")
    monkeypatch.setenv("PATH", str(tmp_path))
    azurite.check_node_version()


def test_azurite_lock_file_matches_the_manifest_and_names_no_registry():
    manifest = json.loads((ROOT / "azurite" / "package.json").read_text())
    packages = json.loads((ROOT / "azurite" / "package-lock.json").read_text())["packages"]
    assert manifest["engines"] == {"node": f">={azurite.MIN_NODE_VERSION}"}
    assert packages["node_modules/azurite"]["version"] == manifest["dependencies"]["azurite"]
    assert [name for name, package in packages.items() if "resolved" in package] == []
