"""Parse a master data CSV file, as ERP systems and spreadsheets save it, into indexed records."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from pipeline.domain.identifiers import compute_digest
from pipeline.domain.parsing.amounts import infer_decimal_separator
from pipeline.domain.parsing.normalization import split_folded_words
from pipeline.domain.parsing.user_input import list_possible_amounts, normalize_text
from pipeline.domain.suppliers.accounts import is_iban
from pipeline.domain.suppliers.master_data import (
    IndexedRecord,
    MasterList,
    MasterRecord,
    normalize_code,
)
from pipeline.domain.suppliers.names import build_search_text
from pipeline.domain.suppliers.terms import TermKind, convert_digest_to_id
from pipeline.domain.validation.typed_values import normalize_identifier
from shared.errors import UnusableInputError

# The (required, optional) columns of each list.
_COLUMNS = {
    MasterList.SUPPLIERS: (("supplier_id", "name"), ("vat_number", "iban", "blocked")),
    MasterList.COMPANIES: (("name",), ("vat_number",)),
    MasterList.PURCHASE_ORDERS: (("number", "supplier_id", "amount", "currency"), ()),
}
# An unrecognized optional column would silently disable its check.
_HEADING_ALIASES = {
    **dict.fromkeys(("vatno", "vatid"), "vatnumber"),
    **dict.fromkeys(("ibannumber", "ibanno"), "iban"),
    "isblocked": "blocked",
}
_MAX_HEADER_ROW, _MAX_CELL_LENGTH = 20, 200
# A fragment that more records have is not selective. The limit bounds the size of a lookup.
_MAX_RECORDS_PER_FRAGMENT = 8
_TRUE_PATTERN = re.compile("1|true|t|yes|y|x|blocked|ja|j|wahr|waar|oui|vrai|si|vero|verdadero")
_FALSE_PATTERN = re.compile("0|false|f|no|n|nein|nee|falsch|onwaar|non|faux|falso")
_EMPTY_CELLS = frozenset(("-", "–", "null", "n/a", "#n/a"))
_CURRENCY_BY_SYMBOL = {"€": "EUR", "£": "GBP"}
# How spreadsheets mark a number as text: ="007" or '007.
_TEXT_MARKER_PATTERN = re.compile(r"""="(.*)"|'(\d.*)""")
_SCIENTIFIC_PATTERN = re.compile(r"\d(?:[.,]\d+)?[eE]\+\d+")


class _Row(NamedTuple):
    line_number: int
    cells: dict[str, str]


def parse_master_data(content: bytes, list_name: MasterList) -> list[IndexedRecord]:
    """Return the records in `content`. Raise UnusableInputError, naming the line, if invalid."""
    rows = list(_read_rows(_decode_text(content), list_name))
    if list_name == MasterList.PURCHASE_ORDERS:
        return _index_records(_parse_orders(rows))
    return _index_records(_parse_parties(rows, list_name))


def _create_error(line_number: int, problem: str) -> UnusableInputError:
    return UnusableInputError("invalid-master-data", f"Line {line_number}: {problem}")


