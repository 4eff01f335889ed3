"""Search results, match boxes and PDF downloads, over HTTP and in the browser."""

import io

from playwright.sync_api import expect
from pypdf import PdfReader

from tests.database.test_tolerant_search import build_text_pdf
from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf


def test_pagination_continues_from_exact_to_near_matches(harness, api):
    for name in ("Darwich", "Darwish", "Darweesh"):
        harness.process_file(f"{len(harness.list_jobs())}.pdf", build_text_pdf(f"Dear Ms {name}"))
    query, matches = {"q": "darwish", "limit": 1, "count": "true"}, []
    for _ in range(3):
        body = api.get("/api/documents", query_string=query).json
        (document,) = body["documents"]
        matches.append((document["match"]["words"], document["match"]["near"], body["total"]))
        query["after"] = body["next"]

    assert matches == [(["Darwish"], False, 3), (["Darweesh"], True, 3), (["Darwich"], True, 3)]
    assert query["after"] is None
    located = api.get(f"/api/documents/{document['id']}/matches?q=darwish").json
    assert located["position"] == document["position"]


def test_repeated_filter_selects_each_value(harness, api):
    harness.process_file("post.pdf", concatenate_pdfs(make_invoice_pdf(), make_letter_pdf()))
    documents = api.get("/api/documents?state=published&state=unclassified").json["documents"]
    assert [document["state"] for document in documents] == ["UNCLASSIFIED", "PUBLISHED"]


def test_boxes_the_printed_form_of_a_value(harness, api):
    (job,) = harness.process_file("invoice.pdf", make_invoice_pdf())
    fields = harness.get_record(job)["fields"]
    for query, field_name in (("16.03.2026", "issue_date"), ("total_amount:300", "total_amount")):
        boxes = api.get(f"/api/documents/{job.id}/matches?q={query}").json["boxes"]
        assert boxes == [{"page": 1, "box": fields[field_name]["box"]}]


def test_download_has_only_the_document_pages(harness, api):
    pdf = concatenate_pdfs(make_invoice_pdf("QP-1"), make_invoice_pdf("QP-2", price="7"))
    _, job = harness.process_file("two.pdf", pdf)
    response = api.get(f"/api/documents/{job.id}/searchable.pdf")
    (page,) = PdfReader(io.BytesIO(response.data)).pages

    assert page.extract_text().count("QP-2") == 1
    assert response.headers["Content-Disposition"].startswith("attachment")
    (empty_job,) = harness.process_file("empty.pdf", b"")
    assert api.get(f"/api/documents/{empty_job.id}/searchable.pdf").status_code == 404


def test_app_marks_near_match_and_boxes_it_on_the_page(harness, review_app):
    (job,) = harness.process_file("letter.pdf", build_text_pdf("Dear <b>Ms</b> Darwish, welcome"))
    tab = review_app.open_tab("rana", "#/search?q=Darweesh")

    expect(tab.locator(".snippet")).to_have_text("Near matchDear <b>Ms</b> Darwish, welcome")
    expect(tab.locator(".snippet mark")).to_have_text("Darwish,")
    tab.get_by_label("Select this page").check()
    tab.get_by_role("button", name="Reject").click()
    expect(tab.get_by_role("dialog")).to_contain_text("Near matches included: 1.")
    tab.keyboard.press("Escape")
    tab.locator("a.open").click()
    expect(tab.locator(".page-image .match-box")).to_be_in_viewport()
    tab.keyboard.press("d")
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Searchable PDF").click()
    assert download.value.suggested_filename == f"{job.id}.pdf"
