"""Map the service's OCR result for a page to a Page."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipeline.domain.fields import Json
from pipeline.domain.pages import Box, Page, Word
from pipeline.domain.validation.typed_values import HIGH_CONFIDENCE_THRESHOLD
from pipeline.engines.reading.reading_order import PositionedWord, arrange_words, normalize_box

# A smaller skew is not corrected.
_MIN_SKEW_DEGREES = 1.0
# A local word with at least this confidence overrides a low-confidence remote word.
_MIN_LOCAL_CONFIDENCE = 0.95


def map_page(local_page: Page, remote_page: Json) -> Page:
    """Merge `remote_page`, the OCR result for an image of `local_page`, into an upright, deskewed
    Page.
    """
    angle = remote_page.get("angle") or 0.0
    quarter_turns = round(-angle / 90)
    skew = -angle - 90 * quarter_turns
    skew = skew if abs(skew) >= _MIN_SKEW_DEGREES else 0.0
    width, height = (
        (local_page.height, local_page.width)
        if quarter_turns % 2
        else (local_page.width, local_page.height)
    )
    page = replace(
        local_page,
        width=width,
        height=height,
        engine="service",
        rotation=(local_page.rotation + 90 * quarter_turns) % 360,
        skew=local_page.skew + skew,
    )

    def position_word(text: str, corners: Sequence[float], confidence: float) -> PositionedWord:
        return PositionedWord(
            text, *_rotate_polygon(corners, local_page, page, 90 * quarter_turns + skew), confidence
        )

    remote_words = [
        position_word(
            word["content"],
            normalize_polygon(word["polygon"], remote_page),
            word.get("confidence") or 0.0,
        )
        for word in remote_page.get("words") or ()
        if word.get("polygon") and word["content"].strip()
    ]
    if quarter_turns:
        # The local OCR ran on a sideways or upside-down page, so discard its words.
        return replace(page, words=arrange_words(remote_words, width, height), unread=())
    local_words = [
        position_word(word.text, _get_corners(word.box), word.confidence)
        for word in local_page.words
    ]
    # The service reads struck-through text like any other.
    struck_words = [position_word("", _get_corners(word.box), 0.0) for word in local_page.struck]
    remote_words = [
        word
        for word in remote_words
        if not any(_is_overlapping(struck_word, word) for struck_word in struck_words)
    ]
    unread_lines = [position_word("", _get_corners(box), 0.0) for box in local_page.unread]
    return replace(
        page,
        words=arrange_words(_merge_words(remote_words, local_words), width, height),
        unread=tuple(
            normalize_box(line[1:5], width, height)
            for line in unread_lines
            if not any(_is_overlapping(line, word) for word in remote_words)
        ),
    )


def normalize_polygon(polygon: Sequence[float], remote_page: Json) -> list[float]:
    """Convert `polygon` (x, y, x, y, ...) from pixels or inches to fractions of `remote_page`."""
    size = remote_page["width"], remote_page["height"]
    return [value / size[index % 2] for index, value in enumerate(polygon)]


def count_confident_characters(words: Sequence[Word]) -> int:
    return sum(len(word.text) for word in words if word.confidence >= HIGH_CONFIDENCE_THRESHOLD)


def _get_corners(box: Box) -> list[float]:
    left, top, right, bottom = box
    return [left, top, right, top, right, bottom, left, bottom]


def _rotate_polygon(
    corners: Sequence[float], source_page: Page, target_page: Page, degrees: float
) -> tuple[float, float, float, float]:
    """Return the bounding box of `corners` after a clockwise rotation by `degrees` about the page
    centre.
    """
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    centered_points = [
        ((x - 0.5) * source_page.width, (y - 0.5) * source_page.height)
        for x, y in zip(corners[::2], corners[1::2], strict=True)
    ]
    xs = [x * cos - y * sin + target_page.width / 2 for x, y in centered_points]
    ys = [x * sin + y * cos + target_page.height / 2 for x, y in centered_points]
    return min(xs), min(ys), max(xs), max(ys)


def _merge_words(
    remote_words: list[PositionedWord], local_words: list[PositionedWord]
) -> Iterator[PositionedWord]:
    """Yield `remote_words`, substituting confident `local_words` where they are missing or
    uncertain.
    """
    kept_words = [
        word
        for word in local_words
        if word.confidence >= _MIN_LOCAL_CONFIDENCE
        and all(
            remote_word.confidence < HIGH_CONFIDENCE_THRESHOLD
            for remote_word in remote_words
            if _is_overlapping(word, remote_word)
        )
    ]
    yield from (
        remote_word
        for remote_word in remote_words
        if not any(_is_overlapping(word, remote_word) for word in kept_words)
    )
    yield from kept_words


def _is_overlapping(first: PositionedWord, second: PositionedWord) -> bool:
    """Return whether `first` and `second` overlap by over half the smaller width and height."""
    overlap_width = min(first.right, second.right) - max(first.left, second.left)
    overlap_height = min(first.bottom, second.bottom) - max(first.top, second.top)
    return 2 * overlap_width > min(
        first.right - first.left, second.right - second.left
    ) and 2 * overlap_height > min(first.bottom - first.top, second.bottom - second.top)
