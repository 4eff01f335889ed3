"""Render labelled lines, degrade them like scans, and preprocess them as the pipeline does."""

from functools import partial
from pathlib import Path
from random import Random

import cv2
import numpy as np

from pipeline.engines.reading.images import Pixels
from pipeline.engines.reading.ocr.line_images import LineBox, crop_line_image
from pipeline.engines.reading.ocr.recognizer_input import (
    COMPACT_OPTIONS,
    prepare_input,
    trim_to_ink,
)
from training.recognizer import fonts
from training.recognizer.text_generation import (
    ALPHABET,
    LABELS_BY_VARIANT,
    REJECT,
    generate_foreign_word,
    generate_words,
)

MAX_WIDTH = 640
_CLASS_INDICES = {character: index for index, character in enumerate(ALPHABET)}
# Canvas pixels around the glyphs, for adjacent lines and rules.
_PADDING = 30
_BASELINE_ROW = _PADDING + fonts.BASELINE_ROW
_SCRIPTS = [*fonts.FONTS_BY_SCRIPT, "Arabic", "Arabic", "Arabic", "Arabic", "Han", "Han"]

# A network input, and its class indices.
Sample = tuple[Pixels, list[int]]


def render_samples(root: Path, count: int, seed: str) -> list[Sample]:
    random = Random(seed)
    samples: list[Sample] = []
    while len(samples) < count:
        if sample := _render_sample(random, root):
            samples.append(sample)
    return samples


def _render_sample(random: Random, root: Path) -> Sample | None:
    ink, label = _typeset_line(random, root) if random.random() > 0.012 else _draw_scribble(random)
    is_rejected = not label.strip(REJECT + " ")
    if random.random() < (0.9 if is_rejected else 0.45):
        ink = _warp_glyphs(random, ink, 2 if is_rejected else 0.8)
    left, top, width, height = cv2.boundingRect((ink > 60).view(np.uint8))
    if not width or not set(label) <= _CLASS_INDICES.keys():
        return None
    if random.random() < 0.012 and len(label) > 5:
        ink, label = ink[::-1, ::-1].copy(), " ".join(REJECT for _ in label.split())
        left, top, width, height = cv2.boundingRect((ink > 60).view(np.uint8))
    _add_clutter(random, ink, (left, top, width, height))
    scale = random.choice([random.uniform(11, 24), random.uniform(18, 44)]) / fonts.EM_PIXELS
    x_scale = scale * random.choice([1, 1, random.uniform(0.8, 1.2), random.uniform(0.6, 1.45)])
    page = _simulate_scan(random, ink, x_scale, scale)
    height = max(height, 30)
    line_box = LineBox(
        (left + width / 2) * x_scale,
        (top + height * random.gauss(0.5, 0.04)) * scale,
        (width + random.uniform(6, 36)) * x_scale,
        height * random.uniform(1.05, 1.6) * scale,
        float(np.degrees(random.gauss(0, random.choice([1, 3])) / max(width, 150))),
    )
    line_image = crop_line_image(page, line_box)
    if not line_image.ink_columns.any():
        return None
    start, end = trim_to_ink(line_image, 0, len(line_image.ink_columns))
    image = prepare_input(line_image, COMPACT_OPTIONS, start, end)
    if not 5 * len(label) <= image.shape[1] <= MAX_WIDTH:
        return None
    return image, [_CLASS_INDICES[character] for character in label]


