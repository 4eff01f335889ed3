"""Assessment of an invoice or receipt: findings, scores, risk grade and rejection decision."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import date

from pipeline.domain.fields import Extraction, Json
from pipeline.domain.findings import Finding
from pipeline.domain.validation.arithmetic import run_arithmetic_checks
from pipeline.domain.validation.business_rules import SupplierHistory, find_rule_violations
from pipeline.domain.validation.grade import compute_grade, rate_receivable, rate_validation
from pipeline.domain.validation.key_fields import check_key_fields
from pipeline.domain.validation.scores import (
    collect_fraud_signals,
    compute_fraud_score,
    compute_ocr_confidence,
    compute_quality_score,
)
from pipeline.domain.validation.typed_values import TypedValues
from shared.settings import Policy

__all__ = ["Assessment", "SupplierHistory", "assess_invoice", "compute_ocr_confidence"]


@dataclass(frozen=True)
class Assessment:
    findings: tuple[Finding, ...]
    should_reject: bool
    grade: str
    scores: Json


def assess_invoice(
    document_type: str,
    extraction: Extraction,
    ocr_confidence: float,
    history: SupplierHistory,
    policy: Policy,
    today: date,
) -> Assessment:
    """Validate and score `extraction`, which includes user corrections that may be malformed."""
    values = TypedValues(extraction, policy.min_confidence)
    extractor_findings = [
        finding for finding in extraction.findings if not _is_resolved(finding, values)
    ]
    arithmetic_checks = run_arithmetic_checks(document_type, values)
    violations = find_rule_violations(values, arithmetic_checks, history, today)
    findings = dict.fromkeys(
        [
            *extractor_findings,
            *check_key_fields(document_type, values),
            *(violation.finding for violation in violations),
        ]
    )

    quality = compute_quality_score(document_type, values, arithmetic_checks, ocr_confidence)
    signals = collect_fraud_signals(
        [finding for finding in extractor_findings if finding.kind == "business"]
        + [violation.finding for violation in violations if violation.is_confident]
    )
    total_fraud_score = compute_fraud_score(signals)
    grade, reasons = compute_grade(
        [
            *rate_validation(findings, quality.score, total_fraud_score, policy.reject_score),
            *rate_receivable(document_type, values, history, today),
        ]
    )
    # A reading finding without a field applies to the entire document.
    has_document_level_warning = any(
        finding.kind == "reading" and finding.field is None for finding in extractor_findings
    )
    has_serious_signal = any(signal.serious for signal in signals)
    return Assessment(
        findings=(*findings, *_check_approval_policy(values, grade, policy)),
        should_reject=total_fraud_score > policy.reject_score
        and has_serious_signal
        and not has_document_level_warning,
        grade=grade,
        scores={
            "quality": asdict(quality),
            "fraud": {
                "score": total_fraud_score,
                "signals": [asdict(signal) for signal in signals],
            },
            "risk": {"grade": grade, "reasons": reasons, "method": "rule-based"},
        },
    )


def _is_resolved(finding: Finding, values: TypedValues) -> bool:
    """Return whether `finding` is a reading finding on a field that a user has corrected."""
    return finding.kind == "reading" and values.get_origin(finding.field or "") == "person"


def _check_approval_policy(values: TypedValues, grade: str, policy: Policy) -> Iterator[Finding]:
    """Yield a finding for each rule in `policy` that requires manual approval."""
    total, approval_threshold = values.get_amount("total_amount"), policy.approve_above
    if policy.approve_always:
        yield Finding("approval-always", "business", "Every document needs approval.")
    if approval_threshold is not None and total is not None and abs(total) > approval_threshold:
        yield Finding(
            "approval-amount", "business", f"A total above {approval_threshold} needs approval."
        )
    # Grades run from A (best) to E (worst), so a greater letter is a lower grade.
    if policy.approve_below_grade and grade > policy.approve_below_grade:
        message = f"A grade below {policy.approve_below_grade} needs approval."
        yield Finding("approval-grade", "business", message)
