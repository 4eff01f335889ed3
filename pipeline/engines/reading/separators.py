"""Detect separator barcodes and generate a printable separator sheet."""

import io
from typing import Any

import zxingcpp

from pipeline.engines.reading.formats import A4_POINTS

_MAILROOM_CODE = "MAILROOM-SPLIT"
_SEPARATOR_CODES = {_MAILROOM_CODE, "PATCHT", "PATCH-T", "PATCH T"}
_BARCODE_FORMATS = zxingcpp.barcode_formats_from_str("Code39,Code128,QRCode")
# A page with more words is a document that contains the barcode, and must not be discarded.
MAX_WORD_COUNT = 60
# Enough to resolve the bars of any sheet designed for a scanner.
RENDER_PIXEL_COUNT = 2_200_000

_BAR_WIDTH_POINTS, _BAR_HEIGHT = 2.2, 150
_CAPTION = (
    (26, 700, "Separator sheet"),
    (12, 670, "Put this between two documents. A photocopy works as well."),
)


def has_separator_code(grayscale: memoryview) -> bool:
    barcodes = zxingcpp.read_barcodes(grayscale, formats=_BARCODE_FORMATS, try_invert=False)
    return any(barcode.text.strip().upper() in _SEPARATOR_CODES for barcode in barcodes)


def draw_separator_sheet() -> bytes:
    from pypdf import PdfWriter
    from pypdf.generic import ContentStream, DictionaryObject, NameObject

    barcode = zxingcpp.create_barcode(_MAILROOM_CODE, zxingcpp.BarcodeFormat.Code128)
    image: Any = zxingcpp.write_barcode_to_image(barcode, add_quiet_zones=False)
    modules = bytes(image)[: image.shape[1]]
    left = (A4_POINTS[0] - len(modules) * _BAR_WIDTH_POINTS) / 2
    commands = [
        f"{left + index * _BAR_WIDTH_POINTS:.2f} {bottom} {_BAR_WIDTH_POINTS} {_BAR_HEIGHT} re"
        for bottom in (440, 160)
        for index, brightness in enumerate(modules)
        if not brightness
    ]
    commands.append("f")
    commands += [f"BT /F {size} Tf {left:.2f} {y} Td ({text}) Tj ET" for size, y, text in _CAPTION]

    writer = PdfWriter()
    page = writer.add_blank_page(*A4_POINTS)
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    entry = DictionaryObject({NameObject(key): NameObject(value) for key, value in font.items()})
    fonts = DictionaryObject({NameObject("/F"): entry})
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    content = ContentStream(None, writer)
    content.set_data("\n".join(commands).encode())
    page.replace_contents(content)
    output = io.BytesIO()
    writer.write(output)
    return output.getvalue()
