"""Search and export through the command and HTTP, on small and large inputs."""

from urllib.parse import quote

from benchmarks.inputs import write_scanned_cards
from benchmarks.interfaces import measure_request_ms, serve_review_app
from benchmarks.large_store import WORDS, create_store
from benchmarks.measure import measure_command, measure_run, parse_records
from tests.harness import MAILROOM_COMMAND

_QUERIES = {
    "a misspelling": "invoise",
    "part of a number": "0142",
    "a phrase": f'"{WORDS[1]} {WORDS[0]}"',
}


def benchmark_search_and_export(directory, document_counts=(200, 20_000), card_counts=(2, 40)):
    """Measure commands in CPU seconds, including start-up, and HTTP in wall-clock milliseconds."""
    for document_count in document_counts:
        data_directory = directory / f"store-{document_count}"
        data_directory.mkdir()
        create_store(data_directory, document_count)
        for label, result in _measure_store(data_directory, directory / "out"):
            yield f"{document_count:,} documents: {label}", result
    for card_count in card_counts:
        data_directory, input_path = directory / f"cards-{card_count}", directory / "cards.pdf"
        write_scanned_cards(input_path, card_count)
        records = parse_records(measure_run(input_path, data_directory=data_directory))
        arguments = ("export", directory / "out", "--searchable-pdf")
        yield (
            f"{card_count} scanned cards: export --searchable-pdf",
            _measure_cost(data_directory, *arguments),
        )
        with serve_review_app(data_directory) as base_url:
            for route in ("searchable.pdf", "matches?q=famly"):
                duration_ms = measure_request_ms(f"{base_url}documents/{records[-1]['id']}/{route}")
                yield f"{card_count} scanned cards: GET {route}", f"{duration_ms:.0f} ms"


def _measure_store(data_directory, output_directory):
    for label, query in _QUERIES.items():
        yield f"search for {label}", _measure_cost(data_directory, "search", query)
    with serve_review_app(data_directory) as base_url:
        for label, query in _QUERIES.items():
            duration_ms = measure_request_ms(f"{base_url}documents?q={quote(query)}")
            yield f"GET {label}", f"{duration_ms:.0f} ms"
    yield "export", _measure_cost(data_directory, "export", output_directory)
    cursor = (output_directory / "cursor.txt").read_text().strip()
    yield (
        "export --after",
        _measure_cost(data_directory, "export", output_directory, "--after", cursor),
    )


def _measure_cost(data_directory, *arguments):
    cost = measure_command(*MAILROOM_COMMAND, *arguments, "--data", data_directory)
    return f"{cost.cpu_seconds:.2f} s, {cost.peak_megabytes:.0f} MB"
