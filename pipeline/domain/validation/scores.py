"""The data-quality score and the fraud score. Both are rule-based."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pipeline.domain.findings import Finding
from pipeline.domain.pages import Page
from pipeline.domain.validation.arithmetic import ArithmeticCheck
from pipeline.domain.validation.key_fields import KEY_FIELDS, get_expected_format
from pipeline.domain.validation.typed_values import TypedValues

_QUALITY_WEIGHTS = {"ocr": 2, "extraction": 3, "completeness": 3, "arithmetic": 2}

_FRAUD_POINTS = {
    "supplier-is-buyer": 40,
    "due-before-issue": 40,
    "blocked-supplier": 40,
    "changed-bank-account": 30,
    "account-of-other-supplier": 30,
    "vat-number-of-other-supplier": 30,
    "contact-of-other-supplier": 30,
    "similar-supplier-name": 30,
    "wrong-buyer": 30,
    "own-company-as-supplier": 30,
    "print-differs": 30,
    "hidden-text-differs": 30,
    "duplicate-invoice": 20,
    "unknown-supplier": 20,
    "unknown-purchase-order": 20,
    "purchase-order-exceeded": 20,
    "total-mismatch": 20,
    "amount-due-mismatch": 20,
    "bad-iban": 15,
    "future-date": 15,
    "same-vat-number": 15,
    "bad-vat-number": 10,
    "lines-mismatch": 10,
    "taxes-mismatch": 10,
    "rate-mismatch": 10,
}
_SERIOUS_CODES = ("supplier-is-buyer", "due-before-issue")


@dataclass(frozen=True)
class QualityScore:
    score: int
    # A component that cannot be measured is None, and its weight is distributed over the others.
    parts: dict[str, int | None]


@dataclass(frozen=True)
class FraudSignal:
    code: str
    points: int
    serious: bool
    message: str


def compute_ocr_confidence(pages: Iterable[Page]) -> float:
    """Return the mean per-character confidence of `pages`, from 0 to 1. XML pages score 1."""
    pages = list(pages)
    words = [word for page in pages for word in page.words]
    character_count = sum(len(word.text) for word in words)
    if not character_count:
        return float(any(page.engine == "xml" for page in pages))
    return sum(len(word.text) * word.confidence for word in words) / character_count


def compute_quality_score(
    document_type: str,
    values: TypedValues,
    arithmetic_checks: Sequence[ArithmeticCheck],
    ocr_confidence: float,
) -> QualityScore:
    key_fields = KEY_FIELDS[document_type]
    valid_fields = [
        name
        for name in key_fields
        if values.get_text(name) and not get_expected_format(name, values)
    ]
    ratios = {
        "ocr": ocr_confidence,
        "extraction": sum(map(values.get_confidence, valid_fields)) / len(valid_fields)
        if valid_fields
        else 0.0,
        "completeness": len(valid_fields) / len(key_fields),
        "arithmetic": sum(check.is_satisfied for check in arithmetic_checks)
        / len(arithmetic_checks)
        if arithmetic_checks
        else None,
    }
    measured_ratios = {name: ratio for name, ratio in ratios.items() if ratio is not None}
    weighted_sum = sum(_QUALITY_WEIGHTS[name] * ratio for name, ratio in measured_ratios.items())
    return QualityScore(
        round(100 * weighted_sum / sum(_QUALITY_WEIGHTS[name] for name in measured_ratios)),
        {name: None if ratio is None else round(100 * ratio) for name, ratio in ratios.items()},
    )


def collect_fraud_signals(confident_findings: Iterable[Finding]) -> list[FraudSignal]:
    """Return one signal per violation code in `confident_findings`, highest points first."""
    messages = {finding.code: finding.message for finding in confident_findings}
    return [
        FraudSignal(code, points, code in _SERIOUS_CODES, messages[code])
        for code, points in _FRAUD_POINTS.items()
        if code in messages
    ]


def compute_fraud_score(signals: Iterable[FraudSignal]) -> int:
    return min(100, sum(signal.points for signal in signals))
