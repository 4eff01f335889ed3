import pytest

from pipeline.engines.invoices.parties import name_boundaries
from pipeline.engines.invoices.parties.legal_forms import has_legal_form
from pipeline.engines.invoices.text_layout import Label, TextLayout
from tests.engines.invoices.text_pages import build_pages, extract_from_text, get_confident_values

BUYER_BLOCK = "\n\n\nBill to:\nImogen Clarke\n3 Quay Street\nPoole BH15 1HJ\n"


@pytest.mark.parametrize(
    ("letterhead", "name"),
    [
        ("Hart, Moss & Co\n14 Kiln Road", "Hart, Moss & Co"),
        ("Wexmoor Ltd · 14 Kiln Road · Leeds LS2 7EY", "Wexmoor Ltd"),
        ("Wexmoor Precision\nServices Limited\n14 Kiln Road", "Wexmoor Precision Services Limited"),
        ("^Wexmoor\n\n\nWexmoor Tools Ltd\n14 Kiln Road", "Wexmoor Tools Ltd"),
        ("Ma jolie boutique\n14 Kiln Road\nTel. 0113 496 000", "Ma jolie boutique"),
        ("Total Data Partners\n14 Kiln Road\nTel. 0113 496 000", "Total Data Partners"),
        ("Mr Fixit Ltd\n14 Kiln Road", "Mr Fixit Ltd"),
    ],
)
def test_extracts_full_supplier_name(letterhead, name):
    assert (
        get_confident_values(extract_from_text(letterhead + BUYER_BLOCK))["supplier_name"] == name
    )


AMBIGUOUS_SUPPLIER_TEXTS = [
    "^Invoice\n\n\nHarbour Cafe Ltd\n3 Quay Street\nPoole BH15 1HJ",
    "^Quality Since Forever" + BUYER_BLOCK,
    BUYER_BLOCK + "\n\nBank details\nNorthway Savings PLC\n1 Kiln Road",
    "Harbour Cafe Ltd\nAccounts Payable\n3 Quay Street\nInvoice 12",
    "Brandl GmbH\nSägeweg 4\nRechnung 12\n\nMit freundlichen Grüßen\nJonas Feld",
    "Website Redesign\nInvoice 5" + BUYER_BLOCK + "\n\nThanks,\nTom Reed",
    "Invoice 5\nDate: 2025-03-14\nWeb Design\nTotal: EUR 5.00",
    "Mr Tom Reed\nInvoice 5",
    "^INVOICE\nAccount holder: Tom Reed\nAccount number: 123456\n"
    "Supply address: 3 Quay Street\nTom Reed\n3 Quay Street",
    BUYER_BLOCK + "~~~\n© 2025 Billfold Inc.      www.billfold.com",
    BUYER_BLOCK + "~~~\nPrinted by Billfold Inc.",
    "Wexmoor Ltd             Harbour Cafe Ltd\n14 Kiln Road            3 Quay Street",
]


@pytest.mark.parametrize("text", AMBIGUOUS_SUPPLIER_TEXTS)
def test_ambiguous_name_is_not_confident_supplier(text):
    assert "supplier_name" not in get_confident_values(extract_from_text(text))


def test_payee_does_not_replace_letterhead():
    payee_block = "\nRemit to:\nNorthway Finance Ltd\n1 Mint Street\nTel 020 7946 0000"

    extraction = extract_from_text("^Wexmoor Tools\n14 Kiln Road" + BUYER_BLOCK + payee_block)

    assert extraction.get_value("supplier_name") == "Wexmoor Tools"


def test_prefers_billed_company_over_contact_and_consignee():
    text = """
        Ship to                 Bill to
        Dock Gate Ltd           Imogen Clarke
        1 Pier Road             Harbour Cafe Ltd
        Poole BH15 2AB          3 Quay Street
        """

    assert get_confident_values(extract_from_text(text))["buyer_name"] == "Harbour Cafe Ltd"


