"""A page's signature: fixed-size vectors of its layout and text, compared by cosine similarity."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.domain.pages import Page
from pipeline.engines.classification.layout_vector import Layout, compute_layout
from pipeline.engines.classification.text_ngrams import FloatArray, extract_ngrams

type SignatureArray = NDArray[np.int8]

_GRID_SIZE = 12
_CELL_SIZE = 5
LAYOUT_SIZE = _GRID_SIZE * _GRID_SIZE * _CELL_SIZE
_TEXT_BITS = 10
SIGNATURE_SIZE = LAYOUT_SIZE + 2**_TEXT_BITS
# The depth, in cells, of the band along an edge in which a caption strip or a ruler can lie.
_EDGE_BAND_CELLS = 2
_MIN_NGRAM_CONFIDENCE = 0.6
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SKETCH_SIDE_PIXELS = 384
_FRAME_TOLERANCE = 0.02
# Added to each page's n-gram count, so that one shared value does not make sparse pages similar.
_NGRAM_COUNT_PRIOR = 40


def compute_signature(page: Page) -> bytes:
    """Return the SIGNATURE_SIZE bytes that describe `page`."""
    layout = compute_layout(page.thumbnail or _draw_word_boxes(page))
    vectors = (_compute_layout_vector(layout), _compute_text_vector(page, layout))
    return bytes(np.rint(np.concatenate(vectors)).clip(-127, 127).astype(np.int8))


def decode_signatures(signatures: Sequence[bytes]) -> SignatureArray:
    return np.frombuffer(b"".join(signatures), np.int8).reshape(-1, SIGNATURE_SIZE)


def get_layout_vectors(signatures: SignatureArray) -> FloatArray:
    return _normalize_rows(signatures[:, :LAYOUT_SIZE])


def get_text_vectors(signatures: SignatureArray) -> FloatArray:
    return _normalize_rows(signatures[:, LAYOUT_SIZE:], _NGRAM_COUNT_PRIOR)


def get_cropped_layout_vectors(signatures: SignatureArray) -> list[FloatArray]:
    """Return the layout vectors without the top, bottom, left and right band in turn."""
    grids = signatures[:, :LAYOUT_SIZE].reshape(-1, _GRID_SIZE, _GRID_SIZE, _CELL_SIZE)
    spans = (slice(_EDGE_BAND_CELLS, None), slice(None, -_EDGE_BAND_CELLS))
    crops = [grids[:, span] for span in spans] + [grids[:, :, span] for span in spans]
    return [_normalize_rows(crop.reshape(len(grids), -1)) for crop in crops]


def _normalize_rows(values: SignatureArray, squared_norm_prior: float = 1e-6) -> FloatArray:
    vectors = values.astype(np.float32)
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors) + squared_norm_prior)[:, None]
    return vectors


def _compute_layout_vector(layout: Layout | None) -> FloatArray:
    if layout is None:
        return np.zeros(LAYOUT_SIZE, np.float32)
    cells = layout.vector.reshape(_GRID_SIZE, 2, _GRID_SIZE, 2, _CELL_SIZE)
    vector = cells.mean((1, 3)).ravel()
    return np.asarray(vector * 127 / (np.abs(vector).max() + 1e-6))


def _draw_word_boxes(page: Page) -> bytes:
    """Return a substitute thumbnail for a born-digital page, with a gray bar for each word."""
    image = np.full((_SKETCH_SIDE_PIXELS, _SKETCH_SIDE_PIXELS), 255, np.uint8)
    for word in page.words:
        left, top, right, bottom = (max(0, round(edge * _SKETCH_SIDE_PIXELS)) for edge in word.box)
        image[top : bottom + 1, left : right + 1] = 160
    return cv2.imencode(".pgm", image)[1].tobytes()


def _compute_text_vector(page: Page, layout: Layout | None) -> FloatArray:
    """Hash the distinct n-grams of `page` with random signs, which preserves their cosine."""
    ngrams = extract_ngrams(page)
    is_kept = (ngrams.confidences >= _MIN_NGRAM_CONFIDENCE) & ~ngrams.has_digit
    if layout:
        # Text outside the paper is the scanning bureau's.
        start, end = layout.frame + np.array([[-_FRAME_TOLERANCE], [_FRAME_TOLERANCE]])
        is_kept &= ((ngrams.positions > start) & (ngrams.positions < end)).all(1)
    keys = np.unique(ngrams.keys[is_kept])
    hashes = keys * _HASH_MULTIPLIER
    hashes = (hashes ^ (hashes >> np.uint64(32))) * _HASH_MULTIPLIER >> np.uint64(63 - _TEXT_BITS)
    indices, sign_bits = np.divmod(hashes.astype(np.intp), 2)
    return np.bincount(indices, 2.0 * sign_bits - 1, 2**_TEXT_BITS).astype(np.float32)
