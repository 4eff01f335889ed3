"""Construction of PDF objects from Python values."""

import zlib
from typing import Any

from pypdf import PdfWriter
from pypdf.generic import (
    ArrayObject,
    BooleanObject,
    DictionaryObject,
    FloatObject,
    IndirectObject,
    NameObject,
    NumberObject,
    StreamObject,
)

_CLASS_BY_TYPE = {bool: BooleanObject, int: NumberObject, float: FloatObject, str: NameObject}


def convert_to_pdf_object(value: Any) -> Any:
    """Convert `value` recursively. A string becomes a name, and a PDF object is kept."""
    if type(value) is dict:
        return DictionaryObject(
            {NameObject(key): convert_to_pdf_object(item) for key, item in value.items()}
        )
    if type(value) is list:
        return ArrayObject(map(convert_to_pdf_object, value))
    return _CLASS_BY_TYPE[type(value)](value) if type(value) in _CLASS_BY_TYPE else value


def add_stream(
    writer: PdfWriter, data: bytes, entries: dict[str, Any] | None = None
) -> IndirectObject:
    """Add a stream of `data`, compressing it unless `entries` names its /Filter."""
    entries = entries or {}
    stream = StreamObject()
    stream.update(convert_to_pdf_object({"/Filter": "/FlateDecode"} | entries))
    stream._data = data if "/Filter" in entries else zlib.compress(data)
    return writer._add_object(stream)
