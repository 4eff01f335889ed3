"""Service errors never fail or lose a document, or cause a page to be billed twice."""

from dataclasses import dataclass, replace
from datetime import timedelta

import pytest
from azure.core.credentials import AccessToken
from azure.identity import CredentialUnavailableError
from sqlalchemy import select

from pipeline.database import schedule
from pipeline.database.tables import analyses
from pipeline.document_intelligence.client import check_service
from shared.errors import MisconfiguredError, UnavailableError
from shared.settings import Settings
from shared.sql_connection import get_utc_now
from tests.document_intelligence.mock_service import (
    ACCESS_TOKEN,
    RUNNING_BODY,
    make_error_body,
    make_failed_body,
)
from tests.document_intelligence.responses import (
    INVOICE_MODEL_ID,
    get_blocking_findings,
    make_invoice_model,
)
from tests.harness import make_invoice_pdf


@pytest.fixture(autouse=True)
def always_send_mode(service, service_configurator):
    service.models = {INVOICE_MODEL_ID: make_invoice_model(), "prebuilt-read": None}
    service_configurator(always=True)


def process_invoice(harness):
    (job,) = harness.process_file("invoice.pdf", make_invoice_pdf())
    return job


def is_waiting(job):
    return (job.state, job.attempts, job.waits, job.claimed_by) == ("ROUTED", 0, 1, None)


def resume_job(harness, job):
    harness.expire_delays()
    return harness.get_job(job)


def update_analysis(harness, **values):
    with harness.services.database.begin_transaction() as connection:
        assert connection.execute(analyses.update().values(**values)).rowcount == 1


def set_short_timeout(harness):
    harness.override_settings(
        intelligence=replace(harness.services.settings.intelligence, timeout_seconds=1)
    )


def test_429_reschedules_job_by_retry_after(harness, service):
    service.on_submit.append((429, make_error_body("429"), {"Retry-After": "600"}))
    job = process_invoice(harness)

    assert is_waiting(job)
    assert timedelta(seconds=500) < job.due_at - get_utc_now() <= timedelta(seconds=600)
    assert len(service.requests) == 1
    assert resume_job(harness, job).state == "PUBLISHED"


@pytest.mark.parametrize("phase", ["on_submit", "on_poll"])
@pytest.mark.parametrize(
    "response",
    [
        pytest.param((429, make_error_body("429"), {}), id="429"),
        pytest.param((503, make_error_body("ServiceUnavailable"), {}), id="503"),
        pytest.param((502, b"<html>Bad gateway</html>", {"Content-Type": "text/html"}), id="html"),
        pytest.param((500, b"{cut off", {}), id="cut-off"),
    ],
)
def test_outage_consumes_no_attempt_and_submits_once(
    harness, service, usage_reader, phase, response
):
    getattr(service, phase).append(response)
    job = process_invoice(harness)

    assert is_waiting(job)
    assert "Document Intelligence" in job.error
    assert resume_job(harness, job).state == "PUBLISHED"
    assert len(service.submissions) == 1
    assert usage_reader()["extract"] == (1, 0)


@pytest.mark.parametrize("phase", ["on_submit", "on_poll"])
def test_treats_request_timeout_as_outage(harness, service, service_configurator, phase):
    set_short_timeout(harness)
    getattr(service, phase).append(service.block_until_shutdown)
    job = process_invoice(harness)
    # The step's timeout may have expired between the two requests.
    job = job if job.error else resume_job(harness, job)

    assert is_waiting(job)
    assert "is not responding" in job.error
    service_configurator(always=True)
    assert resume_job(harness, job).state == "PUBLISHED"
    assert len(service.submissions) == 1


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"key": "wrong"}, "MAILROOM_DI_KEY"),
        ({"models": {"invoice": "never-trained"}}, "no model 'never-trained'"),
    ],
)
def test_invalid_setting_delays_job_until_corrected(
    harness, service_configurator, settings, expected_message
):
    service_configurator(always=True, **settings)
    job = process_invoice(harness)

    assert is_waiting(job)
    assert expected_message in job.error
    with pytest.raises(MisconfiguredError, match=expected_message):
        check_service(harness.services.settings)
    service_configurator(always=True)
    assert resume_job(harness, job).state == "PUBLISHED"


def test_reports_exhausted_free_tier_quota(harness, service):
    message = "Out of call volume quota for FormRecognizer F0 pricing tier."
    service.on_submit.append((403, {"error": {"code": "403", "message": message}}, {}))
    job = process_invoice(harness)

    assert is_waiting(job)
    assert "free pages" in job.error


@pytest.mark.parametrize("status", [200, 202, 307, 404])
def test_reports_wrong_endpoint_as_misconfiguration(harness, service, status):
    redirect_headers = {"Location": f"{service.endpoint}/elsewhere"} if status == 307 else {}
    service.on_submit.append(
        (status, b"Welcome", {"Content-Type": "text/html", **redirect_headers})
    )
    job = process_invoice(harness)

    assert is_waiting(job)
    assert "is not Document Intelligence" in job.error
    assert len(service.requests) == 1


