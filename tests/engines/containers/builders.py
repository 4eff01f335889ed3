"""Builders of container files."""

import io
import struct
import zipfile
from datetime import UTC, datetime
from email.message import EmailMessage

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs7
from PIL import Image, ImageDraw
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject

HEADERS = {
    "sender": "Jörg Quill <billing@quillfeather.example>",
    "subject": "Überfällige Rechnung",
    "date": "2026-03-17T09:30:00+00:00",
}
_SECTOR_BYTES, _MINI_SECTOR_BYTES, _MINI_STREAM_CUTOFF = 512, 64, 4096
_END_OF_CHAIN, _FAT_SECTOR, _UNUSED = -2, -3, -1


def make_zip(contents_by_name, compression=zipfile.ZIP_DEFLATED):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for name, content in contents_by_name.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return output.getvalue()


def patch_zip_directory(archive, offset, value):
    """Overwrite the bytes at `offset` of the last central directory record with `value`."""
    start = archive.rindex(b"PK\x01\x02") + offset
    return archive[:start] + value + archive[start + len(value) :]


def make_logo(size=(300, 300)):
    image, output = Image.new("RGB", size, "white"), io.BytesIO()
    ImageDraw.Draw(image).text((20, 20), "Quill", "navy", font_size=60)
    image.save(output, "PNG")
    return output.getvalue()


def make_message(attachments, inline_images=None, subject=HEADERS["subject"]):
    """Return an EmailMessage. An attachment is bytes, or another EmailMessage."""
    message = EmailMessage()
    message["From"], message["Subject"] = HEADERS["sender"], subject
    message["Date"] = datetime.fromisoformat(HEADERS["date"])
    message.set_content("<p>Please find our invoice attached.</p>", "html")
    for name, content in (inline_images or {}).items():
        message.add_related(content, "image", "png", filename=name, disposition="inline")
    for name, content in attachments.items():
        content_type = ("application", "octet-stream") if isinstance(content, bytes) else ()
        message.add_attachment(content, *content_type, filename=name)
    return message


def make_eml(*arguments, **options):
    return make_message(*arguments, **options).as_bytes()


def attach_to_pdf(pdf, attachments, is_portfolio=False):
    writer, output = PdfWriter(clone_from=io.BytesIO(pdf)), io.BytesIO()
    for name, content in attachments.items():
        writer.add_attachment(name, content)
    if is_portfolio:
        writer.root_object[NameObject("/Collection")] = DictionaryObject()
    writer.write(output)
    return output.getvalue()


def sign_content(content, encoding="DER", options=()):
    """Return `content` in a CMS envelope, signed with a new self-signed certificate."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=Test")
    validity = (datetime(2026, 1, 1, tzinfo=UTC), datetime(2027, 1, 1, tzinfo=UTC))
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *validity).sign(
        key, hashes.SHA256()
    )
    builder = pkcs7.PKCS7SignatureBuilder(content).add_signer(certificate, key, hashes.SHA256())
    return builder.sign(
        getattr(serialization.Encoding, encoding), [pkcs7.PKCS7Options.Binary, *options]
    )


def make_msg(attachments, hidden_names=()):
    """Return an Outlook message. An attachment is bytes, None for a link, or a dict of an
    embedded message's attachments.
    """
    return make_compound_file(_build_message_storage(attachments, hidden_names, 32))


def _build_message_storage(attachments, hidden_names, header_bytes):
    sent_after = datetime.fromisoformat(HEADERS["date"]) - datetime(1601, 1, 1, tzinfo=UTC)
    submit_time = struct.pack("<HHIQ", 0x40, 0x39, 6, int(sent_after.total_seconds()) * 10**7)
    header = struct.pack("<20xI", len(attachments)).ljust(header_bytes, b"\0")
    storage = {
        "__properties_version1.0": header + submit_time,
        "__substg1.0_0037001F": HEADERS["subject"].encode("utf-16-le"),
        "__substg1.0_0C1A001E": "Jörg Quill".encode("cp1252"),
        "__substg1.0_0C1F001F": "/O=EXCHANGELABS/CN=QUILL".encode("utf-16-le"),
        "__substg1.0_5D01001F": "billing@quillfeather.example".encode("utf-16-le"),
    }
    for index, (name, content) in enumerate(attachments.items()):
        hidden_flag = struct.pack("<HHIQ", 0x0B, 0x7FFE, 6, name in hidden_names)
        attachment = storage[f"__attach_version1.0_#{index:08X}"] = {
            "__properties_version1.0": bytes(8) + hidden_flag,
            "__substg1.0_3707001F": name.encode("utf-16-le"),
        }
        if isinstance(content, dict):
            attachment["__substg1.0_3701000D"] = _build_message_storage(content, (), 24)
        elif content is not None:
            attachment["__substg1.0_37010102"] = content
    return storage


def make_compound_file(root):
    """Return an MS-CFB file of under 7 MB. `root` maps names to bytes or to further dicts."""
    sectors, fat, mini_stream, mini_fat, records = bytearray(), [], bytearray(), [], []

    def allocate_chain(content, data=sectors, table=fat, unit=_SECTOR_BYTES):
        start, unit_count = len(table), -(-len(content) // unit)
        if not unit_count:
            return _END_OF_CHAIN
        table += [*range(start + 1, start + unit_count), _END_OF_CHAIN]
        data += content.ljust(unit_count * unit, b"\0")
        return start

    def add_record(name, node):
        index = len(records)
        record = {"name": name, "type": 2, "next": _UNUSED, "child": _UNUSED, "start": 0, "size": 0}
        records.append(record)
        if isinstance(node, dict):
            record["type"] = 1
            for child_name in sorted(node, key=lambda key: (len(key), key.upper()), reverse=True):
                child_index = add_record(child_name, node[child_name])
                records[child_index]["next"], record["child"] = record["child"], child_index
        else:
            is_small = len(node) < _MINI_STREAM_CUTOFF
            target = (mini_stream, mini_fat, _MINI_SECTOR_BYTES) if is_small else ()
            record.update(start=allocate_chain(node, *target), size=len(node))
        return index

    def pack_table(table, length_unit=128):
        padded_table = table + [_UNUSED] * (-len(table) % length_unit)
        return struct.pack(f"<{len(padded_table)}i", *padded_table)

    add_record("Root Entry", root)
    records[0].update(type=5, start=allocate_chain(bytes(mini_stream)), size=len(mini_stream))
    mini_fat_start = allocate_chain(pack_table(mini_fat))
    directory_start = allocate_chain(
        b"".join(
            struct.pack(
                "<64sHBBiii36xiQ",
                name.encode("utf-16-le"),
                2 * len(name) + 2,
                kind,
                1,
                _UNUSED,
                *rest,
            )
            for name, kind, *rest in map(dict.values, records)
        )
    )
    fat_sectors = list(range(len(fat), len(fat) + len(fat) // 127 + 1))
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x8i",
        *(0x3E, 3, 0xFFFE, 9, 6, len(fat_sectors), directory_start, 0, _MINI_STREAM_CUTOFF),
        *(mini_fat_start, -(-len(mini_fat) // 128), _END_OF_CHAIN, 0),
    )
    fat += [_FAT_SECTOR] * len(fat_sectors)
    return header + pack_table(fat_sectors, 109) + sectors + pack_table(fat)
