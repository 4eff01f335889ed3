"""Authorization for the web app: users authenticated by Azure, and request origin checks."""

import base64
import getpass
import json
import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from msgspec import Struct
from werkzeug import Request
from werkzeug.exceptions import Forbidden, Unauthorized

from pipeline.domain.identifiers import repair_name_encoding
from shared.setting_types import LOOPBACK_HOSTS, Boolean, Environment, TextList, parse_variables
from shared.settings import is_on_azure

_ENTRA_AUTH_TYPES = ("aad", "azureactivedirectory")
MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class AccessSettings:
    is_on_azure: bool = False
    # App Service authentication is enabled. Only then does Azure strip identity headers forged by a
    # client.
    is_platform_auth_enabled: bool = False
    required_role: str | None = None
    # Public origins of the app, for proxies that rewrite the Host header.
    allowed_origins: tuple[str, ...] = ()


class _AccessVariables(Struct):
    WEBSITE_AUTH_ENABLED: Boolean = False
    MAILROOM_REVIEW_ROLE: str = ""
    MAILROOM_REVIEW_ORIGINS: TextList = ()


def load_access_settings(env: Environment = os.environ) -> AccessSettings:
    variables = parse_variables(_AccessVariables, env)
    return AccessSettings(
        is_on_azure(env),
        variables.WEBSITE_AUTH_ENABLED,
        variables.MAILROOM_REVIEW_ROLE or None,
        tuple(origin.lower().rstrip("/") for origin in variables.MAILROOM_REVIEW_ORIGINS),
    )


def require_same_origin(request: Request, access: AccessSettings) -> None:
    """Raise Forbidden if `request` has a cross-site Origin header that `access` does not allow
    (CSRF protection).
    """
    origin = request.headers.get("Origin", "").lower()
    same_origins = {f"{scheme}://{request.host.lower()}" for scheme in ("http", "https")}
    if origin and origin not in (*same_origins, *access.allowed_origins):
        raise Forbidden(
            "The request came from another site. "
            "If that is this app behind a proxy, name it in MAILROOM_REVIEW_ORIGINS."
        )


def require_loopback(request: Request) -> None:
    """Raise Forbidden unless the Host header of `request` is a loopback name (DNS rebinding
    protection).
    """
    try:
        host = urlsplit(f"//{request.host}").hostname
    except ValueError:
        host = None
    if host not in LOOPBACK_HOSTS:
        raise Forbidden("The review app answers only as 127.0.0.1 or localhost.")


def get_local_user() -> str:
    try:
        return repair_name_encoding(getpass.getuser())
    except OSError, KeyError:
        return "a local reviewer"


def get_authenticated_user(request: Request, access: AccessSettings) -> str:
    """Return the name of the Entra ID principal of `request`, after checking the role required by
    `access`.
    """
    if not access.is_platform_auth_enabled:
        raise Forbidden(
            "The review app is closed. Turn on App Service authentication with Microsoft Entra ID."
        )
    try:
        principal = json.loads(base64.b64decode(request.headers["X-MS-CLIENT-PRINCIPAL"] + "=="))
        claims = [(claim["typ"], str(claim["val"])) for claim in principal["claims"]]
        is_entra = str(principal["auth_typ"]).lower() in _ENTRA_AUTH_TYPES
    except KeyError, TypeError, ValueError:
        is_entra = False
    if not is_entra:
        raise Unauthorized("Sign in with Microsoft Entra ID at /.auth/login/aad.")

    def get_claim_values(*claim_types: object) -> list[str]:
        return [
            value
            for requested_type in claim_types
            for claim_type, value in claims
            if claim_type == requested_type and value
        ]

    if access.required_role and access.required_role not in get_claim_values(
        "roles", principal.get("role_typ")
    ):
        raise Forbidden(
            f"Reviewing needs the app role {access.required_role}. Ask an administrator for it."
        )
    # A service principal has an application id but no name.
    names = get_claim_values(
        "preferred_username", principal.get("name_typ"), "name", "appid", "azp"
    )
    if not names:
        raise Unauthorized("The principal has no name or id claim, which decisions require.")
    return repair_name_encoding(names[0])[:MAX_NAME_LENGTH]
