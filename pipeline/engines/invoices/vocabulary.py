"""Map the words of a line to concepts, in any language of the vocabulary."""

import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.domain.parsing.amounts import load_currency_data
from pipeline.domain.parsing.normalization import fold_text

_DATA_DIRECTORY = Path(__file__).parent
_TOKEN = re.compile(r"[^\W\d_]+°?|[#%]")
_JOINER = re.compile(r"[ .'’/&(-]{1,3}")
# Digits that OCR substitutes for letters, as in "T0TAL" and "Tota1".
_DIGIT_IN_WORD = re.compile(
    r"(?<=[A-Za-z])[01](?=[A-Za-z]{2})|(?<=[A-Za-z]{4})1(?![\w.,/-])|(?<=[A-Z][a-z])1(?=1?[ .:])"
    r"|(?<=[A-Z][a-z]1)1(?=[ .:])|(?<=[A-Za-z][a-z]{2})1(?=[.:](?!\d))"
    r"|(?<=\b[dzZ][. ])0(?=\.0\.)|(?<=\b[dzZ][. ]0\.)0(?=\.)"
)
# "Tailoring" and "Spring", unlike the German street "Nordring".
_ENGLISH_RING = re.compile(r"[aeiop]ring$")
_MAX_COMPOUND_LENGTH = 48
_NO_CONCEPTS: frozenset[str] = frozenset()


class Term(NamedTuple):
    """A word or phrase with its offsets in the line. An unknown word has no concepts."""

    key: str
    concepts: frozenset[str]
    start: int
    end: int


@dataclass(frozen=True)
class Vocabulary:
    concepts: dict[str, frozenset[str]]
    prefixes: frozenset[str]
    # Contains only keys that belong to a single language.
    language_by_key: dict[str, str]
    # The ISO code of the country or currency that a key names.
    country_by_key: dict[str, str]
    currency_by_key: dict[str, str]


@cache
def load_data_file(name: str) -> dict[str, Any]:
    return tomllib.loads((_DATA_DIRECTORY / f"{name}.toml").read_text(encoding="utf-8"))


@lru_cache(maxsize=20_000)
def _normalize_token(token: str) -> str:
    return fold_text(token).replace("°", "o")


def normalize_phrase(text: str) -> str:
    """Return the vocabulary key for `text`: its folded tokens, concatenated."""
    return "".join(map(_normalize_token, _TOKEN.findall(text)))


def _parse_phrase_list(phrase_list: str) -> list[str]:
    return [normalize_phrase(phrase) for phrase in phrase_list.split(",")]


@cache
def load_vocabulary() -> Vocabulary:
    concepts: dict[str, set[str]] = defaultdict(set)
    languages: dict[str, set[str]] = defaultdict(set)
    for path in sorted((_DATA_DIRECTORY / "languages").glob("*.toml")):
        for concept, phrase_list in load_data_file(f"languages/{path.stem}").items():
            for key in _parse_phrase_list(phrase_list):
                concepts[key].add(concept)
                languages[key].add(path.stem)
    countries, currency_data = load_data_file("countries"), load_currency_data()
    country_by_key = {
        key: code
        for code, country_data in countries.items()
        for key in _parse_phrase_list(country_data["words"])
    }
    currency_by_key = {
        key: code
        for code, phrase_list in currency_data["names"].items()
        for key in _parse_phrase_list(phrase_list)
    }
    for key in country_by_key:
        concepts[key].add("country")
    for key in (
        *currency_by_key,
        *map(normalize_phrase, (*currency_data["codes"].split(), *currency_data["signs"])),
    ):
        if key:
            concepts[key].add("money")
    return Vocabulary(
        {key: frozenset(key_concepts) for key, key_concepts in concepts.items()},
        frozenset(key[:length] for key in concepts for length in range(1, len(key))),
        {
            key: key_languages.pop()
            for key, key_languages in languages.items()
            if len(key_languages) == 1
        },
        country_by_key,
        currency_by_key,
    )


