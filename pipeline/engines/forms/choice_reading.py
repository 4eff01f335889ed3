"""Read the tick boxes of a page at the positions that its templates give."""

from collections.abc import Sequence

from pipeline.engines.forms.alignment import Alignment
from pipeline.engines.forms.choices import TRUE_BY_FALSE_TEXT, TRUE_TEXTS, Choice, get_options
from pipeline.engines.forms.risks import SEVERE_RISK
from pipeline.engines.forms.table_rows import TableRow
from pipeline.engines.forms.templates import AlignedTemplate, group_choice_columns
from pipeline.engines.forms.tokens import TokenizedPage, build_match_key, enclose_rects
from pipeline.engines.forms.transcription import Transcription

_BASE_RISK = 0.005


def read_choice(
    name: str, page: TokenizedPage, aligned_templates: Sequence[AlignedTemplate]
) -> Transcription:
    candidates = [
        (aligned.template.choices[name], aligned.alignment)
        for aligned in aligned_templates
        if name in aligned.template.choices
    ]
    known_texts = [aligned.template.values.fields.get(name, "") for aligned in aligned_templates]
    return _read_boxes(page, candidates, known_texts, None)


def read_choice_cells(
    table: str, row: TableRow, page: TokenizedPage, aligned_templates: Sequence[AlignedTemplate]
) -> dict[str, Transcription]:
    """Read the columns of `table` that are tick boxes, in `row`."""
    cells = {}
    for name, columns in group_choice_columns(table, aligned_templates).items():
        candidates = [
            (choice, alignment) for column, alignment in columns for choice in column.choices
        ]
        x = candidates[0][1].project_rects([candidates[0][0].rect])[0].x
        y = min(row.tokens, key=lambda token: abs(token.rect.x - x)).rect.y
        known_texts = [text for column, _ in columns for text in column.texts]
        cells[name] = _read_boxes(page, candidates, known_texts, y)
    return cells


def _read_boxes(
    page: TokenizedPage,
    candidates: list[tuple[Choice, Alignment]],
    known_texts: list[str],
    row_y: float | None,
) -> Transcription:
    # A box may be undetected on some examples, so use the one with the most.
    choice, alignment = max(candidates, key=lambda candidate: len(candidate[0].options))
    rects = alignment.project_rects([option.rect for option in choice.options])
    if row_y is not None:
        rects = [
            rect._replace(top=row_y, bottom=row_y).add_padding(0, page.text_height / 2)
            for rect in rects
        ]
    page_options = get_options(page, include_unlabelled=row_y is not None)
    checked_labels, is_complete = [], True
    for option, rect in zip(choice.options, rects, strict=True):
        area = rect.add_padding(0.5 * page.text_height, 0.2 * page.text_height)
        matches = [
            other for other in page_options if area.contains_point(other.rect.x, other.rect.y)
        ]
        is_complete &= len(matches) == 1
        checked_labels += [option.label] * any(other.is_checked for other in matches)
    if choice.is_flag:
        text, is_usual = _format_flag(bool(checked_labels), known_texts), True
    else:
        text = ", ".join(_get_known_spelling(label, known_texts) for label in checked_labels)
        counts = [sum(option.is_checked for option in other.options) for other, _ in candidates]
        is_usual = min(counts) <= len(checked_labels) <= max(counts) or (
            len(checked_labels) > 0 and max(counts) > 1
        )
    transcription = Transcription(text, 1.0, enclose_rects(rects))
    return transcription.add_risk("checkbox", _BASE_RISK if is_complete else SEVERE_RISK).add_risk(
        None if is_usual else "choice"
    )


def _format_flag(is_checked: bool, known_texts: Sequence[str]) -> str:
    """Return the word for `is_checked` in the style of `known_texts`."""
    true_texts = [text for text in known_texts if text.lower() in TRUE_TEXTS]
    false_texts = [text for text in known_texts if text.lower() in TRUE_BY_FALSE_TEXT]
    if is_checked:
        return true_texts[0] if true_texts else TRUE_BY_FALSE_TEXT[max(false_texts).lower()]
    if false_texts:
        return max(false_texts)
    false_by_true_text = {true: false for false, true in TRUE_BY_FALSE_TEXT.items()}
    return false_by_true_text.get(true_texts[0].lower(), "")


def _get_known_spelling(label: str, known_texts: Sequence[str]) -> str:
    """Return the user's spelling of `label`, in which case and punctuation may differ."""
    key = build_match_key(label)
    # One edit distinguishes many options, such as "Class 1" and "Class 2".
    return next((text for text in known_texts if build_match_key(text) == key), label)