def _decode_text(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        # Excel's "CSV" format on Western Windows.
        return content.decode("cp1252", "replace")


def _normalize_heading(heading: str) -> str:
    key = "".join(split_folded_words(heading))
    return _HEADING_ALIASES.get(key, key)


def _find_header(text: str, list_name: MasterList) -> tuple[str, int]:
    """Return the delimiter and the index of the first line that has the required columns."""
    required_columns = _COLUMNS[list_name][0]
    for index, line in enumerate(islice(io.StringIO(text, newline=""), _MAX_HEADER_ROW)):
        for delimiter in sorted(",;\t|", key=line.count, reverse=True):
            headings = set(map(_normalize_heading, line.split(delimiter)))
            if headings.issuperset(map(_normalize_heading, required_columns)):
                # In a file with one column, a comma is part of the value.
                return delimiter if delimiter in line else "\t", index
    raise _create_error(1, f"expected a CSV header with the columns {', '.join(required_columns)}.")


def _read_rows(text: str, list_name: MasterList) -> Iterator[_Row]:
    delimiter, header_index = _find_header(text, list_name)
    lines = islice(io.StringIO(text, newline=""), header_index, None)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = header_index + 1
    try:
        header = next(reader)
        indexes = _locate_columns(header, list_name, line_number)
        line_number = header_index + reader.line_num + 1
        for cells in reader:
            if any(map(str.strip, cells[len(header) :])):
                problem = (
                    f"it has more values than the header. Quote a value that has “{delimiter}”."
                )
                raise _create_error(line_number, problem)
            if any(map(str.strip, cells)) and cells != header:
                padded_cells = cells + [""] * len(header)
                values = {
                    name: _clean_cell(padded_cells[index], name, line_number)
                    for name, index in indexes.items()
                }
                yield _Row(line_number, values)
            line_number = header_index + reader.line_num + 1
    except csv.Error as error:
        raise _create_error(line_number, f"its quotes are not valid CSV ({error}).") from None


def _locate_columns(header: list[str], list_name: MasterList, line_number: int) -> dict[str, int]:
    headings, (required_columns, optional_columns) = (
        list(map(_normalize_heading, header)),
        _COLUMNS[list_name],
    )
    indexes = {}
    for name in (*required_columns, *optional_columns):
        count = headings.count(_normalize_heading(name))
        if count > 1 or (name in required_columns and not count):
            raise _create_error(line_number, f"the header must have the column {name} once.")
        if count:
            indexes[name] = headings.index(_normalize_heading(name))
    return indexes


def _clean_cell(cell: str, column: str, line_number: int) -> str:
    value = normalize_text(cell.replace("\0", "").replace("\u200b", ""))
    if match := _TEXT_MARKER_PATTERN.fullmatch(value):
        value = match[match.lastindex or 0]
    if len(value) > _MAX_CELL_LENGTH:
        raise _create_error(line_number, f"{column} has over {_MAX_CELL_LENGTH} characters.")
    if _SCIENTIFIC_PATTERN.fullmatch(value):
        problem = f"{column} “{value}” was rounded by a spreadsheet. Format the column as text."
        raise _create_error(line_number, problem)
    return "" if value.lower() in _EMPTY_CELLS else value


def _require_cell(row: _Row, column: str) -> str:
    if not row.cells[column]:
        raise _create_error(row.line_number, f"{column} is empty.")
    return row.cells[column]


def _parse_parties(rows: Sequence[_Row], list_name: MasterList) -> list[MasterRecord]:
    """Return one record for each supplier id, or for each company name."""
    records: dict[str, MasterRecord] = {}
    first_rows: dict[str, _Row] = {}
    for row in rows:
        key = _require_cell(row, "supplier_id" if list_name == MasterList.SUPPLIERS else "name")
        first_rows.setdefault(key, row)
        record = records.setdefault(key, MasterRecord(list_name, row.cells.get("supplier_id", "")))
        for values, value in (
            (record.names, row.cells["name"]),
            (record.vat_numbers, normalize_identifier(row.cells.get("vat_number", ""))),
            (record.accounts, _parse_account(row.cells.get("iban", ""))),
        ):
            if value and value not in values:
                values.append(value)
        if _parse_flag(row, "blocked"):
            records[key] = replace(record, is_blocked=True)
    for key, record in records.items():
        if not record.names:
            _require_cell(first_rows[key], "name")
    return list(records.values())


def _parse_account(text: str) -> str:
    """Return the IBAN in `text`, or a domestic account such as "20-11-22 55667788"."""
    account = normalize_identifier(text).removeprefix("IBAN")
    match = None if is_iban(account) else re.fullmatch(r"(.+?)[\s/,]+(\d{6,})", text)
    return f"{normalize_identifier(match[1])}/{match[2]}" if match else account


def _parse_flag(row: _Row, column: str) -> bool:
    word = _normalize_heading(text := row.cells.get(column, ""))
    is_true = _TRUE_PATTERN.fullmatch(word) is not None
    if text and not (is_true or _FALSE_PATTERN.fullmatch(word)):
        raise _create_error(row.line_number, f"{column} is “{text}”. Use true or false.")
    return is_true


def _parse_orders(rows: Sequence[_Row]) -> list[MasterRecord]:
    digit_groups = (re.sub(r"[^\d.,]", "", row.cells["amount"]) for row in rows)
    separators = set(map(infer_decimal_separator, filter(None, digit_groups))) - {None}
    decimal_separator = separators.pop() if len(separators) == 1 else None
    records: dict[tuple[str, str], MasterRecord] = {}
    for row in rows:
        currency = _require_cell(row, "currency").upper()
        currency = _CURRENCY_BY_SYMBOL.get(currency, currency)
        if not re.fullmatch("[A-Z]{3}", currency):
            raise _create_error(row.line_number, f"currency is “{currency}”. Use a code like EUR.")
        record = MasterRecord(
            MasterList.PURCHASE_ORDERS,
            _require_cell(row, "supplier_id"),
            number=_require_cell(row, "number"),
            amount=f"{_parse_amount(row, decimal_separator):f}",
            currency=currency,
        )
        key = (normalize_code(record.number), normalize_code(record.supplier_id))
        if records.setdefault(key, record) != record:
            problem = f"order {record.number} is repeated with other values. Give its total once."
            raise _create_error(row.line_number, problem)
    return list(records.values())


def _parse_amount(row: _Row, decimal_separator: str | None) -> Decimal:
    """Return the amount of `row`. `decimal_separator` is the one that the other rows use."""
    amounts = list_possible_amounts(text := _require_cell(row, "amount"))
    if not amounts or amounts[0] < 0:
        raise _create_error(row.line_number, f"amount is “{text}”. Use a number like 1190.00.")
    if len(amounts) > 1 and not decimal_separator:
        problem = f"amount “{text}” may be {amounts[0]} or {amounts[1]}. Give it two decimals."
        raise _create_error(row.line_number, problem)
    return amounts[0] if decimal_separator and decimal_separator in text else amounts[-1]


def _index_records(records: Sequence[MasterRecord]) -> list[IndexedRecord]:
    kinds_by_record = [
        {term.id: term.kind for term in record.iterate_terms()} for record in records
    ]
    record_counts = Counter(term_id for kinds in kinds_by_record for term_id in kinds)
    indexed_records = []
    for record, kinds in zip(records, kinds_by_record, strict=True):
        term_ids = [
            term_id
            for term_id, kind in kinds.items()
            if kind != TermKind.NAME_FRAGMENT or record_counts[term_id] <= _MAX_RECORDS_PER_FRAGMENT
        ]
        content = {name: value for name, value in vars(record).items() if value}
        content["list_name"] = record.list_name.value
        record_id = convert_digest_to_id(compute_digest(content, term_ids))
        search_text = build_search_text([*record.names, record.supplier_id])
        indexed_records.append(IndexedRecord(record_id, content, search_text, term_ids))
    return indexed_records
