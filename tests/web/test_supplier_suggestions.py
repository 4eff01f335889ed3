"""The review form's supplier suggestions in headless Chromium."""

from playwright.sync_api import expect

from tests.harness import SUPPLIER, make_invoice_pdf


def test_typing_a_supplier_name_suggests_known_suppliers(harness, review_app):
    harness.process_file("known.pdf", make_invoice_pdf())
    (invoice,) = harness.process_file("wrong.pdf", make_invoice_pdf("QP-2", total_error=5))
    tab = review_app.open_tab("Rana", f"#/documents/{invoice.id}")
    name_input = tab.locator("input[list=supplier-suggestions]")
    options = tab.locator("#supplier-suggestions option")

    name_input.fill("quill")
    expect(options).to_have_attribute("value", SUPPLIER.name)
    name_input.fill("nobody")
    expect(options).to_have_count(0)
