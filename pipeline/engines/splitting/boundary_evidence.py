"""The decision, thresholds and comparisons that the boundary rules share."""

from typing import NamedTuple

from pipeline.engines.classification.page_features import PageFeatures
from pipeline.engines.classification.vocabulary import MONEY_TITLES
from pipeline.engines.splitting.open_document import OpenDocument, has_final_total
from pipeline.engines.splitting.pair_features import (
    compute_jaccard_similarity,
    has_repeated_total,
    has_same_sender,
)

# The prominence that distinguishes a title from a label, and from a running header.
MIN_TITLE_PROMINENCE = 0.8
HIGH_TITLE_PROMINENCE = 1.15
# The continuity score required of a page with no type, and of one that could be a separate
# document.
MIN_CONTINUITY_SCORE = 2
HIGH_CONTINUITY_SCORE = 4


class BoundaryDecision(NamedTuple):
    is_continuation: bool
    # False if the evidence is ambiguous.
    is_confident: bool = True


def has_second_total(document: OpenDocument, features: PageFeatures) -> bool:
    return (
        not document.is_incomplete
        and has_final_total(features)
        and not features.count_phrases("carried")
    )


def is_numbered_first_page(features: PageFeatures) -> bool:
    page_number = features.page_number
    return bool(
        page_number
        and page_number.number == 1
        and (page_number.is_certain or page_number.page_count)
    )


def has_similar_header(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page has a title, number and date, as the first page of `document`
    does.
    """
    first_page = document.first_features
    # On a scanned page, OCR may have missed the number.
    has_similar_text = compute_jaccard_similarity(first_page.words, features.words) > (
        0.7 if features.is_digital_sheet else 0.4
    )
    return (
        features.get_prominence(*MONEY_TITLES) >= 0.7 * first_page.get_prominence(*MONEY_TITLES)
        and (bool(features.document_number) or not first_page.document_number or has_similar_text)
        and (bool(features.dates) or not first_page.dates)
    )


def is_same_invoice(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page has the number of `document` and corroborating evidence.

    The number alone is insufficient: two senders can both issue invoice number 1.
    """
    if (
        features.document_number is None
        or features.document_number != document.merged_features.document_number
    ):
        return False
    if has_same_sender(document, features) or not features.dates:
        return True
    is_same_day = not features.dates.isdisjoint(document.first_features.dates)
    is_distinctive = len(features.document_number) >= 4
    return is_distinctive and (
        document.is_incomplete or is_same_day or has_repeated_total(document, features)
    )


def has_different_number(document: OpenDocument, features: PageFeatures) -> bool:
    document_number = document.merged_features.document_number
    if document_number is None or features.document_number in (None, document_number):
        return False
    return document.has_seen_total or document_number not in features.codes


def is_next_in_series(document: OpenDocument, features: PageFeatures) -> bool:
    document_number, candidate_number = (
        document.merged_features.document_number or "",
        features.document_number or "",
    )
    return (
        len(document_number) == len(candidate_number)
        and document_number[: len(document_number) // 2]
        == candidate_number[: len(document_number) // 2]
    )
