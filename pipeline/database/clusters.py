"""The signatures of unclassified documents, and the cluster that each belongs to.

Queries join `jobs`, so a document leaves its cluster as soon as it has been decided.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, exists, func, select

from pipeline.database import jobs as job_store
from pipeline.database.tables import cluster_members as members
from pipeline.database.tables import jobs, pages
from pipeline.database.uploads import split_into_batches
from pipeline.domain.jobs import Job
from pipeline.domain.states import JobKind, State

_IS_UNCLASSIFIED = (
    jobs.c.state == State.UNCLASSIFIED,
    jobs.c.kind == JobKind.DOCUMENT,
    jobs.c.superseded_by.is_(None),
)
_UPDATE_MEMBER = members.update().where(members.c.job_id == bindparam("member_id"))


class Member(NamedTuple):
    job_id: str
    cluster_id: str | None
    position: int | None
    signature: bytes


class TypeChoice(NamedTuple):
    """What a reviewer chose for a document when naming its cluster."""

    assigned_type: str | None = None
    assigned_by: str | None = None
    excluded_type: str | None = None


def describe_unclassified_set(connection: Connection) -> str:
    """Return a string that changes whenever the set of unclassified documents does."""
    query = select(func.count(), func.sum(jobs.c.serial), func.max(jobs.c.changed_at))
    return " ".join(map(str, connection.execute(query.where(*_IS_UNCLASSIFIED)).one()))


def count_unclassified(connection: Connection) -> int:
    return connection.scalar(select(func.count()).select_from(jobs).where(*_IS_UNCLASSIFIED)) or 0


def count_members(connection: Connection) -> int:
    return connection.scalar(select(func.count()).select_from(members)) or 0


def list_new_pages(
    connection: Connection, after_serial: int, limit: int
) -> list[tuple[int, str, bytes]]:
    """Return (serial, id, serialized first page) for documents that have no signature yet."""
    is_first_page = (pages.c.upload_id == jobs.c.upload_id) & (pages.c.number == jobs.c.first_page)
    query = (
        select(jobs.c.serial, jobs.c.id, pages.c.reading)
        .join_from(jobs, pages, is_first_page)
        .where(*_IS_UNCLASSIFIED, jobs.c.serial > after_serial)
        .where(~exists().where(members.c.job_id == jobs.c.id))
        .order_by(jobs.c.serial)
    )
    return [(row.serial, row.id, row.reading) for row in connection.execute(query.limit(limit))]


def add_members(connection: Connection, signatures: Mapping[str, bytes]) -> None:
    rows = [{"job_id": job_id, "signature": value} for job_id, value in signatures.items()]
    connection.execute(members.insert(), rows)


def delete_decided_members(connection: Connection) -> None:
    # A document is briefly CLASSIFIED when its best guess changes.
    is_undecided = (jobs.c.state + "").in_([State.UNCLASSIFIED, State.CLASSIFIED])
    connection.execute(
        members.delete().where(~exists().where(jobs.c.id == members.c.job_id, is_undecided))
    )


def list_members(connection: Connection) -> list[Member]:
    """Return the members that have not been assigned a type, oldest first."""
    query = _select_members(*(members.c[name] for name in Member._fields)).order_by(jobs.c.serial)
    return [Member(*row) for row in connection.execute(query)]


def save_positions(
    connection: Connection, positions: Sequence[tuple[str, str | None, int | None]]
) -> None:
    """Store (job id, cluster id, position) for each of `positions`."""
    names = ("member_id", "cluster_id", "position")
    connection.execute(_UPDATE_MEMBER, [dict(zip(names, row, strict=True)) for row in positions])


def count_cluster_sizes(connection: Connection) -> dict[str, int]:
    """Return the size of each cluster by id, largest first."""
    query = _select_members(members.c.cluster_id, func.count()).where(
        members.c.cluster_id.is_not(None)
    )
    rows = connection.execute(query.group_by(members.c.cluster_id))
    return {row[0]: row[1] for row in sorted(rows, key=lambda row: (-row[1], row[0]))}


def list_member_ids(connection: Connection, cluster_id: str, limit: int | None = None) -> list[str]:
    """Return the ids of the documents in `cluster_id`, most typical first."""
    query = _select_members(members.c.job_id).where(members.c.cluster_id == cluster_id)
    return list(connection.scalars(query.order_by(members.c.position).limit(limit)))


def get_signatures(connection: Connection, job_ids: Collection[str]) -> dict[str, bytes]:
    """Return the signatures of `job_ids`, which must fit in one IN clause."""
    query = select(members.c.job_id, members.c.signature).where(members.c.job_id.in_(job_ids))
    return {row.job_id: row.signature for row in connection.execute(query)}


def list_untagged_members(connection: Connection) -> list[tuple[str, str | None]]:
    """Return (job id, cluster id) for members whose blob metadata names another cluster."""
    is_outdated = (
        func.coalesce(members.c.cluster_id, "") != func.coalesce(members.c.tagged_cluster_id, "")
    ) | (members.c.tagged_routings != jobs.c.routings)
    query = _select_members(members.c.job_id, members.c.cluster_id).where(is_outdated)
    return [(row.job_id, row.cluster_id) for row in connection.execute(query)]


def mark_tagged(connection: Connection, tagged_jobs: Sequence[tuple[Job, str | None]]) -> None:
    rows = [
        {"member_id": job.id, "tagged_cluster_id": cluster_id, "tagged_routings": job.routings}
        for job, cluster_id in tagged_jobs
    ]
    if rows:
        connection.execute(_UPDATE_MEMBER, rows)


def save_type_choice(connection: Connection, job_ids: Collection[str], choice: TypeChoice) -> None:
    for batch in split_into_batches(job_ids):
        connection.execute(members.update().where(members.c.job_id.in_(batch)), choice._asdict())


def get_type_choices(connection: Connection, upload_id: str) -> dict[str, TypeChoice]:
    query = (
        select(members.c.job_id, *(members.c[name] for name in TypeChoice._fields))
        .join_from(members, jobs)
        .where(jobs.c.upload_id == upload_id)
    )
    return {row[0]: TypeChoice(*row[1:]) for row in connection.execute(query)}


def list_assigned_upload_ids(connection: Connection) -> list[str]:
    """Return the uploads with documents that were assigned a type but are not filed yet."""
    query = select(jobs.c.upload_id).join_from(members, jobs).where(*_IS_UNCLASSIFIED)
    return list(connection.scalars(query.where(members.c.assigned_type > "").distinct()))


def count_assigned_members(connection: Connection) -> int:
    query = select(func.count()).select_from(members.join(jobs)).where(*_IS_UNCLASSIFIED)
    return connection.scalar(query.where(members.c.assigned_type > "")) or 0


def get_jobs(connection: Connection, job_ids: Sequence[str]) -> list[Job]:
    """Return the jobs with `job_ids`, in that order. The ids must fit in one IN clause."""
    jobs_by_id = {job.id: job for job in job_store.find_jobs(connection, jobs.c.id.in_(job_ids))}
    return [jobs_by_id[job_id] for job_id in job_ids]


def _select_members(*columns: Any) -> Select[*tuple[Any, ...]]:
    # Concatenation prevents the use of a `jobs` index, which would scan every unclassified page.
    return (
        select(*columns)
        .select_from(members.join(jobs))
        .where(jobs.c.state + "" == State.UNCLASSIFIED, members.c.assigned_type.is_(None))
    )
