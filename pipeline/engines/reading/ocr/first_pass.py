"""Read lines with the compact model, and with PP-OCR where that model is uncertain."""

import re
from itertools import groupby, pairwise
from typing import NamedTuple

from pipeline.engines.reading.images import Pixels
from pipeline.engines.reading.ocr.ctc_decoding import REJECTED_TEXT, RecognitionResult, Token
from pipeline.engines.reading.ocr.line_images import LineBox
from pipeline.engines.reading.ocr.line_reader import RecognizedLine, read_lines
from pipeline.engines.reading.ocr.recognition import LineSegment, recognize_segments
from pipeline.engines.reading.ocr.recognizer_input import COMPACT_OPTIONS, RecognitionOptions

_MIN_WORD_CONFIDENCE = 0.93
_MIN_NUMBER_CONFIDENCE = 0.97
# At this confidence, a number's surplus strokes are broken glyphs, so it needs no retry.
_MIN_COMPLETE_CONFIDENCE = 0.999
_MAX_SPACE_PROBABILITY = 0.1
# In text heights. A narrower gap between two digits may be the side bearing of a 1.
_MIN_DIGIT_GAP = 0.5
# Fractions of the tokens' width that is uncertain, above which PP-OCR reads all of a line or page.
_MAX_UNCERTAIN_LINE_RATIO = 0.6
_MAX_UNCERTAIN_PAGE_RATIO = 0.5
# Two words that may be one number: the gap beside its separator is wide, or the separator is faint.
_SPLIT_NUMBER = re.compile(r"\d[.,:] \d|\d [.,]\d|\d [.,]$|^[.,] \d|\d \d\d\D?$")

# Many fonts draw these letters like 0 and 1, and PP-OCR makes better use of the context.
_DIGIT_HOMOGLYPH = re.compile(r"[OoIl][.,]?\d|\d[.,]?[OoIl]")


class _Phrase(NamedTuple):
    """Consecutive tokens of `line`, from `start_index` up to but excluding `end_index`."""

    line: RecognizedLine
    start_index: int
    end_index: int


def read_printed_lines(
    grayscale: Pixels, line_boxes: list[LineBox], fallback_options: RecognitionOptions
) -> list[RecognizedLine]:
    """Read `line_boxes`. Text that is not clear Latin print is read with `fallback_options`."""
    lines = read_lines(grayscale, line_boxes, COMPACT_OPTIONS)
    for line in lines:
        line.tokens = [
            token._replace(is_incomplete=False)
            if token.confidence >= _MIN_COMPLETE_CONFIDENCE
            else token
            for token in line.tokens
        ]
    is_page_rejected = _measure_uncertain_ratio(lines) > _MAX_UNCERTAIN_PAGE_RATIO
    phrases = [
        phrase
        for line in lines
        for phrase in (
            [_Phrase(line, 0, len(line.tokens))]
            if is_page_rejected or _is_rejected(line)
            else _find_uncertain_phrases(line)
        )
    ]
    segments = [
        LineSegment(line.image, *line.get_phrase_columns(start_index, end_index))
        for line, start_index, end_index in phrases
    ]
    results = recognize_segments(segments, fallback_options)
    # In reverse, because a replacement shifts the indices of the tokens after it.
    for phrase, result in reversed(list(zip(phrases, results, strict=True))):
        _replace_phrase(phrase, result)
    # New instances, because `has_unsupported_script` is cached.
    return [
        RecognizedLine(line.box, line.image, line.tokens, line.unrecognized_columns)
        for line in lines
    ]


def _is_uncertain(token: Token) -> bool:
    has_digits = any(map(str.isdigit, token.text))
    min_confidence = _MIN_NUMBER_CONFIDENCE if has_digits else _MIN_WORD_CONFIDENCE
    return (
        token.confidence < min_confidence
        or token.space_probability > _MAX_SPACE_PROBABILITY
        or REJECTED_TEXT in token.text
        or bool(has_digits and _DIGIT_HOMOGLYPH.search(token.text))
    )


def _measure_uncertain_ratio(lines: list[RecognizedLine]) -> float:
    tokens = [token for line in lines for token in line.tokens]
    uncertain_width = sum(token.right - token.left for token in tokens if _is_uncertain(token))
    return uncertain_width / max(1, sum(token.right - token.left for token in tokens))


def _is_rejected(line: RecognizedLine) -> bool:
    return (
        not line.tokens
        or any(REJECTED_TEXT in token.text for token in line.tokens)
        or _measure_uncertain_ratio([line]) > _MAX_UNCERTAIN_LINE_RATIO
        or line.has_unsupported_script
    )


def _find_uncertain_phrases(line: RecognizedLine) -> list[_Phrase]:
    uncertain_flags = list(map(_is_uncertain, line.tokens))
    for index, (token, next_token) in enumerate(pairwise(line.tokens)):
        is_narrow_gap = next_token.left - token.right < _MIN_DIGIT_GAP * line.image.text_height
        if _SPLIT_NUMBER.search(f"{token.text} {next_token.text}") or (
            is_narrow_gap and (token.text[-1] + next_token.text[0]).isdigit()
        ):
            uncertain_flags[index : index + 2] = True, True
    phrases, end_index = [], 0
    for is_uncertain, flags in groupby(uncertain_flags):
        start_index, end_index = end_index, end_index + len(list(flags))
        if is_uncertain:
            phrases.append(_Phrase(line, start_index, end_index))
    return phrases


def _replace_phrase(phrase: _Phrase, result: RecognitionResult) -> None:
    line, start_index, end_index = phrase
    compact_tokens = line.tokens[start_index:end_index]
    line.tokens[start_index:end_index] = [
        _merge_readings(token, compact_tokens) for token in result.tokens
    ]
    line.unrecognized_columns |= result.unrecognized_columns


def _merge_readings(token: Token, compact_tokens: list[Token]) -> Token:
    """Return `token`, with the higher confidence if one of `compact_tokens` agrees with it."""
    confidences = [
        compact_token.confidence
        for compact_token in compact_tokens
        if compact_token.text == token.text
        and compact_token.left < (token.left + token.right) / 2 < compact_token.right
    ]
    return token._replace(confidence=max([token.confidence, *confidences]))
