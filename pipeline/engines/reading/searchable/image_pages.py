"""PDF pages for image files. JPEG and fax data are copied, and other formats stored losslessly."""

import io
from pathlib import Path
from typing import Any

from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import NameObject

from pipeline.domain.pages import Page
from pipeline.engines.reading import tiff
from pipeline.engines.reading.formats import A4_POINTS, Format
from pipeline.engines.reading.images import (
    DECODING_ERRORS,
    find_white_level,
    flatten_image,
    open_image,
)
from pipeline.engines.reading.searchable.objects import add_stream, convert_to_pdf_object

# Cameras and many editors declare 72 or 96 dpi regardless of the page.
_MIN_DPI, _MAX_DPI, _DEFAULT_DPI = 98, 2400, 200
# The page size limit of PDF viewers.
_MAX_SIDE_POINTS = 14_400
_COLOR_SPACES = {"1": "/DeviceGray", "L": "/DeviceGray", "RGB": "/DeviceRGB", "CMYK": "/DeviceCMYK"}
_PHOTOMETRIC, _FILL_ORDER, _STRIP_OFFSETS, _ORIENTATION, _STRIP_LENGTHS = 262, 266, 273, 274, 279
# For each EXIF orientation, the matrix that displays the image upright in the unit square.
_ORIENTATION_MATRICES = {
    2: "-1 0 0 1 1 0",
    3: "-1 0 0 -1 1 1",
    4: "1 0 0 -1 0 1",
    5: "0 -1 -1 0 1 1",
    6: "0 -1 1 0 0 1",
    7: "0 1 1 0 0 0",
    8: "0 1 -1 0 1 0",
}


def add_image_page(writer: PdfWriter, path: Path, file_format: Format, page: Page) -> None:
    """Append `page` of the image file at `path`. A page that cannot be decoded is left empty."""
    source = io.BytesIO(b"" if file_format is Format.TIFF else path.read_bytes())
    if file_format is Format.TIFF:
        tiff.copy_pages(path, [page.number], source)
    try:
        with open_image(source, file_format) as image:
            data, entries = _encode_image(image, source.getvalue())
            # Read last, because Pillow removes the orientation when it applies it during decoding.
            orientation = image.getexif().get(_ORIENTATION, 1)
            long_side = _compute_long_side_points(image)
    except DECODING_ERRORS:
        writer.add_blank_page(*A4_POINTS)
        return
    # The stored size accounts for the orientation and for the non-square pixels of a fax.
    width, height = (page.height, page.width) if page.rotation % 180 else (page.width, page.height)
    scale = long_side / max(width, height)
    pdf_page = writer.add_blank_page(width * scale, height * scale)
    image_stream = add_stream(writer, data, {"/Type": "/XObject", "/Subtype": "/Image"} | entries)
    pdf_page[NameObject("/Resources")] = convert_to_pdf_object(
        {"/XObject": {"/Scan": image_stream}}
    )
    matrix = _ORIENTATION_MATRICES.get(orientation, "1 0 0 1 0 0")
    content = f"q {width * scale:.4f} 0 0 {height * scale:.4f} 0 0 cm {matrix} cm /Scan Do Q"
    pdf_page[NameObject("/Contents")] = add_stream(writer, content.encode())


def _compute_long_side_points(image: Image.Image) -> float:
    resolutions = [float(dpi) for dpi in image.info.get("dpi", (0, 0))]
    if not all(_MIN_DPI <= round(dpi, 0) <= _MAX_DPI for dpi in resolutions):
        resolutions = [_DEFAULT_DPI] * 2
    sides = (72 * pixels / dpi for pixels, dpi in zip(image.size, resolutions, strict=True))
    return min(max(sides), _MAX_SIDE_POINTS)


def _encode_image(image: Image.Image, content: bytes) -> tuple[bytes, dict[str, Any]]:
    """Return the stream data and dictionary for `image`, whose file is `content`."""
    entries: dict[str, Any] = {}
    if image.format in ("JPEG", "MPO") and image.mode in _COLOR_SPACES:
        data, entries = content, {"/Filter": "/DCTDecode"}
        if image.mode == "CMYK" and "adobe" in image.info:
            entries["/Decode"] = [1, 0] * 4
    elif _is_single_strip_fax(image):
        tags = image.getexif()
        offset, length = tags[_STRIP_OFFSETS], tags[_STRIP_LENGTHS]
        parameters = {"/K": -1, "/Columns": image.width, "/Rows": image.height}
        parameters["/BlackIs1"] = tags.get(_PHOTOMETRIC) == 1
        data = content[offset : offset + length]
        entries = {"/Filter": "/CCITTFaxDecode", "/DecodeParms": parameters}
    else:
        image.load()
        if image.mode != "1":
            mode = "L" if image.mode[0] in "LIF" else "RGB"
            image = flatten_image(image, mode, find_white_level(image))
        data = image.tobytes()
    return data, entries | {
        "/Width": image.width,
        "/Height": image.height,
        "/ColorSpace": _COLOR_SPACES[image.mode],
        "/BitsPerComponent": 1 if image.mode == "1" else 8,
    }


def _is_single_strip_fax(image: Image.Image) -> bool:
    if image.info.get("compression") != "group4":
        return False
    tags = image.getexif()
    return (
        isinstance(tags.get(_STRIP_OFFSETS), int)
        and isinstance(tags.get(_STRIP_LENGTHS), int)
        and tags.get(_FILL_ORDER, 1) == tags.get(_ORIENTATION, 1) == 1
    )
