"""Enlarge a synthetic SQLite store in SQL, which is far faster than indexing each document."""

import sqlite3
from contextlib import closing
from pathlib import Path

from pipeline.database import tables
from pipeline.domain.search.terms import hash_term

_COPY_ID = "substr({}, 1, 20) || printf('g%03x', copy)"
_CODE_LENGTH = 8


def replicate_documents(database_path: Path, copy_count: int) -> None:
    """Multiply the documents by `copy_count`. Copies share their upload and its pages.

    Each copy is also indexed under a unique number, so that the vocabulary grows with the store.
    """
    with closing(sqlite3.connect(database_path, isolation_level=None)) as connection:
        connection.create_function("hash_term", 1, hash_term)
        (job_count,) = connection.execute("SELECT max(serial) FROM jobs").fetchone()
        expressions = {"serial": f"serial + copy * {job_count}", "id": _COPY_ID.format("id")}
        job_columns = ", ".join(column.name for column in tables.jobs.c)
        job_values = ", ".join(
            expressions.get(column.name, column.name) for column in tables.jobs.c
        )
        connection.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000;
            BEGIN;
            CREATE TEMP TABLE copies AS
                WITH RECURSIVE series(copy) AS (
                    SELECT 0 UNION ALL SELECT copy + 1 FROM series WHERE copy + 1 < {copy_count}
                ) SELECT copy FROM series;
            INSERT INTO jobs ({job_columns})
                SELECT {job_values} FROM copies CROSS JOIN jobs WHERE copy > 0;
            INSERT INTO results (job_id, machine, corrected, scores)
                SELECT {_COPY_ID.format("job_id")}, '{{}}', corrected, scores
                FROM results CROSS JOIN copies WHERE copy > 0;

            CREATE TEMP TABLE postings AS SELECT * FROM search_terms;
            CREATE INDEX postings_by_term ON postings (term, job_serial, successors);
            DELETE FROM search_terms;
            INSERT INTO search_terms
                SELECT term, job_serial + copy * {job_count}, successors
                FROM (SELECT DISTINCT term FROM postings ORDER BY term)
                CROSS JOIN copies CROSS JOIN postings USING (term);

            CREATE TEMP TABLE codes AS SELECT serial, code, hash_term(code) AS term FROM (
                SELECT serial, printf('%0{_CODE_LENGTH}d', serial * 7919 % 99999989) AS code
                FROM jobs WHERE serial > {job_count} AND kind = 'document'
            );
            INSERT OR IGNORE INTO search_terms SELECT term, serial, 0 FROM codes ORDER BY term;
            INSERT INTO search_words
                SELECT 'c' || substr(code, column1), term, serial, NULL
                FROM codes CROSS JOIN (VALUES (1), (2), (3), (4), (5), (6)) ORDER BY 1;
            COMMIT;
        """)
