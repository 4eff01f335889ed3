"""Encode text as one symbol per phrase, so that regular expressions can match its grammar.

The lists in `words/` are merged across languages, and the longest phrase wins.
"""

import re
import tomllib
from functools import cache, lru_cache
from importlib.resources import files

from pipeline.domain.parsing.normalization import split_folded_words

_SYMBOLS = {
    # Words that refer to the document itself, and its names.
    "this": "t",
    "invoice": "i",
    "document": "d",
    # Articles, auxiliaries and other words that do not change a statement.
    "link": "l",
    # A present passive, which can announce a future payment.
    "passive": "w",
    # Auxiliaries of the past tense.
    "past": "l",
    "conjunction": "l",
    "condition": "c",
    # "After" and "when" introduce a condition, except in the past tense.
    "temporal": "c",
    # A preposition that introduces a cause, in languages that put the participle last.
    "cause": "r",
    # Means of payment.
    "means": "m",
    "void": "V",
    # The title of a credit note, unless it is stamped on an invoice.
    "reversal": "R",
    "draft": "D",
    "disclaimer": "N",
    "sample": "S",
    "sample_invoice": "Si",
    "not_payable": "X",
    # Also said of single figures and annexes.
    "informative": "I",
    "paid": "P",
    "paid_in_full": "F",
    # Titles of other kinds of document.
    "other": "O",
}
_SPACED_LETTERS = re.compile(r"\b(?:\w ){3,}\w\b")


@cache
def _load_word_lists() -> list[dict[str, str]]:
    language_files = (files(__package__) / "words").iterdir()
    return [tomllib.loads(file.read_text(encoding="utf-8")) for file in language_files]


@cache
def compile_phrase_pattern(list_name: str) -> re.Pattern[str]:
    """Return a pattern for the phrases of `list_name` in any language, as they are spelled."""
    phrases = (
        re.escape(phrase.strip())
        for word_lists in _load_word_lists()
        for phrase in word_lists[list_name].split(",")
    )
    return re.compile(rf"\b(?:{'|'.join(phrases)})\b", re.IGNORECASE)


@cache
def load_vocabulary() -> dict[str, list[tuple[list[str], str]]]:
    """Map each first word to its (phrase words, symbol) pairs, longest first."""
    phrases: dict[str, list[tuple[list[str], str]]] = {}
    for word_lists in _load_word_lists():
        for name, entries in word_lists.items():
            for words in map(split_folded_words, entries.split(",")):
                phrases.setdefault(words[0], []).append((words, _SYMBOLS[name]))
    for candidates in phrases.values():
        candidates.sort(key=lambda phrase: (-len(phrase[0]), phrase))
    return phrases


@lru_cache(maxsize=4096)
def encode_text(text: str) -> str:
    """Return the symbols of the phrases in `text`. Other words are "?", or "#" with a digit."""
    words = split_folded_words(text)
    if len(words) > 3 and len(words[1]) == 1:
        words = _SPACED_LETTERS.sub(
            lambda match: match[0].replace(" ", ""), " ".join(words)
        ).split()
    vocabulary, symbols, index = load_vocabulary(), [], 0
    while index < len(words):
        length, symbol = 1, "?" if words[index].isalpha() else "#"
        for phrase, phrase_symbol in vocabulary.get(words[index], ()):
            if words[index : index + len(phrase)] == phrase:
                length, symbol = len(phrase), phrase_symbol
                break
        symbols.append(symbol)
        index += length
    return "".join(symbols)
