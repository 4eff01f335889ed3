"""Multi-page invoices in six languages, born-digital and with simulated OCR errors."""

import random
from dataclasses import replace

import pytest

from tests.engines.classification.business_pages import (
    build_page,
    split_test_pages,
    summarize_parts,
)

# Each phrase in English, German, French, Dutch, Spanish and Italian.
TRANSLATIONS = {
    "invoice": "Invoice;Rechnung;Facture;Factuur;Factura;Fattura",
    "number": "Invoice no.;Rechnungsnummer;Facture n°;Factuurnummer;Factura n.º;Fattura n.",
    "date": "Invoice date;Rechnungsdatum;Date de facture;Factuurdatum;Fecha factura;Data fattura",
    "client": "Customer;Kundennummer;Code client;Klantnummer;Cliente;Codice cliente",
    "to": "Bill to;Rechnungsanschrift;Facturé à;Factuuradres;Facturar a;Spettabile",
    "columns": "Description | Quantity | Amount;Bezeichnung | Menge | Betrag;"
    "Désignation | Quantité | Montant;Omschrijving | Aantal | Bedrag;"
    "Concepto | Cantidad | Importe;Descrizione | Quantità | Importo",
    "tax": "VAT;MwSt;TVA;BTW;IVA;IVA",
    "total": "Total;Gesamtbetrag;Total TTC;Totaal;Total;Totale",
    "details": "Invoice details;Aufstellung zur Rechnung;Détail de la facture;"
    "Specificatie factuur;Detalle de la factura;Dettaglio fattura",
    "hours": "Time sheet;Stundennachweis;Feuille de temps;Urenstaat;Parte de horas;Foglio ore",
    "contract": "Contract;Vertrag;Contrat;Overeenkomst;Contrato;Contratto",
    "order": "Order;Bestellung;Commande;Bestelling;Pedido;Ordine",
    "quote": "Quotation;Angebot;Devis;Offerte;Presupuesto;Preventivo",
    "document": "Document no.;Belegnummer;Document no;Bonnummer;Folio;Documento n.",
    "slip": "Receipt | Payment part;Empfangsschein | Zahlteil;Récépissé | Section paiement;"
    "Betaalstrook;Recibo | Talón de pago;Ricevuta | Sezione pagamento",
    "thanks": "Thank you for your business;Danke für Ihren Auftrag;Merci de votre confiance;"
    "Bedankt voor uw bestelling;Gracias por su confianza;Servizio clienti",
    "carried": "Carried forward;Übertrag;À reporter;Over te dragen;Suma y sigue;A riportare",
    "page": "Page;Seite;Page;Pagina;Página;Pagina",
    "dear": "Dear Ms Harrow;Sehr geehrte Frau Harrow;Madame, Monsieur;Geachte mevrouw;"
    "Estimada señora;Gentile signora",
    "law": "The buyer bears all liability, and any dispute falls under the jurisdiction of York;"
    "Der Käufer trägt die Haftung für alle Mängel und der Gerichtsstand ist Kiel;"
    "L'acheteur assume la responsabilité et tout litige relève du tribunal de Lille;"
    "De koper draagt de aansprakelijkheid en alle geschillen gaan naar de rechtbank;"
    "El comprador asume la responsabilidad y acepta la jurisdicción de los tribunales;"
    "L'acquirente assume la responsabilità e per ogni controversia vale il foro competente",
}
LANGUAGES = ("en", "de", "fr", "nl", "es", "it")

SENDER = "Fernlight Networks, 27 Kiln Yard, Eastmere\n\n\n\n"
CLIENT = "{client}: 80417265"
HEADER = (
    f"{SENDER}# {{invoice}}\n{{number}} FN-204817 | | {{date}}: 03.04.2025\n"
    f"{CLIENT}\n{{to}}\nHarbour Cafe, 2 Pier Walk\n"
)
LINE_ITEMS = "{columns}\nFibre 500 | 1 | 61,00\nMobile | 2 | 39,00\n"
TOTALS = "| {tax} 21% | 21,00\n| {total} | 121,00\n"
INVOICE = f"{HEADER}{LINE_ITEMS}{TOTALS}IBAN NL20 1234 5678 9012 34"
USAGE = "{columns}\n04.03.2025 Data | 4 | 12,40\n19.03.2025 Voice | 7 | 26,60\n"
SECTION = f"{USAGE}| {{tax}} 21% | 8,19\n| {{total}} | 39,00\n"
SECTION_WITH_OTHER_TOTAL = f"{USAGE}| {{tax}} 21% | 8,19\n| {{total}} | 47,19\n"
NEXT_INVOICE = HEADER.replace("204817", "204818")

