"""HTTP client: start and poll analyses, and map service errors to pipeline errors.

Only this module imports the SDK, and it is imported only when an endpoint is configured.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

from azure.ai.formrecognizer import DocumentAnalysisClient
from azure.core.credentials import AzureKeyCredential
from azure.core.exceptions import (
    AzureError,
    ClientAuthenticationError,
    HttpResponseError,
    ResourceNotFoundError,
)
from azure.core.polling.base_polling import BadResponse, BadStatus, LROBasePolling
from azure.core.rest import HttpRequest

from pipeline.document_intelligence.model_selection import Model, list_configured_models
from pipeline.domain.fields import Json
from shared import credentials
from shared.errors import MisconfiguredError, RefusedError, UnavailableError
from shared.settings import Settings

_TOO_LARGE_CODE = "InvalidContentLength"
_CONTENT_ERROR_CODES = (
    *(_TOO_LARGE_CODE, "InvalidContent", "InvalidContentDimensions"),
    *("UnsupportedContent", "ModelAnalyzeError"),
)
_MAX_RETRY_AFTER_SECONDS = 3600


class AnalysisLostError(Exception):
    """The analysis failed, expired or cannot be resumed. A new analysis may succeed."""


class _ManualPolling(LROBasePolling[Any, Any, Any]):
    """Polls one request at a time, replacing the SDK's polling thread, which cannot be stopped."""

    def run(self) -> None:
        pass

    def poll_once(self) -> Json:
        """Poll once and return the raw JSON body.

        The SDK's models reject it all for one invalid date.
        """
        try:
            self.update_status()
        except BadStatus, BadResponse:
            raise HttpResponseError(response=self._pipeline_response.http_response) from None
        body: Json = self._pipeline_response.context["deserialized_data"]
        return body


def start_analysis(settings: Settings, model: Model, content: bytes) -> str:
    """Submit `content` to `model` and return the continuation token. The pages are then billed."""
    with _translate_errors(model):
        if model.purpose == "read":
            # A container or region with only v3.1 returns 404 for the v4.0 path.
            with suppress(ResourceNotFoundError):
                return _begin_operation(
                    settings, model, content, raw_request_hook=_rewrite_url_to_v4
                )[0]
        return _begin_operation(settings, model, content)[0]


def poll_analysis(settings: Settings, model: Model, token: str) -> Json | None:
    """Return the result of the analysis identified by `token`, or None while it is running."""
    try:
        _, polling = _begin_operation(settings, model, b"", continuation_token=token)
    except ValueError, LookupError, TypeError, BadResponse:
        raise AnalysisLostError("The continuation token was rejected.") from None
    with _translate_errors(model):
        try:
            body = polling.poll_once()
        except HttpResponseError as error:
            if error.status_code == 404:
                raise AnalysisLostError("The analysis result has expired (HTTP 404).") from None
            raise
    if not polling.finished():
        return None
    if polling.status() == "succeeded":
        return dict(body.get("analyzeResult") or {})
    error_codes = list(_iter_error_codes(body.get("error")))
    raise _make_refusal_error(error_codes) or AnalysisLostError(
        f"The analysis failed ({', '.join(error_codes)})."
    )


def check_service(settings: Settings) -> str:
    """Verify that every model in `settings` exists, and return a summary.

    This is free and sends no page.
    """
    if settings.intelligence is None:
        return "Not used. Nothing leaves the machine."
    models = list_configured_models(settings.intelligence)
    if not models:
        raise MisconfiguredError(
            "MAILROOM_DI_ENDPOINT is set, but nothing uses it. "
            "Set MAILROOM_DI_USE, MAILROOM_DI_CLASSIFIER or MAILROOM_DI_MODELS."
        )
    for model in models:
        collection = "documentClassifiers" if model.purpose == "classify" else "documentModels"
        with _translate_errors(model):
            request = HttpRequest("GET", f"/{collection}/{model.id}")
            _get_client(settings).send_request(
                request, **_get_request_options(settings)
            ).raise_for_status()
    auth_method = "a key" if settings.intelligence.key else "an identity"
    return f"Authenticated with {auth_method}. Models: {', '.join(model.id for model in models)}."


def _begin_operation(
    settings: Settings, model: Model, content: bytes, **options: Any
) -> tuple[str, _ManualPolling]:
    client, polling = _get_client(settings), _ManualPolling(**_get_request_options(settings))
    is_classifier = model.purpose == "classify"
    begin_operation = (
        client.begin_classify_document if is_classifier else client.begin_analyze_document
    )
    poller = begin_operation(
        model.id, content, polling=polling, **_get_request_options(settings), **options
    )
    if poller.status().lower() == "succeeded":
        raise BadResponse("The response has no analysis operation to poll.")
    return poller.continuation_token(), polling


def _rewrite_url_to_v4(request: Any) -> None:
    """Point `request` at API v4.0, which reads Arabic handwriting.

    The SDK supports only v3.1, whose page format is the same.
    """
    url = request.http_request.url.replace("/formrecognizer/", "/documentintelligence/")
    request.http_request.url = url.replace("api-version=2023-07-31", "api-version=2024-11-30")


