"""Group the tokens in a table's area into rows and columns."""

import cmath
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import median

from pipeline.engines.forms.table_columns import Column, assign_columns, find_columns
from pipeline.engines.forms.templates import AlignedTemplate, group_choice_columns
from pipeline.engines.forms.tokens import (
    Rect,
    Span,
    Token,
    TokenizedPage,
    enclose_rects,
    group_into_runs,
)


@dataclass(frozen=True)
class TableRow:
    """One text line of a table, or one row after its lines are merged."""

    y: float
    cells: dict[str, Span]
    # The probability that a column has the wrong tokens, where it is not negligible.
    column_risks: dict[str, float]

    @property
    def tokens(self) -> list[Token]:
        return [token for span in self.cells.values() for token in span]


@dataclass(frozen=True)
class TableGrid:
    columns: list[Column]
    area: Rect
    # The vertical distance between consecutive rows.
    row_pitch: float
    rows: list[TableRow]
    # Tokens in the table's area that belong to no row or column.
    unassigned_tokens: list[Token]
    # The horizontal extents of the columns that are tick boxes, with their labels.
    choice_extents: list[Rect]


def build_table_grid(
    table_name: str,
    tokenized_page: TokenizedPage,
    aligned_templates: Sequence[AlignedTemplate],
    static_tokens: set[Token],
    field_tokens: set[Token],
) -> TableGrid | None:
    """Build the grid of `table_name`. Return None if no aligned template locates the table."""
    table_templates = [
        aligned_template
        for aligned_template in aligned_templates
        if any(aligned_template.template.tables.get(table_name, ()))
    ]
    if not table_templates:
        return None
    columns = find_columns(table_name, table_templates, static_tokens, tokenized_page)
    area = _compute_table_area(table_name, table_templates, columns, tokenized_page, field_tokens)
    row_pitch = _estimate_row_pitch(table_name, table_templates) or 1.5 * tokenized_page.text_height
    slope = median(
        cmath.phase(aligned_template.alignment.factor) for aligned_template in table_templates
    )

    def get_deskewed_y(rect: Rect) -> float:
        return rect.y - slope * (rect.x - area.x)

    top = min(
        get_deskewed_y(aligned_template.project_token(token))
        for aligned_template in table_templates
        for token in aligned_template.template.get_table_tokens(table_name)
    )
    choice_extents = _find_choice_extents(table_name, aligned_templates)
    table_tokens = [
        token
        for token in tokenized_page.tokens
        if top - 0.8 * tokenized_page.text_height < get_deskewed_y(token.rect)
        and token.rect.y < area.bottom
        if token not in static_tokens and token not in field_tokens
        if all(extent.get_horizontal_gap(token.rect) for extent in choice_extents)
    ]
    table_lines, unassigned_tokens = [], []
    for line in _group_into_lines(
        table_tokens, get_deskewed_y, min(0.5 * row_pitch, 0.65 * tokenized_page.text_height)
    ):
        cells, unassigned_line_tokens, column_risks = assign_columns(
            line, columns, tokenized_page.text_height
        )
        unassigned_tokens += [
            token
            for token in unassigned_line_tokens
            if area.contains_point(token.rect.x, token.rect.y)
        ]
        if cells:
            table_lines.append(
                TableRow(median(get_deskewed_y(token.rect) for token in line), cells, column_risks)
            )
    rows, unmerged_tokens = _merge_lines_into_rows(table_lines, columns, row_pitch)
    return TableGrid(
        columns, area, row_pitch, rows, unassigned_tokens + unmerged_tokens, choice_extents
    )


def _find_choice_extents(
    table_name: str, aligned_templates: Sequence[AlignedTemplate]
) -> list[Rect]:
    extents = []
    for columns in group_choice_columns(table_name, aligned_templates).values():
        column, alignment = columns[0]
        options, is_flag = column.choices[0]
        rects = [option.rect for option in options]
        rects += [option.label_rect for option in options if not is_flag]
        extents.append(enclose_rects(alignment.project_rects(rects)))
    return extents


def _compute_table_area(
    table_name: str,
    table_templates: Sequence[AlignedTemplate],
    columns: Sequence[Column],
    tokenized_page: TokenizedPage,
    field_tokens: set[Token],
) -> Rect:
    """Return the area from below the column headers to the first label after the table."""
    named_columns = [column for column in columns if column.name]
    table_rects = [
        aligned_template.project_table(table_name) for aligned_template in table_templates
    ]
    top = min(table_rect.top for table_rect in table_rects) - 0.4 * tokenized_page.text_height
    area = enclose_rects(column.extent for column in named_columns)._replace(
        top=top, bottom=tokenized_page.height
    )
    end_markers: list[Token] = []
    for aligned_template, table_rect in zip(table_templates, table_rects, strict=True):
        label_matches = aligned_template.alignment.matches
        # Text repeated on every row, such as a year prefix, does not end the table.
        repeated_keys = {
            label.key
            for label in label_matches
            if table_rect.top < aligned_template.project_token(label).y < table_rect.bottom
        }
        last_row_y = max(
            token.rect.y for token in aligned_template.template.get_table_tokens(table_name)
        )
        end_markers += [
            token
            for label, token in label_matches.items()
            if label.rect.top > last_row_y
            and len(label.key) > 2
            and label.key not in repeated_keys
            and not any(column.value_pattern.word_counts[label.key] for column in named_columns)
        ]
        if not label_matches:
            end_markers += field_tokens
    end_positions = [
        marker.rect.top
        for marker in end_markers
        if marker.rect.top > top + tokenized_page.text_height
        and not area.get_horizontal_gap(marker.rect)
    ]
    return area._replace(bottom=min(end_positions, default=tokenized_page.height))


