"""Choose the text of a line from the recognizer's alternatives and the field's known values.

Scores are natural logarithms. The gain from known values is capped, so they decide only between
readings that the image supports.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from pipeline.engines.forms.correction_history import WORD_PATTERN
from pipeline.engines.forms.language_model import LanguageModel
from pipeline.engines.forms.risks import SUSPICION_RISK, Risks
from pipeline.engines.forms.tokens import build_comparison_key
from pipeline.engines.forms.value_patterns import ValuePattern
from pipeline.engines.reading.ocr.lattices import Lattice

# A first pass with this confidence is clear print, which only the image itself can overrule.
HIGH_OCR_CONFIDENCE = 0.97
# The same for a value that the field has had before, which a misreading rarely produces.
_KNOWN_VALUE_CONFIDENCE = 0.85
# The recognizer and the language model are both overconfident.
_IMAGE_WEIGHT = 0.7
_LANGUAGE_WEIGHT = 0.7
_FIRST_PASS_WEIGHT = 0.35
# Limits the effect of one badly cropped image.
_MAX_IMAGE_COST = 14.0
# The maximum gain from known values, for a field whose words are always new and never new.
_MAX_GAIN_RANGE = (3.5, 11.0)
_HARMFUL_MAX_GAIN = 0.5
_UNKNOWN_WORD_COST = 4.0
_HOMOGLYPH_COST = 1.0
# The language model has one symbol for all ten digits, so it overestimates each by this much.
_ADDED_DIGIT_COST = math.log(10)
_WORD = re.compile(r"[^\W\d_]{3,}")
_MAX_SYMBOL_BONUS = 2.5
# Letters, and digits that precede a letter because they may be misread letters.
_WORD_CANDIDATE = re.compile(r"[^\W_]*[^\W\d_]")
_WORD_NUMBER_BOUNDARY = re.compile(r"(?<=[^\W\d_]{3})(?=\d)|(?<=\d)(?=[^\W\d_]{3})")


class LineContext(NamedTuple):
    """The first OCR result for a line, and its position in the value."""

    text: str
    confidence: float
    # The text of the value's previous lines.
    prefix: str = ""
    is_final: bool = True
    # The rest of the OCR words in which the line starts and ends, which the lattices include.
    leading_text: str = ""
    trailing_text: str = ""

    def add_surroundings(self, text: str) -> str:
        return self.leading_text + text + self.trailing_text

    def remove_surroundings(self, text: str) -> str:
        """Return the part of `text` that corresponds to the line itself."""
        start = _match_prefix(self.leading_text, text)
        end = len(text) - _match_prefix(self.trailing_text[::-1], text[start:][::-1])
        return text[start:end].strip()


class _Candidate(NamedTuple):
    # The text as the recognizer sees it, and the text that it stands for.
    image_text: str
    text: str
    image_score: float


class RescoredLine(NamedTuple):
    text: str
    # The risks that its letters or digits are wrong.
    risks: Risks
    # The best text without the known values.
    image_text: str


def is_settled(line: LineContext, value_pattern: ValuePattern) -> bool:
    """Return whether `line` is so clear and so ordinary that no alternative could replace it."""
    model = value_pattern.language_model
    new_words = [word for word in _WORD.findall(line.text) if word not in model.word_counts]
    has_digits = any(map(str.isdigit, line.text))
    is_known = not has_digits and line.text in model.value_counts
    return (
        line.confidence >= (_KNOWN_VALUE_CONFIDENCE if is_known else HIGH_OCR_CONFIDENCE)
        and not value_pattern.is_often_misread
        and not value_pattern.detect_ocr_error(line.text)
        and (not has_digits or model.has_known_numbers(line.text))
        and not any(model.find_similar_words(word, 80) for word in new_words)
    )


def rescore_line(
    line: LineContext, lattices: Sequence[Lattice], value_pattern: ValuePattern
) -> RescoredLine:
    model = value_pattern.language_model
    searches = [list(map(line.remove_surroundings, lattice.search_texts())) for lattice in lattices]
    best_texts = list(dict.fromkeys([line.text, *(texts[0] for texts in searches)]))
    texts = [*best_texts, *(text for texts in searches for text in texts)]
    texts += [variant for text in best_texts for variant in _generate_known_variants(text, model)]
    candidates = _score_candidates(list(dict.fromkeys(texts)), line, lattices, value_pattern)
    keys = [build_comparison_key(candidate.text) for candidate in candidates]
    first_pass_bonus = -_FIRST_PASS_WEIGHT * math.log(max(1 - line.confidence, 0.003))
    scores = np.array([candidate.image_score for candidate in candidates])
    scores += [first_pass_bonus * (key == keys[0]) for key in keys]

    image_text = candidates[int(scores.argmax())].text
    history = value_pattern.history
    is_clear = line.confidence >= HIGH_OCR_CONFIDENCE and not value_pattern.detect_ocr_error(
        candidates[0].text
    )
    familiarity = 0 if is_clear else (1 - model.novelty) ** 2
    max_gain = float(np.interp(familiarity, (0, 1), _MAX_GAIN_RANGE))
    # Known values that misled more often than they helped only break ties.
    max_gain = _HARMFUL_MAX_GAIN if history.is_vocabulary_harmful else max_gain
    # A word may be abbreviated in several ways, so a known prefix does not make it a misreading.
    unanimous_words = set.intersection(*(set(_WORD.findall(texts[0])) for texts in searches))
    unanimous_words &= set(_WORD.findall(line.text))
    max_gains = [
        min(_MAX_GAIN_RANGE[0], max_gain)
        if _has_truncated_word(candidate.text, unanimous_words)
        else max_gain
        for candidate in candidates
    ]
    scores += np.minimum(_compute_gains(candidates, line, model), max_gains)
    probabilities = _sum_by_key(candidates, keys, scores)
    recognized_keys = keys[: len(best_texts)]
    best_key = max(recognized_keys if is_clear else keys, key=probabilities.__getitem__)
    best_index = int(np.where([key == best_key for key in keys], scores, -np.inf).argmax())
    # The first pass had the full line, so prefer its punctuation unless it is unlikely.
    if best_key == keys[0] and (is_clear or scores[0] > scores[best_index] - 3):
        best_index = 0
    text = _restore_spaces(candidates[0].text, candidates[best_index].text)
    risks = {"ocr": 1 - probabilities[best_key]}
    # No model read this text by itself, and the true value may be a new one that resembles it.
    is_usual_correction = _replace_misread_words(candidates[0].text, value_pattern) == text
    if (
        best_key not in recognized_keys
        and model.count_unknown_words(candidates[0].text) > model.count_unknown_words(text)
        and not is_usual_correction
    ):
        risks["corrected"] = min(model.novelty, SUSPICION_RISK)
    spaced_text = _WORD_NUMBER_BOUNDARY.sub(" ", text)
    is_space_missing = model.score_text(spaced_text)[0] > model.score_text(text)[0] + 2
    return RescoredLine(spaced_text if is_space_missing else text, risks, image_text)


def _replace_misread_words(text: str, value_pattern: ValuePattern) -> str:
    """Replace the words of `text` that reviewers corrected before and never confirmed."""

    def replace_word(match: re.Match[str]) -> str:
        replacements = value_pattern.history.replacements.get(match[0])
        if not replacements or match[0] in value_pattern.language_model.word_counts:
            return match[0]
        return replacements.most_common(1)[0][0]

    return WORD_PATTERN.sub(replace_word, text)


def _match_prefix(prefix: str, text: str) -> int:
    """Return the length of the start of `text` that is most similar to `prefix`."""
    return min(
        range(min(len(text), len(prefix) + 3) + 1),
        key=lambda length: (Levenshtein.distance(prefix, text[:length]), abs(length - len(prefix))),
    )


def _has_truncated_word(text: str, words: set[str]) -> bool:
    """Return whether `text` has a prefix of one of `words` instead of that word."""
    text_words = set(_WORD.findall(text))
    return any(word.startswith(tuple(text_words - words)) for word in words - text_words)


def _sum_by_key(
    candidates: Sequence[_Candidate], keys: Sequence[tuple[str, ...]], scores: NDArray[np.float64]
) -> dict[tuple[str, ...], float]:
    """Return the probability of each of `keys`."""
    weights_by_key: dict[tuple[str, ...], dict[tuple[str, ...], float]] = defaultdict(dict)
    max_score = scores.max()
    for index in np.argsort(scores).tolist():
        # Lattices ignore spaces, so texts that differ only in spaces count once.
        spelling = tuple(text.replace(" ", "") for text in candidates[index][:2])
        weights_by_key[keys[index]][spelling] = math.exp(scores[index] - max_score)
    totals = {key: sum(weights.values()) for key, weights in weights_by_key.items()}
    total_weight = sum(totals.values())
    return {key: weight / total_weight for key, weight in totals.items()}


def _generate_known_variants(text: str, model: LanguageModel) -> list[str]:
    """Return the known values near `text`, and `text` with a word replaced by a known one."""
    variants = model.find_similar_values(text)
    for match in _WORD_CANDIDATE.finditer(text):
        if len(match[0]) > 1 and match[0] not in model.word_counts:
            variants += [
                text[: match.start()] + word + text[match.end() :]
                for word in model.find_similar_words(match[0])
            ]
    return variants


def _score_candidates(
    texts: list[str], line: LineContext, lattices: Sequence[Lattice], value_pattern: ValuePattern
) -> list[_Candidate]:
    """Return a candidate for each of `texts` in order, then those with a homoglyph replaced."""
    image_texts = list(map(line.add_surroundings, texts))
    scores = _IMAGE_WEIGHT * np.array([lattice.score_texts(image_texts) for lattice in lattices])
    scores = np.maximum(scores, scores.max(axis=1, keepdims=True) - _MAX_IMAGE_COST).mean(axis=0)
    candidates = [
        _Candidate(text, value_pattern.normalize_typewriter_digits(text), score)
        for text, score in zip(texts, scores.tolist(), strict=True)
    ]
    for index in sorted({0, *np.argsort(-scores)[:3].tolist()}):
        image_text, text, score = candidates[index]
        corrected_texts = (
            _replace_misread_words(text, value_pattern),
            value_pattern.correct_ocr_errors(text, True),
        )
        candidates += [
            _Candidate(image_text, corrected_text, score - _HOMOGLYPH_COST)
            for corrected_text in dict.fromkeys(corrected_texts)
            if corrected_text != text
        ]
    return candidates


def _compute_gains(
    candidates: Sequence[_Candidate], line: LineContext, model: LanguageModel
) -> NDArray[np.float64]:
    """Return each candidate's language score relative to the one that fits the image best."""
    reference_index = max(range(len(candidates)), key=lambda index: candidates[index].image_score)
    log_probabilities, symbol_counts = np.array(
        [model.score_text(candidate.text, line.prefix, line.is_final) for candidate in candidates]
    ).T
    # Refund the average cost of a symbol; otherwise shorter texts would always score higher.
    mean_cost = -log_probabilities[reference_index] / max(symbol_counts[reference_index], 1)
    unknown_counts = np.array([model.count_unknown_words(text) for _, text, _ in candidates])
    scores = log_probabilities + min(mean_cost, _MAX_SYMBOL_BONUS) * symbol_counts
    scores -= _UNKNOWN_WORD_COST * (1 - model.novelty) * unknown_counts
    digit_counts = np.array([sum(map(str.isdigit, text)) for _, text, _ in candidates])
    scores -= _ADDED_DIGIT_COST * np.maximum(digit_counts - digit_counts[reference_index], 0)
    return np.asarray(_LANGUAGE_WEIGHT * (scores - scores[reference_index]))


def _restore_spaces(first_text: str, text: str) -> str:
    """Return `text` with the word spacing of `first_text`, which was measured on the ink."""
    parts = []
    for opcode in Levenshtein.opcodes(first_text, text):
        start, end = opcode.src_start, opcode.src_end
        old_part, new_part = first_text[start:end], text[opcode.dest_start : opcode.dest_end]
        splits_word = (first_text[start - 1 : start] + first_text[end : end + 1]).isalpha()
        is_spacing = (old_part, new_part) == (" ", "") or (
            (old_part, new_part) == ("", " ") and splits_word
        )
        parts.append(old_part if is_spacing else new_part)
    return " ".join("".join(parts).split())
