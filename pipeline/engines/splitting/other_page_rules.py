"""Rules for the boundary before a page that cannot start an invoice."""

from pipeline.engines.classification.page_features import PageFeatures
from pipeline.engines.splitting.boundary_evidence import MIN_CONTINUITY_SCORE, BoundaryDecision
from pipeline.engines.splitting.open_document import OpenDocument, has_final_total
from pipeline.engines.splitting.pair_features import (
    compute_continuity_score,
    has_new_date,
    has_number_reference,
    has_same_sender,
    has_section_heading,
)

_BILLING_PHRASE_KINDS = ("billing", "invoice", "terms", "annex", "slip", "tax")


def classify_non_invoice_page(document: OpenDocument, features: PageFeatures) -> BoundaryDecision:
    """Decide whether a page that starts no invoice is a continuation or unrelated."""
    if features.count_phrases("opening") and not features.count_phrases("slip"):
        is_letter = bool(features.count_phrases("salutation"))
        is_related = has_number_reference(document, features) or has_same_sender(document, features)
        if not is_related or (is_letter and not document.is_incomplete):
            return BoundaryDecision(
                False, is_confident=is_letter or not can_contain_remainder(document, features)
            )
    has_prices = _has_priced_lines(features)
    is_legal = features.count_phrases("legal") >= 2 and not has_new_date(document, features)
    continuity_score, billing_phrase_count = (
        compute_continuity_score(document, features),
        sum(map(features.count_phrases, _BILLING_PHRASE_KINDS)) + is_legal,
    )
    evidence_score = (
        continuity_score
        + 2 * (document.is_incomplete and has_prices)
        + (has_prices and not features.dates)
        + min(2, billing_phrase_count)
        + bool(
            has_section_heading(document, features)
            and (features.amounts or features.count_phrases("columns"))
        )
    )
    if evidence_score < MIN_CONTINUITY_SCORE:
        return BoundaryDecision(False, is_confident=not can_contain_remainder(document, features))
    # A scanned card can also have a numeric column.
    return BoundaryDecision(
        True,
        is_confident=bool(
            continuity_score
            or billing_phrase_count
            or has_final_total(features)
            or has_section_heading(document, features)
        ),
    )


def can_contain_remainder(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page could contain the remaining line items or totals of `document`."""
    if document.is_incomplete:
        return bool(features.amounts or features.has_total) and not features.count_phrases(
            "salutation"
        )
    return features.has_total and _has_priced_lines(features) and not features.count_phrases("till")


def _has_priced_lines(features: PageFeatures) -> bool:
    """Return whether `features` indicate line items. One or two decimals alone may be any code."""
    has_billing_phrases = any(
        features.count_phrases(kind) for kind in ("total", "subtotal", "tax", "columns")
    )
    if features.has_total or (has_billing_phrases and features.prose_ratio <= 0.5):
        return bool(features.amounts)
    return len(features.amounts) >= (6 if features.prose_ratio > 0.5 else 3)
