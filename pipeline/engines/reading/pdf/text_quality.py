"""Detect text layers that do not match the rendered page."""

import re
import unicodedata

from pipeline.engines.reading.reading_order import PositionedWord

_UNMAPPED = re.compile("[\x00-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd\U000f0000-\U0010ffff]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_LATIN_WORD = re.compile(r"[a-z]{4,}")
_UNPRONOUNCEABLE = re.compile(r"^[^aeiouy]+$|[^aeiouy]{5}|[aeiou]{4}|q[^u]")
_RARE_LETTER = re.compile("[\u00c0-\u02af]")
_IDEOGRAPHS = re.compile("[\u3400-\u9fff\uac00-\ud7a3]{2,}")
_SYMBOL = re.compile(r"[!\"#$%&'()*+;<=>?@\[\\\]^`{|}~]")
_REPEATED_CHARACTER = re.compile(r"(.)\1{2,}")


def is_garbled(words: list[PositionedWord]) -> bool:
    """Return whether `words` suggest a missing or wrong character map.

    A false positive costs only OCR time.
    """
    text = _REPEATED_CHARACTER.sub(r"\1", " ".join([word.text for word in words]))
    if not text.isascii() or not text.isprintable():
        # A single unmapped character is a bullet or an icon.
        unmapped_word_count = sum(len(_UNMAPPED.findall(word.text)) > 1 for word in words)
        if unmapped_word_count > min(2, len(words) // 10) or _has_narrow_ideographs(words):
            return True
        if len(_UNMAPPED.findall(text)) > 0.1 * len(text) or len(
            _RARE_LETTER.findall(text)
        ) > 0.35 * len(text):
            return True
    return len(_SYMBOL.findall(text)) > 0.2 * len(text) + 5 or _is_gibberish(text)


def _has_narrow_ideographs(words: list[PositionedWord]) -> bool:
    """Return whether `words` have Latin glyph codes decoded as ideographs.

    Real ideographs are square.
    """
    narrow_flags = [
        (word.right - word.left) / len(word.text) < 0.55 * (word.bottom - word.top)
        for word in words
        if _IDEOGRAPHS.fullmatch(word.text)
    ]
    return sum(narrow_flags) > max(2, len(narrow_flags) / 2)


def _is_gibberish(text: str) -> bool:
    """Return whether `text` has too few of the letters common to all Latin-script languages."""
    # Much faster than `fold_text`, and enough for Latin letters.
    folded_text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text[:1500]).casefold())
    words = set(_LATIN_WORD.findall(folded_text))
    if len(words) < 4:
        return False
    letters = "".join(words)
    common_letter_ratio = sum(map(letters.count, "aeiounrstl")) / len(letters)
    unpronounceable_ratio = sum(bool(_UNPRONOUNCEABLE.search(word)) for word in words) / len(words)
    return common_letter_ratio - unpronounceable_ratio < 0.33
