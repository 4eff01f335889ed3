"""Splitting and classifying with a custom classifier."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.document_intelligence.analysis_session import AnalysisResponse
from pipeline.document_intelligence.classification import merge_classifications
from pipeline.domain.document_types import Catalog, Example, TypeDefinition
from pipeline.domain.pages import Page
from pipeline.domain.parts import Classification, Part
from pipeline.use_cases.reclassification import reclassify_documents
from tests.document_intelligence.mock_service import ResultBuilder, make_error_body
from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.specimens.drawing import PdfPageBuilder

TYPES = [TypeDefinition(name, name) for name in ("invoice", "receipt", "back", "slip")]
CATALOG = Catalog(
    {
        definition.name: definition
        for definition in [*TYPES, TypeDefinition("card", "cards", "back")]
    }
)


def make_classifier_model(*documents):
    """Return a mock classifier that reports `documents`, each as (class, pages, confidence)."""

    def populate_result(result):
        for label, pages, confidence in documents:
            result.add_document(label, pages=pages, confidence=confidence)

    return populate_result


def make_letters(count):
    return [make_letter_pdf(f"The orchard in year {number}") for number in range(count)]


def test_sends_only_unclassified_pages_and_splits_by_remote_ranges(
    harness, service, service_configurator, usage_reader
):
    service.models["sorter"] = make_classifier_model(
        ("Invoices", [1, 2], 0.97), ("Index Card", [3], 0.9)
    )
    service_configurator(uses=("none",), classifier="sorter")
    jobs = harness.process_file("post.pdf", concatenate_pdfs(make_invoice_pdf(), *make_letters(3)))

    assert [(list(job.pages), job.type) for job in jobs] == [
        ([1], "invoice"),
        ([2, 3], "invoice"),
        ([4], "index-card"),
    ]
    assert jobs[2].location.startswith("index-cards/")
    assert usage_reader() == {"classify": (3, 1)}


@pytest.mark.parametrize(
    ("label", "confidence", "reason", "best_guess"),
    [("receipt", 0.89, "doubtful", "receipt"), ("other", 0.99, "unknown-type", None)],
)
def test_low_confidence_or_unknown_class_stays_unclassified(
    harness, service, service_configurator, label, confidence, reason, best_guess
):
    service.models["sorter"] = make_classifier_model((label, [1], confidence))
    service_configurator(classifier="sorter", min_confidence=0.9)
    (job,) = harness.process_file("letter.pdf", make_letter_pdf())

    assert (job.state, job.reason, job.best_guess) == ("UNCLASSIFIED", reason, best_guess)


def test_type_disagreement_stays_unclassified(harness, service, service_configurator):
    service.models["sorter"] = make_classifier_model(("receipt", [1], 0.99))
    service_configurator(always=True, classifier="sorter")
    (job,) = harness.process_file("invoice.pdf", make_invoice_pdf())

    assert (job.state, job.best_guess) == ("UNCLASSIFIED", "receipt")


def test_free_tier_classifies_all_pages_and_skips_blank_pages(
    harness, service, service_configurator
):
    service.max_pages = 2
    service.models["sorter"] = lambda result: [
        result.add_document("index-card", pages=[page["pageNumber"]]) for page in result.pages
    ]
    service_configurator(classifier="sorter")
    jobs = harness.process_file(
        "box.pdf",
        concatenate_pdfs(*make_letters(2), PdfPageBuilder(595, 842).to_pdf(), make_letter_pdf()),
    )

    assert [job.type or job.state for job in jobs] == ["index-card"] * 2 + ["BLANK", "index-card"]
    assert [submission.pages for submission in service.submissions] == [3, 1]


def test_refused_page_is_unclassified_with_reason(harness, service, service_configurator):
    service.on_submit.append((400, make_error_body("InvalidRequest", "InvalidContent"), {}))
    service_configurator(classifier="sorter")
    (job,) = harness.process_file("letter.pdf", make_letter_pdf())

    assert (job.state, job.reason) == ("UNCLASSIFIED", "service-refused")


def test_reclassify_uses_newly_configured_classifier(harness, service, service_configurator):
    (job,) = harness.process_file("letter.pdf", make_letter_pdf())
    service.models["sorter"] = make_classifier_model(("index-card", [1], 0.99))
    service_configurator(classifier="sorter")

    assert reclassify_documents(harness.services, "test") == 1
    assert harness.get_job(job).type == "index-card"


def run_merge(local_parts, *requests, catalog=CATALOG):
    """Merge `local_parts` with the responses to `requests`, and summarize the resulting parts.

    A local part is (type or "blank", page count). A request is (page numbers, documents).
    """
    parts, pages = [], {}
    for document_type, count in local_parts:
        first_page, is_blank = len(pages) + 1, document_type == "blank"
        pages |= {
            page_number: Page(page_number, 1, 1, blank=is_blank)
            for page_number in range(first_page, first_page + count)
        }
        classification = Classification(None if is_blank else document_type, 0.9)
        parts.append(
            Part(first_page, len(pages), classification, "blank" if is_blank else "document")
        )
    responses = []
    for page_numbers, documents in requests:
        make_classifier_model(*documents)(
            result := ResultBuilder([(1, 1, "inch")] * len(page_numbers))
        )
        responses.append(
            AnalysisResponse([pages[number] for number in page_numbers], result.to_json())
        )
    return [
        (
            part.first_page,
            part.last_page,
            part.classification.type or part.role,
            bool(part.review_reason),
        )
        for part in merge_classifications(parts, responses, pages, catalog, 0.8)
    ]


UNKNOWN, BLANK = (None, 1), ("blank", 1)


def test_remote_range_includes_unsent_blank_page():
    parts = run_merge([UNKNOWN, BLANK, UNKNOWN, BLANK], ([1, 3], [("invoice", [1, 2], 1)]))

    assert parts == [(1, 3, "invoice", False), (4, 4, "blank", False)]


def test_attaches_back_page_classified_by_either_engine():
    requests = ([2, 3], [("back", [1], 1), ("card", [2], 1)])
    parts = run_merge([("card", 1), UNKNOWN, UNKNOWN, BLANK], requests)

    assert parts == [(1, 2, "card", False), (3, 4, "card", False)]


def test_flags_multiple_cards_in_one_range():
    assert run_merge([UNKNOWN] * 2, ([1, 2], [("slip", [1, 2], 1)])) == [(1, 2, "slip", True)]


def test_accepts_two_pages_for_type_with_two_page_example():
    examples = tuple(Example("slip", "slip/one.pdf", Page(number, 1, 1)) for number in (1, 2))
    catalog = Catalog(CATALOG.types, examples)
    parts = run_merge([UNKNOWN] * 2, ([1, 2], [("slip", [1, 2], 1)]), catalog=catalog)

    assert parts == [(1, 2, "slip", False)]


def test_flags_invoice_boundary_disagreement():
    merged_parts = run_merge([("invoice", 1)] * 2, ([1, 2], [("invoice", [1, 2], 1)]))
    split_parts = run_merge(
        [("invoice", 2)], ([1, 2], [("invoice", [1], 1), ("invoice", [2], 0.3)])
    )

    assert merged_parts == [(1, 2, "invoice", True)]
    assert split_parts == [(1, 1, "invoice", True), (2, 2, "invoice", True)]


def test_flags_split_at_request_boundary():
    requests = [([number], [("invoice", [1], 1)]) for number in (1, 2)]

    assert run_merge([UNKNOWN] * 2, *requests) == [(1, 1, "invoice", True), (2, 2, "invoice", True)]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.data())
def test_every_page_is_in_exactly_one_part_for_any_response(data):
    document_types = st.sampled_from([None, *CATALOG.types])
    part = st.one_of(st.just(BLANK), st.tuples(document_types, st.integers(1, 3)))
    local_parts = [UNKNOWN, *data.draw(st.lists(part, max_size=6))]
    page_types = [document_type for document_type, count in local_parts for _ in range(count)]
    sent_pages = [
        number for number, document_type in enumerate(page_types, 1) if document_type != "blank"
    ]
    page_lists = st.lists(st.integers(1, len(sent_pages)), min_size=1, max_size=4)
    documents = st.lists(
        st.tuples(document_types, page_lists, st.sampled_from([0.2, 0.95])), max_size=5
    )
    parts = run_merge(local_parts, (sent_pages, data.draw(documents)))

    covered_pages = [
        number for first_page, last_page, *_ in parts for number in range(first_page, last_page + 1)
    ]
    assert covered_pages == list(range(1, len(page_types) + 1))
    assert not any(
        first_page in sent_pages
        for first_page, _, document_type, _ in parts
        if document_type == "blank"
    )
