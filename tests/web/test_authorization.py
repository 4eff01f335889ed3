import base64
import json

import azure.functions as func
import pytest
from werkzeug.test import Client

from pipeline.web.app import create_app
from pipeline.web.functions_adapter import handle_http_trigger
from pipeline.worker import triggers
from shared.settings import ScannerSettings
from shared.sql_connection import Database
from tests.harness import make_invoice_pdf, make_letter_pdf

SITE_URL = "https://mailroom.example.org"


def build_principal_header(*roles, provider="aad"):
    claims = [("preferred_username", "rana@example.org"), *(("roles", role) for role in roles)]
    record = {
        "auth_typ": provider,
        "claims": [{"typ": claim_type, "val": claim_value} for claim_type, claim_value in claims],
    }
    return {"X-MS-CLIENT-PRINCIPAL": base64.b64encode(json.dumps(record).encode()).decode()}


@pytest.fixture
def azure_request(harness, monkeypatch):
    """A function that invokes the HTTP trigger as the Functions host does, with App Service
    authentication enabled.
    """
    monkeypatch.setenv("WEBSITE_SITE_NAME", "mailroom")
    monkeypatch.setenv("WEBSITE_AUTH_ENABLED", "True")
    monkeypatch.setattr(triggers, "_services", harness.services)

    def send_request(path, headers=None, body=b""):
        method = "POST" if body else "GET"
        return handle_http_trigger(
            func.HttpRequest(method, SITE_URL + path, headers=headers, body=body)
        )

    return send_request


@pytest.mark.parametrize(
    ("host", "status"),
    [("127.0.0.1:8765", 200), ("localhost", 200), ("[::1]:80", 200), ("127.0.0.1.example", 403)],
)
def test_local_app_accepts_only_loopback_hosts(api, host, status):
    headers = {"Host": host, "Authorization": "Bearer test-token"}
    assert api.get("/api/overview", headers=headers).status_code == status


@pytest.fixture
def anonymous_client(harness):
    harness.override_settings(review_token="test-token")
    return Client(create_app(harness.services))


@pytest.mark.parametrize("path", ["/", "/?token=other", "/static/main.js", "/api/documents"])
@pytest.mark.parametrize("header", ["", "Bearer", "Bearer other", "Bearer é", "Basic test-token"])
def test_local_app_requires_token(anonymous_client, path, header):
    response = anonymous_client.get(path, headers={"Authorization": header})
    assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert "MAILROOM_REVIEW_TOKEN" in response.text and "test-token" not in response.text


def test_local_health_needs_no_token(harness, anonymous_client):
    harness.run_timers()
    assert anonymous_client.get("/api/health").status_code == 200


def test_sign_in_link_names_reviewer_until_token_changes(harness, anonymous_client):
    response = anonymous_client.get("/?token=test-token&name=رنا H.")
    assert (response.status_code, response.location) == (303, "/")
    cookie = response.headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "test-token" not in cookie
    assert anonymous_client.get("/api/overview").json["user"] == "رنا H."

    edited_cookie = cookie.partition(";")[0].replace("=", "=Dr", 1)
    cookieless_client = Client(create_app(harness.services), use_cookies=False)
    response = cookieless_client.get("/api/overview", headers={"Cookie": edited_cookie})
    assert response.status_code == 401

    harness.override_settings(review_token="new-token")
    assert anonymous_client.get("/api/overview").status_code == 401


@pytest.mark.parametrize("origin", ["https://example.org", "http://localhost:9", "null"])
def test_rejects_cross_origin_decision(harness, api, origin):
    (job,) = harness.process_file("letter.pdf", make_letter_pdf())
    path, body = f"/api/documents/{job.id}/reject", {"version": job.version}
    assert api.post(path, json=body, headers={"Origin": origin}).status_code == 403
    assert harness.get_job(job).state == "UNCLASSIFIED"
    assert api.post(path, json=body, headers={"Origin": "http://localhost"}).status_code == 200


def test_local_app_ignores_identity_header(api):
    assert api.get("/api/overview", headers=build_principal_header()).json["user"] == "rana"


def test_remote_storage_requires_platform_authentication(harness, api):
    harness.services.blobs.is_local = False
    assert api.get("/api/overview", headers=build_principal_header()).status_code == 403


