"""Recognize members that are not documents. Any other member is processed, or waits."""

import re

from pipeline.domain.identifiers import is_ignored_file
from pipeline.engines.containers.entries import Entry

_REASON_BY_NAME_PATTERN = {
    r".*\.p7s|(OpenPGP_)?signature(\.asc)?": "A digital signature",
    r".*\.(vcf|ics)": "A contact card or calendar entry",
    r"daticert\.xml|\w+_(MT_\w{1,3}|metaDato)\.xml": "Delivery metadata of an Italian e-invoice",
}
# Exchange turns the text between attachments into further attachments.
_BODY_FRAGMENT_NAME = re.compile(r"(?i)ATT\d{5}\.(txt|html?)")
_MAX_BODY_FRAGMENT_BYTES = 10_000
# Forwarding turns a body's images into ordinary attachments, which keep such names.
_BODY_IMAGE_NAME = re.compile(r"(?i)(image\d{3}|Outlook-.*|.*logo.*)\.(png|jpe?g|gif)")
_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP")
# An image at most this high cannot be a legible document.
_MAX_BANNER_HEIGHT = 200
_MAX_LOGO_PIXELS = 1_100_000
# A short receipt has more glyphs than this.
_MAX_LOGO_GLYPH_COUNT = 40


def find_ignore_reason(name: str, entry: Entry, is_in_message: bool) -> str | None:
    """Return why `entry`, with the normalized `name`, needs no processing, or None."""
    if entry.ignore_reason:
        return entry.ignore_reason
    # A complete file may well be named like a partial download.
    if is_ignored_file(re.sub(r"(?i)\.(part|partial|filepart|crdownload)$", ".file", name)):
        return "Metadata of a file manager or archiver"
    file_name = name.rpartition("/")[2]
    for pattern, reason in _REASON_BY_NAME_PATTERN.items():
        if re.fullmatch(pattern, file_name, re.IGNORECASE):
            return reason
    if not is_in_message:
        return None
    if _BODY_FRAGMENT_NAME.fullmatch(name) and entry.size < _MAX_BODY_FRAGMENT_BYTES:
        return "Part of the message's text"
    if (entry.is_inline or _BODY_IMAGE_NAME.fullmatch(name)) and _is_logo(entry):
        return "A logo in the message's text"
    return None


def _is_logo(entry: Entry) -> bool:
    """Return whether `entry` is an image that is too small, or too sparse, to be a document."""
    from PIL import Image

    try:
        with entry.open_stream() as stream, Image.open(stream, formats=_IMAGE_FORMATS) as image:
            if image.height <= _MAX_BANNER_HEIGHT:
                return True
            # A pasted photo of a receipt is upright, and may be too blurred for a glyph count.
            if image.width * image.height > _MAX_LOGO_PIXELS or image.height > 1.2 * image.width:
                return False
            from pipeline.engines.reading.images import convert_to_pixels
            from pipeline.engines.reading.ocr.binarization import compute_ink_map, count_components

            ink = compute_ink_map(convert_to_pixels(image))
            return count_components(ink) <= _MAX_LOGO_GLYPH_COUNT
    except OSError, ValueError, SyntaxError, Image.DecompressionBombError:
        return False
