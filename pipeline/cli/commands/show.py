"""`mailroom show`: print a document's fields, findings, scores and timeline."""

from argparse import Namespace

from sqlalchemy import Connection

from pipeline.cli.terminal import print_json, print_message, print_table
from pipeline.database import job_queries, reports
from pipeline.domain.fields import Json
from pipeline.domain.identifiers import SHORT_ID_LENGTH
from pipeline.domain.jobs import Job
from pipeline.domain.states import UNLISTED_STATES, State
from pipeline.hosts.host import open_database_only


def main(options: Namespace) -> int:
    with open_database_only(options) as database, database.open_connection() as connection:
        job = reports.find_job_by_prefix(connection, options.id)
        (record,) = reports.load_records(connection, [job])
        record |= {
            "timeline": reports.get_timeline(connection, job),
            "scans": reports.get_scan_results(connection, job),
        }
        successors = _find_successor_jobs(connection, job) if job.state in UNLISTED_STATES else []
    if options.json:
        print_json(record)
        return 0
    print_message(job.title, "bold")
    for name in (
        "id",
        "type",
        "state",
        "location",
        "container_id",
        "best_guess",
        "supersedes",
        "superseded_by",
        "error",
    ):
        if record[name]:
            print_message(f"  {name.replace('_', ' '):14}{record[name]}")
    for name, value in (record["message"] or {}).items():
        print_message(f"  {name:14}{value or ''}")
    print_message()
    rows = [
        (successor.id[:SHORT_ID_LENGTH], successor.title, successor.type, successor.state)
        for successor in successors
    ]
    print_table("Its pages are in", ("Id", "Document", "Type", "State"), rows)
    _print_details(record)
    return 0


def _find_successor_jobs(connection: Connection, job: Job) -> list[Job]:
    """Return the documents that now contain the pages of `job`, in page order."""
    if job.state == State.UNPACKED:
        return job_queries.find_member_jobs(connection, job)
    upload_jobs = job_queries.find_listed_jobs(connection, upload_id=job.upload_id)
    overlapping_jobs = (
        candidate
        for candidate in upload_jobs
        if not job.pages or set(candidate.pages) & set(job.pages)
    )
    return sorted(overlapping_jobs, key=lambda candidate: candidate.first_page)


def _format_alternatives(cell: Json) -> str:
    alternatives = cell.get("alternatives", ())
    return ", ".join(f"{item['value']} ({item['confidence']:.2f})" for item in alternatives)


def _print_details(record: Json) -> None:
    findings = [(finding["kind"], finding["message"]) for finding in record["findings"]]
    print_table("Findings", ("Kind", "Finding"), findings)
    print_table(
        "Fields",
        ("Field", "Value", "Printed", "Confidence", "Page"),
        (
            (name, cell["value"], cell["text"], f"{cell['confidence']:.2f}", cell["page"])
            for name, cell in record["fields"].items()
        ),
    )
    print_table(
        "Values in doubt",
        ("Field", "Alternatives", "Why"),
        [
            (name, _format_alternatives(cell), " ".join(cell.get("reasons", ())))
            for name, cell in record["fields"].items()
            if "alternatives" in cell or "reasons" in cell
        ],
    )
    for name, rows in record["tables"].items():
        columns = list(dict.fromkeys(column for row in rows for column in row))
        cells = ([row.get(column, {}).get("value") for column in columns] for row in rows)
        print_table(name, columns, cells)
    if scores := record["scores"]:
        quality, fraud, risk = scores["quality"], scores["fraud"], scores["risk"]
        parts = ", ".join(f"{name} {score}" for name, score in quality["parts"].items())
        print_table(
            "Scores",
            ("Score", "Value", "From"),
            [
                ("Data quality", quality["score"], parts),
                ("Fraud", fraud["score"], ", ".join(signal["code"] for signal in fraud["signals"])),
                ("Risk grade (rule-based)", risk["grade"], " ".join(risk["reasons"])),
            ],
        )
    print_table(
        "Virus scans",
        ("At", "Result", "Engine", "Detail"),
        (
            (
                scan["at"],
                scan["result"],
                scan["engine_version"],
                scan["signature"] or scan["detail"],
            )
            for scan in record["scans"]
        ),
    )
    events = (event.values() for event in record["timeline"])
    print_table("Timeline", ("At", "State", "By", "Note"), map(list, events))
