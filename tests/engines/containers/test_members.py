import base64
import io
import struct
import zipfile
import zlib

import pytest
from cryptography.hazmat.primitives.serialization.pkcs7 import PKCS7Options
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from pipeline.domain import members
from pipeline.engines.containers.api import list_members, write_members
from shared.errors import UnusableInputError
from tests.engines.containers.builders import (
    HEADERS,
    attach_to_pdf,
    make_compound_file,
    make_eml,
    make_logo,
    make_message,
    make_msg,
    make_zip,
    patch_zip_directory,
    sign_content,
)
from tests.engines.reading.file_builders import inspect_with_defaults, save_file
from tests.harness import make_letter_pdf

CONTENT = b"%PDF-1.7\r\n\xff\x00 content\n"
CONTAINERS = {
    "zip": make_zip({"a.pdf": CONTENT}),
    "eml": make_eml({"a.pdf": CONTENT}),
    "msg": make_msg({"a.pdf": CONTENT}),
    "p7m": sign_content(CONTENT),
}


def unpack(directory, content):
    """Map each member's name to its bytes, its finding code or "ignored"."""
    path = save_file(directory, content)
    assert inspect_with_defaults(path).is_container
    listing = list_members(path, "a.pdf.p7m")
    indexes = [member.index for member in listing.members if member.is_unpackable]
    findings = write_members(path, indexes, directory)
    outcomes = {}
    for member in listing.members:
        if member.ignore_reason:
            outcomes[member.name] = "ignored"
        elif finding := findings.get(member.index, member.finding):
            outcomes[member.name] = finding.code
        else:
            outcomes[member.name] = (directory / str(member.index)).read_bytes()
    return outcomes


def make_zip_with_raw_name(raw_name):
    placeholder = "#" * len(raw_name)
    return make_zip({placeholder: CONTENT}).replace(placeholder.encode(), raw_name)


@pytest.mark.parametrize(
    "content",
    [
        *CONTAINERS.values(),
        make_zip({"a.pdf": CONTENT}, zipfile.ZIP_LZMA),
        CONTAINERS["eml"].replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf\r\n" + CONTAINERS["eml"],
        b"From a@example.org Tue Mar 17 09:30:00 2026\n" + CONTAINERS["eml"],
        b"ARC-Seal: i=1;\n" + b"\tb=0123456789\n" * 500 + CONTAINERS["eml"],
        sign_content(CONTENT, "PEM"),
        sign_content(CONTAINERS["p7m"]),
        base64.encodebytes(CONTAINERS["p7m"]),
    ],
    ids=[*CONTAINERS, "lzma", "crlf", "bom", "envelope", "long header", "pem", "twice", "base64"],
)
def test_member_is_unpacked_unaltered(tmp_path, content):
    assert unpack(tmp_path, content) == {"a.pdf": CONTENT}


@pytest.mark.parametrize("extension", ["eml", "msg"])
def test_reads_message_headers(tmp_path, extension):
    assert list_members(save_file(tmp_path, CONTAINERS[extension]), "").message == HEADERS


def test_reads_raw_and_malformed_headers(tmp_path):
    content = 'From: "Jörg <a@\nDate: soon\nSubject: Größe \x1b[2J\n\nText'.encode("cp1252")
    assert list_members(save_file(tmp_path, content), "").message == {
        "sender": '"Jörg <a@',
        "subject": "Größe [2J",
        "date": None,
    }


@pytest.mark.parametrize(
    "content",
    [make_eml({"Fw": make_message({"a.pdf": CONTENT})}), make_msg({"Fw": {"a.pdf": CONTENT}})],
    ids=["eml", "msg"],
)
def test_forwarded_message_is_a_container_with_stable_bytes(tmp_path, content):
    forwarded_message = unpack(tmp_path, content)["Fw.eml"]
    assert unpack(tmp_path, content) == {"Fw.eml": forwarded_message}
    assert unpack(tmp_path, forwarded_message) == {"a.pdf": CONTENT}
    assert list_members(save_file(tmp_path, forwarded_message), "").message == HEADERS


