import os
from contextlib import closing

import pytest

from shared.sandbox.pool import Sandbox
from shared.settings import Limits
from tests.harness import PipelineHarness

pytest.register_assert_rewrite("tests.resilience.invariants")
pytest_plugins = ["tests.servers", "tests.database.tsql"]

# Isolate tests from the developer's deployment, scanner, webhook and identity settings.
for name in set(os.environ) - {"MAILROOM_CACHE"}:
    if name.upper().startswith(("MAILROOM_", "AZURE", "IDENTITY_", "WEBSITE_")):
        del os.environ[name]
# Without cached bytecode, each of the hundreds of subprocesses would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def azure_credential_guard(monkeypatch):
    def fail_on_credential_request(client_id):
        pytest.fail(f"test requested a real Azure credential: {client_id=}")

    monkeypatch.setattr("shared.credentials.get_credential", fail_on_credential_request)


@pytest.fixture(scope="session")
def sandbox():
    with closing(Sandbox(2, Limits())) as session_sandbox:
        yield session_sandbox


@pytest.fixture
def harness(tmp_path, sandbox):
    pipeline_harness = PipelineHarness(tmp_path / "data", sandbox)
    yield pipeline_harness
    pipeline_harness.services.database.close()
