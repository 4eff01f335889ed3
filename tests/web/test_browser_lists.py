"""Lists, bulk decisions, status and uploads in Chromium."""

from playwright.sync_api import expect

from shared.settings import WebhookSettings
from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.ledger import build_ledger
from tests.web.browser import assert_heading, drop_files

PHONE_VIEWPORT = {"width": 390, "height": 800}


def confirm_bulk_decision(tab, expected_heading):
    expect(tab.get_by_role("dialog").get_by_role("heading")).to_have_text(expected_heading)
    tab.keyboard.press("Enter")
    expect(tab.get_by_text(f"done for {expected_heading.rpartition(': ')[2]}")).to_be_visible()


def test_filters_scrolling_and_bulk_decisions(harness, review_app):
    harness.process_file("invoice.pdf", make_invoice_pdf(total_error=5))
    harness.process_file("again.pdf", make_invoice_pdf(total_error=5) + b"\n")
    letters = [make_letter_pdf(f"Letter {number}") for number in range(52)]
    harness.process_file("letters.pdf", concatenate_pdfs(*letters))
    tab = review_app.open_tab("Rana")
    expect(tab.locator(".total")).to_have_text("54 documents")

    tab.locator("a.open").nth(40).click()
    assert_heading(tab, "letters.pdf, page 39")
    tab.go_back()
    expect(tab.locator("a.open").nth(40)).to_be_in_viewport()

    # Each reason counts every document that has it, and its link lists the same documents.
    links = tab.locator(".facets a[href*='reason=']:not([href*='type='])")
    count_by_reason = dict(text.rsplit(maxsplit=1) for text in links.all_inner_texts())
    assert sum(map(int, count_by_reason.values())) > 54
    for reason, count_text in count_by_reason.items():
        count = int(count_text)
        links.filter(has_text=reason).click()
        expect(tab.locator("main header")).to_contain_text(reason)
        expect(tab.locator(".total")).to_have_text(f"{count} document{'s' * (count > 1)}")

    tab.get_by_role("link", name="Unclassified").click()
    expect(tab.locator(".facets [aria-current]").first).to_contain_text("Unclassified")
    tab.get_by_label("Select letters.pdf, page 1", exact=True).check()
    tab.get_by_role("button", name="Type").click()
    tab.get_by_role("button", name="Index card").click()
    confirm_bulk_decision(tab, "Set type to Index card: 1 document")
    expect(tab.locator(".total")).to_have_text("51 documents")
    tab.get_by_label("Select this page").check()
    tab.get_by_role("button", name="Select all 51 documents").click()
    tab.get_by_role("button", name="Reject").click()
    confirm_bulk_decision(tab, "Reject: 51 documents")
    assert [job.state for job in harness.list_jobs()].count("REJECTED") == 51

    tab.set_viewport_size(PHONE_VIEWPORT)
    tab.keyboard.press("q")
    expect(tab.get_by_text("Filters")).to_be_in_viewport()

    tab.keyboard.press("/")
    tab.get_by_role("searchbox").fill("belated")
    tab.keyboard.press("Enter")
    expect(tab.get_by_text("Nothing matches")).to_be_visible()
    harness.process_file("belated.pdf", make_letter_pdf())
    tab.get_by_role("searchbox").press("Enter")
    expect(tab.locator("a.open")).to_have_text(["belated.pdf, page 1"])


def test_status_reports_refusals_outages_and_notices(harness, webhook, review_app):
    harness.override_settings(webhook=WebhookSettings(webhook.url))
    webhook.default_response = 401
    harness.process_file("post.pdf", concatenate_pdfs(*map(make_invoice_pdf, ("QP-1", "QP-2"))))
    webhook.default_response = 503
    harness.process_file("third.pdf", make_invoice_pdf("QP-3"))
    harness.drop_file("reviewed-files/recipes/stray.pdf", make_letter_pdf())
    harness.run_timers()
    tab = review_app.open_tab("Omar", "#/status")
    tab.set_viewport_size(PHONE_VIEWPORT)
    expect(tab.get_by_text("The destination refused 2 documents")).to_be_visible()
    expect(tab.get_by_text("Publication is waiting")).to_be_in_viewport(ratio=1)
    expect(tab.get_by_text("stray.pdf")).to_be_visible()
    health = tab.request.get(tab.url.replace("#/status", "api/health"))
    assert (health.status, health.json()["problems"][0]["count"]) == (503, 2)

    (harness.root / "reviewed-files/recipes/stray.pdf").unlink()
    webhook.default_response = 200
    webhook.posts.clear()
    tab.get_by_role("button", name="Retry all").click()
    confirm_bulk_decision(tab, "Retry: 2 documents")
    harness.expire_delays()
    assert len(build_ledger(webhook.posts)) == 3
    expect(tab.get_by_text("The destination refused")).to_have_count(0)
    expect(tab.get_by_text("stray.pdf")).to_have_count(0)

    review_app.stop()
    expect(tab.locator("#connection-error")).to_contain_text("cannot be reached")
    expect(tab.locator(".badge.success")).to_have_count(0)


def test_upload_outcomes_survive_a_reload(harness, review_app):
    harness.process_file("old.pdf", make_letter_pdf("Old"))
    tab = review_app.open_tab("Rana")
    assert_heading(tab, "Waiting for a person")
    tab.route("**/uploads?name=flaky.pdf", lambda route: route.abort(), times=1)
    files = {name: make_letter_pdf(name) for name in ("new.pdf", "flaky.pdf", "Thumbs.db")}
    drop_files(tab, files | dict.fromkeys(["old.pdf", "copy.pdf"], make_letter_pdf("Old")))
    totals = tab.locator(".list-toolbar .badge")
    expect(totals).to_have_text(["Failed: 1", "Arrived: 2", "Already there: 1", "Skipped: 1"])
    harness.drain_queues()
    tab.get_by_role("button", name="Retry all failed").click()
    expect(totals).to_have_text(["Arrived: 2", "Already there: 2", "Skipped: 1"])

    tab.route("**/uploads?name=slow.pdf", lambda route: None)
    drop_files(tab, {"slow.pdf": make_letter_pdf("Slow")})
    expect(totals.first).to_have_text("Pending: 1")
    dialog_types = []
    tab.on("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.accept()))
    tab.reload()
    assert dialog_types == ["beforeunload"]
    expect(totals).to_have_text(["Failed: 1", "Arrived: 2", "Already there: 2", "Skipped: 1"])
    expect(tab.get_by_role("button", name="Choose it again")).to_be_visible()
