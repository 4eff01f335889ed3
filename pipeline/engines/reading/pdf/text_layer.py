"""Extract the words of a PDF text layer, positioned on the upright page."""

import ctypes
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from pipeline.engines.reading.pdf.document import (
    get_annotation_edges,
    get_annotation_string,
    is_hidden_annotation,
    iter_annotations,
)
from pipeline.engines.reading.pdf.geometry import Edges, transform_edges
from pipeline.engines.reading.reading_order import PositionedWord

# PDFium marks a hyphen that ends a line with \x02 or \ufffe, and drops the line break.
_WORD = re.compile(r"[^\s\x00\x02\ufffe\u200b]+[\x02\ufffe]?")
_CHARACTER_REPLACEMENTS = str.maketrans({"\x02": "-", "\ufffe": "-", "\xad": "-", "\ufeff": None})
_ANNOTATION_LINE_HEIGHT = 12
_PRESENTATION_FORMS = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")


@dataclass(frozen=True)
class TextLayer:
    words: list[PositionedWord]
    width: float
    height: float
    # Clockwise degrees that make the text upright, relative to the page as a viewer displays it.
    rotation: int


def read_text_layer(
    page: pdfium.PdfPage,
    character_filter: Callable[[Edges], bool] | None = None,
    main_layer: TextLayer | None = None,
) -> TextLayer:
    """Read the active text objects of `page`.

    `character_filter` selects characters by their box. If `main_layer` is set, the result has its
    orientation and omits annotations, which are already in `main_layer`.
    """
    text_page = page.get_textpage()
    try:
        text = extract_text(text_page)
        if character_filter:
            text = "".join(
                character if character_filter(text_page.get_charbox(index)) else " "
                for index, character in enumerate(text)
            )
        spans = [match.span() for match in _WORD.finditer(text)]
        if main_layer:
            rotation = (main_layer.rotation + page.get_rotation()) % 360
        else:
            rotation = _detect_rotation(text_page.raw, spans) if spans else page.get_rotation()
        located_spans = list(_locate_words(text_page.raw, spans))
    finally:
        text_page.close()
    bounds = page.get_bbox()
    _, _, width, height = transform_edges(bounds, bounds, rotation)
    words: list[PositionedWord] = []
    for raw_text, edges in [
        *((text[start:end], edges) for start, end, edges in located_spans),
        *(() if main_layer else _iter_annotation_words(page)),
    ]:
        left, top, right, bottom = transform_edges(edges, bounds, rotation)
        if right > 0 and bottom > 0 and left < width and top < height:
            words.append(PositionedWord(normalize_word(raw_text), left, top, right, bottom, 1.0))
    return TextLayer(words, width, height, (rotation - page.get_rotation()) % 360)


def rotate_words(layer: TextLayer, rotation: int) -> list[PositionedWord]:
    """Return the words of `layer` after a further clockwise `rotation` of the page."""
    bounds = (0, -layer.height, layer.width, 0)
    return [
        PositionedWord(
            text, *transform_edges((left, -bottom, right, -top), bounds, rotation), confidence
        )
        for text, left, top, right, bottom, confidence in layer.words
    ]


def _iter_annotation_words(page: pdfium.PdfPage) -> Iterator[tuple[str, Edges]]:
    """Yield the words of FreeText annotations without an appearance stream, spaced across their
    box.
    """
    for annotation in iter_annotations(page):
        if raw.FPDFAnnot_GetSubtype(annotation) != raw.FPDF_ANNOT_FREETEXT or is_hidden_annotation(
            annotation
        ):
            continue
        left, bottom, right, box_top = get_annotation_edges(annotation)
        lines = get_annotation_string(annotation, b"Contents").splitlines()
        for row, line in enumerate(lines):
            height = min(_ANNOTATION_LINE_HEIGHT, (box_top - bottom) / len(lines))
            character_width = min(height / 2, (right - left) / max(1, len(line)))
            top = box_top - row * height
            for word in _WORD.finditer(line):
                yield (
                    word[0],
                    (
                        left + word.start() * character_width,
                        top - height,
                        left + word.end() * character_width,
                        top,
                    ),
                )


