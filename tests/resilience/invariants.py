"""Invariants that must hold when the pipeline is idle, regardless of earlier failures."""

import json
from collections import defaultdict
from itertools import pairwise

from sqlalchemy import select

from pipeline.database import jobs, publications, tables, uploads
from pipeline.domain.states import JobKind, State, can_transition
from pipeline.runtime.document_files import get_routed_location
from shared.storage.blobs import compute_sha256
from shared.storage.names import CONTAINERS, INPUT_CONTAINERS


def list_all_jobs(database):
    with database.open_connection() as connection:
        return jobs.find_jobs(connection)


def select_all_rows(database, table):
    with database.open_connection() as connection:
        return connection.execute(select(table).order_by(*table.primary_key)).all()


def get_state_histories(database):
    states_by_job = defaultdict(list)
    for event in select_all_rows(database, tables.events):
        states_by_job[event.job_id].append(State(event.state))
    return states_by_job


def assert_consistent(services):
    unfinished_jobs = [
        job for job in list_all_jobs(services.database) if job.due_at or job.claimed_by
    ]
    assert unfinished_jobs == []
    assert State.READING not in {job.state for job in list_all_jobs(services.database)}
    assert select_all_rows(services.database, tables.deletions) == []
    assert_rows_consistent(services.database)
    assert_blobs_match_sql(services)


def assert_rows_consistent(database):
    """Assert that each page is in exactly one active document and that all state transitions are
    allowed.
    """
    all_jobs, states_by_job, pages_by_upload = (
        list_all_jobs(database),
        get_state_histories(database),
        defaultdict(list),
    )
    # A revision has the pages of its predecessor, and a discarded one returns them.
    upload_id_by_job = {job.id: job.upload_id for job in all_jobs}
    revised_ids = {
        job.supersedes
        for job in all_jobs
        if upload_id_by_job.get(job.supersedes) == job.upload_id and job.state != State.REPLACED
    } | {job.id for job in all_jobs if upload_id_by_job.get(job.superseded_by) == job.upload_id}
    for job in all_jobs:
        states = states_by_job[job.id]
        assert states[-1] == job.state
        assert all(
            previous_state == next_state or can_transition(previous_state, next_state)
            for previous_state, next_state in pairwise([None, *states])
        ), states
        if (
            job.kind == JobKind.DOCUMENT
            and job.state != State.REPLACED
            and job.id not in revised_ids
        ):
            pages_by_upload[job.upload_id] += job.pages
    page_counts = {
        upload.id: upload.page_count for upload in select_all_rows(database, tables.uploads)
    }
    assert {
        upload_id: sorted(page_numbers) for upload_id, page_numbers in pages_by_upload.items()
    } == {
        job.id: list(range(1, page_counts[job.id] + 1))
        for job in all_jobs
        if job.state == State.SPLIT
    }


def assert_blobs_match_sql(services):
    """Assert that the stored blobs and their checksums are exactly those that SQL references."""
    expected = {}
    with services.database.open_connection() as connection:
        for job in jobs.find_jobs(connection, tables.jobs.c.kind != JobKind.RANGE):
            upload = uploads.get_upload(connection, job.upload_id)
            if upload.stored_at and job.kind != JobKind.EXAMPLE:
                expected[upload.stored_at] = upload.sha256
            if get_routed_location(job) or job.state == State.QUARANTINED:
                expected[job.location] = job.sha256
            if job.state == State.PUBLISHED or publications.has_delivered_revision(
                connection, job.id
            ):
                revisions = select(tables.publications).filter_by(job_id=job.id)
                delivered_rows = [row for row in connection.execute(revisions) if row.delivered_at]
                body = max(delivered_rows, key=lambda row: row.revision).body
                expected[f"published-documents/{job.type}/{job.id}.json"] = compute_sha256(body)
    actual, download_path = {}, services.temp_directory / "checked"
    for container in {
        *CONTAINERS,
        *(expected_location.partition("/")[0] for expected_location in expected),
    } - {*INPUT_CONTAINERS}:
        for location in list_blob_locations(services, container):
            services.blobs.download_blob(location, download_path)
            actual[location] = compute_sha256(download_path)
    assert actual == expected


def list_blob_locations(services, container):
    return [blob.location for page, _ in services.blobs.list_blob_pages(container) for blob in page]


def assert_one_body_per_key(posts):
    """Assert that `posts` with the same idempotency key have the same body.

    Return the records by key.
    """
    bodies_by_key = defaultdict(set)
    for post in posts:
        bodies_by_key[post.key].add(post.body)
    assert [key for key, distinct_bodies in bodies_by_key.items() if len(distinct_bodies) > 1] == []
    records = {
        key: json.loads(distinct_bodies.pop()) for key, distinct_bodies in bodies_by_key.items()
    }
    assert all(record["key"] == key for key, record in records.items())
    return records
