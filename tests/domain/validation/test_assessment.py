import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.fields import Field
from pipeline.domain.findings import Finding
from pipeline.domain.validation.assessment import SupplierHistory
from pipeline.domain.validation.suppliers import compute_duplicate_keys
from shared.settings import Policy
from tests.domain.validation.invoices import (
    DUE_BEFORE_ISSUE,
    OTHER_IBAN,
    SUPPLIER_IS_BUYER,
    VALID_FIELDS,
    assess_test_invoice,
    collect_findings,
    make_invoice,
    make_low_confidence_field,
    make_row,
    make_user_field,
)

SUSPICIOUS_HISTORY = SupplierHistory(
    duplicate_of="an earlier scan",
    findings=(Finding("changed-bank-account", "business", "It differs.", "iban"),),
)
MINOR_VIOLATIONS = {
    "iban": OTHER_IBAN,
    "total_amount": "5000.00",
    "buyer_vat_number": "DE811111111",
}
AMBIGUOUS_DATE_FINDING = Finding("ambiguous-date", "reading", "2 June or 6 February?", "issue_date")


def test_valid_invoice_from_new_supplier_has_no_findings():
    assessment = assess_test_invoice()
    assert (assessment.findings, assessment.should_reject, assessment.grade) == ((), False, "C")


def test_rejects_two_serious_signals_but_not_one():
    assert assess_test_invoice(**SUPPLIER_IS_BUYER, **DUE_BEFORE_ISSUE).should_reject
    assert not assess_test_invoice(**SUPPLIER_IS_BUYER).should_reject
    assert not assess_test_invoice(**DUE_BEFORE_ISSUE).should_reject


def test_rejection_requires_serious_signal():
    assessment = assess_test_invoice(history=SUSPICIOUS_HISTORY, **MINOR_VIOLATIONS)
    assert (assessment.scores["fraud"]["score"], assessment.should_reject) == (80, False)
    assert assess_test_invoice(
        history=SUSPICIOUS_HISTORY, **MINOR_VIOLATIONS, **DUE_BEFORE_ISSUE
    ).should_reject


def test_reject_score_is_configurable_and_100_disables_rejection():
    assert assess_test_invoice(policy=Policy(reject_score=39), **DUE_BEFORE_ISSUE).should_reject
    all_violations = MINOR_VIOLATIONS | SUPPLIER_IS_BUYER | DUE_BEFORE_ISSUE
    assert not assess_test_invoice(policy=Policy(reject_score=100), **all_violations).should_reject


@pytest.mark.parametrize(
    "reading_finding", [AMBIGUOUS_DATE_FINDING, Finding("unread", "reading", "Half is unreadable.")]
)
def test_reading_finding_prevents_rejection(reading_finding):
    assert not assess_test_invoice(
        findings=[reading_finding], **SUPPLIER_IS_BUYER, **DUE_BEFORE_ISSUE
    ).should_reject


@settings(derandomize=True, deadline=None)
@given(
    party=st.sampled_from(["supplier_name", "buyer_name"]),
    day=st.sampled_from(["issue_date", "due_date"]),
    confidence=st.floats(0, 0.8, exclude_max=True),
    policy=st.builds(Policy, min_confidence=st.floats(0, 1), reject_score=st.integers(0, 100)),
)
def test_low_confidence_values_never_cause_rejection(party, day, confidence, policy):
    values = VALID_FIELDS | MINOR_VIOLATIONS | SUPPLIER_IS_BUYER | DUE_BEFORE_ISSUE
    values |= {name: Field(values[name], "", confidence) for name in (party, day)}
    assessment = assess_test_invoice(history=SUSPICIOUS_HISTORY, policy=policy, **values)
    assert not assessment.should_reject
    reading_codes = {finding.code for finding in assessment.findings if finding.kind == "reading"}
    assert reading_codes >= {"supplier-is-buyer", "due-before-issue"}


def test_extractor_findings_are_first_and_deduplicated():
    assert collect_findings(
        findings=[AMBIGUOUS_DATE_FINDING, AMBIGUOUS_DATE_FINDING],
        issue_date=make_low_confidence_field("2025-06-02"),
        currency=None,
    ) == [
        ("ambiguous-date", "reading", "issue_date"),
        ("missing-field", "reading", "currency"),
    ]


def test_correction_resolves_only_reading_findings():
    business_finding = Finding(
        "print-differs", "business", "The page prints another.", "issue_date"
    )
    assessment = assess_test_invoice(
        findings=[AMBIGUOUS_DATE_FINDING, business_finding],
        issue_date=make_user_field("2025-06-02"),
    )
    assert assessment.findings == (business_finding,)
    assert assessment.scores["fraud"]["score"] == 30


@pytest.mark.parametrize(
    ("policy", "reading", "codes"),
    [
        (Policy(approve_always=True), 1.0, ["approval-always"]),
        (Policy(approve_above=Decimal(1000)), 1.0, ["approval-amount"]),
        (Policy(approve_above=Decimal(1190)), 1.0, []),
        (Policy(approve_below_grade="B"), 1.0, ["approval-grade"]),
        (Policy(approve_below_grade="C"), 1.0, []),
    ],
)
def test_approval_policy_blocks_invoice_without_changing_grade(policy, reading, codes):
    assert collect_findings(policy=policy, reading=reading) == [
        (code, "business", None) for code in codes
    ]
    assert (
        assess_test_invoice(policy=policy, reading=reading).grade
        == assess_test_invoice(reading=reading).grade
    )


EDGE_CASE_INPUTS = [
    "",
    "-0",
    "9" * 15 + "." + "9" * 10,
    "9" * 5000,
    "0001-01-01",
    "9999-12-31",
    "DE²",
    "\ud800",
]
USER_FIELD_STRATEGY = (st.text(max_size=30) | st.sampled_from(EDGE_CASE_INPUTS)).map(
    make_user_field
)
FIELD_NAMES = [*VALID_FIELDS, "iban", "supplier_vat_number", "amount_due", "discount_amount"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.dictionaries(st.sampled_from(FIELD_NAMES), USER_FIELD_STRATEGY),
    USER_FIELD_STRATEGY,
    st.sampled_from(["invoice", "receipt"]),
)
def test_assessment_accepts_arbitrary_user_input(changes, cell, kind):
    tables = {"line_items": [make_row(quantity=cell, unit_price=cell, amount=cell)], "taxes": [{}]}
    assessment = assess_test_invoice(kind, SUSPICIOUS_HISTORY, tables=tables, **changes)
    assert 0 <= json.loads(json.dumps(assessment.scores))["quality"]["score"] <= 100
    assert all(len(key) == 64 for key in compute_duplicate_keys(kind, make_invoice(**changes)))
