import msgspec
import pytest
from werkzeug.test import Client

from pipeline.web.app import _URL_MAP, create_app
from pipeline.web.openapi import get_response_model
from tests.web.browser import browser, review_app  # noqa: F401


class ApiClient(Client):
    """Checks each successful response against the model in the OpenAPI document."""

    def open(self, *arguments, **options):
        response = super().open(*arguments, **options)
        if response.status_code < 300 and response.is_json and response.data:
            route, _ = _URL_MAP.bind("").match(response.request.path, response.request.method)
            if route.response_model:
                body = msgspec.convert(response.json, get_response_model(route.response_model))
                # Conversion drops a key that the model lacks.
                assert msgspec.to_builtins(body) == response.json
        return response

    def get_document(self, job):
        return self.get(f"/api/documents/{job.id}").json

    def post_decision(self, job, decision, **details):
        body = {"version": job.version, **details}
        return self.post(f"/api/documents/{job.id}/{decision}", json=body)


@pytest.fixture
def api(harness, monkeypatch):
    monkeypatch.setenv("LOGNAME", "rana")
    harness.override_settings(review_token="test-token")
    client = ApiClient(create_app(harness.services))
    client.get("/?token=test-token")
    return client
