"""`mailroom reextract`: extract a type's documents again after examples are added.

Corrections are kept.
"""

from argparse import Namespace

from pipeline.cli.batch_run import get_operator_name, run_and_report
from pipeline.cli.terminal import print_warning
from pipeline.cli.unknown_settings import warn_about_unknown_settings
from pipeline.domain.document_types import normalize_type_name
from pipeline.hosts.host import open_host
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.use_cases.reprocessing import reextract_documents
from shared.errors import RefusedError


def main(options: Namespace) -> int:
    warn_about_unknown_settings()
    with open_host(options) as host:

        def reextract_type(_: object) -> list[str]:
            requested_type, known_types = (
                normalize_type_name(options.type),
                get_catalog_snapshot(host.services).catalog.types,
            )
            if requested_type not in known_types:
                raise RefusedError(
                    f"{options.type} is not one of the types: {', '.join(known_types)}."
                )
            print_warning(
                "Documents to read again: "
                f"{reextract_documents(host.services, requested_type, get_operator_name()):,}."
            )
            return []

        return run_and_report(host, options, reextract_type)