SINGLE_DOCUMENT_CASES = {
    "details under their own title": [INVOICE, f"# {{details}}\n{SECTION}"],
    "details on the letterhead": [
        INVOICE,
        f"{SENDER}# {{details}}\n{CLIENT}\n{SECTION_WITH_OTHER_TOTAL}",
    ],
    "the title again with no number": [INVOICE, f"{SENDER}# {{invoice}}\n{SECTION}"],
    "details that address the customer": [
        INVOICE,
        f"# {{details}}\nFN-204817\n{{to}}\nHarbour Cafe, 2 Pier Walk\n{SECTION}",
    ],
    "details numbered by themselves": [
        f"{INVOICE}\n{{page}} 1/1",
        f"{SENDER}# {{details}}\n{{page}} 1/2\n{SECTION}",
        f"{{page}} 2/2\n{USAGE}",
    ],
    "a section for each contract": [
        INVOICE,
        f"{SENDER}{{contract}} 5530-18\n{SECTION}",
        f"{SENDER}{{contract}} 5530-19\n{{columns}}\nFibre 500 | 1 | 61,00\n| {{total}} | 61,00",
    ],
    "a section with its own reference": [INVOICE, f"{SENDER}{{document}} 7731\n{SECTION}"],
    "a time sheet": [INVOICE, "# {hours}\n03.03.2025 | Ada | 7,50\n04.03.2025 | Ada | 6,25"],
    "a payment slip": [
        INVOICE,
        "\n" * 8 + "# {slip}\nNL20 1234 5678 9012 34\nHarbour Cafe, 2 Pier Walk\nEUR | 121,00",
    ],
    "only bank details": [INVOICE, "IBAN NL20 1234 5678 9012 34\nBIC FERNNL2A"],
    "only a closing line": [INVOICE, f"{{thanks}}\n{CLIENT}"],
    "only the totals": [HEADER + LINE_ITEMS, TOTALS],
    "terms with no heading": [INVOICE, "{law}\n" * 6],
    "terms with a clause on orders": [INVOICE, "{order}\n" + "{law}\n" * 6],
    "a page total carried forward": [
        f"{HEADER}{LINE_ITEMS}| {{total}} | 100,00\n{{carried}}",
        f"{SENDER}# {{invoice}}\n{SECTION_WITH_OTHER_TOTAL}",
    ],
    "a covering letter": [f"{SENDER}{{dear}},\nFN-204817\nAda Fern", INVOICE],
    "numbering after a cover": [f"{SENDER}Harbour Cafe\n{CLIENT}", f"{INVOICE}\n{{page}} 2"],
}
SEPARATE_DOCUMENT_CASES = {
    "the next invoice": [INVOICE, NEXT_INVOICE + SECTION_WITH_OTHER_TOTAL],
    "the next invoice for the same sum": [INVOICE, NEXT_INVOICE + LINE_ITEMS + TOTALS],
    "an invoice that cites the last": [
        INVOICE,
        f"{NEXT_INVOICE}FN-204817 | 121,00\n{SECTION_WITH_OTHER_TOTAL}",
    ],
    "another sender to the same customer": [
        INVOICE,
        INVOICE.replace(SENDER, "Oxbow Laundry\n").replace("FN-204817", "551"),
    ],
    "another sender with the same number": [
        INVOICE,
        HEADER.replace(SENDER, "Oxbow Laundry\n").replace("03.04", "17.06")
        + SECTION_WITH_OTHER_TOTAL,
    ],
    "the sender's quote": [
        INVOICE,
        f"{SENDER}{{quote}} Q-77\n{CLIENT}\n{SECTION_WITH_OTHER_TOTAL}",
    ],
    "a letter after": [INVOICE, "Harbour Cafe, 2 Pier Walk\n09.05.2025\n{dear},\n{law}"],
    "a letter before": [f"{SENDER}09.05.2025\n{{dear}},\nAda Fern", INVOICE],
    "a notice": [INVOICE, "# Spring walk\n09.05.2025\nHarbour Cafe, 2 Pier Walk"],
}


def build_translated_page(text, language="en"):
    language_index = LANGUAGES.index(language)
    return build_page(
        text.format(
            **{
                key: translations.split(";")[language_index]
                for key, translations in TRANSLATIONS.items()
            }
        )
    )


def simulate_scan(source_page, rng):
    """Return `source_page` shifted vertically, with a homoglyph error in one word of twelve."""
    homoglyph_table, shift = str.maketrans("l0e5", "1OcS"), rng.uniform(-0.01, 0.01)
    words = []
    for word in source_page.words:
        error_index = rng.randrange(len(word.text)) if rng.random() < 1 / 12 else len(word.text)
        text = (
            word.text[:error_index]
            + word.text[error_index : error_index + 1].translate(homoglyph_table)
            + word.text[error_index + 1 :]
        )
        box = word.box._replace(top=word.box.top + shift, bottom=word.box.bottom + shift)
        words.append(word._replace(text=text, box=box, confidence=0.9))
    return replace(source_page, words=tuple(words), engine="ocr")


