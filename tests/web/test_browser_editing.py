"""Concurrent editing and revision of published documents in Chromium, with two reviewers."""

import random
import re

import pytest
from playwright.sync_api import expect

from shared.settings import WebhookSettings
from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.ledger import build_ledger
from tests.web.browser import assert_heading
from tests.web.documents import build_card_pdf


@pytest.fixture
def decide(harness):
    """A function that clicks a button or presses a key in a tab, then runs the workers."""

    def click_and_drain(tab, button=None, key=None):
        with tab.expect_response(lambda response: response.request.method == "POST"):
            if key:
                tab.keyboard.press(key)
            else:
                tab.get_by_role("button", name=button).last.click()
        harness.drain_queues()

    return click_and_drain


def assert_state(tab, state):
    expect(tab.locator("main header .badge").last).to_have_text(state)


def test_edits_are_merged_by_cell_and_conflicts_are_shown(harness, review_app, decide):
    (card,) = harness.process_file("card.pdf", build_card_pdf())
    rana, omar = (review_app.open_tab(name, f"#/documents/{card.id}") for name in ("Rana", "Omar"))
    omar.get_by_label("Born, row 2").fill("1933")
    omar.get_by_label("Origin").fill("J")
    rana.get_by_label("Name, row 1").fill("Salim Haddad Sr")
    rana.get_by_role("button", name="Insert a row above row 1").click()
    rana.keyboard.type("Amal Haddad")
    rana.get_by_label("Origin").fill("L")
    decide(rana, "Save")

    decide(omar, "Save")
    expect(omar.get_by_role("alert").filter(has_text="Not saved")).to_contain_text("by Rana")
    omar.reload()
    expect(omar.locator(".conflict")).to_contain_text("saved “L”. You typed “J”")
    omar.get_by_role("button", name="Approve").click()
    expect(omar.get_by_role("button", name="Keep mine")).to_be_focused()
    omar.keyboard.press("Enter")
    omar.get_by_label("Comment").fill("Checked against the register.")
    rana.get_by_label("Ex code").fill("18-2205")
    decide(omar, "Approve")
    assert_state(omar, "Published")
    record = harness.get_record(card)
    assert (record["approved_by"], record["fields"]["origin"]["value"]) == ("Omar", "JOR")
    assert [(row["name"]["value"], "born" in row) for row in record["tables"]["members"]] == [
        ("Amal Haddad", False),
        ("Salim Haddad Sr", True),
        ("Fuad Haddad", True),
    ]
    assert record["tables"]["members"][2]["born"]["value"] == "1933"
    expect(omar.locator(".details")).to_contain_text("Approved. Checked against the register.")

    decide(rana, "Approve")
    assert_state(rana, "Published")
    expect(rana.get_by_label("Ex code")).to_have_value("18-2205")


def test_typing_continues_after_a_save_and_a_lost_response(harness, review_app, decide):
    (invoice,) = harness.process_file("invoice.pdf", make_invoice_pdf(total_error=5))
    tab = review_app.open_tab("Rana", f"#/documents/{invoice.id}?state=waiting&order=oldest")
    supplier, total = tab.get_by_label("Supplier name"), tab.get_by_label("Total amount")
    total.fill("3,000")
    decide(tab, key="Control+s")
    expect(tab.locator(".field-error")).to_be_visible()
    total.fill("305,00")
    expect(tab.locator(".field-error")).to_have_count(0)

    supplier.fill("Quill")
    tab.keyboard.press("Control+s")
    assert_state(tab, "In progress")
    tab.keyboard.type(" Ba")
    harness.drain_queues()
    assert_state(tab, "Needs review")
    tab.keyboard.type("nk and Paper")
    expect(supplier).to_have_value("Quill Bank and Paper")
    expect(total).to_have_value("305.00")
    expect(tab.locator(".conflict")).to_have_count(0)

    tab.route("**/correct", lambda route: (route.fetch(), route.abort()), times=1)
    tab.keyboard.press("Control+s")
    assert_state(tab, "In progress")
    harness.drain_queues()
    assert_state(tab, "Needs review")
    expect(tab.locator(".entered, .conflict, .panel [role=alert]")).to_have_count(0)
    assert harness.get_field_values(invoice)["supplier_name"] == "Quill Bank and Paper"

    # The banner names the new finding, not the wrong total that was just accepted.
    tab.get_by_label("Due date").fill("2026-01-31")
    decide(tab, key="Control+Enter")
    expect(tab.locator("#banners")).to_contain_text("2026-01-31")


def test_merge_split_and_type_keep_edits(harness, review_app, decide):
    pdfs = (make_letter_pdf(), make_invoice_pdf(total_error=5), make_letter_pdf("The well"))
    _, invoice, _ = harness.process_file("post.pdf", concatenate_pdfs(*pdfs))
    tab = review_app.open_tab("Rana", f"#/documents/{invoice.id}")
    tab.get_by_label("Invoice number").fill("QP-SAVED")
    decide(tab, "Save")
    expect(tab.locator(".entered")).to_have_count(0)
    tab.get_by_label("Supplier name").fill("Typed Ltd")
    tab.get_by_role("button", name="Merge").click()
    decide(tab, "The document after it")
    assert_heading(tab, "post.pdf, pages 2-3")
    assert_state(tab, "Needs review")

    tab.get_by_role("button", name="Split").click()
    decide(tab, key="3")
    assert_heading(tab, "post.pdf, page 2")
    assert_state(tab, "Needs review")
    tab.get_by_label("Total amount").fill("300")
    tab.get_by_role("button", name="Reject").click()
    expect(tab.get_by_role("dialog")).to_contain_text("Your unsaved edits are not applied")
    tab.keyboard.press("Escape")
    tab.get_by_role("button", name="Type").click()
    decide(tab, "Receipt")
    expect(tab.locator("main header")).to_contain_text("ReceiptNeeds review")
    values = harness.get_field_values(harness.list_jobs()[1])
    assert [values[name] for name in ("invoice_number", "supplier_name", "total_amount")] == [
        *("QP-SAVED", "Typed Ltd", "300.00")
    ]

    tab.evaluate(f"location.hash = '#/documents/{invoice.id}'")
    tab.locator(".version").get_by_role("link", name="post.pdf, page 2").click()
    expect(tab.locator("main header")).to_contain_text("Receipt")


