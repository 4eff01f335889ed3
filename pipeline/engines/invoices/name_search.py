"""Search a document's text for a known company name, tolerating OCR errors."""

import re
from functools import lru_cache
from typing import NamedTuple

from pipeline.domain.parsing.normalization import fold_text
from pipeline.domain.suppliers.names import (
    TRAILING_FORMS,
    build_skeleton,
    normalize_name,
    split_name_words,
)
from pipeline.engines.invoices.text_layout import Line, Span, TextLayout

_MIN_SIMILARITY = 0.75
_MAX_LINE_COUNT, _MAX_WORD_COUNT = 400, 10
# A name in this many first lines may continue on the line below.
_LETTERHEAD_LINE_COUNT = 10


class NameMatch(NamedTuple):
    span: Span
    # 1 only for equal keys.
    similarity: float


class _LineIndex(NamedTuple):
    lines: list[Line]
    keys: list[str]


@lru_cache(maxsize=1024)
def compute_name_similarity(text: str, name: str) -> float:
    """Return a similarity from 0 to 1, in which a confusable character counts as half an edit."""
    from rapidfuzz.distance import Indel

    key, name_key = normalize_name(text), normalize_name(name)
    if not key or key == name_key:
        return float(bool(key))
    return (
        Indel.normalized_similarity(key, name_key)
        + Indel.normalized_similarity(build_skeleton(key), build_skeleton(name_key))
    ) / 2


def find_name(layout: TextLayout, name: str) -> NameMatch | None:
    """Return the first of the phrases in `layout` that are most similar to `name`, or None."""
    return max(find_name_matches(layout, name), key=lambda match: match.similarity, default=None)


def find_name_matches(layout: TextLayout, name: str) -> list[NameMatch]:
    """Return the phrase that resembles `name` in each of a few lines or pairs of lines."""
    matches = _search_lines(_index_single_lines(layout), name)
    max_similarity = max((match.similarity for match in matches), default=0)
    if max_similarity < 1:
        joined_matches = _search_lines(_index_joined_lines(layout), name)
        matches += [match for match in joined_matches if match.similarity > max_similarity]
    return matches


def _search_lines(index: _LineIndex, name: str) -> list[NameMatch]:
    from rapidfuzz import fuzz, process

    name_key = normalize_name(name)
    # The fast partial match selects the few lines whose phrases are compared.
    similar_lines = process.extract(
        name_key, index.keys, scorer=fuzz.partial_ratio, score_cutoff=70, limit=None
    )
    line_indexes = [item for key, _, item in similar_lines if 2 * len(key) > len(name_key)]
    matches = [_match_phrase(index.lines[item], name) for item in sorted(line_indexes[:5])]
    return [match for match in matches if match.similarity >= _MIN_SIMILARITY]


def find_adjoining_words(span: Span) -> list[str]:
    """Return the folded words that continue the name at `span`.

    They follow it without punctuation, or are a qualifier before a legal form: "Vela (York) Ltd".
    """
    text_before, text_after = span.prefix.text[-30:], span.line.text[span.end :]
    previous_words = re.search(r"([^\W\d]{2,}) (?:& )?$", text_before)
    next_words = re.match(r" (?:& )?([^\W\d]{2,}[^|:;·•]*)", text_after)
    qualifier = re.match(r"\.? ?\(([^\W\d][^()\d]{0,20}\)[^|:;·•(\d]*)", text_after)
    if qualifier and not TRAILING_FORMS.isdisjoint(
        split_name_words(qualifier[1].partition(")")[2])
    ):
        next_words = qualifier
    has_legal_form = not TRAILING_FORMS.isdisjoint(split_name_words(span.text)[-1:])
    return [
        word
        for match in (previous_words, None if has_legal_form else next_words)
        if match and match[1][0].isupper()
        for word in split_name_words(match[1])
    ]


@lru_cache(maxsize=1)
def _index_single_lines(layout: TextLayout) -> _LineIndex:
    half_count = _MAX_LINE_COUNT // 2
    return _build_index(layout.lines[:half_count] + layout.lines[half_count:][-half_count:])


@lru_cache(maxsize=1)
def _index_joined_lines(layout: TextLayout) -> _LineIndex:
    return _build_index(
        [
            line.join_line(lower_line)
            for line in layout.lines[:_LETTERHEAD_LINE_COUNT]
            if (lower_line := next(layout.iter_column(line.to_span(), 1), None))
        ]
    )


def _build_index(lines: list[Line]) -> _LineIndex:
    return _LineIndex(lines, ["".join(filter(str.isalnum, fold_text(line.text))) for line in lines])


def _match_phrase(line: Line, name: str) -> NameMatch:
    words = [match.span() for match in re.finditer(r"[^\W_]+", line.text)]
    min_length, max_length = len(normalize_name(name)) / 2, 2 * len(name) + 4
    spans = [
        Span(line, start, end)
        for index, (start, _) in enumerate(words)
        for _, end in words[index : index + _MAX_WORD_COUNT]
        if min_length <= end - start <= max_length
    ]
    matches = [NameMatch(span, compute_name_similarity(span.text, name)) for span in spans]
    # The longest of equal matches includes the legal form.
    return max(
        matches,
        key=lambda match: (match.similarity, match.span.end - match.span.start),
        default=NameMatch(line.to_span(), 0.0),
    )
