"""Request bodies under the Functions host, which drops chunked ones and limits their size."""

import json

import azure.functions as func
import pytest

from pipeline.web.functions_adapter import handle_http_trigger
from pipeline.worker import triggers
from shared.settings import MEGABYTE, load_settings

UPLOAD_PATH = "/api/uploads?name=scan.pdf"
BODY_LIMIT = "FUNCTIONS_REQUEST_BODY_SIZE_LIMIT"


@pytest.fixture
def send_request(harness, monkeypatch):
    monkeypatch.setattr(triggers, "_services", harness.services)
    harness.override_settings(review_token="test-token")

    def send(method, path, body=b"", headers=None):
        url = f"http://localhost{path}"
        headers = {**(headers or {}), "Authorization": "Bearer test-token"}
        return handle_http_trigger(func.HttpRequest(method, url, headers=headers, body=body))

    return send


@pytest.mark.parametrize(
    ("headers", "body", "expected_status"),
    [
        ({"Transfer-Encoding": "chunked"}, b"", 411),
        ({"Transfer-Encoding": "chunked"}, b"buffered by a proxy", 202),
        ({"Content-Length": "0"}, b"", 202),
    ],
)
def test_only_a_dropped_body_gets_411(harness, send_request, headers, body, expected_status):
    assert send_request("POST", UPLOAD_PATH, body, headers).status_code == expected_status
    assert len(harness.list_jobs()) == (expected_status == 202)


@pytest.mark.parametrize(
    ("environment", "expected_megabytes"),
    [
        ({}, 600),
        ({"FUNCTIONS_WORKER_RUNTIME": "python"}, 100),
        ({"WEBSITE_SITE_NAME": "mailroom", BODY_LIMIT: "invalid"}, 100),
        ({"WEBSITE_SITE_NAME": "mailroom", BODY_LIMIT: "26214400"}, 25),
        ({"WEBSITE_SITE_NAME": "mailroom", "MAILROOM_MAX_FILE_MB": "7"}, 7),
    ],
)
def test_the_page_gets_the_lower_limit(harness, send_request, environment, expected_megabytes):
    harness.override_settings(limits=load_settings(environment).limits)
    overview = json.loads(send_request("GET", "/api/overview").get_body())

    assert overview["max_file_megabytes"] == expected_megabytes


def test_a_body_above_the_limit_gets_413(harness, send_request):
    harness.override_settings(limits=load_settings({BODY_LIMIT: str(MEGABYTE)}).limits)
    response = send_request("POST", UPLOAD_PATH, bytes(MEGABYTE + 1))

    assert response.status_code == 413
    assert b"1 MB at most" in response.get_body()
    assert send_request("POST", UPLOAD_PATH, bytes(MEGABYTE)).status_code == 202
