"""Supplier identity and fraud checks from history alone."""

import pytest

from tests.harness import SUPPLIER
from tests.suppliers.documents import (
    NEW_IBAN,
    STRANGER,
    approve_document,
    get_blocking_codes,
    process_invoice,
)

CHANGED, SIMILAR = "changed-bank-account", "similar-supplier-name"
NO_IDENTIFIERS = {"vat_number": "", "iban": ""}


@pytest.fixture
def first_job(harness):
    job = process_invoice(harness)
    assert job.state == "PUBLISHED"
    return job


@pytest.mark.parametrize(
    ("changes", "codes"),
    [
        ({"name": "Quilfeather Paper Ltd", "iban": NEW_IBAN}, {CHANGED, SIMILAR}),
        ({"name": "Quillfeather Paper Trading Ltd", "iban": NEW_IBAN}, {CHANGED}),
        ({"name": "Inkwell Direct Ltd", "iban": NEW_IBAN}, {CHANGED}),
        ({"vat_number": STRANGER["vat_number"], "iban": NEW_IBAN}, {CHANGED}),
        (STRANGER | {"name": "Qui11feather Paper Ltd"}, {SIMILAR}),
        ({"name": "Quillfeather Paper LLC"}, {SIMILAR}),
        (STRANGER | {"vat_number": SUPPLIER.vat_number}, {"vat-number-of-other-supplier"}),
        ({"footer": f"Our details have changed. Pay to {NEW_IBAN.lower()}"}, {CHANGED}),
        ({"footer": "New details: sort code 30-99-50, account number 24681357"}, {CHANGED}),
        (STRANGER | {"iban": SUPPLIER.iban}, {"account-of-other-supplier"}),
        ({"name": STRANGER["name"], "vat_number": ""}, {"account-of-other-supplier"}),
    ],
)
def test_suspicious_invoice_waits_with_fraud_points(harness, first_job, changes, codes):
    job = process_invoice(harness, "QP-1002", **changes)

    assert (job.state, get_blocking_codes(job)) == ("NEEDS_REVIEW", codes)
    assert harness.get_record(job)["scores"]["fraud"]["score"] >= 30


def test_new_supplier_with_known_contact_details_waits_once(harness):
    contact = {"address": f"{SUPPLIER.address}\nTel 0113 496 0123", "vat_number": ""}
    process_invoice(harness, **contact)
    job = process_invoice(harness, "OC-1", **STRANGER | contact)
    assert get_blocking_codes(job) == {"contact-of-other-supplier"}

    approve_document(harness, job)

    assert process_invoice(harness, "OC-2", **STRANGER | contact).state == "PUBLISHED"


def test_brand_and_domestic_notation_resolve_to_known_supplier(harness, first_job):
    brand_job = process_invoice(harness, "QP-1002", name="Inkwell Direct Ltd")
    domestic_job = process_invoice(
        harness, "QP-1003", iban="", footer=f"Bank account number: {SUPPLIER.account}"
    )
    stranger_job = process_invoice(harness, **STRANGER)

    jobs = (brand_job, domestic_job, stranger_job)
    assert [job.state for job in jobs] == ["PUBLISHED"] * 3
    assert [job.supplier_key == first_job.supplier_key for job in jobs] == [True, True, False]


def test_first_account_of_known_supplier_waits(harness):
    process_invoice(harness, iban="")

    assert get_blocking_codes(process_invoice(harness, "QP-1002")) == {CHANGED}


@pytest.mark.parametrize(
    ("number", "changes"),
    [
        ("QP-1001A", {"issue_date": "20 May 2026"}),
        ("1001", {}),
        ("QP-1001/2", {}),
        (
            "QP-1001",
            NO_IDENTIFIERS | {"name": "Inkwell Direct Ltd", "address": STRANGER["address"]},
        ),
        ("QP-1001", {"name": "Inkwell Direct Ltd", "net_amount": 400}),
    ],
)
def test_same_sale_is_duplicate(harness, first_job, number, changes):
    job = process_invoice(harness, number, **changes)

    assert get_blocking_codes(job) == {"duplicate-invoice"}
    assert first_job.source in job.findings[0].message


def test_monthly_invoices_for_same_amount_are_published(harness, first_job):
    months = {"QP-1002": "April", "QP-10011": "May", "QP-1001-06": "June"}

    for number, month in months.items():
        assert process_invoice(harness, number, issue_date=f"16 {month} 2026").state == "PUBLISHED"


@pytest.mark.parametrize(
    "changes",
    [{"vat_number": "GB999041700"}, {"name": "Quilfeather Paper Ltd"}, {"iban": NEW_IBAN}],
)
def test_accepted_finding_releases_waiting_invoice_and_is_not_repeated(harness, first_job, changes):
    reviewed_job, waiting_job = (process_invoice(harness, n, **changes) for n in ("QP-2", "QP-3"))
    assert waiting_job.state == "NEEDS_REVIEW"

    approve_document(harness, reviewed_job)

    assert harness.get_job(waiting_job).state == "PUBLISHED"
    assert process_invoice(harness, "QP-4", **changes).state == "PUBLISHED"


def test_accepted_vat_number_does_not_cover_another_value(harness):
    approve_document(harness, process_invoice(harness, vat_number="GB999041700"))

    job = process_invoice(harness, "QP-1002", vat_number="GB999041701")

    assert get_blocking_codes(job) == {"bad-vat-number"}
