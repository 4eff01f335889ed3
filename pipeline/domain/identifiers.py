"""Deterministic ids and blob names, which make repeated work idempotent."""

import hashlib
import json
import re

# Lengths in hexadecimal digits. Users may abbreviate an id to a prefix.
ID_LENGTH = 24
SHORT_ID_LENGTH = 8
# Some scanners name every file scan.pdf, and 8 digits would collide within 100,000 files.
_BLOB_NAME_ID_LENGTH = 16

# Characters that Azure, Windows or a terminal rejects or interprets specially.
_UNSAFE_CHARACTER_PATTERN = re.compile(
    r'[\x00-\x1f\x7f-\x9f\\:*?"<>|\u202a-\u202e\u2066-\u2069\ufffe\uffff]'
)
_WINDOWS_DEVICE_PATTERN = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")
_SURROGATE_PATTERN = re.compile("[\udc80-\udcff]+")
_MAX_SEGMENT_BYTES = 120
_MAX_PATH_DEPTH = 6
_EXTENSION_PATTERN = re.compile(r"(?<=[^/])\.[A-Za-z0-9]{1,5}$")
_SHORT_ID_PATTERN = re.compile(rf"p\d{{4}}-\d{{4}}-([0-9a-f]{{{SHORT_ID_LENGTH}}})")

# Metadata of file managers and sync tools, partial downloads and trash directories.
_IGNORED_FILE_PATTERN = re.compile(
    r"(?i)(^|/)("
    r"\.ds_store|thumbs\.db|ehthumbs\.db|desktop\.ini|\.directory|\.localized"
    r"|\.keep|\.gitkeep|\.placeholder|\$\$\$\.\$\$\$|[^/]*_\$folder\$|"
    r"|(\._|~\$|\.~lock\.)[^/]*|[^/]*\.(part|partial|filepart|crdownload)|[^/]*:zone\.identifier"
    r"|(__macosx|\.git|\.spotlight-v100|\.fseventsd|@eadir|system volume information|lost\+found"
    r"|\.trash(es|-\d+)?|\$recycle\.bin|[#@]recycle)/.*"
    r")$"
)


def compute_digest(*components: object) -> str:
    return hashlib.sha256(json.dumps(components).encode()).hexdigest()


def derive_id(*components: object) -> str:
    return compute_digest(*components)[:ID_LENGTH]


def is_ignored_file(name: str) -> bool:
    return bool(_IGNORED_FILE_PATTERN.search(name))


def repair_name_encoding(name: str) -> str:
    """Return `name` with undecodable bytes replaced, so that it can be stored and printed."""
    # These bytes usually come from a zip file created on Windows, so decode them as cp1252.
    decoded_name = _SURROGATE_PATTERN.sub(lambda match: _decode_as_cp1252(match[0]), name)
    return decoded_name.encode("utf-8", "replace").decode().replace("\0", "?")


def _decode_as_cp1252(escaped_text: str) -> str:
    return escaped_text.encode(errors="surrogateescape").decode("cp1252", "replace")


def sanitize_blob_name(name: str) -> str:
    """Return a form of `name` that every blob store accepts and that cannot escape its
    container.
    """
    return "/".join(map(_sanitize_segment, name.split("/")[-_MAX_PATH_DEPTH:]))


def _sanitize_segment(segment: str) -> str:
    truncated_segment = (
        _UNSAFE_CHARACTER_PATTERN.sub("_", segment)
        .encode()[:_MAX_SEGMENT_BYTES]
        .decode(errors="ignore")
    )
    sanitized_segment = truncated_segment.rstrip(". ") or "_"
    return (
        f"_{sanitized_segment}"
        if _WINDOWS_DEVICE_PATTERN.fullmatch(sanitized_segment)
        else sanitized_segment
    )


def _get_sanitized_stem(source: str) -> str:
    return sanitize_blob_name(_EXTENSION_PATTERN.sub("", source))


def build_upload_blob_name(source: str, upload_id: str) -> str:
    """Return the blob name for `source`: "march/scan 7.pdf" becomes "march/scan
    7-9f2c41d07be35a16.pdf".
    """
    extension = _EXTENSION_PATTERN.search(source)
    return (
        ""
        f"{_get_sanitized_stem(source)}-{upload_id[:_BLOB_NAME_ID_LENGTH]}"
        f"{extension[0] if extension else ''}"
    )


def build_part_blob_name(
    source: str, pages: range, document_id: str, routing_number: int, extension: str
) -> str:
    """Return the blob name of a part, such as "march/scan 7/p0003-0004-9f2c41d07be35a16.pdf".

    A `routing_number` above 1 is appended, so every routing has a distinct name.
    """
    routing_suffix = f"-{routing_number}" if routing_number > 1 else ""
    short_id = document_id[:_BLOB_NAME_ID_LENGTH]
    return (
        ""
        f"{_get_sanitized_stem(source)}/p{pages[0]:04}-{pages[-1]:04}-{short_id}{routing_suffix}{extension}"
    )


def parse_short_id(name: str) -> str | None:
    """Return the document id prefix in the part blob name `name`, or None."""
    matches = _SHORT_ID_PATTERN.findall(name)
    return matches[-1] if matches else None


def format_page_range(pages: range) -> str:
    return f"{pages[0]}-{pages[-1]}" if len(pages) > 1 else "".join(map(str, pages))