def test_resumes_analysis_after_crash_during_polling(harness, service, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("pipeline.document_intelligence.client.poll_analysis", raise_interrupt)
        process_invoice(harness)
    assert [method for method, _ in service.requests] == ["POST"]

    (job,) = harness.list_jobs()
    assert resume_job(harness, job).state == "PUBLISHED"
    assert [method for method, _ in service.requests] == ["POST", "GET"]
    with harness.services.database.open_connection() as connection:
        assert connection.execute(select(analyses)).all() == []


@pytest.mark.parametrize("token", ["gASVAAAA", "not a token", "e30=", None])
def test_resubmits_after_rejected_or_expired_token(harness, service, usage_reader, token):
    service.on_poll.append((503, None, {}))
    job = process_invoice(harness)
    if token:
        update_analysis(harness, token=token)
    else:
        service.operations.clear()

    assert resume_job(harness, job).state == "PUBLISHED"
    assert usage_reader()["extract"] == (2, 0)


def test_long_analysis_releases_claim_and_counts_as_in_progress(
    harness, service, service_configurator
):
    set_short_timeout(harness)
    service.on_poll.extend([(200, RUNNING_BODY, {})] * 1000)
    job = process_invoice(harness)

    assert (job.state, job.attempts, job.claimed_by, job.error) == ("ROUTED", 0, None, None)
    with harness.services.database.open_connection() as connection:
        assert schedule.has_progressing_jobs(connection)
    service.on_poll.clear()
    assert resume_job(harness, job).state == "PUBLISHED"
    assert len(service.submissions) == 1


def test_restarts_timed_out_analysis(harness, service):
    service.on_poll.extend([(503, None, {}), (200, RUNNING_BODY, {})])
    job = process_invoice(harness)
    update_analysis(harness, started_at=get_utc_now() - timedelta(hours=2))

    assert resume_job(harness, job).state == "PUBLISHED"
    assert len(service.submissions) == 2


def test_retries_analysis_that_fails_with_status_200(harness, service):
    service.on_poll.append((200, make_failed_body("InternalServerError"), {}))

    assert process_invoice(harness).state == "PUBLISHED"
    assert len(service.submissions) == 2


def test_repeated_failure_sends_local_values_to_review(harness, service):
    service.on_poll.extend([(200, make_failed_body("InternalServerError"), {})] * 9)
    job = process_invoice(harness)
    assert is_waiting(job)

    job = resume_job(harness, job)
    assert (job.state, get_blocking_findings(job.findings)) == (
        "NEEDS_REVIEW",
        [("service-refused", None)],
    )
    assert harness.get_field_values(job)["total_amount"] == "300.00"
    assert len(service.submissions) == 3


@pytest.mark.parametrize(
    ("phase", "response", "error_code"),
    [
        (
            "on_submit",
            (400, make_error_body("InvalidRequest", "InvalidContent"), {}),
            "InvalidContent",
        ),
        ("on_submit", (413, None, {}), "InvalidContentLength"),
        (
            "on_poll",
            (200, make_failed_body("InvalidRequest", "InvalidContentDimensions"), {}),
            "Dimensions",
        ),
    ],
)
def test_does_not_resend_refused_page(harness, service, phase, response, error_code):
    getattr(service, phase).append(response)
    job = process_invoice(harness)

    assert (job.state, get_blocking_findings(job.findings)) == (
        "NEEDS_REVIEW",
        [("service-refused", None)],
    )
    assert error_code in job.findings[0].message
    assert [method for method, _ in service.requests].count("POST") == 1


@dataclass(eq=False)
class FakeCredential:
    token: str | None

    def get_token(self, *scopes, **_):
        self.scopes = scopes
        if not self.token:
            raise CredentialUnavailableError("Nobody is signed in.")
        return AccessToken(self.token, 2**40)


def test_uses_managed_identity_without_key(harness, service_configurator, monkeypatch):
    credential = FakeCredential(token=ACCESS_TOKEN)
    monkeypatch.setattr("shared.credentials.get_credential", {"the-client": credential}.get)
    harness.override_settings(client_id="the-client")
    service_configurator(always=True, key=None)

    assert (
        harness.get_record(process_invoice(harness))["fields"]["total_amount"]["origin"]
        == "service"
    )
    assert credential.scopes == ("https://cognitiveservices.azure.com/.default",)
    assert "an identity" in check_service(harness.services.settings)


def test_reports_unavailable_credential_as_misconfiguration(
    harness, service, service_configurator, monkeypatch
):
    monkeypatch.setattr("shared.credentials.get_credential", lambda _: FakeCredential(token=None))
    service_configurator(always=True, key=None)

    assert "managed identity" in process_invoice(harness).error
    assert service.requests == []


def test_check_service_gets_each_model_without_sending_pages(
    harness, service, service_configurator
):
    service.models |= {"sorter": None, "cards": None}
    service_configurator(classifier="sorter", models={"master-card": "cards"})

    assert "prebuilt-read, sorter, prebuilt-invoice, cards" in check_service(
        harness.services.settings
    )
    assert {method for method, _ in service.requests} == {"GET"}
    assert "/documentClassifiers/sorter?" in service.requests[1][1]
    service.on_poll.append((503, None, {}))
    with pytest.raises(UnavailableError):
        check_service(harness.services.settings)
    assert "Not used" in check_service(Settings())
