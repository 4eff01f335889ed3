"""Unpacking step: register each member of a container file as an upload of its own.

Members have deterministic ids and are committed in batches, so a repeated attempt skips those that
exist. The container becomes UNPACKED only after the last batch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipeline.database import containers, jobs, uploads
from pipeline.database.transaction import Transaction
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import derive_id
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.members import (
    ContainerListing,
    Member,
    check_member_count,
    check_nesting_depth,
    check_unpacked_size,
)
from pipeline.domain.states import JobKind, State
from pipeline.engines import container_api
from pipeline.runtime.document_files import get_routed_location, load_upload, open_upload
from pipeline.runtime.original_files import commit_original, write_original
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.runtime.upload_registration import SUBMITTED_PREFIX, register_upload
from shared.errors import ConflictError, UnusableInputError
from shared.settings import MEGABYTE, Limits
from shared.sql_connection import get_utc_now

_MAX_BATCH_MEMBERS = 500
_MAX_BATCH_BYTES = 128 * MEGABYTE


def list_container(services: Services, job: Job, upload: Upload) -> ContainerListing:
    with open_upload(services, upload) as path:
        return services.sandbox.call_function(
            container_api.list_members, path, job.source.rpartition("/")[2]
        )


def unpack_container(
    services: Services, job: Job, upload: Upload, listing: ContainerListing
) -> Job:
    """Register the members in `listing`, and transition `job` to UNPACKED.

    Raise UnusableInputError if the container itself needs review.
    """
    _check_not_locked(listing)
    members = [
        _apply_size_limit(member, upload, services.settings.limits) for member in listing.members
    ]
    new_members = _select_new_members(services, job, members)
    for batch in _split_into_batches(new_members, upload, services.settings.limits):
        staged_members = _stage_members(services, upload, batch)
        try:
            with open_transaction(services) as transaction:
                _register_members(transaction, job, listing, staged_members)
        except ConflictError:
            _delete_orphaned_copies(services, job, batch)
            raise
    if all(member.ignore_reason for member in members):
        raise _make_empty_error(listing)
    location = write_original(services, job, upload)
    with open_transaction(services) as transaction:
        updated_job = jobs.transition_job(
            transaction,
            job,
            State.UNPACKED,
            note=f"Members: {len(members):,}",
            location=location,
            findings=(),
            message=listing.message or job.message,
        )
        commit_original(transaction, upload, location)
        # The container was previously held as unusable.
        if routed_location := get_routed_location(job):
            transaction.schedule_blob_deletion(routed_location)
    return updated_job


def restage_member(services: Services, job: Job) -> None:
    """Copy the member `job` from its container to `incoming-files` again, after it was lost."""
    with services.database.open_connection() as connection:
        container = jobs.get_job(connection, job.container_id or "")
    assert container
    upload = load_upload(services, container)
    members = list_container(services, container, upload).members
    _stage_members(
        services,
        upload,
        [member for member in members if _derive_member_id(container.id, member) == job.id],
    )


def _derive_member_id(container_id: str, member: Member) -> str:
    return derive_id(container_id, "member", member.index)


def _stage_members(services: Services, upload: Upload, members: Sequence[Member]) -> list[Member]:
    """Copy `members` to `incoming-files`. Return them, with a finding for each that is corrupt."""
    unpackable_members = [member for member in members if member.is_unpackable]
    if not unpackable_members:
        return list(members)
    assert upload.stored_at and upload.sha256
    with services.files.open_with_output_directory(
        upload.stored_at, upload.sha256, upload.size, _sum_sizes(members)
    ) as (path, directory):
        indexes = [member.index for member in unpackable_members]
        findings = services.sandbox.call_function(
            container_api.write_members, path, indexes, directory
        )
        for member in unpackable_members:
            if member.index not in findings:
                location = SUBMITTED_PREFIX + _derive_member_id(upload.id, member)
                services.blobs.put_blob(location, directory / str(member.index))
    return [
        replace(member, finding=findings.get(member.index, member.finding)) for member in members
    ]


def _sum_sizes(members: Sequence[Member]) -> int:
    return sum(member.size for member in members if member.is_unpackable)


def _check_not_locked(listing: ContainerListing) -> None:
    """Hold a fully encrypted archive as one job, instead of one for each member."""
    findings = {member.finding for member in listing.members if not member.ignore_reason}
    if len(findings) == 1 and (finding := findings.pop()) and finding.code == "locked":
        raise UnusableInputError(finding.code, finding.message)


def _make_empty_error(listing: ContainerListing) -> UnusableInputError:
    if listing.message is None:
        return UnusableInputError("empty", "The file contains no documents.")
    message = (
        "The message has no attached document. If its text is the document or links to one, "
        "save that as a PDF and upload it."
    )
    return UnusableInputError("no-attachment", message)


def _get_free_temp_bytes(upload: Upload, limits: Limits) -> float:
    """Return the part of the temporary disk budget that the container itself leaves."""
    return (limits.temp_megabytes or float("inf")) * MEGABYTE - upload.size


def _apply_size_limit(member: Member, upload: Upload, limits: Limits) -> Member:
    if member.size > limits.file_megabytes * MEGABYTE:
        limit = f"the limit is {limits.file_megabytes:,} MB (MAILROOM_MAX_FILE_MB)"
    elif member.size > _get_free_temp_bytes(upload, limits):
        limit = (
            f"does not fit beside its container in {limits.temp_megabytes:,} MB (MAILROOM_TEMP_MB)"
        )
    else:
        return member
    message = (
        f"It has {member.size / MEGABYTE:,.1f} MB when unpacked, and {limit}. "
        "Unpack it and upload it separately."
    )
    return replace(member, finding=member.finding or Finding("too-large", "file", message))


def _select_new_members(services: Services, job: Job, members: Sequence[Member]) -> list[Member]:
    """Return the `members` that no earlier attempt registered, if they are within the limits."""
    members_by_id = {_derive_member_id(job.id, member): member for member in members}
    with services.database.open_connection() as connection:
        check_nesting_depth(containers.get_nesting_depth(connection, job.id) + 1)
        root_upload = uploads.get_upload(connection, job.root_id or job.id)
        existing_ids = uploads.find_existing_ids(connection, members_by_id)
    new_members = [members_by_id[key] for key in members_by_id if key not in existing_ids]
    check_member_count((root_upload.member_count or 0) + len(new_members))
    check_unpacked_size((root_upload.unpacked_bytes or 0) + _sum_sizes(new_members))
    return new_members


def _split_into_batches(
    members: Sequence[Member], upload: Upload, limits: Limits
) -> Iterator[list[Member]]:
    max_bytes = min(_MAX_BATCH_BYTES, _get_free_temp_bytes(upload, limits))
    batch: list[Member] = []
    batch_bytes = 0
    for member in members:
        size_bytes = _sum_sizes([member])
        if batch and (len(batch) == _MAX_BATCH_MEMBERS or batch_bytes + size_bytes > max_bytes):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(member)
        batch_bytes += size_bytes
    if batch:
        yield batch


def _register_members(
    transaction: Transaction, container: Job, listing: ContainerListing, members: Sequence[Member]
) -> None:
    connection = transaction.connection
    current_job = jobs.lock_job(transaction, container.id)
    if not current_job or current_job.version != container.version:
        raise ConflictError(f"Container {container.id} was claimed by another worker.")
    root_id = container.root_id or container.id
    containers.add_member_totals(connection, root_id, len(members), _sum_sizes(members))
    for member in members:
        member_id, current_time = _derive_member_id(container.id, member), get_utc_now()
        job = Job(
            id=member_id,
            kind=JobKind.UPLOAD,
            upload_id=member_id,
            state=State.IGNORED if member.ignore_reason else State.UPLOADED,
            source=f"{container.source}/{member.name}",
            created_at=current_time,
            changed_at=current_time,
            findings=(Finding("ignored", "note", f"{member.ignore_reason}."),)
            if member.ignore_reason
            else (),
            container_id=container.id,
            root_id=root_id,
            message=listing.message or container.message,
            supersedes=container.supersedes,
        )
        # A corrupt header can declare a size that overflows the column.
        size_bytes = min(member.size, 2**62)
        register_upload(
            transaction,
            Upload(member_id, SUBMITTED_PREFIX + member_id, None, size_bytes),
            job,
            note=member.ignore_reason or f"Unpacked from {container.source}",
            blocking_finding=None if member.ignore_reason else member.finding,
        )


def _delete_orphaned_copies(services: Services, container: Job, members: Sequence[Member]) -> None:
    """Delete the staged copies of `members` that the winning worker has already ingested."""
    for member in members:
        member_id = _derive_member_id(container.id, member)
        with services.database.open_connection() as connection:
            member_job = jobs.get_job(connection, member_id)
        if member_job and member_job.sha256:
            services.blobs.delete_blob(SUBMITTED_PREFIX + member_id)
