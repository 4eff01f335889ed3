"""Near matches, phrases, field filters and snippets."""

import io
import shutil
import string
from contextlib import closing
from importlib import import_module

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from hypothesis import given, settings
from hypothesis import strategies as st
from reportlab.pdfgen.canvas import Canvas
from sqlalchemy import select

from benchmarks.large_store import WORDS, populate_database
from pipeline.database import search, search_index, search_postings, search_vocabulary, uploads
from pipeline.database.tables import search_terms
from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.domain.search import vocabulary
from pipeline.domain.search.query import parse_query
from pipeline.domain.search.terms import hash_term
from pipeline.domain.search.transliteration import is_same_name, parse_name_sounds
from pipeline.use_cases import decisions
from pipeline.use_cases.document_summaries import summarize_matches
from pipeline.use_cases.search_criteria import parse_criteria
from tests.database.stored_data import FIXTURES_DIRECTORY
from tests.harness import PipelineHarness, make_invoice_pdf
from tests.web.documents import build_card_pdf

TEXT_BY_SOURCE = {
    "a": "Mahmoud Darwish met Ursula Häuselmann and Sean O'Brien at Zone 7 of the old harbour",
    "b": "Abdul Rahman Darwich sent parcel ZX-2026/88417 from harbour old town to Al-Masri",
    "c": "Yusuf Darw1sh and Abdulrahman Mansour kept the bam with voucher 55O193",
}
# A tilde marks a near match.
EXPECTED_MATCHES_BY_QUERY = {
    "Darwish": ["a", "~c", "~b"],
    "Darwich": ["b", "~a"],
    "Darweesh": ["~b", "~a"],
    "درويش": ["~b", "~a"],
    "Darwiche": ["~b", "~a"],
    "Darw": ["~c", "~b", "~a"],
    "Haeuselmann": ["~a"],
    "OBrien": ["a"],
    "O’Brien": ["a"],
    "O Brien": ["a"],
    "Abdulrahman": ["c", "b"],
    "Abdul Rahman": ["c", "b"],
    "Abdel-Rahman": ["~c", "~b"],
    "Elmasry": ["~b"],
    "Youssef Mansur": ["~c"],
    "Mohammed": [],
    "barn": ["~c"],
    "8417": ["~b"],
    "0268": ["~b"],
    "zx2026": ["~b"],
    "88418": [],
    "550193": ["~c"],
    "0777": ["~invoice"],
    '"Darwish"': ["a"],
    '"old harbour"': ["a"],
    "“harbour old”": ["b"],
    '"old harbour" Darwich': ["~a"],
    '"the harbour"': [],
    '"old harbour': ["b", "a"],
    "supplier_name:quillfeather": ["invoice"],
    "Supplier-Name:quilfeather": ["~invoice"],
    'supplier_name:"Quillfeather Paper"': ["invoice"],
    'supplier_name:"Paper Quillfeather"': [],
    "invoice_number:quillfeather": [],
    "invoice_number:0777": ["~invoice"],
    "total_amount:300": ["invoice"],
    "total_amount:250": [],
    "amount:250,00": ["invoice"],
    "issue_date:16.03.2026": ["invoice"],
    "Quillfeather 16 März 2026": ["invoice"],
    "Quillfeather 17 März 2026": [],
    "Quillfeather GB 999 0417 14 Leeds": ["invoice"],
    "Zone:7": ["a"],
}


def build_text_pdf(text):
    output = io.BytesIO()
    canvas = Canvas(output)
    canvas.drawString(40, 700, text)
    canvas.save()
    return output.getvalue()


def find_summaries(harness, query, batch_size=200, newest_first=True):
    database, criteria = harness.services.database, parse_criteria(query, {})
    with database.open_connection() as connection:
        return [
            summary
            for page in search.iterate_match_batches(database, criteria, newest_first, batch_size)
            for summary in summarize_matches(connection, *page)
        ]


def find_marked_sources(harness, query, batch_size=200):
    return [
        "~" * summary["match"]["near"] + summary["source"].removesuffix(".pdf")
        for summary in find_summaries(harness, query, batch_size)
    ]


