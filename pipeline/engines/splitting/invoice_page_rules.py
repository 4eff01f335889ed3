"""Rules for the boundary before a page that could be a complete invoice."""

from pipeline.engines.classification.page_features import PageFeatures
from pipeline.engines.classification.vocabulary import MONEY_TITLES
from pipeline.engines.splitting.boundary_evidence import (
    HIGH_CONTINUITY_SCORE,
    HIGH_TITLE_PROMINENCE,
    MIN_CONTINUITY_SCORE,
    MIN_TITLE_PROMINENCE,
    BoundaryDecision,
    has_different_number,
    has_second_total,
    has_similar_header,
    is_next_in_series,
    is_numbered_first_page,
    is_same_invoice,
)
from pipeline.engines.splitting.open_document import OpenDocument
from pipeline.engines.splitting.other_page_rules import classify_non_invoice_page
from pipeline.engines.splitting.pair_features import (
    compute_continuity_score,
    compute_jaccard_similarity,
    has_new_date,
    has_number_reference,
    has_repeated_total,
    has_same_sender,
    has_section_heading,
    has_shared_amounts,
)


def classify_invoice_page(document: OpenDocument, features: PageFeatures) -> BoundaryDecision:
    """Decide the boundary before a page that could be a complete invoice."""
    if has_different_number(document, features):
        return _classify_different_number_page(document, features)
    if is_same_invoice(document, features):
        return _classify_same_number_page(document, features)
    is_pos_receipt = (
        features.has_time
        or features.count_phrases("till")
        or not document.first_features.count_phrases("billing")
    )
    if (
        features.is_narrow
        and document.first_features.is_narrow
        and features.dates
        and is_pos_receipt
        and not features.is_digital_sheet
    ):
        return BoundaryDecision(False)
    if has_same_sender(document, features):
        return _classify_same_sender_page(document, features)
    return _classify_unknown_sender_page(document, features)


def _classify_same_number_page(document: OpenDocument, features: PageFeatures) -> BoundaryDecision:
    """Treat a page with the same number as a continuation, annex or translation, unless a
    duplicate.
    """
    if has_section_heading(document, features):
        return BoundaryDecision(True)
    # The detected number may be one that appears on all of the sender's invoices.
    is_near_duplicate = (
        compute_jaccard_similarity(document.first_features.words, features.words) > 0.6
    )
    if is_numbered_first_page(features) and (
        is_near_duplicate or not has_same_sender(document, features)
    ):
        return BoundaryDecision(False)
    if not has_similar_header(document, features):
        return BoundaryDecision(True)
    may_be_new_invoice = is_numbered_first_page(features) or (
        has_second_total(document, features) and features.amounts
    )
    has_consistent_values = has_shared_amounts(document, features) and not (
        is_near_duplicate and has_new_date(document, features)
    )
    return BoundaryDecision(True, is_confident=has_consistent_values or not may_be_new_invoice)


def _classify_different_number_page(
    document: OpenDocument, features: PageFeatures
) -> BoundaryDecision:
    """Treat a page with another number as a new invoice, unless it is a section without a
    header.
    """
    is_same_sender, is_number_cited = (
        has_same_sender(document, features),
        has_number_reference(document, features),
    )
    is_total_repeated, is_next_number = (
        has_repeated_total(document, features),
        is_next_in_series(document, features),
    )
    min_title_prominence = min(
        MIN_TITLE_PROMINENCE, 0.7 * document.first_features.get_prominence(*MONEY_TITLES)
    )
    is_dated = features.dates or not document.first_features.dates
    has_header = is_dated and features.get_prominence(*MONEY_TITLES) >= min_title_prominence
    if is_same_sender and is_number_cited and not has_similar_header(document, features):
        return BoundaryDecision(True, is_confident=not (has_header and is_next_number))
    if has_header or is_next_number or is_numbered_first_page(features):
        has_different_number_length = (
            abs(
                len(document.merged_features.document_number or "")
                - len(features.document_number or "")
            )
            > 1
        )
        has_conflicting_evidence = (is_number_cited and not is_next_number) or (
            is_total_repeated and has_different_number_length
        )
        is_previous_complete = is_numbered_first_page(features) or not document.is_incomplete
        return BoundaryDecision(
            False,
            is_confident=not is_same_sender
            or (is_previous_complete and not has_conflicting_evidence),
        )
    continuity_score = compute_continuity_score(document, features)
    if (
        features.count_phrases("opening")
        or features.count_phrases("till")
        or continuity_score < HIGH_CONTINUITY_SCORE
    ):
        return BoundaryDecision(
            False,
            is_confident=not is_same_sender
            and not (continuity_score >= MIN_CONTINUITY_SCORE and is_total_repeated),
        )
    return BoundaryDecision(
        True, is_confident=is_number_cited or (is_same_sender and is_total_repeated)
    )


