"""Documents that are not to be paid, paid invoices, and hidden, struck or cropped values."""

import random

import pytest

from pipeline.engines.invoices.extract import extract_invoice
from tests.engines.invoices.test_plain import IBAN, INVOICE, validate_extraction
from tests.engines.invoices.text_pages import extract_from_text
from tests.engines.reading.file_builders import make_pdf, read_content


def get_business_codes(extraction):
    return [finding.code for finding in extraction.findings if finding.kind == "business"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("Please note that this invoice was cancelled on 3 May 2025.", "marked-void"),
        ("Invoice B3 has been cancelled.", "marked-void"),
        ("Diese Rechnung wird hiermit storniert.", "marked-void"),
        ("Cette facture a été annulée.", "marked-void"),
        ("Esta factura ha sido anulada.", "marked-void"),
        ("La presente fattura è stata annullata.", "marked-void"),
        ("Deze factuur is geannuleerd.", "marked-void"),
        ("We inform you that this invoice has\nbeen cancelled by us.", "marked-void"),
        ("This invoice has been cancelled and should be ignored.", "marked-void"),
        ("This invoice is cancelled, please wait until we send another.", "marked-void"),
        ("Esta factura queda anulada y sin efecto.", "marked-void"),
        ("Esta factura se ha anulado.", "marked-void"),
        ("Cette facture a été annulée suite au retour des marchandises.", "marked-void"),
        ("Diese Rechnung gilt als storniert.", "marked-void"),
        ("Diese Rechnung wurde wegen eines Fehlers storniert.", "marked-void"),
        ("Deze factuur is op uw verzoek geannuleerd.", "marked-void"),
        ("This invoice was cancelled after your call.", "marked-void"),
        ("This invoice has now been revoked after review.", "marked-void"),
        ("This invoice was withdrawn when the order was changed.", "marked-void"),
        ("Cette facture a été annulée dès réception du retour.", "marked-void"),
        ("^Stornierte Rechnung", "marked-void"),
        ("Facture pro forma sans valeur comptable", "marked-draft"),
        ("Fattura proforma senza valore fiscale", "marked-draft"),
        ("This is a pro forma invoice. The final one follows.", "marked-draft"),
        ("Dies ist eine Proforma-Rechnung.", "marked-draft"),
        ("Ceci n'est pas une facture.", "marked-draft"),
        ("^Fattura provvisoria", "marked-draft"),
        ("^SPECIMEN", "marked-sample"),
        ("Musterrechnung", "marked-sample"),
        ("Esta es una factura de prueba.", "marked-sample"),
        ("For your records, do not pay.", "marked-not-payable"),
        ("Bitte nicht bezahlen!", "marked-not-payable"),
        ("Merci de ne pas payer cette facture.", "marked-not-payable"),
        ("NO PAGAR", "marked-not-payable"),
        ("Si prega di non pagare.", "marked-not-payable"),
        ("Gelieve deze factuur niet te betalen.", "marked-not-payable"),
    ],
)
def test_holds_document_that_is_not_to_be_paid(line, code):
    assert get_business_codes(extract_from_text(INVOICE + line)) == [code]


@pytest.mark.parametrize(
    "line",
    [
        "This invoice is void after 90 days.",
        "Cancelled orders are charged in full.",
        "This invoice is void if altered.",
        "This invoice is paid by direct debit on 14 April 2025.",
        "Diese Rechnung wurde aufgrund Ihrer Bestellung erstellt.",
        "If you do not pay, interest is charged.",
        "This invoice is null and void if altered.",
        "Diese Rechnung ist ungültig, wenn sie geändert wird.",
        "Cette facture est annulée dès réception du retour.",
        "This invoice is not payable in cash.",
        "Vervallen op 14-04-2025",
        "Do not pay by cheque.",
        "Please do not pay to our old account.",
        "This invoice replaces invoice A7, which was cancelled.",
        "Invoice A7 has been cancelled.",
        "Pro forma invoice no. PF-12",
        "Pro forma invoice:      PF-12",
        "Sample      1      0.00",
        "This is a sample of our new range.",
        "Stornierte Aufträge werden berechnet.",
        "Max Muster",
        "Toute commande annulée sera facturée.",
        "Order confirmation: 5521",
        "Contract",
        "This invoice must be paid in full within 30 days.",
        "Goods remain ours until\npaid in full.",
        "This invoice has not been paid.",
        "To be paid by bank transfer",
        "Paid:      0.00",
        "Date paid:",
        "Deposit paid on 3 March 2025",
        "Der Betrag wird per Lastschrift bezahlt.",
        "Die Ware bleibt unser Eigentum, bis sie vollständig bezahlt ist.",
    ],
)
def test_terms_and_references_state_nothing_about_the_document(line):
    extraction = extract_from_text(INVOICE + line)
    assert (get_business_codes(extraction), extraction.get_value("paid")) == ([], None)


