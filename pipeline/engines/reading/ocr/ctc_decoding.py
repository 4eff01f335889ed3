"""CTC decoding of the recognizer's output into words aligned with the ink."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pipeline.engines.reading.images import Pixels
from pipeline.engines.reading.ocr.line_images import LineImage, find_runs
from pipeline.engines.reading.ocr.models import loader


class Token(NamedTuple):
    """A word and its column range in a line image."""

    text: str
    left: int
    right: int
    confidence: float
    # It has digits and more ink than they explain: a decimal point or repeated digit may be
    # missing.
    is_incomplete: bool = False
    # The highest probability of a space between two of its characters.
    space_probability: float = 0


class RecognitionResult(NamedTuple):
    tokens: list[Token]
    # Mask of the columns whose ink matches no character that the network knows.
    unrecognized_columns: Pixels


class StepPredictions(NamedTuple):
    """For each time step of a line image: the most probable class and its alternatives."""

    # The character of each class.
    characters: Sequence[str]
    classes: Pixels
    probabilities: Pixels
    # Mask of the steps that match no character that the network knows.
    unrecognized_steps: Pixels
    space_probabilities: Pixels
    # Highest probability of a character that neither this step nor an adjacent one predicted.
    runner_up_probabilities: Pixels


class _Alphabet(NamedTuple):
    characters: list[str]
    # Output layer, with the bias as its last row: for all characters, and for the common ones.
    weights: Pixels
    common_indices: Pixels
    common_weights: Pixels


class _Character(NamedTuple):
    text: str
    step: float
    probability: float


REJECTED_TEXT = "\N{REPLACEMENT CHARACTER}"
_COMMON_SYMBOLS = "€£¥§©®°±²³µ·«»¼½¾×–—‘’“”•™₹șțȘȚ"
# The logits of known characters, and of the gaps between them, are well above this.
_MIN_KNOWN_LOGIT = 12.5
_MAX_UNRECOGNIZED_CONFIDENCE = 0.4
# The network skips a character under an ink blot or punch hole without lowering its confidence.
_MAX_OCCLUDED_CONFIDENCE = 0.6
_DIGIT = re.compile(r"\d")
_REPEATED_DIGIT = re.compile(r"(\d)\1")


@cache
def _load_alphabet() -> _Alphabet:
    model_directory = loader.get_model_directory()
    characters = ["", *(model_directory / "characters.txt").read_text("utf-8").split("\n"), " "]
    common_indices = np.flatnonzero(
        [
            character < "\x7f" or "À" <= character <= "ž" or character in _COMMON_SYMBOLS
            for character in characters
        ]
    )
    weights = np.asarray(np.load(model_directory / "classes.npy", mmap_mode="r"))
    return _Alphabet(characters, weights, common_indices, weights[:, common_indices])


def classify_steps(features: Pixels) -> StepPredictions:
    alphabet = _load_alphabet()
    class_probabilities, max_logits = _compute_softmax(features, alphabet.common_weights)
    predictions = _select_best_classes(class_probabilities, alphabet.characters)
    classes, probabilities = alphabet.common_indices[predictions.classes], predictions.probabilities
    runner_up_probabilities = predictions.runner_up_probabilities
    # Score the other 18,000 characters only if some step matches no common character.
    if max_logits.min() < _MIN_KNOWN_LOGIT / 2:
        uncertain_steps = np.flatnonzero(max_logits < 1.4 * _MIN_KNOWN_LOGIT)
        class_probabilities, rare_logits = _compute_softmax(
            features[uncertain_steps], alphabet.weights
        )
        is_known = rare_logits > _MIN_KNOWN_LOGIT
        resolved_steps = uncertain_steps[is_known]
        classes[resolved_steps], probabilities[resolved_steps] = (
            class_probabilities[is_known].argmax(1),
            class_probabilities[is_known].max(1),
        )
        max_logits[resolved_steps], runner_up_probabilities[resolved_steps] = (
            rare_logits[is_known],
            0,
        )
    return predictions._replace(classes=classes, unrecognized_steps=max_logits < _MIN_KNOWN_LOGIT)


def classify_compact_steps(class_probabilities: Pixels) -> StepPredictions:
    """Classify the compact model's output, in which text that it rejects is REJECTED_TEXT."""
    return _select_best_classes(class_probabilities, loader.get_compact_characters())


