"""The conversion of hints and history that were stored before suppliers existed."""

import json
import shutil
import sqlite3
from contextlib import closing

from pipeline.domain.suppliers.names import hash_key_parts
from tests.database.stored_data import FIXTURES_DIRECTORY
from tests.harness import SUPPLIER, PipelineHarness
from tests.suppliers.documents import NEW_IBAN, STRANGER, get_blocking_codes, process_invoice


def test_migrates_hints_accounts_and_sales(tmp_path, sandbox):
    shutil.unpack_archive(FIXTURES_DIRECTORY / "schema-0001.zip", tmp_path)
    hint = {"labels": {"invoice_number": ["quiremark"]}, "supplier_name": STRANGER["name"]}
    with closing(sqlite3.connect(tmp_path / "data/mailroom.db")) as database, database:
        row = (hash_key_parts("misreadname"), json.dumps(hint))
        database.execute("INSERT INTO hints VALUES (?, ?)", row)

    harness = PipelineHarness(tmp_path / "data", sandbox)

    with closing(harness.services.database):
        hinted_job = process_invoice(
            harness, "K-51", number_label="Quire mark", **STRANGER | {"iban": ""}
        )
        assert hinted_job.state == "PUBLISHED"
        assert harness.get_field_values(hinted_job)["invoice_number"] == "K-51"
        job = process_invoice(harness, "QP-1A", name=f"New {SUPPLIER.name}", iban=NEW_IBAN)
        assert get_blocking_codes(job) == {"duplicate-invoice", "changed-bank-account"}
