"""Merge the local and remote extractions of a document. Disagreements become review findings."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from pipeline.domain.fields import Extraction, Field, Row
from pipeline.domain.findings import Finding
from pipeline.domain.parsing.cleansing import format_cell_path
from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.domain.parts import FINANCIAL_TYPES
from pipeline.domain.suppliers.names import is_same_company
from pipeline.domain.validation.arithmetic import run_arithmetic_checks
from pipeline.domain.validation.key_fields import KEY_FIELDS, get_field_label
from pipeline.domain.validation.typed_values import TypedValues, is_amount_field, parse_cell_amount

_DISAGREEMENT_CODE = "engines-disagree"
# The local engine reports this for a layout without examples. A custom model is trained on it.
_UNKNOWN_LAYOUT_CODE = "teach-look"


def concatenate_extractions(
    extractions: Sequence[Extraction], key_fields: Collection[str] | None
) -> Extraction:
    """Combine `extractions` into one, concatenating their tables.

    Conflicting values of `key_fields` become findings. If `key_fields` is None, every field is
    checked.
    """
    fields: Row = {}
    tables: dict[str, list[Row]] = {}
    findings: list[Finding] = []
    for extraction in extractions:
        findings += extraction.findings
        for name, rows in extraction.tables.items():
            tables.setdefault(name, []).extend(rows)
        for name, cell in extraction.fields.items():
            existing_cell = fields.setdefault(name, cell)
            if not _is_same_value(name, existing_cell, cell) and (
                key_fields is None or name in key_fields
            ):
                message = (
                    f"The {get_field_label(name)} is both “{existing_cell.text}” and “{cell.text}”."
                )
                findings.append(Finding("rival-values", "reading", message, name))
            fields[name] = max(existing_cell, cell, key=lambda candidate: candidate.confidence)
    return Extraction(fields, tables, tuple(findings))


@dataclass(frozen=True)
class _SourceChoice:
    """Which engine's value is kept, which also determines whose findings apply."""

    use_remote: bool
    disagreement: str | None = None


def merge_extractions(
    document_type: str,
    local_result: Extraction,
    remote_result: Extraction,
    min_confidence: float,
    prefer_remote: bool,
) -> Extraction:
    local_values, remote_values = (
        TypedValues(local_result, min_confidence),
        TypedValues(remote_result, min_confidence),
    )
    choices = {
        name: _choose_field(name, document_type, local_values, remote_values, prefer_remote)
        for name in remote_result.fields
    }
    fields = local_result.fields | {
        field_name: remote_result.fields[field_name]
        for field_name, choice in choices.items()
        if choice.use_remote
    }
    if (
        "total_amount" in fields
        and local_values.get_text("total_amount") != fields["total_amount"].value
    ):
        # Derived amounts depend on the total that was replaced.
        fields = {
            field_name: cell
            for field_name, cell in fields.items()
            if not (is_amount_field(field_name) and cell.origin == "derived")
        }

    tables = dict(local_result.tables)
    for name, rows in remote_result.tables.items():
        if document_type in FINANCIAL_TYPES:
            choices[name] = _choose_invoice_table(
                name, document_type, fields, local_result, remote_result, prefer_remote
            )
        else:
            choices[name] = _choose_form_table(name, local_values, remote_values, prefer_remote)
        if choices[name].use_remote:
            tables[name] = rows
    findings = dict.fromkeys(_merge_findings(local_result, remote_result, choices))
    return Extraction(fields, tables, tuple(findings))


def _choose_field(
    name: str,
    document_type: str,
    local_values: TypedValues,
    remote_values: TypedValues,
    prefer_remote: bool,
) -> _SourceChoice:
    local_field, remote_field = (
        local_values.extraction.fields.get(name),
        remote_values.extraction.fields[name],
    )
    if local_field is None or not local_field.value:
        return _SourceChoice(True)
    is_local_confident, is_remote_confident = (
        not local_values.find_low_confidence_field(name),
        not remote_values.find_low_confidence_field(name),
    )
    if is_remote_confident and not is_local_confident:
        return _SourceChoice(True)
    has_higher_confidence = remote_field.confidence > local_field.confidence
    use_remote = (
        (is_remote_confident and prefer_remote) if is_local_confident else has_higher_confidence
    )
    if _is_same_value(name, local_field, remote_field) or name not in KEY_FIELDS.get(
        document_type, (name,)
    ):
        return _SourceChoice(use_remote)
    return _SourceChoice(
        use_remote,
        f"The {get_field_label(name)} was read as “{local_field.value}” here, "
        f"and as “{remote_field.value}” by Document Intelligence.",
    )