def _select_best_classes(class_probabilities: Pixels, characters: Sequence[str]) -> StepPredictions:
    """Overwrites `class_probabilities`, whose first class is the blank and last is the space."""
    classes, step_indices = class_probabilities.argmax(axis=1), np.arange(len(class_probabilities))
    probabilities = class_probabilities[step_indices, classes]
    space_probabilities = class_probabilities[:, -1].copy()
    class_probabilities[step_indices, classes] = 0
    class_probabilities[step_indices - 1, classes] = 0
    class_probabilities[step_indices, classes[step_indices - 1]] = 0
    return StepPredictions(
        characters,
        classes,
        probabilities,
        np.zeros(len(classes), bool),
        space_probabilities,
        class_probabilities[:, 1:-1].max(axis=1),
    )


def compute_step_probabilities(features: Pixels) -> tuple[list[str], Pixels]:
    """Return the common characters, the first being the blank, and their probabilities by step."""
    alphabet = _load_alphabet()
    characters = [alphabet.characters[index] for index in alphabet.common_indices.tolist()]
    return characters, _compute_softmax(features, alphabet.common_weights)[0]


def _compute_softmax(features: Pixels, weights: Pixels) -> tuple[Pixels, Pixels]:
    """Return the class probabilities and the maximum logit for each step of `features`."""
    logits = features @ weights[:-1] + weights[-1]
    max_logits = logits.max(axis=1, keepdims=True)
    exponentials = np.exp(np.maximum(logits - max_logits, -30))
    return exponentials / exponentials.sum(axis=1, keepdims=True), max_logits[:, 0]


def decode_tokens(
    predictions: StepPredictions, line_image: LineImage, start: int, end: int
) -> RecognitionResult:
    """Decode `predictions`, which cover columns `start` to `end` of `line_image`, into tokens."""
    step_width = (end - start) / len(predictions.classes)
    unrecognized_columns = np.zeros(len(line_image.ink_columns), bool)
    if has_unrecognized_steps := predictions.unrecognized_steps.any():
        step_indices = (np.arange(end - start) / step_width).astype(int)
        unrecognized_columns[start:end] = predictions.unrecognized_steps[step_indices]
        unrecognized_columns &= line_image.ink_columns
    runner_up_probabilities = predictions.runner_up_probabilities.tolist()
    space_probabilities = predictions.space_probabilities.tolist()
    ink_flags = line_image.ink_columns.tobytes()
    words, boundaries = _split_into_words(
        _collapse_repeats(predictions), predictions, line_image, start, step_width
    )
    tokens = []
    for word, (left_boundary, right_boundary) in zip(
        words, pairwise([start, *boundaries, end]), strict=False
    ):
        min_column = int(
            max(left_boundary, start + word[0].step * step_width - 0.7 * line_image.text_height)
        )
        max_column = max(
            min_column + 1,
            int(
                min(
                    right_boundary,
                    start + word[-1].step * step_width + 0.9 * line_image.text_height,
                )
            ),
        )
        # Byte searches are several times faster than NumPy on such short arrays.
        ink_column_count = ink_flags.count(1, min_column, max_column)
        left, right = min_column, max_column
        if ink_column_count:
            left, right = ink_flags.find(1, left, right), ink_flags.rfind(1, left, right) + 1
        runner_up_probability = max(
            runner_up_probabilities[max(0, int(word[0].step) - 1) : int(word[-1].step) + 2]
        )
        confidence = min(1 - runner_up_probability, *[character.probability for character in word])
        if has_unrecognized_steps and np.count_nonzero(unrecognized_columns[left:right]) > max(
            0.25 * ink_column_count, 0.6 * line_image.text_height
        ):
            confidence = min(confidence, _MAX_UNRECOGNIZED_CONFIDENCE)
        if any(
            blot_start < right + 2 and left - 2 < blot_end
            for blot_start, blot_end in line_image.blot_spans
        ):
            confidence = min(confidence, _MAX_OCCLUDED_CONFIDENCE)
        text = unicodedata.normalize("NFC", "".join(character.text for character in word))
        is_incomplete = _is_incomplete(text, line_image, left_boundary, right_boundary)
        inner_steps = slice(int(word[0].step) + 1, int(word[-1].step))
        space_probability = max(space_probabilities[inner_steps], default=0)
        tokens.append(Token(text, left, right, confidence, is_incomplete, space_probability))
    return RecognitionResult(tokens, unrecognized_columns)


