"""The searchable text of a document, loaded only as far as the caller iterates."""

from collections.abc import Iterator
from itertools import batched

from sqlalchemy import Connection

from pipeline.database import reports, uploads
from pipeline.domain.fields import deserialize_extraction
from pipeline.domain.identifiers import SHORT_ID_LENGTH
from pipeline.domain.jobs import Job
from pipeline.domain.pages import Page, deserialize_page
from pipeline.domain.search.matching import Passage, build_page_passage, iterate_value_passages
from pipeline.domain.search.terms import hash_term, list_name_texts, split_name_text

_PAGES_PER_QUERY = 10


def iterate_pages(connection: Connection, job: Job) -> Iterator[Page]:
    for numbers in batched(job.pages, _PAGES_PER_QUERY, strict=False):
        page_range = range(numbers[0], numbers[-1] + 1)
        yield from map(
            deserialize_page, uploads.get_serialized_pages(connection, job.upload_id, page_range)
        )


def iterate_passages(connection: Connection, job: Job) -> Iterator[Passage]:
    """Yield the pages of `job`, then its values, file name, message headers and id."""
    yield from map(build_page_passage, iterate_pages(connection, job))
    (record,) = reports.load_records(connection, [job])
    yield from iterate_value_passages(deserialize_extraction(record))
    for text in list_name_texts(job.source, job.message):
        yield Passage(split_name_text(text))
    yield Passage([job.id], alias_terms=frozenset({hash_term(job.id[:SHORT_ID_LENGTH])}))