@pytest.mark.parametrize(
    "line",
    [
        "^PAID",
        "Status: Paid",
        "Paid in full by card on 14 March 2025. Do not pay again.",
        "This invoice has already been paid.",
        "Betrag dankend erhalten.",
        "Die Rechnung wurde bereits per PayPal bezahlt.",
        "Facture acquittée le 14/03/2025",
        "Esta factura ya ha sido pagada.",
        "Fattura pagata con carta di credito",
        "Deze factuur is reeds voldaan.",
    ],
)
def test_sets_paid_field(line):
    extraction = extract_from_text(INVOICE + line)
    assert (get_business_codes(extraction), extraction.get_value("paid")) == ([], "true")


@pytest.mark.parametrize(
    ("title", "is_held"),
    [
        ("^STATEMENT", True),
        ("^Hotel booking confirmation", True),
        ("^Bestellanforderung 4471", True),
        ("^Relevé de compte", True),
        ("^Invoice / Statement", False),
        ("^Invoice and order confirmation", False),
        ("^Billing statement", False),
    ],
)
def test_holds_title_of_another_kind_of_document(title, is_held):
    extraction = extract_from_text(INVOICE.replace("^INVOICE", title))
    assert get_business_codes(extraction) == ["other-title"] * is_held


def extract_from_pdf(directory, draw_changes):
    """Extract `INVOICE`, whose total is on the baseline y = 620, after `draw_changes`."""

    def draw(canvas):
        for index, line in enumerate(f"{INVOICE}IBAN: {IBAN}".splitlines()):
            canvas.drawString(50, 800 - 20 * index, line.lstrip("^"))
        draw_changes(canvas)

    return extract_invoice(read_content(directory, make_pdf(draw, size=(595, 842))), "invoice")


@pytest.mark.parametrize(
    ("hidden_text", "is_signal"),
    [
        ("IBAN: GB82 WEST 1234 5698 7654 32", True),
        ("Account number: 55510234", True),
        ("Total: EUR 911.00", True),
        ("Invoice No: X-7741", True),
        (f"IBAN: {IBAN}", False),
        ("Total: EUR 119.00", False),
        ("Template 4471 revision 12", False),
    ],
)
def test_contradicting_hidden_text_is_a_fraud_signal(tmp_path, hidden_text, is_signal):
    def draw_hidden_text(canvas):
        canvas.setFillGray(1)
        canvas.drawString(50, 500, hidden_text)

    extraction = extract_from_pdf(tmp_path, draw_hidden_text)
    signals = validate_extraction(extraction).scores["fraud"]["signals"]
    assert [signal["code"] for signal in signals] == ["hidden-text-differs"] * is_signal
    assert extraction.get_value("iban") == IBAN.replace(" ", "")
    assert extraction.get_value("total_amount") == "119.00"


def test_struck_total_without_replacement_is_not_published(tmp_path):
    extraction = extract_from_pdf(tmp_path, lambda canvas: canvas.line(110, 624, 150, 624))
    findings = validate_extraction(extraction).findings
    assert any(finding.field == "total_amount" and finding.is_blocking for finding in findings)


def test_amounts_cut_off_at_the_edge_are_not_published(tmp_path):
    def draw_amounts(canvas):
        canvas.drawRightString(599, 660, "100.00")
        canvas.drawRightString(599, 640, "19.00")

    findings = extract_from_pdf(tmp_path, draw_amounts).findings
    assert "cut-off" in [finding.code for finding in findings]


def test_struck_total_gives_way_to_the_amount_beneath_it(tmp_path):
    def draw_correction(canvas):
        canvas.line(110, 624, 150, 624)
        canvas.drawString(112, 609, "109.00")

    assert extract_from_pdf(tmp_path, draw_correction).get_value("total_amount") == "109.00"


@pytest.mark.parametrize("seed", range(3))
def test_status_is_independent_of_surrounding_terms(seed):
    rng = random.Random(seed)
    terms = [
        "Cancelled orders are charged in full.",
        "Interest is charged if payment is late.",
        "Goods remain ours until paid in full.",
        "Stornierte Aufträge werden berechnet.",
        "Toute commande annulée sera facturée.",
    ]
    statements = [
        ("This invoice has been cancelled.", ["marked-void"]),
        ("Dies ist eine Proforma-Rechnung.", ["marked-draft"]),
        ("Merci de ne pas payer cette facture.", ["marked-not-payable"]),
        ("This invoice is void if altered.", []),
    ]
    for statement, expected_codes in statements:
        sentences = [rng.choice([str, str.upper])(statement), *rng.sample(terms, 2)]
        rng.shuffle(sentences)
        text = rng.choice([" ", "\n"]).join(sentences)
        assert get_business_codes(extract_from_text(INVOICE + text)) == expected_codes, text
