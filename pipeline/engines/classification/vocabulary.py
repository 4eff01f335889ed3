"""Load the word lists in `words/`, merging all languages, and match their phrases in a line.

Heading lists, where "-word" also matches any compound that ends in the word:
    invoice, credit, receipt, master-card, index-card, red-cross-card
    order       non-invoice documents that invoices often cite
    notice      non-invoice documents that often cite invoices
    statement   a title that some bills also have
    terms       terms and conditions
    filler      words that do not change a heading's meaning
Phrase lists:
    number      labels of the document number
    billing     phrases specific to a payment request
    total, subtotal, tax, columns
    till        point-of-sale phrases
    carried     indicators of a table that continues on the next page
    annex       indicators of an annex: time sheets, payment methods, a company footer
    section     headings of invoice details, near the top of a page
    slip        indicators of a payment slip
    legal       phrases of terms and legal notices
    copy        indicators of an additional copy
    disclaimer  "this is not an invoice"
    dunning     payment reminder phrases
    opening     addressee labels of a first page
    salutation  letter salutations and closings
    page, of    the words of "page 2 of 3"
    see         words that refer to another page
"""

import tomllib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from pipeline.domain.parsing.normalization import split_folded_words

CARD_TYPES = ("master-card", "index-card", "red-cross-card")
MONEY_TITLES = ("invoice", "credit", "receipt")
HEADINGS = frozenset({*MONEY_TITLES, *CARD_TYPES, "order", "notice", "statement", "terms"})
# These words are meaningless alone, so they are used for lookups and not matched as phrases.
_AUXILIARY_KINDS = ("filler", "page", "of", "see")


class Phrase(NamedTuple):
    """The word range in a line that matches an entry of the list `kind`."""

    kind: str
    start: int
    end: int


@dataclass(frozen=True)
class Vocabulary:
    # Maps a first word to its (phrase words, list name) pairs, longest first.
    phrases: dict[str, list[tuple[list[str], str]]]
    # Maps a compound's suffix to its list name.
    suffixes: dict[str, str]
    auxiliary_words: dict[str, frozenset[str]]
    # Maps each heading without spaces to the heading.
    titles: dict[str, str]
    # The words of all headings, for OCR error correction.
    heading_words: tuple[str, ...]


@cache
def load_vocabulary() -> Vocabulary:
    entries_by_kind: dict[str, set[str]] = defaultdict(set)
    for language_file in (files(__package__) / "words").iterdir():
        for kind, entries in tomllib.loads(language_file.read_text(encoding="utf-8")).items():
            entries_by_kind[kind].update(entries)
    auxiliary_words = {
        kind: frozenset(split_folded_words(" ".join(entries_by_kind.pop(kind))))
        for kind in _AUXILIARY_KINDS
    }
    phrases: dict[str, list[tuple[list[str], str]]] = defaultdict(list)
    suffixes, titles = {}, {}
    for kind, entries in entries_by_kind.items():
        for entry in entries:
            words = split_folded_words(entry)
            if entry.startswith("-"):
                suffixes[words[0]] = kind
            else:
                phrases[words[0]].append((words, kind))
            if kind in HEADINGS:
                titles["".join(words)] = " ".join(words)
    for candidates in phrases.values():
        candidates.sort(key=lambda phrase: (-len(phrase[0]), phrase))
    heading_words = sorted({word for title in titles.values() for word in title.split()})
    return Vocabulary(dict(phrases), suffixes, auxiliary_words, titles, tuple(heading_words))


def find_phrases(words: list[str]) -> Iterator[Phrase]:
    """Yield each vocabulary phrase in the normalized `words`, longest first at each index."""
    vocabulary = load_vocabulary()
    suffixes = tuple(vocabulary.suffixes)
    for start, word in enumerate(words):
        if word in vocabulary.phrases:
            for phrase, kind in vocabulary.phrases[word]:
                if words[start : start + len(phrase)] == phrase:
                    yield Phrase(kind, start, start + len(phrase))
        elif word.endswith(suffixes):
            suffix = next(candidate for candidate in suffixes if word.endswith(candidate))
            yield Phrase(vocabulary.suffixes[suffix], start, start + 1)
