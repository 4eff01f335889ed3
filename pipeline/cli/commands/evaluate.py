"""`mailroom evaluate`: measure routing, extraction and calibration on labelled files."""

from argparse import Namespace

from pipeline.cli.labelled_files import find_labelled_files, process_labelled_files
from pipeline.cli.terminal import print_json, print_table
from pipeline.database import job_queries, reports
from pipeline.use_cases.calibration import compute_calibration, compute_threshold_curve
from pipeline.use_cases.evaluation import METRIC_NAMES, Evaluation, evaluate_file


def main(options: Namespace) -> int:
    files, evaluation = find_labelled_files(options.directory), Evaluation()
    with (
        process_labelled_files(options, files) as (host, upload_ids),
        host.services.database.open_connection() as connection,
    ):
        for file, upload_id in zip(files, upload_ids, strict=True):
            jobs = job_queries.find_listed_jobs(connection, upload_id=upload_id)
            records = reports.load_records(connection, jobs)
            if records[0]["state"] == "DUPLICATE":
                reason = records[0]["findings"][0]["message"]
                evaluation.misses.append((file.name, f"left out. {reason}"))
            else:
                evaluate_file(
                    evaluation, file.name, records, file.expected_type, file.expected_values
                )
    _print_evaluation(evaluation, options.json)
    return 0


def _print_evaluation(evaluation: Evaluation, as_json: bool) -> None:
    counts = {
        name: (evaluation.hits[name], evaluation.sample_counts[name]) for name in METRIC_NAMES
    }
    calibration = compute_calibration(evaluation.value_outcomes)
    thresholds = compute_threshold_curve(evaluation.document_outcomes)
    if as_json:
        metrics = {name: {"count": hits, "of": total} for name, (hits, total) in counts.items()}
        misses = [{"source": source, "miss": miss} for source, miss in evaluation.misses]
        print_json(
            {**metrics, "calibration": calibration, "thresholds": thresholds, "misses": misses}
        )
        return
    print_table("Misses", ("File", "What went wrong"), evaluation.misses)
    print_table(
        "Figures",
        ("Figure", "Share", "Count"),
        ((name, *_format_share(hits, total)) for name, (hits, total) in counts.items()),
    )
    print_table(
        "Calibration",
        ("Confidence", "Mean", "Right", "Count"),
        (
            (
                f"{row['from']:.2f} to {row['to']:.2f}",
                f"{row['mean_confidence']:.1%}",
                *_format_share(row["right"], row["of"]),
            )
            for row in calibration
        ),
    )
    print_table(
        "Invoices and receipts by MAILROOM_MIN_CONFIDENCE",
        ("Threshold", "Trusted", "Count", "Trusted but wrong", "Count"),
        (
            (
                f"{row['threshold']:.2f}",
                *_format_share(row["trusted"], row["of"]),
                *_format_share(row["trusted_but_wrong"], row["trusted"]),
            )
            for row in thresholds
        ),
    )


def _format_share(count: int, total: int) -> tuple[str, str]:
    return f"{count / total:.1%}" if total else "-", f"{count:,} of {total:,}"
