"""Decode images as a viewer displays them, within a pixel limit, and rotate and deskew them."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from pipeline.engines.reading import tiff
from pipeline.engines.reading.formats import (
    DamagedPageError,
    Format,
    check_pixel_count,
    make_truncated_error,
)

Pixels = NDArray[Any]

# Enough for A3 at 300 dpi, or A4 at 400.
MAX_DECODED_PIXELS = 18_000_000
# Pillow raises any of these for corrupt data.
DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError)
_ORIENTATION, _X_RESOLUTION, _Y_RESOLUTION = 274, 282, 283
_BAND_ROWS = 256
_ROTATION_CODES = {
    90: cv2.ROTATE_90_CLOCKWISE,
    180: cv2.ROTATE_180,
    270: cv2.ROTATE_90_COUNTERCLOCKWISE,
}

# `inspect_file` enforces the configured limit before anything is decoded.
Image.MAX_IMAGE_PIXELS = None
cv2.setNumThreads(1)


def check_image(path: Path, file_format: Format, max_megapixels: int) -> None:
    """Raise UnusableInputError if the image at `path` is truncated or exceeds `max_megapixels`."""
    try:
        with open_image(path, file_format) as image:
            check_pixel_count(*image.size, max_megapixels)
            if file_format is Format.PNG:
                image.verify()
            elif file_format is not Format.WEBP:
                image.draft("L", (1, 1))
                image.load()
    except DECODING_ERRORS:
        raise make_truncated_error(file_format) from None


def decode_page(path: Path, file_format: Format, page_number: int, color: bool = False) -> Pixels:
    source: Path | io.BytesIO = path
    if file_format is Format.TIFF:
        source = io.BytesIO()
        tiff.copy_pages(path, [page_number], source)
    with translate_decoding_errors(), open_image(source, file_format) as image:
        aspect_ratio = _get_pixel_aspect_ratio(image) if file_format is Format.TIFF else 1.0
        return _apply_exif_orientation(
            _correct_aspect_ratio(convert_to_pixels(image, color), aspect_ratio), image
        )


@contextmanager
def translate_decoding_errors() -> Iterator[None]:
    try:
        yield
    except DECODING_ERRORS:
        raise DamagedPageError("The page's image data is damaged and cannot be decoded.") from None


def convert_to_pixels(image: Image.Image, color: bool = False) -> Pixels:
    """Convert `image` to 8-bit pixels on a white background, reduced to MAX_DECODED_PIXELS.

    A larger image is converted in bands.
    """
    mode = "RGB" if color and image.mode not in ("1", "L") else "L"
    if (reduction_factor := _compute_reduction_factor(image)) > 1 or image.mode != mode:
        image.draft(mode, (image.width // reduction_factor, image.height // reduction_factor))
    image.load()
    reduction_factor = _compute_reduction_factor(image)
    if reduction_factor == 1:
        return np.asarray(flatten_image(image, mode, find_white_level(image)))
    white_level, band_height = find_white_level(image), _BAND_ROWS * reduction_factor
    bands = (
        image.crop((0, top, image.width, min(top + band_height, image.height)))
        for top in range(0, image.height, band_height)
    )
    return np.vstack(
        [
            np.asarray(flatten_image(band, mode, white_level).reduce(reduction_factor))
            for band in bands
        ]
    )


def rotate_image(pixels: Pixels, rotation: int) -> Pixels:
    return cv2.rotate(pixels, _ROTATION_CODES[rotation]) if rotation else pixels


def get_deskew_matrix(pixels: Pixels, skew: float) -> Pixels:
    """Return the affine matrix that rotates `pixels` clockwise by `skew` degrees about the
    centre.
    """
    height, width = pixels.shape[:2]
    return cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), -skew, 1)


def deskew_image(pixels: Pixels, skew: float) -> Pixels:
    if not skew:
        return pixels
    matrix, size = get_deskew_matrix(pixels, skew), pixels.shape[1::-1]
    return cv2.warpAffine(pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)


def resize_image(pixels: Pixels, width: float, height: float) -> Pixels:
    size = max(1, round(width)), max(1, round(height))
    # Halving is several times faster than area interpolation at a non-integer ratio.
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        rows, columns = pixels.shape[0] // 2, pixels.shape[1] // 2
        even_sized_pixels = pixels[: 2 * rows, : 2 * columns]
        pixels = cv2.resize(even_sized_pixels, (columns, rows), interpolation=cv2.INTER_AREA)
    is_upscaling = size[1] > pixels.shape[0]
    return cv2.resize(
        pixels, size, interpolation=cv2.INTER_CUBIC if is_upscaling else cv2.INTER_LINEAR
    )


def encode_jpeg(
    pixels: Pixels, rotation: int, skew: float, max_side_pixels: int, quality: int
) -> bytes:
    """Encode `pixels` as a JPEG, reduced to `max_side_pixels` and corrected by `rotation` and
    `skew`.
    """
    height, width = pixels.shape[:2]
    scale = min(1, max_side_pixels / max(width, height))
    upright_pixels = deskew_image(
        rotate_image(resize_image(pixels, width * scale, height * scale), rotation), skew
    )
    output = io.BytesIO()
    Image.fromarray(upright_pixels).save(output, "JPEG", quality=quality)
    return output.getvalue()


@contextmanager
def open_image(source: Path | io.BytesIO, file_format: Format) -> Iterator[Image.Image]:
    if file_format is Format.HEIC:
        from pillow_heif import register_heif_opener

        register_heif_opener(decode_threads=1)
    pillow_format = "HEIF" if file_format is Format.HEIC else file_format.name
    # Pillow warns about unusual metadata, which does not affect the pixels.
    with (
        warnings.catch_warnings(action="ignore"),
        Image.open(source, formats=[pillow_format]) as image,
    ):
        yield image


def _compute_reduction_factor(image: Image.Image) -> int:
    return math.ceil(math.sqrt(image.width * image.height / MAX_DECODED_PIXELS))


def find_white_level(image: Image.Image) -> float | None:
    """Return the brightest value of a high-bit-depth `image`.

    Scanners store 10 to 16 bits in 16.
    """
    if image.mode[0] not in "IF":
        return None
    rows = range(0, image.height, max(1, image.height // 64))
    return (
        max(float(np.asarray(image.crop((0, row, image.width, row + 1))).max()) for row in rows)
        or 1.0
    )


def flatten_image(image: Image.Image, mode: str, white_level: float | None) -> Image.Image:
    if white_level:
        levels = np.asarray(image, np.float32) * (255 / white_level)
        return Image.fromarray(levels.clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        layer = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    if image.mode == "LAB":
        return image.getchannel("L")
    return image if image.mode == mode else image.convert(mode)


def _get_pixel_aspect_ratio(image: Image.Image) -> float:
    """Return the pixel height / width of `image`.

    A standard fax has half the vertical resolution.
    """
    tags = image.getexif()
    x_resolution, y_resolution = (
        float(tags.get(tag) or 0) for tag in (_X_RESOLUTION, _Y_RESOLUTION)
    )
    return (
        x_resolution / y_resolution
        if y_resolution and 0.2 < x_resolution / y_resolution < 5
        else 1.0
    )


def _correct_aspect_ratio(pixels: Pixels, aspect_ratio: float) -> Pixels:
    if abs(aspect_ratio - 1) < 0.1:
        return pixels
    return resize_image(
        pixels, pixels.shape[1] / min(aspect_ratio, 1), pixels.shape[0] * max(aspect_ratio, 1)
    )


def _apply_exif_orientation(pixels: Pixels, source: Image.Image) -> Pixels:
    orientation = source.getexif().get(_ORIENTATION, 1)
    if orientation == 1:
        return pixels
    image = Image.fromarray(pixels)
    image.getexif()[_ORIENTATION] = orientation
    return np.asarray(ImageOps.exif_transpose(image))