@pytest.mark.parametrize(
    ("block", "name"),
    [
        ("Bill to: Tom Reed\nHarbour Cafe Ltd", "Harbour Cafe Ltd"),
        ("Bill to:\nTom Reed\nManaging Director\nBlue Heron", "Blue Heron"),
        ("Bill to:\nTom Reed\nManaging Director", "Tom Reed"),
        ("Bill to:\nName: Tom Reed\nCompany: Blue Heron", "Blue Heron"),
        ("Bill to:\ntom@reed.example\nC-10442\nTom Reed", "Tom Reed"),
    ],
)
def test_selects_buyer_among_contacts_titles_and_codes(block, name):
    assert get_confident_values(extract_from_text(block + "\n3 Quay Street"))["buyer_name"] == name


@pytest.mark.parametrize("title", ["", "Herrn\n"])
def test_selects_buyer_below_return_address(title):
    text = f"Brandl GmbH • Sägeweg 4 • 94032 Passau\n{title}Jonas Feld\nAm Hang 2\n34117 Kassel"

    values = get_confident_values(extract_from_text(text))

    assert (values["supplier_name"], values["buyer_name"]) == ("Brandl GmbH", "Jonas Feld")


@pytest.mark.parametrize(
    ("text", "iban"),
    [
        ("IBAN: DE89 3704 0044 0532 0130 00 BIC COBADEFF", "DE89370400440532013000"),
        ("Pay to NL91ABNA0417164300 please", "NL91ABNA0417164300"),
        ("IBAN\nDE89 3704 0044 0532\n0130 00", "DE89370400440532013000"),
        ("IBAN: DE88 3704 0044 0532 0130 00 BIC COBADEFF", "DE88370400440532013000"),
        ("IBAN: DE89 XXXX XXXX 0532 0130 00", None),
        ("Wir buchen von Ihrem Konto DE89370400440532013000 ab", None),
    ],
)
def test_extracts_supplier_iban_regardless_of_check_digits(text, iban):
    assert get_confident_values(extract_from_text(text)).get("iban") == iban


def test_assigns_vat_numbers_to_parties():
    text = "Corvino S.r.l.\nP.IVA 12345678903" + BUYER_BLOCK + "VAT no. BE 0123.456.749"

    values = get_confident_values(extract_from_text(text))

    assert (values["supplier_vat_number"], values["buyer_vat_number"]) == (
        "12345678903",
        "BE0123456749",
    )


def test_full_page_receipt_uses_invoice_rules():
    text = """
        Harbour Cafe Ltd                                            Sold by
        3 Quay Street                                               Wexmoor Tools Ltd
        Poole BH15 1HJ                                              14 Kiln Road
        """

    assert (
        get_confident_values(extract_from_text(text, "receipt"))["supplier_name"]
        == "Wexmoor Tools Ltd"
    )


def test_selects_on_behalf_of_party_as_supplier():
    text = "Invoice issued by Rydr B.V. on behalf of:\nKarim Haddad\n4 rue des Lilas, 75011 Paris"

    assert get_confident_values(extract_from_text(text))["supplier_name"] == "Karim Haddad"


@pytest.mark.parametrize("footer", ["Thank you for shopping at Pellin", "Feld Gastro GmbH"])
def test_different_footer_name_lowers_merchant_confidence(footer):
    text = "Leeds Headingley\n14 Kiln Road\nTotal    5.70\n"

    assert "supplier_name" in get_confident_values(extract_from_text(text, "receipt"))
    values = get_confident_values(extract_from_text(text + footer, "receipt"))
    assert values.get("supplier_name") != "Leeds Headingley"


