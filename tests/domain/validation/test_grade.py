from dataclasses import replace
from decimal import Decimal

import pytest

from pipeline.domain.findings import Finding
from pipeline.domain.validation.assessment import SupplierHistory
from shared.settings import Policy
from tests.domain.validation.invoices import (
    DUE_BEFORE_ISSUE,
    IBAN,
    SUPPLIER_IS_BUYER,
    assess_test_invoice,
)

SOUND_HISTORY = SupplierHistory(
    document_count=3, accounts=(IBAN,), has_verified_accounts=True, has_registration_number=True
)
CHANGED_ACCOUNT = Finding("changed-bank-account", "business", "The account differs.")


def change_history(**changes):
    return {"history": replace(SOUND_HISTORY, **changes)}


@pytest.mark.parametrize(
    ("arguments", "grade", "reason"),
    [
        ({}, "A", "unpaid and not overdue"),
        ({"due_date": "2025-06-15"}, "A", "unpaid and not overdue"),
        (change_history(totals=(Decimal(10),) * 3), "B", "far from this supplier's usual"),
        ({"reading": 0.1}, "B", "Data quality is 82"),
        ({"due_date": None}, "B", "No due date"),
        (change_history(document_count=2), "B", "fewer than 3"),
        (change_history(has_verified_accounts=False), "B", "neither listed nor"),
        ({"currency": None}, "C", "No currency was found"),
        ({"buyer_name": None}, "C", "No buyer"),
        (change_history(accounts=()), "C", "No bank account"),
        (change_history(has_registration_number=False), "C", "no VAT or registration number"),
        (change_history(has_registration_number=False) | {"supplier_id": "7"}, "A", "unpaid"),
        ({"due_date": "2025-06-14"}, "C", "overdue"),
        ({"issue_date": "2025-04-01", "due_date": "2025-05-01"}, "D", "overdue"),
        ({"issue_date": "2025-04-01", "due_date": None}, "D", "assumed term"),
        ({"amount_due": "0.00"}, "D", "nothing is due"),
        ({"paid": "true"}, "D", "has been paid"),
        ({"credit_note": "true"}, "D", "credit note"),
        ({"kind": "receipt"}, "D", "receipt"),
        (change_history(findings=(CHANGED_ACCOUNT,)), "D", "score is 30"),
        ({"issue_date": "2019-03-01", "due_date": "2019-03-31"}, "E", "due on 2019-03-31"),
        (SUPPLIER_IS_BUYER | DUE_BEFORE_ISSUE, "E", "score 80 is above 70"),
    ],
)
def test_grade_includes_reasons(arguments, grade, reason):
    assessment = assess_test_invoice(**{"history": SOUND_HISTORY} | arguments)

    risk = assessment.scores["risk"]
    assert (assessment.grade, risk["grade"], risk["method"]) == (grade, grade, "rule-based")
    assert reason in risk["reasons"][0]


def test_low_grade_blocks_only_with_approve_below_grade():
    overdue = {"issue_date": "2019-03-01", "due_date": "2019-03-31"}

    assert assess_test_invoice(**overdue).findings == ()
    findings = assess_test_invoice(policy=Policy(approve_below_grade="C"), **overdue).findings
    assert [finding.code for finding in findings] == ["approval-grade"]
