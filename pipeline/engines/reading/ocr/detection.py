"""Text line detection with the detection network, for images of any quality."""

import cv2
import numpy as np

from pipeline.engines.reading.images import Pixels, resize_image
from pipeline.engines.reading.ocr.binarization import make_kernel
from pipeline.engines.reading.ocr.line_images import LineBox
from pipeline.engines.reading.ocr.models import loader

_MIN_CORE_PROBABILITY = 0.25
_MIN_LINE_PROBABILITY = 0.5
# The network marks a line's core, which is expanded by this multiple of area / perimeter.
_UNCLIP_RATIO = 1.6
_MIN_EDGE_CONTRAST = 14
_MASK_MARGIN_PIXELS = 6
_PADDING_PIXELS = 6


def detect_lines(
    grayscale: Pixels, scale: float, regions: list[LineBox] | None = None
) -> list[LineBox]:
    """Detect the text lines of `grayscale`, resized by `scale`.

    If `regions` is set, search only the rows and columns that they cover.
    """
    height, width = grayscale.shape
    scaled_image = resize_image(grayscale, width * scale, height * scale)
    search_mask: Pixels
    if regions is None:
        search_mask = (
            cv2.morphologyEx(scaled_image, cv2.MORPH_GRADIENT, make_kernel(3, 3))
            > _MIN_EDGE_CONTRAST
        )
    else:
        search_mask = np.zeros(scaled_image.shape, np.uint8)
        for region in regions:
            cv2.fillConvexPoly(search_mask, (region.get_corners() * scale).astype(np.int32), (1,))
    probability = _compute_probability_map(scaled_image, search_mask)
    cores = cv2.dilate((probability > _MIN_CORE_PROBABILITY).astype(np.uint8), make_kernel(2, 2))
    axis_scales = np.array(
        [width / scaled_image.shape[1], height / scaled_image.shape[0]], np.float32
    )
    line_boxes = []
    for contour in cv2.findContours(cores, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, columns, rows = cv2.boundingRect(contour)
        contour_mask = np.zeros((rows, columns), np.uint8)
        cv2.fillPoly(contour_mask, [contour - (left, top)], (1,))
        score = cv2.mean(probability[top : top + rows, left : left + columns], contour_mask)[0]
        if min(columns, rows) > 3 and score > _MIN_LINE_PROBABILITY:
            line_boxes.append(_expand_core(contour.astype(np.float32) * axis_scales))
    return line_boxes


def _compute_probability_map(scaled_image: Pixels, search_mask: Pixels) -> Pixels:
    """Return the text probability per pixel, skipping rows and columns outside `search_mask`."""
    rows, columns = (
        _find_nearby_indices(search_mask.max(axis=1), _MASK_MARGIN_PIXELS),
        _find_nearby_indices(search_mask.max(axis=0), 2 * _MASK_MARGIN_PIXELS),
    )
    probability = np.zeros(scaled_image.shape, np.float32)
    if rows.size and columns.size:
        crop_index = np.ix_(rows, columns)
        # Text that touches the image edge is detected only with background padding.
        padding = [
            (_PADDING_PIXELS, _PADDING_PIXELS + -(size + 2 * _PADDING_PIXELS) % 32)
            for size in (rows.size, columns.size)
        ]
        image = scaled_image[crop_index]
        image = np.pad(image, padding, constant_values=np.median(image[::3, ::3]))
        network_output = loader.run_model("detector", image[None])[
            0, 0, _PADDING_PIXELS:, _PADDING_PIXELS:
        ]
        probability[crop_index] = network_output[: rows.size, : columns.size]
    return probability


def _find_nearby_indices(mask: Pixels, margin: int) -> Pixels:
    dilated_mask = cv2.dilate(mask.astype(np.uint8)[None], make_kernel(2 * margin + 1, 1))
    return np.flatnonzero(dilated_mask)


def _expand_core(core: Pixels) -> LineBox:
    (x, y), (width, height), angle = cv2.minAreaRect(core)
    quarter_turns = round(angle / 90)
    if quarter_turns % 2:
        width, height = height, width
    expansion = _UNCLIP_RATIO * width * height / (width + height)
    return LineBox(x, y, width + expansion, height + expansion, angle - 90 * quarter_turns)
