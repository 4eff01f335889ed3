"""Quality sampling: a reviewer checks random documents that were published without review."""

import secrets
from typing import Literal

from sqlalchemy import Connection

from pipeline.database import jobs, quality_samples, results, versions
from pipeline.database.search import SearchCriteria
from pipeline.domain.approval import compute_content_digest
from pipeline.domain.corrections import Correction
from pipeline.domain.document_types import normalize_type_name
from pipeline.domain.error_rates import compute_interval
from pipeline.domain.fields import Json
from pipeline.domain.identifiers import ID_LENGTH
from pipeline.domain.jobs import Job
from pipeline.domain.states import State
from pipeline.runtime.forms import record_form_approval
from pipeline.runtime.services import Services
from pipeline.runtime.unit_of_work import open_transaction, retry_on_conflict
from pipeline.use_cases import decisions, revisions
from pipeline.use_cases.search_criteria import require_known_types
from shared.errors import RefusedError
from shared.sql_connection import Database

type Verdict = Literal["right", "wrong"]

MAX_SAMPLE_SIZE = 10_000


def parse_type_filter(database: Database, text: str | None) -> str | None:
    """Return the type that `text` names, or None if it is empty. Refuse an unknown type."""
    if not text:
        return None
    type_name = normalize_type_name(text) or text
    with database.open_connection() as connection:
        require_known_types(connection, SearchCriteria(types=(type_name,)))
    return type_name


def draw_sample(database: Database, count: int, type_name: str | None = None) -> list[str]:
    """Add up to `count` random documents to the sample, and return their ids."""
    if not 1 <= count <= MAX_SAMPLE_SIZE:
        raise RefusedError(f"count must be from 1 to {MAX_SAMPLE_SIZE:,}, not {count}.")

    def draw_documents() -> list[str]:
        start_id = secrets.token_hex(ID_LENGTH // 2)
        with database.begin_transaction() as connection:
            return quality_samples.draw_documents(connection, count, start_id, type_name)

    return retry_on_conflict(draw_documents)


def record_verdict(services: Services, job: Job, verdict: Verdict, actor: str) -> Job:
    """Record `verdict` for the sampled `job`.

    Return `job` if it is right, and otherwise a revision of it that waits for review.
    """
    with services.database.open_connection() as connection:
        if not quality_samples.is_pending(connection, job.id):
            raise RefusedError(f"{job.title} is not in the sample, or already has a verdict.")
        revision = versions.find_pending_revision(connection, job)
    if verdict == "wrong":
        # The revision comes first, so that a crash cannot leave a wrong document without one.
        comment = "A quality sample found it wrong."
        revision = revision or decisions.amend_document(
            services, job, Correction(), actor, comment=comment
        )
        with services.database.begin_transaction() as connection:
            quality_samples.save_verdict(connection, job.id, verdict, actor)
        services.database.flush_to_disk()
        return revision
    with open_transaction(services) as transaction:
        revisions.require_current_version(transaction.connection, job)
        if job.state != State.PUBLISHED:
            raise RefusedError(f"{job.title} was extracted again, and is not published yet.")
        # The version check ensures that the reviewer saw the current values.
        updated_job = jobs.update_job(transaction, job)
        jobs.record_event(transaction, job, "A quality sample found it right.", actor)
        quality_samples.save_verdict(transaction.connection, job.id, verdict, actor)
        if (result := results.get_result(transaction.connection, job.id)) and result.corrected:
            record_form_approval(transaction.connection, job, result.corrected)
    services.database.flush_to_disk()
    return updated_job


def build_quality_report(database: Database) -> list[Json]:
    """Return each sampled type's verdict counts, and its error rate with the 95% interval."""
    _record_revision_verdicts(database)
    with database.open_connection() as connection:
        counts = quality_samples.count_verdicts(connection)
    report = []
    for type_name in sorted({type_name for type_name, _ in counts}):
        wrong_count = counts.get((type_name, "wrong"), 0)
        checked_count = wrong_count + counts.get((type_name, "right"), 0)
        interval = compute_interval(wrong_count, checked_count)
        report.append(
            {
                "type": type_name,
                "pending": counts.get((type_name, None), 0),
                "checked": checked_count,
                "wrong": wrong_count,
                "error_rate": round(wrong_count / checked_count, 6) if checked_count else None,
                "interval": [round(bound, 6) for bound in interval],
            }
        )
    return report


def _record_revision_verdicts(database: Database) -> None:
    """Derive verdicts for sampled documents that were revised by an ordinary decision."""
    with database.open_connection() as connection:
        verdicts = []
        for job in quality_samples.list_superseded_documents(connection):
            if successor := jobs.get_job(connection, job.superseded_by or ""):
                is_same = _get_content(connection, job) == _get_content(connection, successor)
                actor = successor.approval and successor.approval["by"]
                verdicts.append((job.id, "right" if is_same else "wrong", actor or None))
    if verdicts:
        with database.begin_transaction() as connection:
            for job_id, verdict, actor in verdicts:
                quality_samples.save_verdict(connection, job_id, verdict, actor)


def _get_content(connection: Connection, job: Job) -> tuple[int, str] | None:
    result = None if job.is_retraction else results.get_result(connection, job.id)
    if result is None:
        return None
    return job.page_count, compute_content_digest(job.type, result.corrected or result.machine)
