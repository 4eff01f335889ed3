"""Normalization and comparison of company names."""

import hashlib
import re
import tomllib
from functools import lru_cache
from pathlib import Path

from pipeline.domain.parsing.normalization import split_folded_words

_LEGAL_FORMS = tomllib.loads(
    Path(__file__).with_name("legal_forms.toml").read_text(encoding="utf-8")
)
TRAILING_FORMS, _LEADING_FORMS, _CONJUNCTIONS = (
    frozenset(_LEGAL_FORMS[position].split()) for position in ("trailing", "leading", "joining")
)
_ATTACHED_FORM_PATTERN = re.compile(f"(?<=...)({'|'.join(_LEGAL_FORMS['glued'].split())})$")
# A legal form written as spaced initials, such as "b v" or "s a r l".
_SPACED_FORM_PATTERN = re.compile(
    rf"\b(?:{'|'.join(map(' '.join, sorted(TRAILING_FORMS, key=len, reverse=True)))})\b"
)
_TRANSLITERATED_UMLAUT_PATTERN = re.compile(r"(?<=[aou])e")
_OCR_CONFUSABLES = str.maketrans("oqdilszbgc", "000115286e")
# Cyrillic and Greek letters that have the glyph of a Latin letter in upper or lower case.
_LATIN_HOMOGLYPHS = str.maketrans("авекмнорстухіѕјαβεζηικμνορτυχ", "abekmhopctyxisjabezhikmnoptyx")
_MIN_NEAR_MISS_LENGTH, _MIN_TWO_EDIT_LENGTH = 5, 10


def split_name_words(name: str) -> list[str]:
    """Return the folded words of `name` without conjunctions. "B. V." becomes one word."""
    text = _SPACED_FORM_PATTERN.sub(
        lambda form: form[0].replace(" ", ""), " ".join(split_folded_words(name))
    )
    return [word for word in text.split() if word not in _CONJUNCTIONS]


def join_name_words(words: list[str]) -> str:
    """Return the key of a name that consists of `words` and has no separate legal form."""
    return _TRANSLITERATED_UMLAUT_PATTERN.sub("", _ATTACHED_FORM_PATTERN.sub("", "".join(words)))


@lru_cache(maxsize=1024)
def _parse_company_name(name: str) -> tuple[str, frozenset[str]]:
    """Split `name` into its normalized alphanumeric characters and its set of legal forms."""
    words, forms = split_name_words(name), []
    while len(words) > 1 and words[-1] in TRAILING_FORMS:
        forms.append(words.pop())
    if len(words) > 1 and words[0] in _LEADING_FORMS:
        forms.append(words.pop(0))
    short_forms = frozenset(_LEGAL_FORMS["short"].get(form, form) for form in forms)
    return join_name_words(words), short_forms & TRAILING_FORMS


def normalize_name(name: str) -> str:
    """Return `name` without case, accents, punctuation, whitespace and legal form."""
    return _parse_company_name(name)[0]


def is_same_company(first_name: str, second_name: str) -> bool:
    """Return whether `first_name` and `second_name` name the same company.

    "Vela GmbH" matches "Vela" but not "Vela Ltd".
    """
    (key, forms), (other_key, other_forms) = map(_parse_company_name, (first_name, second_name))
    has_compatible_form = forms == other_forms or not (forms and other_forms)
    return bool(key) and key == other_key and has_compatible_form


def has_other_legal_form(first_name: str, second_name: str) -> bool:
    """Return whether both names have a legal form, and no part of it is shared."""
    forms, other_forms = (_parse_company_name(name)[1] for name in (first_name, second_name))
    return bool(forms and other_forms) and forms.isdisjoint(other_forms)


def merge_ocr_confusables(text: str) -> str:
    """Map characters in normalized `text` that OCR confuses to one canonical character."""
    return text.replace("rn", "m").replace("vv", "w").translate(_OCR_CONFUSABLES)


def build_skeleton(key: str) -> str:
    """Return a form of the name `key` that is equal for all strings that look alike."""
    return merge_ocr_confusables(key if key.isascii() else key.translate(_LATIN_HOMOGLYPHS))


def is_near_miss(name: str, known_name: str) -> bool:
    """Return whether `name` differs from `known_name` by homoglyphs or by one or two edits."""
    key, known_key = normalize_name(name), normalize_name(known_name)
    if key == known_key or len(known_key) < _MIN_NEAR_MISS_LENGTH:
        return False
    if build_skeleton(key) == build_skeleton(known_key):
        return True
    from rapidfuzz.distance import OSA

    max_edit_count = 2 if len(known_key) >= _MIN_TWO_EDIT_LENGTH else 1
    return OSA.distance(key, known_key) <= max_edit_count


def is_related_name(name: str, known_name: str) -> bool:
    """Return whether `name` is a near miss, a part or an extension of `known_name`, or has the
    same first word.
    """
    shorter_key, longer_key = sorted(map(normalize_name, (name, known_name)), key=len)
    first_words = [split_name_words(text)[:1] for text in (name, known_name)]
    return len(shorter_key) > 2 and (
        shorter_key in longer_key
        or (first_words[0] == first_words[1] and len(first_words[0][0]) > 3)
        or is_near_miss(name, known_name)
    )


def hash_key_parts(*parts: object) -> str:
    """Return the digest of `parts`. Stored supplier keys and fingerprints depend on its format."""
    return hashlib.sha256(ascii([str(part) for part in parts]).encode()).hexdigest()


def build_search_text(texts: list[str]) -> str:
    """Return the folded words of `texts` for substring search, truncated to fit their column."""
    return " ".join(split_folded_words(" ".join(texts))).encode()[:200].decode(errors="ignore")
