import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.pages import Box, Page
from pipeline.engines.classification.classifier import classify_page
from tests.engines.classification.business_pages import (
    DAMAGED,
    ITEMS,
    LETTER,
    NORTH_SENDER,
    TOTALS,
    build_invoice_page,
    build_page,
    build_test_classifier,
)


def classify_with_defaults(source_page):
    return classify_page(source_page, build_test_classifier())


def build_priced_page(title, total_label="Total", engine="text"):
    text = (
        f"{NORTH_SENDER}\n\n{title}\n| | | 14.03.2025\nRegal | 2 | 40,00 | 80,00\n| | "
        f"{total_label} | 95,20"
    )
    return build_page(text, engine=engine)


@pytest.mark.parametrize("font_prefix", ["", "# "])
@pytest.mark.parametrize(
    ("title", "total_label"),
    [
        ("Tax Invoice", "Amount due"),
        ("I N V O I C E", "Total"),
        ("Credit note 77", "Total"),
        ("Facture n° 2025-18", "Net à payer"),
        ("Avoir", "Total TTC"),
        ("Schlussrechnung Nr. 18", "Gesamtbetrag"),
        ("Gutschrift", "Summe"),
        ("Rechnung und Lieferschein", "Endbetrag"),
        ("Factuur", "Te betalen"),
        ("Creditnota", "Totaal"),
        ("Factura Nº 18", "Total a pagar"),
        ("Factura rectificativa", "Total"),
        ("Fattura n. 18", "Totale"),
        ("Nota di credito", "Totale documento"),
        ("Faktura", "Razem"),
    ],
)
def test_classifies_invoices_and_credit_notes_in_each_language(font_prefix, title, total_label):
    assert (
        classify_with_defaults(build_priced_page(font_prefix + title, total_label)).type
        == "invoice"
    )


@pytest.mark.parametrize("font_prefix", ["", "# "])
@pytest.mark.parametrize(
    "title",
    [
        *("Quotation", "Quote no. 18", "Purchase Order", "Delivery note", "Pro forma invoice"),
        *("Statement of account", "Payment reminder", "Invoice reminder", "Remittance advice"),
        *("Devis n° 18", "Bon de commande", "Bon de livraison", "Relance", "Facture pro forma"),
        *("Angebot Nr. 18", "Auftragsbestätigung", "Lieferschein", "2. Mahnung", "Kontoauszug"),
        *("Offerte", "Pakbon", "Betalingsherinnering", "Presupuesto", "Albarán"),
        *("Preventivo", "Conferma d'ordine", "Sollecito di pagamento", "Estratto conto"),
    ],
)
def test_other_business_documents_have_unknown_type(font_prefix, title):
    classification = classify_with_defaults(
        build_page(
            f"{NORTH_SENDER}\n{font_prefix}{title}\nDate: 14/03/2025\nInvoice "
            f"to:\n{ITEMS}\n{TOTALS}"
        )
    )
    assert (classification.type, classification.reason) == (None, "unknown-type")


@pytest.mark.parametrize(
    "text",
    [
        "# Statement\nDate | Invoice | Due date | Amount\n01/02/2025 | 1041 | 01/03/2025 | 120.00\n"
        "08/02/2025 | 1042 | 08/03/2025 | 15.00\n| | Total due | 135.00",
        "Subject: Reminder for invoice 1041\nDear customer,\nInvoice number: 1041\n"
        "Invoice date: 01/02/2025\nAmount due | 120.00",
        "Invoice 1041\nDear customer,\nThis invoice remains unpaid.\nDue date: 01/02/2025\n"
        "Amount due | 120.00",
        "Re: Invoice 1041\n2 May 2025\nDear Sir,\nWe dispute the sum of £120.00.\nYours faithfully",
        "# Terms and conditions\n5. Invoice\n"
        + "Every invoice is payable by its due date with VAT and a fee of £40.00 if it is late.\n"
        * 4,
        f"# Your basket\nThis is not an invoice\nDue date: 14/03/2025\n{ITEMS}\n{TOTALS}",
    ],
    ids=["statement", "reminder", "untitled reminder", "letter", "terms", "disclaimer"],
)
def test_documents_mentioning_invoices_have_no_type(text):
    assert classify_with_defaults(build_page(f"{NORTH_SENDER}\n{text}")).type is None


def test_classifies_invoice_citing_order_and_delivery_note():
    body_text = f"Purchase order 5512\nDelivery note\n{ITEMS}\n{TOTALS}"
    assert classify_with_defaults(build_invoice_page(body=body_text)).type == "invoice"


def test_classifies_invoice_without_title():
    text = (
        f"{NORTH_SENDER}\nBill to: Harbour Cafe\nPO: 5512\nDue date: 14/03/2025\n{ITEMS}\n{TOTALS}"
    )
    assert classify_with_defaults(build_page(text)).type == "invoice"


def test_recognizes_title_with_ocr_error():
    assert classify_with_defaults(build_priced_page("# lNVOICE", engine="ocr")).type == "invoice"


@pytest.mark.parametrize(
    "text",
    [
        "Date: 14/03/2025\nTotal: EUR 119",
        "Date: 14/03/2025\nTotal: JPY 11,000",
        "Invoice No: 12\nDate: 14/03/2025",
        "Invoice No: 12\nTotal: EUR 119.00\nPaid by cash",
        "Invoice No: 12\nTotal: EUR 119.00\nPrinted at 10:30",
    ],
)
def test_classifies_minimal_titled_invoice(text):
    assert classify_with_defaults(build_page(f"Vela Ltd\n# Invoice\n{text}")).type == "invoice"


