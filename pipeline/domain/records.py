"""The public JSON record of a document, used in `--json` output, the API and publications."""

from datetime import datetime

from pipeline.domain.fields import Json
from pipeline.domain.jobs import Job


def format_timestamp(utc_time: datetime) -> str:
    return f"{utc_time.isoformat(timespec='seconds')}Z"


def build_record(job: Job, extraction: Json | None, scores: Json | None) -> Json:
    return {
        "id": job.id,
        "source": job.source,
        "pages": list(job.pages),
        "type": job.type,
        "state": job.state.value,
        "location": job.location,
        "fields": extraction["fields"] if extraction else {},
        "tables": extraction["tables"] if extraction else {},
        "findings": [vars(finding) for finding in job.findings],
        "reason": job.reason,
        "confidence": job.confidence,
        "best_guess": job.best_guess,
        "scores": scores or {},
        "sha256": job.sha256,
        "upload_id": job.upload_id,
        "container_id": job.container_id,
        "message": job.message,
        "split_at": format_timestamp(job.created_at) if job.pages else None,
        "approved_by": job.approval["by"] if job.approval else None,
        "supersedes": job.supersedes,
        "superseded_by": job.superseded_by,
        **({"retracted": True} if job.is_retraction else {}),
        "error": job.error,
    }
