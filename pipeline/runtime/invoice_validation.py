"""Validation of an invoice or receipt against earlier documents and master data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection

from pipeline.database import fingerprints, history, jobs
from pipeline.domain.fields import Extraction, Json
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import SHORT_ID_LENGTH
from pipeline.domain.jobs import Job
from pipeline.domain.pages import Page
from pipeline.domain.validation.assessment import assess_invoice, compute_ocr_confidence
from pipeline.domain.validation.suppliers import compute_duplicate_keys
from pipeline.domain.validation.typed_values import TypedValues, normalize_identifier
from pipeline.runtime.supplier_checks import SupplierCheck, check_supplier
from shared.settings import Policy
from shared.sql_connection import get_utc_now

_MAX_AMOUNT = 10**15


@dataclass(frozen=True)
class ValidationResult:
    findings: tuple[Finding, ...]
    should_reject: bool = False
    scores: Json = field(default_factory=dict)
    columns: dict[str, Any] = field(default_factory=dict)
    # Fingerprint ranks among duplicates.
    rank_by_digest: dict[str, int] = field(default_factory=dict)
    # None unless the document is an invoice or receipt.
    supplier_check: SupplierCheck | None = None


def validate_invoice(
    connection: Connection,
    job: Job,
    extraction: Extraction,
    pages: Sequence[Page],
    predecessors: Sequence[Job],
    policy: Policy,
) -> ValidationResult:
    document_type, predecessor_ids = job.type or "", {other_job.id for other_job in predecessors}
    check = check_supplier(
        connection, job, TypedValues(extraction, policy.min_confidence), pages, predecessor_ids
    )
    matches = fingerprints.find_matches(
        connection, job.id, compute_duplicate_keys(document_type, check.extraction, pages)
    )
    accepted_later_jobs = [
        later_job for later_job in matches.later_jobs if later_job.state in history.ACCEPTED_STATES
    ]
    duplicates = [
        other_job
        for other_job in matches.earlier_jobs + accepted_later_jobs
        if other_job.id not in predecessor_ids
    ]
    # A new version takes the rank of its published predecessor, ahead of that one's waiting copies.
    if any(
        earlier_job.id in predecessor_ids and earlier_job.state in history.ACCEPTED_STATES
        for earlier_job in matches.earlier_jobs
    ):
        duplicates = [other for other in duplicates if other.state in history.ACCEPTED_STATES]
    original = duplicates[0] if duplicates else None
    if not original and check.same_sale_job_id:
        original = jobs.get_job(connection, check.same_sale_job_id)
    supplier_history = replace(
        check.history,
        duplicate_of=f"{original.title} ({original.id[:SHORT_ID_LENGTH]})" if original else None,
        is_number_or_name_altered=not duplicates,
    )
    assessment = assess_invoice(
        document_type,
        check.extraction,
        compute_ocr_confidence(pages),
        supplier_history,
        policy,
        get_utc_now().date(),
    )
    columns = _build_search_columns(TypedValues(check.extraction, policy.min_confidence))
    return ValidationResult(
        assessment.findings,
        assessment.should_reject,
        assessment.scores,
        columns | {"supplier_key": check.supplier.known.key or None, "grade": assessment.grade},
        matches.rank_by_digest,
        check,
    )


def _build_search_columns(values: TypedValues) -> dict[str, Any]:
    total, iban = values.get_amount("total_amount"), normalize_identifier(values.get_text("iban"))
    currency = values.get_text("currency")
    return {
        "issue_date": values.get_date("issue_date"),
        "amount": float(total) if total is not None and abs(total) < _MAX_AMOUNT else None,
        "currency": currency if len(currency) == 3 and currency.isascii() else None,
        "iban": iban if 0 < len(iban) <= 34 and iban.isascii() else None,
    }
