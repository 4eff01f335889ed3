"""Authentication outside Entra: a bearer token for programs, and a signed cookie for browsers."""

import hashlib
import hmac
from datetime import timedelta
from urllib.parse import quote, unquote

from werkzeug import Request, Response
from werkzeug.utils import redirect

from pipeline.web.authorization import MAX_NAME_LENGTH, get_local_user
from pipeline.web.request_context import build_json_response

_COOKIE_LIFETIME = timedelta(days=30)
_UNAUTHORIZED_MESSAGE = (
    "Sign in with the link that `mailroom review` prints, which ends in /?token=TOKEN. Programs "
    "send `Authorization: Bearer TOKEN`. TOKEN is MAILROOM_REVIEW_TOKEN or, if that is unset, the "
    "content of .review-token in the data directory."
)


def authenticate_request(request: Request, token: str | None) -> str | Response:
    """Return the reviewer's name if `request` proves knowledge of `token`.

    Otherwise return the response to send: a redirect for a valid sign-in link, or a 401.
    """
    if not token:
        return _build_unauthorized_response(request)
    if request.path == "/" and _is_equal(request.args.get("token", ""), token):
        return _build_sign_in_response(request, token)
    scheme, _, bearer_token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and _is_equal(bearer_token.strip(), token):
        return get_local_user()
    encoded_name, _, signature = request.cookies.get(_get_cookie_name(token), "").rpartition(".")
    if _is_equal(signature, _sign_text(f"reviewer:{encoded_name}", token)):
        return unquote(encoded_name) or get_local_user()
    return _build_unauthorized_response(request)


def _build_sign_in_response(request: Request, token: str) -> Response:
    name = "".join(filter(str.isprintable, request.args.get("name", ""))).strip()
    encoded_name = quote(name[:MAX_NAME_LENGTH], safe="")
    # The redirect removes the token from the address bar.
    response = redirect("/", 303)
    response.set_cookie(
        _get_cookie_name(token),
        f"{encoded_name}.{_sign_text(f'reviewer:{encoded_name}', token)}",
        _COOKIE_LIFETIME,
        httponly=True,
        samesite="Lax",
    )
    return response


def _build_unauthorized_response(request: Request) -> Response:
    if request.path.startswith("/api/"):
        response = build_json_response({"error": _UNAUTHORIZED_MESSAGE}, 401)
    else:
        response = Response(_UNAUTHORIZED_MESSAGE, 401, mimetype="text/plain")
    response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _get_cookie_name(token: str) -> str:
    # Browsers share cookies between ports, so each data directory's app needs its own name.
    return f"mailroom-{_sign_text('cookie-name', token)[:12]}"


def _sign_text(text: str, token: str) -> str:
    return hmac.new(_encode_text(token), _encode_text(text), hashlib.sha256).hexdigest()


def _is_equal(actual: str, expected: str) -> bool:
    return hmac.compare_digest(_encode_text(actual), _encode_text(expected))


def _encode_text(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
