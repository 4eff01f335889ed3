"""The result of reading a page: positioned words and the metadata that later stages need."""

import json
import zlib
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from itertools import groupby
from typing import Literal, NamedTuple


class Box(NamedTuple):
    """A rectangle in fractions of the upright, deskewed page, with the origin at the top left."""

    left: float
    top: float
    right: float
    bottom: float

    def has_center_of(self, other: Box) -> bool:
        return (
            self.left <= (other.left + other.right) / 2 <= self.right
            and self.top <= (other.top + other.bottom) / 2 <= self.bottom
        )


class Word(NamedTuple):
    text: str
    box: Box
    confidence: float
    # Consecutive words without a column gap between them share a line number.
    line: int


class Checkbox(NamedTuple):
    box: Box
    is_checked: bool
    # The printed option next to the box. Its words are also in `Page.words`.
    label: str
    label_box: Box


@dataclass(frozen=True)
class Page:
    number: int
    # Size of the upright page: in points if read from a text layer, otherwise only the ratio is
    # meaningful.
    width: float
    height: float
    # Ordered by line from the top, and in logical order within a line.
    words: tuple[Word, ...] = ()
    engine: Literal["text", "ocr", "service", "xml"] = "ocr"
    # Clockwise degrees applied to the displayed page to rotate it upright and then deskew it.
    rotation: int = 0
    skew: float = 0.0
    blank: bool = False
    separator: bool = False
    # User-facing reason that the page could not be decoded or read.
    damage: str | None = None
    # Reason that the page needs review, regardless of the extracted values.
    doubt: str | None = None
    # Boxes of text lines that no engine could recognize, such as those in an unsupported script.
    unread: tuple[Box, ...] = ()
    # A small grayscale JPEG of the upright page, for layout comparison. Empty for born-digital
    # pages.
    thumbnail: bytes = b""
    # Text that is excluded from `words`, so that it supplies no values: invisible words,
    # struck-through words, and stamps and watermarks (one entry per phrase).
    hidden: tuple[Word, ...] = ()
    struck: tuple[Word, ...] = ()
    stamps: tuple[Word, ...] = ()
    # The members of `words` that the left or right edge of the page cuts through.
    cropped: tuple[Word, ...] = ()
    checkboxes: tuple[Checkbox, ...] = ()
    # Boxes with no text beside them, as in a table column. Each has itself as its `label_box`.
    unlabelled_checkboxes: tuple[Checkbox, ...] = ()

    @property
    def lines(self) -> list[list[Word]]:
        return [list(words) for _, words in groupby(self.words, key=lambda word: word.line)]

    @property
    def text(self) -> str:
        return "\n".join(" ".join(word.text for word in line) for line in self.lines)


def compute_bounding_box(boxes: list[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def drop_unchecked_options(page: Page) -> Page:
    """Return `page` without the labels of unchecked boxes, if any of its boxes is checked."""
    if not any(checkbox.is_checked for checkbox in page.checkboxes):
        return page
    label_boxes = [checkbox.label_box for checkbox in page.checkboxes if not checkbox.is_checked]
    return replace(
        page,
        words=tuple(
            word
            for word in page.words
            if not any(label_box.has_center_of(word.box) for label_box in label_boxes)
        ),
    )


# Boxes and confidences are stored as integers, multiplied by this factor.
_FIXED_POINT_SCALE = 10_000
_WORD_FIELDS = ("words", "hidden", "struck", "stamps", "cropped")


def serialize_page(page: Page) -> bytes:
    """Serialize `page` as zlib-compressed JSON followed by the raw thumbnail bytes."""
    record = {page_field.name: getattr(page, page_field.name) for page_field in fields(page)}
    del record["thumbnail"]
    for name in _WORD_FIELDS:
        record[name] = [
            (
                text,
                line,
                round(confidence * _FIXED_POINT_SCALE),
                round(left * _FIXED_POINT_SCALE),
                round(top * _FIXED_POINT_SCALE),
                round(right * _FIXED_POINT_SCALE),
                round(bottom * _FIXED_POINT_SCALE),
            )
            for text, (left, top, right, bottom), confidence, line in record[name]
        ]
    return zlib.compress(json.dumps(record, separators=(",", ":")).encode(), 3) + page.thumbnail


# Consecutive steps of a document deserialize the same pages.
@lru_cache(maxsize=16)
def deserialize_page(serialized_page: bytes) -> Page:
    """Deserialize a result of `serialize_page`. Fields that were added later may be absent."""
    decompressor = zlib.decompressobj()
    record = json.loads(decompressor.decompress(serialized_page))
    # Twice as fast as the constructor of a named tuple.
    create_tuple, scale = tuple.__new__, _FIXED_POINT_SCALE
    for name in _WORD_FIELDS:
        record[name] = tuple(
            create_tuple(
                Word,
                (
                    text,
                    create_tuple(Box, (left / scale, top / scale, right / scale, bottom / scale)),
                    confidence / scale,
                    line,
                ),
            )
            for text, line, confidence, left, top, right, bottom in record.get(name, ())
        )
    record["unread"] = tuple(Box(*box) for box in record["unread"])
    for name in ("checkboxes", "unlabelled_checkboxes"):
        record[name] = tuple(
            Checkbox(Box(*box), is_checked, label, Box(*label_box))
            for box, is_checked, label, label_box in record.get(name, ())
        )
    return Page(**record, thumbnail=decompressor.unused_data)
