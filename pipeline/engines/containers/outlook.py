"""Convert an Outlook message (`.msg`, specified in MS-OXMSG) to an Internet message."""

import codecs
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email import policy
from email.message import EmailMessage
from email.utils import format_datetime
from pathlib import Path

import olefile

from pipeline.domain.members import check_member_count, check_nesting_depth
from pipeline.engines.containers.entries import Container
from pipeline.engines.containers.mail import EXTERNAL_BODY_TYPE, check_message_size, read_message
from pipeline.engines.reading.formats import SAVE_AS_PDF_ADVICE, make_unsupported_error
from shared.errors import UnusableInputError

_PROPERTY_STREAM = "__properties_version1.0"
_ATTACHMENT_PREFIX = "__attach_version1.0_"
_BINARY_DATA, _EMBEDDED_MESSAGE = "__substg1.0_37010102", "__substg1.0_3701000D"
# The property stream's header is longer in a message than in an attachment.
_ROOT_HEADER_BYTES, _EMBEDDED_HEADER_BYTES, _ATTACHMENT_HEADER_BYTES = 32, 24, 8
# MAPI property ids. In each tuple, the first one that is present wins.
_SUBJECT, _SENDER_NAME, _SENDER_ADDRESS = (
    (0x0037,),
    (0x0042, 0x0C1A),
    (0x5D02, 0x5D01, 0x0065, 0x0C1F),
)
_FILE_NAME = (0x3707, 0x3704, 0x3001)
_SUBMIT_TIME, _DELIVERY_TIME, _CODE_PAGE, _IS_HIDDEN, _ATTACH_FLAGS = (
    0x39,
    0xE06,
    0x3FFD,
    0x7FFE,
    0x3714,
)
_RENDERED_IN_BODY_FLAG = 0x4
_FILETIME_EPOCH = datetime(1601, 1, 1, tzinfo=UTC)


class _Storage:
    """A message or an attachment: a directory of property streams in the compound file."""

    def __init__(self, file: olefile.OleFileIO, path: list[str], header_bytes: int) -> None:
        self.file, self.path = file, path
        properties = self.read_stream(_PROPERTY_STREAM)
        header, records = properties[:header_bytes], properties[header_bytes:]
        self.attachment_count = int.from_bytes(header[20:24], "little")
        self.numbers: dict[int, int] = {
            # Only a 64-bit time uses all 8 bytes. The others are followed by undefined padding.
            property_id: value & {0x40: 2**64 - 1, 0x0B: 0xFF}.get(value_type, 2**32 - 1)
            for value_type, property_id, value in struct.iter_unpack(
                "<HH4xQ", records[: len(records) // 16 * 16]
            )
        }

    def has_child(self, *names: str) -> bool:
        return bool(self.file.exists([*self.path, *names]))

    def read_stream(self, *names: str) -> bytes:
        if not self.has_child(*names):
            return b""
        stream_path = [*self.path, *names]
        content: bytes = self.file.openstream(stream_path).read()
        if len(content) != self.file.get_size(stream_path):
            raise OSError(f"The stream {stream_path} is shorter than declared.")
        return content

    def read_text(self, property_ids: tuple[int, ...], encoding: str) -> str:
        for property_id in property_ids:
            for value_type, codec in (("001F", "utf-16-le"), ("001E", encoding)):
                content = self.read_stream(f"__substg1.0_{property_id:04X}{value_type}")
                if text := " ".join(content.decode(codec, "replace").replace("\0", " ").split()):
                    return text
        return ""


def open_outlook_message(path: Path) -> Container:
    try:
        # Harmless deviations from MS-CFB are tolerated. Sizes and counts are checked instead.
        with olefile.OleFileIO(str(path)) as file:
            if not file.exists(_PROPERTY_STREAM):
                description = "an older or password-protected Word or Excel file"
                raise make_unsupported_error(description, SAVE_AS_PDF_ADVICE)
            check_message_size(path)
            return read_message(_convert_message(file, [], depth=1))
    except OSError:
        message = "The Outlook message or Office file is truncated or corrupt. Save it again."
        raise UnusableInputError("truncated", message) from None


def _convert_message(file: olefile.OleFileIO, path: list[str], depth: int) -> EmailMessage:
    check_nesting_depth(depth)
    storage = _Storage(file, path, _EMBEDDED_HEADER_BYTES if path else _ROOT_HEADER_BYTES)
    encoding = "cp1252"
    with suppress(LookupError):
        encoding = codecs.lookup(f"cp{storage.numbers[_CODE_PAGE]}").name
    message = EmailMessage(policy.default.clone(utf8=True, refold_source="none"))
    sender_name = storage.read_text(_SENDER_NAME, encoding)
    # Exchange stores an X.500 name where the sender has no Internet address.
    addresses = (storage.read_text((property_id,), encoding) for property_id in _SENDER_ADDRESS)
    address = next((f"<{address}>" for address in addresses if "@" in address), "")
    headers = {
        "From": f"{sender_name} {address}".strip(),
        "Subject": storage.read_text(_SUBJECT, encoding),
    }
    if timestamp := storage.numbers.get(_SUBMIT_TIME) or storage.numbers.get(_DELIVERY_TIME):
        with suppress(OverflowError):
            sent_at = _FILETIME_EPOCH + timedelta(seconds=timestamp // 10**7)
            headers["Date"] = format_datetime(sent_at)
    for name, value in headers.items():
        message.set_raw(name, value.encode().decode("ascii", "surrogateescape"))
    message.set_content("")
    attachment_names = {
        names[len(path)]
        for names in file.listdir(streams=False, storages=True)
        if names[:-1] == path and names[-1].startswith(_ATTACHMENT_PREFIX)
    }
    check_member_count(len(attachment_names))
    if len(attachment_names) < storage.attachment_count:
        raise OSError(f"Not all of the {storage.attachment_count} attachments are present.")
    for name in sorted(attachment_names):
        attachment = _Storage(file, [*path, name], _ATTACHMENT_HEADER_BYTES)
        _add_attachment(message, attachment, encoding, depth)
    # The generator would choose a random boundary, and a retry must produce identical bytes.
    if attachment_names:
        message.set_boundary(f"=_boundary_{depth}_")
    return message


def _add_attachment(message: EmailMessage, attachment: _Storage, encoding: str, depth: int) -> None:
    file_name = attachment.read_text(_FILE_NAME, encoding) or "attachment"
    if attachment.has_child(_EMBEDDED_MESSAGE, _PROPERTY_STREAM):
        embedded_path = [*attachment.path, _EMBEDDED_MESSAGE]
        embedded_message = _convert_message(attachment.file, embedded_path, depth + 1)
        message.add_attachment(embedded_message, filename=file_name.removesuffix(".msg"))
        return
    is_inline = attachment.numbers.get(_IS_HIDDEN) or (
        attachment.numbers.get(_ATTACH_FLAGS, 0) & _RENDERED_IN_BODY_FLAG
    )
    if attachment.has_child(_BINARY_DATA):
        content_type, content = "application/octet-stream", attachment.read_stream(_BINARY_DATA)
    elif attachment.has_child(_EMBEDDED_MESSAGE, "CONTENTS"):
        # An OLE object in a rich text body, such as a PDF or a picture.
        content_type = "application/octet-stream"
        content = attachment.read_stream(_EMBEDDED_MESSAGE, "CONTENTS")
    else:
        content_type, content = EXTERNAL_BODY_TYPE, b""
    disposition = "inline" if is_inline else "attachment"
    message.add_attachment(
        content, *content_type.split("/"), filename=file_name, disposition=disposition
    )