def _typeset_line(random: Random, root: Path) -> tuple[Pixels, str]:
    """Return the ink coverage of a random line, and its label."""
    font = fonts.choose_font(random, root, fonts.PRINT_FONTS)
    bitmap_size = random.choice([11, 13, 16, 16, 24, 24]) if random.random() < 0.17 else 0
    reject_probability = random.choice([0] * 20 + [0.4, 1])
    script = random.choice([*_SCRIPTS, *[""] * 16])
    reject_fonts = {fonts.FONTS_BY_SCRIPT[script]: 1} if script else fonts.HANDWRITING_FONTS
    reject_font = fonts.choose_font(random, root, reject_fonts)
    tracking = random.choice([0, 0, random.uniform(-2, 2), random.uniform(-2.5, 6)])
    space_width = random.uniform(0.85, 1.4)
    is_typewritten = random.random() < (
        0.5 if "Mono" in font.name or "Courier" in font.name else 0.08
    )
    jitter, fading = (random.uniform(0, 1.6), random.uniform(0, 0.6)) if is_typewritten else (0, 0)
    ink = np.zeros((fonts.GLYPH_ROWS + 2 * _PADDING, 2400), np.uint8)
    x, labels = float(_PADDING), []
    for word in generate_words(random, root):
        is_rejected = random.random() < reject_probability
        if is_rejected and script:
            word = generate_foreign_word(random, script)
        elif random.random() < 0.03:
            font = fonts.choose_font(random, root, fonts.PRINT_FONTS)
        style = (reject_font, 0) if is_rejected else (font, bitmap_size)
        glyphs = [
            glyph
            for character in word + " "
            if (glyph := fonts.rasterize_glyph(style[0], character, style[1]))
        ]
        if len(glyphs) <= len(word) or x + sum(glyph.advance + 8 for glyph in glyphs) > 2200:
            continue
        for glyph in glyphs[:-1]:
            row = _PADDING + round(random.gauss(0, jitter))
            column = round(x + random.gauss(0, 0.3 + 0.7 * jitter))
            target = ink[row : row + fonts.GLYPH_ROWS, column : column + glyph.pixels.shape[1]]
            pixels = cv2.convertScaleAbs(glyph.pixels, alpha=1 - fading * random.random())
            np.maximum(target, pixels, out=target)
            x += glyph.advance + (0 if is_rejected else tracking)
        x += max(glyphs[-1].advance, 11) * space_width + 2 * max(tracking, 0)
        x += random.choice([0] * 7 + [random.uniform(0, 50)])
        labels.append(REJECT if is_rejected else word.translate(LABELS_BY_VARIANT))
    return ink[:, : round(x) + 2 * _PADDING].copy(), " ".join(labels)


def _draw_scribble(random: Random) -> tuple[Pixels, str]:
    """Return the ink coverage of a random pen stroke, and the label that rejects it."""
    point_count = random.randint(6, 60)
    points = [
        (
            _PADDING + 30 + 6 * index + random.gauss(0, 6),
            _BASELINE_ROW - 14 + random.gauss(0, random.choice([7, 7, 16])),
        )
        for index in range(point_count)
    ]
    curve = cv2.resize(np.float32(points), (2, 8 * point_count), interpolation=cv2.INTER_CUBIC)
    ink = np.zeros((fonts.GLYPH_ROWS + 2 * _PADDING, 6 * point_count + 4 * _PADDING), np.uint8)
    cv2.polylines(ink, [curve.astype(np.int32)], False, (255,), random.randint(1, 4), cv2.LINE_AA)
    return ink, REJECT


def _warp_glyphs(random: Random, ink: Pixels, max_displacement: float) -> Pixels:
    """Vary the glyph shapes and bend the baseline of `ink`, to generalize to other typefaces."""
    generator = np.random.default_rng(random.getrandbits(32))
    rows, columns = ink.shape
    x, y = np.meshgrid(np.arange(columns, dtype=np.float32), np.arange(rows, dtype=np.float32))
    for coordinates in (x, y):
        noise = _generate_noise(generator, ink.shape, random.choice([10, 16, 24]))
        coordinates += noise * random.uniform(0.3, 1.5) * max_displacement
    x += (y - _BASELINE_ROW) * random.gauss(0, 0.05 * max_displacement**2)
    y += _generate_noise(generator, (1, columns), 300) * random.choice([0, 0, 3])
    return cv2.remap(ink, x, y, cv2.INTER_LINEAR)


def _generate_noise(
    generator: np.random.Generator, shape: tuple[int, ...], cell_size: float
) -> Pixels:
    cells = [int(side / cell_size) + 2 for side in shape]
    return cv2.resize(generator.standard_normal(cells, np.float32), shape[::-1])


