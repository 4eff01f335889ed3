"""The rule-based grade of a document as a receivable, from A (sound) to E."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta

from pipeline.domain.findings import Finding
from pipeline.domain.validation.business_rules import SupplierHistory
from pipeline.domain.validation.typed_values import TypedValues

# A grade, and the reason that the document cannot have a better one.
type Rating = tuple[str, str]

_GOOD_QUALITY_SCORE, _POOR_QUALITY_SCORE = 85, 60
_SUSPICIOUS_FRAUD_SCORE = 30
_GRADE_BY_DAYS_OVERDUE = ((90, "E"), (30, "D"), (0, "C"))
_ASSUMED_PAYMENT_TERM = timedelta(days=30)
_MIN_DOCUMENT_COUNT = 3
_SOUND_RECEIVABLE_REASON = (
    "It is unpaid and not overdue, the parties are identified, the account is verified, the "
    "supplier has a history, and no rule is broken."
)


def compute_grade(ratings: Iterable[Rating]) -> tuple[str, list[str]]:
    """Return the worst grade in `ratings` and all reasons, ordered from worst to best."""
    sorted_ratings = sorted(ratings, key=lambda rating: rating[0], reverse=True) or [
        ("A", _SOUND_RECEIVABLE_REASON)
    ]
    return sorted_ratings[0][0], [reason for _, reason in sorted_ratings]


def rate_validation(
    findings: Iterable[Finding], quality_score: int, fraud_score: int, reject_score: int
) -> Iterator[Rating]:
    for finding in findings:
        yield "C" if finding.is_blocking else "B", finding.message
    if fraud_score > reject_score:
        yield "E", f"The fraud score {fraud_score} is above {reject_score}."
    elif fraud_score >= _SUSPICIOUS_FRAUD_SCORE:
        yield "D", f"The fraud score is {fraud_score}."
    if quality_score < _GOOD_QUALITY_SCORE:
        grade = "C" if quality_score < _POOR_QUALITY_SCORE else "B"
        yield grade, f"Data quality is {quality_score}."


def rate_receivable(
    document_type: str, values: TypedValues, history: SupplierHistory, today: date
) -> Iterator[Rating]:
    if reason := _explain_nothing_due(document_type, values):
        yield "D", f"It is not a receivable: {reason}."
        return
    yield from _rate_due_date(values, today)
    if not (history.has_registration_number or values.get_text("supplier_id")):
        yield "C", "The supplier has no VAT or registration number and is not listed."
    if not values.get_text("buyer_name"):
        yield "C", "No buyer is named."
    if not history.accounts:
        yield "C", "No bank account is given."
    elif not history.has_verified_accounts:
        yield "B", "The bank account is neither listed nor on an earlier accepted invoice."
    if history.document_count < _MIN_DOCUMENT_COUNT:
        yield "B", f"The supplier has fewer than {_MIN_DOCUMENT_COUNT} earlier accepted documents."


def _explain_nothing_due(document_type: str, values: TypedValues) -> str | None:
    if document_type == "receipt" or values.is_credit_note:
        return "it is a credit note" if values.is_credit_note else "it is a receipt"
    if values.get_text("paid").lower() == "true":
        return "it has been paid"
    amounts = map(values.get_amount, ("amount_due", "total_amount"))
    has_nothing_due = any(amount is not None and amount <= 0 for amount in amounts)
    return "nothing is due" if has_nothing_due else None


def _rate_due_date(values: TypedValues, today: date) -> Iterator[Rating]:
    if due_date := values.get_date("due_date"):
        days_overdue, basis = (today - due_date).days, f"It was due on {due_date}"
    else:
        yield "B", "No due date is given."
        issue_date = values.get_date("issue_date") or today
        days_overdue = (today - issue_date - _ASSUMED_PAYMENT_TERM).days
        basis = f"It was issued on {issue_date}, with an assumed term of 30 days"
    for min_days, grade in _GRADE_BY_DAYS_OVERDUE:
        if days_overdue > min_days:
            yield grade, f"{basis}, and is overdue."
            return
