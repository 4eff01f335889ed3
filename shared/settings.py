"""All settings, read once from environment variables. See docs/settings.md."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from msgspec import Struct

from shared import setting_types
from shared.errors import MisconfiguredError
from shared.setting_types import Environment, is_off, parse_variables

MEGABYTE = 1024 * 1024
_FUNCTIONS_DEFAULT_BODY_BYTES = 100 * MEGABYTE


@dataclass(frozen=True)
class Policy:
    """Thresholds for automatic publication, manual approval and rejection."""

    min_confidence: float = 0.8
    reject_score: int = 70
    approve_always: bool = False
    approve_above: Decimal | None = None
    approve_below_grade: str | None = None


@dataclass(frozen=True)
class Limits:
    file_megabytes: int = 600
    pages: int = 5000
    megapixels: int = 250
    parser_seconds: int = 120
    parser_megabytes: int = 1536
    attempts: int = 4
    # The budget for all temporary files of one process. None is unlimited.
    temp_megabytes: int | None = None
    # The Functions host's limit on a request body. None under any other host.
    request_body_bytes: int | None = None

    @property
    def upload_bytes(self) -> int:
        """The maximum size of a file that is uploaded over HTTP."""
        file_bytes = self.file_megabytes * MEGABYTE
        return min(file_bytes, self.request_body_bytes or file_bytes)


@dataclass(frozen=True)
class ScannerSettings:
    address: tuple[str, int] | None = None
    # The largest file size that the scanner accepts. If unset, the limit is probed.
    megabytes: int | None = None
    switched_off: bool = False


@dataclass(frozen=True)
class WebhookSettings:
    # None if the webhook is disabled (`types` is empty), or if it is in `missing_names`.
    url: str | None = field(repr=False)
    secret: str | None = field(default=None, repr=False)
    types: tuple[str, ...] = ("invoice", "receipt")
    timeout_seconds: int = 30
    # Secret variables that earlier runs had and this process lacks. Publications of `types` wait.
    missing_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class DocumentIntelligenceSettings:
    """Azure Document Intelligence settings. The managed identity is used if `key` is unset."""

    endpoint: str
    key: str | None = field(default=None, repr=False)
    # If False, only pages with a low-confidence local result are sent.
    always: bool = False
    uses: tuple[str, ...] = ("read", "invoices")
    classifier: str | None = None
    # The classifier always returns a class. Results below this confidence are ignored.
    min_confidence: float = 0.8
    # Custom model id by document type.
    models: Mapping[str, str] = field(default_factory=dict)
    timeout_seconds: int = 60


@dataclass(frozen=True)
class StorageSettings:
    """The storage connection shared with the triggers: a connection string, or two endpoints and an
    identity.
    """

    connection_string: str | None = field(default=None, repr=False)
    blob_endpoint: str | None = None
    queue_endpoint: str | None = None
    client_id: str | None = None


@dataclass(frozen=True)
class Settings:
    storage: StorageSettings | None = None
    database_url: str | None = field(default=None, repr=False)
    # The user-assigned managed identity for SQL and Document Intelligence.
    client_id: str | None = None
    workers: int = 1
    scanning: ScannerSettings = ScannerSettings()
    webhook: WebhookSettings | None = None
    intelligence: DocumentIntelligenceSettings | None = None
    policy: Policy = Policy()
    limits: Limits = Limits()
    # The credential for the review app outside Entra. If None, that app denies all access.
    review_token: str | None = field(default=None, repr=False)


class _Variables(Struct):
    """The variables that do not depend on another one."""

    AZURE_CLIENT_ID: str | None = None
    MAILROOM_DATABASE_URL: str | None = None
    MAILROOM_REVIEW_TOKEN: str | None = None
    MAILROOM_WORKERS: setting_types.PositiveInteger = os.process_cpu_count() or 1
    MAILROOM_CLAMD: setting_types.Address | None = None
    MAILROOM_CLAMD_MAX_MB: setting_types.PositiveInteger | None = None
    MAILROOM_WEBHOOK_URL: setting_types.SecureUrl | None = None
    MAILROOM_DI_ENDPOINT: setting_types.SecureUrl | None = None
    MAILROOM_MIN_CONFIDENCE: setting_types.Fraction = Policy.min_confidence
    MAILROOM_REJECT_SCORE: setting_types.PositiveInteger = Policy.reject_score
    MAILROOM_APPROVE_ALWAYS: setting_types.Boolean = False
    MAILROOM_APPROVE_ABOVE: setting_types.Amount | None = None
    MAILROOM_APPROVE_BELOW_GRADE: setting_types.Grade | None = None


class _LimitVariables(Struct):
    MAILROOM_TEMP_MB: setting_types.PositiveInteger | None = None
    # 0 if unset: the default depends on MAILROOM_TEMP_MB.
    MAILROOM_MAX_FILE_MB: setting_types.PositiveInteger = 0
    MAILROOM_MAX_PAGES: setting_types.PositiveInteger = Limits.pages
    MAILROOM_MAX_MEGAPIXELS: setting_types.PositiveInteger = Limits.megapixels
    MAILROOM_PARSER_SECONDS: setting_types.PositiveInteger = Limits.parser_seconds
    MAILROOM_PARSER_MB: setting_types.PositiveInteger = Limits.parser_megabytes
    MAILROOM_MAX_ATTEMPTS: setting_types.PositiveInteger = Limits.attempts


class _WebhookVariables(Struct):
    MAILROOM_WEBHOOK_SECRET: str | None = None
    MAILROOM_WEBHOOK_TYPES: setting_types.TextList = ()
    MAILROOM_WEBHOOK_SECONDS: setting_types.PositiveInteger = WebhookSettings.timeout_seconds


class _IntelligenceVariables(Struct):
    MAILROOM_DI_KEY: str | None = None
    MAILROOM_DI_MODE: setting_types.IntelligenceMode = "local-first"
    MAILROOM_DI_USE: setting_types.IntelligenceUses = ()
    MAILROOM_DI_CLASSIFIER: setting_types.ModelId | None = None
    MAILROOM_DI_MIN_CONFIDENCE: setting_types.Fraction = DocumentIntelligenceSettings.min_confidence
    MAILROOM_DI_MODELS: setting_types.ModelIdsByType | None = None
    MAILROOM_DI_SECONDS: setting_types.PositiveInteger = (
        DocumentIntelligenceSettings.timeout_seconds
    )


class _StorageVariables(Struct):
    AZUREWEBJOBSSTORAGE__ACCOUNTNAME: str | None = None
    AZUREWEBJOBSSTORAGE__BLOBSERVICEURI: setting_types.SecureUrl | None = None
    AZUREWEBJOBSSTORAGE__QUEUESERVICEURI: setting_types.SecureUrl | None = None
    AZUREWEBJOBSSTORAGE__CLIENTID: str | None = None


def load_settings(env: Environment = os.environ) -> Settings:
    variables = parse_variables(_Variables, env)
    approve_above, address = variables.MAILROOM_APPROVE_ABOVE, variables.MAILROOM_CLAMD
    webhook_url, endpoint = variables.MAILROOM_WEBHOOK_URL, variables.MAILROOM_DI_ENDPOINT
    webhook = load_webhook_settings(env, webhook_url) if webhook_url else None
    return Settings(
        storage=_load_storage_settings(env),
        database_url=variables.MAILROOM_DATABASE_URL,
        client_id=variables.AZURE_CLIENT_ID,
        workers=variables.MAILROOM_WORKERS,
        scanning=ScannerSettings(
            (address[0].strip("[]"), address[1]) if address else None,
            variables.MAILROOM_CLAMD_MAX_MB,
            is_off(env, "MAILROOM_CLAMD"),
        ),
        webhook=WebhookSettings(None, types=()) if is_off(env, "MAILROOM_WEBHOOK_URL") else webhook,
        intelligence=_load_intelligence_settings(env, endpoint) if endpoint else None,
        policy=Policy(
            variables.MAILROOM_MIN_CONFIDENCE,
            variables.MAILROOM_REJECT_SCORE,
            variables.MAILROOM_APPROVE_ALWAYS,
            Decimal(approve_above) if approve_above else None,
            variables.MAILROOM_APPROVE_BELOW_GRADE,
        ),
        limits=_load_limits(env),
        review_token=variables.MAILROOM_REVIEW_TOKEN,
    )


def is_on_azure(env: Environment = os.environ) -> bool:
    return any(env.get(name, "").strip() for name in ("WEBSITE_SITE_NAME", "WEBSITE_INSTANCE_ID"))


def _load_limits(env: Environment) -> Limits:
    variables = parse_variables(_LimitVariables, env)
    temp_megabytes = variables.MAILROOM_TEMP_MB
    # Routing stores an original and a part of it, which can be almost as large.
    default_megabytes = Limits.file_megabytes
    if temp_megabytes:
        default_megabytes = min(default_megabytes, max(temp_megabytes // 2, 1))
    file_megabytes = variables.MAILROOM_MAX_FILE_MB or default_megabytes
    if temp_megabytes and temp_megabytes < 2 * file_megabytes:
        raise MisconfiguredError(
            f"MAILROOM_TEMP_MB ({temp_megabytes}) must be at least twice "
            f"MAILROOM_MAX_FILE_MB ({file_megabytes})."
        )
    return Limits(
        file_megabytes,
        variables.MAILROOM_MAX_PAGES,
        variables.MAILROOM_MAX_MEGAPIXELS,
        variables.MAILROOM_PARSER_SECONDS,
        variables.MAILROOM_PARSER_MB,
        variables.MAILROOM_MAX_ATTEMPTS,
        temp_megabytes,
        _load_request_body_limit(env),
    )


def _load_request_body_limit(env: Environment) -> int | None:
    # This setting belongs to the host, so an invalid value is ignored instead of rejected.
    value = env.get("FUNCTIONS_REQUEST_BODY_SIZE_LIMIT", "").strip()
    if re.fullmatch(r"0*[1-9][0-9]{0,17}", value):
        return int(value)
    is_functions_host = is_on_azure(env) or env.get("FUNCTIONS_WORKER_RUNTIME", "").strip()
    return _FUNCTIONS_DEFAULT_BODY_BYTES if is_functions_host else None


def load_webhook_settings(env: Environment, url: str | None) -> WebhookSettings:
    variables = parse_variables(_WebhookVariables, env)
    return WebhookSettings(
        url,
        variables.MAILROOM_WEBHOOK_SECRET,
        variables.MAILROOM_WEBHOOK_TYPES or WebhookSettings.types,
        variables.MAILROOM_WEBHOOK_SECONDS,
    )


def _load_intelligence_settings(env: Environment, endpoint: str) -> DocumentIntelligenceSettings:
    variables = parse_variables(_IntelligenceVariables, env)
    return DocumentIntelligenceSettings(
        endpoint.rstrip("/"),
        variables.MAILROOM_DI_KEY,
        variables.MAILROOM_DI_MODE == "always",
        variables.MAILROOM_DI_USE or DocumentIntelligenceSettings.uses,
        variables.MAILROOM_DI_CLASSIFIER,
        variables.MAILROOM_DI_MIN_CONFIDENCE,
        variables.MAILROOM_DI_MODELS or {},
        # A step may wait for three times this timeout, and must finish well within its lease.
        min(variables.MAILROOM_DI_SECONDS, 180),
    )


def _load_storage_settings(env: Environment) -> StorageSettings | None:
    """Resolve AzureWebJobsStorage from `env` as the Functions host does: a connection string takes
    precedence.
    """
    # Windows upper-cases environment variable names, and the host matches them case-insensitively.
    env = {name.upper(): value for name, value in env.items()}
    if connection_string := env.get("AZUREWEBJOBSSTORAGE", "").strip():
        return StorageSettings(connection_string)
    variables = parse_variables(_StorageVariables, env)
    account = variables.AZUREWEBJOBSSTORAGE__ACCOUNTNAME
    blob_endpoint, queue_endpoint = (
        endpoint or (account and f"https://{account}.{service}.core.windows.net")
        for service, endpoint in (
            ("blob", variables.AZUREWEBJOBSSTORAGE__BLOBSERVICEURI),
            ("queue", variables.AZUREWEBJOBSSTORAGE__QUEUESERVICEURI),
        )
    )
    if blob_endpoint and queue_endpoint:
        return StorageSettings(
            None, blob_endpoint, queue_endpoint, variables.AZUREWEBJOBSSTORAGE__CLIENTID
        )
    return None
