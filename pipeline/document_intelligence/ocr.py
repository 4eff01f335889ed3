"""OCR of scanned pages with `prebuilt-read`. Pages with a reliable text layer are never sent."""

from dataclasses import replace

from pipeline.database.uploads import SerializedPage
from pipeline.document_intelligence.analysis_session import AnalysisResponse, AnalysisSession
from pipeline.document_intelligence.model_selection import get_read_model
from pipeline.document_intelligence.page_mapper import count_confident_characters, map_page
from pipeline.domain.pages import Page, deserialize_page, serialize_page
from pipeline.engines import sandbox_api
from pipeline.engines.sandbox_api import PageFile

# A page is sent unless more than this fraction of its characters has high confidence.
_MIN_CONFIDENT_RATIO = 0.9
_THUMBNAIL_SIDE = 384


def read_pages(
    session: AnalysisSession, page_file: PageFile, page_numbers: range
) -> list[SerializedPage]:
    """Read the upload's `page_numbers` locally, then with the service if settings require it."""
    model = get_read_model(session.settings)
    if model is None:
        return _read_locally(session, page_file, page_numbers)
    local_pages = _read_locally(session, page_file, page_numbers, ocr=not session.always_send)
    pages = {
        page_number: deserialize_page(packed_page) for page_number, _, packed_page in local_pages
    }
    pages_to_send = [page for page in pages.values() if _is_scan(page)]
    pages_to_send = (
        pages_to_send
        if session.always_send
        else [page for page in pages_to_send if _has_low_ocr_confidence(page)]
    )
    session.record_skipped_pages(model, len(pages) - len(pages_to_send))
    # One page per request costs the same, and isolates failures.
    for response in session.analyze_pages(model, page_file, [[page] for page in pages_to_send]):
        pages[response.pages[0].number] = _apply_response(session, page_file, response)
    return [(page.number, page.engine, serialize_page(page)) for page in pages.values()]


def _read_locally(
    session: AnalysisSession, page_file: PageFile, page_numbers: range, ocr: bool = True
) -> list[SerializedPage]:
    offset = page_file.first_page - 1
    serialized_pages = session.services.sandbox.call_function(
        sandbox_api.read_serialized_pages,
        page_file.path,
        range(page_numbers.start - offset, page_numbers.stop - offset),
        ocr,
    )
    if not offset:
        return serialized_pages
    pages = (deserialize_page(serialized_page) for _, _, serialized_page in serialized_pages)
    return [
        (number, page.engine, serialize_page(replace(page, number=number)))
        for number, page in zip(page_numbers, pages, strict=True)
    ]


def _is_scan(page: Page) -> bool:
    return page.engine == "ocr" and not (page.blank or page.separator or page.damage)


def _has_low_ocr_confidence(page: Page) -> bool:
    character_count = sum(len(word.text) for word in page.words)
    return (
        bool(page.unread)
        or count_confident_characters(page.words) <= _MIN_CONFIDENT_RATIO * character_count
    )


def _apply_response(
    session: AnalysisSession, page_file: PageFile, response: AnalysisResponse
) -> Page:
    sandbox, (local_page,) = session.services.sandbox, response.pages
    if not response.refusal and response.result["pages"][0].get("words"):
        page = map_page(local_page, response.result["pages"][0])
        if (page.rotation, page.skew) == (local_page.rotation, local_page.skew):
            return page
        thumbnail = sandbox.call_function(
            sandbox_api.render_page_image, page_file, serialize_page(page), _THUMBNAIL_SIDE
        )
        return replace(page, thumbnail=thumbnail)
    if session.always_send:
        ((_, _, packed_page),) = _read_locally(
            session, page_file, range(local_page.number, local_page.number + 1)
        )
        local_page = deserialize_page(packed_page)
    # Blank pages skip review, and a refused page is not known to be blank.
    return (
        replace(local_page, doubt=response.refusal, blank=False) if response.refusal else local_page
    )
