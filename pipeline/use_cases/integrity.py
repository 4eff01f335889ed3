"""Verification of stored blobs against the checksums in SQL, and restoration of damaged ones."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Literal

from pipeline.database import job_queries, jobs, notices, stored_blobs
from pipeline.database.publications import Publication
from pipeline.domain.identifiers import derive_id, parse_short_id
from pipeline.domain.jobs import Job
from pipeline.domain.states import JobKind, State
from pipeline.runtime.document_files import (
    get_routed_location,
    load_upload,
    open_part_file,
    open_upload,
)
from pipeline.runtime.original_files import DEFAULT_CONTENT_TYPE
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.stages.route import build_unclassified_metadata
from shared.errors import InternalError, NotFoundError, UnusableInputError
from shared.sql_connection import get_utc_now
from shared.storage.blobs import compute_sha256
from shared.storage.names import INCOMING, QUARANTINED, REVIEWED, UNCLASSIFIED

type Problem = Literal["missing", "altered", "unreadable"]

DAMAGED_NOTICE_ORIGIN = "integrity"
_RESTORED_NOTICE_ORIGIN = "integrity-restored"
_RESTORED_NOTICE_LIFETIME = timedelta(days=7)


@dataclass(frozen=True)
class ExpectedBlob:
    kind: Literal["original", "part", "record"]
    location: str
    sha256: str
    job: Job
    # For a record: the delivered revision, then later ones, which may be written at any moment.
    revisions: Sequence[Publication] = ()

    @property
    def notice_id(self) -> str:
        return derive_id("integrity", self.location)


@dataclass(frozen=True)
class Damage:
    blob: ExpectedBlob
    problem: Problem
    is_restored: bool = False
    # Where the altered content was saved before it was overwritten.
    backup_location: str | None = None

    @property
    def message(self) -> str:
        summary = f"The {self.blob.kind} of {self.blob.job.title}"
        if self.is_restored:
            backup_note = self.backup_location and f" The altered copy is {self.backup_location}."
            return f"{summary} was {self.problem} and has been restored.{backup_note or ''}"
        advice = "Restore it from a backup."
        if self.problem == "unreadable":
            advice = "Check its permissions, and that it fits in MAILROOM_TEMP_MB."
        elif self.blob.kind == "original":
            deletion = "delete it and " if self.problem == "altered" else ""
            advice = f"Restore it from a backup, or {deletion}put the file in {INCOMING} again."
        return f"{summary} is {self.problem}. {advice}"


def list_expected_blobs(services: Services, batch: Sequence[Job]) -> list[ExpectedBlob]:
    """Return the blobs of the jobs in `batch`. An original precedes the parts made from it."""
    with services.database.open_connection() as connection:
        upload_ids = [job.id for job in batch if job.kind == JobKind.UPLOAD]
        originals = stored_blobs.get_originals(connection, upload_ids)
        revisions_by_job_id = stored_blobs.get_current_publications(connection, batch)
    blobs = []
    for job in batch:
        if job.id in originals:
            blobs.append(ExpectedBlob("original", *originals[job.id], job))
        # A CLASSIFIED job is about to get a new part, and a REPLACED one has none.
        has_part = job.state not in (State.CLASSIFIED, State.REPLACED)
        if has_part and job.sha256 and (location := get_routed_location(job)):
            blobs.append(ExpectedBlob("part", location, job.sha256, job))
        if revisions := revisions_by_job_id.get(job.id):
            location = stored_blobs.get_record_location(revisions[0])
            sha256 = compute_sha256(revisions[0].body)
            blobs.append(ExpectedBlob("record", location, sha256, job, revisions))
    return blobs


def verify_jobs(services: Services, batch: Sequence[Job]) -> Iterator[tuple[Job, list[Damage]]]:
    """Verify, restore and report the blobs of each job in `batch`. Yield (job, its damage)."""
    blobs = list_expected_blobs(services, batch)
    with services.database.open_connection() as connection:
        open_notice_ids = notices.find_notice_ids(
            connection, DAMAGED_NOTICE_ORIGIN, [blob.notice_id for blob in blobs]
        )
    blobs_by_job_id: dict[str, list[ExpectedBlob]] = {}
    for blob in blobs:
        blobs_by_job_id.setdefault(blob.job.id, []).append(blob)
    for job in batch:
        damages = []
        for blob in blobs_by_job_id.get(job.id, ()):
            if damage := _verify_blob(services, blob):
                _report_damage(services, damage)
                damages.append(damage)
            elif blob.notice_id in open_notice_ids:
                notices.delete_notice(services.database, blob.notice_id)
        yield job, damages


def expire_restoration_notices(services: Services) -> None:
    cutoff_time = get_utc_now() - _RESTORED_NOTICE_LIFETIME
    notices.delete_stale_notices(services.database, _RESTORED_NOTICE_ORIGIN, cutoff_time)


def _verify_blob(services: Services, blob: ExpectedBlob) -> Damage | None:
    problem = _find_problem(services, blob)
    # A concurrent step commits before it deletes a blob, so SQL is read again to exclude one.
    if problem is None or not _is_still_expected(services, blob):
        return None
    if problem == "missing" and blob.kind == "part" and _is_moved_for_review(services, blob.job):
        return None
    damage = Damage(blob, problem)
    if problem != "unreadable":
        # These errors mean that the source is damaged too.
        with suppress(NotFoundError, InternalError, UnusableInputError, PermissionError):
            return _restore_blob(services, damage)
    return damage


def _find_problem(services: Services, blob: ExpectedBlob) -> Problem | None:
    try:
        if not (stored_blob := services.blobs.find_blob(blob.location)):
            return "missing"
        with services.files.open_and_hash(blob.location, None, stored_blob.size) as (_, sha256):
            later_digests = (compute_sha256(revision.body) for revision in blob.revisions[1:])
            return None if sha256 == blob.sha256 or sha256 in later_digests else "altered"
    except NotFoundError:
        return "missing"
    except PermissionError, IsADirectoryError, InternalError:
        return "unreadable"


def _is_still_expected(services: Services, blob: ExpectedBlob) -> bool:
    with services.database.open_connection() as connection:
        job = jobs.get_job(connection, blob.job.id)
    return any(
        replace(current_blob, job=blob.job) == blob
        for current_blob in list_expected_blobs(services, [job] if job else [])
    )


def _is_moved_for_review(services: Services, job: Job) -> bool:
    """Return whether the part of `job` is in `reviewed-files`, as a decision not yet applied."""
    return any(
        job.id.startswith(parse_short_id(blob.name) or "-")
        for page, _ in services.blobs.list_blob_pages(REVIEWED)
        for blob in page
    )


def _restore_blob(services: Services, damage: Damage) -> Damage:
    """Rewrite the blob of `damage` if its exact bytes can be rebuilt."""
    blob, job = damage.blob, damage.blob.job
    content_type = load_upload(services, job).content_type or DEFAULT_CONTENT_TYPE
    is_unclassified = blob.location.startswith(f"{UNCLASSIFIED}/") and job.findings
    with _open_rebuilt_content(services, blob) as content:
        if compute_sha256(content) != blob.sha256:
            return damage
        backup_location = _back_up_blob(services, blob) if damage.problem == "altered" else None
        if not _is_still_expected(services, blob):
            return damage
        services.blobs.put_blob(
            blob.location,
            content,
            "application/json" if blob.kind == "record" else content_type,
            build_unclassified_metadata(job, job.findings[0]) if is_unclassified else None,
            overwrite=damage.problem == "altered",
        )
    return replace(damage, is_restored=True, backup_location=backup_location)


def _open_rebuilt_content(
    services: Services, blob: ExpectedBlob
) -> AbstractContextManager[Path | bytes]:
    if blob.kind == "record":
        return nullcontext(blob.revisions[0].body)
    if blob.kind == "part":
        upload, pages = load_upload(services, blob.job), blob.job.pages
        return open_part_file(services, upload, pages) if pages else open_upload(services, upload)
    # The part of a file that holds a single document is a copy of that file.
    with services.database.open_connection() as connection:
        identical_jobs = job_queries.find_jobs_by_checksum(connection, blob.sha256)
    for location in filter(None, map(get_routed_location, identical_jobs)):
        if services.blobs.find_blob(location):
            return services.files.open_verified(location, blob.sha256)
    raise NotFoundError(f"{blob.location} has no other copy.")


def _back_up_blob(services: Services, blob: ExpectedBlob) -> str:
    """Copy the altered `blob`, which may hold someone's work, and return the copy's location."""
    with services.files.open_and_hash(blob.location, None) as (path, sha256):
        # The content has not been scanned. The extension prevents a double click from opening it.
        location = f"{QUARANTINED}/altered/{blob.location}.{sha256[:8]}.altered"
        services.blobs.put_blob(location, path)
    return location


def _report_damage(services: Services, damage: Damage) -> None:
    blob, database = damage.blob, services.database
    if damage.is_restored:
        origin, code = _RESTORED_NOTICE_ORIGIN, "restored-file"
        with open_transaction(services) as transaction:
            jobs.record_event(transaction, blob.job, damage.message)
    else:
        origin, code = DAMAGED_NOTICE_ORIGIN, f"{damage.problem}-file"
        if notices.renew_notices(database, [blob.notice_id]).get(blob.notice_id) == code:
            return
    notices.save_notice(database, blob.notice_id, origin, blob.location, code, damage.message)
