"""Master data through the container and the command line."""

from unittest.mock import Mock

import pytest

from shared.settings import ScannerSettings
from tests.harness import SUPPLIER, parse_json_lines, run_mailroom
from tests.servers import FAKE_VIRUS, SIGNATURE_NAME
from tests.suppliers.documents import (
    BUYER,
    NEW_IBAN,
    STRANGER,
    Invoice,
    approve_document,
    drop_master_data,
    get_blocking_codes,
    process_invoice,
)

SUPPLIERS = f"""supplier_id,name,vat_number,iban,blocked
0042,{SUPPLIER.name},{SUPPLIER.vat_number},{SUPPLIER.iban},
0042,Inkwell Direct,,,
0043,Marsh Lantern Ltd,,,yes
0044,Teasel Print Ltd,,,no
"""
COMPANIES = f"name\n{BUYER}\n"
ORDERS = "number,supplier_id,amount,currency\nPO-7001,42,600.00,GBP\nPO-7002,44,900.00,GBP\n"


@pytest.fixture
def listed_harness(harness):
    drop_master_data(harness, suppliers=SUPPLIERS, companies=COMPANIES, purchase_orders=ORDERS)
    return harness


@pytest.mark.parametrize(
    "changes",
    [{"order": "PO-7001"}, {"name": "Inkwell Direct Ltd", "vat_number": ""}, {"name": "Nib Ltd"}],
)
def test_match_by_name_or_vat_number_gives_supplier_id(listed_harness, changes):
    job = process_invoice(listed_harness, **changes)

    assert (job.state, listed_harness.get_field_values(job)["supplier_id"]) == ("PUBLISHED", "0042")


@pytest.mark.parametrize(
    ("changes", "codes"),
    [
        (
            STRANGER | {"net_amount": 400_000, "order": "PO-9999"},
            {"unknown-supplier", "unknown-purchase-order"},
        ),
        (STRANGER | {"name": "Marsh Lantern Ltd"}, {"blocked-supplier"}),
        (STRANGER | {"name": "Teasel Prints Ltd"}, {"unknown-supplier", "similar-supplier-name"}),
        ({"vat_number": STRANGER["vat_number"]}, {"unknown-supplier"}),
        ({"iban": NEW_IBAN}, {"changed-bank-account"}),
        ({"name": "Teasel Print Ltd", "vat_number": ""}, {"account-of-other-supplier"}),
        ({"buyer": "Corvid Holdings Ltd"}, {"wrong-buyer"}),
        ({"order": "PO-7002"}, {"unknown-purchase-order"}),
        ({"order": "PO-7001", "net_amount": 501}, {"purchase-order-exceeded"}),
    ],
)
def test_invoice_that_contradicts_master_data_waits(listed_harness, changes, codes):
    job = process_invoice(listed_harness, **changes)

    assert (job.state, get_blocking_codes(job)) == ("NEEDS_REVIEW", codes)


def test_own_company_is_never_published_as_supplier(listed_harness):
    job = process_invoice(listed_harness, **STRANGER | {"name": BUYER, "buyer": "Teasel Print Ltd"})

    assert job.state == "NEEDS_REVIEW"


def test_own_vat_number_is_assigned_to_buyer(listed_harness):
    own_number = STRANGER["vat_number"]
    drop_master_data(listed_harness, companies=f"name,vat_number\n{BUYER},{own_number}\n")

    job = process_invoice(listed_harness, vat_number=own_number)

    values = listed_harness.get_field_values(job)
    assert (job.state, values["buyer_vat_number"]) == ("PUBLISHED", own_number)
    assert "supplier_vat_number" not in values


def test_history_survives_new_supplier_id(harness):
    drop_master_data(harness, suppliers=f"supplier_id,name\n1,{SUPPLIER.name}\n")
    process_invoice(harness)

    drop_master_data(harness, suppliers=f"supplier_id,name\n22,{SUPPLIER.name}\n")

    assert process_invoice(harness, "QP-2", iban=NEW_IBAN).reason == "changed-bank-account"


def test_invoices_exceed_order_together_until_order_is_raised(listed_harness):
    orders = {"QP-1": "PO-7001", "QP-2": "7001", "QP-3": "PO 7001"}
    jobs = [
        process_invoice(listed_harness, number, order=order) for number, order in orders.items()
    ]
    assert [job.reason for job in jobs] == [None, None, "purchase-order-exceeded"]

    drop_master_data(listed_harness, purchase_orders=ORDERS.replace("600.00", "900.000000"))

    assert listed_harness.get_job(jobs[2]).state == "PUBLISHED"