def extract_text(text_page: pdfium.PdfTextPage) -> str:
    """Return the text of `text_page`, with exactly one character per PDFium character index."""
    character_count = text_page.count_chars()
    buffer = (ctypes.c_ushort * (2 * character_count + 1))()
    written_count = raw.FPDFText_GetText(text_page, 0, character_count, buffer) - 1
    text = bytes(buffer)[: 2 * max(written_count, 0)].decode("utf-16-le", "replace")
    if len(text) == character_count:
        return text
    code_points = (
        raw.FPDFText_GetUnicode(text_page.raw, index) for index in range(character_count)
    )
    return "".join(
        chr(code_point) if code_point <= 0x10FFFF else "\ufffd" for code_point in code_points
    )


def normalize_word(word: str) -> str:
    if word.isascii() and word[-1] != "\x02":
        return word
    # Joins surrogate pairs and replaces lone surrogates, which cannot be stored.
    word = (
        word.encode("utf-16", "surrogatepass")
        .decode("utf-16", "replace")
        .translate(_CHARACTER_REPLACEMENTS)
    )
    word = _PRESENTATION_FORMS.sub(lambda match: unicodedata.normalize("NFKC", match[0]), word)
    return unicodedata.normalize("NFC", word) or "\ufffd"


def _detect_rotation(handle: Any, spans: list[tuple[int, int]]) -> int:
    """Return the clockwise rotation of the unrotated page that makes most of `spans`
    horizontal.
    """
    matrix = raw.FS_MATRIX()
    votes: Counter[int] = Counter()
    for start, end in spans[:: len(spans) // 24 + 1]:
        raw.FPDFText_GetMatrix(handle, start, matrix)
        angle = math.degrees(math.atan2(matrix.b, matrix.a))
        is_inverted = raw.FPDFText_GetFontSize(handle, start) < 0
        votes[(round(angle / 90) * 90 + 180 * is_inverted) % 360] += end - start
    return votes.most_common(1)[0][0]


def _locate_words(handle: Any, spans: list[tuple[int, int]]) -> Iterator[tuple[int, int, Edges]]:
    """Yield (start, end, edges in PDF space) for each word in `spans`.

    Most words need only the boxes of their first and last characters.
    """
    first_box, last_box = raw.FS_RECTF(), raw.FS_RECTF()
    get_box = raw.FPDFText_GetLooseCharBox
    for start, end in spans:
        get_box(handle, start, first_box)
        get_box(handle, end - 1, last_box)
        left, right = min(first_box.left, last_box.left), max(first_box.right, last_box.right)
        bottom, top = min(first_box.bottom, last_box.bottom), max(first_box.top, last_box.top)
        character_height = first_box.top - first_box.bottom
        if (
            top - bottom < 1.4 * character_height
            and right - left < (0.7 * (end - start) + 0.5) * character_height
        ):
            yield start, end, (left, bottom, right, top)
        else:
            yield from _split_at_gaps(handle, start, end)


def _split_at_gaps(handle: Any, start: int, end: int) -> Iterator[tuple[int, int, Edges]]:
    """Split characters `start` to `end` where they are drawn far apart without a space between
    them.
    """
    box = raw.FS_RECTF()
    raw.FPDFText_GetLooseCharBox(handle, start, box)
    left, bottom, right, top = box.left, box.bottom, box.right, box.top
    for index in range(start + 1, end):
        raw.FPDFText_GetLooseCharBox(handle, index, box)
        gap = max(box.left - right, left - box.right, box.bottom - top, bottom - box.top)
        if gap > 0.6 * max(box.top - box.bottom, box.right - box.left) > 0:
            yield start, index, (left, bottom, right, top)
            start, left, bottom, right, top = index, box.left, box.bottom, box.right, box.top
        else:
            left, right = min(left, box.left), max(right, box.right)
            bottom, top = min(bottom, box.bottom), max(top, box.top)
    yield start, end, (left, bottom, right, top)
