"""Read the content of a CMS file (`.p7m`). Signatures are not verified."""

import base64
import re
from pathlib import Path

from asn1crypto import cms

from pipeline.engines.reading.formats import (
    Format,
    check_file_size,
    make_truncated_error,
    make_unsupported_error,
)
from shared.errors import UnusableInputError

# The file and its content are held in memory.
MAX_SIGNED_BYTES = 150_000_000
# A file that is signed again is wrapped in another envelope.
_MAX_ENVELOPE_COUNT = 5
_ENVELOPE_START = re.compile(rb"\x30.{1,5}\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07", re.DOTALL)


def read_signed_content(path: Path) -> bytes:
    advice = "Extract its content and upload that."
    check_file_size(path.stat().st_size, MAX_SIGNED_BYTES, "signed file", advice)
    content = path.read_bytes()
    try:
        if not _ENVELOPE_START.match(content):
            content = base64.b64decode(re.sub(rb"-----[A-Z7 ]+-----", b"", content))
        for _ in range(_MAX_ENVELOPE_COUNT):
            content = _open_envelope(content)
            if not _ENVELOPE_START.match(content):
                break
    except ValueError, TypeError, KeyError, AttributeError, RecursionError:
        raise make_truncated_error(Format.P7M) from None
    return content


def _open_envelope(envelope: bytes) -> bytes:
    content_info = cms.ContentInfo.load(envelope)
    if content_info["content_type"].native != "signed_data":
        message = "The file is encrypted for a certificate. Decrypt it and upload the content."
        raise UnusableInputError("locked", message)
    content = content_info["content"]["encap_content_info"]["content"].native
    if not isinstance(content, bytes):
        raise make_unsupported_error(
            "a signature without the signed content", "Upload the file that it signs."
        )
    return content
