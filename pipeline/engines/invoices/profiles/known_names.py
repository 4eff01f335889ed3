"""Locate the listed and approved names in a document, as candidates for its parties."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from pipeline.domain.suppliers.knowledge import KnownName, SupplierKnowledge
from pipeline.domain.suppliers.names import (
    TRAILING_FORMS,
    has_other_legal_form,
    normalize_name,
    split_name_words,
)
from pipeline.engines.invoices.invoice_text import InvoiceText
from pipeline.engines.invoices.name_search import NameMatch, find_adjoining_words, find_name_matches
from pipeline.engines.invoices.text_layout import Span

MIN_IDENTITY = 0.6
_MIN_MISREAD_SIMILARITY = 0.83
_MAX_OCCURRENCE_COUNT = 3
_FULL_IDENTITY_SCORE = 4


def find_known_names(
    invoice_text: InvoiceText, knowledge: SupplierKnowledge
) -> dict[str, list[tuple[str, Span | None, dict[str, float]]]]:
    """Return additional (value, span, features) candidates for each party's name.

    The value is the listed or approved spelling. It has no span if only other evidence is printed.
    """
    return {
        field_name: [
            (known.name, span, {"known_spelling": 1.0})
            for known in _select_spellings(invoice_text, known_names)
            for span in _list_candidate_spans(invoice_text, known)
        ]
        for field_name, known_names in (
            ("supplier_name", knowledge.supplier_names),
            ("buyer_name", knowledge.company_names),
        )
    }


def _select_spellings(invoice_text: InvoiceText, names: Sequence[KnownName]) -> list[KnownName]:
    """Return `names` with one spelling of each listed name: the one that is closest to the page.

    "Vela Ltd" and "Vela GmbH" are different companies, so a page with only "Vela" selects neither.
    """
    from rapidfuzz.distance import Indel

    groups: dict[str, list[KnownName]] = defaultdict(list)
    for known in names:
        groups[normalize_name(known.name)].append(known)
    selected_names = []
    for group in groups.values():
        spans = [span for known in group[1:2] for span in locate_name(invoice_text, known)]
        if not spans:
            selected_names += group
            continue
        text = max((span.text for span in spans), key=len)
        group[:] = [item for item in group if not has_other_legal_form(item.name, text)] or group
        if not any(has_other_legal_form(item.name, group[0].name) for item in group):
            selected_names.append(
                max(
                    group,
                    key=lambda item: (
                        item.is_approved,
                        item.identity_score,
                        Indel.similarity(item.name.casefold(), text.casefold()),
                    ),
                )
            )
        else:
            selected_names += [item for item in group if compute_identity(item) >= MIN_IDENTITY]
    return selected_names


def compute_identity(known: KnownName) -> float:
    """Return the strength of the evidence other than the name, from 0 to 2."""
    return min(known.identity_score / _FULL_IDENTITY_SCORE + known.layout_similarity, 2)


def _list_candidate_spans(invoice_text: InvoiceText, known: KnownName) -> Sequence[Span | None]:
    if spans := locate_name(invoice_text, known):
        return spans
    # A scan may have an unreadable name, but a text layer without it is from another company.
    may_be_unread = invoice_text.lines[0].is_scanned or not known.is_usually_printed
    return [None] if may_be_unread and compute_identity(known) >= MIN_IDENTITY else []


@lru_cache(maxsize=128)
def locate_name(invoice_text: InvoiceText, known: KnownName) -> list[Span]:
    """Return the best occurrences of `known` that cannot be another company's name."""
    is_identified = compute_identity(known) >= MIN_IDENTITY
    has_legal_form = not TRAILING_FORMS.isdisjoint(split_name_words(known.name)[1:])

    def is_occurrence(match: NameMatch) -> bool:
        min_similarity = 0 if is_identified else _MIN_MISREAD_SIMILARITY
        if match.similarity < (min_similarity if match.span.line.is_scanned else 1):
            return False
        # "Vela Ltd" is neither "Vela Print" nor "Vela Print Ltd", but "Vela" may be "Vela York".
        words = find_adjoining_words(match.span)
        is_other_name = words and (has_legal_form or not TRAILING_FORMS.isdisjoint(words))
        return not is_other_name or (is_identified and match.span.line.is_scanned)

    matches = [
        match
        for name in (known.name, *known.aliases)
        for match in find_name_matches(invoice_text, name)
        if is_occurrence(match)
    ]
    matches.sort(key=lambda match: -match.similarity)
    spans_by_row: dict[int, Span] = {}
    for match in matches:
        spans_by_row.setdefault(match.span.line.row, match.span)
    return list(spans_by_row.values())[:_MAX_OCCURRENCE_COUNT]
