"""Query benchmarks on a large database of synthetic rows."""

import random
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from itertools import accumulate, product
from pathlib import Path

from werkzeug.test import Client

from benchmarks.store_replication import replicate_documents
from pipeline.database import search_index, search_vocabulary, tables
from pipeline.database.bulk_insert import insert_tuples
from pipeline.database.uploads import split_into_batches
from pipeline.domain.fields import Extraction, Field, Json, serialize_extraction
from pipeline.domain.findings import Finding
from pipeline.domain.identifiers import compute_digest, derive_id
from pipeline.domain.jobs import Job, Upload
from pipeline.domain.pages import Box, Page, Word, serialize_page
from pipeline.domain.search.terms import TermSet, add_value_terms
from pipeline.domain.states import JobKind, State
from pipeline.hosts.embedded import MemoryQueues
from pipeline.runtime.services import Services, open_database
from pipeline.web.app import create_app
from pipeline.worker import sweep
from shared.sandbox.pool import Sandbox
from shared.settings import Settings
from shared.sql_connection import Database, get_utc_now
from shared.storage.local_blobs import LocalBlobStore
from shared.storage.names import CONTAINERS

# Word frequencies follow Zipf's law: the word of rank n has weight 1/n.
_SYLLABLES = [consonant + vowel for consonant in "bdfghklmnrstz" for vowel in "aeiou"]
WORDS = ["".join(syllables) for syllables in product(_SYLLABLES, repeat=3)]
WORDS = random.Random(0).sample(WORDS, 50_000)
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
_WORDS_PER_PAGE = 60
_DISTINCT_DOCUMENT_COUNT = 10_000
_WORD_BOXES = [
    Box(column / 10, row / 10, column / 10 + 0.08, row / 10 + 0.02)
    for row, column in product(range(10), repeat=2)
]
_REVIEW_FINDING = Finding(
    "doubtful-field", "reading", "The total was read, but not with certainty."
)

REQUESTS = {
    "Counts and stages, as in status": "overview",
    "Queue": "documents?state=waiting&order=oldest",
    "Queue, far end": "documents?state=waiting&order=oldest&after={far}",
    "Queue, a reason that none has": "documents?state=waiting&order=oldest&reason=locked",
    "A type that none has": "documents?type=receipt",
    "A common state and a type that none has": "documents?state=published&type=receipt",
    "One day and a narrow amount": "documents?date_from=2024-05-17&date_to=2024-05-17&max_amount=9",
    "Invoice number": "documents?q=inv0004242",
    "Amount": "documents?q=1.190,00",
    "Rare word": f"documents?q={WORDS[40_000]}",
    "Common word": f"documents?q={WORDS[0]}",
    "Common word, far end": f"documents?q={WORDS[0]}&order=oldest&after={{far}}",
    "Common word, with the total": f"documents?q={WORDS[0]}&count=true",
    "Six common words": f"documents?q={'+'.join(WORDS[4:10])}",
    "Common words that never meet": "documents?q=invoice+family",
    "Common word, a state that few have": f"documents?q={WORDS[0]}&state=failed",
    "Common word, an amount that none has": f"documents?q={WORDS[0]}&min_amount=99999",
    "Last four digits of a number": "documents?q=4242",
    "Prefix of three letters": f"documents?q={WORDS[0][:3]}",
    "Prefixes of two common words": f"documents?q={WORDS[0][:4]}+{WORDS[1][:4]}",
    "Two prefixes of rare words": f"documents?q={WORDS[30_000][:5]}+{WORDS[40_000][:5]}",
    "Misspelled common word": "documents?q=invoise",
    "Misspelled words that never meet": "documents?q=invoise+famly",
    "Other transliteration of a name": "documents?q=darweesh",
    "Phrase of common words": f'documents?q="{WORDS[1]}+{WORDS[0]}"',
    "Phrase of common words that none has": f'documents?q="invoice+{WORDS[0]}"',
    "Field filter": f"documents?q=origin:{WORDS[100]}",
    "Field filter that none has, on a common word": "documents?q=origin:invoice",
}


def populate_database(database: Database, document_count: int) -> None:
    """Insert `document_count` documents, half invoices and half cards, each with its own upload.

    One in ten needs review.
    """
    rng = random.Random(0)
    for indices in split_into_batches(range(document_count), 2000):
        rows: dict[str, list[Json]] = {"uploads": [], "jobs": [], "results": [], "pages": []}
        postings, vocabulary = [], TermSet()
        for index in indices:
            document_rows, terms = _generate_rows(index, rng)
            for table, row in document_rows:
                rows[table].append(row)
            serial = 2 * index + 2
            postings += [(term, serial, mask) for term, mask in terms.successor_masks.items()]
            vocabulary.words.update(terms.words)
            vocabulary.field_names.update(terms.field_names)
        with database.begin_transaction() as connection:
            for table, table_rows in rows.items():
                connection.execute(tables.metadata.tables[table].insert(), table_rows)
            insert_tuples(connection, tables.search_terms, sorted(postings))
            search_vocabulary.add_words(
                connection, serial, vocabulary.words, vocabulary.field_names
            )


