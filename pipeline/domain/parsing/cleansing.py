"""Conversion of a form field's text to a value by its type's rules.

The source text is retained.
"""

import re
import unicodedata
from dataclasses import replace

from pipeline.domain.document_types import FieldRule, TypeDefinition
from pipeline.domain.fields import Extraction, Field, Row
from pipeline.domain.findings import Finding
from pipeline.domain.parsing.amounts import infer_decimal_separator, parse_amount
from pipeline.domain.parsing.dates import DateParseError, parse_partial_date
from pipeline.domain.parsing.normalization import fold_text, normalize_digits, split_folded_words

_DITTO_PATTERN = re.compile(
    r"""[-–—]? ?(["“”„‟″〃«»] ?|['’‘′,] ?['’‘′,] ?)+[-–—]?|do\.|d[it]to\.?|ditto\.?"""
)
_NUMBER_PATTERN = re.compile(
    r"(?P<sign>[-−+]?) ?(?P<digits>(?P<zeros>0*)[0-9][0-9.,'’ ]*?)"
    r"(?:(?P<no_cents>[.,] ?[-–—]+)|\.)?"
)
_DATE_ERROR_MESSAGES = {
    None: "is not a date",
    "century": "has no century; set century in type.toml",
    "date_order": "may have the day or the month first; set date_order in type.toml",
}
_ARABIC_SEPARATORS = str.maketrans(
    "\N{ARABIC DECIMAL SEPARATOR}\N{ARABIC THOUSANDS SEPARATOR}", ".'"
)


class _ValueParseError(ValueError):
    """The text is ambiguous or does not match the field's value kind."""


def is_ditto(text: str) -> bool:
    return _DITTO_PATTERN.fullmatch(text.strip().lower()) is not None


def cleanse_extraction(definition: TypeDefinition, raw_extraction: Extraction) -> Extraction:
    """Return `raw_extraction` with each value parsed from its text and ditto marks resolved.

    Add a finding for each text that violates its rule in `definition`, and for each ditto mark
    without a preceding value.
    """
    findings = list(raw_extraction.findings)

    def cleanse_cell(name: str, cell: Field, field_name: str, cell_path: str) -> Field:
        value, error_message = _parse_value(definition.rules.get(name, FieldRule()), cell.text)
        if error_message:
            findings.append(
                Finding("unclear-value", "reading", f"{cell_path} {error_message}.", field_name)
            )
        return replace(cell, value=value)

    fields = {
        name: cleanse_cell(name, cell, name, name) for name, cell in raw_extraction.fields.items()
    }
    tables: dict[str, list[Row]] = {}
    for table, rows in raw_extraction.tables.items():
        tables[table] = []
        previous_cells: Row = {}
        for row_number, row in enumerate(rows, 1):
            cleansed_row = {}
            for name, cell in row.items():
                cell_path = format_cell_path(table, row_number, name)
                if not is_ditto(cell.text):
                    cleansed_row[name] = cleanse_cell(name, cell, table, cell_path)
                elif name in previous_cells:
                    confidence = min(cell.confidence, previous_cells[name].confidence)
                    cleansed_row[name] = replace(
                        cell, value=previous_cells[name].value, confidence=confidence
                    )
                else:
                    cleansed_row[name] = replace(cell, value="")
                    message = f"{cell_path} is a ditto mark with nothing above it."
                    findings.append(Finding("unclear-value", "reading", message, table))
            previous_cells |= {name: cell for name, cell in cleansed_row.items() if cell.value}
            tables[table].append(cleansed_row)
    return Extraction(fields, tables, tuple(findings))


def format_cell_path(table: str, row_number: int, column: str) -> str:
    return f"{column} in row {row_number} of {table}"


def _parse_value(rule: FieldRule, text: str) -> tuple[str, str | None]:
    """Parse `text` according to `rule`. Return the value and an error message or None."""
    value = _apply_mapping(rule.map, " ".join(unicodedata.normalize("NFC", text).split()))
    if rule == FieldRule() or not any(char.isalnum() for char in value):
        return ("" if rule.digits_only else value), None
    ascii_text = normalize_digits(value)
    try:
        if rule.digits_only:
            return _extract_digits(ascii_text), None
        if rule.kind == "date":
            return _parse_date(ascii_text, rule), None
        if rule.kind == "number":
            return _parse_number(ascii_text, rule), None
    except _ValueParseError as error:
        return value, str(error)
    return (ascii_text.replace(" ", "").upper() if rule.kind == "code" else value), None


def _apply_mapping(mapping: dict[str, str], text: str) -> str:
    """Replace `text`, or its leading letters, using `mapping`.

    Mapping P to PAL changes "p." and "P/12" but not "Petra".
    """
    mapping_by_words = {
        tuple(split_folded_words(key)): replacement for key, replacement in mapping.items()
    }
    if (words := tuple(split_folded_words(text))) in mapping_by_words:
        return mapping_by_words[words]
    prefix_match = re.match(r"[^\W\d_]+", text)
    if prefix_match and (key := (fold_text(prefix_match[0]),)) in mapping_by_words:
        return mapping_by_words[key] + text[prefix_match.end() :]
    return text


def _extract_digits(text: str) -> str:
    if digits := re.sub("[^0-9]", "", text):
        return digits
    raise _ValueParseError("has no digits")


def _parse_number(text: str, rule: FieldRule) -> str:
    """Parse all of `text` as a decimal number, keeping its leading zeros."""
    match = _NUMBER_PATTERN.fullmatch(text.translate(_ARABIC_SEPARATORS))
    if not match:
        raise _ValueParseError("is not a number")
    digits, implied_separator = match["digits"], infer_decimal_separator(match["digits"])
    separator = "." if "\N{ARABIC DECIMAL SEPARATOR}" in text else rule.decimal_mark
    # A trailing dash means zero cents, so every separator before it groups thousands.
    if match["no_cents"] and not separator:
        separator = "," if "." in digits else "."
    value = parse_amount(digits, separator)
    if value is None and parse_amount(digits, ".") is not None:
        raise _ValueParseError("may have thousands or decimals; set decimal_mark in type.toml")
    if value is None or (separator and implied_separator not in (None, separator)):
        raise _ValueParseError("is not a number")
    return f"{'-' if match['sign'] in ('-', '−') else ''}{match['zeros']}{value:f}"


def _parse_date(text: str, rule: FieldRule) -> str:
    day_first = rule.date_order == "dmy" if rule.date_order else None
    try:
        return parse_partial_date(text, day_first, rule.century)
    except DateParseError as error:
        raise _ValueParseError(_DATE_ERROR_MESSAGES[error.missing_setting]) from error
