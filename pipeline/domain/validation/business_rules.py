"""Business rules. A violation is a `business` finding only if its fields have high confidence."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from pipeline.domain.findings import Finding
from pipeline.domain.suppliers.names import is_same_company
from pipeline.domain.validation.arithmetic import ArithmeticCheck
from pipeline.domain.validation.check_digits import is_invalid_iban, is_invalid_vat_number
from pipeline.domain.validation.key_fields import get_field_label
from pipeline.domain.validation.typed_values import TypedValues, normalize_identifier

# The supplier's time zone may be one day ahead.
_TIME_ZONE_TOLERANCE = timedelta(days=1)
_MIN_HISTORY_COUNT = 3
_OUTLIER_FACTOR = 5


@dataclass(frozen=True)
class SupplierHistory:
    """Data from earlier documents about this document and its supplier."""

    # Display name of the earlier document that this one duplicates.
    duplicate_of: str | None = None
    is_number_or_name_altered: bool = False
    # The number of the supplier's recent accepted documents, and their totals in this currency.
    document_count: int = 0
    totals: tuple[Decimal, ...] = ()
    # From the checks of the supplier's identity and accounts, and of the master data.
    findings: tuple[Finding, ...] = ()
    # The (code, field) of findings that a reviewer has accepted for the same supplier and value.
    accepted_findings: frozenset[tuple[str, str]] = frozenset()
    # The document's accounts, and whether all are listed or on earlier accepted documents.
    accounts: tuple[str, ...] = ()
    has_verified_accounts: bool = False
    has_registration_number: bool = False


@dataclass(frozen=True)
class RuleViolation:
    finding: Finding
    # Whether all fields involved have high confidence. Only then does it count toward the fraud
    # score.
    is_confident: bool


def find_rule_violations(
    values: TypedValues,
    arithmetic_checks: list[ArithmeticCheck],
    history: SupplierHistory,
    today: date,
) -> list[RuleViolation]:
    is_name_confident = not values.find_low_confidence_field("supplier_name")
    violations = [
        *_check_parties(values),
        *_check_dates(values, today),
        *_report_arithmetic_errors(values, arithmetic_checks),
        *_verify_check_digits(values),
        *_check_duplicate(values, history),
        *(RuleViolation(finding, is_name_confident) for finding in history.findings),
        *_check_amount_outlier(values, history),
    ]
    return [
        violation
        for violation in violations
        if (violation.finding.code, violation.finding.field) not in history.accepted_findings
    ]


def _create_violation(
    values: TypedValues, code: str, message: str, *field_names: str
) -> RuleViolation:
    """Create a business violation if all `field_names` have high confidence, else a reading
    one.
    """
    if low_confidence_field := values.find_low_confidence_field(*field_names):
        message += f" The {get_field_label(low_confidence_field)} may have been misread."
        return RuleViolation(
            Finding(code, "reading", message, low_confidence_field), is_confident=False
        )
    return RuleViolation(Finding(code, "business", message, field_names[0]), is_confident=True)


def _check_parties(values: TypedValues) -> Iterator[RuleViolation]:
    name_fields, vat_number_fields = (
        ("supplier_name", "buyer_name"),
        ("supplier_vat_number", "buyer_vat_number"),
    )
    supplier, buyer = map(values.get_text, name_fields)
    supplier_vat, buyer_vat = (
        normalize_identifier(values.get_text(name)) for name in vat_number_fields
    )
    if is_same_company(supplier, buyer):
        message = f"The supplier and the buyer are both “{supplier}”."
        yield _create_violation(values, "supplier-is-buyer", message, *name_fields)
    elif supplier_vat and supplier_vat == buyer_vat:
        message = f"The supplier and the buyer both have the VAT number {supplier_vat}."
        yield _create_violation(values, "same-vat-number", message, *vat_number_fields)


def _check_dates(values: TypedValues, today: date) -> Iterator[RuleViolation]:
    issue_date, due_date = values.get_date("issue_date"), values.get_date("due_date")
    if issue_date and due_date and due_date < issue_date:
        message = f"It is due on {due_date}, before it was issued on {issue_date}."
        yield _create_violation(values, "due-before-issue", message, "due_date", "issue_date")
    if issue_date and issue_date - today > _TIME_ZONE_TOLERANCE:
        yield _create_violation(
            values, "future-date", f"It is dated {issue_date}, in the future.", "issue_date"
        )


def _report_arithmetic_errors(
    values: TypedValues, arithmetic_checks: Iterable[ArithmeticCheck]
) -> Iterator[RuleViolation]:
    for check in arithmetic_checks:
        if check.is_satisfied:
            continue
        if check.table and (
            not check.is_conclusive or values.find_low_confidence_field(*check.fields)
        ):
            # A missed or misread row is more likely than an incorrect invoice.
            message = f"{check.message} The table may not have been read in full."
            yield RuleViolation(
                Finding(check.code, "note", message, check.table), is_confident=False
            )
        else:
            yield _create_violation(values, check.code, check.message, *check.fields)


def _verify_check_digits(values: TypedValues) -> Iterator[RuleViolation]:
    for name, code, is_invalid in (
        ("iban", "bad-iban", is_invalid_iban),
        ("supplier_vat_number", "bad-vat-number", is_invalid_vat_number),
        ("buyer_vat_number", "bad-vat-number", is_invalid_vat_number),
    ):
        if (number := normalize_identifier(values.get_text(name))) and is_invalid(number):
            message = f"The {get_field_label(name)} {number} has the wrong length or check digits."
            yield _create_violation(values, code, message, name)


def _check_duplicate(values: TypedValues, history: SupplierHistory) -> Iterator[RuleViolation]:
    """Yield a violation if `history` identifies a duplicate.

    It is a business finding at any confidence, so that confirming the values cannot publish a
    second copy.
    """
    if history.duplicate_of:
        matched_fields = "number" if values.get_text("invoice_number") else "date and total"
        message = (
            f"It appears to bill the same sale as {history.duplicate_of}."
            if history.is_number_or_name_altered
            else f"Same supplier and {matched_fields} as {history.duplicate_of}."
        )
        low_confidence_field = values.find_low_confidence_field("supplier_name", "invoice_number")
        yield RuleViolation(
            Finding("duplicate-invoice", "business", message), is_confident=not low_confidence_field
        )


def _check_amount_outlier(values: TypedValues, history: SupplierHistory) -> Iterator[RuleViolation]:
    """Yield a note if the total is an outlier among `history.totals`."""
    total = values.get_amount("total_amount")
    previous_totals = sorted(amount for amount in history.totals if amount > 0)
    if total is None or values.is_credit_note or len(previous_totals) < _MIN_HISTORY_COUNT:
        return
    median_total = previous_totals[len(previous_totals) // 2]
    lower_bound = min(previous_totals[0], median_total / _OUTLIER_FACTOR)
    upper_bound = max(previous_totals[-1], median_total * _OUTLIER_FACTOR)
    if not lower_bound <= total <= upper_bound:
        message = f"The total {total} is far from this supplier's usual {median_total:.2f}."
        yield RuleViolation(
            Finding("unusual-amount", "note", message, "total_amount"), is_confident=False
        )
