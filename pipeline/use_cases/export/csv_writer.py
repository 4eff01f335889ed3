"""CSV output escaped for Excel, so that text is not evaluated as a formula or converted to a number
or date.
"""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.domain.fields import Json

_FORMULA_PATTERN = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
# In locales that separate columns with semicolons, Excel ignores a quote inside a line. It then
# starts a cell after every semicolon and line break, even within a quoted value.
_EMBEDDED_FORMULA_PATTERN = re.compile(r'([;\r\n](?:[^\S\r\n]|")*+)(?=[=+\-@＝＋－＠])')
# Excel preserves these: numbers of up to 11 digits, and complete ISO dates.
_EXCEL_SAFE_PATTERN = re.compile(
    r"-?(?![0-9]{12})(0|[1-9][0-9]*)(\.[0-9]+)?|[0-9]{4}-[0-9]{2}-[0-9]{2}"
)
_MONTH_PATTERN = r"(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]{0,6}"
# Excel would strip the zeros from 0042, convert 3/1921 and MAR-26 to dates, and convert 12e3 to a
# number.
_EXCEL_CONVERTED_PATTERN = re.compile(
    r"[0-9]+([-/:.,][0-9]+){0,2}(e[-+]?[0-9]+)?"
    rf"|([0-9]{{1,2}}[-/ ]?)?{_MONTH_PATTERN}[-/ ]?[0-9]{{1,4}}|[0-9]{{1,2}}[-/ ]?{_MONTH_PATTERN}",
    re.IGNORECASE,
)


def escape_cell(value: object) -> str:
    """Return `value` as text, with an apostrophe wherever Excel would evaluate or convert it."""
    text = "" if value is None else _EMBEDDED_FORMULA_PATTERN.sub(r"\1'", str(value))
    needs_escaping = _FORMULA_PATTERN.match(text) or _EXCEL_CONVERTED_PATTERN.fullmatch(text)
    return f"'{text}" if needs_escaping and not _EXCEL_SAFE_PATTERN.fullmatch(text) else text


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Json]) -> None:
    # Without the byte order mark, Excel decodes UTF-8 as a Windows code page.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_cell, columns))
        writer.writerows([escape_cell(row.get(column)) for column in columns] for row in rows)