def _choose_invoice_table(
    name: str,
    document_type: str,
    fields: Row,
    local_result: Extraction,
    remote_result: Extraction,
    prefer_remote: bool,
) -> _SourceChoice:
    """Choose between the local and remote table `name`, preferring one whose sums reconcile."""

    def score_table(source: Extraction) -> tuple[bool, bool]:
        rows = source.tables.get(name, [])
        checks = run_arithmetic_checks(document_type, TypedValues(Extraction(fields, {name: rows})))
        return bool(rows), all(check.is_satisfied for check in checks if check.table == name)

    return _SourceChoice(
        (*score_table(remote_result), prefer_remote) > (*score_table(local_result), False)
    )


def _choose_form_table(
    name: str, local_values: TypedValues, remote_values: TypedValues, prefer_remote: bool
) -> _SourceChoice:
    local_rows, remote_rows = (
        local_values.extraction.tables.get(name, []),
        remote_values.extraction.tables[name],
    )
    if not local_rows:
        # An empty remote table does not resolve a local finding that rows may be missing.
        return _SourceChoice(bool(remote_rows))
    is_local_confident, is_remote_confident = (
        not local_values.has_unresolved_finding(name),
        not remote_values.has_unresolved_finding(name),
    )
    use_remote = (
        is_remote_confident
        and len(remote_rows) >= len(local_rows)
        and (prefer_remote or not is_local_confident)
    )
    if len(remote_rows) < len(local_rows) or (
        len(remote_rows) > len(local_rows) and (is_local_confident or not use_remote)
    ):
        row_count_summary = (
            f"{len(local_rows)} rows here, and {len(remote_rows)} for Document Intelligence"
        )
        return _SourceChoice(use_remote, f"{name} has {row_count_summary}.")
    for index, row in enumerate(local_rows):
        # A row that was missed locally shifts the indices of later rows.
        candidate_rows = remote_rows[index : index + 1 + len(remote_rows) - len(local_rows)]
        for column, cell in row.items():
            # In a table with findings, only confident cells can contradict the service.
            is_comparable = cell.value and (is_local_confident or local_values.is_confident(cell))
            if is_comparable and not any(
                _is_same_value(column, cell, candidate_row.get(column))
                for candidate_row in candidate_rows
            ):
                message = (
                    f"The engines read {format_cell_path(name, index + 1, column)} differently."
                )
                return _SourceChoice(use_remote and prefer_remote, message)
    return _SourceChoice(use_remote)


def _merge_findings(
    local_result: Extraction, remote_result: Extraction, choices: dict[str, _SourceChoice]
) -> Iterator[Finding]:
    remote_names = {name for name, choice in choices.items() if choice.use_remote}
    for finding in local_result.findings:
        is_resolved = finding.field in remote_names or (
            finding.code == _UNKNOWN_LAYOUT_CODE and remote_names
        )
        if not (finding.kind == "reading" and is_resolved):
            yield finding
    for finding in remote_result.findings:
        if finding.field is None:
            is_applicable = bool(remote_names)
        else:
            local_value = local_result.get_value(finding.field) or local_result.tables.get(
                finding.field
            )
            is_applicable = finding.field in remote_names or not local_value
        if is_applicable:
            yield finding
    for name, choice in choices.items():
        if choice.disagreement:
            yield Finding(_DISAGREEMENT_CODE, "reading", choice.disagreement, name)


def _is_same_value(name: str, first: Field, second: Field | None) -> bool:
    if second is None:
        return False
    if (amount := parse_cell_amount(first)) is not None and is_amount_field(name):
        return amount == parse_cell_amount(second)
    if name in ("supplier_name", "buyer_name") and is_same_company(first.value, second.value):
        return True
    if any(map(str.isdigit, first.value)):
        # In a value with digits, a period or dash can be significant.
        return first.value.replace(" ", "").lower() == second.value.replace(" ", "").lower()
    return "".join(split_folded_words(first.value)) == "".join(split_folded_words(second.value))
