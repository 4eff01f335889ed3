"""Application of supplier profiles to the parts that a file was split into."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.database import supplier_index
from pipeline.domain.pages import deserialize_page
from pipeline.domain.parts import FINANCIAL_TYPES, Part
from pipeline.domain.suppliers.retrieval import create_query_terms
from pipeline.engines import sandbox_api
from pipeline.runtime.services import Services
from pipeline.runtime.supplier_profiles import find_profiles


def apply_supplier_profiles(
    services: Services, serialized_pages: Sequence[bytes], parts: list[Part], catalog_path: Path
) -> list[Part]:
    """Return `parts`, which cover `serialized_pages`, with learned types and boundaries."""
    profiles, can_change = {}, len(parts) > 1
    with services.database.open_connection() as connection:
        if not supplier_index.has_samples(connection):
            return parts
        for part in filter(_may_be_financial, parts):
            pages = [deserialize_page(serialized_pages[part.first_page - parts[0].first_page])]
            matches = find_profiles(connection, pages, create_query_terms(pages))
            if samples := next((match.samples for match in matches if match.is_identified), None):
                profiles[part.first_page] = samples
                can_change |= bool(part.review_reason) or any(
                    sample.document_type != part.classification.type
                    or (sample.following_page_words and part.last_page > part.first_page)
                    for sample in samples
                )
    if not (profiles and can_change):
        return parts
    return services.sandbox.call_function(
        sandbox_api.apply_profiles_to_parts, serialized_pages, parts, profiles, catalog_path
    )


def _may_be_financial(part: Part) -> bool:
    classification = part.classification
    if classification.reason == "doubtful":
        return classification.best_guess in FINANCIAL_TYPES
    return classification.type in FINANCIAL_TYPES or classification.reason == "unknown-type"
