"""Table columns that are filled in by ticking boxes, located on the examples."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from pipeline.engines.forms.choices import (
    TRUE_BY_FALSE_TEXT,
    Choice,
    Option,
    get_options,
    iter_matching_choices,
)
from pipeline.engines.forms.tokens import Span, TokenizedPage


class ChoiceColumn(NamedTuple):
    # The boxes of the column and the labelled value, in each located row.
    choices: list[Choice]
    texts: list[str]


def locate_choice_columns(
    page: TokenizedPage, rows: Sequence[dict[str, str]], located_rows: Sequence[dict[str, Span]]
) -> dict[str, ChoiceColumn]:
    """Find the columns whose values are explained by the same boxes in all of `rows`."""
    options = get_options(page, include_unlabelled=True)
    row_options = [
        (row, _find_row_options(options, spans, page.text_height))
        for row, spans in zip(rows, located_rows, strict=True)
        if spans and options
    ]
    columns = {}
    for name in dict.fromkeys(name for row, _ in row_options for name in row):
        texts = [row.get(name, "") for row, _ in row_options]
        if all(text.lower() in TRUE_BY_FALSE_TEXT for text in texts):
            continue
        candidates = [
            list(iter_matching_choices(page, text, options))
            for text, (_, options) in zip(texts, row_options, strict=True)
        ]
        matches = [
            choices
            for first in candidates[0]
            for choices in [_find_aligned_choices(first, candidates, page.text_height)]
            if len(choices) == len(texts)
        ]
        if len(matches) > 1:
            matches = [choices for choices in matches if not choices[0].options[0].label]
        # Two columns with the same ticks can only be told apart on another example.
        if len(matches) == 1:
            columns[name] = ChoiceColumn(matches[0], texts)
    return columns


def _find_row_options(
    options: list[Option], spans: dict[str, Span], text_height: float
) -> list[Option]:
    y = median(span[0].rect.y for span in spans.values())
    return [option for option in options if abs(option.rect.y - y) < 0.7 * text_height]


def _find_aligned_choices(
    first: Choice, candidates: list[list[Choice]], text_height: float
) -> list[Choice]:
    return [
        choice
        for row_candidates in candidates
        for choice in row_candidates
        if choice.is_flag == first.is_flag and abs(choice.rect.left - first.rect.left) < text_height
    ]
