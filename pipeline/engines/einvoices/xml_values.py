"""Parse the text of XML elements, and add elements for values that a syntax only implies."""

import re
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from xml.etree.ElementTree import Element, SubElement

_DECIMAL = re.compile(r"[+-]?([0-9]{1,15}(\.[0-9]{0,30})?|\.[0-9]{1,30})")
_DATE = re.compile(r"([0-9]{4})-?([0-9]{2})-?([0-9]{2})([T Z+-][0-9:.Z+-]*|[0-9]{4,6})?")


def get_element_text(element: Element | None) -> str:
    return "" if element is None else " ".join((element.text or "").split())


def find_text(parent: Element, path: str) -> str:
    return get_element_text(parent.find(path))


def parse_decimal(text: str) -> Decimal | None:
    return Decimal(text) if _DECIMAL.fullmatch(text) else None


def parse_xml_date(text: str) -> date | None:
    match = _DATE.fullmatch(text)
    try:
        return date(*map(int, match.groups()[:3])) if match else None
    except ValueError:
        return None


def sum_elements(elements: Iterable[Element]) -> str:
    """Return the sum of `elements` as text, which is empty if there are none.

    If one is malformed, return its text, so that the mapper reports it.
    """
    texts = list(filter(None, map(get_element_text, elements)))
    malformed_texts = [text for text in texts if parse_decimal(text) is None]
    if malformed_texts or len(texts) < 2:
        return next(iter(malformed_texts or texts), "")
    return f"{sum(map(Decimal, texts)):f}"


def add_derived_values(parent: Element, **values: str) -> None:
    """Append a `_derived` element to `parent`, with a child for each of `values`."""
    derived = SubElement(parent, "_derived")
    for name, text in values.items():
        SubElement(derived, name).text = text
