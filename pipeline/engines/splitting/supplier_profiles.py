"""Correct the types and boundaries of parts by what reviewers approved for their suppliers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from pipeline.domain.pages import Page
from pipeline.domain.parts import FINANCIAL_TYPES, Classification, Part
from pipeline.domain.suppliers.knowledge import (
    ProfileSample,
    compute_layout_similarity,
    extract_heading_words,
    extract_layout_words,
)
from pipeline.engines.classification.classifier import Classifier
from pipeline.engines.classification.page_features import extract_page_features
from pipeline.engines.classification.rule_classifier import (
    classify_by_rules,
    is_other_business_document,
)
from pipeline.engines.splitting.open_document import has_final_total
from pipeline.engines.splitting.splitter import (
    DOUBTFUL_BOUNDARY_PREFIX,
    describe_doubtful_boundary,
    split_pages,
)

_MIN_LAYOUT_SIMILARITY, _MIN_HEADING_SIMILARITY = 0.6, 0.85
# A later page must resemble the approved later pages this much more than the first pages.
_MIN_SIMILARITY_MARGIN = 0.1
_OPEN_REASONS = ("unknown-type", "doubtful")
_LEARNED_CONFIDENCE = 0.9


def compute_rule_verdict(page: Page) -> str:
    """Return the type that the rules give `page`, or "other-document" or "none"."""
    features = extract_page_features(page)
    fallback = "other-document" if is_other_business_document(features) else "none"
    return classify_by_rules(features).type or fallback


def learn_following_page(pages: Sequence[Page], following_page: Page) -> list[str]:
    """Return the layout words of the page after the approved `pages`, if the rules would not
    separate it with confidence.
    """
    parts = split_pages([*pages, following_page], Classifier({}, {}, {}))
    doubt = describe_doubtful_boundary(following_page.number, pages[-1].number)
    is_separated = parts[-1].first_page == following_page.number and all(
        part.review_reason != doubt for part in parts
    )
    return [] if is_separated else extract_layout_words(following_page)


def apply_profiles(
    pages: Mapping[int, Page],
    parts: Sequence[Part],
    profiles: Mapping[int, Sequence[ProfileSample]],
    classifier: Classifier,
) -> list[Part]:
    """Return the corrected `parts`. `profiles` is keyed by the number of a part's first page."""
    new_parts: list[Part] = []
    profiles = dict(profiles)
    split_parts = [new for part in parts for new in _split_part(pages, part, profiles, classifier)]
    for part in split_parts:
        previous_part = new_parts[-1] if new_parts else None
        if previous_part and _is_continuation(
            pages, previous_part, part, profiles.get(previous_part.first_page, ())
        ):
            new_parts[-1] = replace(previous_part, last_page=part.last_page)
        elif samples := profiles.get(part.first_page):
            new_parts.append(_apply_learned_type(pages[part.first_page], part, samples))
        else:
            new_parts.append(part)
    return _clear_learned_boundaries(pages, new_parts, profiles)


def _split_part(
    pages: Mapping[int, Page],
    part: Part,
    profiles: dict[int, Sequence[ProfileSample]],
    classifier: Classifier,
) -> list[Part]:
    """Split `part` where approved documents ended, and add the new parts to `profiles`."""
    samples = profiles.get(part.first_page, ())
    if part.classification.type not in FINANCIAL_TYPES or not any(
        sample.following_page_words for sample in samples
    ):
        return [part]
    starts, doubt = [part.first_page], None
    for number in range(part.first_page + 1, part.last_page + 1):
        if _has_learned_end(pages, range(starts[-1], number), samples):
            starts.append(number)
        elif _is_following_page(pages[number], samples) and _has_total(pages[number - 1]):
            doubt = describe_doubtful_boundary(number, number - 1)
    resolved_doubts = [describe_doubtful_boundary(start, start - 1) for start in starts[1:]]
    if part.review_reason not in resolved_doubts:
        doubt = part.review_reason or doubt
    if len(starts) == 1:
        return [replace(part, review_reason=doubt)]
    new_parts = []
    for start, stop in pairwise([*starts, part.last_page + 1]):
        for new_part in split_pages(map(pages.__getitem__, range(start, stop)), classifier):
            words = extract_layout_words(pages[new_part.first_page])
            first_pages = (sample.first_page_words for sample in samples)
            if _compute_max_similarity(words, first_pages) >= _MIN_LAYOUT_SIMILARITY:
                profiles[new_part.first_page] = samples
            needs_review = doubt and new_part.classification.type in FINANCIAL_TYPES
            new_parts.append(replace(new_part, review_reason=doubt) if needs_review else new_part)
    return new_parts


