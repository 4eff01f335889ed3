"""Resolution of a document to a known supplier from all its evidence."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pipeline.domain.suppliers.accounts import is_same_account
from pipeline.domain.suppliers.evidence import SupplierEvidence
from pipeline.domain.suppliers.names import (
    build_skeleton,
    is_near_miss,
    is_related_name,
    normalize_name,
)
from pipeline.domain.suppliers.terms import Posting, Term, TermKind

# (points per shared term, maximum) by kind.
_POINTS = {
    TermKind.SUPPLIER_ID: (20, 20),
    TermKind.NAME: (5, 5),
    TermKind.VAT_NUMBER: (4, 4),
    TermKind.REGISTRATION: (3, 3),
    TermKind.ACCOUNT: (3, 3),
    TermKind.DOMAIN: (2, 2),
    TermKind.PHONE: (2, 2),
    TermKind.ADDRESS: (1, 2),
    TermKind.LETTERHEAD: (1, 2),
}
MIN_IDENTITY_SCORE = 3
# Several suppliers can have these, and each is still a candidate.
_SHAREABLE_KINDS = (TermKind.NAME, TermKind.SUPPLIER_ID, TermKind.VAT_NUMBER)
_CONTACT_KINDS = {TermKind.ACCOUNT, TermKind.DOMAIN, TermKind.PHONE, TermKind.ADDRESS}

type SharedTermCounts = Counter[TermKind]


@dataclass(frozen=True)
class KnownSupplier:
    """The values on a supplier's accepted documents."""

    key: str
    names: list[str] = field(default_factory=list)
    vat_numbers: list[str] = field(default_factory=list)
    accounts: list[str] = field(default_factory=list)
    supplier_ids: list[str] = field(default_factory=list)


def count_shared_terms(
    terms: Iterable[Term], postings: Iterable[Posting]
) -> dict[str, SharedTermCounts]:
    """Count, by supplier key and kind, the `terms` that occur in active `postings`.

    A contact term that several suppliers have, such as the buyer's phone number, is not counted.
    """
    terms_by_id, supplier_keys_by_term = {term.id: term for term in terms}, defaultdict(set)
    for posting in postings:
        term = terms_by_id.get(posting.term.id)
        if not (term and posting.is_active):
            continue
        if term.kind != TermKind.ACCOUNT or is_same_account(term.value, posting.term.value):
            supplier_keys_by_term[term].add(posting.supplier_key)
    counts: dict[str, SharedTermCounts] = defaultdict(Counter)
    for term, supplier_keys in supplier_keys_by_term.items():
        if term.kind in _POINTS and (len(supplier_keys) == 1 or term.kind in _SHAREABLE_KINDS):
            for supplier_key in supplier_keys:
                counts[supplier_key][term.kind] += 1
    return counts


def compute_identity_score(counts: SharedTermCounts) -> int:
    return sum(min(_POINTS[kind][0] * count, _POINTS[kind][1]) for kind, count in counts.items())


def find_contact_owner(counts: Mapping[str, SharedTermCounts]) -> str | None:
    """Return the key of a supplier that shares two of its address, phone and domain."""
    for key, shared in sorted(counts.items()):
        kinds = {kind for kind in _CONTACT_KINDS - {TermKind.ACCOUNT} if shared[kind]}
        # One shared detail may be that of an office building or of the invoicing program.
        if len(kinds) > 1:
            return key
    return None


def is_misread_name(evidence: SupplierEvidence, known_name: str) -> bool:
    """Return whether OCR errors explain the difference from the printed name to `known_name`."""
    if evidence.possible_ocr_errors == "any":
        return is_near_miss(evidence.printed_name, known_name)
    skeletons = {
        build_skeleton(normalize_name(name)) for name in (evidence.printed_name, known_name)
    }
    return evidence.possible_ocr_errors == "confusables" and len(skeletons) == 1


def list_candidate_keys(
    evidence: SupplierEvidence, counts: Mapping[str, SharedTermCounts], postings: Sequence[Posting]
) -> list[str]:
    """Return the keys of the suppliers that `resolve_supplier` may select, best first."""
    misread_keys = [
        posting.supplier_key
        for posting in postings
        if posting.is_active
        and posting.term.kind == TermKind.NAME_FRAGMENT
        and posting.supplier_key not in counts
        and is_misread_name(evidence, posting.term.value)
    ]
    ranked_keys = sorted(counts, key=lambda key: (-compute_identity_score(counts[key]), key))
    return list(dict.fromkeys([*ranked_keys[:5], *misread_keys[:5]]))


def resolve_supplier(
    evidence: SupplierEvidence,
    counts: Mapping[str, SharedTermCounts],
    candidates: Iterable[KnownSupplier],
) -> KnownSupplier | None:
    """Return the best of `candidates`, or None if the supplier is new."""
    scored_candidates = []
    for candidate in candidates:
        shared = Counter(counts.get(candidate.key, {}))
        if not shared[TermKind.NAME] and any(
            is_misread_name(evidence, name) for name in candidate.names
        ):
            shared[TermKind.NAME] = 1
        if not _is_contradicted(evidence, shared, candidate):
            scored_candidates.append((compute_identity_score(shared), candidate))
    score, best_candidate = max(scored_candidates, key=lambda item: item[0], default=(0, None))
    return best_candidate if score >= MIN_IDENTITY_SCORE else None


def _is_contradicted(
    evidence: SupplierEvidence, shared: SharedTermCounts, candidate: KnownSupplier
) -> bool:
    # A known name with a new VAT number is the known supplier, so that its accounts are checked.
    if shared[TermKind.SUPPLIER_ID] or shared[TermKind.NAME]:
        return False
    if evidence.vat_number and candidate.vat_numbers and not shared[TermKind.VAT_NUMBER]:
        return True
    if not evidence.is_name_confident or any(
        is_related_name(evidence.name, name) for name in candidate.names
    ):
        return False
    # An unrelated name is a brand only with two kinds of evidence, because a number may be the
    # buyer's, and companies can share an address, a template or, fraudulently, an account.
    other_kinds = {kind for kind, count in shared.items() if count} & _CONTACT_KINDS
    if shared[TermKind.VAT_NUMBER]:
        return bool(evidence.accounts) and not other_kinds
    if shared[TermKind.REGISTRATION]:
        return not other_kinds
    return not other_kinds > {TermKind.DOMAIN, TermKind.PHONE}
