"""Classify pages with a custom classifier, and merge its page ranges and classes with local
parts.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from pipeline.document_intelligence.analysis_session import AnalysisResponse, AnalysisSession
from pipeline.document_intelligence.model_selection import get_classifier_model
from pipeline.domain.document_types import Catalog, normalize_type_name
from pipeline.domain.fields import Json
from pipeline.domain.pages import Page, deserialize_page
from pipeline.domain.parts import FINANCIAL_TYPES, Classification, Part
from pipeline.engines.sandbox_api import PageFile
from pipeline.runtime.document_files import load_upload, open_upload

_BOUNDARY_DISAGREEMENT = "The engines differ on where it begins or ends."


def classify_remotely(
    session: AnalysisSession, packed_pages: Sequence[bytes], parts: list[Part], catalog: Catalog
) -> list[Part]:
    """Return `parts` revised by the custom classifier. Every page remains in exactly one part."""
    model, services = get_classifier_model(session.settings), session.services
    if model is None or session.settings is None:
        return parts
    pages = {page.number: page for page in map(deserialize_page, packed_pages)}
    runs = list(_select_page_runs(parts, pages, session.always_send))
    session.record_skipped_pages(model, len(pages) - sum(map(len, runs)))
    if not runs:
        return parts
    with open_upload(services, load_upload(services, session.job)) as path:
        responses = session.analyze_pages(model, PageFile(path), runs)
    return merge_classifications(parts, responses, pages, catalog, session.settings.min_confidence)


def _select_page_runs(
    parts: list[Part], pages: dict[int, Page], always_send: bool
) -> Iterator[list[Page]]:
    """Yield the runs of pages to send.

    A run skips blank pages and ends at any other unsent page.
    """

    def is_part_to_send(part: Part) -> bool:
        first_page = pages[part.first_page]
        is_ineligible = part.role != "document" or first_page.damage or first_page.engine == "xml"
        return not is_ineligible and (always_send or part.classification.type is None)

    for should_send, run in groupby(
        (part for part in parts if part.role != "blank"), is_part_to_send
    ):
        if should_send:
            yield [
                pages[page_number]
                for part in run
                for page_number in _get_page_numbers(part)
                if not pages[page_number].blank
            ]


def merge_classifications(
    local_parts: list[Part],
    responses: Sequence[AnalysisResponse],
    pages: dict[int, Page],
    catalog: Catalog,
    min_confidence: float,
) -> list[Part]:
    local_part_by_page = {
        page_number: part for part in local_parts for page_number in _get_page_numbers(part)
    }
    part_by_page = dict(local_part_by_page)
    for remote_part in _attach_back_pages(
        list(_map_responses(responses, catalog, min_confidence)), catalog
    ):
        overlapping_parts = list(
            dict.fromkeys(
                local_part_by_page[page_number] for page_number in _get_page_numbers(remote_part)
            )
        )
        if remote_part.classification.type:
            part = _reconcile_part(remote_part, overlapping_parts, pages, catalog)
            part_by_page |= dict.fromkeys(_get_page_numbers(part), part)
            continue
        for local_part in overlapping_parts:
            updated_part = _apply_untyped_result(local_part, remote_part.classification)
            part_by_page |= {
                page_number: updated_part
                for page_number in _get_page_numbers(local_part)
                if part_by_page[page_number] is local_part
            }
    parts = [
        trimmed_part
        for part, page_numbers in groupby(part_by_page, part_by_page.get)
        if part
        for trimmed_part in _trim_part(part, list(page_numbers), pages)
    ]
    return _attach_back_pages(parts, catalog)


def _map_responses(
    responses: Sequence[AnalysisResponse], catalog: Catalog, min_confidence: float
) -> Iterator[Part]:
    """Yield the documents in `responses` as parts with local page numbers.

    A refusal has no type.
    """
    parts_by_response = [
        list(_map_response(response, catalog, min_confidence)) for response in responses
    ]
    for previous_parts, next_parts in pairwise(parts_by_response):
        # A document may continue across two requests, which the service analyzes independently.
        if (
            previous_parts
            and next_parts
            and (document_type := previous_parts[-1].classification.type) in FINANCIAL_TYPES
        ):
            last_page, first_page = previous_parts[-1].last_page, next_parts[0].first_page
            if next_parts[0].classification.type == document_type and first_page - last_page <= 2:
                review_reason = f"Check whether page {first_page} belongs with page {last_page}."
                previous_parts[-1] = replace(previous_parts[-1], review_reason=review_reason)
                next_parts[0] = replace(next_parts[0], review_reason=review_reason)
    return (part for parts in parts_by_response for part in parts)


def _map_response(
    response: AnalysisResponse, catalog: Catalog, min_confidence: float
) -> Iterator[Part]:
    local_page_numbers = dict(enumerate((page.number for page in response.pages), 1))
    if response.refusal:
        yield Part(
            local_page_numbers[1],
            local_page_numbers[1],
            Classification(None, 0.0, None, "service-refused", response.refusal),
        )
    document_index_by_page = {
        region["pageNumber"]: index
        for index, document in enumerate(response.result.get("documents") or ())
        for region in document.get("boundingRegions") or ()
    }
    for index, run in groupby(local_page_numbers, document_index_by_page.get):
        if index is not None:
            page_numbers = [local_page_numbers[remote_page_number] for remote_page_number in run]
            classification = _map_classification(
                response.result["documents"][index], catalog, min_confidence
            )
            yield Part(page_numbers[0], page_numbers[-1], classification)


def _map_classification(document: Json, catalog: Catalog, min_confidence: float) -> Classification:
    label, confidence = document.get("docType") or "", document.get("confidence") or 0.0
    name = normalize_type_name(label)
    message = f"Document Intelligence takes it for “{label}”"
    if confidence < min_confidence:
        best_guess = name if name in catalog.types else None
        return Classification(
            None, confidence, best_guess, "doubtful", f"{message}, but is not sure."
        )
    if name not in catalog.types:
        return Classification(
            None, confidence, None, "unknown-type", f"{message}, which is no known type."
        )
    return Classification(name, confidence)


def _reconcile_part(
    remote_part: Part, local_parts: list[Part], pages: dict[int, Page], catalog: Catalog
) -> Part:
    """Reconcile the typed `remote_part` with the `local_parts` that overlap it."""
    document_type = remote_part.classification.type or ""
    back_type = catalog.types[document_type].reverse
    local_definition = (
        catalog.types.get(local_parts[0].classification.type or "")
        if len(local_parts) == 1
        else None
    )
    if (
        local_definition
        and local_definition.reverse
        and document_type in (local_definition.name, local_definition.reverse)
    ):
        return local_parts[0]
    typed_parts = [
        part for part in local_parts if part.classification.type not in (None, back_type)
    ]
    if conflicting_type := next(
        (
            part.classification.type
            for part in typed_parts
            if part.classification.type != document_type
        ),
        None,
    ):
        explanation = (
            f"Document Intelligence takes it for {document_type}, the local engine for "
            f"{conflicting_type}."
        )
        return replace(
            remote_part,
            classification=Classification(None, 0.5, document_type, "doubtful", explanation),
        )
    nonblank_pages = _get_nonblank_page_numbers(remote_part, pages)
    if (
        len(typed_parts) == 1
        and _get_nonblank_page_numbers(typed_parts[0], pages) == nonblank_pages
    ):
        return typed_parts[0]
    if document_type in FINANCIAL_TYPES:
        has_different_boundaries = len(typed_parts) > 1 or any(
            not set(_get_nonblank_page_numbers(part, pages)) <= set(nonblank_pages)
            or part.review_reason
            for part in typed_parts
        )
        review_reason = _BOUNDARY_DISAGREEMENT if has_different_boundaries else None
    else:
        may_be_multiple = (
            len(nonblank_pages) > _get_max_page_count(document_type, catalog)
            or len(typed_parts) > 1
        )
        review_reason = (
            f"Check whether it is one {document_type} or several." if may_be_multiple else None
        )
    return replace(remote_part, review_reason=remote_part.review_reason or review_reason)


def _get_max_page_count(document_type: str, catalog: Catalog) -> int:
    """Return 1, or 2 if `document_type` has a back page, or the length of its longest example if
    greater.
    """
    page_counts = Counter(
        example.name for example in catalog.examples if example.type == document_type
    )
    return max([2 if catalog.types[document_type].reverse else 1, *page_counts.values()])


def _apply_untyped_result(part: Part, classification: Classification) -> Part:
    """Update the local `part` with a remote `classification` that has no type."""
    if part.role != "document":
        return part
    if part.classification.type is None:
        best_guess = classification.best_guess or part.classification.best_guess
        return replace(part, classification=replace(classification, best_guess=best_guess))
    # Low remote confidence is not evidence against a locally detected type.
    return (
        part
        if classification.reason == "doubtful"
        else replace(part, review_reason=classification.explanation)
    )


def _trim_part(part: Part, page_numbers: list[int], pages: dict[int, Page]) -> Iterator[Part]:
    """Yield `part` reduced to `page_numbers`, the pages that no remote range has taken."""
    if len(page_numbers) == len(_get_page_numbers(part)):
        yield part
    elif all(pages[page_number].blank for page_number in page_numbers):
        blank_classification = Classification(None, 1.0, None, "blank", "The page is blank.")
        yield from (
            Part(page_number, page_number, blank_classification, "blank")
            for page_number in page_numbers
        )
    else:
        review_reason = _BOUNDARY_DISAGREEMENT if part.classification.type else None
        yield replace(
            part,
            first_page=page_numbers[0],
            last_page=page_numbers[-1],
            review_reason=review_reason,
        )


def _attach_back_pages(parts: list[Part], catalog: Catalog) -> list[Part]:
    """Merge each card's back page, blank or not, into its front, whichever engine classified
    them.
    """
    merged_parts: list[Part] = []
    for part in parts:
        front = merged_parts[-1] if merged_parts else None
        if front and front.first_page == front.last_page == part.first_page - 1:
            definition = catalog.types.get(front.classification.type or "")
            back_type = definition.reverse if definition else None
            is_back = part.role == "blank" or part.classification.type == back_type
            if back_type and is_back and part.first_page == part.last_page:
                merged_parts[-1] = replace(front, last_page=part.last_page)
                continue
        merged_parts.append(part)
    return merged_parts


def _get_page_numbers(part: Part) -> range:
    return range(part.first_page, part.last_page + 1)


def _get_nonblank_page_numbers(part: Part, pages: dict[int, Page]) -> list[int]:
    return [page_number for page_number in _get_page_numbers(part) if not pages[page_number].blank]
