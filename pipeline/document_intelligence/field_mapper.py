"""Map the service's fields to source text, position and confidence.

Its parsed values are ignored.
"""

from bisect import bisect_left
from collections.abc import Iterator

from pipeline.document_intelligence.analysis_session import AnalysisResponse
from pipeline.document_intelligence.page_mapper import normalize_polygon
from pipeline.domain.fields import Field, Json
from pipeline.domain.pages import Box


class FieldMapper:
    """Holds the documents of one response and maps their fields."""

    def __init__(self, response: AnalysisResponse) -> None:
        self.documents: list[Json] = response.result.get("documents") or []
        self._local_page_numbers = dict(enumerate((page.number for page in response.pages), 1))
        self._pages = {page["pageNumber"]: page for page in response.result["pages"]}
        self._word_confidences = sorted(
            (word["span"]["offset"], word.get("confidence") or 0.0)
            for page in self._pages.values()
            for word in page.get("words") or ()
        )

    def map_field(self, field: Json | None) -> Field | None:
        """Convert `field` to a Field whose value is its source text.

        Return None if it is empty.
        """
        field = field or {}
        selection_state = field.get("valueSelectionMark") or field.get("valueSignature")
        text = " ".join((selection_state or field.get("content") or "").split())
        if not text:
            return None
        # A field's confidence covers the choice of words, not their OCR accuracy.
        field_confidences = [field["confidence"]] if field.get("confidence") is not None else []
        confidence = min([*field_confidences, *self._iter_word_confidences(field)], default=0.0)
        return Field(text, text, confidence, *self._locate_field(field), origin="service")

    def _iter_word_confidences(self, field: Json) -> Iterator[float]:
        for span in field.get("spans") or ():
            start = bisect_left(self._word_confidences, (span["offset"],))
            end = bisect_left(self._word_confidences, (span["offset"] + span["length"],))
            yield from (confidence for _, confidence in self._word_confidences[start:end])

    def _locate_field(self, field: Json) -> tuple[int | None, Box | None]:
        for region in field.get("boundingRegions") or ():
            page_number = region["pageNumber"]
            if (
                page_number in self._local_page_numbers
                and page_number in self._pages
                and region.get("polygon")
            ):
                coordinates = normalize_polygon(region["polygon"], self._pages[page_number])
                coordinates = [min(max(coordinate, 0.0), 1.0) for coordinate in coordinates]
                xs, ys = coordinates[::2], coordinates[1::2]
                return self._local_page_numbers[page_number], Box(
                    min(xs), min(ys), max(xs), max(ys)
                )
        return None, None


def get_rows(field: Json | None) -> list[Json]:
    """Return the rows of the array `field`, each as a mapping from column name to cell."""
    return [row.get("valueObject") or {} for row in (field or {}).get("valueArray") or ()]
