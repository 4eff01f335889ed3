"""Text folding (case, accents and digits), so that equivalent spellings compare equal."""

import re
import unicodedata
from functools import lru_cache

# Letters that Unicode does not decompose, and Arabic letters that are written interchangeably.
_LETTER_REPLACEMENTS = str.maketrans(
    {
        **dict(zip("øłđðıħ", "olddih", strict=True)),
        **{"æ": "ae", "œ": "oe", "þ": "th"},
        **dict(zip("ٱىیةک", "اييهك", strict=True)),
        "\N{ARABIC TATWEEL}": None,
    }
)
DIGIT_PATTERN = re.compile(r"\d")
_NON_ASCII_PATTERN = re.compile(r"[^\x00-\x7f]")
_WORD_PATTERN = re.compile(r"[^\W_]+")


def normalize_digits(text: str) -> str:
    """Convert Arabic-Indic and other decimal digits in `text` to ASCII digits."""
    if text.isascii():
        return text
    return "".join(str(unicodedata.decimal(char, char)) for char in text)


def fold_text(text: str) -> str:
    """Lowercase `text`, strip accents and vowel marks, and unify Arabic letter variants and
    digits.
    """
    if text.isascii():
        return text.lower()
    decomposed_text = unicodedata.normalize("NFKD", text).casefold()
    return _NON_ASCII_PATTERN.sub(lambda match: _fold_character(match[0]), decomposed_text)


@lru_cache(maxsize=4096)
def _fold_character(character: str) -> str:
    if unicodedata.category(character) in ("Mn", "Cf"):
        return ""
    return normalize_digits(character.translate(_LETTER_REPLACEMENTS))


def split_folded_words(text: str) -> list[str]:
    return _WORD_PATTERN.findall(fold_text(text))
