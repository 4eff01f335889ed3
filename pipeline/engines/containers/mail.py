"""List the attachments and headers of an Internet message (`.eml`)."""

import base64
import io
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from email import errors, policy
from email.generator import BytesGenerator
from email.message import EmailMessage
from email.parser import BytesFeedParser
from email.utils import parsedate_to_datetime
from itertools import count
from pathlib import Path
from typing import Any

from pipeline.domain.fields import Json
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import repair_name_encoding
from pipeline.domain.members import check_member_count
from pipeline.engines.containers.entries import (
    Container,
    Entry,
    create_damage_finding,
    create_memory_entry,
)
from pipeline.engines.reading.formats import check_file_size, make_unsupported_error
from shared.errors import UnusableInputError

# The largest message that Exchange Online accepts. Parsing takes several times that in memory.
MAX_MESSAGE_BYTES = 150_000_000
EXTERNAL_BODY_TYPE = "message/external-body"
_CHUNK_BYTES = 1_000_000
_MAX_HEADER_LENGTH = 1000
_MAX_SUBJECT_NAME_LENGTH = 80
_BODY_TYPES = ("text/plain", "text/html", "text/enriched", "text/rtf", "text/x-amp-html")
_MAILBOX_SEPARATOR = re.compile(rb"\n\r?\nFrom \S+ [^\n]{10,40}\d{4}[^\n]{0,10}\n[\w-]+:")
_TRUNCATION_DEFECTS = (
    errors.StartBoundaryNotFoundDefect,
    errors.CloseBoundaryNotFoundDefect,
    errors.NoBoundaryInMultipartDefect,
)


class _VerbatimGenerator(BytesGenerator):
    """Keeps the line breaks of payloads, which may be binary."""

    def _write_lines(self, lines: str) -> None:
        self.write(lines)


def check_message_size(path: Path) -> None:
    advice = "Save its attachments and upload those."
    check_file_size(path.stat().st_size, MAX_MESSAGE_BYTES, "message", advice)


def open_mail(path: Path) -> Container:
    check_message_size(path)
    part_counter = count()

    def create_part(**options: Any) -> EmailMessage:
        check_member_count(next(part_counter))
        return EmailMessage(**options)

    with path.open("rb") as file:
        header = file.read(1024)
        start = len(header) - len(header.removeprefix(b"\xef\xbb\xbf").lstrip())
        # The parser would discard all messages after the first.
        if header.startswith(b"From ", start) and _MAILBOX_SEPARATOR.search(header + file.read()):
            raise make_unsupported_error("a mailbox of several messages", "Save each as .eml.")
        file.seek(start)
        # BytesParser.parse would translate the line breaks inside binary attachments.
        parser = BytesFeedParser(create_part, policy=policy.default.clone(refold_source="none"))
        while chunk := file.read(_CHUNK_BYTES):
            parser.feed(chunk)
    return read_message(parser.close())


def read_message(message: EmailMessage) -> Container:
    return Container(list(_iter_entries(message)), _read_headers(message))


def _read_headers(message: EmailMessage) -> Json | None:
    """Return the sender, subject and date, or None for a MIME entity that has none of them."""
    date = None
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(_get_header(message, "date") or "").isoformat()
    headers = {
        "sender": _get_header(message, "from"),
        "subject": _get_header(message, "subject"),
        "date": date,
    }
    return headers if any(headers.values()) else None


def _get_header(message: EmailMessage, name: str) -> str | None:
    """Return the header `name` as unstructured text, which any malformed value can be parsed as."""
    raw_values = (value for key, value in message.raw_items() if key.lower() == name)
    if not (raw_value := next(raw_values, None)):
        return None
    unfolded_value = re.sub(r"[\r\n]", "", raw_value[: 4 * _MAX_HEADER_LENGTH])
    # Some programs write raw UTF-8 or Windows-1252 instead of encoded words.
    raw_text = unfolded_value.encode(errors="surrogateescape").decode(errors="surrogateescape")
    text = policy.default.header_factory("subject", repair_name_encoding(raw_text))
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())[:_MAX_HEADER_LENGTH]


def _iter_entries(part: EmailMessage) -> Iterator[Entry]:
    content_type = part.get_content_type()
    if content_type == "multipart/encrypted":
        message = "The message is encrypted. Decrypt it and upload its attachments."
        raise UnusableInputError("locked", message)
    if content_type.startswith("multipart/"):
        if any(isinstance(defect, _TRUNCATION_DEFECTS) for defect in part.defects):
            message = "The message is truncated, so attachments may be missing. Save it again."
            raise UnusableInputError("truncated", message)
        for child in _get_children(part):
            yield from _iter_entries(child)
        return
    # A name is one path segment: "Invoice 3/2026.pdf" has no directory.
    name = re.sub(r"[/\\]", "_", part.get_filename() or "")
    if content_type == EXTERNAL_BODY_TYPE:
        message = "The message has only a link to this file. Download it and upload that."
        yield Entry(name or "link", finding=Finding("unsupported", "file", message))
    elif content_type in ("message/rfc822", "message/global"):
        yield _create_forwarded_entry(part, name)
    elif content_type.startswith("message/"):
        yield Entry(name or content_type.partition("/")[2], ignore_reason="A delivery report")
    elif content_type == "application/applefile":
        yield Entry(f"._{name}")
    elif name or part.is_attachment() or content_type not in _BODY_TYPES:
        name = name or f"attachment{mimetypes.guess_extension(content_type) or ''}"
        content = part.get_payload(decode=True)
        assert isinstance(content, bytes)
        if any(isinstance(defect, errors.InvalidBase64LengthDefect) for defect in part.defects):
            yield Entry(name, finding=create_damage_finding())
        else:
            yield create_memory_entry(name, content, is_inline=not part.is_attachment())


def _get_children(part: EmailMessage) -> list[EmailMessage]:
    children = part.get_payload()
    return [child for child in children if isinstance(child, EmailMessage)]


def _create_forwarded_entry(part: EmailMessage, name: str) -> Entry:
    (forwarded_message,) = _get_children(part)
    subject = _get_header(forwarded_message, "subject") or "message"
    name = name or re.sub(r"[/\\]", "_", subject[:_MAX_SUBJECT_NAME_LENGTH])
    output = io.BytesIO()
    _VerbatimGenerator(output, mangle_from_=False).flatten(forwarded_message)
    content = output.getvalue()
    # RFC 2046 forbids this encoding here, but web mail programs use it.
    if str(part.get("content-transfer-encoding")).strip().lower() == "base64":
        content = base64.b64decode(content + b"==")
    return create_memory_entry(name if name.lower().endswith(".eml") else f"{name}.eml", content)
