"""Webhook delivery of publications."""

import hashlib
import hmac
import time
from urllib.parse import unquote

import urllib3

from shared.errors import MisconfiguredError, RefusedError, UnavailableError
from shared.http_client import post_with_deadline
from shared.settings import WebhookSettings

_MAX_RESPONSE_BYTES = 1000
_MAX_RETRY_AFTER_SECONDS = 24 * 3600


def post_publication(webhook: WebhookSettings, idempotency_key: str, body: bytes) -> None:
    """POST `body` to `webhook`.

    Raise UnavailableError for a retryable failure and RefusedError for a permanent one.
    """
    if webhook.url is None or webhook.missing_names:
        raise MisconfiguredError(
            "Earlier runs on this data directory had a secret webhook setting, so these records "
            f"wait. Set {' and '.join(webhook.missing_names)} again, or to `off` to publish "
            "without it."
        )
    headers = {"Content-Type": "application/json", "Idempotency-Key": idempotency_key}
    if credentials := urllib3.util.parse_url(webhook.url).auth:
        headers |= urllib3.make_headers(
            basic_auth=unquote(credentials), basic_auth_encoding="utf-8"
        )
    if webhook.secret:
        sent_at = str(int(time.time()))
        signature = hmac.new(webhook.secret.encode(), f"{sent_at}.".encode() + body, hashlib.sha256)
        headers["Mailroom-Signature"] = f"t={sent_at},sha256={signature.hexdigest()}"
    try:
        response, response_body = post_with_deadline(
            webhook.url, body, headers, webhook.timeout_seconds, _MAX_RESPONSE_BYTES
        )
    except (TimeoutError, urllib3.exceptions.ReadTimeoutError) as error:
        raise UnavailableError(
            f"The webhook does not respond within {webhook.timeout_seconds} seconds "
            "(MAILROOM_WEBHOOK_SECONDS)."
        ) from error
    except urllib3.exceptions.HTTPError as error:
        raise UnavailableError(f"The webhook does not respond ({type(error).__name__}).") from error
    if response.status in (408, 425, 429) or response.status >= 500:
        retry_after = _parse_retry_after(response)
        retry_note = f", and asked for a pause of {retry_after:,.0f} seconds" if retry_after else ""
        raise UnavailableError(f"The webhook answered {response.status}{retry_note}.", retry_after)
    if not 200 <= response.status < 300:
        response_text = " ".join(response_body.decode(errors="replace").split())
        response_text = "".join(filter(str.isprintable, response_text))
        raise RefusedError(
            f"The destination refused it with {response.status}: {response_text}".strip()
        )


def _parse_retry_after(response: urllib3.BaseHTTPResponse) -> float | None:
    try:
        seconds = urllib3.Retry().get_retry_after(response)
    except urllib3.exceptions.InvalidHeader, ValueError, OverflowError:
        return None
    return seconds and min(seconds, _MAX_RETRY_AFTER_SECONDS)