def test_brand_above_merchant_lowers_confidence():
    merchant_block = "Feld Gastro GmbH\nAm Hang 2\n34117 Kassel"

    assert (
        get_confident_values(extract_from_text(merchant_block, "receipt"))["supplier_name"]
        == "Feld Gastro GmbH"
    )
    assert "supplier_name" not in get_confident_values(
        extract_from_text("Goldener Hahn\n" + merchant_block, "receipt")
    )
    assert "supplier_name" not in get_confident_values(
        extract_from_text("HAHN\n" + merchant_block, "receipt", "ocr")
    )


@pytest.mark.parametrize(
    "line", ["Saturday Show Sa", "including but not limited", "HOUSE WINE IS", "Extras (e.g."]
)
def test_ordinary_word_is_not_legal_form(line):
    assert not has_legal_form(TextLayout(build_pages(line)).lines[0].to_span())


@pytest.mark.parametrize("name", ["Nordvik Städ AB", "Havn Kaffe I/S", "Alpwerk e.U.", "Fjell AS"])
def test_recognizes_short_legal_form(name):
    assert has_legal_form(TextLayout(build_pages(name)).lines[0].to_span())


@pytest.mark.parametrize("name", ["Wexmoor Tailoring", "Camelot Batiste"])
def test_word_ending_like_street_stays_in_name(name):
    text = f"^{name}\n14 Kiln Road\nLeeds LS2 7EY\nTel. 0113 496 000{BUYER_BLOCK}"

    assert get_confident_values(extract_from_text(text))["supplier_name"] == name


def test_prefers_partnership_to_its_general_partner():
    text = """
        Rechnung
        ~~~
        Feld Technik GmbH & Co. KG      Feld Verwaltungs-GmbH, Am Hang 2, 34117 Kassel
        """

    assert extract_from_text(text).fields["supplier_name"].value == "Feld Technik GmbH & Co. KG"


def test_name_end_search_is_linear_in_term_count(monkeypatch):
    (line,) = TextLayout(build_pages("Acme " + "(a" * 300 + " Ltd")).rows[0]
    term_counts = []

    def create_label(terms):
        term_counts.append(len(terms))
        return Label(terms)

    monkeypatch.setattr(name_boundaries, "Label", create_label)
    name_boundaries.find_name_end(line, 0, list(line.terms))

    assert 0 < sum(term_counts) < 10 * len(line.terms)


def test_extracts_company_from_sentence():
    text = "Invoice 7\n~~~\nThe shop at wexmoor.example is run by Wexmoor Tools Ltd"

    assert extract_from_text(text).fields["supplier_name"].value == "Wexmoor Tools Ltd"


def test_receipt_that_names_two_businesses_gives_reason_for_doubt():
    text = "Golden Heron\nFeld Gastro GmbH\nUSt-ID DE123456789\nAm Hang 2\n34117 Kassel"

    supplier = extract_from_text(text, "receipt").fields["supplier_name"]

    assert supplier.confidence < 0.8
    assert "The receipt also names another business." in supplier.reasons


@pytest.mark.parametrize(("engine", "is_confident"), [("text", True), ("ocr", False)])
def test_short_scanned_name_needs_confirmation(engine, is_confident):
    text = "^QXV\n14 Kiln Road\nLeeds LS2 7EY\nTel. 0113 496 000\nTotal    5.70"

    values = get_confident_values(extract_from_text(text, "receipt", engine))

    assert ("supplier_name" in values) == is_confident


@pytest.mark.parametrize("label", ["Shipped via", "Carrier", "General partner"])
def test_third_party_is_not_confident_supplier(label):
    text = f"Invoice 7{BUYER_BLOCK}\n\n{label}: Northway Freight Ltd\n2 Mint Lane\nTel 020 7946"

    assert "supplier_name" not in get_confident_values(extract_from_text(text))


def test_buyer_partnership_does_not_hide_supplier_with_same_first_word():
    text = "Bill to:\nFeld Bau GmbH & Co. KG\n~~~\nFeld Technik GmbH, Am Hang 2, 34117 Kassel"

    assert extract_from_text(text).fields["supplier_name"].value == "Feld Technik GmbH"
