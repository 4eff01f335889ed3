"""Evaluation of pipeline output against labelled data."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pipeline.domain.document_types import ExampleValues
from pipeline.domain.fields import Json
from pipeline.domain.parsing.normalization import fold_text
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.use_cases.calibration import Outcome, compute_trust_limit

METRIC_NAMES = ("routed_right", "misfiled", "values_right", "trusted", "trusted_but_wrong")


@dataclass(frozen=True)
class Evaluation:
    hits: Counter[str] = field(default_factory=Counter)
    sample_counts: Counter[str] = field(default_factory=Counter)
    # Pairs of file name and mismatch description.
    misses: list[tuple[str, str]] = field(default_factory=list)
    # One outcome for each extracted value that has a label, and for each invoice or receipt.
    value_outcomes: list[Outcome] = field(default_factory=list)
    document_outcomes: list[Outcome] = field(default_factory=list)

    def record_sample(self, metric: str, is_hit: bool) -> None:
        self.hits[metric] += is_hit
        self.sample_counts[metric] += 1


def evaluate_file(
    evaluation: Evaluation,
    source: str,
    records: Sequence[Json],
    expected_type: str | None,
    expected_values: ExampleValues | None,
) -> None:
    """Compare the `records` of `source` with its labels and update `evaluation`.

    The file must yield exactly one document of `expected_type`, or no classified document if
    `expected_type` is None.
    """
    classified_records = [record for record in records if record["type"]]
    for record in classified_records:
        evaluation.record_sample("misfiled", record["type"] != expected_type)
    matching_records = [record for record in classified_records if record["type"] == expected_type]
    if expected_type:
        evaluation.record_sample(
            "routed_right", len(matching_records) == len(classified_records) == 1
        )
    if [record["type"] for record in classified_records] != (
        [expected_type] if expected_type else []
    ):
        actual = ", ".join(record["type"] or record["state"] for record in records)
        evaluation.misses.append(
            (source, f"type: expected {expected_type or 'none'}, got {actual}")
        )
    if expected_type and expected_values:
        is_correct = _evaluate_values(evaluation, source, matching_records, expected_values)
        if expected_type in FINANCIAL_TYPES:
            trust_limit = min(map(compute_trust_limit, matching_records), default=0.0)
            evaluation.document_outcomes.append(Outcome(trust_limit, is_correct))


def _evaluate_values(
    evaluation: Evaluation, source: str, records: Sequence[Json], expected_values: ExampleValues
) -> bool:
    """Record the value and trust metrics of `records`, and return whether all values match."""
    record = records[0] if records else {"fields": {}, "tables": {}}
    has_mismatch = len(records) > 1
    for name, expected, cell in _pair_labels_with_cells(record, expected_values):
        evaluation.record_sample("values_right", is_match := _is_matching_value(expected, cell))
        if cell:
            evaluation.value_outcomes.append(Outcome(cell["confidence"], is_match))
        if not is_match:
            has_mismatch = True
            actual = cell and (cell["text"] or cell["value"])
            evaluation.misses.append((source, f"{name}: expected {expected!r}, got {actual!r}"))
    has_only_trusted_records = bool(records) and all(map(_is_trusted, records))
    evaluation.record_sample("trusted", has_only_trusted_records)
    if has_only_trusted_records:
        evaluation.record_sample("trusted_but_wrong", has_mismatch)
        if has_mismatch:
            evaluation.misses.append((source, "trusted but wrong"))
    return not has_mismatch


def _pair_labels_with_cells(
    record: Json, expected_values: ExampleValues
) -> Iterator[tuple[str, str, Json | None]]:
    """Yield (name, expected value, extracted cell) for each label in `expected_values`.

    Every cell of a surplus row is paired with an empty label, so it counts as a mismatch.
    """
    for name, expected in expected_values.fields.items():
        yield name, expected, record["fields"].get(name)
    for table, rows in expected_values.tables.items():
        unmatched_rows: list[Json] = list(record["tables"].get(table, []))
        for row_number, row in enumerate(rows, 1):
            match_counts = [
                sum(_is_matching_value(row[name], candidate_row.get(name)) for name in row)
                for candidate_row in unmatched_rows
            ]
            matched_row = (
                unmatched_rows.pop(match_counts.index(max(match_counts)))
                if any(match_counts)
                else {}
            )
            yield from (
                (f"{table} {row_number} {name}", row[name], matched_row.get(name)) for name in row
            )
        for extra_row in unmatched_rows:
            yield from ((f"{table} extra {name}", "", cell) for name, cell in extra_row.items())


def _is_matching_value(expected: str, cell: Json | None) -> bool:
    """Return whether `expected` equals the text or value of `cell`, ignoring case, accents and
    spaces.
    """
    candidates = (cell["text"] or cell["value"], cell["value"]) if cell else ("",)
    return _normalize_label(expected) in map(_normalize_label, candidates) or _is_matching_amount(
        expected, candidates[-1]
    )


def _is_matching_amount(expected: str, value: str) -> bool:
    """Return whether `expected` is the amount `value` without trailing zeros.

    Spreadsheets and JSON numbers drop the decimal zeros of 1190.00.
    """
    amount_match = re.fullmatch(r"-?[0-9]+\.[0-9]{2}", value)
    return bool(amount_match) and expected in (value.removesuffix("0"), value.removesuffix(".00"))


def _normalize_label(text: str) -> str:
    return "".join(fold_text(text).split())


def _is_trusted(record: Json) -> bool:
    return not any(finding["kind"] in ("reading", "file") for finding in record["findings"])
