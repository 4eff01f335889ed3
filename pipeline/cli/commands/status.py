"""`mailroom status`: print document counts, progress, the review queue and stage health."""

from argparse import Namespace
from collections import Counter

from pipeline.cli import summary_tables
from pipeline.cli.progress_tables import print_progress
from pipeline.cli.terminal import print_json, print_table
from pipeline.database import analyses, job_queries, notices
from pipeline.domain.fields import Json
from pipeline.domain.states import MANUAL_ACTION_STATES
from pipeline.hosts.host import open_database_only
from pipeline.use_cases.health import count_jobs_by_status, get_stage_health
from pipeline.use_cases.progress import build_progress_report


def main(options: Namespace) -> int:
    with open_database_only(options) as database, database.open_connection() as connection:
        groups, stages, usage = (
            count_jobs_by_status(connection),
            get_stage_health(connection),
            analyses.get_usage_totals(connection),
        )
        progress = build_progress_report(connection)
        if options.json:
            oldest_notices = notices.get_oldest_notices(connection, 1000)
            report: Json = {"documents": groups, "stages": stages, "notices": oldest_notices}
            report |= {"progress": progress}
            print_json(report | ({"document_intelligence": usage} if usage else {}))
            return 0
        counts: summary_tables.DocumentCounts = Counter()
        for group in groups:
            counts[group["state"], group["type"]] += group["count"]
        # Query one state at a time, so that each query reads only the start of an index.
        waiting_jobs = [
            job
            for state in reversed(MANUAL_ACTION_STATES)
            for job in job_queries.find_listed_jobs(
                connection, states=[state], limit=summary_tables.MAX_ROWS
            )
        ]
        summary_tables.print_counts(counts, "There are no documents.")
        print_progress(progress)
        summary_tables.print_review_queue(waiting_jobs, counts, options)
        summary_tables.print_notices(connection)
    columns = ("stage", "status", "backlog", "oldest_due_at", "heartbeat_at", "waiting_for")
    print_table(
        "Stages",
        ("Stage", "Status", "Backlog", "Oldest due", "Heartbeat", "Waiting for"),
        ([stage[column] for column in columns] for stage in stages),
    )
    print_table(
        "Document Intelligence",
        ("To", "Pages sent", "Pages spared"),
        (list(purpose.values()) for purpose in usage),
    )
    return 0
