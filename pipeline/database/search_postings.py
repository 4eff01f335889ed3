"""Evaluation of a query against the postings: scan the rarest word, and probe for the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    and_,
    exists,
    func,
    literal_column,
    or_,
    select,
)

from pipeline.database.tables import jobs, search_terms
from pipeline.domain.search.query import Clause, Query
from pipeline.domain.search.terms import compute_term_mask, hash_field_name

# Postings are counted only up to this limit.
_MAX_FREQUENCY = 20_000
# Above this many postings, a set of terms is read in growing ranges of serials, because no index
# returns its union in order.
_MAX_UNRANGED_FREQUENCY = 2000
_FIRST_RANGE_SIZE, _RANGE_GROWTH_FACTOR = 4000, 4
# Above this many lookups, reading the postings of a set of terms is cheaper than probing each.
_MAX_PROBE_COUNT, _MIN_SCANNED_TERM_COUNT = 50_000, 8

# Terms of which any one must occur.
TermGroup = frozenset[int]
# Alternatives, each a list of groups that must all occur, with the rarest first.
Requirement = list[list[TermGroup]]


@dataclass
class PostingSearch:
    connection: Connection
    # Conditions on the `jobs` table.
    job_conditions: Sequence[ColumnElement[bool]]
    newest_first: bool
    _frequencies: dict[TermGroup, int] = field(default_factory=dict)

    def find_serials(
        self, query: Query, is_near: bool, after_serial: int | None, limit: int
    ) -> list[int]:
        """Return the next `limit` serials of the exact matches of `query`, or of the near ones.

        Phrases are checked only against Bloom filters, so the caller must verify them.
        """
        exact = list(map(self._build_requirement, query.clauses))
        plans = self._plan_near_search(query, exact) if is_near else [exact]
        excluded = exact if is_near and all(exact) else []
        serials: set[int] = set()
        for plan in filter(all, plans):
            rarest, *others = sorted(plan, key=self._estimate_matches)
            for scanned_group, *other_groups in rarest:
                requirements = [*([[group]] for group in other_groups), *others]
                scan = _Scan(scanned_group, self._count_postings(scanned_group), query)
                serials.update(self._run_scan(scan, requirements, excluded, after_serial, limit))
        return sorted(serials, reverse=self.newest_first)[:limit]

    def has_exact_terms(self, query: Query, serial: int) -> bool:
        requirements = list(map(self._build_requirement, query.clauses))
        terms = {
            term for requirement in requirements for groups in requirement for (term,) in groups
        }
        statement = select(search_terms.c.term).where(
            search_terms.c.term.in_(terms), search_terms.c.job_serial == serial
        )
        found_terms = set(self.connection.scalars(statement))
        return all(
            any(all(group <= found_terms for group in groups) for groups in requirement)
            for requirement in requirements
        )

    def _build_requirement(self, clause: Clause) -> Requirement:
        field_hash = hash_field_name(clause.field_name)
        alternatives = (
            sorted((frozenset({term ^ field_hash}) for term in spelling), key=self._count_postings)
            for spelling in clause.spellings
        )
        return [groups for groups in alternatives if self._count_postings(groups[0])]

    def _plan_near_search(self, query: Query, exact: list[Requirement]) -> list[list[Requirement]]:
        """Return lists of requirements whose matches together include every near match."""
        near_groups = [
            frozenset(term ^ hash_field_name(clause.field_name) for term in clause.near_terms)
            for clause in query.clauses
        ]
        near = [[[group]] if group and self._count_postings(group) else [] for group in near_groups]
        either = [first + second for first, second in zip(exact, near, strict=True)]
        if min(map(self._estimate_matches, either)) < sum(map(self._estimate_matches, near)):
            return [either]
        # A near match has a near term of at least one word, and those are usually rare.
        return [[*either[:index], near[index], *either[index + 1 :]] for index in range(len(near))]

    def _estimate_matches(self, requirement: Requirement) -> int:
        return sum(self._count_postings(groups[0]) for groups in requirement)

    def _count_postings(self, group: TermGroup) -> int:
        if group not in self._frequencies:
            postings = select(search_terms.c.job_serial).where(_is_in(search_terms.c.term, group))
            query = select(func.count()).select_from(postings.limit(_MAX_FREQUENCY).subquery())
            self._frequencies[group] = self.connection.scalar(query) or 0
        return self._frequencies[group]

    def _run_scan(
        self,
        scan: _Scan,
        requirements: list[Requirement],
        excluded: list[Requirement],
        after_serial: int | None,
        limit: int,
    ) -> list[int]:
        groups = [
            scan.group,
            *(groups[0] for requirement in requirements for groups in requirement),
        ]
        is_ranged = scan.frequency > _MAX_UNRANGED_FREQUENCY and max(map(len, groups)) > 1
        serials: list[int] = []
        for bounds in self._iterate_ranges(after_serial, is_ranged):
            query = scan.build_query(requirements, excluded, bounds)
            serial = query.selected_columns[0]
            query = query.where(exists().where(jobs.c.serial == serial, *self.job_conditions))
            order = serial.desc() if self.newest_first else serial
            serials += self.connection.scalars(query.order_by(order).limit(limit - len(serials)))
            if len(serials) == limit:
                break
        return serials

    def _iterate_ranges(
        self, after_serial: int | None, is_ranged: bool
    ) -> Iterator[tuple[int, int]]:
        """Yield the first and last serial of consecutive ranges, in the order of the results."""
        first, last = 0, self.connection.scalar(select(func.max(jobs.c.serial))) or 0
        if after_serial is not None:
            first, last = (
                (first, min(last, after_serial - 1))
                if self.newest_first
                else (after_serial + 1, last)
            )
        size = _FIRST_RANGE_SIZE if is_ranged else last + 1
        while first <= last:
            if self.newest_first:
                yield max(first, last - size + 1), last
                last -= size
            else:
                yield first, min(last, first + size - 1)
                first += size
            size *= _RANGE_GROWTH_FACTOR


@dataclass(frozen=True)
class _Scan:
    """A scan of the postings of `group`."""

    group: TermGroup
    frequency: int
    query: Query

    def build_query(
        self, requirements: list[Requirement], excluded: list[Requirement], bounds: tuple[int, int]
    ) -> Select[int]:
        postings = search_terms.alias("postings").c
        serial = postings.job_serial

        def build_filter(requirement: Requirement) -> ColumnElement[bool]:
            return or_(
                *(
                    and_(*(self._build_group_filter(serial, group, bounds) for group in groups))
                    for groups in requirement
                )
            )

        query = select(serial).where(
            _is_in(postings.term, self.group),
            serial.between(*bounds),
            *self._build_phrase_filters(postings),
            *map(build_filter, requirements),
        )
        if excluded:
            query = query.where(~and_(*map(build_filter, excluded)))
        return query.distinct() if len(self.group) > 1 else query

    def _build_group_filter(
        self, serial: ColumnElement[int], group: TermGroup, bounds: tuple[int, int]
    ) -> ColumnElement[bool]:
        has_term = _is_in(search_terms.c.term, group)
        if len(group) >= _MIN_SCANNED_TERM_COUNT and len(group) * self.frequency > _MAX_PROBE_COUNT:
            is_in_range = search_terms.c.job_serial.between(*bounds)
            postings = select(search_terms.c.job_serial).where(has_term, is_in_range)
            # The addition stops the optimizer from using this list to drive the outer scan.
            return (serial + 0).in_(postings)
        return exists().where(has_term, search_terms.c.job_serial == serial)

    def _build_phrase_filters(self, postings: Any) -> Iterator[ColumnElement[bool]]:
        for phrase in self.query.phrases:
            for term, next_term in pairwise(phrase.terms):
                mask = compute_term_mask(next_term)
                if self.group == {term}:
                    yield postings.successors.bitwise_and(mask) == mask
                else:
                    yield exists().where(
                        search_terms.c.term == term,
                        search_terms.c.job_serial == postings.job_serial,
                        search_terms.c.successors.bitwise_and(mask) == mask,
                    )


def _is_in(column: ColumnElement[int], terms: TermGroup) -> ColumnElement[bool]:
    if len(terms) == 1:
        return column == min(terms)
    # The integers are inlined, because SQL Server allows only 2,100 parameters.
    return column.bool_op("IN")(literal_column(f"({', '.join(f'{term:d}' for term in terms)})"))
