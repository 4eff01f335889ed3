import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shared.settings import Limits, Policy
from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.web.documents import build_card_pdf


@pytest.fixture
def invoice(harness):
    """An invoice that needs review: 250.00 + 50.00 does not equal its total of 305.00."""
    return harness.process_file("invoice.pdf", make_invoice_pdf(total_error=5))[0]


@pytest.fixture
def card(harness):
    return harness.process_file("card.pdf", build_card_pdf())[0]


def get_table_values(harness, job, table):
    table_rows = harness.get_record(job)["tables"][table]
    return [{column: cell["value"] for column, cell in row.items()} for row in table_rows]


def test_entries_are_normalized_published_and_attributed(harness, api, invoice):
    fields = {"total_amount": "300,00 €", "purchase_order": " PO  7 ", "due_date": ""}
    items = [
        {"values": {"description": "Tape", "amount": "10"}},
        {"row": 1, "values": {"amount": "240"}},
    ]
    response = api.post_decision(invoice, "approve", fields=fields, tables={"line_items": items})
    assert response.json["documents"][0]["working"]
    harness.drain_queues()
    record, values = harness.get_record(invoice), harness.get_field_values(invoice)
    assert (record["state"], record["approved_by"]) == ("PUBLISHED", "rana")
    assert (values["total_amount"], values["purchase_order"]) == ("300.00", "PO 7")
    assert "due_date" not in values
    assert [
        (row["description"], row["amount"])
        for row in get_table_values(harness, invoice, "line_items")
    ] == [
        ("Tape", "10.00"),
        ("Acid-free archive box", "240.00"),
    ]


def test_reports_all_invalid_entries_and_saves_nothing(harness, api, invoice):
    fields = {"issue_date": "3/4/2026", "total_amount": "300.00"}
    tables = {"line_items": [{"row": 1, "values": {"amount": "1,250"}}]}
    response = api.post_decision(invoice, "approve", fields=fields, tables=tables)
    assert response.status_code == 422
    assert [(entry["name"], entry.get("row")) for entry in response.json["entries"]] == [
        ("issue_date", None),
        ("amount", 1),
    ]
    assert harness.get_job(invoice) == invoice


def test_confirming_value_clears_finding_and_keeps_box(harness, api):
    harness.override_settings(policy=Policy(min_confidence=0.999))
    (job,) = harness.process_file("invoice.pdf", make_invoice_pdf())
    original_field = harness.get_record(job)["fields"]["issue_date"]
    assert "issue_date" in {finding.field for finding in job.findings}
    api.post_decision(job, "correct", fields={"issue_date": original_field["value"]})
    harness.drain_queues()
    assert harness.get_record(job)["fields"]["issue_date"] == original_field | {
        "confidence": 1,
        "origin": "person",
    }
    assert "issue_date" not in {finding.field for finding in harness.get_job(job).findings}
    assert harness.get_job(job).state == "NEEDS_REVIEW"


def test_approval_does_not_override_new_finding(harness, api, invoice):
    api.post_decision(invoice, "approve", fields={"total_amount": "3000"})
    harness.drain_queues()
    document = api.get_document(invoice)
    assert (document["state"], document["working"]) == ("NEEDS_REVIEW", False)
    assert "the total is 3000.00" in document["findings"][0]["message"]


@pytest.mark.parametrize("decision", ["approve", "correct", "reject", "type", "split", "retry"])
def test_stale_version_returns_409_without_changes(harness, api, invoice, decision):
    api.post_decision(invoice, "correct", fields={"buyer_name": "The Archive"})
    harness.drain_queues()
    current_job = harness.get_job(invoice)
    details = {"type": {"type": "receipt"}, "split": {"page": 2}}.get(decision, {})
    assert api.post_decision(invoice, decision, **details).status_code == 409
    assert harness.get_job(invoice) == current_job


def test_form_entries_apply_normalization_and_ditto_marks(harness, api, card):
    members = [
        {"row": 2, "values": {"born": "٢٨/٢/١٩٣٣", "relation": "Daughter"}},
        {"values": {"name": "نورة حداد", "relation": '"'}},
        {"values": {"name": " "}},
    ]
    api.post_decision(
        card, "approve", fields={"origin": "L", "camp": "North"}, tables={"members": members}
    )
    harness.drain_queues()
    assert harness.get_job(card).state == "PUBLISHED"
    assert (harness.get_field_values(card)["origin"], harness.get_field_values(card)["camp"]) == (
        "LEB",
        "North",
    )
    assert get_table_values(harness, card, "members") == [
        {"name": "Fuad Haddad", "relation": "Daughter", "born": "1933-02-28"},
        {"name": "نورة حداد", "relation": "Daughter"},
    ]


def test_unparseable_text_requires_as_typed(harness, api, card):
    tables = {"members": [{"row": 1, "values": {"born": "about 1920", "relation": '"'}}]}
    assert [
        entry["message"]
        for entry in api.post_decision(card, "approve", tables=tables).json["entries"]
    ] == [
        "“about 1920” is not a date.",
        "This is a ditto mark with nothing above it. Type the value.",
    ]
    api.post_decision(card, "approve", tables=tables, as_typed=True)
    harness.drain_queues()
    assert get_table_values(harness, card, "members")[0]["born"] == "about 1920"


