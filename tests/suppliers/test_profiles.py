"""Learning from approvals, and its correction by revisions, retractions and forgetting."""

import pytest

from pipeline.use_cases import decisions, reprocessing
from shared.settings import Policy
from tests.harness import SUPPLIER, concatenate_pdfs
from tests.specimens.drawing import PdfPageBuilder
from tests.suppliers.documents import (
    NEW_IBAN,
    STRANGER,
    Invoice,
    approve_document,
    process_invoice,
)

UNKNOWN_LABEL = {"number_label": "Quire mark"}


def get_supplier(api, job):
    return api.get(f"/api/suppliers/{job.supplier_key[:8]}").json


def test_approval_teaches_label_and_releases_waiting_document(harness):
    first_job, second_job = (process_invoice(harness, n, **UNKNOWN_LABEL) for n in ("K-51", "K-52"))
    assert second_job.state == "NEEDS_REVIEW"

    approve_document(harness, first_job, invoice_number="K-51")

    assert harness.get_job(second_job).state == "PUBLISHED"
    assert harness.get_field_values(second_job)["invoice_number"] == "K-52"


def test_approved_spelling_is_published_until_revised(harness):
    harness.override_settings(policy=Policy(approve_always=True))
    first_job = approve_document(
        harness, process_invoice(harness), supplier_name="QUILLFEATHER PAPER LIMITED"
    )
    names = [harness.get_field_values(process_invoice(harness, "QP-2"))["supplier_name"]]

    approve_document(harness, first_job, supplier_name="Quillfeather Paper")
    names.append(harness.get_field_values(process_invoice(harness, "QP-3"))["supplier_name"])

    assert names == ["QUILLFEATHER PAPER LIMITED", "Quillfeather Paper"]


def test_only_approvals_teach(harness, api):
    published_job = process_invoice(harness)
    assert get_supplier(api, published_job)["profile"]["approval_count"] == 0

    approve_document(harness, process_invoice(harness, "QP-2", iban=NEW_IBAN))

    supplier = get_supplier(api, published_job)
    assert (supplier["profile"]["approval_count"], supplier["share_without_review"]) == (1, 0.5)
    assert "invoice_number" in supplier["profile"]["fields"]


def test_retraction_removes_account_and_sample(harness, api):
    process_invoice(harness)
    job = approve_document(harness, process_invoice(harness, "QP-2", iban=NEW_IBAN))

    assert api.post_decision(job, "reject").status_code < 300
    harness.drain_queues()

    assert get_supplier(api, job)["profile"]["approval_count"] == 0
    assert process_invoice(harness, "QP-3", iban=NEW_IBAN).reason == "changed-bank-account"


def test_forget_removes_profile_and_accounts(harness, api):
    job = process_invoice(harness, "K-51", **UNKNOWN_LABEL)
    job = approve_document(harness, job, invoice_number="K-51")

    supplier = api.post(f"/api/suppliers/{job.supplier_key[:8]}/forget", json={}).json

    assert (supplier["accounts"], supplier["profile"]["approval_count"]) == ([], 0)
    assert process_invoice(harness, "K-52").reason == "changed-bank-account"


def test_merge_joins_accounts_and_numbers(harness, api):
    target_job, source_job = process_invoice(harness), process_invoice(harness, "OC-7", **STRANGER)
    merge_url = f"/api/suppliers/{source_job.supplier_key[:8]}/merge"

    assert api.post(merge_url, json={"into": target_job.supplier_key[:8]}).json["published"] == 2

    (supplier,) = api.get("/api/suppliers").json["suppliers"]
    assert supplier["names"] == [SUPPLIER.name, STRANGER["name"]]
    assert process_invoice(harness, "QP-2", iban=STRANGER["iban"]).state == "PUBLISHED"
    assert process_invoice(harness, "OC-7", net_amount=9).reason == "duplicate-invoice"
    assert api.post(merge_url, json={"into": target_job.supplier_key[:8]}).status_code >= 400


