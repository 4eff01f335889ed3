"""`mailroom reclassify`: classify unclassified pages again after examples are added."""

from argparse import Namespace

from pipeline.cli.batch_run import get_operator_name, run_and_report
from pipeline.cli.terminal import print_warning
from pipeline.cli.unknown_settings import warn_about_unknown_settings
from pipeline.hosts.host import open_host
from pipeline.use_cases.reclassification import reclassify_documents


def main(options: Namespace) -> int:
    warn_about_unknown_settings()
    with open_host(options) as host:

        def reclassify_pages(_: object) -> list[str]:
            print_warning(
                "Documents that now have a type: "
                f"{reclassify_documents(host.services, get_operator_name()):,}."
            )
            return []

        return run_and_report(host, options, reclassify_pages)
