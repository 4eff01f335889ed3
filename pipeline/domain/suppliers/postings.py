"""Selection of the terms that an accepted document adds to the supplier index."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from pipeline.domain.suppliers.terms import Posting, Term, TermKind

# A few documents for each value, so that one retraction does not remove it.
_MAX_POSTINGS_PER_VALUE = 3
# A term in more documents than this is not selective. The limit bounds the size of a lookup.
_MAX_POSTINGS_PER_TERM = 12
_UNSELECTIVE_KINDS = frozenset(
    (
        *(TermKind.NAME_FRAGMENT, TermKind.REGISTRATION, TermKind.DOMAIN, TermKind.PHONE),
        *(TermKind.ADDRESS, TermKind.LETTERHEAD, TermKind.SALE_STEM),
    )
)
_PER_DOCUMENT_KINDS = frozenset((TermKind.INVOICE_NUMBER, TermKind.SALE, TermKind.ORDER))


def rank_new_terms(
    terms: Iterable[Term],
    supplier_key: str,
    postings: Iterable[Posting],
    replaced_job_ids: Collection[str],
) -> list[tuple[Term, int]]:
    """Return the `terms` to store, each with the rank after that of its existing `postings`.

    (term, rank) is a primary key, so one of two documents that race for a term is validated again.
    """
    postings_by_term: dict[int, list[Posting]] = defaultdict(list)
    for posting in postings:
        postings_by_term[posting.term.id].append(posting)
    ranked_terms = []
    # Sorted, so that concurrent transactions lock their rows in the same order.
    for term in sorted({term.id: term for term in terms}.values()):
        term_postings = postings_by_term[term.id]
        active_postings = [
            posting
            for posting in term_postings
            if posting.is_active and posting.job_id not in replaced_job_ids
        ]
        if _needs_posting(term, supplier_key, active_postings):
            last_rank = max((posting.rank for posting in term_postings), default=0)
            ranked_terms.append((term, last_rank + 1))
    return ranked_terms


def _needs_posting(term: Term, supplier_key: str, active_postings: list[Posting]) -> bool:
    if term.kind in _PER_DOCUMENT_KINDS:
        return True
    if term.kind in _UNSELECTIVE_KINDS and len(active_postings) >= _MAX_POSTINGS_PER_TERM:
        return False
    # Different accounts can have the same term id.
    own_posting_count = sum(
        posting.supplier_key == supplier_key
        and (term.kind != TermKind.ACCOUNT or posting.term.value == term.value)
        for posting in active_postings
    )
    return own_posting_count < _MAX_POSTINGS_PER_VALUE
