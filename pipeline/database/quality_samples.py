"""Random samples of the documents that were published without review, and their verdicts."""

from sqlalchemy import Connection, exists, func, select

from pipeline.database import jobs as job_store
from pipeline.database.tables import jobs
from pipeline.database.tables import quality_samples as samples
from pipeline.domain.jobs import Job
from pipeline.domain.states import JobKind, State
from shared.sql_connection import get_utc_now

_IS_PENDING = jobs.c.id.in_(select(samples.c.job_id).where(samples.c.verdict.is_(None)))


def draw_documents(
    connection: Connection, count: int, start_id: str, type_name: str | None
) -> list[str]:
    """Add up to `count` documents that were published without review, and return their ids.

    Ids are hashes, so those that follow a random `start_id` are a simple random sample.
    """
    revisions = jobs.alias("revisions")
    query = select(jobs.c.id, jobs.c.type).where(
        # Concatenation makes the query follow the index of ids and stop after `count` rows.
        jobs.c.kind + "" == JobKind.DOCUMENT,
        jobs.c.state + "" == State.PUBLISHED,
        jobs.c.approval.is_(None),
        jobs.c.superseded_by.is_(None),
        *([jobs.c.type == type_name] if type_name else []),
        ~exists().where(samples.c.job_id == jobs.c.id),
        ~exists().where(
            revisions.c.upload_id == jobs.c.upload_id, revisions.c.supersedes == jobs.c.id
        ),
    )
    drawn_at, rows = get_utc_now(), list[dict[str, object]]()
    for id_range in (jobs.c.id >= start_id, jobs.c.id < start_id):
        if len(rows) < count:
            range_query = query.where(id_range).order_by(jobs.c.id).limit(count - len(rows))
            rows += [
                {"job_id": row.id, "type": row.type, "drawn_at": drawn_at}
                for row in connection.execute(range_query)
            ]
    if rows:
        connection.execute(samples.insert(), rows)
    return [str(row["job_id"]) for row in rows]


def list_pending_documents(connection: Connection, limit: int | None = None) -> list[Job]:
    """Return the sampled documents without a verdict, in the random order of the draw."""
    query = select(jobs).join_from(samples, jobs).where(samples.c.verdict.is_(None))
    rows = connection.execute(query.order_by(samples.c.serial).limit(limit)).mappings()
    return [job_store.deserialize_job(row) for row in rows]


def list_superseded_documents(connection: Connection) -> list[Job]:
    """Return the sampled documents that were superseded before they had a verdict."""
    return job_store.find_jobs(connection, _IS_PENDING, jobs.c.superseded_by.is_not(None))


def is_pending(connection: Connection, job_id: str) -> bool:
    query = select(samples.c.serial).where(samples.c.job_id == job_id, samples.c.verdict.is_(None))
    return connection.scalar(query) is not None


def save_verdict(connection: Connection, job_id: str, verdict: str, actor: str | None) -> None:
    connection.execute(
        samples.update().where(samples.c.job_id == job_id, samples.c.verdict.is_(None)),
        {"verdict": verdict, "decided_at": get_utc_now(), "decided_by": actor},
    )


def count_verdicts(connection: Connection) -> dict[tuple[str, str | None], int]:
    """Count the sampled documents by (type, verdict)."""
    columns = (samples.c.type, samples.c.verdict)
    rows = connection.execute(select(*columns, func.count()).group_by(*columns))
    return {(row[0], row[1]): row[2] for row in rows}
