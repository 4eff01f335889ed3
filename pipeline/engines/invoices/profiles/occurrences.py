"""Find the occurrences of a value, and compare them with those in an approved document."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.domain.suppliers.knowledge import FieldSample, Position, compute_layout_similarity
from pipeline.domain.suppliers.names import merge_ocr_confusables
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.text_layout import Span, TextLayout

_MAX_LABEL_WORDS, _MAX_CONTEXT_WORDS_PER_ROW = 4, 7
# In fractions of the text area. The position similarity is 1/e at this distance.
_POSITION_SCALE = 0.08
# A scanned label of this similarity may be the same label.
_MIN_LABEL_SIMILARITY = 0.6


class Occurrence(NamedTuple):
    label: str
    position: Position
    context: frozenset[str]
    is_scanned: bool


class Similarity(NamedTuple):
    """The similarity of two occurrences. Each part is from 0 to 1."""

    score: float = 0.0
    label: float = 0.0
    position: float = 0.0
    context: float = 0.0


def describe_occurrence(span: Span, layout: TextLayout) -> Occurrence:
    return Occurrence(
        build_label_key(span, layout),
        _compute_position(span, layout),
        _collect_context_words(span, layout),
        span.line.is_scanned,
    )


def describe_spans(layout: TextLayout, spans: Sequence[Span]) -> FieldSample:
    occurrences = [describe_occurrence(span, layout) for span in spans]
    return FieldSample(
        [occurrence.label for occurrence in occurrences],
        [occurrence.position for occurrence in occurrences],
        [sorted(occurrence.context) for occurrence in occurrences],
    )


def compare_occurrence(occurrence: Occurrence, sample: FieldSample | None) -> Similarity:
    """Return the similarity of `occurrence` to the most similar one in `sample`."""
    if sample is None:
        return Similarity()
    if not sample.positions:
        # A migrated hint has only labels.
        return Similarity(
            *[float(bool(occurrence.label) and occurrence.label in sample.labels)] * 4
        )
    similarities = []
    for label, position, words in zip(
        sample.labels, sample.positions, sample.contexts, strict=True
    ):
        distance = math.dist(occurrence.position[:2], position[:2])
        distance += occurrence.position.is_first_page != position.is_first_page
        parts = (
            compare_labels(occurrence.label, label, occurrence.is_scanned),
            math.exp(-distance / _POSITION_SCALE),
            compute_layout_similarity(occurrence.context, words),
        )
        label_weight = 2 if label or occurrence.label else 0
        score = (label_weight * parts[0] + parts[1] + 2 * parts[2]) / (label_weight + 3)
        similarities.append(Similarity(score, *parts))
    return max(similarities)


def compare_labels(label: str, approved_label: str, is_scanned: bool) -> float:
    if not (label and approved_label and is_scanned):
        return float(bool(label) and label == approved_label)
    from rapidfuzz.distance import Indel

    similarity = Indel.normalized_similarity(*map(merge_ocr_confusables, (label, approved_label)))
    return similarity**2 if similarity >= _MIN_LABEL_SIMILARITY else 0.0


def build_label_key(span: Span, layout: TextLayout) -> str:
    """Return the normalized label of `span`, prefixed with "^" if the label is above it."""
    side_label = layout.find_side_label(span)
    label = (side_label or layout.find_upper_label(span)).take_last(_MAX_LABEL_WORDS)
    if not label.line or not label:
        return ""
    text = label.line.text[label.terms[0].start : label.terms[-1].end]
    return ("" if side_label else "^") + ("".join(split_folded_words(text)) or text)


def build_pattern(text: str) -> str:
    return re.sub(r"\d", "9", re.sub(r"[^\W\d_]", "A", text))


@lru_cache(maxsize=1)
def index_amounts(invoice_text: InvoiceText) -> dict[Decimal, list[Span]]:
    """Return the spans of each magnitude in reading order, under either decimal separator."""
    spans: dict[Decimal, list[Span]] = defaultdict(list)
    for line, numbers in invoice_text.numbers.items():
        for number in numbers:
            values = set() if number.is_percent else set(map(number.parse_value, ".,"))
            for value in sorted(value for value in values if value is not None):
                spans[abs(value)].append(Span(line, number.start, number.end))
    return dict(spans)


def find_code_spans(layout: TextLayout, code: str) -> Iterator[Span]:
    """Yield the first occurrence of `code` in each line, with any separators between its parts."""
    parts = re.findall(r"[^\W\d_]+|\d+", code)
    pattern = re.compile(
        rf"(?<!\d){r'[\W_]{0,3}'.join(map(re.escape, parts))}(?![^\W_])", re.IGNORECASE
    )
    for line in layout.lines if parts else ():
        if match := pattern.search(line.text):
            yield Span(line, *match.span())


def _compute_position(span: Span, layout: TextLayout) -> Position:
    page_number = span.line.page.number
    left, top, right, bottom = _compute_text_areas(layout)[page_number]
    return Position(
        round(((span.left + span.right) / 2 - left) / max(right - left, 1e-4), 3),
        round((span.line.middle - top) / max(bottom - top, 1e-4), 3),
        page_number == layout.lines[0].page.number,
    )


@lru_cache(maxsize=1)
def _compute_text_areas(layout: TextLayout) -> dict[int, tuple[float, float, float, float]]:
    """Return the (left, top, right, bottom) of each page's text, by page number."""
    areas: dict[int, tuple[float, float, float, float]] = {}
    for line in layout.lines:
        left, top, right, bottom = areas.get(line.page.number, (line.left, line.top, 0, 0))
        areas[line.page.number] = (
            *(min(left, line.left), min(top, line.top)),
            *(max(right, line.right), max(bottom, line.bottom)),
        )
    return areas


def _collect_context_words(span: Span, layout: TextLayout) -> frozenset[str]:
    """Return the words in the row of `span` and its neighbours, each with its row offset."""
    row, words = span.line.row, set[str]()
    for offset in (0, -1, 1):
        lines = layout.rows[row + offset] if 0 <= row + offset < len(layout.rows) else ()
        row_words = (
            f"{offset}{word}"
            for line in sorted(lines, key=lambda line: abs(line.left - span.line.left))
            for word in split_folded_words(line.text)
            if word.isalpha() and len(word) > 1
        )
        words.update(islice(row_words, _MAX_CONTEXT_WORDS_PER_ROW))
    return frozenset(words)
