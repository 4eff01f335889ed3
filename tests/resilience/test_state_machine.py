"""Stateful property test: invariants hold for any order of uploads, decisions, errors and
outages.
"""

import shutil
from contextlib import ExitStack, suppress
from itertools import count

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from pipeline.database import tables
from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.domain.states import STAGE_BY_STATE, State
from pipeline.use_cases import decisions, reprocessing
from pipeline.worker.runner import STEP_BY_STATE, run_job
from shared.errors import ConflictError, RefusedError, UnavailableError
from shared.settings import Limits, WebhookSettings
from tests.harness import concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.resilience.fault_injection import inject_step_error
from tests.resilience.invariants import (
    assert_consistent,
    assert_one_body_per_key,
    assert_rows_consistent,
    get_state_histories,
    select_all_rows,
)

PAGES = {
    "clean": make_invoice_pdf("QP-1"),
    "wrong": make_invoice_pdf("QP-2", total_error=90),
    "mended": make_invoice_pdf("QP-2"),
    "letter": make_letter_pdf(),
}
FILES = st.lists(st.sampled_from(list(PAGES)), min_size=1, max_size=5)
TOTAL_CORRECTION = Correction({"total_amount": Field("300.00", "300.00", 1.0, origin="person")})
ACTOR = "a reviewer"


def merge_with_neighbour(services, job):
    for neighbour in filter(None, reprocessing.get_adjacent_documents(services, job)):
        return reprocessing.merge_documents(services, job, neighbour, ACTOR)
    raise RefusedError


DECISIONS = {
    "approve": lambda services, job: decisions.amend_document(
        services, job, Correction(), ACTOR, True
    ),
    "correct": lambda services, job: decisions.amend_document(
        services, job, TOTAL_CORRECTION, ACTOR
    ),
    "reject": lambda services, job: decisions.reject_document(services, job, ACTOR),
    "retry": lambda services, job: decisions.retry_job(services, job, ACTOR),
    "call it an invoice": lambda services, job: decisions.set_document_type(
        services, job, "invoice", ACTOR
    ),
    "call it a receipt": lambda services, job: decisions.set_document_type(
        services, job, "receipt", ACTOR
    ),
    "split": lambda services, job: reprocessing.split_document(
        services, job, job.first_page + 1, ACTOR
    ),
    "merge": merge_with_neighbour,
}


class PipelineStateMachine(RuleBasedStateMachine):
    def __init__(self, create_harness, webhook, applied_decisions):
        super().__init__()
        self.stack, self.webhook, self.applied_decisions = ExitStack(), webhook, applied_decisions
        self.harness, self.file_numbers = create_harness(self.stack), count()
        # The jobs as last displayed to reviewers. They may be stale.
        self.job_snapshots = []
        webhook.posts.clear()
        webhook.queued_responses.clear()

    @initialize(pages=FILES)
    def submit_initial_file(self, pages):
        self.submit_file(["wrong", *pages])
        self.process_messages(50)

    @rule(pages=FILES)
    def submit_file(self, pages):
        self.harness.submit_file(
            f"{next(self.file_numbers)}.pdf", concatenate_pdfs(*map(PAGES.get, pages))
        )

    @rule(job_index=st.integers(0, 50))
    def submit_corrected_file(self, job_index):
        predecessor = self.job_snapshots[job_index % len(self.job_snapshots)]
        self.harness.submit_file(
            f"{next(self.file_numbers)}.pdf", PAGES["mended"], supersedes=predecessor.id
        )

    @rule(messages=st.sampled_from([1, 2, 50]))
    def process_messages(self, messages):
        for _ in range(messages):
            self.harness.handle_next_message()
        self.job_snapshots = self.harness.list_jobs()

    @rule(
        state=st.sampled_from(list(STEP_BY_STATE)),
        error=st.sampled_from([KeyError(), UnavailableError("")]),
    )
    def inject_step_failure(self, state, error):
        with inject_step_error(state, error):
            self.harness.expire_delays()
        self.job_snapshots = self.harness.list_jobs()

    @rule(job_index=st.integers(0, 50))
    def drop_and_duplicate_message(self, job_index):
        self.harness.services.queues.receive_message(0)
        run_job(self.harness.services, self.job_snapshots[job_index % len(self.job_snapshots)].id)

    @rule(status_code=st.sampled_from([500, 422]))
    def queue_webhook_failure(self, status_code):
        self.webhook.queued_responses.append(status_code)

    @rule(
        choices=st.lists(
            st.tuples(st.sampled_from(list(DECISIONS)), st.integers(0, 50)), min_size=3, max_size=6
        ),
        message_count=st.sampled_from([0, 50]),
    )
    def apply_decisions(self, choices, message_count):
        for name, job_index in choices:
            job = self.job_snapshots[job_index % len(self.job_snapshots)]
            is_stale = self.harness.get_job(job).version != job.version
            with suppress(RefusedError, ConflictError):
                DECISIONS[name](self.harness.services, job)
                assert not is_stale
                self.applied_decisions.add(name)
            if message_count:
                self.process_messages(message_count)

    @invariant()
    def check_row_consistency(self):
        assert_rows_consistent(self.harness.services.database)

    @invariant()
    def check_exactly_once_publication(self):
        database = self.harness.services.database
        assert_one_body_per_key(self.webhook.posts)
        publication_rows = select_all_rows(database, tables.publications)
        assert {post.body for post in self.webhook.posts} <= {row.body for row in publication_rows}
        delivered_ids = [row.job_id for row in publication_rows if row.delivered_at]
        assert len(delivered_ids) == len(set(delivered_ids))
        for history in get_state_histories(database).values():
            assert State.PUBLISHED not in history or history[-1] == State.PUBLISHED

    @invariant()
    def check_only_injected_failures(self):
        assert {job.error for job in self.harness.list_jobs() if job.state == "FAILED"} <= {
            "KeyError: "
        }

    def teardown(self):
        with self.stack:
            self.webhook.queued_responses.clear()
            # A corrected version may need one sweep for each of its predecessors.
            for _ in range(5):
                if any(
                    job.state in STAGE_BY_STATE or not job.pages for job in self.harness.list_jobs()
                ):
                    self.harness.expire_delays()
            self.check_only_injected_failures()
            assert_consistent(self.harness.services)


def test_invariants_hold_for_any_event_order(harness_factory, harness, tmp_path, webhook):
    harness.services.database.close()
    directory_numbers, applied_decisions = count(), set()

    def create_harness(stack):
        root = shutil.copytree(harness.root, tmp_path / str(next(directory_numbers)))
        return harness_factory(
            stack, root, webhook=WebhookSettings(webhook.url), limits=Limits(attempts=1)
        )

    run_state_machine_as_test(
        lambda: PipelineStateMachine(create_harness, webhook, applied_decisions),
        settings=settings(
            derandomize=True,
            deadline=None,
            max_examples=20,
            stateful_step_count=20,
            suppress_health_check=list(HealthCheck),
            # Shrinking would take many minutes.
            phases=[Phase.generate],
        ),
    )
    assert applied_decisions >= {"approve", "correct", "reject", "merge"}
