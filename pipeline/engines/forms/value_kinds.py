"""Classify a text by what it denotes, so that differently formatted values can be compared."""

import re
from functools import cache, lru_cache

from pipeline.domain.parsing.normalization import fold_text
from pipeline.engines.forms.language_model import load_month_names

_DAY, _MONTH, _YEAR = r"(?:[0-2]?\d|3[01])", r"(?:0?\d|1[0-2])", r"(?:1[5-9]|20)\d\d"
_ANY_YEAR = rf"(?:{_YEAR}|\d\d)"
# Matched against runs of digits and letters, separated by spaces. "M" stands for a month name.
_PATTERN_BY_KIND = {
    "year": re.compile(_YEAR),
    "date": re.compile(
        rf"(?:{_DAY} {_MONTH}|{_MONTH} {_DAY}|(?:{_DAY} )?M|M {_DAY}) {_ANY_YEAR}"
        rf"|{_YEAR} (?:{_MONTH}|M) {_DAY}|{_MONTH} {_YEAR}"
    ),
    "number": re.compile(r"\d+(?: \d{2,3})*"),
}
_RUN = re.compile(r"\d+|[^\W\d_]+")


@lru_cache(maxsize=4096)
def classify_value(text: str) -> str:
    """Return "year", "date", "number", "code", "mixed", "capitals", "name" or "text"."""
    runs = _RUN.findall(text)
    words = [run for run in runs if not run.isdigit()]
    if len(words) < len(runs):
        outline = " ".join("M" if run in _get_months() else run for run in map(fold_text, runs))
        for kind, pattern in _PATTERN_BY_KIND.items():
            if pattern.fullmatch(outline):
                return kind
        return "mixed" if any(len(word) > 3 for word in words) else "code"
    if text.isupper():
        return "capitals"
    return "text" if any(word.islower() for word in words) else "name"


@cache
def _get_months() -> frozenset[str]:
    names = {fold_text(name) for names in load_month_names() for name in names}
    return frozenset(name[:length] for name in names for length in (3, 4, len(name)))
