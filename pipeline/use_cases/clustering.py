"""Keep the clusters of unclassified documents, and their blob metadata, up to date."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy.exc import IntegrityError

from pipeline.database import clusters, key_values
from pipeline.database.clusters import Member
from pipeline.database.uploads import split_into_batches
from pipeline.domain.identifiers import derive_id
from pipeline.engines import cluster_sandbox_api
from pipeline.runtime.document_files import get_routed_location
from pipeline.runtime.services import Services
from pipeline.stages.route import build_unclassified_metadata
from shared.sql_connection import get_utc_now

# Later documents are clustered when earlier ones have been decided.
MAX_MEMBER_COUNT = 100_000
_MIN_DOCUMENT_COUNT = 3
_BATCH_SIZE = 200
_STATE_KEY = "clusters"
# After clustering, a timer waits this many times its duration before clustering again.
_COOLDOWN_FACTOR = 5
_MAX_COOLDOWN = timedelta(minutes=10)


def update_clusters(services: Services, deadline: float = math.inf) -> bool:
    """Cluster the unclassified documents if they have changed.

    Return False if work is left at `deadline`, a value of time.monotonic().
    """
    with services.database.open_connection() as connection:
        state = key_values.get_value(connection, _STATE_KEY) or {}
        description = clusters.describe_unclassified_set(connection)
        if not state and clusters.count_unclassified(connection) < _MIN_DOCUMENT_COUNT:
            return True
    is_cooling_down = (
        state
        and math.isfinite(deadline)
        and timedelta(0) < datetime.fromisoformat(state["next_at"]) - get_utc_now() <= _MAX_COOLDOWN
    )
    if description != state.get("documents") and not is_cooling_down:
        with services.database.begin_transaction() as connection:
            clusters.delete_decided_members(connection)
        if not _add_signatures(services, deadline):
            return False
        started_at = time.monotonic()
        _assign_clusters(services)
        cooldown = timedelta(seconds=_COOLDOWN_FACTOR * (time.monotonic() - started_at))
        next_time = get_utc_now() + min(cooldown, _MAX_COOLDOWN)
        state = {"documents": description, "next_at": next_time.isoformat()}
        key_values.set_value(services.database, _STATE_KEY, state)
    if not state.get("is_tagged"):
        if not _tag_blobs(services, deadline):
            return False
        key_values.set_value(services.database, _STATE_KEY, state | {"is_tagged": True})
    return True


def _add_signatures(services: Services, deadline: float) -> bool:
    with services.database.open_connection() as connection:
        capacity = MAX_MEMBER_COUNT - clusters.count_members(connection)
    last_serial = 0
    while capacity > 0:
        with services.database.open_connection() as connection:
            rows = clusters.list_new_pages(connection, last_serial, min(capacity, _BATCH_SIZE))
        if not rows:
            break
        if last_serial and time.monotonic() > deadline:
            return False
        serials, job_ids, pages = zip(*rows, strict=True)
        signatures = services.sandbox.call_function(
            cluster_sandbox_api.compute_page_signatures, pages
        )
        # If another process has added some of them, the next query returns only the others.
        with suppress(IntegrityError):
            with services.database.begin_transaction() as connection:
                clusters.add_members(connection, dict(zip(job_ids, signatures, strict=True)))
            last_serial, capacity = serials[-1], capacity - len(rows)
    return True


def _assign_clusters(services: Services) -> None:
    with services.database.open_connection() as connection:
        members = clusters.list_members(connection)
    groups = (
        services.sandbox.call_function(
            cluster_sandbox_api.cluster_signatures, [member.signature for member in members]
        )
        if len(members) >= _MIN_DOCUMENT_COUNT
        else []
    )
    positions: dict[int, tuple[str, int]] = {}
    used_ids: set[str] = set()
    for group in groups:
        cluster_id = _choose_cluster_id([members[index] for index in group], used_ids)
        used_ids.add(cluster_id)
        positions |= {index: (cluster_id, position) for position, index in enumerate(group)}
    changes: list[Any] = [
        (member.job_id, *position)
        for index, member in enumerate(members)
        if (position := positions.get(index, (None, None))) != (member.cluster_id, member.position)
    ]
    if changes:
        with services.database.begin_transaction() as connection:
            clusters.save_positions(connection, changes)


def _choose_cluster_id(members: Sequence[Member], used_ids: set[str]) -> str:
    """Return the previous id of most `members`, so that a cluster keeps its id as it grows."""
    id_counts = Counter(member.cluster_id for member in members)
    for cluster_id, _ in id_counts.most_common():
        if cluster_id and cluster_id not in used_ids:
            return cluster_id
    return derive_id("cluster", *sorted(member.job_id for member in members))


def _tag_blobs(services: Services, deadline: float) -> bool:
    """Write each member's cluster id to the metadata of its blob."""
    with services.database.open_connection() as connection:
        cluster_ids = dict(clusters.list_untagged_members(connection))
    for batch_index, job_ids in enumerate(split_into_batches(cluster_ids, _BATCH_SIZE)):
        if batch_index and time.monotonic() > deadline:
            return False
        with services.database.open_connection() as connection:
            jobs = clusters.get_jobs(connection, job_ids)
        for job in jobs:
            if job.type is None and job.findings and (location := get_routed_location(job)):
                metadata = build_unclassified_metadata(job, job.findings[0])
                if cluster_id := cluster_ids[job.id]:
                    metadata["cluster"] = cluster_id
                services.blobs.set_metadata(location, metadata)
        with services.database.begin_transaction() as connection:
            clusters.mark_tagged(connection, [(job, cluster_ids[job.id]) for job in jobs])
    return True