def _add_clutter(random: Random, ink: Pixels, bounds: tuple[int, int, int, int]) -> None:
    """Draw adjacent lines, rules and specks into `ink`, around the text at `bounds`."""
    left, top, width, height = bounds
    text = ink.copy()
    for direction in (-1, 1):
        if random.random() < 0.3:
            offset = direction * (max(height, 42) + random.randint(1, 18))
            matrix = np.array([[-1, 0, ink.shape[1] + random.uniform(-90, 90)], [0, 1, offset]])
            np.maximum(ink, cv2.warpAffine(text, matrix, ink.shape[::-1]), out=ink)
    for row, probability in (
        (_BASELINE_ROW + random.randint(-3, 16), 0.15),
        (top - random.randint(3, 14), 0.05),
    ):
        if random.random() < probability:
            columns = np.arange(ink.shape[1])
            period = random.choice([1, 1, 1, random.randint(6, 22)])
            rule = (columns % period <= period / 2) * np.uint8(random.randint(90, 255))
            rows = ink[row : row + random.randint(1, 4)]
            np.maximum(rows, rule, out=rows)
    for column in (left - random.randint(5, 16), left + width + random.randint(3, 14)):
        if random.random() < 0.04:
            ink[random.choice([0, top - 8]) :, column : column + random.randint(1, 3)] = 220
    if random.random() < 0.03:
        x = random.randint(left, left + width)
        ends = [(x + random.randint(-150, 150), row) for row in (0, len(ink))]
        cv2.line(ink, *ends, (random.randint(90, 255),), random.randint(1, 3), cv2.LINE_AA)
    for _ in range(random.choice([0] * 6 + [2, 8])):
        center = random.randrange(ink.shape[1]), random.randrange(len(ink))
        cv2.circle(ink, center, random.choice([1, 1, 2]), (random.randint(80, 255),), -1)


def _simulate_scan(random: Random, ink: Pixels, x_scale: float, y_scale: float) -> Pixels:
    generate_noise = partial(_generate_noise, np.random.default_rng(random.getrandbits(32)))
    coverage = ink.astype(np.float32) / 255
    if random.random() < 0.35:
        # Ink spread or erosion changes the stroke width.
        coverage = cv2.GaussianBlur(coverage, (0, 0), random.uniform(0.8, 1.6))
        coverage = np.clip((coverage - random.uniform(0, 0.3)) * random.uniform(1.5, 3.5), 0, 1)
    elif random.random() < 0.12:
        # A thermal printer has thin strokes. The blend keeps hairlines visible.
        coverage = 0.25 * coverage + 0.75 * cv2.erode(coverage, np.ones((2, 2), np.uint8))
    if random.random() < 0.3:
        # A worn ribbon or faded thermal paper leaves gaps in the strokes.
        wear = generate_noise(coverage.shape, random.choice([2, 3, 5, 9, 25]))
        coverage *= np.clip(0.9 + wear * random.uniform(0.1, 0.5), 0, 1)
    if random.random() < 0.06:
        # Failed elements of a thermal print head leave white columns.
        coverage *= generate_noise((1, coverage.shape[1]), 2.5) < random.uniform(1, 2)
    if random.random() < 0.04:
        period = random.uniform(3, 5.5)
        coverage *= (np.arange(len(coverage)) % period < 0.65 * period)[:, None]
    coverage = cv2.resize(coverage, None, fx=x_scale, fy=y_scale, interpolation=cv2.INTER_AREA)
    sigma = random.uniform(0.1, 0.5 + random.choice([0.7, 1.6]) * y_scale)
    coverage = cv2.GaussianBlur(coverage, (0, 0), sigma) ** random.uniform(0.7, 1.4)
    if y_scale > 0.4 and random.random() < 0.15:
        threshold = random.uniform(0.25, 0.55) * coverage.max()
        noise = generate_noise(coverage.shape, 1) * random.uniform(0, 0.07)
        coverage = (coverage + noise > threshold).astype(np.float32)
    background = random.uniform(170, 262)
    contrast = background * random.choice([random.uniform(0.75, 1), random.uniform(0.3, 1)])
    page = background - contrast * coverage
    page += (
        generate_noise(page.shape, random.choice([1, 1, 2]))
        * contrast
        * random.uniform(0, 0.25) ** 2
    )
    page += generate_noise(page.shape, 1) * random.uniform(0, 5)
    page += generate_noise(page.shape, 25) * random.choice([0, 0, 5])
    page = page.clip(0, 255).astype(np.uint8)
    if random.random() < 0.6:
        jpeg = cv2.imencode(".jpg", page, [cv2.IMWRITE_JPEG_QUALITY, random.randint(30, 90)])[1]
        page = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
    return page
