"""Derive the EN 16931 values that Poland's KSeF schemas FA(2) and FA(3) only imply."""

import re
from decimal import Decimal
from xml.etree.ElementTree import Element, SubElement

from pipeline.engines.einvoices.xml_values import (
    add_derived_values,
    find_text,
    get_element_text,
    parse_decimal,
    sum_elements,
)

_NET_TAG = re.compile(r"P_13_[0-9_]+")
# A "W" suffix marks the same tax converted to PLN.
_TAX_TAG = re.compile(r"P_14_[0-9]+")
# Each group's elements serve both its current and its earlier rate.
_RATES_BY_NET_TAG = {"P_13_1": (23, 22), "P_13_2": (8, 7), "P_13_3": (5,), "P_13_4": (4, 3)}
# The lines of a final invoice list the whole order, but its totals exclude the advance payments.
_FINAL_INVOICE_TYPES = ("ROZ", "KOR_ROZ")


def normalize_tree(root: Element) -> None:
    for party in root.findall("*/DaneIdentyfikacyjne"):
        tax_id = find_text(party, "NIP")
        eu_number = find_text(party, "KodUE") + find_text(party, "NrVatUE")
        add_derived_values(party, vat_number=f"PL{tax_id}" if tax_id else eu_number)
    for account in root.iter("NrRB"):
        # A Polish account number is its IBAN without the country code.
        if re.fullmatch("[0-9]{26}", number := get_element_text(account).replace(" ", "")):
            account.text = f"PL{number}"
    for invoice in root.findall("Fa"):
        _add_totals(invoice)
        if find_text(invoice, "RodzajFaktury") not in _FINAL_INVOICE_TYPES:
            for line in invoice.findall("FaWiersz"):
                _normalize_line(line)


def _add_totals(invoice: Element) -> None:
    net_elements = [element for element in invoice if _NET_TAG.fullmatch(element.tag)]
    tax_elements = {element.tag: element for element in invoice if _TAX_TAG.fullmatch(element.tag)}
    add_derived_values(
        invoice,
        net_amount=sum_elements(net_elements),
        tax_amount=sum_elements(tax_elements.values()) or ("0" if net_elements else ""),
    )
    for net_element in net_elements:
        net_text = get_element_text(net_element)
        tax_text = get_element_text(tax_elements.get(net_element.tag.replace("13", "14", 1)))
        net, tax = (parse_decimal(text) or Decimal(0) for text in (net_text, tax_text))
        rates = _RATES_BY_NET_TAG.get(net_element.tag, () if tax else (0,))
        rate = min(rates, key=lambda candidate: abs(net * candidate / 100 - tax), default="")
        if net or tax:
            row = SubElement(invoice, "_tax")
            add_derived_values(row, rate=str(rate), net_amount=net_text, tax_amount=tax_text or "0")


def _normalize_line(line: Element) -> None:
    line.tag = "_line"
    # The rate may be a code, such as "zw" (exempt) or "0 WDT".
    rate = re.match(r"[0-9.]*", find_text(line, "P_12"))
    add_derived_values(line, tax_rate=rate[0] if rate else "")
    # A correction lists a line as it was before, then as it is now. Its totals are the difference.
    if find_text(line, "StanPrzed") == "1":
        for element in line:
            number = parse_decimal(get_element_text(element))
            if number and element.tag in ("P_8B", "P_11", "P_11A"):
                element.text = f"{-number:f}"