def iter_simulated_scans(texts, language):
    for seed in range(3):
        rng = random.Random(seed)
        yield [simulate_scan(build_translated_page(text, language), rng) for text in texts]


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("case", SINGLE_DOCUMENT_CASES)
def test_joins_continuation_pages(case, language):
    parts = split_test_pages(
        *(build_translated_page(text, language) for text in SINGLE_DOCUMENT_CASES[case])
    )
    assert summarize_parts(parts) == [(1, len(SINGLE_DOCUMENT_CASES[case]), "invoice")]
    assert parts[0].review_reason is None


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("case", SINGLE_DOCUMENT_CASES)
def test_ocr_errors_never_split_invoice_without_review(case, language):
    accepted_counts = []
    for pages in iter_simulated_scans(SINGLE_DOCUMENT_CASES[case], language):
        parts = split_test_pages(*pages)
        assert (parts[0].first_page, parts[-1].last_page) == (1, len(pages))
        assert "invoice" in {part.classification.type for part in parts}
        accepted_counts.append(
            sum(bool(part.classification.type and not part.review_reason) for part in parts)
        )
    # No scan yields two accepted documents, and at least one scan needs no review.
    assert max(accepted_counts) == 1


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("case", SEPARATE_DOCUMENT_CASES)
def test_splits_unrelated_pages_without_review(case, language):
    parts = split_test_pages(
        *(build_translated_page(text, language) for text in SEPARATE_DOCUMENT_CASES[case])
    )
    assert [(part.last_page, part.review_reason) for part in parts] == [(1, None), (2, None)]


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("case", SEPARATE_DOCUMENT_CASES)
def test_ocr_errors_never_merge_documents_without_review(case, language):
    for pages in iter_simulated_scans(SEPARATE_DOCUMENT_CASES[case], language):
        parts = split_test_pages(*pages)
        assert len(parts) == 2 or parts[0].review_reason


@pytest.mark.parametrize("language", LANGUAGES[1:])
def test_joins_translation_to_invoice(language):
    text = f"{INVOICE}\n{{page}} 1/1"
    parts = split_test_pages(
        build_translated_page(text, language),
        build_translated_page(text.replace("03.04.2025", "3 April 2025")),
    )
    assert [(part.last_page, part.review_reason) for part in parts] == [(2, None)]


def test_joins_landscape_annex_to_invoice():
    annex = replace(build_translated_page(f"{CLIENT}\n{USAGE}"), width=842, height=595)
    assert summarize_parts(split_test_pages(build_translated_page(INVOICE), annex)) == [
        (1, 2, "invoice")
    ]


@pytest.mark.parametrize(
    "footer", ["2 (2)", "S. 2", "Fernlight - 2/2", "Fernlight Page 2", "| | | — 2 —"]
)
def test_joins_page_with_uncommon_page_number_format(footer):
    assert summarize_parts(
        split_test_pages(build_translated_page(INVOICE), build_page("Keep it dry", footer))
    ) == [(1, 2, "invoice")]


@pytest.mark.parametrize(
    "texts",
    [
        [HEADER + LINE_ITEMS, "Cable | 14,00"],
        [HEADER + LINE_ITEMS, f"{SENDER}# {{order}}\n{SECTION_WITH_OTHER_TOTAL}"],
        [INVOICE, HEADER.replace("{number} FN-204817", "") + SECTION_WITH_OTHER_TOTAL],
        [
            INVOICE,
            HEADER.replace("{number} FN-204817", "")
            + f"FN-204817 | 121,00\n{SECTION_WITH_OTHER_TOTAL}",
        ],
        [INVOICE, f"# {{invoice}}\n{CLIENT}\n{SECTION_WITH_OTHER_TOTAL}"],
        [INVOICE, f"{SENDER}{{number}} 7731\n{SECTION}"],
    ],
    ids=[
        "a stray line",
        "totals under another title",
        "a head with no number",
        "a head with no number that cites the invoice",
        "a bare title",
        "a listed sum under an unlike number",
    ],
)
def test_ambiguous_continuation_requires_review(texts):
    parts = split_test_pages(
        *(replace(build_translated_page(text), engine="ocr") for text in texts)
    )
    assert parts[0].review_reason == "Check whether page 2 belongs with page 1."


def test_number_in_running_header_starts_no_invoice():
    running_header = "Invoice © FN 2025\n"
    first_page = f"{running_header}# Invoice FN-204817\n03.04.2025\n{LINE_ITEMS}{TOTALS}Page 1/2"
    second_page = f"{running_header}# Invoice\n03.04.2025\n{{to}}\n{SECTION}Page 2/2"

    parts = split_test_pages(*map(build_translated_page, (first_page, second_page)))

    assert [(part.last_page, part.review_reason) for part in parts] == [(2, None)]
