import io

import pytest
from PIL import Image

from pipeline.use_cases.type_examples import add_examples
from shared.clamd import ScanResult
from shared.settings import Limits
from shared.storage.blob_cache import BlobCache
from tests.engines.einvoices.documents import build_ubl
from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.web.documents import build_card_pdf


def search_titles(api, query):
    return [document["title"] for document in api.get(f"/api/documents?{query}").json["documents"]]


def test_review_queue_counts_filters_and_pagination(harness, api):
    pages = (
        make_letter_pdf(),
        make_invoice_pdf("A-1"),
        make_invoice_pdf("A-2", total_error=5),
        build_card_pdf(),
    )
    harness.process_file("post.pdf", concatenate_pdfs(*pages))
    overview = api.get("/api/overview").json
    assert {(group["state"], group["type"], group["reason"]) for group in overview["counts"]} == {
        ("UNCLASSIFIED", None, "unknown-type"),
        ("PUBLISHED", "invoice", None),
        ("NEEDS_REVIEW", "invoice", "total-mismatch"),
        ("NEEDS_REVIEW", "master-card", "unclear-value"),
    }
    assert set(overview["oldest"]) == {"NEEDS_REVIEW", "UNCLASSIFIED"}

    first_page = api.get("/api/documents?state=waiting&order=oldest&limit=2").json
    assert [document["pages"] for document in first_page["documents"]] == [[1], [3]]
    assert (
        first_page["documents"][1]["gist"]
        == "Quillfeather Paper Ltd · A-2 · 2026-03-16 · 305.00 GBP"
    )
    second_page = api.get(
        f"/api/documents?state=waiting&order=oldest&after={first_page['next']}"
    ).json
    assert ([document["pages"] for document in second_page["documents"]], second_page["next"]) == (
        [[4]],
        None,
    )
    assert search_titles(api, "state=waiting&type=invoice") == ["post.pdf, page 3"]
    assert search_titles(api, "reason=unclear-value") == ["post.pdf, page 4"]


@pytest.mark.parametrize(
    ("query", "status"),
    [("after=x", 400), ("limit=-1", 400), ("order=up", 400), ("state=lost", 422), ("q=%25", 422)],
)
def test_malformed_query_returns_error_message(api, query, status):
    response = api.get(f"/api/documents?{query}")
    assert response.status_code == status and response.json["error"].endswith(".")


def test_lists_only_allowed_decisions(harness, api):
    pages = (
        make_letter_pdf(),
        make_invoice_pdf("A-2", total_error=5),
        make_invoice_pdf("A-1"),
        build_card_pdf(),
    )
    available_decisions = [
        api.get_document(job)["decisions"]
        for job in harness.process_file("post.pdf", concatenate_pdfs(*pages))
    ]
    assert available_decisions == [
        ["reject", "type", "merge", "supersede"],
        ["approve", "correct", "reject", "type", "merge", "supersede"],
        ["approve", "correct", "reject", "type", "merge", "supersede"],
        ["approve", "correct", "reject", "type", "merge", "example", "supersede"],
    ]


def test_form_schema_uses_example_fields_and_columns(harness, api):
    (card,) = harness.process_file("card.pdf", build_card_pdf())
    form = api.get_document(card)["form"]
    assert form["fields"] == ["ex_code", "registration_code", "origin"]
    assert form["tables"] == {"members": ["name", "relation", "born"]}


def test_page_jpeg_has_dark_pixels_in_field_box(harness, api):
    _, invoice = harness.process_file(
        "post.pdf", concatenate_pdfs(build_card_pdf(), make_invoice_pdf())
    )
    response = api.get(f"/api/documents/{invoice.id}/pages/2")
    image = Image.open(io.BytesIO(response.data))
    assert (response.mimetype, image.format) == ("image/jpeg", "JPEG")
    box = api.get_document(invoice)["fields"]["total_amount"]["box"]
    pixels = [side * size for side, size in zip(box, image.size * 2, strict=True)]
    assert image.crop(pixels).convert("L").getextrema()[0] < 80
    assert api.get(f"/api/documents/{invoice.id}/pages/1").status_code == 404