def _clear_learned_boundaries(
    pages: Mapping[int, Page],
    parts: Sequence[Part],
    profiles: Mapping[int, Sequence[ProfileSample]],
) -> list[Part]:
    """Remove the doubt from each part whose start, end and later pages a profile accounts for."""
    documents = [part for part in parts if part.role == "document"]
    certain_parts, has_learned_start = set(), True
    for part in documents:
        samples = profiles.get(part.first_page, ())
        page_numbers = range(part.first_page, part.last_page + 1)
        has_learned_end = part is documents[-1] or _has_learned_end(pages, page_numbers, samples)
        if has_learned_start and has_learned_end and _has_learned_pages(pages, part, samples):
            certain_parts.add(part.first_page)
        has_learned_start = has_learned_end
    return [
        replace(part, review_reason=None) if part.first_page in certain_parts else part
        for part in parts
    ]


def _has_learned_end(
    pages: Mapping[int, Page], page_numbers: range, samples: Sequence[ProfileSample]
) -> bool:
    """Return whether `page_numbers` have a total, and end as an approved document did."""
    return (
        any(sample.page_count == len(page_numbers) for sample in samples)
        and page_numbers.stop in pages
        and _is_following_page(pages[page_numbers.stop], samples)
        and any(_has_total(pages[number]) for number in page_numbers)
    )


def _has_total(page: Page) -> bool:
    features = extract_page_features(page)
    return has_final_total(features) and not features.has_carry_forward


def _is_following_page(page: Page, samples: Sequence[ProfileSample]) -> bool:
    """Return whether `page` resembles one that reviewers left out of the document before it."""
    words = extract_layout_words(page)
    similarity = _compute_max_similarity(words, (item.following_page_words for item in samples))
    later_similarity = _compute_max_similarity(
        words, (other_words for sample in samples for other_words in sample.later_page_words)
    )
    if similarity < max(_MIN_LAYOUT_SIMILARITY, later_similarity + _MIN_SIMILARITY_MARGIN):
        return False
    page_number = extract_page_features(page).page_number
    return not (page_number and page_number.is_certain and page_number.number > 1)


def _compute_max_similarity(words: Sequence[str], other_pages: Iterable[Sequence[str]]) -> float:
    return max((compute_layout_similarity(words, other) for other in other_pages), default=0.0)


def _apply_learned_type(page: Page, part: Part, samples: Sequence[ProfileSample]) -> Part:
    """Return `part` with the type of the newest approved document that resembles `page`."""
    words, verdict = extract_layout_words(page), compute_rule_verdict(page)
    has_any_heading = extract_page_features(page).is_narrow and page.engine != "text"
    for sample in samples:
        # A quote on the template of the invoices differs from them in little but its title.
        has_same_heading = has_any_heading or (
            compute_layout_similarity(extract_heading_words(page), sample.heading_words)
            >= _MIN_HEADING_SIMILARITY
        )
        # A type is overridden only if a reviewer has overridden the same verdict.
        can_override = verdict == sample.rule_verdict or part.classification.reason == "doubtful"
        is_similar = (
            compute_layout_similarity(words, sample.first_page_words) >= _MIN_LAYOUT_SIMILARITY
        )
        if is_similar and has_same_heading and can_override:
            if sample.document_type == part.classification.type:
                return part
            classification = Classification(sample.document_type, _LEARNED_CONFIDENCE)
            return replace(part, classification=classification)
    return part


def _is_continuation(
    pages: Mapping[int, Page], previous_part: Part, part: Part, samples: Sequence[ProfileSample]
) -> bool:
    classification = part.classification
    if not (
        previous_part.classification.type in FINANCIAL_TYPES
        and (classification.type in FINANCIAL_TYPES or classification.reason in _OPEN_REASONS)
        and _are_later_pages(pages, range(part.first_page, part.last_page + 1), samples)
    ):
        return False
    previous_number, number = (
        extract_page_features(pages[item.first_page]).document_number
        for item in (previous_part, part)
    )
    return number in (None, previous_number)


def _has_learned_pages(
    pages: Mapping[int, Page], part: Part, samples: Sequence[ProfileSample]
) -> bool:
    """Return whether `part` has a doubtful boundary, and the pages of an approved document."""
    later_pages = range(part.first_page + 1, part.last_page + 1)
    return (
        (part.review_reason or "").startswith(DOUBTFUL_BOUNDARY_PREFIX)
        and any(sample.page_count == len(later_pages) + 1 for sample in samples)
        and _are_later_pages(pages, later_pages, samples)
    )


def _are_later_pages(
    pages: Mapping[int, Page], page_numbers: range, samples: Sequence[ProfileSample]
) -> bool:
    later_pages = [words for sample in samples for words in sample.later_page_words]

    def is_later_page(page: Page) -> bool:
        words = extract_layout_words(page)
        later_similarity, first_similarity = (
            _compute_max_similarity(words, sample_pages)
            for sample_pages in (later_pages, [sample.first_page_words for sample in samples])
        )
        return later_similarity >= max(
            _MIN_LAYOUT_SIMILARITY, first_similarity + _MIN_SIMILARITY_MARGIN
        )

    return all(is_later_page(pages[number]) for number in page_numbers)
