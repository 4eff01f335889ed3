"""Webhook requests and the handling of each response status."""

import hashlib
import hmac
import json
from base64 import b64encode
from datetime import timedelta

import pytest

from pipeline.database import schedule
from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.use_cases import decisions
from shared.settings import WebhookSettings
from shared.sql_connection import get_utc_now
from tests.harness import make_invoice_pdf
from tests.specimens.cards import draw_master_card, make_family_values

MASTER_CARD_PDF = draw_master_card(
    make_family_values("12-0735", "1/0352/0046", "P", ("Ibrahim Darwish", "Head", "1905"))
)


@pytest.fixture
def webhook_requests(harness, webhook):
    harness.override_settings(webhook=WebhookSettings(webhook.url, "our secret"))
    return webhook.posts


def test_webhook_receives_record_with_idempotency_key_and_signature(harness, webhook_requests):
    (job,) = harness.process_file("a.pdf", make_invoice_pdf())

    (request,), (location,) = webhook_requests, harness.list_blobs("published-documents")
    assert request.body == (harness.root / location).read_bytes()
    assert request.headers["Idempotency-Key"] == job.id
    signature = dict(part.split("=") for part in request.headers["Mailroom-Signature"].split(","))
    signed_payload = f"{signature['t']}.".encode() + request.body
    assert (
        signature["sha256"] == hmac.new(b"our secret", signed_payload, hashlib.sha256).hexdigest()
    )


def test_webhook_receives_only_configured_types(harness, webhook_requests, webhook):
    assert harness.process_file("card.pdf", MASTER_CARD_PDF)[0].state == "PUBLISHED"
    assert webhook_requests == []

    harness.override_settings(webhook=WebhookSettings(webhook.url, types=("Master Card",)))
    harness.process_file("again.pdf", MASTER_CARD_PDF + b"\n")
    harness.process_file("invoice.pdf", make_invoice_pdf())
    assert [json.loads(request.body)["type"] for request in webhook_requests] == ["master-card"]
    assert "Mailroom-Signature" not in webhook_requests[0].headers


def test_retry_after_delay_persists_across_restart(harness, webhook_requests, webhook):
    webhook.queued_responses.append((429, {"Retry-After": "600"}, b""))
    (job,) = harness.process_file("a.pdf", make_invoice_pdf())
    with harness.services.database.begin_transaction() as connection:
        schedule.reset_schedule(connection)
    harness.run_timers()

    assert (len(webhook_requests), harness.get_job(job).attempts) == (1, 0)
    assert harness.get_job(job).due_at > get_utc_now() + timedelta(seconds=500)
    harness.expire_delays()
    assert harness.get_job(job).state == "PUBLISHED"
    assert webhook_requests[0].body == webhook_requests[1].body


@pytest.mark.parametrize("status", [302, 401, 422])
def test_refusal_records_response_and_retry_sends_identical_request(
    harness, webhook_requests, webhook, status
):
    webhook.queued_responses.append((status, {"Location": "/elsewhere"}, b"Unknown cost centre"))
    (job,) = harness.process_file("a.pdf", make_invoice_pdf())
    assert (job.state, job.reason) == ("NEEDS_REVIEW", "destination-refused")
    assert f"{status}: Unknown cost centre" in job.findings[0].message
    assert harness.list_blobs("published-documents") == []

    decisions.retry_job(harness.services, job, "ann")
    harness.drain_queues()
    assert harness.get_job(job).state == "PUBLISHED"
    assert (
        len(
            {
                (request.path, request.headers["Idempotency-Key"], request.body)
                for request in webhook_requests
            }
        )
        == 1
    )


def test_correcting_refused_record_changes_idempotency_key(harness, webhook_requests, webhook):
    webhook.queued_responses.append(422)
    (job,) = harness.process_file("a.pdf", make_invoice_pdf())
    order_correction = Correction({"purchase_order": Field("PO-7", "PO-7", 1.0, origin="person")})
    decisions.amend_document(harness.services, job, order_correction, "ann", approve=True)
    harness.drain_queues()

    assert [request.headers["Idempotency-Key"] for request in webhook_requests] == [
        job.id,
        f"{job.id}-2",
    ]
    (location,) = harness.list_blobs("published-documents")
    assert (harness.root / location).read_bytes() == webhook_requests[1].body


def test_url_credentials_are_sent_as_basic_authentication(harness, webhook):
    harness.override_settings(webhook=WebhookSettings(webhook.url.replace("//", "//books:p%40ss@")))
    harness.process_file("a.pdf", make_invoice_pdf())

    assert webhook.posts[0].headers["Authorization"] == f"Basic {b64encode(b'books:p@ss').decode()}"
