"""The Suppliers page in headless Chromium."""

from playwright.sync_api import expect

from tests.harness import SUPPLIER
from tests.suppliers.documents import STRANGER, process_invoice
from tests.web.browser import assert_heading


def test_merges_suppliers_and_forgets_accounts(harness, review_app):
    process_invoice(harness)
    process_invoice(harness, **STRANGER)
    tab, account = review_app.open_tab("ann", "#/suppliers"), STRANGER["iban"].replace(" ", "")

    tab.get_by_role("link", name=STRANGER["name"]).click()
    tab.get_by_label("Find the supplier to merge into").fill("quill")
    tab.keyboard.press("Enter")
    tab.get_by_role("button", name="Merge into this").click()
    tab.locator("dialog .choice").click()

    assert_heading(tab, SUPPLIER.name)
    expect(tab.get_by_text(account)).to_be_visible()
    tab.get_by_role("button", name="Forget what was learned").click()
    tab.locator("dialog .choice").click()
    expect(tab.get_by_text(account)).to_have_count(0)