def test_xml_invoice_has_fields_but_no_page_image(harness, api):
    (job,) = harness.process_file("invoice.xml", build_ubl().encode())
    document = api.get_document(job)
    assert document["pictures"] == [] and document["fields"]["total_amount"]["origin"] == "xml"
    assert api.get(f"/api/documents/{job.id}/pages/1").status_code == 404


@pytest.mark.parametrize(
    ("result", "state"), [("infected", "QUARANTINED"), ("not scanned", "NEEDS_REVIEW")]
)
def test_upload_failing_virus_scan_is_not_served(harness, api, result, state):
    class Scanner:
        def scan_file(self, path):
            return ScanResult(result, signature="Test.Signature", detail="Too deep to scan.")

    harness.services.scanner = Scanner()
    api.post("/api/uploads?name=invoice.pdf", data=make_invoice_pdf())
    harness.drain_queues()
    (job,) = harness.list_jobs()
    document = api.get_document(job)
    assert (document["state"], document["pictures"]) == (state, [])
    assert [scan["result"] for scan in document["scans"]] == [result]
    assert api.get(f"/api/documents/{job.id}/pages/1").status_code == 404
    assert search_titles(api, "q=invoice.pdf") == ["invoice.pdf"]


def test_rejects_oversized_or_unnamed_upload(harness, api):
    harness.override_settings(limits=Limits(file_megabytes=1))
    response = api.post("/api/uploads?name=big.pdf", data=bytes(2**20 + 1))
    assert (response.status_code, response.json["error"]) == (413, "A file may have 1 MB at most.")
    assert api.post("/api/uploads", data=b"x").status_code == 400
    assert api.post("/api/uploads?name=box/Thumbs.db", data=b"x").json == {"upload_id": None}
    assert harness.list_jobs() == []
    assert api.post("/api/uploads?name=fits.pdf", data=bytes(2**20)).status_code == 202


def test_superseding_upload_requires_approval(harness, api):
    (original_job,) = harness.process_file("invoice.pdf", make_invoice_pdf())
    api.post(
        f"/api/uploads?name=new.pdf&supersedes={original_job.id[:8]}",
        data=make_invoice_pdf(price="6.50"),
    )
    harness.drain_queues()
    _, corrected_job = harness.list_jobs()
    assert (corrected_job.state, corrected_job.supersedes) == ("NEEDS_REVIEW", original_job.id)
    api.post_decision(corrected_job, "approve")
    harness.drain_queues()
    assert api.get_document(original_job)["superseded_by"] == corrected_job.id


def test_lists_notices_and_example_warnings(harness, api):
    harness.drop_file("reviewed-files/recipes/stray.pdf", make_letter_pdf())
    add_examples(
        harness.services, [("letter/one.pdf", make_letter_pdf()), ("letter/one.json", b"{")]
    )
    harness.run_timers()
    response_body = api.get("/api/notices").json
    assert [notice["subject"] for notice in response_body["notices"]] == [
        "reviewed-files/recipes/stray.pdf"
    ]
    assert [warning["example"] for warning in response_body["example_warnings"]] == [
        "letter/one.json"
    ]
    assert api.get("/api/overview").json["notices"] == 1


def test_modified_part_is_rendered_from_original(harness, api):
    job, _ = harness.process_file(
        "post.pdf", concatenate_pdfs(make_letter_pdf(), make_invoice_pdf())
    )
    (harness.root / job.location).write_bytes(make_letter_pdf("Saved again"))
    # Simulate a later run, which starts with an empty blob cache.
    harness.services.files = BlobCache(harness.services.blobs, harness.services.temp_directory)

    assert api.get(f"/api/documents/{job.id}/pages/1").mimetype == "image/jpeg"
