"""Tests that send e-invoices through the reader and every later stage."""

import base64

import pytest

from tests.engines.containers.builders import attach_to_pdf, sign_content
from tests.engines.einvoices.documents import FIELDS, build_cii, build_ubl
from tests.engines.einvoices.national_documents import (
    KSEF_CORRECTION,
    build_fatturapa,
    build_fatturapa_body,
    build_ksef,
)
from tests.engines.einvoices.test_comparison import PAGE_TEXT
from tests.engines.einvoices.test_field_mapper import wrap_in_envelope
from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.specimens.drawing import PdfPageBuilder
from tests.web.conftest import api  # noqa: F401

PUBLISHED = ("PUBLISHED", None)
CII_TOTALS_TAG = "<SpecifiedTradeSettlementHeaderMonetarySummation>"
PRECEDING_REFERENCE = (
    "<BillingReference><InvoiceDocumentReference><ID>NP-2025-0417</ID>"
    "<IssueDate>2025-06-02</IssueDate></InvoiceDocumentReference></BillingReference>"
)


def process_xml(harness, xml, source="invoice.xml"):
    """Return the (state, reason) and the field values of the one document in `xml`."""
    (job,) = harness.process_file(source, xml.encode() if isinstance(xml, str) else xml)
    return (job.state, job.reason), harness.get_field_values(job)


def extend_ubl(fragment, **overrides):
    return build_ubl(**overrides).replace("<PaymentMeans>", f"{fragment}<PaymentMeans>")


def extend_cii(fragment, **overrides):
    return build_cii(**overrides).replace(CII_TOTALS_TAG, fragment + CII_TOTALS_TAG)


def build_payee(name):
    return f"<PayeeParty><PartyName><Name>{name}</Name></PartyName></PayeeParty>"


def build_terms(due_date, description="", discount=None):
    tag = "ApplicableTradePaymentDiscountTerms"
    return (
        f"<SpecifiedTradePaymentTerms><Description>{description}</Description><DueDateDateTime>"
        f"<DateTimeString>{due_date}</DateTimeString></DueDateDateTime>"
        f"{'' if discount is None else f'<{tag}>{discount}</{tag}>'}</SpecifiedTradePaymentTerms>"
    )


def embed_pdfs(*pdfs):
    return extend_ubl(
        "".join(
            '<AdditionalDocumentReference><Attachment><EmbeddedDocumentBinaryObject mimeCode="'
            f'application/pdf">{base64.encodebytes(pdf).decode()}</EmbeddedDocumentBinaryObject>'
            "</Attachment></AdditionalDocumentReference>"
            for pdf in pdfs
        )
    )


def make_rendition(text=PAGE_TEXT):
    sheet = PdfPageBuilder(595, 842)
    for row, line in enumerate(text.split("\n")):
        for column, cell_text in enumerate(line.split("|")):
            sheet.draw_text(50 + 130 * column, 60 + 17 * row, cell_text, 10)
    return sheet.to_pdf()


@pytest.mark.parametrize(
    "xml",
    [
        wrap_in_envelope(),
        build_ubl().replace("u:Invoice", "u:SelfBilledInvoice"),
        build_cii(supplier_name="北光文具").replace("UTF-8", "Shift_JIS").encode("shift_jis"),
        "\ufeff\r\n" + build_ubl().replace("\n", "\r\n") + "\0",
        build_ubl().replace("UTF-8", "utf-16"),
        build_ubl().replace("UTF-8", "utf-16").encode("utf-16-le"),
    ],
    ids=["envelope", "self-billed", "Shift_JIS", "padded", "false UTF-16", "UTF-16 without BOM"],
)
def test_reader_accepts_documented_forms(harness, xml):
    outcome, values = process_xml(harness, xml)
    assert (outcome, values) == (PUBLISHED, FIELDS | {"supplier_name": values["supplier_name"]})


