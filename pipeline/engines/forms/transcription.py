"""Transcribe token spans with their risks, running OCR again on each line of a scan."""

import cmath
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median

from pipeline.domain.pages import Box, Page, Word
from pipeline.engines.forms.combs import is_comb_line, join_comb_text
from pipeline.engines.forms.pixel_checks import InkAnalyzer, InkComponent
from pipeline.engines.forms.rescoring import (
    HIGH_OCR_CONFIDENCE,
    LineContext,
    is_settled,
    rescore_line,
)
from pipeline.engines.forms.risks import SEVERE_RISK, SUSPICION_RISK, Risks
from pipeline.engines.forms.tokens import (
    Rect,
    Span,
    TokenizedPage,
    build_comparison_key,
    build_match_key,
    enclose_rects,
    get_span_rect,
    group_into_runs,
    join_token_text,
    tokenize_page,
)
from pipeline.engines.forms.value_patterns import ValuePattern
from pipeline.engines.reading.ocr.lattices import Lattice, LineRequest

OcrRetryCallback = Callable[[Page, Box], list[Word]]
LatticeCallback = Callable[[Page, LineRequest], Lattice]

# Without a lattice, a line must reach the first threshold if no retry is possible, or the second if
# both results agree.
_MIN_CONFIDENCE_WITHOUT_RETRY = 0.9
_MIN_CONFIDENCE_WITH_AGREEMENT = 0.8
_MAX_OCR_RETRIES = 40
_MAX_RESCORED_LINES = 200
# Below this risk after the fast model, the accurate model is not run.
_NEGLIGIBLE_RISK = 0.01
_MAX_CONFIRMED_RISK = 0.05
_UNUSUAL_GAP_RISK = 0.05
# The horizontal margins, in text heights, for the fast and the accurate model. The wider one finds
# characters that the first pass missed.
_LINE_MARGINS = (0.35, 1.2)
_LAST_LATIN_CHARACTER = "\N{LATIN SMALL LETTER LONG S}"


@dataclass(frozen=True)
class Transcription:
    text: str
    # The confidence of the first OCR pass.
    confidence: float
    rect: Rect
    risks: Risks = field(default_factory=dict)
    # The text without the influence of known values. Empty if they were not used.
    image_text: str = ""

    def add_risk(self, cause: str | None, risk: float = SUSPICION_RISK) -> Transcription:
        return replace(self, risks=self.risks | {cause: risk}) if cause else self


