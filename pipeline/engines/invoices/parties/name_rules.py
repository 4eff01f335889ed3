"""Distinguish company and person names from labels, addresses and prose."""

import re
from functools import cache

from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.engines.invoices.parties.addresses import (
    LABEL_CONCEPTS,
    POSTCODE,
    is_address,
)
from pipeline.engines.invoices.parties.legal_forms import has_legal_form
from pipeline.engines.invoices.parties.name_boundaries import (
    find_name_end,
)
from pipeline.engines.invoices.text_layout import Label, Line, Span
from pipeline.engines.invoices.vocabulary import load_data_file

_WEB_ADDRESS = re.compile(r"www\.|https?:", re.IGNORECASE)
_DOMAIN = re.compile(r"\.(?:com|net|org|de|fr|nl|es|it|io|uk)\b", re.IGNORECASE)
# The text that follows a town, as in "Springfield, IL 62701".
_AFTER_TOWN = re.compile(
    r"[, -]+(?:[^\W\d]+\.?[, -]+){0,2}(?:\d{4,6}(?:-\d{4})?|\w{2,4} ?\d\w\w)(?:[, ]+\D{0,16})?"
)
# A customer number before the name.
_LEADING_CODE = re.compile(r"(?:[A-Z]{0,3}-?\d{3,}(?: ?[-–/] )|(?:#\d{3,}|\d{7,}) )(?=[^\W\d])")
# OCR errors, as in "Bal1room", "d.0.0.", "T0WER" and "Pvt.Ltd".
_DIGIT_FOR_LETTER = re.compile(
    r"(?<=[a-z])[01](?=[a-z])|(?<=[a-z]{2}l)1\b|(?<=\b[a-z]\.)0(?=\.)|(?<=\b[a-z]\.0\.)0"
)
_ZERO_FOR_CAPITAL = re.compile(r"(?<=[A-Z])0(?=[A-Z]{2})|(?<=[A-Z]{2})0(?=[A-Z])|\b0(?=[a-z]{2})")
_MISSING_SPACE = re.compile(r"(?<=[A-Za-z]{2})\.(?=[A-Z][A-Za-z])")
_STRIPPED_CHARACTERS = " .,:;-–—*_=|·•●\"'“”()©"
_MAX_NAME_LENGTH = 70


def find_name(line: Line, start: int = 0) -> Span | None:
    """Return the name in `line` from offset `start`, or None if the text does not resemble a
    name.
    """
    if (
        "legal_form" not in line.concepts
        and "trade" not in line.concepts
        and all(term.concepts for term in line.terms)
    ):
        return None
    span = find_expected_name(line, start)
    return span if span and _is_name_like(span) else None


def find_expected_name(line: Line, start: int = 0) -> Span | None:
    """Return the text of `line` from offset `start` as a name, unless it is clearly something
    else.
    """
    text = line.text
    terms = [term for term in line.terms if term.start >= start]
    # "Mr" is part of the name if the name is a company's.
    titles = {"company_title"} if "legal_form" in line.concepts else {"company_title", "salutation"}
    while terms and terms[0].concepts & titles:
        start = terms.pop(0).end
    if not terms or text.endswith(":"):
        return None
    start = len(text) - len(text[start:].lstrip(_STRIPPED_CHARACTERS))
    if code := _LEADING_CODE.match(text, start):
        start = code.end()
    end = find_name_end(line, start, [term for term in terms if term.start >= start])
    span = Span(line, start, start + len(text[start:end].rstrip(" ,;-–—*_=|·•●(")))
    if text[end : end + 1] == ":" or span.end <= start or _is_non_name(span):
        return None
    remainder = Span(line, span.end, len(text))
    is_town = _AFTER_TOWN.fullmatch(remainder.text) and not Label(remainder.terms).has_concept(
        "street"
    )
    return None if is_town and not has_legal_form(span) else span