@pytest.mark.parametrize(
    ("xml", "reason", "expected_values"),
    [
        (build_cii(code="502"), None, {"credit_note": "true", "type_code": "502"}),
        (build_ubl(code="386"), None, {"type_code": "386", "paid": None}),
        (extend_ubl(build_payee("NORDLICHT Buerobedarf")), None, {}),
        (extend_ubl(build_payee("Paperboat")), None, {"payee_name": "Paperboat"}),
        (extend_ubl(build_payee("Factor AG")), "other-payee", {"payee_name": "Factor AG"}),
        (extend_cii("<PayeeTradeParty><Name>Factor</Name></PayeeTradeParty>"), "other-payee", {}),
        (
            build_ubl(amount_due="0", totals="<PrepaidAmount>1190</PrepaidAmount>"),
            None,
            {"paid": "true"},
        ),
        (
            extend_ubl(
                "<PrepaidPayment><PaidAmount>10</PaidAmount></PrepaidPayment>" * 2,
                amount_due="1210",
            ),
            None,
            {"third_party_amount": "20.00"},
        ),
        (
            extend_cii(
                "<SpecifiedFinancialAdjustment><ActualAmount>3.2</ActualAmount>"
                "</SpecifiedFinancialAdjustment>",
                amount_due="1193.20",
            ),
            None,
            {"third_party_amount": "3.20"},
        ),
        (
            extend_ubl(
                "<PrepaidPayment><PaidAmount>190</PaidAmount></PrepaidPayment>",
                totals="<PrepaidAmount>190</PrepaidAmount>",
                amount_due="1000",
            ),
            None,
            {"third_party_amount": None, "paid": None},
        ),
        (build_ubl(amount_due="1210"), "amount-due-mismatch", {}),
        (build_fatturapa(build_fatturapa_body(code="TD04")), None, {"credit_note": "true"}),
        (build_fatturapa(build_fatturapa_body(code="TD17")), "self-invoice", {}),
        (build_fatturapa(build_fatturapa_body(total="")), None, {"total_amount": "1268.80"}),
        (build_ksef(payment="<Zaplacono>1</Zaplacono>"), None, {"paid": "true"}),
        (build_ksef(KSEF_CORRECTION), None, {"credit_note": "true", "total_amount": "30.75"}),
        (
            build_ksef(payment="<RachunekBankowyFaktora><NrRB>1</NrRB></RachunekBankowyFaktora>"),
            "other-payee",
            {},
        ),
    ],
    ids=lambda _: "",
)
def test_payment_status(harness, xml, reason, expected_values):
    outcome, values = process_xml(harness, xml)
    assert outcome == (("NEEDS_REVIEW", reason) if reason else PUBLISHED)
    assert {name: values.get(name) for name in expected_values} == expected_values


@pytest.mark.parametrize(
    ("terms", "expected_date"),
    [
        (build_terms(20250612, discount="") + build_terms(20250702), "2025-07-02"),
        (build_terms(20250612, "2 % Skonto") + build_terms(20250702), "2025-07-02"),
        (
            build_terms(20250702, discount="<BasisPeriodMeasure>10</BasisPeriodMeasure>"),
            "2025-07-02",
        ),
        (build_terms(20250612, discount="<BasisPeriodMeasure>10</BasisPeriodMeasure>"), None),
        (build_terms(20250612, "50 % now") + build_terms(20250702), "2025-06-12"),
    ],
    ids=["discount terms", "described", "own period", "discount only", "instalments"],
)
def test_due_date_is_not_early_payment_date(harness, terms, expected_date):
    assert process_xml(harness, extend_cii(terms, due_date=""))[1].get("due_date") == expected_date


@pytest.mark.parametrize(
    ("first_code", "second_code", "reason"),
    [
        ("380", "384", "corrects-invoice"),
        ("380", "380", "corrects-invoice"),
        ("380", "381", None),
        ("386", "380", None),
    ],
)
def test_only_correction_of_published_invoice_waits(harness, first_code, second_code, reason):
    assert process_xml(harness, build_ubl(code=first_code))[0] == PUBLISHED
    xml = extend_ubl(
        PRECEDING_REFERENCE,
        code=second_code,
        invoice_number="NP-2025-0533",
        issue_date="2025-06-20",
    )
    outcome, values = process_xml(harness, xml)

    assert outcome == (("NEEDS_REVIEW", reason) if reason else PUBLISHED)
    assert values["preceding_invoice_number"] == "NP-2025-0417"
    assert values["preceding_invoice_date"] == "2025-06-02"


def test_invoice_that_arrives_after_its_correction_waits(harness):
    assert process_xml(harness, build_ksef(KSEF_CORRECTION))[0] == PUBLISHED
    assert process_xml(harness, build_ksef())[0] == ("NEEDS_REVIEW", "duplicate-invoice")


@pytest.mark.parametrize("wrap_content", [bytes, sign_content])
def test_fatturapa_values(harness, wrap_content):
    outcome, values = process_xml(harness, wrap_content(build_fatturapa().encode()))
    assert outcome == PUBLISHED
    assert values == {
        "invoice_number": "12/A",
        "issue_date": "2026-03-02",
        "due_date": "2026-04-01",
        "supplier_name": "Niccolò Verdolini",
        "supplier_vat_number": "IT12345670017",
        "buyer_name": "Tessile Orba S.r.l.",
        "type_code": "380",
        "credit_note": "false",
        "currency": "EUR",
        "net_amount": "1040.00",
        "tax_amount": "228.80",
        "shipping_amount": "2.00",
        "total_amount": "1270.80",
        "withholding_amount": "200.00",
        "amount_due": "1068.80",
        "iban": "IT60X0542811101000000123456",
    }


