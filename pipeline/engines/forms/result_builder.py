"""Build one page's fields, rows and review findings from its assigned tokens."""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from pipeline.domain.fields import Extraction, Field, Row
from pipeline.domain.findings import Finding
from pipeline.domain.form_evidence import Reading
from pipeline.domain.parsing.cleansing import format_cell_path, is_ditto
from pipeline.engines.forms.assignment import ValueAssignment
from pipeline.engines.forms.choice_reading import read_choice, read_choice_cells
from pipeline.engines.forms.choices import get_options
from pipeline.engines.forms.form_model import FormModel
from pipeline.engines.forms.rescoring import HIGH_OCR_CONFIDENCE
from pipeline.engines.forms.risks import (
    MESSAGE_BY_CAUSE,
    ROW_COUNT_RISK,
    SEVERE_RISK,
    SUSPICION_RISK,
    Risks,
    select_doubtful_indices,
)
from pipeline.engines.forms.table_columns import Column
from pipeline.engines.forms.table_rows import TableGrid, TableRow
from pipeline.engines.forms.tokens import (
    Rect,
    Span,
    build_comparison_key,
    build_match_key,
    enclose_rects,
    get_span_rect,
    join_token_text,
)
from pipeline.engines.forms.transcription import Transcriber, Transcription
from pipeline.engines.forms.value_patterns import ValuePattern, is_dash

_MARK_CONFIDENCE = 0.9
_REVIEW_CONFIDENCE_CAP = 0.6


class _Value(NamedTuple):
    """A field, a cell or, if `name` is None, the row count of a table."""

    table: str | None
    row_index: int
    name: str | None
    transcription: Transcription

    @property
    def reading(self) -> Reading:
        risks = {cause: round(risk, 4) for cause, risk in self.transcription.risks.items()}
        text, image_text = self.transcription.text, self.transcription.image_text
        is_changed = build_comparison_key(image_text) != build_comparison_key(text)
        return Reading(self.table, self.name, text, risks, image_text if is_changed else "")

    @property
    def path(self) -> str:
        if self.table and self.name:
            return format_cell_path(self.table, self.row_index + 1, self.name)
        return self.table or self.name or ""


def build_extraction(
    assignment: ValueAssignment, form: FormModel, transcriber: Transcriber
) -> tuple[Extraction, list[Reading]]:
    """Transcribe the fields and tables in `assignment`. Values are not cleansed yet."""
    findings = [
        *_iter_unlocated_value_findings(assignment),
        *_iter_missing_label_findings(assignment),
    ]
    values = list(_iter_values(assignment, form, transcriber))
    risks = [form.calibration.calibrate_risks(value.reading) for value in values]
    confidences = [math.prod(1 - risk for risk in causes.values()) for causes in risks]
    doubtful_indices = select_doubtful_indices([1 - confidence for confidence in confidences])
    fields: Row = {}
    tables: dict[str, list[Row]] = {
        table: [{} for _ in grid.rows] for table, grid in assignment.tables.items()
    }
    page = assignment.tokenized_page
    for index, (value, confidence) in enumerate(zip(values, confidences, strict=True)):
        if index in doubtful_indices:
            message = MESSAGE_BY_CAUSE[max(risks[index], key=risks[index].__getitem__)]
            finding_field = value.table or value.name
            findings.append(
                Finding("doubtful-value", "reading", f"{value.path} {message}.", finding_field)
            )
            confidence = min(confidence, _REVIEW_CONFIDENCE_CAP)
        if value.name and (text := value.transcription.text):
            record = tables[value.table][value.row_index] if value.table else fields
            box = page.rect_to_box(value.transcription.rect)
            record[value.name] = Field(text, text, confidence, page.page.number, box)
    findings += [
        Finding("doubtful-value", "reading", f"Row {number} of {table} may be struck out.", table)
        for table, grid in assignment.tables.items()
        for number, row in enumerate(grid.rows, 1)
        if transcriber.ink_analyzer.is_struck_out(row.tokens)
    ]
    return Extraction(fields, tables, tuple(findings)), [value.reading for value in values]