@pytest.mark.parametrize(
    ("raw_name", "expected_name"),
    [
        ("Ma\u0308rz/Bu\u0308ro.pdf".encode(), "März/Büro.pdf"),
        ("März\\Größe.pdf".encode("cp850"), "März/Größe.pdf"),
        ("Søren n°7.pdf".encode("cp850"), "Søren n°7.pdf"),
        ("Zażółć usługa.pdf".encode("cp852"), "Zażółć usługa.pdf"),
        ("Счёт на оплату за март.pdf".encode("cp866"), "Счёт на оплату за март.pdf"),
        ("فاتورة شهر مارس.pdf".encode("cp720"), "فاتورة شهر مارس.pdf"),
        ("三月の請求書の控え.pdf".encode("cp932"), "三月の請求書の控え.pdf"),
        (b"../../a.pdf", "a.pdf"),
        (b"C:\\scans\\..\\a\x1b.pdf", "scans/a_.pdf"),
    ],
)
def test_decodes_zip_member_name(tmp_path, raw_name, expected_name):
    assert list(unpack(tmp_path, make_zip_with_raw_name(raw_name))) == [expected_name]


def test_binary_attachment_keeps_line_breaks_also_when_forwarded(tmp_path):
    message = (
        b"Content-Type: a/b; name=a.pdf\r\nContent-Transfer-Encoding: binary\r\n\r\n" + CONTENT
    )
    message = b"Subject: a\r\n" + message
    forwarded_message = unpack(tmp_path, b"Content-Type: message/rfc822\n\n" + message)["a.eml"]
    assert unpack(tmp_path, message) == unpack(tmp_path, forwarded_message) == {"a.pdf": CONTENT}


def test_prefers_unicode_path_extra_field(tmp_path):
    info, output, name = zipfile.ZipInfo("__.pdf"), io.BytesIO(), "请求.pdf".encode()
    info.extra = struct.pack("<HHBL", 0x7075, 5 + len(name), 1, zlib.crc32(b"__.pdf")) + name
    with zipfile.ZipFile(output, "w") as archive:
        archive.writestr(info, CONTENT)
    assert list(unpack(tmp_path, output.getvalue())) == ["请求.pdf"]


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.text("./\\a: (2)\0\u202e", max_size=8), max_size=6))
def test_names_are_unique_relative_paths(raw_names):
    names = members.make_names_unique(map(members.normalize_member_name, raw_names))
    assert len(set(names)) == len(raw_names)
    for name in names:
        assert name.isprintable() and "\\" not in name
        assert not {"", ".", ".."} & set(name.split("/"))


def test_ignores_logos_but_not_pasted_documents(tmp_path):
    image, output = Image.new("RGB", (640, 400), "white"), io.BytesIO()
    ImageDraw.Draw(image).text((20, 20), "2 x Archive box 12.50\n" * 8, "black", font_size=18)
    image.save(output, "PNG")
    pasted_images = {"image002.png": output.getvalue(), "photo.png": make_logo((300, 700))}
    logos = {"image001.png": make_logo(), "banner.png": make_logo((600, 90))}
    attachments = {"scan.png": make_logo(), "smime.p7s": b"0", "ATT00001.txt": b" "}

    assert unpack(tmp_path, make_eml(attachments, logos | pasted_images)) == {
        **dict.fromkeys([*logos, "smime.p7s", "ATT00001.txt"], "ignored"),
        **pasted_images,
        "scan.png": make_logo(),
    }
    assert unpack(tmp_path, make_msg({"a.png": make_logo(), "b.pdf": None}, ["a.png"])) == {
        "a.png": "ignored",
        "b.pdf": "unsupported",
    }


def test_ignores_archiver_metadata_only(tmp_path):
    names = ["__MACOSX/._a.pdf", ".DS_Store", "word/a.pdf", "scan 2.part"]
    assert unpack(tmp_path, make_zip(dict.fromkeys([*names, "word/"], CONTENT))) == dict(
        zip(names, ["ignored", "ignored", CONTENT, CONTENT], strict=True)
    )


@pytest.mark.parametrize(
    ("offset", "value", "code"),
    [
        (8, b"\1", "locked"),
        (10, b"\x09", "unsupported"),
        (16, b"????", "truncated"),
        (24, b"\4", "truncated"),
    ],
    ids=["encrypted", "deflate64", "checksum", "understated size"],
)
def test_unusable_zip_member_does_not_affect_others(tmp_path, offset, value, code):
    archive = patch_zip_directory(make_zip({"a": CONTENT, "b": CONTENT}), offset, value)
    assert unpack(tmp_path, archive) == {"a": CONTENT, "b": code}


