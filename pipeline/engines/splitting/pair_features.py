"""Features that a page shares with the preceding business document."""

from pipeline.engines.classification.page_features import PageFeatures, parse_cent_amounts
from pipeline.engines.splitting.open_document import OpenDocument


def compute_continuity_score(document: OpenDocument, features: PageFeatures) -> int:
    """Score how likely the page with `features` continues `document`.

    A feature rare on unrelated pages adds 2, and one that can be coincidental adds 1.
    """
    page_number = features.page_number
    is_continuation_expected = document.last_features.has_carry_forward or (
        document.has_missing_pages and page_number is None
    )
    is_later_page = bool(page_number and page_number.is_certain and page_number.number > 1)
    return (
        2 * has_number_reference(document, features)
        + 2 * has_same_sender(document, features)
        + 2 * is_continuation_expected
        + 2 * bool(features.count_phrases("carried") and features.amounts)
        + (is_later_page or has_next_page_number(document, features))
        * (2 if document.last_features.page_number else 1)
        + min(
            2,
            len(
                features.references
                & (document.first_features.references | document.last_features.references)
            ),
        )
        + _has_shared_lines(document, features)
        + has_shared_amounts(document, features)
        + has_repeated_total(document, features)
        + _has_same_typesetting(document, features)
    )


def has_next_page_number(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page number in `features` is the next one of `document`."""
    current_number, previous_number = features.page_number, document.last_features.page_number
    if current_number is None:
        return False
    return current_number.number == document.page_count + 1 or (
        previous_number is not None and current_number.number == previous_number.number + 1
    )


def has_number_reference(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether either page cites the other's document number.

    Short ones may be postcodes.
    """
    cited_numbers = {document.merged_features.document_number} & features.codes | {
        features.document_number
    } & document.first_features.codes
    min_length = 6 if features.amounts else 4
    return any(number and len(number) >= min_length for number in cited_numbers)


def has_same_sender(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether header or footer lines recur or, allowing for OCR errors, most of their
    trigrams.
    """
    shared_lines = features.header_footer_lines & (
        document.first_features.header_footer_lines | document.last_features.header_footer_lines
    )
    shared_trigrams = features.header_footer_trigrams & (
        document.first_features.header_footer_trigrams
        | document.last_features.header_footer_trigrams
    )
    character_count = sum(len(line) for line in shared_lines if len(line) >= 6)
    return character_count >= 12 or len(shared_trigrams) >= max(
        3, len(features.header_footer_trigrams) / 2
    )


def has_repeated_total(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page's largest amount occurs on the first or last page of `document`.

    A summary page lists each section's total and may be the only page that adds tax.
    """
    max_amount = max(parse_cent_amounts(features.amounts), default=0)
    return max_amount > 0 and max_amount in parse_cent_amounts(
        document.first_features.amounts | document.last_features.amounts
    )


def has_shared_amounts(document: OpenDocument, features: PageFeatures) -> bool:
    return any(
        parse_cent_amounts(features.amounts)
        & parse_cent_amounts(document.first_features.amounts | document.last_features.amounts)
    ) or any(amount.strip("0.,") for amount in features.amounts & document.last_features.amounts)


def has_section_heading(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page has a heading like "Invoice details" that the first page lacks."""
    return bool(
        features.phrases.get("section", set())
        - document.first_features.phrases.get("section", set())
    )


def has_new_date(document: OpenDocument, features: PageFeatures) -> bool:
    return not features.dates <= document.first_features.dates


def compute_jaccard_similarity(left: frozenset[str], right: frozenset[str]) -> float:
    return len(left & right) / max(1, len(left | right))


def _has_shared_lines(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page repeats a line of `document`, such as a name, item or column
    header.
    """
    return any(
        len(line) >= 12
        for line in features.lines & (document.first_features.lines | document.last_features.lines)
    )


def _has_same_typesetting(document: OpenDocument, features: PageFeatures) -> bool:
    """Return whether the page shares a font size and indent with `document`.

    Exclude letters and notices, which the same program may generate: they have a salutation or
    their own date.
    """
    if features.count_phrases("salutation") or (
        has_new_date(document, features) and not features.amounts
    ):
        return False
    return not features.typesetting.isdisjoint(
        document.first_features.typesetting | document.last_features.typesetting
    )