def _iter_values(
    assignment: ValueAssignment, form: FormModel, transcriber: Transcriber
) -> Iterator[_Value]:
    for name in assignment.fields:
        yield _Value(None, 0, name, _transcribe_field(name, assignment, form, transcriber))
    for name in assignment.choice_names:
        choice = read_choice(name, assignment.tokenized_page, assignment.aligned_templates)
        yield _Value(None, 0, name, choice)
    for table, grid in assignment.tables.items():
        for row_index, row in enumerate(grid.rows):
            for column in grid.columns:
                value_pattern = form.value_patterns.get((table, column.name or ""))
                if value_pattern and (
                    cell := _transcribe_cell(grid, row, column, value_pattern, transcriber)
                ):
                    yield _Value(table, row_index, column.name, cell)
            page, templates = assignment.tokenized_page, assignment.aligned_templates
            for name, cell in read_choice_cells(table, row, page, templates).items():
                yield _Value(table, row_index, name, cell)
        risks = _estimate_table_risks(grid, transcriber)
        yield _Value(table, 0, None, Transcription(str(len(grid.rows)), 1.0, grid.area, risks))


def _iter_unlocated_value_findings(assignment: ValueAssignment) -> Iterator[Finding]:
    """Yield a finding for each labelled value that no matching template could locate.

    Otherwise the value would be omitted silently.
    """
    field_by_value_path: dict[str, str] = {}
    for values in (
        aligned_template.template.values for aligned_template in assignment.aligned_templates
    ):
        assigned_names = {*assignment.fields, *assignment.tables, *assignment.choice_names}
        field_by_value_path |= {
            name: name for name in values.non_empty_names if name not in assigned_names
        }
        for table, table_grid in assignment.tables.items():
            column_names = {column.name for column in table_grid.columns}
            labelled_columns = (
                name
                for row in values.tables.get(table, [])
                for name in row
                if build_match_key(row[name])
            )
            field_by_value_path |= {
                f"{name} of {table}": table for name in labelled_columns if name not in column_names
            }
    for value_path, name in field_by_value_path.items():
        message = f"{value_path} was not found on any example of this layout, so it cannot be read."
        yield Finding("teach-value", "reading", message, name)


def _iter_missing_label_findings(assignment: ValueAssignment) -> Iterator[Finding]:
    """Yield a finding for each label that most aligned templates do not find on the page.

    Another edition of a form may differ only in the meaning of one box or column.
    """
    missing_label_votes: dict[tuple[str | None, str], list[bool]] = {}
    for aligned_template in assignment.aligned_templates:
        for key, span in aligned_template.template.labelled_spans.items():
            missing_label_votes.setdefault(key, []).append(aligned_template.is_label_missing(span))
    for (table, name), votes in missing_label_votes.items():
        if 2 * sum(votes) > len(votes):
            message = f"The printed label of {name} is not where the examples have it."
            yield Finding("doubtful-value", "reading", message, table or name)


def _transcribe_field(
    name: str, assignment: ValueAssignment, form: FormModel, transcriber: Transcriber
) -> Transcription:
    span, location_risks = assignment.fields[name].span, assignment.estimate_risks(name)
    value_pattern = form.value_patterns[None, name]
    is_label_aligned = assignment.aligned_templates[0].is_label_aligned
    if not span:
        spans = (
            (aligned_template, aligned_template.template.fields.get(name, ()))
            for aligned_template in assignment.aligned_templates
        )
        area = enclose_rects(
            rect
            for aligned_template, span in spans
            for rect in aligned_template.project_lines(span)
        )
        if recovered_text := _recover_undetected_text(area, value_pattern, transcriber):
            return recovered_text
        return Transcription("", 0.0, area, location_risks)
    transcription = transcriber.transcribe_span(span, value_pattern)
    # Skip the pattern check for a high-confidence value on a label-aligned page.
    if not (is_label_aligned and transcription.confidence >= HIGH_OCR_CONFIDENCE):
        transcription = _check_format(transcription, value_pattern)
    return replace(transcription, risks=transcription.risks | location_risks)


def _check_format(transcription: Transcription, value_pattern: ValuePattern) -> Transcription:
    cause = value_pattern.detect_mismatch(transcription.text)
    return transcription.add_risk(cause, value_pattern.estimate_mismatch_risk(cause))


