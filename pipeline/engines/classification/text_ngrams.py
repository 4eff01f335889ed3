"""Page text as positioned character 4-grams, which tolerate OCR errors and merged words."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.domain.pages import Page
from pipeline.domain.parsing.normalization import fold_text

FloatArray = NDArray[np.float32]
BoolArray = NDArray[np.bool_]
IndexArray = NDArray[np.intp]

_NGRAM_LENGTH = 4
# Maximum occurrences kept of one n-gram, such as one repeated throughout a table.
_MAX_REPEAT_COUNT = 6
# Maximum offset from the expected position, in page widths and heights.
_POSITION_TOLERANCE = np.array([0.12, 0.1], np.float32)
_MIN_ALIGNMENT_NGRAMS = 20
# A prime, so that all four characters of a key affect the hash.
_SKETCH_SIZE = 30_011
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
# Numbers vary between pages, but their length and position do not.
_DIGIT_MASK_TABLE = str.maketrans("012345678", "999999999")


@dataclass(frozen=True)
class PositionedNgrams:
    """Parallel arrays with one entry per n-gram, sorted by key."""

    keys: NDArray[np.uint64]
    # The character offset in the page text.
    text_offsets: IndexArray
    positions: FloatArray
    heights: FloatArray
    lines: IndexArray
    confidences: FloatArray
    has_digit: BoolArray
    repeat_counts: IndexArray

    @property
    def is_confident_text(self) -> BoolArray:
        """The mask of high-confidence n-grams without digits."""
        return (self.confidences >= 0.85) & ~self.has_digit


def extract_ngrams(page: Page) -> PositionedNgrams:
    texts = [_NOT_ALPHANUMERIC.sub("", fold_text(word_indices.text)) for word_indices in page.words]
    lengths = np.array([len(text) for text in texts], np.intp)
    characters = np.frombuffer(
        "".join(texts).translate(_DIGIT_MASK_TABLE).encode("utf-32-le"), np.uint32
    )
    word_indices = np.repeat(np.arange(len(texts)), lengths)
    word_attributes = [(*word.box, word.confidence, word.line) for word in page.words]
    left, top, right, bottom, confidence, line = (
        np.array(word_attributes, np.float32).reshape(-1, 6)[word_indices].T
    )
    relative_offsets = (
        np.arange(len(word_indices)) - (np.cumsum(lengths) - lengths)[word_indices]
    ) / lengths[word_indices]
    positions = np.stack([left + relative_offsets * (right - left), (top + bottom) / 2], 1).astype(
        np.float32
    )

    text_offsets = np.flatnonzero(line[: 1 - _NGRAM_LENGTH] == line[_NGRAM_LENGTH - 1 :])
    ngram_characters = characters[text_offsets[:, None] + np.arange(_NGRAM_LENGTH)].astype(
        np.uint64
    )
    keys = (ngram_characters << np.arange(0, 64, 16, dtype=np.uint64)).sum(1)
    order = np.argsort(keys, kind="stable")
    first_indices = np.searchsorted(keys[order], keys[order])
    repeat_counts = np.searchsorted(keys[order], keys[order], "right") - first_indices
    is_kept = np.arange(len(order)) - first_indices < _MAX_REPEAT_COUNT
    kept_indices = order[is_kept]
    return PositionedNgrams(
        keys[kept_indices],
        text_offsets[kept_indices],
        positions[text_offsets[kept_indices]],
        (bottom - top)[text_offsets[kept_indices]],
        line[text_offsets[kept_indices]].astype(np.intp),
        confidence[text_offsets[kept_indices]],
        (ngram_characters[kept_indices] == ord("9")).any(1),
        np.minimum(repeat_counts[is_kept], _MAX_REPEAT_COUNT),
    )


def build_sketch(ngrams: PositionedNgrams) -> BoolArray:
    """Hash the high-confidence `ngrams` into a bit vector for fast approximate comparison."""
    flags = np.zeros(_SKETCH_SIZE, bool)
    flags[ngrams.keys[ngrams.is_confident_text] % np.uint64(_SKETCH_SIZE)] = True
    return flags


@dataclass(frozen=True)
class NgramAlignment:
    """The alignment of a page's n-grams to an example's."""

    # For each example n-gram, whether the page has it at the same position.
    example_match_mask: BoolArray
    # For each page n-gram, whether the example has it at the same position.
    page_match_mask: BoolArray
    # example position = page position * scale + shift
    scale: FloatArray
    shift: FloatArray


def align_ngrams(example_ngrams: PositionedNgrams, page_ngrams: PositionedNgrams) -> NgramAlignment:
    example_indices, page_indices = _find_equal_key_pairs(example_ngrams, page_ngrams)
    is_unique = (example_ngrams.repeat_counts[example_indices] == 1) & (
        page_ngrams.repeat_counts[page_indices] == 1
    )
    scale, shift = _estimate_transform(
        page_ngrams.positions[page_indices[is_unique]],
        example_ngrams.positions[example_indices[is_unique]],
    )
    is_close = (
        np.abs(
            page_ngrams.positions[page_indices] * scale
            + shift
            - example_ngrams.positions[example_indices]
        )
        < _POSITION_TOLERANCE
    ).all(1)
    example_match_mask, page_match_mask = (
        np.zeros(len(example_ngrams.keys), bool),
        np.zeros(len(page_ngrams.keys), bool),
    )
    example_match_mask[example_indices[is_close]] = page_match_mask[page_indices[is_close]] = True
    return NgramAlignment(
        _include_near_matches(example_ngrams, example_match_mask),
        _include_near_matches(page_ngrams, page_match_mask),
        scale,
        shift,
    )


def _include_near_matches(ngrams: PositionedNgrams, match_mask: BoolArray) -> BoolArray:
    """Extend `match_mask` to n-grams with at most one unmatched character, a likely OCR error."""
    character_offsets = ngrams.text_offsets[:, None] + np.arange(_NGRAM_LENGTH)
    is_covered = np.zeros(character_offsets.max(initial=0) + 1, bool)
    is_covered[character_offsets[match_mask]] = True
    return np.asarray(is_covered[character_offsets].sum(1) >= _NGRAM_LENGTH - 1)


def _find_equal_key_pairs(
    example_ngrams: PositionedNgrams, page_ngrams: PositionedNgrams
) -> tuple[IndexArray, IndexArray]:
    first_indices = np.searchsorted(page_ngrams.keys, example_ngrams.keys)
    counts = np.searchsorted(page_ngrams.keys, example_ngrams.keys, "right") - first_indices
    example_indices = np.repeat(np.arange(len(counts)), counts)
    return example_indices, np.arange(len(example_indices)) + (
        first_indices - np.cumsum(counts) + counts
    )[example_indices]


def _estimate_transform(source: FloatArray, target: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Estimate the scale and shift from `source` to `target`.

    Return identity if too few points agree.
    """
    identity_transform = np.ones(2, np.float32), np.zeros(2, np.float32)
    if len(source) < _MIN_ALIGNMENT_NGRAMS:
        return identity_transform
    scale = np.ones(2, np.float32)
    for axis in (0, 1):
        # Pair each point with the one half the sorted list away, and take the median scale.
        order = np.argsort(source[:, axis])
        half_count = len(order) // 2
        lower_indices, upper_indices = order[:half_count], order[-half_count:]
        distances = source[upper_indices, axis] - source[lower_indices, axis]
        is_wide = distances > 0.05
        if is_wide.any():
            scale_estimates = (target[upper_indices, axis] - target[lower_indices, axis])[
                is_wide
            ] / distances[is_wide]
            scale[axis] = np.clip(np.median(scale_estimates), 0.3, 3)
    shift = np.median(target - source * scale, 0)
    inliers = (np.abs(source * scale + shift - target) < _POSITION_TOLERANCE / 4).all(1)
    if inliers.sum() < max(_MIN_ALIGNMENT_NGRAMS, len(source) / 3):
        return identity_transform
    return scale, shift


def is_heading_replaced(
    heading: IndexArray,
    example_ngrams: PositionedNgrams,
    page_ngrams: PositionedNgrams,
    alignment: NgramAlignment,
) -> bool:
    """Return whether different text occupies the area of `heading`.

    A faded heading does not count.
    """
    missing_indices = heading[~alignment.example_match_mask[heading]]
    if len(missing_indices) < max(2, 0.25 * len(heading)):
        return False
    height = example_ngrams.heights[heading].mean()
    tolerance = np.array([0.04, 0.7 * height])
    start, end = (
        example_ngrams.positions[heading].min(0) - tolerance,
        example_ngrams.positions[heading].max(0) + tolerance,
    )
    positions = page_ngrams.positions * alignment.scale + alignment.shift
    is_in_heading_area = (
        ((positions > start) & (positions < end)).all(1)
        & ~alignment.page_match_mask
        & ~page_ngrams.has_digit
    )
    # One misread letter yields up to four unmatched n-grams, so near-certain ones count twice.
    unmatched_count = (page_ngrams.confidences[is_in_heading_area] >= 0.93).sum() + (
        page_ngrams.confidences[is_in_heading_area] >= 0.995
    ).sum()
    return bool(unmatched_count > 4)
