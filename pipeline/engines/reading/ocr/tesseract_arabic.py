"""OCR of printed Arabic with Tesseract, if it is installed with the `ara` model."""

import io
import os
import shutil
import subprocess
import unicodedata
from functools import cache
from itertools import pairwise

import numpy as np
from PIL import Image

from pipeline.engines.reading.images import Pixels, resize_image
from pipeline.engines.reading.ocr.ctc_decoding import Token
from pipeline.engines.reading.ocr.line_images import LineBox, LineImage, crop_line_image, find_runs
from pipeline.engines.reading.reading_order import RIGHT_TO_LEFT

_INPUT_HEIGHT = 48
# Padding above and below the text, in text heights, for each of the two OCR passes.
_VERTICAL_PADDING_RATIOS = (0.12, 0.28)
_MAX_UNCONFIRMED_CONFIDENCE = 0.7
# Tesseract returns Arabic for any input. The required mean confidence decreases with the letter
# count, and increases for a line without an Arabic shape.
_LETTER_COUNTS, _MIN_CONFIDENCES = (4, 10, 25), (0.8, 0.65, 0.35)
_NON_ARABIC_PENALTY = 0.2
# False Arabic words from Latin handwriting and checkboxes rarely exceed this confidence.
_MIN_SAMPLE_CONFIDENCE = 0.55
_TIMEOUT_SECONDS = 120


def is_available() -> bool:
    return _find_tesseract() is not None


def has_arabic_shape(line_image: LineImage, columns: Pixels | None = None) -> bool:
    """Return whether one pixel row of `line_image` has far more ink than the others, as the row
    that joins Arabic letters does.
    """
    columns = line_image.ink_columns if columns is None else columns
    ink_per_row = np.count_nonzero(
        line_image.pixels[line_image.top : line_image.bottom, columns] < 128, axis=1
    )
    return bool(
        ink_per_row.max() > 0.4 * np.count_nonzero(columns)
        and ink_per_row.max() > 1.8 * ink_per_row.mean()
    )


def has_low_connecting_stroke(line_image: LineImage, columns: Pixels) -> bool:
    """Return whether `columns` have few stacked strokes and no top bar, unlike a checkbox or a
    Chinese character.
    """
    ink = line_image.pixels[line_image.top : line_image.bottom, columns] < 128
    stroke_count = np.count_nonzero(ink[1:] & ~ink[:-1]) + np.count_nonzero(ink[0])
    return bool(
        stroke_count < 2 * ink.shape[1] and ink.sum(axis=1).argmax() + 0.5 > 0.35 * len(ink)
    )


def has_arabic_word(line_images: list[LineImage]) -> bool:
    words = (token for tokens in _recognize_lines(line_images) for token in tokens)
    return any(
        _count_letters([word]) > 2 and word.confidence > _MIN_SAMPLE_CONFIDENCE for word in words
    )


def read_arabic(
    line_images: list[LineImage], shape_matches: list[bool], is_arabic_expected: bool
) -> list[list[Token]]:
    """Return the tokens of each of `line_images`, left to right, or none for a non-Arabic line."""
    readings = _recognize_lines(line_images)
    confirmed_flags = list(map(_is_confident_arabic, readings, shape_matches, strict=True))
    is_arabic_expected = is_arabic_expected or any(confirmed_flags)
    # Once any Arabic is confirmed, keep low-confidence results for lines with an Arabic shape.
    return [
        tokens
        if is_confirmed or (is_shape_match and is_arabic_expected and _count_letters(tokens) > 1)
        else []
        for tokens, is_shape_match, is_confirmed in zip(
            readings, shape_matches, confirmed_flags, strict=True
        )
    ]


def _is_confident_arabic(tokens: list[Token], is_shape_match: bool) -> bool:
    min_confidence = np.interp(
        _count_letters(tokens), _LETTER_COUNTS, _MIN_CONFIDENCES
    ) + _NON_ARABIC_PENALTY * (not is_shape_match)
    return bool(_compute_mean_confidence(tokens) >= min(min_confidence, 0.88))


def is_upside_down(grayscale: Pixels, line_boxes: list[LineBox]) -> bool:
    rotated_boxes = [line_box._replace(angle=line_box.angle + 180) for line_box in line_boxes]
    confidences = [
        _compute_mean_confidence(tokens)
        for tokens in _recognize_lines(
            [crop_line_image(grayscale, line_box) for line_box in line_boxes + rotated_boxes]
        )
    ]
    upright_confidence, rotated_confidence = np.reshape(confidences, (2, -1)).mean(axis=1)
    return bool(rotated_confidence > max(upright_confidence + 0.15, 0.5))