def _generate_rows(index: int, rng: random.Random) -> tuple[list[tuple[str, Json]], TermSet]:
    upload_id, source, sha256 = (
        derive_id(index),
        f"box {index // 500}/{index}.pdf",
        compute_digest(index),
    )
    original_location = f"original-files/{source}"
    stored_file = Upload(upload_id, f"incoming-files/{source}", None, 1, original_location, sha256)
    upload = Job(
        upload_id, JobKind.UPLOAD, upload_id, State.SPLIT, source, get_utc_now(), get_utc_now()
    )
    upload = replace(upload, serial=2 * index + 1, location=original_location, sha256=sha256)
    document, extraction = _generate_document(index, upload, rng)
    values = serialize_extraction(extraction)
    texts = rng.choices(WORDS, cum_weights=_WEIGHTS, k=_WORDS_PER_PAGE)
    texts += ["Darwish"] * (index % 1000 == 1)
    texts.append("invoice" if document.type == "invoice" else "family")
    words = (Word(text, _WORD_BOXES[order], 1.0, order // 10) for order, text in enumerate(texts))
    page = Page(1, 595, 842, tuple(words), "text")
    page_row = {"upload_id": upload_id, "number": 1, "engine": page.engine}
    rows = [
        ("uploads", vars(stored_file)),
        *(
            ("jobs", {**vars(job), "findings": [vars(finding) for finding in job.findings]})
            for job in (upload, document)
        ),
        ("results", {"job_id": document.id, "machine": values, "corrected": values, "scores": {}}),
        ("pages", {**page_row, "reading": serialize_page(page)}),
    ]
    return rows, add_value_terms(search_index.extract_source_terms(document, [page]), extraction)


def _generate_document(index: int, upload: Job, rng: random.Random) -> tuple[Job, Extraction]:
    state = State.NEEDS_REVIEW if rng.random() < 0.1 else State.PUBLISHED
    document = replace(
        upload,
        id=derive_id(upload.id),
        kind=JobKind.DOCUMENT,
        serial=upload.serial + 1,
        page_count=1,
        type="master-card",
        state=State.FAILED if index % 20_000 == 0 else state,
        location=f"documents/{upload.source}",
    )
    if document.state != State.PUBLISHED:
        document = replace(document, findings=(_REVIEW_FINDING,), reason=_REVIEW_FINDING.code)
    values = {"registration_code": str(rng.randrange(10**9)), "origin": rng.choice(WORDS)}
    if index % 2 == 0:
        issue_date = date(2023, 1, 1) + timedelta(rng.randrange(1000))
        amount = rng.randrange(1, 20_000) / 4
        document = replace(document, type="invoice", issue_date=issue_date, amount=amount)
        values = {
            "invoice_number": f"INV-{index:07}",
            "issue_date": issue_date.isoformat(),
            "total_amount": f"{amount:.2f}",
        }
    return document, Extraction({name: Field(text, text, 0.97, 1) for name, text in values.items()})


def create_store(directory: Path, document_count: int) -> None:
    """Create `directory`/mailroom.db with `document_count` documents."""
    database_path = directory / "mailroom.db"
    with closing(open_database(Settings(database_url=f"sqlite:///{database_path}"))) as database:
        populate_database(database, min(document_count, _DISTINCT_DOCUMENT_COUNT))
    if document_count > _DISTINCT_DOCUMENT_COUNT:
        replicate_documents(database_path, document_count // _DISTINCT_DOCUMENT_COUNT)


def benchmark_million_documents(directory: Path) -> Iterator[tuple[str, str]]:
    """Measure the same as `store` at a million documents. It needs 5 GB of disk space."""
    return benchmark_queries(directory, 1_000_000)


def benchmark_queries(directory: Path, document_count: int = 100_000) -> Iterator[tuple[str, str]]:
    """Measure the CPU time of search, the review queue and the sweep at 100,000 documents on
    SQLite.
    """
    create_store(directory, document_count)
    return measure_queries(directory, document_count)


def measure_queries(directory: Path, document_count: int) -> Iterator[tuple[str, str]]:
    settings = Settings(database_url=f"sqlite:///{directory / 'mailroom.db'}")
    blobs, sandbox = LocalBlobStore(directory, directory), Sandbox(1, settings.limits)
    for container in CONTAINERS:
        blobs.create_container(container)
    settings = replace(settings, review_token="benchmark")
    database = open_database(settings)
    services = Services(settings, database, blobs, MemoryQueues(), sandbox, directory, "benchmark")
    with closing(services):
        client = Client(create_app(services))
        for name, path in REQUESTS.items():
            yield (
                name,
                _measure_median_cpu_time(
                    partial(_send_get_request, client, path.format(far=int(1.98 * document_count)))
                ),
            )
        yield "The sweep", _measure_median_cpu_time(partial(sweep.run_sweep, services))


def _send_get_request(client: Client, path: str) -> None:
    response = client.get(f"/api/{path}", headers={"Authorization": "Bearer benchmark"})
    assert response.status_code == 200, response.text


def _measure_median_cpu_time(operation: Callable[[], object]) -> str:
    seconds = timeit.repeat(operation, timer=time.process_time, number=1, repeat=5)
    return f"{1000 * statistics.median(seconds):.0f} ms"
