"""Sandbox entry points for range files. Imports are local, so only the child loads the engines."""

from collections.abc import Sequence
from pathlib import Path


def write_range_files(
    path: Path, page_ranges: Sequence[range], output_directory: Path, max_bytes: int
) -> list[Path]:
    """Write one file for each of the leading `page_ranges` that fit in `max_bytes` together.

    Stop before a range that cannot be copied exactly, so the result may be empty.
    """
    from pipeline.engines.reading import tiff
    from pipeline.engines.reading.formats import Format, detect_format
    from pipeline.engines.reading.pdf.parts import open_exact_copier

    output_paths = []
    open_copier = open_exact_copier if detect_format(path) is Format.PDF else tiff.open_copier
    with open_copier(path) as try_copy_pages:
        for page_range in page_ranges:
            output_path = output_directory / str(page_range.start)
            if not try_copy_pages(page_range, output_path):
                break
            if (max_bytes := max_bytes - output_path.stat().st_size) < 0:
                output_path.unlink()
                break
            output_paths.append(output_path)
    return output_paths


def join_pages(sources: Sequence[tuple[Path, range]], output_path: Path) -> None:
    """Write the pages of `sources`, which are (range file, page numbers in it), as one part."""
    from pipeline.engines.reading import tiff
    from pipeline.engines.reading.formats import Format, detect_format
    from pipeline.engines.reading.pdf.parts import write_joined_part

    is_pdf = detect_format(sources[0][0]) is Format.PDF
    (write_joined_part if is_pdf else tiff.write_joined_part)(sources, output_path)
