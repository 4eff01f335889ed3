"""Decide whether two values of a field are the same, for pooling candidates and matching labels."""

from decimal import Decimal, InvalidOperation
from difflib import SequenceMatcher
from functools import lru_cache

from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.domain.validation.typed_values import is_amount_field
from pipeline.engines.invoices.vocabulary import find_terms

# A name tolerates about one wrong character in seven.
_MIN_NAME_SIMILARITY = 0.85


@lru_cache(maxsize=1024)
def normalize_value(field_name: str, value: str) -> str:
    """Return `value` without its sign, case, punctuation or legal form."""
    if is_amount_field(field_name):
        try:
            return f"{abs(Decimal(value)).normalize():f}"
        except InvalidOperation:
            return value
    if field_name.endswith("_name"):
        for term in reversed(find_terms(value, False)):
            if "legal_form" in term.concepts and term.start:
                value = value[: term.start] + value[term.end :]
    return "".join(split_folded_words(value))


def is_same_value(field_name: str, first_value: str, second_value: str) -> bool:
    first_key = normalize_value(field_name, first_value)
    second_key = normalize_value(field_name, second_value)
    if first_key == second_key or not field_name.endswith("_name"):
        return first_key == second_key
    # The length ratio and the shared characters are cheap upper bounds of the similarity.
    shorter_length, longer_length = sorted((len(first_key), len(second_key)))
    if 2 * shorter_length < _MIN_NAME_SIMILARITY * (shorter_length + longer_length):
        return False
    matcher = SequenceMatcher(None, first_key, second_key)
    return matcher.quick_ratio() >= _MIN_NAME_SIMILARITY and matcher.ratio() >= _MIN_NAME_SIMILARITY


def is_variant(field_name: str, first_value: str, second_value: str) -> bool:
    """Return whether one name extends the other, as a company's name extends its brand."""
    if not field_name.endswith("_name") or is_same_value(field_name, first_value, second_value):
        return False
    keys = (normalize_value(field_name, value) for value in (first_value, second_value))
    shorter_key, longer_key = sorted(keys, key=len)
    return len(shorter_key) > 3 and shorter_key in longer_key