def is_label(line: Line) -> bool:
    """Return whether `line` is only a label, such as "Due date" or "Order no."."""
    if line.text.endswith(":"):
        return True
    has_label_concept = not line.concepts.isdisjoint(LABEL_CONCEPTS) and not has_legal_form(
        line.to_span()
    )
    return (
        has_label_concept
        and "trade" not in line.concepts
        and all(term.concepts for term in line.terms)
    )


def repair_name(name: Span) -> str:
    """Return the text of `name`, with typical OCR errors corrected if it is scanned."""
    text = name.text
    if not name.line.is_scanned:
        return text
    text = _DIGIT_FOR_LETTER.sub(lambda match: "ol"[int(match[0])], text)
    text = _ZERO_FOR_CAPITAL.sub("O", text)
    return _MISSING_SPACE.sub(". ", text) if has_legal_form(name) else text


def is_person(span: Span) -> bool:
    """Return whether `span` is a common given name and a surname, with no company term."""
    words = split_folded_words(span.text)
    is_company = has_legal_form(span) or Label(span.terms).has_concept("trade") or "&" in span.text
    return 2 <= len(words) <= 3 and words[0] in _load_given_names() and not is_company


@cache
def _load_given_names() -> frozenset[str]:
    return frozenset(load_data_file("people")["given_names"].split())


def _is_non_name(span: Span) -> bool:
    text, words = span.text, Label(span.terms)
    letter_count = sum(map(str.isalpha, text))
    if (
        not words
        or letter_count < max(2, 0.5 * len(text.replace(" ", "")))
        or len(text) > _MAX_NAME_LENGTH
    ):
        return True
    first_term = words.terms[0]
    is_greeting = first_term.concepts & {"greeting", "attention"} and len(first_term.key) > 2
    if is_greeting and (len(first_term.key) > 7 or not has_legal_form(span)):
        return True
    if has_legal_form(span):
        return (words.has_concept("street") and text[0].isdigit()) or words.has_concept("register")
    if "@" in text or _WEB_ADDRESS.search(text) or len(words.terms) > 8:
        return True
    is_trade_name = Label(words.terms[-1:]).has_concept("trade") and words.unknown_count
    if any(map(str.isdigit, repair_name(span))) and not is_trade_name:
        return words.has_concept("street", *LABEL_CONCEPTS) or (
            bool(POSTCODE.search(text)) and not words.has_concept("trade")
        )
    generic_concepts = {
        "country",
        "street",
        "salutation",
        "filler",
        "stock_phrase",
        *LABEL_CONCEPTS,
    }
    if words.has_concept("number", "date", "reference") and not (
        words.unknown_count or words.has_concept("trade")
    ):
        return True
    return all(not term.concepts.isdisjoint(generic_concepts) for term in words.terms) or (
        words.has_concept("address") and not (words.unknown_count or words.has_concept("trade"))
    )


def _is_name_like(span: Span) -> bool:
    words = Label(span.terms)
    lowercase_word_count = sum(word.islower() and len(word) > 3 for word in span.text.split())
    is_labelled = span.line.has_digit and words.has_concept("registration", "date", "contact")
    if has_legal_form(span):
        return (
            lowercase_word_count <= 2
            and len(words.terms) < 12
            and not (is_labelled and words.has_concept("number"))
        )
    if (
        lowercase_word_count > 1
        or is_address(span)
        or _DOMAIN.search(span.text)
        or words.has_concept("invoice", "credit_note")
    ):
        return False
    if words.has_concept("trade") and len(words.terms) > 1:
        is_address_label = words.has_concept("address") and "trade" not in words.terms[-1].concepts
        return not (
            is_labelled or is_address_label or words.has_concept("number", "particulars", "total")
        )
    is_labelled = is_labelled or (
        "registration" in words.terms[0].concepts and words.unknown_count > 1
    )
    return (
        words.unknown_count > 0
        and not is_labelled
        and not words.has_concept("total", "date", "due", "terms")
    )
