"""End-to-end review workflows in headless Chromium against `mailroom review`."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.harness import (
    MAILROOM_COMMAND,
    concatenate_pdfs,
    make_invoice_pdf,
    make_letter_pdf,
    wait_until,
)
from tests.web.browser import assert_heading, drop_files, open_reviewer_session
from tests.web.documents import build_card_pdf

HTML_FILE_NAME = "<img src=x onerror=alert(1)>"


def read_server_url(server):
    stderr_text = ""
    for line in server.stderr:
        if match := re.search(r"http:\S+", line):
            return match[0]
        stderr_text += line
    pytest.fail(f"The app did not start: {stderr_text}")


@pytest.fixture
def tab_factory(harness, browser):
    """A function that opens a tab on the harness's data."""
    command = [*MAILROOM_COMMAND, "review", "--data", str(harness.root), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            with open_reviewer_session(browser, read_server_url(server)) as open_tab:
                yield open_tab
        finally:
            server.terminate()


def assert_decision_available(tab, decision):
    expect(tab.locator("footer").get_by_role("button", name=decision)).to_be_visible()


def test_keyboard_only_review_workflow(harness, tab_factory):
    (card,) = harness.process_file("card.pdf", build_card_pdf())
    (invoice,) = harness.process_file("invoice.pdf", make_invoice_pdf(total_error=5))
    harness.process_file(
        "post.pdf", concatenate_pdfs(make_letter_pdf(), make_letter_pdf("The well"))
    )
    tab = tab_factory()
    press_key, type_text = tab.keyboard.press, tab.keyboard.type
    expect(tab.locator("a.open")).to_have_count(4)

    # Correct the low-confidence cell, add a row in Arabic, and approve.
    press_key("Enter")
    assert_heading(tab, "card.pdf, page 1")
    press_key("Enter")
    expect(tab.get_by_label("Born, row 2")).to_be_focused()
    expect(tab.locator(".page-image .box")).to_be_in_viewport()
    type_text("28/2/1933")
    tab.get_by_role("button", name="Add row").press("Enter")
    type_text("نورة حداد")
    expect(tab.get_by_label("Name, row 3")).to_have_css("direction", "rtl")
    press_key("Control+Enter")

    # An ambiguous entry shows an error. An incorrect entry is approved and returns to review.
    assert_heading(tab, "invoice.pdf, page 1")
    press_key("Enter")
    type_text("3,000")
    press_key("Control+Enter")
    expect(tab.locator(".field-error")).to_contain_text("thousands or decimals")
    type_text("3000")
    press_key("Control+Enter")
    assert_heading(tab, "post.pdf, page 1")
    expect(tab.locator("#banners .banner")).to_contain_text("the total is 3000.00")

    # Merge the two pages, and classify the result.
    press_key("m")
    expect(tab.get_by_role("dialog")).to_contain_text("The document after it")
    press_key("1")
    assert_heading(tab, "post.pdf, pages 1-2")
    assert_decision_available(tab, "Split")
    press_key("5")
    assert_heading(tab, "invoice.pdf, page 1")
    expect(tab.locator("#banners .banner")).to_contain_text(["came back after you gave it a type"])

    press_key("Enter")
    type_text("300")
    press_key("Escape")
    press_key("a")
    assert_heading(tab, "post.pdf, pages 1-2")
    expect(tab.locator("main header")).to_contain_text("Receipt")
    press_key("x")
    type_text("A private letter")
    press_key("Enter")
    expect(tab.get_by_text("Nothing is waiting here")).to_be_visible()

    # Search matches the added name with either spelling of its last letter.
    press_key("/")
    expect(tab.get_by_role("searchbox")).to_be_focused()
    type_text("نوره")
    press_key("Enter")
    expect(tab.locator("a.open")).to_have_text(["card.pdf, page 1"])

    wait_until(
        lambda: [job.state for job in harness.list_jobs()] == ["PUBLISHED", "PUBLISHED", "REJECTED"]
    )
    assert harness.get_field_values(invoice)["total_amount"] == "300.00"
    members = harness.get_record(card)["tables"]["members"]
    assert (members[1]["born"]["value"], members[2]["name"]["value"]) == ("1933-02-28", "نورة حداد")


def test_dropped_file_is_tracked_and_name_is_escaped(harness, tab_factory):
    harness.drop_file("reviewed-files/recipes/stray.pdf", make_letter_pdf())
    tab = tab_factory()
    assert_heading(tab, "Waiting for a person")
    drop_files(tab, {f"{HTML_FILE_NAME}.pdf": make_invoice_pdf()})
    expect(tab.locator(".documents")).to_contain_text("Published")
    tab.keyboard.press("Enter")
    assert_heading(tab, f"{HTML_FILE_NAME}.pdf, page 1")
    expect(tab.get_by_alt_text("Page 1")).not_to_have_js_property("naturalWidth", 0)
    tab.keyboard.press("d")
    expect(tab.get_by_text("Risk grade")).to_be_visible()

    with tab.expect_file_chooser() as chooser:
        tab.get_by_role("button", name="New version").click()
    corrected_file = {
        "name": "new.pdf",
        "mimeType": "application/pdf",
        "buffer": make_invoice_pdf(price="7.00"),
    }
    chooser.value.set_files(corrected_file)
    expect(tab.locator(".documents")).to_contain_text("It replaces an earlier version")

    tab.get_by_role("link", name="Status").first.click()
    expect(tab.get_by_text("reviewed-files/recipes/stray.pdf")).to_be_visible()
