"""Form templates (examples with located values) and their alignment to a page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate

from rapidfuzz import fuzz

from pipeline.domain.document_types import ExampleValues
from pipeline.engines.forms.alignment import Alignment, align_by_edges, align_by_labels
from pipeline.engines.forms.choice_columns import ChoiceColumn
from pipeline.engines.forms.choices import Choice
from pipeline.engines.forms.tokens import (
    Rect,
    Span,
    Token,
    TokenizedPage,
    enclose_rects,
    get_span_rect,
    group_into_runs,
)

_MAX_COMPARED_TEMPLATES = 8
# A layout with this many static words cannot match by coincidence.
MIN_DISTINCTIVE_LABELS = 12


@dataclass(frozen=True, eq=False)
class FormTemplate:
    name: str
    tokenized_page: TokenizedPage
    values: ExampleValues
    fields: dict[str, Span]
    tables: dict[str, list[dict[str, Span]]]
    # The static words of this layout. With a single example, every non-value word is a candidate.
    labels: Span = ()
    # The fraction of `labels` that a page must contain.
    min_label_ratio: float = 1.0
    # No static text anchors the values, so the template is aligned by its edges.
    is_free_form: bool = False
    # The fields that are tick boxes. They are absent from `fields`.
    choices: dict[str, Choice] = field(default_factory=dict)
    # The same for columns, keyed by (table, column). They are absent from `values` and `tables`.
    choice_columns: dict[tuple[str, str], ChoiceColumn] = field(default_factory=dict)

    @cached_property
    def labelled_spans(self) -> dict[tuple[str | None, str], Span]:
        """The spans of all fields and first-row cells, keyed by (table or None, name)."""
        first_rows = [(table, rows[0]) for table, rows in self.tables.items() if rows]
        records = [(None, self.fields), *first_rows]
        return {(table, name): span for table, record in records for name, span in record.items()}

    def find_label(self, span: Span) -> list[Token]:
        """Return up to three static tokens directly before or above `span`."""
        value_rect, text_height = get_span_rect(span), self.tokenized_page.text_height
        nearby_labels = [
            label
            for label in self.labels
            if len(label.key) > 2
            and -0.5 * text_height < span[0].rect.y - label.rect.y < 3.5 * text_height
            and value_rect.get_horizontal_gap(label.rect) < 8 * text_height
        ]
        nearby_labels.sort(
            key=lambda label: (
                value_rect.get_horizontal_gap(label.rect)
                + 2 * value_rect.get_vertical_gap(label.rect)
            )
        )
        return [label for label in nearby_labels if label.line == nearby_labels[0].line][:3]

    def iter_values(self) -> Iterator[tuple[str | None, int, str, str, Span]]:
        """Yield (table, row number, name, text, span) for each value.

        The span is empty if unlocated.
        """
        for name, text in self.values.fields.items():
            if name not in self.choices:
                yield None, 0, name, text, self.fields.get(name, ())
        for table, rows in self.values.tables.items():
            for row_number, (row, cell_spans) in enumerate(
                zip(rows, self.tables[table], strict=True), 1
            ):
                for name, text in row.items():
                    yield table, row_number, name, text, cell_spans.get(name, ())

    def get_table_tokens(self, *names: str) -> Span:
        rows = (row for name in names for row in self.tables[name])
        return tuple(token for row in rows for span in row.values() for token in span)

    @cached_property
    def cell_tokens(self) -> Span:
        return self.get_table_tokens(*self.tables)

    @cached_property
    def non_value_tokens(self) -> Span:
        """The tokens that belong to no field or cell."""
        value_tokens = {
            token for span in (*self.fields.values(), self.cell_tokens) for token in span
        }
        return tuple(
            token for token in self.tokenized_page.tokens if token.key and token not in value_tokens
        )


@dataclass(frozen=True, eq=False)
class AlignedTemplate:
    template: FormTemplate
    alignment: Alignment

    @cached_property
    def _projected_rects(self) -> list[Rect]:
        rects = self.alignment.project_rects(
            [token.rect for token in self.template.tokenized_page.tokens]
        )
        # Rows are anchored to their headers, not to a label that moves with the last row.
        rigid_alignment, cell_tokens = (
            replace(self.alignment, matches=self.alignment.position_matches),
            self.template.cell_tokens,
        )
        for token, rect in zip(
            cell_tokens,
            rigid_alignment.project_rects([token.rect for token in cell_tokens]),
            strict=True,
        ):
            rects[token.index] = rect
        return rects

    @property
    def is_label_aligned(self) -> bool:
        return bool(self.alignment.matches)

    def project_token(self, token: Token) -> Rect:
        """Return the page rectangle of the template's `token`."""
        return self._projected_rects[token.index]

    def project_span(self, span: Span) -> Rect:
        return enclose_rects(map(self.project_token, span))

    def project_lines(self, span: Span) -> list[Rect]:
        return [self.project_span(run) for run in group_into_runs(span)]

    def project_table(self, table: str) -> Rect:
        return self.project_span(self.template.get_table_tokens(table))

    def is_label_missing(self, span: Span) -> bool:
        label = self.template.find_label(span)
        return (
            self.is_label_aligned
            and bool(label)
            and self.alignment.matches.keys().isdisjoint(label)
        )


