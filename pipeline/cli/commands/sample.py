"""`mailroom sample`: draw documents for a quality check, and report each type's error rate."""

from argparse import Namespace

from pipeline.cli.progress_tables import print_quality_report
from pipeline.cli.terminal import print_json, print_warning
from pipeline.hosts.host import open_database_only
from pipeline.use_cases.sampling import build_quality_report, draw_sample, parse_type_filter


def main(options: Namespace) -> int:
    with open_database_only(options) as database:
        type_name = parse_type_filter(database, options.type)
        drawn_ids = [] if options.count is None else draw_sample(database, options.count, type_name)
        report = [row for row in build_quality_report(database) if type_name in (None, row["type"])]
    if options.json:
        print_json({"document_ids": drawn_ids, "types": report})
    else:
        print_quality_report(report)
    if options.count is not None and len(drawn_ids) < options.count:
        print_warning(
            f"Drew {len(drawn_ids):,} of {options.count:,}: no other "
            f"{type_name or 'document'} was published without review and is not in the sample."
        )
    if any(row["pending"] for row in report):
        print_warning("Check the sample on the Quality page of the review app (`mailroom review`).")
    elif not report and options.count is None:
        print_warning("Nothing has been sampled. Draw a sample with `mailroom sample --count N`.")
    return 0
