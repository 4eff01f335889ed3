"""Tell an invoice's due date from the dates by which an early-payment discount applies."""

import re
from datetime import date
from xml.etree.ElementTree import Element

from pipeline.engines.einvoices.xml_parser import InvoiceTree
from pipeline.engines.einvoices.xml_values import parse_decimal, parse_xml_date

_DISCOUNT_WORD = re.compile(r"(?i)skonto|discount|escompte|korting|descuento|sconto")
_PERCENTAGE = re.compile(r"\d ?%")


def find_early_payment_dates(tree: InvoiceTree) -> set[Element]:
    """Return the due date elements of the payment terms that only grant a discount."""
    dated_terms = [
        terms
        for terms in tree.find_elements("context", "payment_terms")
        if _get_date(tree, terms, "due_date")
    ]
    last_date = max(
        filter(None, (_get_date(tree, terms, "due_date") for terms in dated_terms)), default=None
    )
    return {
        element
        for terms in dated_terms
        if _is_discount_deadline(tree, terms)
        or (_describes_discount(tree, terms) and _get_date(tree, terms, "due_date") != last_date)
        for element in tree.find_elements("payment_terms", "due_date", terms)
    }


def _get_date(tree: InvoiceTree, terms: Element, name: str) -> date | None:
    return parse_xml_date("".join(tree.get_values("payment_terms", name, terms)[:1]))


def _describes_discount(tree: InvoiceTree, terms: Element) -> bool:
    description = " ".join(tree.get_values("payment_terms", "description", terms))
    return _has_discount(tree, terms) or bool(
        _DISCOUNT_WORD.search(description) and _PERCENTAGE.search(description)
    )


def _has_discount(tree: InvoiceTree, terms: Element) -> bool:
    return any(True for _ in tree.find_elements("payment_terms", "discount", terms))


def _is_discount_deadline(tree: InvoiceTree, terms: Element) -> bool:
    """Return whether `terms` has a discount that does not expire before the date of `terms`."""
    if not _has_discount(tree, terms):
        return False
    due_date, discount_date = (
        _get_date(tree, terms, name) for name in ("due_date", "discount_date")
    )
    days = parse_decimal("".join(tree.get_values("payment_terms", "discount_days", terms)[:1]))
    issue_date = parse_xml_date("".join(tree.get_values("fields", "issue_date")[:1]))
    start_date = discount_date or (issue_date if days else None)
    return not (due_date and start_date and (due_date - start_date).days > (days or 0))
