"""A directory of real files: the full pipeline compared with Tesseract on the same scans."""

import json
import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pypdfium2
from PIL import Image

from benchmarks.measure import measure_run, parse_records
from benchmarks.scans import format_comparison, measure_tesseract, prepare_models

_MIN_DPI, _MAX_DPI = 150, 300
_SELECT_PAGES = (
    "SELECT p.engine, u.stored_at, u.extension, p.number "
    "FROM pages p JOIN uploads u ON u.id = p.upload_id"
)


def benchmark_directory(directory, input_directory):
    """Measure CPU seconds, including start-up. Tesseract reads only the pages that need OCR."""
    prepare_models(directory)
    data_directory = directory / "data"
    cost = measure_run(input_directory, data_directory=data_directory)
    with closing(sqlite3.connect(data_directory / "mailroom.db")) as connection:
        pages = connection.execute(_SELECT_PAGES).fetchall()
    yield "Documents", _format_counts(record["state"] for record in parse_records(cost))
    yield "Pages by engine", _format_counts(engine for engine, *_ in pages)
    yield (
        "Mailroom, file to publication",
        f"{cost.cpu_seconds:.1f} s, {len(pages) / cost.cpu_seconds:.2f} pages a second, "
        f"{cost.peak_megabytes:.0f} MB",
    )
    scans = [
        (data_directory / json.loads(location), extension, page_number)
        for engine, location, extension, page_number in pages
        if engine == "ocr" and extension not in (".xml", ".p7m")
    ]
    if scans and shutil.which("tesseract"):
        image_paths = [directory / f"{index}.pgm" for index in range(len(scans))]
        for scan, image_path in zip(scans, image_paths, strict=True):
            _load_page_image(*scan).convert("L").save(image_path)
        baseline_cost = measure_tesseract(image_paths, directory)
        yield f"Tesseract, English only, {len(scans)} pages", format_comparison(baseline_cost, cost)


def _format_counts(values):
    return ", ".join(f"{count} {value}" for value, count in Counter(values).most_common())


def _load_page_image(path, extension, page_number):
    """Return an image as stored, or a PDF page at the resolution of its largest image."""
    if extension != ".pdf":
        with Image.open(path) as image:
            image.seek(page_number - 1)
            return image.copy()
    with pypdfium2.PdfDocument(path) as document:
        page = document[page_number - 1]
        images = page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE])
        pixel_length = max((max(image.get_px_size()) for image in images), default=0)
        dpi = min(max(72 * pixel_length / max(page.get_size()), _MIN_DPI), _MAX_DPI)
        return page.render(scale=dpi / 72, grayscale=True).to_pil().copy()
