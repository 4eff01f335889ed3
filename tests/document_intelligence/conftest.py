from contextlib import closing

import pytest

from pipeline.database import analyses
from shared.settings import DocumentIntelligenceSettings
from tests.document_intelligence.mock_service import API_KEY, MockService


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr(
        "pipeline.document_intelligence.analysis_session.POLL_INTERVAL_SECONDS", 0.01
    )
    with closing(MockService()) as server:
        yield server


@pytest.fixture
def service_configurator(harness, service):
    """A function that points the harness at the mock service.

    It takes the keywords of `Intelligence`.
    """

    def configure_service(**settings):
        harness.override_settings(
            intelligence=DocumentIntelligenceSettings(
                service.endpoint, **{"key": API_KEY, **settings}
            )
        )

    return configure_service


@pytest.fixture
def usage_reader(harness):
    """A function that returns (sent, skipped) page counts by purpose."""

    def read_usage():
        with harness.services.database.open_connection() as connection:
            rows = analyses.get_usage_totals(connection)
        return {row["purpose"]: (row["pages_sent"], row["pages_spared"]) for row in rows}

    return read_usage
