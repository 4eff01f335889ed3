"""Value patterns: the format of one field or column, fitted to its labelled examples."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from statistics import fmean

from rapidfuzz import process
from rapidfuzz.distance import Indel, Levenshtein

from pipeline.domain.parsing.cleansing import is_ditto
from pipeline.domain.parsing.normalization import fold_text
from pipeline.engines.forms.correction_history import CorrectionHistory
from pipeline.engines.forms.language_model import LanguageModel, fit_language_model
from pipeline.engines.forms.risks import SUSPICION_RISK
from pipeline.engines.forms.tokens import build_comparison_key, build_match_key

_WORD = re.compile(r"[^\W_]+")
_OCR_ERROR_PATTERNS = {
    # A digit inside a word, or a homoglyph letter inside a number. "21st" matches neither.
    r"[a-zOISBZ]\d|[A-Z][0158](?!\d)|\d[oOlISBZ]|\d[^\W\d_]{3}": "mixed",
    r"[a-zà-ÿ]{2}[A-Z]|[A-Z]{2}[a-zà-ÿ]+[A-Z]": "capitals",
    r"\d \d": "digit-gap",
    r"[,;] ?[.,]|[$*=~^!?{}<>\\]\w": "stray-mark",
}
# Format checks compare a text with each sample, so their number is bounded.
_MAX_SAMPLE_COUNT = 60
# The share of all values that are wrong in a way that breaks the format of their field.
_MISMATCH_ERROR_RATE = 0.01
_LETTER_TO_DIGIT_TABLE = str.maketrans("oOlI", "0011")
_HOMOGLYPH_TABLE = str.maketrans("mcl10v", "neiiou")
_HOMOGLYPH_GROUPS = ("0O", "1I", "1/", "1'*", "2Z", "5S", "8B")
# Prior frequency of each word class on any card.
_WORD_CLASS_PRIORS = {
    "year": 0.08,
    "number": 0.17,
    "mixed": 0.04,
    "initial": 0.1,
    "small": 0.2,
    "capitals": 0.1,
    "word": 0.31,
}


@dataclass(frozen=True)
class ValuePattern:
    texts: tuple[str, ...]
    # The number of `texts` that contain each normalized word.
    word_counts: Counter[str]
    class_counts: Counter[str]
    has_dittos: bool
    has_dashes: bool
    # OCR misread many of the examples, which is typical of handwriting.
    is_often_misread: bool = False
    is_comb: bool = False
    # All known values, of which `texts` is a bounded sample.
    vocabulary: tuple[str, ...] = ()
    history: CorrectionHistory = field(default_factory=CorrectionHistory)

    @cached_property
    def language_model(self) -> LanguageModel:
        return fit_language_model(self.vocabulary or self.texts)

    def score_word(self, key: str, text: str) -> float:
        """Return the log odds that the word `text` belongs to this field rather than the
        background.
        """
        if not key:
            return 0.0
        word_class = classify_word(text)
        class_ratio = (self.class_counts[word_class] + 4 * _WORD_CLASS_PRIORS[word_class]) / (
            self.class_counts.total() + 4
        )
        occurrence_count = min(self.word_counts[key], 2) if len(key) > 2 else 0
        return 0.6 * (math.log(class_ratio / _WORD_CLASS_PRIORS[word_class]) + occurrence_count)

    def compute_similarity(self, text: str) -> float:
        """Return the similarity, from 0 to 1, of the coarse mask of `text` to the closest
        example's.
        """
        return _compute_max_similarity(build_coarse_mask(text), self._coarse_masks)

    def compute_length_cost(self, text: str) -> float:
        log_length = math.log(len(build_match_key(text)) + 1)
        return max(self._log_lengths[0] - log_length, log_length - self._log_lengths[-1], 0.0)

    def compute_digit_ratio_cost(self, key: str) -> float:
        """Return how far the share of digits in `key` is outside the range of the examples."""
        ratio = _compute_digit_ratio(key)
        return max(self._digit_ratios[0] - ratio, ratio - self._digit_ratios[-1], 0.0)

    @cached_property
    def log_length_mean(self) -> float:
        return fmean(self._log_lengths)

    @cached_property
    def log_length_deviation(self) -> float:
        return fmean(abs(length - self.log_length_mean) for length in self._log_lengths)

    @cached_property
    def _log_lengths(self) -> list[float]:
        return sorted(math.log(len(build_match_key(text)) + 1) for text in self.texts) or [2.0]

    @cached_property
    def _digit_ratios(self) -> list[float]:
        return sorted(_compute_digit_ratio(build_match_key(text)) for text in self.texts) or [0.0]

    def is_known_word(self, key: str) -> bool:
        return len(key) > 2 and key.isalpha() and self.word_counts[key] > 0

    def detect_ocr_error(self, text: str) -> str | None:
        """Return a risk cause if `text` matches an OCR error pattern that no example matches."""
        for error_pattern, cause in _OCR_ERROR_PATTERNS.items():
            if re.search(error_pattern, text) and not any(
                re.search(error_pattern, example_text) for example_text in self.texts
            ):
                return cause
        return None

    def detect_mismatch(self, text: str) -> str | None:
        """Return a risk cause if `text` lacks a property that all examples share."""
        example_digit_counts = [sum(map(str.isdigit, example_text)) for example_text in self.texts]
        digit_count = sum(map(str.isdigit, text))
        if len(example_digit_counts) < 3 or not build_match_key(text):
            return None
        if min(example_digit_counts) and not digit_count:
            return "no-digits"
        if digit_count and not max(example_digit_counts):
            return "digits"
        if self.compute_similarity(text) < self._min_similarity - 0.2:
            return "shape"
        return None

    def estimate_mismatch_risk(self, cause: str | None) -> float:
        """Return the probability that a text with the mismatch `cause` is wrong.

        The fewer different examples there are, the likelier a correct text is to be unlike them.
        """
        if cause == "no-digits":
            return SUSPICION_RISK
        novelty = 1 / (len(set(self.texts)) + 2)
        return min(_MISMATCH_ERROR_RATE / (_MISMATCH_ERROR_RATE + novelty), SUSPICION_RISK)

    @cached_property
    def has_digit_separators(self) -> bool:
        return any(len(build_comparison_key(text)) > 1 for text in self.texts)

    def has_unexpected_digit_count(self, text: str) -> bool:
        """Return whether the examples share one format and `text` has a different digit count."""
        exact_masks = {_build_exact_mask(example_text) for example_text in self.texts}
        has_fixed_format = len(exact_masks) == 1 and len(self.texts) > 1
        return has_fixed_format and exact_masks.pop().count("9") not in (
            0,
            _build_exact_mask(text).count("9"),
        )

    @cached_property
    def _coarse_masks(self) -> Counter[str]:
        return Counter(map(build_coarse_mask, self.texts))

    @cached_property
    def _min_similarity(self) -> float:
        """The lowest leave-one-out similarity among the examples. Zero if none contains digits."""
        if not any("9" in coarse_mask for coarse_mask in self._coarse_masks):
            return 0.0
        return min(
            _compute_max_similarity(coarse_mask, self._coarse_masks - Counter([coarse_mask]))
            for coarse_mask in self._coarse_masks
        )

    def trim_punctuation(self, text: str) -> str:
        """Strip leading and trailing punctuation from `text`, unless the examples have it too."""
        if not build_match_key(text):
            return text
        leading_characters = set(",;:.·*=~`'") - {example_text[0] for example_text in self.texts}
        trailing_characters = set(",;:·*=~`") - {example_text[-1] for example_text in self.texts}
        if re.match(r"\.\d", text):
            leading_characters.discard(".")
        text = text.lstrip(" " + "".join(leading_characters)).rstrip(
            " " + "".join(trailing_characters)
        )
        if any(example_text.endswith(".") for example_text in self.texts):
            return text
        # A period after a number or a long word ends a sentence, not an abbreviation.
        return re.sub(r"(\d|[^\W\d_]{5})\.$", r"\1", text)

    def normalize_typewriter_digits(self, text: str) -> str:
        """Replace the letters o and l in the numbers of `text` with 0 and 1, as typewriters used
        them.
        """
        return _WORD.sub(
            lambda match: (
                match[0].translate(_LETTER_TO_DIGIT_TABLE)
                if self._is_typewriter_number(match[0])
                else match[0]
            ),
            text,
        )

    def correct_ocr_errors(self, text: str, is_confident: bool) -> str:
        """Return `text` corrected against the examples."""
        text = _WORD.sub(
            lambda match: self._find_similar_word(match[0], is_confident) or match[0], text
        )
        return self._correct_homoglyph(text)

    def _correct_homoglyph(self, text: str) -> str:
        """Replace one homoglyph in `text` if exactly one replacement matches an example's exact
        mask.
        """
        exact_masks = {
            _build_exact_mask(example_text)
            for example_text in self.texts
            if any(map(str.isdigit, example_text))
        }
        if _build_exact_mask(text) in exact_masks:
            return text
        variants = {
            f"{text[:index]}{replacement}{text[index + 1 :]}"
            for index, char in enumerate(text)
            for group in _HOMOGLYPH_GROUPS
            if char in group
            for replacement in group
        }
        matching_variants = [
            variant for variant in variants if _build_exact_mask(variant) in exact_masks
        ]
        return matching_variants[0] if len(matching_variants) == 1 else text

    def _is_typewriter_number(self, word: str) -> bool:
        if self.class_counts["mixed"] or not word.translate(_LETTER_TO_DIGIT_TABLE).isdigit():
            return False
        if not self.class_counts["number"] + self.class_counts["year"]:
            return False
        return any(map(str.isdigit, word)) or (word == "l" and not self.class_counts["initial"])

    def _find_similar_word(self, word: str, is_confident: bool) -> str | None:
        """Return an example word that differs from `word` by homoglyphs or one wrong or missing
        letter.
        """
        normalized_word = fold_text(word)
        if len(word) < 4 or self.word_counts[normalized_word] or word.isdigit():
            return None
        for known_word in (known_word for text in self.texts for known_word in _WORD.findall(text)):
            lacks_first_letter = (
                len(word) > 4 and known_word[0].isupper() and word == known_word[1:]
            )
            if known_word.isalpha() and (
                lacks_first_letter
                or _normalize_homoglyphs(known_word) == _normalize_homoglyphs(word)
            ):
                return str(known_word)
            is_frequent = (
                not is_confident
                and len(known_word) > 4
                and self.word_counts[fold_text(known_word)] > 1
            )
            if is_frequent and Levenshtein.distance(fold_text(known_word), normalized_word) == 1:
                return str(known_word)
        return None


def is_dash(text: str) -> bool:
    return bool(text) and not text.strip("-–—")


def fit_value_pattern(labelled_texts: Iterable[str]) -> ValuePattern:
    labelled_texts = list(labelled_texts)
    texts = tuple(text for text in labelled_texts if build_match_key(text) and not is_ditto(text))
    vocabulary = texts
    texts = texts[:_MAX_SAMPLE_COUNT]
    return ValuePattern(
        texts,
        Counter(word for text in texts for word in set(_WORD.findall(fold_text(text)))),
        Counter(classify_word(word) for text in texts for word in _WORD.findall(text)),
        any(map(is_ditto, labelled_texts)),
        any(map(is_dash, labelled_texts)),
        vocabulary=vocabulary,
    )


@lru_cache(maxsize=4096)
def classify_word(text: str) -> str:
    word = "".join(_WORD.findall(text))
    if word.isdigit():
        return "year" if re.fullmatch(r"(1[5-9]|20)\d\d", word) else "number"
    if any(map(str.isdigit, word)):
        return "mixed"
    if len(word) == 1:
        return "initial"
    return "small" if word.islower() else "capitals" if word.isupper() else "word"


@lru_cache(maxsize=4096)
def build_coarse_mask(text: str) -> str:
    """Return a coarse mask of `text`: "Haifa, 3/1921" becomes "a,9/99"."""
    words = re.sub(r"[^\W\d_]+", "a", text)
    return re.sub(r"\d{1,2}", "9", re.sub(r"\s*([^\w\s])\s*", r"\1", " ".join(words.split())))


def _compute_digit_ratio(key: str) -> float:
    return sum(map(str.isdigit, key)) / max(len(key), 1)


def _compute_max_similarity(coarse_mask: str, other_masks: Iterable[str]) -> float:
    match = process.extractOne(coarse_mask, list(other_masks), scorer=Indel.normalized_similarity)
    return match[1] if match else 0.0


def _build_exact_mask(text: str) -> str:
    """Return a per-character mask of `text`: "K 07/1." becomes "a99/9"."""
    letters = re.sub(r"[^\W\d_]", "a", "".join(text.split()))
    return re.sub(r"\d", "9", letters).strip(".,-–—")


@lru_cache(maxsize=4096)
def _normalize_homoglyphs(word: str) -> str:
    return fold_text(word).replace("rn", "m").replace("nu", "m").translate(_HOMOGLYPH_TABLE)
