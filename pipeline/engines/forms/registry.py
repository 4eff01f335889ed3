"""The forms of a catalog, trained on first use from examples and approved cards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from pipeline.domain.document_types import Catalog, Example, ExampleValues, TypeDefinition
from pipeline.domain.form_evidence import ApprovedCard
from pipeline.engines.catalog.built_in_types import load_specimen_examples
from pipeline.engines.forms.form_model import FormModel
from pipeline.engines.forms.tokens import tokenize_page
from pipeline.engines.forms.training import LabelledExample, train_templates
from pipeline.engines.forms.value_search import FuzzyMatcher, distribute_values

# The value search compares pairs of words. No real form exceeds this count.
MAX_WORD_COUNT = 5000


@dataclass(frozen=True)
class FormRegistry:
    catalog: Catalog
    # The approved cards of one type. Those with pages become templates of its front and reverse.
    approved_type: str = ""
    approved_cards: Sequence[ApprovedCard] = ()
    _trained_forms: dict[str, FormModel] = field(default_factory=dict)

    def get_form(self, type_name: str) -> FormModel:
        if type_name not in self._trained_forms:
            examples = [*self.label_examples(type_name), *self.label_approved_cards(type_name)]
            self._trained_forms[type_name] = FormModel(
                train_templates(examples), self.approved_cards
            )
        return self._trained_forms[type_name]

    def label_examples(self, type_name: str) -> list[LabelledExample]:
        """Return the examples of `type_name`, or its specimens if it has none."""
        is_synthetic = all(example.type != type_name for example in self.catalog.examples)
        examples = load_specimen_examples(type_name) if is_synthetic else self.catalog.examples
        return [
            replace(example, is_synthetic=is_synthetic)
            for example in _iter_labelled_examples(self.catalog.types[type_name], examples)
        ]

    def label_approved_cards(self, type_name: str) -> list[LabelledExample]:
        """Return the pages of the approved cards that are of the side `type_name`."""
        front = self.catalog.types.get(self.approved_type, TypeDefinition("", ""))
        side_types = (front.name, front.reverse or front.name)
        examples = [
            Example(side_types[index % 2], card.id, page, card.values)
            for card in self.approved_cards
            for index, page in enumerate(card.pages)
            if not (page.blank or page.damage)
        ]
        return list(_iter_labelled_examples(self.catalog.types[type_name], examples))

    def find_untaught_names(self, type_name: str) -> list[str]:
        """Return the fields and tables of `type_name` that are empty on all of its templates."""
        definition = self.catalog.types[type_name]
        taught_names = {
            name
            for other in self.catalog.types.values()
            if type_name in (other.name, other.reverse) or other.name == definition.reverse
            for template in self.get_form(other.name).templates
            for name in template.values.non_empty_names
        }
        names = (*definition.field_names, *definition.table_columns)
        return [name for name in names if name not in taught_names]

    def has_declared_names(self, type_name: str) -> bool:
        """Return whether `type_name` has fields or tables for which no example has a value."""
        definition = self.catalog.types[type_name]
        names = {*definition.field_names, *definition.table_columns}
        return bool(names) and not any(
            example.values and example.values.non_empty_names
            for example in self.catalog.examples
            if example.type in (type_name, definition.reverse)
            or self.catalog.types[example.type].reverse == type_name
        )


def build_form_registry(
    catalog: Catalog, approved_type: str = "", approved_cards: Sequence[ApprovedCard] = ()
) -> FormRegistry:
    return FormRegistry(catalog, approved_type, approved_cards)


def _iter_labelled_examples(
    definition: TypeDefinition, examples: Sequence[Example]
) -> Iterator[LabelledExample]:
    for name, group in groupby(examples, key=lambda example: example.name):
        file_examples = [example for example in group if len(example.page.words) <= MAX_WORD_COUNT]
        if all(example.type != definition.name for example in file_examples):
            continue
        matchers = [FuzzyMatcher(tokenize_page(example.page)) for example in file_examples]
        values = file_examples[0].values
        values_by_page = (
            distribute_values(_add_empty_columns(values, definition), matchers)
            if values
            else [None] * len(file_examples)
        )
        for example, matcher, page_values in zip(
            file_examples, matchers, values_by_page, strict=True
        ):
            if example.type == definition.name:
                yield LabelledExample(name, matcher, page_values)


def _add_empty_columns(values: ExampleValues, definition: TypeDefinition) -> ExampleValues:
    tables = {
        table: [dict.fromkeys(definition.table_columns.get(table, ()), "") | row for row in rows]
        for table, rows in values.tables.items()
    }
    return replace(values, tables=tables)
