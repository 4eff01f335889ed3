"""The model of one form type: its templates, value patterns and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pipeline.domain.form_evidence import ApprovedCard
from pipeline.engines.forms.combs import is_comb_sample
from pipeline.engines.forms.correction_history import CorrectionHistory, collect_histories
from pipeline.engines.forms.field_profiles import KnownValues, collect_known_values
from pipeline.engines.forms.risks import Calibration, iter_card_outcomes
from pipeline.engines.forms.templates import (
    FormTemplate,
)
from pipeline.engines.forms.tokens import (
    Span,
    build_match_key,
    join_token_text,
)
from pipeline.engines.forms.training import MAX_TRIAL_COUNT, run_trial
from pipeline.engines.forms.value_patterns import ValuePattern, fit_value_pattern


@dataclass(frozen=True, eq=False)
class FormModel:
    templates: list[FormTemplate]
    # Newest first.
    approved_cards: Sequence[ApprovedCard] = ()

    @cached_property
    def value_patterns(self) -> dict[tuple[str | None, str], ValuePattern]:
        """Value patterns keyed by (table, column) or (None, field)."""
        samples_by_key: dict[tuple[str | None, str], list[tuple[str, Span]]] = {}
        for template in self.templates:
            for table, _, name, text, span in template.iter_values():
                samples_by_key.setdefault((table, name), []).append((text, span))
        template_names = {template.name for template in self.templates}
        histories = collect_histories(self.approved_cards)
        other_cards = [card for card in self.approved_cards if card.id not in template_names]
        return {
            key: _fit_field_pattern(
                samples,
                [text for card in other_cards for text in card.get_texts(*key)],
                histories[key],
            )
            for key, samples in samples_by_key.items()
        }

    @cached_property
    def known_values(self) -> KnownValues:
        return collect_known_values(
            [
                *(template.values for template in self.templates),
                *(card.values for card in self.approved_cards),
            ]
        )

    @cached_property
    def calibration(self) -> Calibration:
        """Calibration on the approved cards, and on leave-one-out extraction of the examples."""
        calibration, card_ids = Calibration(), {card.id for card in self.approved_cards}
        examples = [template for template in self.templates if template.name not in card_ids]
        for template in examples[:MAX_TRIAL_COUNT]:
            calibration.add_outcomes(run_trial(template, self.templates))
        for card in self.approved_cards:
            calibration.add_outcomes(iter_card_outcomes(card))
        return calibration


def _fit_field_pattern(
    samples: Sequence[tuple[str, Span]], other_texts: Sequence[str], history: CorrectionHistory
) -> ValuePattern:
    value_pattern = fit_value_pattern([*(text for text, _ in samples), *other_texts])
    samples = [(text, span) for text, span in samples if build_match_key(text)]
    misread_count = sum(
        build_match_key(value_pattern.normalize_typewriter_digits(join_token_text(span)))
        != build_match_key(text)
        for text, span in samples
    )
    return replace(
        value_pattern,
        history=history,
        is_often_misread=misread_count > 0.25 * len(samples),
        is_comb=sum(is_comb_sample(text, span) for text, span in samples) > 0.5 * len(samples),
    )