def test_portfolio_cover_is_ignored_only_if_it_is_a_notice(tmp_path):
    def unpack_portfolio(subject):
        cover = make_letter_pdf(subject)
        return unpack(tmp_path, attach_to_pdf(cover, {"<3>a.pdf": CONTENT}, is_portfolio=True))

    assert unpack_portfolio("Open this PDF portfolio in Acrobat") == {
        "cover.pdf": "ignored",
        "a.pdf": CONTENT,
    }
    for subject in ("The orchard", "Portfolio management fee: EUR 250.00"):
        assert unpack_portfolio(subject)["cover.pdf"].startswith(b"%PDF")


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (make_zip({"[Content_Types].xml": "", "word/document.xml": ""}), "unsupported", "Word"),
        (make_zip({"xl/workbook.xml": ""}), "unsupported", "Excel"),
        (make_zip({"mimetype": "", "content.xml": ""}), "unsupported", "office document"),
        (make_compound_file({"WordDocument": b"text"}), "unsupported", "Word or Excel"),
        (CONTAINERS["zip"][:-30], "truncated", "zip"),
        (CONTAINERS["eml"][:-60], "truncated", "attachments may be missing"),
        (CONTAINERS["msg"][:-600], "truncated", "Outlook"),
        (
            CONTAINERS["msg"].replace("__attach".encode("utf-16-le"), b"?\0" * 8),
            "truncated",
            "corrupt",
        ),
        (CONTAINERS["p7m"][:-60], "truncated", "P7M"),
        (
            sign_content(CONTENT, options=[PKCS7Options.DetachedSignature]),
            "unsupported",
            "signature",
        ),
        (b"From a@b Tue Mar 17 09:30:00 2026\nTo: c@d\n\nText\n\n" * 2, "unsupported", "mailbox"),
        (b"Content-Type: multipart/encrypted\n\n", "locked", "encrypted"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_container_names_cause(tmp_path, content, code, cause):
    with pytest.raises(UnusableInputError, match=cause) as error:
        unpack(tmp_path, content)
    assert error.value.code == code


@pytest.mark.parametrize("make_container", [make_zip, make_eml, make_msg])
def test_refuses_too_many_members(tmp_path, monkeypatch, make_container):
    monkeypatch.setattr(members, "MAX_MEMBER_COUNT", 5)
    with pytest.raises(UnusableInputError, match="more than 5 files"):
        unpack(tmp_path, make_container(dict.fromkeys("abcdef", CONTENT)))


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("containers.mail.MAX_MESSAGE_BYTES", CONTAINERS["eml"]),
        ("containers.mail.MAX_MESSAGE_BYTES", CONTAINERS["msg"]),
        ("reading.signed_files.MAX_SIGNED_BYTES", CONTAINERS["p7m"]),
        (
            "containers.portfolios.MAX_PORTFOLIO_BYTES",
            attach_to_pdf(make_letter_pdf(), {"a": CONTENT}, is_portfolio=True),
        ),
    ],
    ids=["eml", "msg", "p7m", "portfolio"],
)
def test_refuses_oversized_container(tmp_path, monkeypatch, limit, content):
    monkeypatch.setattr(f"pipeline.engines.{limit}", 10)
    with pytest.raises(UnusableInputError, match="is larger than"):
        unpack(tmp_path, content)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.sampled_from(["zip", "eml", "msg"]),
    st.lists(st.tuples(st.integers(8, 5000), st.integers(0, 255)), min_size=1, max_size=3),
)
def test_corrupt_container_is_listed_or_refused(tmp_path_factory, extension, changes):
    content, directory = bytearray(CONTAINERS[extension]), tmp_path_factory.mktemp("corrupt")
    for offset, value in changes:
        content[8 + offset % (len(content) - 8)] = value
    try:
        outcomes = unpack(directory, bytes(content))
    except UnusableInputError as error:
        assert error.code in ("truncated", "unsupported")
    else:
        # Only zip has checksums.
        if extension == "zip":
            assert all(value == CONTENT for value in outcomes.values() if isinstance(value, bytes))