def test_example_decision_approves_card_and_saves_example(harness, api, card):
    api.post_decision(
        card, "example", tables={"members": [{"row": 1}, {"row": 2, "values": {"born": "2/1933"}}]}
    )
    harness.drain_queues()
    (values_path,) = (harness.root / "type-examples/master-card").glob("*.json")
    members = json.loads(values_path.read_text("utf-8"))["tables"]["members"]
    assert [row["born"] for row in members] == ["6/1902", "2/1933"]
    assert harness.get_job(card).state == "PUBLISHED"


def test_rejects_example_decision_for_invoice(harness, api, invoice):
    assert api.post_decision(invoice, "example").status_code == 422
    assert harness.get_job(invoice) == invoice


def test_merges_and_splits_documents(harness, api):
    first_job, second_job = harness.process_file(
        "post.pdf", concatenate_pdfs(make_letter_pdf(), make_letter_pdf("The well"))
    )
    stale_reference = {"with": {"id": second_job.id, "version": second_job.version - 1}}
    assert api.post_decision(first_job, "merge", **stale_reference).status_code == 409
    api.post_decision(
        first_job, "merge", **{"with": {"id": second_job.id, "version": second_job.version}}
    )
    harness.drain_queues()
    (merged,) = harness.list_jobs()
    parts = api.post_decision(merged, "split", page=2).json["documents"]
    assert (list(merged.pages), [part["pages"] for part in parts]) == ([1, 2], [[1], [2]])


def test_rejection_records_actor_and_reason(harness, api, invoice):
    api.post_decision(invoice, "reject", reason="Not ours.")
    assert harness.get_job(invoice).findings[0].message == "Rejected by rana. Not ours."
    assert api.get(f"/api/documents/{invoice.id}/pages/1").status_code == 200


def test_retry_resumes_from_failed_step(harness, api):
    harness.override_settings(limits=Limits(attempts=1))
    harness.submit_file("invoice.pdf", make_invoice_pdf())
    harness.handle_next_message()
    (blob_path,) = (harness.root / "unprocessed-files").iterdir()
    original_bytes = blob_path.read_bytes()
    blob_path.write_bytes(b"altered")
    harness.services.__post_init__()
    harness.drain_queues()
    (failed_job,) = harness.list_jobs()
    assert failed_job.state == "FAILED" and "retry" in api.get_document(failed_job)["decisions"]
    blob_path.write_bytes(original_bytes)
    api.post_decision(failed_job, "retry")
    harness.drain_queues()
    (document,) = harness.list_jobs()
    assert (
        document.state == "PUBLISHED" and harness.get_state_history(document).count("UPLOADED") == 1
    )


def test_repeated_request_id_returns_the_first_result(harness, api, invoice):
    body = {"fields": {"buyer_name": "The Archive"}, "request_id": "first"}
    assert api.get("/api/decisions/first").json == {"documents": []}
    statuses = [api.post_decision(invoice, "correct", **body).status_code for _ in range(2)]
    assert (statuses, harness.get_job(invoice).version) == ([200, 200], invoice.version + 1)
    assert api.post_decision(invoice, "correct", request_id="second").status_code == 409


def test_bulk_decision_reports_each_refusal(harness, api, invoice, card):
    (published,) = harness.process_file("other.pdf", make_invoice_pdf("QP-2", price="7.00"))
    references = [{"id": job.id, "version": job.version} for job in (invoice, published, card)]
    references[0]["version"] -= 1
    body = {"decision": "approve", "documents": references, "comment": "Checked."}
    response = api.post("/api/decisions", json=body).json
    harness.drain_queues()

    assert [failure["id"] for failure in response["failures"]] == [invoice.id, published.id]
    assert [job.state for job in harness.list_jobs()] == ["PUBLISHED", "NEEDS_REVIEW", "PUBLISHED"]
    assert "Approved. Checked." in [event["note"] for event in api.get_document(card)["timeline"]]


KEYS = st.sampled_from(
    ["members", "row", "values", "born", "origin", "id", "version", "", "\ud800"]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4) | KEYS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=5,
)
BODY_BUILDERS = {
    "fields": ("correct", lambda value: {"fields": value}),
    "tables": ("correct", lambda value: {"tables": value}),
    "row": ("correct", lambda value: {"tables": {"members": [value]}}),
    "cells": ("correct", lambda value: {"tables": {"members": [{"row": 1, "values": value}]}}),
    "with": ("merge", lambda value: {"with": value}),
    "page": ("split", lambda value: {"page": value}),
    "type": ("type", lambda value: {"type": value}),
}


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(sorted(BODY_BUILDERS)), ANY_JSON)
def test_malformed_body_never_returns_500(harness, api, card, body_key, value):
    decision, build_body = BODY_BUILDERS[body_key]
    assert api.post_decision(harness.get_job(card), decision, **build_body(value)).status_code in (
        200,
        400,
        404,
        422,
    )
    harness.drain_queues()
    assert harness.get_job(card).state == "NEEDS_REVIEW"
