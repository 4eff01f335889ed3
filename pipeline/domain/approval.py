"""Approvals. An approval covers only the values and findings that the reviewer saw."""

from collections.abc import Sequence

from pipeline.domain.fields import Extraction, Json
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import compute_digest
from pipeline.domain.jobs import Job

NEEDS_APPROVAL = "needs-approval"


def compute_content_digest(type_name: str | None, extraction: Extraction) -> str:
    """Return a digest of `type_name` and the field and table values of `extraction`."""
    tables = {"": [extraction.fields], **extraction.tables}
    return compute_digest(
        type_name,
        [
            (name, [sorted((column, cell.value) for column, cell in row.items()) for row in rows])
            for name, rows in sorted(tables.items())
        ],
    )


def create_approval(job: Job, extraction: Extraction, actor: str) -> Json:
    """Return a record that `actor` approved `extraction` and the blocking findings of `job`."""
    accepted_findings = [
        [finding.code, finding.message] for finding in job.findings if finding.is_blocking
    ]
    accepted_findings += job.approval["findings"] if job.approval else []
    return {
        "by": actor,
        "content": compute_content_digest(job.type, extraction),
        "findings": accepted_findings,
    }


def get_valid_approval(job: Job, extraction: Extraction) -> Json | None:
    """Return the approval of `job`, or None if the values in `extraction` have changed since."""
    is_valid = job.approval and job.approval["content"] == compute_content_digest(
        job.type, extraction
    )
    return job.approval if is_valid else None


def apply_approval(
    job: Job, findings: Sequence[Finding], approval: Json | None, is_in_corrected_file: bool = False
) -> tuple[Finding, ...]:
    """Return `findings` with those covered by `approval` downgraded to notes.

    Without an approval, append a blocking finding if `job.needs_approval` is set.
    """
    if approval:
        return tuple(
            Finding(
                finding.code,
                "note",
                f"{finding.message} Accepted by {approval['by']}.",
                finding.field,
            )
            if [finding.code, finding.message] in approval["findings"]
            else finding
            for finding in findings
        )
    if not job.needs_approval:
        return tuple(findings)
    reason = "A person has changed it"
    if job.supersedes:
        reason = "It replaces an earlier version"
    elif is_in_corrected_file:
        reason = "Its file was uploaded as a new version of another document"
    return (*findings, Finding(NEEDS_APPROVAL, "business", f"{reason}, so it needs approval."))
