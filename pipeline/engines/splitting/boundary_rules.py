"""Rules that decide whether a page continues the preceding business document."""

from pipeline.domain.parts import FINANCIAL_TYPES, Classification
from pipeline.engines.classification.page_features import PageFeatures
from pipeline.engines.classification.rule_classifier import is_other_business_document
from pipeline.engines.classification.vocabulary import MONEY_TITLES
from pipeline.engines.splitting.boundary_evidence import (
    HIGH_TITLE_PROMINENCE,
    MIN_CONTINUITY_SCORE,
    MIN_TITLE_PROMINENCE,
    BoundaryDecision,
    has_different_number,
    has_similar_header,
    is_numbered_first_page,
)
from pipeline.engines.splitting.invoice_page_rules import classify_invoice_page
from pipeline.engines.splitting.open_document import OpenDocument, is_terms_page
from pipeline.engines.splitting.other_page_rules import classify_non_invoice_page
from pipeline.engines.splitting.pair_features import (
    compute_continuity_score,
    compute_jaccard_similarity,
    has_new_date,
    has_next_page_number,
    has_number_reference,
    has_repeated_total,
    has_same_sender,
    has_section_heading,
)

_MIN_DISTINCTIVE_NUMBER_LENGTH = 4


def classify_boundary(
    document: OpenDocument, features: PageFeatures, classification: Classification
) -> BoundaryDecision:
    """Decide whether the page with `features` continues `document`.

    The first matching rule applies.
    """
    if _is_marked_copy(document, features):
        return BoundaryDecision(True)
    is_money_type = classification.type in FINANCIAL_TYPES
    page_number = features.page_number
    if (
        page_number
        and (page_number.is_certain or page_number.page_count)
        and has_next_page_number(document, features)
    ):
        if (
            is_money_type
            and has_different_number(document, features)
            and has_similar_header(document, features)
            and not _is_number_in_running_header(document, features)
        ):
            # Some programs number pages across an entire print batch.
            return (
                BoundaryDecision(False)
                if document.has_seen_total
                else BoundaryDecision(True, is_confident=False)
            )
        return BoundaryDecision(True)
    if (
        compute_jaccard_similarity(document.first_features.words, features.words) > 0.9
        and features.amounts == document.first_features.amounts
    ):
        return BoundaryDecision(False)
    if not is_money_type and is_terms_page(document, features):
        return BoundaryDecision(True)
    if _has_different_title(document, features):
        is_expected_continuation = (
            document.is_incomplete
            and features.amounts
            and compute_continuity_score(document, features) >= MIN_CONTINUITY_SCORE
        )
        return BoundaryDecision(
            False,
            is_confident=not is_expected_continuation
            or is_other_business_document(document.first_features),
        )
    has_money_title = features.get_prominence(*MONEY_TITLES) >= MIN_TITLE_PROMINENCE
    if is_money_type or (
        has_money_title and (features.document_number or (features.dates and features.amounts))
    ):
        return classify_invoice_page(document, features)
    return classify_non_invoice_page(document, features)


def is_cover_page(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the untyped `document` is a cover page of the invoice with `features`."""
    if document.page_count > 1 or not has_same_sender(document, features):
        return False
    return has_next_page_number(document, features) or has_number_reference(document, features)


def _is_number_in_running_header(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page's supposed number is in a line that the first page has too."""
    number = features.document_number or ""
    shared_lines = features.header_footer_lines & document.first_features.header_footer_lines
    return len(number) >= _MIN_DISTINCTIVE_NUMBER_LENGTH and any(
        line.endswith(number) for line in shared_lines
    )


def _is_marked_copy(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page repeats the first page of `document` with a copy mark.

    Examples are "duplicate" and "for the carrier".
    """
    first_page = document.first_features
    is_marked = any(line.isalpha() for line in features.lines - first_page.lines)
    return (
        (is_marked or features.phrases.get("copy") != first_page.phrases.get("copy"))
        and bool(features.document_number or features.count_phrases("copy"))
        and (features.document_number, features.dates)
        == (first_page.document_number, first_page.dates)
        and compute_jaccard_similarity(first_page.amounts, features.amounts) > 0.7
        and compute_jaccard_similarity(first_page.words, features.words) > 0.8
    )


def _has_different_title(document: OpenDocument, features: PageFeatures) -> bool:
    title_prominence = features.get_prominence(*MONEY_TITLES)
    if is_other_business_document(document.first_features):
        return not is_other_business_document(features) and title_prominence >= 0.6
    if is_other_business_document(features) and features.title != document.first_features.title:
        return not _is_section(document, features)
    # A payment slip has a stub titled "Receipt", and a credit line item has no date.
    if features.count_phrases("slip") or not (features.dates or features.document_number):
        return False
    may_be_line_item = document.is_incomplete or not features.dates or not features.document_number
    return (
        document.first_features.title != features.title
        and {document.first_features.title, features.title} <= set(MONEY_TITLES)
        and title_prominence
        >= (HIGH_TITLE_PROMINENCE if may_be_line_item else MIN_TITLE_PROMINENCE)
    )


def _is_section(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page's title is a section heading within `document`.

    An invoice may group its line items under an order, contract or delivery note.
    """
    if (
        features.title == "notice"
        or features.count_phrases("opening")
        or is_numbered_first_page(features)
    ):
        return False
    is_number_cited, is_total_repeated = (
        has_number_reference(document, features),
        has_repeated_total(document, features),
    )
    if has_section_heading(document, features):
        return compute_continuity_score(document, features) >= MIN_CONTINUITY_SCORE
    if features.get_prominence("order", "statement", "notice") >= HIGH_TITLE_PROMINENCE:
        return is_number_cited and is_total_repeated
    if features.amounts:
        return document.is_incomplete or (
            compute_continuity_score(document, features) > MIN_CONTINUITY_SCORE
            and (is_number_cited or is_total_repeated)
        )
    return compute_continuity_score(
        document, features
    ) >= MIN_CONTINUITY_SCORE and not has_new_date(document, features)
