"""The types of environment variables, and their conversion to a msgspec model.

In a type's `Meta`, `description` completes the error message "NAME must be ...". In `extra`,
`preprocess` converts the text to the shape that msgspec validates, and `is_secret` keeps the value
out of the message.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from shared.errors import MisconfiguredError

Environment = Mapping[str, str]

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_BOOLEAN_SYNONYMS = {"yes": "true", "on": "true", "no": "false", "off": "false"}


def parse_variables[Model: msgspec.Struct](model: type[Model], env: Environment) -> Model:
    """Return `model` with each field read from the variable of that name in `env`.

    An empty variable is unset, and so is `off` for an optional field. Raise MisconfiguredError for
    an invalid value.
    """
    values = {}
    for name, annotation, is_optional in _list_fields(model):
        if (text := env.get(name, "").strip()) and not (is_optional and text.lower() == "off"):
            values[name] = _convert_text(name, text, annotation)
    return model(**values)


def is_off(env: Environment, name: str) -> bool:
    return env.get(name, "").strip().lower() == "off"


@cache
def _list_fields(model: type[msgspec.Struct]) -> list[tuple[str, Any, bool]]:
    """Return (name, annotation without None, whether None is allowed) for each field of `model`."""
    return [
        (field.name, get_args(field.type)[0], True)
        if get_origin(field.type) is Union
        else (field.name, field.type, False)
        for field in msgspec.structs.fields(model)
    ]


def _convert_text(name: str, text: str, annotation: Any) -> Any:
    if annotation is str:
        return text
    meta = annotation.__metadata__[-1]
    try:
        return msgspec.convert(meta.extra["preprocess"](text), annotation, strict=False)
    except msgspec.ValidationError, ValueError:
        value_suffix = "" if meta.extra["is_secret"] else f", not {text!r}"
        raise MisconfiguredError(f"{name} must be {meta.description}{value_suffix}.") from None


def _describe_type(
    description: str, preprocess: Callable[[str], object] = str, is_secret: bool = False
) -> Meta:
    return Meta(description=description, extra={"preprocess": preprocess, "is_secret": is_secret})


def _split_list(text: str) -> list[str]:
    return [item.strip() for item in re.split("[,;]", text) if item.strip()]


def _split_pairs(text: str) -> dict[str, str]:
    pairs = [item.split("=", 1) for item in _split_list(text)]
    value_by_key = {key.strip().lower(): value.strip() for key, value in pairs}
    if len(value_by_key) < len(pairs):
        raise ValueError("duplicate key")
    return value_by_key


def _require_secure_url(text: str) -> str:
    url = urlsplit(text)
    is_secure = url.scheme == "https" or (url.scheme == "http" and url.hostname in LOOPBACK_HOSTS)
    if not (is_secure and url.hostname and url.port != 0 and " " not in url.netloc):
        raise ValueError("insecure or incomplete URL")
    return text


_ModelIdText = Annotated[str, Meta(pattern=r"^[a-zA-Z0-9][a-zA-Z0-9._~-]{1,63}\Z")]

PositiveInteger = Annotated[
    int,
    Meta(gt=0, lt=10**9),
    _describe_type("a whole number above 0", lambda text: int(text) if text.isdecimal() else None),
]
Fraction = Annotated[
    float, Meta(ge=0, le=1), _describe_type("a number from 0 to 1, such as 0.8", float)
]
# Three decimals are rejected: in many locales "10.000" means ten thousand.
Amount = Annotated[
    str,
    Meta(pattern=r"^[0-9]+(\.[0-9]{1,2})?\Z"),
    _describe_type("an amount with no grouping, such as 10000 or 2500.50"),
]
Boolean = Annotated[
    bool, _describe_type("true or false", lambda text: _BOOLEAN_SYNONYMS.get(text.lower(), text))
]
Grade = Annotated[
    Literal["A", "B", "C", "D", "E"], _describe_type("one of A, B, C, D, E", str.upper)
]
TextList = Annotated[tuple[str, ...], _describe_type("a comma-separated list", _split_list)]
Address = Annotated[
    tuple[
        Annotated[str, Meta(pattern=r"^([\w.-]+|\[[0-9a-fA-F:]+\])\Z")],
        Annotated[int, Meta(gt=0, lt=65536)],
    ],
    _describe_type(
        "host:port, such as 127.0.0.1:3310, with a port from 1 to 65535",
        lambda text: text.rsplit(":", 1),
    ),
]
SecureUrl = Annotated[
    str,
    _describe_type(
        "an https:// URL (plain http only on loopback)", _require_secure_url, is_secret=True
    ),
]
ModelId = Annotated[_ModelIdText, _describe_type("a model id")]
ModelIdsByType = Annotated[
    dict[Annotated[str, Meta(min_length=1)], _ModelIdText],
    _describe_type("a list of type=model-id, with each type once", _split_pairs),
]
IntelligenceMode = Annotated[
    Literal["local-first", "always"], _describe_type("one of local-first, always", str.lower)
]
IntelligenceUses = Annotated[
    tuple[Literal["read", "invoices", "none"], ...],
    _describe_type("a list of read, invoices, none", lambda text: _split_list(text.lower())),
]
