"""The vocabulary of indexed words, in which a query finds the near spellings of its own words."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine, Transaction, bindparam, select

from pipeline.database.bulk_insert import insert_tuples
from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import search_words
from pipeline.database.uploads import split_into_batches
from pipeline.domain.search import vocabulary
from pipeline.domain.search.query import Query, list_field_names, parse_query
from pipeline.domain.search.terms import hash_term
from pipeline.domain.search.transliteration import is_same_name, parse_name_sounds

type _WordRow = tuple[str, int, int, str | None]

# The most words that one prefix or one part of a code expands to.
MAX_EXPANSION_COUNT = 1000
_MAX_SOUND_CANDIDATES = 5000
_MAX_CACHED_KEY_COUNT = 50_000
_SELECT_BY_KEYS = PreparedStatement(
    select(search_words.c.lookup_key, search_words.c.term).where(
        search_words.c.lookup_key.in_(bindparam("keys", expanding=True))
    ),
    list_name="keys",
)
_SELECT_KEY_RANGE = (
    select(search_words.c.term)
    .where(search_words.c.lookup_key.between(bindparam("first"), bindparam("last")))
    .order_by(search_words.c.lookup_key)
    .limit(MAX_EXPANSION_COUNT + 1)
)
_SELECT_BY_SOUND = (
    select(search_words.c.word, search_words.c.term)
    .where(search_words.c.lookup_key == bindparam("key"))
    .limit(_MAX_SOUND_CANDIDATES)
)

# Rows are never deleted, so a key that was seen committed needs no further lookup.
_committed_keys_by_engine = WeakKeyDictionary[Engine, set[str]]()
_inserted_keys_by_transaction = WeakKeyDictionary[Transaction, set[str]]()


def add_words(
    connection: Connection, job_serial: int, words: Collection[str], field_names: Collection[str]
) -> None:
    """Insert the `words` and `field_names` that are new.

    `job_serial` is in the primary key, so that concurrent transactions can insert the same word
    without a conflict or a lock wait. The duplicate rows do not affect results.
    """
    committed_keys = _committed_keys_by_engine.setdefault(connection.engine, set())
    words_by_key = {
        key: word
        for word in words
        if (key := vocabulary.build_word_key(word)) not in committed_keys
        and vocabulary.is_vocabulary_word(word)
    }
    field_keys = set(map(vocabulary.build_field_key, field_names)) - committed_keys
    keys = words_by_key.keys() | field_keys
    known_keys = {key for key, _ in _find_keys(connection, keys)}
    # The keys that this transaction inserted are not cached, because they may be rolled back.
    transaction = connection.get_transaction()
    assert transaction
    inserted_keys = _inserted_keys_by_transaction.setdefault(transaction, set())
    if len(committed_keys) > _MAX_CACHED_KEY_COUNT:
        committed_keys.clear()
    if len(inserted_keys) <= _MAX_CACHED_KEY_COUNT:
        committed_keys |= known_keys - inserted_keys
        inserted_keys |= keys - known_keys
    rows: list[_WordRow] = [(key, 0, job_serial, None) for key in field_keys - known_keys]
    for key in words_by_key.keys() - known_keys:
        rows += _build_word_rows(words_by_key[key], job_serial)
    insert_tuples(connection, search_words, sorted(rows, key=lambda row: row[:2]))


def _build_word_rows(word: str, job_serial: int) -> Iterator[_WordRow]:
    term = hash_term(word)
    yield vocabulary.build_word_key(word), term, job_serial, None
    if vocabulary.is_code(word):
        yield from ((key, term, job_serial, None) for key in vocabulary.list_suffix_keys(word))
    elif sound_key := vocabulary.build_sound_key(word):
        yield sound_key, term, job_serial, word


def _find_keys(connection: Connection, keys: Collection[str]) -> Iterator[tuple[str, int]]:
    for batch in split_into_batches(keys):
        yield from _SELECT_BY_KEYS.fetch_all(connection, {"keys": batch})


def resolve_query(connection: Connection, text: str) -> Query:
    """Parse `text`, with filters on the fields that any document has had."""
    names_by_key = {vocabulary.build_field_key(name): name for name in list_field_names(text)}
    return parse_query(text, {names_by_key[key] for key, _ in _find_keys(connection, names_by_key)})


def expand_query(connection: Connection, query: Query) -> Query:
    """Return `query` with the near terms of each clause."""
    clauses, is_truncated = [], False
    for clause in query.clauses:
        near_terms: set[int] = set()
        for stem in filter(vocabulary.is_vocabulary_word, clause.stems):
            build_key = (
                vocabulary.build_code_key if vocabulary.is_code(stem) else vocabulary.build_word_key
            )
            key = build_key(stem)
            bounds = {"first": key, "last": key.ljust(vocabulary.MAX_KEY_LENGTH, "z")}
            containing_terms = connection.scalars(_SELECT_KEY_RANGE, bounds).all()
            is_truncated |= len(containing_terms) > MAX_EXPANSION_COUNT
            near_terms.update(containing_terms, _find_variant_terms(connection, stem))
        near_terms -= {min(spelling) for spelling in clause.spellings if len(spelling) == 1}
        clauses.append(replace(clause, near_terms=frozenset(near_terms)))
    return replace(query, clauses=tuple(clauses), is_truncated=is_truncated)


def _find_variant_terms(connection: Connection, word: str) -> Iterator[int]:
    """Yield the terms of the misspellings and other transliterations of `word`."""
    article_variants = vocabulary.list_article_variants(word)
    spellings = {*article_variants, *vocabulary.iterate_misspellings(word)}
    for _, term in _find_keys(connection, set(map(vocabulary.build_word_key, spellings))):
        yield term
    for variant in article_variants:
        if sounds := parse_name_sounds(variant):
            parameters = {"key": vocabulary.build_sound_key(variant)}
            for candidate, term in connection.execute(_SELECT_BY_SOUND, parameters).all():
                if (other_sounds := parse_name_sounds(candidate)) and is_same_name(
                    sounds, other_sounds
                ):
                    yield term