def test_approval_does_not_extend_list(listed_harness):
    approved_job = approve_document(listed_harness, process_invoice(listed_harness, iban=NEW_IBAN))

    assert approved_job.state == "PUBLISHED"
    assert process_invoice(listed_harness, "QP-2", iban=NEW_IBAN).reason == "changed-bank-account"


def test_entered_supplier_id_links_later_invoices(listed_harness):
    job = process_invoice(listed_harness, **STRANGER)
    approve_document(listed_harness, job, supplier_id="0044")

    later_job = process_invoice(listed_harness, "OC-2", **STRANGER)

    assert later_job.state == "PUBLISHED"
    assert listed_harness.get_field_values(later_job)["supplier_id"] == "0044"


def test_invalid_file_is_reported_and_last_valid_one_stays_in_force(listed_harness):
    drop_master_data(listed_harness, suppliers="supplier_id,name\n1,Nib Ltd\n,Quire Ltd\n")

    (notice,) = listed_harness.list_notices()
    assert notice["subject"] == "master-data/suppliers.csv"
    assert notice["message"].startswith("Line 3: supplier_id is empty.")
    assert listed_harness.get_field_values(process_invoice(listed_harness))["supplier_id"] == "0042"


def test_invoices_wait_until_first_list_is_valid(harness):
    drop_master_data(harness, suppliers="vendor\nNib Ltd\n")
    job = process_invoice(harness)
    assert job.reason == "unknown-supplier"

    drop_master_data(harness, suppliers=SUPPLIERS)

    assert (harness.get_job(job).state, harness.list_notices()) == ("PUBLISHED", [])


def test_deleted_list_is_no_longer_in_force(listed_harness):
    job = process_invoice(listed_harness, **STRANGER)

    (listed_harness.root / "master-data/suppliers.csv").unlink()
    listed_harness.run_timers()

    assert listed_harness.get_job(job).state == "PUBLISHED"


def test_receipt_from_unlisted_shop_is_published(listed_harness):
    job = process_invoice(listed_harness, **STRANGER, title="RECEIPT", number_label="Receipt no")

    assert (job.type, job.state) == ("receipt", "PUBLISHED")


def test_run_loads_master_data_and_suppliers_command_lists_it(tmp_path):
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/Suppliers.CSV").write_text(SUPPLIERS.replace(",", ";"), "utf-8-sig")
    (tmp_path / "invoice.pdf").write_bytes(Invoice().to_pdf())
    options = ("--data", tmp_path / "data")

    process = run_mailroom(
        "run", tmp_path / "invoice.pdf", "--master-data", tmp_path / "lists", "--json", *options
    )

    assert parse_json_lines(process)[0]["fields"]["supplier_id"]["value"] == "0042"
    table = run_mailroom("suppliers", *options).stdout
    assert all(text in table for text in (SUPPLIER.name, "0042", "100%", "suppliers.csv"))


def test_infected_file_is_not_parsed_and_last_valid_one_stays_in_force(harness, clamd):
    harness.override_settings(scanning=ScannerSettings(clamd.address))
    drop_master_data(harness, suppliers=SUPPLIERS)
    harness.services.sandbox = Mock(wraps=harness.services.sandbox)

    drop_master_data(harness, suppliers=f"supplier_id,name\n7,{FAKE_VIRUS.decode()}\n")

    (notice,) = harness.list_notices()
    assert notice["message"].startswith(f"It did not pass the virus scan: {SIGNATURE_NAME}")
    assert harness.services.sandbox.mock_calls == []
    assert harness.get_field_values(process_invoice(harness))["supplier_id"] == "0042"


@pytest.mark.parametrize(
    ("name", "supplier_id", "codes"),
    [
        ("Vela Print GmbH", "1", set()),
        ("Vela Print Ltd", "2", set()),
        ("Vela Print", None, {"unknown-supplier"}),
    ],
)
def test_legal_form_selects_among_listed_companies_of_one_name(harness, name, supplier_id, codes):
    drop_master_data(harness, suppliers="supplier_id,name\n1,Vela Print GmbH\n2,Vela Print Ltd\n")

    job = process_invoice(harness, name=name)

    assert harness.get_field_values(job).get("supplier_id") == supplier_id
    assert get_blocking_codes(job) == codes
