"""Concurrent invoices that pass only alone, and supplier queries, on SQLite and MariaDB."""

from pipeline.use_cases import suppliers
from tests.resilience.fault_injection import advance_to_state
from tests.resilience.test_races import harness, run_with_commit_barrier, worker_factory
from tests.suppliers.documents import (
    NEW_IBAN,
    STRANGER,
    Invoice,
    drop_master_data,
    process_invoice,
)

__all__ = ["harness", "worker_factory"]

CONFLICTING_INVOICES = {
    "purchase-order-exceeded": (Invoice("QP-11", order="7001"), Invoice("QP-12", order="7001")),
    "duplicate-invoice": (Invoice("QP-21"), Invoice("QP-21A")),
    "account-of-other-supplier": (
        Invoice("OC-31", **STRANGER | {"iban": NEW_IBAN}),
        Invoice("TP-32", "Teasel Print Ltd", "1 Fore Street\nHull HU1 1ZZ", "", NEW_IBAN),
    ),
}


def test_one_of_two_racing_invoices_waits(harness, worker_factory):
    drop_master_data(harness, purchase_orders="number,supplier_id,amount,currency\n7001,1,500,GBP")
    # With enough history, the supplier's own terms are no longer written and cause no conflict.
    for number in range(3):
        process_invoice(harness, f"QP-{number}")

    for code, invoices in CONFLICTING_INVOICES.items():
        upload_ids = [harness.submit_file(item.number, item.to_pdf()) for item in invoices]
        advance_to_state(harness, "FIELDS_EXTRACTED")
        racing_jobs = [job for job in harness.list_jobs() if job.upload_id in upload_ids]
        run_with_commit_barrier(worker_factory, "FIELDS_EXTRACTED", racing_jobs)
        harness.expire_delays()

        loser, winner = sorted(map(harness.get_job, racing_jobs), key=lambda job: job.state)
        assert (loser.reason, winner.state) == (code, "PUBLISHED")


def test_lists_merges_and_forgets_suppliers_on_each_database(harness):
    drop_master_data(
        harness, suppliers=f"supplier_id,name\n7,{STRANGER['name']}\n8,Quillfeather Paper"
    )
    target_id, source_id = (
        process_invoice(harness, **changes).supplier_key[:8] for changes in ({}, STRANGER)
    )
    database = harness.services.database

    merged_supplier = suppliers.merge_suppliers(database, source_id, target_id, "ann")

    assert (merged_supplier["published"], merged_supplier["supplier_ids"]) == (2, ["8", "7"])
    assert suppliers.forget_supplier(database, source_id, "ann")["accounts"] == []
    with database.open_connection() as connection:
        assert len(suppliers.list_suppliers(connection, "", 0, 10)) == 1
        assert suppliers.suggest_suppliers(connection, "HOLLOW")[0]["supplier_id"] == "7"
