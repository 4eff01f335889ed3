"""Turn generated cards into training samples for the span ranker."""

from dataclasses import replace
from random import Random
from typing import NamedTuple

import numpy as np

from pipeline.domain.document_types import ExampleValues
from pipeline.engines.forms.assignment import align_page
from pipeline.engines.forms.field_profiles import collect_known_values
from pipeline.engines.forms.field_selection import build_page_features, find_field_candidates
from pipeline.engines.forms.span_context import SpanContext
from pipeline.engines.forms.tokens import tokenize_page
from pipeline.engines.forms.training import LabelledExample, build_templates
from pipeline.engines.forms.value_search import FuzzyMatcher
from tests.card_training.layouts import UnlabelledCard, generate_card_type


class PageSample(NamedTuple):
    features: np.ndarray
    context: SpanContext
    # For each candidate.
    is_correct: np.ndarray


def generate_samples(seed):
    """Return a sample for each card of the type `seed`, with some of the others as templates."""
    card_type, rng = generate_card_type(seed), Random(seed)
    examples = [
        LabelledExample(str(index), FuzzyMatcher(tokenize_page(page)), ExampleValues(fields))
        for index in range(rng.choice([4, 6, 6, 9]))
        for page, fields in [card_type.generate_card(rng)]
    ]
    templates, sparse_templates = build_templates(examples)
    # Extraction chooses the mode by cross-validation, which would need the ranker itself.
    is_free_form = rng.random() < (0.85 if isinstance(card_type, UnlabelledCard) else 0.1)
    templates += [replace(template, is_free_form=is_free_form) for template in sparse_templates]
    samples = []
    for template in templates:
        others = [other for other in templates if other is not template]
        others = rng.sample(others, rng.choice([len(others)] * 4 + [rng.randint(1, len(others))]))
        approved_values = [
            ExampleValues(card_type.generate_values(rng))
            for _ in range(rng.choice([0, 0, 0, 10, 60]) if len(others) > 4 else 0)
        ]
        known_values = collect_known_values([*(o.values for o in others), *approved_values])
        aligned_page = align_page(template.tokenized_page, others)
        if aligned_page and (fields := find_field_candidates(*aligned_page, known_values)):
            is_correct = [flag for field in fields for flag in _label_spans(field, template)]
            features = build_page_features(fields).astype(np.float16)
            samples.append(PageSample(features, SpanContext(fields), np.array(is_correct)))
    return samples


def _label_spans(field, template):
    name = field.profile.name
    expected_key = "".join(token.key for token in template.fields.get(name, ()))
    is_located = name in template.fields or not template.values.fields[name]
    flags = [
        is_located and "".join(token.key for token in span) == expected_key
        for span in field.spans[:-1]
    ]
    return [*flags, not any(flags)]
