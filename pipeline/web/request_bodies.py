"""Decoding of JSON request bodies into typed models, with errors that name the invalid key."""

import json
import re
from typing import Any

import msgspec
from werkzeug import Request
from werkzeug.exceptions import BadRequest

from pipeline.domain.identifiers import repair_name_encoding
from shared.settings import MEGABYTE

_MAX_BODY_BYTES = 5 * MEGABYTE
_MAX_MESSAGE_LENGTH = 300
_JSON_TYPE_NAMES = {
    "str": "a string",
    "int": "an integer",
    "float": "a number",
    "bool": "true or false",
    "object": "an object",
    "array": "a list",
}
# In msgspec's paths, `[...]` stands for a dictionary key that it does not report.
_PATH_STEP = re.compile(r"\.(\w+)|\[(\d+)]|\[\.\.\.]")


# Unknown keys are refused, because ignoring a misspelled `fields` would approve the wrong values.
class RequestBody(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


def decode_body[Body: RequestBody](request: Request, body_type: type[Body]) -> Body:
    """Return the JSON body of `request` as `body_type`, or raise BadRequest."""
    request.max_content_length = _MAX_BODY_BYTES
    try:
        # Unlike msgspec's decoder, json.loads accepts a byte order mark and UTF-16.
        raw_body = _repair_strings(json.loads(request.get_data()))
    except ValueError, RecursionError:
        raise BadRequest("The body is not valid JSON.") from None
    if message := _find_error(raw_body, body_type):
        raise BadRequest(_describe_error(message, raw_body, body_type)[:_MAX_MESSAGE_LENGTH])
    return msgspec.convert(raw_body, body_type)


def _repair_strings(value: Any) -> Any:
    """Return `value` without lone surrogates, which JSON can escape but SQL cannot store."""
    match value:
        case str():
            return repair_name_encoding(value)
        case list():
            return [_repair_strings(item) for item in value]
        case dict():
            return {_repair_strings(key): _repair_strings(item) for key, item in value.items()}
    return value


def _find_error(raw_body: Any, body_type: type[RequestBody]) -> str | None:
    try:
        msgspec.convert(raw_body, body_type)
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _describe_error(message: str, raw_body: Any, body_type: type[RequestBody]) -> str:
    """Rewrite msgspec's `message` in JSON terms. Discard valid entries of `raw_body`."""
    problem, separator, path = message.rpartition(" - at `$")
    if not separator or not path.endswith("`"):
        problem, path = message, ""
    subject, node = "", raw_body
    for name, index in _PATH_STEP.findall(path):
        if not _is_container(node, list if index else dict):
            break
        # Bisect the dictionary until only the entry that causes `message` is left.
        while not (name or index) and len(node) > 1:
            first_half = dict(list(node.items())[: len(node) // 2])
            second_half = {key: node.pop(key) for key in list(node) if key not in first_half}
            if _find_error(raw_body, body_type) != message:
                node.clear()
                node.update(second_half)
        key = int(index) if index else name or next(iter(node), "")
        subject += f"[{key}]" if index else f".{key}"
        node = node[key] if index else node.get(key)
    subject = subject.removeprefix(".") or "The body"
    if match := re.fullmatch(r"Expected `([\w |]+)`, got `(\w+)`", problem):
        names = [_JSON_TYPE_NAMES.get(name, name) for name in match[1].split(" | ")]
        return f"{subject} must be {' or '.join(names)}."
    problem = problem.replace("Object missing required field", "lacks the key", 1)
    problem = problem.replace("Object contains unknown field", "has the unknown key", 1)
    return f"{subject} {problem.replace('Expected', 'must be', 1)}."


def _is_container(node: Any, container_type: type) -> bool:
    """Return False for a path that is only part of an unknown key's text."""
    return isinstance(node, container_type) and bool(node)