def test_price_table_alone_has_doubtful_reason():
    classification = classify_with_defaults(build_page(f"{NORTH_SENDER}\n{ITEMS}\n{TOTALS}"))
    assert (classification.type, classification.reason, classification.best_guess) == (
        None,
        "doubtful",
        "invoice",
    )
    assert 0 < classification.confidence < 0.5


@pytest.mark.parametrize(
    "lines",
    [
        "TAX INVOICE\nTOTAL | 7.40\nCASH | 10.00\nCHANGE | 2.60",
        "SUMME | 7,40\nGegeben BAR | 10,00\nRückgeld | 2,60",
        "TOTAL | 7,40\nESPECES | 10,00\nRENDU | 2,60",
        "TOTAAL | 7,40\nPIN | 7,40\nTot ziens",
        "FACTURA SIMPLIFICADA\nTOTAL | 7,40\nEFECTIVO | 10,00",
        "DOCUMENTO COMMERCIALE\nTOTALE | 7,40\nRESTO | 2,60",
    ],
)
def test_classifies_pos_receipts_in_each_language(lines):
    receipt_page = build_page(
        f"CORNER SHOP\n14/03/2025 12:41\nMILK | 1.40\nTEA | 6.00\n{lines}", engine="ocr"
    )
    assert classify_with_defaults(receipt_page).type == "receipt"


def test_untitled_receipt_requires_prices_summing_to_total():
    receipt_text = "CORNER SHOP\n14/03/2025\nMILK | 1.40\nTEA | 6.00\nTOTAL | 7.40"
    assert classify_with_defaults(build_page(receipt_text, engine="ocr")).type == "receipt"
    assert (
        classify_with_defaults(build_page(receipt_text.replace("7.40", "9.15"), engine="ocr")).type
        is None
    )


@pytest.mark.parametrize(("last_line", "expected_type"), [("VAT", "receipt"), ("WIND", None)])
def test_timed_prices_without_total_need_term_of_till(last_line, expected_type):
    rows = "".join(f"ZORB | {price}\n" for price in ("1.40", "6.00", "2.15", "3.35", "4.90"))
    page = build_page(f"CORNER\n14/03/2025 12:41\n{rows}{last_line} | 0.77", engine="ocr")

    assert classify_with_defaults(page).type == expected_type


def test_classifies_full_page_receipt_by_title():
    assert classify_with_defaults(build_invoice_page(title="Receipt")).type == "receipt"


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("# MASTER CARD", "master-card"),
        ("Family Index Card No. 12", "index-card"),
        ("# RED CROSS CARD", "red-cross-card"),
        ("Relief Registration Office - Master Card", "master-card"),
        ("# M A S T E R  C A R D", "master-card"),
        ("# MASTEP CARD", "master-card"),
        ("# INDEX CARD\nOrder\nStatement", "index-card"),
    ],
)
def test_classifies_cards_by_title(title, expected):
    card = build_page(f"{title}\nOrigin | Hill Village\nName | Born\nSami | 1921", engine="ocr")
    assert classify_with_defaults(card).type == expected


@pytest.mark.parametrize("payment", ["Paid by Master Card", "Master Card", "# MASTER CARD"])
def test_master_card_payment_does_not_change_invoice_type(payment):
    assert (
        classify_with_defaults(build_invoice_page(body=f"{payment}\n{ITEMS}\n{TOTALS}")).type
        == "invoice"
    )


@pytest.mark.parametrize(
    "text",
    [
        "# RED CROSS\nDear Sir,\nWe have found your brother.\nYours faithfully",
        "Red Cross Card\nDear Sir,\nWe enclose it.\nYours faithfully",
        "Note for the file\nThe index card of this family was lost in the move.",
        "Checklist\nPassport\nIndex card\nBirth certificate\nMaster card",
        "MASTER CARD\nApproved\nAmount | 12.00",
    ],
)
def test_page_mentioning_card_has_no_type(text):
    assert classify_with_defaults(build_page(text)).type is None


def test_unclassified_pages_have_reason():
    low_confidence_page = build_page("xq zzv lll\nwv rrn", engine="ocr", confidence=0.3)
    unsupported_script_page = Page(1, 595, 842, unread=(Box(0.1, 0.1, 0.9, 0.2),))
    reasons = [
        classify_with_defaults(source_page).reason
        for source_page in (LETTER, low_confidence_page, unsupported_script_page, DAMAGED)
    ]
    assert reasons == ["unknown-type", "unreadable", "unreadable", "damaged"]
    assert (
        classify_with_defaults(replace(build_invoice_page(), damage="Half is missing.")).explanation
        == "Half is missing."
    )


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(
        st.sampled_from(
            ["Invoice", "Page", "of", "Total", "no", "#", "|", "\n", "1", "٣", "9" * 5000]
        )
        | st.text(max_size=6),
        max_size=30,
    )
)
def test_arbitrary_text_yields_type_or_reason(tokens):
    classification = classify_with_defaults(build_page(" ".join(tokens), engine="ocr"))
    assert (
        (classification.type is None)
        == (classification.reason is not None)
        == (classification.explanation is not None)
    )
    assert 0 <= classification.confidence <= 1


def test_digital_invoice_imports_no_image_library():
    program = (
        "import sys; from tests.engines.classification.business_pages import "
        "build_invoice_page, split_test_pages;"
        "part = split_test_pages(build_invoice_page())[0];"
        "print(part.classification.type, {'numpy', 'cv2', 'PIL'} & set(sys.modules))"
    )
    completed_process = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True
    )
    assert completed_process.stdout.strip() == "invoice set()"