def test_each_invoice_of_signed_fatturapa_lot_is_published(harness):
    lot = build_fatturapa(build_fatturapa_body("12/A"), build_fatturapa_body("13/A", "TD04"))
    harness.process_file("lot.xml.p7m", sign_content(lot.encode()))
    assert [
        (job.source, job.state, harness.get_field_values(job)["invoice_number"])
        for job in harness.list_jobs()
    ] == [("lot.xml.p7m/1.xml", "PUBLISHED", "12/A"), ("lot.xml.p7m/2.xml", "PUBLISHED", "13/A")]


def test_ksef_values(harness):
    outcome, values = process_xml(harness, build_ksef())
    assert outcome == PUBLISHED
    assert values == {
        "invoice_number": "FV/7/2026",
        "issue_date": "2026-03-02",
        "due_date": "2026-03-16",
        "supplier_name": "Żuraw Papier sp. z o.o.",
        "supplier_vat_number": "PL1234563218",
        "buyer_name": "Nordlicht GmbH",
        "buyer_vat_number": "DE811111113",
        "type_code": "380",
        "credit_note": "false",
        "currency": "EUR",
        "net_amount": "150.00",
        "tax_amount": "23.00",
        "total_amount": "173.00",
        "iban": "PL61109010140000071219812874",
    }
    tables = harness.get_record(*harness.list_jobs())["tables"]
    assert [row["rate"]["value"] for row in tables["taxes"]] == ["23", "0"]
    assert [row["amount"]["value"] for row in tables["line_items"]] == ["100.00", "50.00"]


@pytest.mark.parametrize(
    ("name", "xml", "state", "cause"),
    [
        ("factur-x.xml", build_cii(invoice_number="A & B"), "NEEDS_REVIEW", "line 3"),
        ("factur-x.xml", "<Order/>", "NEEDS_REVIEW", "<Order>"),
        ("data", build_cii(totals="<a/>" * 200_000), "NEEDS_REVIEW", "200,000 elements"),
        ("layout.xml", "<layout/>", "PUBLISHED", "<layout>"),
    ],
    ids=["malformed", "unknown", "over a limit", "unrelated"],
)
def test_unusable_attached_xml_gets_finding(harness, name, xml, state, cause):
    (job,) = harness.process_file("a.pdf", attach_to_pdf(make_invoice_pdf(), {name: xml.encode()}))

    assert (job.state, [finding.code for finding in job.findings]) == (state, ["unusable-xml"])
    assert cause in job.findings[0].message
    assert harness.get_field_values(job)["total_amount"] == "300.00"


def test_embedded_pdf_is_shown_and_locates_values(harness, api):  # noqa: F811
    xml = embed_pdfs(make_letter_pdf(), concatenate_pdfs(make_rendition(), make_letter_pdf()))
    (job,) = harness.process_file("invoice.xml", xml.encode())

    assert (job.state, job.findings, list(job.pages)) == ("PUBLISHED", (), [1, 2])
    assert (harness.root / job.location).read_text() == xml
    assert harness.get_record(job)["fields"]["total_amount"]["text"].startswith("1.190,00")
    assert api.get(f"/api/documents/{job.id}/pages/2").data.startswith(b"\xff\xd8")


@pytest.mark.parametrize(
    ("pdf", "state", "code"),
    [
        (make_rendition(PAGE_TEXT.replace("1.190", "1.990")), "NEEDS_REVIEW", "print-differs"),
        (make_rendition("Timesheet\nMonday|7,50\nTuesday|8,25"), "PUBLISHED", "print-unchecked"),
        (make_rendition()[:-200], "PUBLISHED", "print-unchecked"),
    ],
    ids=["different total", "annex", "truncated"],
)
def test_embedded_pdf_is_compared_unless_annex(harness, pdf, state, code):
    (job,) = harness.process_file("invoice.xml", embed_pdfs(pdf).encode())
    assert (job.state, {finding.code for finding in job.findings}) == (state, {code})


@pytest.mark.parametrize(
    ("statement", "state", "paid"),
    [("STORNIERT", "NEEDS_REVIEW", None), ("Betrag dankend erhalten", "PUBLISHED", "true")],
)
def test_printed_status_applies_to_attached_xml(harness, statement, state, paid):
    pdf = make_rendition(f"{PAGE_TEXT}\n\n{statement}")
    outcome, values = process_xml(harness, attach_to_pdf(pdf, {"a.xml": build_cii().encode()}))
    assert (outcome[0], values.get("paid")) == (state, paid)


def test_fatturapa_attachment_is_shown(harness):
    pdf = base64.b64encode(concatenate_pdfs(*[make_letter_pdf()] * 5)).decode()
    body = build_fatturapa_body(extra=f"<Allegati><Attachment>{pdf}</Attachment></Allegati>")
    (job,) = harness.process_file("a.xml.p7m", sign_content(build_fatturapa(body).encode()))
    assert (job.state, job.page_count) == ("PUBLISHED", 5)
