"""Paginated document search by text and column filters. Exact matches precede near ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select

from pipeline.database import jobs as job_store
from pipeline.database import search_vocabulary
from pipeline.database.containers import build_member_filter, build_upload_filter
from pipeline.database.document_texts import iterate_passages
from pipeline.database.search_postings import PostingSearch
from pipeline.database.tables import jobs
from pipeline.database.uploads import split_into_batches
from pipeline.domain.jobs import Job
from pipeline.domain.search.matching import has_phrases
from pipeline.domain.search.query import Query
from pipeline.domain.states import UNLISTED_STATES, JobKind, State
from shared.sql_connection import Database

# The value of the type filter for documents without a type. No type can have this name.
NO_TYPE = "-"
# Added to the serial of a near match to give its position. The sum is exact in JavaScript.
_NEAR_POSITION_OFFSET = 10**15
# The listed-jobs filter in negated form, so that no database uses the index on `kind` and then
# sorts.
IS_LISTED = and_(
    jobs.c.kind.not_in([JobKind.EXAMPLE, JobKind.RANGE]), jobs.c.state.not_in(UNLISTED_STATES)
)
# A job that still has work or a decision pending is never hidden as superseded.
IS_SUPERSEDED = and_(
    jobs.c.superseded_by.is_not(None), jobs.c.state.in_([State.PUBLISHED, State.REJECTED])
)


@dataclass(frozen=True)
class SearchCriteria:
    # Words, phrases and field filters, which must all match.
    query: str = ""
    states: tuple[State, ...] = ()
    types: tuple[str, ...] = ()
    reason: str | None = None
    upload_id: str | None = None
    date_from: date | None = None
    date_to: date | None = None
    min_amount: Decimal | None = None
    max_amount: Decimal | None = None
    # None matches both current and superseded documents.
    is_superseded: bool | None = False


class Match(NamedTuple):
    job: Job
    is_near: bool = False

    @property
    def position(self) -> int:
        """The pagination cursor that selects the matches after this one."""
        return self.job.serial + _NEAR_POSITION_OFFSET * self.is_near


class SearchPage(NamedTuple):
    matches: list[Match]
    # Has near terms if the page reached the near matches.
    query: Query


def search_jobs(
    connection: Connection,
    criteria: SearchCriteria,
    limit: int,
    after_position: int | None = None,
    newest_first: bool = True,
) -> list[Job]:
    page = find_matches(connection, criteria, limit, after_position, newest_first)
    return [match.job for match in page.matches]


def find_matches(
    connection: Connection,
    criteria: SearchCriteria,
    limit: int,
    after_position: int | None = None,
    newest_first: bool = True,
) -> SearchPage:
    """Return up to `limit` matches of `criteria`, starting after `after_position`.

    Keyset pagination makes the cost independent of the page depth.
    """
    conditions = [IS_LISTED, *build_column_filters(criteria)]
    query = search_vocabulary.resolve_query(connection, criteria.query)
    is_after_near, after_serial = (
        (0, None) if after_position is None else divmod(after_position, _NEAR_POSITION_OFFSET)
    )
    if not query.clauses:
        serial = jobs.c.serial
        if after_serial is not None:
            conditions.append(serial < after_serial if newest_first else serial > after_serial)
        statement = select(serial).where(*conditions).limit(limit)
        serials = connection.scalars(statement.order_by(serial.desc() if newest_first else serial))
        return SearchPage(list(map(Match, _load_jobs(connection, list(serials)))), query)
    search, matches = PostingSearch(connection, conditions, newest_first), []
    if not is_after_near:
        matches = _find_verified_matches(search, query, False, after_serial, limit)
        after_serial = None
    if len(matches) < limit:
        query = search_vocabulary.expand_query(connection, query)
        matches += _find_verified_matches(search, query, True, after_serial, limit - len(matches))
    return SearchPage(matches, query)


def count_matches(connection: Connection, criteria: SearchCriteria, limit: int) -> int:
    """Return the number of jobs matching `criteria`, or `limit` if there are more."""
    conditions = [IS_LISTED, *build_column_filters(criteria)]
    query = search_vocabulary.resolve_query(connection, criteria.query)
    if not query.clauses:
        serials = select(jobs.c.serial).where(*conditions).limit(limit).subquery()
        return connection.scalar(select(func.count()).select_from(serials)) or 0
    if query.phrases:
        return len(find_matches(connection, criteria, limit).matches)
    search = PostingSearch(connection, conditions, newest_first=True)
    if (count := len(search.find_serials(query, False, None, limit))) < limit:
        query = search_vocabulary.expand_query(connection, query)
        count += len(search.find_serials(query, True, None, limit - count))
    return count


def iterate_match_batches(
    database: Database, criteria: SearchCriteria, newest_first: bool, batch_size: int = 200
) -> Iterator[SearchPage]:
    """Yield all matches of `criteria`, with constant memory and no long-lived cursor."""
    after_position = None
    while True:
        with database.open_connection() as connection:
            page = find_matches(connection, criteria, batch_size, after_position, newest_first)
        yield page
        if len(page.matches) < batch_size:
            return
        after_position = page.matches[-1].position


def match_job(connection: Connection, job: Job, query_text: str) -> tuple[Match, Query]:
    """Return `job` as a match of `query_text`, and the query with the terms that it matches."""
    query = search_vocabulary.resolve_query(connection, query_text)
    search = PostingSearch(connection, [], newest_first=True)
    if not query.clauses or search.has_exact_terms(query, job.serial):
        return Match(job), query
    return Match(job, is_near=True), search_vocabulary.expand_query(connection, query)


def _find_verified_matches(
    search: PostingSearch, query: Query, is_near: bool, after_serial: int | None, limit: int
) -> list[Match]:
    matches: list[Match] = []
    while True:
        serials = search.find_serials(query, is_near, after_serial, limit)
        matches += [
            Match(job, is_near)
            for job in _load_jobs(search.connection, serials)
            if not query.phrases
            or has_phrases(iterate_passages(search.connection, job), query.phrases)
        ]
        if len(serials) < limit or len(matches) >= limit:
            return matches[:limit]
        after_serial = serials[-1]


def _load_jobs(connection: Connection, serials: list[int]) -> list[Job]:
    """Return the jobs with `serials`, in that order."""
    jobs_by_serial = {
        job.serial: job
        for batch in split_into_batches(serials)
        for job in job_store.find_jobs(connection, jobs.c.serial.in_(batch))
    }
    return [jobs_by_serial[serial] for serial in serials]


def build_reason_filter(code: str) -> ColumnElement[bool]:
    return jobs.c.reasons.contains(f" {code} ", autoescape=True)


def build_column_filters(criteria: SearchCriteria) -> Iterator[ColumnElement[bool]]:
    if criteria.states:
        yield jobs.c.state.in_(criteria.states)
    if criteria.upload_id:
        yield build_upload_filter([criteria.upload_id]) | build_member_filter(criteria.upload_id)
    if criteria.is_superseded is not None:
        yield IS_SUPERSEDED if criteria.is_superseded else ~IS_SUPERSEDED
    if criteria.types:
        yield or_(*(jobs.c.type == (None if name == NO_TYPE else name) for name in criteria.types))
    if criteria.reason:
        yield build_reason_filter(criteria.reason)
    if criteria.date_from:
        yield jobs.c.issue_date >= criteria.date_from
    if criteria.date_to:
        yield jobs.c.issue_date <= criteria.date_to
    if criteria.min_amount is not None:
        yield jobs.c.amount >= float(criteria.min_amount)
    if criteria.max_amount is not None:
        yield jobs.c.amount <= float(criteria.max_amount)
