"""Duplicate detection. Races are resolved by a primary key, never by a preceding query alone."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select

from pipeline.database import jobs
from pipeline.database.bulk_insert import insert_tuples
from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import fingerprints
from pipeline.domain.jobs import Job

_SELECT_BY_DIGESTS = PreparedStatement(
    select(fingerprints)
    .where(fingerprints.c.digest.in_(bindparam("digests", expanding=True)))
    .order_by(fingerprints.c.place),
    list_name="digests",
)
_DELETE_BY_JOB = PreparedStatement(
    fingerprints.delete().where(fingerprints.c.job_id == bindparam("target_job_id"))
)
# Large enough to get past a chain of corrected versions, regardless of the number of duplicates.
_MAX_MATCHING_JOBS = 25


@dataclass(frozen=True)
class FingerprintMatches:
    """A job's rank for each digest, and the jobs that share a digest and rank before or
    after it.
    """

    rank_by_digest: dict[str, int]
    earlier_jobs: list[Job]
    later_jobs: list[Job]


def find_matches(
    connection: Connection, job_id: str, digests: Collection[str]
) -> FingerprintMatches:
    """Return the ranks of `job_id` for `digests`, and the other jobs that share any of them."""
    rows = _SELECT_BY_DIGESTS.fetch_all(connection, {"digests": list(digests)}) if digests else []
    rank_by_digest = dict.fromkeys(digests, 0)
    rank_by_digest |= {row.digest: row.place + 1 for row in rows}
    rank_by_digest |= {row.digest: row.place for row in rows if row.job_id == job_id}

    def load_jobs(job_ids: list[str]) -> list[Job]:
        matching_jobs = (
            jobs.get_job(connection, matching_job_id)
            for matching_job_id in list(dict.fromkeys(job_ids))[:_MAX_MATCHING_JOBS]
        )
        return [job for job in matching_jobs if job]

    return FingerprintMatches(
        rank_by_digest,
        load_jobs([row.job_id for row in rows if row.place < rank_by_digest[row.digest]]),
        load_jobs([row.job_id for row in rows if row.place > rank_by_digest[row.digest]]),
    )


def replace_fingerprints(
    connection: Connection, job_id: str, rank_by_digest: dict[str, int]
) -> None:
    """Replace the rows of `job_id`.

    Raise IntegrityError if another job has a (digest, rank) pair.
    """
    delete_fingerprints(connection, job_id)
    rows = [(digest, rank, job_id) for digest, rank in rank_by_digest.items()]
    insert_tuples(connection, fingerprints, rows)


def delete_fingerprints(connection: Connection, job_id: str) -> None:
    _DELETE_BY_JOB.execute(connection, {"target_job_id": job_id})
