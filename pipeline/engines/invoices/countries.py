"""Infer countries from a document's addresses, identifiers and institution names."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

from pipeline.engines.invoices.text_layout import Line
from pipeline.engines.invoices.vocabulary import (
    Term,
    load_data_file,
    load_vocabulary,
    normalize_phrase,
)

_PHONE = re.compile(r"\+ ?\(?(\d{2,3})")
# An IBAN or a VAT number.
_COUNTRY_PREFIXED_ID = re.compile(
    r"\b([A-Z]{2}) ?U?(?:\d{8}|\d{3,4}[. ]\d{3,4}[. ]\d{2,3}\b|\d\d ?[A-Z\d]{4} ?\d{4})"
)
_DOMAIN = re.compile(r"(?:@|www\.)[\w.-]+\.([a-z]{2})\b(?![.-]\w)")
# Country-code domains that are sold as generic ones and so do not indicate a country.
_GENERIC_COUNTRY_DOMAINS = {"co"}
_AMOUNT_CONCEPTS = ("tax", "total", "amount", "price")


def count_country_evidence(lines: Iterable[Line]) -> Counter[str]:
    country_data, country_by_key = load_data_file("countries"), load_vocabulary().country_by_key
    votes: Counter[str] = Counter()
    texts = []
    for line in lines:
        texts.append(line.text)
        # A country name in a sentence is more often part of a legal notice than of an address.
        if (
            "country" in line.concepts
            and sum(len(term.key) > 2 for term in line.terms if "filler" in term.concepts) < 2
        ):
            # In "Ontario Street", the country term is part of a street name.
            votes.update(
                {
                    country_by_key[term.key]
                    for term, next_term in zip_longest(line.terms, line.terms[1:])
                    if term.key in country_by_key and not _is_street_suffix(term, next_term)
                }
            )
    text = "\n".join(texts)
    votes.update(_match_patterns("postcode", text))
    calling_codes = {digits[:length] for digits in _PHONE.findall(text) for length in (2, 3)}
    votes.update(code for code in country_data if country_data[code].get("phone") in calling_codes)
    domains = {
        "gb" if suffix == "uk" else suffix for suffix in _DOMAIN.findall(text)
    } - _GENERIC_COUNTRY_DOMAINS
    votes.update(
        {*_COUNTRY_PREFIXED_ID.findall(text), *map(str.upper, domains)} & country_data.keys()
    )
    return votes or Counter(_match_patterns("local_phone", text))


def constrain_countries(buyer_countries: list[str], supplier_lines: Iterable[Line]) -> list[str]:
    """Return the supplier's possible countries when only the buyer's address names one.

    If a legal form or tax name in `supplier_lines` rules out `buyer_countries`, add the countries
    that use it, so that only the conventions common to all of them apply.
    """
    # In "Total inc. VAT", "inc" is not a legal form.
    keys = {
        term.key
        for line in supplier_lines
        for term in line.terms
        if "including" not in term.concepts or line.concepts.isdisjoint(_AMOUNT_CONCEPTS)
    }
    countries = list(buyer_countries)
    for constraint in load_data_file("country_constraints")["constraints"]:
        if keys.isdisjoint(map(normalize_phrase, constraint["words"].split(","))):
            continue
        if set(buyer_countries) <= set(constraint.get("not_in", "").split()):
            return []
        if set(buyer_countries).isdisjoint(possible_countries := constraint.get("in", "").split()):
            countries[:0] = possible_countries
    return list(dict.fromkeys(countries))


def is_day_first_country(country: str) -> bool | None:
    """Return whether `country` writes dates day-first, or None if it uses either order."""
    date_order = load_data_file("countries")[country].get("dates")
    return None if date_order == "either" else date_order != "month-first"


def _is_street_suffix(term: Term, next_term: Term | None) -> bool:
    return (
        next_term is not None and "street" in next_term.concepts and next_term.start == term.end + 1
    )


def _match_patterns(name: str, text: str) -> list[str]:
    """Return the countries whose pattern `name` occurs in `text`."""
    return [
        code
        for code, entry in load_data_file("countries").items()
        if name in entry and re.search(entry[name], text)
    ]
