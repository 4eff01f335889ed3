"""Read numeric dates with a two-digit year first, as a supplier's approved documents have them."""

import re
from datetime import date

from pipeline.engines.invoices.invoice_text import InvoiceText, LocatedDate
from pipeline.engines.invoices.text_layout import Span

_SHORT_DATE = re.compile(r"(\d\d)([./-])(\d\d)\2(\d\d)")


def parse_year_first(span: Span) -> date | None:
    if not (match := _SHORT_DATE.fullmatch(span.text)):
        return None
    try:
        return date(2000 + int(match[1]), int(match[3]), int(match[4]))
    except ValueError:
        return None


def apply_year_first(invoice_text: InvoiceText) -> None:
    """Replace the readings of each date in `invoice_text` that can start with its year."""
    for index, (span, date_match) in enumerate(invoice_text.dates):
        if day := parse_year_first(span):
            new_match = date_match._replace(day_first=day, month_first=day, separator=None)
            invoice_text.dates[index] = LocatedDate(span, new_match)
