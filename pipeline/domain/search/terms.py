"""Conversion of text to index terms. A change here requires a migration that rebuilds the index."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from pipeline.domain.fields import Extraction, Field
from pipeline.domain.identifiers import SHORT_ID_LENGTH
from pipeline.domain.pages import Page
from pipeline.domain.parsing.normalization import DIGIT_PATTERN, split_folded_words
from pipeline.domain.validation.typed_values import parse_cell_amount

_AMOUNT_PATTERN = re.compile(r"(?<![\d.,])(\d[\d.,'’]{0,20})[.,](\d\d)(?![.,]?\d)")
# Parts of names that are written both joined to the next word and apart from it.
NAME_PARTICLES = frozenset(
    {"abd", "abdal", "abdel", "abdul", "abdoul", "abu", "abou", "abo", "al", "el", "ul"}
    | {"o", "mc", "mac", "عبد", "ابو"}
)
_MAX_PARTICLE_COUNT = 2
_MIN_JOINED_NUMBER_LENGTH = 4
_MASK_WIDTH = 63


class Token(NamedTuple):
    """The analysis of text between spaces."""

    # The terms of its folded words, in order.
    word_terms: tuple[int, ...]
    # Its amounts, and its words joined without punctuation.
    extra_terms: tuple[int, ...]
    # Its words, followed by their joined form if it has one.
    words: tuple[str, ...]


@dataclass(frozen=True)
class TermSet:
    # For each term, a Bloom filter of the terms that directly follow it, for phrase queries.
    successor_masks: dict[int, int] = field(default_factory=dict)
    # The entries for the vocabulary.
    words: set[str] = field(default_factory=set)
    field_names: set[str] = field(default_factory=set)

    def copy(self) -> TermSet:
        return TermSet(dict(self.successor_masks), set(self.words), set(self.field_names))

    def add_terms(self, terms: Sequence[int] | set[int]) -> None:
        for term in terms:
            self.successor_masks.setdefault(term, 0)

    def add_tokens(self, texts: Sequence[str]) -> None:
        masks, successor_mask = self.successor_masks, 0
        tokens = analyze_tokens(texts)
        for word_terms, extra_terms, words in reversed(tokens):
            for term in reversed(word_terms):
                masks[term] = masks.get(term, 0) | successor_mask
                successor_mask = compute_term_mask(term)
            for term in extra_terms:
                masks.setdefault(term, 0)
            self.words.update(words)


@lru_cache(maxsize=20_000)
def hash_term(word: str) -> int:
    # An integer hash is independent of collation and keeps the index small.
    return int.from_bytes(hashlib.blake2b(word.encode(), digest_size=8).digest(), signed=True)


@lru_cache(maxsize=20_000)
def compute_term_mask(term: int) -> int:
    """Return the three bits that represent `term` in a successor mask."""
    return (
        1 << term % _MASK_WIDTH | 1 << (term >> 20) % _MASK_WIDTH | 1 << (term >> 40) % _MASK_WIDTH
    )


@lru_cache(maxsize=1000)
def normalize_field_name(name: str) -> str:
    return "".join(split_folded_words(name))


@lru_cache(maxsize=1000)
def hash_field_name(name: str | None) -> int:
    """Return the value to XOR with a term to restrict it to the field `name`, or 0 for None."""
    return 0 if name is None else hash_term(f"{normalize_field_name(name)}:")


@lru_cache(maxsize=20_000)
def analyze_token(text: str) -> Token:
    words = split_folded_words(text)
    word_terms, amount_terms = tuple(map(hash_term, words)), extract_amount_terms(text)
    joined_word = "".join(words)
    # Without its separator, 12.50 would match 1250, and 1,5 would match 15.
    is_short_number = joined_word.isdecimal() and len(joined_word) < _MIN_JOINED_NUMBER_LENGTH
    if len(words) < 2 or amount_terms or is_short_number:
        return Token(word_terms, tuple(amount_terms), tuple(words))
    return Token(word_terms, (hash_term(joined_word),), (*words, joined_word))


def analyze_tokens(texts: Sequence[str]) -> list[Token]:
    """Analyze consecutive `texts`. A name also gets the forms joined to its particles."""
    tokens = list(map(analyze_token, texts))
    if len(tokens) < 2:
        return tokens
    for _, end_index, joined_word in list(find_compound_names(tokens)):
        word_terms, extra_terms, words = tokens[end_index]
        tokens[end_index] = Token(
            word_terms, (*extra_terms, hash_term(joined_word)), (*words, joined_word)
        )
    return tokens


def find_compound_names(tokens: Sequence[Token]) -> Iterator[tuple[int, int, str]]:
    """Yield (first index, last index, joined word) for names such as "Abd al Rahman"."""
    for start_index, token in enumerate(tokens):
        if token.words and token.words[-1] in NAME_PARTICLES:
            joined_word = token.words[-1]
            following_tokens = tokens[start_index + 1 : start_index + 1 + _MAX_PARTICLE_COUNT]
            for end_index, (_, _, words) in enumerate(following_tokens, start_index + 1):
                if not (words and words[-1].isalpha()):
                    break
                joined_word += words[-1]
                yield start_index, end_index, joined_word
                if words[-1] not in NAME_PARTICLES:
                    break


def extract_terms(text: str) -> set[int]:
    """Return the terms of the words and amounts in `text`, without joined forms."""
    return {*map(hash_term, split_folded_words(text)), *extract_amount_terms(text)}


def extract_amount_terms(text: str) -> set[int]:
    """Return one term per amount in `text`, so that 15.00 does not match the tokens 15 and 00."""
    return {
        hash_term(f"{normalize_reference(integer_part)}.{normalize_reference(cents)}")
        for integer_part, cents in _AMOUNT_PATTERN.findall(text)
    }


def normalize_reference(text: str) -> str:
    """Return the reference or date `text` as one word. Empty if it has no digit."""
    if text.isascii() and text.isdecimal():
        return text
    return "".join(split_folded_words(text)) if DIGIT_PATTERN.search(text) else ""


def list_name_texts(source: str, message: dict[str, str | None] | None) -> list[str]:
    """Return the searchable text of a file name and of its message's headers."""
    headers = message or {}
    # The time and zone are left out, so that the day is a word of its own.
    day = (headers.get("date") or "")[:10]
    return [text for text in (source, headers.get("sender"), headers.get("subject"), day) if text]


