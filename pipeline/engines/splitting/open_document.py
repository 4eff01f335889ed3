"""Constant-size state of the business document being assembled."""

from dataclasses import dataclass

from pipeline.engines.classification.page_features import PageFeatures, merge_page_features


@dataclass(frozen=True)
class OpenDocument:
    first_features: PageFeatures
    last_features: PageFeatures
    merged_features: PageFeatures
    page_count: int
    # The last page was terms and conditions, which may span several pages.
    is_in_terms: bool
    # A page with the total has been added.
    has_seen_total: bool

    @property
    def has_missing_pages(self) -> bool:
        page_number = self.last_features.page_number
        return bool(
            page_number and page_number.page_count and page_number.number < page_number.page_count
        )

    @property
    def is_incomplete(self) -> bool:
        return (
            self.has_missing_pages
            or self.last_features.has_carry_forward
            or not self.has_seen_total
        )


def open_document(features: PageFeatures) -> OpenDocument:
    return OpenDocument(features, features, features, 1, False, has_final_total(features))


def extend_document(document: OpenDocument, features: PageFeatures) -> OpenDocument:
    merged_features = merge_page_features(document.merged_features, features)
    has_seen_total = document.has_seen_total or has_final_total(features)
    return OpenDocument(
        document.first_features,
        features,
        merged_features,
        document.page_count + 1,
        is_terms_page(document, features),
        has_seen_total,
    )


def has_final_total(features: PageFeatures) -> bool:
    return features.has_total or (features.has_net_tax_sum and bool(features.count_phrases("tax")))


def is_terms_page(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page is terms and conditions, by its title or legal vocabulary.

    A clause may have a heading such as "Orders" or "Invoices".
    """
    if features.title == "terms" and features.get_prominence("terms") >= 0.6:
        return True
    has_large_title = features.headings and features.headings[0].prominence > 1.5
    if has_large_title or features.count_phrases("salutation") or features.has_total:
        return False
    is_legal = features.count_phrases("legal") >= 3
    if features.prose_ratio > 0.7:
        return is_legal or document.is_in_terms
    return is_legal and features.prose_ratio > 0.4 and not features.dates
