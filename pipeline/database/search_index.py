"""An inverted index in a regular table, so that search behaves identically on every database."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam

from pipeline.database import search_vocabulary
from pipeline.database.bulk_insert import insert_tuples
from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import search_terms
from pipeline.domain.fields import Extraction
from pipeline.domain.jobs import Job
from pipeline.domain.pages import Page
from pipeline.domain.search.terms import (
    TermSet,
    add_value_terms,
    collect_source_terms,
    list_name_texts,
)

_DELETE_TERM = PreparedStatement(
    search_terms.delete().where(
        search_terms.c.term == bindparam("old"), search_terms.c.job_serial == bindparam("serial")
    )
)


def extract_source_terms(job: Job, pages: Sequence[Page]) -> TermSet:
    """Return the terms of the source name, id and message headers of `job`, and of `pages`."""
    return collect_source_terms(job.id, list_name_texts(job.source, job.message), pages)


def add_terms(connection: Connection, job: Job, new_terms: TermSet) -> None:
    replace_terms(connection, job, TermSet(), new_terms)


def replace_terms(connection: Connection, job: Job, old_terms: TermSet, new_terms: TermSet) -> None:
    """Update the index of `job`, which must currently hold `old_terms`."""
    old_postings, new_postings = (
        old_terms.successor_masks.items(),
        new_terms.successor_masks.items(),
    )
    _DELETE_TERM.execute(
        connection,
        *({"old": term, "serial": job.serial} for term, _ in old_postings - new_postings),
    )
    rows = sorted((term, job.serial, mask) for term, mask in new_postings - old_postings)
    insert_tuples(connection, search_terms, rows)
    search_vocabulary.add_words(
        connection,
        job.serial,
        new_terms.words - old_terms.words,
        new_terms.field_names - old_terms.field_names,
    )


def replace_value_terms(
    connection: Connection,
    job: Job,
    pages: Sequence[Page],
    old_extraction: Extraction | None,
    new_extraction: Extraction | None,
) -> None:
    source_terms = extract_source_terms(job, pages)
    replace_terms(
        connection,
        job,
        add_value_terms(source_terms, old_extraction),
        add_value_terms(source_terms, new_extraction),
    )