def group_choice_columns(
    table: str, aligned_templates: Sequence[AlignedTemplate]
) -> dict[str, list[tuple[ChoiceColumn, Alignment]]]:
    """Return the tick box columns of `table` on all of `aligned_templates`, by column name."""
    columns: dict[str, list[tuple[ChoiceColumn, Alignment]]] = {}
    for aligned in aligned_templates:
        for (column_table, name), column in aligned.template.choice_columns.items():
            if column_table == table:
                columns.setdefault(name, []).append((column, aligned.alignment))
    return columns


def align_templates(
    templates: Sequence[FormTemplate], tokenized_page: TokenizedPage
) -> list[AlignedTemplate]:
    """Align the `templates` that match `tokenized_page`.

    Return an empty list for an unknown layout.
    """
    label_matches = []
    for template in select_similar_templates(templates, tokenized_page):
        alignment = align_by_labels(template.labels, tokenized_page)
        words = [label for label in template.labels if len(label.key) > 2]
        match_count = sum(label in alignment.matches for label in words)
        min_match_count = max(
            MIN_DISTINCTIVE_LABELS if template.is_free_form else 2,
            template.min_label_ratio * len(words),
        )
        if (
            match_count >= min_match_count
            and len(alignment.position_matches) >= 0.6 * min_match_count
        ):
            label_matches.append(
                (len(alignment.position_matches), AlignedTemplate(template, alignment))
            )
    if label_matches:
        max_match_count = max(count for count, _ in label_matches)
        return [candidate for count, candidate in label_matches if count >= 0.75 * max_match_count]
    free_form_templates = [
        candidate
        for candidate in templates
        if candidate.is_free_form and _has_similar_size(candidate.tokenized_page, tokenized_page)
    ]
    return [
        AlignedTemplate(candidate, align_by_edges(candidate.tokenized_page, tokenized_page))
        for candidate in select_similar_templates(free_form_templates, tokenized_page)
    ]


def select_similar_templates(
    templates: Sequence[FormTemplate], tokenized_page: TokenizedPage
) -> list[FormTemplate]:
    return sorted(
        templates,
        key=lambda template: -compute_word_overlap(template.tokenized_page, tokenized_page),
    )[:_MAX_COMPARED_TEMPLATES]


def compute_word_overlap(first_page: TokenizedPage, second_page: TokenizedPage) -> float:
    return len(first_page.keys & second_page.keys) / (len(first_page.keys | second_page.keys) or 1)


