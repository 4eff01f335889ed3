"""What the aligned templates and the verified values say about one field."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from pipeline.domain.document_types import ExampleValues
from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.engines.forms.page_layout import PageLayout
from pipeline.engines.forms.span_traits import SpanTraits, build_span_view, compute_traits
from pipeline.engines.forms.templates import AlignedTemplate, FormTemplate
from pipeline.engines.forms.tokens import build_match_key
from pipeline.engines.forms.value_kinds import classify_value
from pipeline.engines.forms.value_patterns import ValuePattern, build_coarse_mask, fit_value_pattern


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The values of one field on all verified cards."""

    texts: list[str]

    @cached_property
    def value_pattern(self) -> ValuePattern:
        return fit_value_pattern(self.texts)

    @cached_property
    def key_counts(self) -> Counter[str]:
        return Counter(filter(None, map(build_match_key, self.texts)))

    @cached_property
    def word_counts(self) -> Counter[str]:
        return Counter(word for text in self.texts for word in set(split_folded_words(text)))

    @cached_property
    def mask_counts(self) -> Counter[str]:
        return Counter(build_coarse_mask(text).strip(".,") for text in self.texts if text)

    @cached_property
    def kind_counts(self) -> Counter[str]:
        return Counter(classify_value(text) for text in self.texts if text)

    @cached_property
    def symbol_ratios(self) -> dict[str, float]:
        """For each symbol of the values, the share of values that contain it."""
        counts = Counter(symbol for text in self.texts if text for symbol in get_symbols(text))
        return {symbol: count / self.mask_counts.total() for symbol, count in counts.items()}

    @cached_property
    def novelties(self) -> list[float]:
        """The probabilities that the next value, word, mask and kind are new (Good-Turing)."""
        return [
            (sum(count == 1 for count in counts.values()) + 1) / (counts.total() + 1)
            for counts in (self.key_counts, self.word_counts, self.mask_counts, self.kind_counts)
        ]


def get_symbols(text: str) -> set[str]:
    """Return the character pairs of the coarse mask of `text`, which describe its format."""
    mask = f"^{build_coarse_mask(text).strip('.,')}$"
    return {mask[index : index + 2] for index in range(len(mask) - 1)}


KnownValues = Mapping[str, Vocabulary]


def collect_known_values(all_values: Iterable[ExampleValues]) -> KnownValues:
    """Return each field's vocabulary. A field that some of `all_values` omit is empty there."""
    records = [values.fields for values in all_values]
    names = dict.fromkeys(name for record in records for name in record)
    return {name: Vocabulary([record.get(name, "") for record in records]) for name in names}


class FieldExample(NamedTuple):
    """One field on one template."""

    traits: SpanTraits
    # The kinds of boundary between its tokens.
    interior_kinds: list[str]
    # For each of `SpanView.neighbours`: whether it is text that is neither static nor a field.
    unassigned_flags: list[bool]
    # In text heights.
    max_gap: float
    token_height: float
    token_count: int


@dataclass(frozen=True, eq=False)
class FieldProfile:
    name: str
    vocabulary: Vocabulary
    # The aligned templates that have the field, and the number of all aligned ones.
    templates: Sequence[AlignedTemplate]
    template_count: int
    blank_count: int

    @property
    def value_pattern(self) -> ValuePattern:
        return self.vocabulary.value_pattern

    @cached_property
    def is_label_aligned(self) -> bool:
        return self.templates[0].is_label_aligned

    @cached_property
    def examples(self) -> list[FieldExample]:
        return [
            describe_fields(aligned.template, self.is_label_aligned)[self.name]
            for aligned in self.templates
        ]

    @cached_property
    def trait_counts(self) -> dict[str, Counter[Hashable]]:
        columns = zip(*(example.traits for example in self.examples), strict=True)
        return dict(zip(SpanTraits._fields, map(Counter, columns), strict=True))

    @cached_property
    def interior_counts(self) -> Counter[str]:
        return Counter(kind for example in self.examples for kind in example.interior_kinds)

    @cached_property
    def is_comb(self) -> bool:
        """Whether every example is a whole line of separate characters."""
        return all(
            len(span := aligned.template.fields[self.name]) > 3
            and all(len(token.text) == 1 for token in span)
            and example.traits.start == example.traits.end == "edge"
            for aligned, example in zip(self.templates, self.examples, strict=True)
        )

    @cached_property
    def max_gap(self) -> float:
        return max(example.max_gap for example in self.examples)

    @cached_property
    def max_token_count(self) -> int:
        return max(example.token_count for example in self.examples)


def build_field_profile(
    name: str, aligned_templates: Sequence[AlignedTemplate], vocabulary: Vocabulary
) -> FieldProfile:
    return FieldProfile(
        name,
        vocabulary,
        [aligned for aligned in aligned_templates if name in aligned.template.fields],
        len(aligned_templates),
        sum(not aligned.template.values.fields.get(name) for aligned in aligned_templates),
    )


@lru_cache(maxsize=256)
def describe_fields(template: FormTemplate, is_label_aligned: bool) -> dict[str, FieldExample]:
    page = template.tokenized_page
    layout = PageLayout(page, frozenset(template.labels if is_label_aligned else ()))
    assigned_tokens = layout.static_tokens.union(*template.fields.values())
    examples = {}
    for name, span in template.fields.items():
        view = build_span_view(span, layout)
        gaps = [
            token.rect.get_horizontal_gap(next_token.rect) / page.text_height
            for line in view.lines
            for token, next_token in pairwise(line)
        ]
        examples[name] = FieldExample(
            compute_traits(view, layout),
            [layout.get_boundary(*pair) for pair in pairwise(span)],
            [token is not None and token not in assigned_tokens for token in view.neighbours],
            max([2.0, *gaps]),
            sum(token.rect.bottom - token.rect.top for token in span)
            / len(span)
            / page.text_height,
            len(span),
        )
    return examples
