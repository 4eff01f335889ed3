"""The value selected for a field, before conversion to a `Field`."""

from dataclasses import dataclass, replace

from pipeline.domain.fields import Field
from pipeline.engines.invoices.text_layout import Span

# The minimum confidence at which validation publishes a value without review.
_MIN_PUBLISH_CONFIDENCE = 0.8
# Only a value below this confidence is stored with its alternatives and reasons.
_MAX_EXPLAINED_CONFIDENCE = 0.95
_OCR_REASON = "Its characters are hard to read."
CONFIDENCE_VERY_HIGH = 0.97
CONFIDENCE_HIGH = 0.88
CONFIDENCE_LOW = 0.6
CONFIDENCE_VERY_LOW = 0.4


@dataclass(frozen=True)
class FieldSelection:
    value: str
    # None for a value derived from other values.
    span: Span | None
    # Confidence that the correct span was selected. `to_field` applies the OCR confidence.
    confidence: float
    # Whether an equation, a check digit or a second occurrence confirms the characters.
    is_confirmed: bool = False
    # A competing value with a similar score, as printed.
    runner_up: str | None = None
    # Free text tolerates a wrong character, unlike a number.
    is_free_text: bool = False
    # Whether a ranker computed `confidence`, which then includes the risk of an OCR error.
    is_calibrated: bool = False
    # The next most probable values, best first.
    alternatives: tuple[FieldSelection, ...] = ()
    # Sentences that tell a reviewer why the value may be wrong.
    reasons: tuple[str, ...] = ()

    @property
    def has_low_ocr_confidence(self) -> bool:
        """Whether the OCR confidence alone is below the publication threshold."""
        return self._calibrated_ocr_confidence < _MIN_PUBLISH_CONFIDENCE

    def cap_confidence(self) -> FieldSelection:
        return replace(self, confidence=min(self.confidence, CONFIDENCE_LOW))

    def to_field(self) -> Field:
        confidence = self.confidence
        if not self.is_calibrated:
            confidence = min(confidence, self._calibrated_ocr_confidence)
        if self.span is None:
            cell = Field(self.value, "", confidence, origin="derived")
        else:
            page_number = self.span.line.page.number
            cell = Field(self.value, self.span.text, confidence, page_number, self.span.box)
        if confidence >= _MAX_EXPLAINED_CONFIDENCE or not self.is_calibrated:
            return cell
        return replace(
            cell,
            alternatives=tuple(
                replace(alternative.to_field(), reasons=()) for alternative in self.alternatives
            ),
            reasons=(*self.reasons, *[_OCR_REASON] * self.has_low_ocr_confidence),
        )

    @property
    def _calibrated_ocr_confidence(self) -> float:
        """The OCR confidence, corrected for overconfidence: a code scored 0.95 maps to the
        publication threshold.
        """
        if self.span is None or self.is_confirmed:
            return 1.0
        if self.is_free_text:
            return max(
                0.1,
                min(1 - 1.5 * (1 - self.span.mean_ocr_confidence), 0.25 + self.span.ocr_confidence),
            )
        return max(0.1, 1 - 4 * (1 - self.span.ocr_confidence))
