"""An invisible text layer in Type 3 fonts with empty glyphs, which cover any script."""

import re
from collections.abc import Iterator, Sequence
from itertools import batched, count, groupby
from typing import Any

import pypdfium2 as pdfium
from pypdf import PageObject, PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject

from pipeline.domain.pages import Page, Word
from pipeline.engines.reading.pdf.geometry import Edges
from pipeline.engines.reading.reading_order import RIGHT_TO_LEFT
from pipeline.engines.reading.searchable.objects import add_stream, convert_to_pdf_object

# Glyph metrics as fractions of the font size.
_GLYPH_WIDTH, _DESCENT = 0.5, 0.2
# Code 32 is always the space, and the other characters follow it.
_SPACE_CODE, _CHARACTERS_PER_FONT = 32, 99
_FONT_PREFIX = "MailroomText"
_LEFT_TO_RIGHT_RUN = re.compile(r"([A-Za-z\u00c0-\u052f\d]+(?:[.,:/-][A-Za-z\u00c0-\u052f\d]+)*)")


def build_page_matrix(
    bounds: Edges, page_rotation: int, page: Page
) -> tuple[pdfium.PdfMatrix, float, float]:
    """Return the matrix from upright, deskewed points to PDF space, and the upright size.

    `bounds` and `page_rotation` are the PDF page's visible box and its /Rotate entry.
    """
    left, bottom, right, top = bounds
    rotation = (page_rotation + page.rotation) % 360
    width, height = (top - bottom, right - left) if rotation % 180 else (right - left, top - bottom)
    matrix = (
        pdfium.PdfMatrix()
        .translate(-width / 2, -height / 2)
        .rotate(rotation + page.skew, ccw=True)
        .translate((left + right) / 2, (bottom + top) / 2)
    )
    return matrix, width, height


def add_text_overlay(writer: PdfWriter, pdf_page: PageObject, page: Page) -> None:
    """Draw the words of `page` invisibly on `pdf_page`, and rotate it to display upright."""
    matrix, width, height = build_page_matrix(_get_visible_box(pdf_page), pdf_page.rotation, page)
    characters = sorted({character for word in page.words for character in word.text} - {" "})
    groups = list(batched(characters, _CHARACTERS_PER_FONT, strict=False)) or [()]
    fonts = _copy_dictionary(_copy_dictionary(pdf_page, "/Resources"), "/Font")
    # An exported file may be uploaded again, so it may already have fonts with these names.
    free_names = (name for index in count() if (name := f"/{_FONT_PREFIX}{index}") not in fonts)
    groups_by_font = dict(zip(free_names, groups, strict=False))
    for font_name, group in groups_by_font.items():
        fonts[NameObject(font_name)] = _add_font(writer, group)
    codes = {
        character: (font_name, code)
        for font_name, group in groups_by_font.items()
        for code, character in enumerate(group, _SPACE_CODE + 1)
    }
    codes[" "] = next(iter(groups_by_font)), _SPACE_CODE
    operations = [f"Q q {' '.join(f'{value:.6f}' for value in matrix.get())} cm BT 3 Tr"]
    for line in page.lines:
        operations += _draw_line(line, codes, width, height)
    operations.append("ET Q")

    # The page's own content may leave the graphics state changed, so it is enclosed in q and Q.
    contents: Any = pdf_page.raw_get("/Contents") if "/Contents" in pdf_page else ArrayObject()
    is_array = isinstance(contents.get_object(), ArrayObject)
    pdf_page[NameObject("/Contents")] = ArrayObject(
        [
            add_stream(writer, b"q\n"),
            *(contents.get_object() if is_array else [contents]),
            add_stream(writer, "\n".join(["", *operations]).encode()),
        ]
    )
    pdf_page.rotation = (pdf_page.rotation + page.rotation) % 360


def _get_visible_box(pdf_page: PageObject) -> Edges:
    boxes = [
        (*sorted(map(float, box[::2])), *sorted(map(float, box[1::2])))
        for box in (list(pdf_page.mediabox), list(pdf_page.cropbox))
    ]
    lefts, rights, bottoms, tops = zip(*boxes, strict=True)
    return max(lefts), max(bottoms), min(rights), min(tops)


def _copy_dictionary(container: DictionaryObject, key: str) -> DictionaryObject:
    """Replace `container[key]`, which other pages may share, with a copy, and return the copy."""
    value = container[key] if key in container else None
    container[NameObject(key)] = copy = DictionaryObject(value if isinstance(value, dict) else {})
    return copy


def _draw_line(
    line: Sequence[Word], codes: dict[str, tuple[str, int]], width: float, height: float
) -> Iterator[str]:
    # One baseline and size for the line, so that extractors keep its words together.
    top, bottom = (
        sorted(edges)[len(line) // 2]
        for edges in ([word.box.top for word in line], [word.box.bottom for word in line])
    )
    size = max((bottom - top) * height, 1.0)
    baseline = (1 - bottom) * height + _DESCENT * size
    for word in sorted(line, key=lambda word: word.box.left):
        text = _convert_to_visual_order(word.text)
        word_width = max((word.box.right - word.box.left) * width, 0.1)
        scale = word_width / (_GLYPH_WIDTH * size * max(len(text), 1))
        yield f"{scale:.4f} 0 0 1 {word.box.left * width:.2f} {baseline:.2f} Tm"
        glyphs = [codes[character] for character in f"{text} "]
        for font_name, run in groupby(glyphs, lambda glyph: glyph[0]):
            yield f"{font_name} {size:.2f} Tf <{bytes(code for _, code in run).hex()}> Tj"


def _convert_to_visual_order(text: str) -> str:
    """Order `text` as its glyphs lie from left to right. Extractors restore the logical order."""
    if not RIGHT_TO_LEFT.search(text):
        return text
    runs = _LEFT_TO_RIGHT_RUN.split(text)
    return "".join(reversed([run if index % 2 else run[::-1] for index, run in enumerate(runs)]))


def _add_font(writer: PdfWriter, characters: Sequence[str]) -> Any:
    mappings = [
        f"<{code:02x}> <{character.encode('utf-16-be', 'replace').hex()}>"
        for code, character in enumerate([" ", *characters], _SPACE_CODE)
    ]
    unicode_map = (
        "/CIDInit /ProcSet findresource begin 12 dict begin begincmap\n"
        "/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def\n"
        "/CMapName /Adobe-Identity-UCS def /CMapType 2 def\n"
        "1 begincodespacerange <00> <ff> endcodespacerange\n"
        f"{len(mappings)} beginbfchar\n{'\n'.join(mappings)}\nendbfchar\n"
        "endcmap CMapName currentdict /CMap defineresource pop end end"
    )
    glyph_width, glyph_box = round(1000 * _GLYPH_WIDTH), [0, -200, round(1000 * _GLYPH_WIDTH), 800]
    glyph = add_stream(writer, f"{glyph_width} 0 {' '.join(map(str, glyph_box))} d1".encode())
    font = {
        "/Type": "/Font",
        "/Subtype": "/Type3",
        "/FontBBox": glyph_box,
        "/FontMatrix": [0.001, 0, 0, 0.001, 0, 0],
        "/FirstChar": _SPACE_CODE,
        "/LastChar": _SPACE_CODE + len(characters),
        "/Widths": [glyph_width] * len(mappings),
        "/Encoding": {"/Differences": [_SPACE_CODE, *["/empty"] * len(mappings)]},
        "/CharProcs": {"/empty": glyph},
        "/ToUnicode": add_stream(writer, unicode_map.encode()),
    }
    return writer._add_object(convert_to_pdf_object(font))