@pytest.mark.parametrize(("query", "expected_count"), [("FEATHER pap", 1), ("%", 1), ("oak", 0)])
def test_suggests_suppliers_by_part_of_name(harness, api, query, expected_count):
    process_invoice(harness)

    response = api.get("/api/suppliers/suggestions", query_string={"q": query}).json

    assert (
        response["suggestions"] == [{"name": SUPPLIER.name, "supplier_id": None}] * expected_count
    )


def make_untitled_bill(number, title="Quire Docket"):
    page = PdfPageBuilder(595, 842)
    page.draw_bold_text(56, 76, SUPPLIER.name, 16)
    page.draw_bold_text(400, 76, title, 18)
    page.draw_text(56, 96, f"{SUPPLIER.address}\nTel 0113 496 0123", 10)
    page.draw_text(56, 200, f"Docket {number}\nEntered 16 March 2026\nReckoning £120.00", 10)
    return page.to_pdf()


def test_learns_type_but_not_for_other_title(harness):
    (job,) = harness.process_file("1.pdf", make_untitled_bill("K-51"))
    assert job.state == "UNCLASSIFIED"
    decisions.set_document_type(harness.services, job, "invoice", "ann")
    harness.drain_queues()
    values = {"invoice_number": "K-51", "issue_date": "2026-03-16", "total_amount": "120.00"}
    assert approve_document(harness, job, **values).state == "PUBLISHED"

    (next_job,) = harness.process_file("2.pdf", make_untitled_bill("K-52"))
    (other_job,) = harness.process_file("3.pdf", make_untitled_bill("K-53", "Parcel Manifest"))

    assert (next_job.type, other_job.type) == ("invoice", None)


def make_invoice_with_annex(number):
    annex = PdfPageBuilder(842, 595)
    annex.draw_bold_text(56, 76, "Care of archival boxes", 14)
    annex.draw_text(56, 120, "Store flat and dry\nKeep away from daylight\nHandle with gloves", 10)
    return concatenate_pdfs(Invoice(number).to_pdf(), annex.to_pdf())


def test_learns_how_pages_join(harness):
    harness.override_settings(policy=Policy(approve_always=True))
    first_job, annex_job = harness.process_file("1.pdf", make_invoice_with_annex("QP-1"))
    merged_job = reprocessing.merge_documents(harness.services, first_job, annex_job, "ann")
    harness.drain_queues()
    approve_document(harness, merged_job)

    content = concatenate_pdfs(make_invoice_with_annex("QP-2"), Invoice("QP-3").to_pdf())

    assert [list(job.pages) for job in harness.process_file("2.pdf", content)] == [[1, 2], [3]]


def make_invoice_with_time_sheet(number, page_label=""):
    sheet = PdfPageBuilder(595, 842)
    sheet.draw_bold_text(56, 76, "Time sheet", 14)
    rows = f"Invoice {number}\nBinding workshop 7.50\nBox assembly 6.25\n{page_label}"
    sheet.draw_text(56, 120, rows, 10)
    return concatenate_pdfs(Invoice(number).to_pdf(), sheet.to_pdf())


def test_learns_where_pages_split_unless_they_are_numbered(harness):
    (job,) = harness.process_file("1.pdf", make_invoice_with_time_sheet("QP-1001"))
    invoice_job, _ = reprocessing.split_document(harness.services, job, 2, "ann")
    harness.drain_queues()
    approve_document(harness, invoice_job)

    split_jobs = harness.process_file("2.pdf", make_invoice_with_time_sheet("QP-1002"))
    (whole_job,) = harness.process_file("3.pdf", make_invoice_with_time_sheet("QP-1003", "Page 2"))

    assert [list(job.pages) for job in split_jobs] == [[1], [2]]
    assert [job.state == "PUBLISHED" for job in split_jobs] == [True, False]
    assert list(whole_job.pages) == [1, 2]
