"""Invoice extraction with `prebuilt-invoice`: page selection, parsing and merging."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from pipeline.document_intelligence.invoice_mapper import map_invoice
from pipeline.document_intelligence.reconciliation import merge_extractions
from pipeline.domain.fields import Extraction, Field
from pipeline.domain.findings import Finding
from pipeline.domain.pages import Box, Page, Word
from pipeline.domain.validation.typed_values import TypedValues
from tests.document_intelligence.mock_service import (
    API_KEY,
    MockText,
    make_currency_field,
    make_date_field,
)
from tests.document_intelligence.responses import (
    INVOICE_MODEL_ID,
    get_blocking_findings,
    make_invoice_model,
    make_response,
)
from tests.harness import (
    concatenate_pdfs,
    make_invoice_pdf,
    make_letter_pdf,
    parse_json_lines,
    run_mailroom,
)
from tests.specimens.drawing import PdfPageBuilder


def make_short_invoice_pdf(page_count=1, number_line="Invoice number QP-1001"):
    """Return a short version of the harness's invoice with `page_count` pages and the total on the
    last.
    """
    pdf_pages = [PdfPageBuilder(595, 842) for _ in range(page_count)]
    pdf_pages[0].draw_bold_text(56, 60, "Quillfeather Paper Ltd", 14)
    pdf_pages[0].draw_text(56, 80, "4 Mill Race\nLeeds LS9 8ZZ\nVAT number: GB999041714")
    pdf_pages[0].draw_bold_text(400, 60, "INVOICE", 20)
    pdf_pages[0].draw_text(400, 100, f"{number_line}\nInvoice date 16 March 2026")
    pdf_pages[-1].draw_text(400, 500, "Subtotal £250.00\nVAT 20% £50.00\nTotal £300.00")
    for page_number, pdf_page in enumerate(pdf_pages, 1):
        pdf_page.draw_text(
            56, 300, "Boxes and folders for the reading room, as agreed in spring\n" * 3
        )
        pdf_page.draw_text(270, 810, f"Page {page_number} of {page_count}")
    return concatenate_pdfs(*(pdf_page.to_pdf() for pdf_page in pdf_pages))


def make_unlabelled_invoice():
    """Return an invoice whose number has no label, so that the local engine does not find it."""
    return make_short_invoice_pdf(number_line="QP/alpha")


def test_local_first_sends_only_pages_of_low_confidence_invoice(
    harness, service, service_configurator, usage_reader
):
    service.models[INVOICE_MODEL_ID] = make_invoice_model(
        InvoiceId=MockText("QP/alpha", box=(0.6, 0.1, 0.8, 0.12))
    )
    service_configurator()
    content = concatenate_pdfs(
        make_invoice_pdf("QP-7"), make_letter_pdf(), make_unlabelled_invoice()
    )
    confident_job, _, uncertain_job = harness.process_file("post.pdf", content)

    assert (confident_job.state, uncertain_job.state) == ("PUBLISHED", "PUBLISHED")
    fields = harness.get_record(uncertain_job)["fields"]
    assert fields["invoice_number"] == {
        **{"value": "QP/alpha", "text": "QP/alpha", "confidence": 0.98, "page": 3},
        **{"box": [0.6, 0.1, 0.8, 0.12], "origin": "service"},
    }
    assert fields["total_amount"]["origin"] == "page"
    assert [(submission.model, submission.pages) for submission in service.submissions] == [
        (INVOICE_MODEL_ID, 1)
    ]
    assert usage_reader() == {"extract": (1, 1), "read": (0, 3)}


def test_business_finding_does_not_trigger_request(harness, service, service_configurator):
    service_configurator()
    (job,) = harness.process_file("wrong.pdf", make_invoice_pdf(total_error=90))

    assert (job.state, service.requests) == ("NEEDS_REVIEW", [])


def test_validates_remote_values(harness, service, service_configurator):
    service.models[INVOICE_MODEL_ID] = make_invoice_model(
        InvoiceTotal=make_currency_field("£390.00", 390)
    )
    service_configurator(always=True)
    (job,) = harness.process_file("wrong.pdf", make_invoice_pdf(total_error=90))

    assert harness.get_record(job)["fields"]["total_amount"]["origin"] == "service"
    assert get_blocking_findings(job.findings) == [("total-mismatch", "total_amount")]


def test_disagreement_keeps_confident_local_value_and_requires_review(
    harness, service, service_configurator
):
    service.models[INVOICE_MODEL_ID] = make_invoice_model(
        InvoiceId="QP/alpha", InvoiceTotal=make_currency_field("£250.00", 1)
    )
    service_configurator()
    (job,) = harness.process_file("invoice.pdf", make_unlabelled_invoice())

    assert get_blocking_findings(job.findings) == [("engines-disagree", "total_amount")]
    assert harness.get_field_values(job)["total_amount"] == "300.00"


def test_invalid_remote_date_drops_only_that_field(harness, service, service_configurator):
    invalid_date = make_date_field("31/02/2026", "2026-02-31")
    service.models[INVOICE_MODEL_ID] = make_invoice_model(
        InvoiceId="QP/alpha", DueDate=invalid_date
    )
    service_configurator()
    (job,) = harness.process_file("invoice.pdf", make_unlabelled_invoice())

    assert (job.state, harness.get_field_values(job)["invoice_number"]) == ("PUBLISHED", "QP/alpha")
    assert "due_date" not in harness.get_field_values(job)
    assert ("unclear-value", "note") in [(finding.code, finding.kind) for finding in job.findings]


@pytest.mark.parametrize("limit", ["two pages", "size"])
def test_resends_pages_omitted_by_free_tier(harness, service, service_configurator, limit):
    def populate_result(result):
        is_last = len(result.pages) == 1
        result.add_document(
            "invoice", {"InvoiceTotal": make_currency_field("£300.00", 300)} if is_last else {}
        )

    service.models[INVOICE_MODEL_ID] = populate_result
    if limit == "size":
        too_large_body = {"error": {"code": "X", "innererror": {"code": "InvalidContentLength"}}}
        service.on_submit.append((400, too_large_body, {}))
    else:
        service.max_pages = 2
    service_configurator(always=True)
    (job,) = harness.process_file("long.pdf", make_short_invoice_pdf(3))

    total = harness.get_record(job)["fields"]["total_amount"]
    assert (job.state, total["origin"], total["page"]) == ("PUBLISHED", "service", 3)
    assert [submission.pages for submission in service.submissions] == [
        2 if limit == "size" else 3,
        1,
    ]


def test_cli_uses_service_from_settings_and_status_reports_usage(tmp_path, service):
    service.models[INVOICE_MODEL_ID] = make_invoice_model(InvoiceId="QP/alpha")
    (file := tmp_path / "post.pdf").write_bytes(
        concatenate_pdfs(make_invoice_pdf("QP-7"), make_unlabelled_invoice())
    )
    data = ("--data", tmp_path / "data")
    settings = {"MAILROOM_DI_ENDPOINT": service.endpoint, "MAILROOM_DI_KEY": API_KEY}
    process = run_mailroom("run", file, *data, "--json", **settings, MAILROOM_DI_USE="invoices")

    assert [line["state"] for line in parse_json_lines(process)] == ["PUBLISHED", "PUBLISHED"]
    assert json.loads(run_mailroom("status", *data, "--json").stdout)["document_intelligence"] == [
        {"purpose": "extract", "pages_sent": 1, "pages_spared": 1}
    ]
    *_, headings, _, row = run_mailroom("status", *data).stdout.strip().splitlines()
    assert (row.split(), "Pages spared" in headings) == (["extract", "1", "1"], True)


def test_does_not_import_sdk_without_endpoint(tmp_path):
    (tmp_path / "invoice.pdf").write_bytes(make_unlabelled_invoice())
    script = (
        "import sys; from pipeline.cli.main import main\n"
        "try: main()\n"
        "finally: print([name for name in sys.modules if name.startswith('azure.ai')])"
    )
    command = [sys.executable, "-c", script, "run", tmp_path / "invoice.pdf", "--json"]
    process = subprocess.run([*command, "--data", tmp_path / "data"], capture_output=True)

    document, imported = parse_json_lines(process)
    assert (document["state"], imported) == ("NEEDS_REVIEW", [])


def make_extraction(*findings, **values):
    """Build an Extraction from `findings` and `values`, each text or (text, confidence)."""
    pairs = {
        name: (value, 0.97) if isinstance(value, str) else value for name, value in values.items()
    }
    return Extraction(
        {name: Field(value, value, confidence) for name, (value, confidence) in pairs.items()},
        {},
        findings,
    )


def map_remote_fields(fields, page_text="", engine="ocr", **local_values):
    words = [Word(text, Box(0.1, 0.1, 0.2, 0.12), 0.9, 0) for text in page_text.split()]
    pages = [Page(5, 595, 842, tuple(words), engine)]
    return map_invoice(
        [make_response(pages, fields)],
        pages,
        "invoice",
        TypedValues(make_extraction(**local_values)),
    )


def get_field_values(invoice):
    return {name: cell.value for name, cell in invoice.fields.items()}


@pytest.mark.parametrize(
    ("source_text", "total", "currency"),
    [
        ("3 038,14 €", "3038.14", "EUR"),
        ("3\N{NARROW NO-BREAK SPACE}038,14\nCZK", "3038.14", "CZK"),
        ("1.190,00", "1190.00", None),
        ("CHF 1'250.50", "1250.50", "CHF"),
        ("$56,651.49", "56651.49", None),
    ],
)
def test_parses_amount_and_currency_from_source_text(source_text, total, currency):
    invoice = map_remote_fields({"InvoiceTotal": make_currency_field(source_text, 3.0, "USD")})

    assert (invoice.get_value("total_amount"), invoice.get_value("currency")) == (total, currency)
    assert invoice.fields["total_amount"].page == 5


def test_drops_amount_in_other_currency_with_finding():
    invoice = map_remote_fields(
        {
            "InvoiceTotal": make_currency_field("121,00 €", 121),
            "TotalTax": make_currency_field("525,00 CZK", 525),
        }
    )

    assert get_field_values(invoice) == {"total_amount": "121.00", "currency": "EUR"}
    assert get_blocking_findings(invoice.findings) == [("mixed-currencies", "tax_amount")]


def test_flags_total_that_conflicts_with_local_currency():
    invoice = map_remote_fields(
        {"InvoiceTotal": make_currency_field("$130.00", 130)}, currency="EUR"
    )

    assert get_blocking_findings(invoice.findings) == [("mixed-currencies", "total_amount")]


@pytest.mark.parametrize(
    ("page_text", "expected_date"),
    [("Due 25/04/2026", "2026-04-03"), ("Due 04/25/2026", "2026-03-04"), ("", None)],
)
def test_resolves_day_month_order_from_page_text(page_text, expected_date):
    invoice = map_remote_fields(
        {"InvoiceDate": make_date_field("03/04/2026", "2026-03-04")}, page_text
    )

    assert invoice.get_value("issue_date") == expected_date
    assert get_blocking_findings(invoice.findings) == (
        [] if expected_date else [("unclear-value", "issue_date")]
    )


def test_maps_negative_total_to_credit_note_with_positive_amounts():
    invoice = map_remote_fields(
        {
            "InvoiceTotal": make_currency_field("-60.00", -60),
            "SubTotal": make_currency_field("(50.00)", 50),
        }
    )

    expected = {"total_amount": "60.00", "net_amount": "50.00", "credit_note": "true"}
    assert get_field_values(invoice) == expected


def test_maps_line_items_taxes_and_iban():
    item = {
        "Description": "Toner\nblack",
        "Quantity": "2",
        "Amount": make_currency_field("1 200,00", 1),
    }
    invoice = map_remote_fields(
        {
            "Items": [item | {"TaxRate": "5,5 %"}, {"ProductCode": "only"}],
            "TaxDetails": [{"Rate": "19%", "Amount": make_currency_field("228,00", 228)}],
            "PaymentDetails": [{"IBAN": "GB87 MLRM 0000 0040 1772 15"}],
        }
    )

    tables = {
        name: [{column: cell.value for column, cell in row.items()} for row in rows]
        for name, rows in invoice.tables.items()
    }
    line = {"description": "Toner black", "quantity": "2", "amount": "1200.00", "tax_rate": "5.5"}
    assert tables == {"line_items": [line], "taxes": [{"rate": "19", "tax_amount": "228.00"}]}
    assert invoice.get_value("iban") == "GB87MLRM00000040177215"


@pytest.mark.parametrize(
    ("number", "engine", "confidence"),
    [
        (MockText("A-17", 0.98, word_confidence=0.4), "ocr", 0.4),
        (MockText("A-17", None, word_confidence=0.9), "ocr", 0.9),
        (MockText("A-17"), "text", 0.98),
        (MockText("A-11"), "text", 0.5),
    ],
)
def test_caps_field_confidence_by_words_and_text_layer(number, engine, confidence):
    invoice = map_remote_fields({"InvoiceId": number}, "Invoice A-17", engine)

    assert invoice.fields["invoice_number"].confidence == confidence


def test_conflicting_invoice_numbers_require_review():
    pages = [Page(1, 595, 842), Page(2, 595, 842)]
    responses = [make_response([page], {"InvoiceId": f"A-{page.number}"}) for page in pages]
    invoice = map_invoice(responses, pages, "invoice", TypedValues(Extraction()))

    assert get_blocking_findings(invoice.findings) == [("rival-values", "invoice_number")]


@pytest.mark.parametrize(
    ("local_value", "remote_value", "prefer_remote", "expected_value", "has_disagreement"),
    [
        (("A-1", 0.97), ("A-7", 0.99), False, "A-1", True),
        (("A-1", 0.97), ("A-7", 0.99), True, "A-7", True),
        (("A-1", 0.97), ("A-7", 0.3), True, "A-1", True),
        (("A-1", 0.5), ("A-7", 0.9), False, "A-7", False),
        (("A-1", 0.5), ("A-7", 0.6), False, "A-7", True),
        (("A-1", 0.97), ("a - 1", 0.3), False, "A-1", False),
    ],
)
def test_merge_selects_key_field_by_confidence_and_mode(
    local_value, remote_value, prefer_remote, expected_value, has_disagreement
):
    local_result, remote_result = (
        make_extraction(invoice_number=local_value),
        make_extraction(invoice_number=remote_value),
    )
    merged_result = merge_extractions("invoice", local_result, remote_result, 0.8, prefer_remote)

    assert merged_result.get_value("invoice_number") == expected_value
    assert (
        get_blocking_findings(merged_result.findings)
        == [("engines-disagree", "invoice_number")] * has_disagreement
    )


def test_confident_remote_value_clears_reading_finding_and_derived_amounts():
    reading_finding = Finding("rival-values", "reading", "It may be either.", "total_amount")
    pro_forma = Finding("pro-forma", "business", "It is no final invoice.", "total_amount")
    local_result = make_extraction(
        reading_finding, pro_forma, total_amount="80.00", supplier_name="Vela GmbH"
    )
    local_result.fields["net_amount"] = Field("70.00", "", 0.6, origin="derived")
    remote_result = make_extraction(total_amount="90.00", supplier_name="VELA")
    merged_result = merge_extractions("invoice", local_result, remote_result, 0.8, False)

    assert get_field_values(merged_result) == {
        "total_amount": "90.00",
        "supplier_name": "Vela GmbH",
    }
    assert merged_result.findings == (pro_forma,)


@pytest.mark.parametrize("prefer_remote", [False, True])
@pytest.mark.parametrize(("local_value", "remote_value"), [("50.00", "20.00"), ("20.00", "50.00")])
def test_keeps_line_items_that_match_net_amount(local_value, remote_value, prefer_remote):
    local_result, remote_result = (
        replace(
            make_extraction(net_amount="50.00"),
            tables={"line_items": [make_extraction(amount=amount).fields]},
        )
        for amount in (local_value, remote_value)
    )
    (row,) = merge_extractions("invoice", local_result, remote_result, 0.8, prefer_remote).tables[
        "line_items"
    ]

    assert row["amount"].value == "50.00"
