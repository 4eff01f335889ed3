"""Find the column of prices on a receipt roll, whatever the number of decimals of its currency."""

import re
from typing import NamedTuple

from pipeline.engines.classification.lines import Line, find_lines_to_right

# "85.000", "6.875", "12 500" or "480" at the end of a line, with an optional currency or tax code.
_FINAL_PRICE = re.compile(
    r"(?<![\d.,:/-])(\d{1,3}(?:[.,' ]\d{3})+(?:[.,]\d{2,3})?|\d+[.,]\d{2,3}|\d{2,7})"
    r"(?: ?[^\d\s]{1,3})?$"
)
# In line heights, from the right edge of the total.
_MAX_COLUMN_OFFSET = 2.5


class PriceColumn(NamedTuple):
    amounts: frozenset[str]
    # Consecutive prices above the total sum to it.
    is_reconciled: bool


def find_price_column(lines: list[Line], aspect_ratio: float) -> PriceColumn | None:
    """Return the numbers that are right-aligned with the first total in `lines`, if it has one."""
    for index, label in enumerate(lines):
        if not label.has_phrase("total") or label.has_phrase("carried"):
            continue
        total_line = [label, *find_lines_to_right(lines, index)][-1]
        if not (total := _FINAL_PRICE.search(total_line.text)):
            continue
        max_offset = _MAX_COLUMN_OFFSET * total_line.height / aspect_ratio
        column = [
            (line, price[1])
            for line in lines
            if abs(line.box.right - total_line.box.right) < max_offset
            and (price := _FINAL_PRICE.search(line.text))
        ]
        prices_above = [price for line, price in column if line.box.top < total_line.box.top]
        if prices_above:
            amounts = frozenset(price for _, price in column)
            return PriceColumn(amounts, _is_sum(total[1], prices_above))
    return None


def _is_sum(total: str, prices: list[str]) -> bool:
    """Return whether `total` is the sum of the last two or more of `prices`."""
    remainder, *values = (int(re.sub(r"\D", "", text)) for text in (total, *reversed(prices)))
    for count, value in enumerate(values, 1):
        remainder -= value
        if remainder <= 0:
            return remainder == 0 and count > 1
    return False