def test_finds_exact_matches_before_near_ones(tmp_path, sandbox, database_url):
    harness = PipelineHarness(tmp_path / "data", sandbox, database_url)
    with closing(harness.services.database):
        for source, text in TEXT_BY_SOURCE.items():
            harness.process_file(f"{source}.pdf", build_text_pdf(text))
        (invoice,) = harness.process_file("invoice.pdf", make_invoice_pdf("QP-5540777"))

        assert {
            query: find_marked_sources(harness, query) for query in EXPECTED_MATCHES_BY_QUERY
        } == EXPECTED_MATCHES_BY_QUERY
        (summary,) = find_summaries(harness, invoice.location.rpartition("/")[2])
        assert summary["match"]["words"] == [invoice.id]
        assert find_marked_sources(harness, "Darwish", batch_size=1) == ["a", "~c", "~b"]
        assert find_summaries(harness, "Haeuselmann obrien")[0]["match"] == {
            "near": True,
            "text": "Mahmoud Darwish met Ursula Häuselmann and Sean O'Brien at Zone …",
            "words": ["Häuselmann", "O'Brien"],
            "page": 1,
            "field": None,
        }
        with harness.services.database.open_connection() as connection:
            assert search.count_matches(connection, parse_criteria("Darwish", {}), 10) == 3


def test_corrections_update_phrases_and_field_filters(harness):
    (card,) = harness.process_file("card.pdf", build_card_pdf())
    for text in ("Ein Karem", "Karem Ein"):
        correction = Correction({"origin": Field(text, text, 1.0, origin="person")})
        decisions.amend_document(harness.services, harness.get_job(card), correction, "rana")
        harness.drain_queues()

    assert find_marked_sources(harness, 'origin:"karem ein"') == ["card"]
    assert find_marked_sources(harness, "origin:Kareem") == ["~card"]
    assert find_marked_sources(harness, '"ein karem"') == []
    assert find_marked_sources(harness, "origin:PAL") == []


def test_released_data_is_reindexed(tmp_path, sandbox):
    shutil.unpack_archive(FIXTURES_DIRECTORY / "schema-0001.zip", tmp_path)
    harness = PipelineHarness(tmp_path / "data", sandbox)
    with closing(harness.services.database):
        exact_sources = find_marked_sources(harness, "quillfeather")
        assert len(exact_sources) > 3
        for query in ("quilfeather", "quillf"):
            assert find_marked_sources(harness, query) == [f"~{name}" for name in exact_sources]
        assert find_marked_sources(harness, '"quillfeather paper"') == exact_sources
        assert find_marked_sources(harness, 'invoice_number:"QP-1"')
        # Later updates assume that the index holds exactly the terms that they would have added.
        job = next(job for job in harness.list_jobs() if job.state == "UNCLASSIFIED")
        with harness.services.database.open_connection() as connection:
            expected_terms = search_index.extract_source_terms(
                job, uploads.load_job_pages(connection, job)
            )
            postings = select(search_terms.c.term, search_terms.c.successors)
            rows = connection.execute(postings.where(search_terms.c.job_serial == job.serial))
            assert dict(rows.all()) == expected_terms.successor_masks


@pytest.mark.parametrize("newest_first", [True, False])
def test_ranged_scans_return_each_match_once(harness, monkeypatch, newest_first):
    for name in ("_MAX_UNRANGED_FREQUENCY", "_FIRST_RANGE_SIZE", "_MAX_PROBE_COUNT"):
        monkeypatch.setattr(search_postings, name, 7)
    database = harness.services.database
    populate_database(database, 120)
    query_text = f"{WORDS[1][:3]} {WORDS[5]}"
    with database.open_connection() as connection:
        query = search_vocabulary.expand_query(connection, parse_query(query_text, ()))
        terms_by_serial = {}
        for term, serial, _ in connection.execute(select(search_terms)):
            terms_by_serial.setdefault(serial, set()).add(term)
    expected_serials = [
        serial
        for serial, terms in sorted(terms_by_serial.items(), reverse=newest_first)
        if terms & query.clauses[0].near_terms
        and terms & {hash_term(WORDS[5]), *query.clauses[1].near_terms}
    ]
    pages = search.iterate_match_batches(database, parse_criteria(query_text, {}), newest_first, 9)

    assert 20 < len(expected_serials) < 120
    assert [match.job.serial for page in pages for match in page.matches] == expected_serials


