"""Derive the EN 16931 values that Italy's FatturaPA splits over several elements or omits."""

from xml.etree.ElementTree import Element

from pipeline.engines.einvoices.xml_values import (
    add_derived_values,
    find_text,
    get_element_text,
    parse_decimal,
    sum_elements,
)


def normalize_tree(root: Element) -> None:
    for party in root.findall("FatturaElettronicaHeader/*/DatiAnagrafici"):
        name_parts = (
            find_text(party, f"Anagrafica/{tag}") for tag in ("Denominazione", "Nome", "Cognome")
        )
        add_derived_values(
            party,
            name=" ".join(name_parts),
            vat_number="".join(map(get_element_text, party.iterfind("IdFiscaleIVA/*"))),
        )
    for body in root.findall("FatturaElettronicaBody"):
        _add_totals(body)


def _add_totals(body: Element) -> None:
    net_elements = body.findall("DatiBeniServizi/DatiRiepilogo/ImponibileImporto")
    tax_elements = body.findall("DatiBeniServizi/DatiRiepilogo/Imposta")
    sum_text = sum_elements(net_elements + tax_elements)
    stamp_duty_text = find_text(body, "DatiGenerali/*/DatiBollo/ImportoBollo")
    total, net_and_tax, stamp_duty = map(
        parse_decimal,
        (find_text(body, "DatiGenerali/*/ImportoTotaleDocumento"), sum_text, stamp_duty_text),
    )
    # Stamp duty may be borne by the supplier, be charged in a line, or be added to the total.
    is_duty_added = total and net_and_tax and total - net_and_tax == stamp_duty
    due_dates = map(get_element_text, body.iterfind("DatiPagamento/*/DataScadenzaPagamento"))
    add_derived_values(
        body,
        net_amount=sum_elements(net_elements),
        tax_amount=sum_elements(tax_elements),
        total_amount=sum_text,
        stamp_duty=stamp_duty_text if is_duty_added else "",
        amount_due=sum_elements(body.iterfind("DatiPagamento/*/ImportoPagamento")),
        withholding=sum_elements(body.iterfind("DatiGenerali/*/DatiRitenuta/ImportoRitenuta")),
        due_date=min(filter(None, due_dates), default=""),
    )