@dataclass
class Transcriber:
    tokenized_page: TokenizedPage
    retry_ocr: OcrRetryCallback | None
    read_lattice: LatticeCallback | None = None
    remaining_retries: int = _MAX_OCR_RETRIES
    remaining_rescorings: int = _MAX_RESCORED_LINES

    @cached_property
    def ink_analyzer(self) -> InkAnalyzer:
        return InkAnalyzer(self.tokenized_page)

    def transcribe_span(self, span: Span, value_pattern: ValuePattern) -> Transcription:
        runs = _group_into_lines(span, self.tokenized_page.text_height)
        lines: list[Transcription] = []
        for run in runs:
            prefix = " ".join(line.text for line in lines)
            lines.append(self._transcribe_line(run, value_pattern, prefix, run is runs[-1]))
        text = value_pattern.trim_punctuation(" ".join(line.text for line in lines))
        risks = {
            cause: 1 - math.prod(1 - line.risks.get(cause, 0) for line in lines)
            for cause in dict.fromkeys(cause for line in lines for cause in line.risks)
        }
        confidence = min(line.confidence for line in lines)
        rect = enclose_rects(line.rect for line in lines)
        image_text = " ".join(line.image_text or line.text for line in lines)
        result = Transcription(text, confidence, rect, risks, image_text)
        if self.has_unrecognized_text(get_span_rect(span)):
            result = result.add_risk("unread", SEVERE_RISK)
        # A comb has boxes to spare, so a shorter value is normal if a second pass confirms it.
        is_confirmed = value_pattern.is_comb and risks.get("ocr", 1) < _MAX_CONFIRMED_RISK
        if (
            confidence < HIGH_OCR_CONFIDENCE
            and not is_confirmed
            and value_pattern.has_unexpected_digit_count(text)
        ):
            result = result.add_risk("digit-count")
        return result

    def retry_region(self, rect: Rect, target_tokens: Span = ()) -> Span:
        """Rerun OCR on `rect` at a higher resolution, dropping words that belong to adjacent
        tokens.
        """
        if (
            not self.retry_ocr
            or self.remaining_retries <= 0
            or self.tokenized_page.page.engine == "text"
        ):
            return ()
        self.remaining_retries -= 1
        area = rect.add_padding(
            0.15 * self.tokenized_page.text_height, 0.1 * self.tokenized_page.text_height
        )
        words = self.retry_ocr(self.tokenized_page.page, self.tokenized_page.rect_to_box(area))
        other_rects = [
            token.rect for token in self.tokenized_page.tokens if token not in target_tokens
        ]

        def is_in_target(token_rect: Rect) -> bool:
            overlaps_other_token = any(
                other_rect.contains_point(token_rect.x, token_rect.y) for other_rect in other_rects
            )
            accepted_area = (
                rect.add_padding(-0.25 * self.tokenized_page.text_height, 0)
                if overlaps_other_token
                else area
            )
            return accepted_area.contains_point(token_rect.x, token_rect.y) and not (
                overlaps_other_token and not target_tokens
            )

        return tuple(
            new_token
            for new_token in tokenize_page(self.tokenized_page.page, words).tokens
            if is_in_target(new_token.rect)
        )

    def has_unrecognized_text(self, rect: Rect) -> bool:
        area = rect.add_padding(
            self.tokenized_page.text_height, -0.2 * self.tokenized_page.text_height
        )
        return any(
            area.get_horizontal_gap(unrecognized_rect)
            == area.get_vertical_gap(unrecognized_rect)
            == 0
            for unrecognized_rect in self._unrecognized_rects
        )

    @cached_property
    def _unrecognized_rects(self) -> list[Rect]:
        """The text that no engine could read. OCR also reports tick boxes as such text."""
        page = self.tokenized_page.page
        checkboxes = (*page.checkboxes, *page.unlabelled_checkboxes)
        return [
            self.tokenized_page.box_to_rect(box)
            for box in page.unread
            if not any(box.has_center_of(checkbox.box) for checkbox in checkboxes)
        ]

    def _transcribe_line(
        self, run: Span, value_pattern: ValuePattern, prefix: str, is_final: bool
    ) -> Transcription:
        is_comb = value_pattern.is_comb or is_comb_line(run)
        text, rect = (join_comb_text if is_comb else join_token_text)(run), get_span_rect(run)
        confidence = min(
            [token.confidence for token in run if token.key] or [token.confidence for token in run]
        )
        # Struck-out words are erased from the image that OCR is repeated on.
        if self.tokenized_page.page.engine == "text" or self.ink_analyzer.has_struck_word(run):
            return Transcription(text, confidence, rect)
        faint_rects = [
            component.rect
            for component in self.ink_analyzer.components
            if self._is_line_continuation(rect, component) and not is_comb
        ]
        area = enclose_rects([rect, *faint_rects])
        line = LineContext(text, confidence, prefix, is_final)
        if not self._can_rescore(text):
            result = self._compare_with_retry(run, text, value_pattern, area, bool(faint_rects))
        elif not (faint_rects or is_comb) and is_settled(line, value_pattern):
            risk = min((1 - confidence) / 4, _NEGLIGIBLE_RISK / 2)
            result = Transcription(text, confidence, rect, {"ocr": risk})
        else:
            result = self._rescore_line(run, line, value_pattern, area, is_comb)
        return result.add_risk("faint" if faint_rects else None)

    def _can_rescore(self, text: str) -> bool:
        """Return whether the local recognizer read `text` and has lattices for its script."""
        return (
            self.read_lattice is not None
            and self.remaining_rescorings > 0
            and self.tokenized_page.page.engine == "ocr"
            and not any(char.isalnum() and char > _LAST_LATIN_CHARACTER for char in text)
        )

    def _rescore_line(
        self, run: Span, line: LineContext, value_pattern: ValuePattern, area: Rect, is_comb: bool
    ) -> Transcription:
        assert self.read_lattice
        self.remaining_rescorings -= 1
        # The position of a boundary inside an OCR word is estimated, so the word is read whole.
        before, after = self._find_attached_tokens(run)
        line = line._replace(
            leading_text=join_token_text(before), trailing_text=join_token_text(after)
        )
        run = (*before, *run, *after)
        crop_area = enclose_rects([area, get_span_rect(run)])
        lattices = []
        for is_accurate in (False, True):
            request = self._build_line_request(run, crop_area, is_accurate, is_comb)
            lattices.append(self.read_lattice(self.tokenized_page.page, request))
            if is_accurate or (
                line.confidence >= _MIN_CONFIDENCE_WITHOUT_RETRY and crop_area == get_span_rect(run)
            ):
                text, risks, image_text = rescore_line(line, lattices, value_pattern)
                is_unchanged = build_comparison_key(text) == build_comparison_key(line.text)
                if (
                    risks["ocr"] < _NEGLIGIBLE_RISK
                    and is_unchanged
                    and not value_pattern.detect_ocr_error(text)
                ):
                    break
        if is_comb and " " not in line.text:
            text = text.replace(" ", "")
        error_cause = value_pattern.detect_ocr_error(text)
        # A mark is unlikely to be lost between digits if no example has one there.
        is_plain_gap = error_cause == "digit-gap" and not value_pattern.has_digit_separators
        is_near_known = value_pattern.language_model.has_near_known_word(text)
        return (
            Transcription(text, line.confidence, area, risks, image_text)
            .add_risk(error_cause, _UNUSUAL_GAP_RISK if is_plain_gap else SUSPICION_RISK)
            .add_risk("near-known" if is_near_known else None)
        )

    def _find_attached_tokens(self, run: Span) -> tuple[Span, Span]:
        """Return the tokens before and after `run` that share an OCR word with it."""
        tokens, start, end = self.tokenized_page.tokens, run[0].index, run[-1].index + 1
        while start and tokens[start].is_attached:
            start -= 1
        while end < len(tokens) and tokens[end].is_attached:
            end += 1
        return tokens[start : run[0].index], tokens[run[-1].index + 1 : end]

    def _build_line_request(
        self, run: Span, area: Rect, is_accurate: bool, is_comb: bool
    ) -> LineRequest:
        height = median(token.rect.bottom - token.rect.top for token in run)
        y, margin = (run[0].rect.y + run[-1].rect.y) / 2, _LINE_MARGINS[is_accurate] * height
        left, right = area.left - margin, area.right + margin
        for token in self.tokenized_page.tokens:
            if abs(token.rect.y - y) < 0.6 * height and token not in run:
                half_gap = area.get_horizontal_gap(token.rect) / 2
                if token.rect.x < area.x:
                    left = max(left, area.left - half_gap)
                else:
                    right = min(right, area.right + half_gap)
        direction = run[-1].centre - run[0].centre
        return LineRequest(
            self.tokenized_page.rect_to_box(Rect(left, y - height / 2, right, y + height / 2)),
            math.degrees(cmath.phase(direction)) if direction.real > 3 * height else 0.0,
            is_accurate,
            is_comb,
        )

    def _compare_with_retry(
        self, run: Span, text: str, value_pattern: ValuePattern, area: Rect, has_faint_ink: bool
    ) -> Transcription:
        """Transcribe `run` without lattices: an uncertain line must read the same in a retry."""
        first = _transcribe_tokens(run, text, value_pattern, area)
        if first.confidence >= HIGH_OCR_CONFIDENCE and not first.risks and not has_faint_ink:
            return first
        if not (retry_tokens := self.retry_region(area, run)):
            is_acceptable = first.confidence >= _MIN_CONFIDENCE_WITHOUT_RETRY
            return first.add_risk(None if is_acceptable else "ocr")
        join_text = join_comb_text if value_pattern.is_comb else join_token_text
        retry = _transcribe_tokens(retry_tokens, join_text(retry_tokens), value_pattern, area)
        best = max(first, retry, key=lambda result: result.confidence - 0.2 * bool(result.risks))
        if has_faint_ink and len(build_match_key(retry.text)) > len(build_match_key(first.text)):
            return retry
        if build_comparison_key(first.text) != build_comparison_key(retry.text):
            return best.add_risk("disagreement")
        min_confidence = min(first.confidence, retry.confidence)
        if (
            min_confidence if value_pattern.is_often_misread else best.confidence
        ) < _MIN_CONFIDENCE_WITH_AGREEMENT:
            return best.add_risk("ocr")
        # The first pass had the full line, so prefer its spacing and punctuation if confident.
        is_confident = first.confidence >= _MIN_CONFIDENCE_WITHOUT_RETRY and not first.risks
        return first if is_confident else best

    def _is_line_continuation(self, line_rect: Rect, component: InkComponent) -> bool:
        is_same_row = line_rect.contains_point(line_rect.x, component.rect.y)
        return (
            component.kind == "writing"
            and is_same_row
            and line_rect.get_horizontal_gap(component.rect) < 2 * self.tokenized_page.text_height
        )