def _recover_undetected_text(
    area: Rect, value_pattern: ValuePattern, transcriber: Transcriber
) -> Transcription | None:
    """Return a low-confidence transcription if `area` has text that OCR did not detect.

    OCR misses faint words and single characters, which must not be reported as empty.
    """
    component_kinds = {
        component.kind for component in transcriber.ink_analyzer.find_components_in(area)
    }
    has_short_values = any(len(text) < 3 for text in value_pattern.texts)
    if (
        "writing" in component_kinds
        or ("tick" in component_kinds and has_short_values)
        or transcriber.has_unrecognized_text(area)
    ):
        text = value_pattern.normalize_typewriter_digits(
            join_token_text(transcriber.retry_region(area))
        )
        return Transcription(text, 0.3, area, {"undetected": SEVERE_RISK})
    return None


def _transcribe_cell(
    table_grid: TableGrid,
    table_row: TableRow,
    column: Column,
    value_pattern: ValuePattern,
    transcriber: Transcriber,
) -> Transcription | None:
    span = table_row.cells.get(column.name or "", ())
    has_row_above = table_row is not table_grid.rows[0]
    if span and has_row_above and _is_misread_ditto(span, table_row):
        ditto = Transcription('"', _MARK_CONFIDENCE, get_span_rect(span))
        return ditto.add_risk("ditto", 0.002 if value_pattern.has_dittos else SUSPICION_RISK)
    if span and (is_ditto(text := join_token_text(span)) or is_dash(text)):
        return Transcription(text, max(span[0].confidence, _MARK_CONFIDENCE), get_span_rect(span))
    if span:
        transcription = transcriber.transcribe_span(span, value_pattern)
        risk = table_row.column_risks.get(column.name or "", 0)
        return _check_format(transcription, value_pattern).add_risk(
            "column" if risk else None, risk
        )
    area = column.extent._replace(top=table_row.y, bottom=table_row.y).add_padding(
        0, 0.45 * table_grid.row_pitch
    )
    if recovered_text := _recover_undetected_text(area, value_pattern, transcriber):
        return recovered_text
    for component in transcriber.ink_analyzer.find_components_in(area):
        if value_pattern.has_dashes:
            return Transcription("-", _MARK_CONFIDENCE, component.rect)
        if (
            component.kind == "tick"
            and has_row_above
            and (value_pattern.has_dittos or column.fill_ratio == 1)
        ):
            return Transcription('"', _MARK_CONFIDENCE, component.rect).add_risk("ditto")
    if column.fill_ratio == 1 and transcriber.tokenized_page.page.engine != "text":
        return Transcription("", 0.0, area, {"empty-cell": SUSPICION_RISK})
    return None


def _is_misread_ditto(span: Span, table_row: TableRow) -> bool:
    """Return whether `span` is a ditto mark: too small for the characters that OCR returned."""
    rect, text = get_span_rect(span), join_token_text(span)
    median_height = median(token.rect.bottom - token.rect.top for token in table_row.tokens)
    is_small = max(rect.right - rect.left, rect.bottom - rect.top) < 0.7 * median_height
    return is_small and len(text) < 3 and not is_dash(text) and not is_ditto(text)


def _estimate_table_risks(table_grid: TableGrid, transcriber: Transcriber) -> Risks:
    has_unassigned_tick = any(
        option.is_checked
        and table_grid.area.top < option.rect.y < table_grid.area.bottom
        and not all(extent.get_horizontal_gap(option.rect) for extent in table_grid.choice_extents)
        and all(abs(option.rect.y - row.y) > table_grid.row_pitch / 2 for row in table_grid.rows)
        for option in get_options(transcriber.tokenized_page, include_unlabelled=True)
    )
    if has_unassigned_tick or any(len(token.key) > 1 for token in table_grid.unassigned_tokens):
        return {"unassigned": SEVERE_RISK}
    # A small component far below the last row is noise.
    max_row_y = (
        max((table_row.y for table_row in table_grid.rows), default=table_grid.area.top)
        + 2.5 * table_grid.row_pitch
    )
    if transcriber.has_unrecognized_text(table_grid.area) or any(
        kind == "writing"
        and (
            rect.y < max_row_y
            or rect.right - rect.left > 3 * transcriber.tokenized_page.text_height
        )
        and all(
            abs(rect.y - table_row.y) > table_grid.row_pitch / 2 for table_row in table_grid.rows
        )
        for rect, kind in transcriber.ink_analyzer.find_components_in(table_grid.area)
    ):
        return {"unread-row": SUSPICION_RISK}
    return {"row-count": ROW_COUNT_RISK}
