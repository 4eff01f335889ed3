"""Split a file's pages into documents in a single pass."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from pipeline.domain.pages import Page
from pipeline.domain.parts import FINANCIAL_TYPES, Classification, Part
from pipeline.engines.classification.classifier import Classifier, classify_page
from pipeline.engines.classification.page_features import PageFeatures, extract_page_features
from pipeline.engines.classification.rule_classifier import (
    classify_by_rules,
    is_other_business_document,
)
from pipeline.engines.classification.vocabulary import MONEY_TITLES
from pipeline.engines.splitting.boundary_evidence import BoundaryDecision
from pipeline.engines.splitting.boundary_rules import classify_boundary, is_cover_page
from pipeline.engines.splitting.open_document import OpenDocument, extend_document, open_document
from pipeline.engines.splitting.other_page_rules import can_contain_remainder
from pipeline.engines.splitting.pair_features import has_next_page_number

DOUBTFUL_BOUNDARY_PREFIX = "Check whether page"


@dataclass
class _SplitState:
    parts: list[Part] = field(default_factory=list)
    # The open document and its index in `parts`. Only blank and unreadable pages follow it.
    document: OpenDocument | None = None
    part_index: int = 0
    # The last unreadable page after the open document.
    unreadable_page_number: int | None = None


def split_pages(pages: Iterable[Page], classifier: Classifier) -> list[Part]:
    """Assign each of `pages`, given in order, to exactly one part."""
    state = _SplitState()
    for page in pages:
        features = extract_page_features(page)
        classification = classify_page(page, classifier, features)
        part = Part(page.number, page.number, classification)
        if classification.reason == "separator":
            _close_document(state)
            state.parts.append(replace(part, role="separator"))
        elif state.parts and _is_back_of(state.parts[-1], classification, classifier):
            _close_document(state)
            state.parts[-1] = replace(state.parts[-1], last_page=page.number)
        elif classification.reason == "blank":
            state.parts.append(replace(part, role="blank"))
        elif classification.reason in ("damaged", "unreadable"):
            state.parts.append(part)
            state.unreadable_page_number = page.number
        else:
            _add_page(state, part, features)
    _close_document(state)
    return state.parts


def describe_doubtful_boundary(page_number: int, previous_page_number: int) -> str:
    return f"{DOUBTFUL_BOUNDARY_PREFIX} {page_number} belongs with page {previous_page_number}."


def _is_back_of(front: Part, classification: Classification, classifier: Classifier) -> bool:
    reverse_type = classifier.reverse_types.get(front.classification.type or "")
    if reverse_type is None or front.last_page > front.first_page:
        return False
    return classification.type == reverse_type or classification.reason == "blank"


def _add_page(state: _SplitState, part: Part, features: PageFeatures) -> None:
    """Append the readable page in `part` to the open document, or start a new document with it."""
    if state.document:
        previous_part = state.parts[state.part_index]
        is_continuation, is_confident = _decide_boundary(
            state.document, previous_part.classification, features, part.classification
        )
        review_reason = None
        if not is_confident or (is_continuation and state.unreadable_page_number):
            review_reason = describe_doubtful_boundary(part.first_page, previous_part.last_page)
        if is_continuation and not state.unreadable_page_number:
            state.document = extend_document(state.document, features)
            classification = _classify_merged_document(
                state.document, previous_part.classification, part.classification
            )
            merged_part = replace(
                previous_part, last_page=part.last_page, classification=classification
            )
            state.parts[state.part_index :] = [_flag_for_review(merged_part, review_reason)]
            return
        state.parts[state.part_index] = _flag_for_review(previous_part, review_reason)
        part = _flag_for_review(part, review_reason)
        _close_document(state)
    state.document, state.part_index, state.unreadable_page_number = (
        open_document(features),
        len(state.parts),
        None,
    )
    state.parts.append(part)


def _decide_boundary(
    document: OpenDocument,
    document_classification: Classification,
    features: PageFeatures,
    classification: Classification,
) -> BoundaryDecision:
    # A card, or a page that may be one, never continues a document.
    if (classification.type or classification.best_guess) not in (None, *FINANCIAL_TYPES):
        return BoundaryDecision(
            False,
            is_confident=bool(classification.type) or not can_contain_remainder(document, features),
        )
    document_type = document_classification.type or document_classification.best_guess
    is_titled = document.first_features.get_prominence(
        *MONEY_TITLES
    ) >= 1 or is_other_business_document(document.first_features)
    if document_type in FINANCIAL_TYPES or (document_type is None and is_titled):
        return classify_boundary(document, features, classification)
    if (
        document_type is None
        and classification.type == "invoice"
        and is_cover_page(document, features)
    ):
        return BoundaryDecision(True)
    can_join = classification.type is None or document_classification.reason == "unknown-type"
    return BoundaryDecision(
        can_join and document.has_missing_pages and has_next_page_number(document, features)
    )


def _classify_merged_document(
    document: OpenDocument,
    document_classification: Classification,
    page_classification: Classification,
) -> Classification:
    """Reclassify `document` from its merged features, as its first page may lack the totals."""
    if (
        document_classification.type
        or document_classification.best_guess not in (None, *FINANCIAL_TYPES)
        or is_other_business_document(document.first_features)
    ):
        return document_classification
    merged_classification = classify_by_rules(document.merged_features)
    return next(
        (
            candidate
            for candidate in (merged_classification, page_classification)
            if candidate.type in FINANCIAL_TYPES
        ),
        document_classification,
    )


def _close_document(state: _SplitState) -> None:
    if state.document:
        review_reason = _describe_missing_pages(state.document, state.unreadable_page_number)
        state.parts[state.part_index] = _flag_for_review(
            state.parts[state.part_index], review_reason
        )
    state.document = None


def _describe_missing_pages(
    document: OpenDocument, unreadable_page_number: int | None
) -> str | None:
    if unreadable_page_number and document.is_incomplete:
        return f"It may continue on page {unreadable_page_number}, which could not be read."
    if document.has_missing_pages and not document.has_seen_total:
        return "Its page numbering shows that its last pages are missing."
    first_page_number = document.first_features.page_number
    if (
        first_page_number
        and first_page_number.is_certain
        and first_page_number.number > 1
        and not document.first_features.document_number
    ):
        return "Its page numbering shows that its first pages are missing."
    return None


def _flag_for_review(part: Part, review_reason: str | None) -> Part:
    """Set `review_reason` on `part` if it is an invoice or receipt. Cards have one page each."""
    if review_reason and not part.review_reason and part.classification.type in FINANCIAL_TYPES:
        return replace(part, review_reason=review_reason)
    return part
