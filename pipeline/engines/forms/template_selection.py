"""Decide which approved cards become templates, by testing each change on verified cards."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pipeline.domain.document_types import Catalog
from pipeline.domain.form_evidence import ApprovedCard
from pipeline.engines.forms.registry import build_form_registry
from pipeline.engines.forms.templates import FormTemplate
from pipeline.engines.forms.training import LabelledExample, run_trial, train_templates

MAX_TEMPLATE_COUNT = 16
_MAX_CANDIDATE_COUNT = 8
# The number of misread cards that are tried individually if the candidates fail together.
_MAX_SINGLE_TRIAL_COUNT = 3
_MAX_EXAMPLE_TRIAL_COUNT = 8

# The correct values of each card, as (card name, side type, table, field).
Hits = set[tuple[str, str, str | None, str | None]]


@dataclass
class _Evaluator:
    """Leave-one-out extraction of the same verified pages with different sets of templates."""

    # By side type.
    examples: dict[str, list[LabelledExample]]
    cards: dict[str, list[LabelledExample]]
    expected: dict[str, list[FormTemplate]] = field(init=False)

    def __post_init__(self) -> None:
        self.expected = {
            side: train_templates([*examples[:_MAX_EXAMPLE_TRIAL_COUNT], *self.cards[side]])
            for side, examples in self.examples.items()
        }

    def find_hits(self, template_ids: Sequence[str]) -> Hits:
        hits: Hits = set()
        for side, examples in self.examples.items():
            cards = [card for card in self.cards[side] if card.name in template_ids]
            templates = train_templates([*examples, *cards])
            hits |= {
                (expected.name, side, reading.table, reading.name)
                for expected in self.expected[side]
                for reading, is_correct in run_trial(expected, templates)
                if is_correct
            }
        return hits

    def count_misses(self, card_id: str, hits: Hits) -> int:
        return sum(
            key not in hits
            for side, templates in self.expected.items()
            for template in templates
            if template.name == card_id
            for key in (
                *((card_id, side, None, name) for name in template.fields),
                *((card_id, side, table, None) for table in template.tables),
            )
        )


def select_templates(catalog: Catalog, type_name: str, cards: Sequence[ApprovedCard]) -> set[str]:
    """Return the ids of the `cards`, which are ordered newest first, to use as templates.

    The current templates are changed only if no field is then located correctly less often,
    either on the examples or on `cards`.
    """
    registry = build_form_registry(catalog, type_name, cards)
    sides = dict.fromkeys([type_name, catalog.types[type_name].reverse or type_name])
    evaluator = _Evaluator(
        {side: registry.label_examples(side) for side in sides},
        {side: registry.label_approved_cards(side) for side in sides},
    )
    template_ids = [card.id for card in cards if card.is_template][:MAX_TEMPLATE_COUNT]
    hits, card_ids = evaluator.find_hits(template_ids), {card.id for card in cards}
    miss_counts = {
        card.id: evaluator.count_misses(card.id, hits) for card in cards if card.is_template is None
    }
    for new_ids in _iter_candidate_sets(miss_counts, MAX_TEMPLATE_COUNT - len(template_ids)):
        if set(new_ids) <= set(template_ids):
            continue
        # The oldest templates make room for the new ones.
        candidate_ids = [*new_ids, *template_ids][:MAX_TEMPLATE_COUNT]
        candidate_hits = evaluator.find_hits(candidate_ids)
        # A template is not tested on itself, so it proves no gain; but it must cause no loss.
        if _count_hits(candidate_hits, card_ids) >= _count_hits(hits, card_ids):
            template_ids, hits = candidate_ids, candidate_hits
    return set(template_ids)


def _iter_candidate_sets(miss_counts: dict[str, int], free_count: int) -> Iterator[list[str]]:
    """Yield the new cards together, then single ones. Only a misread card replaces a template."""
    ranked_ids = sorted(miss_counts, key=lambda card_id: -miss_counts[card_id])
    misread_ids = [card_id for card_id in ranked_ids if miss_counts[card_id]]
    batch = ranked_ids[: min(max(free_count, len(misread_ids)), _MAX_CANDIDATE_COUNT)]
    yield batch
    if len(batch) > 1:
        yield from ([card_id] for card_id in (misread_ids or batch)[:_MAX_SINGLE_TRIAL_COUNT])


def _count_hits(hits: Hits, card_ids: set[str]) -> Counter[tuple[object, ...]]:
    """Count `hits` by field, separately for the examples and the approved cards."""
    return Counter((name in card_ids, *field_key) for name, *field_key in hits)