def test_reports_truncated_expansion(harness):
    with harness.services.database.begin_transaction() as connection:
        search_vocabulary.add_words(connection, 1, [f"777{index:04}" for index in range(1100)], ())
        assert [
            search_vocabulary.expand_query(connection, parse_query(text, ())).is_truncated
            for text in ("777", "77701")
        ] == [True, False]


@pytest.mark.parametrize(
    "spellings",
    [
        "darwish darwich darweesh derwish darouich darwisch درويش",
        "muhammad mohammed mohamed mohamad mouhamed محمد",
        "yusuf yousef youssef yousuf يوسف",
        "hussein husain husayn hussien حسين",
        "khalil khaleel kalil خليل",
        "qasim kassem qassem kasim قاسم",
        "fatima fatimah fatema فاطمه",
        "jamal gamal djamel جمال",
        "sulayman suleiman soliman سليمان",
        "umar omar omer عمر",
        "mustafa moustapha mostafa",
        "ibrahim ebrahim ibraheem ابراهيم",
        "ahmad ahmed احمد",
        "said saeed sayeed سعيد",
        "saleh salih صالح",
        "khoury khouri khuri خوري",
        "rothlisburger roethlisbuerger",
    ],
)
def test_spellings_of_one_name_match(spellings):
    first, *others = spellings.split()
    assert [
        other
        for other in others
        if not is_same_name(parse_name_sounds(first), parse_name_sounds(other))
    ] == []


@pytest.mark.parametrize(
    "pair", ["hassan hussein", "mohammed mahmoud", "ahmad hamid", "samir amir"]
)
def test_different_names_do_not_match(pair):
    assert not is_same_name(*map(parse_name_sounds, pair.split()))


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("az9zيя𠀀", min_size=1, max_size=12), st.integers(1, 12))
def test_key_of_prefix_bounds_key_of_word(word, length):
    key, prefix_key = map(vocabulary.build_word_key, (word, word[:length]))
    assert prefix_key <= key <= prefix_key.ljust(vocabulary.MAX_KEY_LENGTH, "z")
    assert set(key) <= set(string.ascii_lowercase + string.digits)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text('ab1 :"-,.€ي', max_size=14))
def test_any_query_parses_to_nonempty_spellings(text):
    query = parse_query(text, {"a"})
    assert all(clause.spellings and all(clause.spellings) for clause in query.clauses)
    assert bool(query.clauses) == any(character.isalnum() for character in text)


def test_word_is_added_again_after_rollback(harness):
    database = harness.services.database
    with pytest.raises(ZeroDivisionError), database.begin_transaction() as connection:
        for job_serial in (1, 2):
            search_vocabulary.add_words(connection, job_serial, ["darwish"], ())
        raise ZeroDivisionError
    with database.begin_transaction() as connection:
        search_vocabulary.add_words(connection, 3, ["darwish"], ())
        query = search_vocabulary.expand_query(connection, parse_query("darw", ()))

    assert query.clauses[0].near_terms == {hash_term("darwish")}


def test_interrupted_index_rebuild_can_run_again(tmp_path, sandbox, database_url):
    harness = PipelineHarness(tmp_path / "data", sandbox, database_url)
    migration = import_module("pipeline.database.migrations.versions.0008_search_and_export")
    with closing(harness.services.database) as database:
        harness.process_file("a.pdf", build_text_pdf(TEXT_BY_SOURCE["a"]))
        with (
            database.begin_transaction() as connection,
            Operations.context(MigrationContext.configure(connection)),
        ):
            migration.upgrade()

        assert find_marked_sources(harness, 'Darweesh "old harbour"') == ["~a"]
