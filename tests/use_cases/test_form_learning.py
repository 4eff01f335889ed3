"""Extraction learns from approved cards, and forgets those that are revised or retracted."""

import importlib
import json

import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations

from pipeline.database import form_approvals, tables
from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.runtime import form_learning
from pipeline.runtime.catalog_cache import get_catalog_snapshot
from pipeline.use_cases import decisions
from tests.harness import PipelineHarness
from tests.specimens.forms import generate_certificate, generate_permit


@pytest.fixture
def harness(database_url, tmp_path, sandbox):
    harness = PipelineHarness(tmp_path / "data", sandbox, database_url)
    # Certificates are examples for classification only, so their values are untaught.
    for seed in range(3):
        pdf, values = generate_permit(seed)
        harness.drop_file(f"type-examples/pass/p{seed}.pdf", pdf)
        harness.drop_file(f"type-examples/pass/p{seed}.json", json.dumps(values).encode())
        harness.drop_file(f"type-examples/pass/c{seed}.pdf", generate_certificate(seed)[0])
    harness.drop_file("type-examples/pass/type.toml", b"required = []")
    harness.run_timers()
    yield harness
    harness.services.database.close()


def process_certificate(harness, seed):
    (job,) = harness.process_file(f"{seed}.pdf", generate_certificate(seed)[0])
    return job


def approve_with_values(harness, job, texts):
    fields = {
        name: text and Field(text, text, 1.0, origin="person") for name, text in texts.items()
    }
    version = decisions.amend_document(harness.services, job, Correction(fields), "Ann", True)
    harness.drain_queues()
    return harness.get_job(version)


def list_approved_cards(harness):
    with harness.services.database.open_connection() as connection:
        return form_approvals.list_approved_cards(connection, "pass", 10)


def test_approval_teaches_until_it_is_revised_or_retracted(harness):
    job = process_certificate(harness, 10)
    assert job.reason == "teach-look"
    texts = generate_certificate(10)[1]["fields"]
    job = approve_with_values(harness, job, {"name": texts["name"]})

    learned_job = process_certificate(harness, 11)
    assert learned_job.state == "PUBLISHED"
    assert harness.get_field_values(learned_job) == {
        "name": generate_certificate(11)[1]["fields"]["name"]
    }
    # What was published without a person is no evidence.
    assert [card.id for card in list_approved_cards(harness)] == [job.id]

    revision = approve_with_values(harness, job, {"name": None, "trade": texts["trade"]})
    assert harness.get_field_values(process_certificate(harness, 12)) == {
        "trade": generate_certificate(12)[1]["fields"]["trade"]
    }

    decisions.reject_document(harness.services, revision, "Ann")
    harness.drain_queues()
    assert process_certificate(harness, 13).reason == "teach-look"


def test_revision_is_compared_with_original_readings(harness):
    pdf, values = generate_permit(8)
    (job,) = harness.process_file("permit.pdf", pdf)
    approve_with_values(harness, job, {"holder": "Zed Quill"})
    (card,) = list_approved_cards(harness)
    assert card.values.fields["holder"] == "Zed Quill"
    assert values["fields"]["holder"] in [reading.text for reading in card.readings]


def test_evidence_is_rebuilt_less_often_as_approvals_grow(harness, monkeypatch):
    keys, rebuild_counts = [], []
    monkeypatch.setattr(
        form_approvals, "list_approval_keys", lambda _, __, limit: keys[: -limit - 1 : -1]
    )
    monkeypatch.setattr(
        form_learning, "_load_evidence", lambda *_: rebuild_counts.append(len(keys))
    )
    snapshot = get_catalog_snapshot(harness.services)
    for serial in range(0, 3000, 10):
        keys += [(serial + offset, "id") for offset in range(10)]
        form_learning.get_evidence_path(harness.services, snapshot, "pass")
    assert rebuild_counts[:3] == [10, 20, 30]
    assert 8 <= sum(count > 2000 for count in rebuild_counts) <= 10
    assert len(list(harness.services.temp_directory.glob("approvals-*"))) == 2


def test_migration_indexes_earlier_approvals(harness):
    job = approve_with_values(harness, process_certificate(harness, 10), {"name": "Ada Ito"})
    assert harness.process_file("permit.pdf", generate_permit(8)[0])[0].state == "PUBLISHED"
    migration = importlib.import_module("pipeline.database.migrations.versions.0003_form_approvals")
    with harness.services.database.begin_transaction() as connection:
        tables.form_approvals.drop(connection)
        with Operations.context(MigrationContext.configure(connection)):
            migration.upgrade()
    assert [(card.id, card.values.fields) for card in list_approved_cards(harness)] == [
        (job.id, {"name": "Ada Ito"})
    ]
