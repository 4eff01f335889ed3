"""Recognize the lines of a postal address."""

import re

from pipeline.domain.parsing.dates import find_dates
from pipeline.engines.invoices.text_layout import Label, Span

POSTCODE = re.compile(
    r"\b(?!(?:19|20)\d\d\W*$)\d{4,6}(?!\d)|\b[A-Z]{3} \d{4}$"
    r"|\b[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}\b|\b[A-Z]\d[A-Z] ?\d[A-Z]\d\b"
    r"|\b\d{2,3}[ -]\d{2,3} [^\W\d]"
)
_HOUSE_NUMBER = re.compile(
    r"[^\W\d]{4}\.?,? ?\d{1,4} ?[a-zA-Z]?(?:[-/]\d+)?(?:$|,)|^\d{1,5}[a-zA-Z]?,? [^\W\d]+ [^\W\d]"
)
LABEL_CONCEPTS = (
    *("invoice", "credit_note", "receipt", "number", "date", "reference", "order", "code"),
    *("due", "terms", "total", "amount", "tax", "quantity", "price", "description", "other"),
    *("address", "contact", "bank", "registration", "copy", "paid", "purchase_order"),
)
_NON_ADDRESS_CONCEPTS = (
    *("invoice", "date", "number", "contact", "bank", "registration", "tax", "buyer"),
    *("order", "purchase_order", "other", "reference", "trade"),
)


def has_place_term(span: Span) -> bool:
    """Return whether `span` has a place or street term.

    A leading "Dr" or "St" means doctor or saint.
    """
    terms = span.terms
    return Label(terms[1:] if terms and len(terms[0].key) < 3 else terms).has_concept(
        "place", "street"
    )


def is_address(span: Span) -> bool:
    text, words = span.text, Label(span.terms)
    if not words:
        return False
    if not any(map(str.isdigit, text)):
        first_term = words.terms[0]
        starts_with_street = (
            "street" in first_term.concepts and len(first_term.key) > 2 and len(words.terms) > 1
        )
        return (
            starts_with_street and not words.has_concept("trade", "legal_form")
        ) or _has_country_suffix(span)
    # "Am Markt 1" is an address despite its trade term.
    is_street_with_trade_term = (
        words.find_concept("on", "filler") == 0
        and words.has_concept("trade")
        and _HOUSE_NUMBER.search(text)
    )
    if words.has_concept("street") or is_street_with_trade_term or text.startswith(("C/", "c/")):
        return True
    # A single-line letterhead may continue with a phone number or web address.
    contact_index = words.find_concept("contact")
    if 2 < contact_index < len(words.terms) and "," in text:
        return is_address(span._replace(end=words.terms[contact_index].start))
    is_labelled = any(
        len(term.key) > 1 and not term.concepts.isdisjoint(_NON_ADDRESS_CONCEPTS)
        for term in words.terms
    )
    return (
        not is_labelled
        and not find_dates(text)
        and bool(POSTCODE.search(text) or _HOUSE_NUMBER.search(text))
    )


def _has_country_suffix(span: Span) -> bool:
    """Return whether `span` ends in a country, like the last line of an address."""
    last_term = span.terms[-1]
    is_standalone = len(span.terms) == 1 or span.line.text[: last_term.start].rstrip().endswith(
        (",", "-", "/")
    )
    return (
        is_standalone
        and "country" in last_term.concepts
        and last_term.concepts.isdisjoint({*LABEL_CONCEPTS, "legal_form", "register"})
    )
