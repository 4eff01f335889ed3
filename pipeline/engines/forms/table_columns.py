"""Locate a table's columns and assign the tokens of a line to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from pipeline.engines.forms.templates import AlignedTemplate
from pipeline.engines.forms.tokens import (
    Rect,
    Span,
    Token,
    TokenizedPage,
    build_match_key,
    enclose_rects,
    get_span_rect,
    group_into_runs,
    has_wide_gap,
    is_right_to_left,
    join_token_text,
)
from pipeline.engines.forms.value_patterns import ValuePattern, fit_value_pattern

# In text heights. A token further than this from every column is unassigned.
_MAX_COLUMN_DISTANCE = 3.0
_BEAM_WIDTH = 8
# The cost margin that lowers the odds of an alternative assignment by a factor of e.
_COST_SCALE = 0.13
_MAX_RIVAL_MARGIN = 0.6


@dataclass(frozen=True)
class Column:
    # None for an unlabelled column between the labelled ones.
    name: str | None
    # The horizontal range of all cells, and that of the median cell.
    extent: Rect
    median_extent: Rect
    value_pattern: ValuePattern
    # The fraction of example rows with a value in this column.
    fill_ratio: float = 0.0
    # Line spacing within a cell. Zero if no example has a multi-line cell.
    line_spacing: float = 0.0

    def compute_distance(self, rect: Rect) -> float:
        # Measure from both the start and the centre, which differ for a long word.
        start_x = rect.left + min(rect.right - rect.left, rect.bottom - rect.top) / 2
        points = [Rect(x, 0, x, 0) for x in (start_x, rect.x)]
        return sum(
            0.4 * self.extent.get_horizontal_gap(point)
            + 0.1 * self.median_extent.get_horizontal_gap(point)
            for point in points
        )


class ColumnAssignment(NamedTuple):
    cells: dict[str, Span]
    unassigned_tokens: list[Token]
    # For each column whose tokens differ in a rival assignment, the probability of that one.
    column_risks: dict[str, float]


def find_columns(
    table: str,
    table_templates: Sequence[AlignedTemplate],
    static_tokens: set[Token],
    tokenized_page: TokenizedPage,
) -> list[Column]:
    """Return the columns of `table`, left to right, projected from `table_templates` onto the
    page.
    """
    labelled_rows = [
        row
        for aligned_template in table_templates
        for row in aligned_template.template.values.tables[table]
    ]
    table_rects = {
        aligned_template: aligned_template.project_table(table)
        for aligned_template in table_templates
    }
    top = min(table_rect.top for table_rect in table_rects.values())
    columns = []
    for name in dict.fromkeys(name for row in labelled_rows for name in row):
        cells = [
            aligned_template.project_lines(row[name])
            for aligned_template in table_templates
            for row in aligned_template.template.tables[table]
            if name in row
        ]
        if rects := [enclose_rects(lines) for lines in cells] or _find_header_rects(
            name, top, static_tokens, tokenized_page
        ):
            lefts, rights = (
                sorted(cell_rect.left for cell_rect in rects),
                sorted(cell_rect.right for cell_rect in rects),
            )
            # Trim outliers so that one overflowing cell does not widen the column.
            outlier_count = len(rects) // 8
            extent = Rect(lefts[outlier_count], 0, rights[-1 - outlier_count], 0)
            median_extent = Rect(median(lefts), 0, median(rights), 0)
            texts = [row.get(name, "") for row in labelled_rows]
            fill_ratio = sum(map(bool, texts)) / len(texts)
            line_offsets = [
                lower_line.y - upper_line.y
                for lines in cells
                for upper_line, lower_line in pairwise(lines)
            ]
            line_spacing = max(
                (
                    line_offset
                    for line_offset in line_offsets
                    if line_offset > 0.6 * tokenized_page.text_height
                ),
                default=0.0,
            )
            columns.append(
                Column(
                    name, extent, median_extent, fit_value_pattern(texts), fill_ratio, line_spacing
                )
            )
    unlabelled_rects = [
        rect
        for aligned_template, table_rect in table_rects.items()
        for rect in map(aligned_template.project_token, aligned_template.template.non_value_tokens)
        if table_rect.top < rect.y < table_rect.bottom
        and all(labelled_column.extent.get_horizontal_gap(rect) for labelled_column in columns)
    ]
    columns += [
        Column(None, rect, rect, fit_value_pattern([]))
        for rect in _merge_overlapping_rects(unlabelled_rects)
    ]
    return sorted(columns, key=lambda column: column.median_extent.x)


def _merge_overlapping_rects(rects: list[Rect]) -> list[Rect]:
    merged_rects: list[Rect] = []
    for rect in sorted(rects):
        is_overlapping = merged_rects and rect.left < merged_rects[-1].right
        merged_rects.append(enclose_rects([merged_rects.pop(), rect]) if is_overlapping else rect)
    return merged_rects


def _find_header_rects(
    column_name: str, table_top: float, static_tokens: set[Token], tokenized_page: TokenizedPage
) -> list[Rect]:
    """Find the header matching `column_name`, to locate a column that is empty in every
    example.
    """
    return [
        get_span_rect(run)
        for run in group_into_runs(sorted(static_tokens, key=lambda token: token.index))
        if 0 < table_top - run[0].rect.y < 4 * tokenized_page.text_height
        and build_match_key(column_name) in (build_match_key(join_token_text(run)), run[0].key)
    ]


def assign_columns(
    line: Sequence[Token], columns: Sequence[Column], text_height: float
) -> ColumnAssignment:
    """Assign the tokens of `line` to `columns`.

    Rank position-based candidates by value pattern.
    """
    tokens = sorted(line, key=lambda token: token.rect.x)
    candidates = []
    for cost, path in _search_column_paths(tokens, columns, text_height):
        cells = {
            index: _sort_in_reading_order([token for token, _ in pairs])
            for index, pairs in groupby(zip(tokens, path, strict=True), key=lambda pair: pair[1])
        }
        for index, span in cells.items():
            if columns[index].value_pattern.texts and any(token.key for token in span):
                cost += 2 * (
                    1 - columns[index].value_pattern.compute_similarity(join_token_text(span))
                )
        candidates.append((cost, cells))
    min_cost, best_cells = min(candidates, key=lambda candidate: candidate[0])

    def get_cell_words(cells: dict[int, Span], index: int) -> list[Token]:
        return [token for token in cells.get(index, ()) if token.key]

    assignment = ColumnAssignment({}, [], {})
    for index, span in best_cells.items():
        column = columns[index]
        cell_tokens: list[Token] = []
        for run in group_into_runs(span):
            is_near = (
                min(column.compute_distance(token.rect) for token in run)
                < _MAX_COLUMN_DISTANCE * text_height
            )
            (cell_tokens if is_near else assignment.unassigned_tokens).extend(run)
        if column.name and cell_tokens:
            assignment.cells[column.name] = tuple(cell_tokens)
    for index, column in enumerate(columns):
        margins = [
            cost - min_cost
            for cost, cells in candidates
            if get_cell_words(cells, index) != get_cell_words(best_cells, index)
        ]
        if column.name and (margin := min(margins, default=math.inf)) < _MAX_RIVAL_MARGIN:
            assignment.column_risks[column.name] = 1 / (1 + math.exp(margin / _COST_SCALE))
    return assignment


def _sort_in_reading_order(tokens: list[Token]) -> Span:
    runs = group_into_runs(sorted(tokens, key=lambda token: token.index))
    runs.sort(
        key=lambda run: run[0].rect.x, reverse=is_right_to_left(token.text for token in tokens)
    )
    return tuple(token for run in runs for token in run)


def _search_column_paths(
    tokens: Sequence[Token], columns: Sequence[Column], text_height: float
) -> list[tuple[float, tuple[int, ...]]]:
    """Beam-search the lowest-cost column index for each token.

    Splitting close words costs more.
    """
    paths: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
    for previous_token, token in zip([None, *tokens], tokens, strict=False):
        is_adjacent = (
            previous_token
            and previous_token.line == token.line
            and not has_wide_gap(previous_token, token)
        )
        split_cost = 0.0
        if previous_token and is_adjacent:
            split_cost = 0.6 - min(
                previous_token.rect.get_horizontal_gap(token.rect) / text_height, 0.6
            )
        extended_paths = []
        for index, column in enumerate(columns):
            distance = column.compute_distance(token.rect) / text_height
            log_odds = 0.3 * column.value_pattern.score_word(token.key, token.text)
            # A long value may extend beyond the column's range in the examples.
            same_column_cost = min(distance, 1.5) if is_adjacent else distance
            extended_paths += [
                (
                    cost
                    - log_odds
                    + (same_column_cost if path[-1:] == (index,) else distance + split_cost),
                    (*path, index),
                )
                for cost, path in paths
                if not path or path[-1] <= index
            ]
        paths = sorted(extended_paths)[:_BEAM_WIDTH]
    return paths