def find_terms(text: str, allow_ocr_errors: bool = False) -> list[Term]:
    """Tokenize `text` into terms, joining the longest known phrases and splitting compounds."""
    vocabulary = load_vocabulary()
    if allow_ocr_errors:
        text = _DIGIT_IN_WORD.sub(lambda match: "ol"[int(match[0])], text)
    tokens = [(_normalize_token(match[0]), *match.span()) for match in _TOKEN.finditer(text)]
    terms: list[Term] = []
    index = 0
    while index < len(tokens):
        key, start, end = tokens[index]
        phrase, last_index, next_index = key, index, index + 1
        while phrase in vocabulary.prefixes and next_index < len(tokens):
            if not _JOINER.fullmatch(text, tokens[next_index - 1][2], tokens[next_index][1]):
                break
            phrase += tokens[next_index][0]
            if phrase in vocabulary.concepts:
                key, end, last_index = phrase, tokens[next_index][2], next_index
            next_index += 1
        index = last_index + 1
        if key in vocabulary.concepts:
            terms.append(Term(key, vocabulary.concepts[key], start, end))
            continue
        for part, offset, length in _split_unknown_word(key, allow_ocr_errors):
            concepts = vocabulary.concepts.get(part, _NO_CONCEPTS) if part != key else _NO_CONCEPTS
            terms.append(Term(part, concepts, start + offset, min(end, start + offset + length)))
    return terms


@lru_cache(maxsize=20_000)
def _split_unknown_word(word: str, allow_ocr_errors: bool) -> tuple[tuple[str, int, int], ...]:
    """Return `word` as (key, offset, length) parts: a compound, a corrected OCR error, or
    unchanged.
    """
    if 5 <= len(word) <= _MAX_COMPOUND_LENGTH:
        if (parts := _split_compound(word, 0)) and _is_plausible_compound(parts):
            return parts
        if allow_ocr_errors and (corrected_word := _correct_misread_label(word)):
            return ((corrected_word, 0, len(word)),)
        concepts_by_key = load_vocabulary().concepts
        for split_index in range(3, len(word) - 2):
            suffix = word[split_index:]
            if suffix in concepts_by_key and (len(suffix) > 5 or _is_short_suffix(word, suffix)):
                return (("?", 0, split_index), (suffix, split_index, len(suffix)))
    return ((word, 0, len(word)),)


def _is_short_suffix(word: str, suffix: str) -> bool:
    """Return whether `suffix` makes `word` a street or a bank, in a language with compounds."""
    vocabulary = load_vocabulary()
    return "bank" in vocabulary.concepts[suffix] or (
        "street" in vocabulary.concepts[suffix]
        and vocabulary.language_by_key.get(suffix, "de") in ("de", "nl", "sv", "da")
        and not _ENGLISH_RING.search(word)
    )


def _split_compound(word: str, start: int) -> tuple[tuple[str, int, int], ...] | None:
    """Split `word` from `start` into known keys, or return None.

    This handles German and Dutch compounds, and words with missing spaces.
    """
    concepts_by_key = load_vocabulary().concepts
    if start == len(word):
        return ()
    for end in range(len(word), start + (1 if start else 2), -1):
        part = word[start:end]
        if part not in concepts_by_key:
            continue
        # Two-letter keys occur inside many words, so accept only those that are common in
        # compounds.
        if (
            len(part) == 2
            and concepts_by_key[part].isdisjoint({"number", "money", "net"})
            and part != "of"
        ):
            continue
        # An "s" can link the parts. In German it can also end the word, as in "Rechnungs-Nr.".
        can_end_with_s = end + 1 < len(word) or load_vocabulary().language_by_key.get(part) == "de"
        has_linking_s = len(part) > 4 and word[end : end + 1] == "s" and can_end_with_s
        for next_start in (end, end + 1) if has_linking_s else (end,):
            if (remaining_parts := _split_compound(word, next_start)) is not None:
                return ((part, start, next_start - start), *remaining_parts)
    return None


def _is_plausible_compound(parts: tuple[tuple[str, int, int], ...]) -> bool:
    """Return whether `parts` has a long key or ends like a label.

    Many names also split into short keys.
    """
    last_concepts = load_vocabulary().concepts[parts[-1][0]]
    return any(len(key) > 4 for key, _, _ in parts) or bool(
        last_concepts & {"number", "date", "invoice", "amount", "tax"}
    )


def _correct_misread_label(word: str) -> str | None:
    """Return the label at edit distance 1 from `word`, or None."""
    from rapidfuzz import process
    from rapidfuzz.distance import Levenshtein

    match = process.extractOne(
        word, _get_correctable_labels(), scorer=Levenshtein.distance, score_cutoff=1
    )
    if not match or word[1:] == match[0]:
        return None
    return match[0] if len(word) > 5 or match[0] == "total" else None


@cache
def _get_correctable_labels() -> list[str]:
    label_concepts = {
        "invoice",
        "credit_note",
        "number",
        "date",
        "due",
        "total",
        "grand",
        "subtotal",
    }
    label_concepts |= {
        "amount",
        "including",
        "rounding",
        "change",
        "discount",
        "buyer",
        "quantity",
        "base",
    }
    return [
        key
        for key, concepts in load_vocabulary().concepts.items()
        if len(key) > 4 and key.isalpha() and concepts & label_concepts
    ]
