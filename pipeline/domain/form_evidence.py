"""The evidence that approved cards provide about their type."""

from dataclasses import dataclass
from typing import NamedTuple

from pipeline.domain.document_types import ExampleValues
from pipeline.domain.fields import Extraction, Row
from pipeline.domain.pages import Page

# The key under which a stored extraction has its readings.
READINGS_KEY = "readings"


class Reading(NamedTuple):
    """What the extractor read for one value, recorded so that an approval can be compared."""

    # None for a field.
    table: str | None
    # None for the row count of `table`.
    name: str | None
    text: str
    # The uncalibrated probability of an error, by cause.
    risks: dict[str, float]
    # What the image alone reads as, if the known values of the field changed that.
    image_text: str = ""


@dataclass(frozen=True)
class ApprovedCard:
    id: str
    values: ExampleValues
    readings: tuple[Reading, ...] = ()
    # Whether its pages are used as templates. None until this has been evaluated.
    is_template: bool | None = None
    # Loaded only where they are needed.
    pages: tuple[Page, ...] = ()

    def get_texts(self, table: str | None, name: str) -> list[str]:
        """Return the approved text of the field `name`, or of each cell of a column of `table`."""
        rows = self.values.tables.get(table, []) if table else [self.values.fields]
        return [row.get(name, "") for row in rows]


def get_source_values(extraction: Extraction) -> ExampleValues:
    """Return the source texts of `extraction`, as an example's values file would have them."""

    def get_texts(row: Row) -> dict[str, str]:
        return {name: cell.text for name, cell in row.items()}

    return ExampleValues(
        get_texts(extraction.fields),
        {name: list(map(get_texts, rows)) for name, rows in extraction.tables.items()},
    )