def _classify_same_sender_page(document: OpenDocument, features: PageFeatures) -> BoundaryDecision:
    """Decide the boundary before a page from the same sender.

    The sender's next invoice would have a similar header and similar text.
    """
    if has_section_heading(document, features) and not features.document_number:
        return BoundaryDecision(True)
    is_total_repeated, has_different_date = (
        has_repeated_total(document, features),
        has_new_date(document, features),
    )
    is_second_total, is_header_similar = (
        has_second_total(document, features),
        has_similar_header(document, features),
    )
    if has_number_reference(document, features):
        # The next invoice may cite this one as an open balance.
        return BoundaryDecision(
            True, is_confident=not (is_header_similar and is_second_total and has_different_date)
        )
    if not is_header_similar:
        has_money_title = features.get_prominence(*MONEY_TITLES) >= MIN_TITLE_PROMINENCE
        # Recurring invoices share a total, so a complete page without a number is a new invoice.
        if (
            has_money_title
            and is_second_total
            and features.dates
            and is_numbered_first_page(features)
        ):
            return BoundaryDecision(False)
        has_own_identity = has_different_date or features.document_number
        may_be_new_invoice = has_own_identity and (
            is_second_total or (has_money_title and not document.is_incomplete)
        )
        return BoundaryDecision(
            True,
            is_confident=is_total_repeated
            or not (may_be_new_invoice or is_numbered_first_page(features)),
        )
    if not is_second_total and not is_numbered_first_page(features):
        return BoundaryDecision(
            True, is_confident=not features.document_number and not has_different_date
        )
    if (
        is_total_repeated
        and compute_jaccard_similarity(document.first_features.words, features.words) < 0.5
    ):
        return BoundaryDecision(
            True,
            is_confident=not features.document_number
            and document.first_features.dates <= features.dates,
        )
    # Without a recognized number, only the date or page number identifies a new invoice.
    is_new = (
        bool(features.document_number) or has_different_date or is_numbered_first_page(features)
    )
    is_number_missing = document.first_features.document_number and not features.document_number
    return BoundaryDecision(False, is_confident=not is_number_missing and is_new)


def _classify_unknown_sender_page(
    document: OpenDocument, features: PageFeatures
) -> BoundaryDecision:
    """Decide the boundary before a page without the sender's letterhead.

    Another sender's invoice would have its own number, addressee or title.
    """
    continuity_score, is_total_repeated = (
        compute_continuity_score(document, features),
        has_repeated_total(document, features),
    )
    has_different_date, is_second_total = (
        has_new_date(document, features),
        has_second_total(document, features),
    )
    if (
        has_number_reference(document, features)
        and features.document_number != document.merged_features.document_number
    ):
        return BoundaryDecision(
            True, is_confident=is_total_repeated or not (is_second_total and has_different_date)
        )
    if features.is_narrow and features.count_phrases("till") >= (
        1 if document.has_seen_total or features.dates else 2
    ):
        return BoundaryDecision(False)
    if features.document_number or (
        features.count_phrases("opening") and not features.count_phrases("slip")
    ):
        lacks_header = not (document.has_seen_total or features.dates)
        return BoundaryDecision(
            False,
            is_confident=not lacks_header
            and not (is_total_repeated and continuity_score > HIGH_CONTINUITY_SCORE),
        )
    title_prominence = (
        0 if has_section_heading(document, features) else features.get_prominence(*MONEY_TITLES)
    )
    if is_numbered_first_page(features) or title_prominence >= (
        MIN_TITLE_PROMINENCE if has_different_date else HIGH_TITLE_PROMINENCE
    ):
        if is_total_repeated or continuity_score >= HIGH_CONTINUITY_SCORE:
            return BoundaryDecision(
                True, is_confident=is_total_repeated and continuity_score > HIGH_CONTINUITY_SCORE
            )
        is_previous_complete = document.has_seen_total or is_numbered_first_page(features)
        return BoundaryDecision(
            False,
            is_confident=is_previous_complete
            and has_different_date
            and continuity_score < MIN_CONTINUITY_SCORE,
        )
    if not is_second_total:
        return classify_non_invoice_page(document, features)
    if continuity_score >= MIN_CONTINUITY_SCORE:
        return BoundaryDecision(
            True, is_confident=is_total_repeated or continuity_score >= HIGH_CONTINUITY_SCORE
        )
    return BoundaryDecision(False, is_confident=has_different_date and not continuity_score)
