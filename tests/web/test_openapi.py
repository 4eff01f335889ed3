"""The OpenAPI document, and the errors of request bodies that do not match their model."""

import msgspec
import pytest

from pipeline.web.openapi import get_response_model
from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf


def test_document_describes_routes_and_bodies(api):
    document = api.get("/api/openapi.json").json
    merge = document["paths"]["/api/documents/{id_prefix}/merge"]["post"]
    reference = merge["requestBody"]["content"]["application/json"]["schema"]["$ref"]
    schema = document["components"]["schemas"][reference.removeprefix("#/components/schemas/")]
    assert set(schema["required"]) == {"version", "with"}
    page_image = document["paths"]["/api/documents/{id_prefix}/pages/{page_number}"]["get"]
    assert [parameter["schema"]["type"] for parameter in page_image["parameters"]] == [
        "string",
        "integer",
    ]
    assert {"/api/health", "/api/uploads"} <= document["paths"].keys()


def test_responses_match_their_schemas(harness, api):
    paths = api.get("/api/openapi.json").json["paths"]

    def call_route(method, path, id_prefix="", **options):
        response = api.open(path.format(id_prefix=id_prefix), method=method, **options)
        content = paths[path][method]["responses"][str(response.status_code)]["content"]
        model_name = content["application/json"]["schema"]["$ref"].rpartition("/")[2]
        return msgspec.convert(response.json, get_response_model(model_name))

    content = concatenate_pdfs(make_invoice_pdf(), make_letter_pdf())
    call_route("post", "/api/uploads", query_string={"name": "post.pdf"}, data=content)
    harness.drop_file("reviewed-files/stray.pdf", b"x")
    harness.run_timers()
    query = {"q": "Quillfeather", "count": "true"}
    (invoice,) = call_route("get", "/api/documents", query_string=query).documents
    decision = {"version": invoice.version}
    path = "/api/documents/{id_prefix}"
    (revision,) = call_route("post", f"{path}/correct", invoice.id, json=decision).documents
    harness.drain_queues()
    assert call_route("get", path, invoice.id).replacements
    assert call_route("get", path, revision.id).predecessor
    bulk_decision = {"decision": "reject", "documents": [{"id": invoice.id, **decision}]}
    assert call_route("post", "/api/decisions", json=bulk_decision).failures
    assert call_route("get", "/api/notices").notices
    assert call_route("get", "/api/overview").counts
    assert call_route("get", "/api/health").stages


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ([], "The body must be an object."),
        ({}, "The body lacks the key `version`."),
        ({"version": True}, "version must be an integer."),
        ({"version": 1, "feilds": {}}, "The body has the unknown key `feilds`."),
        (
            {"version": 1, "fields": {"a": "", "b": None, "total_amount": 3, "c": 4, "d": ""}},
            "fields.total_amount must be a string or null.",
        ),
        (
            {"version": 1, "tables": {"a": [], "taxes": [{}, {"values": {"a": "", "rate": 7}}]}},
            "tables.taxes[1].values.rate must be a string or null.",
        ),
    ],
)
def test_error_names_the_invalid_key(api, body, expected_message):
    response = api.post("/api/documents/abcd/approve", json=body)
    assert (response.status_code, response.json["error"]) == (400, expected_message)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_body_may_have_a_byte_order_mark(harness, api, encoding):
    (job,) = harness.process_file("invoice.pdf", make_invoice_pdf(total_error=5))
    body = f'{{"version": {job.version}, "reason": "Déjà payé"}}'.encode(encoding)
    api.post(f"/api/documents/{job.id}/reject", data=body)
    assert harness.get_job(job).findings[0].message.endswith("Déjà payé")
