"""Query syntax: words, "phrases", and field:value filters."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from pipeline.domain.parsing.amounts import format_amount
from pipeline.domain.parsing.normalization import DIGIT_PATTERN, split_folded_words
from pipeline.domain.parsing.user_input import list_possible_amounts, list_possible_dates
from pipeline.domain.search import terms
from shared.errors import RefusedError

# One spelling of a query word, as the set of terms that must all occur.
Spelling = frozenset[int]

_MAX_QUERY_WORDS = 24
_MAX_QUERY_LENGTH = 1000
# As in "16 de marzo de 2026".
_MAX_VALUE_WORDS = 5
# A blob name has the first 16 digits of an id. The index has the first 8, which this captures.
_BLOB_ID_PATTERN = re.compile(r"\b(?![0-9]{16})([0-9a-f]{8})[0-9a-f]{8}\b")
_QUOTES = str.maketrans(dict.fromkeys("“”„«»", '"'))
_PART_PATTERN = re.compile(r'(?:(?P<field>[^\W\d][\w-]*):)?(?:"(?P<quoted>[^"]*)"|(?P<word>\S+))')


@dataclass(frozen=True)
class Clause:
    """A query word. A document must contain one of its spellings, or one of its near terms."""

    spellings: frozenset[Spelling]
    # The words to look up in the vocabulary. Empty if only exact matches count.
    stems: tuple[str, ...] = ()
    field_name: str | None = None
    near_terms: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Phrase:
    terms: tuple[int, ...]
    field_name: str | None = None


@dataclass(frozen=True)
class Query:
    clauses: tuple[Clause, ...] = ()
    phrases: tuple[Phrase, ...] = ()
    # Whether a word has more near spellings than were looked up.
    is_truncated: bool = False


class _Part(NamedTuple):
    text: str
    field_name: str | None
    is_quoted: bool


def validate_query(text: str) -> str:
    """Return `text` without surrounding spaces. Raise RefusedError if it cannot be searched."""
    if len(text) > _MAX_QUERY_LENGTH:
        raise RefusedError(f"The query exceeds {_MAX_QUERY_LENGTH} characters.")
    word_count = len(split_folded_words(text))
    if text.strip() and not word_count:
        raise RefusedError("Search for a word or a number. Signs alone are not indexed.")
    if word_count > _MAX_QUERY_WORDS:
        raise RefusedError(f"Search for {_MAX_QUERY_WORDS} words at most.")
    return text.strip()


def list_field_names(text: str) -> set[str]:
    """Return the normalized names that precede a colon in `text`."""
    matches = _PART_PATTERN.finditer(text.translate(_QUOTES))
    return {terms.normalize_field_name(match["field"]) for match in matches if match["field"]}


def parse_query(text: str, known_field_names: Collection[str]) -> Query:
    """Parse `text`. A name that is not in `known_field_names` is ordinary text, as in "Ref:12"."""
    clauses: list[Clause] = []
    phrases: list[Phrase] = []
    parts = _split_query(text, known_field_names)
    for is_plain, group in groupby(parts, lambda part: not (part.is_quoted or part.field_name)):
        if is_plain:
            clauses += _build_clauses(" ".join(part.text for part in group), None)
            continue
        for part in group:
            words = split_folded_words(part.text)
            value_spellings = frozenset(_list_value_spellings(part.text))
            if not part.is_quoted:
                clauses += _build_clauses(part.text, part.field_name)
            elif _is_amount_or_date(part.text):
                spellings = value_spellings | {frozenset(terms.extract_terms(part.text))}
                clauses.append(Clause(spellings, field_name=part.field_name))
            else:
                word_terms = tuple(map(terms.hash_term, words))
                clauses += [
                    Clause(frozenset({frozenset({term})}), field_name=part.field_name)
                    for term in word_terms
                ]
                phrases += [Phrase(word_terms, part.field_name)] * (len(words) > 1)
    return Query(tuple(dict.fromkeys(clauses)), tuple(phrases))


def _split_query(text: str, known_field_names: Collection[str]) -> Iterator[_Part]:
    for match in _PART_PATTERN.finditer(text.translate(_QUOTES)):
        field_name = terms.normalize_field_name(match["field"] or "")
        is_quoted = match["quoted"] is not None
        value = match["quoted"] if is_quoted else match["word"]
        if field_name in known_field_names and split_folded_words(value):
            yield _Part(value, field_name, is_quoted)
        elif is_quoted:
            yield _Part(match["field"] or "", None, False)
            yield _Part(value, None, True)
        else:
            yield _Part(match[0], None, False)


def _build_clauses(text: str, field_name: str | None) -> Iterator[Clause]:
    words = text.split()
    value_texts = {span: " ".join(words[span.start : span.stop]) for span in _find_values(words)}
    tokens = list(map(terms.analyze_token, words))
    compound_names = list(terms.find_compound_names(tokens))
    for index, (word, token) in enumerate(zip(words, tokens, strict=True)):
        if not token.words:
            continue
        is_single_word = len(token.word_terms) == 1 or len(token.words) > len(token.word_terms)
        stems = [token.words[-1]] * is_single_word
        stems += [name for start, end, name in compound_names if start <= index <= end]
        # "1 190,00" and "16 March 2026" are single values, and an alternative for each word.
        values = {word, *(value for span, value in value_texts.items() if index in span)}
        spellings = {
            frozenset(terms.extract_terms(word)),
            *(frozenset({terms.hash_term(stem)}) for stem in stems),
            *(spelling for value in values for spelling in _list_value_spellings(value)),
            *(
                frozenset({terms.hash_term(short_id)})
                for short_id in _BLOB_ID_PATTERN.findall(word)
            ),
        }
        # A different day or amount is not a near match.
        is_exact = any(map(_is_amount_or_date, values))
        yield Clause(frozenset(spellings), () if is_exact else tuple(stems), field_name)


def _find_values(words: Sequence[str]) -> Iterator[range]:
    """Yield the index ranges of `words` that may be one date, amount or reference."""
    yield range(len(words))
    for start in range(len(words)):
        for stop in range(start + 2, min(start + _MAX_VALUE_WORDS, len(words)) + 1):
            if _is_amount_or_date(" ".join(words[start:stop])):
                yield range(start, stop)
    # A reference such as "GB 999 0417 14" may start with letters.
    for match in re.finditer(
        "1+", "".join("1" if DIGIT_PATTERN.search(word) else "0" for word in words)
    ):
        yield range(*match.span())
        yield range(max(0, match.start() - 1), match.end())


def _is_amount_or_date(text: str) -> bool:
    """Return whether `text` is a date or a formatted amount. Digits alone may be part of a code."""
    return not text.isdecimal() and bool(list_possible_amounts(text) or list_possible_dates(text))


def _list_value_spellings(text: str) -> Iterator[Spelling]:
    """Return the index terms of `text` normalized as an amount, date or reference field value."""
    # Do not strip separators from amounts: 12.50 would match 1250.
    forms = [format_amount(abs(amount)) for amount in list_possible_amounts(text)] or [
        terms.normalize_reference(text)
    ]
    forms += [terms.normalize_reference(day.isoformat()) for day in list_possible_dates(text)]
    return (
        frozenset(terms.extract_amount_terms(form) or terms.extract_terms(form))
        for form in forms
        if form
    )