def _collapse_repeats(predictions: StepPredictions) -> list[_Character]:
    """Collapse consecutive equal classes in `predictions` into single characters."""
    classes = predictions.classes
    starts = [0, *((classes[1:] != classes[:-1]).nonzero()[0] + 1).tolist()]
    runs = zip(
        classes[starts].tolist(),
        pairwise([*starts, len(classes)]),
        np.maximum.reduceat(predictions.probabilities, starts).tolist(),
        strict=True,
    )
    return [
        _Character(text, (start + end) / 2, probability)
        for class_index, (start, end), probability in runs
        if class_index and (text := predictions.characters[class_index].strip())
    ]


def _split_into_words(
    characters: list[_Character],
    predictions: StepPredictions,
    line_image: LineImage,
    start: int,
    step_width: float,
) -> tuple[list[list[_Character]], list[int]]:
    """Split `characters` into words, and return them with the boundary columns.

    The wider a gap in the ink, the lower the space probability that it requires.
    """
    empty_runs = find_runs(~line_image.ink_columns)
    gaps = [
        ((left + right) / 2, right - left)
        for left, right in empty_runs
        if left > 0 and right < len(line_image.ink_columns)
    ]
    cap_height, space_probabilities = (
        line_image.baseline - line_image.top,
        predictions.space_probabilities.tolist(),
    )
    words, boundaries, gap_index = [characters[:1]], [], 0
    split_probabilities = [
        max(space_probabilities[int(previous.step) : int(following.step) + 1])
        for previous, following in pairwise(characters)
    ]
    for index, (previous, character) in enumerate(pairwise(characters)):
        left, right = start + previous.step * step_width, start + character.step * step_width
        gap_center, max_gap_width = (left + right) / 2, 0
        while gap_index < len(gaps) and gaps[gap_index][0] < right:
            if gaps[gap_index][1] > max_gap_width and gaps[gap_index][0] > left:
                gap_center, max_gap_width = gaps[gap_index]
            gap_index += 1
        has_rule = (
            max_gap_width > 0.4 * cap_height
            and line_image.rule_columns[int(left) : int(right)].any()
        )
        # Character positions are approximate, so a gap may belong to an adjacent space.
        is_unassigned_gap = (
            max_gap_width > 0.4 * cap_height
            and max(split_probabilities[max(0, index - 1) : index + 2]) < 0.5
        )
        min_probability = (
            0.0
            if has_rule or max_gap_width > 1.3 * cap_height
            else 0.02
            if is_unassigned_gap
            else 0.5
        )
        if split_probabilities[index] >= min_probability:
            words.append([])
            boundaries.append(round(gap_center))
        words[-1].append(character)
    return words if characters else [], boundaries


def _is_incomplete(text: str, line_image: LineImage, start: int, end: int) -> bool:
    if not _DIGIT.search(text):
        return False
    if not (ink_runs := find_runs(line_image.ink_columns[start:end])):
        return False
    is_too_wide = ink_runs[-1][1] - 1 - ink_runs[0][0] > len(text) * (
        line_image.baseline - line_image.top
    )
    return bool(len(ink_runs) > len(text) or (is_too_wide and _REPEATED_DIGIT.search(text)))
