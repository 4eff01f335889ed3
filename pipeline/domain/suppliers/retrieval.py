"""Selection of the profile and the known names that apply to a document before extraction."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from pipeline.domain.fields import Extraction
from pipeline.domain.pages import Page
from pipeline.domain.suppliers.accounts import has_account
from pipeline.domain.suppliers.evidence import collect_evidence, find_name_terms
from pipeline.domain.suppliers.identity import (
    MIN_IDENTITY_SCORE,
    compute_identity_score,
    count_shared_terms,
)
from pipeline.domain.suppliers.knowledge import (
    KnownName,
    ProfileSample,
    SupplierKnowledge,
    compute_layout_similarity,
    extract_layout_words,
)
from pipeline.domain.suppliers.master_data import MasterDataMatches, MasterList, MasterRecord
from pipeline.domain.suppliers.names import is_near_miss, is_related_name, normalize_name
from pipeline.domain.suppliers.terms import Posting, Term, TermKind

_MAX_PROFILE_COUNT, _MAX_LISTED_NAME_COUNT = 4, 60
# The layout similarity that identifies a supplier together with its name, and the identity points
# of an identical layout.
_MIN_LAYOUT_SIMILARITY, _LAYOUT_POINTS = 0.35, 6
# The points of the layout and the contact details that identify a supplier without its name.
_MIN_POINTS = 4.5
_NAME_KINDS = (TermKind.NAME, TermKind.NAME_FRAGMENT)

type SampleLoader = Callable[[str], Sequence[ProfileSample]]


class ProfileMatch(NamedTuple):
    samples: Sequence[ProfileSample]
    has_name: bool
    # The identity score of the evidence other than the name.
    identity_score: int
    layout_similarity: float

    @property
    def is_identified(self) -> bool:
        # A migrated hint has no layout.
        has_layout = any(sample.first_page_words for sample in self.samples)
        is_similar = self.layout_similarity >= _MIN_LAYOUT_SIMILARITY or not has_layout
        points = self.identity_score + _LAYOUT_POINTS * self.layout_similarity
        return (
            self.identity_score >= MIN_IDENTITY_SCORE
            or (self.has_name and is_similar)
            or (self.identity_score > 0 and points >= _MIN_POINTS)
        )


def create_query_terms(pages: Sequence[Page]) -> list[Term]:
    return [*collect_evidence(pages, Extraction()).list_terms(), *find_name_terms(pages)]


def select_registration_numbers(terms: Sequence[Term]) -> list[str]:
    return [term.value for term in terms if term.kind == TermKind.REGISTRATION]


def match_profiles(
    pages: Sequence[Page],
    terms: Sequence[Term],
    postings: Sequence[Posting],
    load_samples: SampleLoader,
) -> list[ProfileMatch]:
    """Return the profiles of the suppliers that share `terms` with `pages`, best first."""
    counts = count_shared_terms(terms, postings)
    named_keys = {
        posting.supplier_key
        for posting in postings
        if posting.is_active and posting.term.kind in _NAME_KINDS
    }
    for shared in counts.values():
        shared.pop(TermKind.NAME, None)
    scores = {
        key: compute_identity_score(counts.get(key, Counter())) for key in {*counts, *named_keys}
    }
    keys = sorted(scores, key=lambda key: (-scores[key] - 2 * (key in named_keys), key))
    words = extract_layout_words(pages[0])
    matches = [
        ProfileMatch(
            samples,
            key in named_keys,
            scores[key],
            max(compute_layout_similarity(words, sample.first_page_words) for sample in samples),
        )
        for key in keys[:_MAX_PROFILE_COUNT]
        if (samples := load_samples(key))
    ]
    return sorted(
        matches,
        key=lambda match: -match.identity_score - _LAYOUT_POINTS * match.layout_similarity,
    )


def build_knowledge(
    terms: Sequence[Term], profiles: Sequence[ProfileMatch], master_data: MasterDataMatches
) -> SupplierKnowledge:
    suppliers, companies = (
        _list_master_names(terms, master_data.select_records(list_name))
        for list_name in (MasterList.SUPPLIERS, MasterList.COMPANIES)
    )
    numbers = select_registration_numbers(terms)
    approved_names = [name for item in profiles for name in _iterate_approved_names(item, numbers)]
    return SupplierKnowledge(
        [*approved_names, *suppliers],
        companies,
        MasterList.SUPPLIERS in master_data.lists,
        next((profile.samples for profile in profiles if profile.is_identified), ()),
    )


def _iterate_approved_names(
    profile: ProfileMatch, registration_numbers: Sequence[str]
) -> Iterator[KnownName]:
    """Yield the names in `profile`. An older variant of a name becomes an alias of the newest.

    Two names that their documents print differently are not variants: sister companies have those.
    """
    aliases_by_name: dict[str, list[str]] = {}
    for sample in profile.samples:
        if name := sample.supplier_name:
            printed_name = sample.printed_name or name
            newest_name = next(
                (
                    key
                    for key, aliases in aliases_by_name.items()
                    if is_related_name(name, key)
                    and any(_may_be_same_text(printed_name, alias) for alias in aliases)
                ),
                name,
            )
            aliases_by_name.setdefault(newest_name, []).extend([name, printed_name])
    for name, aliases in aliases_by_name.items():
        yield KnownName(
            name,
            tuple(alias for alias in dict.fromkeys(aliases) if alias != name),
            True,
            profile.identity_score,
            profile.layout_similarity,
            all(sample.printed_name for sample in profile.samples),
            all(
                _has_replaced_number(registration_numbers, sample.registration_numbers)
                for sample in profile.samples
                if sample.supplier_name in aliases
            ),
        )


def _has_replaced_number(numbers: Sequence[str], approved_numbers: Sequence[str]) -> bool:
    """Return whether each list has a number that the other lacks, even allowing for OCR errors."""
    from rapidfuzz.distance import Levenshtein

    return all(
        any(
            all(Levenshtein.distance(number, other) > len(number) // 3 for other in other_numbers)
            for number in own_numbers
        )
        for own_numbers, other_numbers in ((numbers, approved_numbers), (approved_numbers, numbers))
    )


def _may_be_same_text(name: str, other_name: str) -> bool:
    shorter_key, longer_key = sorted(map(normalize_name, (name, other_name)), key=len)
    return shorter_key in longer_key or is_near_miss(name, other_name)


def _list_master_names(terms: Sequence[Term], records: Sequence[MasterRecord]) -> list[KnownName]:
    """Return the names of `records`, those with the most evidence first."""
    term_ids = {term.id for term in terms}
    accounts = [term.value for term in terms if term.kind == TermKind.ACCOUNT]
    ranked_names = []
    for record in records:
        shared_kinds = {term.kind for term in record.iterate_terms() if term.id in term_ids}
        shared = Counter(shared_kinds & {TermKind.REGISTRATION})
        shared[TermKind.ACCOUNT] = any(has_account(record.accounts, item) for item in accounts)
        score = compute_identity_score(shared)
        ranked_names += [
            ((score, TermKind.NAME in shared_kinds), KnownName(name, identity_score=score))
            for name in record.names
        ]
    ranked_names.sort(key=lambda item: item[0], reverse=True)
    return [name for _, name in ranked_names[:_MAX_LISTED_NAME_COUNT]]
