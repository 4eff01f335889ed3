"""Keys of the vocabulary, which maps approximate spellings to the terms of indexed words.

A key is a one-letter kind followed by lowercase ASCII letters and digits, so that it sorts and
compares the same in any collation.
"""

import re
import string
from collections.abc import Iterator
from functools import lru_cache

from pipeline.domain.search.transliteration import parse_name_sounds

MAX_KEY_LENGTH = 100
MIN_WORD_LENGTH = 3
_MAX_WORD_LENGTH = 40
_MIN_MISSPELLED_LENGTH = 4
_ESCAPED_PATTERN = re.compile("[^0-9a-y]")
_DIGIT_PATTERN = re.compile("[0-9]")
# Characters that OCR confuses in codes.
_CODE_REPLACEMENTS = str.maketrans("oilsb", "01158")
_OCR_CONFUSIONS = (("rn", "m"), ("cl", "d"), ("vv", "w"), ("ii", "u"), ("li", "h"), ("ri", "n"))
_ARTICLES = ("al", "el", "ال")
_ALPHABETS = (
    string.ascii_lowercase + string.digits,
    *(
        "".join(map(chr, range(ord(first), ord(last) + 1)))
        for first, last in ("ءي", "ая", "αω", "את")
    ),
)


def _build_key(kind: str, text: str) -> str:
    # "z" starts an escape sequence, which keeps the key of a prefix a prefix of the word's key.
    escaped_text = _ESCAPED_PATTERN.sub(
        lambda match: "zz" if match[0] == "z" else f"z{match[0].encode('utf-16-be').hex()}", text
    )
    return f"{kind}{escaped_text}"[:MAX_KEY_LENGTH]


@lru_cache(maxsize=20_000)
def build_word_key(word: str) -> str:
    return _build_key("w", word)


def build_field_key(normalized_name: str) -> str:
    return _build_key("f", normalized_name)


def build_code_key(code: str) -> str:
    return _build_key("c", code.translate(_CODE_REPLACEMENTS))


def build_sound_key(word: str) -> str | None:
    sounds = parse_name_sounds(word)
    return _build_key("s", sounds.consonants) if sounds else None


def is_vocabulary_word(word: str) -> bool:
    return MIN_WORD_LENGTH <= len(word) <= _MAX_WORD_LENGTH


def is_code(word: str) -> bool:
    return _DIGIT_PATTERN.search(word) is not None


def list_suffix_keys(code: str) -> set[str]:
    """Return a key for each suffix of `code`. Any part of it is a prefix of one of them."""
    start_indices = range(len(code) - MIN_WORD_LENGTH + 1)
    if code.isascii() and "z" not in code:
        # Nothing needs escaping, so one conversion serves all suffixes.
        text = code.translate(_CODE_REPLACEMENTS)
        return {f"c{text[index:]}" for index in start_indices}
    return {build_code_key(code[index:]) for index in start_indices}


def list_article_variants(word: str) -> set[str]:
    """Return `word` with and without an Arabic article, as in Almasri and Masri."""
    if word.startswith(_ARTICLES) and len(word) - 2 >= _MIN_MISSPELLED_LENGTH:
        return {word, word[2:]}
    if len(word) < _MIN_MISSPELLED_LENGTH:
        return {word}
    return {word, *(article + word for article in _ARTICLES if article.isascii() == word.isascii())}


def iterate_misspellings(word: str) -> Iterator[str]:
    """Yield the strings that are one edit or one OCR confusion away from `word`.

    Yield none for a short word or a code, where one edit gives a different word or number.
    """
    digit_count = len(_DIGIT_PATTERN.findall(word))
    if digit_count > 1 or len(word) - digit_count < _MIN_MISSPELLED_LENGTH:
        return
    alphabet = next((letters for letters in _ALPHABETS if word[0] in letters), "")
    for index in range(len(word) + 1):
        head, tail = word[:index], word[index:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in alphabet:
            yield head + letter + tail
            yield head + letter + tail[1:]
        for pair in _OCR_CONFUSIONS:
            for printed_text, recognized_text in (pair, pair[::-1]):
                if tail.startswith(printed_text):
                    yield head + recognized_text + tail.removeprefix(printed_text)
