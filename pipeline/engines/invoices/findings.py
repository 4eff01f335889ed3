"""Findings of kind "reading" that only the extractor can detect. Validation reports all others."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from pipeline.domain.findings import Finding
from pipeline.domain.validation.key_fields import KEY_FIELDS, get_field_label
from pipeline.engines.invoices.field_selection import FieldSelection
from pipeline.engines.invoices.header.date_candidates import DateCandidate
from pipeline.engines.invoices.supplier_hints import SupplierHint

_POSSIBLY_YEAR_FIRST = re.compile(r"[1-3]\d[/-](?:0[1-9]|1[0-2])[/-][0-3]\d")
_SPACE_IN_DIGITS = re.compile(r"\d \d")
_MIN_COMPETING_CONFIDENCE = 0.25


def report_competing_values(
    selections: dict[str, FieldSelection], document_type: str
) -> Iterator[Finding]:
    for name in KEY_FIELDS[document_type]:
        if (selection := selections.get(name)) and selection.runner_up:
            code = "ambiguous-currency" if name == "currency" else "rival-values"
            message = (
                f"The {get_field_label(name)} may be “{selection.value}” or "
                f"“{selection.runner_up}”."
            )
            yield Finding(code, "reading", message, name)


def flag_receipt_number(
    selections: Mapping[str, FieldSelection], hint: SupplierHint
) -> Iterator[Finding]:
    """Yield a finding if the number is garbled or competes with another. Low confidence alone does
    not hold a receipt.
    """
    selection = selections.get("invoice_number")
    if not selection or not selection.span:
        return
    has_gap = selection.span.line.is_scanned and _SPACE_IN_DIGITS.search(selection.value)
    if has_gap and not hint.has_number_pattern(selection.value):
        message = f"The receipt number “{selection.value}” may lack a character at its space."
        yield Finding("doubtful-field", "reading", message, "invoice_number")
    elif selection.alternatives:
        alternative = selection.alternatives[0]
        if alternative.confidence >= _MIN_COMPETING_CONFIDENCE:
            message = f"The receipt number may be “{selection.value}” or “{alternative.value}”."
            yield Finding("rival-values", "reading", message, "invoice_number")


def flag_ambiguous_dates(
    dates: Mapping[str, DateCandidate], selections: dict[str, FieldSelection]
) -> Iterator[Finding]:
    """Yield a finding for each of `dates` whose day-month order is ambiguous.

    In `selections`, the date shares its confidence with the other order.
    """
    for name, (span, date_match, *_) in dates.items():
        if not date_match.is_ambiguous:
            continue
        selection = replace(selections[name], confidence=selections[name].confidence / 2)
        readings = (str(date_match.day_first), str(date_match.month_first))
        alternatives = tuple(
            replace(selection, value=value, alternatives=(), reasons=())
            for value in readings
            if value != selection.value
        )
        selections[name] = replace(selection, alternatives=alternatives)
        message = (
            f"The {get_field_label(name)} “{span.text}” may be {' or '.join(readings)}: nothing "
            "shows whether the day or the month comes first."
        )
        yield Finding("ambiguous-date", "reading", message, name)


def flag_ambiguous_year(selections: dict[str, FieldSelection]) -> Iterator[Finding]:
    """Yield a finding if the issue date may be year-first ("18/09/28"), and cap its confidence in
    `selections`.
    """
    selection = selections.get("issue_date")
    if (
        selection
        and selection.span
        and not selection.is_confirmed
        and _POSSIBLY_YEAR_FIRST.fullmatch(selection.span.text)
    ):
        selections["issue_date"] = selection.cap_confidence()
        message = f"The issue date “{selection.span.text}” may start with the day or with the year."
        yield Finding("ambiguous-date", "reading", message, "issue_date")


def flag_ambiguous_amounts(selections: dict[str, FieldSelection], total_text: str) -> Finding:
    """Return a finding for the ambiguous separator in `total_text`, and cap the confidence of all
    amounts in `selections`.
    """
    for name, selection in selections.items():
        if "amount" in name:
            selections[name] = selection.cap_confidence()
    message = f"The separator in “{total_text}” may be a thousands or a decimal separator."
    return Finding("ambiguous-number-format", "reading", message, "total_amount")
