"""Location of a query's words in a document's text, for phrase checks, snippets and boxes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from pipeline.domain.fields import Extraction, Json
from pipeline.domain.pages import Box, Page
from pipeline.domain.search import terms
from pipeline.domain.search.query import Clause, Phrase, Query

_SNIPPET_CONTEXT_TOKENS = 5
_MAX_SNIPPET_TOKEN_LENGTH = 60


@dataclass(frozen=True)
class Passage:
    """Consecutive text: a page, a value, a file name or a message header."""

    texts: Sequence[str]
    page_number: int | None = None
    # One for each of `texts`, or empty if the text is not on a page.
    boxes: Sequence[Box] = ()
    field_name: str | None = None
    # Terms that stand for the entire passage.
    alias_terms: frozenset[int] = frozenset()

    @cached_property
    def tokens(self) -> list[terms.Token]:
        return terms.analyze_tokens(self.texts)

    @cached_property
    def indices_by_term(self) -> dict[int, set[int]]:
        indices_by_term: dict[int, set[int]] = {}
        for index, token in enumerate(self.tokens):
            for term in token.word_terms + token.extra_terms:
                indices_by_term.setdefault(term, set()).add(index)
        return {term: set(range(len(self.texts))) for term in self.alias_terms} | indices_by_term

    def is_in_field(self, field_name: str | None) -> bool:
        return field_name in (None, terms.normalize_field_name(self.field_name or ""))


def build_page_passage(page: Page) -> Passage:
    boxes = [] if page.engine == "xml" else [word.box for word in page.words]
    return Passage([word.text for word in page.words], page.number, boxes)


def iterate_value_passages(extraction: Extraction | None) -> Iterator[Passage]:
    for name, cell in terms.iterate_cells(extraction):
        aliases = frozenset(map(terms.hash_term, terms.list_cell_aliases(name, cell)))
        for text in dict.fromkeys((cell.text, cell.value)):
            texts = text.split()
            yield Passage(
                texts, cell.page, [cell.box] * len(texts) if cell.box else (), name, aliases
            )


def find_phrase(passage: Passage, phrase: Phrase) -> set[int]:
    """Return the indices of the tokens of `passage` that are in an occurrence of `phrase`."""
    if not passage.is_in_field(phrase.field_name):
        return set()
    word_terms = [term for token in passage.tokens for term in token.word_terms]
    indices = [index for index, token in enumerate(passage.tokens) for _ in token.word_terms]
    length = len(phrase.terms)
    return {
        index
        for start, term in enumerate(word_terms)
        if term == phrase.terms[0] and tuple(word_terms[start : start + length]) == phrase.terms
        for index in indices[start : start + length]
    }


def has_phrases(passages: Iterable[Passage], phrases: Sequence[Phrase]) -> bool:
    missing_phrases = list(phrases)
    for passage in passages:
        missing_phrases = [phrase for phrase in missing_phrases if not find_phrase(passage, phrase)]
        if not missing_phrases:
            return True
    return False


def _find_clause(passage: Passage, clause: Clause) -> set[int]:
    if not passage.is_in_field(clause.field_name):
        return set()
    indices_by_term = passage.indices_by_term
    indices: set[int] = set()
    for spelling in clause.spellings:
        if spelling <= indices_by_term.keys():
            index_sets = [indices_by_term[term] for term in spelling]
            indices |= set.intersection(*index_sets) or set.union(*index_sets)
    near_terms = clause.near_terms & indices_by_term.keys()
    return indices or {index for term in near_terms for index in indices_by_term[term]}


def _iterate_hits(
    passages: Iterable[Passage], query: Query
) -> Iterator[tuple[Passage, list[set[int]]]]:
    """Yield each passage with the matching token indices of each phrase and word of `query`."""
    phrase_spellings = [{frozenset({term})} for phrase in query.phrases for term in phrase.terms]
    clauses = [clause for clause in query.clauses if clause.spellings not in phrase_spellings]
    for passage in passages:
        yield (
            passage,
            [find_phrase(passage, phrase) for phrase in query.phrases]
            + [_find_clause(passage, clause) for clause in clauses],
        )


def build_snippet(passages: Iterable[Passage], query: Query) -> Json:
    """Return the short text that has the most words of `query`, with its page and field."""
    snippet: Json = {"text": "", "words": [], "page": None, "field": None}
    best_count, found_numbers = 0, set[int]()
    for passage, hits in _iterate_hits(passages, query):
        hit_indices = set[int]().union(*hits)
        for center_index in sorted(hit_indices):
            window = range(
                max(0, center_index - _SNIPPET_CONTEXT_TOKENS),
                min(len(passage.texts), center_index + _SNIPPET_CONTEXT_TOKENS + 1),
            )
            if (count := sum(not indices.isdisjoint(window) for indices in hits)) > best_count:
                best_count, snippet = count, _format_snippet(passage, window, hit_indices)
        found_numbers.update(number for number, indices in enumerate(hits) if indices)
        if len(found_numbers) == len(hits):
            break
    return snippet


def _format_snippet(passage: Passage, window: range, hit_indices: set[int]) -> Json:
    texts = {index: passage.texts[index][:_MAX_SNIPPET_TOKEN_LENGTH] for index in window}
    prefix, suffix = "… " * (window.start > 0), " …" * (window.stop < len(passage.texts))
    return {
        "text": prefix + " ".join(texts.values()) + suffix,
        "words": list(dict.fromkeys(texts[index] for index in window if index in hit_indices)),
        "page": passage.page_number,
        "field": passage.field_name,
    }


def list_match_boxes(passages: Iterable[Passage], query: Query) -> list[tuple[int, Box]]:
    """Return (page number, box) for each match. A value is boxed if no page has the word itself."""
    boxes: dict[tuple[int, Box], None] = {}
    found_on_page = set[int]()
    for passage, hits in _iterate_hits(passages, query):
        if not (passage.boxes and passage.page_number):
            continue
        for number, indices in enumerate(hits):
            if indices and not (passage.field_name and number in found_on_page):
                page_number = passage.page_number
                boxes |= {(page_number, passage.boxes[index]): None for index in sorted(indices)}
                if not passage.field_name:
                    found_on_page.add(number)
    return list(boxes)
