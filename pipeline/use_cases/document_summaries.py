"""Document summaries for lists: identifying values, state and review reason."""

from collections.abc import Sequence

from sqlalchemy import Connection

from pipeline.database import reports
from pipeline.database.document_texts import iterate_passages
from pipeline.database.search import Match
from pipeline.domain.fields import Json
from pipeline.domain.jobs import Job
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.records import format_timestamp
from pipeline.domain.search.matching import build_snippet
from pipeline.domain.search.query import Query
from pipeline.domain.states import STAGE_BY_STATE, State

_GIST_FIELDS = ("supplier_name", "invoice_number", "issue_date")
_MAX_GIST_VALUES = 3


def summarize_jobs(connection: Connection, jobs: Sequence[Job]) -> list[Json]:
    return [
        {**summarize_job(job), "gist": _format_gist(record)}
        for job, record in zip(jobs, reports.load_records(connection, jobs), strict=True)
    ]


def summarize_matches(connection: Connection, matches: Sequence[Match], query: Query) -> list[Json]:
    summaries = summarize_jobs(connection, [match.job for match in matches])
    return [
        summary | {"position": match.position, **describe_match(connection, match, query)}
        for summary, match in zip(summaries, matches, strict=True)
    ]


def describe_match(connection: Connection, match: Match, query: Query) -> Json:
    """Return the key `match` with the text that `query` matches, or no key for an empty query."""
    if not query.clauses:
        return {}
    snippet = build_snippet(iterate_passages(connection, match.job), query)
    return {"match": {"near": match.is_near, **snippet}}


def summarize_job(job: Job) -> Json:
    return {
        "id": job.id,
        "version": job.version,
        "position": job.serial,
        "title": job.title,
        "source": job.source,
        "pages": list(job.pages),
        "type": job.type,
        "state": job.state.value,
        "working": job.state in STAGE_BY_STATE or job.state == State.READING,
        "reason": job.reason,
        "superseded_by": job.superseded_by,
        "retracted": job.is_retraction,
        "findings": [vars(finding) for finding in job.findings],
        "arrived_at": format_timestamp(job.created_at),
    }


def _format_gist(record: Json) -> str:
    """Return a one-line description of `record`, built from its most identifying values."""
    values = {name: cell["value"] for name, cell in record["fields"].items()}
    if record["type"] in FINANCIAL_TYPES:
        total = [values.get("total_amount"), values.get("currency")]
        parts = [*map(values.get, _GIST_FIELDS), " ".join(filter(None, total))]
    else:
        # On a family card, the first cell of the first row is the name of the head of the family.
        first_rows = [list(rows[0].values()) for rows in record["tables"].values() if rows]
        first_cell_values = [cells[0]["value"] for cells in first_rows if cells]
        parts = [*first_cell_values, *values.values()][:_MAX_GIST_VALUES]
    return " · ".join(filter(None, parts))
