"""Separate ink from background, independently of paper colour and lighting."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from pipeline.engines.reading.images import Pixels, deskew_image, resize_image, rotate_image

# A4 at 150 dpi. Pixel sizes in code that uses an InkMap assume about this resolution.
_WORKING_PIXELS = 2_200_000
_MIN_STROKE_CONTRAST = 28
_MIN_FAINT_CONTRAST = 9
_EDGE_MARGIN_RATIO = 0.025


@dataclass(frozen=True)
class InkMap:
    # Downscaled images: the background brightness, and how much darker than it each pixel is.
    background: Pixels
    contrast: Pixels
    _upright_contrasts: dict[tuple[int, float], Pixels] = field(default_factory=dict, init=False)

    def get_upright_contrast(self, rotation: int, skew: float) -> Pixels:
        """Return `contrast`, rotated and deskewed. Line detection and marks share the result."""
        if (rotation, skew) not in self._upright_contrasts:
            contrast = deskew_image(rotate_image(self.contrast, rotation), skew)
            self._upright_contrasts[rotation, skew] = contrast
        return self._upright_contrasts[rotation, skew]


def compute_ink_map(grayscale: Pixels) -> InkMap:
    scale = min(1.0, math.sqrt(_WORKING_PIXELS / grayscale.size))
    scaled_image = resize_image(grayscale, grayscale.shape[1] * scale, grayscale.shape[0] * scale)
    coarse_background = cv2.dilate(scaled_image, make_kernel(3, 3))[::4, ::4]
    coarse_background = cv2.blur(
        cv2.morphologyEx(coarse_background, cv2.MORPH_CLOSE, make_kernel(7, 7)), (3, 3)
    )
    background = cv2.resize(coarse_background, scaled_image.shape[::-1])
    return InkMap(background, cv2.subtract(background, scaled_image))


def make_kernel(columns: int, rows: int) -> Pixels:
    return np.ones((rows, columns), np.uint8)


def binarize_strokes(contrast: Pixels) -> Pixels:
    """Return a binary ink mask of `contrast`, with equal stroke width for faint and black
    print.
    """
    local_threshold = cv2.convertScaleAbs(cv2.dilate(contrast, make_kernel(5, 5)), alpha=0.5)
    return (
        (contrast > local_threshold) & (contrast > _MIN_STROKE_CONTRAST + _estimate_noise(contrast))
    ).view(np.uint8)


def find_components(mask: Pixels) -> Pixels:
    """Return (left, top, width, height) for each connected component of `mask`."""
    # Contour tracing is several times faster than labelling every pixel.
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    outer_indices = np.flatnonzero(hierarchy[0, :, 3] < 0).tolist() if contours else []
    return np.array([cv2.boundingRect(contours[index]) for index in outer_indices], int).reshape(
        -1, 4
    )


def count_components(ink: InkMap) -> int:
    """Estimate the number of glyphs in `ink`, including faint ones."""
    components = find_components(
        (ink.contrast[::2, ::2] > compute_faint_threshold(ink.contrast)).view(np.uint8)
    )
    return int(np.count_nonzero(components[:, 2:].max(axis=1) > 3))


def compute_faint_threshold(contrast: Pixels) -> float:
    """Return the minimum readable contrast, given the noise in `contrast`."""
    return 2 * _MIN_FAINT_CONTRAST + _estimate_noise(contrast)


def _estimate_noise(contrast: Pixels) -> float:
    return 2 * float(np.median(contrast[::8, ::8]))


def is_blank(ink: InkMap) -> bool:
    """Return whether `ink` has only dust, noise, folds, punch holes and paper edges.

    A page with a faint stamp is not blank.
    """
    rows, columns = (round(side * _EDGE_MARGIN_RATIO) for side in ink.background.shape)
    interior = np.s_[rows : -rows or None, columns : -columns or None]
    dark_level, typical_level = np.percentile(ink.background[interior][::8, ::8], (10, 75))
    if dark_level < 0.6 * typical_level or typical_level < 60:
        return False
    smoothed_contrast = cv2.blur(ink.contrast[interior], (3, 3))
    low_contrast, median_contrast = np.percentile(smoothed_contrast[::4, ::4], (16, 50))
    ink_mask = (
        smoothed_contrast
        > median_contrast + _MIN_FAINT_CONTRAST + 4 * (median_contrast - low_contrast)
    ).view(np.uint8)
    solid_mask = cv2.morphologyEx(
        (smoothed_contrast > typical_level / 2).view(np.uint8), cv2.MORPH_OPEN, make_kernel(11, 11)
    )
    solid_mask[ink.background[interior] < 0.6 * typical_level] = 1
    ink_mask[cv2.dilate(solid_mask, make_kernel(15, 15)) > 0] = 0
    total_length = 0
    for contour in cv2.findContours(ink_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        short_side, long_side = sorted(cv2.minAreaRect(contour)[1])
        if long_side >= 9 and long_side < 25 * (short_side + 1):
            total_length += round(long_side)
        if total_length > 45:
            return False
    return True
