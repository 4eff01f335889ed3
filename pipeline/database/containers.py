"""Queries on container files and their members."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Connection, func, select

from pipeline.database.tables import jobs, uploads
from pipeline.domain.states import JobKind, State


def build_upload_filter(upload_ids: Collection[str]) -> ColumnElement[bool]:
    """Match the jobs of `upload_ids` and of their members. Each id is bound twice."""
    return jobs.c.upload_id.in_(upload_ids) | jobs.c.root_id.in_(upload_ids)


def build_member_filter(container_id: str) -> ColumnElement[bool]:
    """Match the jobs of the direct members of the nested container `container_id`."""
    container = jobs.alias("container")
    root_id = select(container.c.root_id).where(container.c.id == container_id).scalar_subquery()
    # Only `root_id` is indexed.
    return (jobs.c.root_id == root_id) & (jobs.c.container_id == container_id)


def get_nesting_depth(connection: Connection, upload_id: str) -> int:
    """Return the number of container files that enclose `upload_id`."""
    depth = 0
    while upload_id := connection.scalar(select(jobs.c.container_id).filter_by(id=upload_id)) or "":
        depth += 1
    return depth


def count_member_files(connection: Connection, root_id: str) -> int:
    """Count the members of `root_id`, at every depth, that are neither ignored nor unpacked."""
    query = select(func.count()).where(
        jobs.c.root_id == root_id,
        jobs.c.kind == JobKind.UPLOAD,
        jobs.c.state.not_in([State.IGNORED, State.UNPACKED]),
    )
    return connection.scalar(query) or 0


def add_member_totals(
    connection: Connection, root_id: str, member_count: int, size_bytes: int
) -> None:
    connection.execute(
        uploads.update()
        .where(uploads.c.id == root_id)
        .values(
            member_count=func.coalesce(uploads.c.member_count, 0) + member_count,
            unpacked_bytes=func.coalesce(uploads.c.unpacked_bytes, 0) + size_bytes,
        )
    )
