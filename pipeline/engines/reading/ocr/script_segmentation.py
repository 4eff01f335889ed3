"""Segment a line into Latin and non-Latin phrases, since mixing scripts degrades the OCR of
both.
"""

import re
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from pipeline.engines.reading.ocr.ctc_decoding import Token
from pipeline.engines.reading.ocr.line_images import LineImage, Span
from pipeline.engines.reading.ocr.line_reader import HIGH_CONFIDENCE
from pipeline.engines.reading.ocr.recognition import (
    ACCURATE_OPTIONS,
    LineSegment,
    recognize_segments,
)
from pipeline.engines.reading.ocr.tesseract_arabic import has_arabic_shape

# In text heights: a gap that may separate words, and a gap that always does.
_NARROW_GAP, _WORD_GAP = 0.17, 0.3
_LATIN = re.compile(r"[0-9A-Za-zÀ-ž]")
_LATIN_WORD = re.compile(r"[A-Z][a-z]{3}|[a-z]{6}|[A-Z]{5}|[0-9]{4}")
_ARABIC_AS_LATIN = re.compile(r"[A-Za-zÀ-ž]{1,5}")
_VERY_HIGH_CONFIDENCE = 0.98
# Greater than the slant of italics.
_MIN_SLASH_SLANT = 0.27
# An isolated alef is recognized as one of these characters.
_VERTICAL_STROKE = re.compile(r"[1Iil|]")


class Phrase(NamedTuple):
    span: Span
    is_latin: bool
    # The recognizer's output for this span in isolation.
    tokens: list[Token]


class _Segment(NamedTuple):
    span: Span
    is_latin: bool
    # For an ambiguous segment, the maximum gap across which it adopts a neighbour's script.
    merge_radius: float


def segment_by_script(line_image: LineImage) -> list[Phrase]:
    segments = []
    for word in _split_into_segments(line_image, _WORD_GAP, (0, len(line_image.ink_columns))):
        # A label may be less than a word gap from its value.
        subsegments = (
            []
            if word.is_latin
            else _split_into_segments(line_image, _NARROW_GAP, word.span, min_count=2)
        )
        segments += (
            subsegments
            if any(_is_latin_word(subsegment, line_image) for subsegment in subsegments)
            else [word]
        )
    segments = [
        _reclassify_by_neighbors(line_image, segments, index) for index in range(len(segments))
    ]
    phrases: list[_Segment] = []
    for segment in _merge_ambiguous_segments(segments):
        previous = phrases[-1] if phrases else None
        if (
            previous
            and previous.is_latin == segment.is_latin
            and _measure_gap(previous, segment) < line_image.text_height
        ):
            segment = segment._replace(span=(phrases.pop().span[0], segment.span[1]))
        phrases.append(segment)
    readings = _recognize_spans(line_image, [phrase.span for phrase in phrases])
    return [
        Phrase(phrase.span, phrase.is_latin, tokens)
        for phrase, tokens in zip(phrases, readings, strict=True)
    ]


def _split_into_segments(
    line_image: LineImage, gap_ratio: float, bounds: Span, min_count: int = 1
) -> list[_Segment]:
    if len(spans := line_image.find_ink_spans(gap_ratio, bounds)) < min_count:
        return []
    return [
        _classify_segment(line_image, *span_and_tokens)
        for span_and_tokens in zip(spans, _recognize_spans(line_image, spans), strict=True)
    ]


def _reclassify_by_neighbors(
    line_image: LineImage, segments: list[_Segment], index: int
) -> _Segment:
    """Return `segments[index]`, reclassified as Latin if it is a short word between two Latin
    words.
    """
    segment = segments[index]
    if (
        0 < index < len(segments) - 1
        and segment.span[1] - segment.span[0] < 1.3 * line_image.text_height
    ):
        previous, following = segments[index - 1], segments[index + 1]
        is_close = (
            max(_measure_gap(previous, segment), _measure_gap(segment, following))
            < 2 * _WORD_GAP * line_image.text_height
        )
        if (
            is_close
            and _is_latin_word(previous, line_image)
            and _is_latin_word(following, line_image)
        ):
            return _Segment(segment.span, True, 0)
    return segment


def _is_latin_word(segment: _Segment, line_image: LineImage) -> bool:
    return segment.is_latin and segment.span[1] - segment.span[0] > 1.2 * line_image.text_height


def _measure_gap(previous: _Segment, following: _Segment) -> int:
    return following.span[0] - previous.span[1]


def _recognize_spans(line_image: LineImage, spans: list[Span]) -> list[list[Token]]:
    line_segments = [
        LineSegment(line_image.isolate_span(span), 0, len(line_image.ink_columns)) for span in spans
    ]
    results = recognize_segments(line_segments, ACCURATE_OPTIONS)
    return [[_correct_slash(line_image, token) for token in result.tokens] for result in results]


def _correct_slash(line_image: LineImage, token: Token) -> Token:
    """Replace a slanted "1" `token` with "/". The trailing slash of a bilingual label is misread as
    1.
    """
    if token.text != "1":
        return token
    ink = line_image.pixels[line_image.top : line_image.bottom, token.left : token.right] < 128
    moments = cv2.moments(ink.view(np.uint8))
    return (
        token._replace(text="/") if -moments["mu11"] > _MIN_SLASH_SLANT * moments["mu02"] else token
    )


def _classify_segment(line_image: LineImage, span: Span, tokens: list[Token]) -> _Segment:
    text = "".join(token.text for token in tokens)
    confidence = min((token.confidence for token in tokens), default=0.0)
    letter_count, width = len(_LATIN.findall(text)), (span[1] - span[0]) / line_image.text_height
    covered_width = sum(token.right - token.left for token in tokens) / line_image.text_height
    if covered_width < width - 0.4 * len(tokens) or width > 1.1 * len(text):
        confidence = 0.0
    # Some Arabic words closely resemble "lis" or "plus".
    if _ARABIC_AS_LATIN.fullmatch(text) and confidence < _VERY_HIGH_CONFIDENCE:
        confidence *= not has_arabic_shape(line_image.isolate_span(span))
    if letter_count > 2 and confidence > (0.5 if _LATIN_WORD.search(text) else HIGH_CONFIDENCE):
        return _Segment(span, True, 0)
    if text == "/" or (
        letter_count
        and confidence >= (HIGH_CONFIDENCE if text.isalnum() else _VERY_HIGH_CONFIDENCE)
    ):
        return _Segment(
            span,
            True,
            1.5 * _WORD_GAP * line_image.text_height * bool(_VERTICAL_STROKE.fullmatch(text)),
        )
    return _Segment(span, False, 0 if width > 0.6 else line_image.text_height)


def _merge_ambiguous_segments(segments: list[_Segment]) -> list[_Segment]:
    """Merge ambiguous `segments` into their nearest neighbours, narrowest gap first."""
    segments = list(segments)
    while len(segments) > 1:
        gaps = [
            gap
            if (gap := _measure_gap(previous, following))
            < max(previous.merge_radius, following.merge_radius)
            else np.inf
            for previous, following in pairwise(segments)
        ]
        if min(gaps) == np.inf:
            break
        index = gaps.index(min(gaps))
        pair = segments[index : index + 2]
        dominant_segment = min(pair, key=lambda segment: segment.merge_radius)
        segments[index : index + 2] = [
            dominant_segment._replace(span=(pair[0].span[0], pair[1].span[1]))
        ]
    return segments