def split_name_text(text: str) -> list[str]:
    """Split `text` at spaces and slashes, so that a path is not joined into one long code."""
    return text.replace("/", " ").split()


def collect_source_terms(job_id: str, name_texts: Sequence[str], pages: Sequence[Page]) -> TermSet:
    """Return the terms of `job_id`, `name_texts` and `pages`. The result must not be modified."""
    passages = (
        *(tuple(split_name_text(text)) for text in name_texts),
        *(tuple(word.text for word in page.words) for page in pages),
    )
    return _collect_passage_terms(job_id, passages)


# Routing and validation of a document need the same terms.
@lru_cache(maxsize=8)
def _collect_passage_terms(job_id: str, passages: tuple[tuple[str, ...], ...]) -> TermSet:
    term_set = TermSet()
    term_set.add_terms([hash_term(job_id), hash_term(job_id[:SHORT_ID_LENGTH])])
    for passage in passages:
        term_set.add_tokens(passage)
    return term_set


def iterate_cells(extraction: Extraction | None) -> Iterator[tuple[str, Field]]:
    """Yield (field or column name, cell) for each value in `extraction`."""
    if extraction:
        yield from extraction.fields.items()
        for rows in extraction.tables.values():
            for row in rows:
                yield from row.items()


def list_cell_aliases(name: str, cell: Field) -> list[str]:
    """Return the forms of a reference or date that users type, but that are not printed."""
    reference = "" if parse_cell_amount(cell) is not None else normalize_reference(cell.value)
    # Users omit the prefix and leading zeros of numbers such as INV0042.
    numbers = re.findall("(0*([0-9]+))", cell.value) if name == "invoice_number" else []
    return [alias for alias in (reference, *(form for pair in numbers for form in pair)) if alias]


def add_value_terms(source_terms: TermSet, extraction: Extraction | None) -> TermSet:
    """Return `source_terms` with the terms of `extraction`, both plain and by field."""
    if extraction is None:
        return source_terms
    term_set = source_terms.copy()
    masks = term_set.successor_masks
    for name, cell in iterate_cells(extraction):
        cell_masks, cell_words = _analyze_cell(name, cell.value, cell.text)
        for term, mask in cell_masks:
            masks[term] = masks.get(term, 0) | mask
        term_set.words.update(cell_words)
        term_set.field_names.add(normalize_field_name(name))
    return term_set


@lru_cache(maxsize=5000)
def _analyze_cell(
    name: str, value: str, text: str
) -> tuple[tuple[tuple[int, int], ...], tuple[str, ...]]:
    """Return the (term, successor mask) pairs and the vocabulary words of one cell."""
    cell, term_set = Field(value, text, 1.0), TermSet()
    is_amount = name != "invoice_number" and parse_cell_amount(cell) is not None
    for cell_text in {value, text, *(() if is_amount else list_cell_aliases(name, cell))}:
        term_set.add_tokens(cell_text.split())
    field_terms = (is_amount and extract_amount_terms(value)) or term_set.successor_masks
    term_set.add_terms([term ^ hash_field_name(name) for term in field_terms])
    return tuple(term_set.successor_masks.items()), tuple(term_set.words)
