from contextlib import ExitStack
from itertools import count

import pytest

from pipeline.runtime.catalog_cache import get_catalog_snapshot
from tests.harness import PipelineHarness


@pytest.fixture(scope="session")
def harness_factory(tmp_path_factory, sandbox):
    """A factory of harnesses, each with its own worker name.

    They share the built-in catalog, which is slow to build.
    """
    catalog_harness, worker_ids = (
        PipelineHarness(tmp_path_factory.mktemp("catalog"), sandbox),
        count(),
    )
    catalog_snapshot = get_catalog_snapshot(catalog_harness.services)

    def create_harness(exit_stack, root, database_url=None, **settings):
        harness = PipelineHarness(root, sandbox, database_url, f"worker-{next(worker_ids)}")
        exit_stack.callback(harness.services.database.close)
        harness.services.catalog_snapshot = catalog_snapshot
        harness.override_settings(**settings)
        return harness

    yield create_harness
    catalog_harness.services.database.close()


@pytest.fixture
def exit_stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def harness(harness_factory, exit_stack, tmp_path):
    return harness_factory(exit_stack, tmp_path / "data")
