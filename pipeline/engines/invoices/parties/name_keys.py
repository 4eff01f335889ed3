"""Compare printed names, whatever their case, punctuation and legal form."""

from itertools import combinations

from pipeline.domain.parsing.normalization import fold_text, split_folded_words
from pipeline.engines.invoices.parties.legal_forms import is_legal_form
from pipeline.engines.invoices.text_layout import Span


def build_name_key(span: Span) -> str:
    """Return the normalized text of `span` without its legal form, for comparing names."""
    text = span.text
    for term in reversed(span.terms):
        if is_legal_form(span.line, term):
            text = text[: term.start - span.start] + text[term.end - span.start :]
    return normalize_alphanumeric(text).removeprefix("the")


def is_related_name(name: Span, other: Span | None) -> bool:
    """Return whether `name` and `other` are equal or one consists of complete words of the other,
    like a brand.
    """
    if other is None:
        return False
    shorter_name, longer_name = sorted((name, other), key=lambda span: len(build_name_key(span)))
    short_key, long_key = build_name_key(shorter_name), build_name_key(longer_name)
    if short_key == long_key or len(short_key) < 4 or short_key not in long_key:
        return short_key == long_key
    # OCR may have dropped the spaces.
    if longer_name.line.is_scanned and long_key.startswith(short_key):
        return True
    words = split_folded_words(longer_name.text)
    return any(
        "".join(words[start:end]) == short_key
        for start, end in combinations(range(len(words) + 1), 2)
    )


def normalize_alphanumeric(text: str) -> str:
    return "".join(filter(str.isalnum, fold_text(text)))
