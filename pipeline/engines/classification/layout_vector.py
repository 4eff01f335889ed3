"""Encode the positions of a page's lines, text and ink as a vector for cosine comparison."""

from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.engines.classification.paper_frame import detect_paper_frame
from pipeline.engines.classification.text_ngrams import FloatArray

_IMAGE_SIZE = 192
_GRID_SIZE = 24
_DIRECTION_COUNT = 4
# Edges weaker than this many gray levels are paper texture.
_NOISE_FLOOR = 4.0
_INK_WEIGHT = 3.0

# Has zero similarity to every layout.
ZERO_LAYOUT_VECTOR = np.zeros(_GRID_SIZE * _GRID_SIZE * (_DIRECTION_COUNT + 1), np.float32)


@dataclass(frozen=True)
class Layout:
    # The top-left and bottom-right corners of the paper, as fractions of the scan.
    frame: FloatArray
    # Unit vectors. The first row is unshifted, and the others are shifted by one cell.
    shifted_vectors: FloatArray

    @property
    def vector(self) -> FloatArray:
        return np.asarray(self.shifted_vectors[0])


def compute_layout(
    thumbnail: bytes,
    frame: FloatArray | None = None,
    quarter_turns: int = 0,
    max_bottom: float = 1.0,
) -> Layout | None:
    """Encode `thumbnail`, or return None if it is no image.

    If `frame` is None, detect the paper above the fraction `max_bottom` of the height.
    """
    if not thumbnail:
        return None
    decoded_image = cv2.imdecode(np.frombuffer(thumbnail, np.uint8), cv2.IMREAD_GRAYSCALE)
    if decoded_image is None:
        return None
    grayscale = np.ascontiguousarray(np.rot90(decoded_image, quarter_turns), np.float32)
    if frame is None:
        frame = detect_paper_frame(grayscale[: round(max_bottom * len(grayscale))])
        frame[:, 1] *= max_bottom
    page_image = _crop_to_frame(grayscale, frame)
    page_image *= 255 / max(float(np.percentile(page_image[::3, ::3], 80)), 20)
    cells = np.dstack(
        [_compute_edge_features(page_image), _INK_WEIGHT * _compute_ink_density(page_image)]
    )
    # Subtract the global and local means; otherwise all dense pages are similar.
    cells -= cells.mean((0, 1))
    cells -= 0.8 * cv2.GaussianBlur(cells, (0, 0), 4)
    cells /= np.linalg.norm(cells) + 1e-6
    padded_cells = np.pad(cells, ((1, 1), (1, 1), (0, 0)))
    shifted_vectors = [
        padded_cells[y : y + _GRID_SIZE, x : x + _GRID_SIZE].ravel()
        for y in (1, 0, 2)
        for x in (1, 0, 2)
    ]
    return Layout(frame, np.array(shifted_vectors, np.float32))


def compute_layout_similarity(layout: Layout, vectors: FloatArray) -> FloatArray:
    """Return the cosine similarity of `layout` to each row of `vectors` at the best shift."""
    return np.asarray((vectors @ layout.shifted_vectors.T).max(1))


def _crop_to_frame(grayscale: FloatArray, frame: FloatArray) -> FloatArray:
    start, end = frame * grayscale.shape[::-1]
    step = (end - start) / (2 * _IMAGE_SIZE)
    warp = np.array([[step[0], 0, start[0]], [0, step[1], start[1]]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped_image = cv2.warpAffine(
        grayscale,
        warp,
        (2 * _IMAGE_SIZE, 2 * _IMAGE_SIZE),
        flags=flags,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return _downscale_image(warped_image.astype(np.float32), _IMAGE_SIZE)


def _compute_edge_features(page_image: FloatArray) -> FloatArray:
    """Return each grid cell's contrast-normalized edge strength in each direction."""
    blurred_image = cv2.GaussianBlur(page_image, (0, 0), 2)
    gradient_x, gradient_y = (
        cv2.Sobel(blurred_image, cv2.CV_32F, x, 1 - x, ksize=1) for x in (1, 0)
    )
    magnitude, angle = cv2.cartToPolar(gradient_x, gradient_y)
    direction = np.rint(angle * (_DIRECTION_COUNT / np.pi)).astype(np.intp) % _DIRECTION_COUNT
    edges = np.zeros((_IMAGE_SIZE, _IMAGE_SIZE, _DIRECTION_COUNT), np.float32)
    np.put_along_axis(edges, direction[..., None], magnitude[..., None], 2)
    cells = _pool_to_grid(edges)
    return np.asarray(
        np.sqrt(cells / (np.linalg.norm(cells, axis=2, keepdims=True) + _NOISE_FLOOR))
    )


def _compute_ink_density(page_image: FloatArray) -> FloatArray:
    background = cv2.morphologyEx(page_image, cv2.MORPH_CLOSE, np.ones((25, 25), np.uint8))
    return _pool_to_grid(np.asarray(1 - (page_image + 1) / (background + 1), np.float32))


def _pool_to_grid(values: FloatArray) -> FloatArray:
    blurred_values = cv2.GaussianBlur(_downscale_image(values, 2 * _GRID_SIZE), (0, 0), 1.2)
    return _downscale_image(blurred_values.astype(np.float32), _GRID_SIZE)


def _downscale_image(values: FloatArray, target_size: int) -> FloatArray:
    return np.asarray(
        cv2.resize(values, (target_size, target_size), interpolation=cv2.INTER_AREA), np.float32
    )
