"""`mailroom fit`: adapt the shipped invoice weights to labelled files."""

import random
from argparse import Namespace

from pipeline.cli.labelled_files import find_labelled_files, process_labelled_files
from pipeline.cli.terminal import print_json, print_message, print_table, print_warning
from pipeline.database import job_queries, uploads
from pipeline.domain.fields import Json
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.engines.invoices.fitting.documents import (
    LabelledDocument,
    collect_samples,
    create_labelled_document,
)
from pipeline.engines.invoices.fitting.profiles import simulate_profiles
from pipeline.engines.invoices.fitting.report import build_provenance
from pipeline.engines.invoices.fitting.training import SEED, fit_field, write_model
from pipeline.engines.invoices.ranking.model import load_shipped_model
from shared.errors import RefusedError
from shared.settings import load_settings

_COLUMNS = ("labelled", "among_candidates", "correct", "confident", "confident_but_wrong")


def main(options: Namespace) -> int:
    documents = _read_documents(options)
    samples, _ = collect_samples([*documents, *simulate_profiles(documents, random.Random(SEED))])
    if not samples:
        raise RefusedError(f"No readable file in {options.directory} has a label that is fitted.")
    options.output.mkdir(parents=True, exist_ok=True)
    min_confidence, summaries = load_settings().policy.min_confidence, dict[str, Json]()
    for field_name in sorted(samples):
        fitted_field = fit_field(samples[field_name], load_shipped_model(field_name))
        provenance = build_provenance("mailroom fit", fitted_field.outcomes, min_confidence)
        write_model(options.output / f"{field_name}.json", fitted_field.model, provenance)
        summaries[field_name] = provenance["cross_validation"]
    if options.json:
        print_json(summaries)
        return 0
    print_table(
        "Cross-validation",
        ("Field", *(column.replace("_", " ").capitalize() for column in _COLUMNS)),
        ((name, *(summary[column] for column in _COLUMNS)) for name, summary in summaries.items()),
    )
    print_message(f"To use these weights, set MAILROOM_WEIGHTS={options.output.resolve()}")
    return 0


def _read_documents(options: Namespace) -> list[LabelledDocument]:
    files = [
        file
        for file in find_labelled_files(options.directory)
        if file.expected_type in FINANCIAL_TYPES and file.expected_values
    ]
    if not files:
        raise RefusedError(
            f"{options.directory} has no file in invoice/ or receipt/ with a .json file of values."
        )
    options.examples, documents = None, []
    with (
        process_labelled_files(options, files) as (host, upload_ids),
        host.services.database.open_connection() as connection,
    ):
        for (name, _, expected_type, values), upload_id in zip(files, upload_ids, strict=True):
            jobs = job_queries.find_listed_jobs(connection, upload_id=upload_id)
            pages = [page for job in jobs for page in uploads.load_job_pages(connection, job)]
            if expected_type and values and any(page.words for page in pages):
                pages.sort(key=lambda page: page.number)
                documents.append(
                    create_labelled_document(name, pages, expected_type, values.fields)
                )
            else:
                print_warning(f"mailroom: {name} is left out: it is unreadable or a duplicate.")
    return documents
