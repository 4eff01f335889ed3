"""File format detection by signature, and the errors for unusable files."""

import re
from enum import Enum
from pathlib import Path

from shared.errors import UnusableInputError


class Format(Enum):
    PDF = ("application/pdf", ".pdf")
    TIFF = ("image/tiff", ".tif")
    JPEG = ("image/jpeg", ".jpg")
    PNG = ("image/png", ".png")
    WEBP = ("image/webp", ".webp")
    HEIC = ("image/heic", ".heic")
    XML = ("application/xml", ".xml")
    P7M = ("application/pkcs7-mime", ".p7m")
    ZIP = ("application/zip", ".zip")
    EML = ("message/rfc822", ".eml")
    MSG = ("application/vnd.ms-outlook", ".msg")


# Default size for a page that has no dimensions.
A4_POINTS = (595, 842)
_HEADER_BYTES = 4096
_SIGNATURES = {
    Format.TIFF: rb"II[*+]\x00|MM\x00[*+]",
    Format.JPEG: rb"\xff\xd8\xff",
    Format.PNG: rb"\x89PNG\r\n\x1a\n",
    Format.WEBP: rb"RIFF....WEBP",
    Format.HEIC: rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1(?!.{0,24}avif))",
    # Office files share these two signatures, and are refused when their members are listed.
    Format.ZIP: rb"(PK00|PK\x07\x08)?PK(\x03\x04|\x05\x06)",
    Format.MSG: rb"\xd0\xcf\x11\xe0",
    # A CMS structure, which starts with a PKCS #7 object identifier: binary, PEM or bare base64.
    Format.P7M: rb"\x30.{1,5}\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07"
    rb"|\s*-----BEGIN (PKCS7|CMS)-----|\s*MI.{2,7}(KoZIhvcNAQc|qGSIb3DQEH|SqGSIb3DQEH|hkiG9w0BB)",
    # A block of header fields that includes one of those which mail programs write.
    Format.EML: rb"(?i)(\xef\xbb\xbf)?\s*(from [^\n]*\n)?([\w-]+:[^\n]*\n([ \t][^\n]*\n)*+)*?"
    rb"(from|to|received|return-path|delivered-to|mime-version|subject|message-id|content-type"
    rb"|x-[\w-]+|dkim-signature|arc-seal|authentication-results):",
}
SAVE_AS_PDF_ADVICE = "Save it as a PDF and upload that."
_UNPACK_ADVICE = "Unpack it and upload the files inside."
# A PDF header may follow leading garbage, so these formats, which can contain a PDF, are tested
# first.
_UNSUPPORTED_SIGNATURES = (
    (
        rb"\x1f\x8b|7z\xbc\xaf|Rar!|BZh|\xfd7zXZ|.{257}ustar",
        "an archive other than zip",
        _UNPACK_ADVICE,
    ),
    (
        rb"\x78\x9f\x3e\x22",
        "an Outlook winmail.dat attachment",
        "Ask the sender to send the message as HTML or plain text instead of rich text.",
    ),
    (rb"{\\rtf", "a rich text document", SAVE_AS_PDF_ADVICE),
    (rb"%!PS", "a PostScript file", SAVE_AS_PDF_ADVICE),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|html)",
        "a web page",
        SAVE_AS_PDF_ADVICE,
    ),
    (rb"GIF8[79]a", "a GIF image", "Save it as PNG and upload that."),
    (rb"BM....\x00\x00\x00\x00", "a BMP image", "Save it as PNG and upload that."),
    (rb"....ftyp.{0,28}avif", "an AVIF image", "Save it as JPEG and upload that."),
    (rb"....jP  ", "a JPEG 2000 image", "Save it as TIFF and upload that."),
    (rb"MZ|\x7fELF", "a program", "Upload documents only."),
)
_PDF_AFTER_HEADERS = rb"(?i)(content-[\w-]+:[^\n]*\n)+\s*%PDF-"
XML_SIGNATURE = rb"(\xef\xbb\xbf)?\s*<|\xff\xfe(\s\x00)*<\x00|\xfe\xff(\x00\s)*\x00<|<\x00\?\x00"
_SUPPORTED_FORMATS_ADVICE = (
    "Upload a PDF, TIFF, JPEG, PNG, WebP or HEIC file, an e-invoice as XML, "
    "or a message or zip archive that contains them."
)


def detect_format(path: Path) -> Format:
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    if len(header) < _HEADER_BYTES and not header.strip():
        raise UnusableInputError("empty", "The file is empty. Scan or export it again.")
    for file_format, signature in _SIGNATURES.items():
        if re.match(signature, header, re.DOTALL):
            # A PDF that was saved with its HTTP or MIME headers is still a PDF.
            is_pdf = file_format is Format.EML and re.match(_PDF_AFTER_HEADERS, header, re.DOTALL)
            return Format.PDF if is_pdf else file_format
    if not header.startswith(b"%PDF-"):
        for signature, description, advice in _UNSUPPORTED_SIGNATURES:
            if re.match(signature, header, re.DOTALL):
                raise make_unsupported_error(description, advice)
    if b"%PDF-" in header[:1024]:
        return Format.PDF
    if re.match(XML_SIGNATURE, header):
        return Format.XML
    is_text = not re.search(rb"[\x00-\x08\x0e-\x1a]", header)
    raise make_unsupported_error("plain text" if is_text else "data of an unknown kind")


def make_unsupported_error(
    description: str, advice: str = _SUPPORTED_FORMATS_ADVICE
) -> UnusableInputError:
    message = f"The file looks like {description}, which is not supported. {advice}"
    return UnusableInputError("unsupported", message)


def make_truncated_error(file_format: Format) -> UnusableInputError:
    message = (
        f"The {file_format.name} file is truncated or corrupt, so part of it may be missing. "
        "Upload a complete copy, or scan it again."
    )
    return UnusableInputError("truncated", message)


def check_file_size(size_bytes: int, max_bytes: int, description: str, advice: str) -> None:
    if size_bytes > max_bytes:
        message = f"The {description} is larger than {max_bytes // 1_000_000} MB. {advice}"
        raise UnusableInputError("too-large", message)


def check_page_count(page_count: int, max_pages: int) -> None:
    if not page_count:
        raise UnusableInputError("empty", "The file has no pages. Scan or export it again.")
    if page_count > max_pages:
        message = f"The file has more than {max_pages:,} pages. Split it and upload the pieces."
        raise UnusableInputError("too-large", message)


def check_pixel_count(width: int, height: int, max_megapixels: int) -> None:
    if width * height > max_megapixels * 1_000_000:
        message = (
            f"A page has {width:,} by {height:,} pixels, and the limit is {max_megapixels:,} "
            "megapixels. Scan or save it at a lower resolution."
        )
        raise UnusableInputError("too-large", message)


class DamagedPageError(Exception):
    """One page cannot be decoded. The message is shown to the reviewer."""