def _get_client(settings: Settings) -> DocumentAnalysisClient:
    service_settings = settings.intelligence
    assert service_settings
    credential: Any = service_settings.key or credentials.get_credential(settings.client_id)
    return _create_client(service_settings.endpoint, credential, service_settings.timeout_seconds)


@lru_cache(maxsize=1)
def _create_client(endpoint: str, credential: Any, timeout_seconds: int) -> DocumentAnalysisClient:
    return DocumentAnalysisClient(
        endpoint,
        AzureKeyCredential(credential) if isinstance(credential, str) else credential,
        connection_timeout=timeout_seconds,
        read_timeout=timeout_seconds,
        # SDK retries could be billed twice and outlast the lease. The job is rescheduled instead.
        retry_total=0,
        # A redirect would send the key and the pages to another host.
        permit_redirects=False,
    )


def _get_request_options(settings: Settings) -> dict[str, Any]:
    """Return SDK options that allow a bearer token over HTTP, which settings permit only on
    loopback.
    """
    service_settings = settings.intelligence
    is_http_with_token = (
        service_settings
        and not service_settings.key
        and service_settings.endpoint.startswith("http:")
    )
    return {"enforce_https": False} if is_http_with_token else {}


@contextmanager
def _translate_errors(model: Model) -> Iterator[None]:
    """Translate SDK errors for `model` to pipeline errors.

    The service's messages are omitted because they may quote page content.
    """
    try:
        yield
    except HttpResponseError as error:
        if error.response is not None:
            raise _map_http_error(error.response, model) from None
        if isinstance(error, ClientAuthenticationError):
            raise MisconfiguredError(
                "No identity could sign in to Document Intelligence. "
                "Give the app a managed identity, run `az login`, or set MAILROOM_DI_KEY."
            ) from None
        raise UnavailableError("The response from Document Intelligence was interrupted.") from None
    except BadResponse:
        raise _make_wrong_endpoint_error() from None
    except AzureError as error:
        raise UnavailableError(
            f"Document Intelligence is not responding ({type(error).__name__}). "
            "If this persists, check MAILROOM_DI_ENDPOINT and the network."
        ) from None


def _map_http_error(response: Any, model: Model) -> Exception:
    status, error_codes = response.status_code, []
    with suppress(ValueError, AttributeError):
        error_codes = list(_iter_error_codes(json.loads(response.text()).get("error")))
    if status in (403, 429) and "quota" in response.text() and "F0" in response.text():
        return MisconfiguredError(
            "Document Intelligence's free pages for this month are used up. Move it to tier S0."
        )
    if status in (408, 429) or status >= 500 or "ModelNotReady" in error_codes:
        problem = (
            "is throttling requests (HTTP 429)"
            if status == 429
            else f"is not ready (HTTP {status})"
        )
        retry_after = response.headers.get("Retry-After", "")
        retry_after_seconds = (
            min(int(retry_after), _MAX_RETRY_AFTER_SECONDS) if retry_after.isdecimal() else None
        )
        return UnavailableError(f"Document Intelligence {problem}.", retry_after_seconds)
    if status in (401, 403):
        return MisconfiguredError(
            f"Document Intelligence denies access (HTTP {status}). Check MAILROOM_DI_ENDPOINT and "
            "MAILROOM_DI_KEY, or give the identity the role Cognitive Services User."
        )
    if refusal_error := _make_refusal_error([_TOO_LARGE_CODE] if status == 413 else error_codes):
        return refusal_error
    if "ModelNotFound" in error_codes:
        return MisconfiguredError(
            f"Document Intelligence has no model {model.id!r}. It may have expired, or have been "
            f"trained for an API after 2023-07-31. Check {model.setting}."
        )
    if error_codes and status != 404:
        return MisconfiguredError(
            f"Document Intelligence rejects requests for {model.id!r} with {error_codes[-1]}. "
            f"Check {model.setting}."
        )
    return _make_wrong_endpoint_error()


def _make_wrong_endpoint_error() -> MisconfiguredError:
    return MisconfiguredError(
        "The server at MAILROOM_DI_ENDPOINT is not Document Intelligence. "
        "It should look like https://NAME.cognitiveservices.azure.com, with no path."
    )


def _make_refusal_error(error_codes: list[str]) -> RefusedError | None:
    """Return a RefusedError if `error_codes` show a permanent problem with the pages, else
    None.
    """
    content_error_codes = [code for code in error_codes if code in _CONTENT_ERROR_CODES]
    return (
        RefusedError(f"The request was rejected with {content_error_codes[0]}.")
        if content_error_codes
        else None
    )


def _iter_error_codes(error: object) -> Iterator[str]:
    """Yield the code of `error`, then the codes of its nested errors."""
    if isinstance(error, dict):
        yield str(error.get("code"))
        for inner_error in (error.get("innererror"), *(error.get("details") or ())):
            yield from _iter_error_codes(inner_error)
