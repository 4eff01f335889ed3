"""Rebuild the shipped weights from labelled directories and the generated layouts."""

import argparse
import importlib
import pkgutil
import random
from pathlib import Path

from pipeline.engines.invoices.fitting.documents import collect_samples
from pipeline.engines.invoices.fitting.profiles import simulate_profiles
from pipeline.engines.invoices.fitting.report import build_provenance
from pipeline.engines.invoices.fitting.training import SEED, fit_field, write_model
from pipeline.engines.invoices.ranking.model import WEIGHTS_DIRECTORY, Model
from shared.settings import Policy
from tests.training import sources
from tests.training.directories import load_directory


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.training", description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--cache", type=Path, required=True, help="stores the OCR results")
    parser.add_argument("--field", action="append", help="default: every ranked field")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    documents = [
        document
        for directory in options.directories
        for document in load_directory(directory, options.cache)
    ]
    for module in pkgutil.iter_modules(sources.__path__):
        documents += importlib.import_module(
            f"{sources.__name__}.{module.name}"
        ).generate_documents()
    documents += simulate_profiles(documents, random.Random(SEED))
    samples, _ = collect_samples(documents)
    for field_name in options.field or sorted(samples):
        print(field_name, write_field(field_name, samples[field_name])[1])


def write_field(field_name, samples):
    """Fit `field_name` to `samples` and write its weights. Return the fit and its provenance."""
    fitted_field = fit_field(samples, Model())
    command = "python -m tests.training, as described in docs/fitting.md"
    provenance = build_provenance(command, fitted_field.outcomes, Policy.min_confidence)
    write_model(WEIGHTS_DIRECTORY / f"{field_name}.json", fitted_field.model, provenance)
    return fitted_field, provenance


if __name__ == "__main__":
    main()
