"""Parse TIFF image file directories, and copy pages without decoding them."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pipeline.engines.reading.formats import Format, make_truncated_error
from shared.errors import UnusableInputError

_SUBFILE_TYPE, _WIDTH, _HEIGHT = 254, 256, 257
_PREVIEW_OR_MASK = 0b101
# Offset tags of image data, mapped to their length tags: strips, tiles, old-style JPEG.
_DATA_TAGS = {273: 279, 324: 325, 513: 514}
# Maximum sizes of the old-style JPEG tables, which have no length tags.
_TABLE_TAGS = {519: 64, 520: 272, 521: 272}
# Pointers to free space and subdirectories, which are not copied.
_DROPPED_TAGS = {288, 289, 330, 400, 34665, 34853, 40965}
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 16: 8}
_INTEGER_CODES = {1: "B", 3: "H", 4: "I", 16: "Q"}
_LONG, _LONG8 = 4, 16


class _Entry(NamedTuple):
    type: int
    length: int
    value: bytes


_Directory = dict[int, _Entry]


@dataclass(frozen=True)
class _TiffReader:
    file: BinaryIO
    size: int
    byte_order: str
    is_bigtiff: bool

    @property
    def pointer_struct(self) -> struct.Struct:
        return struct.Struct(self.byte_order + ("Q" if self.is_bigtiff else "I"))

    @property
    def count_struct(self) -> struct.Struct:
        return struct.Struct(self.byte_order + ("Q" if self.is_bigtiff else "H"))

    @property
    def entry_struct(self) -> struct.Struct:
        return struct.Struct(self.byte_order + ("HHQ8s" if self.is_bigtiff else "HHI4s"))

    def read_bytes(self, offset: int, length: int) -> bytes:
        if offset + length > self.size:
            raise make_truncated_error(Format.TIFF)
        self.file.seek(offset)
        return self.file.read(length)

    def unpack_integers(self, directory: _Directory, tag: int) -> tuple[int, ...]:
        entry = directory.get(tag)
        if entry is None or entry.type not in _INTEGER_CODES:
            return ()
        return struct.unpack(
            f"{self.byte_order}{entry.length}{_INTEGER_CODES[entry.type]}", entry.value
        )


def iter_page_sizes(path: Path) -> Iterator[tuple[int, int]]:
    """Yield (width, height) of each page. Raise UnusableInputError if its data is truncated."""
    with path.open("rb") as file:
        reader = _open_reader(file)
        for _, directory in _iter_page_directories(reader):
            blocks = [
                block for tag in _DATA_TAGS for block in _get_data_blocks(reader, directory, tag)
            ]
            width, height = (reader.unpack_integers(directory, tag) for tag in (_WIDTH, _HEIGHT))
            if not (blocks and width and height) or max(map(sum, blocks)) > reader.size:
                raise make_truncated_error(Format.TIFF)
            yield width[0], height[0]


def count_pages(path: Path) -> int:
    return len(_get_page_offsets(path))


def copy_pages(path: Path, page_numbers: Iterable[int], output: BinaryIO) -> None:
    """Write `page_numbers` of `path` to `output` as a TIFF, with compressed data and tags
    unchanged.
    """
    _copy_sources([(path, page_numbers)], output)


def write_joined_part(sources: Sequence[tuple[Path, range]], output_path: Path) -> None:
    """Write the pages of `sources`, which must share a byte order and offset size, as one TIFF."""
    with output_path.open("wb") as output:
        _copy_sources(sources, output)


@contextmanager
def open_copier(path: Path) -> Iterator[Callable[[range, Path], bool]]:
    """Yield a function that copies pages of `path` to a file and returns whether it succeeded."""

    def try_copy_pages(page_numbers: range, output_path: Path) -> bool:
        with suppress(UnusableInputError):
            write_joined_part([(path, page_numbers)], output_path)
            return True
        return False

    yield try_copy_pages


def _copy_sources(sources: Sequence[tuple[Path, Iterable[int]]], output: BinaryIO) -> None:
    link_offset = None
    for path, page_numbers in sources:
        offsets = _get_page_offsets(path)
        with path.open("rb") as file:
            reader = _open_reader(file)
            if link_offset is None:
                output.write(reader.read_bytes(0, reader.pointer_struct.size))
                link_offset = output.tell()
                output.write(reader.pointer_struct.pack(0))
            for page_number in page_numbers:
                directory, _ = _read_directory(reader, offsets[page_number - 1])
                start = _copy_page(reader, directory, output)
                end = output.tell()
                output.seek(link_offset)
                output.write(reader.pointer_struct.pack(start))
                link_offset = output.seek(end)
                output.write(reader.pointer_struct.pack(0))


@lru_cache(maxsize=1)
def _get_page_offsets(path: Path) -> list[int]:
    with path.open("rb") as file:
        return [offset for offset, _ in _iter_page_directories(_open_reader(file))]


def _open_reader(file: BinaryIO) -> _TiffReader:
    header = file.read(4)
    return _TiffReader(file, file.seek(0, 2), "<" if header[:2] == b"II" else ">", b"+" in header)


def _iter_page_directories(reader: _TiffReader) -> Iterator[tuple[int, _Directory]]:
    (offset,) = reader.pointer_struct.unpack(
        reader.read_bytes(reader.pointer_struct.size, reader.pointer_struct.size)
    )
    visited_offsets = set()
    while offset:
        if offset in visited_offsets:
            raise make_truncated_error(Format.TIFF)
        visited_offsets.add(offset)
        directory, next_offset = _read_directory(reader, offset)
        if not sum(reader.unpack_integers(directory, _SUBFILE_TYPE)) & _PREVIEW_OR_MASK:
            yield offset, directory
        offset = next_offset


def _read_directory(reader: _TiffReader, offset: int) -> tuple[_Directory, int]:
    """Return the directory at `offset` and the offset of the next directory."""
    pointer_struct, count_struct, entry_struct = (
        reader.pointer_struct,
        reader.count_struct,
        reader.entry_struct,
    )
    (entry_count,) = count_struct.unpack(reader.read_bytes(offset, count_struct.size))
    table = reader.read_bytes(
        offset + count_struct.size, entry_count * entry_struct.size + pointer_struct.size
    )
    directory = {}
    for tag, field_type, length, value in entry_struct.iter_unpack(table[: -pointer_struct.size]):
        if field_type in _TYPE_BYTES and tag not in _DROPPED_TAGS:
            size = length * _TYPE_BYTES[field_type]
            if size > pointer_struct.size:
                value = reader.read_bytes(pointer_struct.unpack(value)[0], size)
            directory[tag] = _Entry(field_type, length, value[:size])
    return directory, pointer_struct.unpack(table[-pointer_struct.size :])[0]


def _get_data_blocks(reader: _TiffReader, directory: _Directory, tag: int) -> list[tuple[int, int]]:
    """Return (offset, length) of each data block that `tag` points to in `directory`."""
    offsets = reader.unpack_integers(directory, tag)
    lengths = reader.unpack_integers(directory, _DATA_TAGS[tag]) if tag in _DATA_TAGS else ()
    if lengths:
        return list(zip(offsets, lengths, strict=False))
    # Without a length tag, a single block may extend to the end of the file.
    max_length = _TABLE_TAGS.get(tag, reader.size if len(offsets) == 1 else 0)
    return [(offset, max(0, min(max_length, reader.size - offset))) for offset in offsets]


def _copy_page(reader: _TiffReader, directory: _Directory, output: BinaryIO) -> int:
    """Write a page's data and then `directory` to `output`. Return the directory's offset."""

    def append_data(data: bytes) -> bytes:
        output.write(b"\0" * (output.tell() % 2))
        position = reader.pointer_struct.pack(output.tell())
        output.write(data)
        return position

    table = []
    for tag, (field_type, length, value) in sorted(directory.items()):
        if tag in _DATA_TAGS or tag in _TABLE_TAGS:
            new_offsets = [
                append_data(reader.read_bytes(*block))
                for block in _get_data_blocks(reader, directory, tag)
            ]
            field_type, length, value = (
                _LONG8 if reader.is_bigtiff else _LONG,
                len(new_offsets),
                b"".join(new_offsets),
            )
        value_field = append_data(value) if len(value) > reader.pointer_struct.size else value
        table.append(reader.entry_struct.pack(tag, field_type, length, value_field))
    start: int = reader.pointer_struct.unpack(
        append_data(reader.count_struct.pack(len(table)) + b"".join(table))
    )[0]
    return start
