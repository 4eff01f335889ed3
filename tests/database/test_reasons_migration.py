"""The backfill of `jobs.reasons`, which the Reason filter and its counts use."""

import json
import shutil
import sqlite3
from contextlib import closing

from pipeline.database import search
from pipeline.use_cases.search_criteria import parse_criteria
from tests.database.stored_data import FIXTURES_DIRECTORY
from tests.harness import PipelineHarness


def test_stored_document_is_found_by_each_blocking_finding(tmp_path, sandbox):
    shutil.unpack_archive(FIXTURES_DIRECTORY / "schema-0001.zip", tmp_path)
    kind_by_code = {"first": "reading", "accepted": "note", "second": "business"}
    findings = [
        {"code": code, "kind": kind, "message": "", "field": None}
        for code, kind in kind_by_code.items()
    ]
    with closing(sqlite3.connect(tmp_path / "data/mailroom.db")) as database, database:
        row_count = database.execute(
            "UPDATE jobs SET reason = 'first', findings = ? WHERE state = 'NEEDS_REVIEW'",
            [json.dumps(findings)],
        ).rowcount

    database = PipelineHarness(tmp_path / "data", sandbox).services.database

    with closing(database), database.open_connection() as connection:
        counts = [
            search.count_matches(connection, parse_criteria("", {"reason": code}), 100)
            for code in kind_by_code
        ]
    assert row_count > 0
    assert counts == [row_count, 0, row_count]
