"""Select the value of a field from its candidates, with a calibrated confidence."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from pipeline.engines.invoices.field_selection import CONFIDENCE_LOW, FieldSelection
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.ranking.matching import is_same_value
from pipeline.engines.invoices.ranking.model import (
    ABSENT_PREFIX,
    Features,
    Layout,
    Prediction,
    RankingInput,
    load_model,
)
from pipeline.engines.invoices.ranking.profile_features import (
    describe_candidates,
    explain_profile_conflict,
    get_settled_confidence,
    select_open_defects,
)
from pipeline.engines.invoices.supplier_hints import SupplierHint
from pipeline.engines.invoices.text_layout import Span

_MAX_ALTERNATIVES, _MIN_ALTERNATIVE_PROBABILITY = 3, 0.01
# No value is certain, and `MAILROOM_MIN_CONFIDENCE=1` must send every document to review.
_MAX_CONFIDENCE = 0.999

_recorded_inputs: ContextVar[dict[str, RankingInput] | None] = ContextVar("inputs", default=None)


@dataclass(frozen=True)
class Candidate[Source]:
    # Normalized, as it would be published.
    value: str
    # None for a value derived from other values.
    span: Span | None
    features: Features
    # The caller's own object for this candidate.
    source: Source
    # Whether an equation, a check digit or a second occurrence confirms the characters.
    is_confirmed: bool = False


@dataclass(frozen=True)
class Ranking[Source]:
    best: Candidate[Source]
    selection: FieldSelection
    # The features of `best`, with those from OCR and the supplier's profile.
    features: Features


@dataclass(frozen=True)
class Ranker:
    """The ranker of the field `field_name`, whose weights are in `weights/<field_name>.json`."""

    field_name: str
    # Below this confidence, the field counts as not on the page.
    min_confidence: float = 0.02
    # Maps a feature name to the sentence that tells a reviewer why it makes a value doubtful.
    reasons: Mapping[str, str] = field(default_factory=dict)
    # Features that show a value to be incomplete or garbled, so that it needs review whatever its
    # score. They cannot be fitted: labelled documents have too few, and names match inexactly.
    defects: Collection[str] = ()

    def rank[Source](
        self,
        candidates: Sequence[Candidate[Source]],
        invoice_text: InvoiceText,
        document_type: str,
        hint: SupplierHint,
        context: Features | None = None,
    ) -> Ranking[Source] | None:
        """Return the best of `candidates`, or None if the field is not on the page.

        `context` describes the whole document, and shifts the probability that no candidate is
        correct.
        """
        absent_features = {"bias": 1.0, **(context or {})}
        profile_features = describe_candidates(
            self.field_name, [(item.value, item.span) for item in candidates], invoice_text, hint
        )
        ranking_input = RankingInput(
            self.field_name,
            Layout(document_type == "receipt", invoice_text.is_short_document),
            [candidate.value for candidate in candidates],
            list(map(self._collect_features, candidates, profile_features, strict=True)),
            {ABSENT_PREFIX + name: value for name, value in absent_features.items() if value},
        )
        if (recorded_inputs := _recorded_inputs.get()) is not None:
            recorded_inputs[self.field_name] = ranking_input
        if not candidates:
            return None
        model = load_model(self.field_name)
        prediction = model.predict(ranking_input)
        confidence = min(model.calibrate(ranking_input, prediction), _MAX_CONFIDENCE)
        best_features = ranking_input.features[prediction.best_index]
        confidence = max(confidence, get_settled_confidence(best_features, prediction.probability))
        conflict = explain_profile_conflict(model, ranking_input, prediction)
        if conflict or select_open_defects(self.defects, best_features):
            confidence = min(confidence, CONFIDENCE_LOW)
        if confidence < self.min_confidence:
            return None
        best = candidates[prediction.best_index]
        selection = FieldSelection(
            best.value,
            best.span,
            confidence,
            best.is_confirmed,
            is_free_text=self.field_name.endswith("_name"),
            is_calibrated=True,
            alternatives=self._find_alternatives(candidates, prediction, confidence),
            reasons=(
                *(reason for name, reason in self.reasons.items() if name in best_features),
                *filter(None, [conflict]),
            ),
        )
        return Ranking(best, selection, best_features)

    def _collect_features[Source](
        self, candidate: Candidate[Source], profile_features: Features
    ) -> Features:
        features = {name: value for name, value in candidate.features.items() if value}
        features |= profile_features
        if candidate.span and candidate.span.line.is_scanned:
            if candidate.is_confirmed:
                features["ocr_confirmed"] = 1.0
            else:
                # The square root spreads the OCR confidences, most of which are close to 1.
                features["ocr_unconfirmed"] = 1.0
                features["ocr_worst_word"] = 3 * max(0, 1 - candidate.span.ocr_confidence) ** 0.5
                features["ocr_mean"] = 3 * max(0, 1 - candidate.span.mean_ocr_confidence) ** 0.5
        return features

    def _find_alternatives[Source](
        self, candidates: Sequence[Candidate[Source]], prediction: Prediction, confidence: float
    ) -> tuple[FieldSelection, ...]:
        """Return the next most probable distinct values, which share `1 - confidence`."""
        probabilities = prediction.candidate_probabilities
        scale = (1 - confidence) / max(1 - prediction.probability, 1 - confidence)
        values = [candidates[prediction.best_index].value]
        alternatives: list[FieldSelection] = []
        for index in sorted(range(len(candidates)), key=lambda index: -probabilities[index]):
            candidate, probability = candidates[index], scale * probabilities[index]
            if probability < _MIN_ALTERNATIVE_PROBABILITY or len(alternatives) == _MAX_ALTERNATIVES:
                break
            if not any(is_same_value(self.field_name, candidate.value, value) for value in values):
                values.append(candidate.value)
                alternatives.append(
                    FieldSelection(candidate.value, candidate.span, probability, is_calibrated=True)
                )
        return tuple(alternatives)


@contextmanager
def record_ranking_inputs() -> Iterator[dict[str, RankingInput]]:
    """Collect the last input of each ranker that runs in the `with` block, by field name."""
    recorded_inputs: dict[str, RankingInput] = {}
    with _recorded_inputs.set(recorded_inputs):
        yield recorded_inputs