def find_static_tokens(
    aligned_templates: Sequence[AlignedTemplate], tokenized_page: TokenizedPage
) -> set[Token]:
    """Return the page tokens that correspond to template labels, including misread ones."""
    static_tokens = {
        token
        for aligned_template in aligned_templates
        for token in aligned_template.alignment.matches.values()
    }
    # With a single template, an unmatched label may be a handwritten value.
    for aligned_template in (
        aligned_templates
        if len(aligned_templates) > 1 and aligned_templates[0].is_label_aligned
        else ()
    ):
        value_tokens = [token for token in tokenized_page.tokens if token not in static_tokens]
        for run in group_into_runs(aligned_template.template.labels):
            if any(label not in aligned_template.alignment.matches for label in run):
                area = aligned_template.project_span(run).add_padding(
                    0, -0.15 * tokenized_page.text_height
                )
                static_tokens |= {
                    candidate
                    for candidate in value_tokens
                    if area.contains_point(candidate.centre.real, candidate.centre.imag)
                }
    if aligned_templates[0].is_label_aligned:
        static_tokens |= _find_displaced_labels(aligned_templates, tokenized_page, static_tokens)
    # A trailing colon, period or bracket belongs to its label.
    for token in tokenized_page.tokens:
        previous_token = tokenized_page.get_previous_token(token)
        if (
            previous_token in static_tokens
            and previous_token
            and previous_token.line == token.line
            and token.text in ":.)"
        ):
            static_tokens.add(token)
    return static_tokens


def _find_displaced_labels(
    aligned_templates: Sequence[AlignedTemplate],
    tokenized_page: TokenizedPage,
    static_tokens: set[Token],
) -> set[Token]:
    """Return the tokens that spell an unmatched label near its position, however OCR split it."""
    text_height, found_tokens = tokenized_page.text_height, set[Token]()
    runs = group_into_runs(token for token in tokenized_page.tokens if token not in static_tokens)
    for aligned_template in aligned_templates:
        matches = aligned_template.alignment.matches
        for labels in group_into_runs(
            label for label in aligned_template.template.labels if label not in matches
        ):
            label_key = "".join(label.key for label in labels)
            area = aligned_template.project_span(labels)
            for run in runs if len(label_key) > 3 else ():
                if (
                    abs(run[0].rect.y - area.y) > 2 * text_height
                    or abs(run[0].rect.left - area.left) > 3 * text_height
                ):
                    continue
                keys = accumulate(token.key for token in run)
                score, length = max(
                    (fuzz.ratio(label_key, key), length) for length, key in enumerate(keys, 1)
                )
                if score >= 80:
                    found_tokens.update(run[:length])
    return found_tokens


def find_merged_labels(
    aligned_templates: Sequence[AlignedTemplate], tokenized_page: TokenizedPage
) -> dict[Token, int]:
    """Map each token that joins a label and a value without a space to the label's length."""
    static_tokens = {
        token
        for aligned_template in aligned_templates
        for token in aligned_template.alignment.matches.values()
    }
    value_tokens = [token for token in tokenized_page.tokens if token not in static_tokens]
    return {
        token: len(label.key)
        for aligned_template in aligned_templates
        if aligned_template.is_label_aligned
        for label in aligned_template.template.labels
        if len(label.key) > 1 and label not in aligned_template.alignment.matches
        for token in value_tokens
        if token.key.startswith(label.key)
        and token.key != label.key
        and abs(token.rect.left - aligned_template.project_token(label).left)
        < tokenized_page.text_height
        and abs(token.rect.y - aligned_template.project_token(label).y)
        < 0.6 * tokenized_page.text_height
    }


def _has_similar_size(example_page: TokenizedPage, tokenized_page: TokenizedPage) -> bool:
    token_count_ratio = (len(tokenized_page.tokens) + 8) / (len(example_page.tokens) + 8)
    return 0.8 < tokenized_page.height / example_page.height < 1.25 and 0.25 < token_count_ratio < 4
