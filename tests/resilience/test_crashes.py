"""Tests that a crash after any claim, commit, blob write, delete or send does not affect the final
state.
"""

import shutil
from contextlib import ExitStack, contextmanager

import pytest

import shared.webhook
from pipeline.database import tables
from shared.settings import ScannerSettings, WebhookSettings
from tests.engines.containers.builders import make_eml
from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.resilience.invariants import (
    assert_consistent,
    assert_one_body_per_key,
    get_state_histories,
    list_all_jobs,
    select_all_rows,
)
from tests.servers import FAKE_VIRUS


class SimulatedCrash(BaseException):
    """Not caught by any handler, so the worker stops immediately."""


class CrashInjector:
    """Raises SimulatedCrash after a worker's side effect number `crash_index`."""

    def __init__(self, services, monkeypatch, crash_index):
        self.crash_index, self.side_effects = crash_index, []
        self._wrap_commits(services.database)
        self._wrap_method(monkeypatch, services.blobs, "put_blob")
        self._wrap_method(monkeypatch, services.blobs, "delete_blob")
        self._wrap_method(monkeypatch, services.queues, "send_message")
        self._wrap_method(monkeypatch, shared.webhook, "post_publication")

    def _record_side_effect(self, effect_name):
        self.side_effects.append(effect_name)
        if len(self.side_effects) == self.crash_index:
            raise SimulatedCrash

    def _wrap_method(self, monkeypatch, owner, method_name):
        original_method = getattr(owner, method_name)

        def call_and_record(*args, **kwargs):
            result = original_method(*args, **kwargs)
            self._record_side_effect(method_name)
            return result

        monkeypatch.setattr(owner, method_name, call_and_record)

    def _wrap_commits(self, database):
        original_method = database.begin_transaction

        @contextmanager
        def commit_and_record(*args, **kwargs):
            with original_method(*args, **kwargs) as connection:
                yield connection
            self._record_side_effect("commit")

        database.begin_transaction = commit_and_record


def drop_invoice(harness):
    harness.drop_file("incoming-files/invoice.pdf", make_invoice_pdf())


def drop_multipage_file(harness):
    """Drop a file that is long enough to be read in page ranges and must be split into
    documents.
    """
    letters = [make_letter_pdf()] * 4
    harness.drop_file("incoming-files/post.pdf", concatenate_pdfs(make_invoice_pdf(), *letters))


def drop_unprocessable_files(harness):
    harness.drop_file("incoming-files/1 infected.pdf", FAKE_VIRUS)
    harness.drop_file("incoming-files/2 unsupported.txt", b"Just a note.")
    harness.drop_file("incoming-files/3 duplicate.txt", b"Just a note.")


def drop_message(harness):
    harness.drop_file(
        "incoming-files/mail.eml", make_eml({"notes.txt": b"Just a note.", "smime.p7s": b"0"})
    )


def move_files_manually(harness):
    for subject, directory in (("Keep", "index-card"), ("Bin", "rejected")):
        (job,) = harness.process_file(f"{subject}.pdf", make_letter_pdf(subject))
        harness.drop_file(
            f"reviewed-files/{directory}/moved.pdf", (harness.root / job.location).read_bytes()
        )


def skip_setup(harness):
    pass


def submit_invoice(harness):
    harness.process_file("invoice.pdf", make_invoice_pdf())


def run_sweep(harness):
    harness.run_timers()


def summarize_outcome(harness):
    """Return the jobs and their state histories without ids, which derive from ETags and differ
    between runs.
    """
    states_by_job = get_state_histories(harness.services.database)
    return sorted(
        (job.source, job.kind, list(job.pages), job.type or "", states_by_job[job.id])
        for job in list_all_jobs(harness.services.database)
    )


@pytest.mark.parametrize(
    ("setup", "action", "expected_states", "required_effect"),
    [
        (drop_invoice, run_sweep, {"PUBLISHED"}, "post_publication"),
        (skip_setup, submit_invoice, {"PUBLISHED"}, "post_publication"),
        (drop_multipage_file, run_sweep, {"PUBLISHED", "UNCLASSIFIED"}, "post_publication"),
        (
            drop_unprocessable_files,
            run_sweep,
            {"QUARANTINED", "NEEDS_REVIEW", "DUPLICATE"},
            "put_blob",
        ),
        (drop_message, run_sweep, {"NEEDS_REVIEW", "IGNORED"}, "put_blob"),
        (move_files_manually, run_sweep, {"NEEDS_REVIEW", "REJECTED"}, "put_blob"),
    ],
    ids=["dropped", "handed in", "long", "stopped early", "message", "moved by hand"],
)
def test_crash_after_any_side_effect_preserves_outcome(
    harness_factory,
    harness,
    tmp_path,
    clamd,
    webhook,
    setup,
    action,
    expected_states,
    required_effect,
):
    settings = {"scanning": ScannerSettings(clamd.address), "webhook": WebhookSettings(webhook.url)}
    # Each scenario starts from a copy of this migrated database.
    harness.services.database.close()

    def run_scenario(crash_index):
        root = shutil.copytree(harness.root, tmp_path / f"crash-{crash_index}")
        webhook.posts.clear()
        with ExitStack() as stack:
            crashing_harness = harness_factory(stack, root, **settings)
            setup(crashing_harness)
            with pytest.MonkeyPatch.context() as patch:
                injector = CrashInjector(crashing_harness.services, patch, crash_index)
                with pytest.raises(SimulatedCrash) if crash_index else ExitStack():
                    action(crashing_harness)
            recovery_harness = harness_factory(stack, root, **settings)
            recovery_harness.expire_delays()
            action(recovery_harness)

            assert_consistent(recovery_harness.services)
            assert (
                recovery_harness.list_blobs("incoming-files")
                == recovery_harness.list_blobs("reviewed-files")
                == []
            )
            assert (
                {job.state for job in recovery_harness.list_jobs()},
                recovery_harness.list_notices(),
            ) == (
                expected_states,
                [],
            )
            publication_rows = select_all_rows(
                recovery_harness.services.database, tables.publications
            )
            assert set(assert_one_body_per_key(webhook.posts)) == {
                publication.job_id for publication in publication_rows
            }
            return injector.side_effects, summarize_outcome(recovery_harness)

    side_effects, expected_outcome = run_scenario(0)
    assert {"commit", "put_blob", "delete_blob", "send_message", required_effect} <= set(
        side_effects
    )
    for crash_index, effect_name in enumerate(side_effects, 1):
        assert run_scenario(crash_index)[1] == expected_outcome, (
            f"after {effect_name}, number {crash_index}"
        )
