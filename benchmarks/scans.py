"""Scanned pages: the full pipeline compared with OCRmyPDF and Tesseract, which only run OCR."""

import re
import shutil
import sqlite3
import unicodedata
from collections import Counter
from contextlib import closing

from pypdf import PdfReader

from benchmarks.inputs import write_scanned_cards, write_scanned_invoices
from benchmarks.measure import measure_command, measure_run, parse_records
from pipeline.domain.pages import deserialize_page


def benchmark_scanned_invoices(directory, page_counts=(5, 60)):
    """Measure CPU seconds for one PDF of scanned invoices, including start-up."""
    prepare_models(directory)
    for page_count in page_counts:
        (run_directory := directory / str(page_count)).mkdir()
        expected_texts = write_scanned_invoices(run_directory / "scan.pdf", page_count)
        yield (
            f"{page_count} pages, words a page",
            f"{sum(len(_tokenize_text(text)) for text in expected_texts) / page_count:.0f}",
        )
        yield from compare_engines(run_directory / "scan.pdf", expected_texts, run_directory)


def benchmark_scanned_cards(directory, card_count=100):
    """Measure CPU seconds for one PDF of scanned cards, including start-up."""
    prepare_models(directory)
    mailroom_cost = measure_run(
        pdf_path := write_scanned_cards(directory / "cards.pdf", card_count)
    )
    published_count = sum(record["state"] == "PUBLISHED" for record in parse_records(mailroom_cost))
    yield (
        f"Mailroom ({published_count} of {card_count} published)",
        f"{mailroom_cost.cpu_seconds:.1f} s",
    )
    if shutil.which("tesseract"):
        yield (
            "Tesseract, English only",
            format_comparison(_measure_tesseract_on_pdf(pdf_path, directory), mailroom_cost),
        )


def prepare_models(directory):
    """Build the OCR model cache, a one-time cost that is excluded from the measurements."""
    measure_run(write_scanned_cards(directory / "first.pdf", 1))


def compare_engines(pdf_path, expected_texts, directory):
    mailroom_cost = measure_run(pdf_path, data_directory=directory / "data")
    yield (
        "  Mailroom, file to publication",
        f"{mailroom_cost.cpu_seconds:.1f} s, "
        f"{len(expected_texts) / mailroom_cost.cpu_seconds:.2f} pages a second",
    )
    error_rate = _compute_error_rate(expected_texts, _load_page_texts(directory / "data"))
    yield "  Mailroom, words wrong", f"{error_rate:.2%}"
    if shutil.which("tesseract"):
        baseline_cost = _measure_tesseract_on_pdf(pdf_path, directory)
        yield "  Tesseract, English only", format_comparison(baseline_cost, mailroom_cost)
        yield (
            "  Tesseract, words wrong",
            f"{_compute_error_rate(expected_texts, baseline_cost.output.split(chr(12))):.2%}",
        )
    if not shutil.which("ocrmypdf"):
        yield "  OCRmyPDF", "not on the PATH"
        return
    for options in ([], ["--rotate-pages", "--deskew"]):
        baseline_cost = measure_command(
            "ocrmypdf", "--quiet", *options, pdf_path, directory / "out.pdf"
        )
        yield f"  OCRmyPDF {' '.join(options)}", format_comparison(baseline_cost, mailroom_cost)


def format_comparison(baseline_cost, mailroom_cost):
    return (
        f"{baseline_cost.cpu_seconds:.1f} s: Mailroom is "
        f"{baseline_cost.cpu_seconds / mailroom_cost.cpu_seconds:.2f}x"
    )


def _measure_tesseract_on_pdf(pdf_path, directory):
    """Measure Tesseract on the page images of `pdf_path`, excluding the time to extract them."""
    paths = []
    for number, page in enumerate(PdfReader(pdf_path).pages):
        (image,) = page["/Resources"]["/XObject"].values()
        paths.append(directory / f"{number}.jpg")
        paths[-1].write_bytes(image.get_object().get_data())
    return measure_tesseract(paths, directory)


def measure_tesseract(image_paths, directory):
    (directory / "images.txt").write_text("".join(f"{path}\n" for path in image_paths))
    return measure_command("tesseract", directory / "images.txt", "-", "-l", "eng")


def _load_page_texts(data_directory):
    with closing(sqlite3.connect(data_directory / "mailroom.db")) as connection:
        rows = connection.execute("SELECT reading FROM pages ORDER BY number").fetchall()
    return [deserialize_page(packed_page).text for (packed_page,) in rows]


def _tokenize_text(text):
    tokens = re.split(r"[\s:€£$]+", unicodedata.normalize("NFKC", text))
    return [word for token in tokens if (word := re.sub(r"^\W+|\W+$", "", token))]


def _compute_error_rate(expected_texts, actual_texts):
    """Return 1 - F1 between the per-page word bags of `expected_texts` and `actual_texts`,
    pooled.
    """
    matched_count = total_count = 0
    for expected_text, actual_text in zip(
        expected_texts, [*actual_texts, *[""] * len(expected_texts)], strict=False
    ):
        expected_words, actual_words = (
            Counter(_tokenize_text(expected_text)),
            Counter(_tokenize_text(actual_text)),
        )
        matched_count += 2 * (expected_words & actual_words).total()
        total_count += expected_words.total() + actual_words.total()
    return 1 - matched_count / total_count