def _count_letters(tokens: list[Token]) -> int:
    return sum(len(RIGHT_TO_LEFT.findall(token.text)) for token in tokens)


def _compute_mean_confidence(tokens: list[Token]) -> float:
    if _count_letters(tokens) < 2:
        return 0.0
    weights = [token.right - token.left + 1 for token in tokens]
    return float(np.average([token.confidence for token in tokens], weights=weights))


@cache
def _find_tesseract() -> str | None:
    executable = shutil.which("tesseract")
    if executable is None:
        return None
    process = subprocess.run([executable, "--list-langs"], capture_output=True, check=False)
    return executable if b"ara" in process.stdout.split() else None


def _recognize_lines(line_images: list[LineImage]) -> list[list[Token]]:
    """Run OCR on `line_images` at two scales and return each line's tokens, left to right."""
    readings = iter(
        _run_tesseract(
            [
                _prepare_input(line_image, padding_ratio)
                for line_image in line_images
                for padding_ratio in _VERTICAL_PADDING_RATIOS
            ]
        )
    )
    return [
        _select_best_reading(
            *(_align_words_to_ink(next(readings), line_image) for _ in _VERTICAL_PADDING_RATIOS)
        )
        for line_image in line_images
    ]


def _select_best_reading(*readings: list[Token]) -> list[Token]:
    """Return the most confident of `readings`, capping the confidence of digits and disputed words.

    Tesseract often reports a high confidence for both.
    """
    runner_up, best_reading = sorted(readings, key=_compute_mean_confidence)
    confirmed_texts = {token.text for token in runner_up if not any(map(str.isdigit, token.text))}
    return [
        token
        if token.text in confirmed_texts
        else token._replace(confidence=min(token.confidence, _MAX_UNCONFIRMED_CONFIDENCE))
        for token in best_reading
    ]


def _run_tesseract(images: list[Pixels]) -> list[list[tuple[str, float]]]:
    """Return (word, confidence) pairs in logical order for each of `images`, using one process."""
    words_by_image: list[list[tuple[str, float]]] = [[] for _ in images]
    if not images or not (executable := _find_tesseract()):
        return words_by_image
    pages, tiff_buffer = [Image.fromarray(image) for image in images], io.BytesIO()
    pages[0].save(tiff_buffer, "TIFF", save_all=True, append_images=pages[1:], dpi=(300, 300))
    process = subprocess.run(
        [executable, "-", "-", "-l", "ara", "--psm", "13", "-c", "tessedit_create_tsv=1"],
        input=tiff_buffer.getvalue(),
        capture_output=True,
        env={**os.environ, "OMP_THREAD_LIMIT": "1"},
        timeout=_TIMEOUT_SECONDS,
        check=False,
    )
    for row in process.stdout.decode().splitlines():
        cells = row.split("\t")
        text = "".join(char for char in cells[-1] if unicodedata.category(char) != "Cf").strip()
        if cells[0] == "5" and text:
            words_by_image[int(cells[1]) - 1].append((text, float(cells[10]) / 100))
    return words_by_image


def _align_words_to_ink(words: list[tuple[str, float]], line_image: LineImage) -> list[Token]:
    """Assign `words`, right to left, to the spans between the widest gaps of `line_image`.

    Tesseract's own boxes are too imprecise.
    """
    ink_runs = find_runs(line_image.ink_columns)
    if not words or len(ink_runs) < len(words):
        return []
    gaps = [(previous_run[1], next_run[0]) for previous_run, next_run in pairwise(ink_runs)]
    gaps = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[: len(words) - 1])
    edges = [ink_runs[0][0], *(edge for gap in gaps for edge in gap), ink_runs[-1][1]]
    return [
        Token(text, left, right, confidence)
        for (text, confidence), left, right in zip(
            words[::-1], edges[::2], edges[1::2], strict=True
        )
    ]


def _prepare_input(line_image: LineImage, padding_ratio: float) -> Pixels:
    """Pad `line_image` vertically by `padding_ratio` and scale it to the input height.

    Horizontal padding is minimal: Tesseract reads it as periods, and it reverses a single word.
    """
    vertical_padding, horizontal_padding = (
        round(ratio * len(line_image.text_pixels)) for ratio in (padding_ratio, 0.08)
    )
    image = np.pad(
        line_image.text_pixels,
        ((vertical_padding, vertical_padding), (horizontal_padding, horizontal_padding)),
        constant_values=255,
    )
    return resize_image(image, image.shape[1] * _INPUT_HEIGHT / len(image), _INPUT_HEIGHT)