def _group_into_lines(span: Span, text_height: float) -> list[Span]:
    """Group `span` into runs, joining those that only a short gap or a ruled line separates."""
    lines: list[Span] = []
    for run in group_into_runs(span):
        offset = run[0].rect.left - lines[-1][-1].rect.right if lines else -1
        if 0 <= offset < 3 * text_height and (
            abs(run[0].rect.y - lines[-1][-1].rect.y) < 0.5 * text_height
        ):
            lines[-1] += run
        else:
            lines.append(run)
    return lines


def _transcribe_tokens(
    run: Span, source_text: str, value_pattern: ValuePattern, rect: Rect
) -> Transcription:
    """Transcribe `run`, raising the confidence of words that also occur in the examples."""
    confidences = [
        token.confidence**0.25 if value_pattern.is_known_word(token.key) else token.confidence
        for token in run
        if token.key
    ]
    confidence = min(confidences or [token.confidence for token in run])
    text = value_pattern.normalize_typewriter_digits(source_text)
    corrected_text = value_pattern.correct_ocr_errors(
        text, confidence >= _MIN_CONFIDENCE_WITHOUT_RETRY
    )
    is_corrected = build_comparison_key(corrected_text) != build_comparison_key(text)
    return Transcription(corrected_text, confidence, rect).add_risk(
        "corrected" if is_corrected else value_pattern.detect_ocr_error(corrected_text)
    )