def test_destination_ends_with_exactly_the_right_invoices(harness, webhook, review_app, decide):
    harness.override_settings(webhook=WebhookSettings(webhook.url))
    pdfs = [make_invoice_pdf(number) for number in ("QP-1", "QP-2", "QP-3")]
    first, second, third = harness.process_file("post.pdf", concatenate_pdfs(*pdfs))
    rana, omar = (review_app.open_tab(name, f"#/documents/{first.id}") for name in ("Rana", "Omar"))
    assert_state(rana, "Published")
    rana.keyboard.press("a")
    expect(rana.get_by_text("It is already published")).to_be_visible()
    omar.get_by_label("Buyer name").fill("The Archive")
    rana.get_by_label("Invoice number").fill("QP-11")
    decide(rana, "Save")
    expect(rana.locator(".differences tbody tr")).to_have_text(["Invoice numberQP-1QP-11"])

    decide(omar, "Publish changes")
    omar.get_by_role("button", name="Apply to the current version").click()
    expect(omar.get_by_label("Invoice number")).to_have_value("QP-11")
    decide(omar, "Approve")
    assert_state(omar, "Published")
    omar.locator(".version").get_by_role("link").click()
    assert_state(omar, "Superseded")

    rana.evaluate(f"location.hash = '#/documents/{second.id}'")
    assert_heading(rana, "post.pdf, page 2")
    rana.get_by_role("button", name="Retract").click()
    decide(rana, key="Enter")
    assert_state(rana, "Retracted")

    pdfs = [make_invoice_pdf(number, price="6.00") for number in ("QP-4", "QP-33")]
    scan = harness.process_file("scan.pdf", concatenate_pdfs(*pdfs), supersedes=third.id)
    omar.evaluate(f"location.hash = '#/documents/{scan[1].id}'")
    decide(omar, "Make this the new version")
    expect(omar.locator(".finding").first).to_contain_text("whose number is QP-3, not QP-33")
    expect(omar.locator(".version")).to_contain_text("supersedes post.pdf, page 3")
    decide(omar, "Approve")

    records = build_ledger(webhook.posts).values()
    assert [record["fields"]["invoice_number"]["value"] for record in records] == ["QP-11", "QP-33"]
    assert next(iter(records))["fields"]["buyer_name"]["value"] == "The Archive"
    rana.evaluate("location.hash = '#/search?state=PUBLISHED'")
    expect(rana.locator("td.title div")).to_have_text([re.compile("QP-33"), re.compile("QP-11")])


def test_alternative_value_is_one_key_away(harness, review_app):
    (invoice,) = harness.process_file("invoice.pdf", make_invoice_pdf(total_error=5))

    def add_alternative(route):
        document = route.fetch().json()
        total = document["fields"]["total_amount"]
        total["alternatives"] = [total | {"value": "300.00"}]
        total["reasons"] = ["Two amounts are labelled as the total."]
        route.fulfill(json=document)

    tab = review_app.open_tab("Rana")
    tab.route(f"**/api/documents/{invoice.id}", add_alternative)
    tab.locator("a.open").click()
    expect(tab.get_by_text("Two amounts are labelled")).to_be_visible()
    tab.get_by_label("Total amount").press("Alt+1")
    expect(tab.get_by_label("Total amount")).to_have_value("300.00")


def test_random_edits_to_different_rows_are_all_kept(review_app):
    rng, cases, expected_tables = random.Random(15), [], []
    for _ in range(200):
        base = [{"name": f"N{index}", "born": f"B{index}"} for index in range(rng.randint(1, 6))]
        saved, edited, expected = [], [], []
        for number, row in enumerate(base, 1):
            action = rng.choice(["they edit", "both edit", "they remove", "I remove", "I edit"])
            their_values = {"name": f"T{number}"} if action in ("they edit", "both edit") else {}
            my_values = {"born": f"M{number}"} if action in ("I edit", "both edit") else {}
            saved += [row | their_values] * (action != "they remove")
            edited += [{"row": number, "values": my_values}] * (action != "I remove")
            expected += [row | their_values | my_values] * ("remove" not in action)
        cases.append([edited, base, saved])
        expected_tables.append(expected)

    script = """async (cases) => {
      const { mergeRows } = await import("/static/merge.js");
      return cases.map(([edited, base, saved]) => mergeRows(edited, base, saved).map(
        ({ row, values, conflicts, rowConflict }) =>
          ({ ...saved[row - 1], ...values, ...conflicts, ...(rowConflict && { rowConflict }) })));
    }"""
    assert review_app.open_tab("Rana").evaluate(script, cases) == expected_tables
