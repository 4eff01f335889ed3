import re
from contextlib import closing
from datetime import date

import pytest
from sqlalchemy import event, select
from sqlalchemy.dialects import mssql

from benchmarks.large_store import WORDS, populate_database
from pipeline.database import jobs, reports, search
from pipeline.database.tables import search_terms
from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.domain.search.terms import hash_term
from pipeline.use_cases import decisions
from pipeline.use_cases.search_criteria import parse_criteria
from shared.errors import RefusedError
from tests.harness import SUPPLIER, PipelineHarness, make_invoice_pdf, make_letter_pdf
from tests.specimens.invoices import draw_invoice
from tests.web.documents import build_card_pdf

EXPECTED_SOURCES_BY_QUERY = {
    "plums": ["letter.pdf"],
    "CAFE orchard": ["letter.pdf"],
    "café quillfeather": [],
    "quillfeather": ["small.pdf", "large.pdf"],
    "locked": ["locked.pdf"],
    "INV0042": ["large.pdf"],
    "inv-0042": ["large.pdf"],
    "INV 0042": ["large.pdf"],
    "#42": ["large.pdf"],
    "qp1001": ["small.pdf"],
    "1500": ["large.pdf"],
    "1.500,00": ["large.pdf"],
    "1 500,00 €": ["large.pdf"],
    "£1500.0 quillfeather": ["large.pdf"],
    "15.00": [],
    "02.05.2025": ["large.pdf"],
    "May 2, 2025": ["large.pdf"],
    SUPPLIER.iban.replace(" ", "").lower(): ["small.pdf", "large.pdf"],
    "2/0533/0117": ["card.pdf"],
    "205330117": ["card.pdf"],
    "٢٠٥٣٣٠١١٧": ["card.pdf"],
    "x' OR 1=1 --": [],
}
FILTER_CASES = [
    ({"type": "Invoices"}, ["small.pdf", "large.pdf"]),
    ({"state": "needs review"}, ["locked.pdf", "card.pdf"]),
    ({"state": "waiting", "type": "master-card"}, ["card.pdf"]),
    ({"date_from": "2025-05-02", "date_to": "2 May 2025"}, ["large.pdf"]),
    ({"date_from": "2025-05-03"}, ["small.pdf"]),
    ({"min_amount": "300", "max_amount": "1.499,99"}, ["small.pdf"]),
    ({"max_amount": "0"}, []),
]


@pytest.fixture
def database_harness(tmp_path, sandbox, database_url):
    harness = PipelineHarness(tmp_path / "data", sandbox, database_url)
    with closing(harness.services.database):
        yield harness


def find_matching_jobs(harness, query="", newest_first=True, **filters):
    batches = search.iterate_match_batches(
        harness.services.database, parse_criteria(query, filters), newest_first
    )
    return [match.job for page in batches for match in page.matches if not match.is_near]


def find_matching_sources(harness, query="", **filters):
    return [job.source for job in find_matching_jobs(harness, query, **filters)]


def test_finds_documents_by_query_and_filters(database_harness):
    large_invoice = draw_invoice(
        SUPPLIER, "INV0042", date(2025, 5, 2), [("Shelving", 1, "1250.00")]
    )
    database_harness.process_file("letter.pdf", make_letter_pdf("The orchard Café"))
    database_harness.process_file("large.pdf", large_invoice)
    (small_invoice_job,) = database_harness.process_file("small.pdf", make_invoice_pdf())
    database_harness.process_file("card.pdf", build_card_pdf())
    database_harness.process_file("locked.pdf", b"")
    assert {
        query: find_matching_sources(database_harness, query) for query in EXPECTED_SOURCES_BY_QUERY
    } == EXPECTED_SOURCES_BY_QUERY
    assert [
        (filters, find_matching_sources(database_harness, **filters)) for filters, _ in FILTER_CASES
    ] == FILTER_CASES
    assert find_matching_sources(database_harness, "quillfeather", min_amount="301") == [
        "large.pdf"
    ]
    assert find_matching_sources(database_harness, small_invoice_job.id[:8]) == ["small.pdf"]


def test_finds_correction_by_arabic_variant_until_replaced(harness):
    (card,) = harness.process_file("card.pdf", build_card_pdf())

    def correct_origin(text):
        correction = Correction({"origin": Field(text, text, 1.0, origin="person")})
        decisions.amend_document(harness.services, harness.get_job(card), correction, "rana")
        harness.drain_queues()

    correct_origin("قَرْيَة إجزم")
    assert find_matching_sources(harness, "قريه اجزم") == ["card.pdf"]
    correct_origin("Haifa")
    assert (find_matching_sources(harness, "اجزم"), find_matching_sources(harness, "haifa")) == (
        [],
        ["card.pdf"],
    )


def test_pagination_returns_each_match_once_in_order(database_harness):
    populate_database(database_harness.services.database, 450)
    with database_harness.services.database.open_connection() as connection:
        listed_jobs = jobs.find_jobs(connection, reports.LISTED_JOBS_FILTER)
        postings_query = select(search_terms.c.job_serial)
        first_serials, second_serials = (
            set(connection.scalars(postings_query.where(search_terms.c.term == term)))
            for term in map(hash_term, WORDS[:2])
        )
    jobs_with_both_terms = [
        job for job in listed_jobs if job.serial in first_serials & second_serials
    ]
    query = f"{WORDS[1]} {WORDS[0]}"
    assert 200 < len(jobs_with_both_terms) < len(listed_jobs) == 450
    assert find_matching_jobs(database_harness, newest_first=False) == listed_jobs
    assert find_matching_jobs(database_harness, query) == jobs_with_both_terms[::-1]
    assert find_matching_jobs(database_harness, query, False, type="invoice") == [
        job for job in jobs_with_both_terms if job.amount
    ]


@pytest.mark.parametrize(
    ("query", "filters", "expected_message"),
    [
        ("€", {}, "Signs alone"),
        ("word " * 25, {}, "24 words at most"),
        ("", {"date_from": "3/4/2026"}, "day or the month first"),
        ("", {"min_amount": "1,000"}, "thousands or decimals"),
        ("", {"date_from": "2026-05-01", "date_to": "2026-04-01"}, "Swap its limits"),
        ("", {"min_amount": "5", "max_amount": "0"}, "Swap its limits"),
        ("", {"state": "published, superseded"}, "cannot be combined"),
        ("", {"state": "split"}, "No document has the state"),
    ],
)
def test_rejects_invalid_query_with_reason(query, filters, expected_message):
    with pytest.raises(RefusedError, match=expected_message):
        parse_criteria(query, filters)


def test_search_statements_are_sql_server_compatible(harness):
    harness.process_file("invoice.pdf", make_invoice_pdf())
    statements = []

    @event.listens_for(harness.services.database.engine, "before_execute")
    def compile_for_sql_server(connection, statement, *_):
        statements.append(" ".join(str(statement.compile(dialect=mssql.dialect())).split()))

    filters = {"state": "published", "date_to": "2030-01-01", "min_amount": "1"}
    assert (
        find_matching_sources(harness, "QP-1001 16.03.2026 300.00", **filters)
        == find_matching_sources(harness, **filters)
        != []
    )
    assert any(
        " OR " in statement_text and "EXISTS" in statement_text and "TOP" in statement_text
        for statement_text in statements
    )
    unsupported_pattern = (
        r"\bLIMIT\b|NULLS (FIRST|LAST)|FILTER \(| IS (NOT )?[01]|SELECT \(?EXISTS|\) IN \("
    )
    assert [
        statement_text
        for statement_text in statements
        if re.search(unsupported_pattern, statement_text)
    ] == []
