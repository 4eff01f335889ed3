"""JSON and table output. Control characters in document text are never sent to the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from pipeline.domain.fields import Json

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_STATE_STYLES = {
    "PUBLISHED": "green",
    "NEEDS_REVIEW": "yellow",
    "UNCLASSIFIED": "yellow",
    "QUARANTINED": "red",
    "FAILED": "red",
}


def print_json(record: Json) -> None:
    line = json.dumps(record, ensure_ascii=False)
    # Some parsers split lines at U+0085 and U+2028, which JSON allows inside strings.
    print(_CONTROL_CHARACTERS.sub(lambda match: f"\\u{ord(match[0]):04x}", line))


def sanitize_text(text: object) -> str:
    return "" if text is None else _CONTROL_CHARACTERS.sub(" ", str(text))


def print_warning(message: str) -> None:
    print(sanitize_text(message), file=sys.stderr)


def print_message(message: str = "", style: str | None = None) -> None:
    _get_console().print(sanitize_text(message), style=style, soft_wrap=True)


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` under `title` and `headings`. Print nothing if `rows` is empty."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        table.add_column(
            Text(sanitize_text(heading)), overflow="fold", no_wrap=heading in ("Id", "State")
        )
    for row in rows:
        table.add_row(
            *(Text(sanitize_text(cell), _STATE_STYLES.get(str(cell), "")) for cell in row)
        )
    if table.row_count:
        print_message(title, "bold")
        _get_console().print(table)
        print_message()


@cache
def _get_console() -> Console:
    from rich.console import Console

    # A pipe has no terminal width, so use a large one to avoid wrapping.
    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, highlight=False, emoji=False, width=width)
