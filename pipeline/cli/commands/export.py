"""`mailroom export`: write documents as CSV, JSON Lines and searchable PDFs, with checksums."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from pipeline.cli.terminal import print_message, print_table, print_warning
from pipeline.hosts.host import open_database_only, open_host
from pipeline.use_cases.export.output_directory import PDF_DIRECTORY, stage_export
from pipeline.use_cases.export.rows import FIXED_COLUMNS
from pipeline.use_cases.export.searchable_pdfs import PdfExporter
from pipeline.use_cases.export.writer import PAGES_TABLE, write_export
from pipeline.use_cases.search_criteria import parse_criteria, require_known_types
from shared.errors import RefusedError
from shared.storage.names import CONTAINERS


def main(options: Namespace) -> int:
    criteria, output_directory = parse_criteria("", vars(options)), options.directory.expanduser()
    _refuse_container_path(output_directory, options.data.expanduser())
    with ExitStack() as stack:
        # Only PDFs need blob storage and the sandbox.
        services = (
            stack.enter_context(open_host(options)).services if options.searchable_pdf else None
        )
        database = (
            services.database if services else stack.enter_context(open_database_only(options))
        )
        with database.open_connection() as connection:
            require_known_types(connection, criteria)
        staging_directory = stack.enter_context(stage_export(output_directory))
        pdf_exporter = services and PdfExporter(services, staging_directory / PDF_DIRECTORY)
        row_counts, cursor = write_export(
            database,
            criteria,
            staging_directory,
            options.after,
            pdf_exporter.write_batch if pdf_exporter else None,
        )
    rows = [(f"{name}.csv, {name}.jsonl", f"{row_counts[name]:,}") for name in FIXED_COLUMNS]
    rows.append((f"{PAGES_TABLE}.jsonl", f"{row_counts[PAGES_TABLE]:,}"))
    if pdf_exporter:
        rows.append((f"{PDF_DIRECTORY}/*.pdf", f"{pdf_exporter.file_count:,}"))
    print_table(f"Exported to {output_directory}", ("Files", "Rows"), rows)
    print_message(f"Cursor for the next export: {cursor}")
    failures = pdf_exporter.failures if pdf_exporter else []
    for failure in failures:
        print_warning(failure)
    return 1 if failures else 0


def _refuse_container_path(output_directory: Path, data_directory: Path) -> None:
    for container in CONTAINERS:
        if output_directory.resolve().is_relative_to((data_directory / container).resolve()):
            raise RefusedError(
                f"{output_directory} is in the container {container}, where Mailroom would treat "
                "the files as documents. Export to another directory."
            )