def _estimate_row_pitch(
    table_name: str, table_templates: Sequence[AlignedTemplate]
) -> float | None:
    row_offsets = [
        min(aligned_template.project_token(span[0]).y for span in lower_row.values())
        - min(aligned_template.project_token(span[0]).y for span in upper_row.values())
        for aligned_template in table_templates
        for upper_row, lower_row in pairwise(aligned_template.template.tables[table_name])
        if upper_row and lower_row
    ]
    return sorted(row_offsets)[len(row_offsets) // 3] if row_offsets else None


def _group_into_lines(
    tokens: Sequence[Token], get_deskewed_y: Callable[[Rect], float], tolerance: float
) -> list[list[Token]]:
    """Group `tokens` into lines.

    Each run joins its nearest neighbour's line, to allow curved rows.
    """

    def compute_vertical_distance(run: Span, line: list[Token]) -> float:
        neighbour = min(line, key=lambda token: token.rect.get_horizontal_gap(run[0].rect))
        nearest_run_token = min(
            run, key=lambda token: token.rect.get_horizontal_gap(neighbour.rect)
        )
        return abs(get_deskewed_y(neighbour.rect) - get_deskewed_y(nearest_run_token.rect))

    lines: list[list[Token]] = []
    for run in sorted(group_into_runs(tokens), key=lambda run: -len(run)):
        nearby_lines = [
            candidate_line
            for candidate_line in lines
            if abs(get_deskewed_y(candidate_line[0].rect) - get_deskewed_y(run[0].rect))
            < 4 * tolerance
        ]
        line = min(nearby_lines, key=partial(compute_vertical_distance, run), default=None)
        if line is not None and compute_vertical_distance(run, line) < tolerance:
            line += run
        else:
            lines.append(list(run))
    return sorted(lines, key=lambda line: median(get_deskewed_y(token.rect) for token in line))


def _merge_lines_into_rows(
    lines: list[TableRow], columns: Sequence[Column], row_pitch: float
) -> tuple[list[TableRow], list[Token]]:
    """Keep `lines` with most of the expected columns as rows; merge the others into adjacent
    rows.
    """
    expected_columns = {
        column.name for column in columns if column.name and column.fill_ratio >= 0.8
    }
    line_spacings = {column.name: column.line_spacing for column in columns}
    rows: list[TableRow] = []
    sparse_lines: list[TableRow] = []
    for previous_line, line in zip([None, *lines], lines, strict=False):
        non_empty_columns = {
            column_name
            for column_name, span in line.cells.items()
            if any(token.key for token in span)
        }
        present_columns = expected_columns & line.cells.keys()
        vertical_offset = line.y - previous_line.y if previous_line else math.inf
        is_wrapped = all(
            vertical_offset < 1.35 * line_spacings[column_name] for column_name in line.cells
        )
        if (
            rows
            and is_wrapped
            and (present_columns < expected_columns or vertical_offset < 0.75 * row_pitch)
        ):
            rows[-1] = _merge_line_into_row(rows[-1], line)
        elif (
            not non_empty_columns
            or 2 * len(present_columns) < len(expected_columns)
            or len(line.cells) == 1 < len(expected_columns)
        ):
            sparse_lines.append(line)
        elif rows and present_columns < expected_columns and line.y - rows[-1].y < 0.7 * row_pitch:
            rows[-1] = _merge_line_into_row(rows[-1], line)
        else:
            rows.append(line)
    unassigned_tokens: list[Token] = []
    for line in sparse_lines:
        distance, row_index = min(
            ((abs(row.y - line.y), row_index) for row_index, row in enumerate(rows)),
            default=(math.inf, 0),
        )
        if distance < 0.75 * row_pitch:
            rows[row_index] = _merge_line_into_row(rows[row_index], line)
        else:
            unassigned_tokens += line.tokens
    return rows, unassigned_tokens


def _merge_line_into_row(row: TableRow, line: TableRow) -> TableRow:
    cells = dict(row.cells)
    for column_name, span in line.cells.items():
        existing_span = cells.get(column_name, ())
        if not existing_span or any(token.key for token in span):
            cells[column_name] = (
                (*existing_span, *span) if line.y > row.y else (*span, *existing_span)
            )
    return TableRow(row.y, cells, row.column_risks | line.column_risks)
