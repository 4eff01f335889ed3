"""Recognize the words of a line image, with their positions and confidences."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.engines.reading.images import Pixels
from pipeline.engines.reading.ocr.ctc_decoding import (
    RecognitionResult,
    StepPredictions,
    classify_compact_steps,
    classify_steps,
    compute_step_probabilities,
    decode_tokens,
)
from pipeline.engines.reading.ocr.lattices import Lattice, build_lattice
from pipeline.engines.reading.ocr.line_images import LineImage
from pipeline.engines.reading.ocr.models import loader
from pipeline.engines.reading.ocr.recognizer_input import (
    COMPACT_OPTIONS,
    RecognitionOptions,
    prepare_input,
    trim_to_ink,
)


class LineSegment(NamedTuple):
    """A column range of a line image."""

    image: LineImage
    start: int
    end: int


# Dense, clean print is read at a small height. Other text needs more rows, but is sparser.
SMALL_OPTIONS = RecognitionOptions("quick", 24, 0.85, 10)
MEDIUM_OPTIONS = RecognitionOptions("quick", 32, 0.75, 11)
ACCURATE_OPTIONS = RecognitionOptions("careful", 48, 0.7, 19)
# Keyed by the input height of the first pass.
RETRY_OPTIONS_BY_HEIGHT = {
    24: RecognitionOptions("quick", 32, 0.75, 14),
    32: RecognitionOptions("quick", 48, 0.7, 19),
}

_MAX_BATCH_WIDTH = 640


def recognize_segments(
    segments: Sequence[LineSegment], options: RecognitionOptions
) -> list[RecognitionResult]:
    trimmed_segments = [
        LineSegment(line_image, *trim_to_ink(line_image, start, end))
        for line_image, start, end in segments
    ]
    images = [
        prepare_input(line_image, options, start, end)
        for line_image, start, end in trimmed_segments
    ]
    predictions: dict[int, StepPredictions] = {}
    for batch in _batch_by_width(images):
        batch_images = np.stack([images[index] for index in batch])
        if options == COMPACT_OPTIONS:
            results = map(classify_compact_steps, loader.run_compact_model(batch_images))
        else:
            results = map(classify_steps, loader.run_model(options.network, batch_images))
        predictions.update(zip(batch, results, strict=True))
    return [
        decode_tokens(predictions[index], *segment)
        for index, segment in enumerate(trimmed_segments)
    ]


def recognize_lattice(line_image: LineImage, options: RecognitionOptions) -> Lattice:
    """Return the probabilities of all readings of `line_image`, not only the best one."""
    start, end = trim_to_ink(line_image, 0, len(line_image.ink_columns))
    image = prepare_input(line_image, options, start, end)
    return build_lattice(
        *compute_step_probabilities(loader.run_model(options.network, image[None])[0])
    )


def _batch_by_width(images: list[Pixels]) -> Iterator[list[int]]:
    """Yield index batches of equally wide `images`.

    A model call's overhead equals several characters.
    """
    indices_by_width: dict[int, list[int]] = {}
    for index, image in enumerate(images):
        indices_by_width.setdefault(image.shape[1], []).append(index)
    for width, indices in indices_by_width.items():
        batch_size = max(1, _MAX_BATCH_WIDTH // width)
        yield from (
            indices[start : start + batch_size] for start in range(0, len(indices), batch_size)
        )
