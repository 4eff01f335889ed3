"""Recognize the legal form in a company's name."""

import re

from pipeline.engines.invoices.text_layout import Line, Span
from pipeline.engines.invoices.vocabulary import Term

_POSTCODE_START = re.compile(r"[ ,]*(?:\d{4}|[A-Z]\d[A-Z])")
# In this spelling, these are a weekday and words of a sentence.
_WORDS_LIKE_LEGAL_FORMS = frozenset(("Sa", "Ab", "e.g", "limited", "incorporated", "corporation"))


def has_legal_form(span: Span) -> bool:
    if "legal_form" not in span.line.concepts or len(terms := span.terms) < 2:
        return False
    # French and Dutch legal forms can also come first. A leading "AG" is a German court.
    allow_leading_form = terms[0].key not in ("inc", "co", "limited", "se", "ag", "ab", "eu")
    return any(is_legal_form(span.line, term) for term in terms[0 if allow_leading_form else 1 :])


def is_legal_form(line: Line, term: Term) -> bool:
    """Return whether `term` is a legal form.

    Short forms such as "se" and "kg" are ordinary words in lowercase.
    """
    if "legal_form" not in term.concepts:
        return False
    source_text = line.text[term.start : term.end]
    if line.text[: term.start].rstrip()[-1:].isdigit() and len(term.key) < 3:
        return False
    if len(term.key) == 2 and _POSTCODE_START.match(line.text, term.end):
        return False
    if "dotted_form" in term.concepts:
        return not source_text.isalpha()
    if "filler" in term.concepts and source_text.isalpha():
        # "AS" is a legal form only where capitals distinguish it from the word.
        return source_text.isupper() and term.start > 0 and not line.text.isupper()
    if source_text in _WORDS_LIKE_LEGAL_FORMS:
        return False
    return (
        len(term.key) > 2
        or not source_text.islower()
        or "." in source_text
        or term.key in ("bv", "nv")
    )
