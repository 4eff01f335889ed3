"""A character n-gram model of one field's values, for choosing among OCR alternatives.

All digits are one symbol, so the model knows where digits stand but prefers none of them.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

from pipeline.domain.parsing.normalization import fold_text

_LETTERS_PATTERN = re.compile(r"[^\W\d_]+")
_ORDER, _CLASS_ORDER = 5, 4
_BOUNDARY = "\n"
_MAX_CLOSED_NOVELTY = 0.6
# Typists and OCR both omit and add spaces next to punctuation.
_OPTIONAL_SPACE = re.compile(r" (?=[^\w\s])|(?<=[^\w\s]) ")
# The prior probability of each character class after each class: a lowercase letter, a capital,
# a digit, common punctuation, a space, a rare symbol and the boundary of the value.
_CLASSES = "aA0. $\n"
_CLASS_PRIORS = {
    "a": (0.78, 0.004, 0.002, 0.06, 0.1, 0.001, 0.05),
    "A": (0.5, 0.3, 0.005, 0.1, 0.06, 0.001, 0.03),
    "0": (0.004, 0.004, 0.55, 0.22, 0.1, 0.001, 0.12),
    ".": (0.12, 0.25, 0.35, 0.12, 0.001, 0.004, 0.15),
    " ": (0.3, 0.45, 0.24, 0.001, 0.001, 0.004, 0.001),
    "$": (0.2, 0.2, 0.4, 0.05, 0.001, 0.05, 0.1),
    "\n": (0.1, 0.55, 0.3, 0.04, 0.001, 0.005, 0.001),
}
_CLASS_SIZES = {"a": 30, "A": 30, "0": 1, ".": 6, " ": 1, "$": 20, "\n": 1}
# Witten-Bell smoothing, with this weight for each distinct continuation of a context.
_NOVELTY_WEIGHT = 2.0
# Without this limit, dropping a character would be the cheapest explanation of any new value.
_MAX_SYMBOL_COST = 6.0


class _NgramCounts:
    def __init__(self, order: int) -> None:
        self.order = order
        self.counts: dict[str, dict[str, float]] = defaultdict(dict)
        self.totals: dict[str, float] = defaultdict(float)

    def add_text(self, text: str, weight: float) -> None:
        for index in range(1, len(text)):
            for start in range(max(0, index - self.order + 1), index):
                context = text[start:index]
                counts = self.counts[context]
                counts[text[index]] = counts.get(text[index], 0.0) + weight
                self.totals[context] += weight

    def estimate_probability(self, history: str, symbol: str, probability: float) -> float:
        """Refine the prior `probability` of `symbol` with ever longer suffixes of `history`."""
        for length in range(1, min(self.order, len(history) + 1)):
            if not (counts := self.counts.get(history[-length:])):
                break
            prior_weight = _NOVELTY_WEIGHT * len(counts)
            probability = (counts.get(symbol, 0.0) + prior_weight * probability) / (
                self.totals[history[-length:]] + prior_weight
            )
        return probability


@dataclass(frozen=True, eq=False)
class LanguageModel:
    value_counts: Counter[str]
    _cache: dict[str, float] = field(default_factory=dict)

    @cached_property
    def word_counts(self) -> Counter[str]:
        """The number of values that contain each run of letters."""
        counts: Counter[str] = Counter()
        for value, count in self.value_counts.items():
            counts.update(dict.fromkeys(_LETTERS_PATTERN.findall(value), count))
        return counts

    @cached_property
    def novelty(self) -> float:
        """The probability that a word of the next value is new (Good-Turing estimate).

        It is high for surnames and low for relations or month names.
        """
        singleton_count = sum(count == 1 for count in self.word_counts.values())
        return (singleton_count + 1) / (self.word_counts.total() + 1)

    def score_text(self, text: str, prefix: str = "", is_final: bool = True) -> tuple[float, int]:
        """Return the log probability and the symbol count of `text` after the text `prefix`."""
        symbols = _encode_symbols(f"{prefix} {text}".strip()) + _BOUNDARY * is_final
        indices = range(len(_encode_symbols(prefix)), len(symbols))
        ngrams = (symbols[max(0, index - _ORDER + 1) : index + 1] for index in indices)
        return sum(map(self._score_ngram, ngrams)), len(indices)

    def count_unknown_words(self, text: str) -> int:
        return sum(word not in self.word_counts for word in _LETTERS_PATTERN.findall(text))

    def has_near_known_word(self, text: str) -> bool:
        """Return whether `text` has a new word that is probably a frequent word, misspelt.

        This applies only to a field whose words are rarely new.
        """
        return self.novelty < _MAX_CLOSED_NOVELTY and any(
            self.word_counts[known_word] > 1 and _is_misspelling(word, known_word)
            for word in _LETTERS_PATTERN.findall(text)
            if len(word) > 4 and word not in self.word_counts
            for known_word in self.find_similar_words(word)
        )

    def has_known_numbers(self, text: str) -> bool:
        """Return whether each number in `text` has the length and marks of a known number."""
        return self._number_masks.issuperset(_find_number_masks(text))

    def find_similar_words(self, word: str, min_similarity: int = 60) -> list[str]:
        return _find_similar(word, self._words, min_similarity)

    def find_similar_values(self, text: str) -> list[str]:
        return _find_similar(text, self._values)

    @cached_property
    def _number_masks(self) -> set[str]:
        return {mask for value in self.value_counts for mask in _find_number_masks(value)}

    @cached_property
    def _words(self) -> list[str]:
        return list(self.word_counts)

    @cached_property
    def _values(self) -> list[str]:
        return list(self.value_counts)

    @cached_property
    def _ngram_counts(self) -> tuple[_NgramCounts, _NgramCounts]:
        counts_by_symbols: Counter[str] = Counter()
        for value, count in self.value_counts.items():
            counts_by_symbols[_encode_symbols(value) + _BOUNDARY] += count
        symbol_counts, class_counts = _NgramCounts(_ORDER), _NgramCounts(_CLASS_ORDER)
        for symbols, count in counts_by_symbols.items():
            symbol_counts.add_text(symbols, count)
            class_counts.add_text(_encode_classes(symbols), count)
        return symbol_counts, class_counts

    def _score_ngram(self, ngram: str) -> float:
        if ngram not in self._cache:
            if len(self._cache) > 100_000:
                self._cache.clear()
            symbol_counts, class_counts = self._ngram_counts
            classes = _encode_classes(ngram)
            prior = _CLASS_PRIORS[classes[-2]][_CLASSES.index(classes[-1])]
            prior = class_counts.estimate_probability(classes[:-1], classes[-1], prior)
            probability = symbol_counts.estimate_probability(
                ngram[:-1], ngram[-1], prior / _CLASS_SIZES[classes[-1]]
            )
            self._cache[ngram] = max(math.log(probability), -_MAX_SYMBOL_COST)
        return self._cache[ngram]


def fit_language_model(values: Iterable[str]) -> LanguageModel:
    value_counts = Counter(" ".join(value.split()) for value in values)
    return LanguageModel(value_counts + Counter(_generate_other_months(list(value_counts))))


def _generate_other_months(values: list[str]) -> list[str]:
    """If some of `values` are dates with month names, return such a date for every month.

    A few examples show only a few months, and the others must not be corrected to those.
    """
    dates = [value for value in values[:50] if re.search(r"\d", value)]
    words = {word for value in dates for word in _LETTERS_PATTERN.findall(value)}
    if not words:
        return []
    names = max(load_month_names(), key=lambda names: len(words.intersection(names)))
    return [
        value.replace(word, name)
        for word in sorted(words.intersection(names))[:2]
        for value in [next(value for value in dates if word in _LETTERS_PATTERN.findall(value))]
        for name in names
    ]


@cache
def load_month_names() -> list[list[str]]:
    """Return the full and abbreviated month names of each language."""
    from babel.dates import get_month_names

    return [
        [
            name.rstrip(".")
            for width in ("wide", "abbreviated")
            for name in get_month_names(width, locale=locale).values()
        ]
        for locale in ("en", "de", "fr", "es", "it", "nl")
    ]


def _is_misspelling(word: str, known_word: str) -> bool:
    word, known_word = fold_text(word), fold_text(known_word)
    # A different ending is usually an inflection or an abbreviation.
    has_same_stem = word.startswith(known_word) or known_word.startswith(word)
    return not has_same_stem and OSA.distance(word, known_word) <= 1 + len(word) // 8


def _find_number_masks(text: str) -> list[str]:
    return re.findall(r"0+(?:[^\w\s]0+)*", re.sub(r"\d", "0", text))


def _find_similar(text: str, choices: list[str], min_similarity: int = 60) -> list[str]:
    matches = process.extract(
        text, choices, scorer=fuzz.ratio, score_cutoff=min_similarity, limit=3
    )
    return [choice for choice, _, _ in matches]


def _encode_symbols(text: str) -> str:
    return _BOUNDARY + re.sub(r"\d", "0", _OPTIONAL_SPACE.sub("", text))


def _encode_classes(symbols: str) -> str:
    return "".join(
        symbol
        if symbol in "0 \n"
        else ("A" if symbol.isupper() else "a")
        if symbol.isalpha()
        else "."
        if symbol in ".,-/'\"():&+"
        else "$"
        for symbol in symbols
    )
