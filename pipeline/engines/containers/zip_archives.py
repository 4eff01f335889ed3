"""List the entries of a zip archive."""

import re
import stat
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import fmean

from pipeline.domain.findings import Finding
from pipeline.domain.members import check_member_count
from pipeline.engines.containers.entries import Container, Entry
from pipeline.engines.reading.formats import SAVE_AS_PDF_ADVICE, make_unsupported_error
from shared.errors import UnusableInputError

_ENCRYPTED_FLAG, _UTF8_FLAG = 0x1, 0x800
_DIRECTORY_RECORD = b"PK\x01\x02"
_TAIL_BYTES = 16_000_000
# Directories have records too, but are not members.
_MAX_RECORDS_PER_MEMBER = 4
_COMPRESSION_METHODS = (
    zipfile.ZIP_STORED,
    zipfile.ZIP_DEFLATED,
    zipfile.ZIP_BZIP2,
    zipfile.ZIP_LZMA,
    zipfile.ZIP_ZSTANDARD,
)
# Each is identified by paths that its format requires.
_OFFICE_FORMATS = (
    (r"word/document\d*\.xml", "a Word document"),
    (r"xl/workbook\.(xml|bin)", "an Excel workbook"),
    (r"ppt/presentation\.xml", "a PowerPoint presentation"),
    (r"\[Content_Types\]\.xml|Index/Document\.iwa", "an office document"),
)
_OPEN_DOCUMENT_PATHS = {"mimetype", "content.xml"}
# Windows writes names in the system's OEM code page, and does not record which one that is.
_LATIN_CODE_PAGES = ("cp850", "cp852", "cp1252")
_COMMON_LETTERS_BY_CODE_PAGE = {
    "cp866": "оеаинтсрвлкмдпу",
    "cp720": "اليمونرتبةعدسف",
    "cp737": "αοιετσνηυρπκμλ",
}
_MIN_COMMON_LETTER_RATIO = 0.65
_MULTIBYTE_CODE_PAGES = ["cp932", "gbk", "cp949", "cp950"]
_NON_LATIN_RUN = re.compile(
    rb"[\x80-\xff]{5}|(?<![A-Za-z\x80-\xff])[\x80-\xff]{3,}(?![A-Za-z\x80-\xff])"
)


@contextmanager
def open_zip_archive(path: Path) -> Iterator[Container]:
    _check_record_count(path)
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile, NotImplementedError, ValueError:
        message = (
            "The zip archive is truncated, corrupt or one volume of several. "
            "Upload a complete copy."
        )
        raise UnusableInputError("truncated", message) from None
    with archive:
        _refuse_office_document(archive.namelist())
        records = [info for info in archive.infolist() if not info.filename.endswith(("/", "\\"))]
        check_member_count(len(records))
        named_records = zip(records, _decode_names(records), strict=True)
        yield Container([_create_entry(archive, info, name) for info, name in named_records])


def _check_record_count(path: Path) -> None:
    """Refuse an excessive central directory before `zipfile` loads all of it into memory."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        check_member_count(file.read().count(_DIRECTORY_RECORD) // _MAX_RECORDS_PER_MEMBER)


def _refuse_office_document(names: Sequence[str]) -> None:
    for pattern, description in _OFFICE_FORMATS:
        if any(map(re.compile(pattern).fullmatch, names)):
            raise make_unsupported_error(description, SAVE_AS_PDF_ADVICE)
    if _OPEN_DOCUMENT_PATHS.issubset(names):
        raise make_unsupported_error("an office document", SAVE_AS_PDF_ADVICE)


def _create_entry(archive: zipfile.ZipFile, info: zipfile.ZipInfo, name: str) -> Entry:
    finding = None
    if stat.S_ISLNK(info.external_attr >> 16):
        return Entry(name, ignore_reason="A symbolic link")
    if info.flag_bits & _ENCRYPTED_FLAG:
        message = "The zip archive needs a password. Unpack it and upload the files inside."
        finding = Finding("locked", "file", message)
    elif info.compress_type not in _COMPRESSION_METHODS:
        message = (
            f"The zip archive uses compression method {info.compress_type}, which is not "
            "supported. Unpack it and upload the files inside."
        )
        finding = Finding("unsupported", "file", message)
    return Entry(name, info.file_size, partial(archive.open, info), finding=finding)


def _decode_names(records: Sequence[zipfile.ZipInfo]) -> list[str]:
    """Return the name of each of `records`. `zipfile` decodes unmarked names as cp437."""
    names = [info.filename for info in records]
    raw_names = {
        index: info.orig_filename.encode("cp437")
        for index, info in enumerate(records)
        # The two names differ if an extra field has supplied a Unicode name.
        if not (info.flag_bits & _UTF8_FLAG or info.filename.isascii())
        and info.filename == info.orig_filename
    }
    encoding = _detect_name_encoding(b"\n".join(raw_names.values()))
    for index, raw_name in raw_names.items():
        names[index] = raw_name.decode(encoding, "replace")
    return names


def _detect_name_encoding(raw_names: bytes) -> str:
    # macOS and Info-ZIP write UTF-8 without setting the flag.
    with suppress(UnicodeDecodeError):
        raw_names.decode()
        return "utf-8"
    if _NON_LATIN_RUN.search(raw_names):
        ratio, code_page = max(
            (_compute_letter_ratio(raw_names.decode(code_page, "replace"), letters), code_page)
            for code_page, letters in _COMMON_LETTERS_BY_CODE_PAGE.items()
        )
        if ratio >= _MIN_COMMON_LETTER_RATIO:
            return code_page
        from charset_normalizer import from_bytes

        if match := from_bytes(raw_names, cp_isolation=_MULTIBYTE_CODE_PAGES).best():
            return match.encoding
    return min(
        _LATIN_CODE_PAGES,
        key=lambda code_page: _count_unlikely_characters(raw_names.decode(code_page, "replace")),
    )


def _compute_letter_ratio(text: str, letters: str) -> float:
    """Return the fraction of the non-ASCII characters in `text` that are among `letters`."""
    return fmean(character in letters for character in text if not character.isascii())


def _count_unlikely_characters(text: str) -> int:
    """Count the non-ASCII symbols in `text`, and non-ASCII capitals after a lowercase letter."""
    return sum(
        not (character.isalpha() or character in "°§")
        or (character.isupper() and previous.islower())
        for previous, character in zip(f" {text}", text, strict=False)
        if not character.isascii()
    )