@pytest.mark.parametrize("path", ["/", "/static/main.js", "/api/documents", "/api/nothing"])
def test_azure_routes_require_entra_authentication(azure_request, path):
    assert azure_request(path).status_code == 401
    assert azure_request(path, build_principal_header(provider="github")).status_code == 401
    assert azure_request(path, {"X-MS-CLIENT-PRINCIPAL": "W10="}).status_code == 401
    assert azure_request(path, build_principal_header()).status_code == (
        404 if path == "/api/nothing" else 200
    )


def test_rejects_identity_header_without_platform_authentication(azure_request, monkeypatch):
    monkeypatch.setenv("WEBSITE_AUTH_ENABLED", "False")
    response = azure_request("/api/overview", {**build_principal_header(), "Host": "localhost"})
    assert response.status_code == 403
    assert b"Turn on App Service authentication" in response.get_body()


def test_enforces_configured_role(azure_request, monkeypatch):
    monkeypatch.setenv("MAILROOM_REVIEW_ROLE", "Reviewer")
    assert azure_request("/api/overview", build_principal_header("Reader")).status_code == 403
    assert (
        azure_request("/api/overview", build_principal_header("Reader", "Reviewer")).status_code
        == 200
    )


def test_azure_rejects_cross_origin_unless_allowed(azure_request, monkeypatch):
    proxy_headers = {**build_principal_header(), "Origin": "https://post.example.org"}
    assert azure_request("/api/overview", proxy_headers).status_code == 403
    monkeypatch.setenv("MAILROOM_REVIEW_ORIGINS", "https://Post.example.org/")
    assert azure_request("/api/overview", proxy_headers).status_code == 200


def test_http_function_transfers_binary_bodies_and_records_user(harness, azure_request):
    headers = {**build_principal_header(), "Origin": SITE_URL}
    assert (
        azure_request("/api/uploads?name=%D8%A8%20%2B.pdf", headers, make_invoice_pdf()).status_code
        == 202
    )
    harness.drain_queues()
    (job,) = harness.list_jobs()
    document = json.loads(azure_request(f"/api/documents/{job.id}", headers).get_body())
    assert (job.source, document["timeline"][0]["actor"]) == ("ب +.pdf", "rana@example.org")
    image_response = azure_request(f"/api/documents/{job.id}/pages/1", headers)
    assert (image_response.headers["Content-Type"], image_response.get_body()[:2]) == (
        "image/jpeg",
        b"\xff\xd8",
    )


def test_content_security_policy_blocks_external_and_inline_content(api):
    page = api.get("/")
    policy = page.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';") and "unsafe" not in policy
    assert api.get("/", headers={"If-None-Match": page.headers["ETag"]}).status_code == 304
    assert api.get("/static/..%2Fapp.py").status_code == 404


def parse_health_response(response):
    return response.status_code, [
        problem["code"] for problem in json.loads(response.get_body())["problems"]
    ]


def test_health_is_anonymous_and_distinguishes_idle_from_stopped(harness, azure_request):
    assert parse_health_response(azure_request("/api/health")) == (503, ["stopped"])
    harness.run_timers()
    response = azure_request("/api/health")
    assert parse_health_response(response) == (200, [])
    assert [stage["status"] for stage in json.loads(response.get_body())["stages"]] == ["idle"] * 5


def test_health_reports_missing_scanner_without_file_names(harness, azure_request):
    harness.services.blobs.is_local = False
    harness.submit_file("Haddad family.pdf", make_letter_pdf())
    harness.run_timers()
    response = azure_request("/api/health")
    assert parse_health_response(response) == (503, ["no-scanner"])
    ingestion = json.loads(response.get_body())["stages"][0]
    assert (ingestion["status"], ingestion["backlog"]) == ("waiting", 1)
    assert "waiting_for" not in ingestion and b"Haddad" not in response.get_body()
    harness.override_settings(scanning=ScannerSettings(switched_off=True))
    assert parse_health_response(azure_request("/api/health")) == (200, [])


def test_health_reports_unreachable_database(harness, azure_request, tmp_path):
    harness.services.database.close()
    harness.services.database = Database(f"sqlite:///{tmp_path}/gone/mailroom.db")
    assert parse_health_response(azure_request("/api/health")) == (503, ["database"])


def test_health_reports_misconfiguration(azure_request, monkeypatch):
    monkeypatch.setattr(triggers, "_services", None)
    assert parse_health_response(azure_request("/api/health")) == (503, ["misconfigured"])
