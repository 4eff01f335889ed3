"""Assign a page's tokens to fields and table cells, before OCR retries and validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from pipeline.domain.pages import Box, Page
from pipeline.engines.forms.field_profiles import KnownValues, collect_known_values, describe_fields
from pipeline.engines.forms.field_selection import SpanSelection, select_fields
from pipeline.engines.forms.page_layout import PageLayout
from pipeline.engines.forms.risks import SUSPICION_RISK, Risks
from pipeline.engines.forms.span_traits import count_interior_commas
from pipeline.engines.forms.table_rows import TableGrid, build_table_grid
from pipeline.engines.forms.templates import (
    AlignedTemplate,
    FormTemplate,
    align_templates,
    find_merged_labels,
    find_static_tokens,
)
from pipeline.engines.forms.tokens import (
    Rect,
    Token,
    TokenizedPage,
    join_token_text,
    split_tokens,
    tokenize_page,
)
from pipeline.engines.reading.reading_order import PositionedWord, arrange_words

# The risk that remains at full certainty.
_BASE_RISK = 0.002


@dataclass(frozen=True)
class ValueAssignment:
    tokenized_page: TokenizedPage
    aligned_templates: list[AlignedTemplate]
    static_tokens: set[Token]
    fields: dict[str, SpanSelection]
    tables: dict[str, TableGrid]

    @property
    def choice_names(self) -> list[str]:
        templates = (aligned.template for aligned in self.aligned_templates)
        return list(dict.fromkeys(name for template in templates for name in template.choices))

    def find_unexpected_tokens(self) -> list[Token]:
        """Return the unassigned words at positions where no template has any text."""
        used_tokens = self.static_tokens.union(
            *(selection.span for selection in self.fields.values()),
            *(row.tokens for grid in self.tables.values() for row in grid.rows),
        )
        text_height = self.tokenized_page.text_height
        areas = [
            aligned.project_token(token).add_padding(2 * text_height, 0.3 * text_height)
            for aligned in self.aligned_templates
            for token in aligned.template.non_value_tokens
            if token not in aligned.alignment.matches
        ]
        return [
            token
            for token in self.tokenized_page.tokens
            if len(token.key) > 1
            and token not in used_tokens
            and not any(area.contains_point(token.rect.x, token.rect.y) for area in areas)
        ]

    def estimate_risks(self, name: str) -> Risks:
        """Return the uncalibrated risk that the field `name` has the wrong tokens."""
        span, certainty = self.fields[name]
        risks = {"location" if span else "empty": min(_BASE_RISK + 1 - certainty, 0.9)}
        if span and self._has_extra_segment(name):
            risks["extra-segment"] = SUSPICION_RISK
        return risks

    def _has_extra_segment(self, name: str) -> bool:
        """Return whether the unlabelled field `name` includes a comma that may be its delimiter.

        Nothing on the page shows whether the words after such a comma belong to the value.
        """
        examples = [
            describe_fields(aligned.template, False)[name].traits
            for aligned in self.aligned_templates
            if name in aligned.template.fields and not aligned.is_label_aligned
        ]
        comma_count = count_interior_commas(join_token_text(self.fields[name].span))
        return any(traits.end == "comma" or traits.last_mark == "," for traits in examples) and (
            comma_count > median(traits.comma_count for traits in examples)
        )


def assign_page_values(
    page: Page, templates: Sequence[FormTemplate], known_values: KnownValues | None = None
) -> ValueAssignment | None:
    """Assign the words of `page`, keeping table rows that are struck out for a reviewer to see."""
    assignment = assign_values(tokenize_page(page), templates, known_values)
    if not (assignment and page.struck):
        return assignment
    struck_words = [
        word
        for word in page.struck
        for rect in [assignment.tokenized_page.box_to_rect(word.box)]
        for grid in assignment.tables.values()
        if grid.area.top < rect.y < grid.area.bottom and not _has_replacement(rect, grid)
    ]
    if not struck_words:
        return assignment

    def scale_box(box: Box) -> tuple[float, float, float, float]:
        width, height = page.width, page.height
        return box.left * width, box.top * height, box.right * width, box.bottom * height

    words = [
        PositionedWord(word.text, *scale_box(word.box), word.confidence)
        for word in (*page.words, *struck_words)
    ]
    restored_page = replace(page, words=arrange_words(words, page.width, page.height))
    return assign_values(tokenize_page(restored_page), templates, known_values)


def _has_replacement(rect: Rect, grid: TableGrid) -> bool:
    """Return whether the cell that contains the struck-out `rect` has other text."""
    column = min(grid.columns, key=lambda column: column.compute_distance(rect))
    return any(
        abs(row.y - rect.y) < 0.6 * grid.row_pitch and (column.name or "") in row.cells
        for row in grid.rows
    )


def align_page(
    tokenized_page: TokenizedPage, templates: Sequence[FormTemplate]
) -> tuple[PageLayout, list[AlignedTemplate]] | None:
    """Find the static tokens of `tokenized_page`. Return None if it matches no template."""
    aligned_templates = align_templates(templates, tokenized_page)
    if split_offsets := find_merged_labels(aligned_templates, tokenized_page):
        tokenized_page = split_tokens(tokenized_page, split_offsets)
        aligned_templates = align_templates(templates, tokenized_page)
    if not aligned_templates:
        return None
    static_tokens = frozenset(find_static_tokens(aligned_templates, tokenized_page))
    return PageLayout(tokenized_page, static_tokens), aligned_templates


def assign_values(
    tokenized_page: TokenizedPage,
    templates: Sequence[FormTemplate],
    known_values: KnownValues | None = None,
) -> ValueAssignment | None:
    """Assign the tokens of `tokenized_page`. Return None if it matches none of `templates`."""
    if not (aligned_page := align_page(tokenized_page, templates)):
        return None
    layout, aligned_templates = aligned_page
    tokenized_page, static_tokens = layout.page, set(layout.static_tokens)
    known_values = known_values or collect_known_values(template.values for template in templates)
    fields = select_fields(layout, aligned_templates, known_values)
    # Without static labels, require half of the expected fields to confirm the layout.
    expected_fields = [
        name
        for name in fields
        if all(name in aligned_template.template.fields for aligned_template in aligned_templates)
    ]
    located_count = sum(bool(fields[name].span) for name in expected_fields)
    if not aligned_templates[0].is_label_aligned and 2 * located_count < len(expected_fields):
        return None
    field_tokens = {token for selection in fields.values() for token in selection.span}
    table_names = dict.fromkeys(
        name for aligned_template in aligned_templates for name in aligned_template.template.tables
    )
    grids = {
        name: build_table_grid(name, tokenized_page, aligned_templates, static_tokens, field_tokens)
        for name in table_names
    }
    tables = {name: grid for name, grid in grids.items() if grid}
    return ValueAssignment(tokenized_page, aligned_templates, static_tokens, fields, tables)
